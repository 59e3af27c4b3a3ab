"""Statements are rewritten to take their locks. Alone, they must still do what SQLite does."""

import re
import sqlite3

import pytest

from harness import raises

SCHEMA = """
CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT UNIQUE, n INT NOT NULL DEFAULT 0, "order" INT);
INSERT INTO item VALUES (1, 'a', 5, 1), (2, 'b', 3, NULL), (3, 'c', 5, 2), (4, 'for update', 1, 1);
CREATE TABLE "odd ""name"(k TEXT PRIMARY KEY COLLATE NOCASE, rowid, value);
INSERT INTO "odd ""name" VALUES ('Ab', 1, 1), (NULL, 1, 2), ('x' || char(0) || 'y', 1, 3);
CREATE TABLE pair(a, b BLOB, v, PRIMARY KEY (b, a)) WITHOUT ROWID;
INSERT INTO pair VALUES (7.0, x'00ff', 1), (0.0001, 'it''s', 2), (1.5, -3, 3);
CREATE TABLE bare(v);
INSERT INTO bare VALUES (1), (1), (2);
CREATE TABLE tag(name TEXT UNIQUE ON CONFLICT REPLACE, v);
INSERT INTO tag VALUES ('a', 1);
CREATE TABLE part(id INTEGER PRIMARY KEY, item REFERENCES item ON DELETE CASCADE,
                  above REFERENCES part ON DELETE CASCADE);
INSERT INTO part VALUES (1, 1, NULL), (2, 3, 1), (3, 3, 2);
CREATE VIEW cheap AS SELECT * FROM item WHERE n < 5;
CREATE TRIGGER cheap_set INSTEAD OF UPDATE ON cheap BEGIN UPDATE item SET n = NEW.n
  WHERE id = OLD.id; END;
"""
ODD = '"odd ""name"'
ODD_ROW = 'odd "name:'

# Each with its parameters, and the rows that it must lock.
CASES = [
    ("SELECT * FROM item WHERE n = ? FOR UPDATE", [5], "item:1 item:3"),
    ("select name, n+1 from ITEM i where i.id in (?2, ?1) for update of I nowait;", [2, 4],
     "item:2 item:4"),
    ("SELECT name FROM main.item ORDER BY n DESC, 1 LIMIT :n OFFSET :n FOR SHARE", {"n": 1},
     "item:1 item:3"),
    ("SELECT n AS m FROM item WHERE m > 1 ORDER BY m LIMIT 0, 1 FOR NO KEY UPDATE", [], "item:2"),
    ("SELECT id FROM item ORDER BY id FOR UPDATE SKIP LOCKED LIMIT 1 + 1", [], "item:1 item:2"),
    ("SELECT id FROM item LIMIT 0 FOR UPDATE", [], ""),
    ("SELECT id FROM item WHERE id = 1 OR id = 2 LIMIT -1 FOR KEY SHARE", [], "item:1 item:2"),
    ("/* FOR UPDATE */ SELECT id FROM item WHERE name = 'for update' -- (\n", [], ""),
    ("SELECT id IS DISTINCT FROM 2, max(n, 4) FROM item WHERE id = 2 FOR UPDATE -- x", [],
     "item:2"),
    ("SELECT (SELECT count(*) FROM bare) FROM [item] WHERE `id` = 3 FOR UPDATE", [], "item:3"),
    ("SELECT a.id, b.id FROM item a JOIN item AS b ON b.id = a.\"order\" WHERE a.id > 2 "
     "ORDER BY a.id FOR UPDATE OF b", [], "item:1 item:2"),
    ("SELECT item.id, part.id FROM item LEFT OUTER JOIN part ON part.item = item.id "
     "WHERE item.id < 3 ORDER BY 1 FOR UPDATE OF item", [], "item:1 item:2"),
    ("SELECT part.id FROM item LEFT JOIN part ON part.item = item.id WHERE part.id = 1 FOR UPDATE",
     [], "item:1 part:1"),
    ("SELECT p.id FROM part p JOIN (item JOIN part q ON q.item = item.id) ON q.id = p.above "
     "WHERE p.id = 2 FOR UPDATE", [], "item:1 part:1 part:2"),
    ("SELECT item.id FROM item, json_each('[2]') j WHERE item.id = j.value FOR UPDATE", [],
     "item:2"),
    ("SELECT * FROM (SELECT id FROM item WHERE n = 3) AS few FOR UPDATE", [], "item:2"),
    ("SELECT count(*) FROM (SELECT id FROM item WHERE n = ? FOR UPDATE)", [5], "item:1 item:3"),
    ("WITH item(id) AS (VALUES (2)) SELECT p.id FROM part p, item WHERE p.id = item.id FOR UPDATE",
     [], "part:2"),
    ("SELECT 1 FOR UPDATE", [], ""),
    (f"SELECT value FROM {ODD} WHERE value < 3 ORDER BY 1 FOR UPDATE", [],
     [ODD_ROW + "ab", ODD_ROW + "rowid=2"]),
    (f"SELECT count(*) FROM (SELECT 1 FROM {ODD} WHERE value = 3 FOR UPDATE)", [], None),
    ("SELECT v FROM pair ORDER BY v FOR UPDATE", [], "pair:x'00ff',7 pair:it's,1e-04 pair:-3,1.5"),
    ("SELECT v FROM bare WHERE v = 1 FOR UPDATE", [], "bare:1 bare:2"),
    ("UPDATE item SET n = n + ? WHERE n = ?", [1, 5], "item:1 item:3"),
    ("UPDATE OR IGNORE item AS i SET name = 'a', n = 0 WHERE i.id = 1 RETURNING id", [], "item:1"),
    ("UPDATE item SET (n, name) = (9, 'z') WHERE id = 2", [], "item:2"),
    ("UPDATE item SET (n, name) = (SELECT id, item.name FROM part WHERE part.item = item.id) "
     "WHERE id = 1", [], "item:1"),
    ("UPDATE item SET n = n IS DISTINCT FROM 3 WHERE id = 2", [], "item:2"),
    ("UPDATE item SET n = p.id FROM part p JOIN bare ON v = p.id WHERE p.item = item.id", [],
     "item:1 item:3"),
    ("UPDATE item SET n = 0 WHERE id IN (SELECT id FROM item ORDER BY n LIMIT ? "
     "FOR UPDATE SKIP LOCKED) RETURNING name", [1], "item:4"),
    ("WITH next AS (SELECT id FROM item ORDER BY n LIMIT 1 FOR UPDATE) UPDATE item SET n = 9 "
     "FROM next WHERE item.id = next.id", [], "item:4"),
    ("UPDATE cheap SET n = 0 WHERE id = 2", [], "item:2"),
    ("UPDATE pair SET v = 0 WHERE v = 3", [], "pair:-3,1.5"),
    ("UPDATE item SET name = 'b' WHERE id = 1", [], None),
    ("UPDATE item SET missing = 1", [], None),
    ("UPDATE item SET n = 1 WHERE missing", [], None),
    ("UPDATE missing SET n = 1", [], ""),
    ("UPDATE item SET n = ?", [], ""),
    ("UPDATE item SET n = 1; DELETE FROM bare", [], ""),
    ("UPDATE item SET n = (1", [], ""),
    ("UPDATE item SET WHERE", [], None),
    ("DELETE FROM bare WHERE", [], None),
    ("DELETE FROM bare SET v = 1", [], None),
    ("SELECT * FROM bare WHERE FOR UPDATE", [], ""),
    ("DELETE FROM", [], ""),
    ("DELETE FROM bare", [], "bare:1 bare:2 bare:3"),
    ("DELETE FROM item WHERE id = 1 OR name = 'b' RETURNING n", [],
     "item:1 item:2 part:1 part:2 part:3"),
    ("INSERT INTO item (name) VALUES (?)", ["e"], ""),
    ("INSERT INTO bare SELECT id FROM item WHERE n = 3 FOR SHARE", [], "item:2"),
    ("INSERT INTO item AS i (name, n) VALUES ('a', ?), ('new', 1) ON CONFLICT (name) DO UPDATE "
     "SET n = i.n + excluded.n WHERE i.n > 0 RETURNING id", [2], "item:1"),
    ("INSERT INTO item (id) VALUES (2) ON CONFLICT DO NOTHING", [], ""),
    ("REPLACE INTO item VALUES (4, 'b', 0, 0)", [], "item:2 item:4"),
    ("INSERT OR REPLACE INTO item DEFAULT VALUES", [], ""),
    ("INSERT INTO tag (name, v) VALUES ('a', 2)", [], "tag:1"),
]
LOCKING = re.compile(r"(?i)(?<!['*] )(?<!')\bfor (no key update|key share|update|share)"
                     r"( of \w+)?( nowait| skip locked)?")


def outcome(connection, sql, parameters):
    try:
        cursor = connection.execute(sql, parameters)
        seen = cursor.fetchall(), cursor.rowcount, [each[0] for each in cursor.description or []]
    except sqlite3.Error as error:
        seen = type(error)
    return seen, [connection.execute(f"SELECT * FROM {table}").fetchall()
                  for table in ["item", ODD, "pair", "bare", "tag", "part"]]


def locked_rows(db):
    names = db.column("SELECT CAST(name AS BLOB) FROM lock_table WHERE name GLOB 'row:*'")
    return {name.decode().removeprefix("row:main.") for name in names}


@pytest.fixture
def ours(open_ours, db):
    db.executescript(SCHEMA)
    return open_ours()


def test_each_statement_does_the_same_and_locks_its_rows(ours, db):
    plain = sqlite3.connect(":memory:", isolation_level=None)
    plain.executescript(SCHEMA + "PRAGMA foreign_keys = ON")
    for sql, parameters, rows in CASES:
        for connection in ours, plain:
            connection.execute("BEGIN")
        expected = outcome(plain, LOCKING.sub("", sql), parameters)
        assert outcome(ours, sql, parameters) == expected, sql
        if rows is not None:
            assert locked_rows(db) == set(rows.split() if isinstance(rows, str) else rows), sql
        for connection in ours, plain:
            connection.rollback()
    assert db.value("SELECT count(*) FROM lock_table") == 0


@pytest.mark.parametrize("sql, why", [
    ("SELECT count(*) FROM item FOR UPDATE", "aggregate functions"),
    ("SELECT DISTINCT n FROM item FOR UPDATE", "DISTINCT"),
    ("SELECT n FROM item GROUP BY n FOR UPDATE", "GROUP BY"),
    ("SELECT abs(rank() OVER (ORDER BY n)) FROM item FOR UPDATE", "window functions"),
    ("SELECT n FROM item UNION SELECT v FROM bare FOR UPDATE", "UNION"),
    ("SELECT * FROM item LEFT JOIN part ON part.item = item.id FOR UPDATE", "nullable side"),
    ("SELECT * FROM cheap FOR UPDATE", 'view "cheap"'),
    ("SELECT (SELECT n FROM item WHERE id = part.item FOR UPDATE) FROM part", "correlated"),
    ("SELECT * FROM item FOR UPDATE OF part", '"part" in FOR UPDATE clause not found'),
    ("SELECT * FROM item FOR UPDATE SKIP", "syntax error"),
])
def test_what_cannot_be_locked_is_refused(ours, sql, why):
    with pytest.raises(sqlite3.DatabaseError, match=why):
        ours.execute(sql)
    assert not ours.in_transaction


def test_explain_locks_nothing(ours, db):
    ours.execute("BEGIN")
    [[*_, step]] = ours.execute("EXPLAIN QUERY PLAN SELECT * FROM item WHERE id = 1 FOR UPDATE")
    assert "INTEGER PRIMARY KEY" in step and locked_rows(db) == set()


def test_a_long_key_is_cut_and_still_found(ours, db):
    ours.execute(f"INSERT INTO {ODD} VALUES (?, 0, 9)", ["é" * 2000])
    ours.execute("BEGIN")
    assert ours.execute(f"SELECT value FROM {ODD} WHERE value = 9 FOR UPDATE").fetchall() == [(9,)]
    assert db.value("SELECT max(length(CAST(name AS BLOB))) FROM lock_table") == 1024


def test_executemany_counts_every_row(ours):
    assert ours.executemany("INSERT INTO bare VALUES (?)", ([n] for n in range(10_005))
                            ).rowcount == 10_005
    assert ours.executemany("UPDATE item SET n = 0 WHERE n = ?", [[5], [3], [8]]).rowcount == 3


def test_a_schema_that_another_connection_changes_is_followed(ours, db):
    ours.execute("UPDATE part SET item = 1")
    db.executescript("DROP TABLE part; DROP TABLE bare; CREATE TABLE bare(v TEXT PRIMARY KEY);"
                     "INSERT INTO bare VALUES ('k')")
    ours.execute("ALTER TABLE pair RENAME TO couple")
    ours.execute("BEGIN")
    ours.execute("DELETE FROM bare")
    assert locked_rows(db) == {"bare:k"}


def test_a_table_that_was_hidden_for_a_while_is_locked_again(ours, db):
    ours.executescript("BEGIN; SAVEPOINT s; CREATE TEMP TABLE bare(v); DELETE FROM bare;"
                       "ROLLBACK TO s; DELETE FROM bare")
    assert locked_rows(db) == {"bare:1", "bare:2", "bare:3"}


@pytest.mark.parametrize("definition, key", [
    ("k INTEGER PRIMARY KEY", "-7"), ("k TEXT PRIMARY KEY COLLATE NOCASE", "'Éa,B'"),
    ("k TEXT PRIMARY KEY COLLATE RTRIM", "' a  '"), ("k BLOB PRIMARY KEY", "x'00Fe'"),
    *[("k REAL PRIMARY KEY", real)
      for real in ["7.0", "0.1", "0.0001", "0.00012", "-1e300", "1e19"]],
])
@pytest.mark.parametrize("schema", ["main", "other"])
def test_a_row_has_the_name_that_row_locked_tables_give_it(open_ours, space, db, definition, key,
                                                           schema):
    ours, attach = open_ours(), f"ATTACH '{space.path.with_name('second.db')}' AS other"
    ours.create_function("lower", 1, str.lower)  # As with ICU.
    ours.executescript(f"{attach}; PRAGMA other.synchronous = OFF; CREATE TABLE {schema}.Keyed"
                       f"({definition}); INSERT INTO keyed VALUES ({key}); BEGIN")
    ours.execute("SELECT * FROM keyed FOR UPDATE")
    db.rows(attach)
    db.rows(f"CREATE VIRTUAL TABLE temp.keyed USING lock_rows({schema}.keyed)")
    db.rows("SELECT lock_config('timeout_ms', 0)")
    db.rows("BEGIN")
    with raises("timeout", "row:"):
        db.rows(f"SELECT * FROM keyed WHERE k = {key}")
