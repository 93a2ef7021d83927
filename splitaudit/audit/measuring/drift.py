"""Whether a feature's distribution in the test differs from what its history in train predicts.

Train is cut into stretches in order of time. A statistic of the feature, such as the share of rows
that have it, is computed in each, and these values are its *course*. In the test it may lie
anywhere in their range, which covers the hours and the weekdays, widened by their scatter and by
the trend from the first half of train to the second.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array

LEAST_TRAIN, LEAST_TEST = 500, 100
_STRETCHES, _LEAST_STRETCH = 40, 50
_EDGES = 20
_LEAST_VALUES = 10  # Under this many, the values in a stretch tell nothing.
_COMMON = 0.01  # Rarer categories, and new ones, count as one.
_GONE = 0.9  # A share that loses this much of itself is gone, however small it was.
_OTHER_UNIT = math.log(5)
_GOLDEN_RATIO = 0.618  # The fractional parts of its multiples spread evenly, in no cycle.
_LEAST_COURSE = 4  # Stretches with enough values, under which a statistic is not judged.

DriftKind = Literal["missing", "present", "constant", "unit", "higher", "lower", "categories"]


class Departure(NamedTuple):
    """The statistic in which a feature in the test differs most from train.

    `excess`, from 0 to 1, is the part of the difference that train does not explain. `course` has
    the statistic in each stretch of train, `test` in the test, and `allowed` the explained range.
    """

    kind: DriftKind
    excess: float
    course: Array
    test: float
    allowed: tuple[float, float]


class Drift(NamedTuple):
    """A feature's `departure`, and the `distance` between its distributions in train and the test.

    The distance is total variation for categories, and Kolmogorov-Smirnov on bins for numbers.
    """

    distance: float
    departure: Departure


class Stretches(NamedTuple):
    """Where the stretches of train lie among sampled rows: train's by time, then the test's.

    - `rows`: the indices of the rows, with a line for each stretch.
    - `train`: how many rows train has.
    - `horizon`: how many times over a trend from one half of train to the other may continue.
    - `neighbours`: the rows whose next in time is of another user and item.
    - `noise`: the variance that the test's size gives a share, over that of one row. All the rows
      of a user or an item that train lacks may have one value, and count as one.
    """

    rows: Array
    train: int
    horizon: float
    neighbours: Array
    noise: float

    @staticmethod
    def of(rows: pl.DataFrame, ratio: float) -> "Stretches | None":
        """From a table with `is_test`, `time`, `user` and `item`. None if it is too small.

        `ratio` is the size of the test over that of train, before they were sampled.
        """
        train, test = rows.filter(~pl.col("is_test")), rows.filter("is_test")
        if len(train) < LEAST_TRAIN or len(test) < LEAST_TEST:
            return None
        count = min(_STRETCHES, len(train) // _LEAST_STRETCH)
        step = len(train) // count
        # No longer than the test, which may be one weekend, and not a whole week apart.
        length = min(step, max(round(ratio * len(train)), 2 * _LEAST_STRETCH))
        offsets = (np.arange(count) * _GOLDEN_RATIO % 1 * (step - length)).astype(np.int64)
        starts = np.arange(count) * len(train) // count + offsets
        early, middle, late = np.quantile(train["time"].to_numpy(), [0.25, 0.5, 0.75])
        furthest = np.abs(np.quantile(test["time"].to_numpy(), [0.05, 0.95]) - middle).max()
        by_time = furthest / (late - early) - 1 if late > early else 2 * ratio
        ids = [pl.col(name) for name in ("user", "item") if rows[name].n_unique() > 1]
        differs = pl.all_horizontal(True, *(id != id.shift(-1) for id in ids)).fill_null(False)
        neighbours = np.flatnonzero(rows.with_columns(differs=differs)["differs"].to_numpy()[:-1])
        new = (test.join(train, on=id, how="anti")[id] for id in ("user", "item"))
        squares = max(int((ids.unique_counts().cast(pl.Int64) ** 2).sum()) for ids in new)
        return Stretches(
            rows=starts[:, None] + np.arange(length),
            train=len(train),
            horizon=max(1, float(by_time)),
            neighbours=neighbours,
            noise=(squares + len(test)) / len(test) ** 2,
        )

    def drift(self, values: Array, is_category: bool) -> Drift:
        """The drift of a feature, given as a number for each row and NaN where it is missing."""
        present = ~np.isnan(values)
        bins = self._bins(values, is_category)
        size = int(bins.max()) + 1
        train, test = (np.bincount(own, minlength=size) for own in np.split(bins, [self.train]))
        gaps = train / train.sum() - test / test.sum()
        if is_category:
            distance = np.abs(gaps).sum() / 2
        else:  # With the missing first, and with them last.
            distance = max(np.abs(np.cumsum(gaps)).max(), np.abs(np.cumsum(gaps[::-1])).max())
        clear = [self._loss("missing", present)]
        gradual: list[Departure | None] = [self._presence(present)]
        if test[1:].sum() >= _LEAST_VALUES and not self._follows_the_clock(bins):
            is_other = values != _commonest(values[self.train :])
            clear += [self._loss("constant", is_other, present)]
            clear += [] if is_category else [self._unit(values)]
            gradual += [self._shift(bins, test[1:], is_category)]
        worst = max(filter(None, gradual), key=lambda departure: departure.excess)
        return Drift(min(float(distance), 1), next(filter(None, clear), worst))

    def _bins(self, values: Array, is_category: bool) -> Array:
        """A small number for each value, in their order, and 0 for the missing."""
        present = ~np.isnan(values)
        if is_category:
            codes = np.where(present, values, 0).astype(np.int64)
            counts = np.bincount(
                codes[: self.train][present[: self.train]], minlength=codes.max() + 1
            )
            common = counts > _COMMON * counts.sum()
            return np.asarray(((np.cumsum(common) * common).take(codes) + 1) * present)
        sides = (np.sort(own[~np.isnan(own)]) for own in np.split(values, [self.train]))
        steps = np.arange(_EDGES + 1)
        edges = [own[steps * (len(own) - 1) // _EDGES] for own in sides if len(own)]
        above = values > np.unique(np.concatenate([[-np.inf], *edges]))[:, None]
        return np.asarray(above.sum(axis=0, dtype=np.int8))

    def _follows_the_clock(self, bins: Array) -> bool:
        """Whether rows of one moment share their value, as with a date, a weekday or a row's id."""
        one, next_one = bins.take(self.neighbours), bins.take(self.neighbours + 1)
        both = (one > 0) & (next_one > 0)
        shares = np.bincount(one[both]) / max(int(both.sum()), 1)
        changes = np.count_nonzero((one != next_one) & both)
        return bool(4 * changes < np.count_nonzero(both) * (1 - (shares**2).sum()))

    def _presence(self, present: Array) -> Departure:
        """The share of rows that have a value, against the second half of train and its trend."""
        course, test = present[self.rows].mean(axis=1), float(present[self.train :].mean())
        low, high = _usual_range(course[len(course) // 2 :])
        low, high = min(low, course.mean()), max(high, course.mean())
        trend, chance = self._trend(course), self._chance(len(present) - self.train)
        low, high = low + min(trend, 0) - chance, high + max(trend, 0) + chance
        kind: DriftKind = "missing" if test < low else "present"
        return Departure(kind, max(low - test, test - high, 0), course, test, (low, high))

    def _loss(self, kind: DriftKind, flag: Array, among: Array | None = None) -> Departure | None:
        """A departure if the test has next to no flagged rows, and train's second half had them."""
        among = np.ones_like(flag) if among is None else among
        flag, totals = flag & among, among[self.rows].sum(axis=1)
        course = (flag[self.rows].sum(axis=1) / np.maximum(totals, 1))[totals >= _LEAST_VALUES]
        if len(course) < _LEAST_COURSE:
            return None
        usual = float(np.quantile(course[len(course) // 2 :], 0.1, method="lower"))
        rows = np.count_nonzero(among[self.train :])
        test = np.count_nonzero(flag[self.train :]) / rows
        if usual / (self.noise + 1 / rows) < _LEAST_VALUES or test > (1 - _GONE) * usual:
            return None
        return Departure(
            kind, 1 - test / usual, course, test, _usual_range(course[len(course) // 2 :])
        )

    def _unit(self, values: Array) -> Departure | None:
        """A departure if the values' median size is five times more or less than is allowed.

        Zeros and train's commonest value, which may stand for "none", have no unit.
        """
        has_unit = (values != 0) & (values != _commonest(values[: self.train]))
        sizes = np.where(has_unit, np.abs(values), np.nan)
        course, test = _log_medians(sizes[self.rows]), _log_medians(sizes[None, self.train :])
        if len(course) < _LEAST_COURSE or not len(test):
            return None
        (low, high), trend = _usual_range(course), self._trend(course)
        chance = 2 * self._chance(int(np.isfinite(sizes[self.train :]).sum()))
        spread = np.log(np.nanquantile(sizes[self.rows[:, :100]], [0.1, 0.9]))
        chance *= float(np.nan_to_num(spread[1] - spread[0]))
        low, high = low + min(trend, 0) - chance, high + max(trend, 0) + chance
        if (beyond := max(low - test[0], test[0] - high)) < _OTHER_UNIT:
            return None
        base = np.median(course)  # Only ratios may be shown, as the values can be private.
        course, (own, low, high) = (
            (logs - base) / math.log(10) for logs in (course, np.array([test[0], low, high]))
        )
        return Departure("unit", 1 - math.exp(-beyond), course, own, (low, high))

    def _shift(self, bins: Array, test: Array, is_category: bool) -> Departure | None:
        """The departure in the shares of the categories, or of the values above each bin's edge."""
        size = len(test) + 1
        slots = bins[self.rows] + size * np.arange(len(self.rows))[:, None]
        counts = np.bincount(slots.ravel(), minlength=size * len(self.rows)).reshape(-1, size)[
            :, 1:
        ]
        counts = counts[counts.sum(axis=1) >= _LEAST_VALUES]
        if len(counts) < _LEAST_COURSE:
            return None
        chance = self._chance(test.sum())
        course, test = counts / counts.sum(axis=1, keepdims=True), test / test.sum()
        if is_category:
            gained = test > course.mean(axis=0)
            turnover = float(np.abs(self._trend(course)).sum()) / 2
            share, own = course[:, gained].sum(axis=1), float(test[gained].sum())
            most = _usual_range(share)[1] + turnover + chance
            excess = float(np.maximum(test - _usual_range(course)[1], 0).sum()) - turnover - chance
            return Departure("categories", max(min(excess, own - most), 0), share, own, (0, most))
        course, test = 1 - np.cumsum(course, axis=1), 1 - np.cumsum(test)
        (low, high), trend = _usual_range(course), self._trend(course)
        # A count that starts anew each month is low in few stretches, so any but the last will do.
        earlier = course[: len(course) - len(course) // 10]
        low, high = np.minimum(low, earlier.min(axis=0)), np.maximum(high, earlier.max(axis=0))
        low, high = low + min(trend.min(), 0) - chance, high + max(trend.max(), 0) + chance
        edge = np.argmax(np.maximum(low - test, test - high))
        low, high, own = float(low[edge]), float(high[edge]), float(test[edge])
        kind: DriftKind = "lower" if own < low else "higher"
        return Departure(kind, max(low - own, own - high, 0), course[:, edge], own, (low, high))

    def _trend(self, course: Array) -> Any:
        """The change from the first half of train to the second, extrapolated to the test."""
        early, late = np.array_split(course, 2)
        return (late.mean(axis=0) - early.mean(axis=0)) * self.horizon

    def _chance(self, rows: int) -> float:
        """Three standard errors of a share of so many test rows, at its most variable."""
        return 1.5 * math.sqrt(max(self.noise, 1 / rows))


def _usual_range(course: Array) -> tuple[Any, Any]:
    """A statistic's range without the top and bottom tenth, widened by its median step."""
    ordered, tenth = np.sort(course, axis=0), len(course) // 10
    steps = np.sort(np.abs(np.diff(course, axis=0)), axis=0)
    step = steps[len(steps) // 2]
    return ordered[tenth] - step, ordered[-1 - tenth] + step


def _log_medians(sizes: Array) -> Array:
    """The logarithm of the median of each line that has enough values beside NaN."""
    counts = np.count_nonzero(~np.isnan(sizes), axis=1)
    medians = np.sort(sizes)[np.arange(len(sizes)), counts // 2]
    return np.asarray(np.log(medians[counts >= _LEAST_VALUES]))


def _commonest(values: Array) -> float:
    """The commonest value, or NaN if all are missing."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return float(distinct[np.argmax(counts)]) if len(counts) else math.nan
