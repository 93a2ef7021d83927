"""The nine ways to choose a user's negatives from what a log exposed them to.

Every cell (user, item) gets the key Exp(1) / weight, and the smallest keys are the draw. The first
n of a longer draw are therefore a draw of n, and one sort serves every n.

A *list* array has a row of column numbers per user, padded with the number of columns.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.hashing import random_keys, splitmix64

UNSEEN, NEGATIVE, POSITIVE = 0, 1, 2
_NEVER = np.float64(np.inf).view(np.int64)
NEVER_EXPOSED = 0.0001


class SamplerSetting(NamedTuple):
    """A sampler with its number of negatives, where it takes one."""

    sampler: str
    n: int | None = None


FULL = SamplerSetting("full")


SUPPLIED = SamplerSetting("supplied")


@dataclass(frozen=True)
class Exposure:
    """A log of which items each user was shown and liked.

    `labels(users)` has UNSEEN, NEGATIVE or POSITIVE for these users and every column.

    Per column, `items` marks those that can be negatives, `counts` has their rows, `positives`
    their positive rows, and `random_counts` their rows in a random-exposure sample.
    """

    labels: Callable[[Array], Array]
    items: Mask
    counts: Array
    positives: Array
    has_negatives: bool
    random_counts: Array | None = None
    random_rows: int = 0
    logger: str | None = None
    sparsity: float = 0.0

    @lazy
    def weights(self) -> dict[str, Array]:
        """Each column's weight, under each sampler that takes an n and can run on this log."""
        return {name: of(self) for name, of in WEIGHTS.items() if not why_unusable(name, self)}


def zipf(counts: Array) -> Array:
    """Weights that fall with the square root of the rank by popularity."""
    return np.asarray(1 / np.sqrt(popularity_ranks(counts) + 1))


def popularity_ranks(counts: Array) -> Array:
    """Each item's rank by count, from 1. Equal counts share the best of their ranks."""
    return np.asarray(len(counts) + 1 - np.searchsorted(np.sort(counts), counts, side="right"))


def _wtd(log: Exposure) -> Array:
    """WTD's weights: an item's share of the random sample over its share of the log."""
    assert log.random_counts is not None
    shares = np.where(log.random_counts > 0, log.random_counts / log.random_rows, NEVER_EXPOSED)
    return np.asarray(shares * _inverse(log.counts) * log.counts.sum())


def _inverse(counts: Array) -> Array:
    """1 / count. An item without rows has no propensity to invert, and gets 0."""
    return np.asarray(np.divide(1, counts, out=np.zeros(len(counts)), where=counts > 0))


WEIGHTS: dict[str, Callable[[Exposure], Array]] = {
    "random": lambda log: np.ones(len(log.counts)),
    "popularity": lambda log: zipf(log.counts),
    "positivity": lambda log: log.positives,
    "skew": lambda log: log.counts,
    "wtd": _wtd,
    "wtdh": lambda log: _inverse(log.counts),
}


def why_unusable(sampler: str, log: Exposure) -> str | None:
    """Why the sampler cannot run on this log, or None if it can."""
    if sampler in ("exposed", "random-e") and not log.has_negatives:
        return (
            "The test has no exposed negatives. If some of its rows were shown and not liked, "
            "say which are positive with `sampling.positive`."
        )
    if sampler == "wtd" and not log.random_rows:
        return "It needs a sample of randomly exposed items. Name one with `--random-sample`."
    return None


def sampler_settings(samplers: Iterable[str], sizes: Sequence[int]) -> list[SamplerSetting]:
    """Each sampler at each size, or once if it takes no n."""
    return [
        SamplerSetting(name, n) for name in samplers for n in (sizes if name in WEIGHTS else [None])
    ]


class SamplerNoise:
    """The random numbers of a batch of users. All logs share them, so they can be compared."""

    def __init__(self, user_keys: Array, item_keys: Array, seed: int) -> None:
        self._keys, self._seed = (user_keys, item_keys), seed
        self._noise: dict[str, Array] = {}

    def noise(self, sampler: str) -> Array:
        """The sampler's Exp(1) number for each user and item."""
        if sampler not in self._noise:
            self._noise[sampler] = exponentials(*self._keys, self._seed, f"sampler {sampler}")
        return self._noise[sampler]


class CandidatePools:
    """The items that can be negatives for a batch of users in one log.

    `excluded` marks those that cannot: positives, `seen` items, and items that the log lacks.
    """

    def __init__(self, log: Exposure, users: Array, seen: Mask | None, noise: SamplerNoise) -> None:
        self._weights, self._noise, self.seen = log.weights, noise, seen
        self._labels = log.labels(users)
        self.positive: Mask = self._labels == POSITIVE
        self.excluded = self.positive | ~log.items
        if seen is not None:
            self.excluded |= seen

    @lazy
    def _exposed(self) -> Mask:
        return np.asarray((self._labels == NEGATIVE) & ~self.excluded)

    def negatives(self, sampler: str, n: int | None) -> Array:
        """The list of negatives that the sampler gives each user."""
        columns = self.excluded.shape[1]
        if sampler == "full":
            return np.where(self.excluded, columns, np.arange(columns))
        if sampler == "exposed":
            return listed(self._exposed)
        noise = self._noise.noise(sampler)
        if n is not None:
            return draw(noise, self._weights[sampler], self.excluded, n)
        wanted = np.count_nonzero(self._exposed, axis=1)
        lists = draw(noise, self._weights["random"], self.excluded, int(wanted.max()))
        return np.where(np.arange(lists.shape[1]) < wanted[:, None], lists, columns)


def draw(noise: Array, weights: Array, excluded: Mask, n: int) -> Array:
    """Draws up to n columns a row by weight, without replacement, and lists them in that order.

    No excluded cell and no zero weight is drawn.
    """
    keys = sampling_keys(noise, weights)
    np.putmask(keys, excluded, np.inf)
    columns = keys.shape[1]
    # Positive floats sort as their bits do, and the last bits can carry the column along.
    low = (1 << columns.bit_length()) - 1
    words = keys.view(np.int64)
    words &= ~low
    words |= np.arange(columns)
    words = smallest(words, n)
    return np.asarray(np.where(words >= _NEVER, columns, words & low))


def uniforms(users: Array, items: Array, seed: int, purpose: str) -> Array:
    """A number in (0, 1) per cell that depends on the two ids' keys, not on any position."""
    bits = splitmix64(random_keys(users, seed, purpose).view(np.uint64)[:, None] + items)
    bits >>= np.uint64(12)
    return np.asarray((bits.view(np.int64) + 0.5) * 2.0**-52)


def exponentials(users: Array, items: Array, seed: int, purpose: str) -> Array:
    """An Exp(1) number per cell, made from `uniforms`."""
    values = uniforms(users, items, seed, purpose)
    return np.negative(np.log(values, out=values), out=values)


def sampling_keys(noise: Array, weights: Array) -> Array:
    """Each cell's noise over its weight, the smallest of which are drawn first."""
    with np.errstate(divide="ignore"):
        return np.asarray(noise * (1.0 / weights))


def smallest(rows: Array, n: int) -> Array:
    """The n least along the last axis, in order. It reorders `rows`."""
    if 0 < 2 * n < rows.shape[-1]:
        rows.partition(n - 1, axis=-1)
        rows = rows[..., :n]
    rows.sort(axis=-1)
    return rows[..., :n]


def listed(cells: Mask) -> Array:
    """Each row's marked columns, as a padded list."""
    return padded(*np.divmod(np.flatnonzero(cells), cells.shape[1]), cells.shape)


def padded(rows: Array, columns: Array, shape: tuple[int, ...]) -> Array:
    """Turns cells, given in the order of their rows, into a padded list for each row."""
    lengths = np.bincount(rows, minlength=shape[0])
    lists = np.full((shape[0], lengths.max(initial=0)), shape[1])
    lists[np.arange(lists.shape[1]) < lengths[:, None]] = columns
    return lists
