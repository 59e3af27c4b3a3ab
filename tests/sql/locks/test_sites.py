"""Adding, stopping and removing sites, and the `site` argument."""

import pytest

from harness import connect, raises
from schedules import in_state
from spread import add_sites, configure, play


def sites(db):
    return db.rows("SELECT site, state FROM lock_sites")


def test_adding_is_idempotent_and_removing_frees_the_name(db):
    assert [db.call("lock_add_site", site) for site in ["a", "a", "local"]] == [1, 0, 0]
    assert sites(db) == [("local", "up"), ("a", "up")]
    db.call("lock_remove_site", "a")
    assert sites(db) == [("local", "up")]


def test_one_name_at_two_sites_is_two_locks(space, db):
    add_sites(db, "ab")
    other = space.connect()
    token = db.call("lock_acquire", "n", 0, "X", "a")
    assert other.call("lock_try", "n", 0, "X", "a") == 0
    assert other.call("lock_try", "n", 0, "X", "b") > 0 and other.call("lock_try", "n") > 0
    assert db.call("lock_check", "n", token, "a") == 1
    with raises("not_held", "site 'b'"):
        db.call("lock_release", "n", "X", "b")
    assert db.call("lock_release", "n", "X", "a") == 1


@pytest.mark.parametrize("call", [
    "lock_acquire('n', 0, 'X', ?)", "lock_try('n', 0, 'X', ?)", "lock_release('n', 'X', ?)",
    "lock_check('n', 1, ?)", "lock_request('T', 'n', 'X', ?)", "lock_withdraw('T', 'n', ?)",
    "lock_remove_site(?)", "lock_stop_site(?)", "lock_start_site(?)",
    "lock_config('coordinator', ?)"])
def test_an_unknown_site_is_refused_and_changes_nothing(db, call):
    db.call("lock_begin", "T")
    with raises("invalid", "no site 'nowhere'"):
        db.value(f"SELECT {call}", "nowhere")
    assert sites(db) == [("local", "up")] and db.rows("SELECT * FROM lock_table") == []


def test_a_site_in_another_case_is_pointed_out(db):
    db.call("lock_add_site", "Paris")
    with raises("invalid", "'paris'", "'Paris'"):
        db.call("lock_try", "n", 0, "X", "paris")


@pytest.mark.parametrize("name", [None, "", "s" * 129])
def test_a_bad_site_name_is_refused(db, name):
    with raises("invalid", "site"):
        db.call("lock_add_site", name)


def test_a_site_in_use_cannot_be_removed(db):
    play(db, "1?a")
    configure(db, coordinator="a")
    with raises("invalid", "coordinator"):
        db.call("lock_remove_site", "a")
    configure(db, coordinator="auto")
    with raises("invalid", "T1 holds 'a'"):
        db.call("lock_remove_site", "a")
    with raises("invalid", "'local'"):
        db.call("lock_remove_site", "local")
    db.call("lock_commit", "T1")
    assert db.call("lock_remove_site", "a") == 1


def test_a_stopped_site_keeps_its_holds_and_grants_nothing_until_started(db):
    play(db, "1?a 1?a2 2?a 3?b")
    assert [db.call("lock_stop_site", "a") for _ in range(2)] == [1, 0]
    with raises("site_down", "'a'", "lock_start_site"):
        play(db, "3?a3")
    assert db.value("SELECT count(*) FROM lock_table WHERE site = 'a'") == 3
    db.call("lock_commit", "T1")
    assert in_state(db, "waiting") == ["T2"]
    db.call("lock_start_site", "a")
    assert in_state(db, "waiting") == []


def test_sites_and_their_settings_outlive_every_connection(space, db):
    add_sites(db, "abc")
    db.call("lock_stop_site", "b")
    db.call("lock_remove_site", "a")
    configure(db, deadlock="centralized", coordinator="c")
    space.close()
    again = space.connect()
    assert sites(again) == [("local", "up"), ("b", "down"), ("c", "up")]
    assert [again.call("lock_config", key) for key in ("deadlock", "coordinator")] == [
        "centralized", "c"]


def test_there_is_room_for_256():
    db = connect(":memory:")
    add_sites(db, [f"s{number}" for number in range(255)])
    with raises("limit", "256"):
        db.call("lock_add_site", "more")
    db.call("lock_remove_site", "s7")
    assert db.call("lock_add_site", "more") == 1
    db.close()


def test_only_lock_drop_gives_up_one_hold_at_a_stopped_site(db):
    db.call("lock_add_site", "a")
    for name in ["x", "x", "kept"]:
        db.call("lock_acquire", name, 0, "X", "a")
    db.rows("SELECT lock_request(lock_begin('T1'), 'x', 'X', 'a'), lock_stop_site('a')")
    with raises("site_down"):
        db.call("lock_release", "x", "X", "a")
    assert [db.call("lock_drop", "x", "X", "a") for _ in range(2)] == [1, 1]
    with raises("not_held"):
        db.call("lock_drop", "x", "X", "a")
    assert in_state(db, "waiting") == ["T1"]
    db.call("lock_start_site", "a")
    assert db.call("lock_wait", "T1", 0) == "granted"
    assert db.column("SELECT name FROM lock_table WHERE txn = lock_self()") == ["kept"]
