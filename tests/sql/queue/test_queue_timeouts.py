"""The queue's timeout means what busy_timeout's does."""

import time

import pytest
from queue_kit import locked, queued, rollback_only, wal_only, writers

SPILL = """WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 2000)
           INSERT INTO log SELECT zeroblob(4000) FROM c"""


@rollback_only
def test_a_statement_that_spills_waits_once_and_not_for_each_page(space, db):
    writer = queued(space.process(), 100)
    writer.rows("PRAGMA cache_size = 10")
    db.executescript("BEGIN; SELECT * FROM log")
    writer.rows("BEGIN IMMEDIATE")
    # A wait for each page would take 200 s.
    writer.rows(SPILL)
    db.rows("COMMIT")
    writer.rows("COMMIT")
    assert db.value("SELECT count(*) FROM log") == 2000


@rollback_only
def test_work_between_two_waits_is_not_waiting(space, db, watcher):
    """One statement waits to begin, works for longer than its timeout, and waits to commit."""
    writer, reader = queued(space.process(), 1000), space.connect()
    writer.python("import time; db.create_function('work', 0, lambda: time.sleep(1.1))")
    queued(db).rows("BEGIN IMMEDIATE")
    reader.executescript("BEGIN; SELECT * FROM log")
    writer.start("INSERT INTO log VALUES (work())")
    watcher.wait_for_waiters(1)
    db.rows("ROLLBACK")
    shuts_out_readers = "SELECT count(*) FROM lock_table WHERE name LIKE 'sqlite:read:%'"
    while not watcher.value(shuts_out_readers) and not writer.done(0.005):
        pass
    reader.rows("COMMIT")
    writer.finish()


def test_a_later_busy_timeout_sets_the_timeout(space, db):
    [writer] = writers(space, 1)
    writer.rows("PRAGMA busy_timeout = 40")
    queued(db).rows("BEGIN IMMEDIATE")
    began = time.monotonic()
    with locked():
        writer.rows("INSERT INTO log VALUES (1)")
    assert time.monotonic() - began >= 0.04


def test_so_does_one_through_the_c_interface(space, db):
    queued(db).rows("BEGIN IMMEDIATE")
    said = space.shell("SELECT lock_queue_writes();\n.timeout 50\nINSERT INTO log VALUES (1);")
    assert "database is locked" in said
    assert db.stat("waits") == 1


def test_a_timeout_that_is_saved_and_restored_stays_and_so_does_the_queue(space, db):
    writer = queued(space.process(), 25_000)
    saved = writer.value("PRAGMA busy_timeout")
    assert saved == 25_000
    for timeout_ms in (1, saved):
        writer.rows(f"PRAGMA busy_timeout = {timeout_ms}")
    queued(db).rows("BEGIN IMMEDIATE")
    writer.start("INSERT INTO log VALUES (1)")
    db.wait_for_waiters(1)
    db.rows("COMMIT")
    writer.finish()


@wal_only
@pytest.mark.parametrize("timeout_ms", [0, 20])
@pytest.mark.parametrize("mode", ["FULL", "RESTART", "TRUNCATE"])
@pytest.mark.parametrize("in_the_way", ["BEGIN IMMEDIATE", "BEGIN; SELECT * FROM log"])
def test_a_checkpoint_gives_up_as_busy_timeout_says(space, db, timeout_ms, mode, in_the_way):
    checkpointer, reader = queued(space.connect()), queued(space.connect())
    reader.executescript("BEGIN; SELECT * FROM log")
    checkpointer.rows("INSERT INTO log VALUES (1)")
    queued(db).executescript(in_the_way)
    checkpointer.rows(f"PRAGMA busy_timeout = {timeout_ms}")
    [(busy, _, _)] = checkpointer.rows(f"PRAGMA wal_checkpoint({mode})")
    assert busy == 1
    for connection in (db, reader):
        connection.rows("COMMIT")
    assert checkpointer.value("SELECT count(*) FROM lock_table") == 0
    assert checkpointer.rows(f"PRAGMA wal_checkpoint({mode})")[0][0] == 0
