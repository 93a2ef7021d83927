"""Each feature's AUC, drift and missing share, in train and in the test.

The missing share is counted on all rows. The rest is measured on a sample that depends only on
the rows' positions in the files, so that it is the same on any engine.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.audit.measuring.drift import Drift, Stretches
from splitaudit.data.arrays import Array, Mask
from splitaudit.data.events import Events
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import declared_key
from splitaudit.data.shards import Shard, Workers, declaring
from splitaudit.results import SAMPLED_ROWS, Feature, FeatureKind

_BATCH = 20  # Features in one pass, so that memory does not grow with their number.
_BINS = 10
_PRIOR_ROWS = 20  # A category's label rate starts from so many rows at the overall rate.


class MeasuredFeature(NamedTuple):
    """A feature's record, and its drift if train and the test are large enough to judge that."""

    record: Feature
    drift: Drift | None


def measure_features(train: Log, test: Log | None = None) -> Iterator[MeasuredFeature]:
    """Measures every feature in two subsets of one split. Without a test, `train` is a log."""
    names = train.dataset.schema.features
    if not names:
        return
    logs = [train, test] if test and test.size.events else [train]
    sides, totals = [_Side.of(log) for log in logs], [max(log.size.events, 1) for log in logs]
    rows = pl.concat(train.shards.each(partial(_sampled_rows, sides)))
    order = rows.select(pl.arg_sort_by("is_test", "time", "row")).to_series()
    rows = rows[order]
    is_test, positive = rows["is_test"].to_numpy(), rows["positive"].to_numpy()
    labels = _SampledLabels(positive, rows["weight"].to_numpy(), is_test, rows["half"].to_numpy())
    # A test of next items has only positives, whose features differ from other rows' by nature.
    compared = np.where(is_test | ~positive[is_test].all(), rows["uniform"].to_numpy(), positive)
    stretches = Stretches.of(rows.filter(compared), totals[-1] / totals[0])

    def measure(by_shard: Sequence[_SampledColumn]) -> MeasuredFeature:
        cells = pl.concat([column.cells for column in by_shard], rechunk=True)[order]
        missing = (sum(column.missing for column in by_shard) / np.array(totals)).tolist()
        kind, values = _as_numbers(cells)
        drift = stretches.drift(values[compared], kind == "category") if stretches else None
        record = Feature(
            name=cells.name,
            kind=kind,
            drift=drift.distance if drift else None,
            missing_train=missing[0],
            missing_test=missing[1] if missing[1:] else None,
            **labels.figures(values, kind == "category"),
        )
        return MeasuredFeature(record, drift)

    workers = Workers(pl.thread_pool_size())
    for start in range(0, len(names), _BATCH):
        with declaring(batch := names[start : start + _BATCH]):
            columns = list(train.shards.each(partial(_sampled_columns, sides, batch)))
        yield from workers.map(measure, zip(*columns, strict=True))


class _Side(NamedTuple):
    """Train or the test, by the `name` of its selection, and the shares of it that are sampled.

    The sample has about `SAMPLED_ROWS` of all rows, and as many of the positives, which keep the
    AUC of a rare label steady.
    """

    name: str | None
    of_rows: float
    of_positives: float

    @staticmethod
    def of(log: Log) -> "_Side":
        sizes = (log.size.events, log.positives or log.size.events)
        return _Side(log.name, *(SAMPLED_ROWS / max(size, SAMPLED_ROWS) for size in sizes))

    def sample(self, shard: Shard) -> tuple[Events, Array]:
        """A shard's sampled events, and the random number from 0 to 1 that chose each."""
        events = Events.named(shard, self.name)
        keys = random_keys(events.row, 0, "features") / 2**63
        wanted = (keys <= self.of_rows) | (events.is_positive & (keys <= self.of_positives))
        at = np.flatnonzero(wanted)
        return events.take(at), keys.take(at)


def _sampled_rows(sides: Sequence[_Side], shard: Shard) -> pl.DataFrame:
    """A shard's sampled rows of train, and then those of the test.

    `uniform` leaves out the further positives, `weight` is how many rows each stands for, and
    `half` divides them at random.
    """
    frames = []
    for number, side in enumerate(sides):
        events, keys = side.sample(shard)
        columns = {
            "is_test": np.full(len(events), number == 1),
            "time": events.time,
            "row": events.row.astype(np.int64),
            "user": events.spread(shard["user_key"]),
            "item": events.item,
            "positive": events.is_positive,
            "uniform": keys <= side.of_rows,
            "weight": 1 / np.where(events.is_positive, side.of_positives, side.of_rows),
            "half": random_keys(events.row, 0, "halves") % 2 == 0,
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


class _SampledColumn(NamedTuple):
    """A feature's cells in the `_sampled_rows`, and how many of all rows of each side lack it."""

    cells: pl.Series
    missing: Array


def _sampled_columns(
    sides: Sequence[_Side], names: Sequence[str], shard: Shard
) -> list[_SampledColumn]:
    """A shard's part of some features. Only the sampled cells are put in the events' order."""
    slots = shard["slot"].take(np.concatenate([side.sample(shard)[0].at for side in sides]))
    members = np.zeros((len(sides), len(shard[declared_key(names[0])])), dtype=bool)
    for own, side in zip(members, sides, strict=True):
        own[shard["slot"][Events.named(shard, side.name).mask]] = True
    columns = []
    for name in names:
        cells = shard[declared_key(name)]
        is_float = cells.dtype.is_float()
        missing = ~np.isfinite(cells.to_numpy()) if is_float else cells.is_null().to_numpy()
        counts = np.array([np.count_nonzero(own & missing) for own in members])
        columns.append(_SampledColumn(cells.gather(slots).alias(name), counts))
    return columns


def _as_numbers(cells: pl.Series) -> tuple[FeatureKind, Array]:
    """The kind of a feature, and a number for each cell, which is NaN where it is missing.

    A category becomes its place among all, from the commonest. A list of fractions, such as an
    embedding, becomes their mean, and any other list its length.
    """
    kind: FeatureKind = "number"
    if isinstance(cells.dtype, pl.List | pl.Array):
        lists = cells.cast(pl.List(cells.dtype.inner)).list
        kind, cells = "list", lists.mean() if cells.dtype.inner.is_float() else lists.len()
    elif cells.dtype.is_temporal():
        kind, cells = "number" if cells.dtype == pl.Duration else "date", cells.to_physical()
    elif not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
        ranks = cells.rank("dense")
        counts = np.bincount(ranks.drop_nulls().to_numpy(), minlength=1)
        places = pl.Series(np.argsort(np.argsort(-counts, kind="stable")))
        kind, cells = "category", places.gather(ranks)
    values = cells.cast(pl.Float64).to_numpy()
    return kind, np.where(np.isfinite(values), values, np.nan)


class _SampledLabels:
    """How a feature goes with the labels of the sampled rows."""

    def __init__(self, positive: Mask, weights: Array, is_test: Mask, half: Mask) -> None:
        self._positive, self._weights = positive, weights
        self._train, self._test = self._classes(~is_test), self._classes(is_test)
        self._halves = self._classes(~is_test & half), self._classes(~is_test & ~half)

    def _classes(self, rows: Mask) -> tuple[Array, Array]:
        """The indices of the negatives and of the positives among some rows."""
        return np.flatnonzero(rows & ~self._positive), np.flatnonzero(rows & self._positive)

    def figures(self, values: Array, is_category: bool) -> dict[str, Any]:
        """The AUCs and label rates of a `Feature`."""
        missing = np.isnan(values)
        if is_category:
            codes = np.where(missing, 0, values + 1).astype(np.int64)
            # A row must not be scored by its own label, so each half of train scores the other.
            one, other = self._halves
            both = _auc(self._encoded(codes, one), other), _auc(self._encoded(codes, other), one)
            scores = self._encoded(codes, self._train)
            train = None if both[0] is None or both[1] is None else (both[0] + both[1]) / 2
            bins = np.minimum(codes - 1, _BINS - 1)
        else:
            known = np.sort(values[~missing])
            edges = known[np.arange(1, _BINS) * len(known) // _BINS] if len(known) else known
            # As a tree would, try the missing below, amid and above the values.
            places = [-np.inf, *edges[_BINS // 2 - 1 :][:1], np.inf] if missing.any() else [0]
            filled = [np.where(missing, place, values) for place in places]
            tried = [(_auc(own, self._train), own) for own in filled]
            train, scores = max(tried, key=lambda pair: round(abs((pair[0] or 0) - 0.5), 9))
            bins = (values > edges[:, None]).sum(axis=0, dtype=np.int8)
        test = _auc(scores, self._test)
        if train is None and test is None:
            return {}
        bins[missing] = -1
        used = np.flatnonzero(np.bincount(bins[~missing]))
        return {
            "auc_train": train,
            "auc_test": None if train is None and is_category else test,
            "rates_train": self._rates(bins, used, self._train),
            "rates_test": self._rates(bins, used, self._test),
        }

    def _encoded(self, codes: Array, classes: tuple[Array, Array]) -> Array:
        """For every row, the smoothed label rate that its category has among some rows."""
        size = int(codes.max(initial=0)) + 1
        negatives, positives = (np.bincount(codes[own], minlength=size) for own in classes)
        overall = positives.sum() / max(positives.sum() + negatives.sum(), 1)
        rates = (positives + _PRIOR_ROWS * overall) / (positives + negatives + _PRIOR_ROWS)
        return np.asarray(rates.take(codes))

    def _rates(self, bins: Array, used: Array, classes: tuple[Array, Array]) -> list[float | None]:
        """The label rate in each `used` bin among some rows, or None where they are under 20."""
        counts = [np.bincount(bins[own] + 1, minlength=_BINS + 1)[used + 1] for own in classes]
        weights = [self._weights[own[0]] if len(own) else 0 for own in classes]
        return [
            float(f"{p * weights[1] / (n * weights[0] + p * weights[1]):.3g}")
            if n + p >= 20
            else None
            for n, p in zip(*counts, strict=True)
        ]


def _auc(scores: Array, classes: tuple[Array, Array]) -> float | None:
    """The chance that a positive scores above a negative, where a tie counts half."""
    negatives, positives = (np.sort(scores.take(own)) for own in classes)
    if not (len(negatives) and len(positives)):
        return None
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return int(below.sum()) / (2 * len(negatives) * len(positives))
