"""`lockgraph metrics`, and the manual's alert rules."""

import json
import re
import shutil
import sqlite3
import subprocess
import time

import pytest

from cli_kit import lockgraph
from harness import ROOT, environment_without_sanitizer
from history_kit import deadlock

PROMTOOL = (shutil.which(ROOT / "build-newest/prometheus/usr/bin/promtool")
            or shutil.which("promtool"))
needs_promtool = pytest.mark.skipif(not PROMTOOL, reason="./run test installs promtool")


def promtool(*arguments, **options):
    done = subprocess.run([PROMTOOL, *arguments], capture_output=True, text=True,
                          env=environment_without_sanitizer(), **options)
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(space):
    samples = re.findall(r"(?m)^lockgraph_(\S+) (\S+)$", lockgraph("metrics", space.path))
    return {name: float(value) for name, value in samples}


def counters(space):
    return {name: value for name, value in scrape(space).items()
            if "_total" in name or name.startswith("wait_seconds")}


def test_counts_gauges_and_the_histogram(space, db):
    deadlock(db)
    db.rows("SELECT lock_request(lock_begin('holder'), 'a'), lock_request(lock_begin('w'), 'a')")
    assert db.call("lock_try", "a", 110) == 0
    db.rows("SELECT lock_kill(lock_begin('idle'))")
    found = scrape(space)
    assert found.items() >= {
        "requests_total": 7, "waits_total": 4, "timeouts_total": 1, "wait_seconds_count": 3,
        'wait_seconds_bucket{le="+Inf"}': 3, 'aborts_total{cause="deadlock"}': 1,
        'aborts_total{cause="killed"}': 1, 'aborts_total{cause="died"}': 0, "waiting_requests": 1,
        "locked_names": 1, "connections": 1, "named_transactions": 3, "limit_bytes": 2**30,
        "used_bytes": db.stat("bytes_used")}.items()
    buckets = [value for name, value in found.items() if "_bucket" in name]
    assert buckets == sorted(buckets) and found['wait_seconds_bucket{le="0.1"}'] < 3
    assert 0.1 < found["wait_seconds_sum"] < 100 and 0.11 <= found["oldest_wait_seconds"] < 100
    db.call("lock_commit", "holder")
    assert scrape(space)["oldest_wait_seconds"] == 0


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_counters_outlast_the_last_connection(space, ending):
    for round_ in 1, 2, 3:
        process = space.process()
        deadlock(process)
        assert process.stat("deadlocks") == 1
        before = counters(space)
        getattr(process, ending)()
        assert counters(space) == before
        assert before['aborts_total{cause="deadlock"}'] == round_
        assert (before["requests_total"], before["wait_seconds_count"]) == (4 * round_, 2 * round_)


def test_a_transaction_in_doubt_shows_with_nobody_connected(space, db):
    db.rows("SELECT lock_request(lock_begin('T'), 'a'), lock_prepare('T')")
    space.close()
    first = scrape(space)
    assert (first["in_doubt_transactions"], first["connections"]) == (1, 0)
    assert scrape(space)["requests_total"] == first["requests_total"] == 1


def test_json_is_refused(space):
    assert json.loads(lockgraph("metrics", space.path, "--json", status=64))["error"] == "invalid"


@needs_promtool
def test_promtool_accepts_it_and_no_users_text_is_in_it(space, db):
    db.rows("SELECT lock_add_site('private'), lock_config('label', 'private'), "
            "lock_acquire('private'), lock_request(lock_begin('private'), 'private')")
    deadlock(db, "also private")
    time.sleep(0.002)
    text = lockgraph("metrics", space.path)
    assert "private" not in text
    promtool("check", "metrics", input=text)


@needs_promtool
def test_each_alert_rule_fires_on_its_trouble_alone(space, tmp_path):
    [rules] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/monitoring.md").read_text())
    (tmp_path / "rules.yml").write_text(rules)
    troubles = {"LockStall": ("oldest_wait_seconds", "0+60x20"),
                "LockAborts": ('aborts_total{cause="deadlock"}', "0+600x20"),
                "LockInDoubt": ("in_doubt_transactions", "1+0x20")}
    quiet = dict.fromkeys(scrape(space), "0+0x20")
    assert all(series in quiet for series, _ in troubles.values())
    tests = [{"interval": "1m",
              "input_series": [{"series": f"lockgraph_{name}", "values": values}
                               for name, values in {**quiet, series: trouble}.items()],
              "promql_expr_test": [{
                  "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m",
                  "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]}]}
             for alert, (series, trouble) in troubles.items()]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": tests}))
    promtool("test", "rules", "test.yml", cwd=tmp_path)


def test_a_statement_that_waits_in_parts_times_out_once(space, db):
    db.script("PRAGMA journal_mode = WAL; CREATE TABLE t(x); SELECT lock_queue_writes(60)")
    holder = space.connect()
    holder.rows("BEGIN IMMEDIATE")
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        db.rows("INSERT INTO t VALUES (1)")
    assert scrape(space)["timeouts_total"] == 1
    holder.script("COMMIT; SELECT lock_queue_writes(); BEGIN IMMEDIATE")
    assert db.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0] == 1
    assert scrape(space)["timeouts_total"] == 2
