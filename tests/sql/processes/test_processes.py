"""Holders that die, stop, fork or live in another container, and many threads at once."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import in_namespaces, wait_until
from schedules import queue


def test_the_next_start_after_a_killed_migration_gets_the_lock(space):
    migration = space.process()
    token = migration.call("lock_acquire", "migrate")
    migration.kill()
    assert space.process().call("lock_try", "migrate") > token


def test_a_killed_holders_lock_is_free_to_one_already_connected(space, db):
    db.call("lock_self")
    holder = space.process()
    holder.rows("SELECT lock_acquire('a'), lock_acquire('b')")
    holder.kill()
    assert db.call("lock_try", "a") > 0
    assert db.column("SELECT name FROM lock_table") == ["a"]


def test_a_killed_holders_waiter_wakes_with_no_ones_help(space, db):
    holder, waiter = space.processes(2)
    token = holder.call("lock_acquire", "a")
    waiter.start("SELECT lock_acquire('a')")
    db.wait_for_waiters(1)
    holder.kill()
    assert waiter.result() > token


def test_killed_waiters_do_not_block_those_behind(space, db):
    db.call("lock_acquire", "a")
    *doomed, last = waiters = space.processes(4)
    for ahead, waiter in enumerate(waiters):
        waiter.start("SELECT lock_acquire('a')")
        db.wait_for_waiters(ahead + 1)
    for waiter in doomed:
        waiter.kill()
    db.call("lock_release", "a")
    assert last.result() > 0


def test_a_newcomer_in_a_dead_holders_place_does_not_inherit_its_locks(space, db):
    db.call("lock_self")
    holder = space.process()
    holder.call("lock_acquire", "a")
    holder.kill()
    newcomer = space.connect()
    assert newcomer.call("lock_release_all") == 0
    assert db.call("lock_try", "a") > 0


def test_a_stopped_holder_keeps_its_lock(space, db):
    holder = space.process()
    token = holder.call("lock_acquire", "a")
    holder.stop()
    assert db.call("lock_try", "a", 200) == 0
    holder.resume()
    assert holder.call("lock_acquire", "a") == token


def test_containers_with_equal_pids_are_told_apart(space, db):
    prefix = in_namespaces("--pid", "--fork", "--kill-child")
    first, second = space.processes(2, prefix=prefix)
    assert first.python("result = os.getpid()") == second.python("result = os.getpid()")
    first.call("lock_acquire", "a")
    second.call("lock_acquire", "b")
    assert [second.call("lock_try", "a", 50), first.call("lock_try", "b")] == [0, 0]
    first.kill()
    assert db.call("lock_acquire", "a") > 0
    assert db.call("lock_try", "b") == 0


@pytest.mark.parametrize("in_child", [
    "pass", "db.close()", "db.execute('SELECT lock_release_all()')",
    "db.execute(\"SELECT lock_release('a')\")"])
def test_a_forked_child_does_not_free_its_parents_locks(space, db, in_child):
    parent = space.process()
    token = parent.call("lock_acquire", "a")
    parent.rows("SELECT lock_begin('T1'), lock_request('T1', 'b')")
    status = parent.python(f"""
import ctypes, sqlite3
if os.fork() == 0:
    try:
        {in_child}
    except sqlite3.Error:
        pass
    ctypes.CDLL(None).exit(0)
result = os.wait()[1]""")
    assert status == 0
    assert [db.call("lock_try", name) for name in "ab"] == [0, 0]
    assert parent.call("lock_acquire", "a") == token


def test_a_forked_child_does_not_keep_its_dead_parents_locks(space, db):
    db.call("lock_self")
    parent = space.process()
    parent.call("lock_acquire", "a")
    child = parent.python("""
import time
if (result := os.fork()) == 0:
    time.sleep(60)
    os._exit(0)""")
    try:
        parent.kill()
        assert db.call("lock_try", "a", 20_000) > 0
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_forked_child_opens_a_connection_of_its_own(space):
    parent = space.process()
    parent.call("lock_acquire", "a")
    assert parent.python("""
import sqlite3, sys
if os.fork() == 0:
    own = sqlite3.connect(sys.argv[2])
    own.enable_load_extension(True)
    own.load_extension(sys.argv[1])
    taken = own.execute("SELECT lock_try('a') > 0, lock_try('b') > 0").fetchone()
    os._exit(0 if taken == (0, 1) else 1)
result = os.wait()[1]""") == 0
    assert parent.call("lock_try", "b") > 0


def test_exec_ends_the_holder(space, db):
    db.call("lock_self")
    holder = space.process()
    holder.call("lock_acquire", "a")
    holder.start_python("os.execv('/bin/sleep', ['sleep', '60'])")
    assert db.call("lock_try", "a", 20_000) > 0


def test_a_hold_outlasts_the_thread_that_took_it(space, db):
    with ThreadPoolExecutor(1) as pool:
        token = pool.submit(db.call, "lock_acquire", "a").result()
    assert space.connect().call("lock_try", "a") == 0
    assert db.call("lock_acquire", "a") == token


def test_threads_take_turns(space):
    shared = {"count": 0, "token": 0}

    def work(connection):
        for _ in range(300):
            token = connection.call("lock_acquire", "count")
            count = shared["count"]
            assert token > shared["token"]
            time.sleep(0)
            shared.update(count=count + 1, token=token)
            connection.call("lock_release", "count")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [space.connect() for _ in range(6)]))
    assert shared["count"] == 6 * 300


def test_threads_open_and_close_the_space_at_once(space):
    inside = []

    def work(number):
        connection = space.connect()
        connection.call("lock_acquire", "a")
        inside.append(number)
        time.sleep(0)
        assert inside.pop() == number and not inside
        connection.close()
        return number

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(work, range(100)))) == 100


def test_signals_with_handlers_do_not_cut_a_wait_short(space, db):
    db.call("lock_acquire", "a")
    waiter = space.process()
    waiter.python("""
import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)""")
    start = time.monotonic()
    assert waiter.call("lock_try", "a", 100) == 0
    assert time.monotonic() - start >= 0.1


def test_a_waiter_sleeps_and_starts_no_thread(space, db):
    db.call("lock_acquire", "a")
    waiter = space.process()
    waiter.start("SELECT lock_acquire('a')")
    db.wait_for_waiters(1)
    process = Path(f"/proc/{waiter.pid}")
    wait_until(lambda: "\nState:\tS" in (process / "status").read_text(), "the waiter to sleep")
    assert len(list((process / "task").iterdir())) == 1
    assert len(queue(db, "a")) == 1
