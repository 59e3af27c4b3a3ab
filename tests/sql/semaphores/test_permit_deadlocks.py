"""A wait for a permit is deadlocked only when every holder is."""

import random

import pytest

from harness import raises, scaled, seeds, wait_until
from schedules import commit_all, in_state, play

DETECTORS = ["edge-chasing", "centralized", "path-pushing"]
# T1 and T2 have the permits, and T3 has b. Then T1 and T3 wait for each other.
CYCLE = "1?a:permit/2 2?a:permit/2 3?b 1?b 3?a:permit/2"


def test_a_cycle_costs_nobody_while_a_holder_runs(db):
    assert play(db, CYCLE)[-2:] == ["waiting", "waiting"]
    assert db.rows("SELECT * FROM lock_cycles") == [] and db.call("lock_detect") == "[]"
    assert commit_all(db) == [] and db.stat("deadlocks") == 0


def test_the_last_holder_to_wait_completes_it(db):
    play(db, f"{CYCLE} 2?b")
    assert in_state(db, "aborted") == ["T3"]


def test_asking_for_more_than_there_are(db):
    db.rows("SELECT lock_acquire_permit('a', 2), lock_acquire_permit('a', 2)")
    with raises("deadlock"):
        db.call("lock_acquire_permit", "a", 2)


def test_a_grant_can_complete_it(db):
    play(db, "1?a:permit/1 3?b 2?a:permit/1 3?a:permit/1 2?b")
    assert in_state(db, "aborted") == []
    db.call("lock_commit", "T1")
    assert in_state(db, "aborted") == ["T3"]


def test_a_dead_holder_off_the_cycle_costs_nobody(space, db):
    doomed = space.process()
    play(db, "1?a:permit/2 3?b")
    doomed.rows("SELECT lock_begin('T2'), lock_request_permit('T2', 'a', 2),"
                " lock_request('T2', 'b')")
    play(db, "3?a:permit/2")
    doomed.kill()
    db.call("lock_request", "T1", "b")
    assert db.stat("deadlocks") == 0 and commit_all(db) == []


@pytest.mark.parametrize("scheme, aborted", [("wait-die", ["T4"]), ("wound-wait", ["T3"])])
def test_prevention_needs_only_one_holder_on_the_right_side(db, scheme, aborted):
    db.call("lock_config", "deadlock", scheme)
    play(db, "1?w 2?x 3?y 4?z")
    play(db, "1?a:permit/2 3?a:permit/2 2?a:permit/2")
    assert in_state(db, "aborted") == []
    db.call("lock_withdraw", "T2", "a")
    play(db, "2?b:permit/2 3?b:permit/2 1?b:permit/2" if scheme == "wound-wait"
         else "4?a:permit/2")
    assert in_state(db, "aborted") == aborted


def stuck_in(rows):
    """The oracle, from lock_table's rows."""
    held, waits = {}, []
    for site, name, txn, state in rows:
        (held.setdefault((site, name), []) if state == "granted" else waits).append(
            txn if state == "granted" else (txn, (site, name)))
    stuck = {txn for txn, _ in waits}
    while stuck != (still := {txn for txn, key in waits if set(held[key]) <= stuck}):
        stuck = still
    return stuck


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("scheme", [*DETECTORS, "wait-die", "wound-wait"])
def test_random_schedules_have_no_false_victim_and_miss_none(db, scheme, seed):
    chance = random.Random(seed)
    db.rows("SELECT lock_config('deadlock', ?), lock_add_site('x'), lock_add_site('y')", scheme)
    permits = {("local", "a"): 2, ("local", "b"): 1, ("x", "a"): 3, ("x", "b"): 2, ("y", "a"): 1}
    txns = [db.call("lock_begin", f"T{number}") for number in range(7)]
    table = "SELECT site, name, txn, state FROM lock_table"
    aborts = 0
    for _ in range(scaled(400)):
        txn = chance.choice(in_state(db, "active")[:-1] or txns)
        if txn not in txns or chance.random() < 0.12:
            db.call("lock_restart", chance.choice(txns))
        else:
            site, name = key = chance.choice(list(permits))
            with_request = [*db.rows(table), (site, name, txn, "waiting")]
            db.call("lock_request_permit", txn, name, permits[key], site)
            victims = in_state(db, "aborted")
            if victims and scheme in DETECTORS:
                assert set(victims) <= stuck_in(with_request) and len(victims) == 1
        for victim in in_state(db, "aborted"):
            aborts += db.call("lock_restart", victim)
        assert stuck_in(db.rows(table)) == set()
    assert aborts > 5 and db.stat("phantoms") == 0


@pytest.mark.parametrize("scheme", DETECTORS)
def test_across_hosts(cluster, scheme):
    a, b, c = cluster.start("abc", deadlock=scheme)
    for host, txn in [(a, "T1"), (b, "T2"), (c, "T3")]:
        host.db.call("lock_begin", txn)
    for host, sql in [(a, "lock_request_permit('T1', 'p', 2, 'C')"),
                      (b, "lock_request_permit('T2', 'p', 2, 'C')"),
                      (c, "lock_request('T3', 'x', 'X', 'A'), lock_request('T3', 'y', 'X', 'B')"),
                      (a, "lock_request('T1', 'x', 'X', 'A')"),
                      (c, "lock_request_permit('T3', 'p', 2, 'C')")]:
        host.db.rows(f"SELECT {sql}")

    def aborted():
        return [txn for host in (a, b, c) for txn in in_state(host.db, "aborted")]

    wait_until(lambda: sum(host.db.stat("messages.report") for host in (a, b, c)) >= 6,
               "some rounds to gather the cycle")
    assert aborted() == []
    b.db.call("lock_request", "T2", "y", "X", "B")
    assert len(wait_until(aborted)) == 1
