"""What a gateway sees of intents, commands and reports."""

import json
import re

import pytest
from harness import ROOT, raises
from switch_kit import RETRY_MS, TTL_MS, channel, commands, let_pass, stored, take

pytest_plugins = ["switch_kit"]


def test_the_manuals_example(db):
    example = (ROOT / "docs" / "switches.md").read_text().split("```")[1]
    (add, _), *steps = re.findall(r"(SELECT .*);\s+-- (.*)", example)
    db.rows(add)
    assert [str(db.value(sql)) for sql, _ in steps] == [result for _, result in steps] != []


def test_two_senders_cannot_reverse_two_commands(space, hall):
    other = space.connect()
    hall.call("switch_set", "hall", 1, 1)
    assert take(hall) == (1, 0b001)
    hall.call("switch_set", "hall", 2, 1)
    assert take(other) is None and take(other, None) is None
    hall.call("switch_report", "hall", 0b001)
    assert take(other) == (2, 0b011)


def test_an_intent_outlasts_three_seconds_of_silence(db):
    db.call("switch_add", "hall", 3, 0)
    db.call("switch_set", "hall", 1, 1)
    take(db)
    let_pass(db, 3000)
    assert db.call("switch_set", "hall", 2, 1) == 0b011
    assert take(db) == (2, 0b011)


@pytest.mark.parametrize("seq", [None, 0])
def test_a_press_beside_a_pending_channel_survives_the_command_in_flight(hall, seq):
    hall.call("switch_set", "hall", 1, 1)
    take(hall)
    hall.call("switch_report", "hall", 0b100, seq)
    assert commands(hall)[-1] == (2, 0b101, "queued")
    hall.call("switch_report", "hall", 0b001, None if seq is None else 1)
    assert take(hall) == (2, 0b101)


def test_a_press_joins_the_queued_command(hall):
    hall.call("switch_set", "hall", 1, 1)
    hall.call("switch_report", "hall", 0b100)
    assert channel(hall, 3) == (1, 1, "confirmed")
    assert take(hall) == (2, 0b101)


@pytest.mark.parametrize("seq", [None, 1])
def test_a_confirmed_lamp_that_is_pressed_off_stays_off(hall, seq):
    hall.call("switch_set", "hall", 1, 1)
    take(hall)
    hall.call("switch_report", "hall", 0b001, seq)
    assert commands(hall) == [(1, 0b001, "confirmed")]
    hall.call("switch_report", "hall", 0b000, seq)
    assert take(hall) is None
    assert hall.call("switch_set", "hall", 2, 1) == 0b010


def test_a_press_wins_over_its_channels_intent(hall):
    hall.call("switch_set", "hall", 1, 0)
    hall.call("switch_report", "hall", 0b1)
    assert channel(hall, 1) == (1, 1, "confirmed")
    assert take(hall) is None and commands(hall) == [(1, 0, "superseded")]


@pytest.mark.parametrize("off_is_sent", [False, True])
def test_an_old_off_does_not_confirm_a_new_off_while_on_is_on_its_way(hall, off_is_sent):
    hall.call("switch_set", "hall", 1, "on")
    take(hall)
    hall.call("switch_set", "hall", 1, "off")
    if off_is_sent:
        let_pass(hall, RETRY_MS)
        assert take(hall) == (2, 0)
    hall.call("switch_report", "hall", 0)
    assert channel(hall, 1) == (0, 0, "pending")
    hall.call("switch_report", "hall", 1)
    assert channel(hall, 1) == (0, 1, "pending")
    let_pass(hall, RETRY_MS)
    assert take(hall) == (2, 0)
    hall.call("switch_report", "hall", 0)
    assert channel(hall, 1) == (0, 0, "confirmed")


def test_a_report_confirms_nothing_that_was_not_sent(hall):
    hall.call("switch_set", "hall", 1, 0)
    hall.call("switch_report", "hall", 0)
    assert channel(hall, 1) == (0, 0, "pending")
    hall.call("switch_report", "hall", 0, 1)
    assert channel(hall, 1) == (0, 0, "pending") and take(hall) == (2, 0)


def test_an_overtaken_report_is_ignored(hall):
    for number in 1, 2:
        hall.call("switch_set", "hall", number, 1)
        take(hall)
        let_pass(hall, RETRY_MS)
    assert hall.call("switch_report", "hall", 0b11, 2) == 1
    before = stored(hall)
    assert hall.call("switch_report", "hall", 0b01, 1) == 0
    assert hall.call("switch_report", "hall", 0b11, 2) == 1
    assert stored(hall) == before, "neither has anything to write"


def test_an_intent_expires_amid_traffic_on_another_channel(hall):
    hall.call("switch_set", "hall", 1, 1)
    for turn in range(3):
        assert channel(hall, 1) == (1, 0, "pending")
        hall.call("switch_set", "hall", 2, turn % 2)
        seq, mask = take(hall)
        hall.call("switch_report", "hall", mask & 0b10, seq)
        let_pass(hall, TTL_MS // 3)
    assert channel(hall, 1) == (0, 0, "expired")
    assert commands(hall)[-1][2] == "expired" and take(hall, None) is None
    assert hall.call("switch_set", "hall", 2, 1) == 0b10
    hall.call("switch_report", "hall", 0b01)
    assert channel(hall, 1) == (1, 1, "confirmed")


def test_an_unanswered_command_is_repeated_until_it_expires(hall):
    hall.call("switch_set", "hall", 1, 1)
    for _ in range(3):
        assert take(hall) == (1, 1) and take(hall) is None
        let_pass(hall, RETRY_MS)
    let_pass(hall, TTL_MS)
    assert take(hall) is None and commands(hall) == [(1, 1, "expired")]


def test_a_gap_paces_sets_and_merges_them(hall):
    hall.call("switch_config", "hall", "gap_ms", 200_000)
    hall.call("switch_set", "hall", 1, 1)
    hall.call("switch_report", "hall", take(hall)[1])
    hall.call("switch_set", "hall", 2, 1)
    hall.call("switch_set", "hall", 3, 1)
    assert take(hall) is None
    [wait_s] = hall.column("SELECT unixepoch(due_at) - unixepoch(at) FROM switch_commands "
                           "WHERE due_at IS NOT NULL")
    assert 100 < wait_s <= 200
    let_pass(hall, 200_000)
    assert take(hall) == (3, 0b111)


def test_no_mask_has_both_of_a_blinds_relays_on(hall):
    assert hall.call("switch_config", "hall", "interlock", "[[2, 1], [2, 3]]") == "[[1,2],[2,3]]"
    assert hall.call("switch_scene", '{"hall": {"1": 1, "3": 1}}') == '{"hall":5}'
    assert hall.call("switch_toggle", "hall", 2) == 0b010
    hall.call("switch_report", "hall", 0b001)
    seq, mask = take(hall)
    assert mask == 0b010
    hall.call("switch_report", "hall", 0b010, seq)
    hall.call("switch_report", "hall", 0b011, seq)
    assert hall.call("switch_set", "hall", 4, 1) == 0b1000
    before = stored(hall)
    with raises("interlock", "channels 1 and 2 of 'hall'"):
        hall.call("switch_scene", '{"hall": {"1": true, "2": true}}')
    assert stored(hall) == before
    hall.call("switch_set", "hall", 5, 1)
    with raises("interlock", "channels 4 and 5"):
        hall.call("switch_config", "hall", "interlock", "[[4, 5]]")


def test_a_device_with_no_known_state_takes_no_sets(db):
    assert db.call("switch_add", "attic", 32) == 1
    assert channel(db, 32, "attic") == (None, None, "unknown")
    with raises("unknown_state", "'attic'", "switch_report"):
        db.call("switch_toggle", "attic", 1)
    with raises("unknown_state"):
        db.rows("UPDATE switch_state SET is_on = 1")
    db.call("switch_report", "attic", 2**31 - 1)
    assert db.call("switch_toggle", "attic", 32) == 2**32 - 1
    assert db.value("SELECT bits FROM switch_commands") == "1" * 32


def test_adding_a_device_again_fills_in_only_an_unknown_state(db):
    assert [db.call("switch_add", "a", 2, mask) for mask in (None, 1, 2)] == [1, 0, 0]
    assert db.column("SELECT reported FROM switch_state") == [1, 0]
    with raises("invalid", "'a' already has 2 channels"):
        db.call("switch_add", "a", 3)


def test_seq_rises_across_removal_and_history_is_bounded(hall):
    for _ in range(100):
        hall.call("switch_toggle", "hall", 1)
    assert [seq for seq, _, _ in commands(hall)] == list(range(85, 101))
    hall.call("switch_remove", "hall")
    assert take(hall, None) is None and hall.rows("SELECT * FROM switch_state") == []
    hall.call("switch_add", "hall", 2, 0)
    hall.call("switch_set", "hall", 2, 1)
    assert take(hall) == (101, 0b10)


def test_devices_are_served_in_the_order_in_which_they_came_due(hall):
    for name in "abc":
        hall.call("switch_add", name, 1, 0)
    for name in "cabc":
        hall.call("switch_toggle", name, 1)
    assert [json.loads(hall.call("switch_next"))["device"] for _ in range(3)] == list("cab")


def test_a_clock_that_is_set_back_does_not_hold_a_command(hall):
    hall.call("switch_set", "hall", 1, 1)
    let_pass(hall, -3_600_000)
    assert take(hall, None) == (1, 1)


def test_update_gives_the_same_as_sets(hall):
    for name in "ab":
        hall.call("switch_add", name, 4, 0b0100)
        hall.call("switch_config", name, "interlock", "[[2, 3]]")
    for number in 1, 2:
        hall.call("switch_set", "a", number, "ON")
    hall.call("switch_toggle", "a", 1)
    assert hall.execute("UPDATE switch_state SET is_on = 'ON' "
                        "WHERE device = 'b' AND channel < 3").rowcount == 2
    hall.rows("UPDATE switch_state SET is_on = NOT is_on FROM (SELECT 'b' AS name) "
              "WHERE device = name AND channel = 1")
    assert commands(hall, "a") == commands(hall, "b") != []
    assert all(channel(hall, number, "a") == channel(hall, number, "b") for number in (1, 2, 3, 4))
