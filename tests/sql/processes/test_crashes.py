"""Processes that die or stop inside the lock table."""

import itertools
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bank_worker import ACCOUNTS
from harness import EXHAUSTIVE, HERE, KILLED, ROOT, ProcessDied, raises, scaled, seeds, wait_until
from schedules import commit_all, play

OPENING_POINTS = ["open.laid_out", "tokens.reserved"]


def points_without_a_test_of_their_own():
    """Every failure point in ext/ is either named by another test or reached by the work here."""
    sources = "".join(path.read_text() for path in (ROOT / "ext").rglob("*.*"))
    others = set(HERE.parent.rglob("*.py")) - {Path(__file__)}
    tests = "".join(path.read_text() for path in others)
    points = set(re.findall(r'FailurePoint\("([^"]+)"\)', sources))
    return sorted(point for point in points - set(OPENING_POINTS) if point not in tests)


def bytes_used_when_idle(db):
    """After the same exercise an idle table always has the same size, unless a record leaked."""
    db.rows("""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000)
               SELECT count(lock_acquire(printf('%0*d', i % 12 * 40, i), 0)) FROM n""")
    db.call("lock_release_all")
    assert play(db, "91?y 92?z 91?z 92?y")[-1] == "aborted"
    db.rows("SELECT lock_commit('T91'), lock_rollback('T92')")
    assert db.rows("SELECT * FROM lock_table") == []
    assert set(db.column("SELECT txn FROM lock_transactions")) <= {db.call("lock_self")}
    # Running into the limit gives back the empty pages, whose number depends on the hash seed.
    db.call("lock_config", "max_mb", 1)
    db.call("lock_acquire", "x" * 1000)
    db.call("lock_config", "max_mb", None)
    return db.stat("bytes_used")


def busy_life(db):
    db.call("lock_acquire", "orphan")
    db.call("lock_release", "handed")
    play(db, "11?a:S 13?b 12?a 13?a:S 11?b")
    play(db, "21?c 22?d 21?d 22?c")
    db.rows("SELECT lock_restart('T22'), lock_kill('T21'), lock_rollback('T21')")
    commit_all(db)
    db.call("lock_config", "victim", "youngest")
    db.rows("""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 500)
               SELECT count(lock_acquire(i)) FROM n""")
    db.call("lock_release_all")


def live_and_die(space, fail_at):
    """Returns whether the process died, and the table's size once all is over."""
    db = space.connect()
    kept = db.call("lock_acquire", "kept")
    doomed = space.process(fail_at=fail_at, wait=False)
    corpse, heir = space.processes(2)
    doomed.finish()
    corpse.call("lock_acquire", "orphan")
    handed = 0
    try:
        handed = doomed.call("lock_acquire", "handed")
        heir.start("SELECT lock_acquire('handed')")
        db.wait_for_waiters(1)
        corpse.kill()
        busy_life(doomed)
        doomed.exit()
    except ProcessDied:
        assert doomed.popen.returncode == KILLED
    if not handed:
        corpse.kill()
        heir.start("SELECT lock_acquire('handed')")
    assert heir.result() > handed
    assert db.call("lock_try", "handed") == heir.call("lock_try", "kept") == 0
    assert db.call("lock_acquire", "kept") == kept
    assert all(db.call("lock_try", name) for name in ["orphan", *"abcd"])
    heir.exit()
    size = bytes_used_when_idle(db)
    space.close()
    return doomed.popen.returncode != 0, size


@pytest.mark.parametrize("point", points_without_a_test_of_their_own())
def test_death_at_a_failure_point_leaves_the_table_whole(space, point):
    _, whole = live_and_die(space, None)
    for nth in range(1, scaled(4) + 1):
        died, size = live_and_die(space, f"{point}:{nth}")
        assert size == whole, f"a record leaked at {point}:{nth}"
        if not died:
            assert nth > 1, "the point was never reached"
            break


@pytest.mark.parametrize("point", OPENING_POINTS)
def test_death_in_the_first_call_does_not_set_tokens_back(space, point):
    token = space.process().call("lock_acquire", "a")
    space.close()
    with pytest.raises(ProcessDied):
        space.process(fail_at=point).call("lock_acquire", "a")
    assert space.connect().call("lock_try", "a") > token


def test_a_grant_that_is_undone_uses_up_no_token(space, db):
    """Tokens are reserved on disk by the number of requests, so they must not outrun it."""
    db.call("lock_self")
    holder = space.process(fail_at="grant.written")
    holder.call("lock_acquire", "a")
    play(db, "1?a")
    with pytest.raises(ProcessDied):
        holder.call("lock_release", "a")
    assert db.value("SELECT token FROM lock_table") == db.stat("requests") == 2


def stop_inside_the_table(space, db):
    db.call("lock_acquire", "a")
    stopped = space.process(stop_at="queue.enqueued")
    stopped.start("SELECT lock_acquire('a')")
    wait_until(stopped.is_stopped, "the process to stop")
    return stopped


def points_to_stop_at():
    """Each takes half a second, so a short run tries two."""
    points = points_without_a_test_of_their_own()
    return points if EXHAUSTIVE else random.Random(seeds(1)[0]).sample(points, 2)


@pytest.mark.parametrize("point", points_to_stop_at())
def test_a_stop_at_a_failure_point_holds_up_no_timeout_and_loses_nothing(space, db, point):
    kept = db.call("lock_acquire", "kept")
    other, corpse = space.connect(), space.process()
    other.call("lock_self")
    corpse.call("lock_acquire", "orphan")
    corpse.kill()
    stopped = space.process(stop_at=point)

    def live():
        stopped.call("lock_acquire", "handed")
        assert stopped.call("lock_try", "kept", 1) == 0
        busy_life(stopped)

    with ThreadPoolExecutor(1) as pool:
        living = pool.submit(live)
        try:
            wait_until(lambda: stopped.is_stopped() or living.done(), "the process to stop")
            assert stopped.is_stopped(), "the point was never reached"
            assert other.call("lock_try", "kept", 20) == 0
        finally:
            stopped.resume()
        living.result()
    assert db.column("SELECT token FROM lock_table") == [kept]


def test_timeouts_work_while_a_latch_holder_is_stopped(space, db):
    stopped = stop_inside_the_table(space, db)
    other = space.process()
    other.start("SELECT lock_acquire('a', 20)")
    # Its first call also joins the space, which must not take the ten seconds of other calls.
    with raises("timeout", str(stopped.pid)):
        other.finish(timeout_s=9)
    assert space.process().call("lock_try", "a") == 0
    stopped.resume()
    db.call("lock_release", "a")
    assert stopped.result() > 0
    assert other.call("lock_try", "a") == 0


def test_interrupts_work_while_a_latch_holder_is_stopped(space, db):
    other = space.connect()
    other.call("lock_self")
    stopped = stop_inside_the_table(space, db)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(other.call, "lock_acquire", "a")
        wait_until(lambda: other.interrupt() or waiting.done())
    assert waiting.exception().sqlite_errorname == "SQLITE_INTERRUPT"
    stopped.kill()
    db.call("lock_release", "a")
    assert other.call("lock_try", "a") > 0


def test_a_sleeper_times_out_while_a_latch_holder_is_stopped(space, db):
    db.call("lock_acquire", "a")
    sleeper, stopped = space.process(), space.process(stop_at="queue.enqueued")
    sleeper.start("SELECT lock_acquire('a', 300)")
    db.wait_for_waiters(1)
    stopped.start("SELECT lock_acquire('a')")
    with raises("timeout"):
        sleeper.finish()
    stopped.resume()
    db.call("lock_release", "a")
    # The request that the sleeper could not take back must not turn into a hold.
    assert stopped.result() > 0


@pytest.mark.parametrize("seed", seeds(1)[:1])
def test_random_kills_under_a_bank_workload(space, db, seed):
    chance = random.Random(seed)
    db.executescript("""PRAGMA journal_mode = WAL;
                        CREATE TABLE accounts(id INTEGER PRIMARY KEY, balance, token)""")
    db.executemany("INSERT INTO accounts VALUES (?, 1000, 0)", [[id] for id in range(ACCOUNTS)])
    worker_seeds = itertools.count(seed * 1_000_000)

    def hire():
        worker = space.process()
        worker.python(f"import sys; sys.path.append({str(HERE)!r}); import bank_worker")
        worker.start_python(f"bank_worker.run(db, {next(worker_seeds)})")
        return worker

    def fire(worker):
        assert not worker.done(), "a worker failed"
        worker.close()

    def progress():
        return db.value("SELECT sum(token) FROM accounts")

    db.call("lock_self")
    workers = [hire() for _ in range(4)]
    for _ in range(scaled(100 if EXHAUSTIVE else 30)):
        before = progress()
        wait_until(lambda: progress() > before or any(each.done() for each in workers),
                   "a transfer")
        time.sleep(chance.random() / 500)  # Not to wait, but to vary where the kill lands.
        fire(workers.pop(chance.randrange(len(workers))))
        workers.append(hire())
    for worker in workers:
        fire(worker)

    assert db.value("SELECT sum(balance) FROM accounts") == 1000 * ACCOUNTS
    assert db.stat("deadlocks") > 0
    assert (db.stat("names"), db.stat("connections")) == (0, 1)
    print("deaths inside a latch:", db.stat("repairs"))
