"""Names with many holders, and connections with many holds."""

import pytest

from harness import raises, seeds
from schedules import COMPATIBLE, MODES, holders, play, queue
from test_model import Lockstep

# More than a name has before its requests are indexed.
CROWD = 20


def crowd(db, name, mode):
    txns = [db.call("lock_begin") for _ in range(CROWD)]
    assert {db.call("lock_request", txn, name, mode) for txn in txns} == {"granted"}
    return txns


@pytest.mark.parametrize("seed", seeds(6))
def test_a_crowded_table_follows_the_model(db, seed):
    run = Lockstep(db, seed, "auto")
    run.txns = [f"T{number}" for number in range(16)]
    run.names = "ab"
    run.modes = MODES + ["IS"] * 12 + [run.random.choice(["IX", "S"])] * 12
    steps_in_a_crowd = 0
    # Some seeds need more steps to form a crowd.
    for step in range(10_000):
        if step >= 300 and steps_in_a_crowd >= 50:
            break
        run.step()
        steps_in_a_crowd += len(holders(db, "a")) > 8
    assert steps_in_a_crowd >= 50


@pytest.mark.parametrize("held", MODES[:-1])
def test_one_holder_in_a_crowd_conflicts_as_if_alone_and_never_with_itself(space, db, held):
    crowd(db, "a", "IS")
    db.call("lock_acquire", "a", 0, held)
    crowd(db, "a", "IS")
    other = space.connect()

    def granted_to(connection):
        granted = {mode for mode in MODES if connection.call("lock_try", "a", 0, mode)}
        for mode in granted:
            connection.call("lock_release", "a", mode)
        return granted

    assert granted_to(other) == COMPATIBLE[held]
    assert granted_to(db) == COMPATIBLE["IS"]
    db.call("lock_release", "a")
    assert granted_to(other) == COMPATIBLE["IS"]


def test_holds_in_a_crowd_are_counted_checked_and_released_strongest_first(db):
    crowd(db, "a", "IS")
    weak, strong = db.call("lock_acquire", "a", 0, "IS"), db.call("lock_acquire", "a", 0, "S")
    assert db.call("lock_acquire", "a", 0, "S") == strong
    for stands in [(1, 1), (1, 0), (0, 0)]:
        db.call("lock_release", "a")
        assert (db.call("lock_check", "a", weak), db.call("lock_check", "a", strong)) == stands
    with raises("not_held", f"and {CROWD - 3} more"):
        db.call("lock_release", "a")


def test_a_waiter_from_before_the_crowd_is_granted_and_found(db):
    play(db, "1?a:IX 2?a:S")
    txns = crowd(db, "a", "IS")
    db.call("lock_commit", "T1")
    assert db.call("lock_try", "a", 0, "IX") == 0
    assert play(db, "2?a:X") == ["waiting"]
    for txn in txns:
        assert queue(db, "a") == ["T2:X"]
        db.call("lock_commit", txn)
    assert holders(db, "a") == ["T2:S", "T2:X"]


def test_holds_in_a_crowd_pass_to_a_prepared_transaction(space, db):
    db.script("CREATE TABLE stored(id INTEGER PRIMARY KEY);"
              "CREATE VIRTUAL TABLE temp.t USING lock_rows(stored)")
    txns = crowd(space.connect(), "a", "IS")
    db.script("BEGIN; INSERT INTO t VALUES (1); SELECT lock_acquire_xact('a', 0, 'S')")
    token = db.call("lock_acquire_xact", "a", 0, "S")
    db.script("SELECT lock_prepare_xact('heir'); COMMIT")
    assert db.call("lock_token", "heir", "a") == token
    assert db.call("lock_try", "a", 0, "IX") == 0
    db.call("lock_commit", "heir")
    assert db.call("lock_try", "a", 0, "IX") > 0
    assert len(holders(db, "a")) == len(txns) + 1


def test_each_scope_ends_by_itself_and_an_abort_counts_the_holds_that_stay(db):
    play(db, "1?theirs")
    db.execute("BEGIN")
    for number in range(CROWD):
        db.call("lock_acquire", f"kept{number}")
        db.call("lock_acquire_xact", f"passing{number}")
    play(db, "1?kept0")
    with raises("deadlock", f"'kept0', 'kept1', 'kept2', 'kept3', 'kept4' and {CROWD - 5} more"):
        db.call("lock_acquire", "theirs")
    db.execute("ROLLBACK")
    assert db.call("lock_release_all") == CROWD
