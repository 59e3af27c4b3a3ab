"""The devices file and the options, as people write them. No broker is ever reached."""

import json
import re
import socket

import pytest
from cluster_kit import refused
from harness import ROOT

pytest_plugins = ["bridge_kit"]

HALL = {"kind": "tasmota", "topic": "hall", "channels": 3}
PANEL = {"kind": "mask", "channels": 3}


@pytest.fixture
def closed_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"mqtt://127.0.0.1:{unheard.getsockname()[1]}"


def hall(base=HALL, **changes):
    return json.dumps({"porch": {**HALL, "topic": "porch"}, "hall": {**base, **changes}})


MISTAKES = [
    ('{"hall": {"kind": "mask",\n  "topic": hall}}', "line 2, column 12"),
    ("", "line 1, column 1"), ("{}", "names no device"), ("[{}]", "must be an object"),
    (hall().encode("utf-16"), "save it as UTF-8"), (b'{"K\xfcche": {}}', "UTF-8"),
    ('{"hall": {}, "hall": {}}', "device 'hall' is given twice"),
    ('{"hall": {"kind": 1, "kind": 2}}', "device 'hall': 'kind' is given twice"),
    ('{"hall": ' + "[" * 100_000, "device 'hall': it is nested too deeply"),
    ('{"hall": "tasmota"}', "device 'hall': it must be an object"),
    (json.dumps({"": HALL}), "device '': device cannot be"),
    (hall(kind="sonoff"), "device 'hall': kind cannot be 'sonoff': it must be tasmota,"),
    (hall(channels=33), "device 'hall': channels cannot be '33'"),
    (hall(topic=None), "device 'hall': topic is missing"),
    (hall(Topic="x"), "device 'hall': topic is given twice"),
    (hall(topic="a/#"), "no wildcard"), (hall(topic="hall "), "with a space"),
    (hall(topic="a\tb"), "control character"), (hall(topic=["a"]), "must be text"),
    (hall(topic="porch"), "device 'hall': 'porch' has the topic 'stat/porch/RESULT' too"),
    (hall(full_topic="%prefix%/%hostname%"), "no other token"),
    (hall(endpoints=["l1"]), "device 'hall': there is no key 'endpoints'"),
    (hall(kind="zigbee2mqtt", endpoints=["a", "b", "a"]), "3 different names"),
    (hall(momentary=[4]), "momentary channel cannot be '4'"), (hall(momentary=1), "be a list"),
    (hall(retry_ms="soon"), "device 'hall': retry_ms: value cannot be 'soon'"),
    (hall(interlock=[[1, 4]]), "device 'hall': interlock: channel cannot be '4'"),
    (hall(PANEL, command_topic="a"), "needs a topic"),
    (hall(PANEL, command_topic="a", state_topic="a"), "differ from command_topic"),
    (hall(PANEL, topic="a", seq=7), "seq cannot be '7'")]


def test_a_mistake_is_named_with_its_place_and_changes_nothing(bare_home, closed_url):
    for text, message in MISTAKES:
        bare_home.devices_file.write_bytes(text if isinstance(text, bytes) else text.encode())
        error = refused(bare_home.command(closed_url), 64)
        assert "devices.json" in error and message in error, text
    bare_home.db.call("switch_add", "hall", 2)
    bare_home.devices_file.write_text(hall())
    assert "'hall' already has 2 channels" in refused(bare_home.command(closed_url), 64)
    assert bare_home.db.column("SELECT DISTINCT device FROM switch_state") == ["hall"]


def test_a_file_as_windows_saves_it_with_comments_and_loose_spelling(bare_home, closed_url):
    bare_home.devices_file.write_bytes(
        '\ufeff// upstairs\r\n{"Küche": {"Kind": " Tasmota", "topic": 7, "channels": "2",\r\n'
        '"gap-ms": 50.0, "interlock": [["1", 2]], "ttl_ms": null}}\r\n'.encode())
    bare_home.start_bridge(url=closed_url, until="cannot connect")
    assert [bare_home.db.call("switch_config", "Küche", key) for key in
            ("gap_ms", "interlock", "ttl_ms", "per_channel")] == [50, "[[1,2]]", 30000, 1]


def test_the_manuals_example(bare_home, closed_url):
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/bridge.md").read_text(), re.DOTALL)[1]
    bare_home.start_bridge(json.loads(example), url=closed_url, until="serving 4 devices")


def test_a_broken_url_is_refused_and_not_shown(bare_home, closed_url):
    bare_home.devices_file.write_text(hall())
    for url in ["mqtt://me:s3cret", "mqtt://me:s3cret@", "ws://me:s3cret@127.0.0.1", "mqtt://:1",
                "mqtt://127.0.0.1:65536", "mqtt://127.0.0.1/s3cret"]:
        error = refused(bare_home.command(url), 64)
        assert "--mqtt takes a URL" in error and "s3cret" not in error
    assert "wildcard" in refused(bare_home.command(closed_url, "--prefix", "+"), 64)
    assert "needs a user" in refused(
        bare_home.command(closed_url, "--password-file", bare_home.devices_file), 64)
