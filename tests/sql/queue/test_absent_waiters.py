"""A waiter that is stopped, dead or out of time holds up nobody."""

import time

import pytest
from harness import ProcessDied, raises, wait_until
from queue_kit import LOOP, queued, wal_only, writers


def stop_in_line(process, watcher, sql, *parameters):
    """Stops it as it sleeps in the queue. Stopped under a latch, it would hold up everyone."""
    process.start(sql, *parameters)
    wait_until(process.is_stopped, "the waiter to stop")
    assert watcher.value("SELECT count(*) FROM lock_table WHERE state = 'waiting'") > 0


def outlast(timeout_ms):
    time.sleep(timeout_ms / 1000)


@pytest.mark.parametrize("timeout_ms", [20_000, -1])
def test_a_stopped_writer_is_passed_over_and_writes_once_it_goes_on(space, db, watcher, timeout_ms):
    stopped = queued(space.process(stop_at="wait.begun"), timeout_ms)
    [other] = writers(space, 1)
    queued(db).rows("BEGIN IMMEDIATE")
    stop_in_line(stopped, watcher, "INSERT INTO log VALUES ('stopped')")
    other.start("INSERT INTO log VALUES ('other')")
    db.rows("COMMIT")
    other.finish()
    stopped.resume()
    stopped.finish()
    assert db.column("SELECT who FROM log") == ["other", "stopped"]
    assert watcher.rows("SELECT * FROM lock_table") == []


def test_a_writer_stopped_just_after_its_grant_is_passed_over(space, db, watcher):
    stopped = queued(space.process(stop_at="turn.granted"))
    queued(db).rows("BEGIN IMMEDIATE")
    stopped.start("INSERT INTO log VALUES ('stopped')")
    watcher.wait_for_waiters(1)
    db.rows("ROLLBACK")
    wait_until(stopped.is_stopped)
    db.rows("INSERT INTO log VALUES ('other')")
    stopped.resume()
    stopped.finish()
    assert db.column("SELECT who FROM log") == ["other", "stopped"]


@wal_only
@pytest.mark.parametrize("function", ["lock_acquire", "lock_try", "lock_acquire_xact"])
def test_a_name_is_not_granted_after_the_timeout(space, db, watcher, function):
    stopped, patient = space.process(stop_at="wait.begun"), space.process()
    db.call("lock_acquire", "a")
    stopped.rows("BEGIN")
    stop_in_line(stopped, watcher, f"SELECT {function}('a', 200)")
    patient.start("SELECT lock_acquire('a')")
    outlast(200)
    db.call("lock_release", "a")
    assert patient.result() > 0
    patient.call("lock_release", "a")
    stopped.resume()
    if function == "lock_try":
        assert not stopped.result()
    else:
        with raises("timeout", "'a'"):
            stopped.finish()
    assert watcher.rows("SELECT * FROM lock_table") == []


@wal_only
def test_a_waiter_that_is_out_of_time_keeps_no_reader_out(space, db, watcher):
    stopped = space.process(stop_at="wait.begun")
    db.call("lock_acquire", "a", 0, "S")
    stop_in_line(stopped, watcher, "SELECT lock_acquire('a', 200)")
    outlast(200)
    assert space.connect().call("lock_try", "a", 0, "S") > 0


@wal_only
def test_a_stopped_waiter_with_time_left_is_granted_a_name(space, db, watcher):
    stopped = space.process(stop_at="wait.begun")
    db.call("lock_acquire", "a")
    stop_in_line(stopped, watcher, "SELECT lock_acquire('a', 60000)")
    db.call("lock_release", "a")
    assert not db.call("lock_try", "a")
    stopped.resume()
    assert stopped.result() > 0


@wal_only
def test_a_death_with_a_parked_turn_leaves_nothing_to_the_next_connection(space, db, watcher):
    doomed, other = queued(space.process(fail_at="turn.parked")), queued(space.connect())
    doomed.start_python(LOOP.format(rounds=None))
    while not doomed.done():
        other.rows("INSERT INTO log VALUES ('other')")
    with pytest.raises(ProcessDied):
        doomed.finish()
    assert watcher.rows("SELECT * FROM lock_table") == []
    heir = queued(space.connect())
    heir.call("lock_acquire", "a")
    for writer in (heir, other):
        writer.rows("INSERT INTO log VALUES ('after')")
    assert watcher.column("SELECT name FROM lock_table") == ["a"]
