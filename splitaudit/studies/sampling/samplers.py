"""The nine ways to choose a user's negatives, and the models' NDCG against what each draws.

Every cell (user, item) gets the key Exp(1) / weight, and the smallest keys are the draw. The first
n of a longer draw are therefore a draw of n, and one sort serves every n.

A *list* array has a row of column numbers per user, padded with the number of columns.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.hashing import random_keys, splitmix64
from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.scoring import parallel_map
from splitaudit.progress import announce
from splitaudit.structs import struct

UNSEEN, NEGATIVE, POSITIVE = 0, 1, 2
_NEVER = np.float64(np.inf).view(np.int64)
NEVER_EXPOSED = 0.0001
Noise = Callable[[str], Array]
"""For a sampler's name, its Exp(1) number for each user and item of a batch."""
_BOTTOM = MISS // 2 * 2
BATCH_CELLS = 1 << 18


class SamplerSetting(NamedTuple):
    """A sampler with its number of negatives, where it takes one."""

    sampler: str
    n: int | None = None


FULL = SamplerSetting("full")
SUPPLIED = SamplerSetting("supplied")


@struct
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


class CandidatePools:
    """The items that can be negatives for a batch of users in one log.

    `excluded` marks those that cannot: positives, `seen` items, and items that the log lacks.
    """

    def __init__(self, log: Exposure, users: Array, seen: Mask | None, noise: Noise) -> None:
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
        noise = self._noise(sampler)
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


def cell_keys(users: Array, items: Array, seed: int, purpose: str) -> Array:
    """A random key for each user and item that depends on their ids' keys, not on any position."""
    return splitmix64(random_keys(users, seed, purpose).view(np.uint64)[:, None] + items)


def exponentials(users: Array, items: Array, seed: int, purpose: str) -> Array:
    """An Exp(1) number for each user and item, made from `cell_keys`."""
    bits = cell_keys(users, items, seed, purpose)
    bits >>= np.uint64(12)
    values: Array = (bits.view(np.int64) + 0.5) * 2.0**-52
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


Rank = Callable[[Array], Sequence[Array]]
"""For some users' numbers, each model's ranks as users × columns."""


@struct
class SamplerTrial:
    """Draws negatives and scores models on them. Users and columns are given by their keys.

    For some users' numbers, `seen` marks the filtered items, and `supplied` gives lists that were
    drawn elsewhere.
    """

    user_keys: Array
    item_keys: Array
    seed: int = 0
    seen: Callable[[Array], Mask] | None = None
    supplied: Callable[[Array], Array] | None = None

    def ndcg(
        self,
        rank: Rank,
        users: Array,
        logs: Sequence[Exposure],
        settings: Sequence[SamplerSetting],
        k: int,
    ) -> Array:
        """NDCG@k as logs × settings × users × models.

        A sampler's settings must lie together, with n rising.
        """
        samplers = [
            (s, [one.n for one in own]) for s, own in groupby(settings, lambda s: s.sampler)
        ]

        def evaluate(batch: Array) -> Array:
            ranks = rank(batch)
            model_ranks, scores = ModelRanks(ranks, k), list[Array]()
            for pools in self._pools(batch, logs):
                scorer = NdcgScorer(model_ranks, pools.positive, pools.seen)
                for sampler, sizes in samplers:
                    if sampler == FULL.sampler:
                        scores.append(scorer.full_ndcg(pools.excluded))
                    else:
                        scores += scorer.ndcg(self._lists(pools, batch, sampler, sizes[-1]), sizes)
            return np.reshape(scores, (len(logs), len(settings), len(batch), len(ranks)))

        return np.concatenate([s for _, s in self._by_batch(evaluate, users, "Evaluating")], axis=2)

    def lists(
        self, users: Array, log: Exposure, setting: SamplerSetting
    ) -> Iterator[tuple[Array, Array]]:
        """Batches of users with the negatives that `ndcg` gives them."""

        def drawn(batch: Array) -> Array:
            return self._lists(next(self._pools(batch, [log])), batch, *setting)

        return self._by_batch(drawn, users, "Drawing negatives")

    def _pools(self, batch: Array, logs: Sequence[Exposure]) -> Iterator[CandidatePools]:
        """Each log's pools. They share their random numbers, so that logs can be compared."""

        @cache
        def noise(name: str) -> Array:
            return exponentials(self.user_keys[batch], self.item_keys, self.seed, f"sampler {name}")

        seen = self.seen(batch) if self.seen else None
        return (CandidatePools(log, batch, seen, noise) for log in logs)

    def _lists(self, pools: CandidatePools, batch: Array, sampler: str, n: int | None) -> Array:
        if self.supplied and sampler == SUPPLIED.sampler:
            return self.supplied(batch)
        return pools.negatives(sampler, n)

    def _by_batch(
        self, function: Callable[[Array], Array], users: Array, activity: str
    ) -> Iterator[tuple[Array, Array]]:
        """Yields each batch of users with the function's result, and shows the progress."""
        size = max(BATCH_CELLS // len(self.item_keys), 1)
        batches = [users[start : start + size] for start in range(0, len(users), size)]
        for number, result in enumerate(parallel_map(function, batches)):
            announce(f"{activity}: {number * size:,} of {len(users):,} users")
            yield batches[number], result


class ModelRanks:
    """Where each model puts each column for a batch of users.

    A *place* is twice a rank, plus one for a hit. The top k of a list are then its k smallest
    places, and their last bits say where the hits are. Ranks may skip numbers, and a `MISS` never
    counts as a hit.
    """

    def __init__(self, ranks: Sequence[Array], k: int) -> None:
        users, columns = ranks[0].shape
        places = np.empty((len(ranks), users, columns + 1), dtype=np.int32)
        places[..., columns] = _BOTTOM  # Where the padding of a list points.
        for own, rank in zip(places, ranks, strict=True):
            np.left_shift(np.minimum(rank, _BOTTOM // 2), 1, out=own[:, :columns])
        self._places = places
        self._starts = np.arange(users)[:, None] * (columns + 1)
        self.k = k

    def of(self, lists: Array) -> Array:
        """The places of the listed columns, as models × users × list."""
        flat = self._places.reshape(len(self._places), -1)
        return np.asarray(flat.take(lists + self._starts, axis=1))

    def best(self, excluded: Mask) -> Array:
        """The k best places of the cells that are not excluded, without listing them all."""
        return smallest(np.maximum(self._places[..., :-1], excluded * np.int32(_BOTTOM)), self.k)


class NdcgScorer:
    """Computes NDCG of users' positives among any negatives. A filtered positive is a miss."""

    def __init__(self, model_ranks: ModelRanks, positive: Mask, seen: Mask | None = None) -> None:
        self._model_ranks, k = model_ranks, model_ranks.k
        places = model_ranks.of(listed(positive if seen is None else positive & ~seen))
        self._hits = smallest(places + (places != _BOTTOM), k)
        self._discounts = 1 / np.log2(np.arange(k) + 2)
        wanted = np.count_nonzero(positive, axis=1).clip(1, k)
        self._ideal = self._discounts.cumsum().take(wanted - 1)

    def ndcg(self, negatives: Array, sizes: Sequence[int | None]) -> Iterator[Array]:
        """NDCG as users × models against the first n negatives, for each n in rising order."""
        top, done = self._hits, 0
        for n in sizes:
            top, done = self._merged(top, self._model_ranks.of(negatives[:, done:n])), n or 0
            yield self._gain(top)

    def full_ndcg(self, excluded: Mask) -> Array:
        """NDCG as users × models against all items that are not excluded."""
        return self._gain(self._merged(self._hits, self._model_ranks.best(excluded)))

    def _merged(self, top: Array, more: Array) -> Array:
        """The k best places of both."""
        return smallest(np.concatenate([top, more], axis=-1), self._model_ranks.k)

    def _gain(self, top: Array) -> Array:
        """NDCG as users × models, from the best places."""
        gained = np.einsum("muk,k->um", top & 1, self._discounts[: top.shape[-1]])
        return np.asarray(gained / self._ideal[:, None])
