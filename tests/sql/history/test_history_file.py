"""The history's bounds, and what becomes of it in a storm, on a full disk and after damage."""

import os
import random
import struct

import pytest

from harness import connect, in_namespaces, raises, seeds
from history_kit import deadlock, events, history_file

DEADLOCKS = """
for _ in range({}):
    db.execute('''SELECT lock_begin(?1), lock_begin(?2), lock_request(?1, ?1), lock_request(?2, ?2),
        lock_request(?1, ?2), lock_request(?2, ?1), lock_commit(?1), lock_rollback(?2)''',
        ["a{}", "b{}"]).fetchall()
"""


@pytest.fixture
def db(db):
    db.call("lock_config", "long_wait_ms", -1)
    return db


def deadlocks(count, tag=""):
    return DEADLOCKS.format(count, tag, tag)


def ids(db):
    return db.column("SELECT id FROM lock_history")


def test_a_quiet_space_has_no_file_and_a_new_one_is_like_the_database(space):
    space.path.chmod(0o660)
    db = space.connect()
    assert (ids(db), history_file(space).exists()) == ([], False)
    deadlock(db)
    assert history_file(space).stat().st_mode & 0o777 == 0o660


def test_the_settings_last_and_bad_values_are_refused(space):
    db = space.connect()
    read = "SELECT lock_config('long_wait_ms'), lock_config('history_rows')"
    assert db.rows(read) == [(1000, 10000)]
    db.rows("SELECT lock_config(' Long-Wait-MS', ' 2.5 '), lock_config('history_rows', '7')")
    for key, value in [("long_wait_ms", "soon"), ("history_rows", -1), ("history_rows", 1.5),
                       ("history_rows", 100_001)]:
        with raises("invalid", key):
            db.call("lock_config", key, value)
    space.close()
    space.side_file.unlink()
    db = space.connect()
    assert db.rows(read) == [(3, 7)]
    assert db.call("lock_config", "long_wait_ms", -5) == -1
    assert db.call("lock_config", "history_rows", None) == 10000


@pytest.mark.parametrize("reboot", [False, True])
def test_the_newest_rows_stay_through_restarts_and_laps_of_the_file(space, db, reboot):
    db.call("lock_config", "history_rows", 50)
    for lap in range(1, 5):
        for _ in range(300):
            deadlock(db)
        space.close()
        if reboot:
            space.side_file.unlink()
        db = space.connect()
        deadlock(db)
        assert ids(db) == list(range(301 * lap - 49, 301 * lap + 1))
    assert history_file(space).stat().st_size <= (50 + 128) * 1024


def test_with_no_rows_the_file_is_emptied_and_nothing_counts_as_dropped(space, db):
    deadlock(db)
    db.call("lock_config", "history_rows", 0)
    deadlock(db)
    assert (ids(db), history_file(space).stat().st_size, db.stat("history_dropped")) == ([], 0, 0)
    db.call("lock_config", "history_rows", 5)
    deadlock(db)
    assert ids(db) == [2]


def test_in_a_storm_every_event_is_kept_or_counted_and_other_kinds_get_through(space, db):
    db.call("lock_config", "history_rows", 100_000)
    workers = space.processes(3)
    for tag, worker in enumerate(workers):
        worker.start_python(deadlocks(3000, tag))
    for worker in workers:
        worker.finish(timeout_s=100)
    db.rows("SELECT lock_kill(lock_begin())")
    kept = ids(db)
    assert kept == list(range(1, len(kept) + 1)) and len(kept) > 1000
    assert len(kept) + db.stat("history_dropped") == 9001
    assert db.value("SELECT count(*) FROM lock_history WHERE kind = 'killed'") == 1


def test_a_full_disk_fails_no_call_and_the_history_goes_on_afterwards(space, tmp_path):
    (tmp_path / "small").mkdir()
    mount = f'mount -t tmpfs -o size=2m tmpfs "{tmp_path}/small" && exec "$@"'
    process = space.process(prefix=[*in_namespaces("--mount"), "sh", "-c", mount, "sh"])
    process.python(f"import os; os.chdir('{tmp_path}/small'); open('app.db', 'w').close()")
    process.rows("SELECT lock_use_space('app.db'), lock_config('long_wait_ms', -1)")
    process.python(deadlocks(300))
    process.python("with open('filler', 'wb', 0) as filler: filler.write(bytes(2 << 20))")
    process.python(deadlocks(100))
    dropped = process.stat("history_dropped")
    assert dropped > 80 and len(ids(process)) == 400 - dropped
    process.python("import os; os.remove('filler')")
    deadlock(process)
    assert ids(process)[-1] == 401


def test_a_limit_on_file_size_sends_no_signal(space, db):
    process = space.process()
    process.python(deadlocks(300))
    process.python("import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
                   "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))")
    process.python(deadlocks(3))
    assert db.stat("history_dropped") == 3


@pytest.mark.parametrize("obstacle", [
    os.mkdir, lambda path: os.mkfifo(path), lambda path: os.symlink("victim", path)],
    ids=["folder", "pipe", "link"])
def test_something_else_in_its_place_stops_only_the_history(space, obstacle):
    obstacle(history_file(space))
    db = space.connect()
    db.call("lock_config", "long_wait_ms", -1)
    deadlock(db)
    assert db.stat("history_dropped") == 1
    assert not space.path.with_name("victim").exists()
    with raises("io", "-locks-history"):
        ids(db)


def test_it_may_be_deleted_while_in_use(space, db):
    deadlock(db)
    history_file(space).unlink()
    deadlock(db)
    assert ids(db) == [2]


@pytest.mark.parametrize("seed", seeds(5))
def test_damage_costs_only_the_records_that_it_hits(space, db, seed):
    for _ in range(100):
        deadlock(db)
    before = events(db)
    space.close()
    space.side_file.unlink()
    rng, data = random.Random(seed), bytearray(history_file(space).read_bytes())
    for _ in range(10):
        at = rng.randrange(len(data))
        data[at:at + 1] = bytes([data[at] ^ 0xff])
    history_file(space).write_bytes(data[:-rng.randrange(9, 100)])
    after = events(space.connect())
    assert 89 <= len(after) < 100 and all(event in before for event in after)


def test_format_1(space):
    def record(*values):
        body = struct.pack(">BI", 0xdd, len(values)) + b"".join(
            struct.pack(">BQ", 0xcf, value) if isinstance(value, int)
            else bytes([0xc4, len(value)]) + value for value in values)
        checksum = 0xcbf29ce484222325
        for byte in body:
            checksum = (checksum ^ byte) * 0x100000001b3 % 2**64
        return b"LGH1" + struct.pack("<IQ", len(body), checksum) + body + bytes(-len(body) % 8)

    history_file(space).write_bytes(
        record(1, 0, 7, 1000, 0, 0, 86_400_000_000, b"T", b"local", b"a", b"X", b"", 0,
               1, b"T", b"U", b"local", b"a", 1, b"T", 42, b"app", b"", b"SELECT 1")
        + record(2, 0, 30, 0, 0) + record(1, 9, 31, 0, 0) + record(1, 1, 7, 2500, 1))
    db = space.connect()
    [event] = events(db)
    assert [event[key] for key in ("id", "at", "kind", "waited_ms", "outcome")] == [
        7, "1970-01-02T00:00:00.000Z", "long_wait", 2.5, "granted"]
    assert (event["waits"][0]["blocker"], event["parties"][0]["pid"]) == ("U", 42)
    deadlock(db)
    assert ids(db)[:2] == [7, 8]


def test_a_database_in_memory_has_a_history_of_its_own():
    db, other = connect(":memory:"), connect(":memory:")
    deadlock(db)
    assert (ids(db)[0], ids(other)) == (1, [])
    db.close()
    other.close()
