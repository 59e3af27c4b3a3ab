"""Takes the row locks that a plan needs, in the open transaction."""

from __future__ import annotations

import collections
import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._waiting import wait_for_lock
from .catalog import WRITER_MODE, Rows
from .plans import MOST_ROW_LOCKS, Plan
from .selects import LockingSelect, Source, refusal
from .statements import Waiting
from .tokens import Query, identifier

_MORE_CANDIDATES = 32
# A writer waits for one row at a time, which cannot deadlock. After so many tries it queues for
# them all, so as not to starve.
_TRIES_ONE_BY_ONE = 3
# For more rows than this, a statement takes their table instead if that needs no wait.
MANY_ROWS = 10_000
_LOCKS_IN_QUERY = 400

Lock = tuple[Any, str]


def _in_order(name: Any) -> tuple[int, Any]:
    """Puts whole-number keys in their own order, which is how applications take them."""
    spelt = name.encode() if isinstance(name, str) else name or b""
    return len(spelt), spelt


class RowLocks:
    def __init__(self, connection: sqlite3.Connection, rows: Rows, write_timeout_ms: float) -> None:
        self._connection = connection
        self._rows = rows
        self.write_timeout_ms = write_timeout_ms
        # How many rows of each table this transaction has written.
        self.written: collections.Counter[bytes] = collections.Counter()
        # Of the running statement, for the temporary triggers.
        self.whole_tables: set[bytes] = set()
        self.is_replacing = False
        self._schema_changed = False

    def _try(self, name: object, mode: str) -> bool:
        return bool(self._rows("SELECT lock_try_xact(?, 0, ?)", (name, mode))[0][0])

    def _try_all(self, locks: list[Lock]) -> Lock | None:
        """Gives the first that is not free."""
        for at in range(0, len(locks), _LOCKS_IN_QUERY):
            some = locks[at:at + _LOCKS_IN_QUERY]
            for name, mode in self._rows(
                    f"SELECT * FROM (VALUES {', '.join(['(?, ?)'] * len(some))}) "
                    "WHERE NOT lock_try_xact(column1, 0, column2) LIMIT 1",
                    [value for lock in some for value in lock]):
                return name, mode
        return None

    def take(self, name: object, mode: str, timeout_ms: float | None = None) -> None:
        if not self._try(name, mode):
            wait_for_lock(self._connection, "lock_acquire_xact", name, timeout_ms, mode,
                          always_ends=True)

    def take_turn(self, write_lock: str | None) -> None:
        """Waits in the write queue without taking SQLite's lock, which could not be given back."""
        if write_lock:
            self.take(write_lock, "X", self.write_timeout_ms)

    def take_turn_unless(self, write_lock: str | None, is_needless: Callable[[], bool]) -> bool:
        with self._savepoint():
            self.take_turn(write_lock)
            if gives_back := is_needless():
                self._rows("ROLLBACK TO lockgraph")
        return not gives_back

    @contextlib.contextmanager
    def _savepoint(self) -> Iterator[None]:
        """A failure in the block gives back its locks."""
        self._rows("SAVEPOINT lockgraph")
        try:
            yield
        except BaseException:
            with contextlib.suppress(sqlite3.Error):
                self._rows("ROLLBACK TO lockgraph")
                self._rows("RELEASE lockgraph")
            raise
        self._rows("RELEASE lockgraph")

    def lock_selected(self, plan: Plan, parameters: Any) -> list[object]:
        """Locks the rows of each locking SELECT, and gives the values for the plan's SQL."""
        values = plan.tree.values(parameters)
        values += [None] * (plan.value_count - len(values))
        for select in plan.selects:
            try:
                self._schema_changed = True
                # A rebuilt table has other rowids than those that were read before the wait.
                while self._schema_changed:
                    self._schema_changed = False
                    self._lock_select(select, values)
            except sqlite3.OperationalError as error:
                if select.is_nested and str(error).startswith("no such column"):
                    raise refusal(f"a correlated subquery ({error})") from None
                raise
        return values

    def _lock_select(self, select: LockingSelect, values: list[object]) -> None:
        def run(query: Query) -> list[Any]:
            return self._rows(query.sql, query.pick(values))

        def show_only(rows: dict[object, object]) -> None:
            values[select.first_value + 1] = json.dumps(list(rows))
            values[select.first_value + 2] = json.dumps(list(rows.values()))

        if select.aggregate_probe and run(select.aggregate_probe):
            raise refusal("aggregate functions")
        limit, offset = run(select.bounds)[0] if isinstance(select.bounds, Query) else select.bounds
        # As in PostgreSQL, the rows that OFFSET passes over are locked too.
        wanted = -1 if limit is None or limit < 0 else limit and limit + max(offset or 0, 0)

        # These have each row's identity and rowid.
        locked: dict[object, object] = {}
        unchecked: dict[object, object] = {}
        passed: set[object] = set()
        window, matching, hoped_for = wanted, 0, 0
        while window != 0:
            values[select.first_value] = min(window, 2 ** 63 - 1)
            candidates = run(select.candidates)
            if not select.is_ordered:
                candidates.sort(key=lambda row: [_in_order(name) for name in row[2:]])
            if candidates and not locked and not self._lock_tables(select.sources):
                break
            for identity, rowid, *names in candidates:
                if identity in passed:
                    continue
                if not (identity in unchecked or all(map(self._lock_row, select.sources, names))):
                    passed.add(identity)
                    continue
                locked[identity] = unchecked[identity] = rowid
                hoped_for += 1
                if 0 <= wanted <= matching + hoped_for:
                    show_only(unchecked)
                    matching += run(select.recount)[0][0]
                    passed.update(unchecked)
                    unchecked, hoped_for = {}, 0
                    if matching >= wanted:
                        break
            if wanted < 0 or matching >= wanted or len(candidates) < window:
                break
            window, hoped_for = 2 * window + _MORE_CANDIDATES, 0
        show_only(locked)

    def _lock(self, source: Source, name: object, mode: str) -> bool:
        if source.clause.waiting is Waiting.SKIP_LOCKED:
            return self._try(name, mode)
        if source.clause.waiting is Waiting.NOWAIT:
            self._rows("SELECT lock_acquire_xact(?, 0, ?)", (name, mode))
        elif not self._try(name, mode):
            pragma = f"PRAGMA {identifier(source.table.schema)}.schema_version"
            version = self._rows(pragma)
            self.take(name, mode)
            self._schema_changed |= self._rows(pragma) != version
        return True

    def _lock_tables(self, sources: list[Source]) -> bool:
        return all(self._lock(each, each.table.lock_name, "IS" if each.clause.is_shared else "IX")
                   for each in sources)

    def _lock_row(self, source: Source, name: object) -> bool:
        return name is None or self._lock(source, name, "S" if source.clause.is_shared else "X")

    def wait_for_written(self, plan: Plan, values: list[object]) -> None:
        locks, _ = self._find_written(plan, [values])
        if self._try_all(locks):
            for lock in locks:
                self.take(*lock)

    def lock_written(self, plan: Plan, runs: Sequence[list[object]]) -> Query:
        """Gets the turn to write and the rows together, and gives the SQL to run.

        It never waits for a row while it has the turn, as the row's holder will want to write.
        """
        write_lock = plan.target.write_lock if plan.target else None
        if not plan.written:
            self.take_turn(write_lock)
            return plan.guarded
        with self._savepoint():
            tries = 0
            while True:
                self.take_turn(write_lock)
                locks, counts = self._find_written(plan, runs)
                blocked = self._try_all(locks)
                if blocked is None:
                    break
                self._rows("ROLLBACK TO lockgraph")
                tries += 1
                for lock in [blocked] if tries <= _TRIES_ONE_BY_ONE else locks:
                    self.take(*lock)
        self.written.update(counts)
        self.whole_tables.update(name for name, mode in locks if mode == "X")
        return plan.plain if plan.written[0].table.lock_name in self.whole_tables else plan.guarded

    def _find_written(self, plan: Plan, runs: Sequence[list[object]]
                      ) -> tuple[list[Lock], dict[bytes, int]]:
        rows: dict[bytes, set[object]] = collections.defaultdict(set)
        whole = set()
        for table, query, needs_foreign_keys in plan.written:
            if needs_foreign_keys and not self._rows("PRAGMA foreign_keys")[0][0]:
                continue
            names = rows[table.lock_name]
            for values in runs:
                if query is None or self.written[table.lock_name] + len(names) > MOST_ROW_LOCKS:
                    whole.add(table.lock_name)
                    break
                names.update([name for [name] in self._rows(query.sql, query.pick(values))])
            if len(names) > MOST_ROW_LOCKS or (
                    len(names) > MANY_ROWS and self._try(table.lock_name, "X")):
                whole.add(table.lock_name)
        locks: list[Lock] = []
        for table_name, names in rows.items():
            if table_name in whole:
                locks.append((table_name, "X"))
            elif names:
                locks.append((table_name, "IX"))
                locks += [(name, WRITER_MODE) for name in sorted(names, key=_in_order)]
        return locks, {table_name: len(names) for table_name, names in rows.items()}
