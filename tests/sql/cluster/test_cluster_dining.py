"""Philosophers on different hosts, through real agents."""

import json
import random
import signal

import pytest
from cluster_kit import SHORT_LEASE_MS
from harness import ProcessDied, raises, scaled, seeds, wait_until


def seat_pair(a, b):
    """p sits on a and q on b, and p has eaten last."""
    a.db.call("dining_seat", "p", a.site)
    b.db.call("dining_seat", "q")
    assert a.db.call("dining_conflict", "p", "q") == 1
    eat(a.db, "p")


def begin_meal(db, name):
    db.call("dining_request", name)
    assert db.call("dining_wait", name, 20_000) == "eating"


def eat(db, name):
    begin_meal(db, name)
    db.call("dining_release", name)


def forks(host):
    return host.db.rows("SELECT * FROM dining_forks ORDER BY a, b")


def state(host, name):
    return host.db.value("SELECT state FROM dining_philosophers WHERE philosopher = ?", name)


def wait_for_request(host):
    wait_until(lambda: any(fork[4] for fork in forks(host)), "a request to arrive")


def assert_take_turns(a, b):
    """With a doubled fork both would eat, and with a lost one neither."""
    for eater, name, other, other_name in [(a, "p", b, "q"), (b, "q", a, "p")]:
        begin_meal(eater.db, name)
        assert other.db.call("dining_request", other_name) == "hungry"
        wait_for_request(eater)
        assert other.db.call("dining_wait", other_name, 0) == "hungry"
        eater.db.call("dining_release", name)
        eat(other.db, other_name)


def test_one_fork_goes_between_two_hosts(cluster):
    a, b = cluster.start()
    seat_pair(a, b)
    assert a.db.call("dining_conflict", "q@b", "p@a") == b.db.call("dining_conflict", "q", "p") == 0
    assert forks(a) == [("p", "q@b", "p", 1, 0)]
    assert forks(b) == [("p@a", "q", "p@a", None, None)]
    for column in ["a", "holder"]:
        assert b.db.column(f"SELECT b FROM dining_forks WHERE {column} = 'p@a'") == ["q"]
    assert '"q@b" -> "p" [label="dirty, with p"]' in a.db.call("dining_dot")
    assert '"p@a" -> "q" [label="with p@a", dir=none' in b.db.call("dining_dot")

    def messages_for_meal():
        before = a.db.stat("messages") + b.db.stat("messages")
        eat(b.db, "q")
        return a.db.stat("messages") + b.db.stat("messages") - before
    assert [messages_for_meal() for _ in range(3)] == [2, 0, 0]
    assert_take_turns(a, b)

    b.db.call("lock_config", "delivery", "manual")
    assert b.db.call("dining_request", "q") == "hungry"
    [(kind, source, body)] = wait_until(
        lambda: b.db.rows("SELECT kind, source, body FROM lock_messages WHERE state = 'pending'"))
    assert (kind, source, json.loads(body)["sender"]) == ("fork", "A", "p")
    b.db.call("lock_deliver")
    assert state(b, "q") == "eating"

    assert a.db.call("dining_request", "p") == "hungry"
    b.db.call("dining_leave", "q")
    assert (forks(a), forks(b), state(a, "p")) == ([], [], "eating")


def test_names_are_found_or_refused(cluster):
    a, b, c = cluster.start("abc")
    long_name = "n" * 128
    for host, name in [(a, "p"), (b, "q"), (c, "q"), (c, "r"), (b, "p"), (b, long_name)]:
        host.db.call("dining_seat", name)
    for call, fragments in [
            ("dining_conflict('p', 'q')", ["'q@b'", "'q@c'"]),
            ("dining_conflict('p', 'x')", ["no philosopher 'x' on any host"]),
            ("dining_conflict('p', 'r@b')", ["no philosopher 'r@b'"]),
            ("dining_conflict('p', 'r@a')", ["no philosopher 'r@a'"]),
            ("dining_conflict('p', 'p@a')", ["itself"]),
            ("dining_conflict('q@b', 'r')", ["neither", "on the host of one"]),
            ("dining_seat('s', 'B')", ["host 'b'", "seat 's' there"])]:
        with raises("invalid", *fragments):
            a.db.value(f"SELECT {call}")
    assert forks(a) == []
    for name in ["q@c", "r", "p@b", long_name + "@b"]:
        assert a.db.call("dining_conflict", "p", name) == 1
    assert [fork[:2] for fork in forks(c)] == [("p@a", "q"), ("p@a", "r")]
    with raises("invalid", "sits on host 'c'"):
        a.db.call("dining_request", "r")
    a.db.call("dining_leave", "r@c")
    assert [fork[:2] for fork in forks(c)] == [("p@a", "q")]
    eat(a.db, "p")

    # A neighbour that is eating finishes its meal, and then takes its turn.
    begin_meal(c.db, "r")
    a.db.call("dining_conflict", "p", "r")
    assert ("p", "r@c", None, None, None) in forks(a)
    assert a.db.call("dining_request", "p") == "hungry"
    assert a.db.call("dining_wait", "p", 50) == "hungry"
    c.db.call("dining_release", "r")
    eat(a.db, "p")

    c.agent.terminate()
    a.wait_to_see(c, "down")
    with raises("site_down", "host 'c'", "if you mean 'q@b'"):
        a.db.call("dining_conflict", "p", "q")


def test_a_dead_process_blocks_nobody_on_another_host(cluster):
    a, b = cluster.start()
    seat_pair(a, b)
    b.db.call("dining_seat", "r")
    b.db.call("dining_conflict", "q", "r")
    eater, hungry = b.space.processes(2)
    begin_meal(eater, "r")
    for dying in [hungry, eater]:
        # First q dies with p's fork clean. Then it is alive, behind r, which dies eating.
        (hungry if dying is hungry else b.db).call("dining_request", "q")
        wait_until(lambda: ("p@a", "q", "q", 0, 0) in forks(b), "q to have p's fork")
        assert a.db.call("dining_request", "p") == "hungry"
        wait_until(lambda: ("p@a", "q", "q", 0, 1) in forks(b), "p's request")
        dying.kill()
        if dying is eater:
            eat(b.db, "q")
        eat(a.db, "p")

    for point in ["dining.remote_changed", "dining.remote_stepped", "dining.update_begun"]:
        with pytest.raises(ProcessDied):
            b.space.process(fail_at=point).call("dining_request", "q")
        eat(b.db, "q")
        assert_take_turns(a, b)
    begin_meal(b.db, "q")
    a.db.call("dining_request", "p")
    with pytest.raises(ProcessDied):
        b.space.process(fail_at="dining.remote_cut").call("dining_leave", "q")
    assert a.db.call("dining_wait", "p", 20_000) == "eating"


def test_a_broken_channel_loses_and_doubles_no_fork(cluster):
    a, b = cluster.start(lease_ms=SHORT_LEASE_MS)
    seat_pair(a, b)
    a.db.call("dining_seat", "r")
    a.db.call("dining_conflict", "p", "r")

    # p waits for q with r's fork clean, and must not keep r waiting for ever.
    begin_meal(b.db, "q")
    eat(a.db, "r")
    assert a.db.call("dining_request", "p") == a.db.call("dining_request", "r") == "hungry"
    wait_for_request(b)
    b.agent.signal(signal.SIGSTOP)
    b.db.call("dining_release", "q")
    assert a.db.call("dining_wait", "r", 20_000) == "eating"
    a.db.call("dining_release", "r")
    for function in ["dining_wait", "dining_request"]:
        with raises("site_down", "host 'b' cannot be reached", "dining_leave('q@b')"):
            a.db.call(function, "p")
    b.wait_to_see(a, "down")
    b.agent.signal(signal.SIGCONT)
    cluster.wait_until_joined()
    with raises("site_down", "dining_request() again"):
        a.db.call("dining_wait", "p")
    assert_take_turns(a, b)

    # The fork has left p, and is lost with the agent that should have taken it in.
    begin_meal(a.db, "p")
    b.db.call("dining_request", "q")
    wait_for_request(a)
    b.agent.kill()
    a.db.call("dining_release", "p")
    with raises("site_down", "`lockgraph serve` is not running"):
        b.db.call("dining_wait", "q", 20_000)
    b.agent.start()
    cluster.wait_until_joined()
    assert_take_turns(a, b)


def test_a_hungry_one_outlasts_the_server(cluster):
    a, b = cluster.start()
    seat_pair(a, b)
    cluster.server.kill()
    assert b.db.call("dining_request", "q") == "hungry"
    cluster.server.start()
    eat(b.db, "q")
    assert_take_turns(a, b)


def test_a_new_channel_makes_up_for_a_lost_fork_and_a_lost_goodbye(cluster):
    a, b = cluster.start()
    seat_pair(a, b)
    b.db.call("dining_seat", "r")
    b.db.call("dining_conflict", "r", "p")
    begin_meal(a.db, "p")
    b.db.call("dining_request", "q")
    wait_for_request(a)
    b.agent.kill()
    a.db.call("dining_release", "p")
    a.agent.kill()
    a.db.call("dining_leave", "r@b")
    for host in (a, b):
        host.agent.start()
        host.agent.wait_for("serving as host")
    cluster.wait_until_joined()
    wait_until(lambda: len(forks(b)) == 1, "the goodbye")
    eat(b.db, "r")
    eat(b.db, "q")
    assert_take_turns(a, b)


@pytest.mark.parametrize("cure", ["conflict here", "conflict there", "leave"])
def test_a_host_that_forgot_its_seats_stops_its_neighbours(cluster, cure):
    a, b = cluster.start()
    seat_pair(a, b)
    begin_meal(a.db, "p")
    b.reboot()
    b.db.call("dining_seat", "q")
    b.agent.start()
    wait_until(lambda: forks(a) == [("p", "q@b", None, None, None)], "the fork to be lost")
    cluster.wait_until_joined()
    if cure == "conflict there":
        assert b.db.call("dining_conflict", "q", "p") == 1
        assert b.db.call("dining_request", "q") == b.db.call("dining_wait", "q", 50) == "hungry"
        a.db.call("dining_release", "p")
        eat(b.db, "q")
        return assert_take_turns(a, b)
    a.db.call("dining_release", "p")
    with raises("site_down", "has forgotten", "dining_conflict()"):
        a.db.call("dining_request", "p")
    if cure == "leave":
        a.db.call("dining_leave", "q@b")
        assert (forks(a), a.db.call("dining_request", "p")) == ([], "eating")
    else:
        assert a.db.call("dining_conflict", "p", "q") == 1
        assert_take_turns(a, b)


def test_a_full_table_refuses_a_fork_and_passes_the_others(cluster):
    a, b = cluster.start()
    seat_pair(a, b)
    b.db.call("lock_config", "max_mb", 1)
    with raises("limit"):
        for number in range(100_000):
            b.db.call("dining_seat", f"filler {number}")
    with raises("limit", "host 'b' has no room"):
        for number in range(1000):
            a.db.call("dining_seat", f"guest {number}")
            a.db.call("dining_conflict", f"guest {number}", "filler 0")
    assert len(forks(a)) == len(forks(b))
    assert_take_turns(a, b)


DINE = """
import os, sqlite3, time
meals = 0
while meals < {meals}:
    try:
        db.execute("SELECT dining_request(?1), dining_wait(?1, -1)", [{name!r}]).fetchall()
    except sqlite3.Error as error:
        assert "site_down" in str(error), error
        time.sleep(0.01)
        continue
    for plate in {plates!r}:
        os.mkdir(plate)
    for plate in {plates!r}:
        os.rmdir(plate)
    db.execute("SELECT dining_release(?)", [{name!r}]).fetchall()
    meals += 1
result = meals
"""


@pytest.mark.parametrize("seed", seeds(1))
def test_workers_on_three_hosts_never_overlap_or_starve(cluster, tmp_path, seed):
    rng = random.Random(seed)
    hosts = cluster.start("abc")
    seats = {f"w{number}": hosts[number % 3] for number in range(6)}
    edges = rng.sample([(x, y) for x in seats for y in seats if x < y], 11)
    for name, host in seats.items():
        host.db.call("dining_seat", name)
    for x, y in edges:
        seats[x].db.call("dining_conflict", x, y)
    meals = scaled(150)
    workers = {name: host.space.process() for name, host in seats.items()}
    for name, worker in workers.items():
        plates = [str(tmp_path / "".join(edge)) for edge in edges if name in edge]
        worker.start_python(DINE.format(name=name, meals=meals, plates=plates))
    victim = rng.choice(hosts)
    wait_until(lambda: victim.db.value("SELECT max(meals) FROM dining_philosophers") >= 10)
    victim.agent.kill()
    victim.agent.start()
    assert [worker.result() for worker in workers.values()] == [meals] * len(workers)
