"""The nine ways to choose a user's negatives."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from splitaudit.evaluation.sampling.draws import draw, exponentials, listed
from splitaudit.evaluation.sampling.exposure import NEGATIVE, POSITIVE, Exposure, zipf
from splitaudit.log.arrays import Array, Mask
from splitaudit.log.lazy import lazy

NEVER_EXPOSED = 0.0001


class Scheme(NamedTuple):
    """A sampler with its number of negatives, where it takes one."""

    sampler: str
    n: int | None = None


FULL = Scheme("full")
SUPPLIED = Scheme("supplied")


def _inverse(counts: Array) -> Array:
    """An item without rows has no propensity to invert, so it is never drawn."""
    return np.asarray(np.divide(1, counts, out=np.zeros(len(counts)), where=counts > 0))


def _wtd(log: Exposure) -> Array:
    assert log.random_counts is not None
    shares = np.where(log.random_counts > 0, log.random_counts / log.random_rows, NEVER_EXPOSED)
    return np.asarray(shares * _inverse(log.counts) * log.counts.sum())


WEIGHTS: dict[str, Callable[[Exposure], Array]] = {
    "random": lambda log: np.ones(len(log.counts)),
    "popularity": lambda log: zipf(log.counts),
    "positivity": lambda log: log.positives,
    "skew": lambda log: log.counts,
    "wtd": _wtd,
    "wtdh": lambda log: _inverse(log.counts),
}


def lacks(sampler: str, log: Exposure) -> str | None:
    """Why the sampler cannot run on this log."""
    if sampler in ("exposed", "random-e") and not log.has_negatives:
        return (
            "The test has no exposed negatives. If some of its rows were shown and not liked, "
            "say which are positive with `sampling.positive`."
        )
    if sampler == "wtd" and not log.random_rows:
        return "It needs a sample of randomly exposed items. Name one with `--random-sample`."
    return None


def schemes_of(samplers: Iterable[str], sizes: Sequence[int]) -> list[Scheme]:
    return [Scheme(name, n) for name in samplers for n in (sizes if name in WEIGHTS else [None])]


class Lottery:
    """The luck of a batch of users. It is the same in every log, so that logs can be compared."""

    def __init__(self, user_keys: Array, item_keys: Array, seed: int) -> None:
        self._keys, self._seed = (user_keys, item_keys), seed
        self._noise: dict[str, Array] = {}

    def noise(self, sampler: str) -> Array:
        if sampler not in self._noise:
            self._noise[sampler] = exponentials(*self._keys, self._seed, f"sampler {sampler}")
        return self._noise[sampler]


class Sampling:
    """A log with the samplers' weights."""

    def __init__(self, log: Exposure) -> None:
        self.log = log
        self.weights = {name: of(log) for name, of in WEIGHTS.items() if not lacks(name, log)}


class Pools:
    """What a batch of users can be given in one log. `seen` marks their filtered items."""

    def __init__(self, sampling: Sampling, users: Array, seen: Mask | None, luck: Lottery) -> None:
        self._weights, self._luck, self.seen = sampling.weights, luck, seen
        self._labels = sampling.log.labels(users)
        self.positive: Mask = self._labels == POSITIVE
        self.barred = self.positive | ~sampling.log.items
        if seen is not None:
            self.barred |= seen

    @lazy
    def _exposed(self) -> Mask:
        return np.asarray((self._labels == NEGATIVE) & ~self.barred)

    def negatives(self, sampler: str, n: int | None) -> Array:
        """A list for each user."""
        columns = self.barred.shape[1]
        if sampler == "full":
            return np.where(self.barred, columns, np.arange(columns))
        if sampler == "exposed":
            return listed(self._exposed)
        noise = self._luck.noise(sampler)
        if n is not None:
            return draw(noise, self._weights[sampler], self.barred, n)
        wanted = np.count_nonzero(self._exposed, axis=1)
        lists = draw(noise, self._weights["random"], self.barred, int(wanted.max()))
        return np.where(np.arange(lists.shape[1]) < wanted[:, None], lists, columns)
