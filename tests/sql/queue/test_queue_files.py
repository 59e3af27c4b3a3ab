"""The queue and the files: the WAL's size, journal modes, ATTACH, and writers outside it."""

import contextlib
from pathlib import Path

import pytest
from cli_kit import lockgraph
from harness import connect, scaled, wait_until
from queue_kit import LOOP, queued, wal_only, writers

FRAME_BYTES = 4096 + 24
CHECKPOINT_FRAMES = 100

BUSY_WRITER = """
import time
for _ in range(150):
    db.execute('BEGIN IMMEDIATE')
    db.execute({lock!r}).fetchall()
    db.execute('UPDATE counter SET done = randomblob(40000)')
    time.sleep(0.0005)
    db.execute('COMMIT')
"""


@wal_only
@pytest.mark.parametrize("lock", ["SELECT 1", "SELECT lock_acquire_xact('a')"])
def test_the_wal_restarts_under_busy_writers(space, db, lock):
    busy = writers(space, 3)
    for writer in busy:
        writer.rows(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_FRAMES}")
    db.rows("SELECT * FROM log")
    for writer in busy:
        writer.start_python(BUSY_WRITER.format(lock=lock))
    for writer in busy:
        writer.finish()
    # They write about 50 times the threshold.
    assert Path(f"{space.path}-wal").stat().st_size < 10 * CHECKPOINT_FRAMES * FRAME_BYTES


@wal_only
def test_a_write_that_changes_nothing_keeps_no_turn_for_a_checkpoint(space, db):
    queued(db).executescript("""PRAGMA wal_autocheckpoint = 1; INSERT INTO log VALUES (1);
        UPDATE log SET who = 2 WHERE who = 0""")
    assert db.rows("SELECT * FROM lock_table") == []


@wal_only
def test_processes_enter_wal_mode_together(space, db, tmp_path):
    everyone = space.processes(4)
    failures = 0
    rounds = scaled(15)
    for turn in range(rounds):
        for process in everyone:
            process.start_python(f"""
import sqlite3, sys
new = sqlite3.connect({str(tmp_path / f"new-{turn}.db")!r}, isolation_level=None)
new.enable_load_extension(True)
new.load_extension(sys.argv[1])
new.executescript('SELECT lock_queue_writes(20000); PRAGMA synchronous = OFF')
try:
    result = new.execute('PRAGMA journal_mode = WAL').fetchone()[0]
except sqlite3.OperationalError:
    pass
new.close()""")
        failures += sum(process.result() != "wal" for process in everyone)
    # SQLite never waits between this statement's read and its write, so a few fail in any case.
    assert failures <= rounds


def test_a_transaction_that_reads_first_gets_through_between_busy_writers(space, db):
    looping = writers(space, 3)
    for writer in looping:
        writer.start_python(LOOP.format(rounds=None))
    upgrader = queued(space.process())
    wait_until(lambda: upgrader.value("SELECT n FROM counter") > 10)
    commits = upgrader.python("""
import sqlite3
result = 0
for _ in range(40):
    try:
        db.executescript('BEGIN; SELECT n FROM counter; UPDATE counter SET n = n + 1; COMMIT')
        result += 1
    except sqlite3.OperationalError:
        db.execute('ROLLBACK')""")
    upgrader.rows("UPDATE counter SET done = 1")
    for writer in looping:
        writer.finish()
    # A connection that polls finds the lock free hardly ever.
    assert commits >= 10


@wal_only
@pytest.mark.parametrize("option", ["vfs=memdb", "cache=shared"])
def test_a_file_attached_in_the_place_of_one_that_cannot_queue_joins(space, db, tmp_path, option):
    with contextlib.closing(queued(connect(f"file:{space.path}", uri=True))) as writer:
        for length in range(1, 25):
            writer.rows("ATTACH ? AS other", f"file:{tmp_path}/passed-over?{option}")
            writer.executescript("DELETE FROM log; DETACH other")
            path = tmp_path / ("f" * length)
            writer.rows("ATTACH ? AS other", str(path))
            writer.executescript("PRAGMA other.synchronous = OFF; DELETE FROM log; BEGIN IMMEDIATE")
            assert f"sqlite:write:{path.as_posix()}" in db.column("SELECT name FROM lock_table")
            writer.rows("ROLLBACK")
            writer.rows("DETACH other")


def test_status_says_that_the_first_in_line_waits_for_a_writer_outside(space, db):
    [waiter] = writers(space, 1)
    db.rows("BEGIN IMMEDIATE")
    waiter.start("INSERT INTO log VALUES (1)")

    def status():
        text = lockgraph("status", space.path)
        return text if "waits for a writer outside the queue" in text else None

    text = wait_until(status)
    assert "holds" not in text and "0 locks held" in text
    db.rows("COMMIT")
    waiter.finish()
    assert status() is None
