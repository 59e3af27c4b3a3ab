"""Runs the remote scenarios of tests/crash, which need two real hosts."""

import os
import subprocess

import pytest

from harness import BUILD, EXHAUSTIVE


@pytest.mark.timeout(3600 if EXHAUSTIVE else 120)
def test_deaths_and_failed_allocations_in_remote_requests(cluster):
    origin, home = cluster.start("ab")
    databases = {"LOCKGRAPH_ORIGIN": str(origin.space.path), "LOCKGRAPH_HOME": str(home.space.path)}
    done = subprocess.run([BUILD / "bin/crash_test", "--gtest_filter=*/Remote*"],
                          env=os.environ | databases, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PASSED  ] 6 tests" in done.stdout
