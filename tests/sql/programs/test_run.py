"""`lockgraph run`: its options, its signals, the terminal, and runs inside runs."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cli_kit import PROGRAM, lockgraph, started
from harness import DIE_WITH_PARENT, PATIENCE_S, raises, system, wait_until

CATCHER = """
import signal, sys
wanted = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready")
caught = signal.sigwaitinfo(wanted)
print(signal.Signals(caught.si_signo).name, "from", caught.si_pid)
sys.stdin.read()
sys.exit(3)
"""


@pytest.fixture
def start():
    yield from started()


def test_run_holds_the_lock_until_the_command_ends(space, db, start):
    runner = start("run", space.path, "a", "--", "sh", "-c", "echo $LOCKGRAPH_TOKEN; cat; exit 7")
    token = int(runner.stdout.readline())
    assert db.call("lock_check", "a", token) == 1
    with raises("timeout", f"pid {runner.pid}", "sh -c echo"):
        db.call("lock_acquire", "a", 0)
    runner.communicate(timeout=PATIENCE_S)
    assert runner.returncode == 7
    assert db.call("lock_try", "a") > token


def test_run_waits_shares_and_gives_up(space, db, start):
    db.call("lock_acquire", "a", 0, "S")
    assert lockgraph("run", space.path, "a", "--shared", "--", "echo", "in") == "in\n"
    message = lockgraph("run", space.path, "a", "--timeout-ms", "5", "--", "echo", "in", status=75)
    assert message.startswith("lockgraph: timeout: 'a'") and db.call("lock_self") in message
    runner = start("run", space.path, "a", "--", "echo", "in")
    db.wait_for_waiters(1)
    db.call("lock_release", "a")
    assert runner.communicate(timeout=PATIENCE_S) == ("in\n", "")


def test_run_passes_words_on_untouched(space):
    words = ["[a,b]", "", "--json", "--", "a b", "é" * 200]
    printed = lockgraph("run", space.path, "--name=-x", "--", "printf", "%s\\n", *words)
    assert printed.splitlines() == words


@pytest.mark.parametrize("rest, status, fragment", [
    (["a", "--", "/no/such/program"], 127, "No such file"),
    (["a", "--", "/"], 126, "Permission denied"),
    (["a", "--", "sh", "-c", "kill -USR1 $$"], 128 + signal.SIGUSR1, ""),
    (["a"], 64, "-- COMMAND"),
    (["a", "true"], 64, "-- COMMAND"),
    (["", "--", "true"], 64, "1 to 1024 bytes"),
    (["a", "--timeout-ms", "soon", "--", "true"], 64, "'soon'"),
    (["a", "--mode", "Q", "--", "true"], 64, "'Q'"),
    (["a", "--busy-exit-code", "256", "--", "true"], 64, "256"),
    (["a", "--grace-ms", "-1", "--", "true"], 64, "-1"),
    (["a", "--site", "mars", "--", "true"], 64, "'mars'"),
])
def test_run_exit_statuses(space, rest, status, fragment):
    assert fragment in lockgraph("run", space.path, *rest, status=status)


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_run_passes_a_signal_on_and_holds_until_the_command_ends(space, db, start, name):
    runner = start("run", space.path, "a", "--", sys.executable, "-uISc", CATCHER)
    assert runner.stdout.readline() == "ready\n"
    runner.send_signal(signal.Signals["SIG" + name])
    assert runner.stdout.readline().startswith(f"SIG{name} from ")
    assert db.call("lock_try", "a") == 0
    runner.communicate(timeout=PATIENCE_S)
    assert runner.returncode == 3


def test_ctrl_c_at_a_terminal_is_left_to_the_command(space):
    keyboard, terminal = pty.openpty()
    command = [*DIE_WITH_PARENT, "setsid", "--ctty", PROGRAM, "run", space.path, "a", "--",
               sys.executable, "-uISc", CATCHER]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, text=True) as runner:
        assert runner.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert runner.stdout.readline() == "SIGINT from 0\n"
        os.write(keyboard, b"\x04")
    os.close(keyboard)
    os.close(terminal)
    assert runner.returncode == 3


def test_a_killed_runner_takes_its_command_with_it(space, db, start):
    runner = start("run", space.path, "a", "--", "sh", "-c", "echo ready; exec sleep 600")
    runner.stdout.readline()
    runner.kill()
    assert runner.stdout.read() == ""
    assert db.call("lock_acquire", "a") > 0


def test_kill_frees_the_lock_and_stops_the_command(space, db, start):
    runner = start("run", space.path, "a", "--", "sh", "-c", "echo ready; exec sleep 600")
    runner.stdout.readline()
    txn = db.value("SELECT txn FROM lock_table")
    assert lockgraph("kill", space.path, txn) == f"Killed {txn} and freed 1 hold.\n"
    assert runner.communicate(timeout=PATIENCE_S)[1].startswith("lockgraph: killed: ")
    assert runner.returncode == 75


def test_create_makes_a_missing_database_and_leaves_one_that_exists(space, db, tmp_path):
    fresh = tmp_path / "fresh.db"
    for _ in range(2):
        assert lockgraph("run", fresh, "a", "--create", "--", "sqlite3", "-init", os.devnull, fresh,
                         "CREATE TABLE IF NOT EXISTS t(n); INSERT INTO t VALUES (1)") == ""
    db.rows("ATTACH ? AS fresh", str(fresh))
    assert db.value("SELECT count(*) FROM t") == 2
    assert fresh.stat().st_mode == space.path.stat().st_mode
    assert "cannot create" in lockgraph("run", tmp_path / "no/x.db", "a", "--create", "--", "true",
                                        status=66)


@pytest.mark.parametrize("code", [0, 9])
def test_busy_exit_code_is_only_for_a_lock_that_was_not_granted(space, db, code):
    db.call("lock_acquire", "a")
    options = ["--timeout-ms", "0", "--busy-exit-code", str(code)]
    assert "timeout" in lockgraph("run", space.path, "a", *options, "--", "true", status=code)
    lockgraph("run", space.path, "b", *options, "--", "sh", "-c", "exit 75", status=75)
    lockgraph("run", space.path, "b", *options, "--site", "mars", "--", "true", status=64)


def test_a_shell_suspends_resumes_and_interrupts_the_command(space, db):
    keyboard, terminal = pty.openpty()
    seen = b""

    def type_and_expect(keys, wanted):
        nonlocal seen
        os.write(keyboard, keys.encode())
        while wanted.encode() not in seen:
            assert select.select([keyboard], [], [], PATIENCE_S)[0], seen
            seen += os.read(keyboard, 4096)
        seen = seen.partition(wanted.encode())[2]

    # The background child ignores INT, and the command answers it with a plain exit.
    script = ("trap 'exit 0' INT; sleep 600 & echo $$ $! >&2; "
              "while read line; do echo got-$line </dev/tty >/dev/tty; done")
    command = shlex.join(map(str, [PROGRAM, "run", space.path, "a", "--", "sh", "-c", script]))
    shell = subprocess.Popen(
        [*DIE_WITH_PARENT, "setsid", "--ctty", "env", "--default-signal", "PS1=ready>", "dash",
         "-i"], stdin=terminal, stdout=terminal, stderr=terminal)
    try:
        type_and_expect("", "ready>")
        type_and_expect(f"{command} 2>{space.path}.log\none\n", "got-one")
        type_and_expect("\x1a", "ready>")
        parent, child = space.path.with_suffix(".db.log").read_text().split()
        # Until it has stopped, its `read` can still take a key.
        wait_until(lambda: ") T " in Path(f"/proc/{parent}/stat").read_text())
        assert db.call("lock_try", "a") == 0
        type_and_expect("fg\ntwo\n", "got-two")
        # The line wakes a `read` that began just after the signal came.
        type_and_expect("\x03\n", "ready>")
        type_and_expect("echo status $?\n", "status 0")
        assert system.is_gone(child)
        assert db.call("lock_try", "a") > 0
    finally:
        shell.kill()
        shell.wait()
        os.close(keyboard)
        os.close(terminal)


def run_of(space, name, *options):
    return [str(PROGRAM), "run", str(space.path), name, *options, "--"]


@pytest.mark.parametrize("between", [[], ["env", "-i"], ["setsid", "-w"], "other", "elsewhere"])
def test_a_nested_run_of_its_parents_lock_is_a_deadlock(space, new_space, between):
    if between in ("other", "elsewhere"):
        between = run_of(space if between == "other" else new_space("elsewhere.db"), "b")
    inner = run_of(space, "a", "--busy-exit-code", "0")
    message = lockgraph(*run_of(space, "a")[1:], *between, *inner, "true", status=75)
    assert message.startswith("lockgraph: deadlock: ") and "'a'" in message


def test_nested_runs_may_share_and_may_queue_behind_each_other(space, db, start):
    shared = run_of(space, "a", "--shared")
    assert lockgraph(*shared[1:], *shared, "echo", "in") == "in\n"

    inner = shlex.join([*run_of(space, "b"), "sh", "-c", "echo in; read line <&3"])
    runner = start(*run_of(space, "a")[1:], "sh", "-c", f"exec 3<&0; {f'{inner} & ' * 3} wait")
    assert runner.stdout.readline() == "in\n"
    db.wait_for_waiters(2)
    # By the time that this has searched and given up, the other two have searched too.
    brief = run_of(space, "b", "--timeout-ms", "100")
    assert "timeout" in lockgraph(*run_of(space, "c")[1:], *brief, "true", status=75)
    assert runner.communicate("\n" * 3, timeout=PATIENCE_S) == ("in\n" * 2, "")
    assert db.rows("SELECT * FROM lock_table") == []


def cross(start, outers, inners):
    """Each outer run starts its inner one once all of the outer ones hold their locks."""
    pause = ["sh", "-c", 'echo ready; read line; exec "$@"', "sh"]
    runners = [start(*outer[1:], *pause, *inner, "true") for outer, inner in zip(outers, inners)]
    for runner in runners:
        assert runner.stdout.readline() == "ready\n"
    for runner in runners:
        print(file=runner.stdin, flush=True)
    return sorted((runner.wait(PATIENCE_S), runner.stderr.read()[:20]) for runner in runners)


@pytest.mark.parametrize("size", [2, 5])
def test_a_cycle_through_nested_runs_costs_one_of_them(space, start, size):
    runs = [run_of(space, f"n{n}") for n in range(size)]
    assert cross(start, runs, runs[1:] + runs[:1]) == [
        *[(0, "")] * (size - 1), (75, "lockgraph: deadlock:")]


def test_a_cycle_through_nested_runs_on_two_hosts_costs_one_of_them(cluster, start):
    a, b = cluster.start("ab")
    outers = [run_of(a.space, "k", "--site", "A"), run_of(b.space, "k", "--site", "B")]
    inners = [run_of(a.space, "k", "--site", "B"), run_of(b.space, "k", "--site", "A")]
    assert cross(start, outers, inners) == [(0, ""), (75, "lockgraph: deadlock:")]
    assert "deadlock" in lockgraph(*inners[0][1:], *inners[0], "true", status=75)


def test_a_cycle_that_a_connection_closes_is_found(space, db, start):
    other = space.process()
    other.call("lock_acquire", "b")
    runner = start(*run_of(space, "a")[1:], *run_of(space, "b"), "true")
    db.wait_for_waiters(1)
    assert other.call("lock_acquire", "a") > 0
    assert runner.wait(PATIENCE_S) == 75


def test_a_daemon_is_not_nested_in_the_run_that_left_it(space, db, start):
    later = shlex.join([*run_of(space, "a"), "echo", "in"])
    runner = start(*run_of(space, "a")[1:], "sh", "-c", f"exec 3<&0; (read line <&3; {later}) &")
    wait_until(lambda: runner.poll() == 0, "the first run to end")
    db.call("lock_acquire", "a")
    print(file=runner.stdin, flush=True)
    db.wait_for_waiters(1)
    db.call("lock_release", "a")
    assert runner.stdout.readline() == "in\n"
