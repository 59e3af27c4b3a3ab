"""Random schedules, step by step against the table locks of a real PostgreSQL."""

import json
import random
import select
from collections import Counter

import psycopg2.errors
import psycopg2.extensions
import pytest

from harness import PATIENCE_S, seeds, wait_until
from model import groups

# Ours, LOCK TABLE's, and pg_locks'.
MODES = [("IS", "ROW SHARE", "RowShareLock"), ("IX", "ROW EXCLUSIVE", "RowExclusiveLock"),
         ("S", "SHARE", "ShareLock"), ("SIX", "SHARE ROW EXCLUSIVE", "ShareRowExclusiveLock"),
         ("X", "EXCLUSIVE", "ExclusiveLock")]
NAMES = ["a", "b", "c"]
SESSIONS = 6
STEPS = 120


class Backend:
    """A PostgreSQL session whose statement may stay blocked."""

    def __init__(self, server):
        self.connection = server.connect(async_=True)
        self.finish()
        self.cursor = self.connection.cursor()
        self.pid = self.connection.get_backend_pid()

    def done(self):
        return self.connection.poll() == psycopg2.extensions.POLL_OK

    def finish(self):
        while (state := self.connection.poll()) != psycopg2.extensions.POLL_OK:
            socket = [self.connection]
            sets = (socket, []) if state == psycopg2.extensions.POLL_READ else ([], socket)
            assert any(select.select(*sets, [], PATIENCE_S)), "PostgreSQL is still blocked"

    def run(self, sql):
        self.cursor.execute(sql)
        self.finish()


class SideBySide:
    def __init__(self, db, server):
        self.db = db
        self.observer = server.connect().cursor()
        self.observer.execute(";".join(f"CREATE TABLE IF NOT EXISTS {name}()" for name in NAMES))
        self.backends = {f"T{number}": Backend(server) for number in range(SESSIONS)}
        self.txn_of = {backend.pid: txn for txn, backend in self.backends.items()}
        self.seen = Counter()
        db.call("lock_config", "detect", "manual")
        for txn, backend in self.backends.items():
            db.call("lock_begin", txn)
            backend.run("BEGIN")

    def close(self):
        for backend in self.backends.values():
            self.observer.execute("SELECT pg_terminate_backend(%s)", [backend.pid])
            backend.connection.close()
        wait_until(lambda: not self.their_locks(), "PostgreSQL's sessions to end")
        self.observer.connection.close()

    def their_locks(self):
        self.observer.execute("SELECT relation::regclass::text, pid, mode, granted FROM pg_locks"
                              " WHERE relation::regclass::text = ANY(%s)", [NAMES])
        ours = {shown: mode for mode, _, shown in MODES}
        return {(name, self.txn_of[pid], ours[mode], "granted" if granted else "waiting")
                for name, pid, mode, granted in self.observer}

    def their_edges(self):
        self.observer.execute("SELECT pid, unnest(pg_blocking_pids(pid)) FROM unnest(%s) AS pid",
                              [list(self.txn_of)])
        return {(self.txn_of[waiter], self.txn_of[blocker]) for waiter, blocker in self.observer}

    def is_waiting(self, txn):
        return self.db.call("lock_wait", txn, 0) == "waiting"

    def request(self, txn, name, mode, spelled):
        backend = self.backends[txn]
        backend.finish()
        answer = self.db.call("lock_request", txn, name, mode)
        cycles = self.db.rows("SELECT members, victim FROM lock_cycles")
        # PostgreSQL looks for a cycle once, after this delay. It has to agree that there is one.
        delay = "1ms" if cycles else "1h"
        backend.cursor.execute(
            f"SET deadlock_timeout = '{delay}'; LOCK TABLE {name} IN {spelled} MODE")
        if not cycles:
            wait_until(lambda: backend.done() or (name, txn, mode, "waiting") in self.their_locks())
            assert backend.done() == (answer == "granted")
            self.seen[answer] += 1
            return
        [(members, victim)] = cycles
        assert txn in json.loads(members)
        if victim:
            self.seen["hard cycle"] += 1
            with pytest.raises(psycopg2.errors.DeadlockDetected):
                backend.finish()
            self.end(txn)  # Its victim is always the one that asked last.
            return
        self.seen["soft cycle"] += 1
        assert self.db.call("lock_detect") == "[]"
        wait_until(lambda: backend.done() or (
            (name, txn, mode, "waiting") in self.their_locks() and not groups(self.their_edges())))
        # Both have undone it with no victim, but each may have chosen another order.
        for each in self.backends:
            self.end(each)

    def end(self, txn):
        backend = self.backends[txn]
        if any(waiter == txn for waiter, _ in self.their_edges()):
            backend.connection.cancel()
            with pytest.raises(psycopg2.errors.QueryCanceled):
                backend.finish()
        backend.finish()
        backend.run("ROLLBACK; BEGIN")
        self.db.call("lock_rollback", txn)
        self.db.call("lock_begin", txn)

    def compare(self):
        assert set(self.db.rows("SELECT name, txn, mode, state FROM lock_table")) == (
            self.their_locks())
        assert set(self.db.rows("SELECT waiter, blocker FROM lock_waits")) == self.their_edges()


@pytest.mark.parametrize("seed", seeds(4))
def test_grants_waits_and_deadlocks_are_postgresqls(db, postgres, seed):
    chance = random.Random(seed)
    run = SideBySide(db, postgres)
    try:
        for _ in range(STEPS):
            txn = chance.choice(list(run.backends))
            if chance.random() < 0.12:
                print("end", txn)
                run.end(txn)
            elif not run.is_waiting(txn):
                name, (mode, spelled, _) = chance.choice(NAMES), chance.choice(MODES)
                print("request", txn, name, mode)
                run.request(txn, name, mode, spelled)
            run.compare()
    finally:
        run.close()
    print(run.seen)
    assert run.seen["granted"] and run.seen["waiting"]
