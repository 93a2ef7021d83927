"""A model's order of the catalogue for a batch of inputs.

Ranks count from 0. Items that are `hidden` from a row, such as those it has seen, take no rank.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from splitaudit.data.arrays import Array, changes, lazy, places_in_runs, stable_order

MISS = np.iinfo(np.int32).max
"""The rank of an item that is not ranked."""

_NONE = np.zeros(0, dtype=np.int64)
_HIDDEN = np.uint32(0)


class Cells(NamedTuple):
    """Pairs of a batch's row and an item."""

    row: Array = _NONE
    item: Array = _NONE


class Ranking(Protocol):
    def hiding(self, hidden: Cells) -> Self: ...

    def ranks(self, cells: Cells) -> Array:
        """The rank of each cell's item in its row."""

    def top(self, k: int) -> Array:
        """Each row's first k items, and -1 where it has fewer."""

    def places(self) -> Array:
        """With nothing hidden: rows × items of numbers that rise along each row's ranking."""


@dataclass(frozen=True)
class Dense:
    """A score for every row and item. The highest goes first, and of equals the lower number."""

    scores: Array

    def hiding(self, hidden: Cells) -> "Dense":
        scores = self.scores.copy()
        scores[hidden] = np.nan  # It compares with nothing, and sorts last.
        return Dense(scores)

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
        last = min(k, self.scores.shape[1]) - 1
        bar = -np.partition(-self.scores, last, axis=1)[:, last : last + 1]
        row, item = np.nonzero(self.scores >= np.where(np.isnan(bar), -np.inf, bar))
        order = np.lexsort((-self.scores[row, item], row))
        return _first(len(self.scores), k, row, item.take(order))

    def places(self) -> Array:
        places: Array = np.empty(self.scores.shape, dtype=np.int32)
        np.put_along_axis(places, self._order, np.arange(places.shape[1], dtype=np.int32), axis=1)
        return places

    @property
    def _order(self) -> Array:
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


@dataclass(frozen=True)
class Order:
    """One order of all items, which every row shares."""

    item_at: Array

    @staticmethod
    def by(scores: Array) -> "Order":
        return Order(np.argsort(-scores, kind="stable"))

    @lazy
    def place_of(self) -> Array:
        places = np.empty(len(self.item_at), dtype=np.uint32)
        places[self.item_at] = np.arange(len(places))
        return places


@dataclass(frozen=True)
class Sparse:
    """A few `cells` of each row go first, by their positive `scores`; `order` decides the rest.

    The work grows with the cells and not with the catalogue. Each row begins the order at its
    `start`, if given, and wraps round. Without `complete`, only the cells are ranked.
    """

    rows: int
    order: Order
    cells: Cells = field(default_factory=Cells)
    scores: Array = field(default_factory=lambda: _NONE)
    start: Array | None = None
    complete: bool = True
    hidden: Cells = field(default_factory=Cells)

    def hiding(self, hidden: Cells) -> "Sparse":
        return replace(self, hidden=hidden)

    def ranks(self, cells: Cells) -> Array:
        slots, keys, bounds = self._lifted
        slot = self._slots(cells)
        at = np.searchsorted(slots, slot)
        lifted = np.flatnonzero(slots.take(at) == slot)
        passed = at - bounds.take(cells.row)
        ranks = self._shown.take(cells.row) + slot % self._width - passed
        ranks = ranks if self.complete else np.full(len(slot), MISS)
        ranks[lifted] = MISS
        shown = lifted[keys.take(at.take(lifted)) != _HIDDEN]
        ranks[shown] = self._ranks_in_front(cells.row.take(shown), at.take(shown))
        return np.asarray(ranks)

    def top(self, k: int) -> Array:
        slots, keys, bounds = self._lifted
        front = self._in_order(np.flatnonzero(keys[:-1] != _HIDDEN))
        row, place = np.divmod(slots.take(front).astype(np.int64), self._width)
        top = _first(self.rows, k, row, self._items(row, place))
        if self.complete:
            # A row's nth free place is n, plus the lifted cells with at most n free ones ahead.
            row, column = np.nonzero(top < 0)
            nth = column - self._shown.take(row)
            free = slots[:-1] - places_in_runs(slots[:-1] // self._width)
            wanted = row * self._width + np.minimum(nth, self._width - 1)
            place = nth + np.searchsorted(free, wanted, side="right") - bounds.take(row)
            top[row, column] = np.where(place < self._width, self._items(row, place), -1)
        return top

    def places(self) -> Array:
        slots, keys, _ = self._lifted
        places = np.full((self.rows, self._width), MISS, dtype=np.int32)
        if self.complete:  # Behind the cells, which take the places below the width.
            places[:] = self.order.place_of.astype(np.int32) + self._width
            if self.start is not None:
                passed = places < (self.start[:, None] + self._width).astype(np.int32)
                places += passed * np.int32(self._width)
        front = self._in_order(np.flatnonzero(keys[:-1] != _HIDDEN))
        row, place = np.divmod(slots.take(front).astype(np.int64), self._width)
        places[row, self._items(row, place)] = places_in_runs(row)
        return places

    @property
    def _width(self) -> int:
        return len(self.order.item_at)

    def _slots(self, cells: Cells) -> Array:
        """Cells as numbers, which rise by row and then along the row's order."""
        place = self.order.place_of.take(cells.item)
        if self.start is not None:
            place = ((place - self.start.take(cells.row)) % self._width).astype(np.uint32)
        place += cells.row.astype(np.uint32) * np.uint32(self._width)
        return place

    def _items(self, row: Array, place: Array) -> Array:
        if self.start is not None:
            place = place + self.start.take(row)
        return np.asarray(self.order.item_at.take(place, mode="wrap"))

    @lazy
    def _lifted(self) -> tuple[Array, Array, Array]:
        """The slots that leave the order, a key for each that falls as its score rises, and where
        each row's begin. A last slot beyond all rows spares searches a test of their bounds."""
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
    def _shown(self) -> Array:
        slots, keys, bounds = self._lifted
        hidden = slots.take(np.flatnonzero(keys[:-1] == _HIDDEN)) // self._width
        return np.asarray(np.diff(bounds) - np.bincount(hidden, minlength=self.rows))

    def _ranks_in_front(self, row: Array, at: Array) -> Array:
        _, keys, bounds = self._lifted
        worst = np.zeros(self.rows, dtype=np.uint32)
        np.maximum.at(worst, row, keys.take(at))
        rivals = np.flatnonzero(keys[:-1] <= np.repeat(worst, np.diff(bounds)))
        ordered = self._in_order(rivals[keys.take(rivals) != _HIDDEN])
        ranks = np.empty(len(keys), dtype=np.int32)
        ranks[ordered] = places_in_runs(self._lifted[0].take(ordered) // self._width)
        return ranks.take(at)

    def _in_order(self, at: Array) -> Array:
        slots, keys, _ = self._lifted
        return at.take(stable_order(slots.take(at) // self._width, keys.take(at)))


def _first(rows: int, k: int, row: Array, item: Array) -> Array:
    """The first k items of each row, from items that are listed row by row."""
    top, column = np.full((rows, k), -1), places_in_runs(row)
    fits = column < k
    top[row[fits], column[fits]] = item[fits]
    return top
