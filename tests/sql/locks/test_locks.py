"""A connection's own locks: modes, counts, queues, timeouts and tokens."""

import itertools
import time

import pytest

from harness import raises
from schedules import COMPATIBLE, MODES, holders, play, queue


def test_modes_conflict_as_in_the_matrix(space, db):
    other = space.connect()
    for held, asked in itertools.product(MODES, MODES):
        db.call("lock_acquire", "a", 0, held)
        assert bool(other.call("lock_try", "a", 0, asked)) == (asked in COMPATIBLE[held])
        assert db.call("lock_release_all") == 1
        other.call("lock_release_all")


def test_a_transaction_never_conflicts_with_itself(db):
    for first, second in itertools.product(MODES, MODES):
        assert db.call("lock_try", "a", 0, first) > 0
        assert db.call("lock_try", "a", 0, second) > 0
        db.call("lock_release_all")


def test_a_function_called_twice_for_a_row_counts_two_holds(space, db):
    [(first, second)] = db.rows("SELECT lock_acquire('a'), lock_acquire('a')")
    assert first == second
    assert db.value("SELECT count FROM lock_table") == 2
    assert db.call("lock_release", "a") == 1
    assert space.connect().call("lock_try", "a") == 0
    assert db.call("lock_release", "a") == 1
    assert space.connect().call("lock_try", "a") > first


def test_release_gives_up_the_strongest_mode_unless_told(db):
    for mode in ["S", "X", "IS", "SIX"]:
        db.call("lock_acquire", "a", 0, mode)
    db.call("lock_release", "a", "S")
    for left in [{"SIX", "IS"}, {"IS"}, set()]:
        db.call("lock_release", "a")
        assert set(db.column("SELECT mode FROM lock_table")) == left


def test_releasing_a_mode_that_is_not_held_changes_nothing(db):
    token = db.call("lock_acquire", "a", 0, "S")
    with raises("not_held", "'a'"):
        db.call("lock_release", "a", "X")
    with raises("not_held", "'b'"):
        db.call("lock_release", "b")
    assert db.call("lock_check", "a", token) == 1


def test_releasing_on_another_connection_names_the_holder(space, db):
    token = db.call("lock_acquire", "job")
    with raises("not_held", "'job'", db.call("lock_self")):
        space.connect().call("lock_release", "job")
    assert db.call("lock_check", "job", token) == 1


def test_release_all_frees_only_the_connections_own(space, db):
    other = space.connect()
    other.call("lock_acquire", "theirs")
    play(db, "1?named")
    for name in "abc":
        db.call("lock_acquire", name)
    assert db.call("lock_release_all") == 3
    assert db.call("lock_release_all") == 0
    assert sorted(db.column("SELECT name FROM lock_table")) == ["named", "theirs"]


def test_holds_outlast_sql_transactions_and_end_with_the_connection(space, db):
    holder = space.connect()
    holder.executescript("BEGIN; SELECT lock_acquire('a'); ROLLBACK; BEGIN; COMMIT")
    assert db.call("lock_try", "a") == 0
    holder.close()
    assert db.call("lock_try", "a") > 0


def test_connection_names_are_never_reused(space, db):
    names = [db.call("lock_self")]
    for _ in range(20):
        other = space.connect()
        names.append(other.call("lock_self"))
        other.close()
    assert db.call("lock_self") == names[0]
    assert len(set(names)) == len(names)
    assert all(name.removeprefix("conn:").isdigit() for name in names)


def test_a_timeout_waits_its_time_and_names_who_is_in_the_way(space, db):
    holder = space.connect()
    holder.call("lock_acquire", "a")
    start = time.monotonic()
    with raises("timeout", "'a'", holder.call("lock_self")):
        db.call("lock_acquire", "a", 40)
    assert db.call("lock_try", "a", 40) == 0
    assert time.monotonic() - start >= 0.08
    assert queue(db, "a") == []


def test_the_timeout_setting_is_the_connections_default(space, db):
    other = space.connect()
    other.call("lock_acquire", "a")
    db.call("lock_config", "timeout_ms", 5)
    with raises("timeout"):
        db.call("lock_acquire", "a")
    with raises("timeout"):
        db.call("lock_acquire", "a", None, "S")
    assert other.call("lock_config", "timeout_ms") == -1


def test_waiters_are_granted_in_order_of_arrival(space, db):
    tokens = [db.call("lock_acquire", "a")]
    waiters = space.processes(4)
    for ahead, waiter in enumerate(waiters):
        waiter.start("SELECT lock_acquire('a')")
        db.wait_for_waiters(ahead + 1)
    for holder, waiter in zip([db, *waiters], waiters):
        assert not waiter.done()
        holder.call("lock_release", "a")
        tokens.append(waiter.result())
    assert tokens == sorted(set(tokens))


def test_a_reader_does_not_pass_a_waiting_writer(db):
    assert play(db, "1?a:S 2?a 3?a:S") == ["granted", "waiting", "waiting"]
    assert db.call("lock_try", "a", 0, "S") == 0


def test_a_request_passes_waiters_that_it_does_not_conflict_with(db):
    assert play(db, "1?a:S 2?a:IX 3?a:IS") == ["granted", "waiting", "granted"]


def test_a_release_grants_all_that_the_whole_queue_allows(db):
    play(db, "1?a 2?a:S 3?a:IX 4?a:IS 5?a:S")
    db.call("lock_commit", "T1")
    assert holders(db, "a") == ["T2:S", "T4:IS"]
    assert queue(db, "a") == ["T3:IX", "T5:S"]


def test_a_waiter_that_times_out_lets_those_behind_it_in(space, db):
    writer, reader = space.processes(2)
    db.call("lock_acquire", "a", 0, "S")
    writer.start("SELECT lock_try('a', 300)")
    db.wait_for_waiters(1)
    assert reader.call("lock_acquire", "a", -1, "S") > 0
    assert writer.result() == 0


def test_an_upgrade_goes_just_ahead_of_the_first_waiter_that_it_blocks(db):
    play(db, "1?a:IS 2?a:S 3?a:IX 4?a 5?a:S 1?a:SIX")
    assert queue(db, "a") == ["T3:IX", "T1:SIX", "T4:X", "T5:S"]


def test_an_upgrader_waits_only_for_the_other_reader(space, db):
    upgrader = space.process()
    shared = upgrader.call("lock_acquire", "a", 0, "S")
    db.call("lock_acquire", "a", 0, "S")
    upgrader.start("SELECT lock_acquire('a')")
    db.wait_for_waiters(1)
    assert db.column("SELECT blocker FROM lock_waits") == [db.call("lock_self")]
    db.call("lock_release", "a")
    assert upgrader.result() > shared


def test_a_holder_asks_again_past_a_waiter(db):
    token = db.call("lock_acquire", "a")
    play(db, "1?a")
    assert db.call("lock_acquire", "a", 0) == token
    assert db.call("lock_acquire", "a", 0, "S") > token


def test_check_is_true_only_while_that_grant_stands(space, db):
    other = space.connect()
    first = db.call("lock_acquire", "a")
    assert other.call("lock_check", "a", first) == 1
    assert other.call("lock_check", "a", first + 1) == 0
    assert other.call("lock_check", "b", first) == 0
    db.call("lock_release", "a")
    second = db.call("lock_acquire", "a")
    assert [other.call("lock_check", "a", token) for token in (0, first, second)] == [0, 0, 1]


def test_check_is_false_once_the_holder_is_dead(space, db):
    db.call("lock_self")
    holder = space.process()
    token = holder.call("lock_acquire", "a")
    holder.kill()
    assert db.call("lock_check", "a", token) == 0


@pytest.mark.parametrize("loses_side_file", [False, True])
def test_tokens_rise_across_restarts(space, loses_side_file):
    churn = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000),
               pairs AS MATERIALIZED (SELECT lock_acquire('a') AS token, lock_release('a') FROM n)
               SELECT min(token), max(token) FROM pairs"""
    last = 0
    for _ in range(3):
        [(lowest, highest)] = space.process().rows(churn)
        assert last < lowest < highest <= 2**53
        last = highest
        space.close()
        if loses_side_file:
            space.side_file.unlink()
