"""Measures each scenario, and tells whether a protocol changes the leaderboard."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from splitaudit.data.arrays import Array, Mask
from splitaudit.evaluation.estimates import (
    FEWEST_USERS,
    interval,
    preferences,
    ratios,
    resampled_means,
    tau_b,
    tie_rate,
)
from splitaudit.studies.sampling.result import (
    Answer,
    Enough,
    Estimate,
    Measure,
    SampledModelResult,
    Scenario,
    Swap,
    Unsettled,
)
from splitaudit.studies.sampling.samplers import FULL, Scheme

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


BEYOND_NOISE = 1.96
"""The standard errors on each side of a 95% interval."""

ACROSS_DRAWS = 4
"""The lead, in standard errors, that other draws of the negatives keep.

Users' lists are drawn independently, so two draws differ with a deviation of at most √2 standard
errors. Fewer than one draw in 400 then reverses such a lead.
"""


def answer(
    scores: Array,
    schemes: Sequence[Scheme],
    models: Sequence[str],
    protocol: Scheme,
    seed: int,
    *,
    items: int,
    own: Collection[str] = (),
    deviations: Array | None = None,
) -> Answer:
    """Compares the protocol with all `items`. `own` are the models that are not probes.

    `scores` is schemes × users × models. Where they are expected values, not those of one draw,
    `deviations` has their standard deviations over draws.
    """
    order = np.argsort(-mean_scores(scores[schemes.index(FULL)]), kind="stable")
    names, means = [models[number] for number in order], mean_scores(scores)[:, order]
    full, sampled = (scores[schemes.index(one)][:, order] for one in (FULL, protocol))
    full_means, sampled_means = (means[schemes.index(one)] for one in (FULL, protocol))

    better, worse = np.triu_indices(len(models), 1)
    gaps = _paired(full[:, better] - full[:, worse], seed)
    reversals = _paired(sampled[:, worse] - sampled[:, better], seed)
    separated = np.array([gap.above_zero for gap in gaps])

    def keeps(scheme: Scheme, margin: float) -> Mask:
        """The separated pairs whose better model leads by `margin` standard errors."""
        number, first, second = schemes.index(scheme), order[better], order[worse]
        leads = scores[number][:, first] - scores[number][:, second]
        errors = _standard_errors(leads)
        if deviations is not None:  # However two scores are correlated, their gap varies no more.
            most = deviations[number][:, first] + deviations[number][:, second]
            errors = np.hypot(errors, _standard_errors(most))
        return np.asarray(separated & (mean_scores(leads) > margin * errors))

    # The pairs that must hold do not depend on which are separated, or fewer users would ask less.
    is_own = np.array([name in own for name in names])
    both_own = is_own[better] & is_own[worse]
    leading = (better == 0) | (both_own & (better == is_own.argmax()))
    sized = [scheme for scheme in schemes if scheme.n and both_own.any()]
    holds = {one: bool(keeps(one, ACROSS_DRAWS)[leading | both_own].all()) for one in sized}
    kept = keeps(protocol, BEYOND_NOISE)
    full_sign, sampled_sign = (np.sign(m[better] - m[worse]) for m in (full_means, sampled_means))
    standings = zip(
        names,
        estimates(full, seed),
        estimates(sampled, seed),
        _places(full_means),
        _places(sampled_means),
        strict=True,
    )
    return Answer(
        sampler=protocol.sampler,
        n=protocol.n,
        winner=names[0],
        sampled_winner=names[sampled_means.argmax()],
        leaderboard=[
            SampledModelResult(model=name, full=f, sampled=s, full_place=a, sampled_place=b)
            for name, f, s, a, b in standings
        ],
        pairs=len(gaps),
        separated_pairs=int(separated.sum()),
        swaps=[
            Swap(
                better=names[better[pair]],
                worse=names[worse[pair]],
                full_gap=gaps[pair],
                sampled_gap=reversals[pair],
            )
            for pair in np.flatnonzero(sampled_sign < full_sign)
        ],
        unsettled=[
            Unsettled(
                better=names[better[pair]],
                worse=names[worse[pair]],
                full_gap=gaps[pair],
                leading=leading[pair],
            )
            for pair in np.flatnonzero(~kept & ~(separated & (sampled_sign < 0)))
        ],
        own_models=[name for name in names if name in own],
        enough=_enough(holds, protocol, items),
    )


def _places(means: Array) -> list[int]:
    return [1 + int(np.count_nonzero(means > mean)) for mean in means]


def _standard_errors(gaps: Array) -> Array:
    """Of the column means of users × pairs, if each user's gap could as well have either sign."""
    return np.asarray(np.linalg.norm(gaps, axis=0) / len(gaps))


def _paired(gaps: Array, seed: int) -> list[Estimate]:
    """Bootstrap intervals, widened to the standard errors: resampling trusts a handful of users.

    Neither holds for very few users, whose gap may be any that two NDCGs can have.
    """
    if len(gaps) < FEWEST_USERS:
        return [Estimate(value=mean, low=-1, high=1) for mean in mean_scores(gaps)]
    margins = BEYOND_NOISE * _standard_errors(gaps)
    return [
        Estimate(
            value=gap.value,
            low=min(gap.low or 0, mean - margin),
            high=max(gap.high or 0, mean + margin),
        )
        for gap, mean, margin in zip(estimates(gaps, seed), mean_scores(gaps), margins, strict=True)
    ]


def _enough(holds: Mapping[Scheme, bool], protocol: Scheme, items: int) -> list[Enough]:
    """An n counts only if every larger one holds too, and if it is less than all other items."""
    found = []
    for sampler in dict.fromkeys(scheme.sampler for scheme in holds):
        from_largest = [scheme for scheme in reversed(list(holds)) if scheme.sampler == sampler]
        sizes = [n for _, n in takewhile(holds.get, from_largest) if n and n < items - 1]
        found.append(Enough(sampler=sampler, n=min(sizes, default=None)))
    return sorted(found, key=lambda one: (one.n or np.inf, one.sampler != protocol.sampler))
