import contextlib

import pytest
from harness import connect


@pytest.fixture(params=["wal", "delete"])
def db(request, space):
    """A connection outside the queue. Every test ends with a check of the file."""
    connection = space.connect()
    connection.executescript(f"""PRAGMA synchronous = OFF; PRAGMA journal_mode = {request.param};
        CREATE TABLE log(who); CREATE TABLE counter(n, done); INSERT INTO counter VALUES (0, 0)""")
    yield connection
    space.close()
    assert space.connect().value("PRAGMA integrity_check") == "ok"


@pytest.fixture
def watcher(space):
    """Reads the tables whatever locks the database has."""
    with contextlib.closing(connect(":memory:")) as connection:
        connection.call("lock_use_space", str(space.path))
        yield connection
