"""Sites that outlive their home. In each test, host a is the first home of the site G."""

import signal
import sqlite3
from pathlib import Path

import pytest

from cluster_kit import LONG_LEASE_MS, NatsServer
from etcd_kit import (FAILOVER_LEASE_MS, add_failover_site, encoded, post, records_in,
                      start_with_failover, wait_for_home)
from harness import ProcessDied, long_form, raises, wait_until


def acquire(db, name, mode="X", site="G"):
    return db.call("lock_acquire", name, -1, mode, site)


def prepare(db, txn, *sites):
    db.call("lock_begin", txn)
    for site in sites:
        assert db.call("lock_request", txn, txn, "X", site) == "granted"
    db.call("lock_prepare", txn, f"redo {txn}")


def locks_at(home):
    return home.db.rows("""SELECT name, mode, state, token FROM lock_table WHERE site = 'G'
                           ORDER BY name, token""")


def outcome(db, name):
    """A token, 0, or the error's word."""
    try:
        return db.call("lock_try", name, 0, "X", "G")
    except sqlite3.Error as error:
        return str(error).split(": ")[1]


def test_holders_and_waiters_outlast_the_home_which_is_fenced(cluster):
    a, b, c = start_with_failover(cluster, "abc")
    a.db.call("lock_config", "token_floor", 1 << 40)
    wait_until(lambda: outcome(a.db, "of a") != "site_down")
    waiters = {}
    tokens = {"of a": acquire(a.db, "of a")}
    for holder, other in [(b, c), (c, b)]:
        tokens[holder.name] = acquire(holder.db, holder.name)
        acquire(holder.db, "shared", "S")
        holder.db.call("lock_acquire_permit", "pool", 2, -1, "G")
        waiters[holder] = other.space.process()
        waiters[holder].start("SELECT lock_acquire(?, -1, 'X', 'G')", holder.name)
    stranded = a.space.process()
    stranded.start("SELECT lock_acquire('b', -1, 'X', 'G')")
    a.db.wait_for_waiters(3)
    before = [row for row in locks_at(a) if row[2] == "granted" and row[0] != "of a"]

    a.agent.signal(signal.SIGSTOP)
    assert acquire(b.db, "of a") > max(tokens.values())
    home = wait_for_home([b, c], "G")
    assert [row for row in locks_at(home) if row[2] == "granted" and row[0] != "of a"] == before
    assert c.db.call("lock_try_permit", "pool", 2, 0, "G") == 0
    # Its agent has had no chance to tell it.
    assert [outcome(a.db, "free") for _ in range(2)] == ["lease_lost", "site_down"]
    with raises("lease_lost"):
        stranded.finish()

    a.agent.signal(signal.SIGCONT)
    assert wait_for_home([a, b, c], "G") is home
    assert outcome(a.db, "of a") == 0
    for holder in (b, c):
        assert a.db.call("lock_check", holder.name, tokens[holder.name], "G") == 1
        assert not waiters[holder].done()
        holder.db.call("lock_release", holder.name, None, "G")
        assert waiters[holder].result() > max(tokens.values())


def test_restarting_agents_costs_no_lock_and_loses_no_release(cluster):
    a, b = start_with_failover(cluster, "ab", LONG_LEASE_MS)
    tokens = {host: acquire(host.db, host.name) for host in (a, b)}
    waiter = b.space.process()
    first = acquire(b.db, "again")
    acquire(a.db, "passed on")
    waiter.start("SELECT lock_acquire('passed on', -1, 'X', 'G')")
    a.db.wait_for_waiters(1)
    acquire(b.db, "released")

    b.agent.kill()
    b.db.call("lock_release", "released", None, "G")
    b.db.call("lock_release", "again", None, "G")
    a.db.call("lock_release", "passed on", None, "G")
    assert a.agent.terminate() == 0
    assert acquire(a.db, "meanwhile") > 0
    for host in (a, b):
        host.agent.start()
    assert acquire(b.db, "again") > first
    assert waiter.result() > 0 and acquire(a.db, "released") > 0
    assert wait_for_home([a, b], "G") is a
    for host, other in [(a, b), (b, a)]:
        assert host.db.call("lock_check", host.name, tokens[host], "G") == 1
        assert outcome(other.db, host.name) == 0


def test_prepared_locks_follow_the_site_and_outlast_their_own_host(cluster):
    a, b, c = start_with_failover(cluster, "abc")
    prepare(a.db, "T", "G")
    prepare(a.db, "U", "G")
    prepare(b.db, "V", "G", "C")
    before = locks_at(a)
    a.reboot()
    home = wait_for_home([b, c], "G")
    assert locks_at(home) == before
    with raises("in_doubt", "T@a", "redo T"):
        acquire(c.db, "T")
    assert outcome(c.db, "V") == 0
    b.db.call("lock_commit", "V")
    assert acquire(c.db, "V") > 0

    # One by an operator, while its host is away, and one by that host.
    home.db.call("lock_rollback", "T@a")
    assert acquire(c.db, "T") > 0
    a.db.call("lock_commit", "U")
    a.agent.start()
    wait_until(lambda: outcome(c.db, "U") != "in_doubt")
    assert acquire(c.db, "U") > 0
    a.db.call("lock_rollback", "T")


@long_form
def test_a_host_that_comes_back_alone_has_the_prepared_locks_of_all(cluster):
    a, b = start_with_failover(cluster, "ab")
    prepare(a.db, "T", "G")
    prepare(b.db, "U", "G")
    before, token = locks_at(a), acquire(b.db, "n")
    for host in (a, b):
        host.reboot()
    stranger = cluster.add("c", "--lease-ms", FAILOVER_LEASE_MS, "--etcd", cluster.etcd.url)
    wait_for_home([stranger], "G")
    assert locks_at(stranger) == before and acquire(stranger.db, "n") > token
    stranger.reboot()
    a.agent.start()
    wait_for_home([a], "G")
    assert locks_at(a) == before
    a.db.call("lock_commit", "T")
    a.db.call("lock_commit", "U@b")
    assert locks_at(a) == []


@pytest.mark.parametrize("point, left", [("prepare.elsewhere", []),
                                         ("prepare.durable", ["in-doubt"])])
@long_form
def test_a_death_during_prepare_leaves_it_everywhere_or_nowhere(cluster, point, left):
    a, b = start_with_failover(cluster, "ab")
    with pytest.raises(ProcessDied):
        prepare(b.space.process(fail_at=point), "T", "G")
    sql = "SELECT state FROM lock_transactions WHERE txn GLOB 'T*'"
    wait_until(lambda: a.db.column(sql) == b.db.column(sql) == left)
    assert (outcome(a.db, "T") == "in_doubt") == bool(left)


@pytest.mark.parametrize("scheme", ["edge-chasing", "path-pushing", "centralized", "wound-wait"])
@long_form
def test_a_cycle_that_closes_while_the_site_has_no_home_is_broken(cluster, scheme):
    a, b, c = start_with_failover(cluster, "abc")
    cluster.configure(deadlock=scheme)
    parties = one, other = b.space.process(), c.space.process()
    acquire(one, "x")
    acquire(other, "y", site="C")
    a.agent.kill()
    one.start("SELECT lock_acquire('y', -1, 'X', 'C')")
    other.start("SELECT lock_acquire('x', -1, 'X', 'G')")
    [victim] = wait_until(lambda: [party for party in parties if party.done()])
    with pytest.raises(sqlite3.Error, match="deadlock|wounded"):
        victim.finish()
    victim.call("lock_release_all")
    assert (other if victim is one else one).result() > 0


@long_form
def test_a_home_that_reaches_etcd_but_no_other_host_gives_way(cluster, tmp_path):
    a, b, c = start_with_failover(cluster, "abc")
    token = acquire(b.db, "n")
    (tmp_path / "apart").mkdir()
    apart = cluster.keep(NatsServer(tmp_path / "apart"))
    a.agent.kill()
    a.agent.command[a.agent.command.index(cluster.server.url)] = apart.url
    a.agent.start()
    wait_for_home([b, c], "G")
    assert "over NATS" in a.agent.log() and outcome(a.db, "free") == "site_down"
    assert c.db.call("lock_check", "n", token, "G") == 1


@long_form
def test_a_rolling_restart_of_etcd_and_nats_costs_no_lock(cluster):
    a, b = start_with_failover(cluster, "ab", 5000, members=3)
    tokens = {host: acquire(host.db, host.name) for host in (a, b)}
    for index, server in enumerate([*cluster.etcd.members, cluster.server] * 2):
        server.kill() if index > 3 else server.terminate()
        server.start()
        server.wait_for("Server is ready|serving (insecure )?client")
        prepare(b.db, "T", "G")
        b.db.call("lock_commit", "T")
    for host in (a, b):
        assert host.db.call("lock_check", host.name, tokens[host], "G") == 1
        assert "lost its lease" not in host.agent.log()


@long_form
def test_without_etcd_nothing_is_held_or_granted_and_other_sites_go_on(cluster):
    a, b = start_with_failover(cluster, "ab")
    token, plain = acquire(b.db, "n"), acquire(b.db, "n", site="A")
    cluster.etcd.members[0].kill()
    wait_until(lambda: outcome(a.db, "n") == outcome(b.db, "m") == "site_down")
    assert b.db.call("lock_check", "n", plain, "A") == 1
    cluster.etcd.members[0].start()
    wait_for_home([a, b], "G")
    assert acquire(a.db, "n") > token


def test_adding_and_removing_and_a_host_without_etcd(cluster):
    a, b = start_with_failover(cluster, "ab", LONG_LEASE_MS)
    outsider = cluster.add("c")
    assert add_failover_site(b, "G") == 0 and b.db.call("lock_add_site", "H", "FAILOVER") == 1
    assert acquire(a.db, "n", site="H") > 0
    assert a.db.rows("SELECT host, sites FROM lock_hosts LIMIT 2") == [
        ("a", '["A","G"]'), ("b", '["B","H"]')]
    for call, fragment in [(("lock_add_site", "G"), "failover"),
                           (("lock_add_site", "B", "failover"), "does not fail over"),
                           (("lock_add_site", "x", "spare"), "'failover'"),
                           (("lock_stop_site", "G"), "fails over"),
                           (("dining_seat", "p", "G"), "fails over"),
                           (("lock_remove_site", "H"), "lives on host 'b'")]:
        with raises("invalid", fragment):
            a.db.call(*call)
    with raises("invalid", "holds 'n'"):
        b.db.call("lock_remove_site", "H")
    a.db.call("lock_release_all")
    b.db.call("lock_remove_site", "H")
    wait_until(lambda: a.state_of("H") == b.state_of("H") == [])

    wait_until(lambda: outsider.state_of("G") == ["down"])
    with raises("site_down", "etcd"):
        acquire(outsider.db, "n")
    with raises("invalid", "--etcd"):
        outsider.db.call("lock_add_site", "x", "failover")


@long_form
def test_a_record_that_outlived_its_transaction_is_not_put_beside_a_later_holder(cluster):
    a, b = start_with_failover(cluster, "ab", LONG_LEASE_MS)
    prepare(b.db, "T", "G")
    [record] = records_in(cluster.etcd.url, "prepared/")
    b.db.call("lock_commit", "T")
    token = acquire(a.db, "T")
    wait_until(lambda: records_in(cluster.etcd.url, "prepared/") == [])
    # As if its host had failed before it could delete the record.
    b.agent.kill()
    [member] = records_in(cluster.etcd.url, "member/b")
    post(cluster.etcd.url, "kv/deleterange", key=member["key"])
    post(cluster.etcd.url, "kv/put", key=record["key"], value=record["value"])
    wait_until(lambda: records_in(cluster.etcd.url, "prepared/") == [])
    assert locks_at(a) == [("T", "X", "granted", token)]


@long_form
def test_a_home_whose_work_keeps_failing_gives_way(cluster):
    a, b = start_with_failover(cluster, "ab")
    token = acquire(b.db, "n")
    Path(f"{a.space.path}-locks-durable").unlink()
    # It cannot note this site, and fails at each attempt.
    [site] = records_in(cluster.etcd.url, "site/")
    post(cluster.etcd.url, "kv/put", key=encoded("lockgraph/default/site/H"), value=site["value"])
    wait_for_home([b], "G")
    assert b.db.call("lock_check", "n", token, "G") == 1


@long_form
def test_a_host_that_cannot_reach_nats_does_not_join(cluster):
    [a] = start_with_failover(cluster, "a")
    cluster.server.kill()
    a.agent.signal(signal.SIGSTOP)
    wait_until(lambda: outcome(a.db, "n") in ("lease_lost", "site_down"))
    a.agent.signal(signal.SIGCONT)
    wait_until(lambda: records_in(cluster.etcd.url, "member/") == [])
    assert a.agent.log().count("joined the hosts") == 1
    cluster.server.start()
    wait_for_home([a], "G")


@long_form
def test_an_old_home_does_not_bring_back_prepared_locks_that_were_resolved_elsewhere(cluster):
    a, b = start_with_failover(cluster, "ab")
    prepare(a.db, "T", "G")
    prepare(a.db, "U", "G")
    a.agent.kill()
    wait_for_home([b], "G")
    b.db.call("lock_rollback", "T@a")
    wait_until(lambda: len(records_in(cluster.etcd.url, "prepared/")) == 1)
    a.agent.start()
    wait_for_home([a, b], "G")
    b.agent.kill()
    wait_for_home([a], "G")
    assert acquire(a.db, "T") > 0 and outcome(a.db, "U") == 0


@long_form
def test_prepared_locks_past_the_limit_are_refused_and_cost_no_lease(cluster):
    [a] = start_with_failover(cluster, "a", LONG_LEASE_MS)

    def prepare_many(txn):
        a.db.call("lock_begin", txn)
        for number in range(230):
            a.db.call("lock_request", txn, f"{txn}{number}".ljust(1000), "X", "G")
        a.db.call("lock_prepare", txn)
    for txn in "TUVW":
        prepare_many(txn)
    with raises("limit", "1024 KB"):
        prepare_many("X")
    a.db.call("lock_commit", "T")
    wait_until(lambda: len(records_in(cluster.etcd.url, "prepared/")) == 3)
    assert "lost its lease" not in a.agent.log()
