"""Lock calls whose wait a signal can end. Python runs handlers only once a statement returns."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sqlite3
import sys
import threading
import time
from collections.abc import Collection, Iterator

from .errors import Interrupted, Timeout, typed_errors

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A server that shuts down gracefully can still finish the requests that are nearly served.
GRACE_S = 1.0
# An interrupt is lost if it comes before the statement has started.
_REPEAT_S = 0.05
# The connection that the main thread is watching for, if any. It needs no second watcher.
_watched: list[sqlite3.Connection] = []


def call(connection: sqlite3.Connection, function: str, *arguments: object) -> int:
    with typed_errors(), contextlib.closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        cursor.execute(f"SELECT {function}({', '.join('?' * len(arguments))})", arguments)
        return int(cursor.fetchall()[0][0])


def _pass_on(number: bytes, descriptor: int) -> None:
    """An event loop learns of its signals this way."""
    if sys.platform == "win32":
        borrowed = socket.socket(fileno=descriptor)
        try:
            borrowed.send(number)
        finally:
            borrowed.detach()
    else:
        os.write(descriptor, number)


@contextlib.contextmanager
def interrupted_by_signals(connection: sqlite3.Connection,
                           only: Collection[int] | None = None) -> Iterator[set[int]]:
    """Interrupts the connection when a signal with a handler comes, and gives those that came."""
    received: set[int] = set()
    if threading.current_thread() is not threading.main_thread() or _watched == [connection]:
        yield received
        return

    # Windows cannot wait on a pipe with a timeout.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    previous = signal.set_wakeup_fd(writer.fileno())

    def watch() -> None:
        with reader:
            while True:
                reader.settimeout(_REPEAT_S if received else None)
                with contextlib.suppress(socket.timeout):
                    if not (number := reader.recv(1)):
                        return
                    if only is None or number[0] in only:
                        received.add(number[0])
                    if previous >= 0:
                        _pass_on(number, previous)
                if received:
                    connection.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    outer = _watched.copy()
    try:
        _watched[:] = [connection]
        watcher.start()
        yield received
    finally:
        _watched[:] = outer
        signal.set_wakeup_fd(previous)
        writer.close()
        watcher.join()


def wait_for_lock(connection: sqlite3.Connection, function: str, name: object,
                  timeout_ms: float | None, mode: str, site: str | None = None, *,
                  always_ends: bool) -> int:
    """Calls lock_acquire or the like, and lets handlers run as their signals come.

    The wait goes on after one that raises nothing. With `always_ends`, after SIGINT or SIGTERM
    that is only for the time of grace.
    """
    started, ends = time.monotonic(), float("inf")
    while True:
        left_ms = max(ends - time.monotonic(), 0) * 1000 if ends < float("inf") else timeout_ms
        try:
            with interrupted_by_signals(connection) as received:
                return call(connection, function, name, left_ms, mode, site)
        except Interrupted:
            if not received:
                raise
        except Timeout as timeout:
            if ends < _deadline(connection, started, timeout_ms):
                raise Interrupted(f"lockgraph: interrupted: a signal ended the wait for {name!r}"
                                  ) from timeout
            raise
        ends = min(ends, _deadline(connection, started, timeout_ms))
        if always_ends and received.intersection(ENDING_SIGNALS):
            ends = min(ends, time.monotonic() + GRACE_S)


def _deadline(connection: sqlite3.Connection, started: float, timeout_ms: float | None) -> float:
    timeout = call(connection, "lock_config", "timeout_ms") if timeout_ms is None else timeout_ms
    return started + float(timeout) / 1000 if float(timeout) >= 0 else float("inf")
