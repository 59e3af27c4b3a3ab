"""lock_claim, lock_use_space, lock_join, and named transactions with a lease."""

import contextlib
import time

import pytest
from harness import connect, raises, wait_until

CLAIM = "SELECT lock_claim(column1) FROM (VALUES (1), (2), ('3'), (x'00ff'), (4.5))"


def test_each_claim_takes_one_new_name_and_returns_it_unchanged(space, db):
    space.connect().call("lock_acquire", 2)
    claimed = [db.value(CLAIM) for _ in range(5)]
    assert [repr(each) for each in claimed] == ["1", "'3'", r"b'\x00\xff'", "4.5", "None"]
    assert db.call("lock_release_all") == 4


def test_claims_in_a_mode_by_group_and_of_no_rows(space, db):
    shared = CLAIM.replace("column1", "column1, 'shared'")
    assert db.value(shared) == space.connect().value(shared) == 1
    assert db.value(f"{CLAIM} WHERE 0") is None
    assert db.column("""SELECT lock_claim(column2) FROM (VALUES (1, 'a'), (1, 'b'), (2, 'c'))
                        GROUP BY column1""") == ["a", "c"]
    with raises("invalid", "lock_claim(name, mode)"):
        db.call("lock_claim", None)


def test_a_dead_workers_claim_is_free(space, db):
    worker = space.process()
    assert (worker.value(CLAIM), db.value(CLAIM)) == (1, 2)
    worker.kill()
    assert db.value(CLAIM) == 1


def test_a_connection_moves_with_its_settings_and_can_come_back(space, new_space, db):
    other = new_space("other.db")
    there = other.connect()
    there.call("lock_acquire", "a")
    db.rows("SELECT lock_config('label', 'mover'), lock_config('priority', 3)")
    db.call("lock_use_space", str(other.path))
    assert db.call("lock_try", "a") == 0
    db.call("lock_acquire", "b")
    assert there.column("SELECT priority FROM lock_transactions WHERE label = 'mover'") == [3]
    assert db.call("lock_use_space", f"{other.path.parent}/./other.db") == 1
    assert db.call("lock_release", "b") == 1
    db.call("lock_use_space", None)
    assert db.call("lock_try", "a") > 0
    assert space.connect().call("lock_try", "a") == 0


@pytest.mark.parametrize("sql, advice", [
    ("SELECT lock_acquire('a')", "lock_release_all()"),
    ("BEGIN; SELECT lock_acquire_xact('a')", "COMMIT or ROLLBACK"),
    ("SELECT lock_queue_writes(); BEGIN IMMEDIATE", "COMMIT or ROLLBACK"),
    ("SELECT lock_begin('T'), lock_request('T', 'a')", "lock_commit()"),
])
def test_a_holder_cannot_move(new_space, db, sql, advice):
    db.executescript(sql)
    with raises("invalid", "cannot change its space", advice):
        db.call("lock_use_space", str(new_space("other.db").path))
    assert db.value("SELECT count(*) FROM lock_table") == 1


@pytest.mark.parametrize("name", ["missing.db", ".", "test.db\0"])
def test_the_database_must_exist(db, tmp_path, name):
    with raises("invalid", "a database file that exists"):
        db.call("lock_use_space", f"{tmp_path}/{name}")
    assert [path.name for path in tmp_path.iterdir()] == ["test.db"]


def test_a_forked_child_stays_in_the_space_that_was_chosen(space, new_space, db):
    db.call("lock_acquire", "a")
    parent = new_space("other.db").process()
    parent.call("lock_use_space", str(space.path))
    assert parent.python("""if os.fork() == 0:
        os._exit(7 + db.execute("SELECT lock_try('a') > 0").fetchone()[0])
result = os.waitstatus_to_exitcode(os.wait()[1])""") == 7


def test_one_threads_two_connections_cannot_wait_for_each_other(space, db):
    second = space.connect()
    db.call("lock_acquire", "a")
    second.call("lock_join", db.call("lock_self"))
    with raises("deadlock", "'a'"):
        second.call("lock_acquire", "a")
    second.call("lock_join", None)
    with raises("timeout"):
        second.call("lock_acquire", "a", 1)


def test_a_cycle_through_joined_connections(space, db):
    second, other = space.connect(), space.process()
    db.call("lock_acquire", "mine")
    second.call("lock_acquire", "second's")
    other.call("lock_acquire", "other's")
    other.start("SELECT lock_acquire('second''s')")
    db.wait_for_waiters(1)
    second.call("lock_join", db.call("lock_self"))
    assert db.column("SELECT blocker FROM lock_waits") == [db.call("lock_self")]
    assert db.call("lock_try", "other's", 20) == 0
    with raises("deadlock"):
        other.finish()


def test_a_joined_connection_cannot_wait_for_its_own_threads_write(space, db):
    second = space.connect()
    second.call("lock_join", db.call("lock_self"))
    db.executescript("SELECT lock_queue_writes(); BEGIN IMMEDIATE")
    second.call("lock_queue_writes")
    with pytest.raises(Exception, match="database is locked"):
        second.rows("BEGIN IMMEDIATE")
    assert db.stat("deadlocks") == 1


def test_a_follower_keeps_its_locks_when_its_leader_ends(space, db):
    db.call("lock_begin", "T")
    db.call("lock_join", "T")
    token = db.call("lock_acquire", "a")
    db.call("lock_commit", "T")
    assert db.call("lock_check", "a", token) == 1
    with raises("invalid", "no transaction 'T'"):
        db.call("lock_join", "T")


def test_a_lease_outlives_its_connection(space, db):
    with contextlib.closing(connect(space.path)) as first:
        first.rows("SELECT lock_begin('T', 0, 600000), lock_request('T', 'a')")
    assert db.call("lock_try", "a") == 0
    assert db.rows("SELECT lock_renew('T'), lock_commit('T')") == [(1, 1)]
    assert db.call("lock_try", "a") > 0


def test_a_lease_that_runs_out_wakes_the_waiter(db):
    db.call("lock_begin", "T", 0, 30)
    wait_until(lambda: db.call("lock_restart", "T")
               and db.call("lock_request", "T", "a") == "granted")
    assert db.call("lock_acquire", "a") > 0
    assert db.rows("SELECT state, reason FROM lock_transactions WHERE txn = 'T'") == [
        ("aborted", "lease_lost")]
    for function in ("lock_renew", "lock_commit"):
        with raises("lease_lost", "within its 30 ms"):
            db.call(function, "T")
    assert db.call("lock_rollback", "T") == 1


def test_the_lease_counts_from_the_last_renewal(db):
    ttl_s = 0.4
    db.rows("SELECT lock_begin('T', 0, ?), lock_request('T', 'a')", ttl_s * 1000)
    assert db.call("lock_try", "a", 50) == 0
    renewed = time.monotonic()
    db.call("lock_renew", "T")
    db.call("lock_acquire", "a")
    assert time.monotonic() - renewed >= ttl_s


def test_a_lease_must_be_asked_for_and_be_positive(db):
    for ttl_ms in (0, -1, "soon"):
        with raises("invalid", "ttl_ms"):
            db.call("lock_begin", "T", 0, ttl_ms)
    with raises("invalid", "has no lease"):
        db.call("lock_renew", db.call("lock_begin"))


def test_is_writing_counts_writes_and_not_reads_or_locks(db):
    db.rows("CREATE TABLE t(x)")
    for write in "INSERT INTO t VALUES (1)", "CREATE TEMP TABLE scratch(x)":
        db.rows("BEGIN")
        db.rows("SELECT lock_acquire_xact('a'), count(*) FROM t")
        assert db.call("lock_is_writing") == 0
        db.rows(write)
        assert db.call("lock_is_writing") == 1
        db.rows("COMMIT")
        assert db.call("lock_is_writing") == 0
