"""Looking at a cluster, killing across it, and doing without a host that is lost."""

import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from cluster_kit import PROGRAM, Daemon, first_of, refused, serve_command
from harness import PATIENCE_S, long_form, raises, wait_until


def program(*words):
    return subprocess.run([PROGRAM, *words], capture_output=True, text=True, timeout=PATIENCE_S,
                          check=True).stdout


def hosts_of(host):
    return host.db.rows("SELECT host, state, sites FROM lock_hosts ORDER BY host")


def lose(lost, *others):
    """Returns once the others have removed its site."""
    for host in others:
        host.wait_to_see(lost, "down")
        host.db.call("lock_remove_site", lost.site)


def test_status_shows_a_wait_at_another_host_and_every_host_with_its_programs(cluster):
    a, b, c = cluster.start("abc")
    holder, waiter = a.space.process(), b.space.process()
    holder.call("lock_config", "label", "nightly")
    holder.call("lock_acquire", "order:7", -1, "X", "C")
    b.db.call("lock_acquire", "idle")
    waiter.start("SELECT lock_acquire('order:7', -1, 'X', 'C')")
    text = wait_until(lambda: "held by" in (seen := program("status", b.space.path)) and seen)
    assert "1 request waiting" in text and f"pid {waiter.pid}" in text and "'order:7' at C" in text

    text = program("status", a.space.path, "--cluster")
    assert "2 locks held, 1 request waiting" in text
    assert f"pid {holder.pid}, 'nightly')\n└─ holds 'order:7' at C in X" in text
    assert f"pid {waiter.pid})  waits" in text and "holds 'idle' at local@b" in text
    assert text.count("  up for ") == 3 and "serves C" in text
    report = json.loads(program("status", c.space.path, "--cluster", "--json"))
    assert [(row["host"], row["pid"]) for row in report["lock_cluster_transactions"]
            if row["label"] == "nightly"] == [("a", holder.pid)]

    b.agent.terminate()
    a.wait_to_see(b, "down")
    assert "b  down for " in program("status", a.space.path, "--cluster")
    silent = a.db.column("SELECT host FROM lock_cluster_transactions WHERE state = 'unreachable'")
    assert silent == ["b"]


def test_any_host_kills_any_transaction(cluster):
    a, b, c = cluster.start("abc")
    a.db.call("lock_acquire", "n", -1, "X", "B")
    txn = c.db.value("SELECT txn FROM lock_cluster_table")
    assert "freed 1 hold" in program("kill", c.space.path, txn)
    assert b.db.call("lock_acquire", "n", -1, "X", "B") > 0
    with raises("killed", "@c"):
        a.db.call("lock_release_all")
    with raises("invalid", "no transaction"):
        c.db.call("lock_kill", "nobody@a")
    a.agent.terminate()
    c.wait_to_see(a, "down")
    with raises("site_down", "host 'a'"):
        c.db.call("lock_kill", txn)


def test_a_lost_host_is_forgotten_everywhere_once_nothing_needs_it(cluster):
    a, b, c = cluster.start("abc", lease_ms=1000)
    assert hosts_of(a) == [("a", "up", '["A"]'), ("b", "up", '["B"]'), ("c", "up", '["C"]')]
    assert a.db.column("SELECT DISTINCT version FROM lock_hosts") == [
        program("--version").split()[1]]
    for name in ("a", "nowhere", "c"):
        with raises("invalid", f"'{name}'"):
            a.db.call("lock_forget_host", name)
    c.db.script("""SELECT lock_begin('T'); SELECT lock_request('T', 'n', 'X', 'B');
                   SELECT lock_prepare('T')""")
    c.agent.kill()

    def refusal():
        with raises("invalid") as caught:
            a.db.call("lock_forget_host", "c")
        return str(caught.value)
    wait_until(lambda: "'T@c' has locks there" in refusal())
    assert hosts_of(a)[2] == ("c", "down", '["C"]')
    b.db.call("lock_rollback", "T@c")
    assert a.db.call("lock_forget_host", "c") == 1
    b.reboot()
    for host in (a, b):
        assert len(hosts_of(host)) == 2 and "c" not in [row[0] for row in hosts_of(host)]
        assert host.state_of("C") == []
    successor = cluster.add("c", "--lease-ms", 1000)
    a.wait_to_see(successor)


@pytest.mark.parametrize("fault", first_of([signal.SIGSTOP, signal.SIGKILL]))
def test_the_old_home_of_a_moved_site_has_lower_tokens_and_is_fenced_on_return(cluster, fault):
    old, witness = cluster.start(lease_ms=1000)
    old.db.call("lock_config", "token_floor", 1 << 45)
    old.db.call("lock_acquire", "n", -1, "X", "A")
    durable = witness.space.path.with_name(witness.space.path.name + "-locks-durable")
    wait_until(lambda: b"token_ceiling:" in durable.read_bytes())
    old.agent.signal(fault)
    lose(old, witness)
    # It has never known the old home, and learns of the move from the witness.
    new = cluster.add("c", "--lease-ms", 1000)
    new.wait_to_see(witness)
    new.db.call("lock_add_site", "A")
    token = witness.db.call("lock_acquire", "n", -1, "X", "A")
    assert token > old.db.call("lock_acquire", "m", -1, "X", "A")

    old.agent.signal(signal.SIGCONT) if fault == signal.SIGSTOP else old.agent.start()
    assert old.agent.popen.wait(PATIENCE_S) == 64
    assert "site 'A' was moved away" in old.agent.log()
    with raises("lease_lost", "moved to another host"):
        old.db.call("lock_release_all")
    old.reboot()
    with raises("site_down", "stopped"):
        old.db.call("lock_acquire", "n", -1, "X", "A")
    old.db.call("lock_remove_site", "A")
    old.agent.start()
    wait_until(lambda: old.state_of("A") == ["up"])
    assert old.db.call("lock_check", "n", token, "A") == 1


def test_run_with_a_timeout_waits_for_a_site_to_return(cluster):
    a, b = cluster.start()
    a.agent.terminate()
    b.wait_to_see(a, "down")
    run = [PROGRAM, "run", b.space.path, "job", "--site", "A"]
    assert "site_down" in refused([*run, "--", "true"], 69)
    assert "site_down" in refused([*run, "--timeout-ms", "100", "--", "true"], 69)
    patient = cluster.keep(Daemon(cluster.folder / "run.log",
                                  [*run, "--timeout-ms", "60000", "--", "true"]))
    wait_until(lambda: b.db.rows("SELECT * FROM lock_transactions WHERE label = 'true'"))
    a.agent.start()
    assert patient.popen.wait(PATIENCE_S) == 0


def test_a_short_job_keeps_its_lock_for_the_least_hold(cluster):
    a, b = cluster.start()

    def job(host, hold_ms):
        return [PROGRAM, "run", host.space.path, "job", "--site", "A", "--timeout-ms", "0",
                "--min-hold-ms", hold_ms, "--", "sh", "-c", "echo $PPID ran; exit 3"]
    first = cluster.keep(Daemon(cluster.folder / "run.log", job(b, 600_000)))
    keeper = first.wait_for(r"(\d+) ran")[1]
    wait_until(lambda: not Path(f"/proc/{keeper}").exists())
    refused(job(a, 0), 75)
    assert first.terminate() == 3
    wait_until(lambda: a.db.rows("SELECT * FROM lock_table") == [])
    refused(job(a, 50), 3)


@pytest.mark.parametrize("denied", ['subscribe: {deny: ">"}', 'publish: {deny: ">"}',
                                    'subscribe: {deny: "lockgraph.*.lease.>"}'])
def test_an_agent_that_is_denied_a_subject_exits(cluster, space, denied):
    cluster.start_server("authorization { users = [{user: app, password: example, "
                         f"permissions: {{{denied}}}}}] }}")
    url = cluster.server.url.replace("//", "//app:example@")
    assert "lockgraph.default.>" in refused(serve_command(space, "a", url), 69)


@long_form
@pytest.mark.parametrize("connected_before", [False, True])
def test_an_agent_gives_up_a_silent_tls_handshake(cluster, tmp_path, connected_before):
    pem, key = tmp_path / "server.pem", tmp_path / "server.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=127.0.0.1", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", pem],
                   check=True, capture_output=True)
    cluster.start_server(f'tls {{ cert_file: "{pem}", key_file: "{key}" }}')

    def start():
        return cluster.add("a", "--tls-ca", pem).agent
    if connected_before:
        agent = start()
        agent.wait_for("serving")
    cluster.server.kill()
    with socket.create_server(("127.0.0.1", cluster.server.port)) as listener:
        listener.settimeout(PATIENCE_S)
        if not connected_before:
            agent = start()
        with listener.accept()[0] as peer:
            peer.sendall(b'INFO {"proto":1,"max_payload":1048576,"tls_required":true}\r\n')
            assert agent.popen.wait(PATIENCE_S) == 69
    assert "TLS handshake" in agent.log()
