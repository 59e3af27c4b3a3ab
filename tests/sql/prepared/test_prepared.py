"""Prepared and in-doubt transactions, where nothing dies inside a call."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE_S, connect, raises


def prepare(db, txn="T", names="a", mode="X", note="redo 7", ttl_ms=None):
    db.call("lock_begin", txn, 0, ttl_ms)
    for name in names:
        assert db.call("lock_request", txn, name, mode) == "granted"
    assert db.call("lock_prepare", txn, note) == 1


def state(db, txn="T"):
    return db.value("SELECT max(state) FROM lock_transactions WHERE txn = ?", txn)


def durable_path(space):
    return Path(f"{space.path}-locks-durable")


def in_durable(space, script):
    with contextlib.closing(connect(durable_path(space), extension=None)) as durable:
        durable.executescript(script)


def refused(txn="T"):
    return raises("in_doubt", "'redo 7'", f"lock_commit('{txn}')", f"lock_rollback('{txn}')")


@pytest.mark.parametrize("ending", ["abandon", "close", "kill"])
def test_without_its_connection_it_is_in_doubt(space, db, ending):
    owner = space.process()
    prepare(owner, mode="S")
    assert state(db) == "prepared" and db.call("lock_try", "a") == 0
    {"abandon": lambda: db.call("lock_abandon", "T"), "close": owner.exit,
     "kill": owner.kill}[ending]()

    db.call("lock_begin", "N")
    for call in [("lock_acquire", "a"), ("lock_try", "a"), ("lock_request", "N", "a")]:
        with refused():
            db.call(*call)
    assert state(db) == "in-doubt" and db.call("lock_abandon", "T") == 1
    assert db.call("lock_try", "b") > 0 and db.call("lock_try", "a", 0, "S") > 0
    assert db.call("lock_wait", "N") == "granted"
    db.call("lock_rollback", "T")
    assert db.call("lock_try", "a") > 0 and state(db) is None


@pytest.mark.parametrize("queued", [False, True])
def test_a_dead_coordinator_is_found_behind_a_live_holder(space, db, queued):
    owner, waiter = space.processes(2)
    db.call("lock_acquire", "a", 0, "S")
    prepare(owner, mode="S")
    if not queued:
        owner.kill()
    waiter.start("SELECT lock_acquire('a')")
    if queued:
        db.wait_for_waiters(1)
        owner.kill()
    with refused():
        waiter.result()


def test_queued_requests_fail_and_those_behind_them_are_granted(space, db):
    writer, reader = space.processes(2)
    prepare(db, mode="S")
    writer.call("lock_acquire", "kept")
    writer.start("SELECT lock_acquire('a')")
    db.wait_for_waiters(1)
    db.call("lock_begin", "N")
    assert db.call("lock_request", "N", "a") == "waiting"
    reader.start("SELECT lock_acquire('a', -1, 'S')")
    db.wait_for_waiters(3)
    db.call("lock_abandon", "T")
    with refused():
        writer.result()
    assert reader.result() > 0 and writer.call("lock_release", "kept") == 1
    db.wait_for_waiters(0)


def test_a_refused_request_is_never_taken_for_a_grant(db):
    prepare(db, names="ab")
    db.call("lock_begin", "N")
    assert [db.call("lock_request", "N", name) for name in "abc"] == ["waiting"] * 2 + ["granted"]
    db.call("lock_abandon", "T")
    db.call("lock_commit", "T")
    assert db.rows("SELECT state, reason, locks FROM lock_transactions WHERE txn = 'N'") == [
        ("waiting", "in_doubt", 1)]
    assert db.call("lock_request", "N", "a", "S") == "granted"
    for call in ["lock_wait", "lock_wait", "lock_prepare"]:
        with raises("in_doubt", "'a' was not granted in mode X", "lock_request()"):
            db.call(call, "N")
    assert db.call("lock_request", "N", "a") == "granted"
    with raises("in_doubt", "'b'"):
        db.call("lock_wait", "N")
    assert db.call("lock_withdraw", "N", "b") == 1
    assert db.call("lock_wait", "N") == "granted" and state(db, "N") == "active"


def test_a_named_waiter_notices_the_death_behind_its_later_wait(space, db):
    owner, waiter = space.processes(2)
    prepare(owner)
    db.call("lock_acquire", "first")
    waiter.rows("SELECT lock_begin('N'), lock_request('N', 'first'), lock_request('N', 'a')")
    waiter.start("SELECT lock_wait('N')")
    owner.kill()
    with refused():
        waiter.result()
    assert waiter.call("lock_restart", "N") == 1 and waiter.call("lock_wait", "N") == "granted"


def test_a_job_queue_and_an_sql_transaction_go_on(db):
    prepare(db)
    db.call("lock_abandon", "T")
    assert db.value("SELECT lock_claim(column1) FROM (VALUES ('a'), ('b'))") == "b"
    db.execute("BEGIN")
    token = db.call("lock_acquire_xact", "c")
    with refused():
        db.call("lock_acquire_xact", "a")
    assert db.call("lock_check", "c", token) == 1
    db.execute("COMMIT")


def test_it_can_only_commit_or_roll_back(db):
    prepare(db)
    for call, *more in [("lock_request", "b"), ("lock_withdraw", "a"), ("lock_restart",),
                        ("lock_kill",), ("lock_prepare",), ("lock_begin",)]:
        with raises("invalid", "'T'", "is prepared", "lock_commit()"):
            db.call(call, "T", *more)
    assert db.rows("SELECT txn, name FROM lock_table") == [("T", "a")]


def test_a_refused_prepare_changes_nothing(space, db):
    db.call("lock_add_site", "far")
    db.rows("SELECT lock_acquire('a'), lock_begin('T'), lock_request('T', 'a'), "
            "lock_request('T', 'b', 'X', 'far')")
    with raises("invalid", "waits for 'a'"):
        db.call("lock_prepare", "T")
    db.rows("SELECT lock_release('a'), lock_stop_site('far')")
    with raises("site_down", "'far'"):
        db.call("lock_prepare", "T")
    with raises("limit", "note", "1048576"):
        db.call("lock_prepare", "T", "n" * (2**20 + 1))
    with raises("invalid", "not prepared"):
        db.call("lock_abandon", "T")
    with raises("invalid", "connection's own"):
        db.call("lock_prepare", db.call("lock_self"))
    assert state(db) == "active" and db.call("lock_kill", "T") == 2
    with raises("killed"):
        db.call("lock_prepare", "T")
    space.close()
    assert state(space.connect()) is None


@pytest.mark.parametrize("first, word", [("commit", "committed"), ("rollback", "rolled back")])
def test_the_first_outcome_is_final_and_reaches_a_stopped_site(space, db, first, word):
    db.rows("SELECT lock_add_site('far'), lock_begin('T'), lock_request('T', 'a', 'X', 'far'), "
            "lock_prepare('T'), lock_begin('N'), lock_request('N', 'a', 'X', 'far')")
    with raises("invalid", "T holds 'a'"):
        db.call("lock_remove_site", "far")
    db.call("lock_stop_site", "far")
    space.connect().call(f"lock_{first}", "T")
    assert db.call("lock_wait", "N", 0) == "waiting"
    db.call("lock_start_site", "far")
    assert db.call("lock_wait", "N", 0) == "granted"
    space.close()
    for second in ["lock_commit", "lock_rollback"]:
        with raises("invalid", f"already {word}"):
            space.connect().call(second, "T")


@pytest.mark.parametrize("method, older, younger", [
    ("wound-wait", "waiting", "waiting"), ("wait-die", "waiting", "aborted")])
def test_prevention_spares_it(db, method, older, younger):
    db.call("lock_config", "deadlock", method)
    db.call("lock_begin", "old")
    prepare(db, names="ab")
    db.call("lock_begin", "young")
    assert db.call("lock_request", "old", "a") == older
    assert db.call("lock_request", "young", "b") == younger
    assert state(db) == "prepared" and "T" not in db.column("SELECT victim FROM lock_deadlocks")
    db.rows("SELECT lock_abandon('T'), lock_restart('young')")
    with refused():
        db.call("lock_request", "young", "b")


@pytest.mark.parametrize("method, word", [("wound-wait", "wounded"), ("edge-chasing", "deadlock")])
def test_a_cycle_through_a_joined_connection_costs_only_that_connection(db, method, word):
    db.call("lock_config", "deadlock", method)
    db.rows("SELECT lock_begin('old'), lock_request('old', 'b')")
    prepare(db)
    db.rows("SELECT lock_join('T'), lock_request('old', 'a')")
    with raises(word):
        db.call("lock_acquire", "b", PATIENCE_S * 1000)
    assert state(db) == "prepared"


def test_a_lease_stands_in_for_its_connection(space):
    db = space.connect()
    prepare(db, "long", "b", ttl_ms=600_000)
    prepare(db, ttl_ms=1000)
    token = db.value("SELECT token FROM lock_table WHERE name = 'a'")
    space.close()
    db = space.connect()
    assert state(db, "long") == "prepared" and db.call("lock_renew", "long") == 1
    with refused():
        db.call("lock_acquire", "a")
    with refused():
        db.call("lock_renew", "T")
    assert db.call("lock_check", "a", token) == 1 and db.stat("leases_lost") == 0
    space.close()
    space.side_file.unlink()
    db = space.connect()
    assert state(db, "long") == state(db) == "in-doubt"


@pytest.mark.parametrize("note", [None, "it's \x1b[31mred", b"\0\xff", "n" * 2**20],
                         ids=["none", "text", "blob", "largest"])
def test_everything_comes_back_after_a_reboot(space, db, note):
    db.rows("SELECT lock_add_site('far'), lock_begin('first'), lock_begin('o''clock', 5), "
            "lock_restart('o''clock'), lock_work('o''clock', 9)")
    for lock in [("a", "S", "far"), ("a", "X"), ("a", "X"), ("a", "IS"), (b"\0\xfe",), (7,)]:
        db.call("lock_request", "o'clock", *lock)
    db.call("lock_prepare", "o'clock", note)
    prepare(db, "empty", "")
    db.rows("SELECT lock_abandon('o''clock'), lock_abandon('empty'), lock_rollback('first'), "
            "lock_stop_site('far')")
    queries = ["SELECT * FROM lock_table",
               "SELECT _rowid_, * FROM lock_transactions WHERE state = 'in-doubt'"]
    before = [db.rows(query) for query in queries]
    for _ in range(2):
        space.close()
        space.side_file.unlink()
        db = space.connect()
        assert [db.rows(query) for query in queries] == before

    assert db.value("SELECT note FROM lock_transactions WHERE txn = ?", "o'clock") == note
    token = db.value("SELECT token FROM lock_table WHERE name = '7'")
    assert db.call("lock_check", 7, token) == 1
    db.call("lock_begin", "later")
    assert db.column("SELECT txn FROM lock_transactions WHERE timestamp ORDER BY timestamp") == [
        "o'clock", "empty", "later"]
    with raises("in_doubt", "lock_commit('o''clock')") as caught:
        db.call("lock_try", 7)
    assert str(caught.value).isprintable() and len(str(caught.value)) < 500
    db.call("lock_commit", "o'clock")
    assert db.call("lock_try", 7) > token


def test_ten_thousand_locks_come_back_whatever_max_mb_says(space, db):
    prepare(db, names=[f"{index:0200}" for index in range(10_000)])
    db.call("lock_config", "max_mb", 1)
    space.close()
    db = space.connect()
    assert db.value("SELECT locks FROM lock_transactions WHERE txn = 'T'") == 10_000
    db.call("lock_rollback", "T")
    assert db.stat("names") == 0


def test_notes_and_refusals_leak_no_memory(db):
    used = []
    for _ in range(6):
        prepare(db, names="abcdefghij", note="n" * 50_000)
        db.call("lock_begin", "N")
        for name in "abcdefghij":
            db.call("lock_request", "N", name)
        db.rows("SELECT lock_abandon('T'), lock_commit('T'), lock_rollback('N')")
        used.append(db.stat("bytes_used"))
    assert used[-1] == used[1]


def test_it_works_in_memory():
    with contextlib.closing(connect(":memory:")) as db:
        prepare(db)
        db.call("lock_abandon", "T")
        with refused():
            db.call("lock_try", "a")
        assert db.call("lock_commit", "T") == 1 and db.call("lock_try", "a") > 0


def test_a_full_disk_loses_nothing(space, db):
    def limit_files(size):
        owner.python(f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, -1))")

    owner = space.process()
    owner.rows("SELECT lock_begin('T'), lock_request('T', 'a'), lock_work('T')")
    limit_files(1000)
    for attempt, expected in [("lock_prepare", "active"), ("lock_commit", "prepared")]:
        with raises("io", "-locks-durable"):
            owner.call(attempt, "T")
        assert state(db) == expected and db.call("lock_try", "a") == 0
        db.call(attempt, "T")
    assert db.call("lock_try", "a") > 0


def overwrite(offset, data):
    def damage(space):
        with durable_path(space).open("r+b") as file:
            file.seek(offset)
            file.write(data)
    return damage


def truncate(size):
    return lambda space: durable_path(space).write_bytes(durable_path(space).read_bytes()[:size])


DAMAGE = {
    "emptied": (truncate(0), "is damaged: it is empty"),
    "cut short": (truncate(8192), "malformed"),
    "no header": (overwrite(0, b"\0" * 100), "not a database"),
    "zeroed pages": (overwrite(4096, b"\0" * 20_000), ""),
    "newer": ("PRAGMA user_version = 2", "newer lockgraph"),
    "foreign": ("PRAGMA application_id = 1", "not a lockgraph file"),
    "no table": ("DROP TABLE prepared", "no such table"),
    "no transaction": ("DELETE FROM prepared WHERE name = 'T'", "of no transaction"),
    "lost lock": ("DELETE FROM prepared_holds WHERE name = 'b'", "wrong number of locks"),
    "conflict": ("UPDATE prepared_holds SET name = 'a' WHERE name = 'c'", "conflicts"),
    "mode": ("UPDATE prepared_holds SET mode = 'Y'", "bad name, mode or count"),
    "site": ("UPDATE prepared_holds SET site = 9", "at no site"),
    "ceiling": ("DELETE FROM settings", "never given"),
    "name": ("UPDATE prepared SET name = 'conn:1' WHERE name = 'T'", "cannot have"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_durable_file_is_never_taken_as_empty(space, db, kind):
    prepare(db, names="ab")
    prepare(db, "U", "c")
    space.close()
    sound = durable_path(space).read_bytes()
    damage, fragment = DAMAGE[kind]
    damage(space) if callable(damage) else in_durable(space, damage)
    damaged = durable_path(space).read_bytes()

    db = space.connect()
    for _ in range(2):
        with raises("io", "-locks-durable", fragment):
            db.call("lock_try", "a")
    assert durable_path(space).read_bytes() == damaged
    durable_path(space).write_bytes(sound)
    with refused():
        db.call("lock_try", "a")


def test_only_the_latest_outcomes_are_kept(space, db):
    prepare(db)
    in_durable(space, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000) "
                      "INSERT INTO resolved SELECT i, i, 'old' || i, 'commit', 0 FROM n")
    db.call("lock_commit", "T")
    with raises("invalid", "already committed"):
        db.call("lock_rollback", "old2")
    with raises("invalid", "lock_begin() starts one"):
        db.call("lock_rollback", "old1")


@pytest.mark.skipif(not (BUILD / "bin" / "lockgraph-bench").exists(), reason="no benchmark built")
def test_the_benchmark_restores_each_size():
    words = "--json restore --locks 10,100 --transactions 3 --rounds 2".split()
    output = subprocess.check_output([BUILD / "bin" / "lockgraph-bench", *words])
    rows = json.loads(output)["restore"]
    assert [row["locks"] for row in rows] == [0, 10, 100]
    assert all(row["open_ms"] > 0 for row in rows)
