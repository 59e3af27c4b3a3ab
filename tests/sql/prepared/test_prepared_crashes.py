"""A process dies or stops inside prepare, commit or rollback. The recipe of docs/prepared.md."""

import contextlib
import random
import re
import time

import pytest
from harness import ROOT, ProcessDied, connect, raises, scaled, seeds, wait_until
from test_prepared import durable_path, refused, state

TAKE_LOCKS = ("SELECT lock_add_site('far'), lock_begin('T', 0, ?), lock_request('T', 'a'), "
              "lock_request('T', 'b', 'S', 'far'), lock_request('T', 'c')")
PREPARE = "SELECT lock_prepare('T', 'redo 7')"

# Whether the transaction is on disk after a death there.
IN_PREPARE = {"blob.chunk_written": False, "prepare.marking": False, "prepare.begun": False,
              "prepare.written": False, "prepare.durable": True, "phase_change.concluded": True}
IN_RESOLVE = {"resolve.begun": True, "resolve.written": True, "resolve.durable": False,
              "cleanup.noted": False, "queue.removed:2": False, "phase_change.concluded:2": False}
DEATHS = [("lock_prepare", *death) for death in IN_PREPARE.items()] + [
    (call, *death) for call in ["lock_commit", "lock_rollback"] for death in IN_RESOLVE.items()]


def dies_in(process, sql, *parameters):
    with pytest.raises(ProcessDied):
        process.rows(sql, *parameters)


def stops_in(process, sql):
    process.start(sql)
    wait_until(process.is_stopped, "the process to stop")


def assert_whole(space, db, stored):
    """Wholly in doubt or wholly gone, and the same in both files."""
    assert state(db) == ("in-doubt" if stored else None)
    assert db.value("SELECT count(*) FROM lock_table WHERE txn = 'T'") == 3 * stored
    with contextlib.closing(connect(durable_path(space), extension=None)) as durable:
        assert durable.column("SELECT note FROM prepared") == ["redo 7"] * stored
        assert durable.value("SELECT count(*) FROM prepared_holds") == 3 * stored


@pytest.mark.parametrize("others", ["running", "gone"])
@pytest.mark.parametrize("call, point, stored", DEATHS)
def test_a_death_at_each_step(space, db, others, call, point, stored):
    if others == "running":
        db.call("lock_self")
    owner = space.process(fail_at=point)
    owner.rows(TAKE_LOCKS, None)
    if call == "lock_prepare":
        dies_in(owner, PREPARE)
    else:
        owner.rows(PREPARE)
        dies_in(owner, f"SELECT {call}('T')")
    if stored:
        with refused():
            db.call("lock_try", "a")
    else:
        assert db.call("lock_try", "a") > 0
    assert_whole(space, db, stored)


@pytest.mark.parametrize("point, stored", [
    ("prepare.written", False), ("prepare.durable", True),
    ("resolve.written", True), ("resolve.durable", False)])
@pytest.mark.parametrize("ttl_ms", [None, 700])
def test_nothing_takes_its_locks_in_the_window(space, db, point, stored, ttl_ms):
    db.rows("SELECT lock_config('deadlock', 'wound-wait'), lock_begin('old')")
    owner, waiter = space.process(stop_at=point), space.process()
    owner.rows(TAKE_LOCKS, ttl_ms)
    begun = time.monotonic()
    stops_in(owner, PREPARE + ", lock_commit('T')")

    assert db.call("lock_request", "old", "a") == "waiting"
    with raises("invalid", "prepared"):
        db.call("lock_kill", "T")
    db.call("lock_detect")
    waiter.start("SELECT lock_acquire('c')")
    db.wait_for_waiters(2)
    wait_until(lambda: time.monotonic() > begun + (ttl_ms or 0) / 1000, "the lease to run out")
    assert db.value("SELECT count(*) FROM lock_table WHERE txn = 'T'") == 3
    assert db.call("lock_try", "other") > 0

    owner.kill()
    if stored:
        with refused():
            waiter.result()
        with refused():
            db.call("lock_wait", "old")
    else:
        assert waiter.result() > 0 and db.call("lock_wait", "old") == "granted"
    assert_whole(space, db, stored)


@pytest.mark.parametrize("point, after", [("prepare.written", "aborted"),
                                          ("prepare.durable", "prepared")])
def test_a_wound_falls_once_another_connections_prepare_has_failed(space, db, point, after):
    db.rows("SELECT lock_config('deadlock', 'wound-wait'), lock_begin('old')")
    db.rows(TAKE_LOCKS, None)
    preparer = space.process(stop_at=point)
    stops_in(preparer, PREPARE)
    assert db.call("lock_request", "old", "a") == "waiting"
    preparer.kill()
    assert state(db) == after


def test_the_owner_dies_while_another_connection_prepares(space, db):
    owner, preparer = space.process(), space.process(stop_at="prepare.written")
    owner.rows(TAKE_LOCKS, None)
    stops_in(preparer, PREPARE)
    owner.kill()
    assert db.call("lock_try", "a") == 0
    preparer.resume()
    assert preparer.result() == 1
    assert_whole(space, db, True)


def test_of_two_resolutions_at_once_the_first_recorded_wins(space, db):
    db.rows(TAKE_LOCKS, None)
    db.rows(PREPARE)
    first, second = space.process(stop_at="resolve.durable"), space.process()
    stops_in(first, "SELECT lock_rollback('T')")
    second.start("SELECT lock_commit('T')")
    assert not second.done(0.05)
    first.kill()
    with raises("invalid", "already rolled back"):
        second.result()
    assert_whole(space, db, False)


@pytest.mark.parametrize("point, stored", [("prepare.durable", True), ("resolve.durable", False)])
@pytest.mark.parametrize("second", ["phase_change.read", "cleanup.noted", "phase_change.concluded"])
def test_the_repairer_dies_too_in_a_file_that_a_lease_keeps(space, point, stored, second):
    owner = space.process(fail_at=point)
    owner.call("lock_begin", "lease", 0, 600_000)
    owner.rows(TAKE_LOCKS, None)
    dies_in(owner, PREPARE + ", lock_commit('T')")
    dies_in(space.process(fail_at=second), "SELECT count(*) FROM lock_table")
    db = space.connect()
    assert state(db, "lease") == "active"
    assert_whole(space, db, stored)


def test_a_death_while_refusing_waiters_refuses_them_all(space, db):
    db.rows(TAKE_LOCKS, None)
    db.rows(PREPARE + ", lock_begin('N'), lock_request('N', 'a'), lock_request('N', 'c')")
    dies_in(space.process(fail_at="doubt.refusing"), "SELECT lock_abandon('T')")
    assert db.rows("SELECT * FROM lock_waits") == []
    db.rows("SELECT lock_commit('T'), lock_request('N', 'a'), lock_request('N', 'c')")
    assert db.call("lock_wait", "N") == "granted"


def test_a_death_while_creating_or_restoring_loses_nothing(space):
    dies_in(space.process(fail_at="durable.drafted"), "SELECT lock_self()")
    db = space.connect()
    db.rows(TAKE_LOCKS, None)
    db.rows(PREPARE)
    space.close()
    dies_in(space.process(fail_at="restore.txn_added"), "SELECT lock_self()")
    assert_whole(space, space.connect(), True)


@pytest.mark.parametrize("seed", seeds(2))
def test_deaths_at_random(space, db, seed):
    chance = random.Random(seed)
    db.call("lock_self")
    for _ in range(scaled(12)):
        owner = space.process()
        owner.start_python(f"""while True:
            db.execute({TAKE_LOCKS!r}, (None,))
            db.execute({PREPARE!r})
            db.execute("SELECT lock_{chance.choice(['commit', 'rollback'])}('T')")""")
        wait_until(lambda: state(db), "the first transaction")
        time.sleep(chance.uniform(0, 0.01))
        owner.kill()
        stored = state(db) is not None
        assert_whole(space, db, stored)
        if stored:
            db.call("lock_rollback", "T")


RECIPE = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "prepared.md").read_text(), re.S)[1]


@pytest.mark.parametrize("reboot", [False, True])
@pytest.mark.parametrize("dies_on, statement, left, recovered", [
    ("db", "lock_prepare", [100, 100], [100, 100]),
    ("files['east']", "UPDATE", [100, 100], [70, 130]),
    ("files['west']", "UPDATE", [70, 100], [70, 130]),
    ("db", "lock_commit", [70, 130], [70, 130])])
def test_the_recipe_keeps_two_files_consistent(new_space, space, db, reboot, dies_on, statement,
                                               left, recovered):
    def balances():
        return [file.value("SELECT balance FROM account") for file in files.values()]

    files = {name: new_space(name).connect(extension=None) for name in ["east", "west"]}
    for file in files.values():
        file.executescript("CREATE TABLE account AS SELECT 1 AS id, 100 AS balance")
    db.call("lock_self")
    coordinator = space.process()
    with pytest.raises(ProcessDied):
        coordinator.python(RECIPE + f"""
import sqlite3
files = {{name: sqlite3.connect(f"{space.path.parent.as_posix()}/{{name}}", isolation_level=None)
         for name in ["east", "west"]}}
{dies_on}.set_trace_callback(lambda sql: {statement!r} in sql and os.kill(os.getpid(), 9))
transfer(db, files, ("east", 1), ("west", 1), 30)""")
    if reboot:
        space.close()
        space.side_file.unlink()
        db = space.connect()
    assert balances() == left

    recipe = {}
    exec(RECIPE, recipe)
    if statement != "lock_prepare":
        with raises("in_doubt", '["east", 1, 70]'):
            recipe["transfer"](db, files, ("west", 1), ("east", 1), 5)
    recipe["recover"](db, files)
    assert balances() == recovered
    recipe["transfer"](db, files, ("west", 1), ("east", 1), 5)
    assert balances() == [recovered[0] + 5, recovered[1] - 5]
    assert db.rows("SELECT * FROM lock_table") == []
