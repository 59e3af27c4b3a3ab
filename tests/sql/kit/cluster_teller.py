"""Moves money between accounts at three hosts' sites, and records what it was told of its locks.

The ledger is one file, which is read under its own lock after each grant, and written under it
after a last check of the grants. So an update is lost only if that check passes though another
teller has had the account since.
"""

import contextlib
import fcntl
import json
import os
import random
import sqlite3
import struct
import time

ACCOUNTS = 6
LEDGER = struct.Struct(f"{ACCOUNTS}q")
TRANSFERS_AFTER_CALM = 5
EXPECTED = {"deadlock", "died", "wounded", "lease_lost", "site_down", "in_doubt"}


class Lost(Exception):
    pass


class Teller:
    def __init__(self, db, folder, name, lease_s, sites):
        self.db, self.name, self.lease_s, self.sites = db, name, lease_s, sites
        self.chance = random.Random(name)
        self.calm_file = f"{folder}/calm"
        self.ledger = os.open(f"{folder}/ledger", os.O_RDWR)
        self.history = os.open(f"{folder}/{name}.history", os.O_WRONLY | os.O_CREAT)
        self.grants = 0
        self.held = {}

    def call(self, function, *arguments):
        sql = f"SELECT {function}({', '.join('?' * len(arguments))})"
        return self.db.execute(sql, arguments).fetchone()[0]

    def record(self, *event):
        os.write(self.history, json.dumps(event).encode() + b"\n")

    @contextlib.contextmanager
    def balances(self):
        fcntl.flock(self.ledger, fcntl.LOCK_EX)
        try:
            yield list(LEDGER.unpack(os.pread(self.ledger, LEDGER.size, 0)))
        finally:
            fcntl.flock(self.ledger, fcntl.LOCK_UN)

    def lock(self, txn, account, mode):
        """Returns the balance."""
        name, site = str(account), self.sites[account % len(self.sites)]
        asked = time.monotonic()
        if txn is None:
            token = self.call("lock_acquire", name, -1, mode, site)
        else:
            self.call("lock_request", txn, name, mode, site)
            self.call("lock_wait", txn)
            sql = "SELECT max(token) FROM lock_table WHERE txn = ? AND name = ? AND mode = ?"
            [(token,)] = self.db.execute(sql, (txn, name, mode))
            if token is None:
                raise Lost
        self.grants += 1
        self.record("granted", self.grants, name, mode, token, asked, time.monotonic())
        self.held[account] = (self.grants, name, token, site)
        with self.balances() as balances:
            return balances[account]

    def check(self, prepared):
        """Prepared locks stand until their outcome, so nobody is asked about them."""
        for grant, name, token, site in self.held.values():
            before = time.monotonic()
            if not prepared and not self.call("lock_check", name, token, site):
                raise Lost
            self.record("valid", grant, before)

    def dawdle(self, prepared):
        """Now and then keeps its locks for longer than a lease, so that faults find holders."""
        if self.chance.random() < 0.02 and not os.path.exists(self.calm_file):
            until = time.monotonic() + self.chance.uniform(0, 2 * self.lease_s)
            while time.monotonic() < until:
                self.check(prepared)
                time.sleep(0.01)

    def transfer(self, txn):
        source, target = self.chance.sample(range(ACCOUNTS), 2)
        if self.chance.random() < 0.3:
            self.lock(txn, source, "S")
        read = {source: self.lock(txn, source, "X")}
        self.dawdle(prepared=False)
        read[target] = self.lock(txn, target, "X")
        if txn is not None:
            self.call("lock_prepare", txn)
        self.dawdle(prepared=txn is not None)
        amount = self.chance.randint(1, 50)
        with self.balances() as balances:
            self.check(prepared=txn is not None)
            balances[source], balances[target] = read[source] - amount, read[target] + amount
            os.pwrite(self.ledger, LEDGER.pack(*balances), 0)

    def outcome_of(self, step, *arguments):
        try:
            step(*arguments)
            return "done"
        except Lost:
            return "lost"
        except sqlite3.Error as error:
            word = str(error).removeprefix("lockgraph: ").partition(":")[0]
            if word not in EXPECTED:
                raise
            return word

    def attempt(self):
        self.held.clear()
        txn = self.call("lock_begin") if self.chance.random() < 0.1 else None
        outcome = self.outcome_of(self.transfer, txn)
        self.record("ended", outcome)
        if txn is not None:
            self.call("lock_commit" if outcome == "done" else "lock_rollback", txn)
        while self.outcome_of(self.call, "lock_release_all") != "done":
            pass
        return outcome == "done"

    def squat(self, account):
        """Keeps one account for as long as its checks pass, up to a few leases."""
        while self.outcome_of(self.lock, None, account, "X") != "done":
            time.sleep(0.01)
        until = time.monotonic() + 4 * self.lease_s
        while time.monotonic() < until and self.outcome_of(self.check, False) == "done":
            time.sleep(0.01)
        while self.outcome_of(self.call, "lock_release_all") != "done":
            pass

    def run(self):
        """Ends a few transfers after the faults have, unless it is left waiting."""
        left = TRANSFERS_AFTER_CALM
        while left:
            calm = os.path.exists(self.calm_file)
            if self.attempt():
                left -= calm
            else:
                time.sleep(self.chance.uniform(0, 0.01))
