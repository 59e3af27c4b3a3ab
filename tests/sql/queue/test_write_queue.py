"""lock_queue_writes: SQLite's write lock in arrival order, and as a node of the graph."""

import contextlib
import random
import sqlite3
import threading

import pytest
from harness import ProcessDied, connect, raises, scaled, seeds, wait_until
from queue_kit import LOOP, locked, queued, rollback_only, wal_only, writers


def test_writers_go_in_arrival_order(space, db):
    holder = queued(space.connect())
    holder.rows("BEGIN IMMEDIATE")
    waiting = writers(space, 4)
    for place, writer in enumerate(waiting):
        writer.start("INSERT INTO log VALUES (?)", place)
        db.wait_for_waiters(place + 1)
    assert set(db.rows("SELECT name, mode, scope FROM lock_table")) == {
        (f"sqlite:write:{space.path.as_posix()}", "X", "transaction")}
    assert holder.call("lock_release_all") == 0
    holder.rows("COMMIT")
    holder.rows("INSERT INTO log VALUES ('again')")
    assert db.column("SELECT who FROM log") == [0, 1, 2, 3, "again"]
    assert db.rows("SELECT * FROM lock_table") == []


def test_a_writer_in_a_loop_starves_neither_writers_nor_readers(space, db):
    [looping] = writers(space, 1)
    other = queued(space.connect())
    looping.start_python(LOOP.format(rounds=None))
    for _ in range(20):
        seen = other.value("SELECT n FROM counter")
        wait_until(lambda: other.value("SELECT n FROM counter") > seen)
        other.rows("INSERT INTO log VALUES ('other')")
    other.rows("UPDATE counter SET done = 1")
    looping.finish()


@pytest.mark.parametrize("method", ["edge-chasing", "wait-die", "wound-wait"])
def test_no_update_is_lost_beside_a_process_outside_the_queue(space, db, method):
    db.call("lock_config", "deadlock", method)
    rounds = scaled(100)
    inside = writers(space, 3)
    for writer in inside:
        writer.start_python(LOOP.format(rounds=rounds))
    outside = space.connect(extension=None)
    outside.rows("PRAGMA synchronous = OFF")
    for _ in range(rounds):
        outside.rows("UPDATE counter SET n = n + 1")
    for writer in inside:
        writer.finish()
    assert db.value("SELECT n FROM counter") == 4 * rounds


@pytest.mark.parametrize("begin", ["BEGIN IMMEDIATE", "BEGIN EXCLUSIVE"])
@pytest.mark.parametrize("holder_queues", [True, False])
@pytest.mark.parametrize("timeout_ms", [0, 10])
def test_a_timeout_leaves_nothing_behind(space, db, watcher, begin, holder_queues, timeout_ms):
    holder, waiter = space.connect(), queued(space.connect(), timeout_ms)
    (queued(holder) if holder_queues else holder).rows(begin)
    with locked():
        waiter.rows("INSERT INTO log VALUES (1)")
    assert watcher.rows("SELECT * FROM lock_table WHERE txn = ?", waiter.call("lock_self")) == []
    holder.rows("COMMIT")
    waiter.rows("INSERT INTO log VALUES (1)")


def test_the_queue_forms_behind_a_holder_outside_it(space, db):
    db.rows("BEGIN IMMEDIATE")
    first, second = writers(space, 2)
    first.start("INSERT INTO log VALUES (1)")
    second.start("INSERT INTO log VALUES (2)")
    db.wait_for_waiters(1)
    db.rows("COMMIT")
    assert first.finish() == second.finish() == []


def test_a_read_that_becomes_a_write_fails_at_once_as_in_plain_sqlite(space, db):
    holder, upgrader = queued(space.connect()), queued(space.connect())
    upgrader.executescript("BEGIN; SELECT * FROM log")
    holder.rows("BEGIN IMMEDIATE")
    with locked():
        upgrader.rows("INSERT INTO log VALUES (1)")
    holder.rows("ROLLBACK")
    upgrader.rows("INSERT INTO log VALUES (1)")
    upgrader.rows("COMMIT")
    assert db.rows("SELECT * FROM lock_table") == []


def test_readers_do_not_wait_for_a_writer_that_is_not_committing(space, db):
    queued(space.connect()).executescript("BEGIN; INSERT INTO log VALUES (1)")
    assert queued(space.connect(), 0).rows("SELECT * FROM log") == []


def test_killed_holders_and_waiters_strand_nobody(space, db):
    holder, doomed, last = writers(space, 3)
    holder.rows("BEGIN IMMEDIATE")
    holder.rows("INSERT INTO log VALUES ('holder')")
    for place, (who, writer) in enumerate([("doomed", doomed), ("last", last)]):
        writer.start("INSERT INTO log VALUES (?)", who)
        db.wait_for_waiters(place + 1)
    doomed.kill()
    holder.kill()
    last.finish()
    assert db.column("SELECT who FROM log") == ["last"]


def test_a_death_between_the_grant_and_the_write(space, db):
    db.call("lock_acquire", f"sqlite:write:{space.path.as_posix()}")
    doomed, last = queued(space.process(fail_at="turn.granted")), queued(space.process())
    for place, writer in enumerate([doomed, last]):
        writer.start("INSERT INTO log VALUES (?)", place)
        db.wait_for_waiters(place + 1)
    db.call("lock_release_all")
    with pytest.raises(ProcessDied):
        doomed.finish()
    last.finish()
    assert db.column("SELECT who FROM log") == [1]


# With a rollback journal, the stopped process would still have its read lock.
@wal_only
def test_a_turn_that_is_parked_and_left_goes_to_the_next(space, db):
    looping, other = queued(space.process(stop_at="turn.parked")), queued(space.connect())
    looping.start_python(LOOP.format(rounds=None))
    while not looping.is_stopped():
        other.rows("INSERT INTO log VALUES ('other')")
    other.executescript("BEGIN IMMEDIATE; UPDATE counter SET done = 1")
    looping.resume()
    other.wait_for_waiters(1)
    other.rows("COMMIT")
    looping.finish()


@pytest.mark.parametrize("seed", seeds(1))
def test_writers_killed_at_random(space, db, seed):
    chance = random.Random(seed)
    reader, running = queued(space.connect()), writers(space, 4)
    for writer in running:
        writer.start_python(LOOP.format(rounds=None))
    while running:
        goal = reader.value("SELECT n FROM counter") + chance.randrange(1, 200)
        wait_until(lambda: reader.value("SELECT n FROM counter") >= goal)
        running.pop(chance.randrange(len(running))).kill()
    reader.rows("UPDATE counter SET done = 1")
    assert db.value("SELECT n FROM counter") == db.value("SELECT count(*) FROM log")


@pytest.mark.parametrize("begin", ["BEGIN IMMEDIATE", "BEGIN EXCLUSIVE"])
@pytest.mark.parametrize("victim", ["has the name", "has the file"])
def test_a_cycle_through_the_write_lock_has_one_victim(space, db, watcher, begin, victim):
    has_file, has_name = writers(space, 2)
    spared = has_file if victim == "has the name" else has_name
    watcher.call("lock_config", "victim", "lowest-priority")
    spared.call("lock_config", "priority", 1)
    has_file.rows(begin)
    has_file.rows("INSERT INTO log VALUES ('has the file')")
    has_name.call("lock_acquire", "a")
    has_name.start("INSERT INTO log VALUES ('has the name')")
    watcher.wait_for_waiters(1)
    has_file.start("SELECT lock_acquire_xact('a')")
    if spared is has_file:
        with locked():
            has_name.finish()
        has_name.call("lock_release_all")
        has_file.finish()
        has_file.rows("COMMIT")
    else:
        with raises("deadlock", "sqlite:"):
            has_file.finish()
        watcher.wait_for_waiters(1)
        with raises("deadlock"):
            has_file.rows("COMMIT")
        has_name.finish()
    [path] = watcher.column("SELECT path FROM lock_deadlocks")
    assert f":{space.path.as_posix()}" in path
    assert db.value("SELECT who FROM log") != victim
    for writer in (has_file, has_name):
        writer.rows("INSERT INTO log VALUES ('again')")
        assert writer.call("lock_try", "b", 0, "S") > 0


@pytest.mark.parametrize("attach_first", [True, False])
def test_attached_files_in_opposite_orders(space, new_space, db, attach_first):
    other = new_space("other.db")
    other.connect().executescript(
        f"PRAGMA journal_mode = {db.value('PRAGMA journal_mode')}; CREATE TABLE far(who)")
    older, younger = space.processes(2)
    steps = [f"ATTACH '{other.path}' AS other", "SELECT lock_queue_writes()"]
    for writer in (older, younger):
        for sql in [*steps[::1 if attach_first else -1], "DELETE FROM log", "BEGIN"]:
            writer.rows(sql)
    older.rows("INSERT INTO log VALUES ('older')")
    younger.rows("INSERT INTO far VALUES ('younger')")
    older.start("INSERT INTO far VALUES ('older')")
    db.wait_for_waiters(1)
    with locked():
        younger.rows("INSERT INTO log VALUES ('younger')")
    with raises("deadlock", "other.db"):
        younger.rows("COMMIT")
    older.finish()
    older.rows("COMMIT")
    assert db.column("SELECT victim FROM lock_deadlocks") == [younger.call("lock_self")]
    assert younger.column("SELECT who FROM log UNION ALL SELECT who FROM far") == ["older"] * 2
    assert younger.value("PRAGMA integrity_check") == "ok"
    for sql in ["DETACH other", "INSERT INTO log VALUES ('younger')"]:
        younger.rows(sql)


@pytest.mark.parametrize("begin", ["SELECT 1", "BEGIN"])
def test_a_waiting_writer_that_is_killed_learns_that_its_locks_are_gone(space, db, watcher, begin):
    [writer] = writers(space, 1)
    name = writer.call("lock_self")
    writer.call("lock_acquire", "a")
    queued(db).rows("BEGIN IMMEDIATE")
    writer.rows(begin)
    writer.start("INSERT INTO log VALUES (1)")
    watcher.wait_for_waiters(1)
    watcher.call("lock_kill", name)
    with locked():
        writer.finish()
    db.rows("COMMIT")
    if begin == "BEGIN":
        writer.rows("ROLLBACK")
    with raises("killed"):
        writer.call("lock_acquire", "b")
    assert writer.call("lock_acquire", "b") > 0
    writer.rows("INSERT INTO log VALUES (2)")


def test_a_wait_can_be_interrupted(space, db):
    waiter = queued(space.connect())
    queued(db).rows("BEGIN IMMEDIATE")
    interrupter = threading.Thread(target=lambda: (db.wait_for_waiters(1), waiter.interrupt()))
    interrupter.start()
    with locked():
        waiter.rows("INSERT INTO log VALUES (1)")
    interrupter.join()
    db.wait_for_waiters(0)


def test_a_later_busy_timeout_of_0_does_not_take_a_writer_out_of_the_queue(space, db):
    [waiter] = writers(space, 1)
    waiter.rows("PRAGMA busy_timeout = 0")
    queued(db).rows("BEGIN IMMEDIATE")
    waiter.start("INSERT INTO log VALUES (1)")
    db.wait_for_waiters(1)
    db.rows("COMMIT")
    waiter.finish()


def test_opting_in_during_a_write_takes_the_turn(space, db):
    db.executescript("BEGIN IMMEDIATE; SELECT lock_queue_writes(); SELECT lock_queue_writes(5)")
    assert db.column("SELECT count FROM lock_table") == [1]
    db.rows("COMMIT")
    assert db.rows("SELECT * FROM lock_table") == []


@pytest.mark.parametrize("opts_in", [True, False])
def test_a_switch_waits_in_the_same_queue(space, db, opts_in):
    db.call("switch_add", "hall", 3, 0)
    setter = queued(space.process()) if opts_in else space.process()
    queued(db).rows("BEGIN IMMEDIATE")
    setter.start("SELECT switch_set('hall', 2, 1)")
    db.wait_for_waiters(1)
    db.rows("COMMIT")
    assert setter.result() == 2
    assert db.rows("SELECT * FROM lock_table") == []


def test_maintenance_works_and_leaves_no_turn(space, db, tmp_path):
    queued(db).executescript(f"""INSERT INTO log VALUES (1); VACUUM; VACUUM INTO '{tmp_path}/copy';
        PRAGMA journal_mode = WAL; INSERT INTO log VALUES (2); PRAGMA wal_checkpoint(TRUNCATE);
        PRAGMA journal_mode = TRUNCATE; CREATE TEMP TABLE scratch AS SELECT * FROM log;
        INSERT INTO log SELECT * FROM scratch""")
    assert db.rows("SELECT * FROM lock_table") == []
    assert db.column("SELECT who FROM log") == [1, 2, 1, 2]


def test_closing_in_exclusive_locking_mode_frees_the_turn(space, db, watcher):
    queued(db).executescript("PRAGMA locking_mode = EXCLUSIVE; INSERT INTO log VALUES (1)")
    db.close()
    assert watcher.rows("SELECT * FROM lock_table") == []
    queued(space.connect(), 0).rows("INSERT INTO log VALUES (2)")


def test_writes_go_on_while_the_local_site_is_down(db):
    queued(db).executescript("""BEGIN IMMEDIATE; SELECT lock_stop_site('local'); COMMIT;
        INSERT INTO log VALUES (1); SELECT lock_start_site('local')""")
    assert db.rows("SELECT * FROM lock_table") == []


def test_memory_has_no_queue_and_a_shared_cache_is_refused(space):
    with contextlib.closing(connect(":memory:")) as memory:
        queued(memory).executescript("BEGIN; CREATE TABLE t(x)")
        assert memory.rows("SELECT * FROM lock_table") == []
    with contextlib.closing(connect(f"file:{space.path}?cache=shared", uri=True)) as shared:
        with raises("invalid", "without cache=shared"):
            shared.call("lock_queue_writes")


@pytest.mark.skipif(sqlite3.sqlite_version_info > (3, 41), reason="the SELECT reads the schema")
@rollback_only
def test_joining_waits_for_a_file_that_is_locked(space, db, watcher):
    newcomer = space.process()
    newcomer.rows("PRAGMA busy_timeout = 0")
    db.rows("BEGIN EXCLUSIVE")
    joined = watcher.value("SELECT count(*) FROM lock_transactions")
    newcomer.start("SELECT lock_queue_writes(30000)")
    wait_until(lambda: watcher.value("SELECT count(*) FROM lock_transactions") > joined)
    db.rows("COMMIT")
    assert newcomer.finish() == [(1,)]
