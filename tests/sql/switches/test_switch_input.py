"""What users type about switches, and what is stored."""

import json

import pytest
from harness import connect, raises
from switch_kit import channel, commands, stored, take

pytest_plugins = ["switch_kit"]


def test_is_on_in_every_spelling(hall):
    for on, off in [(1, 0), (1.0, 0.0), ("1", "0"), ("True", "FALSE"), (" ON ", "oFF")]:
        assert hall.call("switch_set", "hall", " 2", on) == 0b10
        assert hall.call("switch_set", "hall", 2.0, off) == 0


def test_masks_in_every_spelling(hall):
    for typed, mask in [(5, 5), (6.0, 6), (" 101 ", 101), ("0", 0), ("0b011", 3), ("0XfF", 255)]:
        hall.call("switch_report", "hall", typed)
        assert hall.value("SELECT sum(reported << channel - 1) FROM switch_state") == mask


def test_names_stay_exact(db):
    names = ["007", "7", "Hall", "hall", "a\"b'\\\n ü", "x" * 1024]
    for name in names:
        db.call("switch_add", name, 1, 0)
    scene = json.dumps({name: {"1": "on"} for name in names})
    assert json.loads(db.call("switch_scene", scene)) == dict.fromkeys(names, 1)
    assert {json.loads(db.call("switch_next"))["device"] for _ in names} == set(names)
    assert db.call("switch_toggle", 7, 1) == 0
    assert db.rows("SELECT device, is_on FROM switch_state WHERE device IN (7, 'hall') "
                   "ORDER BY 1") == [("7", 0), ("hall", 1)]


def test_a_scene_may_name_a_device_twice(hall):
    assert hall.call("switch_scene", '{"hall": {"1": 1}, "hall": {"2": 1}}') == '{"hall":3}'
    assert hall.call("switch_scene", "{}") == "{}"


def test_settings_are_read_set_and_restored(hall):
    for key, default, value in [("TTL-ms", 30000, 5), ("gap_ms", 0, 7), (" retry_ms", 1000, 9),
                                ("interlock", "[]", "[[1,8]]"), ("interlock_pause_ms", 0, 4),
                                ("per_channel", 0, 1)]:
        assert hall.call("switch_config", "hall", key, str(value)) == value
        assert hall.call("switch_config", "hall", key) == value
        assert hall.call("switch_config", "hall", key, None) == default


REFUSED = [
    ("switch_set('hal', 1, 1)", "no device 'hal'"),
    ("switch_remove('hal')", "no device 'hal'"),
    ("switch_next('hal', -1)", "no device 'hal'"),
    ("switch_report('hal', 1)", "no device 'hal'"),
    ("switch_config('hal', 'gap_ms')", "no device 'hal'"),
    ("switch_set(NULL, 1, 1)", "device cannot be NULL"),
    ("switch_add(x'ff', 1)", "UTF-8"),
    ("switch_add(hex(zeroblob(513)), 1)", "1026 bytes"),
    ("switch_add('a', 0)", "channels cannot be '0'"),
    ("switch_add('a', 33)", "from 1 to 32"),
    ("switch_add('a', 2, 4)", "has 3 bits"),
    ("switch_set('hall', 0, 1)", "channel cannot be '0' for 'hall': it must be from 1 to 8"),
    ("switch_toggle('hall', 9)", "channel cannot be '9'"),
    ("switch_toggle('hall', 4294967297)", "channel cannot be"),
    ("switch_set('hall', 1.5, 1)", "channel cannot be '1.5'"),
    ("switch_set('hall', 1, 2)", "is_on cannot be '2'"),
    ("switch_set('hall', 1, NULL)", "is_on cannot be NULL"),
    ("switch_set('hall', 1)", "switch_set(device, channel, is_on)"),
    ("switch_report('hall', 256)", "mask cannot be '256' for 'hall': it has 9 bits"),
    ("switch_report('hall', '10000001')", "'0b011'"),
    ("switch_report('hall', '011')", "'0b011'"),
    ("switch_report('hall', -1)", "mask cannot be '-1'"),
    ("switch_report('hall', '0b')", "mask cannot be '0b'"),
    ("switch_report('hall', '0b12')", "mask cannot be '0b12'"),
    ("switch_report('hall', NULL)", "mask cannot be NULL"),
    ("switch_report('hall', 1, -1)", "seq cannot be '-1'"),
    ("switch_next('hall', 'soon')", "timeout_ms cannot be 'soon'"),
    ("switch_scene(NULL)", "json cannot be NULL"),
    ("switch_scene('')", "malformed JSON"),
    ("""switch_scene('{"hall": {"1": tru}}')""", "malformed JSON at byte 19"),
    ("""switch_scene('{"hall": {"1": 1}}' || char(0) || 'x')""", "not JSON text"),
    ("""switch_scene('{"hall": [1]}')""", "wrong shape at 'hall'"),
    ("""switch_scene('{"hall": 1}')""", "wrong shape at 'hall'"),
    ("""switch_scene(replace(hex(zeroblob(99999)), '00', '{"a":'))""", "wrong shape"),
    ("""switch_scene('{"hall": {"1": 1}, "zoo": {"1": 1}}')""", "no device 'zoo'"),
    ("""switch_scene('{"hall": {"1": 1, "9": 1}}')""", "channel cannot be '9'"),
    ("""switch_scene('{"hall": {"1": null}}')""", "is_on cannot be 'null'"),
    ("""switch_scene('{"hall": {"1": 1, "01": 0}}')""", "channel 1 of 'hall' both on and off"),
    ("switch_config('hall', 'ttl', 1)", "ttl_ms, gap_ms, retry_ms, interlock,"),
    ("switch_config('hall', 'interlock_pause_ms', -1)", "from 0 to"),
    ("switch_config('hall', 'per_channel', 2)", "per_channel cannot be '2'"),
    ("switch_scene('{}', 'some')", "all-or-nothing or best-effort"),
    ("switch_scene('{', 'best-effort')", "malformed JSON"),
    ("switch_pulse('hall', 9)", "channel cannot be '9'"),
    ("switch_online('hall', 'maybe')", "is_online cannot be 'maybe'"),
    ("switch_report_channel('hall', 0, 1)", "channel cannot be '0'"),
    ("switch_report_channel('hall', 1, NULL)", "is_on cannot be NULL"),
    ("switch_report('hall', 1, 1 << 53)", "must be at most"),
    ("switch_config('hall', 'retry_ms', 0)", "from 1 to"),
    ("switch_config('hall', 'ttl_ms', 9e18)", "from 1 to"),
    ("switch_config('hall', 'interlock', '[1, 2]')", "[[1, 2], [3, 4]]"),
    ("switch_config('hall', 'interlock', '[[1, 1]]')", "two or more"),
    ("switch_config('hall', 'interlock', '[[1, 9]]')", "channel cannot be '9'"),
]


def test_bad_input_is_named_and_changes_nothing(hall):
    before = stored(hall)
    for begin in "", "BEGIN":
        hall.rows(begin)
        for call, message in REFUSED:
            if begin and call.startswith("switch_next"):
                continue
            with raises("invalid", message):
                hall.rows(f"SELECT {call}")
            assert stored(hall) == before and hall.in_transaction == bool(begin), call
    with raises("limit", "64"):
        hall.call("switch_config", "hall", "interlock", json.dumps([[1, 2]] * 65))


@pytest.mark.parametrize("sql, message", [
    ("UPDATE switch_state SET is_on = iif(channel < 5, 1, 'dim')", "is_on cannot be 'dim'"),
    ("UPDATE switch_state SET reported = 1", "only is_on"),
    ("UPDATE switch_state SET status = 'expired'", "only is_on"),
    ("UPDATE switch_state SET is_on = 1, status = 'expired'", "only is_on"),
    ("UPDATE switch_state SET is_on = 1, channel = 2", "only is_on"),
    ("UPDATE switch_state SET is_on = 1, device = 'attic'", "only is_on"),
    ("UPDATE switch_state SET is_on = 1, online = 0", "only is_on"),
    ("DELETE FROM switch_state", "switch_remove"),
    ("INSERT INTO switch_state(device) VALUES ('attic')", "switch_add"),
])
def test_a_bad_write_to_switch_state_changes_nothing(hall, sql, message):
    before = stored(hall)
    hall.rows("BEGIN")
    with raises("invalid", message):
        hall.rows(sql)
    assert stored(hall) == before


def test_only_adding_a_device_makes_the_tables(db):
    assert db.rows("SELECT * FROM switch_state, switch_commands") == []
    assert db.call("switch_next") is None
    with raises("invalid", "no device"):
        db.call("switch_set", "hall", 1, 1)
    assert db.rows("SELECT * FROM sqlite_schema") == []
    drop = "DROP TABLE lockgraph_switch_format; DROP TABLE lockgraph_switch_devices"
    for undo in "ROLLBACK", drop:
        db.executescript(f"BEGIN; SELECT switch_add('hall', 1); {undo}")
        assert db.rows("SELECT * FROM switch_state") == []
    db.commit()
    assert db.column("SELECT switch_add(value, 2, 0) FROM json_each('[1, 2]')") == [1, 1]
    assert db.value("SELECT last_insert_rowid()") == 0


def test_a_dump_carries_everything(hall):
    hall.call("switch_set", "hall", 1, 1)
    copy = connect(":memory:")
    copy.rows("PRAGMA encoding = 'UTF-16be'")
    copy.executescript("\n".join(hall.iterdump()))
    assert channel(copy, 1) == (1, 0, "pending") and take(copy) == (1, 1)
    copy.close()


def test_version_1_is_read_as_the_manual_defines_it(hall):
    progress = bytes([
        7, 5, 5,  1, 3,  0b100,  1, 0b1010,
        1,  2, 1, 7, 0x80, 0x80, 0x80, 0x80, 0x80, 1,
        2,  5, 0, 2, 0xCF, 0x0F, 0,  7, 0b10, 1, 0, 1, 3,
        6, 0b10000, 0b01111, 9])
    hall.rows("UPDATE lockgraph_switch_devices SET last_seq = 7, progress = ?", progress)
    assert commands(hall) == [(5, 0, "confirmed"), (7, 0b10, "sent")]
    assert channel(hall, 2) == (1, 0, "pending") and channel(hall, 3) == (0, 0, "expired")
    assert hall.call("switch_config", "hall", "interlock") == "[[2,4]]"
    assert hall.call("switch_report", "hall", 0, 4) == 0
    assert hall.call("switch_report", "hall", 0b10, 7) == 1
    assert channel(hall, 2) == (1, 1, "confirmed")


def test_version_2_is_read_as_the_manual_defines_it(hall):
    progress = bytes([
        7, 5, 5,  1, 3,  0,  1, 0b11,  0,  1,  7, 0b100, 1, 0, 1, 3,  0,
        1, 1, 0xC0, 0x84, 0x3D,  0b1000, 0, 0b10000, 0,  1, 1, 0,  0, 0b100])
    hall.rows("UPDATE lockgraph_switch_devices SET last_seq = 7, progress = ?", progress)
    assert hall.rows("SELECT status, online FROM switch_state WHERE channel = 4") == [
        ("unknown", 0)]
    assert hall.call("switch_config", "hall", "per_channel") == 1
    assert hall.call("switch_config", "hall", "interlock_pause_ms") == 1_000_000
    hall.call("switch_report_channel", "hall", 3, 1)
    assert commands(hall) == [(7, 0b100, "confirmed")]


def test_a_later_version_is_left_alone(hall):
    hall.rows("UPDATE lockgraph_switch_format SET version = 3")
    before = stored(hall)
    for sql in ("SELECT switch_set('hall', 1, 1)", "SELECT switch_add('a', 1)",
                "SELECT switch_next()", "SELECT * FROM switch_state"):
        with raises("io", "version 3"):
            hall.rows(sql)
    assert stored(hall) == before


@pytest.mark.parametrize("damage", ["channels = 33", "reported = 256", "ttl_ms = 'x'",
                                    "saved_us = -1", "progress = x''", "progress = x'ff'"])
def test_a_damaged_row_is_named(hall, damage):
    hall.rows(f"UPDATE lockgraph_switch_devices SET {damage}")
    with raises("io", "'hall'", "damaged"):
        hall.call("switch_set", "hall", 1, 1)
    hall.rows("DELETE FROM lockgraph_switch_devices")
    assert hall.call("switch_add", "hall", 8, 0) == 1


def test_a_trigger_on_the_stored_rows_cannot_reenter(hall):
    hall.rows("CREATE TRIGGER again AFTER UPDATE ON lockgraph_switch_devices "
              "BEGIN UPDATE switch_state SET is_on = 0; END")
    with raises("io", "trigger"):
        hall.call("switch_set", "hall", 1, 1)
    assert commands(hall) == [] and not hall.in_transaction
