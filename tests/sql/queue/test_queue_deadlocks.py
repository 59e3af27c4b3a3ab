"""Waits for readers, and the two prevention schemes, at SQLite's write lock."""

import sqlite3

import pytest
from harness import wait_until
from queue_kit import locked, queued, rollback_only, wal_only, writers

PREVENTION = ["wait-die", "wound-wait"]


@wal_only
@pytest.mark.parametrize("mode", ["FULL", "RESTART", "TRUNCATE"])
def test_a_checkpoint_gives_way_to_a_reader_that_waits_for_a_writer(space, db, watcher, mode):
    reader, writer, checkpointer = writers(space, 3)
    writer.call("lock_acquire", "a")
    for sql in ["BEGIN", "SELECT * FROM log"]:
        reader.rows(sql)
    writer.rows("INSERT INTO log VALUES (1)")
    reader.start("SELECT lock_acquire('a')")
    checkpointer.start(f"PRAGMA wal_checkpoint({mode})")
    wait_until(lambda: watcher.value("SELECT count(*) FROM lock_table") == 3)
    writer.rows("INSERT INTO log VALUES (2)")
    assert checkpointer.finish()[0][0] == 1
    assert watcher.column("SELECT victim FROM lock_deadlocks") == [checkpointer.call("lock_self")]
    writer.call("lock_release", "a")
    assert reader.result() > 0


@rollback_only
def test_a_commit_gives_way_to_a_reader_that_waits_for_its_name(space, db, watcher):
    reader, writer = writers(space, 2)
    for sql in ["BEGIN", "SELECT lock_acquire_xact('a')", "INSERT INTO log VALUES (1)"]:
        writer.rows(sql)
    for sql in ["BEGIN", "SELECT * FROM log"]:
        reader.rows(sql)
    reader.start("SELECT lock_acquire_xact('a')")
    with locked():
        writer.rows("COMMIT")
    [path] = watcher.column("SELECT path FROM lock_deadlocks")
    assert f"sqlite:read:{space.path.as_posix()}" in path
    writer.rows("ROLLBACK")
    assert reader.result() > 0


@rollback_only
def test_two_commits_that_each_wait_for_the_other_to_stop_reading(space, new_space, db, watcher):
    other = new_space("other.db")
    other.connect().rows("CREATE TABLE far(who)")
    pair = space.processes(2)
    for writer in pair:
        writer.rows(f"ATTACH '{other.path}' AS other")
    for writer, (read, written) in zip(pair, [("log", "far"), ("far", "log")]):
        queued(writer).rows("BEGIN")
        writer.rows(f"INSERT INTO {written} SELECT count(*) FROM {read}")
    for writer in pair:
        writer.start("COMMIT")
    victim = wait_until(lambda: next((each for each in pair if each.done()), None))
    with locked():
        victim.finish()
    victim.rows("ROLLBACK")
    pair.remove(victim)
    pair[0].finish()
    assert watcher.column("SELECT victim FROM lock_deadlocks") == [victim.call("lock_self")]


@rollback_only
def test_a_commit_waits_for_a_reader_that_waits_for_someone_else(space, db, watcher):
    reader, writer = writers(space, 2)
    watcher.call("lock_acquire", "a")
    for sql in ["BEGIN", "SELECT * FROM log"]:
        reader.rows(sql)
    reader.start("SELECT lock_acquire_xact('a')")
    watcher.wait_for_waiters(1)
    writer.start("INSERT INTO log VALUES (1)")
    assert not writer.done(0.1)
    watcher.call("lock_release", "a")
    reader.finish()
    reader.rows("COMMIT")
    writer.finish()


@pytest.mark.parametrize("method", PREVENTION)
@pytest.mark.parametrize("arrivals", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)])
def test_under_prevention_writers_of_any_age_go_in_arrival_order(space, db, method, arrivals):
    db.call("lock_config", "deadlock", method)
    by_age = writers(space, 4)
    for age, writer in enumerate(by_age):
        writer.call("lock_acquire", f"own:{age}")
    queued(db).rows("BEGIN IMMEDIATE")
    for place, age in enumerate(arrivals):
        by_age[age].start("INSERT INTO log VALUES (?)", age)
        db.wait_for_waiters(place + 1)
    db.rows("COMMIT")
    for writer in by_age:
        writer.finish()
    assert tuple(db.column("SELECT who FROM log")) == arrivals
    assert db.stat("died") == db.stat("wounded") == 0


@wal_only
@pytest.mark.parametrize("method", ["edge-chasing", *PREVENTION])
@pytest.mark.parametrize("older", ["file", "name"])
@pytest.mark.parametrize("first_to_wait", ["file", "name"])
@pytest.mark.parametrize("joined", [False, True])
def test_a_cycle_through_the_write_lock_never_stands(space, db, watcher, method, older,
                                                     first_to_wait, joined):
    db.call("lock_config", "deadlock", method)
    has_file, has_name = writers(space, 2)
    holder = space.connect() if joined else has_name
    takes = {"file": lambda: has_file.rows("BEGIN IMMEDIATE"),
             "name": lambda: holder.call("lock_acquire", "a")}
    for side in sorted(takes, key=lambda side: side != older):
        takes[side]()
    if joined:
        has_name.call("lock_join", holder.call("lock_self"))
    waits = {"file": (has_file, "SELECT lock_acquire_xact('a')"),
             "name": (has_name, "INSERT INTO log VALUES (1)")}
    first, sql = waits.pop(first_to_wait)
    first.start(sql)
    wait_until(lambda: first.done() or watcher.value("SELECT count(*) FROM lock_waits"))
    [(second, sql)] = waits.values()
    second.start(sql)
    victim = wait_until(lambda: next((each for each in (first, second) if each.done()), None))
    with pytest.raises(sqlite3.OperationalError, match="locked|deadlock|died|wounded"):
        victim.finish()
