"""`lockgraph serve`: its options, the names that it claims, and what it takes from the network."""

import contextlib
import random
import subprocess

import pytest

from cluster_kit import PROGRAM, Daemon, PlainClient, refused, serve_command
from harness import EXTENSION, raises, seeds, wait_until


def test_there_is_no_default_server_and_the_extension_links_no_nats(space):
    assert "--nats is required" in refused([PROGRAM, "serve", space.path, "--host", "a"], 64)
    assert "empty" in refused(serve_command(space, "a", " "), 64)
    assert b"libnats" not in EXTENSION.read_bytes()


@pytest.mark.parametrize("name, options, fragment", [
    ("", [], "--host"), ("h" * 65, [], "64 bytes"), ("a", ["--lease-ms", "10"], "--lease-ms"),
    ("a", ["--credentials", "missing.creds"], "missing.creds")])
def test_bad_options(cluster, space, name, options, fragment):
    cluster.start_server()
    assert fragment in refused(serve_command(space, name, cluster.server.url, *options), 64)


def test_a_password_lets_it_in_and_is_never_logged(cluster, space):
    cluster.start_server("authorization { user: locks, password: s3cret }")
    url = cluster.server.url.replace("//", "//locks:s3cret@")
    wrong = refused(serve_command(space, "a", url.replace("s3cret", "gu3ss")), 69)
    assert "Auth" in wrong and "gu3ss" not in wrong
    host = cluster.add("a", url=url)
    host.agent.wait_for("serving as host 'a'")
    assert host.agent.terminate() == 0
    assert str(cluster.server.port) in host.agent.log() and "s3cret" not in host.agent.log()


def test_tls_with_a_client_certificate_and_a_token(cluster, space, tmp_path):
    for name in ("ours", "strange"):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=127.0.0.1",
                        "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key",
                        "-out", f"{name}.pem"], cwd=tmp_path, check=True, capture_output=True)
    pem, key, token = tmp_path / "ours.pem", tmp_path / "ours.key", tmp_path / "token"
    token.write_text("t0ken\r\n")
    cluster.start_server(f'authorization {{ token: t0ken }}\ntls {{ cert_file: "{pem}", '
                         f'key_file: "{key}", ca_file: "{pem}", verify: true }}')
    options = ["--tls-cert", pem, "--tls-key", key, "--token-file", token, "--tls-ca"]
    assert "SSL" in refused(
        serve_command(space, "a", cluster.server.url, *options, tmp_path / "strange.pem"), 69)
    a, b = cluster.add("a", *options, pem), cluster.add("b", *options, pem)
    cluster.wait_until_joined()
    assert a.db.call("lock_acquire", "n", -1, "X", b.site) > 0


def test_a_second_claim_to_a_host_a_database_or_a_site_is_refused(cluster, space, db):
    a, b = cluster.start()
    token = a.db.call("lock_acquire", "n", -1, "X", "B")
    url = cluster.server.url
    assert "host 'a'" in refused(serve_command(space, "a", url), 64)
    assert "already serves" in refused(serve_command(a.space, "c", url), 64)
    db.call("lock_add_site", "B")
    assert "site 'B' lives on host 'b'" in refused(serve_command(space, "c", url), 64)
    with raises("invalid", "lives on host 'b'"):
        a.db.call("lock_add_site", "B")
    assert b.db.call("lock_check", "n", token, "B") == 1

    # The names stay taken while their host is away, until they are forgotten on purpose.
    a.db.call("lock_release_all")
    b.agent.terminate()
    a.wait_to_see(b, "down")
    assert "site 'B' lives on host 'b'" in refused(serve_command(space, "c", url), 64)
    assert "another database" in refused(serve_command(space, "b", url), 64)
    a.db.call("lock_remove_site", "B")
    cluster.keep(Daemon(space.path.with_suffix(".log"), serve_command(space, "c", url)))
    wait_until(lambda: a.db.rows("SELECT * FROM lock_sites WHERE site = 'B'") == [("B", "up", "c")])


def test_two_hosts_that_add_one_site_at_once_never_both_get_it(cluster):
    hosts = cluster.start()
    adders = [host.space.process() for host in hosts]
    for site in ("s1", "s2", "s3", "s4"):
        for adder in adders:
            adder.start("SELECT lock_add_site(?)", site)
        added = 0
        for adder in adders:
            with contextlib.suppress(Exception):
                added += adder.result()
        assert added <= 1


def test_changes_to_sites_have_reached_every_host_when_the_call_returns(cluster):
    a, b = cluster.start()
    b.db.call("lock_add_site", "new")
    assert a.db.call("lock_acquire", "n", -1, "X", "new") > 0
    for function in ("lock_stop_site", "lock_remove_site"):
        with raises("invalid", "lives on host 'b'"):
            a.db.call(function, "new")
    b.db.call("lock_stop_site", "new")
    assert a.state_of("new") == ["down"]
    with raises("site_down", "stopped"):
        a.db.call("lock_acquire", "m", -1, "X", "new")
    b.db.call("lock_start_site", "new")
    a.db.call("lock_release_all")
    b.db.call("lock_remove_site", "new")
    assert a.state_of("new") == []


def test_names_stay_text_in_subjects_and_clusters_stay_apart(cluster):
    cluster.start_server()
    with contextlib.closing(PlainClient(cluster.server)) as watcher:
        watcher.subscribe(">")
        for name in ("a.*", "b >\r\n在"):
            cluster.add(name, "--cluster", "x.y")
        cluster.wait_until_joined()
        outsider = cluster.add("c")
        outsider.agent.wait_for("serving")
        subjects = {subject for subject, _ in watcher.received()}
    subjects = {subject.replace(".lease.", ".host.") for subject in subjects}
    assert subjects == {"lockgraph.x%2Ey.all", "lockgraph.x%2Ey.host.a%2E%2A",
                        "lockgraph.x%2Ey.host.b%20%3E%0D%0A%E5%9C%A8", "lockgraph.default.all"}
    assert outsider.db.column("SELECT site FROM lock_sites") == ["local", "C"]
    assert "\r" not in cluster.hosts[0].agent.log_path.read_bytes().decode()


@pytest.mark.parametrize("seed", seeds(1))
def test_malformed_and_oversized_messages_are_counted_and_replays_do_nothing(cluster, seed):
    a, b = cluster.start()
    chance = random.Random(seed)
    with contextlib.closing(PlainClient(cluster.server)) as client:
        client.subscribe("lockgraph.default.host.b")
        a.db.call("lock_acquire", "released", -1, "X", "B")
        a.db.call("lock_release_all")
        token = a.db.call("lock_acquire", "held", -1, "X", "B")
        real = [payload for _, payload in client.received()]
        bad = [b"", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"x" * 1_000_000,
               real[0][:1] + b"\x7f" + real[0][2:], *(payload[:-1] for payload in real),
               *(chance.randbytes(50) for _ in range(100))]
        for payload in real + bad:
            client.publish("lockgraph.default.host.b", payload)
        wait_until(lambda: b.db.stat("cluster.malformed") == len(bad))
    assert b.db.rows("SELECT name, token FROM lock_table") == [("held", token)]
    assert a.db.call("lock_acquire", "more", -1, "X", "B") > 0


def test_reports_above_the_servers_payload_limit_get_through(cluster):
    cluster.start_server("max_payload: 2048")
    a, b = cluster.start(deadlock="centralized")
    names = [f"{index}".ljust(1000, "n") for index in range(30)]
    for index, name in enumerate(names):
        host = (a, b)[index % 2]
        host.db.call("lock_begin", f"T{index}")
        host.db.call("lock_request", f"T{index}", name, "X", host.site)
    for index in range(30):
        host, other = (b, a) if index % 2 else (a, b)
        host.db.call("lock_request", f"T{index}", names[index - 1], "X", other.site)
    sql = "SELECT json_array_length(path) FROM lock_deadlocks"
    assert wait_until(lambda: a.db.column(sql) + b.db.column(sql)) == [30]
    assert a.db.value("SELECT count(DISTINCT name) FROM lock_cluster_table") == 30
