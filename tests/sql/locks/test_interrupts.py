"""A wait ends on sqlite3_interrupt and on Ctrl-C in the shell."""

import itertools
import os
import select
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE_S, raises, shell_command, wait_until
from schedules import play, queue


@pytest.mark.parametrize("call", ["lock_acquire('a')", "lock_try('a', 1e6)"])
def test_interrupt_ends_the_wait_and_keeps_the_holds(space, db, call):
    db.call("lock_acquire", "a")
    waiter = space.connect()
    token = waiter.call("lock_acquire", "kept")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(waiter.value, f"SELECT {call}")
        db.wait_for_waiters(1)
        waiter.interrupt()
        with raises("interrupted", "'a'"):
            waiting.result()
    assert queue(db, "a") == []
    assert waiter.call("lock_acquire", "kept") == token


def test_interrupting_lock_wait_keeps_the_transactions_place(space, db):
    play(db, "1?a 2?a")
    waiter = space.connect()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(waiter.value, "SELECT lock_acquire('started'), lock_wait('T2')")
        wait_until(lambda: db.rows("SELECT 1 FROM lock_table WHERE name = 'started'"))
        waiter.interrupt()
        with raises("interrupted"):
            waiting.result()
    assert queue(db, "a") == ["T2:X"]


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], PATIENCE_S)[0], seen
        seen += os.read(terminal, 4096)


def test_ctrl_c_in_the_shell_ends_the_wait_and_not_the_shell(space, db, tmp_path):
    db.call("lock_acquire", "a")
    terminal, its_end = os.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", *shell_command(space.path)], stdin=its_end, stdout=its_end,
        stderr=its_end, env={**os.environ, "TERM": "dumb", "SQLITE_HISTORY": f"{tmp_path}/history"})
    try:
        read_until(terminal, b"sqlite> ")
        os.write(terminal, b"SELECT lock_acquire('kept'), lock_acquire('a');\n")
        db.wait_for_waiters(1)
        os.write(terminal, b"\x03")
        read_until(terminal, b"lockgraph: interrupted")
        assert queue(db, "a") == []
        os.write(terminal, b"SELECT 'released ' || lock_release_all();\n")
        read_until(terminal, b"released 1")
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(its_end)


@pytest.mark.parametrize("call", ["lock_acquire_xact('a')", "switch_add('hall', 2)"])
def test_an_interrupt_in_a_calls_own_statements_is_reported_as_one(space, call):
    def error_when_interrupted_at(step):
        db = space.connect()
        steps = itertools.count()

        def authorize(*_):
            if next(steps) == step:
                db.interrupt()
            return sqlite3.SQLITE_OK
        db.execute("BEGIN")
        db.set_authorizer(authorize)
        try:
            db.rows(f"SELECT {call}")
        except sqlite3.Error as error:
            return str(error)
        finally:
            db.close()

    errors = list(itertools.takewhile(bool, map(error_when_interrupted_at, itertools.count(2))))
    assert errors
    assert [error for error in errors
            if error != "interrupted" and not error.startswith("lockgraph: interrupted: ")] == []
