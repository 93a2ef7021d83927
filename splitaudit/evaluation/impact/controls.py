"""The two controls, which keep the targets and take away one thing that a model could use."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from splitaudit.evaluation.impact.trials import InapplicableError, Lab, Scores, Trial
from splitaudit.log.arrays import Array, Mask


def shuffled(trial: Trial, seed: int) -> Trial:
    """Every history in random order: in train, and as an input."""
    validation = replace(trial.validation, shuffle=seed) if trial.validation else None
    test = replace(trial.test, shuffle=seed)
    return Trial(trial.events.shuffled(seed), test, validation, trial.dataset)


def leakage(lab: Lab, periods: int) -> tuple[Scores, Scores]:
    """The same targets' scores after training with their future, and without it."""
    arms = [
        [lab.run(trial, f"Leakage, period {number}") for trial in pair]
        for number, pair in enumerate(period_trials(lab.base, periods), 1)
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


def period_trials(base: Trial, periods: int) -> Iterator[tuple[Trial, Trial]]:
    """For each period's users: a train that reaches into their future, and one that ends before.

    Both are unbroken stretches of time with equally many events. Thinning the longer one at
    random would break up its histories, and models would lose by that alone. The earliest
    targets are left out, since they have hardly any past to train on.
    """
    if not base.dataset.clock.ordered:
        raise InapplicableError("The log has no times.")
    test, times = base.test, base.events.time
    user = test.user.take(test.column("case"))
    first = np.full(len(test.histories), np.iinfo(np.int64).max)
    np.minimum.at(first, user, test.column("time"))
    if not len(exposed := first[first < times.max()]):
        raise InapplicableError("No target has any of train in its future.")
    shares = np.arange(1, periods + 1) / (periods + 1)
    starts = np.unique(np.quantile(exposed, shares, method="lower"))
    for start, end in zip(starts, [*starts[1:], times.max()], strict=True):
        past = int(np.count_nonzero(times < start))
        if shift := min(len(times) - past, past // 2):
            own = replace(base, test=test.where(((first >= start) & (first < end)).take(user)))
            later = _earliest(times, past + shift) & ~_earliest(times, shift)
            leaky, clean = (base.events.where(kept) for kept in (later, times < start))
            yield replace(own, events=leaky), replace(own, events=clean)


def _earliest(times: Array, count: int) -> Mask:
    last = np.partition(times, count - 1)[count - 1]
    chosen: Mask = times < last
    chosen[np.flatnonzero(times == last)[: count - np.count_nonzero(chosen)]] = True
    return chosen
