"""A real Mosquitto and real bridges on loopback. PYTEST_DONT_REWRITE, as tests also import it."""

import getpass
import json
import shutil
import socket

import paho.mqtt.client as mqtt
import pytest
from cluster_kit import PROGRAM, Daemon
from harness import environment_without_sanitizer, wait_until

MOSQUITTO = shutil.which("mosquitto") or "/usr/sbin/mosquitto"


class Broker(Daemon):
    def __init__(self, folder, settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        config = folder / "mosquitto.conf"
        config.write_text(f"user {getpass.getuser()}\nset_tcp_nodelay true\nmax_queued_messages 0\n"
                          f"listener {self.port} 127.0.0.1\n{settings}\n")
        super().__init__(folder / "mosquitto.log", [MOSQUITTO, "-c", config],
                         environment_without_sanitizer())

    def start(self):
        super().start()
        self.wait_for(r"version \S+ running")


class Client:
    """Keeps what it hears, and reconnects. A subclass answers on the client's thread."""

    filters = ["#"]
    # The topic, and its words for online and offline.
    will = None

    def __init__(self, broker):
        self.broker = broker
        self.heard, self.retained = [], set()
        self.connect()

    def connect(self):
        self.subscriptions = 0
        self.mqtt = mqtt.Client()
        self.mqtt.reconnect_delay_set(0.02, 0.1)
        if self.will:
            self.mqtt.will_set(self.will[0], self.will[2], retain=True)
        self.mqtt.on_connect = self.on_connect
        self.mqtt.on_subscribe = self.on_subscribe
        self.mqtt.on_message = self.on_message
        self.mqtt.connect("127.0.0.1", self.broker.port)
        self.mqtt.loop_start()
        wait_until(lambda: self.subscriptions)

    def on_connect(self, *_):
        self.mqtt.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.mqtt.subscribe([(topic, 0) for topic in self.filters])

    def on_subscribe(self, *_):
        if self.will:
            self.publish(self.will[0], self.will[1], retain=True)
        self.subscriptions += 1

    def on_message(self, _client, _data, message):
        payload = message.payload.decode(errors="replace")
        self.heard.append((message.topic, payload))
        if message.retain:
            self.retained.add(message.topic)
        self.answer(message.topic, payload)

    def answer(self, topic, payload):
        pass

    def publish(self, topic, payload="", retain=False):
        text = payload if isinstance(payload, (str, bytes)) else json.dumps(payload)
        self.mqtt.publish(topic, text, retain=retain)

    def all_on(self, topic):
        return [payload for heard, payload in list(self.heard) if heard == topic]

    def wait_for(self, topic, payload):
        wait_until(lambda: self.all_on(topic)[-1:] == [payload], f"{payload!r} on {topic}")

    def flush(self):
        """Returns once all that the broker had for it by now has been heard."""
        before = self.subscriptions
        will, self.will = self.will, None
        self.mqtt.subscribe("flush")
        wait_until(lambda: self.subscriptions > before)
        self.will = will

    def unplug(self):
        """Leaves with no goodbye, so that the broker publishes its will."""
        self.mqtt.on_disconnect = lambda client, *_: client.loop_stop()
        self.mqtt.socket().shutdown(socket.SHUT_RDWR)

    def close(self):
        self.mqtt.disconnect()
        self.mqtt.loop_stop()


class Home:
    def __init__(self, space):
        self.folder = space.path.parent
        self.space = space
        self.db = space.connect()
        self.db.rows("PRAGMA synchronous = OFF")
        self.db.rows("PRAGMA journal_mode = WAL")
        self.devices_file = self.folder / "devices.json"
        self.daemons, self.clients = [], []

    def start_broker(self, settings="allow_anonymous true"):
        self.broker = Broker(self.folder, settings)
        self.daemons.append(self.broker)

    def join(self, kind=Client, *arguments, **options):
        self.clients.append(kind(self.broker, *arguments, **options))
        return self.clients[-1]

    def command(self, url, *options):
        return [PROGRAM, "bridge", self.space.path, "--mqtt", url, "--devices", self.devices_file,
                *options]

    def start_bridge(self, devices=None, *options, url=None, until="connected to"):
        if devices:
            self.devices_file.write_text(json.dumps(devices))
        self.daemons.append(Daemon(self.folder / f"bridge{len(self.daemons)}.log",
                                   self.command(url or self.broker.url, *options)))
        self.daemons[-1].wait_for(until)
        return self.daemons[-1]

    def serve(self, relay, **settings):
        """Starts a bridge for one device, `hall`, and waits until that has reported."""
        bridge = self.start_bridge({"hall": {**relay.entry, **settings}})
        self.wait_for(relay.mask)
        return bridge

    def state(self, device="hall"):
        """The reported mask, or None unless the device is online and all is confirmed."""
        return self.db.value("""SELECT iif(min(online AND status = 'confirmed'),
            sum(reported << channel - 1), NULL) FROM switch_state WHERE device = ?""", device)

    def wait_for(self, mask, device="hall"):
        wait_until(lambda: self.state(device) == mask, f"{device} to be confirmed as {mask:b}")

    def wait_until_offline(self):
        wait_until(lambda: self.db.value("SELECT max(online) FROM switch_state") == 0)

    def close(self):
        for client in self.clients:
            client.close()
        for daemon in self.daemons:
            daemon.kill()


@pytest.fixture
def bare_home(space):
    made = Home(space)
    yield made
    made.close()


@pytest.fixture
def home(bare_home):
    bare_home.start_broker()
    return bare_home
