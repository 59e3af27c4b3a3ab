"""What the tests of the write queue share."""

import sqlite3

import pytest

LOOP = """
import itertools
for turn in itertools.count():
    db.execute('BEGIN IMMEDIATE')
    done = db.execute('SELECT done FROM counter').fetchone()[0] or turn == {rounds}
    if not done:
        db.execute('UPDATE counter SET n = n + 1')
        db.execute('INSERT INTO log VALUES (?)', (os.getpid(),))
    db.execute('COMMIT')
    if done:
        break
"""

wal_only = pytest.mark.parametrize("db", ["wal"], indirect=True)
rollback_only = pytest.mark.parametrize("db", ["delete"], indirect=True)


def queued(connection, timeout_ms=-1):
    connection.rows("PRAGMA synchronous = OFF")
    connection.call("lock_queue_writes", timeout_ms)
    return connection


def writers(space, count, **options):
    return [queued(process) for process in space.processes(count, **options)]


def locked():
    return pytest.raises(sqlite3.OperationalError, match="^database is locked$")
