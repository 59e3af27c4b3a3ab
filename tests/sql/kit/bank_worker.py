"""Moves money between accounts until killed. Only lockgraph keeps two transfers apart.

It reads balances outside any SQL transaction and writes back absolute values, so two holders of
one account lose an update. Each balance is stored with the token that it was written under.
"""

import random
import sqlite3

ACCOUNTS = 6
# Keeps the process inside the extension for most of its life, where the kills are meant to land.
CHURN = """WITH RECURSIVE n(i) AS (SELECT ? UNION ALL SELECT i + 1 FROM n LIMIT 200)
           SELECT count(lock_try(printf('%0*d', 1 + i % 5 * 40, i % 300), 0, 'S')) FROM n"""


def transfer(db, chance):
    source, target = chance.sample(range(ACCOUNTS), 2)
    if chance.random() < 0.5:
        db.execute("SELECT lock_acquire(?, -1, 'S')", [f"account:{source}"])
    tokens = {account: db.execute("SELECT lock_acquire(?)", [f"account:{account}"]).fetchone()[0]
              for account in (source, target)}
    rows = []
    amount = chance.randint(1, 50)
    for account, change in [(source, -amount), (target, amount)]:
        [(balance, last_token)] = db.execute(
            "SELECT balance, token FROM accounts WHERE id = ?", [account])
        assert tokens[account] > last_token, "a token fell"
        rows += [account, balance + change, tokens[account]]
    db.execute("REPLACE INTO accounts VALUES (?, ?, ?), (?, ?, ?)", rows)


def run(db, seed):
    chance = random.Random(seed)
    db.execute("PRAGMA synchronous = OFF")
    while True:
        try:
            transfer(db, chance)
            db.execute(CHURN, [chance.randrange(300)]).fetchall()
        except sqlite3.OperationalError as error:
            if not str(error).startswith("lockgraph: deadlock: "):
                raise
        db.execute("SELECT lock_release_all()")
