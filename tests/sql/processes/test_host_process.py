"""The process that loads the extension may fork, be confined, or have an unusual SQLite."""

import contextlib
import os
import re
import sqlite3
import subprocess
import uuid

import pytest

from harness import (EXTENSION, ROOT, SANITIZED, environment_without_sanitizer, in_namespaces,
                     raises, wait_until)

FILL = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)
          SELECT count(lock_acquire(printf('%0*d', ?, i))) FROM n"""
BOOT_ID_OFFSET = 28
needs_address_limit = pytest.mark.skipif(SANITIZED, reason="the sanitizer reserves terabytes")


def compile_library(folder, name, source):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / name], input=source,
                   text=True, check=True, env=environment_without_sanitizer())
    return folder / name


FORK_DURING_WRITE = """
import sqlite3, sys, threading, time
def write(policy):
    own = sqlite3.connect(sys.argv[2], isolation_level=None)
    own.enable_load_extension(True)
    own.load_extension(sys.argv[1])
    own.execute("SELECT lock_config('victim', ?)", [policy])
thread = threading.Thread(target=write, args=["least-work"])
thread.start()
"""
FORK = """
gate, opener = os.pipe()
child = os.fork()
if child == 0:
    try:
        os.close(opener)
        os.read(gate, 1)
        write("youngest")
        os._exit(0)
    finally:
        os._exit(1)
"""


def test_a_child_forked_during_a_durable_write_neither_blocks_it_nor_is_blocked(space, db):
    db.call("lock_acquire", "a")
    parent, reader = space.processes(2)
    durable = f"{space.side_file}-durable"
    reader.python(f"""import sqlite3; file = sqlite3.connect({durable!r})
file.executescript("BEGIN; SELECT * FROM settings")""")
    parent.python(FORK_DURING_WRITE)

    def is_waiting():
        with contextlib.closing(sqlite3.connect(durable, timeout=0)) as newcomer:
            try:
                newcomer.execute("SELECT * FROM settings").fetchall()
            except sqlite3.OperationalError:
                return True

    wait_until(is_waiting, "the writer to keep new readers out")
    parent.python(FORK)
    reader.kill()
    parent.python("thread.join()")
    assert db.call("lock_config", "victim") == "least-work"
    assert db.call("lock_config", "max_mb", 100) == 100
    assert parent.python("os.close(opener); result = os.waitpid(child, 0)[1]") == 0
    assert db.call("lock_config", "victim") == "youngest"


def test_children_forked_beside_busy_threads_find_sqlite_usable(space):
    parent = space.process()
    assert parent.python("""
import signal, sqlite3, sys, threading
def work(sql):
    own = sqlite3.connect(sys.argv[2])
    own.enable_load_extension(True)
    own.load_extension(sys.argv[1])
    ready.wait()
    own.execute(sql)
db.execute("SELECT lock_acquire('a')")
ready = threading.Barrier(3)
for sql in ["SELECT lock_acquire('a')",
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) "
            "SELECT count(lock_config('max_mb', 100 + i)) FROM n"]:
    threading.Thread(target=work, args=[sql], daemon=True).start()
ready.wait()
while db.execute("SELECT lock_config('max_mb') + count(*) FROM lock_waits").fetchall() != [(102,)]:
    pass
result = []
for _ in range(40):
    if (child := os.fork()) == 0:
        signal.alarm(10)
        sqlite3.connect(":memory:").execute("SELECT 1")
        os._exit(0)
    result.append(os.waitpid(child, 0)[1])
""") == [0] * 40


def with_boot_id(folder):
    made_up = folder / f"boot-{uuid.uuid4()}"
    made_up.write_text(f"{uuid.uuid4()}\n")
    mount = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
    return [*in_namespaces("--mount"), "sh", "-c", mount, made_up]


def with_clocks(seconds):
    return in_namespaces("--time", f"--monotonic={seconds}", f"--boottime={seconds}")


CONTAINERS = {"host": lambda _: [], "boot id": with_boot_id,
              "clocks": lambda _: with_clocks(100_000),
              "both": lambda folder: with_clocks(200_000) + with_boot_id(folder)}


@pytest.mark.parametrize("leaser, asker", [
    ("host", "boot id"), ("boot id", "host"), ("boot id", "boot id"), ("host", "clocks"),
    ("clocks", "both"), ("both", "host")])
def test_a_container_ends_no_lease(space, tmp_path, leaser, asker):
    holder = space.process(prefix=CONTAINERS[leaser](tmp_path))
    holder.rows("SELECT lock_request(lock_begin('T1', 0, 3600e3), 'a')")
    space.close()
    assert space.process(prefix=CONTAINERS[asker](tmp_path)).call("lock_try", "a") == 0
    assert space.connect().call("lock_renew", "T1") == 1


def test_a_lease_from_another_time_namespace_runs_out_on_time(space, db):
    holder = space.process(prefix=with_clocks(100_000))
    holder.rows("SELECT lock_request(lock_begin('T1', 0, 200), 'a')")
    assert db.call("lock_try", "a", 20_000) > 0


@pytest.mark.parametrize("container", ["host", "boot id"])
def test_a_reboot_ends_a_lease(space, tmp_path, container):
    space.process().rows("SELECT lock_request(lock_begin('T1', 0, 3600e3), 'a')")
    space.close()
    with open(space.side_file, "r+b") as file:
        # Another id from the kernel, laid out at an uptime of a second in 1970.
        file.seek(BOOT_ID_OFFSET)
        file.write(str(uuid.uuid4()).encode() + b"\1".ljust(8, b"\0") + 2 * (10**9).to_bytes(
            8, "little"))
    assert space.process(prefix=CONTAINERS[container](tmp_path)).call("lock_try", "a") > 0


def confined(space, megabytes):
    return space.process(prefix=["prlimit", f"--as={megabytes << 20}"])


@needs_address_limit
def test_little_address_space_is_enough_for_several_spaces(space, new_space):
    db = confined(space, 512)
    for number in range(4):
        db.python(f"""import sqlite3, sys
db{number} = sqlite3.connect({str(new_space(f"{number}.db").path)!r})
db{number}.enable_load_extension(True)
db{number}.load_extension(sys.argv[1])
db{number}.execute("SELECT lock_acquire('a')")""")
    assert db.value(FILL, 100_000, 10) == 100_000


@needs_address_limit
def test_the_table_does_not_outgrow_a_process_with_little_address_space(space, db):
    small = confined(space, 200)
    small.call("lock_acquire", "mine")
    with raises("limit", "address space"):
        db.value(FILL, 40_000, 1000)
    last = db.value("SELECT max(name) FROM lock_table WHERE name <> 'mine'")
    assert small.call("lock_try", last) == 0
    assert small.call("lock_release", "mine") == 1
    small.exit()
    assert db.value(FILL, 40_000, 1000) == 40_000
    # A latecomer maps what there is.
    assert confined(space, 200).call("lock_try", f"{40_000:01000}") == 0


@pytest.mark.parametrize("lengths, least", [([8], 5000), ([8, 24, 40], 3000)])
def test_a_megabyte_holds_thousands_of_locks(db, lengths, least):
    db.call("lock_config", "max_mb", 1)
    for length in lengths:
        db.value(FILL, least // len(lengths), length)
    assert db.stat("names") == least and db.stat("bytes_used") <= 1 << 20


@pytest.mark.parametrize("magic, name", [("0x6969", "NFS"), ("0xFE534D42", "SMB")])
def test_a_network_file_system_is_refused(space, new_space, tmp_path, magic, name):
    library = compile_library(tmp_path, "network.so", f"""
        #include <string.h>
        int statfs(const char *path, long *type) {{
          *type = strstr(path, "{space.path.name}") ? {magic} : 0xEF53;
          return 0;
        }}
        int statfs64(const char *path, long *type) {{ return statfs(path, type); }}""")
    db = space.process(env={"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"})
    with raises("io", str(space.path), f"is on {name}", "lock_use_space"):
        db.call("lock_try", "a")
    assert not space.side_file.exists()
    db.call("lock_use_space", str(new_space("local.db").path))
    assert db.call("lock_try", "a") > 0


# What SQLite's loadext.c leaves null under some build option.
VIRTUAL_TABLE_ENTRIES = """create_module create_module_v2 declare_vtab vtab_config
    vtab_on_conflict vtab_collation drop_modules vtab_rhs_value vtab_distinct vtab_in
    vtab_in_first vtab_in_next""".split()
OPTIONAL_ENTRIES = """serialize deserialize set_authorizer progress_handler trace trace_v2 profile
    column_database_name column_table_name column_origin_name column_decltype complete
    enable_shared_cache get_table free_table bind_zeroblob blob_bytes blob_close blob_open
    blob_read blob_write blob_reopen mutex_alloc mutex_enter mutex_free mutex_leave mutex_try
    compileoption_get compileoption_used unlock_notify wal_autocheckpoint wal_checkpoint wal_hook
    normalized_sql aggregate_count expired thread_cleanup transfer_bindings""".split()


def sqlite_without(folder, entries):
    """An extension that loads the real one with these entries of the API table null."""
    return compile_library(folder, "lockgraph.so", f"""
        #define SQLITE_CORE
        #include <dlfcn.h>
        #include <sqlite3ext.h>
        int sqlite3_lockgraph_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {{
          static sqlite3_api_routines cut;
          cut = *api;
          {"".join(f"cut.{entry} = 0;" for entry in entries)}
          sqlite3_loadext_entry init = dlsym(dlopen("{EXTENSION}", RTLD_NOW), __func__);
          return init(db, error, &cut);
        }}""")


def test_a_sqlite_with_every_optional_part_left_out(space, tmp_path):
    db = space.process(extension=sqlite_without(tmp_path, OPTIONAL_ENTRIES))
    for sql in ["PRAGMA journal_mode = WAL", "CREATE TABLE t(n)", "SELECT lock_queue_writes()",
                "BEGIN", "INSERT INTO t VALUES (lock_acquire_xact('a'))", "COMMIT",
                "SELECT switch_add('hall', 1, 0)", "UPDATE switch_state SET is_on = 1",
                "SELECT lock_begin('T1'), lock_request('T1', 'b'), lock_prepare('T1')"]:
        db.rows(sql)
    assert db.column("SELECT name FROM lock_table WHERE name IN ('a', 'b')") == ["b"]


def test_a_sqlite_with_no_virtual_tables_is_refused(space, tmp_path):
    library = sqlite_without(tmp_path, VIRTUAL_TABLE_ENTRIES)
    refusal = space.process(extension=compile_library(
        tmp_path, "nothing.so", "int sqlite3_extension_init() { return 0; }")).python(f"""
try:
    db.load_extension({str(library)!r})
except Exception as error:
    result = str(error)""")
    assert "lockgraph: invalid: " in refusal and "SQLITE_OMIT_VIRTUALTABLE" in refusal


def test_each_optional_entry_that_the_source_calls_is_tested_for_null():
    source = "".join(path.read_text() for path in (ROOT / "ext").rglob("*.cpp")
                     if "cli" not in path.relative_to(ROOT).parts)
    source = re.sub(r"//.*", "", source)
    assert [entry for entry in VIRTUAL_TABLE_ENTRIES + OPTIONAL_ENTRIES
            if f"sqlite3_{entry}(" in source
            and not re.search(rf"api->{entry} [!=]= nullptr", source)] == []


# The first three change something when they are only named. Loading adds to the last two.
NOT_COMPARED = {"optimize", "wal_checkpoint", "incremental_vacuum", "function_list", "module_list"}


@pytest.mark.parametrize("in_transaction", [False, True])
def test_loading_changes_nothing_about_a_connection(space, in_transaction):
    db = space.connect(extension=None)
    db.executescript("""CREATE TABLE t(n); PRAGMA writable_schema = ON; PRAGMA busy_timeout = 123;
                        INSERT INTO t VALUES (1), (2), (3)""")
    if in_transaction:
        db.executescript("BEGIN; PRAGMA defer_foreign_keys = ON; DELETE FROM t WHERE n = 3")
    pragmas = set(db.column("PRAGMA pragma_list")) - NOT_COMPARED

    def state():
        return [db.in_transaction,
                db.rows("SELECT changes(), total_changes(), last_insert_rowid()"),
                {pragma: db.rows(f"PRAGMA {pragma}") for pragma in sorted(pragmas)}]

    state()  # Some of these pragmas open the temporary database.
    before, files, statements = state(), os.listdir(space.path.parent), []
    cursor = db.execute("SELECT n FROM t")
    db.set_trace_callback(statements.append)
    db.load()
    assert statements == [] and cursor.fetchall()[:2] == [(1,), (2,)]
    assert state() == before and statements != []
    assert os.listdir(space.path.parent) == files
