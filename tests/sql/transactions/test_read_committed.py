"""lock_config('isolation', 'read-committed'): what a transaction sees, and what it keeps."""

import sqlite3

import pytest
from harness import raises


@pytest.fixture(params=["wal", "delete"])
def other(request, space):
    connection = space.connect(timeout=0)
    connection.executescript(f"""PRAGMA journal_mode = {request.param}; PRAGMA synchronous = OFF;
        CREATE TABLE t(id INTEGER PRIMARY KEY, n); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)""")
    return connection


@pytest.fixture
def db(space, other):
    connection = space.connect()
    connection.rows("PRAGMA synchronous = OFF")
    assert connection.call("lock_config", "isolation", " Read_Committed ") == "read-committed"
    return connection


only_wal = pytest.mark.parametrize("other", ["wal"], indirect=True)


def total(db):
    return db.value("SELECT sum(n) FROM t")


def add_one(db):
    db.rows("UPDATE t SET n = n + 1 WHERE id = 1")


def expect_stale(db):
    with pytest.raises(sqlite3.OperationalError, match="database is locked"):
        add_one(db)


@pytest.mark.parametrize("begin, end", [("BEGIN", "COMMIT"), ("SAVEPOINT s", "RELEASE s")])
def test_each_read_sees_the_latest_commit_and_the_write_works_on_it(db, other, begin, end):
    db.rows(begin)
    for expected in range(3):
        assert total(db) == expected
        add_one(other)
    add_one(db)
    assert (db.in_transaction, total(db), total(other)) == (True, 4, 3)
    db.rows(end)
    assert (db.in_transaction, total(other)) == (False, 4)


@only_wal
@pytest.mark.parametrize("value", ["snapshot", None])
def test_snapshot_is_sqlites_own_behaviour(db, other, value):
    assert db.call("lock_config", "isolation", value) == "snapshot"
    db.rows("BEGIN")
    assert total(db) == 0
    add_one(other)
    assert total(db) == 0
    expect_stale(db)


def test_the_first_write_waits_its_turn(space, other):
    other.call("lock_queue_writes", 30_000)
    writer = space.process()
    for sql in ["SELECT lock_queue_writes(30000), lock_config('isolation', 'read-committed')",
                "BEGIN", "SELECT * FROM t"]:
        writer.rows(sql)
    other.rows("BEGIN IMMEDIATE")
    add_one(other)
    writer.start("UPDATE t SET n = n + 1 WHERE id = 1 RETURNING n")
    other.wait_for_waiters(1)
    other.rows("COMMIT")
    assert writer.result() == 2


def test_it_changes_only_outside_a_transaction_and_only_to_a_known_word(db):
    with raises("invalid", "snapshot or read-committed"):
        db.call("lock_config", "isolation", "serializable")
    db.rows("BEGIN")
    assert db.call("lock_config", "isolation", "read-committed") == "read-committed"
    with raises("invalid", "before BEGIN"):
        db.call("lock_config", "isolation", "snapshot")


def test_locks_last_and_an_abort_still_refuses_the_commit(db, other):
    db.script("BEGIN; SELECT lock_acquire_xact('a')")
    total(db)
    assert other.call("lock_try", "a") == 0
    other.call("lock_kill", db.call("lock_self"))
    total(db)
    add_one(db)
    with raises("killed"):
        db.rows("COMMIT")
    assert total(other) == 0


@pytest.mark.parametrize("name", ["s", '"a ""b"', "[x y]", "'to'", "`é`", "savepoint"])
def test_savepoints_are_kept_however_they_are_spelt(db, other, name):
    db.script(f"BEGIN; /* first */ SavePoint -- then\n {name} /* last */")
    db.call("lock_acquire_xact", "a")
    total(db)
    add_one(other)
    add_one(db)
    db.rows(f"ROLLBACK TRANSACTION TO SAVEPOINT {name}")
    assert (total(db), other.call("lock_try", "a") > 0) == (1, True)


def test_deferred_foreign_keys_stay_deferred_and_are_checked(db, other):
    other.rows("CREATE TABLE child(parent REFERENCES t)")
    db.script("PRAGMA foreign_keys = ON; BEGIN; PRAGMA defer_foreign_keys = ON")
    total(db)
    add_one(other)
    db.rows("INSERT INTO child VALUES (9)")
    with pytest.raises(sqlite3.IntegrityError):
        db.rows("COMMIT")
    db.script("INSERT INTO t VALUES (9, 0); COMMIT; BEGIN")
    total(db)
    with pytest.raises(sqlite3.IntegrityError):
        db.rows("INSERT INTO child VALUES (10)")


def test_counters_and_a_statements_own_error_survive(db, other):
    db.script("INSERT INTO t VALUES (7, 0), (8, 0); BEGIN")
    total(db)
    assert db.rows("SELECT changes(), total_changes(), last_insert_rowid()") == [(2, 2, 8)]
    with pytest.raises(sqlite3.OperationalError, match="integer overflow"):
        db.rows("SELECT abs(n - 9223372036854775807 - 1) FROM t")
    add_one(other)
    assert (db.in_transaction, total(db)) == (True, 1)


@only_wal
def test_an_open_cursor_keeps_its_snapshot_until_it_is_closed(db, other):
    db.rows("BEGIN")
    cursor = db.execute("SELECT n FROM t")
    other.rows("UPDATE t SET n = 1")
    assert (cursor.fetchone(), total(db)) == ((0,), 0)
    expect_stale(db)
    cursor.close()
    add_one(db)
    assert total(db) == 4


@only_wal
def test_a_write_to_a_temporary_table_is_never_committed_early(db, other):
    db.script("CREATE TEMP TABLE notes(x); BEGIN; INSERT INTO notes VALUES (1)")
    total(db)
    db.rows("ROLLBACK")
    assert db.rows("SELECT * FROM notes") == []


@only_wal
@pytest.mark.parametrize("callback", [None, len])
def test_with_its_callback_replaced_sqlite_behaves_as_usual(db, other, callback):
    db.script("BEGIN; SAVEPOINT s; SELECT lock_acquire_xact('a')")
    total(db)
    db.set_trace_callback(callback)
    assert total(db) == 0
    add_one(other)
    assert (total(db), other.call("lock_try", "a")) == (0, 0)
    expect_stale(db)
    db.script("ROLLBACK TO s; COMMIT")
    assert other.call("lock_try", "a") > 0


def test_turning_it_off_leaves_the_applications_callback(db):
    heard = []
    db.set_trace_callback(heard.append)
    db.call("lock_config", "isolation", "snapshot")
    db.rows("SELECT 7")
    assert heard[-1] == "SELECT 7"


@pytest.mark.parametrize("locks", [False, True])
@pytest.mark.parametrize("how", ["interrupt", "refuse"])
def test_an_interrupt_at_any_step_lets_no_write_autocommit(db, other, how, locks):
    for steps in range(60):
        db.script("BEGIN; SAVEPOINT s")
        if locks:
            db.call("lock_acquire_xact", "a")
        left = iter(range(steps, -1000, -1))
        db.set_progress_handler(
            lambda: next(left) == 0 and (how == "refuse" or db.interrupt()), 1)
        try:
            total(db)
        except sqlite3.OperationalError as error:
            assert "interrupted" in str(error)
        db.set_progress_handler(None, 0)
        add_one(db)
        assert total(other) == 0, steps
        assert not locks or other.call("lock_try", "a") == 0, steps
        db.script("ROLLBACK TO s; COMMIT")
        assert total(other) == 0, steps
        assert other.rows("SELECT * FROM lock_table") == [], steps


@only_wal
def test_an_authorizer_that_forbids_transactions_gets_sqlites_behaviour(db, other):
    db.rows("BEGIN")
    db.set_authorizer(lambda action, *_: action == sqlite3.SQLITE_TRANSACTION)
    total(db)
    add_one(other)
    assert (db.in_transaction, total(db)) == (True, 0)


def test_the_shell_closes_cleanly(space, other):
    assert space.shell("""SELECT lock_config('isolation', 'read-committed');
        BEGIN; SELECT sum(n) FROM t;""") == "read-committed\n0\n"


def test_a_claim_ends_with_the_transaction_and_the_write_follows_it(db, other):
    claim = "SELECT lock_claim_xact(id) FROM t WHERE n = 0"
    with raises("invalid", "run BEGIN first"):
        db.rows(claim)
    assert other.value("SELECT lock_claim(id) FROM t") == 1
    db.rows("BEGIN")
    assert db.value(claim) == 2
    add_one(other)
    assert (db.value(claim), db.value(claim)) == (3, None)
    db.script("UPDATE t SET n = 1 WHERE id = 2; COMMIT")
    assert other.column("SELECT name FROM lock_table") == ["1"]
