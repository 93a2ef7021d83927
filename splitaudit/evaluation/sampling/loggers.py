"""Logs simulated from a fully observed matrix, as systems with different biases would keep them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from splitaudit.evaluation.sampling.draws import exponentials, race
from splitaudit.evaluation.sampling.exposure import POSITIVE, UNSEEN, Exposure, zipf
from splitaudit.log.arrays import Array
from splitaudit.log.lazy import lazy
from splitaudit.log.lottery import portion
from splitaudit.log.mixing import lots, mix

HELD_OUT = 0.1
_BATCH_CELLS = 1 << 18
_LAST = 1e-200  # A weight so small that it comes after all others, but still in a random order.


@dataclass(frozen=True)
class GroundTruth:
    """The labels of users × items. `popularity` has each item's rows in the training log."""

    labels: Array
    user_keys: Array
    item_keys: Array
    popularity: Array
    random_counts: Array | None = None
    random_rows: int = 0

    def without_random_sample(self, seed: int) -> "GroundTruth":
        """The matrix less a uniform tenth of its cells, which become WTD's sample."""
        drawn = mix(
            lots(self.user_keys, seed, "held out").view(np.uint64)[:, None] + self.item_keys
        )
        observed = self.labels != UNSEEN
        among = drawn[observed]
        rows = portion(HELD_OUT, len(among))
        among.partition(rows - 1)
        held = observed & (drawn <= among[rows - 1])
        return replace(
            self, labels=self.labels * ~held, random_counts=held.sum(0), random_rows=rows
        )

    @lazy
    def whole(self) -> Exposure:
        return self._exposure(lambda users: self.labels[users], None, 0.0)

    def logs(self, logger: str, sparsities: Sequence[float], seed: int) -> Iterator[Exposure]:
        """A log for each sparsity. A sparser one is part of a denser one."""
        turns = self._turns(LOGGERS[logger](self), seed, f"logger {logger}")
        cells = np.count_nonzero(self.labels, axis=1).astype(object)
        for sparsity in sparsities:
            kept = 1 - Fraction(str(sparsity))  # As written: 10 cells at 0.9 leave 1, not 0.
            quota = (cells * kept.numerator // kept.denominator).astype(turns.dtype)
            yield self._exposure(_Logged(self.labels, turns, quota), logger, sparsity)

    def _turns(self, weights: Array, seed: int, purpose: str) -> Array:
        """When each cell is drawn, from 0. Unobserved cells come last."""
        turns = np.empty(self.labels.shape, dtype=np.int32)
        for users in self._batches():
            noise = exponentials(self.user_keys[users], self.item_keys, seed, purpose)
            keys = race(noise, np.maximum(weights, _LAST))
            keys[self.labels[users] == UNSEEN] = np.inf
            turns[users[:, None], np.argsort(keys)] = np.arange(len(weights))
        return turns

    def _batches(self) -> list[Array]:
        users = len(self.labels)
        return np.array_split(np.arange(users), min(self.labels.size // _BATCH_CELLS + 1, users))

    def _exposure(
        self, labels: Callable[[Array], Array], logger: str | None, sparsity: float
    ) -> Exposure:
        counts, positives = np.zeros((2, len(self.item_keys)), dtype=np.int64)
        for batch in map(labels, self._batches()):
            counts += (batch != UNSEEN).sum(0, dtype=np.int32)
            positives += (batch == POSITIVE).sum(0, dtype=np.int32)
        sample = self.random_counts, self.random_rows
        return Exposure(labels, counts > 0, counts, positives, True, *sample, logger, sparsity)


class _Logged:
    """Each user's first `quota` cells, and their first positive even if it comes later."""

    def __init__(self, labels: Array, turns: Array, quota: Array) -> None:
        self._labels, self._turns, self._quota = labels, turns, quota
        self._first_positive = turns.min(1, where=labels == POSITIVE, initial=labels.shape[1])

    def __call__(self, users: Array) -> Array:
        turns = self._turns[users]
        kept = (turns < self._quota[users, None]) | (turns == self._first_positive[users, None])
        return np.asarray(self._labels[users] * kept)


# Every item of a fully observed matrix has about as many cells, so popularity comes from training.
LOGGERS: dict[str, Callable[[GroundTruth], Array]] = {
    "uniform": lambda truth: np.ones(len(truth.item_keys)),
    "popularity": lambda truth: zipf(truth.popularity),
    "positivity": lambda truth: truth.whole.positives,
}
