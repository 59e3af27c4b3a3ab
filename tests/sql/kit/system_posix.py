"""How the tests handle processes on Linux."""

import select
import signal
from pathlib import Path

EXTENSION_NAME = "lockgraph.so"
# A prefix for commands, so that no process outlives a test run that was cut short.
DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]
# What Popen gives for a process that was killed.
KILLED = -signal.SIGKILL


def prepare():
    # Under nohup, or in a script's background, every program that a test starts would ignore these.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def is_readable(pipe, timeout_s):
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return bool(poller.poll(timeout_s * 1000))


def is_stopped(popen):
    return Path(f"/proc/{popen.pid}/stat").read_text().rpartition(") ")[2].startswith("T")


def is_gone(pid):
    """Also where it is an orphan that init has yet to reap."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def stop(popen):
    popen.send_signal(signal.SIGSTOP)


def resume(popen):
    popen.send_signal(signal.SIGCONT)
