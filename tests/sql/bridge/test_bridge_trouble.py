"""Bridges and brokers that are killed, locked out or kept waiting."""

import random
import signal
import socket
import subprocess

import pytest
from harness import PATIENCE_S, seeds, wait_until
from relays import BY_CHANNEL, KINDS, Panel, Tasmota

pytest_plugins = ["bridge_kit"]


@pytest.mark.parametrize("scheme", ["edge-chasing", "wound-wait", "wait-die"])
def test_a_second_bridge_stands_by_and_takes_over_what_was_in_flight(home, scheme):
    home.db.call("lock_config", "deadlock", scheme)
    relay = home.join(Tasmota)
    first = home.serve(relay, retry_ms=1_000_000)
    second = home.start_bridge(until="standing by")
    home.broker.signal(signal.SIGSTOP)
    home.db.call("switch_set", "hall", 2, 1)
    wait_until(lambda: home.db.value("SELECT state FROM switch_commands") == "sent")
    assert "connected" not in second.log()
    home.broker.kill()
    first.kill()
    second.wait_for("cannot connect")
    home.broker.start()
    home.wait_for(0b010)
    assert second.terminate() == 0


def test_a_bridge_whose_lock_is_taken_away_ends(home):
    bridge = home.serve(home.join(Tasmota))
    home.db.rows("SELECT lock_kill(txn) FROM lock_table WHERE name = 'lockgraph:bridge'")
    assert bridge.popen.wait(PATIENCE_S) == 75 and "was taken" in bridge.log()


@pytest.mark.parametrize("seed", seeds(1))
def test_no_intent_is_lost_while_bridges_and_the_broker_are_killed_at_random(home, seed):
    dice = random.Random(seed)
    relays = {kind.__name__: home.join(kind, kind.__name__) for kind in KINDS}
    bridge = home.start_bridge({name: relay.entry for name, relay in relays.items()})
    wanted = dict.fromkeys(relays, 0)
    for name in relays:
        home.wait_for(0, name)
    for _ in range(6):
        victim, fatal_step = dice.choice([bridge, home.broker]), dice.randrange(20)
        for step in range(20):
            name, channel, is_on = dice.choice(list(relays)), dice.randint(1, 3), dice.randrange(2)
            # Nothing may overwrite a press where channels go one by one.
            if channel == 3 and type(relays[name]) in BY_CHANNEL:
                relays[name].press(channel)
                wanted[name] ^= 0b100
            else:
                home.db.call("switch_set", name, channel, is_on)
                wanted[name] = wanted[name] & ~(1 << channel - 1) | is_on << channel - 1
            if step == fatal_step:
                victim.kill()
        victim.start()
        for name, relay in relays.items():
            wait_until(lambda: relay.mask == home.state(name) == wanted[name], name)


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_it_waits_for_a_writer_and_can_be_stopped_meanwhile(home, journal):
    home.db.rows(f"PRAGMA journal_mode = {journal}")
    home.db.rows("PRAGMA busy_timeout = 30000")
    hub, panel = home.join(), home.join(Panel)
    bridge = home.serve(panel)
    for lamp in 1, 2:
        home.db.rows("BEGIN IMMEDIATE")
        hub.publish(f"lockgraph/hall/{lamp}/set", "ON")
        wait_until(lambda: home.db.value("SELECT count(*) FROM lock_table WHERE name LIKE 'sql%'"))
        if lamp == 1:
            home.db.commit()
            home.wait_for(0b001)
    assert bridge.terminate() == 0 and ("journal_mode" in bridge.log()) == (journal != "WAL")


def test_it_can_be_stopped_while_a_broker_says_nothing(bare_home):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        bridge = bare_home.start_bridge({"hall": {"kind": "mask", "topic": "hall", "channels": 1}},
                                        url=f"mqtts://127.0.0.1:{server.getsockname()[1]}",
                                        until="serving")
        with server.accept()[0] as accepted:
            assert accepted.recv(1) == b"\x16", "a TLS handshake"
            assert bridge.terminate() == 0


def test_tls_a_client_certificate_and_a_password(bare_home, tmp_path):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    for name, address in ("ours", "127.0.0.1"), ("strange", "127.0.0.2"):
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}",
            "-keyout", f"{name}.key", "-out", f"{name}.pem")
    run("mosquitto_passwd", "-c", "-b", "users", "me", "s3:cr@t")
    (tmp_path / "password").write_text("s3:cr@t\r\n")
    home, devices = bare_home, {"hall": {"kind": "mask", "topic": "hall", "channels": 1}}

    def start_broker(name):
        home.start_broker(f"certfile {tmp_path}/{name}.pem\nkeyfile {tmp_path}/{name}.key\n"
                          f"cafile {tmp_path}/ours.pem\nrequire_certificate true\n"
                          f"password_file {tmp_path}/users")

    def outcome(login, *options):
        bridge = home.start_bridge(
            devices, "--tls-cert", tmp_path / "ours.pem", "--tls-key", tmp_path / "ours.key",
            *options, url=home.broker.url.replace("//", f"//{login}@"),
            until="connected to|cannot connect")
        assert bridge.terminate() == 0 and "cr@t" not in bridge.log()
        return bridge.log()

    start_broker("ours")
    trust = ["--tls-ca", tmp_path / "ours.pem"]
    assert "connected to" in outcome("me:s3:cr@t", *trust)
    assert "connected to" in outcome("me", *trust, "--password-file", tmp_path / "password")
    assert "not authorised" in outcome("me:secr@t", *trust)
    assert "certificate verify failed" in outcome("me:s3:cr@t")
    start_broker("strange")
    assert "host name" in outcome("me:s3:cr@t", "--tls-ca", tmp_path / "strange.pem")


def test_a_thousand_devices_are_asked_set_and_heard(home):
    count = 1000
    world = home.join()
    home.start_bridge({f"d{n}": {"kind": "mask", "topic": f"d{n}", "channels": 1}
                       for n in range(count)}, "--no-discovery")

    def obey(topic, mask):
        if topic.endswith("/set"):
            world.publish(topic.replace("/set", "/state"), mask)

    world.answer = obey
    home.db.rows("UPDATE switch_state SET is_on = 1")
    wait_until(lambda: home.db.value("SELECT sum(reported) FROM lockgraph_switch_devices") == count)
