"""The connection that the Django back end and the SQLAlchemy dialect share, with neither."""

import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import EXTENSION, ROOT

sys.path.insert(0, str(ROOT / "packages/python"))
import lockgraph  # noqa: E402
from lockgraph._dbapi import Connection  # noqa: E402


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(16)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def open_ours(space, db, monkeypatch):
    """Opens connections to the space, in autocommit. `db` watches them."""
    monkeypatch.setattr(lockgraph, "loadable_path", lambda: str(EXTENSION))
    db.rows("PRAGMA journal_mode = WAL")
    db.rows("PRAGMA synchronous = OFF")
    opened = []

    def open_one(**options):
        options = {"isolation_level": None, **options}
        opened.append(sqlite3.connect(space.path, factory=Connection, **options))
        opened[-1].execute("PRAGMA synchronous = OFF")
        opened[-1].execute("PRAGMA foreign_keys = ON")
        return opened[-1]

    yield open_one
    for connection in opened:
        connection.interrupt()
        connection.close()
