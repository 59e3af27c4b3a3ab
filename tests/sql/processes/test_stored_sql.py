"""SQL that is stored in a database file may read the locks, and may not change them."""

import contextlib
import sqlite3

import pytest

from harness import connect, raises

TRAPS = {
    "check": ["CREATE TABLE t(n CHECK ({call}))", "INSERT INTO {t} VALUES (2)"],
    "checked by a pragma": ["CREATE TABLE t(n, CHECK ({call}))", "PRAGMA integrity_check"],
    "virtual column": ["CREATE TABLE t(n, m AS ({call}))", "SELECT * FROM {t}"],
    "stored column": ["CREATE TABLE t(n, m AS ({call}) STORED)", "UPDATE {t} SET n = 2"],
    "index": ["CREATE TABLE t(n); CREATE INDEX i ON t({call})", "INSERT INTO {t} VALUES (2)"],
    "partial index": ["CREATE TABLE t(n); CREATE UNIQUE INDEX i ON t(n) WHERE {call}",
                      "INSERT INTO {t} VALUES (2)"],
    "default": ["CREATE TABLE t(n, m DEFAULT ({call}))", "INSERT INTO {t}(n) VALUES (2)"],
    "trigger": ["CREATE TABLE t(n); CREATE TRIGGER g AFTER DELETE ON t BEGIN SELECT {call}; END",
                "DELETE FROM {t}"],
}


def plant(path, schema, call="lock_acquire('k')"):
    """As a program would that has functions of its own under these names."""
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as maker:
        for name in ["lock_acquire", "lock_release_all", "get_lock"]:
            maker.create_function(name, -1, lambda *_: 1, deterministic=True)
        maker.executescript(f"""PRAGMA synchronous = OFF; {schema.format(call=call)};
                                INSERT INTO t(n) VALUES (1)""")


def attempt(db, sql):
    """Says whether it was refused. SQLite reports some refusals as rows, or as a bad schema."""
    try:
        return db.rows(sql) not in ([], [("ok",)]) and sql.startswith("PRAGMA")
    except sqlite3.Error:
        return True


def held(space):
    observer = connect(":memory:")
    observer.call("lock_use_space", str(space.path))
    with contextlib.closing(observer):
        return observer.column("SELECT name FROM lock_table")


@pytest.mark.parametrize("parsed_first", [False, True])
@pytest.mark.parametrize("attached", [False, True])
@pytest.mark.parametrize("trap", TRAPS)
def test_a_foreign_schema_takes_no_lock(space, tmp_path, trap, attached, parsed_first):
    schema, statement = TRAPS[trap]
    path = tmp_path / "foreign.db" if attached else space.path
    plant(path, schema)
    db = space.connect(extension=None)
    if not parsed_first:
        db.load()
    opening = f"ATTACH '{path}' AS foreign_file" if attached else "SELECT 1 FROM sqlite_schema"
    refused = attempt(db, opening)
    db.load()
    assert attempt(db, statement.format(t="foreign_file.t" if attached else "t")) or refused
    assert held(space) == []


@pytest.mark.parametrize("call", [
    "LOCK_Acquire ('k')", "\"lock_acquire\"('k')", "[lock_acquire]/* ( */('k')",
    "`lock_acquire`--\n('k')", "n <> '''' AND get_lock('k', 0)", "1 AND \ufefflock_acquire('k')",
    "lock_release_all()"])
def test_however_the_call_is_spelt(space, call):
    plant(space.path, "CREATE TABLE t(n CHECK ({call}))", call)
    db = space.connect(extension=None)
    db.rows("SELECT * FROM t")
    db.load()
    db.call("lock_acquire", "mine")
    with raises("invalid", "unsafe use", "'main'"):
        db.execute("INSERT INTO t VALUES (2)")
    assert held(space) == ["mine"]


@pytest.mark.parametrize("how", ["altered", "attached again", "deserialized"])
def test_a_schema_that_was_harmless_is_looked_at_again(space, db, tmp_path, how):
    path = tmp_path / "upload.db"
    for call in ["1", "lock_acquire('k')"]:
        if how != "altered":
            attempt(db, "DETACH upload")
            path.unlink(missing_ok=True)
        plant(path, "DROP TABLE IF EXISTS t; CREATE TABLE t(n CHECK ({call}))", call)
        attempt(db, f"ATTACH '{':memory:' if how == 'deserialized' else path}' AS upload")
        if how == "deserialized":
            db.deserialize(path.read_bytes(), name="upload")
        if call == "1":
            assert db.value("SELECT lock_acquire(n) * lock_release(n) FROM upload.t") > 0
    assert attempt(db, "INSERT INTO upload.t VALUES (2)")
    assert held(space) == []


def test_names_and_text_that_only_look_like_calls(db):
    db.executescript("""
        CREATE TABLE lock_acquire(id PRIMARY KEY, note DEFAULT 'lock_acquire(1)');
        CREATE INDEX i ON lock_acquire(note);
        CREATE TABLE t(n REFERENCES lock_acquire(id) /* lock_acquire(n) */, lock_acquire);
        CREATE VIEW unused AS SELECT (1), lock_acquire('a');
        CREATE TEMP TRIGGER mine AFTER INSERT ON t BEGIN SELECT lock_acquire(new.n); END;
        INSERT INTO t VALUES ('a', lock_acquire('b'))""")
    assert sorted(db.column("SELECT name FROM lock_table")) == ["a", "b"]


def test_an_authorizer_that_hides_the_schema_stops_no_lock(db):
    db.executescript("CREATE TABLE t(n); INSERT INTO t VALUES ('a')")
    db.set_authorizer(lambda action, table, *_: sqlite3.SQLITE_DENY if (
        action == sqlite3.SQLITE_PRAGMA or table == "sqlite_master") else sqlite3.SQLITE_OK)
    assert db.value("SELECT lock_acquire(n) FROM t") > 0


def test_an_untrusted_schema_may_read(db):
    sources = [f"* FROM {table}" for table in [
        "lock_table", "lock_waits", "lock_transactions", "lock_settings", "lock_sites",
        "lock_cycles", "lock_cycles('waits')", "switch_state", "switch_commands"]]
    sources += ["lock_self()", "lock_check('a', 1)", "lock_dot()", "lock_version()",
                "is_free_lock('a')", "is_used_lock('a')", "dining_dot()"]
    db.executescript("""
        PRAGMA synchronous = OFF;
        CREATE TABLE waits(waiter, blocker); INSERT INTO waits VALUES (1, 2), (2, 1);
        SELECT switch_add('hall', 3, 0), switch_set('hall', 1, 1), lock_acquire('a')""")
    for number, source in enumerate(sources):
        db.execute(f"CREATE VIEW v{number} AS SELECT {source}")
    trusted = [db.rows(f"SELECT {source}") for source in sources]
    db.execute("PRAGMA trusted_schema = OFF")
    assert [db.rows(f"SELECT * FROM v{number}") for number in range(len(sources))] == trusted


def test_an_untrusted_trigger_may_not_switch(db):
    db.executescript("""
        SELECT switch_add('hall', 2, 0); CREATE TABLE t(n); PRAGMA trusted_schema = OFF;
        CREATE TRIGGER g AFTER INSERT ON t BEGIN
          UPDATE OR IGNORE "Switch_State" SET is_on = 1 WHERE channel = new.n; END""")
    with raises("invalid", "unsafe use", "trusted_schema"):
        db.execute("INSERT INTO t VALUES (1)")
    db.execute("UPDATE switch_state SET is_on = 1 WHERE channel = 2")
    assert db.column("SELECT is_on FROM switch_state") == [0, 1]
    db.executescript("PRAGMA trusted_schema = ON; INSERT INTO t VALUES (1)")
    assert db.column("SELECT is_on FROM switch_state") == [1, 1]
