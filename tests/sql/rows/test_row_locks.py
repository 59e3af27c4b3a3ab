"""Which locks a statement takes, and what they do to other transactions."""

import sqlite3

import pytest
from harness import raises
from rows_kit import balances, create, held, lock_rows, run

IS, IX = "table:main.account IS", "table:main.account IX"


def row(*keys):
    return {f"row:main.account:{key}" for key in keys}


@pytest.fixture
def plain(space):
    return create(space)


@pytest.fixture
def a(space, plain):
    return lock_rows(space.connect())


@pytest.fixture
def b(space, plain):
    """It never waits."""
    return run(lock_rows(space.connect()), "SELECT lock_config('timeout_ms', 0)")


@pytest.mark.parametrize("sql, locks", [
    ("SELECT * FROM account WHERE id = 1", {IS, *row("1 S")}),
    ("SELECT * FROM account WHERE id IN ('1', 9.0)", {IS, *row("1 S", "9 S")}),
    ("SELECT * FROM account WHERE id = 1 AND for_update = 1", {IX, *row("1 U")}),
    ("SELECT * FROM account WHERE owner = 'ANI'", {IS, *row("owner=ani S", "1 S")}),
    ("SELECT * FROM account WHERE city = 'Bandung'", {IS, *row("city=Bandung S", "2 S", "3 S")}),
    ("SELECT * FROM account WHERE balance > 0", {"table:main.account S"}),
    ("UPDATE account SET balance = 0 WHERE id = 1", {IX, *row("1 X")}),
    ("UPDATE account SET city = 'Bogor' WHERE id = 1",
     {IX, *row("1 X", "city=Jakarta IX", "city=Bogor IX")}),
    ("INSERT INTO account(owner) VALUES ('Dewi')",
     {IX, *row("4 X", "owner=dewi X", "city=NULL IX")}),
    ("DELETE FROM account WHERE id = 1", {IX, *row("1 X", "owner=ani X", "city=Jakarta IX")}),
])
def test_a_statement_locks_what_it_touches_until_the_end(a, db, sql, locks):
    run(a, f"BEGIN; SAVEPOINT s; {sql}; ROLLBACK TO s")
    assert held(db) == locks
    a.rows("COMMIT")
    assert held(db) == set()


@pytest.mark.parametrize("key, stored, asked, name", [
    ("k TEXT COLLATE NOCASE PRIMARY KEY)", "'Ab'", "k = 'aB'", "ab"),
    ("k TEXT COLLATE RTRIM PRIMARY KEY) WITHOUT ROWID", "'a  '", "k = 'a '", "a"),
    ("k TEXT PRIMARY KEY)", "7", "k = 7", "7"),
    ("k REAL PRIMARY KEY)", "7", "k = '7.0'", "7"),
    ("k PRIMARY KEY)", "x'00ff'", "k = x'00FF'", "x'00ff'"),
    ("k INT, j DEFAULT 'x', PRIMARY KEY (k, j)) WITHOUT ROWID", "1.0", "j = 'x' AND k = '1'",
     "1,x"),
    ("k)", "5", "rowid = 1", "1"),
])
def test_a_row_has_one_name_however_its_key_is_spelt(space, key, stored, asked, name):
    create(space, f"CREATE TABLE T({key}")
    writer, reader = (lock_rows(space.connect(), "t") for _ in range(2))
    run(writer, f"BEGIN; INSERT INTO t(k) VALUES ({stored})")
    run(reader, "SELECT lock_config('timeout_ms', 0); BEGIN")
    with pytest.raises(sqlite3.Error, match="timeout"):
        reader.rows(f"SELECT * FROM t WHERE {asked}")
    writer.rows("COMMIT")
    assert len(reader.rows(f"SELECT * FROM t WHERE {asked}")) == 1
    assert held(reader) == {"table:main.t IS", f"row:main.t:{name} S"}


def test_writers_of_other_rows_go_on_and_changes_stay_private(a, b, plain):
    run(a, "BEGIN; UPDATE account SET balance = 1 WHERE id = 1")
    run(b, "BEGIN; UPDATE account SET balance = 2 WHERE id = 2; COMMIT")
    assert balances(b) == balances(plain) == [100, 2, 100]
    assert balances(a) == [1, 2, 100]
    a.rows("COMMIT")
    assert balances(plain) == [1, 2, 100]


@pytest.mark.parametrize("read, phantom, harmless", [
    ("id = 9", "INSERT INTO account(id) VALUES (9)", "INSERT INTO account(id) VALUES (8)"),
    ("id = 9", "UPDATE account SET id = 9 WHERE id = 1", "UPDATE account SET id = 8 WHERE id = 1"),
    ("owner = 'eko'", "INSERT INTO account(owner) VALUES ('EKO')",
     "INSERT INTO account(owner) VALUES ('eka')"),
    ("city = 'Bandung'", "UPDATE account SET city = 'Bandung' WHERE id = 1",
     "UPDATE account SET city = 'Bogor' WHERE id = 1"),
    ("balance > 500", "UPDATE account SET balance = 501 WHERE id = 1", "SELECT * FROM account"),
])
def test_no_phantom(a, b, read, phantom, harmless):
    run(a, f"BEGIN; SELECT * FROM account WHERE {read}")
    with raises("timeout"):
        b.rows(phantom)
    b.rows(harmless)


def test_a_timeout_undoes_only_its_statement(a, b):
    run(a, "BEGIN; SELECT * FROM account WHERE id = 3")
    run(b, "BEGIN; UPDATE account SET balance = 1 WHERE id = 1")
    with raises("timeout", "row:main.account:3"):
        b.rows("UPDATE account SET balance = 2 WHERE id IN (2, 3)")
    b.rows("COMMIT")
    assert balances(b) == [1, 100, 100]


def test_a_waiter_works_on_the_latest_row(space, a):
    waiter = lock_rows(space.process())
    run(waiter, "BEGIN; SELECT * FROM account WHERE id = 2")
    run(a, "BEGIN; UPDATE account SET balance = balance + 1 WHERE id = 1")
    waiter.start("UPDATE account SET balance = balance * 2 WHERE owner = 'ani'")
    a.wait_for_waiters(1)
    a.rows("COMMIT")
    waiter.finish()
    waiter.rows("COMMIT")
    assert balances(a) == [202, 100, 100]


@pytest.mark.parametrize("autoincrement", ["", "AUTOINCREMENT"])
def test_inserts_that_leave_the_key_to_sqlite_do_not_wait(space, autoincrement):
    create(space, f"CREATE TABLE t(id INTEGER PRIMARY KEY {autoincrement}, n)")
    writers = [lock_rows(space.connect(), "t") for _ in range(3)]
    for n, writer in enumerate(writers):
        run(writer, f"SELECT lock_config('timeout_ms', 0); BEGIN; INSERT INTO t(n) VALUES ({n})")
        assert writer.value("SELECT last_insert_rowid()") == n + 1
    for writer in reversed(writers):
        writer.rows("COMMIT")
    assert writers[0].rows("SELECT * FROM t") == [(1, 0), (2, 1), (3, 2)]


def test_many_row_locks_become_one_table_lock(a, db):
    fill = ("WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 5010)"
            " SELECT count(*) FROM n CROSS JOIN account ON id = i")
    run(a, f"BEGIN; {fill.replace('5010', '5009')}")
    assert len(held(db)) == 5001
    a.rows(fill)
    assert held(db) == {"table:main.account S"}


@pytest.mark.parametrize("scheme, word", [
    ("centralized", "deadlock"), ("path-pushing", "deadlock"), ("edge-chasing", "deadlock"),
    ("wait-die", "died"), ("wound-wait", "wounded")])
def test_two_updates_each_make_a_deadlock_across_sites(space, plain, db, scheme, word):
    plain.execute("CREATE TABLE branch AS SELECT * FROM account")
    db.rows("SELECT lock_config('deadlock', ?), lock_add_site('bandung')", scheme)
    branch = "CREATE VIRTUAL TABLE temp.branch USING lock_rows(branch, site = bandung)"
    older, younger = (run(lock_rows(each), branch) for each in space.processes(2))
    here = "UPDATE account SET balance = balance + {} WHERE id = 1"
    there = "UPDATE branch SET balance = balance + {} WHERE rowid = 1"
    run(older, f"BEGIN; {here.format(1)}")
    run(younger, f"BEGIN; {there.format(10)}")
    older.start(there.format(1))
    db.wait_for_waiters(1)
    with raises(word):
        younger.rows(here.format(10))
    older.finish()
    with raises(word):
        younger.rows("COMMIT")
    older.rows("COMMIT")
    assert balances(plain)[0] == balances(plain, "branch")[0] == 101


@pytest.mark.parametrize("policy, younger_also, older_loses", [
    ("youngest", "UPDATE account SET balance = 0 WHERE id = 3", False),
    ("least-work", "UPDATE account SET balance = 0 WHERE id = 2", True),
    ("least-work", "SELECT * FROM account WHERE id = 3", False),
    ("fewest-locks", "SELECT * FROM account WHERE id = 3", True),
    ("lowest-priority", "SELECT lock_config('priority', 1)", True)])
def test_the_victim_policy_chooses_among_row_writers(space, plain, db, policy, younger_also,
                                                     older_loses):
    db.call("lock_config", "victim", policy)
    older, younger = (lock_rows(each) for each in space.processes(2))
    write = "UPDATE account SET balance = 1 WHERE id = {}".format
    run(older, f"BEGIN; {write(1)}")
    run(younger, f"BEGIN; {write(2)}; {younger_also}")
    older.start(write(2))
    db.wait_for_waiters(1)
    younger.start(write(1))
    loser, winner = (older, younger) if older_loses else (younger, older)
    with raises("deadlock"):
        loser.finish()
    winner.finish()


def test_a_killed_transaction_cannot_commit(a, b, plain):
    run(a, "BEGIN; UPDATE account SET balance = 1 WHERE id = 1")
    b.rows("SELECT lock_kill(txn) FROM lock_table WHERE name = 'row:main.account:1'")
    b.rows("UPDATE account SET city = 'Bogor' WHERE id = 1")
    with raises("killed"):
        a.rows("COMMIT")
    assert plain.rows("SELECT city, balance FROM account WHERE id = 1") == [("Bogor", 100)]


def test_a_dead_process_leaves_no_change_and_no_lock(space, a):
    run(lock_rows(space.process()), "BEGIN; DELETE FROM account").kill()
    a.rows("UPDATE account SET balance = balance + 1")
    assert balances(a) == [101, 101, 101]


@pytest.mark.parametrize("journal, takes_file", [
    ("WAL", "BEGIN IMMEDIATE"), ("DELETE", "BEGIN; SELECT * FROM main.account")])
def test_a_deadlock_through_sqlites_own_lock_is_found(space, journal, takes_file):
    plain = create(space, journal=journal)
    committer, blocker = (lock_rows(each) for each in space.processes(2))
    run(committer, "BEGIN; UPDATE account SET balance = 1 WHERE id = 1")
    run(blocker, takes_file)
    committer.start("COMMIT")
    with raises("deadlock"):
        blocker.rows("UPDATE account SET balance = 2 WHERE id = 1")
    blocker.rows("ROLLBACK")
    committer.finish()
    assert balances(plain)[0] == 1


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_busy_commit_can_be_tried_again(space, journal):
    plain = create(space, journal=journal)
    ours = lock_rows(space.connect(timeout=0.01))
    run(ours, "BEGIN; UPDATE account SET balance = balance + 1")
    plain.rows("BEGIN IMMEDIATE")
    with pytest.raises(sqlite3.OperationalError, match="database is locked"):
        ours.rows("COMMIT")
    plain.rows("COMMIT")
    run(ours, "UPDATE account SET balance = 0 WHERE id = 3; COMMIT")
    assert balances(plain) == [101, 101, 0]


def test_a_busy_committer_does_not_pass_the_write_queue_for_ever(space, plain, db):
    turn = f"sqlite:write:{space.path.as_posix()}"
    db.call("lock_acquire", turn)
    committer = lock_rows(space.process())
    write = "UPDATE account SET balance = balance + 1 WHERE id = 1"
    for _ in range(16):
        committer.rows(write)
    committer.start(write)
    db.wait_for_waiters(1)
    db.call("lock_release", turn)
    committer.finish()
    assert balances(plain)[0] == 117


def test_a_select_outside_a_transaction_takes_no_lock_and_sees_one_instant(a, b, db):
    def meddle():
        assert held(db) == set()
        b.rows("UPDATE account SET balance = balance + 1")
        return 0

    a.create_function("meddle", 0, meddle)
    assert a.column("SELECT meddle() + (SELECT balance FROM account y WHERE y.id = x.id)"
                    " FROM account x") == [100, 100, 100]
    assert balances(a) == [103, 103, 103]


def test_a_foreign_key_locks_the_parent(space):
    create(space, """CREATE TABLE parent(id INTEGER PRIMARY KEY);
                     INSERT INTO parent VALUES (1), (2);
                     CREATE TABLE child(parent INTEGER REFERENCES parent ON DELETE CASCADE);
                     CREATE INDEX child_parent ON child(parent)""")
    adder, remover = (
        run(lock_rows(space.connect(), *tables),
            "PRAGMA foreign_keys = ON; SELECT lock_config('timeout_ms', 0)")
        for tables in [["child", "parent"], ["parent"]])
    run(adder, "BEGIN; INSERT INTO child VALUES (1)")
    with raises("timeout", "row:main.parent:1"):
        remover.rows("DELETE FROM parent WHERE id = 1")
    remover.rows("DELETE FROM parent WHERE id = 2")
    adder.rows("COMMIT")
    remover.rows("DELETE FROM parent WHERE id = 1")
    assert adder.rows("SELECT * FROM child") == []
