"""Manual delivery, phantoms, the coordinator, and a full mailbox."""

import json

import pytest

from harness import raises
from schedules import in_state
from spread import (DETECTORS, THREE_SITE_RING, add_sites, configure, cycles, deliver_all, pending,
                    play, victims)


def test_a_probe_goes_round_one_delivery_at_a_time(db):
    configure(db, detect="manual")
    play(db, "1?a 2?b 3?c 1?b 2?c")
    configure(db, detect="auto", delivery="manual")
    play(db, "3?a")
    seen = []
    while rows := db.rows("SELECT kind, source, target, body FROM lock_messages"
                          " WHERE state = 'pending'"):
        [(kind, source, target, body)] = rows
        who = [json.loads(body).get(key) for key in ("initiator", "sender", "receiver", "victim")]
        seen.append(" ".join(filter(None, [kind, source, target, *who])))
        assert victims(db) == []
        db.call("lock_deliver")
    assert seen == ["probe a b T3 T3 T1", "probe b c T3 T1 T2", "probe c a T3 T2 T3",
                    "confirm a b T3", "confirm b c T3", "abort c a T3"]
    assert db.rows("SELECT victim, messages FROM lock_deadlocks") == [("T3", 6)]
    assert db.column("SELECT state FROM lock_messages") == ["delivered"] * 6


def test_lock_deliver_takes_only_a_pending_id(db):
    assert db.call("lock_deliver") == 0
    configure(db, deadlock="centralized", delivery="manual")
    play(db, "1?a 2?b 1?b 2?a")
    first, second = pending(db)
    db.call("lock_deliver", str(second))
    assert pending(db)[0] == first
    for wrong in [second, 999, -1]:
        with raises("invalid", f"message {wrong} is not pending"):
            db.call("lock_deliver", wrong)
    with raises("invalid", "id"):
        db.call("lock_deliver", "next")


@pytest.mark.parametrize("method", DETECTORS)
def test_going_back_to_auto_delivers_what_was_held(db, method):
    configure(db, deadlock=method, delivery="manual")
    play(db, THREE_SITE_RING)
    assert pending(db)
    configure(db, delivery="auto")
    assert victims(db) == ["T3"] and pending(db) == []


def test_a_pending_message_may_outlive_its_site_and_its_transactions(db):
    configure(db, delivery="manual")
    play(db, "1?a 2?b 1?b 2?a")
    db.call("lock_rollback", "T1")
    db.call("lock_rollback", "T2")
    db.call("lock_remove_site", "b")
    deliver_all(db)
    assert victims(db) == []
    assert db.rows("SELECT target, state FROM lock_messages") == [("b", "dropped")]


@pytest.mark.parametrize("method", DETECTORS)
@pytest.mark.parametrize("confirm", [0, 1])
def test_a_stale_edge_makes_a_phantom_only_without_confirmation(db, method, confirm):
    configure(db, deadlock=method, delivery="manual", confirm=confirm, victim="lowest-priority")
    db.call("lock_begin", "T1", -1)
    play(db, "1?c 1?a 2?b 2?a")
    db.call("lock_withdraw", "T1", "a", "a")
    play(db, "1?b")
    assert cycles(db) == 0
    deliver_all(db)
    assert db.rows("SELECT victim, phantom FROM lock_deadlocks") == ([] if confirm else [("T1", 1)])
    assert db.stat("phantoms") == len(in_state(db, "aborted")) == 1 - confirm


def test_a_cycle_that_dissolves_after_its_confirmation_is_flagged(db):
    configure(db, delivery="manual")
    play(db, "1?a 2?b 1?b 2?a")
    while not db.rows("SELECT 1 FROM lock_messages WHERE kind = 'abort'"):
        db.call("lock_deliver")
    db.call("lock_withdraw", "T1", "b", "b")
    deliver_all(db)
    assert db.rows("SELECT victim, phantom FROM lock_deadlocks") == [("T2", 1)]


@pytest.mark.parametrize("cure", ["lock_start_site('d')", "lock_config('coordinator', 'auto')"])
def test_cycles_stand_while_a_named_coordinator_is_stopped(db, cure):
    add_sites(db, "d")
    configure(db, deadlock="centralized", coordinator="d")
    db.call("lock_stop_site", "d")
    assert play(db, THREE_SITE_RING)[-1] == "waiting" and db.call("lock_detect") == "[]"
    assert set(db.rows("SELECT target, state FROM lock_messages")) == {("d", "dropped")}
    assert play(db, "4?a4 5?a5 4?a5 5?a4")[-1] == "aborted"
    db.value(f"SELECT {cure}")
    assert victims(db) == ["T5", "T3"]


@pytest.mark.parametrize("stopped", ["local", "d"], ids=["the coordinator", "a polled site"])
@pytest.mark.parametrize("delivered", range(0, 14, 2))
def test_a_stop_in_mid_round_loses_no_deadlock(db, stopped, delivered):
    add_sites(db, "d")
    configure(db, deadlock="centralized", delivery="manual")
    play(db, THREE_SITE_RING)
    for _ in range(delivered):
        db.call("lock_deliver")
    db.call("lock_stop_site", stopped)
    deliver_all(db)
    assert victims(db) == ["T3"]


@pytest.mark.parametrize("method", DETECTORS)
def test_a_full_mailbox_delays_detection_and_loses_nothing(db, method):
    configure(db, deadlock=method, delivery="manual", max_mb=2)
    long_name = "d" * 1000
    play(db, f"1?a 1?{long_name} 2?b")
    db.call("lock_begin", "filler")
    while not db.rows("SELECT 1 FROM lock_messages WHERE state = 'dropped'"):
        for _ in range(40):
            db.call("lock_request", "filler", long_name, "X", "d")
            db.call("lock_withdraw", "filler", long_name, "d")
    held = pending(db)
    assert len(held) < 200
    play(db, f"2?{long_name} 1?b")
    assert victims(db) == []
    deliver_all(db)
    assert victims(db) == ["T2"]


def test_at_most_4096_are_pending_and_256_are_remembered(db):
    configure(db, deadlock="centralized", delivery="manual")
    play(db, "1?a 1?c 2?b")
    for _ in range(4400):
        db.call("lock_request", "T2", "c", "X", "c")
        db.call("lock_withdraw", "T2", "c", "c")
    play(db, "2?c 1?b")
    assert db.rows("SELECT state, count(*) FROM lock_messages GROUP BY 1") == [
        ("dropped", 256), ("pending", 4096)]
    deliver_all(db)
    assert victims(db) == ["T2"]


@pytest.mark.parametrize("method", DETECTORS)
@pytest.mark.parametrize("name, shown", [
    ('"\\\n\x7f{é', '"\\\n\x7f{é'), ("[", "["), (b"a\xff", "a\ufffd")])
def test_a_body_is_json_whatever_the_name(db, method, name, shown):
    configure(db, deadlock=method)
    db.call("lock_add_site", "far")
    db.rows("SELECT lock_request(lock_begin('T1'), ?1), lock_begin('T2'),"
            " lock_request('T2', ?1, 'X', 'far'), lock_request('T1', ?1, 'X', 'far'),"
            " lock_request('T2', ?1)", name)
    bodies = [json.loads(body) for body in db.column("SELECT body FROM lock_messages")]
    parts = [part for body in bodies for part in body.get("path", []) + body.get("queues", [])]
    assert {part["name"] for part in parts} == {shown}
