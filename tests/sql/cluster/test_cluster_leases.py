"""What becomes of remote locks when a process, an agent, a server or a whole host fails."""

import signal

import pytest

from cluster_kit import SHORT_LEASE_MS
from harness import ProcessDied, raises, wait_until


def acquire(db, name, site, timeout=-1):
    return db.call("lock_acquire", name, timeout, "X", site)


def state_of(host, txn):
    return host.db.column("SELECT state FROM lock_transactions WHERE txn = ?", txn)


def prepare(db, *sites):
    db.call("lock_begin", "T")
    for site in sites:
        assert db.call("lock_request", "T", "row", "X", site) == "granted"
    db.call("lock_prepare", "T", "redo 7")


def test_a_dead_process_loses_its_remote_locks_long_before_the_lease(cluster):
    a, b = cluster.start(lease_ms=600_000)
    holder = a.space.process()
    token = acquire(holder, "n", "B")
    holder.kill()
    assert acquire(b.db, "n", "B", 20_000) > token


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
def test_a_holder_stops_trusting_before_the_home_lets_go(cluster, fault):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    a.db.execute("CREATE TABLE t(x)")
    checker, releaser, writer = a.db, a.space.connect(), a.space.connect()
    token = acquire(checker, "n", "B")
    local = acquire(checker, "kept", "local")
    acquire(releaser, "m", "B")
    writer.execute("BEGIN")
    writer.call("lock_acquire_xact", "w", -1, "X", "B")
    writer.call("lock_acquire_xact", "w")
    writer.execute("INSERT INTO t VALUES (1)")

    a.agent.signal(fault)
    assert acquire(b.db, "n", "B") > token
    with raises("lease_lost", "'w' at site 'B'", "host 'b'"):
        writer.execute("COMMIT")
    assert checker.call("lock_check", "n", token, "B") == 0
    with raises("lease_lost"):
        releaser.call("lock_release", "m", None, "B")
    assert checker.call("lock_check", "kept", local) == 1
    assert checker.rows("SELECT * FROM t") == []
    assert checker.column("SELECT name FROM lock_table") == ["kept"]
    with raises("lease_lost", "still holds 'kept'"):
        acquire(checker, "n", "B")
    with raises("site_down", "host 'b'"):
        acquire(checker, "n", "B")

    a.agent.signal(signal.SIGCONT) if fault == signal.SIGSTOP else a.agent.start()
    cluster.wait_until_joined()
    assert checker.call("lock_try", "n", 0, "X", "B") == 0
    assert acquire(checker, "m", "B") > 0


def test_waiters_for_a_lost_site_get_site_down(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    acquire(b.db, "n", "B")
    waiter = a.space.process()
    waiter.start("SELECT lock_acquire('n', -1, 'X', 'B')")
    a.db.call("lock_begin", "T")
    a.db.call("lock_request", "T", "n", "X", "B")
    b.db.wait_for_waiters(2)
    b.agent.signal(signal.SIGSTOP)
    with raises("site_down", "'B'"):
        acquire(a.db, "other", "B", 1)
    with raises("site_down", "'B'"):
        waiter.finish()
    with raises("site_down"):
        a.db.call("lock_wait", "T")
    assert a.db.rows("SELECT host, state FROM lock_cluster_table") == [("b", "unreachable")]

    b.agent.signal(signal.SIGCONT)
    cluster.wait_until_joined()
    b.db.call("lock_release_all")
    assert a.db.call("lock_request", "T", "n", "X", "B") == "granted"
    assert a.db.call("lock_wait", "T", 0) == "granted"


def test_locks_outlast_a_restart_of_the_server_within_the_lease(cluster):
    a, b = cluster.start()
    token = acquire(a.db, "n", "B")
    asker = a.space.process()
    cluster.server.kill()
    asker.start("SELECT lock_acquire('m', -1, 'X', 'B')")
    a.db.wait_for_waiters(1)
    cluster.server.start()
    assert asker.result() > 0
    assert b.db.call("lock_check", "n", token, "B") == a.db.call("lock_check", "n", token, "B") == 1


@pytest.mark.parametrize("reboot", [False, True])
def test_a_restarted_home_grants_nothing_that_may_still_be_trusted(cluster, reboot):
    a, b = cluster.start(lease_ms=2 * SHORT_LEASE_MS)
    token = acquire(a.db, "n", "B")
    if reboot:
        b.reboot()
        with raises("site_down", "has restarted"):
            acquire(b.db, "n", "B")
        assert b.db.call("lock_try", "n") > 0
    else:
        b.agent.kill()
        b.space.close()
        b.db = b.space.connect()

    def try_at_home():
        try:
            return b.db.call("lock_try", "n", 0, "X", "B")
        except Exception as error:
            assert "site_down" in str(error)
    assert wait_until(try_at_home) > token
    assert a.db.call("lock_check", "n", token, "B") == 0


def test_a_clean_stop_with_nothing_lent_needs_no_pause_afterwards(cluster):
    a, b = cluster.start()
    acquire(b.db, "n", "A")
    assert b.agent.terminate() == 0
    with raises("lease_lost"):
        b.db.call("lock_release_all")
    a.wait_to_see(b, "down")
    b.reboot()
    assert acquire(b.db, "n", "B") > 0
    with raises("site_down", "lockgraph serve"):
        acquire(b.db, "n", "A")


def test_prepared_locks_go_in_doubt_everywhere_and_any_host_resolves_them(cluster):
    a, b, c = cluster.start("abc")
    coordinator = a.space.process()
    prepare(coordinator, "A", "B", "C")
    assert state_of(b, "T@a") == state_of(c, "T@a") == ["prepared"]
    waiter = c.space.process()
    waiter.start("SELECT lock_acquire('row', -1, 'X', 'B')")
    b.db.wait_for_waiters(1)
    coordinator.kill()
    with raises("in_doubt", "T@a", "redo 7"):
        waiter.finish()
    with raises("in_doubt", "T@a"):
        acquire(c.db, "row", "B")

    assert b.db.call("lock_commit", "T@a") == 1
    assert state_of(a, "T") == state_of(b, "T@a") == []
    wait_until(lambda: state_of(c, "T@a") == [])
    for host, txn in [(a, "T"), (b, "T@a"), (c, "T@a")]:
        with raises("invalid", "already committed"):
            host.db.call("lock_rollback", txn)


def test_prepared_locks_outlive_reboots_of_both_hosts(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    prepare(a.db, "B")
    locks = b.db.rows("SELECT name, txn, token FROM lock_table")
    a.reboot()
    wait_until(lambda: state_of(b, "T@a") == ["in-doubt"])
    b.reboot()
    assert b.db.rows("SELECT name, txn, token FROM lock_table") == locks
    assert state_of(a, "T") == ["in-doubt"]

    # The outcome reaches a host that was away.
    a.db.call("lock_commit", "T")
    a.agent.start()
    b.agent.start()
    wait_until(lambda: state_of(b, "T@a") == [])
    with raises("invalid", "already committed"):
        b.db.call("lock_rollback", "T@a")


def test_an_operator_can_free_the_prepared_locks_of_a_lost_host(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    prepare(a.db, "B")
    a.agent.kill()
    wait_until(lambda: state_of(b, "T@a") == ["in-doubt"])
    assert state_of(a, "T") == ["prepared"]
    assert b.db.call("lock_rollback", "T@a") == 1
    assert acquire(b.db, "row", "B") > 0


@pytest.mark.parametrize("point, left", [("prepare.elsewhere", []), ("prepare.written", []),
                                         ("prepare.durable", ["in-doubt"])])
def test_a_death_during_prepare_leaves_all_hosts_or_none(cluster, point, left):
    a, b, c = cluster.start("abc")
    with pytest.raises(ProcessDied):
        prepare(a.space.process(fail_at=point), "B", "C")
    wait_until(lambda: state_of(a, "T") == state_of(b, "T@a") == state_of(c, "T@a") == left)


def test_a_prepare_that_one_host_misses_is_undone_at_the_others(cluster):
    a, b, c = cluster.start("abc", lease_ms=SHORT_LEASE_MS)
    a.db.call("lock_begin", "T")
    for site in "BC":
        a.db.call("lock_request", "T", "row", "X", site)
    c.agent.kill()
    with raises("site_down", "host 'c'"):
        a.db.call("lock_prepare", "T")
    assert state_of(a, "T") == ["aborted"]
    wait_until(lambda: state_of(b, "T@a") == [])
