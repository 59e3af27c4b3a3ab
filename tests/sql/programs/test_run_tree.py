"""Nothing that the command of `lockgraph run` started works beside the next holder."""

import contextlib
import os
import shlex
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

from cli_kit import PROGRAM, lockgraph, started
from harness import PATIENCE_S, PORT, Space, system, wait_until

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SLEEPER = "sh -c 'echo $$; exec sleep 120'"
# Each prints its pid.
FAMILY = [
    SLEEPER,
    f"setsid {SLEEPER}",
    "sh -c 'echo $$; kill -STOP $$'",
]
# macOS loses one that is an orphan before it has been seen.
if PORT != "macos":
    FAMILY += [f"setsid --fork {SLEEPER}", f"(trap '' TERM HUP INT; setsid --fork {SLEEPER})"]
if os.geteuid() == 0:
    FAMILY += [f"{shlex.join(NOBODY)} {SLEEPER}", f"su -s /bin/sh -c {shlex.quote(SLEEPER)} nobody"]
SCRIPT = " & ".join([*FAMILY, "read line"])


@pytest.fixture
def start():
    yield from started()


def living(pids):
    return [pid for pid in pids if not system.is_gone(pid)]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def start_family(start, space, *options, before="", **popen):
    """Returns the run, its keeper's pid, and the pids of the command and of what it started."""
    runner = start("run", space.path, "a", "--grace-ms", "50", *options, "--", "sh", "-c",
                   f"{before} echo $$; {SCRIPT}", **popen)
    pids = [int(runner.stdout.readline()) for _ in range(1 + len(FAMILY))]
    if PORT == "macos":
        time.sleep(0.5)  # Nothing shows when it has polled.
    return runner, parent_of(pids[0]), pids


def kill_by_name(runner, keeper, pids):
    for pid in (runner.pid, keeper, pids[0]):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            shown = Path(f"/proc/{pid}/comm").read_text() + Path(f"/proc/{pid}/cmdline").read_text()
            if "lockgraph" in shown or "sleep" in shown:
                os.kill(pid, signal.SIGKILL)


ENDINGS = {
    "TERM": (lambda runner, keeper, pids: runner.terminate(), 128 + signal.SIGTERM),
    "HUP": (lambda runner, keeper, pids: runner.send_signal(signal.SIGHUP), 128 + signal.SIGHUP),
    "KILL": (lambda runner, keeper, pids: runner.kill(), -signal.SIGKILL),
    "KILL to the group": (lambda runner, keeper, pids: os.killpg(runner.pid, signal.SIGKILL),
                          -signal.SIGKILL),
    "KILL by name": (kill_by_name, -signal.SIGKILL),
    "KILL to the keeper": (lambda runner, keeper, pids: os.kill(keeper, signal.SIGKILL), 137),
    "KILL to the command": (lambda runner, keeper, pids: os.kill(pids[0], signal.SIGKILL), 137),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_lock_passes_on_only_when_the_whole_tree_is_gone(space, db, start, ending):
    runner, keeper, pids = start_family(start, space, start_new_session=True)
    end, status = ENDINGS[ending]
    end(runner, keeper, pids)
    assert db.call("lock_acquire", "a", 1000 * PATIENCE_S) > 0
    assert living(pids) == []
    assert runner.wait(PATIENCE_S) == status


def test_a_killed_run_holds_the_lock_until_its_keeper_is_done(space, db, start):
    runner, keeper, pids = start_family(start, space)
    os.kill(keeper, signal.SIGSTOP)
    try:
        runner.kill()
        runner.wait()
        # A keeper that was stopped inside the lock table makes this a timeout too.
        assert db.call("lock_try", "a", 50) == 0
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert db.call("lock_acquire", "a") > 0
    assert living(pids) == []


def test_a_command_that_answers_term_with_success_leaves_nothing(space, db, start):
    runner, _, pids = start_family(start, space, before="trap 'exit 0' TERM;")
    runner.terminate()
    assert runner.wait(PATIENCE_S) == 0
    assert living(pids) == []


def test_what_is_left_gets_term_and_its_grace(space, db, start):
    child = "trap 'echo tidying; read line <&3; exit' TERM; echo ready; sleep 120 & wait"
    runner = start("run", space.path, "a", "--grace-ms", "600000", "--", "sh", "-c",
                   f"exec 3<&0; sh -c {shlex.quote(child)} & wait")
    assert runner.stdout.readline() == "ready\n"
    runner.terminate()
    assert runner.stdout.readline() == "tidying\n"
    assert db.call("lock_try", "a") == 0
    # KILL cuts the grace short.
    runner.kill()
    assert db.call("lock_acquire", "a", 1000 * PATIENCE_S) > 0


@pytest.mark.parametrize("stopped", [False, True])
def test_after_a_lost_lock_the_next_run_waits_for_the_tree(space, db, start, stopped):
    runner, _, pids = start_family(start, space, before="trap '' TERM;")
    if stopped:
        runner.send_signal(signal.SIGSTOP)
    following = start("run", space.path, "a", "--", "ls", "/proc")
    db.wait_for_waiters(1)
    db.call("lock_kill", db.value("SELECT txn FROM lock_table WHERE state = 'granted'"))
    seen = following.communicate(timeout=PATIENCE_S)[0].split()
    assert "self" in seen and not set(seen) & set(map(str, pids))
    runner.send_signal(signal.SIGCONT)
    assert runner.wait(PATIENCE_S) == 75


def test_a_lost_lease_ends_the_tree(cluster, start):
    a, _ = cluster.start("ab", lease_ms=2000)
    runner, _, pids = start_family(start, a.space, "--site", "B")
    a.agent.kill()
    assert runner.wait(PATIENCE_S) == 69
    assert "lockgraph: site_down: " in runner.stderr.read()
    assert living(pids) == []


def test_an_inner_run_keeps_its_lock_until_its_part_is_gone(space, db, start):
    runner = start("run", space.path, "outer", "--", PROGRAM, "run", space.path, "a", "--",
                   "sh", "-c", SCRIPT)
    pids = [int(runner.stdout.readline()) for _ in FAMILY]
    runner.kill()
    assert db.call("lock_acquire", "a") > 0
    assert living(pids) == []
    assert db.call("lock_acquire", "outer") > 0


@pytest.mark.parametrize("prefix", [[], ["nohup"]])
def test_a_daemon_outlives_a_normal_exit_without_the_lock(space, db, start, prefix):
    runner = start("run", space.path, "a", "--", "sh", "-c", f"setsid --fork {SLEEPER}; read line",
                   program=[*prefix, PROGRAM])
    daemon = int(runner.stdout.readline())
    try:
        if prefix:
            runner.send_signal(signal.SIGHUP)
        print(file=runner.stdin, flush=True)
        assert runner.wait(PATIENCE_S) == 0
        lockgraph("run", space.path, "a", "--timeout-ms", "0", "--", "true")
        assert Path(f"/proc/{daemon}/cmdline").read_text()
    finally:
        os.kill(daemon, signal.SIGKILL)


def test_a_child_from_before_the_run_is_left_alone(space, start):
    runner = start("run", space.path, "a", "--", "sh", "-c", "echo $PPID; exec sleep 120",
                   program=["sh", "-c", 'sleep 120 & echo $!; exec "$@"', "sh", PROGRAM])
    bystander, keeper = [int(runner.stdout.readline()) for _ in range(2)]
    try:
        os.kill(keeper, signal.SIGKILL)
        assert runner.wait(PATIENCE_S) == 137
        assert Path(f"/proc/{bystander}/cmdline").read_text()
    finally:
        os.kill(bystander, signal.SIGKILL)


@as_root
@pytest.mark.parametrize("ending", ["KILL", "lock_kill"])
def test_a_process_that_cannot_be_signalled_holds_up_the_next_run(start, ending):
    with tempfile.TemporaryDirectory() as folder:
        if os.statvfs(folder).f_flag & os.ST_NOSUID:
            pytest.skip("the temporary folder is mounted nosuid")
        program = shutil.copy(PROGRAM, folder)
        setpriv = shutil.copy(shutil.which("setpriv"), folder)
        space = Space(Path(folder) / "test.db")
        for path in (folder, space.path):
            os.chown(path, 65534, 65534)
        os.chown(setpriv, 65533, 65533)
        os.chmod(setpriv, 0o4755)
        with contextlib.closing(space):
            db = space.connect()
            runner = start("run", space.path, "a", "--", "sh", "-c",
                           f"{setpriv} --reuid=65533 sh -c 'echo $$; read line'; true",
                           program=[*NOBODY, program])
            other_user = int(runner.stdout.readline())
            shell = parent_of(other_user)
            if ending == "KILL":
                runner.kill()
            else:
                db.call("lock_kill", db.value("SELECT txn FROM lock_table"))
            wait_until(lambda: not living([shell]), "the command to end")
            lockgraph("run", space.path, "a", "--timeout-ms", "100", "--", "true", status=75)
            assert living([other_user])
            print(file=runner.stdin, flush=True)
            lockgraph("run", space.path, "a", "--", "true")
