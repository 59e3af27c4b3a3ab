"""The Python package, over the extension that was just built."""

import contextlib
import sqlite3
import sys

import pytest

from harness import CODES, EXTENSION, ROOT

sys.path.insert(0, str(ROOT / "packages/python"))
import lockgraph  # noqa: E402

IMPORT = f"""
import sys
sys.path.insert(0, {str(ROOT / "packages/python")!r})
import lockgraph
"""


def held(db):
    return db.rows("SELECT name, mode FROM lock_table WHERE state = 'granted'")


@pytest.fixture
def connection(space, monkeypatch):
    """With Python's defaults, and rows that are not tuples."""
    monkeypatch.setattr(lockgraph, "loadable_path", lambda: str(EXTENSION))
    connection = sqlite3.connect(space.path)
    connection.row_factory = lambda cursor, row: {"row": row}
    lockgraph.load(connection)
    yield connection
    connection.close()


def test_a_block_holds_its_lock_and_nests(connection, db):
    with lockgraph.lock(connection, "a", mode="shared") as token:
        with lockgraph.lock(connection, "a"):
            assert held(db) == [("a", "S"), ("a", "X")]
        assert held(db) == [("a", "S")] and db.call("lock_check", "a", token) == 1
    assert held(db) == []


def test_an_exception_releases_and_passes_unchanged(connection, db):
    with pytest.raises(sqlite3.OperationalError, match="no such table") as caught:
        with lockgraph.lock(connection, "a"):
            connection.execute("SELECT * FROM missing")
    assert caught.type is sqlite3.OperationalError and held(db) == []


def test_a_lock_outlasts_its_block_until_the_changes_are_committed(connection, db):
    db.rows("CREATE TABLE t(x)")
    with lockgraph.lock(connection, "a"):
        connection.execute("INSERT INTO t VALUES (1)")
    assert db.call("lock_try", "a") == 0
    connection.commit()
    assert held(db) == []


def test_a_timeout_is_typed_and_keeps_its_code(connection, db):
    db.call("lock_acquire", "a")
    with pytest.raises(lockgraph.Timeout, match="within 5 ms") as caught:
        with lockgraph.lock(connection, "a", timeout_ms=5):
            pytest.fail("it has no lock")
    assert caught.value.sqlite_errorcode == sqlite3.SQLITE_ERROR


def test_a_deadlock_unwinds_the_victims_blocks(connection, space, db):
    older = space.process()
    older.call("lock_acquire", "a")
    with pytest.raises(lockgraph.Deadlock), lockgraph.lock(connection, "b"):
        older.start("SELECT lock_acquire('b')")
        db.wait_for_waiters(1)
        with lockgraph.lock(connection, "a"):
            pytest.fail("it has no lock")
    assert older.result() > 0


def test_a_block_that_lost_its_lock_says_so(connection, db):
    with pytest.raises(lockgraph.Killed), lockgraph.lock(connection, "a"):
        db.call("lock_kill", db.value("SELECT txn FROM lock_table"))


@pytest.mark.parametrize("ending, error", [
    ("SELECT 1", None), ("BEGIN", lockgraph.SiteDown), ("nonsense", sqlite3.OperationalError)])
def test_a_block_that_ends_at_a_stopped_site_keeps_no_lock(connection, db, ending, error):
    db.call("lock_add_site", "east")
    with pytest.raises(error) if error else contextlib.nullcontext():
        with lockgraph.lock(connection, "a", site="east"):
            db.call("lock_stop_site", "east")
            connection.execute(ending)
    db.call("lock_start_site", "east")
    assert db.call("lock_try", "a", 0, "X", "east") > 0


def test_a_block_holds_one_permit(connection, db):
    connection.execute("BEGIN")
    with lockgraph.lock(connection, "a", permits=2) as outer:
        with lockgraph.lock(connection, "a", permits=2):
            assert db.call("lock_try_permit", "a", 2) == 0
        assert db.column("SELECT token FROM lock_table") == [outer]
    assert db.rows("SELECT * FROM lock_table") == []
    for options in [{"permits": 0}, {"permits": 2, "mode": "S"}]:
        with pytest.raises(lockgraph.Invalid, match="permit"):
            lockgraph.lock(connection, "a", **options).__enter__()


@pytest.mark.parametrize("word", CODES)
def test_each_error_word_has_its_class(word):
    with pytest.raises(lockgraph.Error) as caught, lockgraph.typed_errors():
        raise sqlite3.OperationalError(f"lockgraph: {word}: why")
    assert caught.type is getattr(lockgraph, word.title().replace("_", ""))
    assert issubclass(caught.type, lockgraph.Aborted) == (CODES[word] == sqlite3.SQLITE_ABORT)


def test_ctrl_c_ends_a_wait(space, db, tmp_path):
    """As on Windows, the signal arrives in another thread."""
    pressed = tmp_path / "pressed"
    db.call("lock_acquire", "a")
    waiter = space.process()
    waiter.start_python(IMPORT + f"""
import signal, threading, time

def press_ctrl_c():
    while not os.path.exists({str(pressed)!r}):
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=press_ctrl_c).start()
try:
    with lockgraph.lock(db, "a"):
        result = "granted"
except KeyboardInterrupt:
    result = "interrupted"
""")
    db.wait_for_waiters(1)
    pressed.touch()
    assert waiter.result() == "interrupted"
    db.wait_for_waiters(0)


def test_load_leaves_the_loading_of_extensions_off(connection):
    with pytest.raises(sqlite3.OperationalError, match="not authorized"):
        connection.execute("SELECT load_extension('other')")


def test_a_python_that_cannot_load_extensions_is_told_what_to_do():
    with pytest.raises(sqlite3.NotSupportedError, match="--enable-loadable-sqlite-extensions"):
        lockgraph.load(object())
