"""Scores the fitted models under every sampler on every log, a batch of users at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from splitaudit.data.arrays import Array, Mask
from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.scoring import parallel_map
from splitaudit.progress import announce
from splitaudit.studies.sampling.samplers import (
    FULL,
    SUPPLIED,
    CandidatePools,
    Exposure,
    SamplerNoise,
    SamplerSetting,
    listed,
    smallest,
)

_BOTTOM = MISS // 2 * 2
BATCH_CELLS = 1 << 18
Rank = Callable[[Array], Sequence[Array]]
"""For some users' numbers, each model's ranks as users × columns."""


@dataclass(frozen=True)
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
        noise = SamplerNoise(self.user_keys[batch], self.item_keys, self.seed)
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
    places, and their last bits say where the hits are. Ranks may have gaps, and a `MISS` never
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
