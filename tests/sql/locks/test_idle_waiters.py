"""Many idle waiters tick seldom, and still learn of all that ends a wait."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE_S, raises, wait_until

SLEEPERS = 200


def wakeups_per_second():
    start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    time.sleep(0.3)
    after = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    return (after - before) / (time.monotonic() - start)


class Crowd:
    def __init__(self, space, db, pool):
        self.space, self.db, self.pool = space, db, pool
        self.connections, self.waits = [], []

    def wait(self, sql, *parameters):
        self.connections.append(self.space.connect())
        self.waits.append(self.pool.submit(self.connections[-1].value, sql, *parameters))
        return self.waits[-1]

    def settle(self, others=0):
        """Adds the idle waiters, and returns once they have slowed down."""
        for name in range(SLEEPERS):
            self.db.call("lock_acquire", name)
            self.wait("SELECT lock_acquire(?)", name)
        self.db.wait_for_waiters(SLEEPERS + others)
        # At one tick in 12 ms each, there would be over 80 for each.
        wait_until(lambda: wakeups_per_second() < 10 * SLEEPERS, "the ticks to lengthen")


@pytest.fixture
def crowd(space, db):
    with ThreadPoolExecutor(2 * SLEEPERS) as pool:
        made = Crowd(space, db, pool)
        yield made
        for connection in made.connections:
            connection.interrupt()


def test_each_is_granted_on_release_or_ends_on_an_interrupt(db, crowd):
    crowd.settle()
    crowd.connections[-1].interrupt()
    with raises("interrupted"):
        crowd.waits[-1].result(PATIENCE_S)
    db.call("lock_release_all")
    assert all(wait.result(PATIENCE_S) > 0 for wait in crowd.waits[:-1])


@pytest.mark.parametrize("watcher_meets", ["kill", "stop", None])
def test_a_death_ends_each_kind_of_wait_whatever_became_of_the_watcher(
        space, db, crowd, watcher_meets):
    watcher, holder = space.processes(2)
    db.call("lock_acquire", "watcher's")
    db.call("lock_acquire_permit", "p", 2)
    holder.rows("SELECT lock_acquire('a'), lock_acquire('b'), lock_acquire_permit('p', 2)")
    watcher.start("SELECT lock_acquire('watcher''s')")
    db.wait_for_waiters(1)
    waits = [crowd.wait("SELECT lock_acquire('a') > 0"),
             crowd.wait("SELECT lock_acquire_permit('p', 2) > 0"),
             crowd.wait("SELECT lock_request(lock_begin('T'), 'b') || lock_wait('T')")]
    crowd.settle(others=4)
    if watcher_meets:
        getattr(watcher, watcher_meets)()
    holder.kill()
    if watcher_meets == "stop":
        # It may have been stopped inside the table.
        time.sleep(0.5)
        watcher.resume()
    assert [wait.result(PATIENCE_S) for wait in waits] == [1, 1, "waitinggranted"]


def test_a_dead_holder_among_thousands_is_found_behind_a_request_with_no_sleeper(space, db, crowd):
    holder, permits = space.process(), 20_000
    for _ in range(permits // 2 - 1):
        db.call("lock_acquire_permit", "p", permits)
    holder.rows("SELECT lock_acquire_permit('p', ?1), lock_acquire_permit('p', ?1)", permits)
    for _ in range(permits // 2 - 1):
        db.call("lock_acquire_permit", "p", permits)
    db.rows("SELECT lock_request_permit(lock_begin('T'), 'p', ?)", permits)
    crowd.settle(others=1)
    wait = crowd.wait("SELECT lock_acquire_permit('p', ?)", permits)
    db.wait_for_waiters(SLEEPERS + 2)
    holder.kill()
    assert wait.result(PATIENCE_S) > 0


def test_a_lease_that_runs_out_and_a_timeout_end_their_waits(db, crowd):
    crowd.settle()
    assert crowd.wait("SELECT lock_try(0, 500)").result(PATIENCE_S) == 0
    db.rows("SELECT lock_request(lock_begin('leased', 0, 500), 'b')")
    assert crowd.wait("SELECT lock_acquire('b')").result(PATIENCE_S) > 0
