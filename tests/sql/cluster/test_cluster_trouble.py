"""Narrow windows and unfriendly surroundings, one to a test."""

import contextlib
import signal
import subprocess

import pytest

from cluster_kit import SHORT_LEASE_MS, PlainClient, refused, serve_command
from harness import PATIENCE_S, raises, wait_until


def test_a_lock_taken_during_prepare_is_not_taken_for_prepared(cluster):
    a, b, c = cluster.start("abc")
    preparer = a.space.process(stop_at="prepare.elsewhere")
    preparer.call("lock_begin", "T")
    preparer.call("lock_request", "T", "row", "X", "B")
    preparer.start("SELECT lock_prepare('T')")
    wait_until(preparer.is_stopped)
    assert a.db.call("lock_request", "T", "late", "X", "C") == "granted"
    preparer.resume()
    with raises("invalid", "while being prepared"):
        preparer.finish()
    wait_until(lambda: a.db.rows("SELECT * FROM lock_cluster_table") == [])


def test_a_host_that_was_away_learns_of_a_site_that_has_moved(cluster):
    a, b, c = cluster.start("abc")
    b.db.call("lock_add_site", "moved")
    a.agent.terminate()
    for host in (b, c):
        host.wait_to_see(a, "down")
    b.db.call("lock_remove_site", "moved")
    c.db.call("lock_add_site", "moved")
    # It hears of the new home while it still believes in the old.
    b.agent.signal(signal.SIGSTOP)
    a.agent.start()
    a.wait_to_see(c)
    b.agent.signal(signal.SIGCONT)
    sql = "SELECT state, host FROM lock_sites WHERE site = 'moved'"
    wait_until(lambda: a.db.rows(sql) == [("up", "c")])


def stop_inside_the_table(host):
    stopped = host.space.process(stop_at="queue.enqueued")
    host.db.call("lock_acquire", "busy")
    stopped.start("SELECT lock_acquire('busy')")
    wait_until(stopped.is_stopped)
    return stopped


def test_a_process_stopped_inside_the_table_costs_leases_and_nothing_more(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    token = a.db.call("lock_acquire", "n", -1, "X", "B")
    stopped = stop_inside_the_table(a)
    assert b.db.call("lock_acquire", "n", -1, "X", "B") > token
    with raises("timeout", "stopped or stalled"):
        a.db.call("lock_acquire", "n", 0, "X", "B")
    stopped.kill()
    assert a.db.call("lock_check", "n", token, "local") == 0
    cluster.wait_until_joined()
    assert a.db.call("lock_check", "n", token, "B") == 0


def test_sigterm_ends_an_agent_that_a_stopped_process_holds_up(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    stopped = stop_inside_the_table(a)
    b.wait_to_see(a, "down")
    assert a.agent.terminate() == 75
    assert f"process {stopped.pid}" in a.agent.log()


def test_an_agent_whose_side_file_is_overwritten_exits(cluster):
    [a] = cluster.start("a")
    a.agent.wait_for("serving")
    with open(a.space.side_file, "r+b") as side_file:
        side_file.write(bytes(8))
    assert a.agent.popen.wait(PATIENCE_S) == 74
    assert len(a.agent.log().splitlines()) < 10


def test_an_agent_that_the_servers_no_longer_let_in_exits(cluster, tmp_path):
    cluster.start_server("authorization { token: s3cret }")
    a = cluster.add("a", url=cluster.server.url.replace("//", "//s3cret@"))
    a.agent.wait_for("serving")
    cluster.server.kill()
    (tmp_path / "nats.conf").write_text("authorization { token: changed }")
    cluster.server.start()
    assert a.agent.popen.wait(PATIENCE_S) == 69
    assert "Auth" in a.agent.log() and "s3cret" not in a.agent.log()


def test_a_server_that_stops_reading_does_not_hang_the_agent(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    cluster.server.signal(signal.SIGSTOP)
    a.wait_to_see(b, "down")
    assert a.agent.terminate() == 0
    cluster.server.signal(signal.SIGCONT)
    a.agent.start()
    cluster.wait_until_joined()


@pytest.mark.parametrize("scheme", ["tls", "TLS"])
def test_a_tls_url_never_falls_back_to_plain_text(cluster, space, scheme):
    cluster.start_server()
    url = cluster.server.url.replace("nats", scheme)
    assert "Secure Connection" in refused(serve_command(space, "a", url), 69)


def test_a_certificate_for_another_name_is_refused(cluster, space, tmp_path):
    pem, key = tmp_path / "other.pem", tmp_path / "other.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=other.example", "-addext",
                    "subjectAltName=DNS:other.example", "-keyout", key, "-out", pem],
                   check=True, capture_output=True)
    cluster.start_server(f'tls {{ cert_file: "{pem}", key_file: "{key}" }}')
    for options in (["--tls-ca", pem], []):
        assert "SSL" in refused(serve_command(space, "a", cluster.server.url, *options), 69)


def test_a_long_password_is_not_logged(cluster):
    password = "s3cret" * 200
    cluster.start_server(f"authorization {{ user: locks, password: {password} }}")
    a = cluster.add("a", url=cluster.server.url.replace("//", f"//locks:{password}@"))
    a.agent.wait_for("serving")
    assert "s3cret" not in a.agent.log()


@pytest.mark.parametrize("url", ["nats://locks:s3,cret@{address}", "nats://s3,cret@{address}",
                                 "nats://locks:s3cret", "nats://s3cret@", "nats://", "nats://:1"])
def test_a_broken_url_is_refused_and_not_shown(cluster, space, url):
    cluster.start_server()
    url = url.format(address=f"127.0.0.1:{cluster.server.port}")
    error = refused(serve_command(space, "a", url), 64)
    assert "--nats" in error and "s3" not in error and "cret" not in error


def test_an_agent_says_when_its_sites_do_not_fit_in_a_message(cluster):
    cluster.start_server("max_payload: 1024")
    with contextlib.closing(PlainClient(cluster.server)) as watcher:
        watcher.subscribe(">")
        a = cluster.add("a")
        wait_until(watcher.received)
    for index in range(20):
        a.db.call("lock_add_site", f"{index}".ljust(60, "s"))
    a.agent.wait_for("max_payload")
