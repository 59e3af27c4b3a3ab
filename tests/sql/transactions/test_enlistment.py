"""Following the SQL transaction changes nothing else about a connection, whatever it allows."""

import sqlite3

import pytest
from harness import EXTENSION, raises

FORBID_ATTACH = f"db.set_authorizer(lambda action, *_: action == {sqlite3.SQLITE_ATTACH})"
# Each leaves `db` open on the same file.
HOSTS = {
    "plain": "",
    "no room to attach": f"db.setlimit({sqlite3.SQLITE_LIMIT_ATTACHED}, 0)",
    "authorizer": FORBID_ATTACH,
    "no URIs": f"""
import ctypes, sqlite3
path = db.execute('PRAGMA database_list').fetchone()[2]
db.close()
library = ctypes.CDLL('libsqlite3.so.0')
assert library.sqlite3_shutdown() == library.sqlite3_config(17, 0) == 0  # SQLITE_CONFIG_URI
db = sqlite3.connect(path, isolation_level=None)
db.enable_load_extension(True)
db.load_extension({str(EXTENSION)!r})""",
}


@pytest.fixture
def db(space):
    connection = space.connect()
    connection.executescript("""PRAGMA journal_mode = WAL;
        CREATE TABLE t(x); INSERT INTO t VALUES (1), (2), (3)""")
    return connection


@pytest.fixture(params=HOSTS)
def host(request, space, db):
    """Runs a script in a process of its own, and returns what it assigns to `result`."""
    process = space.process()
    process.python(HOSTS[request.param])
    return process.python


def held(db):
    return db.column("SELECT name FROM lock_table ORDER BY name")


def test_a_row_locked_table_is_created_after_anothers_change_of_schema(db, host):
    host("db.execute('SELECT * FROM t').fetchall()")
    db.rows("CREATE TABLE later(y)")
    host("db.execute('CREATE VIRTUAL TABLE temp.t USING lock_rows(t)').fetchall()")
    host("db.executescript('BEGIN; UPDATE t SET x = 7 WHERE rowid = 1')")
    assert held(db) == ["row:main.t:1", "table:main.t"]


@pytest.mark.parametrize("readers", range(4))
def test_what_is_made_after_the_first_lock_is_in_the_file(host, db, tmp_path, readers):
    rows = host(f"""
db.execute('BEGIN')
cursors = [db.execute(f'SELECT (SELECT max(x) FROM t AS u WHERE u.x <= t.x), {{number}} FROM t')
           for number in range({readers})]
db.execute("SELECT lock_acquire_xact('a')").fetchall()
result = [len(cursor.fetchall()) for cursor in cursors]
for sql in ['CREATE TABLE orders(x)', 'INSERT INTO orders VALUES (7)',
            'CREATE INDEX by_x ON t(x)', 'PRAGMA user_version = 5']:
    db.execute(sql)""")
    assert (rows, held(db)) == ([3] * readers, ["a"])
    host("db.execute('COMMIT')")
    assert db.column("SELECT name FROM sqlite_schema") == ["t", "orders", "by_x"]
    assert (db.value("SELECT x FROM orders"), db.value("PRAGMA user_version")) == (7, 5)
    assert held(db) == []
    assert [path.name for path in tmp_path.iterdir() if "test.db" not in path.name] == []


@pytest.mark.parametrize("isolation", ["snapshot", "read-committed"])
def test_locks_follow_savepoints_and_rollbacks_from_the_first(host, db, isolation):
    host(f"db.execute(\"SELECT lock_config('isolation', '{isolation}')\")")
    for ending in ["ROLLBACK", "COMMIT", "ROLLBACK"]:
        host("""db.executescript('''BEGIN; SAVEPOINT s; SELECT lock_acquire_xact('undone');
            SELECT * FROM t; ROLLBACK TO s; SELECT lock_acquire_xact('kept'); SELECT * FROM t''')
            """.strip())
        assert held(db) == ["kept"]
        host(f"db.execute('{ending}')")
        assert held(db) == []


def test_read_committed_sees_commits_and_keeps_temporary_writes_its_own(host, db):
    host("""db.executescript('''SELECT lock_config('isolation', 'read-committed');
        CREATE TEMP TABLE notes(x); BEGIN; SELECT lock_acquire_xact('a'); SELECT * FROM t''')""")
    db.rows("INSERT INTO t VALUES (4)")
    assert host("[(result,)] = db.execute('SELECT max(x) FROM t')") == 4
    for sql in ["INSERT INTO notes VALUES (1)", "SELECT * FROM t", "ROLLBACK"]:
        host(f"db.execute('{sql}').fetchall()")
    assert host("[(result,)] = db.execute('SELECT count(*) FROM notes')") == 0


def test_a_killed_transaction_cannot_commit(host, db):
    own = host("""db.executescript("BEGIN; SELECT lock_acquire_xact('a'); DELETE FROM t")
[(result,)] = db.execute('SELECT lock_self()')""")
    db.call("lock_kill", own)
    assert "lockgraph: killed" in host("""
try:
    db.execute('COMMIT')
except Exception as error:
    result = str(error)""")
    assert db.value("SELECT count(*) FROM t") == 3


def test_where_nothing_may_be_written_only_transaction_scope_is_refused(db):
    db.set_authorizer(lambda action, *_: action == sqlite3.SQLITE_DELETE)
    db.rows("BEGIN")
    with raises("io", "cannot follow the SQL transaction", "not authorized"):
        db.call("lock_acquire_xact", "a")
    assert db.call("lock_acquire", "a") > 0


def test_pragmas_for_all_databases_leave_it_working(space):
    db = space.connect()
    db.executescript("""CREATE TABLE t(x); SELECT lock_queue_writes(100);
        PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA locking_mode = NORMAL;
        BEGIN IMMEDIATE; COMMIT;
        BEGIN; SELECT lock_acquire('a'); INSERT INTO t VALUES (1); SELECT lock_kill(lock_self())""")
    with raises("killed"):
        db.rows("COMMIT")
    assert db.rows("SELECT * FROM t") == []
