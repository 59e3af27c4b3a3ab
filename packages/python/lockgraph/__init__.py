"""Locks with deadlock detection for every process that opens one SQLite database.

    connection = sqlite3.connect("app.db")
    lockgraph.load(connection)
    with lockgraph.lock(connection, "migrate"):
        ...
"""

from __future__ import annotations

import contextlib
import sqlite3
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from ._holding import Request, holding, mode_for
from .errors import (Aborted, Conflict, Deadlock, Died, Error, InDoubt, Interlock, Interrupted,
                     Invalid, Io, Killed, LeaseLost, Limit, NotHeld, SiteDown, Timeout,
                     UnknownState, Wounded, typed_errors)

__all__ = [
    "load", "loadable_path", "lock", "typed_errors", "Error", "Aborted", "Deadlock", "Died",
    "Wounded", "Killed", "LeaseLost", "Timeout", "InDoubt", "SiteDown", "NotHeld", "Invalid",
    "Limit", "Io", "UnknownState", "Interlock", "Interrupted", "Conflict",
]


def loadable_path() -> str:
    """The extension's file, for any driver's load_extension()."""
    ending = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
    return str(Path(__file__).with_name(f"lockgraph.{ending}"))


def load(connection: sqlite3.Connection) -> None:
    """Loads the extension into the connection, and leaves the loading of extensions off."""
    if not hasattr(connection, "enable_load_extension"):
        raise sqlite3.NotSupportedError(
            "lockgraph: this Python's sqlite3 module was built without extension loading. Use your "
            "distribution's python3, or rebuild Python with --enable-loadable-sqlite-extensions "
            "(for pyenv, in PYTHON_CONFIGURE_OPTS), or hold the lock from outside with "
            "`lockgraph run DATABASE NAME -- COMMAND`.")
    connection.enable_load_extension(True)
    try:
        connection.load_extension(loadable_path())
    finally:
        connection.enable_load_extension(False)


@contextlib.contextmanager
def lock(connection: Any, name: str | bytes | int, *, mode: str = "X",
         timeout_ms: float | None = None, site: str | None = None,
         permits: int | None = None) -> Iterator[int]:
    """Holds a lock for the block, and gives its fencing token.

    `connection` is one of sqlite3's, or SQLAlchemy's Session or Connection.
    With no timeout_ms it waits as long as the connection's setting says, by default for ever.
    Where the block ends inside an SQL transaction, the lock stays until that has ended too.
    With `permits` it holds one permit of a semaphore instead, and only for the block.
    """
    request = Request(name, mode_for(mode, permits), timeout_ms, site)
    if hasattr(connection, "cursor"):
        block = holding(connection, request)
    elif "sqlalchemy" in sys.modules:
        block = import_module(".sqlalchemy.holding", __name__).holding_for(connection, request)
    else:
        raise TypeError(f"lockgraph.lock() takes a connection, and not {type(connection).__name__}")
    with block as token:
        yield token
