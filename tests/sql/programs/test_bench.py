"""lockgraph-bench: that it measures, audits, refuses and cleans up. Never how fast anything is."""

import json
import os
import re
import signal
import subprocess
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import pytest
from harness import BUILD, DIE_WITH_PARENT, PATIENCE_S, ROOT, wait_until

PROGRAM = BUILD / "bin" / "lockgraph-bench"
SCHEMES = ["edge-chasing", "centralized", "path-pushing", "wait-die", "wound-wait"]
PEERS = ["berkeley-db", "rocksdb", "flock", "sqlite-row", "postgresql", "mariadb", "redis"]
# Locks are held for a while, so that transactions meet even on one busy core.
CROWDED = "--processes 4 --accounts 5 --work-us 20"

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="built without LOCKGRAPH_BENCH")


class Bench:
    def __init__(self, scratch):
        self.scratch = scratch
        # A sanitizer preloaded for Python's sake would end up in the peers' servers.
        self.env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        self.env["TMPDIR"] = str(scratch)

    def start(self, words, *more):
        return subprocess.Popen([*DIE_WITH_PARENT, PROGRAM, *words.split(), *more], env=self.env,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                                start_new_session=True)

    def run(self, words, *more, status=0):
        process = self.start(words, *more)
        out, err = process.communicate(timeout=3 * PATIENCE_S)
        assert process.returncode == status, err
        self.assert_nothing_left(process)
        return out, err

    def json(self, words, *more, status=0):
        return json.loads(self.run("--json " + words, *more, status=status)[0])

    def processes_in_scratch(self):
        """Servers work in their scratch folders, and may leave our session."""
        found = []
        for cwd in Path("/proc").glob("[0-9]*/cwd"):
            try:
                if os.readlink(cwd).startswith(str(self.scratch)):
                    found.append(int(cwd.parent.name))
            except OSError:
                pass
        return found

    def assert_nothing_left(self, process):
        assert list(self.scratch.iterdir()) == []
        assert self.processes_in_scratch() == []
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)


@pytest.fixture
def bench():
    # Not tmp_path, which is too long for a socket and closed to the user that PostgreSQL runs as.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o711)
        yield Bench(Path(folder))


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize("options, causes", [
    ("", {"deadlock"}),
    ("--read-share 0.5 --skew 1.2 --seed 7 --victim fewest-locks", {"deadlock"}),
    ("--sites 3 --deadlock edge-chasing", {"deadlock"}),
    ("--sites 3 --deadlock Centralized --victim lowest_priority", {"deadlock"}),
    ("--sites 3 --deadlock path-pushing", {"deadlock"}),
    ("--sites 3 --deadlock wait-die", {"died"}),
    ("--sites 3 --deadlock wound-wait", {"wounded"}),
])
def test_stress_conserves_money_and_counts_aborts_by_cause(bench, options, causes):
    [row] = bench.json(f"stress {CROWDED} --seconds 0.3 {options}")["stress"]
    assert row["money_off_by"] == 0
    assert row["commits"] > 0
    assert {cause for cause in ("deadlock", "died", "wounded") if row[cause]} == causes
    assert 4 * 20 * 0.98 <= row["p50_us"] <= row["p99_us"] <= row["max_us"]


def test_stress_without_locks_fails_its_audit(bench):
    out, err = bench.run(f"stress {CROWDED} --seconds 0.3 --no-locks --read-share 0.3", status=1)
    lost, changed = re.search(r"money is not conserved.* (\d+) updates.* (\d+) bal", err).groups()
    assert int(lost) > 0 and int(changed) > 0
    _, header, row = out.splitlines()
    assert header.split()[-1] == "money_off_by" and len(header) == len(row)


def test_pair_compares_with_the_floor(bench):
    rows = bench.json("pair --held 2000 --permits 3 --rounds 2 --seconds 0.002")["pair_held"]
    assert column(rows, "manager") == [
        "floor", "lockgraph", "berkeley-db", "first-permit", "last-permit"]
    for row in rows:
        assert row["times_floor"] == pytest.approx(row["pair_ns"] / rows[0]["pair_ns"])


def test_reads_compares_with_stock_sqlite(bench):
    rows = bench.json("reads --rounds 2 --reads 50")["reads"]
    assert column(rows, "isolation") == ["stock", "snapshot", "read-committed"] * 2
    assert rows[5]["over_stock_ns"] == pytest.approx(rows[5]["read_ns"] - rows[3]["read_ns"])


def test_limits_measures_every_figure(bench):
    rows = bench.json("limits --kills 2 --idle-seconds 0.05 --locks 5000 --connections 20 "
                      "--transactions 50 --edges 10,1000 --waiters 40 --rounds 1 "
                      "--seconds 0.05")["limits"]
    # So short a bank may have no deadlock, and drops no event.
    assert len(rows) == 17 and all(row["value"] > 0 for row in rows[:-2])
    assert "lock_cycles on 1,000 edges, ns each" in column(rows, "figure")


def test_scale_measures_every_figure(bench):
    rows = bench.json("scale --holders 50 --holds 50 --rounds 1 --sleepers 20 --kills 2 "
                      "--idle-seconds 0.05")["scale"]
    assert len(rows) == 6 and all(row["value"] > 0 for row in rows)


def test_compare_has_every_scheme_at_every_level(bench):
    rows = bench.json("compare --accounts 6,1000 --processes 4 --work-us 20 --rounds 1 "
                      "--seconds 0.15 --collect-ms 5")["compare"]
    assert [(row["accounts"], row["scheme"]) for row in rows] == [
        (accounts, scheme) for accounts in (1000, 6)
        for scheme in [*SCHEMES, "centralized, 5 ms"]]
    for row in rows[6:9] + rows[11:]:
        assert row["deadlocks"] > 0 and row["messages_each"] > 0 and row["wasted_pct"] > 0
    for row in rows[9:11]:
        assert row["aborts_per_100"] != 0 and row["deadlocks"] is None


def test_peers_measures_each_peer_or_says_why_not(bench):
    report = bench.json("peers --rounds 1 --seconds 0.02 --held 1000 --hot 2 --accounts 8 "
                        "--rings 3 --long-ring 100")
    missing = {re.match(r"Left out (\S+):", note)[1] for note in report["notes"]}
    assert missing <= {"rocksdb", "postgresql", "mariadb", "redis"}
    present = ["lockgraph"] + [peer for peer in PEERS if peer not in missing]
    assert column(report["pair"], "manager") == ["floor"] + present
    assert column(report["hot"], "manager") == present + ["lockgraph, turn_ms"]
    for table in "apart", "bank":
        assert column(report[table], "manager") == present
    assert column(report["ring"], "manager") == [
        name for name in present if name not in ("flock", "sqlite-row", "redis")]
    assert column(report["ring"], "victims")[0] == 1
    assert column(report["long_ring"], "members") == [10, 100]
    assert len(report["reader"]) == 1
    ours, berkeley = column(report["pair"], "pair_ns")[1:3]
    [ratio] = [row for row in report["ratios"] if row["figure"] == "pair: time over Berkeley DB's"]
    assert ratio["value"] == pytest.approx(ours / berkeley)
    assert ratio["met"] == ("yes" if ours <= berkeley else "no")


def test_switches_ends_right_where_a_plain_cache_does_not(bench):
    report = bench.json("switches --scenes 120 --pause-ms 200 --report-ms 5 --late-ms 100 "
                        "--lost-share 0.1 --press-share 1 --kill-every 10 --devices 5,50 "
                        "--rounds 1 --seconds 0.02")
    cache, *_, ours = report["scenes"]
    assert cache["wrong_final_states"] > 0 and cache["lamps_flickered"] > 0
    assert ours["wrong_final_states"] == ours["lamps_flickered"] == 0
    assert ours["kills"] == 12 and ours["commands"] >= 60
    assert len(report["scenes"]) + len(report["notes"]) == 4
    assert [(row["devices"], row["in_use"]) for row in report["rate"][-3:]] == [
        (5, 5), (50, 5), (50, 50)]


def test_bridge_times_each_way_to_a_lamp(bench):
    report = bench.json("bridge --rounds 1 --seconds 0.02")
    assert [row["request"] for row in report["bridge"] if row["p50_us"] > 0] == [
        "no bridge", "from SQL", "from a hub"]
    assert [row["goal"] for row in report["bridge_goals"]] == ["at most 1"] * 2


def test_a_server_that_fails_is_reported_with_its_output(bench, tmp_path):
    server = tmp_path / "redis-server"
    server.write_text("#!/bin/sh\necho out of order\nexit 3\n")
    server.chmod(0o755)
    bench.env["PATH"] = f"{tmp_path}:{bench.env['PATH']}"
    _, err = bench.run("peers --peers redis", status=1)
    assert "redis-server" in err and "status 3" in err and "out of order" in err


@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_leaves_no_process_and_no_file(bench, send, number):
    process = bench.start("peers --parts hot --peers redis,mariadb,postgresql --seconds 60")
    assert any("hot name" in line for line in process.stderr)
    send(process.pid, number)
    process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 128 + number
    bench.assert_nothing_left(process)


def test_a_worker_that_dies_fails_the_run(bench):
    def children(pid):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    process = bench.start("stress --seconds 60")
    [runner] = wait_until(lambda: children(process.pid))
    os.kill(int(wait_until(lambda: children(runner))[0]), signal.SIGKILL)
    _, err = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 1 and "died: Killed" in err
    bench.assert_nothing_left(process)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.words = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.words.append(data)


def test_the_report_is_one_page_that_needs_nothing_else(bench, tmp_path):
    path = tmp_path / "<script>&lt.html"
    report = bench.json("compare --accounts 500,1000 --sites 1 --processes 1 --rounds 1 "
                        "--seconds 0.01 peers --parts pair --peers flock --rounds 1 --seconds 0.01",
                        "--report", path)
    page = Page(path.read_text())
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    assert any(word.endswith(str(path)) for word in page.words)
    assert page.tags.count("table") == 3 and page.tags.count("polyline") >= len(SCHEMES)
    for row in report["pair"]:
        assert page.words.count(row["manager"]) == 2, "once in the chart, once in the table"


@pytest.mark.parametrize("words, status, message", [
    ("", 2, "subcommand is required"),
    ("stres", 2, "stres"),
    ("stress --processes 0", 2, "--processes: '0' is not a whole number from 1 to 1000"),
    ("stress --processes 2.5", 2, "not a whole number"),
    ("stress --accounts 99999999999999999999", 2, "not a whole number"),
    ("stress --seconds nan", 2, "--seconds: 'nan' is not a number"),
    ("stress --deadlock none", 2, "'none' is not edge-chasing, centralized"),
    ("stress --locks 9 --accounts 3", 1, "cannot lock 9 different accounts"),
    ("compare --accounts 100,3", 1, "cannot lock 4 different accounts"),
    ("peers --hot 2,,8", 2, "--hot: '' is not a whole number"),
    ("peers --peers oracle", 2, "'oracle' is not berkeley-db"),
    ("pair --extension missing.so", 2, "missing.so"),
    (f"pair --extension {ROOT / 'CMakeLists.txt'}", 1, "cannot load"),
    ("--report /dev/null/page.html", 1, "cannot write '/dev/null/page.html'"),
])
def test_bad_options_get_a_clear_error(bench, words, status, message):
    out, err = bench.run(words, status=status)
    assert out == "" and err.startswith("lockgraph-bench: ") and message in err


@pytest.mark.parametrize("subcommand", ["", "stress", "pair", "limits", "compare", "peers",
                                        "switches", "rows", "reads"])
def test_every_option_is_documented(bench, subcommand):
    manual = (ROOT / "docs" / "benchmarks.md").read_text()
    section = manual.split(f"\n## {subcommand}\n")[1] if subcommand else manual
    options = set(re.findall(r"^  (--[a-z-]+)", bench.run(subcommand + " --help")[0], re.M))
    assert options and options <= set(re.findall(r"--[a-z-]+", section.split("\n## ")[0]))
