"""Loading the extension, and which connections share a space."""

import os
import sqlite3
import subprocess

import pytest

from harness import EXTENSION, connect, environment_without_sanitizer


def output_of(*command):
    return subprocess.run([*command, EXTENSION], check=True, capture_output=True, text=True,
                          env=environment_without_sanitizer()).stdout


def test_only_the_entry_point_is_exported():
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols")
    assert symbols.split() == ["sqlite3_lockgraph_init"]


def test_it_needs_only_the_c_and_cpp_runtimes():
    needed = {line.split()[1].partition(".so")[0]
              for line in output_of("objdump", "-p").splitlines() if "NEEDED" in line}
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-linux")} <= {
        "libc", "libm", "libdl", "libpthread", "libstdc++", "libgcc_s", "libasan", "libubsan",
        "libtsan"}


def test_loading_again_keeps_the_connections_locks(space, db):
    name, token = db.call("lock_self"), db.call("lock_acquire", "a")
    db.load()
    db.call("load_extension", str(EXTENSION))
    assert (db.call("lock_self"), db.call("lock_acquire", "a", 0)) == (name, token)
    assert db.value("SELECT count FROM lock_table") == 2
    db.close()
    assert space.connect().call("lock_try", "a") > token


def test_loading_through_sql(space):
    db = space.connect(extension=None)
    db.enable_load_extension(True)
    db.call("load_extension", str(EXTENSION))
    assert db.call("lock_acquire", "a") > 0


def test_the_shell_loads_it_twice_and_read_only(space, db):
    db.call("lock_acquire", "a")
    script = f"""SELECT lock_try('a'), lock_try('b') > 0;
.load '{EXTENSION}'
SELECT lock_release('b'), count(*) FROM lock_table WHERE name = 'a';"""
    assert space.shell(script) == space.shell(script, "-readonly") == "0|1\n1|1\n"


def test_a_read_only_connection_takes_locks(space, db):
    reader = connect(f"file:{space.path}?mode=ro", uri=True)
    reader.execute("PRAGMA query_only = ON")
    assert reader.call("lock_acquire", "a") > 0
    assert db.call("lock_try", "a") == 0
    reader.close()


def test_locking_works_while_the_database_is_locked_and_leaves_it_locked(space, db):
    db.execute("BEGIN EXCLUSIVE")
    other = space.connect(timeout=0)
    assert db.call("lock_acquire", "a") > 0
    db.call("lock_config", "victim", "least-work")
    other.close()
    # Closing any descriptor of the database would have dropped this process's POSIX locks.
    assert "database is locked" in space.shell("PRAGMA user_version = 2;")


def test_locking_leaves_the_database_as_it_was(space, db):
    before = space.path.read_bytes()
    db.rows("SELECT lock_acquire('a'), lock_config('victim', 'least-work'), lock_begin()")
    assert not db.in_transaction and db.total_changes == 0
    assert space.path.read_bytes() == before


def test_every_path_to_a_database_leads_to_one_space(space, db, tmp_path, monkeypatch):
    db.call("lock_acquire", "a")
    (tmp_path / "link.db").symlink_to(space.path)
    (tmp_path / "folder").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    others = [connect(path) for path in ["link.db", "folder/test.db", "./test.db"]]
    monkeypatch.chdir("/")
    for other in others:
        assert other.call("lock_try", "a") == 0
        other.close()


def test_other_databases_have_spaces_of_their_own(new_space, db):
    db.call("lock_acquire", "a")
    name = "ünï cödé#%41.db" if os.name == "nt" else "ünï cödé?#%41.db"
    assert new_space(name).connect().call("lock_try", "a") > 0


@pytest.mark.parametrize("database", [":memory:", ""])
def test_a_database_with_no_file_has_a_private_space(tmp_path, monkeypatch, database):
    monkeypatch.chdir(tmp_path)
    first, second = connect(database), connect(database)
    assert first.call("lock_try", "a") > 0 and second.call("lock_try", "a") > 0
    first.call("lock_config", "victim", "least-work")
    assert os.listdir() == []
    first.close()
    second.close()


def test_closing_leaves_no_descriptor_or_mapping(space):
    for _ in range(3):
        db = space.connect()
        db.rows("SELECT lock_acquire('a'), count(*) FROM lock_table")
        db.close()
    with open("/proc/self/maps") as maps:
        assert str(space.path) not in maps.read()
    opened = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
    assert [path for path in opened if path.startswith(str(space.path))] == []


def test_a_thousand_connections(space, db):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    for _ in range(1000):
        space.connect().call("lock_acquire", "a", 0, "S")
    assert db.value("SELECT count(DISTINCT txn) FROM lock_table") == 1000


def test_a_stored_view_cannot_take_locks(db):
    db.execute("CREATE VIEW trap AS SELECT lock_acquire('a')")
    with pytest.raises(sqlite3.Error, match="unsafe use"):
        db.rows("SELECT * FROM trap")
