"""Exact means and quantiles of values that are spread over shards and need not fit in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from splitaudit.data.arrays import Array
from splitaudit.data.summaries import Scatter, Span, ValueCounts, merge_all

S = TypeVar("S")

# Sixty-four bins to each doubling, from integers alone so that every machine has the same.
_GRID = np.concatenate([np.arange(64), *(np.arange(64, 128) << shift for shift in range(57))])
_MOST_CACHED = 3_000_000
_NO_MARKS = np.zeros(0, dtype=np.int64)


class Revisit(Protocol):
    """A second pass: runs a function on the value counts of every shard, and merges the results."""

    def __call__(self, function: Callable[[ValueCounts], S], /) -> S: ...


@dataclass(frozen=True)
class _CachedCounts:
    """The shards' value counts, which save a second pass; None once they are too many to hold."""

    parts: list[ValueCounts] | None
    entries: int

    def merge(self, other: "_CachedCounts") -> "_CachedCounts":
        entries = self.entries + other.entries
        if self.parts is None or other.parts is None or entries > _MOST_CACHED:
            return _CachedCounts(None, entries)
        return _CachedCounts(self.parts + other.parts, entries)


class Sketch(NamedTuple):
    """A mergeable summary of values that are not negative.

    It has their number, sum, sum of squares and range, and how many are below each edge of a
    fixed logarithmic grid and below each of the caller's `marks`.
    """

    size: int
    total: Any
    squares: Any
    span: Span | None
    below_grid: Array
    below_marks: Array
    cached: _CachedCounts

    @staticmethod
    def of(values: Array, marks: Array = _NO_MARKS) -> "Sketch":
        return Sketch.of_value_counts(ValueCounts.of(values), marks)

    @staticmethod
    def of_value_counts(value_counts: ValueCounts, marks: Array = _NO_MARKS) -> "Sketch":
        below = value_counts.below(np.concatenate([_GRID, marks]))
        return Sketch(
            value_counts.total,
            *_power_sums(value_counts),
            Span.of(value_counts.values),
            below[: len(_GRID)],
            below[len(_GRID) :],
            _CachedCounts([value_counts], len(value_counts.values)),
        )


class Distribution:
    """The exact mean, spread and quantiles of sketched values.

    A quantile's bin comes from the sketch, and its value from a second pass over that bin.
    """

    def __init__(self, sketch: Sketch, revisit: Revisit | None = None) -> None:
        self.count, self.span, self.below_marks = sketch.size, sketch.span, sketch.below_marks
        self._sketch, self._revisit = sketch, revisit
        self._ranked: dict[int, Any] = {}

    @staticmethod
    def of(values: Array, marks: Array = _NO_MARKS) -> "Distribution":
        return Distribution(Sketch.of(values, marks))

    @property
    def mean(self) -> float:
        return float(self._sketch.total / self.count)

    @property
    def total(self) -> int:
        return int(self._sketch.total)

    @property
    def zeros(self) -> int:
        """How many of the values are 0."""
        return int(self._sketch.below_grid[1])

    @property
    def std(self) -> float | None:
        """The sample standard deviation."""
        n, total, squares = self.count, self._sketch.total, self._sketch.squares
        return math.sqrt((n * squares - total * total) / (n * (n - 1))) if n > 1 else None

    @property
    def median(self) -> float:
        return self.quantiles([0.5])[0]

    def quantiles(self, shares: Sequence[float]) -> list[float]:
        """The quantiles, interpolated linearly as NumPy does by default."""
        places = [Fraction(str(share)) * (self.count - 1) for share in shares]
        ends = self.at_ranks([end(place) for place in places for end in (math.floor, math.ceil)])
        return [
            low + (high - low) * float(place % 1)
            for place, low, high in zip(places, ends[::2], ends[1::2], strict=True)
        ]

    def at_ranks(self, ranks: Sequence[int]) -> list[Any]:
        """The values at these indices of all values sorted."""
        if new := sorted(set(ranks) - set(self._ranked)):
            below = self._sketch.below_grid
            bins = np.searchsorted(below, new, side="right") - 1
            wanted = np.unique(bins)
            inside = self.over(lambda value_counts: _inside(value_counts, wanted))
            within = np.array(new) - below[bins] + inside.below(_GRID[bins])
            self._ranked.update(zip(new, inside.at_rank(within).tolist(), strict=True))
        return [self._ranked[rank] for rank in ranks]

    def around(self, values: Array) -> tuple[Array, Array]:
        """How many are below, and how many at or below, each of some ascending values."""

        def place(value_counts: ValueCounts) -> Scatter:
            at = np.searchsorted(values, value_counts.values)
            slots = 2 * at + (values.take(at, mode="clip") == value_counts.values)
            return Scatter(np.add, 2 * len(values) + 1, slots, value_counts.counts)

        running = np.cumsum(self.over(place).dense)
        return running[:-1:2], running[1::2]

    def over(self, function: Callable[[ValueCounts], S]) -> S:
        """Runs a function on each shard's value counts, and merges the results."""
        if (cached := self._sketch.cached.parts) is not None:
            return merge_all(map(function, cached))
        assert self._revisit, "only merged sketches give up their value counts"
        return self._revisit(function)


def _inside(value_counts: ValueCounts, bins: Array) -> ValueCounts:
    """The counts of only those values that fall in these bins of the grid."""
    bounds = np.searchsorted(value_counts.values, _GRID[bins])
    last = len(_GRID) - 1
    ends = np.searchsorted(value_counts.values, _GRID[np.minimum(bins + 1, last)])
    ends[bins == last] = len(value_counts.values)
    return value_counts.where(
        np.concatenate([np.arange(a, b) for a, b in zip(bounds, ends, strict=True)])
    )


def _power_sums(value_counts: ValueCounts) -> tuple[Any, Any]:
    """The sum and the sum of squares: exact for integers, whose sums outgrow 64 bits."""
    values, counts = value_counts.values, value_counts.counts
    if values.dtype.kind == "f":
        size, rough = max(value_counts.total, 1), Fraction((values * counts).sum())
        spread = Fraction(((values - float(rough) / size) ** 2 * counts).sum())
        return rough, spread + rough * rough / size
    low = values & 0xFFFFFFFF
    low_counts = low * counts
    total, squares = int(low_counts.sum()), _dot(low_counts, low)
    if len(values) and values[-1] >> 32:
        high = values >> 32
        high_counts = high * counts
        total += int(high_counts.sum()) << 32
        squares += (_dot(high_counts, high) << 64) + (_dot(high_counts, low) << 33)
    return total, squares


def _dot(a: Array, b: Array) -> int:
    """The exact dot product: wrapping integers give its low 64 bits, and floats the rest."""
    low = int(np.dot(a.view(np.uint64), b.view(np.uint64)))
    rough = int((a.astype(np.float64) * b).sum())
    return low + ((rough - low + 2**63) >> 64 << 64)
