"""Schedules of named transactions, written as `1?a:S`: T1 asks for `a` in mode S (default X)."""

import re

MODES = ["IS", "IX", "S", "U", "SIX", "X"]
COMPATIBLE = {
    "IS": {"IS", "IX", "S", "U", "SIX"},
    "IX": {"IS", "IX"},
    "S": {"IS", "S", "U"},
    "U": {"IS", "S"},
    "SIX": {"IS"},
    "X": set(),
}


def play(db, schedule):
    """Begins those that are new, lowest number first, and returns each request's answer."""
    steps = [re.fullmatch(r"(\d+)\?(\w+)(?::(\S+))?", step).groups() for step in schedule.split()]
    known = set(db.column("SELECT txn FROM lock_transactions"))
    for number in sorted({int(number) for number, _, _ in steps}):
        if f"T{number}" not in known:
            db.call("lock_begin", f"T{number}")
    return [db.call("lock_request", f"T{number}", name, mode) for number, name, mode in steps]


def in_state(db, state):
    return sorted(db.column("SELECT txn FROM lock_transactions WHERE state = ?", state))


def holders(db, name):
    return sorted(db.column(
        "SELECT txn || ':' || mode FROM lock_table WHERE name = ? AND state = 'granted'", name))


def queue(db, name):
    return db.column("SELECT txn || ':' || mode FROM lock_table"
                     " WHERE name = ? AND state = 'waiting' ORDER BY position", name)


def commit_all(db):
    """Commits whoever can run until no one can. Returns those left waiting."""
    while runnable := [txn for txn in in_state(db, "active") if not txn.startswith("conn:")]:
        for txn in runnable:
            db.call("lock_commit", txn)
    return in_state(db, "waiting")
