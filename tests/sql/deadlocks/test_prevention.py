"""Wait-die and wound-wait. A smaller number is older."""

import random

import pytest

from harness import raises, seeds
from schedules import MODES, commit_all, in_state
from spread import THREE_SITE_RING, add_sites, configure, cycles, play

SCHEMES = ["wait-die", "wound-wait"]


def aborts(db):
    return db.rows("SELECT txn, reason FROM lock_transactions WHERE state = 'aborted' ORDER BY 1")


@pytest.mark.parametrize("scheme, schedule, last, expected", [
    ("wait-die", "2?a 1?a", "waiting", []),
    ("wait-die", "1?a 2?a", "aborted", [("T2", "died")]),
    ("wait-die", "3?a 1?a 2?a", "aborted", [("T2", "died")]),
    ("wait-die", "1?a:S 2?a:S 1?a 2?a", "aborted", [("T2", "died")]),
    ("wait-die", THREE_SITE_RING, "aborted", [("T3", "died")]),
    ("wound-wait", "1?a 2?a", "waiting", []),
    ("wound-wait", "2?a 1?a", "granted", [("T2", "wounded")]),
    ("wound-wait", "1?a 3?a 2?a", "waiting", [("T3", "wounded")]),
    ("wound-wait", "1?a:S 3?a:S 4?a:S 2?a", "waiting", [("T3", "wounded"), ("T4", "wounded")]),
    ("wound-wait", THREE_SITE_RING, "waiting", [("T2", "wounded")]),
])
def test_named_transactions(db, scheme, schedule, last, expected):
    configure(db, deadlock=scheme)
    assert play(db, schedule)[-1] == last
    assert aborts(db) == expected and db.stat("messages") == db.stat("deadlocks") == 0
    assert sorted(db.rows("SELECT victim, method FROM lock_deadlocks")) == [
        (txn, scheme) for txn, _ in expected]
    assert commit_all(db) == []


def test_a_restart_keeps_its_timestamp_and_so_outranks_newcomers(db):
    configure(db, deadlock="wait-die")
    assert play(db, "1?a 3?b 2?a")[-1] == "aborted"
    with raises("died", "older", "T2 waits for T1"):
        db.call("lock_commit", "T2")
    db.call("lock_restart", "T2")
    assert play(db, "2?b") == ["waiting"]


@pytest.mark.parametrize("scheme, victim", [("wait-die", "T3"), ("wound-wait", "T2")])
def test_turning_it_on_breaks_a_standing_cycle(db, scheme, victim):
    configure(db, deadlock="none")
    play(db, THREE_SITE_RING)
    configure(db, deadlock=scheme)
    assert victim in in_state(db, "aborted") and "T1" not in in_state(db, "aborted")
    assert cycles(db) == 0


@pytest.mark.parametrize("scheme", SCHEMES)
def test_timeout_zero_neither_dies_nor_wounds(space, db, scheme):
    configure(db, deadlock=scheme)
    younger = space.connect()
    assert db.call("lock_try", "a") and younger.call("lock_try", "b")
    assert db.call("lock_try", "b") == younger.call("lock_try", "a") == 0
    assert aborts(db) == []


@pytest.fixture
def pair(space, db):
    """The older holds `a` and the younger `b`, each at its own site."""
    add_sites(db, "ab")
    older, younger = space.processes(2)
    older.call("lock_acquire", "a", -1, "X", "a")
    younger.call("lock_acquire", "b", -1, "X", "b")
    return older, younger


def ask(process, name):
    process.start("SELECT lock_acquire(?, -1, 'X', ?)", name, name)


@pytest.mark.parametrize("scheme, word", [("wait-die", "died"), ("wound-wait", "wounded")])
def test_the_younger_connection_loses_and_keeps_its_age(db, pair, scheme, word):
    older, younger = pair
    configure(db, deadlock=scheme)
    age = "SELECT timestamp FROM lock_transactions WHERE txn = lock_self()"
    before = younger.value(age)
    ask(older, "b")
    db.wait_for_waiters(1)
    ask(younger, "a")
    with raises(word, "still holds 'b' at site 'b'"):
        younger.finish()
    assert not older.done()
    younger.call("lock_release_all")
    assert older.result() > 0
    younger.call("lock_acquire", "c")
    assert younger.value(age) == before


def test_a_wound_wakes_a_sleeping_connection(db, pair):
    older, younger = pair
    configure(db, deadlock="wound-wait")
    ask(younger, "a")
    db.wait_for_waiters(1)
    ask(older, "b")
    with raises("wounded", "older"):
        younger.finish()
    # While it is still in the way, it may not wait again.
    ask(younger, "a")
    with raises("wounded"):
        younger.finish()
    younger.call("lock_release_all")
    assert older.result() > 0


def test_a_wounded_connection_that_finishes_hears_nothing(db, pair):
    older, younger = pair
    configure(db, deadlock="wound-wait")
    ask(older, "b")
    db.wait_for_waiters(1)
    younger.call("lock_release_all")
    assert older.result() > 0 and younger.call("lock_acquire", "c") > 0


def test_nobody_dies_for_a_dead_holder(db, pair):
    older, younger = pair
    configure(db, deadlock="wait-die")
    older.kill()
    ask(younger, "a")
    assert younger.result() > 0


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("seed", seeds(4))
def test_random_schedules_keep_every_wait_in_order_of_age_and_all_commit(db, scheme, seed):
    dice = random.Random(seed)
    add_sites(db, "ab")
    configure(db, deadlock=scheme)
    scripts = {db.call("lock_begin", f"T{number}"):
               [(dice.randrange(2), dice.choice(MODES), dice.choice("ab")) for _ in range(4)]
               for number in range(10)}
    done = dict.fromkeys(scripts, 0)
    for _ in range(5000):
        txn = dice.choice(list(done))
        state = db.value("SELECT state FROM lock_transactions WHERE txn = ?", txn)
        if state == "aborted":
            db.call("lock_restart", txn)
            done[txn] = 0
        elif done[txn] < 4 and (state == "active" or dice.random() < 0.3):
            db.call("lock_request", txn, *scripts[txn][done[txn]])
            done[txn] += 1
        elif state == "active":
            db.call("lock_commit", txn)
            del done[txn]
        for waiter, blocker in db.rows("SELECT waiter, blocker FROM lock_waits"):
            assert (waiter < blocker) == (scheme == "wait-die")
        if not done:
            break
    assert not done and db.stat("died") + db.stat("wounded") > 0
