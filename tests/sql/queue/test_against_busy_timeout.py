"""The same seeded statements under busy_timeout and under the queue.

In lockstep nothing depends on timing, so every answer and every file size must be equal. Between
racing processes the queue must not fail more, wait longer or grow the WAL further.
"""

import collections
import contextlib
import json
import random
import sqlite3
import time
from pathlib import Path

import pytest
from harness import EXTENSION, connect, scaled, seeds

WAYS = {"stock": "PRAGMA busy_timeout = {}", "queue": "SELECT lock_queue_writes({})"}
JOURNALS = ["wal", "delete", "truncate", "persist"]
SCHEMA = "CREATE TABLE t(n, padding); INSERT INTO t VALUES (0, NULL)"
OPEN_CURSOR, CLOSE_CURSOR, RECONNECT = "open a cursor", "close it", "reconnect"

# With their weights. Each field is filled at random.
STATEMENTS = {
    "BEGIN {how}": 10, "COMMIT": 22, "ROLLBACK": 8,
    "SAVEPOINT s": 1, "ROLLBACK TO s": 1, "RELEASE s": 1,
    "SELECT sum(n), count(*) FROM {schema}.t": 12,
    "UPDATE {schema}.t SET n = n + 1": 16,
    "UPDATE {schema}.t SET n = 0 WHERE n < 0": 2,
    "INSERT INTO {schema}.t SELECT 1, zeroblob(60000)": 4,
    "DELETE FROM {schema}.t WHERE padding NOT NULL": 3,
    "CREATE INDEX {schema}.i ON t(n)": 1, "DROP INDEX {schema}.i": 1, "VACUUM {schema}": 1,
    "PRAGMA {schema}.wal_checkpoint({checkpoint})": 5,
    "PRAGMA {schema}.journal_mode = {journal}": 2,
    "PRAGMA busy_timeout = {timeout_ms}": 1,
    "ATTACH :other AS other": 4, "DETACH other": 1,
    OPEN_CURSOR: 2, CLOSE_CURSOR: 8, RECONNECT: 2,
}


def make_files(folder, journals):
    folder.mkdir()
    paths = [folder / "main.db", folder / "other.db"]
    for path, journal in zip(paths, journals):
        with contextlib.closing(connect(path, extension=None)) as db:
            db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {journal}; {SCHEMA}")
    return paths


def wal_bytes(path):
    wal = Path(f"{path}-wal")
    return wal.stat().st_size if wal.exists() else 0


def random_statement(chance):
    [statement] = chance.choices(list(STATEMENTS), list(STATEMENTS.values()))
    return statement.format(
        how=chance.choice(["DEFERRED", "DEFERRED", "IMMEDIATE", "IMMEDIATE", "EXCLUSIVE"]),
        schema=chance.choice(["main", "main", "other"]), timeout_ms=chance.choice([1, 3]),
        checkpoint=chance.choice(["PASSIVE", "FULL", "RESTART", "TRUNCATE"]),
        journal=chance.choice(JOURNALS + ["wal"] * 2))


class Client:
    """One connection of a lockstep run."""

    def __init__(self, paths, way, timeout_ms):
        self.paths, self.way, self.timeout_ms = paths, way, timeout_ms
        self.db = self.cursor = None

    def open(self):
        # A BEGIN IMMEDIATE that was prepared before an ATTACH may or may not lock the new file.
        db = connect(self.paths[0], EXTENSION if self.way == "queue" else None, timeout=0,
                     cached_statements=0)
        try:
            db.executescript("""SELECT * FROM t; PRAGMA synchronous = OFF; PRAGMA cache_size = 5;
                PRAGMA wal_autocheckpoint = 12""")
            db.rows(WAYS[self.way].format(self.timeout_ms))
        except sqlite3.Error:
            db.close()
            raise
        self.db = db

    def close(self):
        for each in (self.cursor, self.db):
            if each:
                each.close()
        self.db = self.cursor = None

    def run(self, statement):
        if statement == RECONNECT:
            self.close()
        try:
            if not self.db:
                self.open()
            if statement in (OPEN_CURSOR, CLOSE_CURSOR, RECONNECT):
                self.cursor = None
                if statement == OPEN_CURSOR:
                    self.cursor = self.db.execute("SELECT n FROM t UNION ALL VALUES (1), (2)")
                return "done", self.db.in_transaction
            rows = self.db.execute(statement, {"other": str(self.paths[1])}).fetchall()
            if statement.startswith("ATTACH") and not self.db.in_transaction:
                self.db.rows("PRAGMA other.synchronous = OFF")
            return rows, self.db.in_transaction
        except sqlite3.Error as error:
            return error.sqlite_errorname, bool(self.db and self.db.in_transaction)


@pytest.mark.parametrize("seed", seeds(6))
def test_in_lockstep_every_answer_is_the_same(tmp_path, seed):
    chance = random.Random(seed)
    journals = [JOURNALS[seed % 2], chance.choice(JOURNALS)]
    timeouts_ms = [chance.choice([0, 1, 3]) for _ in range(4)]
    files = {way: make_files(tmp_path / way, journals) for way in WAYS}
    # The last is outside the queue in both runs.
    clients = {way: [Client(files[way], *each) for each in zip([way] * 3 + ["stock"], timeouts_ms)]
               for way in WAYS}
    history, seconds, answers = [], collections.Counter(), collections.Counter()
    try:
        for _ in range(400):
            who, statement = chance.randrange(4), random_statement(chance)
            seen = {}
            for way in WAYS:
                began = time.monotonic()
                answer = clients[way][who].run(statement)
                seconds[way] += time.monotonic() - began
                seen[way] = answer, [wal_bytes(path) for path in files[way]]
            history.append(f"{who}: {statement} -> {seen['stock']}")
            assert seen["queue"] == seen["stock"], "\n".join(history[-40:])
            answers[answer[0] if isinstance(answer[0], str) else "rows"] += 1
    finally:
        for client in clients["stock"] + clients["queue"]:
            client.close()
    assert answers["rows"] > 40 and answers["SQLITE_BUSY"] > 4
    assert seconds["queue"] < 5 * seconds["stock"] + 3


RACER = """
import json, random, sqlite3, time
chance = random.Random({seed!r})
db.executescript('''PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 50;
    ATTACH '{other}' AS other; PRAGMA other.synchronous = OFF; {way}''')
write = 'UPDATE main.t SET n = n + 1, padding = randomblob(20000)'
mix = {{
    'write': [write],
    'immediate': ['BEGIN IMMEDIATE', write, 'UPDATE other.t SET n = n + 1', 'work', 'COMMIT'],
    'deferred': ['BEGIN', write, 'work', 'COMMIT'],
    'upgrade': ['BEGIN', 'SELECT n FROM main.t', write, 'COMMIT'],
    'read': ['SELECT n FROM main.t'],
    'checkpoint': ['PRAGMA main.wal_checkpoint({checkpoint})'],
}}
tried, failed, worst_s, wal_bytes = [], [], 0, 0
for kind in chance.choices(list(mix), {weights}, k={rounds}):
    tried.append(kind)
    began = time.monotonic()
    try:
        for sql in mix[kind]:
            time.sleep(0.0003) if sql == 'work' else db.execute(sql).fetchall()
    except sqlite3.OperationalError:
        failed.append(kind)
        db.rollback()
    worst_s = max(worst_s, time.monotonic() - began)
    if os.path.exists({wal!r}):
        wal_bytes = max(wal_bytes, os.path.getsize({wal!r}))
result = json.dumps([tried, failed, worst_s, wal_bytes])
"""
Race = collections.namedtuple("Race", "tried failed worst_s wal_bytes")


def race(new_space, way, journal, method, seed, attempt=0):
    chance = random.Random(seed)
    spaces = [new_space(f"{way}-{attempt}-{name}.db") for name in ("main", "other")]
    keepers = [space.connect() for space in spaces]
    for keeper in keepers:
        keeper.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {journal}; {SCHEMA}")
    keepers[0].call("lock_config", "deadlock", method)
    weights = [chance.randrange(1, 9) for _ in range(4)] + [chance.randrange(3) for _ in range(2)]
    ways = [way] * 3 + [chance.choice([way, "stock"])]
    racers = spaces[0].processes(len(ways))
    for index, racer in enumerate(racers):
        racer.start_python(RACER.format(
            seed=f"{seed}/{index}", other=spaces[1].path.as_posix(),
            way=WAYS[ways[index]].format(20_000),
            weights=weights, rounds=scaled(150), wal=f"{spaces[0].path}-wal",
            checkpoint=chance.choice(["PASSIVE", "FULL", "RESTART", "TRUNCATE"])))
    results = [Race(*json.loads(racer.result())) for racer in racers]
    tried = collections.Counter(kind for each in results for kind in each.tried)
    failed = collections.Counter(kind for each in results for kind in each.failed)
    commits = tried - failed
    assert keepers[0].value("SELECT n FROM t") == sum(
        commits[kind] for kind in ("write", "immediate", "deferred", "upgrade"))
    assert keepers[1].value("SELECT n FROM t") == commits["immediate"]
    assert keepers[0].rows("SELECT * FROM lock_table") == []
    # The queue promises nothing to the one that may be outside it.
    inside = results[:3]
    return Race(collections.Counter(kind for each in inside for kind in each.tried),
                collections.Counter(kind for each in inside for kind in each.failed),
                max(each.worst_s for each in inside), max(each.wal_bytes for each in results))


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("seed", seeds(3))
def test_in_a_race_the_queue_is_no_worse(new_space, journal, seed):
    method = ["edge-chasing", "wait-die", "wound-wait"][seed % 3]
    stock, queue = (race(new_space, way, journal, method, seed) for way in WAYS)
    print(f"stock: {stock}\nqueue: {queue}")
    # Only there does SQLite refuse to wait.
    assert set(queue.failed) <= {"upgrade"}
    assert queue.failed["upgrade"] <= stock.failed["upgrade"] + 0.15 * queue.tried["upgrade"] + 5
    assert queue.worst_s < stock.worst_s + 5
    # Either way, one reader that loses its core lets the WAL grow.
    most = 2 * stock.wal_bytes + 1_000_000
    again = (race(new_space, "queue", journal, method, seed, attempt) for attempt in range(1, 6))
    assert queue.wal_bytes <= most or any(each.wal_bytes <= most for each in again)
