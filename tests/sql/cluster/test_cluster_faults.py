"""The bank on three hosts and three NATS servers, while everything that can fail does. With
failover, each host also has a member of etcd.

The seed fixes the scheme, the faults and the transfers, though not how they interleave.
"""

import contextlib
import random
import signal
import time

import pytest

from cluster_history import Hold, read_history, violations
from cluster_kit import NATS_SERVER, Daemon
from cluster_teller import LEDGER
from etcd_kit import EtcdMembers, add_failover_site
from harness import EXHAUSTIVE, HERE, environment_without_sanitizer, seeds, wait_until
from network import Network

SCHEMES = ["edge-chasing", "centralized", "path-pushing", "wait-die", "wound-wait"]
TELLERS_ON_HOST = 2
NO_SERVER = 69


class Bank:
    """Each fault is a context manager that takes a host's number, and mends it on the way out."""

    lease_s = 0.5
    sites = "ABC"

    def __init__(self, cluster, seed):
        self.cluster, self.folder, self.seed = cluster, cluster.folder, seed
        self.network = Network(cluster, 3)
        self.servers = [self.start_server(index) for index in range(3)]
        for server in self.servers:
            server.wait_for("Server is ready")
        urls = ",".join(f"nats://{address}:4222" for address in self.network.addresses)
        options = ["--lease-ms", round(1000 * self.lease_s), *self.start_more_servers()]
        self.hosts = [cluster.add(name, *options, url=urls, prefix=way)
                      for name, way in zip("abc", self.network.prefixes)]
        cluster.configure(deadlock=SCHEMES[seed % len(SCHEMES)])
        cluster.wait_until_joined()
        self.add_more_sites()
        (self.folder / "ledger").write_bytes(bytes(LEDGER.size))
        self.hired = 0
        self.paused = None
        self.tellers = [[self.hire(host) for _ in range(TELLERS_ON_HOST)] for host in self.hosts]

    def start_more_servers(self):
        """Returns the agents' options for them."""
        return []

    def add_more_sites(self):
        pass

    def start_server(self, index):
        addresses = self.network.addresses
        routes = ", ".join(f'"nats://{other}:6222"' for other in addresses)
        config = self.folder / f"nats{index}.conf"
        config.write_text(f'listen: "{addresses[index]}:4222"\nping_interval: "1s"\ncluster {{ '
                          f'name: bank, listen: "{addresses[index]}:6222", routes: [{routes}] }}')
        return self.cluster.keep(Daemon(
            config.with_suffix(".log"), [*self.network.prefixes[index], NATS_SERVER, "-c", config],
            environment_without_sanitizer()))

    def hire(self, host, job="run()"):
        self.hired += 1
        teller = host.space.process()
        teller.start_python(
            f"import sys; sys.path.append({str(HERE)!r}); from cluster_teller import Teller\n"
            f"Teller(db, {str(self.folder)!r}, '{self.seed}-{self.hired}', {self.lease_s}, "
            f"{self.sites!r}).{job}")
        return teller

    def squat(self, host, account):
        """So that the next fault is sure to find a holder there, which others wait for."""
        self.hire(host, f"squat({account})")
        history = self.folder / f"{self.seed}-{self.hired}.history"
        wait_until(lambda: self.supervise() or history.exists() and history.read_text())

    def cut_off_a_holder(self):
        self.squat(self.hosts[0], 1)
        with self.agent_killed(0):
            self.work_for(2 * self.lease_s)

    def supervise(self):
        """Does the work of systemd and of an operator."""
        for host in self.hosts:
            # Its agent may have been paused with a latch, which only this thread can end.
            if host is self.paused:
                continue
            if host.agent.popen.poll() == NO_SERVER:
                host.agent.start()
            for txn in host.db.column("""SELECT txn FROM lock_transactions
                                         WHERE state = 'in-doubt' AND txn NOT LIKE '%@%'"""):
                host.db.call("lock_rollback", txn)

    def work_for(self, seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self.supervise()
            time.sleep(0.05)

    def expect_running(self, index):
        agent = self.hosts[index].agent
        assert agent.popen.poll() in (None, NO_SERVER), agent.log()
        assert not any(teller.done() for teller in self.tellers[index]), "a teller has failed"

    @contextlib.contextmanager
    def agent_killed(self, index):
        self.hosts[index].agent.kill()
        yield
        self.hosts[index].agent.start()

    @contextlib.contextmanager
    def agent_stopped(self, index):
        agent = self.hosts[index].agent
        # One that has only just started may have no handler yet.
        assert agent.terminate() in (0, NO_SERVER, -signal.SIGTERM), agent.log()
        yield
        if agent.popen.poll() is not None:
            agent.start()

    @contextlib.contextmanager
    def agent_paused(self, index):
        self.paused = self.hosts[index]
        self.paused.agent.signal(signal.SIGSTOP)
        self.work_for(self.lease_s)
        yield
        self.paused.agent.signal(signal.SIGCONT)
        self.paused = None

    @contextlib.contextmanager
    def teller_killed(self, index):
        self.tellers[index].pop(0).kill()
        yield
        self.tellers[index].append(self.hire(self.hosts[index]))

    @contextlib.contextmanager
    def server_killed(self, index):
        self.servers[index].kill()
        yield
        self.servers[index].start()

    @contextlib.contextmanager
    def rebooted(self, index):
        host = self.hosts[index]
        host.reboot()
        self.tellers[index] = [self.hire(host) for _ in range(TELLERS_ON_HOST)]
        yield
        host.agent.start()

    def unplugged(self, index):
        return self.network.unplugged(index)

    def parted(self, index):
        return self.network.parted(index, (index + 1) % 3)

    def faults(self, chance):
        faults = [self.agent_killed, self.agent_stopped, self.agent_paused, self.teller_killed,
                  self.server_killed, self.rebooted, self.unplugged, self.parted]
        chance.shuffle(faults)
        return faults

    def suffer(self, chance):
        """Each fault once, alone or in twos."""
        self.cut_off_a_holder()
        faults = self.faults(chance)
        while faults:
            self.work_for(chance.uniform(0.5, 2) * self.lease_s)
            together = [faults.pop() for _ in range(min(chance.choice([1, 1, 2]), len(faults)))]
            # A port that is off the switch cannot be set apart.
            if {self.unplugged, self.parted} == set(together):
                faults.append(together.pop())
            with contextlib.ExitStack() as mended:
                for fault, index in zip(together, chance.sample(range(3), 2)):
                    print(f"{time.monotonic():.3f} {fault.__name__} {self.hosts[index].name}")
                    self.expect_running(index)
                    mended.enter_context(fault(index))
                self.work_for(chance.choice([0, 0.5, 1.5, 2.5]) * self.lease_s)

    def settle(self):
        """A teller waits without a timeout, so a deadlock that stands keeps it from finishing."""
        def eventually(condition, what):
            wait_until(lambda: self.supervise() or condition(), what)

        (self.folder / "calm").touch()
        tellers = sum(self.tellers, [])
        try:
            eventually(lambda: all(teller.done() for teller in tellers), "the tellers to finish")
            for teller in tellers:
                teller.finish()
            eventually(lambda: not any(host.db.rows("SELECT * FROM lock_table")
                                       for host in self.hosts), "every lock to be free")
        finally:
            for host in self.hosts:
                print(host.name, host.db.rows("SELECT * FROM lock_table"))
        for host in self.hosts:
            assert host.db.stat("cluster.malformed") == 0
            assert host.agent.terminate() == 0


class FailoverBank(Bank):
    """Most accounts are at failover sites, and some transfers also need a site that is not."""

    lease_s = 1
    sites = "XYZXYA"

    def start_more_servers(self):
        self.etcd = EtcdMembers(self.cluster, self.network.addresses, self.network.prefixes)
        return ["--etcd", self.etcd.url]

    def add_more_sites(self):
        for host, site in zip(self.hosts, "XYZ"):
            add_failover_site(host, site)
        for host in self.hosts:
            wait_until(lambda: all(host.state_of(site) for site in "XYZ"))

    @contextlib.contextmanager
    def member_killed(self, index):
        self.etcd.members[index].kill()
        yield
        self.etcd.members[index].start()

    @contextlib.contextmanager
    def member_paused(self, index):
        self.etcd.members[index].signal(signal.SIGSTOP)
        yield
        self.etcd.members[index].signal(signal.SIGCONT)

    def cut_off_a_holder(self):
        """The home of X, until the others have taken over. Its own tellers go on asking."""
        def serves_x(host):
            sql = "SELECT host FROM lock_sites WHERE site = 'X' AND state = 'up'"
            return host.db.column(sql) == [host.name]

        [home] = wait_until(lambda: list(filter(serves_x, self.hosts)))
        self.squat(home, 0)
        with self.unplugged(self.hosts.index(home)):
            wait_until(lambda: self.supervise() or any(
                serves_x(host) for host in self.hosts if host is not home))
            self.work_for(self.lease_s / 2)

    def faults(self, chance):
        faults = [*super().faults(chance), self.member_killed, self.member_paused]
        return chance.sample(faults, len(faults) if EXHAUSTIVE else 0)


@pytest.mark.parametrize("seed", seeds(0.25))
@pytest.mark.parametrize("kind", [Bank, FailoverBank])
def test_the_bank_survives(cluster, kind, seed):
    bank = kind(cluster, seed)
    bank.suffer(random.Random(seed))
    assert violations(read_history(cluster.folder)[0], [0]) == []
    bank.settle()
    holds, endings = read_history(cluster.folder)
    print(f"{len(holds)} holds; transfers: {dict(endings)}")
    assert violations(holds, LEDGER.unpack((cluster.folder / "ledger").read_bytes())) == []
    assert endings["done"] and endings["site_down"]


@pytest.mark.parametrize("second, balances, verdicts", [
    (Hold("u", "n", "X", 8, 2, 5, 6), [5, -5], []),
    (Hold("u", "n", "S", 8, 2, 3, 6), [0], []),
    (Hold("u", "m", "X", 6, 2, 3, 6), [0], []),
    (Hold("u", "n", "X", 6, 0, 9), [0], []),
    (Hold("u", "n", "X", 8, 2, 3), [0], ["conflict"]),
    (Hold("u", "n", "X", 6, 0, 2, 3), [0], ["conflict"]),
    (Hold("u", "n", "X", 6, 5, 6), [0], ["falling token"]),
    (Hold("u", "n", "S", 7, 0, 2), [0], ["repeated token"]),
    (Hold("u", "n", "X", 8, 2, 5, 6), [5, -4], ["money"])])
def test_the_checker_finds_each_kind_of_violation(second, balances, verdicts):
    first = Hold("t", "n", "S", token=7, asked=0, granted=1, valid=4)
    assert [text.partition(":")[0] for text in violations([first, second], balances)] == verdicts
