"""Connections that share a database in memory share its locks, and no others do."""

import concurrent.futures
import sqlite3
import threading
import uuid

import pytest

from harness import connect, raises, scaled

SHARED = ["file:{}?mode=memory&cache=shared", "file:/{}?vfs=memdb",
          "file:{}?vfs=memdb&cache=shared"]


@pytest.fixture
def opened():
    connections = []

    def open_one(uri):
        connections.append(connect(uri, uri=True))
        return connections[-1]

    yield open_one
    for connection in connections:
        connection.close()


def is_one_database(first, second):
    first.execute("CREATE TABLE t(n)")
    return second.value("SELECT count(*) FROM sqlite_schema") == 1


@pytest.mark.parametrize("other_name", [False, True])
@pytest.mark.parametrize("uri", [
    *SHARED, "file::memory:?cache=shared", "file::memory:", "file:{}?mode=memory",
    "file:{}?vfs=memdb", "file:?cache=shared"])
def test_locks_are_shared_exactly_where_the_data_is(opened, uri, other_name):
    name = uuid.uuid4()
    first = opened(uri.format(name))
    assert first.call("lock_try", "a") > 0
    second = opened(uri.format(uuid.uuid4() if other_name else name))
    assert (second.call("lock_try", "a") == 0) == is_one_database(first, second)


@pytest.mark.parametrize("uri", SHARED)
def test_waits_and_prepared_locks_cross_connections(opened, uri):
    uri = uri.format(uuid.uuid4())
    holder, waiter, watcher = (opened(uri) for _ in range(3))
    token = holder.call("lock_acquire", "a")
    holder.rows("SELECT lock_begin('T1'), lock_request('T1', 'b'), lock_prepare('T1')")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        granted = pool.submit(waiter.call, "lock_acquire", "a", 30_000)
        watcher.wait_for_waiters(1)
        holder.close()
        assert granted.result() > token
    with raises("in_doubt"):
        waiter.call("lock_try", "b")
    watcher.call("lock_commit", "T1")
    assert waiter.call("lock_try", "b") > 0


@pytest.mark.parametrize("uri", SHARED)
def test_threads_that_join_at_once_find_one_space(opened, uri):
    start = threading.Barrier(4)

    def ask(db):
        start.wait()
        return db.call("lock_try", "a")

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for _ in range(scaled(15)):
            name = uri.format(uuid.uuid4())
            assert sorted(pool.map(ask, [opened(name) for _ in range(4)])) == [0, 0, 0, 1]


def test_a_database_at_a_reused_address_has_its_own_space(opened):
    source = sqlite3.connect(":memory:")
    source.execute("CREATE TABLE t(n)")
    for _ in range(20):
        db = opened(":memory:")
        assert db.call("lock_try", "a") == 1
        # This frees the database that it joined with, and the connection keeps its lock.
        db.deserialize(source.serialize())
    source.close()
