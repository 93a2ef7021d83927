"""Seeded draws of an exact number of users or events."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from splitaudit.data.arrays import Array
from splitaudit.data.events import Events
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.data.summaries import ValueCounts


def random_user_keys(events: Events, seed: int, purpose: str) -> Array:
    """A lot for each of the shard's users, drawn by their id."""
    return random_keys(events.shard["user_key"], seed, purpose)


def random_event_keys(events: Events, seed: int, purpose: str) -> Array:
    """A lot for each event, drawn by its position in the files."""
    return random_keys(events.row, seed, purpose)


class Sampler:
    """The lots of a whole log. They are spread evenly, so their top bits place any rank closely."""

    _SHIFT, _BINS = 49, 1 << 14

    def __init__(self, log: Log, draw: Callable[[Events], Array]) -> None:
        shift, bins = self._SHIFT, self._BINS
        counts = log.summarise(lambda events: np.bincount(draw(events) >> shift, minlength=bins))
        self._log, self._draw, self._below = log, draw, np.append(0, np.cumsum(counts))
        self.count = int(self._below[-1])

    def thresholds(self, counts: Sequence[int]) -> list[int]:
        """For each count, a bar that exactly so many lots are at or below."""
        ranks = np.minimum(counts, self.count) - 1
        bins = np.searchsorted(self._below, np.maximum(ranks, 0), side="right") - 1
        if not self.count:
            return [-1] * len(counts)
        draw, shift, wanted = self._draw, self._SHIFT, np.isin(np.arange(self._BINS), bins)

        def inside(events: Events) -> ValueCounts:
            random_keys = draw(events)
            return ValueCounts.of(random_keys[wanted.take(random_keys >> shift)])

        near = self._log.summarise(inside)
        found = near.at_rank(np.maximum(ranks, 0) - self._below[bins] + near.below(bins << shift))
        return [int(bar) for bar in np.where(ranks < 0, -1, found)]


def portion(share: float, total: int) -> int:
    """The nearest count, halves rounded up, and at least one."""
    return max(math.floor(Fraction(str(share)) * total + Fraction(1, 2)), 1)


def quantile_rank(quantile: float, count: int) -> int:
    """floor(q × (n − 1)), with q as it was written: 0.7 × 10 is 7, whatever floats make of it."""
    return math.floor(Fraction(str(quantile)) * (count - 1))
