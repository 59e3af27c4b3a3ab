"""Simulated devices, which speak as their makers' manuals say."""

import json
import threading

from bridge_kit import Client


class Relay(Client):
    """`orders` has each (channel, is_on) that it was told, and `masks` each state it has had."""

    def __init__(self, broker, topic="hall", channels=3, mask=0, momentary=(), mute=False):
        self.topic, self.channels, self.mask = topic, channels, mask
        self.momentary, self.mute = momentary, mute
        self.orders, self.masks = [], [mask]
        self.guard = threading.RLock()
        self.entry = {"kind": self.kind, "topic": topic, "channels": channels}
        self.filters = [text.format(topic) for text in self.filters]
        self.will = (self.will[0].format(topic), *self.will[1:])
        super().__init__(broker)

    def is_on(self, channel):
        return bool(self.mask >> channel - 1 & 1)

    def drive(self, channel, is_on):
        self.mask = self.mask & ~(1 << channel - 1) | is_on << channel - 1
        self.masks.append(self.mask)

    def obey(self, channel, is_on):
        self.orders.append((channel, is_on))
        self.drive(channel, is_on)

    def press(self, channel):
        with self.guard:
            self.drive(channel, not self.is_on(channel))
            self.notify(channel)

    def say(self, topic, payload):
        if not self.mute:
            self.publish(topic, payload)

    def answer(self, topic, payload):
        with self.guard:
            self.take(topic, payload)
            for channel in self.momentary:
                if self.is_on(channel):
                    self.press(channel)


class Tasmota(Relay):
    kind = "tasmota"
    filters = ["cmnd/{}/#"]
    will = ("tele/{}/LWT", "Online", "Offline")

    def take(self, topic, payload):
        channel = int(topic.lower().rpartition("/power")[2])
        if payload:
            self.obey(channel, {"ON": True, "OFF": False}[payload])
        self.notify(channel)

    def notify(self, channel):
        key = f"POWER{channel}" if self.channels > 1 else "POWER"
        word = "ON" if self.is_on(channel) else "OFF"
        self.say(f"stat/{self.topic}/RESULT", {key: word})
        self.say(f"stat/{self.topic}/{key}", word)


class Zigbee2mqtt(Relay):
    kind = "zigbee2mqtt"
    filters = ["zigbee2mqtt/{}/set", "zigbee2mqtt/{}/get"]
    will = ("zigbee2mqtt/{}/availability", '{"state":"online"}', '{"state":"offline"}')

    def keys(self):
        return [f"state_l{n + 1}" for n in range(self.channels)] if self.channels > 1 else ["state"]

    def take(self, topic, payload):
        for key, word in json.loads(payload).items():
            channel = self.keys().index(key) + 1
            if topic.endswith("/set"):
                self.obey(channel, {"ON": True, "OFF": False}[word])
            self.notify(channel)

    def notify(self, _channel):
        states = {key: "ON" if self.is_on(n) else "OFF" for n, key in enumerate(self.keys(), 1)}
        self.say(f"zigbee2mqtt/{self.topic}", {"linkquality": 120, **states})


class Shelly(Relay):
    kind = "shelly"
    filters = ["{}/rpc"]
    will = ("{}/online", "true", "false")

    def take(self, _topic, payload):
        call = json.loads(payload)
        channel = call["params"]["id"] + 1
        was_on = self.is_on(channel)
        result = {"id": channel - 1, "source": "init", "output": was_on}
        if call["method"] != "Switch.GetStatus":
            assert call["method"] == "Switch.Set"
            self.obey(channel, call["params"]["on"] is True)
            result = {"was_on": was_on}
        self.say(f"{call['src']}/rpc", {"id": call["id"], "dst": call["src"], "result": result})
        if self.is_on(channel) != was_on:
            self.notify(channel)

    def notify(self, channel):
        for change in {"output": self.is_on(channel)}, {"apower": 8.9}:
            self.say(f"{self.topic}/events/rpc", {"method": "NotifyStatus", "params": {
                "ts": 1.5, f"switch:{channel - 1}": {"id": channel - 1, **change}}})


class Panel(Relay):
    kind = "mask"
    filters = ["{}/set", "{}/get"]
    will = ("{}/online", "online", "offline")

    def take(self, topic, payload):
        if topic.endswith("/set"):
            self.take_mask(int(payload))
        self.notify(None)

    def take_mask(self, mask):
        self.orders += [(n + 1, bool(mask >> n & 1)) for n in range(self.channels)]
        self.mask = mask
        self.masks.append(mask)

    def notify(self, _channel):
        self.say(f"{self.topic}/state", str(self.mask))


class PanelWithSeq(Panel):
    seq = 5000

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.entry["seq"] = True

    def take(self, topic, payload):
        command = json.loads(payload) if topic.endswith("/set") else {"seq": 0}
        if command["seq"] > self.seq:
            self.seq = command["seq"]
            self.take_mask(command["mask"])
        self.notify(None)

    def notify(self, _channel):
        self.say(f"{self.topic}/state", {"mask": self.mask, "seq": self.seq})


BY_CHANNEL = [Tasmota, Zigbee2mqtt, Shelly]
KINDS = [*BY_CHANNEL, Panel, PanelWithSeq]
