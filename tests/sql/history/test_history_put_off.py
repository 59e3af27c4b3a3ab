"""A victim that others wait for leaves its event to whoever next enters the lock table."""

import pytest

from harness import ProcessDied, raises, wait_until
from history_kit import events, history_file


def begin_cycle(space, db, **options):
    """The victim closes it by asking for 'a'."""
    db.call("lock_config", "long_wait_ms", -1)
    older, victim = space.process(), space.process(**options)
    older.call("lock_acquire", "a")
    victim.call("lock_acquire", "b")
    older.start("SELECT lock_acquire('b')")
    db.wait_for_waiters(1)
    return older, victim


@pytest.mark.parametrize("then", ["reader", "idle", "release", "kill"])
def test_the_event_reaches_the_file_once_whatever_the_victim_does(space, db, then):
    _, victim = begin_cycle(space, db)
    with raises("deadlock"):
        victim.call("lock_acquire", "a")
    if then == "reader":
        assert len(events(db)) == 1
    elif then == "release":
        victim.call("lock_release_all")
    elif then == "kill":
        victim.kill()
    file = history_file(space)
    wait_until(lambda: file.exists() and file.stat().st_size > 0, "the event to be written")
    space.close()
    space.side_file.unlink()
    assert [event["kind"] for event in events(space.connect())] == ["deadlock"]


def test_a_death_while_it_is_put_off_holds_up_nobody(space, db):
    # The first two are the victim's message and its row of lock_deadlocks.
    older, victim = begin_cycle(space, db, fail_at="blob.chunk_written:3")
    with pytest.raises(ProcessDied):
        victim.call("lock_acquire", "a")
    assert older.result() > 0
    assert events(db) == []
