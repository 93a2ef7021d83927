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
from splitaudit.data.shards import Workers, declaring
from splitaudit.results import SAMPLED_ROWS, Feature, FeatureKind

_BATCH = 64  # Features in one pass, so that memory does not grow with their number.
_BINS = 10
_PRIOR_ROWS = 20  # A category's label rate starts from so many rows at the overall rate.


class MeasuredFeature(NamedTuple):
    """A feature's record, and its drift if train and the test are large enough to judge that."""

    record: Feature
    drift: Drift | None


def measure_features(train: Log, test: Log | None = None) -> Iterator[MeasuredFeature]:
    """Measures every feature of the schema. Without a test, `train` is a whole log."""
    names = train.dataset.schema.features
    if not names:
        return
    sides = [train, test] if test and test.size.events else [train]
    samples = [_RowSample(log) for log in sides]
    rows = pl.concat(s.rows.with_columns(is_test=n == 1) for n, s in enumerate(samples))
    is_test, positive = rows["is_test"].to_numpy(), rows["positive"].to_numpy()
    uniform, weights = rows["uniform"].to_numpy(), rows["weight"].to_numpy()
    # A test of next items has only positives, whose features differ from other rows' by nature.
    compared = np.where(is_test | ~positive[is_test].all(), uniform, positive)
    stretches = Stretches.of(
        rows.filter(compared), sides[-1].size.events / max(train.size.events, 1)
    )
    labels = _SampledLabels(positive, weights, is_test, rows["half"].to_numpy())

    def measure(sides: Sequence[_SampledColumn]) -> MeasuredFeature:
        kind, values = _as_numbers(pl.concat([side.cells for side in sides]))
        drift = stretches.drift(values[compared], kind == "category") if stretches else None
        record = Feature(
            name=sides[0].cells.name,
            kind=kind,
            drift=drift.distance if drift else None,
            missing_train=sides[0].missing,
            missing_test=sides[1].missing if sides[1:] else None,
            **labels.figures(values, kind == "category"),
        )
        return MeasuredFeature(record, drift)

    workers = Workers(pl.thread_pool_size())
    for start in range(0, len(names), _BATCH):
        columns = (sample.read(names[start : start + _BATCH]) for sample in samples)
        yield from workers.map(measure, zip(*columns, strict=True))


class _SampledColumn(NamedTuple):
    """A feature's cells in the sampled rows, and the share of all rows in which it is missing."""

    cells: pl.Series
    missing: float


class _RowSample:
    """About `SAMPLED_ROWS` of a log's rows, and as many of its positives, in order of time.

    In `rows`, `uniform` marks those of the first kind, and `weight` is how many rows of the log
    each stands for. The further positives keep the AUC of a rare label steady.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        sizes = (log.size.events, log.positives or log.size.events)
        self._shares = [SAMPLED_ROWS / max(size, SAMPLED_ROWS) for size in sizes]
        rows = pl.concat(log.each(partial(_sampled_rows, self._shares)))
        self._order = rows.select(pl.arg_sort_by("time", "row")).to_series()
        self.rows = rows[self._order]

    def read(self, names: Sequence[str]) -> list[_SampledColumn]:
        """These features, in one pass."""
        shares = self._shares

        def read(events: Events) -> list[tuple[pl.Series, int]]:
            sampled = _sampled(shares, events)[0]
            return [(sampled.column(name), events.count_in(name, _is_missing)) for name in names]

        with declaring(names):
            by_name = zip(*self._log.each(read), strict=True)
        total = max(self._log.size.events, 1)
        return [
            _SampledColumn(pl.concat(cells, rechunk=True)[self._order], sum(missing) / total)
            for cells, missing in (zip(*shards, strict=True) for shards in by_name)
        ]


def _sampled(shares: Sequence[float], events: Events) -> tuple[Events, Array]:
    """The sampled events and their random keys, given the shares of all rows and of positives."""
    keys = random_keys(events.row, 0, "features")
    limits = [min(int(share * 2**63), 2**63 - 1) for share in shares]
    at = np.flatnonzero((keys <= limits[0]) | (events.is_positive & (keys <= limits[1])))
    return events.take(at), keys.take(at)


def _sampled_rows(shares: Sequence[float], events: Events) -> pl.DataFrame:
    """One shard's part of `_RowSample.rows`."""
    sampled, keys = _sampled(shares, events)
    columns = {
        "time": sampled.time,
        "row": sampled.row.astype(np.int64),
        "user": sampled.spread(events.shard["user_key"]),
        "item": sampled.item,
        "positive": sampled.is_positive,
        "uniform": keys <= min(int(shares[0] * 2**63), 2**63 - 1),
        "weight": np.where(sampled.is_positive, 1 / shares[1], 1 / shares[0]),
        "half": keys % 2 == 0,
    }
    return pl.DataFrame(columns)


def _is_missing(cells: pl.Series) -> pl.Series:
    """Which cells are null, NaN or infinite."""
    return ~cells.is_finite().fill_null(False) if cells.dtype.is_float() else cells.is_null()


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
