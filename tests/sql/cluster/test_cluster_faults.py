"""The bank on three hosts and three NATS servers, while everything that can fail does.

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
from harness import HERE, environment_without_sanitizer, seeds, wait_until
from network import Network

SCHEMES = ["edge-chasing", "centralized", "path-pushing", "wait-die", "wound-wait"]
LEASE_S = 0.5
TELLERS_ON_HOST = 2
NO_SERVER = 69


class Bank:
    """Each fault is a context manager that takes a host's number, and mends it on the way out."""

    def __init__(self, cluster, seed):
        self.cluster, self.folder, self.seed = cluster, cluster.folder, seed
        self.network = Network(cluster, 3)
        self.servers = [self.start_server(index) for index in range(3)]
        for server in self.servers:
            server.wait_for("Server is ready")
        urls = ",".join(f"nats://{address}:4222" for address in self.network.addresses)
        self.hosts = [cluster.add(name, "--lease-ms", round(1000 * LEASE_S), url=urls, prefix=way)
                      for name, way in zip("abc", self.network.prefixes)]
        cluster.configure(deadlock=SCHEMES[seed % len(SCHEMES)])
        cluster.wait_until_joined()
        (self.folder / "ledger").write_bytes(bytes(LEDGER.size))
        self.hired = 0
        self.paused = None
        self.tellers = [[self.hire(host) for _ in range(TELLERS_ON_HOST)] for host in self.hosts]

    def start_server(self, index):
        addresses = self.network.addresses
        routes = ", ".join(f'"nats://{other}:6222"' for other in addresses)
        config = self.folder / f"nats{index}.conf"
        config.write_text(f'listen: "{addresses[index]}:4222"\nping_interval: "1s"\ncluster {{ '
                          f'name: bank, listen: "{addresses[index]}:6222", routes: [{routes}] }}')
        return self.cluster.keep(Daemon(
            config.with_suffix(".log"), [*self.network.prefixes[index], NATS_SERVER, "-c", config],
            environment_without_sanitizer()))

    def hire(self, host):
        self.hired += 1
        teller = host.space.process()
        teller.start_python(
            f"import sys; sys.path.append({str(HERE)!r}); from cluster_teller import Teller\n"
            f"Teller(db, {str(self.folder)!r}, '{self.seed}-{self.hired}', {LEASE_S}).run()")
        return teller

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
        self.work_for(LEASE_S)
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

    def suffer(self, chance):
        """Every fault once, alone or in twos."""
        faults = [self.agent_killed, self.agent_stopped, self.agent_paused, self.teller_killed,
                  self.server_killed, self.rebooted, self.unplugged, self.parted]
        chance.shuffle(faults)
        while faults:
            self.work_for(chance.uniform(0.5, 2) * LEASE_S)
            together = [faults.pop() for _ in range(min(chance.choice([1, 1, 2]), len(faults)))]
            # A port that is off the switch cannot be set apart.
            if {self.unplugged, self.parted} == set(together):
                faults.append(together.pop())
            with contextlib.ExitStack() as mended:
                for fault, index in zip(together, chance.sample(range(3), 2)):
                    print(f"{time.monotonic():.3f} {fault.__name__} {self.hosts[index].name}")
                    self.expect_running(index)
                    mended.enter_context(fault(index))
                self.work_for(chance.choice([0, 0.5, 1.5, 2.5]) * LEASE_S)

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


@pytest.mark.parametrize("seed", seeds(0.25))
def test_the_bank_survives(cluster, seed):
    bank = Bank(cluster, seed)
    bank.suffer(random.Random(seed))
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
