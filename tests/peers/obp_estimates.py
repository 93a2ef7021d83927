"""Open Bandit Pipeline's estimates, with intervals, of FOLDER/policy.parquet on FOLDER/log.parquet.

They go to FOLDER/obp.json. This runs in that library's own environment.
"""

import json
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

# The library imports PyTorch, which these estimators never call. This saves it that time too.
torch = MagicMock(Tensor=type("Tensor", (), {}))
torch.utils.data.Dataset = object
for module in ("torch", "torch.nn", "torch.nn.functional", "torch.optim"):
    sys.modules[module] = torch

from obp import ope  # noqa: E402

folder = Path(sys.argv[1])
log, policy = (pd.read_parquet(folder / f"{name}.parquet") for name in ("log", "policy"))
chances = policy.pivot(index="kind", columns="item_id", values="probability").to_numpy()
kinds, items = chances.shape
positions = int(log["position"].max())
feedback = {
    "context": np.eye(kinds)[log["kind"]],
    "action": log["item_id"].to_numpy(),
    "reward": log["click"].to_numpy(),
    "position": log["position"].to_numpy() - 1,
    "pscore": log["propensity"].to_numpy(),
}
model = ope.RegressionModel(LogisticRegression(), items, positions)
rewards = model.fit_predict(**feedback, n_folds=2, random_state=0)  # The fewest that cross-fit.
estimators = [
    ope.InverseProbabilityWeighting(estimator_name="ips"),
    ope.SelfNormalizedInverseProbabilityWeighting(estimator_name="snips"),
    ope.DoublyRobust(estimator_name="dr"),
    ope.DirectMethod(estimator_name="direct"),
]
evaluation = ope.OffPolicyEvaluation(feedback, estimators)
distribution = np.repeat(chances[log["kind"]][:, :, None], positions, axis=2)
values = evaluation.estimate_policy_values(distribution, estimated_rewards_by_reg_model=rewards)
evaluation.estimate_intervals(distribution, estimated_rewards_by_reg_model=rewards, random_state=0)
(folder / "obp.json").write_text(json.dumps(values))
