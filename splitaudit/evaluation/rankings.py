"""A model's order of the catalogue for a batch of inputs.

Ranks count from 0. Items that are `hidden` from a row, such as those it has seen, take no rank.
"""

from dataclasses import field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from splitaudit.data.arrays import Array, changes, lazy, places_in_runs, stable_order
from splitaudit.evaluation.matrices import contenders, floors
from splitaudit.structs import struct

MISS = np.iinfo(np.int32).max
"""The rank of an item that is not ranked."""

_NONE = np.zeros(0, dtype=np.int64)
_HIDDEN = np.uint32(0)


class Cells(NamedTuple):
    """Pairs of a batch's row and an item."""

    row: Array = _NONE
    item: Array = _NONE


class Ranking(Protocol):
    """The interface of `Dense` and `Sparse`: each row's order of all items."""

    def hiding(self, hidden: Cells) -> Self:
        """The same ranking without these cells."""

    def within(self, k: int) -> "Ranking":
        """A ranking that is quicker to search, and the same in each row's first k places."""

    def ranks(self, cells: Cells) -> Array:
        """The rank of each cell's item in its row."""

    def top(self, k: int) -> Array:
        """Each row's first k items, and -1 where it has fewer."""

    def places(self) -> Array:
        """With nothing hidden: rows × items of numbers that rise along each row's ranking."""


@struct
class Dense:
    """A score for every row and item. The highest goes first, and of equals the lower number."""

    scores: Array

    def hiding(self, hidden: Cells) -> "Dense":
        scores = self.scores.copy()
        scores[hidden] = np.nan  # It compares with nothing, and sorts last.
        return Dense(scores)

    def within(self, k: int) -> "Sparse":
        top, order = self.top(k), Order(np.arange(self.scores.shape[1]))
        row, place = np.nonzero(top >= 0)
        return Sparse(len(top), order, Cells(row, top[row, place]), k - place, complete=False)

    def ranks(self, cells: Cells) -> Array:
        own, rows = self.scores[cells], len(self.scores)
        if len(own) > 32 * rows:  # Sorting a row costs about as much as so many looks at it.
            return np.where(np.isnan(own), MISS, self.places()[cells])
        ahead = [
            np.count_nonzero(self.scores[row, :item] >= score)
            + np.count_nonzero(self.scores[row, item:] > score)
            for row, item, score in zip(cells.row.tolist(), cells.item.tolist(), own, strict=True)
        ]
        return np.where(np.isnan(own), MISS, np.array(ahead, dtype=np.int64))

    def top(self, k: int) -> Array:
        least, head = floors(self.scores, k)[:, None], 4 * k
        reached = self.scores >= least
        # Where most of a row is equal, such as all 0, the first items settle that tie.
        settled = np.flatnonzero(reached[:, :head].sum(axis=1) >= k)
        reached[settled, head:] = self.scores[settled, head:] > least[settled]
        row, item = np.divmod(np.flatnonzero(reached), self.scores.shape[1])
        order = np.lexsort((-self.scores[row, item], row))
        return _first_k(len(self.scores), k, row, item.take(order))

    def places(self) -> Array:
        places: Array = np.empty(self.scores.shape, dtype=np.int32)
        np.put_along_axis(places, self._order, np.arange(places.shape[1], dtype=np.int32), axis=1)
        return places

    @property
    def _order(self) -> Array:
        """Each row's items from the best."""
        if self.scores.dtype != np.float32:
            return np.argsort(-self.scores, axis=1, kind="stable")
        # Sorting the scores' bits with the item behind them is several times faster.
        bits = (np.float32(0) - self.scores).view(np.int32)
        words = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
        words[np.isnan(self.scores)] = 2**31 - 1
        words <<= 32
        words |= np.arange(words.shape[1])
        words.sort(axis=1)
        return np.asarray(words & 0xFFFFFFFF)


@struct
class Order:
    """One order of all items, which every row shares."""

    item_at: Array

    @staticmethod
    def by(scores: Array) -> "Order":
        """The items by falling score, and of equals the lower number first."""
        return Order(np.argsort(-scores, kind="stable"))

    @lazy
    def place_of(self) -> Array:
        """Each item's place in the order."""
        places = np.empty(len(self.item_at), dtype=np.uint32)
        places[self.item_at] = np.arange(len(places))
        return places


@struct
class Sparse:
    """A ranking in which a few `cells` of each row lead, by their positive `scores`.

    The other items follow in `order`.

    The work grows with the cells and not with the catalogue. Each row begins the order at its
    `start`, if given, and wraps round. Without `complete`, only the cells are ranked. `matrix`
    has the same cells and scores, if they came from one.
    """

    rows: int
    order: Order
    cells: Cells = field(default_factory=Cells)
    scores: Array = field(default_factory=lambda: _NONE)
    start: Array | None = None
    complete: bool = True
    hidden: Cells = field(default_factory=Cells)
    matrix: csr_array | None = None

    def hiding(self, hidden: Cells) -> "Sparse":
        return replace(self, hidden=hidden)

    def within(self, k: int) -> "Sparse":
        if self.matrix is None:
            return self
        most = k + np.bincount(self.hidden.row, minlength=self.rows)
        return ahead_of(self.order, contenders(self.matrix, most)).hiding(self.hidden)

    def ranks(self, cells: Cells) -> Array:
        slots, keys, bounds = self._exceptions
        slot = self._slots(cells)
        at = np.searchsorted(slots, slot)
        listed = np.flatnonzero(slots.take(at) == slot)
        passed = at - bounds.take(cells.row)
        ranks = self._scored_counts.take(cells.row) + slot % self._width - passed
        ranks = ranks if self.complete else np.full(len(slot), MISS)
        ranks[listed] = MISS
        scored = listed[keys.take(at.take(listed)) != _HIDDEN]
        ranks[scored] = self._ranks_of_scored(cells.row.take(scored), at.take(scored))
        return np.asarray(ranks)

    def top(self, k: int) -> Array:
        slots, _, bounds = self._exceptions
        top = _first_k(self.rows, k, *self._scored_cells())
        if self.complete:
            # A row's nth free place is n, plus the listed cells with at most n free ones ahead.
            row, column = np.nonzero(top < 0)
            nth = column - self._scored_counts.take(row)
            free = slots[:-1] - places_in_runs(slots[:-1] // self._width)
            wanted = row * self._width + np.minimum(nth, self._width - 1)
            place = nth + np.searchsorted(free, wanted, side="right") - bounds.take(row)
            top[row, column] = np.where(place < self._width, self._items(row, place), -1)
        return top

    def places(self) -> Array:
        places = np.full((self.rows, self._width), MISS, dtype=np.int32)
        if self.complete:  # Behind the cells, which take the places below the width.
            places[:] = self.order.place_of.astype(np.int32) + self._width
            if self.start is not None:
                passed = places < (self.start[:, None] + self._width).astype(np.int32)
                places += passed * np.int32(self._width)
        scored = self._scored_cells()
        places[scored] = places_in_runs(scored.row)
        return places

    @property
    def _width(self) -> int:
        return len(self.order.item_at)

    def _slots(self, cells: Cells) -> Array:
        """Numbers the cells by row, and then by place in the row's order. These are *slots*."""
        place = self.order.place_of.take(cells.item)
        if self.start is not None:
            place = ((place - self.start.take(cells.row)) % self._width).astype(np.uint32)
        place += cells.row.astype(np.uint32) * np.uint32(self._width)
        return place

    def _items(self, row: Array, place: Array) -> Array:
        """The item at each place of a row's order."""
        if self.start is not None:
            place = place + self.start.take(row)
        return np.asarray(self.order.item_at.take(place, mode="wrap"))

    @lazy
    def _exceptions(self) -> tuple[Array, Array, Array]:
        """The cells that do not follow the shared order, because they are scored or hidden.

        Returns their sorted slots, a key for each that falls as its score rises (or `_HIDDEN`), and
        where each row's begin. A last slot beyond all rows spares searches a test of their bounds.
        """
        beyond = np.array([self.rows * self._width], dtype=np.uint32)
        slots = [self._slots(self.cells), self._slots(self.hidden), beyond]
        halves = np.zeros((sum(map(len, slots)), 2), dtype="<u4")
        halves[:, 1] = np.concatenate(slots)
        halves[: len(self.scores), 0] = ~self.scores.astype(np.float32, copy=False).view(np.uint32)
        words = halves.view("<u8").ravel()
        words.sort()
        halves = words[changes(halves[:, 1])].view("<u4")  # Hidden, or else the best, of equals.
        ordered = halves[1::2].copy()
        starts = np.arange(self.rows + 1, dtype=np.uint32) * np.uint32(self._width)
        return ordered, halves[::2].copy(), np.searchsorted(ordered, starts)

    @lazy
    def _scored_counts(self) -> Array:
        """How many scored cells each row has that are not hidden."""
        slots, keys, bounds = self._exceptions
        hidden = slots.take(np.flatnonzero(keys[:-1] == _HIDDEN)) // self._width
        return np.asarray(np.diff(bounds) - np.bincount(hidden, minlength=self.rows))

    def _scored_cells(self) -> Cells:
        """The scored cells that are not hidden, by row and then from the highest score."""
        slots, keys, _ = self._exceptions
        scored = self._by_score(np.flatnonzero(keys[:-1] != _HIDDEN))
        row, place = np.divmod(slots.take(scored).astype(np.int64), self._width)
        return Cells(row, self._items(row, place))

    def _ranks_of_scored(self, row: Array, at: Array) -> Array:
        """The ranks of some scored cells, given as indices into `_exceptions`."""
        _, keys, bounds = self._exceptions
        worst = np.zeros(self.rows, dtype=np.uint32)
        np.maximum.at(worst, row, keys.take(at))
        ahead = np.flatnonzero(keys[:-1] <= np.repeat(worst, np.diff(bounds)))
        ordered = self._by_score(ahead[keys.take(ahead) != _HIDDEN])
        ranks = np.empty(len(keys), dtype=np.int32)
        ranks[ordered] = places_in_runs(self._exceptions[0].take(ordered) // self._width)
        return ranks.take(at)

    def _by_score(self, at: Array) -> Array:
        """Sorts indices into `_exceptions` by row, and then from the highest score."""
        slots, keys, _ = self._exceptions
        return at.take(stable_order(slots.take(at) // self._width, keys.take(at)))


def ahead_of(order: Order, scores: csr_array) -> Sparse:
    """Ranks the items that have a score in the matrix first, and the others in `order`."""
    rows = scores.shape[0]
    row = np.repeat(np.arange(rows, dtype=np.uint32), np.diff(scores.indptr))
    return Sparse(rows, order, Cells(row, scores.indices), scores.data, matrix=scores)


def _first_k(rows: int, k: int, row: Array, item: Array) -> Array:
    """The first k items of each row, from items that are listed row by row."""
    top, column = np.full((rows, k), -1), places_in_runs(row)
    fits = column < k
    top[row[fits], column[fits]] = item[fits]
    return top
