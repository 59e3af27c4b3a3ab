"""The manual names everything that is registered, and its examples do what they show."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, CODES, EXTENSION, PATIENCE_S, ROOT, SQLITE3, connect

DOCS = ROOT / "docs"
NOT_REFERENCE = {"architecture", "benchmarks", "cli", "contributing", "guarantees", "install",
                 "recipes"}
WITH_EXAMPLES = ["README.md", "docs/install.md", "docs/sql.md", "docs/cli.md",
                 "docs/operations.md", "docs/dumps.md", "docs/rows.md", "docs/semaphores.md"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def words_in_code(text):
    """Of code spans and headings. A mention in passing, or in an example, is not a reference."""
    spans = re.findall(r"`[^`]+`|^#+ .*", BLOCK.sub("", text), re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(spans)))


@pytest.fixture(scope="module")
def reference():
    return [words_in_code(page.read_text()) for page in DOCS.glob("*.md")
            if page.stem not in NOT_REFERENCE]


def registered(db, kind):
    plain = connect(":memory:", extension=None)
    sql = f"SELECT name FROM pragma_{kind}_list"
    names = set(db.column(sql)) - set(plain.column(sql))
    plain.close()
    return names


def test_every_function_setting_and_error_is_in_the_reference(db, reference):
    names = {*registered(db, "function"), *db.column("SELECT name FROM lock_settings"), *CODES}
    names |= {name.split(".")[0] for name in db.column("SELECT name FROM lock_stats")}
    assert {"lock_acquire", "victim", "deadlocks"} <= names
    assert names - set().union(*reference) == set()


def test_every_table_is_on_one_page_with_its_columns(db, reference):
    # The modules named lockgraph_* are machinery, with no rows to query.
    tables = {table: {table, *db.column("SELECT name FROM pragma_table_info(?)", table)}
              for table in registered(db, "module") if not table.startswith("lockgraph_")}
    assert "blocker" in tables["lock_waits"]
    assert [table for table, words in tables.items()
            if not any(words <= page for page in reference)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"(?m)^\| \[.*?\]\(docs/(\S+)\)", (ROOT / "README.md").read_text()))
    assert {page.name for page in DOCS.glob("*.md")} <= listed


@pytest.fixture
def run_installed(tmp_path):
    """Runs a command in an empty folder, with the build where installing would put it."""
    (tmp_path / "build").symlink_to(BUILD)
    shutil.copytree(ROOT / "packages/python/lockgraph", tmp_path / "lockgraph")
    (tmp_path / "lockgraph/lockgraph.so").symlink_to(EXTENSION)
    env = {**os.environ, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}", "LD_LIBRARY_PATH": BUILD}

    def run(*command, text=""):
        done = subprocess.run(command, input=text, cwd=tmp_path, env=env, encoding="utf-8",
                              capture_output=True, timeout=PATIENCE_S)
        assert (done.returncode, done.stderr) == (0, ""), command
        return done.stdout.replace(str(tmp_path), "/srv")

    return run


def check_transcript(run, transcript):
    for command, rest in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
        typed = "".join(re.findall(r"^sqlite> (.*\n)", rest, re.MULTILINE))
        command = re.sub("^sqlite3", f"{SQLITE3} -init /dev/null", command)
        assert run("sh", "-c", command, text=typed) == re.sub(r"(?m)^sqlite> .*\n", "", rest)


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run(page, run_installed):
    blocks = BLOCK.findall((ROOT / page).read_text())
    assert "console" in dict(blocks)
    for language, code in blocks:
        if language == "console":
            check_transcript(run_installed, code)
        elif language == "python":
            assert run_installed(sys.executable, "-c", code) == ""
        elif language == "c":
            run_installed("cc", "-Wall", "-xc", "-", "-lsqlite3", text=code)
            run_installed("./a.out")
