"""Random statements give what they give on plain tables, or a refusal."""

import random
import sqlite3

import pytest
from harness import connect, seeds
from random_sql import Generator, Statement

STATEMENTS = 200
TYPE_ERRORS = ["datatype mismatch", "cannot store"]


def run(db, statement):
    try:
        return db.execute(statement.sql, statement.parameters).fetchall(), None
    except sqlite3.Error as error:
        return None, error


def check_type_error(plain, statement):
    """Plain SQLite can keep the statement's first rows after it, and OR IGNORE can get in first."""
    plain.execute("SAVEPOINT statement")
    sql = statement.sql.replace(" OR ROLLBACK", "")
    _, error = run(plain, Statement(sql, statement.parameters))
    plain.script("ROLLBACK TO statement; RELEASE statement")
    assert error is not None or " OR IGNORE" in statement.sql


def is_refusal(error):
    return str(error).startswith("lockgraph: invalid: ") or "defer_foreign_keys" in str(error)


def typed(rows):
    return sorted(map(repr, rows))


def loosely(rows):
    """Any collation's ties come out equal, so that their order does not count."""
    return [[value.lower().rstrip() if isinstance(value, str) else value for value in row]
            for row in rows]


def contents(db, tables, schema=""):
    return [typed(db.rows(f"SELECT {table.identity[0]}, * FROM {schema}{table.name}"))
            for table in tables]


def compare_errors(statement, ours, plain):
    assert (ours is None) == (plain is None), (ours, plain)
    # A foreign key is checked after its row, and so before the next row's other constraints.
    if ours is None or not statement.has_one_error or "FOREIGN" in str(ours):
        return
    assert str(ours) == str(plain)
    # As docs/rows.md says, some codes cannot get past a conflict clause.
    if " OR " not in statement.sql[:10]:
        assert ours.sqlite_errorcode == plain.sqlite_errorcode


def play(seed, ours, plain, log):
    """Returns how many statements were refused."""
    generator = Generator(random.Random(seed))
    set_up = [f"PRAGMA journal_mode = {generator.pick('WAL', 'WAL', 'DELETE')}",
              "PRAGMA synchronous = OFF", f"PRAGMA foreign_keys = {generator.pick(1, 1, 1, 0)}",
              # SQLite's Bloom filters have dropped rows that are equal only by a collation.
              "PRAGMA automatic_index = OFF", *generator.schema()]
    for sql in set_up:
        log.append(sql)
        ours.execute(sql)
        plain.execute(sql)
    for table in generator.tables:
        ours.execute(f"CREATE VIRTUAL TABLE temp.{table.name} USING lock_rows({table.name})")
    refused = 0
    for _ in range(STATEMENTS):
        statement = generator.statement()
        log.append(f"{statement.sql} -- {statement.parameters}")
        ours_rows, ours_error = run(ours, statement)
        if is_refusal(ours_error):
            log.append(f"-- refused: {ours_error}")
            refused += 1
        elif any(words in str(ours_error) for words in TYPE_ERRORS):
            check_type_error(plain, statement)
        else:
            plain_rows, plain_error = run(plain, statement)
            compare_errors(statement, ours_error, plain_error)
            if plain_error is None:
                assert typed(ours_rows) == typed(plain_rows)
                assert not statement.is_ordered or loosely(ours_rows) == loosely(plain_rows)
                compare_counters(statement, ours, plain)
            elif statement.sql.startswith(("COMMIT", "RELEASE")) and "FOREIGN" in str(plain_error):
                plain.rollback()
                ours.rollback()
            elif "FOREIGN" in str(ours_error) and not plain.in_transaction:
                # OR ROLLBACK has met another constraint in a later row.
                ours.rollback()
        assert ours.in_transaction == plain.in_transaction
        if not statement.sql.startswith("SELECT") and generator.chance(0.5):
            assert contents(ours, generator.tables) == contents(plain, generator.tables)
        if not ours.in_transaction:
            assert contents(ours, generator.tables, "main.") == contents(plain, generator.tables)
    return refused


def compare_counters(statement, ours, plain):
    if statement.sql.startswith(("INSERT", "UPDATE", "DELETE")):
        assert ours.value("SELECT changes()") == plain.value("SELECT changes()")
    # A refused statement may have moved it, and any INSERT into a rowid table sets it again.
    if statement.sql.startswith("INSERT") and plain.value("SELECT changes()") > 0:
        options = plain.value("SELECT sql FROM sqlite_schema WHERE name = ?",
                              statement.sql.split("INTO ")[1][:2])
        if "WITHOUT ROWID" not in options:
            last = "SELECT last_insert_rowid()"
            assert ours.value(last) == plain.value(last)


@pytest.mark.parametrize("seed", seeds(40))
def test_random_statements_give_what_plain_tables_give(db, seed):
    log = []
    plain = connect(":memory:", extension=None)
    try:
        assert play(seed, db, plain, log) < STATEMENTS / 5
    except AssertionError:
        print(*log, sep=";\n")
        print(*plain.iterdump())
        raise
    finally:
        plain.close()
    assert db.value("PRAGMA main.integrity_check") == "ok"
