"""Models that only count."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from splitaudit.data.hashing import random_keys
from splitaudit.evaluation.cases import Histories
from splitaudit.evaluation.rankings import Cells, Order, Sparse, ahead_of
from splitaudit.evaluation.train import Train

RECENT_SHARE = 0.1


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

    def fit(self, train: Train, seed: int) -> None:
        self._order = Order.by(train.counts)

    def score(self, inputs: Histories) -> Sparse:
        return Sparse(len(inputs), self._order)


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
        self._order = Order.by(train.counts)

    def score(self, inputs: Histories) -> Sparse:
        last = inputs.newest(1).matrix(self._followers.shape[0])
        return ahead_of(self._order, last @ self._followers)
