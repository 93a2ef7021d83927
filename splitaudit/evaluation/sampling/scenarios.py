"""The four measures of every scenario, with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from splitaudit.evaluation.agreement import preferences, tau_b, tie_rate
from splitaudit.evaluation.bootstrap import interval, ratios, resampled_means
from splitaudit.evaluation.sampling.results import Estimate, Measure, Scenario
from splitaudit.evaluation.sampling.samplers import FULL, Scheme
from splitaudit.log.arrays import Array

_NOISE = 10  # Means that agree to so many decimals differ only by the order of their sums.


def estimates(values: Array, seed: int) -> list[Estimate]:
    """The mean of each column of users × columns. A user with NaN drops out of that column."""
    defined = np.count_nonzero(~np.isnan(values), axis=0)
    means = ratios(np.nansum(values, axis=0), defined)
    ends = interval(resampled_means(values, seed))
    return [
        Estimate(value=_figure(mean), low=_figure(low), high=_figure(high), undefined=undefined)
        for mean, low, high, undefined in zip(means, *ends, len(values) - defined, strict=True)
    ]


def mean_scores(scores: Array) -> Array:
    """Over the users of ... × users × models."""
    return np.asarray(scores.mean(axis=-2).round(_NOISE))


def leaderboards(
    scores: Array, schemes: Sequence[Scheme], models: Sequence[str], truth: Array | None = None
) -> list[Scenario]:
    """What the mean scores say. `scores` and `truth` are schemes × users × models."""
    means, full = mean_scores(scores), schemes.index(FULL)
    order = preferences(means, None)
    agreement, with_truth = tau_b(order, order[full]), np.full(len(schemes), np.nan)
    if truth is not None:
        with_truth = tau_b(order, preferences(mean_scores(truth[full]), None))
    return [
        Scenario(
            sampler=scheme.sampler,
            n=scheme.n,
            ndcg=dict(zip(models, means[number].tolist(), strict=True)),
            leaderboard_agreement=_figure(agreement[number]),
            truth_agreement=_figure(with_truth[number]),
        )
        for number, scheme in enumerate(schemes)
    ]


def per_user(scores: Array, full: int, truth: Array | None = None) -> dict[Measure, Array]:
    """Each measure as schemes × users. `truth` has the preferences on the ground truth."""
    own = np.stack([preferences(one) for one in scores])
    measures: dict[Measure, Array] = {"tie_rate": tie_rate(own), "fidelity": tau_b(own, own[full])}
    if truth is not None:
        measures |= {"robustness": tau_b(own, truth), "predictive_power": tau_b(own, truth[full])}
    return measures


class Measurer:
    """Measures logs, each given as schemes × users × models, against one ground truth or none."""

    def __init__(
        self, schemes: Sequence[Scheme], models: Sequence[str], seed: int, truth: Array | None
    ) -> None:
        self._schemes, self._models, self._seed, self._truth = schemes, models, seed, truth
        self._preferred = None if truth is None else preferences(truth)

    def scenarios(self, scores: Array) -> list[Scenario]:
        measures = per_user(scores, self._schemes.index(FULL), self._preferred)
        found = estimates(np.concatenate(list(measures.values())).T, self._seed)
        plain = leaderboards(scores, self._schemes, self._models, self._truth)
        updates: list[dict[str, Any]] = [
            dict(zip(measures, found[number :: len(plain)], strict=True))
            for number in range(len(plain))
        ]
        return [one.model_copy(update=more) for one, more in zip(plain, updates, strict=True)]


def _figure(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), _NOISE) + 0.0
