"""Locks that follow SQL transactions, and the veto on an aborted connection's COMMIT."""

import contextlib
import random
import sqlite3

import pytest
from harness import EXTENSION, ProcessDied, connect, raises, scaled, seeds, wait_until


@pytest.fixture(params=["delete", "wal"])
def journal(request, db):
    db.rows(f"PRAGMA journal_mode = {request.param}")


@pytest.fixture
def db(space):
    connection = space.connect()
    connection.executescript("PRAGMA synchronous = OFF; CREATE TABLE t(x UNIQUE)")
    return connection


def held(db):
    return dict(db.rows("SELECT name, sum(count) FROM lock_table WHERE token GROUP BY name"))


def lose_a_deadlock(db, function):
    """The connection, which is the younger, asks for 'theirs' while its holder waits for 'ours'."""
    db.call("lock_begin", "older")
    db.call("lock_request", "older", "theirs")
    db.call(function, "ours")
    db.call("lock_request", "older", "ours")
    with raises("deadlock", "'theirs'"):
        db.call(function, "theirs")


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_a_lock_lasts_until_the_transaction_ends(space, db, ending):
    other = space.connect()
    for _ in range(2):
        db.rows("BEGIN")
        token = db.call("lock_acquire_xact", "a")
        assert db.call("lock_try_xact", "a") == token
        assert db.call("lock_release_all") == 0
        with raises("not_held", "until its SQL transaction ends"):
            db.call("lock_release", "a")
        assert other.rows("SELECT scope, count FROM lock_table") == [("transaction", 2)]
        assert other.call("lock_try", "a") == 0
        db.rows(ending)
        assert held(other) == {}


def test_try_returns_zero_and_acquire_times_out_without_harm_to_the_transaction(space, db):
    space.connect().call("lock_acquire", "a", None, "S")
    db.executescript("BEGIN; INSERT INTO t VALUES (1)")
    assert db.call("lock_try_xact", "a") == 0
    with raises("timeout"):
        db.call("lock_acquire_xact", "a", 1)
    assert db.call("lock_try_xact", "a", 0, "shared") > 0
    db.rows("COMMIT")
    assert db.column("SELECT x FROM t") == [1]


def test_the_other_scope_is_granted_at_once_and_outlasts_the_commit(space, db):
    db.rows("BEGIN")
    db.call("lock_acquire_xact", "a")
    space.process().start("SELECT lock_acquire('a')")
    db.wait_for_waiters(1)
    assert db.call("lock_try", "a") > 0
    db.rows("COMMIT")
    assert db.rows("SELECT scope, state FROM lock_table WHERE txn = lock_self()") == [
        ("connection", "granted")]


def test_the_data_is_visible_before_the_lock_is_released(space, db, journal):
    writer = space.process(stop_at="transaction.ended")
    for sql in ["BEGIN", "SELECT lock_acquire_xact('a')", "INSERT INTO t VALUES (1)"]:
        writer.rows(sql)
    writer.start("COMMIT")
    wait_until(writer.is_stopped)
    assert (db.column("SELECT x FROM t"), held(db)) == ([1], {"a": 1})
    writer.resume()
    assert db.call("lock_acquire", "a") > 0


@pytest.mark.parametrize("point, rows", [("commit.allowed", []), ("transaction.ended", [1])])
def test_a_death_in_the_commit_frees_the_lock(space, db, point, rows):
    writer = space.process(fail_at=point)
    for sql in ["BEGIN", "SELECT lock_acquire_xact('a')", "INSERT INTO t VALUES (1)"]:
        writer.rows(sql)
    with pytest.raises(ProcessDied):
        writer.rows("COMMIT")
    assert db.call("lock_try", "a") > 0
    assert db.column("SELECT x FROM t") == rows


def test_a_busy_commit_keeps_the_lock(space, db):
    db.executescript("PRAGMA busy_timeout = 0; BEGIN; SELECT lock_acquire_xact('a');"
                     "INSERT INTO t VALUES (1)")
    reader = space.connect()
    reader.executescript("BEGIN; SELECT * FROM t")
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        db.rows("COMMIT")
    assert reader.call("lock_try", "a") == 0
    reader.rows("COMMIT")
    db.rows("COMMIT")
    assert held(db) == {}


def test_an_automatic_rollback_releases(db):
    db.executescript("BEGIN; SELECT lock_acquire_xact('a'); INSERT INTO t VALUES (1)")
    with pytest.raises(sqlite3.IntegrityError):
        db.rows("INSERT OR ROLLBACK INTO t VALUES (1)")
    assert held(db) == {}


def test_a_failed_statement_gives_back_only_its_own_locks(db):
    db.executescript("BEGIN; SELECT lock_acquire_xact('kept')")
    with pytest.raises(sqlite3.IntegrityError):
        db.rows("INSERT INTO t SELECT lock_try_xact(column1) > 0 FROM (VALUES ('a'), ('kept'))")
    assert held(db) == {"kept": 1}


def test_closing_releases_and_really_closes(space, db):
    other = space.connect()
    other.executescript("BEGIN; SELECT lock_acquire_xact('a'); INSERT INTO t VALUES (1)")
    other.close()
    assert db.column("SELECT txn FROM lock_transactions") in ([], [db.call("lock_self")])
    assert db.column("SELECT x FROM t") == []
    # The shell uses sqlite3_close(), and complains where that is refused.
    assert space.shell("BEGIN; SELECT lock_acquire_xact('a') > 0;") == "1\n"


def test_from_c_hooks_stay_and_a_refused_close_keeps_the_lock(space, db):
    import ctypes
    sqlite = ctypes.CDLL("libsqlite3.so.0")
    handle, unfinished, heard = ctypes.c_void_p(), ctypes.c_void_p(), []
    hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
    on_commit, on_rollback = (hook(lambda _, word=word: heard.append(word) or 0)
                              for word in ("commit", "rollback"))

    def run(sql):
        assert sqlite.sqlite3_exec(handle, sql.encode(), None, None, None) == 0

    sqlite.sqlite3_open(bytes(space.path), ctypes.byref(handle))
    sqlite.sqlite3_commit_hook(handle, on_commit, None)
    sqlite.sqlite3_rollback_hook(handle, on_rollback, None)
    sqlite.sqlite3_enable_load_extension(handle, 1)
    assert sqlite.sqlite3_load_extension(handle, bytes(EXTENSION), None, None) == 0
    run("BEGIN; SELECT lock_acquire_xact('a'); ROLLBACK; BEGIN; SELECT lock_acquire_xact('a')")
    sqlite.sqlite3_prepare_v2(handle, b"SELECT 1", -1, ctypes.byref(unfinished), None)
    assert sqlite.sqlite3_close(handle) == sqlite3.SQLITE_BUSY
    assert held(db) == {"a": 1}
    run("COMMIT; BEGIN; SELECT lock_acquire_xact('b')")
    assert (held(db), heard) == ({"b": 1}, ["rollback", "commit"])
    sqlite.sqlite3_finalize(unfinished)
    assert sqlite.sqlite3_close(handle) == 0
    assert held(db) == {}


@pytest.mark.parametrize("seed", seeds(4))
def test_savepoints_against_a_model(db, seed):
    chance = random.Random(seed)
    # For each open savepoint, what was held when it was made. BEGIN's has no name.
    stack, holds = [], {}
    for step in range(scaled(600)):
        action = chance.choice(["lock"] * 3 + ["save"] * 3 + ["back", "release"] * 2 + ["end"])
        named = [index for index, (name, _) in enumerate(stack) if name]
        if not stack and chance.random() < 0.5:
            db.rows("BEGIN")
            stack.append((None, {}))
        elif action == "save" or not stack:
            db.rows(f"SAVEPOINT s{step}")
            stack.append((f"s{step}", dict(holds)))
        elif action == "lock":
            name = chance.choice("abc")
            db.call("lock_acquire_xact", name, 0, chance.choice("SX"))
            holds[name] = holds.get(name, 0) + 1
            if chance.random() < 0.2:
                db.rows(f"CREATE TABLE t{step}(x)")  # Rolling this back resets the schema.
        elif action == "end":
            db.rows(chance.choice(["COMMIT", "ROLLBACK"]))
            stack = []
        elif named and action == "back":
            del stack[chance.choice(named) + 1:]
            db.rows(f"ROLLBACK TO {stack[-1][0]}")
            holds = dict(stack[-1][1])
        elif named:
            index = chance.choice(named)
            db.rows(f"RELEASE {stack[index][0]}")
            del stack[index:]
        holds = holds if stack else {}
        assert held(db) == holds, step


def test_a_savepoint_releases_at_a_site_that_is_down(db):
    db.call("lock_add_site", "east")
    db.executescript("""BEGIN; SELECT lock_acquire_xact('a', 0, 'X', 'east'); SAVEPOINT s;
        SELECT lock_acquire_xact('a', 0, 'X', 'east'), lock_acquire_xact('b', 0, 'X', 'east');
        SELECT lock_stop_site('east'); ROLLBACK TO s; SELECT lock_start_site('east')""")
    assert held(db) == {"a": 1}


def test_it_opens_no_snapshot_and_locks_no_database(space, db, journal):
    db.executescript("BEGIN; SELECT lock_acquire_xact('a')")
    other = space.connect(timeout=0)
    other.executescript("BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)")
    db.call("lock_acquire_xact", "b")
    other.rows("COMMIT")
    db.rows("UPDATE t SET x = x + 1")
    assert db.column("SELECT x FROM t") == [2]


def test_the_first_one_disturbs_no_running_statement_and_no_counter(space, db):
    db.executescript("INSERT INTO t VALUES (1), (2), (3); BEGIN")
    running = db.execute("SELECT (SELECT count(*) FROM t AS u WHERE u.x <= t.x) FROM t")
    db.call("lock_acquire_xact", "a")
    db.rows("ROLLBACK")
    assert running.fetchall() == [(1,), (2,), (3,)]
    assert db.rows("SELECT total_changes(), last_insert_rowid()") == [(3, 3)]
    assert "lockgraph" not in "".join(db.iterdump())
    fresh = space.connect()
    fresh.rows("BEGIN")
    assert fresh.rows("SELECT lock_acquire_xact('a') > 0, (SELECT sum(x) FROM t)") == [(1, 6)]


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_the_first_one_among_several_open_cursors(db, ending):
    db.executescript("INSERT INTO t VALUES (1), (2), (3)")
    for _ in range(3):
        db.rows("BEGIN")
        cursors = [db.execute(f"SELECT x + {number} FROM t") for number in range(2)]
        db.call("lock_acquire_xact", "a")
        assert [len(cursor.fetchall()) for cursor in cursors] == [3, 3]
        assert held(db) == {"a": 1}
        db.rows(ending)
        assert held(db) == {}


def test_the_private_table_cannot_be_made_in_the_database(db):
    with pytest.raises(sqlite3.OperationalError):
        db.rows("CREATE VIRTUAL TABLE mine USING lockgraph_enlistment")


@pytest.mark.parametrize("sql", [
    "DETACH lockgraph_private", "PRAGMA temp_store = MEMORY", "VACUUM", "ANALYZE",
    "PRAGMA journal_mode = WAL", "PRAGMA locking_mode = EXCLUSIVE", "PRAGMA trusted_schema = OFF",
    "PRAGMA writable_schema = RESET", "PRAGMA journal_mode = OFF",
])
def test_it_survives_what_the_application_does_in_between(db, sql):
    for _ in range(2):
        db.executescript("BEGIN; SELECT lock_acquire_xact('a')")
        assert held(db) == {"a": 1}
        db.rows("ROLLBACK")
        assert held(db) == {}
        db.rows(sql)
    assert db.value("PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("kind", ["read-only", "memory", "utf-16"])
def test_other_kinds_of_database(space, db, tmp_path, kind):
    paths = {"read-only": f"file:{space.path}?mode=ro", "memory": ":memory:"}
    with contextlib.closing(connect(paths.get(kind, tmp_path / "u"), uri=True)) as other:
        if kind == "utf-16":
            other.executescript("PRAGMA encoding = 'UTF-16be'; CREATE TABLE t(x)")
        other.executescript("BEGIN; SELECT lock_acquire_xact('é')")
        assert held(other) == {"é": 1}
        other.rows("COMMIT")
        assert held(other) == {}


@pytest.mark.parametrize("function",
                         ["lock_acquire_xact", "lock_try_xact", "pg_advisory_xact_lock"])
def test_misuse_says_what_to_do(db, function):
    with raises("invalid", "run BEGIN first"):
        db.call(function, 1)
    db.executescript("PRAGMA query_only = ON; BEGIN")
    with raises("invalid", "query_only", "turn that off"):
        db.call(function, 1)
    assert held(db) == {}
    assert db.call("lock_acquire", 1) > 0


@pytest.mark.parametrize("function", ["lock_acquire_xact", "lock_acquire"])
def test_a_victim_cannot_commit(db, journal, function):
    db.executescript("BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s")
    lose_a_deadlock(db, function)
    assert db.call("lock_release_all") == (function == "lock_acquire")
    assert db.call("lock_wait", "older", 0) == "granted"
    db.rows("ROLLBACK TO s")
    db.rows("INSERT INTO t VALUES (2)")
    state = "SELECT state, reason FROM lock_transactions WHERE txn = lock_self()"
    assert db.rows(state) == [("aborted", "deadlock")]
    with raises("deadlock"):
        db.call("lock_try", "other")
    with raises("deadlock"):
        db.rows("COMMIT")
    assert (db.in_transaction, db.rows(state)) == (False, [("active", None)])
    db.executescript("BEGIN; SELECT lock_acquire_xact('other'); INSERT INTO t VALUES (3); COMMIT")
    assert db.column("SELECT x FROM t") == [3]


def test_in_autocommit_an_abort_clears_once_reported(db):
    lose_a_deadlock(db, "lock_acquire")
    db.executescript("BEGIN; SELECT lock_acquire_xact('other'); INSERT INTO t VALUES (1); COMMIT")
    assert db.column("SELECT x FROM t") == [1]


def test_a_named_transactions_abort_is_not_the_connections(db):
    db.executescript("""BEGIN; SELECT lock_acquire_xact('a'); INSERT INTO t VALUES (1);
        SELECT lock_begin('T'); SELECT lock_kill('T')""")
    with raises("killed"):
        db.call("lock_commit", "T")
    db.rows("COMMIT")
    assert db.column("SELECT x FROM t") == [1]


def test_a_piped_script_that_carries_on_writes_nothing(space, db):
    output = space.shell("""
        SELECT lock_begin('older'), lock_request('older', 'b');
        BEGIN;
        INSERT INTO t VALUES (1);
        SELECT lock_acquire_xact('a'), lock_request('older', 'a');
        SELECT lock_acquire_xact('b');
        INSERT INTO t VALUES (2);
        COMMIT;""")
    assert output.count("lockgraph: deadlock: ") == 2
    assert db.column("SELECT x FROM t") == []


@pytest.mark.parametrize("function", ["lock_acquire_xact", "lock_acquire"])
def test_one_killed_since_its_last_call_cannot_commit(space, db, function):
    db.executescript(f"BEGIN; SELECT {function}('a'); INSERT INTO t VALUES (1)")
    space.connect().call("lock_kill", db.call("lock_self"))
    with raises("killed"):
        db.rows("COMMIT")
    assert db.column("SELECT x FROM t") == []
    assert db.call("lock_try", "a") > 0


def test_rollback_clears_a_kill_unless_lasting_holds_were_lost(db):
    kill_and_roll_back = ("BEGIN; SELECT lock_acquire_xact('a'); SELECT lock_kill(lock_self());"
                          "ROLLBACK")
    db.executescript(kill_and_roll_back)
    assert db.call("lock_acquire", "lasting") > 0
    db.executescript(kill_and_roll_back)
    with raises("killed"):
        db.call("lock_try", "a")


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_a_wound_takes_no_lock_from_running_code_and_keeps_the_age(db, ending):
    db.executescript("""SELECT lock_config('deadlock', 'wound-wait'), lock_begin('older');
        BEGIN; SELECT lock_acquire_xact('a'); INSERT INTO t VALUES (1)""")
    age = "SELECT timestamp FROM lock_transactions WHERE txn = lock_self()"
    before = db.value(age)
    assert db.call("lock_request", "older", "a") == "waiting"
    with raises("wounded") if ending == "COMMIT" else contextlib.nullcontext():
        db.rows(ending)
    assert db.call("lock_wait", "older", 0) == "granted"
    db.executescript("BEGIN; SELECT lock_acquire_xact('b')")
    assert (db.value(age), db.column("SELECT x FROM t")) == (before, [])


def test_a_forked_child_that_commits_leaves_the_parents_lock(space, db):
    parent = space.process()
    parent.python("db.executescript(\"BEGIN; SELECT lock_acquire_xact('a')\")\n"
                  "if os.fork() == 0:\n    db.execute('COMMIT'); db.close(); os._exit(0)\n"
                  "assert os.wait()[1] == 0")
    assert held(db) == {"a": 1}


@pytest.mark.parametrize("call", [
    "lock_acquire_xact(1)", "lock_try_xact(1)", "lock_claim(1)", "lock_queue_writes(1)",
    "lock_use_space(NULL)", "pg_advisory_lock(1)", "pg_advisory_unlock_all()", "get_lock(1, 0)",
    "release_lock(1)", "release_all_locks()",
])
def test_stored_views_and_triggers_cannot_call_them(db, call):
    db.executescript(f"""CREATE VIEW v AS SELECT {call};
        CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT {call}; END; BEGIN""")
    for sql in ["SELECT * FROM v", "INSERT INTO t VALUES (1)"]:
        with pytest.raises(sqlite3.OperationalError, match="unsafe use"):
            db.rows(sql)
