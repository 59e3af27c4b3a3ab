"""Who waits for whom, and what ends a wait."""

import gc
import signal
import sqlite3

import pytest

from harness import EXTENSION, PATIENCE_S, ROOT, raises, scaled, wait_until
from lockgraph._dbapi import plans, row_locks

SCHEMA = """
CREATE TABLE shop(id INTEGER PRIMARY KEY);
CREATE TABLE item(id INTEGER PRIMARY KEY, sku UNIQUE, n, shop REFERENCES shop ON DELETE CASCADE);
CREATE TABLE sale(item);
CREATE TABLE log(what);
CREATE TRIGGER sold AFTER INSERT ON sale BEGIN UPDATE item SET n = n - 1 WHERE id = NEW.item; END;
INSERT INTO shop VALUES (1), (2);
INSERT INTO item VALUES (1, 'a', 0, 1), (2, 'b', 0, 2), (3, 'c', 0, 2);
"""
OPEN = f"""
import os, signal, sqlite3, sys
sys.path.insert(0, {str(ROOT / "packages/python")!r})
import lockgraph
from lockgraph._dbapi import Connection
lockgraph.loadable_path = lambda: {str(EXTENSION)!r}
path = db.execute("PRAGMA database_list").fetchall()[0][2]
ours = sqlite3.connect(path, factory=Connection, isolation_level=None)
"""


@pytest.fixture(autouse=True)
def schema(open_ours, db):
    db.executescript(SCHEMA)


@pytest.fixture
def holder(open_ours, schema):
    """Has item 1 for update."""
    connection = open_ours()
    connection.execute("BEGIN")
    connection.execute("SELECT * FROM item WHERE id = 1 FOR UPDATE")
    return connection


def stock(db):
    return db.column("SELECT n FROM item ORDER BY id")


@pytest.mark.parametrize("begin", [None, "", "DEFERRED"])
@pytest.mark.parametrize("method, arguments, after", [
    ("execute", ["UPDATE item SET n = n + 1"], [11, 1, 1]),
    ("execute", ["UPDATE item SET n = 7 WHERE n = 0"], [10, 7, 7]),
    ("execute", ["DELETE FROM item WHERE n = 0 AND id < 3"], [10, 0]),
    ("execute", ["DELETE FROM shop WHERE id = 1"], [0, 0]),
    ("execute", ["INSERT INTO item(sku) VALUES ('a') ON CONFLICT DO UPDATE SET n = n + 1"],
     [11, 0, 0]),
    ("execute", ["REPLACE INTO item(id, sku, n) VALUES (1, 'z', 5)"], [5, 0, 0]),
    ("execute", ["UPDATE OR REPLACE item SET sku = 'a' WHERE id = 2"], [0, 0]),
    ("executemany", ["UPDATE item SET n = n + 1 WHERE id = ?", [[2], [1]]], [11, 1, 0]),
    ("executescript", ["UPDATE item SET n = n + 1 WHERE id = 1;"], [11, 0, 0]),
])
def test_a_plain_write_waits_and_lets_the_holder_write(open_ours, holder, db, threads, begin,
                                                       method, arguments, after):
    writer = open_ours(isolation_level=begin)
    if begin:
        writer.executescript("BEGIN; SELECT lock_acquire_xact('kept'); SAVEPOINT nested")
    pending = threads.submit(getattr(writer, method), *arguments)
    db.wait_for_waiters(1)
    holder.execute("UPDATE item SET n = 10 WHERE id = 1")
    holder.commit()
    pending.result(PATIENCE_S)
    if begin and method != "executescript":
        assert db.call("lock_try", "kept") == 0
        writer.execute("RELEASE nested")
    writer.commit()
    assert stock(db) == after


@pytest.mark.parametrize("method, arguments, after", [
    ("execute", ["INSERT INTO sale VALUES (2), (1)"], [-1, -1, 0]),
    ("executemany", ["INSERT INTO sale VALUES (?)", [[2], [1]]], [-1, -1, 0]),
    ("execute", ["UPDATE item SET n = 4 WHERE id = fickle()"], [4, 0, 0]),
    ("execute", ["DELETE FROM item WHERE id = (SELECT fickle())"], [0, 0]),
])
def test_a_row_that_could_not_be_foreseen_is_waited_for(open_ours, holder, db, threads, method,
                                                        arguments, after):
    writer, answers = open_ours(), [3]
    writer.create_function("fickle", 0, lambda: answers.pop() if answers else 1, deterministic=True)
    pending = threads.submit(getattr(writer, method), *arguments)
    db.wait_for_waiters(1)
    holder.commit()
    pending.result(PATIENCE_S)
    assert stock(db) == after and db.value("SELECT count(*) FROM sale") in (0, 2)


@pytest.mark.parametrize("insert, body", [
    ("INSERT", "REPLACE INTO item(id, sku, n) VALUES (1, 'z', 5)"),
    ("INSERT", "INSERT OR REPLACE INTO item(id, sku, n) VALUES (0, 'a', 5)"),
    ("INSERT", "INSERT OR REPLACE INTO item(id, sku, n) VALUES (0, 'A', 5)"),
    ("INSERT", "UPDATE OR REPLACE item SET sku = 'a', n = 5 WHERE id = 2"),
    ("REPLACE", "INSERT INTO item(id, sku, n) VALUES (1, 'z', 5)"),
])
def test_a_row_that_a_trigger_replaces_is_waited_for(open_ours, holder, db, threads, insert, body):
    db.executescript(f"""DROP TRIGGER sold; CREATE UNIQUE INDEX folded ON item(lower(sku) DESC);
                         CREATE TRIGGER replacing AFTER INSERT ON sale BEGIN {body}; END""")
    pending = threads.submit(open_ours().execute, f"{insert} INTO sale VALUES (1)")
    db.wait_for_waiters(1)
    holder.commit()
    pending.result(PATIENCE_S)
    assert stock(db)[0] == 5


def test_an_upsert_by_an_expression_waits_and_lets_the_holder_write(open_ours, holder, db, threads):
    db.rows("CREATE UNIQUE INDEX folded ON item(lower(sku)) WHERE n >= 0")
    pending = threads.submit(open_ours().execute, """INSERT INTO item(sku, n) VALUES ('A', 0)
        ON CONFLICT(lower(sku)) WHERE n >= 0 DO UPDATE SET n = n + 1""")
    db.wait_for_waiters(1)
    holder.execute("UPDATE item SET n = 10 WHERE id = 1")
    holder.commit()
    pending.result(PATIENCE_S)
    assert stock(db) == [11, 0, 0]


def test_a_row_is_found_though_its_table_was_rebuilt_during_the_wait(open_ours, db, threads):
    db.executescript("CREATE TABLE t(k TEXT PRIMARY KEY); INSERT INTO t VALUES ('b'), ('a')")
    holder, query = open_ours(isolation_level=""), "SELECT k FROM t WHERE k = 'a' FOR UPDATE"
    holder.execute(query)
    pending = threads.submit(open_ours().execute, query)
    db.wait_for_waiters(1)
    db.executescript("DROP TABLE t; CREATE TABLE t(k TEXT PRIMARY KEY); INSERT INTO t VALUES ('a')")
    holder.commit()
    assert pending.result(PATIENCE_S).fetchall() == [("a",)]


@pytest.mark.parametrize("kind", ["", "WITHOUT ROWID"])
def test_rows_whose_locks_have_one_name_all_come_back(open_ours, db, kind):
    keys = [("x,y", "z"), ("x", "y,z"), (1, 2), ("1", 2), ("n" * 2000, 1), ("n" * 2000, 2)]
    db.rows(f"CREATE TABLE t(a NOT NULL, b NOT NULL, PRIMARY KEY (a, b)) {kind}")
    db.executemany("INSERT INTO t VALUES (?, ?)", keys)
    assert set(open_ours().execute("SELECT * FROM t FOR UPDATE")) == set(keys)
    assert len(open_ours().execute("SELECT * FROM t LIMIT 5 FOR UPDATE").fetchall()) == 5


def test_many_rows_take_their_table_only_where_that_needs_no_wait(open_ours, holder, db,
                                                                  monkeypatch):
    monkeypatch.setattr(row_locks, "MANY_ROWS", 1)
    writer = open_ours(isolation_level="")
    rows = "SELECT count(*) FROM lock_table WHERE name GLOB 'row:*'"
    writer.execute("UPDATE item SET n = 1 WHERE id > 1")
    holder.commit()
    assert db.value(rows) == 2
    writer.commit()
    writer.execute("UPDATE item SET n = 2")
    assert db.value(rows) == 0
    assert holder.execute("SELECT * FROM item FOR UPDATE SKIP LOCKED").fetchall() == []


def test_without_a_wal_a_half_read_cursor_holds_up_no_writer(open_ours, db):
    db.rows("PRAGMA journal_mode = DELETE")
    db.rows("WITH n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n LIMIT 2100) "
            "INSERT INTO log SELECT n FROM n")
    cursor = open_ours().execute("SELECT what FROM log")
    open_ours(timeout=0.01).execute("DELETE FROM log")
    assert len(cursor.fetchall()) == 2100


@pytest.mark.parametrize("method, arguments", [
    ("execute", ["SELECT * FROM item FOR UPDATE NOWAIT"]),
    ("execute", ["INSERT INTO shop VALUES (1)"]),
    ("execute", ["SELECT json(iif(id = 2, '{', 1)) FROM item ORDER BY id"]),
    ("executemany", ["INSERT INTO log VALUES (?)", [[1], [2]]]),
])
def test_the_collector_does_not_wait_for_a_waiting_connection(open_ours, holder, db, threads,
                                                              method, arguments):
    """It may run in the holder's thread, and finalizing a statement needs its connection."""
    waiter = open_ours(cached_statements=1)
    gc.disable()
    try:
        garbage = [waiter.cursor()]
        garbage.append(garbage)
        try:
            getattr(garbage[0], method)(*arguments)
        except sqlite3.Error as error:
            garbage.append(error)
        del garbage
        pending = threads.submit(waiter.execute, "UPDATE item SET n = 1")
        db.wait_for_waiters(1)
        threads.submit(gc.collect).result(PATIENCE_S)
    finally:
        gc.enable()
        holder.commit()
    pending.result(PATIENCE_S)


def test_one_that_has_written_deadlocks_with_a_holder_that_writes(open_ours, holder, db, threads):
    writer = open_ours(isolation_level="")
    writer.execute("INSERT INTO log VALUES ('first')")
    pending = threads.submit(writer.execute, "UPDATE item SET n = 1 WHERE id = 1")
    db.wait_for_waiters(1)
    survivor = threads.submit(holder.execute, "UPDATE item SET n = 10 WHERE id = 1")
    with raises("deadlock"):
        pending.result(PATIENCE_S)
    with raises("deadlock"):
        writer.commit()
    survivor.result(PATIENCE_S)
    holder.commit()
    assert stock(db) == [10, 0, 0] and db.value("SELECT count(*) FROM log") == 0


def test_a_writer_in_the_queue_is_in_nobodys_way(open_ours, db, threads):
    first, second = open_ours(isolation_level=""), open_ours()
    first.execute("INSERT INTO log VALUES ('first')")
    pending = threads.submit(second.execute, "UPDATE item SET n = n + 1 WHERE id = 1")
    db.wait_for_waiters(1)
    first.execute("SELECT * FROM item FOR UPDATE NOWAIT")
    first.execute("UPDATE item SET n = 10 WHERE id = 1")
    first.commit()
    pending.result(PATIENCE_S)
    assert stock(db) == [11, 0, 0]


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_locking_and_plain_writers_lose_nothing_and_never_fail(open_ours, db, threads, journal):
    db.rows(f"PRAGMA journal_mode = {journal}")
    rounds = scaled(25)

    def work(connection, number):
        for _ in range(rounds):
            with connection:
                if number % 2:
                    connection.execute("UPDATE item SET n = n + 1")
                    continue
                for id, n in connection.execute("SELECT id, n FROM item FOR UPDATE"):
                    connection.execute("UPDATE item SET n = ? WHERE id = ?", [n + 1, id])

    connections = [open_ours(isolation_level="") for _ in range(6)]
    list(threads.map(work, connections, range(6)))
    assert stock(db) == [6 * rounds] * 3


def test_a_large_write_takes_the_table_in_place_of_its_rows(open_ours, holder, db, threads,
                                                            monkeypatch):
    for module in plans, row_locks:
        monkeypatch.setattr(module, "MOST_ROW_LOCKS", 1)
    writer = open_ours(isolation_level="")
    pending = threads.submit(writer.execute, "UPDATE item SET n = 1 WHERE id > 1")
    db.wait_for_waiters(1)
    holder.commit()
    pending.result(PATIENCE_S)
    assert holder.execute("SELECT * FROM item FOR UPDATE SKIP LOCKED").fetchall() == []
    assert db.value("SELECT count(*) FROM lock_table WHERE name = 'table:main.item' AND mode = 'X'")


def test_a_half_read_cursor_hides_no_commit_and_loses_no_row(open_ours, db):
    db.rows("WITH n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n LIMIT 2100) "
            "INSERT INTO log SELECT n FROM n")
    connection = open_ours(isolation_level="")
    connection.row_factory = sqlite3.Row
    cursor = connection.execute("SELECT what, json(iif(what = 2100, '{', 1)) FROM log")
    assert cursor.fetchone()["what"] == 1
    db.rows("UPDATE item SET n = 5")
    assert connection.execute("SELECT n FROM item FOR UPDATE").fetchone()["n"] == 5
    connection.execute("DELETE FROM log")
    assert [row["what"] for row in cursor.fetchmany(1999)] == list(range(2, 2001))
    with pytest.raises(sqlite3.OperationalError, match="malformed JSON"):
        cursor.fetchall()


def test_a_timeout_bounds_both_kinds_of_wait_and_keeps_the_transaction(open_ours, holder, db):
    connection = open_ours(timeout=0.01, isolation_level="")
    with raises("timeout", "row:main.item:1"):
        connection.execute("UPDATE item SET n = 1")
    holder.execute("UPDATE item SET n = 10 WHERE id = 1")
    with raises("timeout", "sqlite:write:"):
        connection.execute("INSERT INTO log VALUES (1)")
    holder.commit()
    connection.execute("UPDATE item SET n = n + 1")
    connection.commit()
    assert stock(db) == [11, 1, 1]


def test_a_stopped_writer_in_the_queue_holds_nobody_up(open_ours, holder, space, db):
    holder.execute("UPDATE item SET n = 1 WHERE id = 1")
    waiter = space.process()
    waiter.start_python(OPEN + "ours.execute('INSERT INTO log VALUES (1)'); result = 1")
    db.wait_for_waiters(1)
    waiter.stop()
    wait_until(lambda: db.value("SELECT max(julianday('now') - julianday(since)) * 86400 "
                                "FROM lock_table WHERE state = 'waiting'") > 0.3)
    holder.commit()
    open_ours().execute("INSERT INTO log VALUES (2)")
    waiter.resume()
    assert waiter.result() == 1 and db.column("SELECT what FROM log") == [2, 1]


WAITS = ["SELECT * FROM item FOR UPDATE", "DELETE FROM item", "INSERT INTO log VALUES (1)",
         "BEGIN IMMEDIATE", "SELECT lock_acquire('row:main.item:1')"]


def start_waiting(space, handler, sql):
    waiter = space.process(prefix=["env", "--default-signal"])
    waiter.start_python(OPEN + f"""
{handler}
try:
    result = len(ours.execute({sql!r}).fetchall())
except BaseException as error:
    result = type(error).__name__ + " in a transaction" * ours.in_transaction
""")
    return waiter


@pytest.mark.parametrize("sql, number, handler, ending", [
    *[(sql, signal.SIGINT, "", "KeyboardInterrupt") for sql in WAITS],
    (WAITS[0], signal.SIGTERM, "signal.signal(15, lambda *_: sys.exit())", "SystemExit"),
    (WAITS[1], signal.SIGTERM, "signal.signal(15, lambda *_: None)", "Interrupted"),
])
def test_a_signal_ends_a_wait(holder, space, db, sql, number, handler, ending):
    holder.execute("UPDATE item SET n = 1 WHERE id = 1")
    waiter = start_waiting(space, handler, sql)
    db.wait_for_waiters(1)
    waiter.popen.send_signal(number)
    assert waiter.result() == ending
    assert db.value("SELECT count(DISTINCT txn) FROM lock_table") == 1


def test_ctrl_c_ends_a_wait_for_a_writer_outside_the_queue(space, db):
    outsider = space.connect(extension=None)
    outsider.rows("BEGIN IMMEDIATE")
    waiter = start_waiting(space, "", WAITS[2])
    wait_until(lambda: db.value("SELECT count(*) FROM lock_table"))
    waiter.popen.send_signal(signal.SIGINT)
    assert waiter.result(timeout_s=20) == "KeyboardInterrupt"


def test_a_wait_goes_on_after_another_signals_handler(holder, space, db):
    waiter = start_waiting(
        space, "signal.signal(signal.SIGUSR1, lambda *_: db.execute(\"SELECT lock_try('ran')\"))",
        WAITS[0])
    db.wait_for_waiters(1)
    waiter.popen.send_signal(signal.SIGUSR1)
    wait_until(lambda: db.value("SELECT count(*) FROM lock_table WHERE name = 'ran'"))
    holder.commit()
    assert waiter.result() == 3


FORK = """
reader, writer = os.pipe()
if os.fork() == 0:
    seen = []
    for step in (lambda: ours.execute("SELECT 1"), ours.rollback, ours.close,
                 lambda: sqlite3.connect(path, factory=Connection, isolation_level=None)
                 .execute("INSERT INTO log VALUES ('child')")):
        try:
            step()
        except sqlite3.Error as error:
            seen.append(str(error).split()[3])
    os.write(writer, " ".join(seen).encode())
    os._exit(0)
os.wait()
ours.commit()
result = os.read(reader, 100).decode()
"""


@pytest.mark.parametrize("before, refusals, log", [
    ("", "opened", ["child"]),
    ("BEGIN; INSERT INTO log VALUES ('parent')", "opened forked", ["parent"]),
])
def test_a_forked_child_leaves_its_parents_connection_alone(space, db, before, refusals, log):
    code = f"db.close()\nours.executescript({before!r})\n"
    assert space.process().python(OPEN + code + FORK) == refusals
    assert db.column("SELECT what FROM log") == log
