"""Sorting and searching of integer arrays, on NumPy's vectorised sort."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from splitaudit.data.sharing import once

T = TypeVar("T")
Array = NDArray[Any]
Mask = NDArray[np.bool_]

# 2^64 over the golden ratio: multiplying by it spreads near integers over all 64 bits.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# So many keys fit the CPU's cache, where a radix sort of up to three bytes beats any other.
_IN_CACHE = 1 << 21


class lazy(Generic[T]):  # noqa: N801
    """`cached_property` for tasks that share passes, and without Python 3.11's global lock."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        known: dict[str, T] = vars(instance)
        return once(known, self._compute.__name__, lambda: self._compute(instance))


def stable_order(*keys: Array) -> Array:
    """The indices that sort by the integer keys, the first key foremost, ties left in place.

    Keys and the index are packed into 64-bit words, since sorting those is about ten times
    faster than `argsort`. Keys too wide for one word take a further sort, as in a radix sort.
    """
    size = len(keys[0])
    if len(keys) == 1 and 0 < size <= _IN_CACHE:
        least = keys[0].min()
        if (length := int(keys[0].max()) - int(least)) < 1 << 24:
            return _radix_order(keys[0].astype(np.uint32) - least.astype(np.uint32), length)
    index = np.arange(size, dtype=np.uint64)
    index_bits = size.bit_length()
    order = None
    for digit in _digits(keys, 64 - index_bits) if size else ():
        words = digit if order is None else digit.take(order)
        words <<= np.uint64(index_bits)
        words |= index
        words.sort()
        words &= np.uint64((1 << index_bits) - 1)
        order = words.view(np.int64) if order is None else order.take(words.view(np.int64))
    return index.view(np.int64) if order is None else order


def _radix_order(key: Array, greatest: int) -> Array:
    """As `stable_order`, by NumPy's radix sort, which takes 16 bits at a time."""
    order = np.argsort(key.astype(np.uint16), kind="stable")
    if greatest >> 16:
        high = (key >> np.uint32(16)).astype(np.uint8).take(order)
        return order.take(np.argsort(high, kind="stable"))
    return order


def _digits(keys: tuple[Array, ...], width: int) -> Iterator[Array]:
    """The keys, laid end to end, in pieces of `width` bits from the least significant."""
    digit, used = None, 0
    for key in reversed(keys):
        least = key.min()
        bits = (int(key.max()) - int(least)).bit_length()
        rest = key.astype(np.uint64)
        rest -= least.astype(np.uint64)
        while bits:
            taken = min(bits, width - used)
            # Bits above the digit's width fall off when it is shifted over the index.
            piece = rest << np.uint64(used) if used or taken < bits else rest
            digit = piece if digit is None else np.bitwise_or(digit, piece, out=digit)
            used, bits = used + taken, bits - taken
            if bits:
                rest >>= np.uint64(taken)
            if used == width:
                yield digit
                digit, used = None, 0
    if digit is not None:
        yield digit


def changes(*keys: Array) -> Mask:
    """True for the first entry, and wherever any key differs from the entry before."""
    starts = np.ones(len(keys[0]), dtype=bool)
    np.not_equal(keys[0][1:], keys[0][:-1], out=starts[1:])
    for key in keys[1:]:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def run_bounds(values: Array) -> Array:
    """Where each run of equal values starts, then their end: [7, 7, 9] gives [0, 2, 3]."""
    is_bound = np.ones(len(values) + 1, dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_bound[1:-1])
    return np.flatnonzero(is_bound)


def compress(values: Array, flags: Mask) -> Array:
    """`values[flags]`, not to be written to. Polars does it several times as fast as NumPy."""
    return pl.Series(values).filter(pl.Series(flags)).to_numpy()


def in_long_runs(flags: Mask) -> bool:
    """Whether the flags seldom change, as far as their start shows."""
    start = flags[: 1 << 15]
    return bool(np.count_nonzero(start[1:] != start[:-1]) * 50 < len(start))


def dense_codes(*keys: Array) -> Array:
    """For each entry, the rank from 0 of its integer keys among the distinct ones."""
    sizes = [int(key.max(initial=0)) + 1 for key in keys]
    if math.prod(sizes) <= 4 * len(keys[0]) and all(key.min() >= 0 for key in keys):
        cell = np.ravel_multi_index([key.astype(np.intp, copy=False) for key in keys], sizes)
        return np.asarray((np.cumsum(np.bincount(cell) > 0) - 1).take(cell))
    order = stable_order(*keys)
    codes = np.empty(len(order), dtype=np.int64)
    codes[order] = np.cumsum(changes(*(key.take(order) for key in keys))) - 1
    return codes


def bounds_of(lengths: Array) -> Array:
    """Where consecutive runs of these lengths start, then their end: [2, 3] gives [0, 2, 5]."""
    bounds = np.empty(len(lengths) + 1, dtype=np.int64)
    bounds[0], bounds[1:] = 0, lengths
    return np.cumsum(bounds, out=bounds)


def bounds_among(flags: Mask, bounds: Array) -> Array:
    """The bounds of some runs, once only the flagged entries are left of them."""
    if len(bounds) * 32 > len(flags):  # Short runs, where any work for each would tell.
        running = np.empty(len(flags) + 1, dtype=np.int32)
        running[0], running[1:] = 0, flags
        return np.cumsum(running, dtype=np.int32, out=running).take(bounds).astype(np.int64)
    counts = np.diff(bounds)
    filled = np.flatnonzero(counts)
    counts[filled] = np.add.reduceat(flags, bounds.take(filled), dtype=np.int32)
    return bounds_of(counts)


def runs(starts: Array, lengths: Array) -> Array:
    """The indices in all these ranges: starts [5, 0] and lengths [2, 1] give [5, 6, 0]."""
    bounds = bounds_of(lengths)
    indices = np.repeat(starts - bounds[:-1], lengths)
    indices += np.arange(bounds[-1])
    return indices


def places_in_runs(*keys: Array) -> Array:
    """For each of the sorted keys, how many equal ones come before it."""
    index = np.arange(len(keys[0]))
    return np.asarray(index - np.maximum.accumulate(index * changes(*keys)))


def positions(keys: Array, others: Array) -> Array:
    """The index of each key among the `others`, which are distinct; -1 if it is absent."""
    if not len(others):
        return np.full(len(keys), -1)
    order, at = np.argsort(others), np.empty(len(keys), dtype=np.intp)
    rising = np.argsort(keys)  # Searches in order stay in the CPU's cache, which repays the sort.
    at[rising] = order.take(np.searchsorted(others.take(order), keys.take(rising)), mode="clip")
    return np.where(others.take(at) == keys, at, -1)


def seen_before(*keys: Array) -> Mask:
    """True for the entries whose keys an earlier entry has too."""
    order = stable_order(*keys)
    again = np.zeros(len(order), dtype=bool)
    again[order.take(np.flatnonzero(~changes(*(key.take(order) for key in keys))))] = True
    return again


def recurring(*keys: Array) -> Array:
    """The indices of the entries whose keys occur more than once."""
    order = stable_order(*keys)
    again = ~changes(*(key.take(order) for key in keys))
    again[:-1] |= again[1:].copy()
    return order.take(np.flatnonzero(again))


def ascending(values: Array) -> Array:
    """A sorted copy, in 32 bits if that holds all values.

    They sort twice as fast, so a few wider ones, such as long gaps in microseconds, go apart.
    """
    if values.dtype in (np.int64, np.uint64):
        is_wide = values.view(np.uint64) >= 2**32
        if 4 * (wide := np.count_nonzero(is_wide)) <= len(values):
            narrow, at = values.astype(np.uint32), np.flatnonzero(is_wide)
            narrow[at] = 0
            narrow.sort()
            if not wide:
                return narrow
            rest = np.sort(values.take(at))
            return np.concatenate([rest[rest < 0], narrow[wide:], rest[rest > 0]])
    return np.sort(values)


def distinct(values: Array) -> Array:
    """The sorted distinct values, as `np.unique` gives them but faster."""
    ordered = ascending(values)
    return ordered[changes(ordered)].astype(values.dtype)


class KeySet:
    """A set of 64-bit keys, to be looked for in much longer arrays.

    A Bloom filter with two hashes rules out most values before the exact search.
    """

    _HASHES = (GOLDEN, np.uint64(0xBF58476D1CE4E5B9))

    def __init__(self, keys: Array) -> None:
        self._given = keys
        size = len(keys).bit_length()
        bits = min(size + 7, max(size + 4, 18), 26)  # Sparser, while that fits the CPU's cache.
        self._shift = np.uint64(64 - bits)
        self._filter = np.zeros(1 << bits, dtype=bool)
        for factor in self._HASHES:
            self._filter[self._slots(keys, factor)] = True

    @lazy
    def keys(self) -> Array:
        """The distinct keys, sorted."""
        return distinct(self._given)

    def candidates(self, values: Array) -> Array:
        """The indices of all the values that are keys, and of a few others."""
        first, second = self._HASHES
        at = np.flatnonzero(self._filter.take(self._slots(values, first)))
        return at.take(np.flatnonzero(self._filter.take(self._slots(values.take(at), second))))

    def holds(self, values: Array) -> Mask:
        """True exactly for the values that are keys."""
        held, at = np.zeros(len(values), dtype=bool), self.candidates(values)
        sought = values.take(at)
        held[at] = self.keys.take(np.searchsorted(self.keys, sought), mode="clip") == sought
        return held

    def found_in(self, values: Array) -> Array:
        """The indices of the keys that occur among the values."""
        sought = distinct(values.take(self.candidates(values)))
        at = np.searchsorted(self.keys, sought)
        return np.asarray(at[self.keys.take(at, mode="clip") == sought])

    def _slots(self, values: Array, factor: np.uint64) -> Array:
        """Each value's place in the Bloom filter, by one of the hashes."""
        slots = values.view(np.uint64) * factor
        slots >>= self._shift
        return slots.view(np.int64)


def among(values: Array, others: Array) -> Mask:
    """`np.isin` for a few 64-bit values and many others."""
    return KeySet(others.take(KeySet(values).candidates(others))).holds(values)
