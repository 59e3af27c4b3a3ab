"""An aborted transaction never commits, and one that commits has kept its locks."""

import sqlite3

import pytest
from harness import raises, wait_until

WORK = ["BEGIN", "SELECT lock_acquire_xact('a')", "INSERT INTO t VALUES (1)"]


@pytest.fixture
def db(space):
    connection = space.connect()
    connection.executescript("PRAGMA synchronous = OFF; CREATE TABLE t(x)")
    return connection


def start_work(writer):
    for sql in WORK:
        writer.rows(sql)
    return writer.call("lock_self")


def new_readers_are_shut_out(connection):
    try:
        connection.rows("SELECT * FROM t")
    except sqlite3.OperationalError:
        return True
    return False


@pytest.mark.parametrize("queued", [False, True])
def test_one_killed_while_its_commit_waits_for_a_reader(space, db, queued):
    writer, reader, probe = space.process(), space.process(), space.connect(timeout=0)
    if queued:
        writer.call("lock_queue_writes", 30_000)
    name = start_work(writer)
    reader.rows("BEGIN")
    reader.rows("SELECT * FROM t")
    killer = space.connect()
    killer.call("lock_try", "warm")
    writer.start("COMMIT")
    wait_until(lambda: new_readers_are_shut_out(probe))
    killer.call("lock_kill", name)
    assert killer.call("lock_try", "a") > 0
    reader.rows("COMMIT")
    with raises("killed"):
        writer.finish()
    assert db.column("SELECT x FROM t") == []


def test_one_killed_between_two_tries_to_commit(space, db):
    name = start_work(db)
    db.rows("PRAGMA busy_timeout = 0")
    reader = space.connect()
    reader.executescript("BEGIN; SELECT * FROM t")
    with pytest.raises(sqlite3.OperationalError, match="database is locked"):
        db.rows("COMMIT")
    assert reader.call("lock_kill", name) == 1
    assert reader.call("lock_try", "a") > 0
    reader.rows("COMMIT")
    with raises("killed"):
        db.rows("COMMIT")
    assert db.column("SELECT x FROM t") == []


def test_a_kill_too_late_to_refuse_leaves_the_locks_until_the_data_is_there(space, db):
    db.rows("PRAGMA journal_mode = WAL")
    writer = space.process(stop_at="commit.allowed")
    writer.call("lock_acquire", "lasting")
    name = start_work(writer)
    writer.start("COMMIT")
    wait_until(writer.is_stopped)
    db.call("lock_kill", name)
    assert (db.call("lock_try", "a"), db.call("lock_try", "lasting")) == (0, 0)
    writer.resume()
    assert db.call("lock_acquire", "a") and db.call("lock_acquire", "lasting")
    assert db.column("SELECT x FROM t") == [1]
    writer.finish()
    with raises("killed"):
        writer.call("lock_try", "b")


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("isolation", ["snapshot", "read-committed"])
def test_it_can_stay_open_until_rollback(space, db, journal, isolation):
    db.rows(f"PRAGMA journal_mode = {journal}")
    db.call("lock_config", "isolation", isolation)
    assert db.call("lock_config", "refused_commit", "Stay_Open") == "stay-open"
    db.call("lock_kill", start_work(db))
    for _ in range(3):
        with pytest.raises(sqlite3.OperationalError, match="^lockgraph: killed: "):
            db.rows("COMMIT")
        assert db.in_transaction
        db.rows("INSERT INTO t VALUES (2)")
        db.rows("SELECT * FROM t")
    db.rows("ROLLBACK")
    assert db.column("SELECT x FROM t") == []
    start_work(db)
    db.rows("COMMIT")
    assert space.connect().column("SELECT x FROM t") == [1]


def test_the_default_is_to_roll_back(db):
    assert db.call("lock_config", "refused_commit") == "rollback"
    with raises("invalid", "rollback or stay-open"):
        db.call("lock_config", "refused_commit", "open")
    db.call("lock_config", "refused_commit", "stay-open")
    assert db.call("lock_config", "refused_commit", None) == "rollback"
