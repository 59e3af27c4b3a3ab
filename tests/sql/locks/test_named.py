"""Named transactions, and an operator's kill."""

import pytest

from harness import raises
from schedules import holders, in_state, play, queue


def field(db, txn, column):
    return db.value(f"SELECT {column} FROM lock_transactions WHERE txn = ?", txn)


def test_begin_makes_up_names_and_gives_rising_timestamps(db):
    names = [db.call("lock_begin"), db.call("lock_begin", "mine"), db.call("lock_begin", None, 3)]
    assert names[1] == "mine" and len(set(names)) == 3
    timestamps = [field(db, txn, "timestamp") for txn in names]
    assert timestamps == sorted(set(timestamps))
    assert [field(db, txn, "priority") for txn in names] == [0, 0, 3]


@pytest.mark.parametrize("end", ["lock_commit", "lock_rollback"])
def test_ending_frees_the_locks_and_the_name(db, end):
    play(db, "1?a 1?b:S 2?a 2?b")
    db.call(end, "T1")
    assert db.call("lock_wait", "T2", 0) == "granted"
    assert db.call("lock_begin", "T1") == "T1"
    assert field(db, "T1", "timestamp") > field(db, "T2", "timestamp")


def test_wait_keeps_its_places_until_every_request_is_granted(space, db):
    play(db, "1?a 2?b 3?a 3?b 4?a")
    assert db.call("lock_wait", "T3", 5) == "waiting"
    assert queue(db, "a") == ["T3:X", "T4:X"]
    waiter = space.process()
    waiter.start("SELECT lock_wait('T3')")
    db.call("lock_commit", "T1")
    assert not waiter.done(timeout_s=0.05)
    db.call("lock_commit", "T2")
    assert waiter.result() == "granted"


def test_several_processes_may_wait_on_one_transaction(space, db):
    play(db, "1?a 2?b 2?a")
    waiters = space.processes(2)
    for waiter in waiters:
        waiter.start("SELECT lock_wait('T2', -1)")
    assert not waiters[0].done(timeout_s=0.05)
    assert play(db, "1?b") == ["granted"]
    assert [waiter.result() for waiter in waiters] == ["aborted", "aborted"]


def test_withdraw_cancels_the_request_and_gives_up_the_holds_on_one_name(db):
    play(db, "1?a:S 1?a:S 1?b 2?a:S 1?a 3?a:S")
    db.call("lock_withdraw", "T1", "a")
    assert holders(db, "a") == ["T2:S", "T3:S"]
    assert holders(db, "b") == ["T1:X"]
    assert in_state(db, "waiting") == []


def test_an_aborted_transaction_stays_so_until_restarted(db):
    assert play(db, "1?a 2?b 1?b 2?a")[-1] == "aborted"
    timestamp = field(db, "T2", "timestamp")
    assert (field(db, "T2", "reason"), field(db, "T2", "locks")) == ("deadlock", 0)
    assert play(db, "2?free") == ["aborted"]
    assert db.call("lock_wait", "T2") == "aborted"
    with raises("deadlock", "T2"):
        db.call("lock_commit", "T2")
    db.call("lock_restart", "T2")
    assert play(db, "2?free") == ["granted"]
    assert db.rows("SELECT state, reason, timestamp, restarts FROM lock_transactions"
                   " WHERE txn = 'T2'") == [("active", None, timestamp, 1)]


def test_work_adds_up(db):
    db.call("lock_begin", "T1")
    db.call("lock_work", "T1", 5)
    db.call("lock_work", "T1", "7")
    assert field(db, "T1", "work") == 12
    with raises("invalid"):
        db.call("lock_work", "T1", "lots")


@pytest.mark.parametrize("end", ["exit", "kill"])
def test_anyone_may_act_on_it_but_it_ends_with_the_connection_that_began_it(space, db, end):
    owner = space.process()
    owner.call("lock_begin", "T1")
    passer_by = space.connect()
    assert passer_by.call("lock_request", "T1", "a") == "granted"
    passer_by.close()
    assert play(db, "2?a") == ["waiting"]
    getattr(owner, end)()
    assert db.call("lock_wait", "T2") == "granted"
    assert db.call("lock_begin", "T1") == "T1"


def test_a_dead_owners_name_is_free_at_once(space, db):
    db.call("lock_self")
    owner = space.process()
    owner.call("lock_begin", "nightly")
    owner.kill()
    assert db.call("lock_begin", "nightly") == "nightly"


def test_it_conflicts_with_the_connection_that_began_it(db):
    play(db, "1?a")
    assert db.call("lock_try", "a") == 0


def test_kill_aborts_a_named_transaction(db):
    play(db, "1?a 1?b 2?c 1?c 3?a")
    assert db.call("lock_kill", "T1") == 2
    assert (field(db, "T1", "state"), field(db, "T1", "reason")) == ("aborted", "killed")
    assert holders(db, "a") == ["T3:X"] and queue(db, "c") == []
    with raises("killed"):
        db.call("lock_commit", "T1")


def test_kill_takes_locks_from_a_running_connection_which_learns_of_it_once(space, db):
    victim = space.connect()
    token = victim.call("lock_acquire", "a")
    assert db.call("lock_kill", victim.call("lock_self")) == 1
    assert db.call("lock_check", "a", token) == 0
    assert db.call("lock_try", "a") > token
    with raises("killed"):
        victim.call("lock_acquire", "b")
    assert victim.call("lock_acquire", "b") > 0


def test_kill_ends_a_connections_wait(space, db):
    victim = space.process()
    name = victim.call("lock_self")
    db.call("lock_acquire", "a")
    victim.start("SELECT lock_acquire('a')")
    db.wait_for_waiters(1)
    assert db.call("lock_kill", name) == 0
    with raises("killed"):
        victim.finish()
    assert queue(db, "a") == []


def test_lock_token_is_that_of_the_latest_hold_and_raises_an_abort(db):
    db.rows("SELECT lock_begin('T1'), lock_begin('T2'), lock_add_site('far')")
    db.rows("SELECT lock_request('T1', 'a', 'S'), lock_request('T1', 'a'), lock_request('T2', 'a')")
    assert db.call("lock_token", "T1", "a") == db.value("SELECT max(token) FROM lock_table")
    assert db.rows("SELECT lock_token('T2', 'a'), lock_token('T1', 'b'), "
                   "lock_token('T1', 'a', 'far')") == [(None, None, None)]
    db.call("lock_kill", "T1")
    with raises("killed", "T1"):
        db.call("lock_token", "T1", "a")
    assert db.call("lock_check", "a", db.call("lock_token", "T2", "a")) == 1


def test_lock_token_answers_while_the_database_is_locked(space, db):
    db.rows("SELECT lock_begin('T1'), lock_request('T1', 'a')")
    db.rows("PRAGMA busy_timeout = 0")
    space.connect().rows("BEGIN EXCLUSIVE")
    assert db.call("lock_token", "T1", "a") > 0


def test_ten_thousand_at_once(db):
    for number in range(10_000):
        db.call("lock_begin", f"T{number}")
        assert db.call("lock_request", f"T{number}", number) == "granted"
    assert db.value("SELECT count(*) FROM lock_transactions WHERE locks = 1") == 10_000
