"""A connection under read committed, in the write queue, that knows FOR UPDATE."""

from __future__ import annotations

import contextlib
import functools
import os
import sqlite3
import sys
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

import lockgraph

from .._holding import Request
from .._waiting import ENDING_SIGNALS, interrupted_by_signals
from ..errors import typed, typed_errors
from .catalog import WRITER_MODE, Catalog, spell_real, write_lock_of
from .cursor import Cursor
from .plans import Plan
from .row_locks import RowLocks
from .statements import Kind, Statement, read_statement
from .tokens import fold

_Result = TypeVar("_Result")
# Runs the statement, or this SQL with these runs in its place.
Start = Callable[..., None]

# For SQLite's write lock, where no `timeout` is given. It cannot be for ever: one thread that
# writes through two connections would hang, where PostgreSQL has no such wait.
WRITE_TIMEOUT_S = 30.0
# No signal ends a wait inside SQLite, so those are short, and repeated from here.
_SLICE_S = 0.25
_PLANS_KEPT = 256
_BUSY = "database is locked"

_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
# Closing one of these would roll back the work of the process that it belongs to.
_never_closed: set[Connection] = set()


class Connection(sqlite3.Connection):
    # How it begins the transactions that it opens by itself.
    begin_statement = "BEGIN"
    path = ""

    def __init__(self, database: Any, *, timeout: float | None = None, **options: Any) -> None:
        self._pid = os.getpid()
        self._is_closed = self._is_running = self._keeps_snapshot = False
        self._reader: weakref.ref[Cursor] | None = None
        self._timeout_s = WRITE_TIMEOUT_S if timeout is None else max(timeout, 0)
        # It begins transactions by itself, as late as it can.
        autocommit = options.pop("autocommit", None)
        if isinstance(autocommit, bool):
            options["isolation_level"] = None if autocommit else "DEFERRED"
        # SQLite would count the parent's file locks as this process's, and so take none.
        inherited = [each for each in list(_connections) if each.is_inherited]
        for each in inherited:
            each.close()
        # A forked child has to close it from whichever thread.
        options["check_same_thread"] = False
        super().__init__(database, timeout=min(self._timeout_s, _SLICE_S), **options)
        if self.isolation_level:
            self.begin_statement = f"BEGIN {self.isolation_level}"
        try:
            self._set_up(timeout)
        except BaseException:
            super().close()
            raise
        _connections.add(self)

    def _set_up(self, timeout: float | None) -> None:
        # The helpers must not keep it alive, or its locks would last until a garbage collection.
        this: Any = weakref.proxy(self)
        rows = functools.partial(_weak_rows, weakref.ref(self))
        self._plans: dict[str, Plan] = {}
        self._catalog = Catalog(rows, self._plans.clear)
        self._locks = RowLocks(this, rows, self._timeout_s * 1000)
        self._blocked: list[object] = []
        self.path = self._rows("PRAGMA database_list")[0][2]
        if any(each.path == self.path for each in _never_closed):
            raise sqlite3.OperationalError(
                f"this process was forked while {self.path} was in a transaction or a statement, "
                "so SQLite cannot use the file here; fork between transactions, or spawn")
        lockgraph.load(self)
        self.create_function("lockgraph_spell_real", 1, spell_real, deterministic=True)
        self.create_function("lockgraph_fold", 1, fold, deterministic=True)
        self.create_function("lockgraph_blocked", 1, functools.partial(_fail_on, self._blocked))
        self.create_function("lockgraph_has_table", 1, self._locks.whole_tables.__contains__)
        self.create_function("lockgraph_is_replacing", 0,
                             functools.partial(getattr, self._locks, "is_replacing"))
        with typed_errors():
            self._rows("SELECT lock_config('isolation', 'read-committed'), "
                       "lock_config('timeout_ms', ?)",
                       [None if timeout is None else self._timeout_s * 1000])
            self._queue_writes(_SLICE_S)

    def _queue_writes(self, timeout_s: float) -> None:
        if self.path:
            self._rows("SELECT lock_queue_writes(?)", [min(timeout_s, self._timeout_s) * 1000])

    @property
    def keeps_snapshot(self) -> bool:
        """SQLite's own isolation, in place of read committed."""
        return self._keeps_snapshot

    @keeps_snapshot.setter
    def keeps_snapshot(self, keeps: bool) -> None:
        if keeps != self._keeps_snapshot:
            self.execute("SELECT lock_config('isolation', ?)",
                         ["snapshot" if keeps else "read-committed"])
            self._keeps_snapshot = keeps

    @property
    def is_inherited(self) -> bool:
        """It was opened before a fork. One in memory is the child's own copy."""
        return self._pid != os.getpid() and bool(self.path)

    @property
    def is_writing(self) -> bool:
        return self.in_transaction and bool(self._rows("SELECT lock_is_writing()")[0][0])

    def lock_rows_of(self, write: str, parameters: Any) -> None:
        """Waits for the rows that a statement would change, and does not run it."""
        self._spool_reader()
        with typed_errors():
            plan = self._plan(read_statement(write))
            self._locks.wait_for_written(plan, self._locks.lock_selected(plan, parameters))

    def take_turn_unless(self, is_needless: Callable[[], bool]) -> bool:
        """Asks that with the turn to write, and says whether it has kept the turn."""
        with typed_errors():
            return self._locks.take_turn_unless(write_lock_of(self.path), is_needless)

    def cursor(self, factory: Any = Cursor) -> Any:
        return super().cursor(factory)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Any:
        return self.cursor().executemany(sql, parameters)

    def executescript(self, sql_script: str, /) -> Any:
        return self.cursor().executescript(sql_script)

    def commit(self) -> None:
        if self.in_transaction:
            self.execute("COMMIT")

    def rollback(self) -> None:
        if not self.is_inherited and self.in_transaction:
            self.execute("ROLLBACK")

    def __exit__(self, kind: object, error: object, traceback: object, /) -> Literal[False]:
        try:
            if kind is None:
                self.commit()
        finally:
            self.rollback()
        return False

    def close(self) -> None:
        if self.is_inherited and not self._is_closed:
            if self._is_running or self.in_transaction:
                _never_closed.add(self)
                return
            if sys.version_info >= (3, 12):
                self.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        self._is_closed = True
        _connections.discard(self)
        super().close()

    def _rows(self, sql: str, parameters: Any = ()) -> list[Any]:
        """Runs a statement of its own, as it is."""
        cursor = sqlite3.Cursor(self)
        try:
            return cursor.execute(sql, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if str(error) != _BUSY:
                raise
            return self._patiently(lambda: cursor.execute(sql, parameters).fetchall())
        finally:
            # See Cursor._let_go().
            cursor.close()

    def _patiently(self, action: Callable[[], _Result]) -> _Result:
        deadline = (started := time.monotonic()) + self._timeout_s
        while True:
            try:
                return action()
            except sqlite3.OperationalError as error:
                # Where SQLite would not wait at all, as for an old snapshot, waiting cannot help.
                now = time.monotonic()
                if str(error) != _BUSY or now >= deadline or now - started < _SLICE_S / 2:
                    raise
                started = now

    def stop_reading(self, cursor: Cursor) -> bool:
        """Returns whether the cursor's statement was still open."""
        was_reading = self._reader is not None and self._reader() is cursor
        if was_reading:
            self._reader = None
        return was_reading

    def read_on(self, cursor: Cursor) -> bool:
        """Reads its next batch, unless its statement has ended or was spooled."""
        if not self.stop_reading(cursor):
            return False
        self._is_running = True
        try:
            if cursor.read_batch():
                self._reader = weakref.ref(cursor)
        finally:
            self._is_running = False
        return True

    def _spool_reader(self) -> None:
        reader, self._reader = self._reader and self._reader(), None
        if reader:
            reader.spool()

    def run(self, cursor: Cursor, sql: str, runs: list[Any], *, is_many: bool) -> None:
        """Runs the application's statement, once for each of `runs`."""
        if self.is_inherited:
            raise sqlite3.ProgrammingError(
                "this connection was opened before a fork, and belongs to the parent process")
        statement = read_statement(sql)

        def start(sql: str = sql, runs: list[Any] = runs) -> None:
            if self._patiently(lambda: cursor.start(sql, runs, is_many)):
                self._reader = weakref.ref(cursor)
                # Without a WAL, a slow reader would keep every writer from committing.
                if self._rows("PRAGMA journal_mode")[0][0] not in ("wal", "memory"):
                    self._spool_reader()

        was_running, self._is_running = self._is_running, True
        try:
            self._spool_reader()
            if statement.may_wait:
                with interrupted_by_signals(self, ENDING_SIGNALS):
                    self._run_in_transaction(statement, runs, start)
            else:
                self._run_in_transaction(statement, runs, start)
        except sqlite3.Error as plain:
            if error := typed(plain):
                raise error from None
            raise
        finally:
            self._is_running = was_running

    def _run_in_transaction(self, statement: Statement, runs: list[Any], start: Start) -> None:
        kind = statement.kind
        if self.in_transaction:
            self._run(statement, runs, start)
        elif self.isolation_level is not None and (
                statement.needs_transaction or (kind is Kind.READ and self._keeps_snapshot)):
            self._begin()
            self._run(statement, runs, start)
        elif kind in (Kind.LOCKING_READ, Kind.WRITE, Kind.DEFINITION):
            # Row locks need a transaction, even for one statement.
            self._begin()
            try:
                self._run(statement, runs, start)
                self.commit()
            except sqlite3.IntegrityError:
                # SQLite keeps what was written before a conflict under OR FAIL.
                with contextlib.suppress(sqlite3.IntegrityError):
                    self.commit()
                raise
            finally:
                self.rollback()
        else:
            if kind in (Kind.BEGIN, Kind.BEGIN_WRITING, Kind.SAVEPOINT):
                self._catalog.before_transaction()
                self._locks.written.clear()
            self._run(statement, runs, start)

    def _begin(self) -> None:
        def start() -> None:
            self._rows(self.begin_statement)

        self._run_in_transaction(read_statement(self.begin_statement), [], start)

    def _run(self, statement: Statement, runs: list[Any], start: Start) -> None:
        kind = statement.kind
        if kind in (Kind.WRITE, Kind.LOCKING_READ, Kind.EXPLAIN_LOCKING):
            self._run_planned(statement, runs, start)
        elif kind in (Kind.DEFINITION, Kind.PRIVATE_DEFINITION):
            if kind is Kind.DEFINITION:
                self._locks.take_turn(write_lock_of(self.path))
            self._catalog.forget()
            start()
        elif kind in (Kind.BEGIN_WRITING, Kind.VACUUM) and (name := write_lock_of(self.path)):
            # Holding the turn keeps its place in the queue from one short wait to the next.
            turn = Request(name, "X", self._locks.write_timeout_ms, None)
            turn.acquire(self, in_framework=True)
            try:
                start()
            finally:
                with contextlib.suppress(sqlite3.Error):
                    turn.release(self)
        elif kind is Kind.CHECKPOINT:
            # It reports a wait that ran out as its result, and not as an error.
            self._queue_writes(self._timeout_s)
            try:
                start()
            finally:
                self._queue_writes(_SLICE_S)
        else:
            start()
            if kind is Kind.ROLLBACK:
                self._catalog.after_rollback()

    def _plan(self, statement: Statement) -> Plan:
        plan = self._plans.get(statement.sql)
        if plan is None:
            plan = Plan(statement, self._catalog)
            if len(self._plans) == _PLANS_KEPT:
                self._plans.clear()
            if statement.is_cached:
                self._plans[statement.sql] = plan
        return plan

    def _run_planned(self, statement: Statement, runs: list[Any], start: Start) -> None:
        if statement.plain_insert:
            table = self._catalog.table(*statement.plain_insert)
            if not (table and table.replaces):
                self._locks.take_turn(table.write_lock if table else None)
                return self._write(start, statement.sql, runs)
        if not statement.tree.is_one_statement:
            # SQLite says what is wrong with it.
            return start()
        plan = self._plan(statement)
        values = [self._locks.lock_selected(plan, parameters) for parameters in runs]
        if statement.kind is not Kind.WRITE:
            return start(plan.plain.sql, [plan.plain.pick(each) for each in values])
        query = self._locks.lock_written(plan, values)
        self._locks.is_replacing = plan.says_replace
        try:
            self._write(start, query.sql, [query.pick(each) for each in values])
        finally:
            self._locks.whole_tables.clear()
            self._locks.is_replacing = False

    def _write(self, start: Start, sql: str, runs: list[Any]) -> None:
        """Runs it again after each row that a guard could not lock."""
        while True:
            self._blocked.clear()
            # SQLite undoes only the run that failed.
            may_repeat = len(runs) > 1
            if may_repeat:
                self._rows("SAVEPOINT lockgraph_runs")
            try:
                return start(sql, runs)
            except sqlite3.OperationalError:
                if not (self._blocked and self.in_transaction):
                    raise
                if may_repeat:
                    self._rows("ROLLBACK TO lockgraph_runs")
            finally:
                if may_repeat and self.in_transaction:
                    self._rows("RELEASE lockgraph_runs")
            self._locks.take(self._blocked[0], WRITER_MODE)


def _weak_rows(connection: weakref.ref[Connection], sql: str, parameters: Any = ()) -> list[Any]:
    alive = connection()
    assert alive
    return alive._rows(sql, parameters)


def _fail_on(blocked: list[object], name: object) -> None:
    blocked.append(name)
    raise BlockingIOError(name)


@functools.cache
def factory_with(chosen: type[sqlite3.Connection] | None) -> type[Connection]:
    """For sqlite3.connect(), together with any class that the application has chosen."""
    if chosen is None or chosen is sqlite3.Connection:
        return Connection
    if issubclass(chosen, Connection):
        return chosen
    return type(chosen.__name__, (chosen, Connection), {})
