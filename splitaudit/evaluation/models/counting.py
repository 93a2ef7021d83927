"""Models that only count: events, transitions or co-occurrences."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, vstack

from splitaudit.data.arrays import Array, bounds_of, runs, stable_order
from splitaudit.data.hashing import random_keys
from splitaudit.evaluation.data import Histories, Train
from splitaudit.evaluation.options import SarOptions
from splitaudit.evaluation.rankings import Cells, Order, Sparse, ahead_of
from splitaudit.evaluation.scoring import parallel_map

RECENT_SHARE = 0.1
BLOCK_PAIRS = 500_000
Similarity = Literal["cosine", "jaccard"]


class RandomModel:
    """Ranks at random: a score is the sum of the item's random key and the user's, wrapped.

    So it is uniform and fixed, and a user's ranking is one shuffled list begun at a random place.
    """

    def fit(self, train: Train, seed: int) -> None:
        drawn = random_keys(train.item_keys, seed, "random item")
        self._seed, self._order, self._drawn = seed, Order(np.argsort(drawn)), np.sort(drawn)

    def score(self, inputs: Histories) -> Sparse:
        start = np.searchsorted(
            self._drawn, random_keys(inputs.user_key, self._seed, "random user")
        )
        return Sparse(len(inputs), self._order, start=start)


class Popularity:
    """Ranks items by their number of events in train."""

    cells = 0

    def fit(self, train: Train, seed: int) -> None:
        self._order = Order.by(train.counts)

    def score(self, inputs: Histories) -> Sparse:
        return Sparse(len(inputs), self._order)

    def least_ranks(self, last: Array, item: Array) -> Array:
        """The best rank that each item can have after a `last` one, if none is hidden."""
        return self._order.place_of.take(item)


@dataclass
class RecentPopularity(Popularity):
    """Ranks items by their events in train's last `window` seconds, or its last tenth."""

    window: float | None = None

    def fit(self, train: Train, seed: int) -> None:
        events = train.histories
        if self.window:
            recent = events.time > events.time.max() - train.dataset.clock.ticks(self.window)
        else:
            recent = events.time >= np.quantile(events.time, 1 - RECENT_SHARE, method="lower")
        self._order = Order.by(np.bincount(events.item[recent], minlength=train.items))


class RepeatLast:
    """Ranks the input's own items first, from the newest."""

    cells = 0

    def fit(self, train: Train, seed: int) -> None:
        self._order = Order(np.arange(train.items))

    def score(self, inputs: Histories) -> Sparse:
        return Sparse(
            len(inputs), self._order, Cells(inputs.row, inputs.item), 1 / (inputs.age + 1)
        )


class Markov:
    """Ranks items by how often they followed the input's last item, then by popularity."""

    def fit(self, train: Train, seed: int) -> None:
        item = train.histories.item
        before = np.flatnonzero(train.histories.age)
        steps = np.ones(len(before), dtype=np.float32), (item.take(before), item.take(before + 1))
        self._followers = csr_array(steps, shape=(train.items, train.items))
        self._order, self.cells = Order.by(train.counts), int(np.diff(self._followers.indptr).max())
        self._best_first: Array | None = None

    def limit(self, k: int) -> None:
        """From now on only the first k ranks are right, which spares a popular item's followers."""
        followers, self.cells = self._followers, min(self.cells, k)
        lengths = np.diff(followers.indptr)
        many = np.flatnonzero(lengths > k)
        at, row = runs(followers.indptr.take(many), lengths[many]), np.repeat(many, lengths[many])
        places = self._order.place_of.take(followers.indices.take(at))
        order = stable_order(row, -followers.data.take(at).astype(np.int64), places)
        self._best_first = np.arange(followers.nnz, dtype=followers.indptr.dtype)
        self._best_first[at] = at.take(order)

    def score(self, inputs: Histories) -> Sparse:
        followers, row = self._followers, np.flatnonzero(inputs.lengths)
        last = inputs.item.take(inputs.bounds.take(row + 1) - 1)
        starts = followers.indptr.take(last)
        lengths = followers.indptr.take(last + 1) - starts
        if self._best_first is None:
            at = runs(starts, lengths)
        else:  # Each of the input's items may be hidden, and make room for one more.
            lengths = np.minimum(lengths, self.cells + inputs.lengths.take(row))
            at = self._best_first.take(runs(starts, lengths))
        cells = Cells(np.repeat(row.astype(np.uint32), lengths), followers.indices.take(at))
        return Sparse(len(inputs), self._order, cells, followers.data.take(at))

    def least_ranks(self, last: Array, item: Array) -> Array:
        """The best rank that each item can have after a `last` one, if none is hidden."""
        return np.where(self._followers[last, item] > 0, 0, self._order.place_of.take(item))


@dataclass
class Sar:
    """Item-based nearest neighbours: an item scores its summed similarity to the input's items."""

    similarity: Similarity
    options: SarOptions

    def fit(self, train: Train, seed: int) -> None:
        both = train.shared((self.options, seed), lambda: _neighbours(train, self.options, seed))
        self._similar, self._order = both[self.similarity], Order(np.arange(train.items))

    def score(self, inputs: Histories) -> Sparse:
        return ahead_of(self._order, inputs.matrix(self._similar.shape[0]) @ self._similar)


def items_per_user(train: Train, pairs: int) -> int | None:
    """The cap on a user's items that keeps co-occurrences within `pairs`, or None if all fit."""
    users = np.bincount(np.diff(train.matrix.indptr)).astype(np.float64)
    squares = np.arange(len(users)) ** 2
    cost = np.cumsum(users * squares) + (users.sum() - np.cumsum(users)) * squares
    most = max(int(np.searchsorted(cost, pairs, side="right")) - 1, 2)
    return most if most < len(users) - 1 else None


def _neighbours(train: Train, options: SarOptions, seed: int) -> dict[Similarity, csr_array]:
    """Each item's nearest items by both similarities, from one count of co-occurrences."""
    by_user = _capped(train, items_per_user(train, options.pairs), seed)
    by_item = by_user.T.tocsr()
    users = np.diff(by_item.indptr).astype(np.float32)

    def block(span: tuple[int, int]) -> list[csr_array]:
        both = by_item[slice(*span)] @ by_user
        own, other = np.repeat(users[slice(*span)], np.diff(both.indptr)), users.take(both.indices)
        unions = np.sqrt(own * other), own + other - both.data
        return [_top_per_row(both, both.data / union, options.neighbours) for union in unions]

    pairs = np.minimum(by_item @ np.diff(by_user.indptr).astype(np.float64), train.items)
    # SciPy sets up a row's worth of scratch for each product, so a block must be worth that.
    blocks = np.cumsum(pairs) // max(BLOCK_PAIRS, 4 * train.items)
    ends = [0, *(np.flatnonzero(np.diff(blocks)) + 1), train.items]
    cosine, jaccard = zip(*parallel_map(block, pairwise(ends)), strict=True)
    return {"cosine": vstack(cosine, format="csr"), "jaccard": vstack(jaccard, format="csr")}


def _capped(train: Train, most: int | None, seed: int) -> csr_array:
    """Train's matrix with at most `most` items of each user, chosen at random."""
    matrix = train.matrix
    if most is None:
        return matrix
    lengths = np.diff(matrix.indptr)
    kept = np.minimum(lengths, most)
    first = random_keys(train.histories.user_key, seed, "sar") % np.maximum(lengths, 1)
    at = runs(first, kept) % np.repeat(lengths, kept) + np.repeat(matrix.indptr[:-1], kept)
    return _matrix(matrix, matrix.data, at, kept)


def _top_per_row(pattern: csr_array, values: Array, most: int) -> csr_array:
    """Keeps the `most` largest of each row's `values`; of equals, those of the lower item."""
    lengths = np.diff(pattern.indptr)
    row = np.repeat(np.arange(len(lengths)), lengths)
    order = stable_order(row, ~values.view(np.uint32), pattern.indices)
    kept = np.minimum(lengths, most)
    return _matrix(pattern, values, order.take(runs(pattern.indptr[:-1], kept)), kept)


def _matrix(pattern: csr_array, values: Array, at: Array, lengths: Array) -> csr_array:
    """A matrix of `pattern`'s entries at the indices `at`, with `lengths` of them in each row."""
    bounds = bounds_of(lengths).astype(pattern.indptr.dtype)
    return csr_array((values.take(at), pattern.indices.take(at), bounds), shape=pattern.shape)
