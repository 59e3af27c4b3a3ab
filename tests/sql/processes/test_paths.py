"""One file is one space, however its path is spelt."""

import os
from pathlib import Path

import pytest

from cli_kit import lockgraph
from harness import Process, connect

NAMES = ["My Documents/app data.db", "Grüße/Ärger.db", "資料/在庫.db", "a#b%20c/🔒&'.db",
         "/".join(["folder-with-a-long-name"] * 5) + "/app.db"]


@pytest.fixture(params=NAMES, ids=["spaces", "latin", "japanese", "signs", "deep"])
def space(request, new_space, tmp_path):
    (tmp_path / request.param).parent.mkdir(parents=True)
    return new_space(request.param)


def spellings_of(path):
    yield path.as_posix()
    yield f"{path.parent}/../{path.parent.name}/./{path.name}"
    yield os.path.relpath(path)
    for other_case in str(path).upper(), str(path).lower():
        if os.path.exists(other_case):
            yield other_case


def test_every_spelling_meets_the_same_locks(space, db, monkeypatch):
    monkeypatch.chdir(space.path.parent.parent)
    db.call("lock_acquire", "a")
    for spelling in spellings_of(space.path):
        here, elsewhere = connect(spelling), Process(spelling)
        try:
            assert (here.call("lock_try", "a"), elsewhere.call("lock_try", "a")) == (0, 0), spelling
        finally:
            here.close()
            elsewhere.close()
        assert "1 lock held" in lockgraph("status", spelling)
    assert {path.name for path in space.path.parent.iterdir()} == {
        space.path.name + ending for ending in ["", "-locks", "-locks-durable"]}


def test_every_spelling_locks_the_same_rows(space, db, monkeypatch):
    monkeypatch.chdir(space.path.parent.parent)
    rows = "CREATE VIRTUAL TABLE temp.account USING lock_rows(account)"
    db.script("PRAGMA journal_mode = WAL; CREATE TABLE account(id INTEGER PRIMARY KEY, balance);"
              f"INSERT INTO account VALUES (1, 0); {rows}")
    spellings = list(spellings_of(space.path))
    for spelling in spellings:
        other = Process(spelling)
        try:
            other.rows(rows)
            db.script("BEGIN; UPDATE account SET balance = balance + 1 WHERE id = 1")
            other.start("UPDATE account SET balance = balance + 1 WHERE id = 1")
            db.wait_for_waiters(1)
            db.rows("COMMIT")
            other.finish()
        finally:
            other.close()
    assert db.value("SELECT balance FROM account") == 2 * len(spellings)


def test_tokens_rise_across_spellings_and_restarts(space, monkeypatch):
    monkeypatch.chdir(space.path.parent.parent)
    tokens = []
    for spelling in spellings_of(space.path):
        db = connect(Path(spelling))
        tokens.append(db.call("lock_acquire", "a"))
        db.close()
    assert tokens == sorted(set(tokens))
