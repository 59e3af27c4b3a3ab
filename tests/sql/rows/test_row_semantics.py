"""Where row-locked tables meet the rest of SQLite: the same result, or a refusal."""

import sqlite3

import pytest
from harness import EXTENSION, connect, raises
from rows_kit import ACCOUNTS, balances, create, held, lock_rows, run

COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"


@pytest.fixture
def plain(space):
    return create(space)


@pytest.fixture
def ours(space, plain):
    return lock_rows(space.connect())


@pytest.mark.parametrize("write, bypass", [
    ("UPDATE account SET balance = 1 WHERE id = 1", "UPDATE account SET city = 'x' WHERE id = 1"),
    ("UPDATE account SET balance = 1", "UPDATE account SET owner = 'ANI' WHERE id = 1"),
    ("DELETE FROM account WHERE id = 1", "DELETE FROM account WHERE id = 1"),
    ("INSERT INTO account(owner) VALUES ('dewi')",
     "INSERT INTO account(id, owner) VALUES (9, 'Dewi')"),
    ("UPDATE account SET balance = 1", "CREATE UNIQUE INDEX late ON account(balance, city, id)"),
])
def test_a_bypassing_writer_makes_the_commit_fail(ours, plain, write, bypass):
    run(ours, f"BEGIN; UPDATE account SET balance = 7 WHERE id = 3; {write}")
    plain.rows(bypass)
    expected = plain.rows("SELECT * FROM account")
    with raises("conflict", "'account'"):
        ours.rows("COMMIT")
    assert not ours.in_transaction and held(ours) == set()
    assert ours.rows("SELECT * FROM account") == expected


def test_a_bypass_between_a_read_and_its_write_is_noticed(ours, plain):
    run(ours, "BEGIN; SELECT * FROM account WHERE id = 1")
    plain.rows("UPDATE account SET balance = 5 WHERE id = 1")
    with raises("conflict"):
        run(ours, "UPDATE account SET balance = 90 WHERE id = 1; COMMIT")


def test_commit_checks_foreign_keys_against_plain_writes(ours, plain):
    plain.rows("CREATE TABLE entry(account INTEGER REFERENCES account)")
    lock_rows(ours, "entry")
    run(ours, "PRAGMA foreign_keys = ON; BEGIN; DELETE FROM account WHERE id = 1")
    plain.rows("INSERT INTO entry VALUES (1)")
    with pytest.raises(sqlite3.IntegrityError, match="FOREIGN KEY"):
        ours.rows("COMMIT")
    assert len(balances(plain)) == 3


def test_a_parents_rowid_may_declare_a_collation(db):
    db.script("""PRAGMA foreign_keys = ON;
                 CREATE TABLE t(k INTEGER COLLATE NOCASE PRIMARY KEY, up INTEGER REFERENCES t(k));
                 CREATE VIRTUAL TABLE temp.t USING lock_rows(t);
                 INSERT INTO t VALUES (1, NULL), (2, 1)""")
    with pytest.raises(sqlite3.IntegrityError, match="FOREIGN KEY constraint failed"):
        db.execute("INSERT INTO t VALUES (3, 9)")
    assert db.rows("SELECT * FROM main.t") == [(1, None), (2, 1)]


def test_an_orphan_that_a_later_row_may_replace_is_refused_with_the_way_round(db):
    db.script("""PRAGMA foreign_keys = ON;
                 CREATE TABLE parent(k INTEGER PRIMARY KEY);
                 CREATE TABLE child(k INTEGER PRIMARY KEY, up INTEGER REFERENCES parent);
                 CREATE VIRTUAL TABLE temp.parent USING lock_rows(parent);
                 CREATE VIRTUAL TABLE temp.child USING lock_rows(child)""")
    replace = "INSERT OR REPLACE INTO child VALUES (1, 9), (1, NULL)"
    with pytest.raises(sqlite3.Error, match="defer_foreign_keys"):
        db.execute(replace)
    db.script(f"BEGIN; PRAGMA defer_foreign_keys = ON; {replace}; COMMIT")
    assert db.rows("SELECT * FROM main.child") == [(1, None)]


def test_a_new_index_applies_from_the_next_transaction(ours, plain):
    ours.rows("UPDATE account SET balance = id")
    plain.rows("CREATE UNIQUE INDEX late ON account(balance)")
    with pytest.raises(sqlite3.IntegrityError, match="account.balance"):
        ours.rows("UPDATE account SET balance = 2 WHERE id = 1")
    assert ours.column("SELECT id FROM account WHERE city = 'Bandung'") == [2, 3]
    plain.executescript("DROP INDEX late; DROP INDEX account_city")
    run(ours, "BEGIN; UPDATE account SET balance = 2 WHERE id = 1")
    assert ours.column("SELECT id FROM account WHERE city = 'Bandung'") == [2, 3]
    assert "table:main.account S" in held(ours)


@pytest.mark.parametrize("change", ["ALTER TABLE account ADD COLUMN note", "DROP TABLE account"])
def test_changed_columns_are_refused_and_the_table_can_be_dropped(ours, plain, change):
    plain.rows(change)
    for sql in ["SELECT * FROM account", "INSERT INTO account(id) VALUES (9)"]:
        with raises("invalid", "'account'"):
            ours.rows(sql)
    run(ours, "SELECT * FROM sqlite_schema; DROP TABLE temp.account")


def test_its_own_change_of_columns_is_followed(ours):
    run(ours, "ALTER TABLE main.account ADD COLUMN note DEFAULT 'new'")
    ours.rows("INSERT INTO account(id) VALUES (9)")
    assert ours.column("SELECT DISTINCT note FROM account") == ["new"]


def test_plain_writes_in_the_same_file_commit_with_the_rows(ours, plain):
    ours.rows("CREATE TABLE log(id INTEGER PRIMARY KEY, what)")
    for end, expected in [("ROLLBACK", []), ("COMMIT", [(4, "dewi")])]:
        run(ours, "BEGIN; INSERT INTO account(owner) VALUES ('dewi');"
                  f"INSERT INTO log VALUES (77, 'dewi'); {end}")
        assert plain.rows("SELECT a.id, what FROM log JOIN account a ON owner = what") == expected
        assert ours.value("SELECT last_insert_rowid()") == 77


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
@pytest.mark.parametrize("begin", ["SELECT 1", "BEGIN"])
@pytest.mark.parametrize("source", ["t", "main.t"])
def test_writing_and_committing_beside_an_open_cursor(space, journal, begin, source):
    create(space, f"CREATE TABLE t(id INTEGER PRIMARY KEY, n); {COUNT_TO.format(50)}"
                  " INSERT INTO t SELECT i, 0 FROM n", journal)
    ours = run(lock_rows(space.connect(), "t"), begin)
    seen = []
    for (key,) in ours.execute(f"SELECT id FROM {source}"):
        ours.rows("UPDATE t SET n = n + 1 WHERE id = ?", key)
        if key == 5:
            ours.commit()
        seen.append((key, ours.value("SELECT n FROM t WHERE id = ?", key)))
    assert seen == ours.rows("SELECT * FROM main.t") == [(key, 1) for key in range(1, 51)]


def test_a_scan_begun_later_sees_later_commits(space):
    create(space, f"CREATE TABLE t(n); CREATE TABLE u(n); {COUNT_TO.format(99)}"
                  " INSERT INTO t SELECT i FROM n; INSERT INTO u SELECT n FROM t")
    ours, other = (lock_rows(space.connect(), "t", "u") for _ in range(2))
    first = run(ours, "BEGIN").execute("SELECT n FROM t")
    other.rows("UPDATE u SET n = 0")
    assert ours.value("SELECT sum(n) FROM u") == 0
    assert len(first.fetchall()) == 99


@pytest.mark.parametrize("set_up, sql, words", [
    ("CREATE TRIGGER audit AFTER UPDATE OF city ON main.account BEGIN SELECT 1; END",
     "UPDATE account SET city = 'x'", "trigger 'audit'"),
    ("CREATE TEMP TRIGGER audit AFTER DELETE ON main.account BEGIN SELECT 1; END",
     "REPLACE INTO account(id) VALUES (1)", "trigger 'audit'"),
    ("", "INSERT INTO account(owner) VALUES ('x') RETURNING id", "last_insert_rowid()"),
    ("", "INSERT INTO account(id) VALUES (9) RETURNING balance", "RETURNING"),
    ("", "UPDATE account SET balance = (SELECT count(*) FROM account x WHERE x.id < account.id)",
     "UPDATE ... FROM"),
    ("", "UPDATE OR REPLACE account SET id = id + 1", "already changed"),
    ("CREATE TABLE other(n); CREATE TEMP TRIGGER adds AFTER INSERT ON other BEGIN"
     " INSERT INTO account(id) VALUES (9); END", "INSERT INTO other VALUES (1)", "default"),
    ("CREATE TABLE other(n); CREATE TEMP TRIGGER sums AFTER INSERT ON other BEGIN UPDATE account"
     " SET balance = (SELECT sum(balance) FROM account x WHERE x.id <= account.id); END",
     "INSERT INTO other VALUES (1)", "in a trigger"),
    ("", "INSERT INTO account(id) VALUES (9) RETURNING last_insert_rowid()", "RETURNING"),
    ("", "INSERT INTO account(rowid, id) VALUES (8, 9)", "twice"),
])
def test_refused_statements_change_nothing(ours, set_up, sql, words):
    ours.executescript(set_up)
    before = ours.rows("SELECT * FROM account")
    ours.rows("BEGIN")
    with raises("invalid", words):
        ours.rows(sql)
    run(ours, "UPDATE account SET balance = balance + 0; COMMIT")
    assert ours.rows("SELECT * FROM main.account") == before


def test_vacuum_works_once_the_row_locked_table_is_dropped(ours):
    before = ours.rows("SELECT * FROM account")
    with pytest.raises(sqlite3.OperationalError, match="may not be indexed"):
        ours.rows("VACUUM")
    run(ours, "DROP TABLE temp.account; VACUUM")
    assert ours.rows("SELECT * FROM account") == before


def test_a_stored_view_must_be_hidden_before_a_transaction_writes(ours, plain):
    total = "VIEW total AS SELECT sum(balance) FROM account"
    plain.executescript(f"CREATE {total}; CREATE VIEW unrelated AS SELECT 1, 2 account FROM total0")
    ours.rows("UPDATE account SET balance = 1")
    ours.rows("BEGIN")
    with raises("invalid", "view 'total'", "TEMP view"):
        ours.rows("UPDATE account SET balance = 2")
    run(ours, f"CREATE TEMP {total}; UPDATE account SET balance = 2")
    assert ours.value("SELECT * FROM total") == 6


def test_a_tables_conflict_clause_is_refused_only_where_it_would_act(space):
    create(space, "CREATE TABLE t(k UNIQUE ON CONFLICT REPLACE, n)")
    ours = run(lock_rows(space.connect(), "t"), "INSERT INTO t VALUES (1, 1)")
    with raises("invalid", "INSERT OR REPLACE"):
        ours.rows("INSERT INTO t VALUES (1, 2)")
    assert run(ours, "REPLACE INTO t VALUES (1, 3)").rows("SELECT * FROM main.t") == [(1, 3)]


def test_the_applications_functions_and_collations_are_refused(db):
    db.create_function("odd", 1, lambda n: n % 2, deterministic=True)
    db.create_collation("mine", lambda left, right: 0)
    run(db, "CREATE TABLE t(n CHECK (odd(n))); CREATE TABLE u(n COLLATE mine)")
    with raises("invalid", "function 'odd'"):
        lock_rows(db, "t").rows("INSERT INTO t VALUES (1)")
    with raises("invalid", "collation 'mine'"):
        lock_rows(db, "u")


@pytest.mark.parametrize("call, words", [
    ("temp.x USING lock_rows", "needs a table"),
    ("temp.x USING lock_rows(missing)", "no such table"),
    ("temp.x USING lock_rows(elsewhere.account)", "ATTACH"),
    ("temp.x USING lock_rows(account, site = mars)", "mars"),
    ("temp.x USING lock_rows(account, colour = red)", "no option"),
    ("x USING lock_rows(account)", "temporary"),
])
def test_bad_arguments(db, plain, call, words):
    with pytest.raises(sqlite3.Error, match=f"lockgraph: invalid: .*{words}"):
        db.rows(f"CREATE VIRTUAL TABLE {call}")
    assert balances(lock_rows(db)) == [100] * 3


def test_names_as_people_type_them(space, db):
    create(space, 'CREATE TABLE "Order ""Line"""("a b" INTEGER PRIMARY KEY, [select] DEFAULT 5)')
    db.call("lock_add_site", "north-1")
    run(db, 'CREATE VIRTUAL TABLE temp.x USING lock_rows( MAIN."order ""line""" , SITE=north-1 );'
            'BEGIN; INSERT /* ( */ INTO temp.X("A B") VALUES (1)')
    assert db.rows("SELECT * FROM x WHERE rowid = 1") == [(1, 5)]
    assert db.rows("SELECT site, name FROM lock_table WHERE mode = 'X'") == [
        ("north-1", 'row:main.order "line":1')]


@pytest.mark.parametrize("set_up", [None, "PRAGMA locking_mode = EXCLUSIVE"])
def test_a_database_in_memory_or_kept_locked(space, set_up):
    ours = connect(space.path if set_up else ":memory:")
    ours.executescript(f"{set_up or ''}; {ACCOUNTS}")
    run(lock_rows(ours), "BEGIN; UPDATE account SET balance = id; COMMIT")
    assert balances(ours, "main.account") == [1, 2, 3]
    ours.close()


def test_a_read_only_connection_reads_and_cannot_write(space, plain):
    ours = connect(f"file:{space.path}?mode=ro", uri=True)
    assert balances(run(lock_rows(ours), "BEGIN")) == [100] * 3
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        ours.rows("DELETE FROM account")
    ours.close()


def test_it_works_under_read_committed_and_the_write_queue(ours, plain):
    run(ours, "SELECT lock_config('isolation', 'read-committed'), lock_queue_writes(1000); BEGIN;"
              "SELECT * FROM account WHERE id = 1; SELECT * FROM main.account")
    assert "row:main.account:1 S" in held(ours)
    run(ours, "UPDATE account SET balance = 1 WHERE id = 1; SELECT * FROM main.account; COMMIT")
    assert balances(plain) == [1, 100, 100]


def test_a_large_transaction(space):
    plain = create(space, "CREATE TABLE t(id INTEGER PRIMARY KEY, n UNIQUE)")
    fill = f"{COUNT_TO.format(6000)} INSERT INTO t(n) SELECT i FROM n"
    ours = run(lock_rows(space.connect(), "t"), f"{fill}; BEGIN; DELETE FROM t; {fill}")
    assert held(ours) == {"table:main.t X"}
    run(ours, "UPDATE t SET n = -n; COMMIT")
    assert plain.rows("SELECT count(*), max(id), min(n) FROM t") == [(6000, 6000, -6000)]


def test_the_wal_does_not_grow_without_end(space, plain):
    ours = lock_rows(run(space.connect(), "PRAGMA wal_autocheckpoint = 20"))
    for balance in range(200):
        ours.rows("UPDATE account SET balance = ? WHERE id = 1", balance)
    assert space.path.with_name("test.db-wal").stat().st_size < 40 * 4096


def test_for_update_beside_an_or_loses_no_row(ours):
    ours.rows("BEGIN")
    assert sorted(ours.column(
        "SELECT id FROM account WHERE (id = 1 OR owner = 'budi') AND for_update = 1")) == [1, 2]
    assert {"row:main.account:1 U", "row:main.account:2 U"} <= held(ours)
    ours.rows("COMMIT")
    with raises("invalid", "BEGIN"):
        ours.rows("SELECT * FROM account WHERE for_update = 1")


def test_a_keyword_may_follow_a_question_mark_with_no_space(ours):
    ours.rows("INSERT INTO account(owner) VALUES ('dewi')")
    with raises("invalid", "RETURNING"):
        ours.rows("INSERT INTO account(owner) SELECT ?RETURNING id", "eka")


def test_another_file_under_the_same_path_is_not_mistaken_for_the_old(db, tmp_path):
    attach = f"ATTACH '{tmp_path}/other.db' AS other; CREATE TABLE other.t(n)"
    front = "CREATE VIRTUAL TABLE temp.t USING lock_rows(other.t)"
    run(db, f"{attach}; {front}; INSERT INTO t VALUES (1); DETACH other")
    (tmp_path / "other.db").unlink()
    with raises("invalid", "detached or replaced"):
        run(db, f"{attach}; INSERT INTO t VALUES (2)")
    run(db, f"DROP TABLE temp.t; {front}; INSERT INTO t VALUES (3)")
    assert db.rows("SELECT * FROM other.t") == [(3,)]


def test_past_the_limit_a_statement_fails_and_the_transaction_goes_on(space):
    plain = create(space, "CREATE TABLE t(picture)")
    ours = run(lock_rows(space.connect(), "t"), "BEGIN; INSERT INTO t VALUES (1)")
    with raises("limit", "1024 MiB"):
        ours.rows(f"{COUNT_TO.format(2000)} INSERT INTO t SELECT zeroblob(1 << 20) FROM n")
    ours.rows("COMMIT")
    assert plain.rows("SELECT * FROM t") == [(1,)]


def test_changes_are_not_dropped_in_silence_after_a_close_that_failed(space, plain):
    import ctypes.util
    library = ctypes.CDLL(ctypes.util.find_library("sqlite3"))
    db, unfinished = ctypes.c_void_p(), ctypes.c_void_p()
    library.sqlite3_open(bytes(space.path), ctypes.byref(db))
    library.sqlite3_enable_load_extension(db, 1)
    assert library.sqlite3_load_extension(db, bytes(EXTENSION), None, None) == 0

    def execute(sql):
        return library.sqlite3_exec(db, sql.encode(), None, None, None)

    assert execute("CREATE VIRTUAL TABLE temp.account USING lock_rows(account);"
                   "BEGIN; DELETE FROM account") == sqlite3.SQLITE_OK
    library.sqlite3_prepare_v2(db, b"SELECT 1", -1, ctypes.byref(unfinished), None)
    assert library.sqlite3_close(db) == sqlite3.SQLITE_BUSY
    assert execute("COMMIT") == sqlite3.SQLITE_CONSTRAINT
    assert execute("DELETE FROM account WHERE id = 1") == sqlite3.SQLITE_OK
    library.sqlite3_finalize(unfinished)
    assert library.sqlite3_close(db) == sqlite3.SQLITE_OK
    assert len(balances(plain)) == 2
