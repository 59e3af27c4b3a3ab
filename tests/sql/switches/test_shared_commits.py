"""Sets that share a commit: each is made once, whoever is killed or stopped."""

import random

import pytest
from harness import ProcessDied, raises, seeds, wait_until
from switch_kit import channel, take

pytest_plugins = ["switch_kit"]

SET = "SELECT switch_set(?, ?, ?)"


def sharing(process, synchronous="OFF"):
    process.rows(f"PRAGMA synchronous = {synchronous}")
    process.rows("PRAGMA busy_timeout = 0")
    process.call("lock_config", "share_commits", 1)
    return process


def hasty(process):
    process.call("lock_config", "timeout_ms", 200)
    return sharing(process)


def counting(db):
    """Counts each device's writes, in the same commit."""
    db.rows("CREATE TABLE writes(name PRIMARY KEY, n)")
    db.rows("CREATE TRIGGER count_writes AFTER UPDATE ON lockgraph_switch_devices BEGIN INSERT INTO"
            " writes VALUES (new.name, 1) ON CONFLICT DO UPDATE SET n = n + 1; END")
    return lambda: dict(db.rows("SELECT * FROM writes"))


def run_to_stop(process):
    process.resume()
    wait_until(process.is_stopped, "the set to reach its next stop")


def gather(space, sets, stop_at="switch_saved", fail_at=None, prepare=sharing):
    """A committer that is stopped in its own set of `hall`, and others stopped with theirs posted.

    They read the clock before it does, so they find it on its way however slowly the test runs.
    """
    posters = [prepare(space.process(stop_at="switch_post:0")) for _ in sets]
    committer = sharing(space.process(stop_at=stop_at, fail_at=fail_at))
    for process, arguments in [*zip(posters, sets), (committer, ("hall", 1, 1))]:
        process.start(SET, *arguments)
        wait_until(process.is_stopped, "the set to reach its stop")
    for poster in posters:
        run_to_stop(poster)
    return committer, posters


def finish(process):
    process.resume()
    return process.result()


@pytest.fixture
def writes(hall):
    hall.call("switch_add", "yard", 2, 0)
    return counting(hall)


def test_one_commit_makes_the_sets_that_wait(space, hall, writes):
    committer, posters = gather(space, [("hall", 2, "on"), ("yard", 2, True)])
    assert finish(committer) == 0b1
    assert writes() == {"hall": 2, "yard": 1}
    assert [finish(poster) for poster in posters] == [0b11, 0b10]
    assert writes() == {"hall": 2, "yard": 1} and take(hall)[1] == 0b11


@pytest.mark.parametrize("overwritten", [False, True])
@pytest.mark.parametrize("point, is_committed", [
    ("switch_saved:2", False), ("switch_written", False), ("switch_committed", True),
    ("switch_told", True)])
def test_a_killed_committer_leaves_each_set_made_once(space, hall, writes, point, is_committed,
                                                      overwritten):
    committer, posters = gather(space, [("hall", 2, 1), ("yard", 2, 1)], fail_at=point)
    with pytest.raises(ProcessDied):
        finish(committer)
    if overwritten:
        hall.rows("UPDATE switch_state SET is_on = 0 WHERE device = 'yard' AND channel = 2")
    assert [finish(poster) for poster in posters] == [0b10 + is_committed, 0b10]
    assert writes() == {"hall": 1 + is_committed, "yard": 1 + overwritten}
    assert channel(hall, 2, "yard")[0] == (not (overwritten and is_committed))


def test_a_set_that_a_slow_committer_has_taken_is_not_made_again(space, hall, writes):
    first, [poster] = gather(space, [("yard", 1, 1)], stop_at="switch_saved:0")
    run_to_stop(first)
    poster.resume()
    wait_until(lambda: hall.rows("SELECT 1 FROM lock_waits"), "the poster to queue")
    assert finish(first) == 0b1 and poster.result() == 0b1
    assert writes() == {"hall": 1, "yard": 1}


def test_a_timeout_behind_a_stopped_committer_says_that_the_set_may_stand(space, hall, writes):
    committer, [poster] = gather(space, [("yard", 1, 1)], stop_at="switch_saved:0", prepare=hasty)
    run_to_stop(committer)
    with raises("timeout", "may take effect"):
        finish(poster)
    finish(committer)
    assert writes() == {"hall": 1, "yard": 1}


def test_a_set_that_was_not_taken_is_withdrawn_by_its_timeout(space, hall, writes):
    committer, [poster] = gather(space, [("yard", 1, 1)], prepare=hasty)
    with raises("timeout") as error:
        finish(poster)
    assert "may take effect" not in str(error.value)
    finish(committer)
    assert writes() == {"hall": 1}


@pytest.mark.parametrize("arguments, word, text", [
    (("shed", 1, 1), "invalid", "no device"), (("yard", 3, 1), "invalid", "from 1 to 2"),
    (("blind", 1, 1), "unknown_state", "blind"), (("damaged", 1, 1), "io", "damaged")])
def test_a_bad_set_fails_for_its_own_caller_alone(space, hall, writes, arguments, word, text):
    hall.call("switch_add", "blind", 2)
    hall.call("switch_add", "damaged", 2, 0)
    hall.rows("UPDATE lockgraph_switch_devices SET progress = x'ff' WHERE name = 'damaged'")
    committer, [good, bad] = gather(space, [("yard", 2, 1), arguments])
    assert finish(committer) == 0b1 and finish(good) == 0b10
    with raises(word, text):
        finish(bad)
    assert writes() == {"hall": 1, "yard": 1, "damaged": 1}


def test_a_set_is_never_committed_less_durably_than_its_connection_asks(space, hall, writes):
    committer, [poster] = gather(space, [("yard", 1, 1)], prepare=lambda p: sharing(p, "FULL"))
    finish(committer)
    assert writes() == {"hall": 1}
    assert finish(poster) == 0b1 and writes() == {"hall": 1, "yard": 1}


def test_a_dead_callers_set_is_not_made_long_after(space, hall, writes):
    committer, [poster] = gather(space, [("yard", 1, 1)])
    later = sharing(space.process())
    poster.kill()
    committer.kill()
    # A wait that outlasts the patience of any living caller.
    hall.call("lock_acquire", "a")
    with raises("timeout"):
        later.call("lock_acquire", "a", 40)
    assert later.call("switch_set", "hall", 2, 1) == 0b10
    assert writes() == {"hall": 1}


def test_a_set_in_a_transaction_is_the_callers_own(space, hall, writes):
    client = sharing(space.process())
    client.rows("BEGIN")
    assert client.call("switch_set", "hall", 1, 1) == 0b1
    client.rows("ROLLBACK")
    assert writes() == {}


def test_a_deadlock_through_a_shared_commit_is_found(space, hall):
    holder, committer, poster = (sharing(process) for process in space.processes(3))
    holder.rows("BEGIN")
    holder.call("switch_set", "hall", 1, 1)
    poster.call("lock_acquire", "a")
    holder.start("SELECT lock_acquire('a')")
    committer.start(SET, "hall", 2, 1)
    with raises("deadlock"):
        poster.call("switch_set", "hall", 3, 1)
    poster.call("lock_release", "a")
    holder.finish()
    holder.rows("COMMIT")
    committer.finish()
    assert take(hall)[1] == 0b11


def test_the_setting_is_off_until_asked_for(db):
    assert db.call("lock_config", "share_commits") == 0
    assert db.call("lock_config", "share_commits", " On") == 1
    with raises("invalid", "must be 1 or 0"):
        db.call("lock_config", "share_commits", "often")
    assert db.call("lock_config", "share_commits", None) == 0


CLIENT = """
import os
file = os.open({path!r}, os.O_WRONLY)
for number in range({sets}):
    [(mask,)] = db.execute("SELECT switch_set(?, 1, ?)", [{name!r}, number % 2]).fetchall()
    assert mask == number % 2
    os.lseek(file, 0, os.SEEK_SET)
    os.write(file, b"%9d" % (number + 1))
"""


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
@pytest.mark.parametrize("seed", seeds(1))
def test_each_set_is_made_once_among_kills(space, hall, tmp_path, seed, journal):
    chance = random.Random(seed)
    hall.rows(f"PRAGMA journal_mode = {journal}")
    names = [f"panel{number}" for number in range(12)]
    for name in names:
        hall.call("switch_add", name, 1, 0)
    writes = counting(hall)
    sets = 300
    points = ["switch_post", "switch_saved", "switch_written", "switch_committed", "switch_told"]
    doomed = {name: f"{chance.choice(points)}:{chance.randint(1, 20)}" for name in names[4:]}
    clients = {name: sharing(space.process(fail_at=doomed.get(name))) for name in names}
    for name, client in clients.items():
        client.rows("PRAGMA busy_timeout = 60000")
        (tmp_path / name).write_text("0")
    for name, client in clients.items():
        client.start_python(CLIENT.format(name=name, sets=sets, path=str(tmp_path / name)))
    died = set()
    for name, client in clients.items():
        try:
            client.finish()
        except ProcessDied:
            died.add(name)
    made = writes()
    assert died and died <= doomed.keys()
    for name in names:
        unanswered = made.get(name, 0) - int((tmp_path / name).read_text())
        assert unanswered in ((0, 1) if name in died else (0,)), name
