"""lock_cycles('t') on a user's own table of waiter and blocker."""

import json
import random
import sqlite3

import pytest

from harness import raises, seeds
from model import groups


def cycles(db, table="t"):
    return [(json.loads(members), victim, json.loads(path)) for members, victim, path in db.rows(
        "SELECT members, victim, path FROM lock_cycles(?)", table)]


def cycles_of(db, edges):
    db.executescript("DROP TABLE IF EXISTS temp.t; CREATE TEMP TABLE t(waiter, blocker)")
    db.executemany("INSERT INTO t VALUES (?, ?)", edges)
    return cycles(db)


def members_of(db, edges):
    return {frozenset(map(str, members)) for members, _, _ in cycles_of(db, edges)}


def test_a_ring_is_one_group(db):
    assert cycles_of(db, [("T1", "T2"), ("T2", "T3"), ("T3", "T1"), ("T4", "T1")]) == [
        (["T1", "T2", "T3"], "T3", ["T3", "T1", "T2"])]


def test_no_cycle_gives_no_row(db):
    assert cycles_of(db, []) == []
    assert cycles_of(db, [(1, 2), (1, 3), (2, 4), (3, 4)]) == []


def test_one_that_waits_for_itself_is_a_group(db):
    assert cycles_of(db, [("a", "a"), ("a", "b")]) == [(["a"], "a", ["a"])]


def test_a_number_and_its_text_are_one_node(db):
    assert members_of(db, [(0, "1"), (1, 2.0), ("2", "0")]) == {frozenset("012")}


def test_repeated_edges_and_blank_rows_change_nothing(db):
    blanks = [(None, None), ("", ""), (" ", " "), ("a", None), (None, "a"), ("b", ""), ("", "b")]
    assert members_of(db, blanks + [("a", "b"), ("b", "a")] * 3) == {frozenset("ab")}


@pytest.mark.parametrize("table", ["my waits", 'a"b', "a'b", "select", "a.b", "t; DROP TABLE u",
                                   "[t]", "ожидания", "7"])
def test_odd_table_names(db, table):
    quoted = '"' + table.replace('"', '""') + '"'
    db.executescript(f"""CREATE TEMP TABLE {quoted}("from", "to", extra);
                         INSERT INTO {quoted} VALUES ('a', 'b', 1), ('b', 'a', 2)""")
    assert [members for members, _, _ in cycles(db, table)] == [["a", "b"]]


def test_views_attached_tables_and_lock_waits_itself(db):
    db.executescript("""
        ATTACH ':memory:' AS dump;
        CREATE TABLE dump.waits(x, y, PRIMARY KEY (x, y)) WITHOUT ROWID;
        INSERT INTO waits VALUES ('a', 'b'), ('b', 'a');
        CREATE TEMP VIEW turned AS SELECT y, x FROM waits;
        SELECT lock_config('detect', 'manual'), lock_begin('a'), lock_begin('b');
        SELECT lock_request('a', 1), lock_request('b', 2), lock_request('a', 2),
               lock_request('b', 1);""")
    for table in ["waits", "WAITS", "turned", "lock_waits"]:
        assert [sorted(members) for members, _, _ in cycles(db, table)] == [["a", "b"]]


def test_the_tables_name_may_come_from_a_join(db):
    db.executescript("""CREATE TEMP TABLE ring AS VALUES (1, 2), (2, 1);
                        CREATE TEMP TABLE line AS VALUES (1, 2)""")
    assert db.column("SELECT s.name FROM lock_cycles(s.name), temp.sqlite_schema AS s") == ["ring"]


def test_a_missing_or_narrow_table_is_named(db):
    db.execute("CREATE TEMP TABLE narrow(waiter)")
    for table in ["missing", "narrow"]:
        with raises("invalid", table):
            cycles(db, table)
    with raises("invalid"):
        cycles(db, "narrow\0x")


def test_an_error_in_the_view_is_not_taken_for_its_end(db):
    db.execute("""CREATE TEMP VIEW t AS
                  SELECT column1, abs(column2) FROM (VALUES (1, 1), (2, -9223372036854775808))""")
    with pytest.raises(sqlite3.Error, match="overflow"):
        cycles(db)


def test_a_view_that_reads_its_own_cycles_is_refused(space):
    db = space.process()
    db.rows("CREATE TEMP VIEW t AS SELECT members, victim FROM lock_cycles('t')")
    with pytest.raises(sqlite3.Error, match="^lockgraph: "):
        cycles(db)


def test_a_csv_file_imported_by_the_shell(space, tmp_path):
    (tmp_path / "waits.csv").write_bytes(
        b"\xef\xbb\xbfwaiter,blocker\r\nT1,T2\r\n,\r\nT2, T3\r\n\"T3\",T1 \r\n")
    assert space.shell(f".import --csv '{tmp_path}/waits.csv' t\n"
                       "SELECT members FROM lock_cycles('t');") == '["T1","T2","T3"]\n'


def test_a_long_ring_does_not_overflow_the_stack(db):
    db.execute("""CREATE TEMP VIEW t AS
                  WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99999)
                  SELECT i, (i + 1) % 100000 FROM n""")
    assert db.rows("SELECT json_array_length(members), json_array_length(path)"
                   " FROM lock_cycles('t')") == [(100_000, 100_000)]


@pytest.mark.parametrize("seed", seeds(3))
def test_random_graphs_have_the_models_groups(db, seed):
    chance = random.Random(seed)
    for _ in range(30):
        edges = [(f"n{chance.randrange(15)}", f"n{chance.randrange(15)}") for _ in range(20)]
        found = cycles_of(db, edges)
        assert {frozenset(members) for members, _, _ in found} == groups(edges)
        for _, victim, path in found:
            assert path[0] == victim and set(zip(path, path[1:] + path[:1])) <= set(edges)
