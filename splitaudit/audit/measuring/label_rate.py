"""How far the targets' rate of positives is from train's, beside what time and chance explain.

Rates are compared as log odds, which thinning the negatives moves by the same step at any rate.
The delays of labels are measured here too, since they lower the rate of the newest rows.
"""

import math
from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.histograms import DAY
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.data.arrays import Array, lazy
from splitaudit.data.events import Events
from splitaudit.data.schema import Role
from splitaudit.data.summaries import ValueCounts

_UNKNOWN_DRIFT = math.log(1.2)


class RateStep(NamedTuple):
    """The change in log odds from train to the targets, its standard error, and train's own."""

    size: float
    error: float
    drift: float

    @property
    def unexplained(self) -> float:
        """What is left of the step after one and a half times the drift and four errors."""
        return max(abs(self.size) - 1.5 * self.drift - 4 * self.error, 0)


class _Rates:
    """A subset's log odds of a positive in any stretch of time, which is measured in grains."""

    def __init__(self, subset: Profile) -> None:
        self.log, grain = subset.log, subset.dataset.grain
        self.rows = self.log.time_counts.grains
        self.first, self.end = int(self.rows.values[0]), int(self.rows.values[-1]) + 1

        def count(events: Events) -> tuple[ValueCounts, Array]:
            per_user = np.stack([events.count(events.is_positive), events.lengths]).astype(np.int64)
            return ValueCounts.of(events.time[events.is_positive] // grain), per_user @ per_user.T

        self.positives, self._products = self.log.summarise(count)

    @lazy
    def design_effect(self) -> float:
        """How many times the binomial variance a rate has, since one user's labels are alike."""
        rate = self.positives.total / self.rows.total
        residual = np.array([1, -rate])
        variance = float(residual @ self._products @ residual)
        return max(variance / (self.rows.total * rate * (1 - rate)), 1)

    def log_odds(self, start: Array | int, end: Array | int) -> tuple[Array, Array]:
        """The log odds from each start to before its end, and their binomial variance."""
        edges = np.array([start, end])
        positives, rows = (
            np.diff(own.below(edges), axis=0)[0] for own in (self.positives, self.rows)
        )
        yes, no = positives + 0.5, rows - positives + 0.5
        return np.log(yes / no), 1 / yes + 1 / no

    def drift(self, width: int, lag: int) -> float:
        """The greatest step, less its noise, between stretches of this width and `lag` apart."""
        reach = min(lag, (self.end - self.first) // 2)
        ends = self.rows.values + 1
        ends = ends[(ends - reach - width >= self.first) & (ends <= self.end)]
        if not (reach and len(ends)):
            return _UNKNOWN_DRIFT
        (late, own), (early, other) = (self.log_odds(t - width, t) for t in (ends, ends - reach))
        if not (is_busy := own + other < 1).any():
            return _UNKNOWN_DRIFT
        steps = np.abs(late - early) - 2 * np.sqrt(own + other)
        return max(float(steps[is_busy].max()), 0) * lag / reach


def arrivals(events: Events) -> tuple[Events, Array]:
    """The positives that have a label time, and those times."""
    chosen = events.positives
    times = chosen.column(Role.LABEL_TIME)
    return chosen.where(times.is_not_null().to_numpy()), times.drop_nulls().to_numpy()


def delays_of(events: Events) -> Array:
    """How long each positive waited for its label, where that is known."""
    arrived, times = arrivals(events)
    return np.asarray(times - arrived.time)


def usual_delays(train: Profile) -> ValueCounts:
    """The delays in grains in the older half of train, whose labels had the longest to arrive."""
    [middle], grain = train.log.times_at([train.events // 2]), train.dataset.grain
    return train.log.summarise(
        lambda e: ValueCounts.of(delays_of(e.between(None, middle)) // grain)
    )


def rate_step(holdout: Holdout) -> RateStep:
    """The least explained of some steps from train to the targets. Both must have both labels.

    After a cut in time, the targets' start is held against as long a stretch at the end of train,
    and against the nearest one at the same time of day and of the week. Otherwise, the wholes are.
    """
    train, targets = _Rates(holdout.train), _Rates(holdout.target)
    day = holdout.clock.ticks(DAY) // holdout.dataset.grain if holdout.clock.dated else 0
    # Under a week, train cannot show what the targets' weekdays do to the rate.
    least = _UNKNOWN_DRIFT if train.end - train.first < 7 * day else 0

    def step(start: int, end: int, until: int, drift: float) -> RateStep:
        (old, own), (new, other) = (
            train.log_odds(start, end),
            targets.log_odds(targets.first, until),
        )
        return RateStep(float(new - old), math.sqrt((own + other) * effect), max(drift, least))

    if (
        holdout.dataset.schema.has(Role.LABEL_TIME)
        and (delays := usual_delays(holdout.train)).total
    ):
        # Labelled as at the cut, the end of train lacks the positives that are still to come.
        waiting = int(delays.at_rank(delays.total * 9 // 10))
        train.end -= min(max(waiting, 0), (train.end - train.first) // 2)
    effect, length = targets.design_effect, train.end - train.first
    if holdout.prepared.time_fault:
        return step(train.first, train.end, targets.end, _UNKNOWN_DRIFT)
    width = max(min(targets.end - targets.first, length // 4), 1)
    if targets.first < train.end - width:
        return step(train.first, train.end, targets.end, train.drift(width, length // 2))
    until = targets.first + width
    lags = {max(until - train.end, width)}
    if day:
        rounded = [math.ceil(min(lags) / cycle) * cycle for cycle in (day, 7 * day)]
        lags |= {lag for lag in rounded if 3 * lag <= length}
    steps = (
        step(targets.first - lag, until - lag, until, train.drift(width, lag))
        for lag in sorted(lags)
    )
    return max(steps, key=lambda one: one.unexplained)
