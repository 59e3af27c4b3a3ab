"""Locks and deadlocks between hosts, through real agents and a real NATS server."""

import itertools
import json
import random

import pytest

from harness import raises, seeds, wait_until

DETECTORS = ["edge-chasing", "path-pushing", "centralized"]
MODES = ["IS", "IX", "S", "U", "SIX", "X"]


def acquire(db, name, site, mode="X", timeout=-1):
    return db.call("lock_acquire", name, timeout, mode, site)


def start_acquire(process, name, site):
    process.start("SELECT lock_acquire(?, -1, 'X', ?)", name, site)


def states(host):
    return dict(host.db.rows("SELECT txn, state FROM lock_transactions WHERE txn LIKE 'T_'"))


def all_states(hosts):
    return {txn: state for host in hosts for txn, state in states(host).items()}


def aborted(hosts):
    return sorted(txn for txn, state in all_states(hosts).items() if state == "aborted")


def deadlocks(hosts):
    return [row for host in hosts for row in host.db.rows(
        "SELECT method, victim, path, phantom FROM lock_deadlocks")]


def test_a_remote_lock_excludes_and_is_seen_from_both_ends(cluster):
    a, b, c = cluster.start("abc")
    token = acquire(a.db, "order:7", "B")
    own = a.db.call("lock_self")
    assert acquire(a.db, "order:7", "B") == token
    sql = "SELECT site, name, txn, state, token FROM lock_table"
    assert a.db.rows(sql) == [("B", "order:7", own, "granted", token)]
    assert b.db.rows(sql) == [("B", "order:7", f"{own}@a", "granted", token)]
    assert b.db.value("SELECT host FROM lock_transactions WHERE txn LIKE '%@a'") == "a"

    for host in (b, c):
        assert host.db.call("lock_try", "order:7", 0, "X", "B") == 0
        with raises("timeout", "'order:7' at site 'B'", f"{own}@a"):
            acquire(host.db, "order:7", "B", timeout=5)
    assert [host.db.call("lock_check", "order:7", token, "B") for host in (a, b, c)] == [1, 1, 1]

    waiter = c.space.process()
    start_acquire(waiter, "order:7", "B")
    b.db.wait_for_waiters(1)
    assert a.db.call("lock_release", "order:7", None, "B") == 1
    assert not waiter.done()
    assert a.db.call("lock_release", "order:7", None, "B") == 1
    assert waiter.result() > token
    assert [host.db.call("lock_check", "order:7", token, "B") for host in (a, b, c)] == [0, 0, 0]

    # A release has reached the home when it returns.
    assert waiter.call("lock_release_all") == 1
    assert [host.db.rows(sql) for host in (a, b, c)] == [[], [], []]
    assert b.db.stat("transactions") == 0


def test_every_pair_of_modes_conflicts_as_it_does_locally(cluster):
    a, b = cluster.start()
    other = a.space.connect()
    for held, asked in itertools.product(MODES, MODES):
        granted = []
        for site, asker in [("local", other), ("B", other), ("B", b.db)]:
            acquire(a.db, "n", site, held)
            granted.append(asker.call("lock_try", "n", 0, asked, site) > 0)
            asker.call("lock_release_all")
            a.db.call("lock_release_all")
        assert len(set(granted)) == 1, (held, asked)


def test_names_stay_exact_and_local_stays_private(cluster):
    a, b = cluster.start()
    for name in [b"\x00\xff", "在庫 'x' >.*", "n" * 1024]:
        acquire(a.db, name, "B")
        assert b.db.call("lock_try", name, 0, "X", "B") == 0
    acquire(a.db, "same", "local")
    assert b.db.call("lock_try", "same") > 0
    assert a.db.rows("SELECT * FROM lock_sites") == [
        ("local", "up", "a"), ("A", "up", "a"), ("B", "up", "b")]
    with raises("invalid", "no site"):
        acquire(a.db, "n", "local@b")


def test_transaction_scope_and_savepoints(cluster):
    a, b = cluster.start()
    a.db.execute("BEGIN")
    a.db.call("lock_acquire_xact", "first", -1, "X", "B")
    a.db.execute("SAVEPOINT s")
    a.db.call("lock_acquire_xact", "second", -1, "X", "B")
    a.db.execute("ROLLBACK TO s")
    wait_until(lambda: b.db.column("SELECT name FROM lock_table") == ["first"])
    a.db.execute("COMMIT")
    assert b.db.rows("SELECT * FROM lock_table") == []


def test_named_transactions_wait_withdraw_and_are_killed_from_either_host(cluster):
    a, b = cluster.start()
    acquire(b.db, "n", "B")
    a.db.call("lock_begin", "T1")
    assert a.db.call("lock_request", "T1", "free", "X", "B") == "granted"
    assert a.db.call("lock_request", "T1", "n", "X", "B") == "waiting"
    assert a.db.call("lock_withdraw", "T1", "n", "B") == 1
    assert b.db.rows("SELECT * FROM lock_waits") == []
    assert a.db.call("lock_request", "T1", "n", "X", "B") == "waiting"
    b.db.call("lock_release_all")
    assert a.db.call("lock_wait", "T1@a", -1) == "granted"

    for function in ("lock_commit", "lock_restart", "lock_wait", "lock_join"):
        with raises("invalid", "belongs to host 'a'"):
            b.db.call(function, "T1@a")
    assert b.db.call("lock_kill", "T1@a") == 2
    assert b.db.rows("SELECT * FROM lock_table") == []
    with raises("killed"):
        a.db.call("lock_commit", "T1")


def test_cluster_tables_gather_from_every_host_and_name_the_silent(cluster):
    a, b, c = cluster.start("abc")
    for host, txn in [(a, "T1"), (c, "T2")]:
        host.db.call("lock_begin", txn)
        host.db.call("lock_request", txn, "n", "X", "B")
    a.db.call("lock_request", "T1", "mine")
    locks = "SELECT host, site, name, txn, state FROM lock_cluster_table ORDER BY 1, 4"
    waits = "SELECT host, waiter, blocker, site, name, kind FROM lock_cluster_waits"
    for host in (a, b, c):
        assert host.db.rows(locks) == [("a", "local", "mine", "T1@a", "granted"),
                                       ("b", "B", "n", "T1@a", "granted"),
                                       ("b", "B", "n", "T2@c", "waiting")]
        assert host.db.rows(waits) == [("b", "T2@c", "T1@a", "B", "n", "hard")]
    b.agent.kill()
    assert b.db.rows(waits)[1:] in ([("a", None, None, None, None, "unreachable"),
                                     ("c", None, None, None, None, "unreachable")],
                                    [("c", None, None, None, None, "unreachable"),
                                     ("a", None, None, None, None, "unreachable")])
    assert "lock_cluster_table" not in json.loads(b.db.call("lock_status"))


@pytest.mark.parametrize("method", DETECTORS)
def test_a_ring_over_three_hosts_costs_its_youngest_whoever_closes_it(cluster, method):
    hosts = cluster.start("abc", deadlock=method, victim="lowest-priority")
    for order in itertools.permutations(range(3)):
        for index, host in enumerate(hosts):
            host.db.call("lock_begin", f"T{index}", 0 if index == 1 else 1)
            assert host.db.call("lock_request", f"T{index}", "n", "X", host.site) == "granted"
        for index in order:
            hosts[index].db.call("lock_request", f"T{index}", "n", "X", hosts[index - 1].site)
        assert hosts[2].db.call("lock_wait", "T2", 20_000) == "granted"
        assert all_states(hosts) == {"T0": "waiting", "T1": "aborted", "T2": "active"}
        for index, host in enumerate(hosts):
            host.db.call("lock_rollback", f"T{index}")

    found = deadlocks(hosts)
    assert len(found) == 6
    for used, victim, path, phantom in found:
        assert (used, victim, phantom) == (method, "T1@b", None)
        assert [(step["waiter"].partition("@")[0], step["site"]) for step in json.loads(path)] == [
            ("T1", "A"), ("T0", "C"), ("T2", "B")]


@pytest.mark.parametrize("method", DETECTORS)
def test_a_cycle_through_both_local_sites_and_a_write_lock(cluster, method):
    a, b = cluster.start(deadlock=method)
    a.db.execute("CREATE TABLE t(x)")
    writer, holder = a.space.processes(2)
    first, second = b.space.processes(2)
    for process in (writer, holder):
        process.call("lock_queue_writes", -1)
    writer.rows("BEGIN IMMEDIATE")
    acquire(holder, "x", "B")
    acquire(first, "y", "A")
    acquire(second, "z", "local")

    start_acquire(writer, "y", "A")
    start_acquire(first, "z", "local")
    holder.start("INSERT INTO t VALUES (1)")
    a.db.wait_for_waiters(2)
    b.db.wait_for_waiters(1)
    start_acquire(second, "x", "B")
    wait_until(lambda: deadlocks([a, b]), "a victim")
    [(_, _, path, _)] = deadlocks([a, b])
    assert sorted(step["name"][:12] for step in json.loads(path)) == ["sqlite:write", "x", "y", "z"]
    wait_until(lambda: any(each.done() for each in (writer, holder, first, second)))


def test_a_named_coordinator_on_another_host(cluster):
    a, b, c = cluster.start("abc", deadlock="centralized")
    cluster.configure(coordinator="C")
    for host, txn in [(a, "T0"), (b, "T1")]:
        host.db.call("lock_begin", txn)
        host.db.call("lock_request", txn, "n", "X", host.site)
    a.db.call("lock_request", "T0", "n", "X", "B")
    b.db.call("lock_request", "T1", "n", "X", "A")
    assert len(wait_until(lambda: aborted([a, b]))) == 1
    assert c.db.stat("messages.poll") > 0 == a.db.stat("messages.poll")


def test_blocked_connections_on_two_hosts_lose_one_victim(cluster):
    a, b = cluster.start()
    older, younger = a.space.process(), b.space.process()
    acquire(older, "x", "B")
    # Its host has heard from the other since, so it is the younger on both.
    acquire(younger, "y", "A")
    start_acquire(younger, "x", "B")
    b.db.wait_for_waiters(1)
    start_acquire(older, "y", "A")
    with raises("deadlock", "'x' at site 'B'", "still holds 'y' at site 'A'"):
        younger.finish()
    assert not older.done()
    younger.call("lock_release_all")
    assert older.result() > 0


def test_joined_connections_count_as_one_on_other_hosts(cluster):
    a, b = cluster.start()
    holder, asker, other = a.space.connect(), a.space.process(), b.space.process()
    acquire(holder, "x", "B")
    acquire(other, "y", "B")
    holder.call("lock_join", asker.call("lock_self"))
    start_acquire(other, "x", "B")
    start_acquire(asker, "y", "B")
    wait_until(lambda: deadlocks([a, b]), "a victim")


def test_wait_die_and_wound_wait(cluster):
    a, b = cluster.start(deadlock="wait-die")
    a.db.call("lock_begin", "T0")
    a.db.call("lock_request", "T0", "x", "X", "B")
    b.db.call("lock_begin", "T1")
    b.db.call("lock_request", "T1", "y", "X", "A")
    assert a.db.call("lock_request", "T0", "y", "X", "A") == "waiting"
    assert b.db.call("lock_request", "T1", "x", "X", "B") == "aborted"
    assert a.db.call("lock_wait", "T0") == "granted"
    b.db.call("lock_restart", "T1")
    assert b.db.call("lock_request", "T1", "y", "X", "A") == "aborted"
    assert b.db.value("SELECT reason FROM lock_transactions WHERE txn = 'T1'") == "died"

    cluster.configure(deadlock="wound-wait")
    b.db.call("lock_restart", "T1")
    assert b.db.call("lock_request", "T1", "z", "X", "A") == "granted"
    a.db.call("lock_request", "T0", "z", "X", "A")
    assert a.db.call("lock_wait", "T0") == "granted"
    with raises("wounded"):
        b.db.call("lock_commit", "T1")


def test_a_wounded_connection_keeps_its_locks_but_may_not_wait_anywhere(cluster):
    a, b, c = cluster.start("abc", deadlock="wound-wait")
    a.db.call("lock_begin", "T0")
    for site in "ABC":
        a.db.call("lock_request", "T0", "old", "X", site)
    acquire(b.db, "young", "A")
    assert a.db.call("lock_request", "T0", "young", "X", "A") == "waiting"
    for site in "AABC":
        with raises("wounded", "still holds 'young'"):
            acquire(b.db, "old", site, timeout=20_000)
    assert a.db.call("lock_wait", "T0", 0) == "waiting"
    b.db.call("lock_release_all")
    assert a.db.call("lock_wait", "T0", 0) == "granted"


@pytest.mark.parametrize("key, value", [("deadlock", "wait-die"), ("victim", "least-work")])
def test_hosts_that_disagree_are_told(cluster, key, value):
    a, b = cluster.start()
    b.db.call("lock_config", key, value)
    with raises("invalid", key, value, "host 'a'", "host 'b'"):
        acquire(a.db, "n", "B")
    assert a.db.rows("SELECT * FROM lock_table") == []
    a.db.call("lock_config", key, value)
    assert acquire(a.db, "n", "B") > 0


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("method", [*DETECTORS, "wait-die", "wound-wait"])
def test_random_requests_always_come_to_an_end(cluster, method, seed):
    hosts = cluster.start("abc", deadlock=method)
    chance = random.Random(seed)
    for _ in range(15):
        txns = {f"T{index}": chance.choice(hosts) for index in range(6)}
        for txn, host in txns.items():
            host.db.call("lock_begin", txn)
        for txn, host in chance.choices(list(txns.items()), k=18):
            host.db.call("lock_request", txn, chance.choice("xy"), chance.choice(["S", "X", "IX"]),
                         chance.choice(["local", "A", "B", "C"]))
        stamps = [row for host in hosts for row in host.db.column(
            "SELECT timestamp FROM lock_transactions WHERE txn LIKE 'T_'")]
        assert len(set(stamps)) == 6
        while txns:
            txn = wait_until(lambda: next(
                (txn for txn, state in all_states(hosts).items() if state != "waiting"), None),
                "a transaction that does not wait")
            txns.pop(txn).db.call("lock_rollback", txn)
    wait_until(lambda: not any(host.db.stat("transactions") for host in hosts), "proxies to end")
    assert [host.db.stat("cluster.malformed") for host in hosts] == [0, 0, 0]
