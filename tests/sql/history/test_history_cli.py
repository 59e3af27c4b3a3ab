"""`lockgraph history`, and `lockgraph graph` on a past event."""

import json
import os
import re

import pytest

from cli_kit import lockgraph
from history_kit import deadlock


@pytest.fixture
def past(space, db):
    """A deadlock, a timeout and a kill, with every connection closed since."""
    db.rows("SELECT lock_config('long_wait_ms', -1), lock_config('label', 'web')")
    deadlock(db)
    db.rows("SELECT lock_request(lock_begin('import'), ?)", "or\x1b[2Jders")
    db.rows("SELECT\n    lock_try(?, 1)", "or\x1b[2Jders")
    db.call("lock_kill", "import")
    space.close()
    return space.path


def test_for_people(past):
    text = re.sub(r"\d{4}-\S+Z", "AT", lockgraph("history", past))
    text = re.sub(r"\(\S+, pid \d+, ", "(PROCESS, ", re.sub(r"waited [\d.]+ m?s", "waited T", text))
    assert text == rf"""ID 1  AT  deadlock  T2 waited T for 'a' in X
  T2 waited for T1 on 'a'
  T1 waited for T2 on 'b'
  T2 (PROCESS, 'web')
  T1 (PROCESS, 'web')

ID 2  AT  timeout  conn:1 waited T for 'or\x1b[2Jders' in X
  conn:1 waited for import on 'or\x1b[2Jders'
  conn:1 (PROCESS, 'web')  in: SELECT lock_try(?, 1)
  import (PROCESS, 'web')

ID 3  AT  killed  import
  import was killed by conn:1 (pid {os.getpid()}) and has lost its locks
  import (PROCESS, 'web')
"""


def test_as_json_it_is_the_table(space, past):
    table = json.loads(space.connect().call("lock_status", "lock_history"))["lock_history"]
    assert json.loads(lockgraph("history", past, "--json")) == table


def test_choosing_events(past):
    def ids(*options):
        return [row["id"] for row in json.loads(lockgraph("history", *options, past, "--json"))]

    assert ids("--kind", "Killed, deadlock") == [1, 3]
    assert ids("--last", "2") == [2, 3]
    assert lockgraph("history", past, "--last", "1").startswith("The last 1 of 3 events")
    assert lockgraph("history", past, "--kind", "long-wait") == "Nothing is on record.\n"
    assert "long_wait, deadlock" in lockgraph("history", past, "--kind", "stall", status=64)
    for count in "0", "-1", "x":
        lockgraph("history", past, "--last", count, status=64)


def test_graph_draws_any_event_and_falls_back_on_the_history_for_a_deadlock(past):
    def drawn(*options):
        graph = json.loads(lockgraph("graph", past, "--json", *options))
        return [(node["txn"], node["on_cycle"], node["victim"]) for node in graph["nodes"]]

    assert drawn("--deadlock", "last") == [("T2", True, True), ("T1", True, False)]
    assert drawn("--history", "2") == [("conn:1", False, False), ("import", False, False)]
    assert drawn("--history", "last") == [("import", False, True)]
    assert "SELECT lock_try(?, 1)" in lockgraph("graph", past, "--history", "2", "--svg")
    assert "lockgraph history" in lockgraph("graph", past, "--history", "9", status=64)
    lockgraph("graph", past, "--history", "1", "--deadlock", "1", status=64)
