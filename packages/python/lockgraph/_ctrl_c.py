import contextlib
import os
import signal
import sqlite3
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def interrupted_by_ctrl_c(connection: sqlite3.Connection) -> Iterator[None]:
    """Python raises KeyboardInterrupt only once a statement returns, so this ends the statement."""
    if (threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGINT) is not signal.default_int_handler):
        yield
        return

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    previous = signal.set_wakeup_fd(writer)

    def watch() -> None:
        with open(reader, "rb", buffering=0) as signals:
            while number := signals.read(1):
                if number[0] == signal.SIGINT:
                    connection.interrupt()
                # An event loop learns of its signals this way.
                if previous >= 0:
                    os.write(previous, number)

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        yield
    finally:
        signal.set_wakeup_fd(previous)
        os.close(writer)
        watcher.join()
