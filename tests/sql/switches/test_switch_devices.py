"""What real relays do: restart, go offline, report one channel, pulse, and drive motors."""

import json

import pytest
from harness import raises
from switch_kit import RETRY_MS, TTL_MS, channel, commands, let_pass, stored, take

pytest_plugins = ["switch_kit"]


def command(db, device="hall"):
    return json.loads(db.call("switch_next", device) or "null")


def obey(db):
    seq, mask = take(db)
    db.call("switch_report", "hall", mask, seq)
    return mask


def test_a_restarted_panel_is_believed_and_keeps_what_is_still_asked(hall):
    hall.call("switch_scene", '{"hall": {"1": 1, "2": 1}}')
    obey(hall)
    hall.call("switch_set", "hall", 2, 1)
    assert hall.call("switch_report", "hall", 0, 0) == 1
    assert channel(hall, 1) == (0, 0, "confirmed") and channel(hall, 2) == (1, 0, "pending")
    assert obey(hall) == 0b10 and channel(hall, 2) == (1, 1, "confirmed")


def test_commands_are_numbered_on_from_a_panel_that_is_ahead(hall):
    hall.call("switch_set", "hall", 2, 1)
    assert take(hall) == (1, 0b10)
    assert hall.call("switch_report", "hall", 0b01, 500) == 1
    assert take(hall) == (501, 0b11)


@pytest.mark.parametrize("in_flight", [False, True])
def test_a_late_echo_turns_no_lamp_off(hall, in_flight):
    hall.call("switch_set", "hall", 1, 1)
    take(hall)
    let_pass(hall, RETRY_MS)
    hall.call("switch_report", "hall", take(hall)[1])
    hall.call("switch_set", "hall", 2, 1)
    hall.call("switch_report", "hall", take(hall)[1])
    if in_flight:
        hall.call("switch_set", "hall", 3, 1)
        take(hall)
    hall.call("switch_report", "hall", 0b001)
    assert hall.call("switch_set", "hall", 3, 1) == 0b111
    let_pass(hall, RETRY_MS)
    hall.call("switch_report", "hall", take(hall)[1])
    assert channel(hall, 2) == (1, 1, "confirmed")


def test_nothing_goes_to_a_device_that_is_offline(hall):
    hall.call("switch_set", "hall", 1, 1)
    take(hall)
    assert hall.call("switch_online", "hall", "no") == 1
    hall.call("switch_set", "hall", 2, 1)
    let_pass(hall, RETRY_MS)
    assert take(hall) is None and take(hall, None) is None
    assert hall.column("SELECT DISTINCT online FROM switch_state") == [0]
    hall.call("switch_online", "hall", True)
    assert take(hall, None) == (2, 0b11)


def test_coming_online_forgets_the_command_in_flight_and_the_seq(hall):
    for number in 1, 2:
        hall.call("switch_set", "hall", number, 1)
        obey(hall)
    hall.call("switch_set", "hall", 3, 1)
    take(hall)
    hall.call("switch_online", "hall", 1)
    assert hall.call("switch_report", "hall", 0b001, 1) == 1
    assert take(hall)[1] == 0b101


def test_what_changed_during_an_outage_overrides_no_intent(hall):
    hall.call("switch_report", "hall", 0b11)
    hall.call("switch_online", "hall", 0)
    hall.call("switch_set", "hall", 1, 1)
    hall.call("switch_online", "hall", 1)
    hall.call("switch_report", "hall", 0)
    assert take(hall)[1] == 0b01


@pytest.mark.parametrize("per_channel", [0, 1])
def test_reports_of_single_channels_answer_a_command_together(hall, per_channel):
    hall.call("switch_config", "hall", "per_channel", per_channel)
    hall.call("switch_report_channel", "hall", 8, "ON")
    hall.call("switch_scene", '{"hall": {"1": 1, "2": 1}}')
    assert command(hall) == {"device": "hall", "seq": 1, "mask": 0b10000011, "changed": 0b11}
    hall.call("switch_report_channel", "hall", 1, 1)
    hall.call("switch_set", "hall", 3, 1)
    assert [channel(hall, number)[2] for number in (1, 2)] == ["confirmed", "pending"]
    assert take(hall) is None
    hall.call("switch_report_channel", "hall", 2, 1)
    assert commands(hall)[0][2] == "confirmed" and command(hall)["changed"] == 0b100


@pytest.mark.parametrize("per_channel, again", [(0, (2, 0b11)), (1, None)])
def test_only_a_whole_mask_has_to_put_a_press_back(hall, per_channel, again):
    hall.call("switch_config", "hall", "per_channel", per_channel)
    hall.call("switch_set", "hall", 1, 1)
    take(hall)
    hall.call("switch_report_channel", "hall", 2, 1)
    hall.call("switch_report_channel", "hall", 1, 1)
    assert take(hall) == again


def test_a_state_becomes_known_one_channel_at_a_time(hall):
    hall.call("switch_add", "porch", 3)
    hall.call("switch_report_channel", "porch", 2, 1)
    assert hall.rows("SELECT is_on, reported, status FROM switch_state WHERE device = 'porch'") == [
        (None, None, "unknown"), (1, 1, "confirmed"), (None, None, "unknown")]
    with raises("unknown_state"):
        hall.call("switch_set", "porch", 1, 1)
    hall.call("switch_config", "porch", "per_channel", "on")
    with raises("unknown_state", "channel 1"):
        hall.call("switch_toggle", "porch", 1)
    hall.call("switch_set", "porch", 1, 1)
    assert command(hall, "porch")["changed"] == 0b001


def test_a_scene_of_every_channel_needs_no_report(hall):
    hall.call("switch_add", "porch", 2)
    assert hall.call("switch_scene", '{"porch": {"1": true, "2": false}}') == '{"porch":1}'
    assert channel(hall, 2, "porch") == (0, None, "pending")
    assert command(hall, "porch") == {"device": "porch", "seq": 1, "mask": 1, "changed": 3}
    hall.call("switch_report", "porch", 1)
    assert channel(hall, 2, "porch") == (0, 0, "confirmed")


def test_a_channel_is_never_guessed_once_its_intent_has_run_out(hall):
    hall.call("switch_add", "porch", 2)
    hall.call("switch_scene", '{"porch": {"1": true, "2": true}}')
    let_pass(hall, 20_000)
    hall.call("switch_set", "porch", 1, 0)
    let_pass(hall, 20_000)
    assert take(hall, "porch") is None and channel(hall, 2, "porch") == (None, None, "expired")


@pytest.mark.parametrize("answer", [None, 0, 1])
def test_a_pulse_goes_out_once(hall, answer):
    assert [hall.call("switch_pulse", "hall", 1) for _ in range(2)] == [1, 0]
    hall.call("switch_set", "hall", 2, 1)
    assert command(hall) == {"device": "hall", "seq": 2, "mask": 3, "changed": 3, "pulse": 1}
    if answer is not None:
        hall.call("switch_report", "hall", answer, 2)
    for _ in range(3):
        let_pass(hall, RETRY_MS)
        assert take(hall)[1] == 0b10
        hall.call("switch_online", "hall", 1)
    assert hall.call("switch_pulse", "hall", 1) == 1 and take(hall)[1] == 0b11


def test_a_pulse_that_could_not_go_out_in_time_never_does(hall):
    hall.call("switch_online", "hall", 0)
    hall.call("switch_pulse", "hall", 1)
    let_pass(hall, TTL_MS)
    hall.call("switch_online", "hall", 1)
    assert take(hall) is None and channel(hall, 1) == (0, 0, "expired")


def test_a_sleeping_sender_gets_the_other_motor_after_the_pause(hall):
    hall.call("switch_config", "hall", "interlock", "[[1, 2]]")
    hall.call("switch_config", "hall", "interlock_pause_ms", RETRY_MS)
    hall.call("switch_set", "hall", 1, 1)
    assert obey(hall) == 0b01
    hall.call("switch_set", "hall", 2, 1)
    assert obey(hall) == 0 and take(hall) is None and channel(hall, 2) == (1, 0, "pending")
    let_pass(hall, RETRY_MS - 50)
    assert take(hall, None, 30_000)[1] == 0b10


def test_a_best_effort_scene_names_what_it_left_out(hall):
    hall.call("switch_add", "mute", 2)
    hall.call("switch_add", "blind", 2, 0)
    hall.call("switch_config", "blind", "interlock", "[[1, 2]]")
    scene = json.dumps({"hall": {"1": 1}, "mute": {"1": 1}, "blind": {"1": 1, "2": 1},
                        'z"oo': {"1": 1}})
    before = stored(hall)
    with raises("interlock"):
        hall.call("switch_scene", scene, "all-or-nothing")
    result = json.loads(hall.call("switch_scene", scene, "Best-Effort"))
    assert result.pop("hall") == 1 and "no device" in result['z"oo']["message"]
    assert {name: left["error"] for name, left in result.items()} == {
        "mute": "unknown_state", "blind": "interlock", 'z"oo': "invalid"}
    assert take(hall) == (1, 1) and stored(hall)[1:] == before[1:]
