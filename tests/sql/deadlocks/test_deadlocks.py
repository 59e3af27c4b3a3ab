"""Detection within one site: who is aborted, who is spared, and what is only reordered."""

import json

import pytest

from harness import raises
from schedules import commit_all, holders, in_state, play, queue


@pytest.mark.parametrize("detect", ["auto", "manual"])
@pytest.mark.parametrize("schedule, victims", [
    pytest.param("1?a 2?b 1?b 2?a", ["T2"], id="the youngest closes it"),
    pytest.param("1?a 2?b 2?a 1?b", ["T2"], id="the oldest closes it"),
    pytest.param("1?a:S 2?a:S 1?a 2?a", ["T2"], id="two upgraders"),
    pytest.param("1?a:S 2?a:S 3?a:S 1?a 2?a 3?a", ["T2", "T3"], id="three upgraders"),
    pytest.param("2?b:S 4?b:S 1?a 3?c 1?b 2?c 3?a", ["T3"], id="a younger bystander survives"),
    pytest.param("1?a 2?b 3?a 1?b 2?a", ["T2"], id="a younger waiter in between survives"),
    pytest.param("2?b:S 1?c 3?c:IX 3?b 2?c:IS 1?b:IX", ["T2"], id="victims before reordering"),
    pytest.param("1?a:S 2?c 3?c:S 3?a:S 1?c 2?a", ["T2"], id="one victim for two cycles"),
    pytest.param("1?a 2?b:S 3?b:S 2?a 3?a 1?b", ["T2", "T3"], id="two victims for two cycles"),
    pytest.param("1?a:S 3?b 2?a 3?a:S 1?b", [], id="a soft cycle"),
    pytest.param("2?b 3?b 4?a:S 1?a 3?a:S 1?b:IS 4?b:S", [], id="flipping edges would livelock"),
    pytest.param("1?a:IS 2?a:IX 3?b 3?a:S 1?b 4?a:IS 1?a:IS", [], id="no cycle"),
])
def test_schedule_costs_exactly_these_victims(db, detect, schedule, victims):
    db.call("lock_config", "detect", detect)
    play(db, schedule)
    if detect == "manual":
        assert in_state(db, "aborted") == []
        db.call("lock_detect")
    assert in_state(db, "aborted") == victims
    assert sorted(db.column("SELECT victim FROM lock_deadlocks")) == victims
    assert db.stat("deadlocks") == len(victims)
    assert db.rows("SELECT * FROM lock_cycles") == []
    assert commit_all(db) == []


def test_a_hard_cycle_that_forms_by_a_grant_is_found(db):
    db.call("lock_config", "detect", "manual")
    play(db, "1?a 2?a 3?b 3?a 2?b")
    assert db.column("SELECT victim FROM lock_cycles") == [None]
    db.call("lock_commit", "T1")
    assert db.column("SELECT victim FROM lock_cycles") == ["T3"]
    assert db.call("lock_detect") == '["T3"]'


def test_reordering_heads_off_the_cycle_that_a_grant_would_form(db):
    play(db, "1?a 2?a 3?b 3?a 2?b")
    assert queue(db, "a") == ["T3:X", "T2:X"]
    assert commit_all(db) == [] and in_state(db, "aborted") == []


def test_a_soft_cycle_is_undone_by_letting_the_reader_pass(db):
    assert play(db, "1?a:S 3?b 2?a 3?a:S 1?b")[-1] == "waiting"
    assert holders(db, "a") == ["T1:S", "T3:S"]
    assert queue(db, "a") == ["T2:X"]


@pytest.mark.parametrize("order", [1, -1], ids=["from the head", "from the tail"])
def test_a_chain_costs_no_one_and_a_ring_exactly_one(db, order):
    play(db, " ".join(f"{i}?n{i}" for i in range(1, 201)))
    chain = [f"{i}?n{i + 1}" for i in range(1, 200)][::order]
    assert set(play(db, " ".join(chain))) == {"waiting"}
    assert in_state(db, "aborted") == []
    assert play(db, "200?n1") == ["aborted"]
    assert in_state(db, "aborted") == ["T200"]
    assert db.value("SELECT json_array_length(path) FROM lock_deadlocks") > 1
    assert commit_all(db) == []


def test_a_thousand_waiters_on_one_name_are_no_deadlock(db):
    play(db, "1001?other " + " ".join(f"{i}?hot" for i in range(1, 1002)))
    assert in_state(db, "aborted") == []
    assert play(db, "1?other") == ["granted"]
    assert in_state(db, "aborted") == ["T1001"]


@pytest.mark.parametrize("policy, victim", [
    ("youngest", "T4"), ("fewest-locks", "T3"), ("least-work", "T2"), ("lowest-priority", "T1")])
def test_each_policy_chooses_its_own_victim(db, policy, victim):
    db.call("lock_config", "victim", policy)
    for txn, priority, work in [("T1", -1, 9), ("T2", 0, 1), ("T3", 0, 9), ("T4", 0, 9)]:
        db.call("lock_begin", txn, priority)
        db.call("lock_work", txn, work)
    play(db, "1?a 2?b 3?c 4?d 1?e 2?f 4?g 1?b 2?c 3?d 4?a")
    assert in_state(db, "aborted") == [victim]


@pytest.mark.parametrize("policy", ["fewest-locks", "least-work", "lowest-priority"])
def test_ties_go_to_the_youngest(db, policy):
    db.call("lock_config", "victim", policy)
    play(db, "1?a 2?b 2?a 1?b")
    assert in_state(db, "aborted") == ["T2"]


def test_three_restarts_outrank_the_policy(db):
    db.call("lock_config", "victim", "lowest-priority")
    db.call("lock_begin", "T1", 5)
    for _ in range(3):
        play(db, "1?a 2?b 2?a 1?b")
        assert in_state(db, "aborted") == ["T2"]
        db.call("lock_restart", "T2")
        db.call("lock_withdraw", "T1", "b")
    play(db, "2?b 2?a 1?b")
    assert in_state(db, "aborted") == ["T1"]


def test_a_restart_discards_the_work_done(db):
    db.call("lock_config", "victim", "least-work")
    db.rows("SELECT lock_begin('T1'), lock_begin('T2'), lock_work('T1', 9), lock_work('T2', 1)")
    db.call("lock_restart", "T1")
    play(db, "1?a 2?b 2?a 1?b")
    assert in_state(db, "aborted") == ["T1"]


def test_manual_detection_leaves_cycles_until_asked(db):
    db.call("lock_config", "detect", "manual")
    play(db, "1?a 2?b 3?c 4?d 1?b 2?a 3?d 4?c")
    assert db.call("lock_wait", "T2", 150) == "waiting"
    assert sorted(db.column("SELECT victim FROM lock_cycles")) == ["T2", "T4"]
    assert db.call("lock_detect") == '["T2","T4"]'
    assert in_state(db, "aborted") == ["T2", "T4"]
    assert db.call("lock_detect") == "[]"


@pytest.mark.parametrize("end", ["exit", "kill", "auto"])
def test_standing_cycles_are_resolved_once_detection_is_no_longer_manual(space, db, end):
    setter = space.process()
    setter.call("lock_config", "detect", "manual")
    assert play(db, "1?a 2?b 1?b 2?a")[-1] == "waiting"
    if end == "auto":
        setter.call("lock_config", "detect", "auto")
    else:
        getattr(setter, end)()
    assert db.call("lock_wait", "T2", 20_000) == "aborted"
    assert db.call("lock_config", "detect") == "auto"


def test_with_no_method_a_cycle_stands_until_one_is_set(db):
    db.call("lock_config", "deadlock", "none")
    assert play(db, "1?a 2?b 1?b 2?a")[-1] == "waiting"
    db.call("lock_config", "deadlock", "edge-chasing")
    assert in_state(db, "aborted") == ["T2"]


def test_a_request_with_timeout_zero_closes_no_cycle(db):
    db.call("lock_acquire", "a")
    play(db, "1?b 1?a")
    assert db.call("lock_try", "b") == 0
    with raises("timeout"):
        db.call("lock_acquire", "b", 0)
    assert in_state(db, "waiting") == ["T1"]
    assert db.stat("deadlocks") == 0


def cross(db, first, second):
    """`first` holds a and `second` b. Each asks for the other's, `first` before `second`."""
    first.start("SELECT lock_acquire('b')")
    db.wait_for_waiters(1)
    second.start("SELECT lock_acquire('a')")


@pytest.mark.parametrize("victim_sleeps", [False, True])
def test_a_victim_connection_keeps_its_holds_and_is_told_so(space, db, victim_sleeps):
    older, younger = space.processes(2)
    older_name, younger_name = older.call("lock_self"), younger.call("lock_self")
    first, second = (younger, older) if victim_sleeps else (older, younger)
    older.call("lock_acquire", "b" if victim_sleeps else "a")
    kept = "a" if victim_sleeps else "b"
    token = younger.call("lock_acquire", kept)
    cross(db, first, second)
    with raises("deadlock", older_name, "'a'", "'b'", "lock_release_all()"):
        younger.finish()
    assert db.call("lock_check", kept, token) == 1 and not older.done()
    assert younger.call("lock_release_all") == 1
    assert older.result() > token
    [(victim, path)] = db.rows("SELECT victim, path FROM lock_deadlocks")
    assert victim == younger_name
    assert [(edge["waiter"], edge["blocker"]) for edge in json.loads(path)] == [
        (younger_name, older_name), (older_name, younger_name)]


def test_try_with_a_timeout_raises_on_a_deadlock(db):
    play(db, "1?a")
    db.call("lock_acquire", "b")
    play(db, "1?b")
    with raises("deadlock"):
        db.call("lock_try", "a", 20_000)


def test_a_victim_that_retries_and_times_out_is_told_timeout(db):
    play(db, "1?a")
    db.call("lock_acquire", "b")
    play(db, "1?b")
    with raises("deadlock"):
        db.call("lock_acquire", "a")
    db.call("lock_release_all")
    with raises("timeout"):
        db.call("lock_acquire", "a", 5)


def test_a_connection_keeps_its_age_through_an_abort_and_no_longer(db):
    def is_older_than(txn):
        ages = dict(db.rows("SELECT txn, timestamp FROM lock_transactions"))
        return ages[db.call("lock_self")] < ages[txn]

    play(db, "1?a")
    db.call("lock_acquire", "b")
    play(db, "1?b 2?c")
    with raises("deadlock"):
        db.call("lock_acquire", "a")
    db.call("lock_release_all")
    db.call("lock_acquire", "d")
    assert is_older_than("T2")
    db.call("lock_release", "d")
    db.call("lock_acquire", "d")
    assert not is_older_than("T2")


def test_a_connections_priority_counts(db):
    db.call("lock_config", "victim", "lowest-priority")
    db.call("lock_config", "priority", 1)
    play(db, "1?a")
    db.call("lock_acquire", "b")
    play(db, "1?b")
    assert db.call("lock_acquire", "a") > 0


def test_a_connections_changed_rows_count_as_work(db):
    db.call("lock_config", "victim", "least-work")
    db.execute("CREATE TEMP TABLE t(x)")
    play(db, "1?a")
    db.call("lock_work", "T1", 2)
    db.call("lock_acquire", "b")
    db.execute("INSERT INTO t VALUES (1), (2), (3)")
    play(db, "1?b")
    assert db.call("lock_acquire", "a") > 0


def test_a_cycle_through_a_dead_process_costs_no_one(space, db):
    doomed = space.process()
    doomed.call("lock_acquire", "a")
    db.call("lock_acquire", "b")
    doomed.start("SELECT lock_acquire('b')")
    db.wait_for_waiters(1)
    doomed.kill()
    assert db.call("lock_acquire", "a") > 0


def test_a_ring_of_blocked_processes_loses_its_youngest(space, db):
    ring = space.processes(6)
    for number, process in enumerate(ring):
        process.call("lock_acquire", number)
    for number, process in enumerate(ring):
        process.start("SELECT lock_acquire(?), lock_release_all()", (number + 1) % len(ring))
    with raises("deadlock"):
        ring[-1].finish()
    ring[-1].call("lock_release_all")
    assert [process.finish()[0][1] for process in ring[:-1]] == [2] * 5
    assert db.stat("deadlocks") == 1
