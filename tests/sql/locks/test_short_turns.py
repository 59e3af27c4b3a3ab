"""With turn_ms, a connection that comes straight back keeps a hot name for a while."""

import pytest

from harness import raises, wait_until

AGAIN = "SELECT lock_release('a'), lock_acquire('a')"


@pytest.fixture
def busy(space):
    process = space.process()
    process.call("lock_config", "turn_ms", 100)
    return process


def in_a_turn(db, busy, attempt):
    """Calls attempt(token) while `busy` holds 'a' and W waits, until it meets a turn and says so.

    A slow machine can cost the connection its turn at any step."""
    def once():
        busy.call("lock_acquire", "a")
        db.rows("SELECT lock_request(lock_begin('V'), 'a')")
        busy.start(AGAIN)
        wait_until(lambda: db.column("SELECT blocker FROM lock_waits") == ["V"], "a hand-over")
        db.rows("SELECT lock_request(lock_begin('W'), 'a'), lock_commit('V')")
        [(_, token)] = busy.finish()
        if attempt(token):
            return True
        db.call("lock_rollback", "W")
        busy.call("lock_release_all")
        return False
    wait_until(once, "a turn")


def is_kept(db, busy):
    busy.call("lock_release", "a")
    return db.call("lock_wait", "W", 0) == "waiting"


def test_it_is_off_unless_set_and_has_a_bound(db):
    assert db.call("lock_config", "turn_ms") == 0
    assert db.call("lock_config", "turn_ms", 0.5) == 0.5
    for wrong in (101, -1, "long"):
        with raises("invalid"):
            db.call("lock_config", "turn_ms", wrong)


def test_each_grant_in_a_turn_has_a_new_token(db, busy):
    def attempt(token):
        [(_, again)] = busy.rows("SELECT lock_release('a'), lock_try('a')")
        if again == 0:
            return False
        assert again > token
        assert [db.call("lock_check", "a", each) for each in (token, again)] == [0, 1]
        assert db.call("lock_wait", "W", 0) == "waiting"
        return True
    in_a_turn(db, busy, attempt)


@pytest.mark.parametrize("ending", ["idle", "stop", "kill"])
def test_a_turn_that_is_left_goes_to_the_next_in_line(db, busy, ending):
    in_a_turn(db, busy, lambda _: is_kept(db, busy))
    if ending != "idle":
        getattr(busy, ending)()
    assert db.call("lock_wait", "W") == "granted"
    if ending == "stop":
        busy.resume()
    if ending != "kill":
        assert busy.call("lock_try", "a") == 0


def test_a_blocked_connection_takes_a_turn_that_is_left(space, db, busy):
    waiter = space.process()

    def attempt(_):
        if not is_kept(db, busy):
            return False
        waiter.start("SELECT lock_acquire('a')")
        db.call("lock_rollback", "W")
        return waiter.result() > 0
    in_a_turn(db, busy, attempt)


@pytest.mark.parametrize("call, result", [
    ("lock_release_all()", 0), ("lock_try('b') > 0", 1), ("lock_try('a', 0, 'S')", 0)])
def test_any_other_request_gives_the_turn_up(db, busy, call, result):
    in_a_turn(db, busy, lambda _: is_kept(db, busy))
    assert busy.value(f"SELECT {call}") == result
    assert db.call("lock_wait", "W", 0) == "granted"


def test_a_refused_request_for_another_name_does_not_renew_the_turn(db, busy):
    db.call("lock_acquire", "b")

    def attempt(_):
        [(_, again, other)] = busy.rows("SELECT lock_release('a'), lock_try('a'), lock_try('b')")
        assert other == 0
        return again > 0
    in_a_turn(db, busy, attempt)
    assert not is_kept(db, busy)


def test_joining_a_connection_gives_its_turn_up(space, db, busy):
    follower, leader = space.connect(), busy.call("lock_self")
    in_a_turn(db, busy, lambda _: is_kept(db, busy))
    follower.call("lock_join", leader)
    assert db.call("lock_wait", "W", 0) == "granted"


def test_a_name_that_is_kept_is_not_held(db, busy):
    in_a_turn(db, busy, lambda _: is_kept(db, busy))
    with raises("not_held"):
        busy.call("lock_release", "a")


def test_racing_processes_exclude_each_other(space, tmp_path):
    counter = tmp_path / "counter"
    counter.write_bytes(bytes(16))
    racers = space.processes(4)
    for racer in racers:
        racer.call("lock_config", "turn_ms", 0.2)
        racer.start_python(f"""
import mmap
with open({str(counter)!r}, 'r+b') as file:
    shared = memoryview(mmap.mmap(file.fileno(), 16)).cast('q')
token = db.execute("SELECT lock_acquire('a')").fetchone()[0]
for _ in range(2000):
    count = shared[0]
    assert token > shared[1]
    shared[0], shared[1] = count + 1, token
    token = db.execute({AGAIN!r}).fetchall()[0][1]
result = db.execute("SELECT lock_release('a')").fetchone()[0]
""")
    assert [racer.result() for racer in racers] == [1] * 4
    assert memoryview(counter.read_bytes()).cast("q")[0] == 8000
