"""lockgraph-bench writers: that it measures and audits. Never how fast anything is."""

import pytest
from test_bench import bench, column, pytestmark  # noqa: F401


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_writers_reports_both_ways_to_wait_and_every_goal(bench, journal):  # noqa: F811
    report = bench.json(f"writers --journal {journal} --processes 3 --rounds 1 --seconds 0.2")
    assert report["failures"] == []
    assert column(report["writers"], "waits_by") == ["busy_timeout", "lock_queue_writes"]
    for row in report["writers"]:
        assert 0 < row["p50_us"] <= row["p99_us"] <= row["worst_us"]
        assert row["least_share"] <= 1 <= row["most_share"]
    assert (len(report["xact"]), len(report["writers_goals"])) == (3, 4)
