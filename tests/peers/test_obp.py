"""The estimators of `counterfactual` beside those of Open Bandit Pipeline."""

import json

import pytest

import splitaudit
from benchmarks.bandits import Bandit, table

pytestmark = pytest.mark.extras


def test_the_estimates_agree(run_elsewhere, tmp_path):
    world = Bandit.softmax()
    log, policy = world.log(20_000, positions=3), table(world.new)
    log.write_parquet(tmp_path / "log.parquet")
    policy.write_parquet(tmp_path / "policy.parquet")

    run_elsewhere("SPLITAUDIT_OBP_PYTHON", "obp_estimates.py", tmp_path)
    ours = splitaudit.counterfactual(log, policies={"new": policy}).audit.policies["new"]

    theirs = json.loads((tmp_path / "obp.json").read_text())
    assert ours.ips.value == pytest.approx(theirs["ips"])
    assert ours.snips.value == pytest.approx(theirs["snips"])
    # The reward models differ, which moves a doubly robust estimate by far less than its noise.
    assert ours.dr.value == pytest.approx(theirs["dr"], abs=(ours.dr.high - ours.dr.low) / 4)
