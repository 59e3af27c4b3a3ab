"""What `./run cluster` plays, and `lockgraph-bench cluster`. Never how fast anything is."""

import os
import re
import subprocess

import pytest

from cluster_kit import PROGRAM
from harness import DIE_WITH_PARENT, EXTENSION, PATIENCE_S, ROOT, long_form
from test_bench import PROGRAM as BENCH_PROGRAM
from test_bench import bench  # noqa: F401


def test_the_example_plays_a_deadlock_and_an_election_and_cleans_up(bench):  # noqa: F811
    script = subprocess.Popen(
        [*DIE_WITH_PARENT, ROOT / "sql/cluster.sh", PROGRAM, EXTENSION], start_new_session=True,
        env={**os.environ, "TMPDIR": str(bench.scratch)}, stdout=subprocess.PIPE, encoding="utf-8")
    shown = script.communicate(timeout=2 * PATIENCE_S)[0]
    assert script.returncode == 0
    assert len(re.findall(r"T3@surabaya +│ edge-chasing", shown)) == 3
    assert re.search(r"T3 +│ aborted +│ deadlock", shown)
    (first, old), (second, new) = re.findall(r"(\w+) leads, with the token (\d+)", shown)
    assert first == "jakarta" != second and int(new) > int(old)
    bench.assert_nothing_left(script)


@pytest.mark.skipif(not BENCH_PROGRAM.exists(), reason="built without LOCKGRAPH_BENCH")
def test_the_benchmark_has_every_figure(bench):  # noqa: F811
    report = bench.json("cluster --rounds 1 --seconds 0.01 --idle-seconds 0.1")
    bare, *others = report["cluster"]
    assert bare["round_trips"] == 1 and len(others) == 5
    assert all(row["median_us"] > 0 for row in others)
    assert [row["goal"] for row in report["cluster_goals"] if row["goal"]] == [
        "at most 2", *["at most 10"] * 3, "at most 1.05", "at most 1"]


@pytest.mark.skipif(not BENCH_PROGRAM.exists(), reason="built without LOCKGRAPH_BENCH")
def test_the_benchmark_of_crowds_has_every_figure(bench):  # noqa: F811
    report = bench.json("crowds --rounds 1 --ring 6 --queue 12 --idle-waiters 5 --seconds 0.01")
    assert [row["ring_ms"] > 0 for row in report["crowds"]] == [True] * 3
    assert report["crowds"][0]["messages_each_long"] > 0
    assert [row["goal"] for row in report["crowd_goals"]] == ["at most 3", "at most 3", "at most 5"]


@pytest.mark.skipif(not BENCH_PROGRAM.exists(), reason="built without LOCKGRAPH_BENCH")
@long_form
def test_the_benchmark_of_failover_has_every_figure(bench):  # noqa: F811
    report = bench.json("failover --rounds 1 --seconds 0.01 --kills 1 --lease-ms 1000")
    assert all(row["median_us"] > 0 for row in report["failover"])
    assert [row["goal"] for row in report["failover_goals"]] == [
        "at most 1.5", "at least 10", "at most 2"]
