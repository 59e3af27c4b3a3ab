"""Switches among transactions, other writers, sleeping senders and killed processes."""

import json
import sqlite3

import pytest
from harness import ProcessDied, raises, scaled, wait_until
from switch_kit import RETRY_MS, channel, commands, let_pass, stored, take

pytest_plugins = ["switch_kit"]

TWO_DEVICES = '{"hall": {"1": 1}, "yard": {"1": 1}}'


def impatient(process):
    process.rows("PRAGMA synchronous = OFF")
    process.rows("PRAGMA busy_timeout = 0")
    return process


def stopped_in(space, point, sql, *parameters):
    process = space.process(stop_at=point)
    process.start(sql, *parameters)
    wait_until(process.is_stopped, f"the process to reach {point}")
    return process


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_three_processes_never_turn_each_others_lamps_off(space, hall, journal):
    panels = scaled(60)
    hall.rows(f"PRAGMA journal_mode = {journal}")
    for panel in range(panels):
        hall.call("switch_add", panel, 3, 0)
    clients = [impatient(process) for process in space.processes(3)]
    for lamp, client in enumerate(clients, 1):
        client.start_python(f"for panel in range({panels}): "
                            f"db.execute('SELECT switch_set(?, {lamp}, 1)', [panel]).fetchall()")
    lamps = [0] * panels
    while lamps != [0b111] * panels:
        command = json.loads(hall.call("switch_next", None, 30_000))
        panel = int(command["device"])
        assert command["mask"] & lamps[panel] == lamps[panel]
        lamps[panel] = command["mask"]
        hall.call("switch_report", panel, command["mask"], command["seq"])
    for client in clients:
        client.finish()
    assert hall.value("PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("scheme", ["edge-chasing", "wait-die", "wound-wait"])
def test_opposite_scenes_are_whole_and_toggles_are_not_lost(space, hall, scheme):
    hall.call("lock_config", "deadlock", scheme)
    hall.call("switch_add", "yard", 1, 0)
    clients = [impatient(process) for process in space.processes(3)]
    clients[0].call("lock_queue_writes")
    for client, scene in zip(clients, [TWO_DEVICES, '{"yard": {"1": 0}, "hall": {"1": 0}}'] * 2):
        client.start_python(
            f"for _ in range(101):\n db.execute('SELECT switch_scene(?)', [{scene!r}]).fetchall()\n"
            " db.execute(\"SELECT switch_toggle('hall', 2)\").fetchall()")

    def finished():
        assert hall.value("SELECT count(DISTINCT is_on) FROM switch_state WHERE channel = 1") == 1
        return all(client.done() for client in clients)

    wait_until(finished)
    for client in clients:
        client.finish()
    assert channel(hall, 2)[0] == 1 and commands(hall)[-1][0] > 303 and hall.stat("deadlocks") == 0


def test_a_set_that_is_rolled_back_leaves_no_command(space, hall):
    other = space.connect()
    hall.executescript("""
        BEGIN; SELECT switch_set('hall', 1, 1); ROLLBACK;
        BEGIN; SELECT switch_set('hall', 2, 1);
        SAVEPOINT s; SELECT switch_scene('{"hall": {"3": 1}}'); ROLLBACK TO s;""")
    assert take(other) is None and commands(other) == []
    hall.commit()
    assert take(other) == (1, 0b010)


def test_a_set_is_part_of_a_statement_that_writes(hall):
    hall.executescript("CREATE TABLE log(mask CHECK (mask < 4)); CREATE TEMP TABLE notes(mask)")
    hall.rows("INSERT INTO log VALUES (switch_set('hall', 1, 1))")
    hall.rows("""INSERT INTO notes VALUES (switch_scene('{"hall": {"2": 1}}'))""")
    with pytest.raises(sqlite3.IntegrityError):
        hall.rows("INSERT INTO log VALUES (switch_set('hall', 3, 1))")
    assert not hall.in_transaction and take(hall) == (2, 0b011)


@pytest.mark.parametrize("begin", ["", "BEGIN"])
def test_a_scene_whose_second_write_fails_is_undone(hall, begin):
    hall.call("switch_add", "yard", 1, 0)
    hall.rows("CREATE TRIGGER jam BEFORE UPDATE ON lockgraph_switch_devices "
              "WHEN old.name = 'yard' BEGIN SELECT raise(ABORT, 'jammed'); END")
    before = stored(hall)
    hall.rows(begin)
    with raises("io", "jammed"):
        hall.call("switch_scene", TWO_DEVICES)
    assert stored(hall) == before and hall.in_transaction == bool(begin)


def test_the_wait_for_a_turn_shows_in_lock_waits(space, hall):
    first = stopped_in(space, "switch_written", "SELECT switch_set('hall', 1, 1)")
    second = impatient(space.process())
    second.start("SELECT switch_set('hall', 2, 1)")
    hall.wait_for_waiters(1)
    assert hall.column("SELECT name FROM lock_waits") == [f"sqlite:write:{space.path.as_posix()}"]
    hall.call("lock_config", "timeout_ms", 0)
    with raises("timeout", "sqlite:write:"):
        hall.call("switch_set", "hall", 3, 1)
    first.resume()
    assert (first.result(), second.result()) == (0b01, 0b11)


@pytest.mark.parametrize("journal, obstacle", [
    ("WAL", "BEGIN IMMEDIATE"), ("DELETE", "BEGIN EXCLUSIVE"),
    ("DELETE", "BEGIN; SELECT * FROM lockgraph_switch_devices")])
def test_a_set_waits_for_a_connection_that_takes_no_turns(space, hall, journal, obstacle):
    hall.rows(f"PRAGMA journal_mode = {journal}")
    outsider = space.connect(extension=None)
    client = impatient(space.process(stop_at="switch_busy"))
    impatient(hall).call("lock_config", "timeout_ms", 1)
    outsider.executescript(obstacle)
    with raises("timeout", "locked"):
        hall.call("switch_set", "hall", 2, 1)
    assert not hall.in_transaction
    client.start("SELECT switch_set('hall', 1, 1)")
    wait_until(client.is_stopped)
    outsider.commit()
    client.resume()
    assert client.result() == 0b1


def test_a_transaction_that_has_set_is_in_the_wait_for_graph(space, hall):
    client = space.process()
    client.call("lock_acquire", "rules")
    hall.rows("BEGIN")
    hall.call("switch_set", "hall", 1, 1)
    client.start("SELECT switch_set('hall', 2, 1)")
    hall.wait_for_waiters(1)
    with raises("deadlock", "sqlite:write:"):
        hall.call("lock_acquire", "rules")
    hall.rollback()
    assert client.result() == 0b10


def test_a_stale_reader_is_told_what_to_do(space, hall):
    hall.rows("BEGIN")
    commands(hall)
    space.connect().call("switch_set", "hall", 1, 1)
    with raises("timeout", "BEGIN IMMEDIATE"):
        hall.call("switch_set", "hall", 2, 1)
    hall.commit()
    assert hall.column("SELECT switch_set(device, channel, 1) FROM switch_state")[-1] == 255


def test_a_set_locks_no_attached_database(space, new_space, hall):
    other = new_space("other.db")
    hall.rows("ATTACH ? AS other", str(other.path))
    other.connect().rows("BEGIN IMMEDIATE")
    hall.call("lock_config", "timeout_ms", 0)
    assert impatient(hall).call("switch_set", "hall", 1, 1) == 1


@pytest.mark.parametrize("point, sql", [("switch_busy", "SELECT switch_set('hall', 1, 1)"),
                                        ("switch_written", "SELECT switch_set('hall', 1, 1)"),
                                        ("switch_nap", "SELECT switch_next(NULL, -1)")])
def test_an_interrupt_ends_a_call_and_its_transaction(space, hall, point, sql):
    client = impatient(space.process(stop_at=point))
    if point == "switch_busy":
        hall.rows("BEGIN IMMEDIATE")
    # The process stops at the point, and interrupts itself in the handler of the signal to go on.
    client.python("import ctypes, signal\n"
                  "handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _: db.interrupt())\n"
                  "ctypes.CDLL(None).signal(signal.SIGCONT, handler)")
    client.start(sql)
    wait_until(client.is_stopped)
    client.resume()
    with raises("interrupted"):
        client.finish()
    assert not client.python("result = db.in_transaction") and commands(hall) == []


@pytest.mark.parametrize("point, masks", [("switch_saved", [0, 0]), ("switch_saved:2", [0, 0]),
                                          ("switch_committed", [1, 1])])
def test_a_client_killed_in_a_scene_leaves_all_or_nothing(space, hall, point, masks):
    hall.call("switch_add", "yard", 1, 0)
    with pytest.raises(ProcessDied):
        space.process(fail_at=point).rows("SELECT switch_scene(?)", TWO_DEVICES)
    assert hall.call("switch_set", "hall", 2, 1) == masks[0] | 0b10
    space.close()
    assert space.connect().column("SELECT is_on FROM switch_state WHERE channel = 1") == masks


def test_a_killed_senders_command_goes_to_another(space, hall):
    hall.call("switch_set", "hall", 1, 1)
    with pytest.raises(ProcessDied):
        space.process(fail_at="switch_committed").rows("SELECT switch_next()")
    assert take(hall) is None
    let_pass(hall, RETRY_MS)
    assert take(hall) == (1, 1)


@pytest.mark.parametrize("how", ["autocommit", "transaction", "killed before it rings"])
def test_a_sleeping_sender_gets_a_new_command(space, hall, how):
    sender = stopped_in(space, "switch_nap", "SELECT switch_next(NULL, -1)")
    sender.resume()
    if how == "killed before it rings":
        with pytest.raises(ProcessDied):
            space.process(fail_at="switch_committed").rows("SELECT switch_set('hall', 1, 1)")
    else:
        hall.rows("BEGIN" if how == "transaction" else "")
        hall.call("switch_set", "hall", 1, 1)
        assert how == "autocommit" or not sender.done(0.02)
        hall.commit()
    assert json.loads(sender.result()) == {"device": "hall", "seq": 1, "mask": 1, "changed": 1}


def test_a_sender_sleeps_until_a_retry_is_due_or_its_time_is_up(hall):
    assert take(hall, None, 5) is None
    hall.call("switch_config", "hall", "retry_ms", 20)
    hall.call("switch_set", "hall", 1, 1)
    assert take(hall) == take(hall, "hall", -1) == (1, 1)
    hall.rows("BEGIN")
    with raises("invalid", "timeout_ms", "in a transaction"):
        take(hall, None, 5)


def test_a_read_only_connection_can_look(hall):
    hall.rows("PRAGMA query_only = ON")
    assert channel(hall, 1) == (0, 0, "confirmed")
    with raises("io", "readonly"):
        hall.call("switch_set", "hall", 1, 1)
    assert not hall.in_transaction


def test_a_connection_that_used_switches_closes(space):
    assert space.shell("PRAGMA journal_mode = WAL; SELECT switch_add('a', 1, 0);") == "wal\n1\n"
    assert not space.path.with_name("test.db-wal").exists()


def test_a_set_writes_one_page_however_many_devices_there_are(space, hall):
    hall.rows("PRAGMA wal_autocheckpoint = 0")
    hall.rows("BEGIN")
    for device in range(5000):
        hall.call("switch_add", device, 8, 0)
    hall.commit()
    for _ in range(20):
        hall.call("switch_toggle", 2500, 1)
    hall.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    for _ in range(100):
        hall.call("switch_toggle", 2500, 1)
    [(_, pages, _)] = hall.rows("PRAGMA wal_checkpoint")
    assert 100 <= pages < 120
