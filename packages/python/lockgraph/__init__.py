"""Locks with deadlock detection for every process that opens one SQLite database.

    connection = sqlite3.connect("app.db")
    lockgraph.load(connection)
    with lockgraph.lock(connection, "migrate"):
        ...
"""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ._ctrl_c import interrupted_by_ctrl_c
from .errors import (Aborted, Deadlock, Died, Error, InDoubt, Interlock, Interrupted, Invalid, Io,
                     Killed, LeaseLost, Limit, NotHeld, SiteDown, Timeout, UnknownState, Wounded,
                     typed_errors)

__all__ = [
    "load", "loadable_path", "lock", "typed_errors", "Error", "Aborted", "Deadlock", "Died",
    "Wounded", "Killed", "LeaseLost", "Timeout", "InDoubt", "SiteDown", "NotHeld", "Invalid",
    "Limit", "Io", "UnknownState", "Interlock", "Interrupted",
]


def loadable_path() -> str:
    """The extension's file, for any driver's load_extension()."""
    return str(Path(__file__).with_name("lockgraph.so"))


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


def _call(connection: sqlite3.Connection, function: str, *arguments: object) -> int:
    with typed_errors(), contextlib.closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        cursor.execute(f"SELECT {function}({', '.join('?' * len(arguments))})", arguments)
        return int(cursor.fetchone()[0])


@contextlib.contextmanager
def lock(connection: sqlite3.Connection, name: str | bytes | int, *, mode: str = "X",
         timeout_ms: float | None = None, site: str | None = None) -> Iterator[int]:
    """Holds a lock for the block, and gives its fencing token.

    With no timeout_ms it waits as long as the connection's setting says, by default for ever.
    Where the block ends inside an SQL transaction, the lock stays until that has ended too.
    """
    token = _call(connection, "lock_try", name, 0, mode, site)
    if not token:
        with interrupted_by_ctrl_c(connection):
            token = _call(connection, "lock_acquire", name, timeout_ms, mode, site)
    try:
        with typed_errors():
            yield token
        if connection.in_transaction:
            # Otherwise the next holder would read the rows as they were before this block.
            _call(connection, "lock_acquire_xact", name, 0, mode, site)
    except BaseException:
        with contextlib.suppress(sqlite3.Error):
            _call(connection, "lock_drop", name, mode, site)
        raise
    _call(connection, "lock_drop", name, mode, site)
