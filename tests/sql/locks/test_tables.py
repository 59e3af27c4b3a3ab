"""The tables, lock_dot() and lock_status()."""

import json
import os
import sqlite3
import subprocess
from datetime import datetime, timedelta, timezone

import pytest

from harness import PROGRAM_NAME, environment_without_sanitizer
from schedules import play

COLUMNS = {
    "lock_table": "site name txn mode scope state count position token since",
    "lock_waits": "waiter blocker site name mode kind since",
    "lock_cycles": "members victim path",
    "lock_transactions": "txn state reason timestamp priority work locks restarts home note since"
                         " host pid program label",
    "lock_deadlocks": "id at method victim path messages latency_us phantom",
    "lock_stats": "name value",
    "lock_settings": "name value",
}
AWKWARD = ['a"b', "a\\", "x\" -> \"y", "{}|<b>&", "two\nlines", "\x1b[31m", "nul\0", "日本語"]


@pytest.mark.parametrize("table", COLUMNS)
def test_columns_and_no_writes(db, table):
    columns = [column[0] for column in db.execute(f"SELECT * FROM {table}").description]
    assert columns[:len(COLUMNS[table].split())] == COLUMNS[table].split()
    with pytest.raises(sqlite3.Error, match="may not be modified"):
        db.execute(f"DELETE FROM {table}")


def test_lock_table_shows_holds_and_waits(db):
    token = db.call("lock_acquire", "a", 0, "S")
    play(db, "1?a 2?a:IS")
    rows = db.rows("SELECT site, name, txn, mode, scope, state, token FROM lock_table"
                   " ORDER BY state, position")
    assert rows == [("local", "a", db.call("lock_self"), "S", "connection", "granted", token),
                    ("local", "a", "T1", "X", "transaction", "waiting", None),
                    ("local", "a", "T2", "IS", "transaction", "waiting", None)]


def test_lock_waits_tells_hard_edges_from_soft(db):
    play(db, "1?a:S 2?a 3?a:S 4?a")
    assert sorted(db.rows("SELECT waiter, blocker, site, name, mode, kind FROM lock_waits")) == [
        ("T2", "T1", "local", "a", "X", "hard"), ("T3", "T2", "local", "a", "S", "soft"),
        ("T4", "T1", "local", "a", "X", "hard"), ("T4", "T2", "local", "a", "X", "soft"),
        ("T4", "T3", "local", "a", "X", "soft")]


def test_lock_cycles_gives_the_group_and_a_shortest_cycle_from_the_victim(db):
    db.call("lock_config", "detect", "manual")
    play(db, "1?a:S 2?a:S 2?b 3?c 4?d 1?b 2?c 3?a 4?a")
    [(members, victim, path)] = db.rows("SELECT members, victim, path FROM lock_cycles")
    assert (json.loads(members), victim, json.loads(path)) == (
        ["T1", "T2", "T3"], "T3", ["T3", "T2"])


def test_lock_deadlocks_records_the_cycle(db):
    play(db, "1?a 2?b 1?b 2?a")
    [(victim, path, latency_us, phantom)] = db.rows(
        "SELECT victim, path, latency_us, phantom FROM lock_deadlocks")
    assert (victim, phantom) == ("T2", 0) and latency_us >= 0
    assert json.loads(path) == [{"waiter": "T2", "blocker": "T1", "site": "local", "name": "a"},
                                {"waiter": "T1", "blocker": "T2", "site": "local", "name": "b"}]


def test_lock_deadlocks_keeps_only_the_recent(db):
    for _ in range(1500):
        play(db, "1?a 2?b 1?b 2?a")
        db.rows("SELECT lock_commit('T1'), lock_rollback('T2')")
    ids = db.column("SELECT id FROM lock_deadlocks ORDER BY id")
    assert db.stat("deadlocks") == ids[-1] == 1500
    assert 10 <= len(ids) < 1500 and ids == list(range(ids[0], 1501))


def test_lock_transactions_says_who_it_is(space, db):
    worker = space.process()
    worker.call("lock_config", "label", "nightly import")
    worker.call("lock_config", "priority", 2)
    worker.rows("SELECT lock_acquire('a'), lock_acquire('b')")
    assert db.rows("SELECT state, priority, locks, home, pid, program, label FROM lock_transactions"
                   " WHERE txn = ?", worker.call("lock_self")) == [
        ("active", 2, 2, "local", worker.pid, PROGRAM_NAME, "nightly import")]


def test_times_are_iso_8601_in_utc(space):
    db = space.process(env={"TZ": "XXX-7"})
    play(db, "1?a 2?b 1?b 2?a 3?a")
    times = db.column("""SELECT since FROM lock_table UNION ALL SELECT since FROM lock_waits
                         UNION ALL SELECT since FROM lock_transactions WHERE txn LIKE 'T%'
                         UNION ALL SELECT at FROM lock_deadlocks""")
    assert len(times) == 8
    for time in times:
        assert abs(datetime.fromisoformat(time) - datetime.now(timezone.utc)) < timedelta(minutes=5)
        assert db.call("julianday", time)


def test_settings_have_their_defaults(db):
    settings = dict(db.rows("SELECT * FROM lock_settings"))
    assert settings.items() >= {
        "deadlock": "edge-chasing", "victim": "youngest", "detect": "auto", "timeout_ms": -1,
        "priority": 0, "label": None}.items()
    assert settings == {key: db.call("lock_config", key) for key in settings}


def test_the_spaces_settings_are_shared_and_outlast_a_restart(space):
    setter = space.process()
    setter.rows("SELECT lock_config('victim', 'least-work'), lock_config('detect', 'manual'),"
                " lock_config('priority', 4)")
    sql = "SELECT lock_config('victim'), lock_config('detect'), lock_config('priority')"
    assert space.connect().rows(sql) == [("least-work", "manual", 0)]
    space.close()
    space.side_file.unlink()
    assert space.connect().rows(sql) == [("least-work", "auto", 0)]


@pytest.mark.parametrize("table, columns", [
    ("lock_table", ["name", "txn"]), ("lock_waits", ["name", "waiter", "blocker"]),
    ("lock_transactions", ["txn"])])
def test_a_filter_gives_what_it_would_on_a_copy(db, table, columns):
    play(db, "1?a 1?A 1?7 2?a 2?7:S 3?A 3?b")
    db.call("lock_acquire", "mine")
    play(db, "3?mine")
    db.execute(f"CREATE TEMP TABLE copy AS SELECT * FROM {table}")
    values = ["'a'", "'A'", "'a' COLLATE NOCASE", "'t1' COLLATE NOCASE", "'a ' COLLATE RTRIM", "7",
              "'7'", "7.0", "x'61'", "NULL", "''", "'T1'", "'T9'", "lock_self()", "'conn:0'",
              "replace(lock_self(), ':', ':0')", "printf('%.5000c', 'x')"]
    filters = [f"{column} {operator} {value}" for column in columns for value in values
               for operator in ["=", "IS", "<>", ">="]]
    filters += [f"{column} IN ('a', 'b', 'a', 7, 'T1', 'T3', NULL)" for column in columns]
    filters += [f"{columns[0]} = 'a' {word} {column} = '{value}'"
                for word in ["AND", "OR"] for column in columns for value in ["a", "T2"]]
    for where in filters:
        got, wanted = (db.rows(f"SELECT * FROM {each} WHERE {where}") for each in (table, "copy"))
        assert sorted(got, key=repr) == sorted(wanted, key=repr), where


@pytest.mark.parametrize("where", ["name = 'mine'", "txn = 'T1'"])
def test_equality_on_name_and_txn_is_pushed_down(db, where):
    for number in range(2000):
        db.call("lock_acquire", number)
    play(db, "1?mine")
    steps = []
    db.set_progress_handler(lambda: steps.append(1), 1)
    assert db.column(f"SELECT mode FROM lock_table WHERE {where}") == ["X"]
    assert len(steps) < 500


def test_self_joins_and_recursion_over_lock_waits(db):
    play(db, "1?a 2?b 3?c 2?a 3?b 4?c")
    assert sorted(db.rows("""SELECT near.waiter, far.blocker FROM lock_waits AS near
                             JOIN lock_waits AS far ON far.waiter = near.blocker""")) == [
        ("T3", "T1"), ("T4", "T2")]
    assert db.rows("""WITH RECURSIVE chain(txn, depth) AS (
                        SELECT 'T4', 0 UNION
                        SELECT blocker, depth + 1 FROM lock_waits JOIN chain ON waiter = txn)
                      SELECT * FROM chain""") == [("T4", 0), ("T3", 1), ("T2", 2), ("T1", 3)]
    assert db.rows("""SELECT DISTINCT t.txn, t.pid, l.name FROM lock_waits AS w
                      JOIN lock_transactions AS t ON t.txn = w.blocker AND t.state = 'active'
                      JOIN lock_table AS l ON l.txn = t.txn""") == [("T1", os.getpid(), "a")]


def test_a_statement_may_change_the_table_that_it_reads(db):
    for number in range(100):
        db.call("lock_acquire", number)
    assert db.value("SELECT sum(lock_release(name)) FROM lock_table") == 100
    play(db, "1?a 2?a 3?a")
    db.rows("SELECT lock_rollback(txn) FROM lock_transactions WHERE txn LIKE 'T%'")
    assert db.rows("SELECT * FROM lock_table") == []


def test_a_prepared_statement_reads_afresh_each_time(db):
    for count in range(3):
        assert db.value("SELECT count(*) FROM lock_table") == count
        db.call("lock_acquire", count)


def test_a_read_is_one_instant(space, db):
    # The walker takes the next name before it gives up the last, so it holds one or two.
    walker = space.process()
    walker.call("lock_acquire", 0)
    walker.start("""WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n)
                    SELECT sum(lock_acquire(i + 1) * 0 + lock_release(i)) FROM n""")
    seen = set()
    while len(seen) < 100:
        held = sorted(map(int, db.column("SELECT name FROM lock_table")))
        assert held and held in ([held[0]], [held[0], held[0] + 1])
        seen.add(held[0])


def awkward_ring(db):
    db.call("lock_config", "detect", "manual")
    for text in AWKWARD:
        db.call("lock_begin", text)
        db.call("lock_request", text, text)
    for waiter, name in zip(AWKWARD, AWKWARD[1:] + AWKWARD[:1]):
        db.call("lock_request", waiter, name)


def test_lock_dot_draws_one_node_and_edge_each_whatever_the_names(db):
    awkward_ring(db)
    drawn = subprocess.run(["dot", "-Tdot_json"], input=db.call("lock_dot").encode(), check=True,
                           capture_output=True, env=environment_without_sanitizer())
    edges = json.loads(drawn.stdout, strict=False)["edges"]
    assert len(edges) == len({edge["tail"] for edge in edges}) == len(AWKWARD)
    assert {edge["head"] for edge in edges} == {edge["tail"] for edge in edges}


def test_json_carries_names_exactly(db):
    awkward_ring(db)
    assert json.loads(db.value("SELECT members FROM lock_cycles")) == AWKWARD
    db.call("lock_detect")
    path = json.loads(db.value("SELECT path FROM lock_deadlocks"))
    assert sorted(edge["name"] for edge in path) == sorted(AWKWARD)


def test_lock_status_answers_while_the_database_is_locked(space, db):
    play(db, "1?a 2?a")
    db.execute("PRAGMA busy_timeout = 0")
    space.connect().execute("BEGIN EXCLUSIVE")
    status = json.loads(db.call("lock_status"))
    assert [(wait["waiter"], wait["blocker"]) for wait in status["lock_waits"]] == [("T2", "T1")]
    assert len(status["lock_table"]) == 2
