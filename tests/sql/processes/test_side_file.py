"""When the side file is out of room, out of reach, damaged or gone, holders lose nothing."""

import contextlib
import errno
import itertools
import os
import random
import sqlite3
import struct
import tempfile

import pytest

from harness import SANITIZED, Space, in_namespaces, raises, seeds, wait_until
from schedules import play

VERSION_OFFSET = 12
FILL = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
          SELECT count(lock_acquire(printf('%0*d', ?, i))) FROM n"""


def fill(db, count=10_000_000, name_bytes=100):
    return db.value(FILL, count, name_bytes)


def overwrite(space, offset, data):
    """Returns what was there."""
    with open(space.side_file, "r+b", buffering=0) as file:
        file.seek(offset)
        old = file.read(len(data))
        file.seek(offset)
        file.write(data)
    return old


def disk_bytes(path):
    return path.stat().st_blocks * 512


def test_a_fresh_side_file_takes_under_a_megabyte(space, db):
    db.call("lock_acquire", "a")
    assert disk_bytes(space.side_file) < 1_000_000


def test_a_lock_takes_at_most_150_bytes_and_its_name(space, db):
    fill(db, 200_000, name_bytes=10)
    assert db.stat("bytes_used") <= disk_bytes(space.side_file) <= 200_000 * (150 + 10)


def names_with_one_hash(bits):
    """In MurmurHash2, flipping the top bit of two mixed words in a row changes nothing."""
    factor = 0xc6a4a7935bd1e995

    def word_that_mixes_to(mixed):
        inverse = pow(factor, -1, 2**64)
        shifted = mixed * inverse % 2**64
        return ((shifted ^ shifted >> 47) * inverse % 2**64).to_bytes(8, "little")

    twins = [2 * word_that_mixes_to(mixed) for mixed in (1, 1 + 2**63)]
    return [b"".join(parts) for parts in itertools.product(twins, repeat=bits)]


def test_the_table_grows_under_names_that_share_a_hash(space, db):
    names = names_with_one_hash(bits=8)
    tokens = [db.call("lock_acquire", name) for name in names]
    assert fill(db, 50_000) == 50_000
    assert [db.call("lock_acquire", name) for name in names] == tokens


def test_side_files_take_the_databases_owner_and_permissions(space):
    space.path.chmod(0o660)
    if os.geteuid() == 0:
        os.chown(space.path, 1234, 5678)
    space.connect().rows("SELECT lock_acquire('a'), lock_config('victim', 'least-work')")
    files = [path.stat() for path in space.path.parent.iterdir()]
    assert len(files) >= 3
    assert len({(file.st_uid, file.st_gid, file.st_mode) for file in files}) == 1


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0,
                    reason="only root can become two other users")
def test_two_users_of_one_group_share_a_space():
    with tempfile.TemporaryDirectory() as folder:
        space = Space(f"{folder}/shared.db")
        for path, mode in [(folder, 0o775), (space.path, 0o660)]:
            os.chown(path, 0, 5678)
            os.chmod(path, mode)
        with contextlib.closing(space):
            first, second, outsider = users = space.processes(3)
            for user, groups, number in zip(users, [[5678], [5678], []], [1001, 1002, 1003]):
                user.python(f"os.umask(0o077); os.setgroups({groups}); os.setgid({number});"
                            f"os.setuid({number})")
            token = first.call("lock_acquire", "a")
            assert second.call("lock_try", "a", 20) == 0
            with raises("io", "Permission denied"):
                outsider.call("lock_try", "a")
            second.call("lock_config", "victim", "least-work")
            assert first.call("lock_config", "victim") == "least-work"
            first.kill()
            assert second.call("lock_try", "a") > token


def test_at_the_limit_holds_releases_and_tables_work_and_room_is_reused(space, db):
    bystander = space.connect()
    token = bystander.call("lock_acquire", "theirs")
    play(db, "1?theirs")
    db.call("lock_config", "max_mb", 4)
    with raises("limit", "max_mb"):
        fill(db)
    held = db.value("SELECT count(*) FROM lock_table WHERE txn = lock_self()")
    assert held > 5000 and db.stat("bytes_used") <= 4 << 20
    assert bystander.call("lock_acquire", "theirs") == token
    assert bystander.call("lock_try", f"{1:0100}") == 0
    assert bystander.call("lock_release_all") > 0
    assert db.call("lock_wait", "T1", 0) == "granted"
    size = space.side_file.stat().st_size
    assert db.call("lock_release_all") == held
    # Names of another length need records of another size.
    assert fill(db, held // 10, name_bytes=900) == db.call("lock_release_all")
    assert fill(db, held * 3 // 4) == db.call("lock_release_all")
    assert space.side_file.stat().st_size == size


def test_a_deadlock_is_resolved_when_the_table_is_full(db):
    db.call("lock_config", "detect", "manual")
    play(db, "1?a 2?b 1?b 2?a")
    db.call("lock_config", "max_mb", 2)
    with raises("limit"):
        fill(db)
    assert db.call("lock_detect") == '["T2"]'
    assert db.call("lock_wait", "T1", 0) == "granted"


def test_a_dead_process_that_filled_the_table_leaves_its_room(space, db):
    db.call("lock_config", "max_mb", 4)
    glutton = space.process()
    with raises("limit"):
        fill(glutton)
    glutton.kill()
    assert fill(db, 2000, name_bytes=200) == 2000


def test_an_unwritable_folder_is_named(space):
    as_owner = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    space.path.parent.chmod(0o555)
    try:
        db = space.process(prefix=as_owner)
        with raises("io", str(space.side_file), "Permission denied"):
            db.call("lock_acquire", "a")
    finally:
        space.path.parent.chmod(0o755)
    assert db.call("lock_acquire", "a") > 0


def test_a_limit_on_file_size_is_an_error_and_not_a_signal(space, db):
    token = db.call("lock_acquire", "theirs")
    limited = space.process()
    limited.python(f"""
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, ({space.side_file.stat().st_size + 2**21}, -1))""")
    with raises("io", "too large"):
        fill(limited)
    assert limited.call("lock_release_all") > 0
    assert db.call("lock_check", "theirs", token) == 1


@pytest.mark.parametrize("kilobytes", [64, 3000])
def test_a_full_disk_is_an_error_and_not_a_signal(space, kilobytes):
    mount = f'mount -t tmpfs -o size={kilobytes}k tmpfs "$0" && exec "$@"'
    db = space.process(prefix=[*in_namespaces("--mount"), "sh", "-c", mount, space.path.parent])
    with raises("io", "No space left"):
        fill(db)
    if kilobytes > 64:
        held = db.value("SELECT count(*) FROM lock_table")
        assert db.call("lock_release_all") == held > 1000
        assert fill(db, held // 2) == held // 2


@pytest.mark.skipif(SANITIZED, reason="the sanitizer needs descriptors of its own")
@pytest.mark.parametrize("leased", [False, True])
def test_no_descriptors_left(space, leased):
    """A file that only a lease keeps must not be taken for one from a past boot."""
    if leased:
        space.process().rows("SELECT lock_request(lock_begin('T1', 0, 3600e3), 'a')")
        space.close()
    db = space.process()
    in_use = db.python("import resource; result = len(os.listdir('/proc/self/fd')) - 1")
    for spare in range(8):
        db.python(f"resource.setrlimit(resource.RLIMIT_NOFILE, ({in_use + spare}, 1000))")
        try:
            token = db.call("lock_try", "a")
            break
        except sqlite3.Error as error:
            assert str(error).startswith("lockgraph: io: ")
            assert os.strerror(errno.EMFILE) in str(error)
    assert spare > 0 and (token == 0) == leased


def test_a_process_that_cannot_tell_boots_apart_ends_no_lease(space):
    space.process().rows("SELECT lock_request(lock_begin('T1', 0, 3600e3), 'a')")
    space.close()
    hide = 'mount -t tmpfs tmpfs /proc/sys/kernel/random && exec "$0" "$@"'
    blind = space.process(prefix=[*in_namespaces("--mount"), "sh", "-c", hide])
    with raises("io", "/proc"):
        blind.call("lock_try", "a")
    assert space.connect().call("lock_try", "a") == blind.call("lock_try", "a") == 0


@pytest.mark.parametrize("offset, data, cause", [
    (0, b"garbage!", "damaged"), (VERSION_OFFSET, struct.pack("I", 9999), "version 9999")])
def test_a_file_in_use_that_is_not_ours_is_refused_and_left_alone(space, offset, data, cause):
    holder, newcomer = space.processes(2)
    token = holder.call("lock_acquire", "a")
    old = overwrite(space, offset, data)
    with raises("io", cause, space.side_file.as_posix()):
        newcomer.call("lock_try", "a")
    overwrite(space, offset, old)
    assert newcomer.call("lock_try", "a") == 0
    assert holder.call("lock_acquire", "a") == token


@pytest.mark.parametrize("damage", ["garbage", "version", "cut short", "empty"])
def test_a_file_that_no_one_uses_is_laid_out_afresh(space, damage):
    token = space.process().call("lock_acquire", "a")
    space.close()
    if damage == "garbage":
        overwrite(space, VERSION_OFFSET + 4, random.Random(1).randbytes(200_000))
    elif damage == "version":
        overwrite(space, VERSION_OFFSET, struct.pack("I", 9999))
    else:
        os.truncate(space.side_file, 5000 if damage == "cut short" else 0)
    assert space.process().call("lock_try", "a") > token


def test_a_file_deleted_in_use_does_not_make_a_second_holder(space):
    holder, newcomer = space.processes(2)
    token = holder.call("lock_acquire", "a")
    space.side_file.unlink()
    with raises("io", "deleted"):
        newcomer.call("lock_try", "a")
    assert holder.call("lock_acquire", "a") == token
    holder.exit()
    assert newcomer.call("lock_try", "a") > token


def test_a_file_deleted_while_being_opened_does_not_make_a_second_holder(space):
    slow = space.process(stop_at="open.entering")
    slow.start("SELECT lock_try('a')")
    wait_until(slow.is_stopped, "the process to stop")
    space.side_file.unlink()
    assert space.process().call("lock_try", "a") > 0
    slow.resume()
    with raises("io", "deleted"):
        slow.finish()
    assert slow.call("lock_try", "a") == 0


def test_a_second_connection_of_the_holders_process_is_no_second_holder_either(space, db):
    db.call("lock_acquire", "a")
    space.side_file.unlink()
    assert space.connect().call("lock_try", "a") == 0


@pytest.mark.parametrize("kind", ["database", "link", "folder"])
def test_something_else_in_the_side_files_place_is_not_overwritten(space, new_space, kind):
    precious = new_space(space.side_file.name if kind == "database" else "precious.db").path
    if kind == "link":
        space.side_file.symlink_to(precious)
    elif kind == "folder":
        space.side_file.mkdir()
    before = precious.read_bytes()
    with raises("io", space.side_file.as_posix()):
        space.connect().call("lock_acquire", "a")
    assert precious.read_bytes() == before


@pytest.mark.parametrize("seed", seeds(20))
def test_damage_to_records_in_use_neither_crashes_nor_hangs_the_host(space, seed):
    db = space.process()
    play(db, "1?a 2?b:S 3?b:S 2?a 4?b 5?a:S")
    db.rows("SELECT lock_acquire('c'), lock_acquire('d', 0, 'S')")
    content = space.side_file.read_bytes().rstrip(b"\0")
    # Records start a few megabytes in, past the header and the connections' slots.
    start = len(content) - (1 << 19)
    in_use = [offset for offset in range(start, len(content)) if content[offset]]
    chance = random.Random(seed)
    for offset in chance.sample(in_use, 4):
        overwrite(space, offset, chance.randbytes(1))
    for sql in ["length(lock_status())", "lock_try('a')", "lock_request('T1', 'b')",
                "lock_detect()", "lock_rollback('T1')", "lock_kill('T2')", "lock_release_all()",
                "length(lock_dot())"]:
        try:
            db.rows(f"SELECT {sql}")
        except sqlite3.Error as error:
            assert str(error).startswith("lockgraph: ")
    db.exit()
    assert space.process().call("lock_try", "a") > 0
