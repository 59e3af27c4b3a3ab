"""Django and SQLAlchemy. A test that takes `database` runs on lockgraph and on PostgreSQL."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import DIE_WITH_PARENT, EXTENSION, ROOT, connect, wait_until
from postgres import running_server

sys.path.insert(0, str(ROOT / "packages/python"))
import lockgraph  # noqa: E402

lockgraph.loadable_path = lambda: str(EXTENSION)


@pytest.fixture(scope="session")
def postgres():
    with running_server() as server:
        yield server


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(16)
    yield pool
    pool.shutdown(wait=False)


class Watcher:
    """Sees the waits in a SQLite file, or in a PostgreSQL server."""

    def __init__(self, where):
        self.is_ours = isinstance(where, Path)
        self._connection = connect(where) if self.is_ours else where.connect()

    def value(self, sql):
        cursor = self._connection.cursor()
        cursor.execute(sql)
        return cursor.fetchall()[0][0]

    def wait_for_waiters(self, count):
        waiting = ("lock_table WHERE state = 'waiting'" if self.is_ours
                   else "pg_locks WHERE NOT granted")
        wait_until(lambda: self.value(f"SELECT count(*) FROM {waiting}") == count, "the waiters")

    def close(self):
        self._connection.close()


@pytest.fixture
def watch():
    watchers = []

    def make(where):
        watchers.append(Watcher(where))
        return watchers[-1]

    yield make
    for watcher in watchers:
        watcher.close()


@pytest.fixture
def start_python(tmp_path):
    """Starts Python in tmp_path, with the package and its extension as a wheel installs them."""
    shutil.copytree(ROOT / "packages/python/lockgraph", tmp_path / "site/lockgraph")
    (tmp_path / "site/lockgraph/lockgraph.so").symlink_to(EXTENSION)
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    started = []

    def start(*arguments):
        started.append(subprocess.Popen(
            [*DIE_WITH_PARENT, "env", "--default-signal", sys.executable, *arguments], cwd=tmp_path,
            env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
