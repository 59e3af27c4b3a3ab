"""What a hub sends to the bridge, and is told."""

import json
import os
import re
import subprocess

import pytest
from cluster_kit import PROGRAM
from harness import DIE_WITH_PARENT, EXTENSION, PATIENCE_S, ROOT, wait_until
from relays import Panel, Tasmota

pytest_plugins = ["bridge_kit"]


def announced(hub):
    hub.wait_for("lockgraph/status", "online")
    return {topic: json.loads(payload) for topic, payload in hub.heard
            if topic.startswith("homeassistant/") and payload}


def test_three_requests_at_once_do_not_undo_each_other(home):
    panel, hubs = home.join(Panel), [home.join() for _ in range(3)]
    home.serve(panel)
    for word, mask in [("ON", 0b111), ("off", 0)] * 5:
        for lamp, hub in enumerate(hubs, 1):
            hub.publish(f"lockgraph/hall/{lamp}/set", word)
        home.wait_for(mask)
    hubs[0].wait_for("lockgraph/hall/2/state", "OFF")
    hubs[0].flush()
    lamp = [mask >> 1 & 1 for mask in panel.masks]
    assert sum(before != after for before, after in zip(lamp, lamp[1:])) == 10


@pytest.mark.parametrize("name", ["hall", 'a/+/# "ü"\n_%'])
def test_a_hub_can_work_from_the_announcements_alone(home, name):
    hub, relay = home.join(), home.join(Tasmota, channels=2, momentary=[2])
    bridge = home.start_bridge({name: {**relay.entry, "momentary": [2]}})
    (switch_topic, switch), (button_topic, button) = announced(hub).items()
    assert re.fullmatch(r"homeassistant/switch/[\w-]+/[\w-]+/config", switch_topic, re.ASCII)
    assert button_topic.startswith("homeassistant/button/") and switch["device"]["name"] == name
    assert switch["unique_id"] != button["unique_id"] and switch["availability_mode"] == "all"
    for source in switch["availability"]:
        hub.wait_for(source["topic"], "online")
    hub.publish(switch["command_topic"], "ON")
    hub.wait_for(switch["state_topic"], "ON")
    hub.publish(switch["command_topic"], "TOGGLE")
    hub.wait_for(switch["state_topic"], "OFF")
    for count, payload in enumerate([button["payload_press"], "ON"], 1):
        hub.publish(button["command_topic"], payload)
        wait_until(lambda: relay.orders.count((2, True)) == count)
    assert [json.loads(text)["result"] for text in hub.all_on("lockgraph/result")[:3]] == [1, 0, 1]

    relay.unplug()
    hub.wait_for(switch["availability"][1]["topic"], "offline")
    hub.publish("lockgraph/status", "offline", retain=True)
    wait_until(lambda: hub.all_on("lockgraph/status")[-2:] == ["offline", "online"])
    bridge.kill()
    hub.wait_for(switch["availability"][0]["topic"], "offline")


def test_scenes_and_refusals_are_answered(home):
    hub = home.join()
    devices = {"hall": home.join(Tasmota).entry}
    home.start_bridge(devices, "--prefix", "up/stairs/", "--no-discovery")
    home.wait_for(0)
    scene = {"hall": {"1": True, "3": True}, "zoo": {"1": True}}
    requests = [("scene", scene), ("hall/4/set", "ON"), ("hall/1/set", "dim"), ("zoo/1/set", "ON"),
                ("scene", "{"), ("scene/best-effort", scene)]
    for topic, payload in requests:
        hub.publish(f"up/stairs/{topic}", payload)
    hub.wait_for("up/stairs/hall/3/state", "ON")
    *refusals, answer = map(json.loads, hub.all_on("up/stairs/result"))
    assert [(each["topic"], each["error"]) for each in refusals] == [
        (f"up/stairs/{topic}", "invalid") for topic, _ in requests[:-1]]
    assert answer["result"]["hall"] == 0b101 and answer["result"]["zoo"]["error"] == "invalid"
    assert hub.all_on("up/stairs/counts")[-1] == '{"malformed":0,"refused":5}'
    assert not any(topic.startswith(("homeassistant", "lockgraph")) for topic, _ in hub.heard)


def test_the_example_plays_the_race_and_its_cure(tmp_path):
    shown = subprocess.run([*DIE_WITH_PARENT, ROOT / "sql/switches.sh", PROGRAM, EXTENSION],
                           env={**os.environ, "TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE,
                           encoding="utf-8", timeout=2 * PATIENCE_S, check=True).stdout
    assert re.findall(r"it ends with (\d+)", shown) == ["100", "111"]
    assert list(tmp_path.iterdir()) == []
