"""Interleaved transactions are serializable."""

import pytest
from harness import seeds
from histories import check_history

STEPS = 3000


@pytest.mark.parametrize("seed", seeds(3))
def test_histories_are_serializable(space, seed):
    anomalies, commits, failed_commits = check_history(space, seed, STEPS, ["here"] * 3)
    assert anomalies[:1] == []
    assert commits > STEPS / 20
    # The locks alone must do it, without the check against writers that bypass them.
    assert failed_commits == 0


def test_the_check_fails_where_a_clients_locks_meet_nobodys(space):
    anomalies, _, _ = check_history(space, 1, STEPS, ["here", "here", "elsewhere"])
    assert anomalies
