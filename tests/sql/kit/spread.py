"""Schedules as in schedules.py, with each name at the site that is named by its first letter."""

import re

DETECTORS = ["edge-chasing", "centralized", "path-pushing"]
SEARCH_KINDS = ["poll", "report", "path", "probe"]
THREE_SITE_RING = "1?a 2?b 3?c 1?b 2?c 3?a"


def add_sites(db, sites):
    for site in sorted(set(sites) - set(db.column("SELECT site FROM lock_sites"))):
        db.call("lock_add_site", site)


def configure(db, **settings):
    for key, value in settings.items():
        db.call("lock_config", key, value)


def play(db, schedule):
    """Adds the sites and begins the transactions that are new. Returns each request's answer."""
    steps = [re.fullmatch(r"(\d+)\?(\w+)(?::(\w+))?", step).groups() for step in schedule.split()]
    add_sites(db, [name[0] for _, name, _ in steps])
    known = set(db.column("SELECT txn FROM lock_transactions"))
    for number in sorted({int(number) for number, _, _ in steps}):
        if f"T{number}" not in known:
            db.call("lock_begin", f"T{number}")
    return [db.call("lock_request", f"T{number}", name, mode, name[0])
            for number, name, mode in steps]


def victims(db):
    return db.column("SELECT victim FROM lock_deadlocks ORDER BY id")


def cycles(db):
    return db.value("SELECT count(*) FROM lock_cycles")


def sent(db, *kinds):
    return sum(db.stat(f"messages.{kind}") for kind in kinds)


def pending(db):
    return db.column("SELECT id FROM lock_messages WHERE state = 'pending'")


def deliver_all(db):
    for _ in range(100_000):
        if db.call("lock_deliver") == 0:
            return
    raise AssertionError("messages without end")
