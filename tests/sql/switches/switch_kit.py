"""What the tests of switches share. PYTEST_DONT_REWRITE, as they also import it."""

import json

import pytest

# So long that they pass only by let_pass(), however slowly a test runs.
RETRY_MS = 1_000_000
TTL_MS = 30 * RETRY_MS


@pytest.fixture
def hall(db):
    """A connection to a WAL database with the device `hall`: 8 channels, all off."""
    db.rows("PRAGMA synchronous = OFF")
    db.rows("PRAGMA journal_mode = WAL")
    db.call("switch_add", "hall", 8, 0)
    db.call("switch_config", "hall", "retry_ms", RETRY_MS)
    db.call("switch_config", "hall", "ttl_ms", TTL_MS)
    return db


def take(db, device="hall", timeout_ms=0):
    """The (seq, mask) that is handed out, or None."""
    command = json.loads(db.call("switch_next", device, timeout_ms) or "null")
    return command and (command["seq"], command["mask"])


def channel(db, number, device="hall"):
    [row] = db.rows("SELECT is_on, reported, status FROM switch_state "
                    "WHERE device = ? AND channel = ?", device, number)
    return row


def commands(db, device="hall"):
    return db.rows("SELECT seq, mask, state FROM switch_commands WHERE device = ?", device)


def stored(db):
    return db.rows("SELECT * FROM lockgraph_switch_devices")


def let_pass(db, milliseconds):
    """Every stored time counts from these two."""
    db.rows("UPDATE lockgraph_switch_devices SET saved_us = saved_us - ?1, due_us = due_us - ?1",
            milliseconds * 1000)
