"""Making events, and reading them back."""

import json
from pathlib import Path

COLUMNS = ["id", "at", "kind", "txn", "site", "name", "waited_ms", "detail"]


def events(db):
    """The rows as dictionaries, with the keys of `detail` among their own."""
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in db.rows("SELECT * FROM lock_history")]
    return [{**row, **json.loads(row["detail"])} for row in rows]


def edges(event):
    return [(wait["waiter"], wait["blocker"], wait["name"]) for wait in event["waits"]]


def party(event, txn):
    [found] = [each for each in event["parties"] if each["txn"] == txn]
    return found


def history_file(space):
    return Path(f"{space.path}-locks-history")


def deadlock(db, name="a"):
    """T2 is the victim, waiting for `name`."""
    db.rows("SELECT lock_begin('T1'), lock_begin('T2'), lock_request('T1', ?1), "
            "lock_request('T2', 'b'), lock_request('T1', 'b'), lock_request('T2', ?1), "
            "lock_commit('T1'), lock_rollback('T2')", name)
