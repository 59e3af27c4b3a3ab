"""Ten times past each limit, in a process with little memory and time, there is a refusal."""

import contextlib
import sqlite3

import pytest

from harness import EXHAUSTIVE, PORT, SANITIZED, long_form, raises

SERIES = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?) "


def capped(space, megabytes=64, cpu_s=10):
    """The address sanitizer reserves terabytes, so under it only the time is capped."""
    if PORT in ("windows", "arm"):
        return space.process()  # Windows has no prlimit, and on ARM it would cap the emulator.
    memory = [] if SANITIZED else [f"--data={megabytes << 20}"]
    return space.process(prefix=["prlimit", f"--cpu={cpu_s}", *memory])


def test_names_and_settings(space):
    db = capped(space)
    db.call("lock_begin", "T1")
    name, label = "x" * 10_240, "x" * 1280
    for most, *call in [
            (1024, "lock_acquire", name), (1024, "lock_request", "T1", name),
            (128, "lock_begin", label), (128, "lock_add_site", label),
            (128, "lock_config", "label", label), (1024, "lock_config", "max_mb", 10_240)]:
        with raises("invalid", str(most)):
            db.call(*call)
    with raises("invalid", "too many arguments"):
        db.call("lock_acquire", *range(40))


@pytest.mark.parametrize("call", ["lock_acquire(i)", "lock_begin()",
                                  "lock_request(lock_begin(), 'hot')"])
def test_a_full_table(space, call):
    db = capped(space)
    db.call("lock_config", "max_mb", 2)
    for _ in range(3):
        with raises("limit", "max_mb = 2"):
            db.rows(f"{SERIES} SELECT count({call}) FROM n", 10 * (2 << 20) // 100)
    assert db.stat("bytes_used") <= 2 << 20


@long_form  # It takes a gigabyte of disk.
def test_the_largest_table(space):
    db = capped(space, cpu_s=120)
    db.start(f"{SERIES} SELECT count(lock_acquire(i)) FROM n", 100_000_000)
    with raises("limit", "max_mb = 1024"):
        db.finish(timeout_s=600)
    held = db.stat("names")
    with raises("limit", "out of memory"):
        db.rows("SELECT count(*) FROM lock_table")
    assert db.call("lock_release_all") == held > 8_000_000


@pytest.mark.skipif(SANITIZED, reason="memory cannot be capped")
def test_a_read_that_needs_more_memory_than_there_is(space):
    db = capped(space, megabytes=40)
    held = db.value(f"{SERIES} SELECT count(lock_acquire(printf('%01000d', i))) FROM n", 30_000)
    with raises("limit", "out of memory"):
        db.call("lock_status")
    assert db.call("lock_release_all") == held


def test_sites(space):
    db = capped(space)
    with raises("limit", "at most 256"):
        db.rows(f"{SERIES} SELECT count(lock_add_site(i)) FROM n", 2560)
    assert db.value("SELECT count(*) FROM lock_sites") == 256


def test_connections(space):
    db = capped(space, megabytes=1024, cpu_s=60)
    db.call("lock_self")
    db.start_python(f"""
import sqlite3, sys
if os.name != "nt":
    import resource
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
vfs = "win32-none" if os.name == "nt" else "unix-none"
joined, refusals = [], set()
for _ in range({40_960 if EXHAUSTIVE else 4200}):
    # Without SQLite's own locks, closing one of many connections also closes its descriptor.
    one = sqlite3.connect(f"file:{{sys.argv[2]}}?vfs={{vfs}}", uri=True)
    one.enable_load_extension(True)
    one.load_extension(sys.argv[1])
    try:
        one.execute("SELECT lock_self()")
        joined.append(one)
    except sqlite3.Error as error:
        refusals.add(str(error))
        one.close()
result = list(refusals)""")
    # An emulator needs most of the usual patience to open so many.
    refusals = db.result(timeout_s=120)
    assert refusals == ["lockgraph: limit: this space already has 4096 connections"]
    assert db.stat("connections") == 4096
    db.kill()
    assert space.connect().call("lock_try", "a") > 0


def test_tokens(space):
    space.connect().call("lock_acquire", "a")
    space.close()
    with contextlib.closing(sqlite3.connect(f"{space.side_file}-durable")) as durable, durable:
        durable.execute("UPDATE settings SET value = ? WHERE key = 'token_ceiling'", [2**53 - 10])
    db = capped(space)
    again = "lock_acquire('a') * lock_release('a')"
    assert db.value(f"{SERIES} SELECT max({again}) FROM n", 10) == 2**53
    with raises("limit", "2^53"):
        db.rows(f"{SERIES} SELECT max({again}) FROM n", 100)
