"""Holding a lock for a `with` block."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ._waiting import call, wait_for_lock
from .errors import Error, Invalid, typed_errors


def mode_for(mode: str, permits: int | None) -> str:
    if permits is not None and mode != "X":
        raise Invalid("lockgraph: invalid: give mode or permits, not both")
    return mode if permits is None else f"permit/{permits}"


class Request(NamedTuple):
    name: str | bytes | int
    mode: str
    timeout_ms: float | None
    site: str | None

    @property
    def is_for_permit(self) -> bool:
        """That limits work and guards no rows, so it ends with its block."""
        return "permit" in str(self.mode).lower()

    def acquire(self, connection: sqlite3.Connection, *, in_framework: bool) -> int:
        name, mode, timeout_ms, site = self
        if token := call(connection, "lock_try", name, 0, mode, site):
            return token
        try:
            return wait_for_lock(connection, "lock_acquire", name, timeout_ms, mode, site,
                                 always_ends=in_framework)
        except sqlite3.Error:
            raise
        except BaseException:
            # A handler can raise just after the grant.
            with contextlib.suppress(sqlite3.Error):
                self.release(connection)
            raise

    def keep_until_commit(self, connection: sqlite3.Connection) -> None:
        """Otherwise the next holder would read the rows as they were before the block."""
        if self.is_for_permit:
            return
        # With autocommit=False a transaction is always open, and nobody may ever end this one.
        if connection.in_transaction and (getattr(connection, "autocommit", None) is not False
                                          or call(connection, "lock_is_writing")):
            call(connection, "lock_acquire_xact", self.name, 0, self.mode, self.site)

    def release(self, connection: sqlite3.Connection) -> None:
        call(connection, "lock_drop", self.name, self.mode, self.site)


_both: dict[object, type[Exception]] = {}
Errors = Callable[[], "contextlib.AbstractContextManager[object]"]


@contextlib.contextmanager
def holding(connection: sqlite3.Connection, request: Request,
            framework_errors: Errors | None = None) -> Iterator[int]:
    errors = framework_errors or contextlib.nullcontext
    with errors():
        token = request.acquire(connection, in_framework=bool(framework_errors))
    try:
        with typed_errors():
            yield token
        with errors():
            request.keep_until_commit(connection)
    except BaseException:
        # A framework's transaction often outlives an exception, and commits what was written.
        if framework_errors:
            with contextlib.suppress(sqlite3.Error):
                request.keep_until_commit(connection)
        with contextlib.suppress(sqlite3.Error):
            request.release(connection)
        raise
    with errors():
        request.release(connection)


def both_classes(framework: type[Exception], ours: type[Error]) -> type[Exception]:
    """An error of a `lock` block can be caught as the framework's, or by its word."""
    bases = (framework, ours)
    if bases not in _both:
        _both[bases] = type(ours.__name__, bases, {"__module__": ours.__module__})
    return _both[bases]
