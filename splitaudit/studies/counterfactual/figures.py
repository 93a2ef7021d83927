"""The estimates of `counterfactual` as the records of its result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from splitaudit.data.arrays import Array
from splitaudit.evaluation.estimates import Difference, Jackknife, differences
from splitaudit.studies.counterfactual.checks import LoggedPolicies
from splitaudit.studies.counterfactual.estimators import weighted_mean
from splitaudit.studies.counterfactual.feedback import Feedback
from splitaudit.studies.counterfactual.result import LOGGED, Estimator, Interval, PolicyValue

_MOST_POSITIONS = 20
_COMPARED: tuple[Estimator, ...] = ("snips", "ips", "dr")  # The direct one's bias is untested.


def figures(logged: LoggedPolicies, kinds: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of the result that hold values and differences; none if no row can be used."""
    if not (log := logged.used):
        return {}
    own, users = log.mean(log.reward), len(log.unit_rows)
    policies = {
        name: PolicyValue(
            given_as=kinds[name],
            **{key: interval(log, found) for key, found in policy.estimates.items()},
            effective_rows=policy.effective_rows,
            mean_weight=policy.mean_weight.estimate(),
            largest_weight=policy.weight.max(),
            heaviest_share=policy.heaviest_share,
            unseen_mass=logged.unseen[name],
            by_position=_by_position(log, policy.weight),
        )
        for name, policy in logged.policies.items()
    }
    comparisons: dict[str, dict[str, dict[Estimator, Difference]]] = {}
    for key in _COMPARED if np.ptp(log.reward) else ():
        values = {n: p.estimates[key] for n, p in logged.policies.items() if key in p.estimates}
        for (a, b), gap in differences(values | {LOGGED: own}, users, heavy_tails=True).items():
            comparisons.setdefault(a, {}).setdefault(b, {})[key] = gap
    return {
        "logged": interval(log, own),
        "logged_by_position": _by_position(log, np.ones(len(log))),
        "policies": policies,
        "comparisons": comparisons,
    }


def interval(log: Feedback, value: Jackknife) -> Interval:
    """A mean reward with its interval, which is skewed upwards if no reward is negative.

    A figure that no row moves, as without any click, is not known exactly, so it gets no interval.
    """
    found = value.heavy_tailed().estimate(
        "positive" if min(log.reward.min(), value.value) >= 0 else "any"
    )
    return found.model_copy(update={"low": None, "high": None} if found.low == found.high else {})


def _by_position(log: Feedback, weight: Array) -> dict[str, Interval]:
    """SNIPS at each of the first positions, if there are several."""
    names = log.position_names[:_MOST_POSITIONS] if log.position_names[1:] else []
    means = {name: weighted_mean(log, weight * (log.position == n)) for n, name in enumerate(names)}
    return {name: interval(log, mean) for name, mean in means.items() if mean}
