"""The two controls, which keep the targets and take away one thing that a model could use."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from splitaudit.evaluation.histories import Histories
from splitaudit.evaluation.impact.trials import InapplicableError, Lab, Scores, Trial
from splitaudit.log.arrays import Array, Mask
from splitaudit.log.mixing import lots


def shuffled(trial: Trial, seed: int) -> Trial:
    """Every history in random order: in train, and as an input."""
    validation = replace(trial.validation, shuffle=seed) if trial.validation else None
    test = replace(trial.test, shuffle=seed)
    return Trial(trial.events.shuffled(seed), test, validation, trial.dataset)


def leakage(lab: Lab, periods: int) -> tuple[Scores, Scores]:
    """The same targets' scores after training with their future, and without it."""
    arms = [
        [lab.run(trial, f"Leakage, period {number}") for trial in pair]
        for number, pair in enumerate(period_trials(lab.base, periods, lab.seed), 1)
    ]
    if not arms:
        raise InapplicableError("No period of targets has both a past and a future in train.")
    leaky, clean = (
        Scores(
            np.concatenate([scores.users for scores in arm]),
            np.concatenate([scores.values for scores in arm]),
            arm[0].refitted,
        )
        for arm in zip(*arms, strict=True)
    )
    return leaky, clean


def period_trials(base: Trial, periods: int, seed: int) -> Iterator[tuple[Trial, Trial]]:
    """For each period's users: a train that reaches into their future, and one that ends before.

    The earliest targets are left out, since they have hardly any past to train on. So is a random
    half of the users, who supply the future: were a tested user's own input in one train and not
    in the other, that alone would move the scores.
    """
    if not base.dataset.clock.ordered:
        raise InapplicableError("The log has no times.")
    test, last = base.test, base.events.time.max()
    user, keys = test.user.take(test.column("case")), test.histories.user_key
    first = np.full(len(keys), np.iinfo(np.int64).max)
    np.minimum.at(first, user, test.column("time"))
    if not len(exposed := first[first < last]):
        raise InapplicableError("No target has any of train in its future.")
    shares = np.arange(1, periods + 1) / (periods + 1)
    starts = np.unique(np.quantile(exposed, shares, method="lower"))
    for start, end in pairwise([*starts, last]):
        tested = (first >= start) & (first < end) & (lots(keys, seed, "leakage") % 2 == 0)
        if tested.any() and (arms := _arms(base.events, start, keys[tested])):
            own = replace(base, test=test.where(tested.take(user)))
            yield replace(own, events=arms[0]), replace(own, events=arms[1])


def _arms(events: Histories, start: int, tested: Array) -> tuple[Histories, Histories] | None:
    """The past with its oldest events exchanged for the others' future, and the past itself.

    Both are stretches of time. Thinning the longer one at random would break up its histories.
    """
    is_past = events.time < start
    usable = events.where(is_past | np.repeat(~np.isin(events.user_key, tested), events.lengths))
    past = int(np.count_nonzero(is_past))
    if not (shift := min(len(usable.time) - past, past // 2)):
        return None
    later = _earliest(usable.time, past + shift) & ~_earliest(usable.time, shift)
    return usable.where(later), events.where(is_past)


def _earliest(times: Array, count: int) -> Mask:
    last = np.partition(times, count - 1)[count - 1]
    chosen: Mask = times < last
    chosen[np.flatnonzero(times == last)[: count - np.count_nonzero(chosen)]] = True
    return chosen
