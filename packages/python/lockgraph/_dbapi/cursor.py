"""A cursor that never keeps its connection on an old snapshot."""

from __future__ import annotations

import collections
import contextlib
import itertools
import pickle
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .connection import Connection

_ROWS_IN_BATCH = 500
_RUNS_IN_BATCH = 10_000
_SPOOLED_IN_MEMORY = 8 << 20


class Cursor(sqlite3.Cursor):
    """Reads in batches. If the connection goes on to another statement, it spools the rest.

    An open statement would hide newer commits from the others, and make a write fail.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._connection = connection
        self._ready: collections.deque[Any] = collections.deque()
        self._later: Iterator[list[Any]] = iter(())
        self._many_rowcount: int | None = None

    def _reset(self) -> None:
        self._ready.clear()
        self._later = iter(())
        self._many_rowcount = None
        if self._connection.stop_reading(self):
            self._let_go()

    def _let_go(self) -> None:
        """Else the garbage collector may finalize its statement, in any thread.

        That waits for the connection, which may be waiting for a lock that the same thread holds.
        """
        with contextlib.suppress(sqlite3.Error):
            super().execute("")

    def execute(self, sql: str, parameters: Any = (), /) -> Cursor:
        self._reset()
        self._connection.run(self, sql, [parameters], is_many=False)
        return self

    def executemany(self, sql: str, seq_of_parameters: Iterable[Any], /) -> Cursor:
        self._reset()
        runs = iter(seq_of_parameters)
        batch = list(itertools.islice(runs, _RUNS_IN_BATCH))
        while True:
            self._connection.run(self, sql, batch, is_many=True)
            self._many_rowcount = max(self._many_rowcount or 0, 0) + super().rowcount
            self._let_go()
            if not (batch := list(itertools.islice(runs, _RUNS_IN_BATCH))):
                return self

    def executescript(self, sql_script: str, /) -> Cursor:
        connection, statement = self._connection, ""
        level = connection.isolation_level
        connection.commit()
        connection.isolation_level = None
        try:
            for piece in sql_script.split(";"):
                statement += piece + ";"
                if sqlite3.complete_statement(statement):
                    Cursor.execute(self, statement).fetchall()
                    statement = ""
            Cursor.execute(self, statement)
        finally:
            # Setting None again would commit what the script left open.
            if level is not None:
                connection.isolation_level = level
        return self

    @property
    def rowcount(self) -> int:
        return super().rowcount if self._many_rowcount is None else self._many_rowcount

    def start(self, sql: str, runs: list[Any], is_many: bool) -> bool:
        """Runs SQL as it is, for the connection. Returns whether it has more rows."""
        try:
            if is_many:
                super().executemany(sql, runs)
                return False
            super().execute(sql, runs[0])
        except BaseException:
            self._let_go()
            raise
        return self.read_batch()

    def read_batch(self) -> bool:
        try:
            batch = super().fetchmany(_ROWS_IN_BATCH)
        except BaseException:
            self._let_go()
            raise
        self._ready.extend(batch)
        return len(batch) == _ROWS_IN_BATCH

    def spool(self) -> None:
        file = tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY)
        batches, error = 0, None
        row_factory, self.row_factory = self.row_factory, None
        try:
            while batch := super().fetchmany(_ROWS_IN_BATCH):
                pickle.dump(batch, file)
                batches += 1
        except BaseException as met:
            # It belongs to whoever reads that far. A cut-off result must never look whole.
            error = met
            if not isinstance(met, sqlite3.Error):
                raise
        finally:
            self.row_factory = row_factory
            self._later = _Spool(file, batches, error)

    def _has_row(self) -> bool:
        if not self._ready and not self._connection.read_on(self):
            batch: list[Any] = next(self._later, [])
            factory: Any = self.row_factory
            self._ready.extend([factory(self, row) for row in batch] if factory else batch)
        # It raises if the cursor is closed.
        return bool(self._ready) or super().fetchone() is not None

    def fetchone(self) -> Any:
        return self._ready.popleft() if self._has_row() else None

    def fetchmany(self, size: int | None = None) -> list[Any]:
        rows: list[Any] = []
        size = self.arraysize if size is None else size
        while len(rows) < size and self._has_row():
            rows += [self._ready.popleft() for _ in range(min(size - len(rows), len(self._ready)))]
        return rows

    def fetchall(self) -> list[Any]:
        rows: list[Any] = []
        while self._has_row():
            rows += self._ready
            self._ready.clear()
        return rows

    def __next__(self) -> Any:
        if self._ready or self._has_row():
            return self._ready.popleft()
        raise StopIteration

    def close(self) -> None:
        self._ready.clear()
        self._later = iter(())
        self._connection.stop_reading(self)
        super().close()


class _Spool:
    def __init__(self, file: IO[bytes], batches: int, error: BaseException | None) -> None:
        self._file, self._batches, self._error = file, batches, error
        file.seek(0)

    def __iter__(self) -> _Spool:
        return self

    def __next__(self) -> list[Any]:
        if self._batches == 0:
            raise self._error or StopIteration
        self._batches -= 1
        return list(pickle.load(self._file))

    def __del__(self) -> None:
        self._file.close()
