"""Taking, waiting for and giving back permits."""

import os
import signal

import pytest

from cli_kit import PROGRAM, lockgraph, started
from harness import PATIENCE_S, raises, scaled, wait_until
from schedules import holders, in_state, play, queue


@pytest.fixture
def start():
    yield from started()


def test_each_permit_has_its_token_and_the_newest_goes_back_first(space, db):
    first, second = (db.call("lock_acquire_permit", "a", 3) for _ in range(2))
    other = space.connect()
    assert first < second < other.call("lock_try_permit", "a", 3)
    assert other.call("lock_try_permit", "a", 3) == db.call("lock_try_permit", "a", 3, 1) == 0
    with raises("timeout", "permit/3", db.call("lock_self")):
        other.call("lock_acquire_permit", "a", 3, 1)
    assert db.call("lock_release_permit", "a") == 1
    assert [db.call("lock_check", "a", token) for token in (first, second)] == [1, 0]
    assert db.call("lock_release_all") == 1
    with raises("not_held", "a permit of 'a'"):
        db.call("lock_release_permit", "a")


def test_permits_go_in_arrival_order_also_to_a_holder(db):
    assert play(db, "1?a:permit/2 2?a:permit/2 3?a:permit/2 1?a:permit/2 4?a:permit/2") == [
        "granted", "granted", "waiting", "waiting", "waiting"]
    assert queue(db, "a") == ["T3:permit/2", "T1:permit/2", "T4:permit/2"]
    db.call("lock_commit", "T2")
    assert holders(db, "a") == ["T1:permit/2", "T3:permit/2"]
    assert db.call("lock_withdraw", "T1", "a") == 2
    assert holders(db, "a") == ["T3:permit/2", "T4:permit/2"]


def test_among_many_holders_its_own_newest_goes_back(space, db):
    other = space.connect()
    tokens = [who.call("lock_acquire_permit", "a", 9) for who in [other, db, db] + [other] * 5]
    db.rows("SELECT lock_acquire_permit('b', 9), lock_acquire('c')")
    with raises("not_held"):
        db.call("lock_release", "a", "permit/8")
    db.call("lock_release_permit", "a")
    assert [db.call("lock_check", "a", token) for token in tokens] == [1, 1, 0, 1, 1, 1, 1, 1]
    assert db.call("lock_release_all") == 3


def test_the_largest_semaphore_gives_out_exactly_its_permits(db):
    def granted(asked):
        return db.value("""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)
                           SELECT sum(lock_try_permit('a', 65000) > 0) FROM n""", asked)

    assert granted(65_010) == 65_000
    db.rows("SELECT lock_release_permit('a'), lock_release_permit('a')")
    assert granted(10) == 2
    assert db.call("lock_release_all") == 65_000
    assert [db.call("lock_try_permit", "a", 1) > 0 for _ in range(2)] == [True, False]


def test_all_who_use_a_name_at_once_must_agree(space, db):
    holder = space.process()
    holder.rows("SELECT lock_acquire_permit('a', 3), lock_acquire('b', 0, 'S')")
    db.call("lock_begin", "T1")
    for call, in_use in [("lock_acquire_permit('a', 2)", "permits = 3"),
                         ("lock_try('a', 0, 'S')", "permits = 3"),
                         ("lock_request_permit('T1', 'a', 4)", "permits = 3"),
                         ("lock_try_permit('b', 3)", "in use as a plain lock")]:
        with raises("invalid", in_use):
            db.rows(f"SELECT {call}")
    with raises("not_held"):
        holder.call("lock_release_permit", "b")
    holder.kill()
    assert db.call("lock_acquire_permit", "a", 2) > 0 and db.call("lock_try_permit", "b", 3) > 0


@pytest.mark.parametrize("permits", [0, -1, 1.5, 65_001, "many", None])
def test_a_number_of_permits_that_makes_no_sense(db, permits):
    with raises("invalid", "permits"):
        db.call("lock_acquire_permit", "a", permits)


def test_a_permit_can_end_with_the_sql_transaction(space, db):
    db.script("BEGIN; SELECT lock_acquire_xact('a', 0, 'Permit/2'); SAVEPOINT s;"
              "SELECT lock_acquire_xact('a', 0, 'permit/2')")
    for count, ending in [(2, "ROLLBACK TO s"), (1, "COMMIT"), (0, "SELECT 1")]:
        assert len(holders(db, "a")) == count
        db.rows(ending)


@pytest.mark.parametrize("permits", [3, 100])
def test_the_death_of_any_holder_frees_its_permit(space, db, permits):
    doomed, waiter = space.processes(2)
    for _ in range(permits - 1):
        db.call("lock_acquire_permit", "a", permits)
    token = doomed.call("lock_acquire_permit", "a", permits)
    waiter.start("SELECT lock_acquire_permit('a', ?)", permits)
    db.wait_for_waiters(1)
    doomed.kill()
    assert waiter.result() > token
    waiter.kill()
    assert db.call("lock_try_permit", "a", permits) > 0


def test_a_waiter_that_is_stopped_past_its_timeout_is_passed_over(space, db):
    next_in_line = space.process()
    db.rows("SELECT lock_acquire_permit('a', 2), lock_acquire_permit('a', 2)")
    stopped = space.process(stop_at="wait.begun")
    stopped.start("SELECT lock_try_permit('a', 2, 100)")
    wait_until(stopped.is_stopped)
    assert next_in_line.call("lock_try_permit", "a", 2, 150) == 0
    next_in_line.start("SELECT lock_acquire_permit('a', 2)")
    db.call("lock_release_permit", "a")
    assert next_in_line.result() > 0


def test_never_more_at_work_than_there_are_permits(space, db, tmp_path):
    (tmp_path / "inside").mkdir()
    workers = space.processes(6)
    for worker in workers:
        worker.start_python(f"""
import time
result, folder = 0, {str(tmp_path / "inside")!r}
for _ in range({scaled(150)}):
    db.execute("SELECT lock_acquire_permit('a', 3)")
    os.mkdir(own := f"{{folder}}/{{os.getpid()}}")
    time.sleep(0)
    result = max(result, len(os.listdir(folder)))
    os.rmdir(own)
    db.execute("SELECT lock_release_permit('a')")""")
    assert 1 <= max(worker.result() for worker in workers) <= 3
    assert holders(db, "a") == []


def test_prepared_permits_come_back_and_refuse_only_when_all_are_in_doubt(space, db):
    play(db, "1?a:permit/3 1?a:permit/3")
    db.call("lock_prepare", "T1")
    space.close()
    db = space.connect()
    assert play(db, "2?a:permit/3 3?a:permit/3") == ["granted", "waiting"]
    db.rows("SELECT lock_prepare('T2'), lock_abandon('T2')")
    for call in ["lock_wait('T3', 0)", "lock_try_permit('a', 3)"]:
        with raises("in_doubt", "permit/3"):
            db.rows(f"SELECT {call}")
    db.call("lock_commit", "T2")
    assert play(db, "3?a:permit/3") == ["granted"] and in_state(db, "in-doubt") == ["T1"]


def test_permits_at_another_host(cluster):
    a, b = cluster.start("ab")
    first, second = (a.db.call("lock_acquire_permit", "x", 2, None, "B") for _ in range(2))
    assert b.db.call("lock_try_permit", "x", 2, 0, "B") == 0
    with raises("invalid", "permits = 2"):
        a.space.connect().call("lock_acquire_permit", "x", 3, None, "B")
    a.db.call("lock_release_permit", "x", "B")
    assert [b.db.call("lock_check", "x", token, "B") for token in (first, second)] == [1, 0]
    assert b.db.call("lock_try_permit", "x", 2, 0, "B") > second
    a.db.call("lock_begin", "T1")
    assert a.db.call("lock_request_permit", "T1", "x", 2, "B") == "waiting"
    b.db.call("lock_release_permit", "x", "B")
    assert a.db.call("lock_wait", "T1", 30_000) == "granted"


def test_the_tables_and_pictures_show_them(space, db):
    play(db, "1?a:permit/2 2?a:permit/2 3?a:permit/2")
    assert db.rows("SELECT waiter, blocker, mode, kind FROM lock_waits") == [
        ("T3", "T1", "permit/2", "hard"), ("T3", "T2", "permit/2", "hard")]
    for picture in [db.call("lock_dot"), lockgraph("graph", space.path)]:
        assert picture.count("a (permit/2)") == 2
    assert lockgraph("status", space.path).count("holds 'a' in permit/2") == 2


def test_run_lets_so_many_work_and_waits_for_one_that_lost_its_permit(space, db, start):
    run = ["run", space.path, "a", "--permits", "2"]
    script = "trap '' TERM; echo $$; read line"
    runs = [start(*run, "--grace-ms", "60000", "--", "sh", "-c", script) for _ in range(2)]
    pids = {each.pid: int(each.stdout.readline()) for each in runs}
    assert "permit/2" in lockgraph(*run, "--timeout-ms", "0", "--", "true", status=75)
    db.rows("SELECT lock_kill(txn) FROM lock_transactions WHERE pid = ?", runs[0].pid)
    assert "has not ended" in lockgraph(*run, "--timeout-ms", "50", "--", "true", status=75)
    os.kill(pids[runs[0].pid], signal.SIGKILL)
    assert lockgraph(*run, "--", "echo", "in") == "in\n"


def test_a_nested_run_is_deadlocked_only_where_no_other_holder_can_finish(space, db, start):
    def nested(permits):
        run = ["run", space.path, "a", "--permits", permits, "--"]
        return [*run, PROGRAM, *run[:-1], "--timeout-ms", "300", "--", "true"]

    assert "deadlock" in lockgraph(*nested("1"), status=75)
    db.call("lock_acquire_permit", "a", 2)
    assert "lockgraph: timeout" in lockgraph(*nested("2"), status=75)
    db.call("lock_release_permit", "a")
    assert start(*nested("2")).wait(PATIENCE_S) == 0
