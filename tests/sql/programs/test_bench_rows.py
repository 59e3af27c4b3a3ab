"""lockgraph-bench on row-locked tables: that it measures and audits. Never how fast anything is."""

import pytest
from test_bench import CROWDED, SCHEMES, bench, column, pytestmark  # noqa: F401


@pytest.mark.parametrize("options", [*(f"--deadlock {scheme}" for scheme in SCHEMES), "--sites 3"])
def test_rows_keep_the_money_through_deadlocks_and_kills(bench, options):  # noqa: F811
    report = bench.json(f"stress --style rows {CROWDED} --read-share 0.1 --kills 8 --seconds 1"
                        f" {options}")
    assert report["failures"] == []
    assert column(report["stress"], "money_off_by") == [0]
    assert "were killed" in report["notes"][0]


def test_rows_without_locks_fail_the_audit(bench):  # noqa: F811
    _, err = bench.run(f"stress --style rows {CROWDED} --seconds 0.5 --no-locks", status=1)
    assert "money is not conserved" in err


def test_rows_reports_every_goal(bench):  # noqa: F811
    report = bench.json("rows --processes 3 --rounds 1 --seconds 0.1 --rows 1000")
    assert report["failures"] == []
    assert set(column(report["rows"], "store")) == {"stock", "lock_rows", "postgresql"}
    assert (len(report["rows_goals"]), len(report["rows_large"])) == (6, 4)
