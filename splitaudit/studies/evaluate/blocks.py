"""Orders ranked lists and searches them, a block at a time, which stays in the CPU's cache."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from splitaudit.data.arrays import (
    Array,
    Mask,
    changes,
    lazy,
    runs,
    stable_order,
)
from splitaudit.data.hashing import random_keys
from splitaudit.evaluation.rankings import MISS
from splitaudit.structs import struct


@struct
class Lists:
    """The lists of a file that some test case uses. Each has a hash as its `key`.

    List n has the rows from `bounds[n]` to `bounds[n + 1]`, and `of_case` has each case's list or
    -1. A row's `item` indexes `item_key`, the hashes of the ids, and `code`, their codes in the
    catalogue. Ids that the log lacks get codes past its end. `order` has the columns `rank` and
    `score`, as far as the file has them.
    """

    key: Array
    bounds: Array
    of_case: Array
    item: pl.Series
    code: Array
    item_key: Array
    order: Mapping[str, pl.Series]
    notes: Sequence[str]

    @lazy
    def short_key(self) -> Array:
        """Half of each `item_key`, which is enough for the hash of one list."""
        return self.item_key.astype(np.uint32)


@struct
class Found:
    """A block's ranks of targets, its faults, a hash of each list, and the `seen` pairs listed."""

    ranks: Array
    faults: Counter[str]
    sums: Array
    seen: Array


class ListBlock:
    """The lists from `first` up to `end`, sorted. `items` is the size of the catalogue.

    They are ordered by rank, then by score, and ties at random, so that neither the order of the
    file nor that of the ids can decide a tie.
    """

    def __init__(
        self, lists: Lists, first: int, end: int, items: int, cutoffs: Sequence[int], seed: int
    ) -> None:
        rows = slice(lists.bounds[first], lists.bounds[end])
        self._first, self._lists = first, lists
        self._items, self._cutoffs, self._seed = items, cutoffs, seed
        self._starts = lists.bounds[first:end] - rows.start
        self._lengths = np.diff(lists.bounds[first : end + 1])
        self._place = np.arange(rows.stop - rows.start, dtype=np.uint32)
        self._place -= np.repeat(self._starts.astype(np.uint32), self._lengths)
        self._item = lists.item[rows].to_numpy().astype(np.intp, copy=False)
        self._faults = Counter[str](places=len(self._item))
        self._keys = {
            name: self._rising(name, own[rows].to_numpy()) for name, own in lists.order.items()
        }
        self._sort()
        self._given = self._item
        self._item = self._with_ties_shuffled()

    @lazy
    def _list(self) -> Array:
        """Each row's list."""
        return np.repeat(np.arange(len(self._starts), dtype=np.uint32), self._lengths)

    def _changes(self, *keys: Array) -> Mask:
        """True where a list begins, or any key differs from the row before."""
        starts = changes(*keys)
        starts[self._starts] = True
        return starts

    def _rising(self, name: str, values: Array) -> Array:
        """Ranks or scores as numbers that rise down a list. A missing one goes last."""
        values = -values.astype(np.float64) if name == "score" else values
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            self._faults["unscored"] += int(missing.sum())
            return np.where(missing, np.inf, values)
        return values

    def _sort(self) -> None:
        """Orders each list by its keys, unless all are in order already. Ties stay in place."""
        if not (keys := [*self._keys.values()]):
            return
        in_order = keys[-1][1:] >= keys[-1][:-1]
        for key in reversed(keys[:-1]):
            in_order = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & in_order)
        in_order[self._starts[1:] - 1] = True
        if not in_order.all():
            order = stable_order(self._list, *map(_sortable, self._keys.values()))
            self._item = self._item.take(order)
            self._keys = {name: key.take(order) for name, key in self._keys.items()}

    def _with_ties_shuffled(self) -> Array:
        if not self._keys or (starts := self._changes(*self._keys.values())).all():
            return self._item
        tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
        lists, item = self._lists, self._item.copy()
        pairs = lists.key.take(self._list.take(tied) + self._first) + lists.item_key.take(
            item.take(tied)
        )
        drawn = random_keys(pairs, self._seed, "tie") >> 32
        item[tied] = item.take(tied.take(stable_order(np.cumsum(starts.take(tied)), drawn)))
        return item

    def search(
        self, of_list: Array, items: Array, seen: Array, listed: Mapping[int, Mask]
    ) -> Found:
        """Finds the rank of each of the `items` in its list, and counts the lists' faults.

        `seen` has sorted pairs of a list and an item that its user has seen, as `list << 32 |
        item`. The items within each cutoff are marked in `listed`, by their `Lists.item`.
        """
        code, of_list = self._lists.code.take(self._item), of_list - self._first
        index = self._index(code)
        ranks, self._faults["duplicates"] = index.first_places(of_list, items), index.duplicates
        self._faults["unknown"] = int(np.count_nonzero(code >= self._items))
        seen = self._listed_seen(index, seen)
        self._count_ties(of_list, items, ranks)
        for k, marks in listed.items():
            top = self._item if k >= self._lengths.max() else self._item.take(self._top(k))
            marks[top[~marks.take(top)]] = True  # Threads that all write would slow each other.
        hashes = self._lists.short_key.take(self._item)
        hashes *= self._place + 1
        sums = np.add.reduceat(hashes, self._starts, dtype=np.uint32)
        return Found(ranks, self._faults, sums, seen)

    def _top(self, k: int) -> Array:
        """The rows of the first k places of each list."""
        return runs(self._starts, np.minimum(self._lengths, k))

    def _index(self, code: Array) -> "_Index":
        return _Index(code, max(self._items, int(code.max()) + 1), self._place, self._lengths)

    def _listed_seen(self, index: "_Index", seen: Array) -> Array:
        """The `seen` pairs, each as often as its item is within the largest cutoff of its list."""
        of_list = (seen >> 32) - self._first
        depths = np.minimum(self._lengths.take(of_list), max(self._cutoffs))
        pairs = np.repeat(seen, index.count_within(of_list, seen & 0xFFFFFFFF, depths))
        self._faults["seen"] = len(pairs)
        self._faults["places tried"] = int(depths[changes(of_list)].sum())
        return pairs

    def _count_ties(self, of_list: Array, items: Array, ranks: Array) -> None:
        """For the targets that tie with other items, how far ahead of those the file has them."""
        key = self._keys.get("score", self._keys.get("rank"))
        known_untied = len(self._keys) == 1 and self._given is self._item
        if key is None or known_untied or (starts := self._changes(key)).all():
            return
        if self._given is not self._item:
            ranks = self._index(self._lists.code.take(self._given)).first_places(of_list, items)
        at = self._starts.take(of_list[ranks != MISS]) + ranks[ranks != MISS]
        edges = np.append(np.flatnonzero(starts), len(starts))
        tie = np.searchsorted(edges, at, side="right") - 1
        first, size = edges.take(tie), np.diff(edges).take(tie)
        counts = (size > 1) & (self._place.take(first) < max(self._cutoffs))
        ahead = 1 - (at - first)[counts] / (size[counts] - 1)
        rank = self._keys.get("rank", key)
        by_rank = rank.take(first) != rank.take(first + size - 1)
        self._faults["tied targets"] = len(ahead)
        self._faults["ahead in ties, in thousandths"] = int((1000 * ahead).round().sum())
        self._faults["ties that ranks decide"] = int(by_rank[counts].sum())


class _Index:
    """Finds items in lists of these `lengths`, given each row's `code` below `codes` and `place`.

    List, item and place are packed into one integer, so that one sort orders all three.
    """

    def __init__(self, code: Array, codes: int, place: Array, lengths: Array) -> None:
        self._codes, self._bits, lists = codes, int(lengths.max()).bit_length(), len(lengths)
        kind = np.uint32 if lists * codes << self._bits < 2**32 else np.int64
        self._words: Array = np.repeat(np.arange(lists, dtype=kind) * codes, lengths)
        self._words += code
        self._words <<= self._bits
        self._words |= place
        # Lists of one length can be sorted each on its own, which is quicker.
        self._words.reshape(1 if np.ptp(lengths) else lists, -1).sort()

    @property
    def duplicates(self) -> int:
        """How many rows repeat an item of their list."""
        pairs = self._words >> self._bits
        return int(np.count_nonzero(pairs[1:] == pairs[:-1]))

    def first_places(self, of_list: Array, items: Array) -> Array:
        """The first place of each item in its list, or `MISS`."""
        wanted = self._word(of_list, items)
        places = self._words.take(self._words.searchsorted(wanted), mode="clip") ^ wanted
        return np.where(places >> self._bits, MISS, places).astype(np.int64)

    def count_within(self, of_list: Array, items: Array, depths: Array) -> Array:
        """How often each item is among so many first places of its list."""
        first, end = (self._words.searchsorted(self._word(of_list, items, n)) for n in (0, depths))
        return np.asarray(end - first)

    def _word(self, of_list: Array, items: Array, place: Array | int = 0) -> Array:
        return np.asarray((of_list * self._codes + items) << self._bits | place, self._words.dtype)


def _sortable(values: Array) -> Array:
    """Integers in the order of the values."""
    if values.dtype.kind != "f":
        return values
    bits = (values.astype(np.float64) + 0.0).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))
