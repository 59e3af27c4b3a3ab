"""The PostgreSQL and MariaDB functions, call by call against the real servers."""

import concurrent.futures
import contextlib
import random
import sqlite3

import mariadb
import psycopg2
import pymysql
import pytest
from harness import raises, scaled, seeds, wait_until

ERRORS = (sqlite3.Error, psycopg2.Error, pymysql.Error)


def run(connection, sql):
    """The value that it returns, or the word `error`."""
    cursor = connection.cursor()
    try:
        cursor.execute(sql)
    except ERRORS as error:
        return "deadlock" if "deadlock" in str(error).lower() else "error"
    return cursor.fetchone()[0] if cursor.description else None


class Twins:
    """Three connections here and three to a server, which are given the same statements."""

    def __init__(self, space, connect):
        self.ours = [space.connect() for _ in range(3)]
        self.theirs = [connect() for _ in range(3)]

    def agree(self, who, sql):
        answer = run(self.theirs[who], sql)
        assert run(self.ours[who], sql) == answer, (who, sql)
        return answer

    def close(self, release_all):
        # A server frees a closed connection's locks only later.
        for connection in self.theirs:
            run(connection, "ROLLBACK")
            run(connection, release_all)
            connection.close()


@pytest.fixture
def pg(space, postgres):
    twins = Twins(space, postgres.connect)
    yield twins
    twins.close("SELECT pg_advisory_unlock_all()")


@pytest.fixture(scope="module")
def mariadb_server():
    with mariadb.running_server() as connect:
        yield connect


@pytest.fixture
def maria(space, mariadb_server):
    twins = Twins(space, mariadb_server)
    yield twins
    twins.close("SELECT release_all_locks()")


@pytest.mark.parametrize("seed", seeds(2))
def test_random_calls_agree_with_postgresql(pg, seed):
    chance = random.Random(seed)
    depths = [0, 0, 0]
    called = set()
    # Some seeds need more steps to reach every function.
    for step in range(scaled(1000) + 10_000):
        if step >= scaled(1000) and len(called) == 11:
            break
        who = chance.randrange(3)
        key = chance.choice(["1", "0, 1", "4294967297", "1, 1", "-1"])
        shared = chance.choice(["", "_shared"])
        scope = chance.choice(["", "_xact"]) if depths[who] else ""
        action = chance.choice(["lock"] * 4 + ["unlock"] * 5 + ["deeper"] * 2 + ["out", "all"])
        calls = []
        if action == "lock":
            calls = [f"pg_try_advisory{scope}_lock{shared}({key})"]
            # Where trying succeeds, the call that would wait does not.
            if pg.agree(who, f"SELECT {calls[0]}") and chance.random() < 0.4:
                calls.append(f"pg_advisory{scope}_lock{shared}({key})")
                pg.agree(who, f"SELECT {calls[1]}")
        elif action in ("unlock", "all"):
            calls = ["pg_advisory_unlock_all()" if action == "all"
                     else f"pg_advisory_unlock{shared}({key})"]
            pg.agree(who, f"SELECT {calls[0]}")
        elif action == "deeper":
            pg.agree(who, f"SAVEPOINT s{depths[who]}" if depths[who] else "BEGIN")
            depths[who] += 1
        elif depths[who]:
            level = depths[who] = chance.randrange(depths[who])
            if level and chance.random() < 0.6:
                pg.agree(who, f"ROLLBACK TO s{level}")
            pg.agree(who, f"RELEASE s{level}" if level else chance.choice(["COMMIT", "ROLLBACK"]))
        called.update(call.partition("(")[0] for call in calls)
    assert len(called) == 11


@pytest.mark.parametrize("keys", [
    "NULL", "1, NULL", "NULL, 1", "0", "'42'", "' 42 '", "9223372036854775807",
    "-9223372036854775808", "9223372036854775808", "2147483647, -2147483648", "2147483648, 1",
    "1, -2147483649", "1.5", "'seven'", "''", "", "1, 2, 3",
])
def test_keys_agree_with_postgresql(pg, keys):
    for who, function in [(0, "advisory_lock"), (1, "try_advisory_lock"), (0, "advisory_unlock")]:
        pg.agree(who, f"SELECT pg_{function}({keys})")


def test_keys_are_names_in_the_table(db):
    db.rows("SELECT pg_advisory_lock(7), pg_advisory_lock_shared(-1, 2)")
    assert sorted(db.rows("SELECT name, mode FROM lock_table")) == [("pg:-1,2", "S"), ("pg:7", "X")]
    assert db.call("lock_release", "pg:7") == 1


def test_the_timeout_setting_bounds_an_advisory_wait(space, db):
    space.connect().call("pg_advisory_lock", 1)
    db.call("lock_config", "timeout_ms", 1)
    with raises("timeout", "'pg:1'"):
        db.call("pg_advisory_lock", 1)


@pytest.mark.parametrize("seed", seeds(2))
def test_random_calls_agree_with_mariadb(maria, seed):
    chance = random.Random(seed)
    our_ids = [int(connection.call("lock_self").removeprefix("conn:")) for connection in maria.ours]
    their_ids = [connection.thread_id() for connection in maria.theirs]
    ours_for = {None: None, **dict(zip(their_ids, our_ids))}
    for _ in range(scaled(600)):
        who, name = chance.randrange(3), chance.choice(["'a'", "'A'", "'a '", "'é'", "'7'"])
        maria.agree(who, chance.choice(
            [f"SELECT get_lock({name}, 0)", f"SELECT release_lock({name})"] * 4
            + [f"SELECT is_free_lock({name})", "SELECT release_all_locks()"]))
        sql = f"SELECT is_used_lock({name})"
        assert run(maria.ours[who], sql) == ours_for[run(maria.theirs[who], sql)]


@pytest.mark.parametrize("call", [
    "get_lock(NULL, 1)", "get_lock('', 1)", "get_lock('b', NULL)", "get_lock('b', -1)",
    "get_lock('held', 0.01)", "get_lock('held', '0.01')", "get_lock('b', 1e9)", "get_lock('b')",
    "release_lock(NULL)", "release_lock('')", "release_lock('held')", "release_lock('b')",
    "is_free_lock(NULL)", "is_free_lock('')", "is_used_lock(NULL)", "is_used_lock('')",
    f"get_lock('{'n' * 192}', 0)", f"get_lock('{'n' * 1025}', 0)",
], ids=lambda call: call[:24])
def test_arguments_agree_with_mariadb(maria, call):
    maria.agree(0, "SELECT get_lock('held', 0)")
    maria.agree(1, f"SELECT {call}")
    maria.agree(1, "SELECT release_all_locks()")


@pytest.mark.parametrize("dialect, lock, release_all, count_waiters", [
    ("pg", "pg_advisory_lock({})", "pg_advisory_unlock_all()",
     "SELECT count(*) FROM pg_locks WHERE NOT granted"),
    ("maria", "get_lock('{}', 30)", "release_all_locks()",
     "SELECT count(*) FROM information_schema.processlist WHERE state = 'User lock'"),
], ids=["postgresql", "mariadb"])
def test_waiting_and_a_deadlock_agree(request, dialect, lock, release_all, count_waiters):
    twins = request.getfixturevalue(dialect)
    for who in (0, 1):
        run(twins.theirs[who], f"SET deadlock_timeout = '{['1h', '1ms'][who]}'")

    def play(connections, count):
        older, younger, watcher = connections
        answers = [run(older, f"SELECT {lock.format(1)}"), run(younger, f"SELECT {lock.format(2)}")]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            waiting = pool.submit(run, older, f"SELECT {lock.format(2)}")
            wait_until(lambda: run(watcher, count) == 1)
            answers += [run(younger, f"SELECT {lock.format(1)}"), run(watcher, count),
                        run(younger, f"SELECT {release_all}")]
            return answers + [waiting.result()]

    expected = play(twins.theirs, count_waiters)
    assert "deadlock" in expected
    assert play(twins.ours, "SELECT count(*) FROM lock_waits") == expected


@pytest.mark.parametrize("dialect, call, theirs, ours", [
    ("pg", "pg_try_advisory_xact_lock(1)", True, "error"),
    ("pg", "pg_try_advisory_lock(1.0)", "error", 1),
    ("maria", "get_lock(7, 0)", "error", 1),
    ("maria", "get_lock('a', 'soon')", 1, "error"),
    ("maria", f"get_lock('{'n' * 193}', 0)", "error", 1),
], ids=["no transaction", "whole float", "number as a name", "word for a timeout", "long name"])
def test_the_documented_differences(request, dialect, call, theirs, ours):
    twins = request.getfixturevalue(dialect)
    answers = [run(side[0], f"SELECT {call}") for side in (twins.theirs, twins.ours)]
    assert answers == [theirs, ours]


def test_a_try_goes_ahead_of_a_waiter_that_it_blocks_unlike_in_postgresql(pg):
    def play(connections, count):
        holder, waiter, watcher = connections
        run(holder, "SELECT pg_advisory_lock_shared(1)")
        with concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as cleanup:
            cleanup.callback(run, holder, "SELECT pg_advisory_unlock_all()")
            pool.submit(run, waiter, "SELECT pg_advisory_lock(1)")
            wait_until(lambda: run(watcher, count) == 1)
            return run(holder, "SELECT pg_try_advisory_lock(1)")

    assert play(pg.theirs, "SELECT count(*) FROM pg_locks WHERE NOT granted") is False
    assert play(pg.ours, "SELECT count(*) FROM lock_waits") == 1


def test_a_dead_holder_has_no_lock(space, db):
    holder = space.process()
    holder.call("get_lock", "a", 0)
    assert db.call("is_free_lock", "a") == 0
    holder.kill()
    assert db.rows("SELECT is_used_lock('a'), is_free_lock('a')") == [(None, 1)]


@pytest.mark.parametrize("seed", seeds(1))
def test_hashes_agree_with_postgresql(pg, seed):
    chance = random.Random(seed)
    for length in [*range(50), 5000]:
        text = "".join(chance.choices("ab:7 é漢😀", k=length))
        for call in [f"hashtext('{text}')", f"hashtext('{'x' * length}')", *(
                f"hashtextextended('{text}', {salt})"
                for salt in [0, 1, chance.randrange(-2**63, 2**63)])]:
            assert isinstance(pg.agree(0, f"SELECT {call}"), int)
    for call in ["hashtext(NULL)", "hashtextextended('a', NULL)", "pg_blocking_pids(NULL)"]:
        assert pg.agree(0, f"SELECT {call}") is None


def test_pg_locks_and_blocking_pids_agree(pg):
    def play(connections):
        holder, writer, reader = connections
        pids = [run(each, "SELECT pg_backend_pid()") for each in connections]
        run(holder, "BEGIN")
        for call in ["lock(-1)", "lock(4294967301)", "xact_lock(-1)", "lock_shared(-7, 9)"]:
            run(holder, f"SELECT pg_advisory_{call}")
        with concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as cleanup:
            cleanup.callback(run, holder, "SELECT pg_advisory_unlock_all()")
            for count, (who, shared) in enumerate([(writer, ""), (reader, "_shared")], 1):
                pool.submit(run, who, f"SELECT pg_advisory_lock{shared}(-7, 9),"
                                      " pg_advisory_unlock_all()")
                wait_until(lambda: run(holder, "SELECT count(waitstart) FROM pg_locks") == count)
            cursor = holder.cursor()
            cursor.execute("SELECT * FROM pg_locks LIMIT 0")
            columns = [column[0] for column in cursor.description]
            cursor.execute("""SELECT pid, CAST(pg_blocking_pids(pid) AS text), classid, objid,
                                     objsubid, mode, granted, fastpath, relation
                              FROM pg_locks WHERE locktype = 'advisory'""")
            return columns, sorted(
                (pids.index(pid), [pids.index(int(each)) for each in by[1:-1].split(",") if each],
                 *rest) for pid, by, *rest in cursor.fetchall())

    expected = play(pg.theirs)
    assert [row[1] for row in expected[1]] == [[], [], [], [0], [1]]
    assert play(pg.ours) == expected


def test_connection_id_tells_whose_a_lock_is(maria):
    maria.agree(0, "SELECT get_lock('leader', 0)")
    mine = "SELECT is_used_lock('leader') = connection_id()"
    assert [maria.agree(who, mine) for who in (0, 1)] == [1, 0]
