"""After a restore, token_floor keeps tokens from going back."""

import pytest

from harness import ProcessDied, raises

NAMES = [f"name {number}" for number in range(300)]


def test_tokens_go_on_from_the_floor_in_a_restored_copy(space, new_space, db):
    last = max(db.call("lock_acquire", name) for name in NAMES)
    copy = new_space("copy.db")
    restored = copy.connect()
    assert restored.call("lock_config", "token_floor") == 0
    assert restored.call("lock_config", "Token-Floor", f" {last} ") == last
    assert min(restored.call("lock_acquire", name) for name in NAMES) > last


def test_it_only_rises_and_outlasts_the_side_file(space, db):
    floor = 1_800_000_000_000_000
    for value in [floor, 5, None]:
        assert db.call("lock_config", "token_floor", value) == floor
    token = db.call("lock_acquire", "a")
    space.close()
    space.side_file.unlink()
    db = space.connect()
    assert db.call("lock_config", "token_floor") == floor
    assert floor < token < db.call("lock_acquire", "a") < floor + 10**7


def test_holders_keep_their_tokens_and_waiters_get_higher_ones(space, db):
    token = db.call("lock_acquire", "a")
    waiter = space.process()
    waiter.start("SELECT lock_acquire('a')")
    db.wait_for_waiters(1)
    requests = db.stat("requests")
    db.call("lock_config", "token_floor", 10**12)
    assert db.call("lock_check", "a", token) == 1 and db.stat("requests") == requests
    db.call("lock_release", "a")
    granted = waiter.result()
    space.close()
    assert space.connect().call("lock_acquire", "a") > granted > 10**12


def test_a_floor_below_the_tokens_sets_none_back(space):
    space.connect().call("lock_acquire", "a")
    space.close()
    db = space.connect()
    token = db.value("SELECT lock_acquire('a') * lock_release('a')")
    assert db.call("lock_config", "token_floor", 10) == 10
    assert db.call("lock_acquire", "a") > token > 10


def test_a_death_while_setting_it_can_be_made_good(space, db):
    token = db.value("SELECT lock_acquire('a') * lock_release('a')")
    with pytest.raises(ProcessDied):
        space.process(fail_at="tokens.floor_stored").call("lock_config", "token_floor", 10**9)
    assert db.call("lock_acquire", "a") > token
    db.call("lock_config", "token_floor", 10**9)
    assert min(db.call("lock_acquire", name) for name in NAMES) > 10**9


@pytest.mark.parametrize("value, word", [
    (-1, "invalid"), (1.5, "invalid"), ("many", "invalid"), (2**53 + 1, "invalid"),
    (2**53, "limit")])
def test_a_floor_that_is_no_token_changes_nothing(db, value, word):
    db.call("lock_acquire", "a")
    with raises(word, "token_floor"):
        db.call("lock_config", "token_floor", value)
    assert db.call("lock_config", "token_floor") == 0 and db.call("lock_acquire", "b") < 10
