"""What `lockgraph run` does on every system. Its commands are Python, as Windows has no sh."""

import json
import os
import socket
import sys

import pytest

from cli_kit import PROGRAM, lockgraph, started
from harness import PATIENCE_S, raises

PYTHON = [sys.executable, "-IS", "-c"]
# The socket closes when the grandchild ends, and only then.
LEAF = "import socket, sys; socket.create_connection(('127.0.0.1', sys.argv[1])).recv(1)"
TREE = "import subprocess, sys; subprocess.run(sys.argv[1:])"


@pytest.fixture
def start():
    yield from started()


def test_it_holds_the_lock_and_passes_on_the_status(space, db, start):
    code = ("import os, sys; print(os.environ['LOCKGRAPH_TOKEN'], flush=True);"
            "sys.stdin.read(); sys.exit(7)")
    runner = start("run", space.path, "größe", "--", *PYTHON, code)
    token = int(runner.stdout.readline())
    assert db.call("lock_check", "größe", token) == 1
    with raises("timeout", "größe"):
        db.call("lock_acquire", "größe", 0)
    runner.communicate(timeout=PATIENCE_S)
    assert runner.returncode == 7
    assert db.call("lock_try", "größe") > token


def test_it_waits_its_turn_or_gives_up(space, db, start):
    db.call("lock_acquire", "a")
    command = ["--", *PYTHON, "print('in')"]
    assert "timeout" in lockgraph("run", space.path, "a", "--timeout-ms", "5", *command, status=75)
    runner = start("run", space.path, "a", *command)
    db.wait_for_waiters(1)
    db.call("lock_release", "a")
    assert runner.communicate(timeout=PATIENCE_S) == ("in\n", "")


def test_words_reach_the_command_as_they_are(space):
    words = ["", "a b", 'say "x"', "end\\", 'a\\"b \\\\', "%PATH%", "*", "é資🔒", "a\tb", "--json"]
    code = "import json, sys; print(json.dumps(sys.argv[1:]))"
    assert json.loads(lockgraph("run", space.path, "a", "--", *PYTHON, code, *words)) == words


def test_a_missing_command_is_127(space, db):
    lockgraph("run", space.path, "a", "--", "no-such-program", status=127)
    assert db.call("lock_try", "a") > 0


@pytest.mark.parametrize("ending", ["run is killed", "the lock is taken away"])
def test_the_whole_tree_ends(space, db, start, ending):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        port = str(server.getsockname()[1])
        runner = start("run", space.path, "a", "--", *PYTHON, TREE, *PYTHON, LEAF, port)
        leaf, _ = server.accept()
    with leaf:
        if ending == "run is killed":
            runner.kill()
        else:
            lockgraph("kill", space.path, db.value("SELECT txn FROM lock_table WHERE name = 'a'"))
            assert runner.wait(PATIENCE_S) == 75
        assert db.call("lock_acquire", "a") > 0
        leaf.settimeout(PATIENCE_S)
        try:
            assert leaf.recv(1) == b""
        except ConnectionResetError:
            pass


def test_a_nested_run_of_its_parents_lock_is_a_deadlock(space):
    run = ["run", space.path, "a", "--"]
    assert "deadlock" in lockgraph(*run, PROGRAM, *run, *PYTHON, "pass", status=75)


@pytest.mark.skipif(os.name != "nt", reason="only Windows has batch files")
def test_a_batch_file_gets_plain_words_only(space, tmp_path):
    script = tmp_path / "say.bat"
    script.write_text("@echo %1\n")
    assert lockgraph("run", space.path, "a", "--", script, "plain") == "plain\n"
    assert "cmd.exe" in lockgraph("run", space.path, "a", "--", script, "a&echo b", status=64)
