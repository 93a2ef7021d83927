"""Whether a protocol changes the leaderboard, and what it would take not to."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from splitaudit.evaluation.sampling.results import Answer, Enough, Standing, Swap
from splitaudit.evaluation.sampling.samplers import FULL, Scheme
from splitaudit.evaluation.sampling.scenarios import estimates, mean_scores
from splitaudit.log.arrays import Array


def answer(
    scores: Array, schemes: Sequence[Scheme], models: Sequence[str], protocol: Scheme, seed: int
) -> Answer:
    """`scores` is schemes × users × models."""
    order = np.argsort(-mean_scores(scores[schemes.index(FULL)]), kind="stable")
    names, means = [models[number] for number in order], mean_scores(scores)[:, order]
    full, sampled = (scores[schemes.index(one)][:, order] for one in (FULL, protocol))
    full_means, sampled_means = (means[schemes.index(one)] for one in (FULL, protocol))

    better, worse = np.triu_indices(len(models), 1)
    gaps = estimates(full[:, better] - full[:, worse], seed)
    reversals = estimates(sampled[:, worse] - sampled[:, better], seed)
    separated = np.array([gap.above_zero for gap in gaps])
    safe = [_leads(own, order[better[separated]], order[worse[separated]]) for own in scores]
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
            Standing(model=name, full=f, sampled=s, full_place=a, sampled_place=b)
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
        enough=_enough(schemes, safe, protocol) if separated.any() else [],
    )


def _places(means: Array) -> list[int]:
    return [1 + int(np.count_nonzero(means > mean)) for mean in means]


def _leads(scores: Array, better: Array, worse: Array) -> bool:
    """Whether each better model leads by a standard error, so that another draw would agree."""
    gaps = scores[:, better] - scores[:, worse]
    return bool((mean_scores(gaps) > gaps.std(axis=0) / np.sqrt(len(gaps))).all())


def _enough(schemes: Sequence[Scheme], keeps: Sequence[bool], protocol: Scheme) -> list[Enough]:
    """An n counts only if every larger one keeps the order too, so that luck does not."""
    tried: dict[str, list[tuple[int, bool]]] = {}
    for (sampler, n), kept in zip(schemes, keeps, strict=True):
        if n:
            tried.setdefault(sampler, []).append((n, kept))
    found = [
        Enough(sampler=name, n=min((n for n, _ in takewhile(_holds, own[::-1])), default=None))
        for name, own in tried.items()
    ]
    return sorted(found, key=lambda one: (one.n or np.inf, one.sampler != protocol.sampler))


def _holds(attempt: tuple[int, bool]) -> bool:
    return attempt[1]
