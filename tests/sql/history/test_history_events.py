"""What lock_history records."""

import json
import os
import sqlite3
import time

import pytest

from cluster_kit import SHORT_LEASE_MS
from harness import raises, wait_until
from history_kit import deadlock, edges, events, party


@pytest.fixture
def db(db):
    # A loaded machine must not add rows.
    db.call("lock_config", "long_wait_ms", -1)
    return db


def test_a_deadlock_has_each_partys_process_and_statement_and_no_bound_value(space, db):
    older, younger = space.processes(2)
    first, second = older.call("lock_self"), younger.call("lock_self")
    older.rows("SELECT lock_config('label', 'import'), lock_acquire('a')")
    younger.call("lock_acquire", "b")
    older.start("SELECT lock_acquire('b'), ? AS password", "secret")
    db.wait_for_waiters(1)
    with raises("deadlock"):
        younger.call("lock_acquire", "a")
    younger.call("lock_release_all")
    older.finish()
    space.close()

    [event] = events(space.connect())
    assert [event[key] for key in ("kind", "txn", "site", "name", "mode")] == [
        "deadlock", second, "local", "a", "X"]
    assert edges(event) == [(second, first, "a"), (first, second, "b")]
    assert party(event, first) == {
        "txn": first, "pid": older.pid, "program": party(event, second)["program"],
        "label": "import", "statement": "SELECT lock_acquire('b'), ? AS password"}
    assert party(event, second)["statement"] == "SELECT lock_acquire(?)"
    assert party(event, second)["program"].startswith("python")
    assert "secret" not in event["detail"]


def test_a_timeout_names_the_holders_and_the_statement_that_is_running(space, db):
    holders = [space.connect() for _ in range(2)]
    for holder in holders:
        holder.call("lock_acquire", "a", 0, "S")
    assert db.call("lock_try", "a") == 0
    cursors = [db.execute("VALUES (1), (2), (3)")]
    db.call("lock_try", "free", 20)
    cursors.append(db.execute("VALUES (4), (5), (6)"))
    assert db.call("lock_try", "a", 20) == 0

    [event] = events(db)
    me, *others = [each.call("lock_self") for each in (db, *holders)]
    assert (event["kind"], event["txn"]) == ("timeout", me) and event["waited_ms"] >= 20
    assert edges(event) == [(me, other, "a") for other in others]
    assert [each["statement"] for each in event["parties"]] == ["SELECT lock_try(?, ?)", None, None]


def test_a_waiter_that_is_only_behind_another_names_that_one(db):
    db.rows("SELECT lock_request(lock_begin('reader'), 'a', 'S'), "
            "lock_request(lock_begin('writer'), 'a')")
    assert db.call("lock_try", "a", 1, "S") == 0
    assert edges(events(db)[0]) == [(db.call("lock_self"), "writer", "a")]


def test_a_long_wait_is_one_row_from_when_it_is_long_until_it_ends(space, db):
    db.rows("SELECT lock_config('long_wait_ms', 30), lock_acquire('a')")
    waiter = space.process()
    waiter.start("SELECT lock_acquire('a')")
    [early] = wait_until(lambda: events(db))
    assert (early["kind"], early["outcome"]) == ("long_wait", None) and early["waited_ms"] >= 30
    wait_until(lambda: events(db)[0]["waited_ms"] >= 2 * early["waited_ms"] - 1)
    later_ms = events(db)[0]["waited_ms"]
    db.call("lock_release", "a")
    waiter.result()

    [event] = events(db)
    assert (event["id"], event["outcome"]) == (early["id"], "granted")
    assert event["waited_ms"] > later_ms
    assert edges(event) == [(waiter.call("lock_self"), db.call("lock_self"), "a")]


def test_a_stall_that_no_process_survives_is_on_record(space, db):
    db.call("lock_config", "long_wait_ms", 10)
    holder, waiter = space.processes(2)
    holder.call("lock_acquire", "a")
    waiter.start("SELECT lock_acquire('a')")
    wait_until(lambda: events(db))
    db.close()
    waiter.kill()
    holder.kill()
    [event] = events(space.connect())
    assert [each["pid"] for each in event["parties"]] == [waiter.pid, holder.pid]


@pytest.mark.parametrize("ending, outcome", [("lock_commit('T1')", "granted"),
                                             ("lock_withdraw('T2', 'a')", "left")])
def test_a_long_wait_that_nobody_watched_still_names_its_blocker(db, ending, outcome):
    db.rows("SELECT lock_config('long_wait_ms', 5), lock_request(lock_begin('T1'), 'a'), "
            "lock_request(lock_begin('T2'), 'a')")
    time.sleep(0.01)
    db.rows(f"SELECT {ending}")
    [event] = events(db)
    assert (event["outcome"], edges(event)) == (outcome, [("T2", "T1", "a")])
    assert event["waited_ms"] >= 10


def test_a_short_wait_is_not_recorded(db):
    db.rows("SELECT lock_config('long_wait_ms', 600000), lock_request(lock_begin('T1'), 'a'), "
            "lock_request(lock_begin('T2'), 'a'), lock_commit('T1')")
    assert events(db) == []


@pytest.mark.parametrize("scheme, kind, holder, asker", [("wait-die", "died", "old", "young"),
                                                         ("wound-wait", "wounded", "young", "old")])
def test_prevention(db, scheme, kind, holder, asker):
    db.rows("SELECT lock_config('deadlock', ?), lock_begin('old'), lock_begin('young'), "
            "lock_request(?, 'a'), lock_request(?, 'a')", scheme, holder, asker)
    [event] = events(db)
    assert (event["kind"], event["txn"], event["name"]) == (kind, "young", "a")
    assert edges(event) == [(asker, holder, "a")]
    assert (event["waited_ms"] is None) == (kind == "wounded")


def test_a_kill_names_the_killer_and_a_lease_is_seen_to_have_run_out(db):
    db.rows("SELECT lock_request(lock_begin('T'), 'a'), lock_kill('T'), lock_kill('T')")
    db.call("lock_begin", "leased", 0, 1)
    wait_until(lambda: len(events(db)) > 1)
    killed, lost = events(db)
    assert (killed["kind"], killed["name"], killed["waited_ms"]) == ("killed", None, None)
    assert f"pid {os.getpid()}" in killed["message"]
    assert (lost["kind"], lost["txn"]) == ("lease_lost", "leased")


@pytest.mark.parametrize("queued", [True, False])
def test_database_is_locked_is_one_timeout(space, db, queued):
    db.script("PRAGMA journal_mode = WAL; CREATE TABLE t(x); SELECT lock_queue_writes(30)")
    holder = space.connect()
    if queued:
        holder.call("lock_queue_writes")
    holder.rows("BEGIN IMMEDIATE")
    with pytest.raises(sqlite3.OperationalError, match="database is locked"):
        db.rows("INSERT INTO t VALUES (?)", 1)
    [event] = events(db)
    assert (event["kind"], event["name"]) == ("timeout", f"sqlite:write:{space.path.as_posix()}")
    assert event["parties"][0]["statement"] == "INSERT INTO t VALUES (?)"
    assert [blocker for _, blocker, _ in edges(event)] == [holder.call("lock_self")] * queued
    assert queued or "outside the write queue" in event["message"]


def test_a_long_wait_for_a_writer_outside_the_queue(space, db):
    db.script("PRAGMA journal_mode = WAL; CREATE TABLE t(x); SELECT lock_config('long_wait_ms', 9)")
    outsider, writer = space.connect(extension=None), space.process()
    writer.call("lock_queue_writes")
    outsider.rows("BEGIN IMMEDIATE")
    writer.start("INSERT INTO t VALUES (1)")
    wait_until(lambda: events(db))
    outsider.rows("COMMIT")
    writer.finish()
    [event] = events(db)
    assert event["kind"] == "long_wait" and "outside the write queue" in event["message"]


def test_each_host_records_its_side(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS, long_wait_ms=-1)
    b.db.call("lock_acquire", "n", -1, "X", "B")
    a.db.call("lock_acquire", "m", -1, "X", "B")
    assert a.db.call("lock_try", "n", 200, "X", "B") == 0
    timeout = events(a.db)[0]
    assert (timeout["kind"], timeout["site"], timeout["name"]) == ("timeout", "B", "n")
    a.agent.kill()
    for host in a, b:
        wait_until(lambda: "lease_lost" in [event["kind"] for event in events(host.db)])


@pytest.mark.parametrize("name", ['"\'\n\\ é', b"\xff\0", "x" * 1024])
def test_names_stay_as_they_are(db, name):
    deadlock(db, name)
    [event] = events(db)
    assert event["name"] == name
    assert event["waits"][0]["name"] == (name if isinstance(name, str) else "\ufffd\0")


@pytest.mark.parametrize("size, name_bytes", [(100, 1), (3000, 1), (100, 1000)])
def test_a_ring_is_whole_or_says_that_it_is_not(db, size, name_bytes):
    names = [str(number).rjust(name_bytes) for number in range(size)]
    for txn, name in enumerate(names):
        db.rows("SELECT lock_request(lock_begin(?), ?)", txn, name)
    for txn in range(size):
        db.call("lock_request", txn, names[txn - 1])
    [event] = events(db)
    assert event["abridged"] == (len(event["waits"]) < size) == ((size, name_bytes) != (100, 1))


def test_lock_status_gives_it_only_when_asked(db):
    deadlock(db)
    assert "lock_history" not in json.loads(db.call("lock_status"))
    [row] = json.loads(db.call("lock_status", "lock_history"))["lock_history"]
    assert row["detail"]["waits"][0]["waiter"] == "T2"
