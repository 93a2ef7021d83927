"""Models that only count: events, transitions or co-occurrences."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from splitaudit.data.arrays import Array, bounds_of, compress, runs, stable_order
from splitaudit.data.hashing import random_keys
from splitaudit.evaluation.data import Histories, Train
from splitaudit.evaluation.matrices import count_matrix, from_rows, product, spans, strongest
from splitaudit.evaluation.options import SarOptions
from splitaudit.evaluation.rankings import Cells, Dense, Order, Sparse, ahead_of
from splitaudit.evaluation.scoring import parallel_map

RECENT_SHARE = 0.1
BLOCK_PAIRS = 750_000
RIVALS = 64
"""How many of the items that SAR tends to score highest a target is first held against."""
Similarity = Literal["cosine", "jaccard"]


class RandomModel:
    """Ranks at random: a score is the sum of the item's random key and the user's, wrapped.

    So it is uniform and fixed, and a user's ranking is one shuffled list begun at a random place.
    """

    cells = 0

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
        item, followed = train.histories.item, np.ones(len(train.histories.item), dtype=bool)
        followed[train.histories.bounds[1:] - 1] = False
        steps = compress(item, followed), compress(item[1:], followed[:-1])
        self._followers = count_matrix(*steps, (train.items, train.items))
        self._order, self._depth = Order.by(train.counts), np.diff(self._followers.indptr)
        self._ranked, self.cells = self._followers, int(self._depth.max())

    def limited(self, k: int, last: Array) -> Self:
        """A copy whose first k ranks alone are right, and that is quicker for inputs like these.

        The followers of an item that is often `last` are sorted once, so that few need be read.
        """
        ranked, limited = self._followers.copy(), copy(self)
        many = np.flatnonzero((self._depth > k) & (np.bincount(last, None, len(self._depth)) > 4))
        lengths = self._depth.take(many)
        at, row = runs(ranked.indptr.take(many), lengths), np.repeat(many, lengths)
        places = self._order.place_of.take(ranked.indices.take(at))
        best = at.take(stable_order(row, -ranked.data.take(at).astype(np.int64), places))
        ranked.data[at], ranked.indices[at] = ranked.data.take(best), ranked.indices.take(best)
        limited._ranked, limited._depth = ranked, self._depth.copy()
        limited._depth[many] = k
        limited.cells = int(limited._depth.take(last).mean()) if len(last) else self.cells
        return limited

    def score(self, inputs: Histories) -> Sparse:
        ranked, row = self._ranked, np.flatnonzero(inputs.lengths)
        last, lengths = inputs.item.take(inputs.bounds.take(row + 1) - 1), inputs.lengths.copy()
        starts = ranked.indptr.take(last)
        # Each of the input's items may be hidden, and make room for one more.
        most = self._depth.take(last) + lengths.take(row)
        lengths[row] = np.minimum(ranked.indptr.take(last + 1) - starts, most)
        at = runs(starts, lengths.take(row))
        entries = ranked.data.take(at), ranked.indices.take(at), bounds_of(lengths)
        return ahead_of(self._order, from_rows(*entries, ranked.shape[1]))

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
        self.cells, self.cells_per_event = 0, self.options.neighbours

    def score(self, inputs: Histories) -> Sparse | Dense:
        scores = product(inputs.matrix(self._similar.shape[0]), self._similar)
        return Dense(scores) if isinstance(scores, np.ndarray) else ahead_of(self._order, scores)

    def bound(self, filter_seen: bool) -> Callable[[Histories, Array], Array]:
        """A function that gives the best rank that an item can have after each input.

        It scores only that item and a few rivals, adding the terms in the order that `score` does.
        """
        similar, items = self._similar, self._similar.shape[0]
        rivals = np.argsort(similar.sum(axis=0))[-RIVALS:]
        to_rivals, neighbours = similar[:, rivals].toarray(), np.diff(similar.indptr)

        def least_ranks(inputs: Histories, item: Array) -> Array:
            if not (given := inputs.matrix(items)).nnz:
                return np.zeros(len(inputs))
            lengths, terms = np.diff(given.indptr), given.copy()
            terms.data = similar[given.indices, np.repeat(item, lengths)]
            own, theirs = terms @ np.ones(items, np.float32), given @ to_rivals
            if filter_seen:
                theirs[given[:, rivals].nonzero()] = 0
            # An item without a score is behind all the neighbours of any item of the input.
            scored = given @ neighbours // np.maximum(lengths, 1) - lengths * filter_seen
            return np.asarray(np.maximum((theirs > own[:, None]).sum(axis=1), scored * (own == 0)))

        return least_ranks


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
    users = np.maximum(np.diff(by_item.indptr), 1).astype(np.float32)  # The cap may leave none.
    pairs = np.minimum(by_item @ np.diff(by_user.indptr).astype(np.float32), train.items)

    def block(span: tuple[int, int]) -> list[csr_array]:
        items = slice(*span)
        both = product(by_item[items], by_user)
        found: Iterator[csr_array | Array]
        if isinstance(both, np.ndarray):
            found = _similarities(both, users[items, None], users)
        else:
            own, other = np.repeat(users[items], np.diff(both.indptr)), users.take(both.indices)
            values = _similarities(both.data, own, other)
            found = (from_rows(v, both.indices, both.indptr, train.items) for v in values)
        return [strongest(similar, options.neighbours) for similar in found]

    # SciPy sets up a row's worth of scratch for each product, so a block must be worth that.
    blocks = spans(bounds_of(pairs), max(BLOCK_PAIRS, 4 * train.items))
    cosine, jaccard = zip(*parallel_map(block, blocks), strict=True)
    return {"cosine": vstack(cosine, format="csr"), "jaccard": vstack(jaccard, format="csr")}


def _similarities(both: Array, own: Array, other: Array) -> Iterator[Array]:
    """The cosine and then Jaccard's index, from the users of both items and those of each."""
    divisor = own * other
    yield np.divide(both, np.sqrt(divisor, out=divisor), out=divisor)
    divisor = own + other
    yield np.divide(both, np.subtract(divisor, both, out=divisor), out=divisor)


def _capped(train: Train, most: int | None, seed: int) -> csr_array:
    """Train's matrix with at most `most` items of each user, chosen at random."""
    matrix = train.matrix
    if most is None:
        return matrix
    lengths = np.diff(matrix.indptr)
    kept = np.minimum(lengths, most)
    first = random_keys(train.histories.user_key, seed, "sar") % np.maximum(lengths, 1)
    wrapped = np.maximum(first + kept - lengths, 0)  # The run goes on from the row's start.
    starts = np.column_stack([matrix.indptr[:-1], matrix.indptr[:-1] + first])
    at = runs(starts.ravel(), np.column_stack([wrapped, kept - wrapped]).ravel())
    return from_rows(matrix.data[: len(at)], matrix.indices.take(at), bounds_of(kept), train.items)
