"""Each kind of device, behind a real broker and a real bridge."""

import json
import time

import pytest
from harness import wait_until
from relays import BY_CHANNEL, KINDS, Panel, Shelly, Tasmota, Zigbee2mqtt

pytest_plugins = ["bridge_kit"]

NO_RETRY_MS = 1_000_000


@pytest.mark.parametrize("kind", KINDS)
def test_sets_presses_and_a_power_cut(home, kind):
    relay = home.join(kind, mask=0b100)
    home.serve(relay, retry_ms=NO_RETRY_MS)
    home.db.call("switch_scene", '{"hall": {"1": true, "2": false}}')
    home.wait_for(0b101)
    relay.press(2)
    home.wait_for(0b111)

    relay.unplug()
    home.wait_until_offline()
    relay.mask = 0
    home.db.call("switch_set", "hall", 2, "on")
    relay.connect()
    home.wait_for(0b010)
    assert relay.masks[-1] == 0b010

    latecomer = home.join()
    latecomer.flush()
    assert {topic for topic in latecomer.retained
            if not topic.startswith(("lockgraph/", "homeassistant/"))} == {relay.will[0]}


@pytest.mark.parametrize("kind", BY_CHANNEL)
def test_a_press_that_was_never_reported_is_not_overwritten(home, kind):
    relay = home.join(kind)
    home.serve(relay, retry_ms=NO_RETRY_MS)
    relay.drive(3, True)
    home.db.call("switch_set", "hall", 1, "on")
    wait_until(lambda: home.state() in (0b001, 0b101))
    assert relay.orders == [(1, True)] and relay.mask == 0b101


@pytest.mark.parametrize("kind", KINDS)
def test_a_pulse_goes_out_once_though_nothing_answers_it(home, kind):
    relay = home.join(kind, channels=2, momentary=[1])
    home.serve(relay, retry_ms=5)
    relay.mute = True
    home.db.rows("SELECT switch_pulse('hall', 1), switch_set('hall', 2, 1)")
    wait_until(lambda: relay.orders.count((2, True)) >= 2 or relay.heard[8:])
    relay.mute = False
    home.wait_for(0b10)
    assert relay.orders.count((1, True)) == 1


@pytest.mark.parametrize("kind", [Tasmota, Panel])
def test_a_blind_rests_before_it_reverses(home, kind):
    relay = home.join(kind, channels=2, mask=0b01)
    home.serve(relay, interlock=[[1, 2]], interlock_pause_ms=200)
    began = time.monotonic()
    home.db.call("switch_set", "hall", 2, "on")
    home.wait_for(0b10)
    assert time.monotonic() - began >= 0.2 and list(dict.fromkeys(relay.masks)) == [0b01, 0, 0b10]


def test_lone_relays_and_one_that_says_nothing_until_it_is_operated(home):
    relays = {kind.kind: home.join(kind, kind.kind, channels=1) for kind in (Tasmota, Zigbee2mqtt)}
    relays["mute"] = home.join(Shelly, "mute", channels=2, mute=True)
    bridge = home.start_bridge({name: relay.entry for name, relay in relays.items()})
    home.db.call("switch_scene", json.dumps(dict.fromkeys(relays, {"1": True})))
    bridge.wait_for("'mute' has not given the state")
    for name, relay in relays.items():
        wait_until(lambda: relay.mask == 1)
        relay.mute = False
    home.wait_for(1, "tasmota")
    home.wait_for(1, "zigbee2mqtt")


def test_topics_of_ones_own(home):
    world = home.join()
    home.start_bridge({
        "a": {"kind": "tasmota", "topic": "t", "channels": 1, "full_topic": "up/%topic%/%prefix%/"},
        "b": {"kind": "zigbee2mqtt", "topic": "Küche/Decke 1", "channels": 2, "base_topic": "z",
              "endpoints": ["left", "right"]},
        "c": {"kind": "mask", "channels": 4, "command_topic": "in", "state_topic": "out"},
        "d": {"kind": "shelly", "topic": "s/1", "channels": 1}})
    world.wait_for("up/t/cmnd/Power1", "")
    world.wait_for("z/Küche/Decke 1/get", '{"state_left":"","state_right":""}')
    world.wait_for("lockgraph/status", "online")
    world.publish("up/t/tele/STATE", {"Uptime": "0T00:05:00", "POWER": "ON"})
    world.publish("z/Küche/Decke 1", {"state_left": "OFF", "state_right": "ON"})
    world.publish("out", "0b1010")
    world.publish("s/1/status/switch:0", {"id": 0, "output": True})
    for name, mask in zip("abcd", [1, 0b10, 0b1010, 1]):
        home.wait_for(mask, name)
    home.db.call("switch_scene", '{"b": {"1": true, "2": false}, "c": {"1": true}}')
    world.wait_for("z/Küche/Decke 1/set", '{"state_right":"OFF","state_left":"ON"}')
    world.wait_for("in", "11")


def test_zigbee_devices_are_offline_while_zigbee2mqtt_is(home):
    relay = home.join(Zigbee2mqtt)
    home.serve(relay)
    relay.publish("zigbee2mqtt/bridge/state", "offline", retain=True)
    home.wait_until_offline()
    relay.publish("zigbee2mqtt/hall/availability", "online")
    relay.press(1)
    wait_until(lambda: home.db.value("SELECT sum(reported) FROM switch_state"))
    assert home.state() is None
    relay.publish("zigbee2mqtt/bridge/state", {"state": "online"}, retain=True)
    home.wait_for(0b001)


@pytest.mark.parametrize("kind, topic, old", [(Tasmota, "stat/hall/POWER1", "ON"),
                                              (Panel, "hall/state", "1")])
def test_a_retained_report_confirms_nothing_and_a_retained_request_is_refused(
        home, kind, topic, old):
    relay = home.join(kind, channels=1)
    relay.publish(topic, old, retain=True)
    relay.publish("lockgraph/hall/1/set", "OFF", retain=True)
    relay.flush()
    home.db.rows("SELECT switch_add('hall', 1, 0), switch_set('hall', 1, 1), switch_next()")
    home.start_bridge({"hall": relay.entry}).wait_for("retained request")
    home.wait_for(1)
    assert set(relay.orders) == {(1, True)}


MALFORMED = [
    ("stat/a/RESULT", '{"POWER1": "ON"'), ("stat/a/RESULT", '{"POWER1": "ON", "POWER2": "dim"}'),
    ("stat/a/POWER1", b"\xff\x1b[2J"), ("tele/a/STATE", '{"POWER1": ["ON"]}'), ("tele/a/LWT", "?"),
    ("stat/a/RESULT", '{"POWER1": "ON"}\0x'), ("zigbee2mqtt/b", "ON"),
    ("zigbee2mqtt/b", '{"state_l1": ' + "[" * 100_000 + "]" * 100_000 + "}"),
    ("zigbee2mqtt/b", '{"state_l1": "ON"}' + " " * 2**20),
    ("c/events/rpc", '{"params": {"switch:0": {"output": 7}}}'),
    ("lockgraph/shelly/c/rpc", '{"id": 3, "error": {"code": -105, "message": "no such id"}}'),
    ("lockgraph/shelly/c/rpc", '{"id": 99, "result": {}}'), ("c/status/switch:0", '{"output": 1}'),
    ("d/state", "8"), ("d/state", "-1"), ("d/state", '{"seq": 1}'),
    ("d/state", '{"mask": 1, "seq": "x"}'), ("d/state", '{"mask": 1, "seq": -1}')]


def test_a_malformed_payload_is_counted_and_changes_nothing(home):
    world = home.join()
    relays = {name: home.join(kind, name) for name, kind in zip("abcd", [*BY_CHANNEL, KINDS[-1]])}
    bridge = home.start_bridge({name: relay.entry for name, relay in relays.items()})
    for name in relays:
        home.wait_for(0, name)
    before = home.db.rows("SELECT * FROM lockgraph_switch_devices")
    world.publish("stat/a/RESULT", {"Dimmer": 40})
    for topic, payload in MALFORMED:
        world.publish(topic, payload)
    world.wait_for("lockgraph/counts", f'{{"malformed":{len(MALFORMED)},"refused":0}}')
    assert home.db.rows("SELECT * FROM lockgraph_switch_devices") == before
    assert "'dim' is neither on nor off" in bridge.log() and "\x1b" not in bridge.log()


def test_the_commands_of_another_gateways_devices_are_left_to_it(home):
    home.db.rows("SELECT switch_add('other', 1, 0), switch_pulse('other', 1)")
    home.serve(home.join(Tasmota))
    home.db.call("switch_set", "hall", 1, 1)
    home.wait_for(1)
    assert json.loads(home.db.call("switch_next"))["device"] == "other"
