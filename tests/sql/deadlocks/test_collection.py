"""The centralized detector with an interval between its rounds."""

import pytest

from harness import raises, wait_until


@pytest.fixture
def two_sites(db):
    db.script("""SELECT lock_add_site('a'), lock_add_site('b');
                 SELECT lock_config('deadlock', 'centralized')""")


def cross(db, name):
    for txn, site in [("T", "a"), ("U", "b")]:
        db.call("lock_begin", txn + name)
        db.call("lock_request", txn + name, name, "X", site)
    return [db.call("lock_request", txn + name, name, "X", site)
            for txn, site in [("T", "b"), ("U", "a")]]


def test_one_round_serves_all_the_waits_of_an_interval(db, two_sites):
    db.call("lock_config", "collect_ms", 3_600_000)
    assert [cross(db, name) for name in "xyz"] == [["waiting", "waiting"]] * 3
    assert db.stat("messages") == db.stat("deadlocks") == 0
    db.call("lock_config", "collect_ms", 1)
    wait_until(lambda: db.stat("deadlocks") == 3)
    assert db.stat("messages.report") == 2
    assert min(db.column("SELECT latency_us FROM lock_deadlocks")) >= 1000


def test_a_blocked_caller_runs_the_round(db, two_sites):
    db.call("lock_config", "collect_ms", 30)
    cross(db, "x")
    assert db.call("lock_wait", "Tx") == "granted"


def test_the_setting_is_checked_and_lasts(space, db):
    assert db.call("lock_config", "collect_ms") == 0
    for wrong in (-1, "soon", 1e10):
        with raises("invalid", "collect_ms"):
            db.call("lock_config", "collect_ms", wrong)
    db.call("lock_config", "collect_ms", 25)
    space.close()
    assert space.connect().call("lock_config", "collect_ms") == 25
