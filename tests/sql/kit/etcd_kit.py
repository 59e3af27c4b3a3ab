"""Real etcd members, and hosts with a site that fails over."""

import base64
import http.client
import json
import random
import sqlite3

from cluster_kit import Daemon
from harness import environment_without_sanitizer, wait_until

# Long enough for a busy machine, and for an agent to restart.
FAILOVER_LEASE_MS = 1_500


def loopback_addresses(count):
    """etcd cannot have the kernel choose its ports, so each member gets an address of its own."""
    chance = random.SystemRandom()
    return [f"127.{chance.randint(1, 254)}.{chance.randint(1, 254)}.{chance.randint(1, 254)}"
            for _ in range(count)]


class EtcdMembers:
    def __init__(self, cluster, addresses, prefixes=None, options=(), scheme="http"):
        self.urls = [f"{scheme}://{address}:23790" for address in addresses]
        peers = [f"http://{address}:23800" for address in addresses]
        everyone = ",".join(f"m{index}={peer}" for index, peer in enumerate(peers))
        self.members = [
            cluster.keep(Daemon(cluster.folder / f"etcd{index}.log", [
                *(prefixes[index] if prefixes else ()), "etcd", "--name", f"m{index}",
                "--data-dir", cluster.folder / f"etcd{index}", "--unsafe-no-fsync",
                "--heartbeat-interval", 40, "--election-timeout", 200,
                "--listen-client-urls", url, "--advertise-client-urls", url,
                "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
                "--initial-cluster", everyone, *options], environment_without_sanitizer()))
            for index, (url, peer) in enumerate(zip(self.urls, peers))]
        for member in self.members:
            self.wait_for(member)
        self.url = ",".join(self.urls)

    @staticmethod
    def wait_for(member):
        member.wait_for("serving (insecure )?client (requests|traffic)")


def post(url, path, **body):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", f"/v3/{path}", json.dumps(body))
    answer = json.load(connection.getresponse())
    connection.close()
    assert "header" in answer, answer
    return answer


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def records_in(url, prefix):
    start = f"lockgraph/default/{prefix}"
    return post(url, "kv/range", key=encoded(start), range_end=encoded(start + "~")).get("kvs", [])


def wait_for_home(hosts, site):
    """Until all agree that one of them serves it. Returns that one."""
    def agreed():
        rows = {tuple(host.db.rows("SELECT state, host FROM lock_sites WHERE site = ?", site))
                for host in hosts}
        return [host for host in hosts if rows == {(("up", host.name),)}]
    return wait_until(agreed, f"a home for {site}")[0]


def add_failover_site(host, site):
    def added():
        try:
            return [host.db.call("lock_add_site", site, "failover")]
        except sqlite3.Error as error:
            assert "site_down" in str(error)
    return wait_until(added)[0]


def start_with_failover(cluster, names, lease_ms=FAILOVER_LEASE_MS, members=1):
    """The first host is the home of the site G."""
    cluster.start_server()
    cluster.etcd = EtcdMembers(cluster, loopback_addresses(members))
    hosts = [cluster.add(name, "--lease-ms", lease_ms, "--etcd", cluster.etcd.url)
             for name in names]
    cluster.wait_until_joined()
    add_failover_site(hosts[0], "G")
    assert wait_for_home(hosts, "G") is hosts[0]
    return hosts
