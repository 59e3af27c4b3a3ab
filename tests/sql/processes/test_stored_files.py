"""What a release stored opens whole. See tests/stored/README.md."""

import contextlib
import json
import sqlite3
import struct
import time
from pathlib import Path

import pytest

from harness import ROOT, raises

STORED = ROOT / "tests/stored/3a53452"


def rows_of(path):
    with contextlib.closing(sqlite3.connect(path)) as file:
        return list(file.iterdump())


@pytest.fixture
def old(space):
    for path, dump in [(space.path, "main.sql"), (f"{space.side_file}-durable", "durable.sql")]:
        with contextlib.closing(sqlite3.connect(path)) as file:
            file.executescript((STORED / dump).read_text(encoding="utf-8"))
    db = space.connect()
    # A device's other times count from saved_us, so this makes it as if just stored.
    db.execute("UPDATE lockgraph_switch_devices SET saved_us = ?1, due_us = due_us - saved_us + ?1",
               [time.time_ns() // 1000])
    return db


def test_settings_sites_and_the_token_ceiling(old):
    assert dict(old.rows("SELECT * FROM lock_settings")).items() >= {
        "deadlock": "centralized", "victim": "least-work", "coordinator": "east", "max_mb": 64,
        "token_floor": 0}.items()
    assert sorted(old.rows("SELECT site, state FROM lock_sites")) == [
        ("east", "up"), ("local", "up"), ("west", "down")]
    assert old.call("lock_acquire", "a") > 1_000_000


def test_prepared_transactions(old):
    assert old.rows("""SELECT txn, priority, note FROM lock_transactions
                       WHERE state = 'in-doubt' ORDER BY timestamp""") == [
        ("transfer", 7, "move 5 to the café"), ("audit", 0, b"\xfe\0")]
    assert set(old.rows("SELECT txn, site, name, mode, token FROM lock_table")) == {
        ("transfer", "local", "account:1", "X", 1), ("transfer", "east", "ledger", "IX", 1),
        ("transfer", "local", b"\0\xff", "S", 1), ("audit", "west", "books", "U", 1)}
    with raises("in_doubt", "transfer"):
        old.call("lock_acquire", "account:1")
    assert old.call("lock_commit", "transfer") == old.call("lock_rollback", "audit") == 1
    assert old.rows("SELECT * FROM lock_table") == []
    with raises("invalid", "already committed"):
        old.call("lock_rollback", "paid")
    with raises("invalid", "already rolled back"):
        old.call("lock_commit", "void")


def test_switches(old):
    assert old.rows("SELECT device, channel, is_on, reported, status FROM switch_state") == [
        ("hall", 1, 1, 0, "pending"), ("hall", 2, 1, 0, "pending"), ("hall", 3, 1, 1, "confirmed"),
        ("blind", 1, 0, 0, "confirmed"), ("blind", 2, 0, 0, "confirmed"),
        ("new", 1, None, None, "unknown")]
    assert old.rows("SELECT device, seq, mask, state FROM switch_commands") == [
        ("hall", 2, 5, "sent"), ("hall", 3, 7, "queued")]
    assert [old.call("switch_config", *setting) for setting in [
        ("hall", "ttl_ms"), ("hall", "retry_ms"), ("blind", "gap_ms"), ("blind", "interlock")]
    ] == [600_000, 500, 20, "[[1,2]]"]
    assert old.value("SELECT version FROM lockgraph_switch_format") == 1
    assert old.call("switch_report", "hall", 5, 2) == 1
    assert old.value("SELECT version FROM lockgraph_switch_format") == 2
    command = json.loads(old.call("switch_next", "hall", 5000))
    assert (command["seq"], command["mask"]) == (3, 7)
    # Above the numbers that the removed device had.
    old.rows("SELECT switch_add('gone', 1, 0), switch_set('gone', 1, 1)")
    assert json.loads(old.call("switch_next", "gone"))["seq"] == 2


def test_reading_changes_neither_file(space, old):
    paths = [space.path, f"{space.side_file}-durable"]
    before = [rows_of(path) for path in paths]
    old.rows("SELECT lock_status(), count(*) FROM switch_state")
    assert [rows_of(path) for path in paths] == before


@pytest.mark.parametrize("lease_s", [-1, 3600])
def test_a_side_file_of_layout_1_is_replaced_once_its_leases_are_over(space, old, lease_s):
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes()[:36]
    horizon_ns = time.monotonic_ns() + lease_s * 10**9
    space.side_file.write_bytes(
        struct.pack("12sI16xI36s400xq", b"lockgraph\r\n", 1, 36, boot_id, horizon_ns))
    if lease_s > 0:
        with raises("io", "layout version 1", "leases"):
            old.call("lock_try", "a")
        space.side_file.unlink()
    assert old.call("lock_try", "a") > 1_000_000
