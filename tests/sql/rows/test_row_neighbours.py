"""Row-locked tables beside ordinary tables, and beside reads that hold no lock."""

import sqlite3

import pytest
from harness import raises
from rows_kit import balances, create, lock_rows, run

ENTRY = "CREATE TABLE entry(id INTEGER PRIMARY KEY, account REFERENCES account ON DELETE CASCADE)"


@pytest.fixture
def plain(space):
    return create(space)


@pytest.fixture
def ours(space, plain):
    return run(lock_rows(space.connect(cached_statements=0)), "SELECT lock_config('timeout_ms', 0)")


@pytest.fixture
def other(space, plain):
    return lock_rows(space.connect())


@pytest.mark.parametrize("verb", ["INSERT", "INSERT OR REPLACE", "INSERT OR IGNORE"])
def test_a_new_key_passes_over_a_row_committed_below_deleted_ones(ours, other, plain, verb):
    run(other, "BEGIN; INSERT INTO account(owner) VALUES ('late')")
    run(ours, "INSERT INTO account(owner) VALUES ('gone'); BEGIN; DELETE FROM account WHERE id = 5;"
              "INSERT INTO account(owner) VALUES ('gone'); DELETE FROM account WHERE id = 5")
    other.rows("COMMIT")
    run(ours, f"{verb} INTO account(owner) VALUES ('new'); COMMIT")
    assert plain.rows("SELECT id, owner FROM account WHERE id > 3") == [(4, "late"), (5, "new")]


def test_a_write_to_an_ordinary_table_that_stops_half_way_cannot_commit(ours, other, plain):
    copy = "INSERT INTO log SELECT id FROM account WHERE id IN (1, 2, 3)"
    run(other, "CREATE TABLE log(id); BEGIN; DELETE FROM account WHERE id = 3")
    with raises("timeout"):
        run(ours, f"BEGIN; {copy}")
    other.rows("ROLLBACK")
    for sql in [copy, "COMMIT"]:
        with raises("conflict", "roll back"):
            ours.rows(sql)
    run(ours, f"BEGIN; {copy}; COMMIT")
    assert plain.column("SELECT id FROM log") == [1, 2, 3]


def test_a_statement_is_not_taken_for_an_earlier_one_at_its_address(ours):
    run(ours, "CREATE TABLE log(id); BEGIN; INSERT INTO log SELECT id FROM account;"
              "INSERT INTO account(id) VALUES (9)")
    assert balances(ours) == [100, 100, 100, 0]


@pytest.mark.parametrize("begin", ["SELECT 1", "BEGIN"])
def test_a_write_beside_a_stale_cursor_loses_no_update(ours, other, begin):
    cursor = run(ours, begin).execute("SELECT balance FROM account")
    (balance,) = cursor.fetchone()
    ours.commit()
    other.rows("UPDATE account SET balance = balance + 50 WHERE id = 1")
    ours.rows("BEGIN")
    with raises("conflict", "BEGIN before the SELECT"):
        ours.rows("UPDATE account SET balance = ? WHERE id = 1", balance + 1)
    cursor.close()
    run(ours, "ROLLBACK; UPDATE account SET balance = balance + 1 WHERE id = 1")
    assert balances(ours)[0] == 151


@pytest.mark.parametrize("locked, ordinary, sql", [
    ("account", "entry", "DELETE FROM account WHERE id = 1"),
    ("account", "entry", "INSERT INTO account(id) VALUES (9)"),
    ("entry", "account", "INSERT INTO entry VALUES (1, 1)")])
def test_a_foreign_key_needs_both_its_tables_row_locked(space, plain, locked, ordinary, sql):
    plain.rows(ENTRY)
    ours = run(lock_rows(space.connect(), locked), "PRAGMA foreign_keys = ON; BEGIN")
    with raises("invalid", f"row-locked table for '{ordinary}'"):
        ours.rows(sql)
    lock_rows(run(ours, "ROLLBACK"), ordinary)
    assert run(ours, "BEGIN").execute(sql).rowcount == 1


def test_a_parents_other_columns_need_no_row_locked_child(ours, plain):
    plain.rows(ENTRY)
    run(ours, "PRAGMA foreign_keys = ON; BEGIN; UPDATE account SET balance = 1; COMMIT")
    assert balances(plain) == [1, 1, 1]


@pytest.mark.parametrize("begin", ["BEGIN IMMEDIATE", "BEGIN; DELETE FROM log", "BEGIN"])
def test_rows_do_not_commit_with_an_ordinary_write_to_another_file(ours, plain, tmp_path, begin):
    run(ours, f"ATTACH '{tmp_path}/far.db' AS far; CREATE TABLE far.note(n); CREATE TABLE log(n);"
              f"{begin}; DELETE FROM account; INSERT INTO note VALUES (1)")
    with raises("invalid", "several files"):
        ours.rows("COMMIT")
    assert len(balances(plain)) == 3 and ours.rows("SELECT * FROM note") == []


def test_a_type_named_hidden_hides_nothing(space):
    create(space, "CREATE TABLE t(a hidden, b HIDDEN text); INSERT INTO t VALUES ('1', 2)")
    assert lock_rows(space.connect(), "t").rows("SELECT * FROM t WHERE b = 2") == [(1, "2")]


@pytest.mark.parametrize("term", ["a || desc", "a || asc", "a || desc DESC", "a || asc ASC"])
def test_a_column_named_like_a_direction_stays_in_its_index(space, term):
    create(space, f"CREATE TABLE t(a, asc, desc); CREATE UNIQUE INDEX i ON t({term})")
    ours = run(lock_rows(space.connect(), "t"), "BEGIN; INSERT INTO t VALUES (1, 2, 2), (1, 3, 3)")
    with pytest.raises(sqlite3.IntegrityError, match="index 'i'"):
        ours.rows("INSERT INTO t VALUES (12, '', '')")
