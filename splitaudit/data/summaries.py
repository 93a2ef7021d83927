"""Summaries of a shard that merge exactly, so that no result depends on sharding or order."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self, TypeVar

import numpy as np

from splitaudit.data.arrays import Array, ascending, changes, stable_order

S = TypeVar("S")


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


@dataclass(frozen=True)
class Span:
    """The least and the greatest of some values."""

    first: int
    last: int

    @staticmethod
    def of(values: Array) -> "Span | None":
        return Span(values.min().item(), values.max().item()) if len(values) else None

    @property
    def length(self) -> int:
        return self.last - self.first

    def merge(self, other: "Span") -> "Span":
        return Span(min(self.first, other.first), max(self.last, other.last))


@dataclass(frozen=True)
class Divisor:
    """The greatest common divisor of some values."""

    value: int

    @staticmethod
    def of(values: Array) -> "Divisor":
        # Nearly always the first few settle it, and nothing is smaller than 1.
        start = int(np.gcd.reduce(values[:100]))
        return Divisor(start if start == 1 else int(np.gcd.reduce(values)))

    def merge(self, other: "Divisor") -> "Divisor":
        return Divisor(math.gcd(self.value, other.value))


@dataclass(frozen=True)
class Least:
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

    def __init__(self, how: np.ufunc, size: int, index: Array, values: Array | int = 1) -> None:
        self._how, self._size = how, size
        self._updates, self._waiting = [(index, values)], len(index)
        self._dense: Array | None = None

    @property
    def dense(self) -> Array:
        """The result at every index. One without an update has 0, or the far limit of 64 bits."""
        if self._dense is None:
            limits = np.iinfo(np.int64)
            start = {"add": 0, "minimum": limits.max, "maximum": limits.min}[self._how.__name__]
            self._dense = (
                np.full(self._size, start, np.int64) if start else np.zeros(self._size, np.int64)
            )
        while self._updates:
            self._update(self._dense, *self._updates.pop())
        return self._dense

    def _update(self, dense: Array, index: Array, values: Array | int) -> None:
        """Applies updates. `ufunc.at` blocks all other threads, so it gets as few as can be."""
        is_long = 2 * len(index) > len(dense)
        if isinstance(values, int):
            if is_long:
                dense += values * np.bincount(index, minlength=len(dense))
                return
        elif is_long and self._how is not np.add:
            improves = np.less if self._how is np.minimum else np.greater
            better = np.flatnonzero(improves(values, dense.take(index)))
            index, values = index.take(better), values.take(better)
        self._how.at(dense, index, values)

    def pop(self, index: Array) -> Array:
        """The results at some indices. It frees the whole array, so it can be asked only once."""
        values, self._dense = self.dense.take(index), None
        return values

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
        starts = np.flatnonzero(changes(ordered))
        wide = np.float64 if values.dtype.kind == "f" else np.int64
        return ValueCounts(
            ordered.take(starts).astype(wide, copy=False), np.diff(starts, append=len(ordered))
        )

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
        return np.append(0, np.cumsum(self.counts)).take(np.searchsorted(self.values, limits))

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
            self._parts = [_count_densely(values, counts) or _count_sorted(values, counts)]
            self._waiting = 0
        return self._parts[0]


def _count_densely(values: Array, counts: Array | int) -> tuple[Array, Array] | None:
    """Distinct values and counts by a counting sort; None where the range is too wide for one."""
    span = Span.of(values) if values.dtype.kind == "i" else None
    if span is None or span.length > len(values):
        return None
    dense = Scatter(np.add, span.length + 1, values - span.first, counts).dense
    present = np.flatnonzero(dense > 0)
    return present + span.first, dense.take(present)


def _count_sorted(values: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct values, and the sum of the counts of each, by sorting."""
    order = stable_order(values)
    values = values.take(order)
    starts = np.flatnonzero(changes(values))
    return values.take(starts), np.add.reduceat(counts.take(order), starts)
