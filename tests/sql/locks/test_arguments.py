"""Arguments as people type them give the clean result, and bad ones a clear error."""

import itertools
import sqlite3

import pytest

from harness import raises
from schedules import in_state, play


def test_names_are_kept_exactly(space, db):
    names = ["a", "A", "a ", " a", "é", "e\u0301", "a\0b", "a\0c", "'; --\"", "\n", "07", "7.0",
             "x" * 1024, "x" * 1023 + "y", "é" * 512]
    other = space.connect()
    for name in names:
        assert other.call("lock_try", name) > 0
        other.call("lock_release", name)
        assert db.call("lock_try", name) > 0
        assert other.call("lock_try", name) == 0
    shown = db.column("SELECT CAST(name AS BLOB) FROM lock_table")
    assert sorted(shown) == sorted(name.encode() for name in names)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_a_number_its_text_and_its_bytes_are_one_name(space, encoding):
    space.path.write_bytes(b"")
    db, other = space.connect(), space.connect()
    db.executescript(f"PRAGMA encoding = '{encoding}'; CREATE TABLE t(x)")
    other.rows("SELECT * FROM t")
    db.call("lock_acquire", 7)
    assert [other.call("lock_try", name) for name in (7, "7", b"7")] == [0, 0, 0]
    assert db.column("SELECT name FROM lock_table") == ["7"]
    assert db.call("lock_release", "7") == 1


def test_names_that_are_not_utf8_stay_apart(space, db):
    db.call("lock_acquire", b"\xff\x00\x01")
    other = space.connect()
    assert other.call("lock_try", b"\xff\x00\x01") == 0
    assert other.call("lock_try", b"\xfe\x00\x01") > 0
    assert db.value("SELECT json_valid(lock_status())") == 1
    assert "digraph" in db.call("lock_dot")


@pytest.mark.parametrize("name", [None, "", b"", "x" * 1025, "x" + "é" * 512, "x" * 10_000_000],
                         ids=["null", "empty", "empty blob", "1025", "multibyte", "huge"])
def test_bad_names_are_refused(db, name):
    db.call("lock_begin", "T1")
    for call in [("lock_acquire", name), ("lock_try", name), ("lock_release", name),
                 ("lock_check", name, 1), ("lock_request", "T1", name),
                 ("lock_withdraw", "T1", name), ("lock_token", "T1", name)]:
        with raises("invalid", "name") as caught:
            db.call(*call)
        assert len(str(caught.value)) < 500
    assert db.rows("SELECT * FROM lock_table") == []


@pytest.mark.parametrize("timeout", [0, 0.5, "25", " 25 ", "2.5", 1e-300])
def test_short_timeouts_end(space, db, timeout):
    space.connect().call("lock_acquire", "a")
    assert db.call("lock_try", "a", timeout) == 0
    with raises("timeout"):
        db.call("lock_acquire", "a", timeout)


@pytest.mark.parametrize(
    "timeout", ["-1", "NULL", "'-1'", "-0.5", "1e300", "1e999", "-1e300", "9223372036854775807",
                "-9223372036854775808", "9223372036854"])
def test_endless_timeouts_do_not_overflow(space, db, timeout):
    db.call("lock_acquire", "a")
    waiter = space.process()
    waiter.start(f"SELECT lock_acquire('a', {timeout})")
    db.wait_for_waiters(1)
    assert not waiter.done(timeout_s=0.02)
    db.call("lock_release", "a")
    assert waiter.result() > 0


def test_try_with_a_null_timeout_does_not_wait(space, db):
    space.connect().call("lock_acquire", "a")
    assert db.call("lock_try", "a", None, None, None) == 0


@pytest.mark.parametrize("timeout", ["soon", "", "5s", "1,5", "nan", b"\x01"])
def test_a_timeout_that_is_no_number_is_refused_even_when_the_lock_is_free(db, timeout):
    for function in ["lock_acquire", "lock_try"]:
        with raises("invalid", "timeout"):
            db.call(function, "a", timeout)
    assert db.rows("SELECT * FROM lock_table") == []


def test_a_mode_in_the_timeouts_place_shows_the_right_call(db):
    with raises("invalid", "lock_acquire("):
        db.call("lock_acquire", "a", "shared")


def test_modes_ignore_case_and_spaces(db):
    for typed, mode in [("s", "S"), (" Shared ", "S"), ("UPDATE", "U"), ("exclusive", "X"),
                        ("six", "SIX"), ("Ix ", "IX"), ("is", "IS"), (None, "X")]:
        db.call("lock_acquire", "a", 0, typed)
        assert db.value("SELECT mode FROM lock_table") == mode
        assert db.call("lock_release", "a", typed) == 1


@pytest.mark.parametrize("mode", ["", "Z", "read", "S\0", "S X", 1])
def test_unknown_modes_are_refused(db, mode):
    db.call("lock_begin", "T1")
    for call in [("lock_acquire", "a", 0, mode), ("lock_release", "a", mode),
                 ("lock_request", "T1", "a", mode)]:
        with raises("invalid", "mode"):
            db.call(*call)


def test_a_mistyped_site_locks_nothing(db):
    db.call("lock_begin", "T1")
    for call in [("lock_acquire", "a", 0, "X"), ("lock_try", "a", 0, "X"),
                 ("lock_release", "a", "X"), ("lock_check", "a", 1),
                 ("lock_request", "T1", "a", "X"), ("lock_withdraw", "T1", "a")]:
        with raises("invalid", "'locl'"):
            db.call(*call, "locl")
    assert db.rows("SELECT * FROM lock_table") == []
    assert db.call("lock_acquire", "a", 0, "X", "local") == db.call("lock_acquire", "a")


def test_a_token_may_come_as_text(db):
    token = db.call("lock_acquire", "a")
    assert db.call("lock_check", "a", str(token)) == 1
    assert db.call("lock_check", "a", float(token)) == 1
    with raises("invalid", "token"):
        db.call("lock_check", "a", "latest")


@pytest.mark.parametrize("txn", ["T9", "t1", "", None])
def test_unknown_transactions_are_refused(db, txn):
    play(db, "1?a")
    for function, *rest in [("lock_request", "a"), ("lock_wait", 0), ("lock_withdraw", "a"),
                            ("lock_work", 1), ("lock_commit",), ("lock_rollback",),
                            ("lock_restart",), ("lock_kill",)]:
        with raises("invalid"):
            db.call(function, txn, *rest)
    assert db.column("SELECT txn FROM lock_table") == ["T1"]


def test_begin_refuses_bad_arguments(db):
    db.call("lock_begin", "T1")
    for arguments in [("T1",), ("",), ("x" * 10_000,), ("conn:999",), ("T2", "high")]:
        with raises("invalid"):
            db.call("lock_begin", *arguments)
    assert [txn for txn in in_state(db, "active") if txn != db.call("lock_self")] == ["T1"]


def test_settings_ignore_case_spaces_and_the_kind_of_dash(db):
    db.call("lock_config", " Victim ", "FEWEST_LOCKS ")
    db.call("lock_config", "Timeout-MS", " 250")
    assert db.call("lock_config", "victim") == "fewest-locks"
    assert db.call("lock_config", "timeout_ms") == 250


@pytest.mark.parametrize("key, value", [
    ("victim", "oldest"), ("deadlock", "ostrich"), ("detect", 2), ("timeout_ms", "soon"),
    ("priority", "high"), ("label", "x" * 10_000), ("max_mb", 0), ("max_mb", 10**9),
    ("victum", "youngest"), (None, 1)], ids=lambda value: str(value)[:12])
def test_bad_settings_change_nothing(db, key, value):
    before = db.rows("SELECT * FROM lock_settings")
    with raises("invalid"):
        db.call("lock_config", key, value)
    assert db.rows("SELECT * FROM lock_settings") == before


def test_errors_do_not_carry_control_characters_to_the_terminal(db):
    with raises("not_held") as caught:
        db.call("lock_release", "a\x1b[2J\r\n\0b")
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("call", ["lock_acquire()", "lock_acquire(1, 2, 3, 4, 5)", "lock_self(1)",
                                  "lock_check('a')", "lock_request('T1')", "lock_config()"])
def test_a_wrong_number_of_arguments_names_the_function(db, call):
    with pytest.raises(sqlite3.Error, match=call.partition("(")[0]):
        db.rows(f"SELECT {call}")


ARITIES = {
    "lock_acquire": 4, "lock_try": 4, "lock_release": 3, "lock_check": 3, "lock_config": 2,
    "lock_begin": 2, "lock_request": 4, "lock_wait": 2, "lock_withdraw": 3, "lock_work": 2,
    "lock_commit": 1, "lock_rollback": 1, "lock_restart": 1, "lock_kill": 1, "lock_detect": 1,
    "lock_token": 3}


@pytest.mark.parametrize("function", ARITIES)
def test_any_mix_of_values_gives_a_result_or_an_error_of_ours(space, db, function):
    bystander = space.connect()
    token = bystander.call("lock_acquire", "theirs")
    db.call("lock_begin", "T1")
    values = [None, "T1", "X", "", -2**63, 2**63 - 1, 1e308, b"\xff\0"]
    for arguments in itertools.product(values, repeat=ARITIES[function]):
        try:
            db.call(function, *arguments)
        except sqlite3.Error as error:
            assert str(error).startswith(("lockgraph: invalid: ", "lockgraph: not_held: ",
                                          "Could not decode")), arguments
    assert db.call("lock_check", "theirs", token) == 1
