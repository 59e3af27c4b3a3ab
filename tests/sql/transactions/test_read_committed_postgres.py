"""Random schedules give the same answers under read-committed as in PostgreSQL's READ COMMITTED.

SQLite has one writer, so a schedule never has two transactions with writes at once. Nor does one
that must keep its snapshot, for a cursor or a temporary write, touch the table after a commit.
"""

import contextlib
import random
import sqlite3

import psycopg2
import pytest
from harness import scaled, seeds

KEYS = 6


class Client:
    def __init__(self, space, postgres):
        self.ours = space.connect(timeout=0)
        self.ours.executescript("""PRAGMA synchronous = OFF;
            SELECT lock_config('isolation', 'read-committed')""")
        self.theirs = postgres.connect().cursor()
        self.run("CREATE TEMP TABLE notes(x INTEGER)")
        self.cursor = None
        self.forget_transaction()

    def forget_transaction(self):
        self.open = self.opened_by_savepoint = False
        self.writes = self.wrote_notes = self.may_be_stale = False
        self.savepoints = []

    def ask_theirs(self, sql):
        self.theirs.execute(sql)
        return self.theirs.fetchall() if self.theirs.description else []

    def run(self, sql, theirs=None):
        assert self.ours.rows(sql) == self.ask_theirs(theirs or sql), sql

    def run_fallible(self, sql):
        """An error ends only the statement, which in PostgreSQL takes a savepoint."""
        ours = theirs = "error"
        with contextlib.suppress(sqlite3.IntegrityError):
            try:
                ours = self.ours.rows(sql)
            except sqlite3.OperationalError as error:
                assert "overflow" in str(error), sql
        self.ask_theirs("SAVEPOINT statement" if self.open else "BEGIN")
        try:
            theirs = self.ask_theirs(sql)
        except (psycopg2.IntegrityError, psycopg2.DataError):
            self.ask_theirs("ROLLBACK TO statement" if self.open else "ROLLBACK; BEGIN")
        self.ask_theirs("RELEASE statement" if self.open else "COMMIT")
        assert ours == theirs, sql

    def close_cursor(self):
        if self.cursor:
            self.cursor[0].close()
        self.cursor = None
        self.may_be_stale &= self.wrote_notes


class Schedule:
    def __init__(self, clients, chance):
        self.clients = clients
        self.chance = chance
        self.reads_after_commits = 0

    def committed(self):
        for client in self.clients:
            client.may_be_stale |= bool(client.cursor) or client.wrote_notes

    def begin_or_end(self, client):
        if not client.open:
            client.run("BEGIN")
            client.open = True
        else:
            word = self.chance.choice(["COMMIT", "COMMIT", "ROLLBACK"])
            self.end(client, word, word)

    def end(self, client, ours, theirs):
        client.close_cursor()
        client.run(ours, theirs)
        wrote = client.writes
        client.forget_transaction()
        if wrote:
            self.committed()

    def savepoint(self, client):
        name = self.chance.choice("abc")
        client.run(f"SAVEPOINT {name}", None if client.open else f"BEGIN; SAVEPOINT {name}")
        client.opened_by_savepoint |= not client.open
        client.open = True
        client.savepoints.append(name)

    def leave_savepoint(self, client):
        if not client.savepoints:
            return
        name = self.chance.choice(client.savepoints)
        at = max(at for at, each in enumerate(client.savepoints) if each == name)
        if self.chance.random() < 0.5:
            client.run(f"ROLLBACK TO {name.upper()}")
            del client.savepoints[at + 1:]
        elif at == 0 and client.opened_by_savepoint:
            self.end(client, f"RELEASE {name}", "COMMIT")
        else:
            client.run(f"RELEASE {name}")
            del client.savepoints[at:]

    def read(self, client):
        if not client.may_be_stale:
            client.run_fallible(self.chance.choice([
                "SELECT * FROM t ORDER BY id", "SELECT count(*), max(n) FROM t",
                "SELECT abs(n - n - 9223372036854775807 - 1) FROM t"]))
            self.reads_after_commits += client.open and not client.writes

    def write(self, client):
        others_write = any(each.writes for each in self.clients if each is not client)
        if others_write or client.may_be_stale or client.cursor:
            return
        key = self.chance.randrange(KEYS)
        client.run_fallible(self.chance.choice([
            f"UPDATE t SET n = n + 1 WHERE id >= {key}", f"DELETE FROM t WHERE id = {key}",
            f"INSERT INTO t VALUES ({key}, 0)", f"INSERT INTO t VALUES ({key}, 5), (0, 5)"]))
        client.writes = client.open
        if not client.open:
            self.committed()

    def take_note(self, client):
        if self.chance.random() < 0.3:
            client.run(f"INSERT INTO notes VALUES ({self.chance.randrange(100)})")
            client.wrote_notes = client.open
        client.run("SELECT count(*), sum(x) FROM notes")

    def lock(self, client):
        if client.open:
            client.run(f"SELECT pg_try_advisory_xact_lock({self.chance.randrange(3)})")

    def use_cursor(self, client):
        sql = "SELECT * FROM t ORDER BY id"
        if client.cursor is None:
            if not client.may_be_stale and not client.writes:
                client.cursor = client.ours.execute(sql), client.ask_theirs(sql)
            return
        cursor, expected = client.cursor
        assert cursor.fetchmany(2) == expected[:2]
        del expected[:2]
        if self.chance.random() < 0.5:
            client.close_cursor()

    def play(self, steps, keeps_snapshots):
        actions = [self.begin_or_end, self.savepoint, self.leave_savepoint, self.lock,
                   *[self.read] * 3, *[self.write] * 2]
        if keeps_snapshots:
            actions += [self.take_note, self.use_cursor]
        for _ in range(steps):
            client = self.chance.choice(self.clients)
            self.chance.choice(actions)(client)
            assert client.ours.in_transaction == client.open


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("seed", seeds(3))
def test_random_schedules_read_what_postgresql_reads(space, postgres, seed, journal):
    space.connect().rows(f"PRAGMA journal_mode = {journal}")
    clients = [Client(space, postgres) for _ in range(3)]
    try:
        clients[0].run("DROP TABLE IF EXISTS t")
        clients[0].run("CREATE TABLE t(id INTEGER PRIMARY KEY, n BIGINT)")
        schedule = Schedule(clients, random.Random(seed))
        # With a rollback journal, a kept snapshot would hold up every commit.
        schedule.play(scaled(2000), keeps_snapshots=journal == "wal")
        assert schedule.reads_after_commits > 0
    finally:
        for client in clients:
            client.theirs.connection.close()
