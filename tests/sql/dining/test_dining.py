"""Conflict graphs: the rules, the message counts, and deaths, stops and a full table."""

import contextlib
import graphlib
import itertools
import json
import random
import sqlite3
import subprocess
import threading

import pytest
from harness import (BUILD, DIE_WITH_PARENT, ProcessDied, environment_without_sanitizer, raises,
                     scaled, seeds, wait_until)

BENCH = BUILD / "bin" / "lockgraph-bench"


def set_table(db, *edges):
    """Each edge is two one-letter names. They are seated in alphabetical order."""
    for name in sorted(set("".join(edges))):
        db.call("dining_seat", name)
    for a, b in edges:
        db.call("dining_conflict", a, b)


def who_is(db, state):
    sql = "SELECT philosopher FROM dining_philosophers WHERE state = ? ORDER BY 1"
    return "".join(db.column(sql, state))


def forks(db):
    return db.rows("SELECT * FROM dining_forks")


def eat(db, name):
    """Returns how many messages the meal took."""
    before = db.stat("messages")
    assert db.call("dining_request", name) == "eating"
    db.call("dining_release", name)
    return db.stat("messages") - before


def assert_sound(db):
    eating = who_is(db, "eating")
    precedence = graphlib.TopologicalSorter()
    for a, b, holder, dirty, _ in forks(db):
        assert all(holder == name for name in (a, b) if name in eating)
        if holder is not None:
            other = b if holder == a else a
            precedence.add(*((holder, other) if dirty else (other, holder)))
    precedence.prepare()


def assert_all_can_eat(db):
    for _ in db.rows("SELECT 1 FROM dining_philosophers"):
        assert_sound(db)
        for name in who_is(db, "eating"):
            db.call("dining_release", name)
    assert who_is(db, "hungry") == ""
    for name in who_is(db, "thinking"):
        eat(db, name)


def test_a_fork_starts_dirty_with_the_one_seated_earlier(db):
    set_table(db, "ab", "cb", "ca")
    assert sorted(forks(db)) == [("a", "b", "a", 1, 0), ("c", "a", "a", 1, 0),
                                 ("c", "b", "b", 1, 0)]
    assert db.rows("SELECT * FROM dining_philosophers") == [
        (name, "local", "thinking", 0) for name in "abc"]


def test_a_hungry_one_gives_up_a_dirty_fork_and_keeps_a_clean_one(db):
    set_table(db, "ab", "bc", "cd", "de")
    assert [db.call("dining_request", name) for name in "abc"] == ["eating", "hungry", "eating"]
    db.call("dining_release", "a")
    assert db.call("dining_request", "a") == "hungry"
    assert forks(db)[:2] == [("a", "b", "b", 0, 1), ("b", "c", "c", 1, 1)]
    db.call("dining_release", "c")
    assert who_is(db, "eating") == "b"


def test_a_later_fork_closes_no_cycle(db):
    set_table(db, "ab", "bc")
    eat(db, "b")
    eat(db, "c")
    # Now a goes before b and b before c, so by seat order c would go before a.
    db.call("dining_conflict", "a", "c")
    assert ("a", "c", "c", 1, 0) in forks(db)


@pytest.mark.parametrize("size", [6, 60])
def test_messages_follow_the_contenders(db, size):
    for name in range(size):
        db.call("dining_seat", name)
    for pair in itertools.combinations(range(size), 2):
        db.call("dining_conflict", *pair)
    last = size - 1
    assert [eat(db, name) for name in (last, last, 0, last, 0)] == [2 * last, 0, 2, 2, 2]
    assert db.stat("messages.fork") == db.stat("messages.fork_request") == last + 3


def test_repeated_calls_change_nothing(db):
    set_table(db, "ab")
    assert (db.call("dining_seat", "a"), db.call("dining_conflict", "b", "a")) == (0, 0)
    assert [db.call("dining_request", name) for name in "aabb"] == ["eating"] * 2 + ["hungry"] * 2
    assert db.call("dining_conflict", "a", "b") == 0
    assert db.column("SELECT meals FROM dining_philosophers") == [1, 0]
    assert db.stat("messages") == 1


@pytest.mark.parametrize("call, word, fragment", [
    ("dining_request('x')", "invalid", "no philosopher 'x'"),
    ("dining_wait('x', 0)", "invalid", "no philosopher 'x'"),
    ("dining_release('A')", "invalid", "no philosopher 'A'"),
    ("dining_leave('x')", "invalid", "no philosopher 'x'"),
    ("dining_conflict('c', 'x')", "invalid", "no philosopher 'x'"),
    ("dining_conflict('c', 'c')", "invalid", "with itself"),
    ("dining_conflict('c', 'a')", "invalid", "'a' is eating"),
    ("dining_release('b')", "not_held", "'b' is hungry, not eating"),
    ("dining_release('c')", "not_held", "'c' is thinking"),
    ("dining_wait('c')", "invalid", "dining_request()"),
    ("dining_wait('b', 'soon')", "invalid", "timeout_ms"),
    ("dining_seat(NULL)", "invalid", "philosopher"),
    ("dining_seat('')", "invalid", "philosopher"),
    ("dining_seat(zeroblob(129))", "invalid", "128"),
    ("dining_seat('x', 'nowhere')", "invalid", "no site 'nowhere'"),
    ("dining_seat('a', 'lima')", "invalid", "already sits at site 'local'"),
])
def test_a_bad_call_is_refused_and_changes_nothing(db, call, word, fragment):
    db.call("lock_add_site", "lima")
    set_table(db, "ab", "bc")
    db.rows("SELECT dining_request('a'), dining_request('b')")
    before = db.call("dining_dot")
    with raises(word, fragment):
        db.rows(f"SELECT {call}")
    assert db.call("dining_dot") == before


def test_two_connections_cannot_eat_as_one_philosopher(space, db):
    set_table(db, "ab")
    db.call("dining_request", "a")
    with raises("invalid", "is eating for " + db.call("lock_self")):
        space.connect().call("dining_request", "a")


def test_names_stay_text_in_tables_messages_and_dot(db):
    odd = 'a"]; b -> "\\ &lt; é'
    db.rows("SELECT dining_seat(7), dining_seat(?1), dining_conflict('7', ?1)", odd)
    eat(db, odd)
    assert db.rows("SELECT a, b FROM dining_forks WHERE a = 7 OR holder = ?", odd) == [("7", odd)]
    assert json.loads(db.column("SELECT body FROM lock_messages")[0]) == {
        "sender": odd, "receiver": "7", "move": 1}
    drawn = json.loads(subprocess.run(
        ["dot", "-Tjson0"], input=db.call("dining_dot"), capture_output=True, text=True,
        check=True, env=environment_without_sanitizer()).stdout)
    assert len(drawn["objects"]) == 2
    assert [(edge["tail"], edge["head"]) for edge in drawn["edges"]] == [(0, 1)]


def test_a_wait_times_out_or_is_interrupted_and_keeps_its_place(db):
    set_table(db, "ab")
    db.rows("SELECT dining_request('a'), dining_request('b')")
    assert [db.call("dining_wait", "b", timeout) for timeout in (0, "5")] == ["hungry"] * 2
    ended = threading.Event()

    def interrupt():
        while not ended.wait(0.02):
            db.interrupt()

    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with raises("interrupted", "'b' is still hungry"):
            db.call("dining_wait", "b")
    finally:
        ended.set()
        thread.join()
    db.call("dining_release", "a")
    assert db.call("dining_wait", "b", 0) == "eating"


@pytest.mark.parametrize("ending", ["release", "leave", "kill", "exit"])
def test_a_sleeper_eats_however_its_neighbour_ends(space, db, ending):
    set_table(db, "ab")
    eater, waiter = space.processes(2)
    assert eater.call("dining_request", "a") == "eating"
    assert waiter.call("dining_request", "b") == "hungry"
    waiter.start("SELECT dining_wait('b')")
    assert not waiter.done(0.03)
    if ending in ("kill", "exit"):
        getattr(eater, ending)()
    else:
        eater.call(f"dining_{ending}", "a")
    assert waiter.result() == "eating"
    assert who_is(db, "thinking") == ("" if ending == "leave" else "a")


def test_a_stopped_process_goes_on_eating(space, db):
    set_table(db, "ab")
    eater = space.process()
    eater.call("dining_request", "a")
    eater.stop()
    assert db.rows("SELECT dining_request('b'), dining_wait('b', 30)") == [("hungry", "hungry")]


def test_one_that_dies_hungry_blocks_nobody_and_keeps_its_conflicts(space, db):
    set_table(db, "ac", "bc", "bd")
    db.call("dining_request", "a")
    doomed = space.process()
    assert doomed.call("dining_request", "c") == db.call("dining_request", "b") == "hungry"
    doomed.kill()
    assert db.call("dining_wait", "b", 0) == "eating"
    assert db.call("dining_request", "c") == "hungry"
    assert len(forks(db)) == 3
    assert_all_can_eat(db)


def test_a_dead_eater_is_found_behind_living_neighbours(space, db):
    set_table(db, "ac", "bc")
    doomed = space.process()
    doomed.call("dining_request", "a")
    db.call("dining_request", "c")
    doomed.kill()
    assert db.call("dining_request", "b") == "hungry"
    assert db.call("dining_release", "c") == 1


def test_a_dead_eater_is_found_at_the_end_of_a_long_chain(space, db):
    names = "abcdefghijkl"
    set_table(db, *map("".join, itertools.pairwise(names)))
    doomed = space.process()
    doomed.call("dining_request", "l")
    assert {db.call("dining_request", name) for name in reversed(names[:-1])} == {"hungry"}
    doomed.kill()
    # Reading the tables would find it too, so only the messages are watched.
    before = db.stat("messages")
    wait_until(lambda: db.call("dining_wait", "a", 0) and db.stat("messages") > before)
    assert db.call("dining_release", "k") == 1


def test_an_eater_cannot_move_to_another_space(db, new_space):
    set_table(db, "ab")
    db.call("dining_request", "a")
    with raises("invalid", "philosopher 'a' is eating"):
        db.call("lock_use_space", str(new_space("other.db").path))


def test_a_seat_outlives_the_connection_that_made_it(space, db):
    db.call("lock_self")
    host = space.connect()
    set_table(host, "ab")
    db.call("dining_request", "a")
    host.close()
    assert db.call("dining_request", "b") == "hungry"


def test_held_messages_go_when_their_holder_dies(space, db):
    set_table(db, "ab")
    teacher = space.process()
    teacher.call("lock_config", "delivery", "manual")
    assert db.call("dining_request", "b") == "hungry"
    teacher.kill()
    assert db.call("dining_wait", "b", 0) == "eating"


def test_a_late_fork_is_not_for_a_namesake(db):
    set_table(db, "ab")
    db.rows("SELECT lock_config('delivery', 'manual'), dining_request('b'), lock_deliver()")
    assert forks(db) == [("a", "b", None, 0, 0)]
    db.call("dining_leave", "b")
    set_table(db, "ab")
    db.rows("SELECT dining_request('a'), dining_request('b'), lock_deliver()")
    assert who_is(db, "eating") == "a"


def test_a_stopped_site_delays_its_forks_and_loses_none(db):
    db.rows("SELECT lock_add_site('lima'), dining_seat('a', 'lima')")
    db.rows("SELECT dining_seat('b'), dining_conflict('a', 'b'), lock_stop_site('lima')")
    with raises("site_down", "'lima'"):
        db.call("dining_request", "a")
    with raises("invalid", "philosopher 'a' sits there"):
        db.call("lock_remove_site", "lima")
    assert db.call("dining_request", "b") == "hungry"
    db.call("lock_start_site", "lima")
    assert db.call("dining_wait", "b", 0) == "eating"
    assert db.rows("SELECT kind, source, target FROM lock_messages") == [
        ("fork_request", "local", "lima"), ("fork", "lima", "local")]
    assert db.rows("SELECT dining_leave('a'), lock_remove_site('lima')") == [(1, 1)]


@pytest.mark.parametrize("delivery", ["auto", "manual"])
def test_a_full_table_strands_nobody(db, delivery):
    db.call("lock_config", "max_mb", 2)
    set_table(db, "ab", "bc", "ca")
    db.call("lock_config", "delivery", delivery)
    with raises("limit"):
        for name in itertools.count():
            db.call("dining_seat", name)
    for name in "cba":
        db.call("dining_request", name)
    assert db.column("SELECT state FROM lock_messages") == [], "the mailbox had room"
    db.call("lock_config", "delivery", "auto")
    for _ in "abc":
        db.call("dining_release", who_is(db, "eating"))
    assert db.column("SELECT meals FROM dining_philosophers LIMIT 3") == [1, 1, 1]


@pytest.mark.parametrize("seed", seeds(8))
def test_random_calls_with_messages_in_any_order(space, db, seed):
    dice = random.Random(seed)
    names = "abcdef"
    set_table(db, *map("".join, dice.sample(list(itertools.combinations(names, 2)), 8)))
    db.call("lock_config", "delivery", "manual")
    user = space.connect()
    for _ in range(250):
        name, other = dice.sample(names, 2)
        call = dice.choice([("request", name), ("release", name), ("conflict", name, other)] * 8
                           + [("seat", name)] * 3 + [("leave", name), None])
        if call is None:
            user.close()
            user = space.connect()
        else:
            try:
                user.call(f"dining_{call[0]}", *call[1:])
            except sqlite3.OperationalError as error:
                assert str(error).startswith(("lockgraph: invalid", "lockgraph: not_held"))
        pending = db.column("SELECT id FROM lock_messages WHERE state = 'pending'")
        if pending:
            db.call("lock_deliver", dice.choice(pending))
        assert_sound(db)
    db.call("lock_config", "delivery", "auto")
    assert_all_can_eat(db)


@pytest.mark.parametrize("point", [
    "dining.half_changed", "dining.stepped", "dining.half_laid", "dining.update_begun",
    "dining.fork_cleared", "dining.handed_over", "mail.posted", "mail.received"])
def test_a_death_at_each_step_loses_no_fork(new_space, point):
    calls = ["dot()", "release('a')", "conflict('b', 'd')", "request('c')", "request('b')",
             "release('c')", "wait('b', 0)", "leave('d')", "leave('e')"]
    # Only a message that is held passes through the mailbox.
    delivery = "manual" if point.startswith("mail.") else "auto"
    for nth in (1, 2, 3, 5):
        space = new_space(f"{nth}.db")
        db = space.connect()
        set_table(db, "ab", "bc", "ca", "cd", "ae", "be")
        # One that went hungry, for the doomed process to find.
        db.rows("SELECT dining_request('a')")
        with contextlib.closing(space.connect()) as gone:
            gone.call("dining_request", "e")
        with pytest.raises(ProcessDied):
            doomed = space.process(fail_at=f"{point}:{nth}")
            for call in calls:
                doomed.call("lock_config", "delivery", delivery)
                doomed.rows(f"SELECT dining_{call}, lock_config('delivery', 'auto')")
        assert {("a", "b"), ("b", "c"), ("c", "a")} <= {fork[:2] for fork in forks(db)}
        assert_all_can_eat(db)


WORKER = """
import fcntl
plates = [open(path, "w") for path in {plates!r}]
while True:
    db.execute("SELECT dining_request('{name}'), dining_wait('{name}')").fetchall()
    for plate in plates:
        fcntl.flock(plate, fcntl.LOCK_EX | fcntl.LOCK_NB)
    for plate in plates:
        fcntl.flock(plate, fcntl.LOCK_UN)
    db.execute("SELECT dining_release('{name}')").fetchall()
"""


@pytest.mark.parametrize("seed", seeds(1))
def test_workers_killed_at_random_never_overlap_or_starve(space, db, tmp_path, seed):
    dice = random.Random(seed)
    edges = ["ab", "bc", "cd", "da", "ac"]
    set_table(db, *edges)

    def start(name):
        worker = space.process()
        plates = [str(tmp_path / edge) for edge in edges if name in edge]
        worker.start_python(WORKER.format(name=name, plates=plates))
        return worker

    def meals():
        return db.column("SELECT meals FROM dining_philosophers")

    workers = {name: start(name) for name in "abcd"}
    for _ in range(scaled(8)):
        name = dice.choice("abcd")
        before = meals()
        wait_until(lambda: any(worker.done() for worker in workers.values())
                   or all(now > then + 3 for now, then in zip(meals(), before)), "all to eat")
        for worker in workers.values():
            assert not worker.done(), worker.finish()
        workers[name].kill()
        workers[name] = start(name)


@pytest.mark.skipif(not BENCH.exists(), reason="built without LOCKGRAPH_BENCH")
def test_the_benchmark_counts_messages_and_finds_no_overlap():
    words = "--json dining --philosophers 6 --rounds 1 --seconds 0.05".split()
    report = json.loads(subprocess.run([*DIE_WITH_PARENT, BENCH, *words], capture_output=True,
                                       check=True, env=environment_without_sanitizer()).stdout)
    for graph, most_neighbours in [("ring", 2), ("complete", 5), ("random", 5)]:
        assert [row["overlaps"] for row in report[graph]] == [0, 0]
        assert report[graph][0]["messages_per_meal"] <= 2 * most_neighbours
    assert report["messages"] == [{
        "philosophers": 6, "first_meal": 10, "repeat_meal": 0, "two_contenders": 2,
        "four_contenders": 6, "all_contenders": 10}]
