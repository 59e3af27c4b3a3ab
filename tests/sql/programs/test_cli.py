"""The lockgraph program, run as an operator would."""

import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from cli_kit import PROGRAM, lockgraph, started
from harness import DIE_WITH_PARENT, PROGRAM_NAME, wait_until

AWKWARD = '在庫 "q" <b>&amp; \\N \x1b[31m\n'
AWKWARD_SHOWN = '在庫 "q" <b>&amp; \\N \\x1b[31m\\x0a'


@pytest.fixture
def start():
    yield from started()


def play(db, requests):
    """`t1?a:S@east` is t1 asking for a, in mode S, at the site east."""
    for step in requests.split():
        txn, name, mode, site = re.fullmatch(r"(\w+)\?(\w+)(?::(\w+))?(?:@(\w+))?", step).groups()
        if not db.rows("SELECT 1 FROM lock_transactions WHERE txn = ?", txn):
            db.call("lock_begin", txn)
        if site:
            db.call("lock_add_site", site)
        db.call("lock_request", txn, name, mode, site)


def status_lines(space):
    """Without the path, the processes and the times."""
    text = re.sub(r" \([^()]*, pid \d+\)", "", lockgraph("status", space.path))
    text = re.sub(r"\d+ ms|\d+\.\d s", "T", text.replace(f"{space.path.as_posix()}: ", ""))
    return [line for line in text.splitlines() if line]


def test_help_lists_the_subcommands_and_exit_statuses(db):
    assert re.findall(r"^  (run|status|graph|kill|75) ", lockgraph("--help"), re.MULTILINE) == [
        "run", "status", "graph", "kill", "75"]
    assert lockgraph("--version") == f"lockgraph {db.call('lock_version')}\n"
    assert "see lockgraph --help" in lockgraph(status=64)
    assert "see lockgraph kill --help" in lockgraph("kill", status=64)


@pytest.mark.parametrize("rest", [["run", "a", "--", "true"], ["status"], ["graph"], ["kill", "t"]])
def test_a_mistyped_path_is_an_error_and_makes_no_file(tmp_path, rest):
    (tmp_path / "notes.txt").write_text("not a database")
    for path, reason in [("typo.db", "No such file"), ("notes.txt", "not a SQLite database"),
                         (".", "not a file"), (":memory:", "No such file")]:
        assert reason in lockgraph(rest[0], path, *rest[1:], status=66, cwd=tmp_path)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_json_results_and_errors(space, db):
    db.call("lock_begin", AWKWARD)
    db.call("lock_request", AWKWARD, AWKWARD)
    [lock] = json.loads(lockgraph("--json", "status", space.path))["lock_table"]
    assert (lock["txn"], lock["name"]) == (AWKWARD, AWKWARD)
    assert json.loads(lockgraph("status", space.path, "--tables", "lock_waits")) == {
        "lock_waits": []}
    assert json.loads(lockgraph("kill", space.path, AWKWARD, "--json")) == {
        "txn": AWKWARD, "holds_freed": 1}
    for arguments in [["nobody"], []]:
        error = json.loads(lockgraph("kill", space.path, *arguments, "--json", status=64))
        assert error["error"] == "invalid"


def test_status_draws_a_tree_under_each_root_blocker(space, db):
    play(db, "r1?a:S r2?a:S w1?b@east w1?a r3?a:S w2?b@east idle?c t1?x t2?y t1?y t2?x")
    assert status_lines(space) == [
        "6 locks held, 3 requests waiting",
        "r1",
        "└─ holds 'a' in S for T",
        "   ├─ w1  waits T for X",
        "   │  └─ holds 'b' at east in X for T",
        "   │     └─ w2  waits T for X",
        "   └─ r3  waits T for S, behind those ahead",
        "r2",
        "└─ holds 'a' in S for T  (its waiters are above)",
        "Holders that nobody waits for:",
        "  idle  holds 'c' in X",
        "  t1  holds 'x' in X, 'y' in X",
        "Recent deadlocks, which `lockgraph graph DATABASE --deadlock ID` draws:",
        "  ID 1, T ago: edge-chasing aborted t2",
        "    t2 waited for t1 on 'x'",
        "    t1 waited for t2 on 'y'",
    ]


def test_status_shows_a_standing_cycle(space, db):
    db.call("lock_config", "detect", "manual")
    play(db, "t1?a:S t2?a:S t1?a t2?a")
    assert status_lines(space)[1:] == [
        "Deadlock: t2 → t1 → t2; the victim would be t2",
        "t2",
        "└─ holds 'a' in S for T",
        "   └─ t1  waits T for X",
        "      └─ holds 'a' in S for T",
        "         └─ t2  waits T for X",
    ]


def test_a_holder_in_doubt_is_shown_first_and_refuses_run_and_kill(space, db):
    play(db, "other?b t?a")
    db.call("lock_prepare", "t", "redo 7")
    db.call("lock_abandon", "t")
    assert status_lines(space)[2] == "  t (in-doubt, note 'redo 7')  holds 'a' in X"
    assert "lock_rollback('t')" in lockgraph("run", space.path, "a", "--", "true", status=75)
    assert "prepared" in lockgraph("kill", space.path, "t", status=64)


def test_status_shows_a_waiter_that_only_a_stopped_site_holds_up(space, db):
    play(db, "t1?a@east t2?a@east")
    db.call("lock_stop_site", "east")
    db.call("lock_rollback", "t1")
    assert status_lines(space)[1:] == ["t2  waits T for 'a' at east in X"]
    lockgraph("run", space.path, "a", "--site", "east", "--", "true", status=69)


def test_status_of_a_long_chain_and_a_crowd_stays_narrow_and_short(space, db):
    play(db, " ".join(f"c{n}?n{n} c{n}?n{n - 1}" for n in range(1, 201)))
    play(db, " ".join(f"r{n}?hot:S" for n in range(100)))
    play(db, " ".join(f"w{n}?hot" for n in range(100)))
    lines = status_lines(space)
    assert sum("waits T" in line for line in lines) == 199 + 100
    assert len(lines) < 800 and max(map(len, lines)) < 80


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_every_subcommand_answers_while_the_database_is_locked(space, db, journal):
    db.rows(f"PRAGMA journal_mode = {journal}")
    db.rows("PRAGMA locking_mode = exclusive")
    db.rows("BEGIN EXCLUSIVE")
    db.call("lock_config", "label", AWKWARD)
    db.call("lock_acquire", "é" * 512)
    text = lockgraph("status", space.path)
    assert f"({PROGRAM_NAME}, pid {os.getpid()}, '{AWKWARD_SHOWN}')  holds 'éé" in text
    assert len(json.loads(lockgraph("status", space.path, "--json"))["lock_table"]) == 1
    assert "Nobody is waiting" in lockgraph("graph", space.path)
    lockgraph("run", space.path, "other", "--", sys.executable, "-IS", "-c", "")
    lockgraph("kill", space.path, db.call("lock_self"))


def test_watch_follows_changes(space, db, start):
    watcher = start("status", space.path, "--watch", "--interval-ms", "5", "--json")
    assert json.loads(watcher.stdout.readline())["lock_table"] == []
    db.call("lock_acquire", "a")
    wait_until(lambda: json.loads(watcher.stdout.readline())["lock_table"], "the lock to show")


def test_watch_redraws_a_terminal(space):
    screen, terminal = os.openpty()
    command = [*DIE_WITH_PARENT, PROGRAM, "status", space.path, "--watch", "--interval-ms", "5"]
    with subprocess.Popen(command, stdout=terminal) as watcher, open(screen, "rb") as frames:
        os.close(terminal)
        lines = [frames.readline() for _ in range(2)]
        watcher.kill()
    assert all(b"\x1b[H\x1b[J" in line and b"0 locks held" in line for line in lines)


def svg_texts(svg):
    """The lines of text in each cluster, node and edge."""
    texts = {"cluster": [], "node": [], "edge": []}
    for group in ElementTree.fromstring(svg).iterfind(".//{*}g"):
        if group.get("class") in texts:
            texts[group.get("class")].append([text.text for text in group.iterfind("{*}text")])
    return texts


def test_graph_marks_sites_the_cycle_and_its_victim(space, db):
    db.call("lock_config", "detect", "manual")
    play(db, "t1?a@east t2?b@west t3?a@east t1?b@west t2?c t1?d t2?d")
    drawn = json.loads(lockgraph("graph", space.path, "--json"))
    assert sorted(tuple(node.values()) for node in drawn["nodes"]) == [
        ("t1", "west", True, False), ("t2", "local", True, True), ("t3", "east", False, False)]
    assert sorted((edge["waiter"], edge["blocker"], edge["on_cycle"])
                  for edge in drawn["edges"]) == [
        ("t1", "t2", True), ("t2", "t1", True), ("t3", "t1", False)]
    assert lockgraph("graph", space.path).count("penwidth") == 4
    texts = svg_texts(lockgraph("graph", space.path, "--svg"))
    assert texts["cluster"] == [["site east"], ["site local"], ["site west"]]
    assert [lines[0] for lines in texts["node"] if "(victim)" in lines] == ["t2"]


def test_graph_draws_a_past_deadlock_and_keeps_text_as_text(space, db):
    assert "no deadlock" in lockgraph("graph", space.path, "--deadlock", "1", status=64)
    long_name = "é" * 512
    for txn, name in [("t1", AWKWARD), (AWKWARD, long_name)]:
        db.call("lock_begin", txn)
        db.call("lock_request", txn, name)
    db.call("lock_request", "t1", long_name)
    assert db.call("lock_request", AWKWARD, AWKWARD) == "aborted"
    texts = svg_texts(lockgraph("graph", space.path, "--deadlock", " 1", "--svg"))
    assert sorted(map("".join, texts["node"])) == ["t1", AWKWARD_SHOWN + "(victim)"]
    assert sorted(map("".join, texts["edge"])) == ["é" * 112 + "…", AWKWARD_SHOWN]
    assert "Deadlock 1," in lockgraph("graph", space.path, "--deadlock", "last")
    assert "from 1 to 1" in lockgraph("graph", space.path, "--deadlock", "2", status=64)


def test_a_graph_too_large_to_draw_is_refused(space, db):
    db.call("lock_config", "deadlock", "none")
    play(db, " ".join([f"r{n}?hot:S" for n in range(400)] + ["w?hot", "x?hot", "y?hot"]))
    assert "1202 edges" in lockgraph("graph", space.path, "--svg", status=74)
    play(db, " ".join(f"w{n}?hot" for n in range(250)))
    assert "100000 edges" in lockgraph("graph", space.path, status=74)


def test_svg_without_graphviz_says_what_to_install(space, tmp_path):
    without = {**os.environ, "PATH": str(tmp_path)}
    assert "install graphviz" in lockgraph("graph", space.path, "--svg", status=69, env=without)
