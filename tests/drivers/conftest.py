"""Other languages' drivers, running the code of their pages in docs/."""

import os
import re
import shutil
import subprocess

import pytest

pytest.register_assert_rewrite("harness")

from harness import DIE_WITH_PARENT, EXTENSION, ROOT, SANITIZED, Space  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def not_sanitized():
    if SANITIZED:
        pytest.skip("these interpreters do not run with the sanitizer's runtime preloaded")


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A folder with the extension, as installing leaves it."""
    folder = tmp_path_factory.mktemp("lib")
    shutil.copy(EXTENSION, folder / "liblockgraph.so")
    (folder / "lockgraph.so").symlink_to("liblockgraph.so")
    return folder


@pytest.fixture(scope="session")
def examples():
    def of(page, language):
        text = (ROOT / "docs" / page).read_text()
        return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)

    return of


@pytest.fixture
def space(tmp_path):
    made = Space(tmp_path / "app.db")
    yield made
    made.close()


@pytest.fixture
def db(space):
    connection = space.connect()
    connection.execute("PRAGMA journal_mode = WAL")
    return connection


class Program(subprocess.Popen):
    def lines(self):
        """Waits for it to succeed, and returns the rest of its output."""
        self.stdin.close()
        output = self.stdout.read()
        assert self.wait() == 0, output
        return output.splitlines()


@pytest.fixture
def start(tmp_path, library):
    """Starts a program in the database's folder."""
    started = []
    search_path = ":".join(filter(None, [str(library), os.environ.get("LD_LIBRARY_PATH")]))

    def start_one(*command, **env):
        started.append(Program(
            [*DIE_WITH_PARENT, *command], cwd=tmp_path, text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            env={**os.environ, "LD_LIBRARY_PATH": search_path, **env}))
        return started[-1]

    yield start_one
    for program in started:
        with program:
            program.kill()
