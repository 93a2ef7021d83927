"""Measures each scenario, and tells whether a protocol changes the leaderboard."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile

import numpy as np

from splitaudit.data.arrays import Array, Mask
from splitaudit.evaluation.estimates import (
    Z_95,
    as_figure,
    mean_scores,
    paired_gaps,
    preferences,
    standard_errors,
    tau_b,
    tie_rate,
    user_means,
)
from splitaudit.studies.sampling.result import (
    Answer,
    Enough,
    SampledModelResult,
    Scenario,
    Swap,
    Unsettled,
)
from splitaudit.studies.sampling.samplers import FULL, SamplerSetting

ACROSS_DRAWS = 4
"""The lead, in standard errors, that other draws of the negatives keep.

Users' lists are drawn independently, so two draws differ with a deviation of at most √2 standard
errors. Fewer than one draw in 400 then reverses such a lead.
"""


def answer(
    scores: Array,
    settings: Sequence[SamplerSetting],
    models: Sequence[str],
    protocol: SamplerSetting,
    seed: int,
    *,
    items: int,
    own: Collection[str] = (),
    deviations: Array | None = None,
) -> Answer:
    """Compares the protocol with all `items`. `own` are the models that are not probes.

    `scores` is settings × users × models. Where they are expected values, not those of one draw,
    `deviations` has their standard deviations over draws.
    """
    order = np.argsort(-mean_scores(scores[settings.index(FULL)]), kind="stable")
    names, means = [models[number] for number in order], mean_scores(scores)[:, order]
    full, sampled = (scores[settings.index(one)][:, order] for one in (FULL, protocol))
    full_means, sampled_means = (means[settings.index(one)] for one in (FULL, protocol))

    better, worse = np.triu_indices(len(models), 1)
    gaps = paired_gaps(full[:, better] - full[:, worse], seed)
    reversals = paired_gaps(sampled[:, worse] - sampled[:, better], seed)
    separated = np.array([gap.above_zero for gap in gaps])

    def keeps(setting: SamplerSetting, margin: float) -> Mask:
        """The separated pairs whose better model leads by `margin` standard errors."""
        number, first, second = settings.index(setting), order[better], order[worse]
        leads = scores[number][:, first] - scores[number][:, second]
        errors = standard_errors(leads)
        if deviations is not None:  # However two scores are correlated, their gap varies no more.
            most = deviations[number][:, first] + deviations[number][:, second]
            errors = np.hypot(errors, standard_errors(most))
        return np.asarray(separated & (mean_scores(leads) > margin * errors))

    # The pairs that must hold do not depend on which are separated, or fewer users would ask less.
    is_own = np.array([name in own for name in names])
    both_own = is_own[better] & is_own[worse]
    leading = (better == 0) | (both_own & (better == is_own.argmax()))
    sized = [setting for setting in settings if setting.n and both_own.any()]
    holds = {one: bool(keeps(one, ACROSS_DRAWS)[leading | both_own].all()) for one in sized}
    kept = keeps(protocol, Z_95)
    full_sign, sampled_sign = (np.sign(m[better] - m[worse]) for m in (full_means, sampled_means))
    rows = zip(
        names,
        user_means(full, seed),
        user_means(sampled, seed),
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
            for name, f, s, a, b in rows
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
    """Each model's place from 1. Equal means share a place."""
    return [1 + int(np.count_nonzero(means > mean)) for mean in means]


def _enough(
    holds: Mapping[SamplerSetting, bool], protocol: SamplerSetting, items: int
) -> list[Enough]:
    """For each sampler, the least n from which the order `holds`; the cheapest first.

    An n counts only if every larger one holds too, and if it is less than all other items.
    """
    found = []
    for sampler in dict.fromkeys(setting.sampler for setting in holds):
        from_largest = [setting for setting in reversed(list(holds)) if setting.sampler == sampler]
        sizes = [n for _, n in takewhile(holds.get, from_largest) if n and n < items - 1]
        found.append(Enough(sampler=sampler, n=min(sizes, default=None)))
    return sorted(found, key=lambda one: (one.n or np.inf, one.sampler != protocol.sampler))


def measured_scenarios(
    logs: Array,
    settings: Sequence[SamplerSetting],
    models: Sequence[str],
    seed: int,
    truth: Array | None,
) -> Iterator[list[Scenario]]:
    """For each log, its `leaderboards` with estimates of the measures that are taken per user.

    Each of `logs`, and the ground `truth` if there is one, is scores as settings × users × models.
    """
    full, true = settings.index(FULL), None if truth is None else preferences(truth)
    for scores in logs:
        own = np.stack([preferences(one) for one in scores])
        measures = {"tie_rate": tie_rate(own), "fidelity": tau_b(own, own[full])}
        if true is not None:
            measures |= {"robustness": tau_b(own, true), "predictive_power": tau_b(own, true[full])}
        means = user_means(np.concatenate(list(measures.values())).T, seed)
        yield [
            one.model_copy(update=dict(zip(measures, means[n :: len(settings)], strict=True)))
            for n, one in enumerate(leaderboards(scores, settings, models, truth))
        ]


def leaderboards(
    scores: Array,
    settings: Sequence[SamplerSetting],
    models: Sequence[str],
    truth: Array | None = None,
) -> list[Scenario]:
    """A scenario for each setting, with the models' mean scores and their order's agreement.

    `scores`, and those on the ground truth in `truth`, are settings × users × models.
    """
    means, full = mean_scores(scores), settings.index(FULL)
    order = preferences(means, None)
    agreement, with_truth = tau_b(order, order[full]), np.full(len(settings), np.nan)
    if truth is not None:
        with_truth = tau_b(order, preferences(mean_scores(truth[full]), None))
    return [
        Scenario(
            sampler=setting.sampler,
            n=setting.n,
            ndcg=dict(zip(models, means[number].tolist(), strict=True)),
            leaderboard_agreement=as_figure(agreement[number]),
            truth_agreement=as_figure(with_truth[number]),
        )
        for number, setting in enumerate(settings)
    ]
