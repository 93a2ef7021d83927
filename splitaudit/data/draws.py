"""Seeded draws of an exact number of users or events."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from splitaudit.data.arrays import Array, bounds_of
from splitaudit.data.events import Events
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.data.summaries import ValueCounts


def random_user_keys(events: Events, seed: int, purpose: str) -> Array:
    """A random key for each of the shard's users, which depends only on their id and the seed."""
    return random_keys(events.shard["user_key"], seed, purpose)


def random_event_keys(events: Events, seed: int, purpose: str) -> Array:
    """A random key for each event, which depends only on its position in the files and the seed."""
    return random_keys(events.row, seed, purpose)


class Sampler:
    """Draws an exact number of a log's users or events: those with the lowest random keys.

    `draw` gives a shard's keys, of which the whole log has `count`. Keys are uniform, so a
    histogram of their top bits leaves only a few to search for the key of any rank.
    """

    _SHIFT, _BINS = 49, 1 << 14

    def __init__(self, log: Log, draw: Callable[[Events], Array]) -> None:
        shift, bins = self._SHIFT, self._BINS
        counts = log.summarise(lambda events: np.bincount(draw(events) >> shift, minlength=bins))
        self._log, self._draw, self._below = log, draw, bounds_of(counts)
        self.count = int(self._below[-1])

    def thresholds(self, counts: Sequence[int]) -> list[int]:
        """For each count, the key at or below which exactly so many keys lie; -1 for none."""
        if not self.count:
            return [-1] * len(counts)
        ranks = np.minimum(counts, self.count) - 1
        bins = np.searchsorted(self._below, np.maximum(ranks, 0), side="right") - 1
        draw, shift, wanted = self._draw, self._SHIFT, np.isin(np.arange(self._BINS), bins)

        def inside(events: Events) -> ValueCounts:
            keys = draw(events)
            return ValueCounts.of(keys[wanted.take(keys >> shift)])

        near = self._log.summarise(inside)
        found = near.at_rank(np.maximum(ranks, 0) - self._below[bins] + near.below(bins << shift))
        return [int(key) for key in np.where(ranks < 0, -1, found)]


def portion(share: float, total: int) -> int:
    """A share of a total as a count: the nearest, halves rounded up, and at least one."""
    return max(math.floor(Fraction(str(share)) * total + Fraction(1, 2)), 1)


def portions(share: float, totals: Array) -> Array:
    """`portion` of each total."""
    ratio = Fraction(str(share)).limit_denominator(10**9)
    nearest = (2 * ratio.numerator * totals + ratio.denominator) // (2 * ratio.denominator)
    return np.asarray(np.maximum(nearest, 1))


def quantile_rank(quantile: float, count: int) -> int:
    """The index of a quantile among `count` sorted values: floor(q × (n − 1)).

    The quantile is taken as it was written: 0.7 × 10 is 7, whatever floats make of it.
    """
    return math.floor(Fraction(str(quantile)) * (count - 1))
