"""Concurrent transactions, and a check that what they saw is serializable.

A seeded scheduler interleaves the statements of several connections. None waits: a statement that
would is tried again later, so one seed is always the same history. Under strict two-phase locking
the order of commits is a serial order, and so a replay in that order on plain SQLite must give the
same answers and the same tables.
"""

import random
import sqlite3

from rows_kit import create, run

SCHEMA = """
    CREATE TABLE item(id INTEGER PRIMARY KEY, code TEXT COLLATE NOCASE UNIQUE, shelf INT, n INT);
    CREATE INDEX item_shelf ON item(shelf, n);
    CREATE TABLE part(item INT REFERENCES item ON DELETE CASCADE ON UPDATE CASCADE, name TEXT,
                      PRIMARY KEY (item, name)) WITHOUT ROWID;
    INSERT INTO item VALUES (1, 'a', 1, 0), (2, 'b', 1, 0), (3, 'c', 2, 0)"""
SEARCHES = ["id = {id}", "id = {id}", "code = '{code}'", "shelf = {shelf}",
            "shelf = {shelf} AND n > {n}"]
STATEMENTS = [
    "SELECT * FROM item WHERE {search}", "SELECT * FROM item WHERE {search}",
    "SELECT * FROM item WHERE {search}", "SELECT count(*), sum(n) FROM item",
    "SELECT * FROM part WHERE item = {id}",
    "UPDATE item SET n = {n} WHERE {search}", "UPDATE item SET n = n + 1 WHERE {search}",
    "UPDATE item SET shelf = {n} % 3 WHERE {search}",
    "UPDATE item SET code = '{code}' WHERE id = {id}",
    "UPDATE item SET id = {id} WHERE code = '{code}'", "DELETE FROM item WHERE id = {id}",
    "INSERT INTO item VALUES ({id}, '{code}', {shelf}, {n})",
    "REPLACE INTO item VALUES ({id}, '{code}', {shelf}, {n})",
    "INSERT INTO part VALUES ({id}, '{code}')"]


def random_statement(chance):
    values = {"id": chance.randint(1, 8), "code": chance.choice("abcdefABC"),
              "shelf": chance.randint(0, 2), "n": chance.randint(0, 9)}
    search = chance.choice(SEARCHES).format(**values)
    return chance.choice(STATEMENTS).format(search=search, **values)


def answer(db, sql):
    try:
        cursor = db.execute(sql)
        return sorted(cursor.fetchall()), cursor.rowcount
    except sqlite3.IntegrityError as error:
        return str(error)


class Client:
    def __init__(self, db, chance, site):
        self.db = run(db, "PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF;"
                          f"SELECT lock_config('timeout_ms', 0), lock_add_site('{site}')")
        for table in ["item", "part"]:
            db.execute(f"CREATE VIRTUAL TABLE temp.{table} USING lock_rows({table}, site = {site})")
        self.failed_commits = 0
        self.chance = chance
        self.to_do, self.done = [], []

    def step(self, history):
        if not self.db.in_transaction:
            self.db.execute("BEGIN")
            self.to_do = [random_statement(self.chance) for _ in range(self.chance.randint(2, 3))]
            self.done = []
        try:
            if self.to_do:
                self.done.append((self.to_do[-1], answer(self.db, self.to_do[-1])))
                self.to_do.pop()
            else:
                self.db.execute("COMMIT")
                history.append(self.done)
        except sqlite3.Error as error:
            if not self.to_do:
                self.failed_commits += 1
            elif not str(error).startswith("lockgraph: timeout"):
                raise
            elif self.chance.random() < 0.5:
                self.db.rollback()


def check_history(space, seed, steps, sites):
    """Runs a client at each site. Returns the anomalies, the commits, and the failed commits."""
    stored = create(space, SCHEMA)
    chance = random.Random(seed)
    clients = [Client(space.connect(), chance, site) for site in sites]
    history = []
    for _ in range(steps):
        chance.choice(clients).step(history)
    serial = sqlite3.connect(":memory:", isolation_level=None)
    serial.executescript(f"PRAGMA foreign_keys = ON; {SCHEMA}")
    final = [(sql, answer(stored, sql)) for sql in ["SELECT * FROM item", "SELECT * FROM part"]]
    anomalies = [f"{sql} gave {seen}, and in series {expected}"
                 for transaction in [*history, final] for sql, seen in transaction
                 if (expected := answer(serial, sql)) != seen]
    serial.close()
    return anomalies, len(history), sum(client.failed_commits for client in clients)
