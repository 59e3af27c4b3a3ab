"""How the agent reaches etcd: its options, TLS, passwords, and records that it cannot read."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cluster_kit import refused, serve_command
from etcd_kit import (EtcdMembers, add_failover_site, encoded, loopback_addresses, post,
                      start_with_failover)
from harness import EXTENSION, long_form, raises, wait_until


@pytest.mark.parametrize("options, fragment", [
    (["--etcd", "127.0.0.1:1"], "http://host"), (["--etcd", "http://"], "http://host"),
    (["--etcd", "http://locks:s3cret@127.0.0.1:1"], "--etcd-credentials"),
    (["--etcd", "http://127.0.0.1:1", "--etcd-tls-ca", __file__], "https://"),
    (["--etcd-credentials", __file__], "--etcd")])
def test_bad_options(space, options, fragment):
    error = refused(serve_command(space, "a", "nats://127.0.0.1:1", *options), 64)
    assert fragment in error and "s3cret" not in error


def test_the_extension_links_no_http_client():
    assert b"libcurl" not in EXTENSION.read_bytes()


class DeeplyNestedReply(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        nest = b"[" * 500_000 + b"]" * 500_000
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"header": {}, "responses": [{"response_range": {"kvs": %s}}]}' % nest)


def test_a_deeply_nested_reply_is_logged_and_the_agent_goes_on(cluster):
    cluster.start_server()
    with ThreadingHTTPServer(("127.0.0.1", 0), DeeplyNestedReply) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = cluster.add("a", "--etcd", f"http://127.0.0.1:{server.server_port}")
        host.agent.wait_for("etcd: .*array")
        assert host.agent.terminate() == 0
        server.shutdown()


def test_a_password_lets_it_in_and_is_never_logged(cluster, tmp_path):
    cluster.start_server()
    url = EtcdMembers(cluster, loopback_addresses(1), options=["--bcrypt-cost", 4]).url
    for user in ("root", "locks"):
        post(url, "auth/user/add", name=user, password=f"s3cret:{user}")
        post(url, "auth/role/add", name=user)
        post(url, "auth/user/grant", user=user, role=user)
    post(url, "auth/role/grant", name="locks", perm={
        "permType": "READWRITE", "key": encoded("lockgraph/"), "range_end": encoded("lockgraph0")})
    post(url, "auth/enable")
    hosts = []
    for name, password in [("a", "s3cret:locks"), ("b", "gu3ss")]:
        (tmp_path / name).write_text(f"locks:{password}\r\n")
        hosts.append(cluster.add(name, "--etcd", url, "--etcd-credentials", tmp_path / name))
    hosts[1].agent.wait_for("etcd: .*authentication failed")
    assert add_failover_site(hosts[0], "G") == 1
    logs = "".join(host.agent.log() for host in hosts)
    assert "s3cret" not in logs and "gu3ss" not in logs


def test_tls_with_a_client_certificate(cluster, tmp_path):
    [address] = loopback_addresses(1)
    for name in ("ours", "strange"):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/O=locks",
                        "-addext", f"subjectAltName=IP:{address}", "-keyout", f"{name}.key",
                        "-out", f"{name}.pem"], cwd=tmp_path, check=True, capture_output=True)
    pem, key = tmp_path / "ours.pem", tmp_path / "ours.key"
    cluster.start_server()
    url = EtcdMembers(cluster, [address], scheme="https", options=[
        "--cert-file", pem, "--key-file", key, "--trusted-ca-file", pem, "--client-cert-auth"]).url
    options = ["--etcd", url, "--etcd-tls-cert", pem, "--etcd-tls-key", key, "--etcd-tls-ca"]
    a, b = cluster.add("a", *options, pem), cluster.add("b", *options, tmp_path / "strange.pem")
    b.agent.wait_for("etcd: .*certificate")
    assert add_failover_site(a, "G") == 1


@long_form
def test_a_record_that_cannot_be_read_stops_all_granting(cluster):
    [a] = start_with_failover(cluster, "a", lease_ms=1000)
    key = encoded("lockgraph/default/prepared/1")
    post(cluster.etcd.url, "kv/put", key=key, value=encoded("?"))
    a.agent.wait_for("'prepared/1' is damaged")
    wait_until(lambda: a.state_of("G") == ["down"])
    with raises("site_down"):
        a.db.call("lock_try", "n", 0, "X", "G")
