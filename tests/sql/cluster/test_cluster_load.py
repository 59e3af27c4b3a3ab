"""Long queues and long chains between hosts: what they cost, and that they cost no lease."""

import contextlib

import pytest

from cluster_kit import SHORT_LEASE_MS, PlainClient, first_of
from harness import EXHAUSTIVE, long_form, wait_until

DETECTORS = ["edge-chasing", "path-pushing", "centralized"]
CROWD = 1000 if EXHAUSTIVE else 100


def total(hosts, counter):
    return sum(host.db.stat(counter) for host in hosts)


def test_a_crowd_of_waiting_connections_costs_a_bystander_nothing(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    token = a.db.call("lock_acquire", "unrelated", -1, "X", "B")
    b.db.call("lock_acquire", "hot", -1, "X", "B")
    crowd = a.space.process()
    crowd.start_python(f"""
import resource, sqlite3, sys, threading
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
threading.stack_size(1 << 20)
tokens = set()
def wait(number):
    own = sqlite3.connect(sys.argv[2], timeout=30)
    own.enable_load_extension(True)
    own.load_extension(sys.argv[1])
    own.execute("SELECT lock_acquire(?)", (number,))
    tokens.add(own.execute("SELECT lock_acquire('hot', -1, 'X', 'B')").fetchone())
    own.close()
threads = [threading.Thread(target=wait, args=(number,)) for number in range({CROWD})]
for thread in threads: thread.start()
for thread in threads: thread.join()
result = len(tokens)""")
    wait_until(lambda: b.db.stat("waits") == CROWD or "is down" in b.agent.log(), timeout_s=120)
    b.db.call("lock_release_all")
    assert crowd.result() == CROWD
    assert b.db.call("lock_check", "unrelated", token, "B") == 1
    assert "is down" not in a.agent.log() + b.agent.log()


def test_an_agent_that_is_held_up_goes_on_renewing(cluster):
    a, b = cluster.start(lease_ms=600)
    token = a.db.call("lock_acquire", "n", -1, "X", "B")
    stopped = b.space.process(stop_at="queue.enqueued")
    b.db.call("lock_acquire", "busy")
    with contextlib.closing(PlainClient(cluster.server)) as watcher:
        stopped.start("SELECT lock_acquire('busy')")
        wait_until(stopped.is_stopped)
        watcher.subscribe("lockgraph.default.lease.a")
        renewals = []
        # Ten are sent in a lease.
        wait_until(lambda: renewals.extend(watcher.received()) or len(renewals) >= 11)
    stopped.kill()
    assert a.db.call("lock_check", "n", token, "B") == 1
    assert b.db.call("lock_check", "n", token, "B") == 1


@pytest.mark.parametrize("detector", first_of(DETECTORS))
def test_a_place_in_a_long_queue_costs_no_more_messages_than_in_a_short_one(cluster, detector):
    a, b = hosts = cluster.start(deadlock=detector)

    def messages_each(count):
        b.db.call("lock_acquire", count, -1, "X", "B")
        names = [a.db.call("lock_begin") for _ in range(count)]
        before = total(hosts, "messages")
        # The oldest comes last, so that path pushing meets younger ones.
        for name in reversed(names):
            a.db.call("lock_request", name, name)
            assert a.db.call("lock_request", name, count, "X", "B") == "waiting"
        return (total(hosts, "messages") - before) / count

    assert messages_each(CROWD) <= 2 * messages_each(10) + 1


@pytest.mark.parametrize("detector", first_of(DETECTORS[:2]))
@pytest.mark.parametrize("second_wait_at", first_of(["C", "local", "B"]))
def test_a_sole_waiter_that_gets_a_second_wait_is_followed_again(cluster, detector, second_wait_at):
    a, b, c = cluster.start("abc", deadlock=detector)
    b.db.call("lock_acquire", "hot", -1, "X", "B")
    for txn in ("ahead", "behind"):
        a.db.call("lock_begin", txn)
    assert a.db.call("lock_request", "behind", "own", "X", second_wait_at) == "granted"
    assert a.db.call("lock_request", "ahead", "hot", "X", "B") == "waiting"
    assert a.db.call("lock_request", "ahead", "own", "X", second_wait_at) == "waiting"
    a.db.call("lock_request", "behind", "hot", "X", "B")
    # The cycle runs through a place in the queue, so a new order undoes it.
    wait_until(lambda: b.db.column("SELECT txn FROM lock_table WHERE name = 'hot' AND position = 1")
               == ["behind@a"])


@pytest.mark.parametrize("detector, closer", first_of([
    ("edge-chasing", "youngest"), ("path-pushing", "oldest"), ("edge-chasing", "oldest"),
    ("path-pushing", "youngest"), ("centralized", "youngest")], 2))
def test_a_long_ring_has_one_victim_and_is_not_followed_step_by_step(cluster, detector, closer):
    hosts = cluster.start("abc", deadlock=detector)
    size = 999 if EXHAUSTIVE else 90

    def request(member, name):
        hosts[member % 3].db.call("lock_request", f"T{member}", name, "X", hosts[name % 3].site)

    for member in range(size):
        hosts[member % 3].db.call("lock_begin", f"T{member}")
        request(member, member)
    last = size - 1 if closer == "youngest" else 0
    for member in range(size):
        if member != last:
            request(member, (member + 1) % size)
    before = total(hosts, "messages")
    request(last, (last + 1) % size)
    aborted = "SELECT txn FROM lock_transactions WHERE state = 'aborted' AND txn NOT LIKE '%@%'"
    wait_until(lambda: any(host.db.rows(aborted) for host in hosts))
    assert sum(len(host.db.rows("SELECT * FROM lock_deadlocks")) for host in hosts) == 1
    assert total(hosts, "messages") - before < size


@long_form
def test_waits_that_stand_still_cost_no_messages(cluster):
    a, b = hosts = cluster.start(lease_ms=SHORT_LEASE_MS)
    b.db.call("lock_acquire", "hot", -1, "X", "B")
    for txn in ("T", "U"):
        a.db.call("lock_begin", txn)
        a.db.call("lock_request", txn, txn)
        a.db.call("lock_request", txn, "hot", "X", "B")

    def is_quiet_for_a_lease():
        messages, packets = total(hosts, "messages"), a.db.stat("cluster.packets_sent")
        wait_until(lambda: a.db.stat("cluster.packets_sent") > packets + 12)
        return total(hosts, "messages") == messages

    wait_until(is_quiet_for_a_lease)
