"""Summaries of a shard that merge exactly, so that no result depends on sharding or order."""

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from splitaudit.data.arrays import (
    Array,
    ascending,
    bounds_of,
    changes,
    run_bounds,
    runs,
    stable_order,
)

S = TypeVar("S")

# Sixty-four bins to each doubling, from integers alone so that every machine has the same.
_GRID = np.concatenate([np.arange(64), *(np.arange(64, 128) << shift for shift in range(57))])
_MOST_CACHED = 3_000_000
_NO_MARKS = np.zeros(0, dtype=np.int64)


def merge(a: S, b: S) -> S:
    """Two summaries as one. Either may be changed, so use neither afterwards.

    Numbers add, tuples and dicts merge part by part, None is empty, and any other summary has
    a `merge` method.
    """
    left: Any = a
    right: Any = b
    if left is None or right is None:
        return b if left is None else a
    if hasattr(left, "merge"):
        merged = left.merge(right)
    elif isinstance(left, tuple):
        parts = [merge(x, y) for x, y in zip(left, right, strict=True)]
        merged = type(left)(*parts) if hasattr(left, "_fields") else tuple(parts)
    elif isinstance(left, dict):
        merged = {key: merge(left.get(key), right.get(key)) for key in left | right}
    else:
        merged = left + right
    return merged  # type: ignore[no-any-return]


def merge_all(summaries: Iterable[S]) -> S:
    return reduce(merge, summaries)


class Span(NamedTuple):
    """The least and the greatest of some values."""

    first: int
    last: int

    @staticmethod
    def of(values: Array) -> "Span | None":
        return Span(values.min().item(), values.max().item()) if len(values) else None

    @property
    def length(self) -> int:
        return self.last - self.first

    @property
    def is_narrow(self) -> bool:
        """Whether 32 unsigned bits hold the values."""
        return self.first >= 0 and self.last < 2**32

    def merge(self, other: "Span") -> "Span":
        return Span(min(self.first, other.first), max(self.last, other.last))


class Divisor(NamedTuple):
    """The greatest common divisor of some values."""

    value: int

    @staticmethod
    def of(values: Array) -> "Divisor":
        # Nearly always the first few settle it, and nothing is smaller than 1.
        start = int(np.gcd.reduce(values[:100]))
        return Divisor(start if start == 1 else int(np.gcd.reduce(values)))

    def merge(self, other: "Divisor") -> "Divisor":
        return Divisor(math.gcd(self.value, other.value))


class Least(NamedTuple):
    """The `limit` smallest of some sortable entries, in order."""

    entries: list[Any]
    limit: int

    def merge(self, other: "Least") -> "Least":
        return Least(sorted(self.entries + other.entries)[: self.limit], self.limit)


class Scatter:
    """A sum, minimum or maximum per index, such as per item.

    It stays a list of updates while that is the smaller, so a shard costs its events and not
    the catalogue.
    """

    def __init__(
        self,
        how: np.ufunc,
        size: int,
        index: Array,
        values: Array | int = 1,
        dtype: type[np.integer[Any]] = np.int64,
    ) -> None:
        self._how, self._size, self._dtype = how, size, dtype
        self._updates, self._waiting = [(index, values)], len(index)
        self._dense: Array | None = None
        self._is_empty = True
        if len(index) > 64 * size:  # Now, on this thread. The last merge would do it for all.
            _ = self.dense

    @property
    def dense(self) -> Array:
        """The result at every index. One without an update has 0, or the far limit of the type."""
        if self._dense is None:
            limits = np.iinfo(self._dtype)
            start = {"add": 0, "minimum": limits.max, "maximum": limits.min}[self._how.__name__]
            size, dtype = self._size, self._dtype
            self._dense = np.full(size, start, dtype) if start else np.zeros(size, dtype)
        while self._updates:
            # `ufunc.at` takes 40 times as long on an unpickled array, until its type is set anew.
            self._update(self._dense.view(self._dtype), *self._updates.pop())
        return self._dense

    def _update(self, dense: Array, index: Array, values: Array | int) -> None:
        """Applies updates. `ufunc.at` blocks all other threads, so it gets as few as can be."""
        is_long = 2 * len(index) > len(dense)
        if isinstance(values, int):
            if is_long and values == 1:
                dense += np.bincount(index, minlength=len(dense))
            else:
                self._how.at(dense, index, values)
            return
        values = values.astype(self._dtype, copy=False).view(self._dtype)
        if is_long and self._how is not np.add:
            improves = np.less if self._how is np.minimum else np.greater
            # While no index has a value yet, every update would be an improvement.
            head, self._is_empty = 16 * len(dense) * self._is_empty, False
            self._how.at(dense, index[:head], values[:head])
            index, values = index[head:], values[head:]
            better = np.flatnonzero(improves(values, dense.take(index, mode="wrap")))
            index, values = index.take(better), values.take(better)
        self._how.at(dense, index, values)

    def pop(self, index: Array) -> Array:
        """The results at some indices. It frees the whole array, so it can be asked only once."""
        values, self._dense = self.dense.take(index), None
        return values.astype(np.int64, copy=False)

    def merge(self, other: "Scatter") -> Self:
        self._updates += other._updates
        self._waiting += other._waiting
        if self._dense is None:
            self._dense = other._dense
        elif other._dense is not None:
            self._how(self._dense, other._dense, out=self._dense)
        if self._dense is not None or 2 * self._waiting > self._size:
            _ = self.dense
        return self


class ValueCounts:
    """How often each distinct value occurs, in ascending order of value."""

    _MOST_WAITING = 1 << 20  # Merged parts wait until there are this many entries to combine.

    def __init__(self, values: Array, counts: Array) -> None:
        self._parts = [(values, counts)]
        self._waiting = 0

    @staticmethod
    def of(values: Array) -> "ValueCounts":
        if (dense := _count_densely(values, 1)) is not None:
            return ValueCounts(*dense)
        ordered = ascending(values)
        bounds = run_bounds(ordered)
        wide = np.float64 if values.dtype.kind == "f" else np.int64
        return ValueCounts(ordered.take(bounds[:-1]).astype(wide, copy=False), np.diff(bounds))

    @staticmethod
    def of_runs(values: Array) -> "ValueCounts":
        """As `of`, for integers of which many equal the one before."""
        bounds = run_bounds(values)
        return ValueCounts(*_summed(values.take(bounds[:-1]).astype(np.int64), np.diff(bounds)))

    @property
    def values(self) -> Array:
        return self._combined()[0]

    @property
    def counts(self) -> Array:
        return self._combined()[1]

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def median(self) -> float:
        low, high = self.at_rank(np.array([(self.total - 1) // 2, self.total // 2])).tolist()
        return float((low + high) / 2)

    def below(self, limits: Array) -> Array:
        """How many values are below each limit."""
        return bounds_of(self.counts).take(np.searchsorted(self.values, limits))

    def at_rank(self, ranks: Array | int) -> Array:
        """The values at these indices of all values sorted."""
        return self.values.take(np.searchsorted(np.cumsum(self.counts), ranks, side="right"))

    def where(self, keep: Array) -> "ValueCounts":
        """The counts of only the distinct values that a mask or some indices select."""
        return ValueCounts(self.values[keep], self.counts[keep])

    def merge(self, other: "ValueCounts") -> Self:
        self._parts += other._parts
        self._waiting += sum(len(values) for values, _ in other._parts)
        if self._waiting > max(self._MOST_WAITING, len(self._parts[0][0])):
            self._combined()
        return self

    def _combined(self) -> tuple[Array, Array]:
        """The distinct values and their counts, after adding up the parts that were merged in."""
        if len(self._parts) > 1:
            values, counts = (np.concatenate(column) for column in zip(*self._parts, strict=True))
            self._parts = [_summed(values, counts)]
            self._waiting = 0
        return self._parts[0]


def _count_densely(values: Array, counts: Array | int) -> tuple[Array, Array] | None:
    """Distinct values and counts by a counting sort; None where the range is too wide for one."""
    span = Span.of(values) if values.dtype.kind == "i" or values.dtype == np.uint32 else None
    if span is None or span.length > 3 * len(values):
        return None
    index = np.subtract(values, span.first, dtype=np.int64)
    dense = Scatter(np.add, span.length + 1, index, counts).dense
    present = np.flatnonzero(dense > 0)
    return present + span.first, dense.take(present)


def _summed(values: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct values, and the sum of the counts of each."""
    if dense := _count_densely(values, counts):
        return dense
    order = stable_order(values)
    values = values.take(order)
    starts = np.flatnonzero(changes(values))
    return values.take(starts), np.add.reduceat(counts.take(order), starts)


class Revisit(Protocol):
    """A second pass: runs a function on the value counts of every shard, and merges the results."""

    def __call__(self, function: Callable[[ValueCounts], S], /) -> S: ...


class _CachedCounts(NamedTuple):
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
        ratios = (Decimal(str(share)).as_integer_ratio() for share in shares)
        places = [(*divmod(above * (self.count - 1), below), below) for above, below in ratios]
        ends = self.at_ranks([end for rank, rest, _ in places for end in (rank, rank + (rest > 0))])
        return [
            low + (high - low) * (rest / below)
            for (_, rest, below), low, high in zip(places, ends[::2], ends[1::2], strict=True)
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
            if len(values) < len(value_counts.values):  # Search for whichever are fewer.
                left = np.searchsorted(value_counts.values, values)
                sides = [left, left + (value_counts.values.take(left, mode="clip") == values)]
                running = bounds_of(value_counts.counts).take(np.ravel(sides, order="F"))
                counts = np.diff(running, prepend=0)
                return Scatter(np.add, 2 * len(values) + 1, np.arange(len(counts)), counts)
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
    return value_counts.where(runs(bounds, ends - bounds))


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
    if (wide := np.searchsorted(values, 2**32)) < len(values):
        high = values[wide:] >> 32
        high_counts = high * counts[wide:]
        total += int(high_counts.sum()) << 32
        squares += (_dot(high_counts, high) << 64) + (_dot(high_counts, low[wide:]) << 33)
    return total, squares


def _dot(a: Array, b: Array) -> int:
    """The exact dot product: wrapping integers give its low 64 bits, and floats the rest."""
    low = int(np.dot(a.view(np.uint64), b.view(np.uint64)))
    rough = int(np.einsum("i,i", a, b, dtype=np.float64))
    return low + ((rough - low + 2**63) >> 64 << 64)
