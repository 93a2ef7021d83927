"""Turns users' scores before and after each change into effects, and tells them from noise."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from splitaudit.data.arrays import Array
from splitaudit.evaluation.estimates import (
    FEWEST_USERS,
    estimate,
    kendall_tau,
    ratios,
    resampled_sums,
)
from splitaudit.studies.impact.options import Choice
from splitaudit.studies.impact.result import Effect, Shift
from splitaudit.studies.impact.trials import Scores

LEVEL = 0.05
LARGE = 0.25
"""A change is put down to noise only if it is surely under this share of the best score."""


class Contrast(NamedTuple):
    """Users' scores before and after one change. `after` has them for each seed of the change."""

    id: str
    choice: Choice
    label: str
    setting: str
    before: Scores
    after: Sequence[Scores]


def effects(
    contrasts: Sequence[Contrast], models: Sequence[str], seed_std: Array, seed: int
) -> list[Effect]:
    """The effect of each contrast: the clear ones first, and of those the largest.

    `seed_std` is each model's standard deviation over trainings.
    """
    if not contrasts:
        return []
    users = np.unique(np.concatenate([s.users for c in contrasts for s in (c.before, *c.after)]))
    # Most contrasts have the same scores before, which are resampled only once.
    draws = {id(side[0]): side for c in contrasts for side in ([c.before], c.after)}
    sides = {key: _by_user(users, side) for key, side in draws.items()}
    resampled = dict(zip(sides, _resampled_means(list(sides.values()), seed), strict=True))
    # Bonferroni's rule: a study of a log in which nothing matters should report nothing.
    z = NormalDist().inv_cdf(1 - LEVEL / (2 * len(contrasts) * len(models)))
    found = []
    for contrast in contrasts:
        keys = id(contrast.before), id(contrast.after[0])
        own = [sides[key] for key in keys], [resampled[key] for key in keys]
        found.append(_effect(contrast, models, seed_std, z, *own))
    return sorted(found, key=lambda effect: _importance(effect.lead), reverse=True)


def _by_user(users: Array, draws: Sequence[Scores]) -> Array:
    """Each user's mean over the draws, or NaN for one who is in none."""
    means, counts = np.zeros((len(users), draws[0].values.shape[1])), np.zeros((len(users), 1))
    for scores in draws:
        at = np.searchsorted(users, scores.users)
        counts[at] += 1
        # A running mean keeps equal draws exactly equal.
        means[at] += (scores.values - means[at]) / counts[at]
    return np.where(counts > 0, means, np.nan)


def _resampled_means(sides: Sequence[Array], seed: int) -> list[Array]:
    """Each side's means in the same resamples of the users, of whom those with NaN drop out."""
    table = np.hstack([part for s in sides for part in (np.nan_to_num(s), ~np.isnan(s[:, :1]))])
    sums = np.hsplit(resampled_sums(csc_array(table), seed), len(sides))  # It is mostly zeros.
    return [ratios(own[:, :-1], own[:, -1:]) for own in sums]


def _effect(
    contrast: Contrast,
    models: Sequence[str],
    seed_std: Array,
    z: float,
    sides: Sequence[Array],
    resampled: Sequence[Array],
) -> Effect:
    """Judges one contrast. A shift is significant beyond `z` standard errors.

    `sides` has users × models before and after, and `resampled` the bootstrap means of both.
    """
    before, after = (np.nanmean(side, axis=0) for side in sides)
    changes, noise = resampled[1] - resampled[0], _noise(contrast.after, seed_std)
    moved = np.round(after - before, 12)
    users = min(len(scores.users) for scores in (contrast.before, *contrast.after))
    enough = users >= FEWEST_USERS
    error = np.maximum(np.nanstd(changes, axis=0), _error_of_a_subsample(sides))
    significant = enough & (np.abs(moved) > z * error)
    margin = np.maximum(z * error, 2 * noise)
    clear = enough & (np.abs(moved) > margin)
    # The rule of three: what no user of the sample shows may still be true of 3 in so many.
    at_most = np.abs(moved) + np.maximum(2 * error, 3 / users)
    small = enough & (at_most < LARGE * max(before.max(), after.max()))
    shifts = [
        Shift(
            model=model,
            before=before[m],
            after=after[m],
            change=estimate(moved[m], np.round(changes[:, m], 12)),
            relative=moved[m] / before[m] if before[m] else None,
            noise=noise[m],
            margin=margin[m] if enough else None,
            clear=bool(clear[m]),
            too_few_to_tell=not (significant[m] or small[m]),
        )
        for m, model in enumerate(models)
    ]
    former, winner = int(before.argmax()), int(after.argmax())
    lead = estimate(
        after[winner] - after[former], resampled[1][:, winner] - resampled[1][:, former]
    )
    return Effect(
        id=contrast.id,
        choice=contrast.choice,
        label=contrast.label,
        setting=contrast.setting,
        users=len(contrast.after[0].users),
        shifts=shifts,
        largest=max(shifts, key=_importance).model,
        too_few_to_tell=not clear.any() and any(shift.too_few_to_tell for shift in shifts),
        tau=kendall_tau(before, after),
        former_winner=models[former],
        winner=models[winner],
        upset=bool(
            enough and lead.above_zero and lead.value > 2 * np.hypot(*seed_std[[winner, former]])
        ),
    )


def _error_of_a_subsample(sides: Sequence[Array]) -> Array:
    """The standard error that comes from one side having fewer users than the other.

    The bootstrap cannot see it where the smaller side has few hits, and so hardly any variance.
    """
    fewer, more = sorted((side[~np.isnan(side[:, 0])] for side in sides), key=len)
    return np.asarray(more.std(axis=0) * np.sqrt(1 / max(len(fewer), 1) - 1 / len(more)))


def _noise(draws: Sequence[Scores], seed_std: Array) -> Array:
    """The standard deviation of one run's difference from the mean of the draws."""
    spread = seed_std * draws[0].refitted
    if len(draws) > 1:
        means = [scores.values.mean(axis=0) for scores in draws]
        spread = np.maximum(spread, np.round(np.std(means, axis=0, ddof=1), 12))
    return np.asarray(spread * np.sqrt(1 + 1 / len(draws)))


def _importance(shift: Shift) -> tuple[bool, float]:
    """The key that sorts shifts: a clear one is above all others, then size decides."""
    return shift.clear, abs(shift.change.value)
