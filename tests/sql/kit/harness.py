"""What the tests share: connections, processes and shells with the real extension loaded.

    def test_a_killed_holder_lets_go(space, db):
        holder, waiter = space.process(), space.process()
        holder.value("SELECT lock_acquire('a')")
        waiter.start("SELECT lock_acquire('a')")
        db.wait_for_waiters(1)
        holder.kill()
        assert waiter.result() > 0
        with raises("timeout", "'a'"):
            db.call("lock_acquire", "a", 0)

| variable          | default   | meaning                                          |
|-------------------|-----------|--------------------------------------------------|
| LOCKGRAPH_BUILD   | build     | the build folder                                 |
| LOCKGRAPH_SQLITE3 | sqlite3   | the shell                                        |
| LOCKGRAPH_SEED    | fixed     | the first seed of each randomised test           |
| LOCKGRAPH_SCALE   | 1         | multiplies the number of rounds in those tests   |

LOCKGRAPH_EXHAUSTIVE=1 adds the cases that are too slow for every run.
"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

if os.name == "nt":
    import system_windows as system
else:
    import system_posix as system

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BUILD = Path(os.environ.get("LOCKGRAPH_BUILD", ROOT / "build")).resolve()
EXTENSION = BUILD / system.EXTENSION_NAME
# The same code, but it obeys LOCKGRAPH_FAIL_AT and LOCKGRAPH_STOP_AT.
TESTING_EXTENSION = BUILD / "testing" / system.EXTENSION_NAME
SQLITE3 = os.environ.get("LOCKGRAPH_SQLITE3", "sqlite3")
SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
EXHAUSTIVE = bool(os.environ.get("LOCKGRAPH_EXHAUSTIVE"))
long_form = pytest.mark.skipif(not EXHAUSTIVE, reason="needs LOCKGRAPH_EXHAUSTIVE")

# Only a failing test waits this long.
PATIENCE_S = 30
DIE_WITH_PARENT = system.DIE_WITH_PARENT
KILLED = system.KILLED

CODES = {
    **dict.fromkeys(["deadlock", "died", "wounded", "killed", "lease_lost", "conflict"],
                    sqlite3.SQLITE_ABORT),
    **dict.fromkeys(["timeout", "in_doubt", "site_down", "not_held", "invalid", "limit", "io",
                     "unknown_state", "interlock"], sqlite3.SQLITE_ERROR),
    "interrupted": sqlite3.SQLITE_INTERRUPT,
}


def scaled(rounds):
    return max(1, round(rounds * float(os.environ.get("LOCKGRAPH_SCALE", 1))))


def seeds(count):
    """Seeds to parametrize a test with, so that a failure's name shows the one to replay."""
    first = int(os.environ.get("LOCKGRAPH_SEED", 1))
    return range(first, first + scaled(count))


def wait_until(condition, what="the condition", timeout_s=PATIENCE_S):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.0005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 0.02)
    return value


@contextlib.contextmanager
def raises(word, *fragments):
    """Expects `lockgraph: <word>: ...` with that word's SQLite code and all the fragments."""
    with pytest.raises(sqlite3.Error) as caught:
        yield caught
    message = str(caught.value)
    assert message.startswith(f"lockgraph: {word}: "), message
    assert caught.value.sqlite_errorcode == CODES[word], message
    for fragment in fragments:
        assert fragment in message, message


def environment_without_sanitizer():
    """For programs that never load the extension."""
    return {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}


def in_namespaces(*options):
    """A prefix for commands. Skips the test where the kernel keeps namespaces from this user."""
    prefix = ["unshare", "--map-root-user", *options]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not create namespaces")
    return prefix


class Queries:
    """Shorthands over rows(), the same for a connection here and one in another process."""

    def value(self, sql, *parameters):
        [(value,)] = self.rows(sql, *parameters)
        return value

    def script(self, sql):
        """Unlike executescript(), this does not commit first."""
        for statement in sql.split(";"):
            self.rows(statement)

    def column(self, sql, *parameters):
        return [value for (value,) in self.rows(sql, *parameters)]

    def call(self, function, *arguments):
        return self.value(f"SELECT {function}({', '.join('?' * len(arguments))})", *arguments)

    def stat(self, name):
        return self.value("SELECT value FROM lock_stats WHERE name = ?", name)

    def wait_for_waiters(self, count):
        sql = "SELECT count(*) FROM lock_table WHERE state = 'waiting'"
        wait_until(lambda: self.value(sql) == count, f"{count} waiting requests")


class Connection(Queries, sqlite3.Connection):
    def rows(self, sql, *parameters):
        return self.execute(sql, parameters).fetchall()

    def load(self, extension=EXTENSION):
        self.enable_load_extension(True)
        self.load_extension(str(extension))


def connect(database, extension=EXTENSION, **options):
    """An autocommit connection that any thread may use. With extension=None, a plain one."""
    defaults = {"isolation_level": None, "check_same_thread": False, "timeout": PATIENCE_S}
    connection = sqlite3.connect(database, factory=Connection, **{**defaults, **options})
    if extension:
        try:
            connection.load(extension)
        except sqlite3.Error:
            connection.close()
            raise
    return connection


class ProcessDied(Exception):
    pass


class Process(Queries):
    """A connection in a process of its own. start() does not wait; finish() or result() does."""

    def __init__(self, database, extension=EXTENSION, env=None, prefix=(), wait=True):
        command = [*DIE_WITH_PARENT, *prefix, sys.executable, "-IS", HERE / "child.py"]
        self.popen = subprocess.Popen(
            [*command, extension, database], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, **(env or {})}, start_new_session=True)
        self.pid = self.popen.pid
        if wait:
            self.finish()

    def _send(self, request):
        self.popen.stdin.write(json.dumps(request).encode() + b"\n")
        self.popen.stdin.flush()

    def start(self, sql, *parameters):
        self._send({"sql": sql, "parameters": parameters})

    def start_python(self, code):
        """Runs code in which `db` is the connection. What it assigns to `result` comes back."""
        self._send({"python": code})

    def done(self, timeout_s=0):
        """Whether finish() would return or raise at once."""
        return system.is_readable(self.popen.stdout, timeout_s)

    def finish(self, timeout_s=PATIENCE_S):
        """The rows of the started statement. Raises its error, or ProcessDied."""
        assert self.done(timeout_s), f"process {self.pid} is still blocked"
        line = self.popen.stdout.readline()
        if not line:
            raise ProcessDied(self.popen.wait())
        reply = json.loads(line)
        if "error" in reply:
            error = sqlite3.OperationalError(reply["error"])
            error.sqlite_errorcode = reply["code"]
            raise error
        return [tuple(row) for row in reply["rows"]]

    def result(self, timeout_s=PATIENCE_S):
        [(value,)] = self.finish(timeout_s)
        return value

    def rows(self, sql, *parameters):
        self.start(sql, *parameters)
        return self.finish()

    def python(self, code):
        self.start_python(code)
        return self.result()

    def is_stopped(self):
        return system.is_stopped(self.popen)

    def stop(self):
        system.stop(self.popen)
        wait_until(self.is_stopped, "the process to stop")

    def resume(self):
        system.resume(self.popen)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def exit(self):
        """Closes the connection and ends in good order."""
        self.popen.stdin.close()
        assert self.popen.wait(PATIENCE_S) == 0

    def close(self):
        if self.popen.returncode is None:
            self.kill()
        with contextlib.suppress(OSError):
            self.popen.stdin.close()
        self.popen.stdout.close()


def shell_command(database, *options):
    load = f".load '{EXTENSION.with_suffix('')}'"
    return [*DIE_WITH_PARENT, SQLITE3, "-init", os.devnull, *options, "-cmd", load, str(database)]


class Space:
    """One database file. Whatever is opened on it through here is closed when the test ends."""

    def __init__(self, path):
        self.path = Path(path)
        self.side_file = Path(f"{path}-locks")
        self._processes = []
        self._connections = []
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("PRAGMA user_version = 1")

    def connect(self, **options):
        self._connections.append(connect(self.path, **options))
        return self._connections[-1]

    def process(self, fail_at=None, stop_at=None, **options):
        """fail_at and stop_at are `<point>[:<nth>]`: it kills or stops itself there. An nth of 0
        means every time."""
        for variable, point in [("LOCKGRAPH_FAIL_AT", fail_at), ("LOCKGRAPH_STOP_AT", stop_at)]:
            if point:
                options["env"] = {**options.get("env", {}), variable: point}
                options["extension"] = TESTING_EXTENSION
        self._processes.append(Process(self.path, **options))
        return self._processes[-1]

    def processes(self, count, **options):
        """Starts them side by side, which is quicker than one after another."""
        started = [self.process(wait=False, **options) for _ in range(count)]
        for process in started:
            process.finish()
        return started

    def shell(self, script, *options):
        """Pipes a script to the sqlite3 shell. Returns its output and errors, in order."""
        done = subprocess.run(
            shell_command(self.path, *options), input=script, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, encoding="utf-8", timeout=PATIENCE_S, cwd=ROOT)
        assert done.returncode in (0, 1), done.stdout
        return done.stdout

    def close(self):
        """Ends every process and connection, as a reboot would. The space can be used again."""
        while self._processes:
            self._processes.pop().close()
        while self._connections:
            self._connections.pop().close()
