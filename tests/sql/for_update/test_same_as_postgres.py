"""Random statements meet another transaction's row locks, here and on a real PostgreSQL."""

import random
import sqlite3

import psycopg2
import pytest

from harness import PATIENCE_S, scaled, seeds, wait_until

ROWS = 8


def random_story(rng):
    """What the holder does, and the statement that comes meanwhile."""
    ids = ", ".join(map(str, rng.sample(range(1, ROWS + 1), rng.randint(1, 3))))
    table = rng.choice(["job", "job", "job", "team"])
    holder = [f"SELECT id FROM {table} WHERE id IN ({ids}) FOR {rng.choice(['UPDATE', 'SHARE'])}"]
    # No row begins to match: PostgreSQL would not see that, and a plain write here does.
    changes = [f"UPDATE {table} SET n = n + 100 WHERE id IN ({ids})",
               f"UPDATE {table} SET n = -1 WHERE id IN ({ids})",
               f"DELETE FROM {table} WHERE id IN ({ids})", "SELECT 1"]
    finish = [rng.choice(changes), rng.choice(["COMMIT", "COMMIT", "ROLLBACK"])]

    where = f"job.n >= 0 AND job.id % {rng.randint(2, 5)} <> 0 AND job.id >= {rng.randint(1, 6)}"
    if rng.random() < 0.25:
        verb = rng.choice(["UPDATE job SET n = n + 1", "DELETE FROM job"])
        return holder, finish, f"{verb} WHERE {where} RETURNING id, n"
    join, of = "", ""
    if rng.random() < 0.3:
        # PostgreSQL reads again only the locked side.
        of = rng.choice(["", " OF job, team", f" OF {table}"])
        join = " JOIN team ON team.id = job.team AND team.n >= 0"
    if "UPDATE" in holder[0] and rng.random() < 0.3:
        holder.append(finish.pop(0))
    limit = rng.choice(["", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1"])
    select = (f"FROM job{join} WHERE {where} ORDER BY job.id {rng.choice(['ASC', 'DESC'])}{limit} "
              f"FOR {rng.choice(['UPDATE', 'SHARE'])}{of}"
              f"{rng.choice(['', '', ' NOWAIT', ' SKIP LOCKED'])}")
    columns = "job.id, team.n" if of == " OF team" else "job.id, job.n"
    return holder, finish, f"SELECT {columns} {select}"


def run(connection, sql):
    cursor = connection.cursor()
    cursor.execute(sql)
    return cursor.fetchall() if cursor.description else None


def play(story, connections, threads, count_waiters):
    first, finish, statement = story
    holder, other, watcher = connections
    for table in "job", "team":
        run(watcher, f"DELETE FROM {table}")
        values = ", ".join(f"({id}, {id}, {id % 3 + 1})" for id in range(1, ROWS + 1))
        run(watcher, f"INSERT INTO {table} VALUES {values}")
    for sql in "BEGIN", *first:
        run(holder, sql)
    run(other, "BEGIN")
    pending = threads.submit(run, other, statement)
    wait_until(lambda: pending.done() or count_waiters())
    seen = {"waited": not pending.done()}
    if not seen["waited"]:
        finish = ["ROLLBACK"]
    for sql in finish:
        run(holder, sql)
    try:
        rows = pending.result(PATIENCE_S)
    except (sqlite3.OperationalError, psycopg2.errors.LockNotAvailable):
        assert "NOWAIT" in statement
        seen["rows"] = "refused"
    else:
        seen["rows"] = rows if statement.startswith("SELECT") else sorted(rows)
        # Whether a row that was dropped stays locked is not compared.
        for table, mode in ("job", "UPDATE"), ("job", "SHARE"), ("team", "UPDATE"):
            free = run(watcher, f"SELECT id FROM {table} ORDER BY id FOR {mode} SKIP LOCKED")
            if not seen["waited"]:
                seen[table, mode] = free
            elif table == "job":
                seen[table, mode] = [id for [id] in free if id in dict(rows)]
    run(other, "ROLLBACK")
    return seen


@pytest.mark.parametrize("seed", seeds(1))
def test_who_waits_what_is_read_and_what_stays_locked(seed, open_ours, db, postgres, threads):
    ours, theirs = [open_ours() for _ in range(3)], [postgres.connect() for _ in range(3)]
    for connection in theirs:
        run(connection, f"CREATE SCHEMA IF NOT EXISTS s{seed}; SET search_path = s{seed}")
    for table in "job", "team":
        for connection in ours[0], theirs[0]:
            run(connection, f"CREATE TABLE {table}(id INTEGER PRIMARY KEY, n INT, team INT)")
    rng, waits = random.Random(seed), 0
    # Other tests share the server.
    waiting = f"SELECT cardinality(pg_blocking_pids({theirs[1].info.backend_pid}))"
    for _ in range(scaled(150)):
        story = random_story(rng)
        expected = play(story, theirs, threads, lambda: run(theirs[2], waiting)[0][0])
        assert play(story, ours, threads, lambda: db.value(
            "SELECT count(*) FROM lock_table WHERE state = 'waiting'")) == expected, story
        waits += expected["waited"]
    assert waits > 0
    for connection in theirs:
        connection.close()
