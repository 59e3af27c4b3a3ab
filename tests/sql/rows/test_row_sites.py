"""Transactions over several files: all or none, whoever dies and whatever a power cut loses."""

import os
import shutil
import sqlite3

import pytest
from harness import BUILD, ProcessDied, raises, wait_until
from rows_kit import held, run

SITES = ["bandung", "jakarta"]
MOVE = ("BEGIN; UPDATE jakarta SET balance = balance - 10 WHERE id = 1;"
        "UPDATE bandung SET balance = balance + 10 WHERE id = 1;"
        "INSERT INTO bandung VALUES (NULL, 0)")
PREPARE = f"{MOVE}; SELECT lock_prepare_xact('move', 'ten to bandung')"
BEFORE = {"bandung": [100, 100], "jakarta": [100, 100]}
AFTER = {"bandung": [110, 100, 0], "jakarta": [90, 100]}

# Each step, and whether a death there leaves the transaction committed.
COMMIT_STEPS = [
    ("commit.allowed", False), ("rows.applied", False), ("prepare.handing_over:2", False),
    ("prepare.begun", False), ("prepare.written", False), ("prepare.durable", True),
    ("rows.decided", True), ("rows.written:1", True), ("rows.written:2", True),
    ("rows.synced", True), ("resolve.written", True), ("resolve.durable", True)]
RESOLVE_STEPS = ["rows.applied", "rows.decided", "rows.written:1", "rows.written:2", "rows.synced",
                 "resolve.written"]


class Bank:
    def __init__(self, space, journal="WAL"):
        self.space = space
        self.folder = space.path.parent
        for site in SITES:
            self.plain(site, f"""PRAGMA synchronous = OFF; PRAGMA journal_mode = {journal};
                CREATE TABLE account(id INTEGER PRIMARY KEY, balance INTEGER);
                INSERT INTO account VALUES (1, 100), (2, 100)""")

    def plain(self, site, script):
        connection = sqlite3.connect(self.folder / f"{site}.db")
        connection.executescript(script)
        connection.close()

    def attach(self, connection, sites=SITES):
        for site in sites:
            run(connection, f"ATTACH '{self.folder / site}.db' AS at_{site};"
                            f"PRAGMA at_{site}.synchronous = NORMAL;"
                            f"CREATE VIRTUAL TABLE temp.{site} USING lock_rows(at_{site}.account)")
        return connection

    def connect(self, sites=SITES):
        return self.attach(self.space.connect(), sites)

    def process(self, **options):
        return self.attach(self.space.process(**options))

    def before_power_cut(self, **options):
        """A process whose unsynced writes cut_power() loses. All that is there now is kept."""
        self.space.connect().call("lock_acquire", "makes the durable file")
        self.space.close()
        for path in self.folder.glob("*"):
            shutil.copy(path, f"{path}.synced")
        preload = f"{os.environ.get('LD_PRELOAD', '')} {BUILD / 'testing/power_cut.so'}"
        return self.process(env={"LD_PRELOAD": preload}, **options)

    def cut_power(self):
        self.space.close()
        for path in self.folder.glob("*"):
            if path.suffix != ".synced":
                path.unlink()
                if os.path.exists(f"{path}.synced"):
                    shutil.copy(f"{path}.synced", path)


def read(connection, begin="BEGIN"):
    connection.rows(begin)
    state = {site: connection.column(f"SELECT balance FROM {site}") for site in SITES}
    connection.commit()
    return state


def die_in(process, sql):
    with pytest.raises(ProcessDied):
        process.rows(sql)


@pytest.fixture
def bank(space):
    return Bank(space)


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_commits_leave_no_lock_and_few_marks(space, journal):
    ours = Bank(space, journal).connect()
    run(ours, f"{MOVE}; COMMIT")
    assert read(ours) == AFTER
    run(ours, f"{MOVE}; COMMIT; {MOVE}; COMMIT")
    assert held(ours) == set()
    assert ours.value("SELECT count(*) FROM at_jakarta.lockgraph_commits") == 1


def test_a_file_has_one_name_under_any_alias(bank, db):
    run(db, f"ATTACH '{bank.folder}/./bandung.db' AS other;"
            "CREATE VIRTUAL TABLE temp.x USING lock_rows(other.account);"
            "BEGIN; DELETE FROM x WHERE id = 2")
    assert held(db) == {"table:bandung.account IX", "row:bandung.account:2 X"}


def test_a_conflict_in_the_last_file_leaves_the_first_alone(bank):
    ours = run(bank.connect(), MOVE)
    bank.plain("jakarta", "UPDATE account SET balance = 5")
    with raises("conflict"):
        ours.rows("COMMIT")
    assert read(ours) == {**BEFORE, "jakarta": [5, 5]}


@pytest.mark.parametrize("script", [
    MOVE.replace("BEGIN", "BEGIN IMMEDIATE"),
    "BEGIN; DELETE FROM bandung; DELETE FROM at_jakarta.account",
    "BEGIN; DELETE FROM at_jakarta.account; SELECT lock_prepare_xact('t')"])
def test_what_could_not_be_atomic_is_refused(bank, script):
    ours = run(bank.connect(), script)
    with raises("invalid", "plain BEGIN"):
        ours.rows("COMMIT")
    assert read(ours) == BEFORE


@pytest.mark.parametrize("step, commits", COMMIT_STEPS)
def test_a_death_at_each_step_leaves_all_or_none(bank, step, commits):
    survivor = bank.connect()
    die_in(run(bank.process(fail_at=step), MOVE), "COMMIT")
    assert read(survivor) == (AFTER if commits else BEFORE)
    assert held(survivor) == set()


@pytest.mark.parametrize("step, commits", [
    ("prepare.written", False), ("prepare.durable", True), ("rows.written:2", True),
    ("rows.written:3", True), ("rows.synced", True), ("resolve.durable", True)])
def test_a_power_cut_at_each_step_leaves_all_or_none(bank, step, commits):
    coordinator = bank.before_power_cut(fail_at=step)
    # This commit is not synced, and the next one depends on it.
    coordinator.rows("UPDATE jakarta SET balance = 200 WHERE id = 1")
    die_in(run(coordinator, MOVE), "COMMIT")
    bank.cut_power()
    expected = {**AFTER, "jakarta": [190, 100]} if commits else {**BEFORE, "jakarta": [200, 100]}
    assert read(bank.connect()) == expected


@pytest.mark.parametrize("synchronous, kept", [("FULL", [1, 100]), ("NORMAL", [100, 100])])
def test_one_files_commit_is_as_durable_as_the_application_asks(bank, synchronous, kept):
    run(bank.before_power_cut(), f"PRAGMA at_jakarta.synchronous = {synchronous};"
                                 "UPDATE jakarta SET balance = 1 WHERE id = 1")
    bank.cut_power()
    assert read(bank.connect())["jakarta"] == kept


def test_a_waiter_finishes_the_commit_of_a_coordinator_that_dies(bank, db):
    coordinator = run(bank.process(stop_at="rows.written:1"), MOVE)
    waiter = bank.process()
    waiter.start("UPDATE jakarta SET balance = balance * 2 WHERE id = 1")
    db.wait_for_waiters(1)
    coordinator.start("COMMIT")
    wait_until(coordinator.is_stopped)
    coordinator.kill()
    waiter.finish()
    assert read(bank.connect()) == {**AFTER, "jakarta": [180, 100]}


def test_a_read_outside_a_transaction_finishes_it_too(bank):
    die_in(run(bank.process(fail_at="rows.written:1"), MOVE), "COMMIT")
    assert read(bank.connect(), begin="SELECT 1") == AFTER


def test_a_decided_commit_needs_all_its_files_and_cannot_be_rolled_back(bank):
    die_in(run(bank.process(fail_at="rows.written:1"), MOVE), "COMMIT")
    half = bank.connect(["jakarta"])
    with raises("in_doubt", "committed to bandung.db jakarta.db"):
        half.rows("DELETE FROM jakarta")
    txn = half.value("SELECT txn FROM lock_transactions WHERE state = 'in-doubt'")
    with raises("invalid", "bandung.db", "ATTACH"):
        half.call("lock_rollback", txn)
    whole = bank.connect()
    with raises("invalid", "already committed"):
        whole.call("lock_rollback", txn)
    assert read(whole) == AFTER


@pytest.mark.parametrize("resolve, state", [("lock_commit", AFTER), ("lock_rollback", BEFORE)])
def test_prepared_rows_outlast_a_power_cut_until_they_are_resolved(bank, resolve, state):
    run(bank.before_power_cut(), f"{PREPARE}; COMMIT")
    bank.cut_power()
    ours = bank.connect()
    with raises("in_doubt", "row:jakarta.account:1", "ten to bandung"):
        ours.rows("DELETE FROM jakarta WHERE id = 1")
    ours.rows("UPDATE jakarta SET balance = balance WHERE id = 2")
    assert read(ours, begin="SELECT 1") == BEFORE
    ours.call(resolve, "move")
    with raises("invalid", "already"):
        ours.call("lock_commit", "move")
    assert read(ours) == state


@pytest.mark.parametrize("step", RESOLVE_STEPS)
@pytest.mark.parametrize("cuts_power", [False, True])
def test_lock_commit_writes_the_rows_exactly_once(bank, step, cuts_power):
    run(bank.connect(), f"{PREPARE}; COMMIT")
    die_in(bank.before_power_cut(fail_at=step), "SELECT lock_commit('move')")
    if cuts_power:
        bank.cut_power()
    ours = bank.connect()
    ours.call("lock_commit", "move")
    assert read(ours) == AFTER


def test_a_prepared_transaction_that_no_longer_fits_stays_prepared(bank):
    ours = run(bank.connect(), f"{PREPARE}; COMMIT")
    bank.plain("jakarta", "UPDATE account SET balance = 5 WHERE id = 1")
    with raises("conflict", "(1, 100)"):
        ours.call("lock_commit", "move")
    bank.plain("jakarta", "UPDATE account SET balance = 100; ALTER TABLE account ADD COLUMN note")
    ours.call("lock_commit", "move")
    assert read(bank.connect()) == AFTER


def test_a_name_in_use_or_a_rollback_prepares_nothing(bank):
    ours = run(bank.connect(), f"{PREPARE}; ROLLBACK; SELECT lock_begin('move'); {PREPARE}")
    with raises("invalid", "already exists"):
        ours.rows("COMMIT")
    with raises("invalid", "BEGIN"):
        ours.call("lock_prepare_xact", "other")
    assert read(ours) == BEFORE and held(ours) == set()


def test_an_older_lockgraph_cannot_drop_the_locks_and_forget_the_rows(bank):
    run(bank.connect(), f"{PREPARE}; COMMIT")
    durable = sqlite3.connect(f"{bank.space.path}-locks-durable")
    with pytest.raises(sqlite3.IntegrityError, match="newer lockgraph"):
        durable.execute("DELETE FROM prepared")
    durable.close()
