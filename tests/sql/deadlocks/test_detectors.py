"""Cycles over several sites, under each of the three detectors."""

import json
import random

import pytest

from harness import ProcessDied, connect, raises, seeds
from model import groups
from schedules import MODES, commit_all, in_state, queue
from spread import (DETECTORS, SEARCH_KINDS, THREE_SITE_RING, add_sites, configure, cycles,
                    deliver_all, pending, play, sent, victims)


@pytest.fixture(params=DETECTORS)
def method(request):
    return request.param


@pytest.fixture
def one(method):
    """A private space, where adding sites costs no writes to disk."""
    connection = connect(":memory:")
    configure(connection, deadlock=method)
    yield connection
    connection.close()


@pytest.fixture
def shared(db, method):
    configure(db, deadlock=method)
    add_sites(db, "abc")
    return db


def test_the_request_that_closes_a_ring_resolves_it(one, method):
    assert play(one, THREE_SITE_RING)[3:] == ["waiting", "waiting", "aborted"]
    [(used, path, messages, latency_us, phantom)] = one.rows(
        "SELECT method, path, messages, latency_us, phantom FROM lock_deadlocks")
    assert [tuple(step.values()) for step in json.loads(path)] == [
        ("T3", "T1", "a", "a"), ("T1", "T2", "b", "b"), ("T2", "T3", "c", "c")]
    assert (used, phantom) == (method, 0) and latency_us > 0
    assert messages == one.value("SELECT count(*) FROM lock_messages WHERE state = 'delivered'")
    assert 0 < sent(one, "confirm") < messages <= one.stat("messages")
    assert commit_all(one) == []


@pytest.mark.parametrize("run", ["at once", "by lock_detect", "by lock_deliver", "by both"])
@pytest.mark.parametrize("schedule, expected", [
    pytest.param("1?a 2?b 3?c 3?a 2?c 1?b", ["T3"], id="closed by the oldest"),
    pytest.param("1?a 2?b 3?c 3?b 2?a", [], id="a chain"),
    pytest.param("1?a 2?b 3?c 4?d 1?d 1?b 2?c 3?a", ["T3"], id="a younger bystander"),
    pytest.param("1?a 3?b:S 4?b:S 2?c 3?c:S 4?c:S 2?a 1?b", ["T3", "T4"], id="overlapping"),
    pytest.param("1?a 2?b:S 3?b:S 4?c 2?c:S 3?c:S 4?a 1?b", ["T4"], id="one on both cycles"),
    pytest.param("1?a 2?b 3?c 1?b 1?c 2?a:S 3?a:S", ["T2", "T3"], id="waits at two sites"),
    pytest.param("1?d 2?e 1?a 2?b 1?b 2?a", ["T2"], id="homes off the cycle"),
    pytest.param("1?a:S 2?b 3?a 2?a:S 1?b", [], id="a soft cycle"),
    pytest.param("3?a 2?b 1?a 2?a 1?b", [], id="one that a grant would harden"),
])
def test_a_schedule_costs_exactly_these_victims(one, run, schedule, expected):
    configure(one, detect="manual" if run in ("by lock_detect", "by both") else "auto",
              delivery="manual" if run in ("by lock_deliver", "by both") else "auto")
    play(one, schedule)
    if run != "at once":
        assert victims(one) == []
    if run == "by lock_detect":
        assert sorted(json.loads(one.call("lock_detect"))) == expected
    elif run == "by both":
        one.call("lock_detect")
    deliver_all(one)
    assert sorted(victims(one)) == expected and cycles(one) == 0
    assert commit_all(one) == []


def test_a_soft_cycle_is_undone_by_passing(one):
    play(one, "1?a:S 2?b 3?a 2?a:S 1?b")
    assert queue(one, "a") == ["T3:X"] and one.stat("reorders") == 1


@pytest.mark.parametrize("policy, victim", [
    ("youngest", "T4"), ("fewest-locks", "T3"), ("least-work", "T2"), ("lowest-priority", "T1")])
def test_the_policy_chooses(one, policy, victim):
    configure(one, victim=policy)
    one.call("lock_begin", "T1", -1)
    play(one, "1?a 1?a2 2?b 2?b2 3?c 4?d 4?d2")
    for txn in ["T1", "T3", "T4"]:
        one.call("lock_work", txn, 5)
    play(one, "1?b 2?c 3?d 4?a")
    assert victims(one) == [victim]


def test_lock_detect_takes_a_method_and_refuses_others(one, method):
    configure(one, deadlock="none")
    play(one, THREE_SITE_RING)
    for wrong in ["wait-die", "guess"]:
        with raises("invalid", wrong, "edge-chasing"):
            one.call("lock_detect", wrong)
    assert one.call("lock_detect", method.upper()) == '["T3"]'
    assert one.column("SELECT method FROM lock_deadlocks") == [method]


def test_waits_at_one_site_send_nothing(one):
    play(one, "1?b 2?c 1?a1 2?a2 1?a2 2?a1")
    assert victims(one) == ["T2"] and one.stat("messages") == 0


def test_a_stopped_home_hides_no_cycle(one):
    play(one, "1?d 2?d2 1?a 2?b")
    one.call("lock_stop_site", "d")
    one.call("lock_stop_site", "local")
    assert play(one, "1?b 2?a") == ["waiting", "aborted"]


def test_a_cycle_through_a_stopped_site_is_resolved_when_it_starts(one):
    play(one, "1?a 2?b 3?c 1?b 2?c")
    one.call("lock_stop_site", "b")
    assert play(one, "3?a") == ["waiting"]
    one.call("lock_start_site", "b")
    assert victims(one) == ["T3"]


def build_ring(db, sites, size, order):
    """Each holds a name at its home and waits for the next in `order`, but for the last wait."""
    add_sites(db, [f"s{site}" for site in range(sites)])
    for number in range(size):
        db.call("lock_begin", f"T{number}")
        db.call("lock_request", f"T{number}", number, "X", f"s{number % sites}")
    waits = [(f"T{waiter}", holder, "X", f"s{holder % sites}")
             for waiter, holder in zip(order, order[1:] + order[:1])]
    for wait in waits[:-1]:
        assert db.call("lock_request", *wait) == "waiting"
    return waits[-1]


@pytest.mark.parametrize("sites", [2, 3, 8, 64])
@pytest.mark.parametrize("step", [1, -1])
def test_a_round_keeps_to_its_message_bound(one, method, sites, step):
    closing = build_ring(one, sites, sites, list(range(sites))[::step])
    configure(one, coordinator="s0")
    one.call("lock_stop_site", "local")
    before = sent(one, *SEARCH_KINDS)
    one.call("lock_request", *closing)
    assert victims(one) == [f"T{sites - 1}"]
    bound = {"centralized": 2 * sites, "path-pushing": sites * (sites - 1) // 2}.get(method, sites)
    assert 0 < sent(one, *SEARCH_KINDS) - before <= min(bound, 2 * sites)
    assert sent(one, "confirm", "abort") <= sites


@pytest.mark.parametrize("detect", ["auto", "manual"])
def test_a_cycle_of_a_thousand_costs_one_victim(one, method, detect):
    configure(one, detect="manual")
    closing = build_ring(one, 8, 1000, random.Random(1).sample(range(1000), 1000))
    configure(one, detect=detect)
    one.call("lock_request", *closing)
    one.call("lock_detect")
    assert one.rows("SELECT victim, json_array_length(path) FROM lock_deadlocks") == [
        ("T999", 1000)]
    assert one.stat("messages") < 2500
    assert one.value("SELECT max(length(body)) FROM lock_messages") < 2000


def test_a_thousand_on_one_name_keep_messages_and_memory_bounded(one):
    play(one, "1?a 2?b " + " ".join(f"{number}?a:S" for number in range(3, 1003)))
    assert one.stat("messages") == 0
    before = one.stat("bytes_used")
    play(one, "2?a:S 1?b")
    assert victims(one) == ["T2"]
    assert one.stat("messages") < 20 and one.stat("bytes_used") - before < 100_000


@pytest.mark.parametrize("closer", [0, 2])
def test_a_ring_of_blocked_processes_loses_its_youngest(space, shared, closer):
    ring = space.processes(3)
    for process, site in zip(ring, "abc"):
        process.call("lock_acquire", "n", -1, "X", site)
    for waiting, index in enumerate([1, 2 - closer, closer]):
        shared.wait_for_waiters(waiting)
        ring[index].start("SELECT lock_acquire('n', -1, 'X', ?)", "bca"[index])
    with raises("deadlock", "at site 'a'", "at site 'b'", "lock_release_all()"):
        ring[2].finish()
    for index in [2, 1]:
        ring[index].call("lock_release_all")
        assert ring[index - 1].result() > 0
    assert shared.stat("deadlocks") == 1


def test_a_cycle_through_a_dead_process_costs_no_one(space, shared):
    play(shared, "1?a")
    doomed = space.process()
    doomed.call("lock_begin", "T2")
    play(shared, "2?b 3?c 1?b 2?c")
    doomed.kill()
    assert play(shared, "3?a") == ["waiting"]
    assert victims(shared) == [] and commit_all(shared) == []


def block_on(space, db, hold, want):
    """The youngest so far, asleep in a process of its own."""
    sleeper = space.process()
    sleeper.call("lock_acquire", hold, -1, "X", hold)
    waiting = db.value("SELECT count(*) FROM lock_table WHERE state = 'waiting'")
    sleeper.start("SELECT lock_acquire(?, -1, 'X', ?)", want, want)
    db.wait_for_waiters(waiting + 1)
    return sleeper


@pytest.mark.parametrize("point", ["detector.stepped:1", "detector.stepped:3", "victim.aborted"])
def test_a_death_in_mid_round_loses_no_deadlock(space, shared, point):
    play(shared, "1?a")
    sleeper = block_on(space, shared, "b", "a")
    with pytest.raises(ProcessDied):
        space.process(fail_at=point).call("lock_request", "T1", "b", "X", "b")
    with raises("deadlock"):
        sleeper.finish()


@pytest.mark.parametrize("point", ["mail.received", "mail.posted", "detector.stepped"])
def test_a_death_in_mid_delivery_loses_no_deadlock(space, shared, point):
    configure(shared, delivery="manual")
    play(shared, THREE_SITE_RING)
    doomed = space.process(fail_at=point)
    with pytest.raises(ProcessDied):
        deliver_all(doomed)
    deliver_all(shared)
    assert victims(shared) == ["T3"]


@pytest.mark.parametrize("setting", ["delivery", "detect"])
def test_a_sleeper_notices_that_the_setter_of_manual_has_died(space, shared, setting):
    setter = space.process()
    configure(setter, **{setting: "manual"})
    play(shared, "1?a")
    sleeper = block_on(space, shared, "b", "a")
    assert play(shared, "1?b") == ["waiting"]
    setter.kill()
    with raises("deadlock"):
        sleeper.finish()


class Oracle:
    """Makes calls, and remembers each graph that stood between two of them."""

    def __init__(self, db):
        self.db = db
        self.graphs = []

    def call(self, *arguments):
        result = self.db.call(*arguments)
        self.graphs.append(set(self.db.rows("SELECT waiter, blocker, site, name FROM lock_waits")))
        return result

    def has_cycle(self):
        return bool(groups([edge[:2] for edge in self.graphs[-1]]))

    def ever_stood(self, path):
        edges = {tuple(step.values()) for step in json.loads(path)}
        return any(edges <= graph for graph in self.graphs)


@pytest.mark.parametrize("delivery", ["auto", "manual"])
@pytest.mark.parametrize("seed", seeds(3))
def test_random_schedules_miss_no_cycle_and_invent_none(one, seed, delivery):
    dice, oracle = random.Random(seed), Oracle(one)
    sites, txns = "abcd"[:dice.randint(2, 4)], [f"T{number}" for number in range(7)]
    modes = [MODES, ["S", "X"], ["X"]][seed % 3]
    add_sites(one, sites)
    configure(one, delivery=delivery, victim=dice.choice(["youngest", "fewest-locks"]))
    for txn in txns:
        one.call("lock_begin", txn)
    for _ in range(150):
        txn, site = dice.choice(txns), dice.choice(sites)
        if dice.random() < 0.03:
            oracle.call("lock_stop_site", site)
            oracle.call("lock_deliver")
            oracle.call("lock_start_site", site)
        elif dice.random() < 0.1 or txn in in_state(one, "aborted"):
            oracle.call("lock_restart", txn)
        else:
            oracle.call("lock_request", txn, dice.randrange(2), dice.choice(modes), site)
        under_way = delivery == "manual" and oracle.call(
            "lock_deliver", dice.choice(pending(one) or [None]))
        while under_way and dice.random() < 0.9:
            under_way = oracle.call("lock_deliver")
        assert under_way or not oracle.has_cycle()
    assert one.stat("deadlocks") > 0 and sent(one, "confirm", "abort") > 0
    if delivery == "manual":
        for path in one.column("SELECT path FROM lock_deadlocks WHERE messages > 0"):
            assert oracle.ever_stood(path)
    else:
        assert one.stat("phantoms") == 0
    configure(one, delivery="auto")
    assert commit_all(one) == []
