"""Every scheme on every log, a batch of users at a time. Each model ranks a user once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from splitaudit.evaluation.sampling.exposure import Exposure
from splitaudit.evaluation.sampling.lists import Contest, Standings
from splitaudit.evaluation.sampling.samplers import FULL, SUPPLIED, Lottery, Pools, Sampling, Scheme
from splitaudit.evaluation.threads import side_by_side
from splitaudit.log.arrays import Array, Mask
from splitaudit.progress import announce

BATCH_CELLS = 1 << 18

Rank = Callable[[Array], Sequence[Array]]
"""For some users' numbers, each model's ranks as users × columns."""


@dataclass(frozen=True)
class Trial:
    """Users and columns by their ids' keys, and functions of some users' numbers.

    `seen` marks the filtered items, and `supplied` gives lists that were drawn elsewhere.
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
        schemes: Sequence[Scheme],
        k: int,
    ) -> Array:
        """Logs × schemes × users × models. A sampler's sizes must lie together, and rise."""
        samplings = [Sampling(log) for log in logs]
        samplers = [(s, [one.n for one in own]) for s, own in groupby(schemes, lambda s: s.sampler)]

        def evaluate(batch: Array) -> Array:
            ranks = rank(batch)
            standings, scores = Standings(ranks, k), list[Array]()
            for pools in self._pools(batch, samplings):
                contest = Contest(standings, pools.positive, pools.seen)
                for sampler, sizes in samplers:
                    if sampler == FULL.sampler:
                        scores.append(contest.full_ndcg(pools.barred))
                    else:
                        scores += contest.ndcg(self._lists(pools, batch, sampler, sizes[-1]), sizes)
            return np.reshape(scores, (len(logs), len(schemes), len(batch), len(ranks)))

        return np.concatenate([s for _, s in self._each(evaluate, users, "Evaluating")], axis=2)

    def lists(self, users: Array, log: Exposure, scheme: Scheme) -> Iterator[tuple[Array, Array]]:
        """Batches of users with the negatives that `ndcg` gives them."""
        sampling = Sampling(log)

        def drawn(batch: Array) -> Array:
            return self._lists(next(self._pools(batch, [sampling])), batch, *scheme)

        return self._each(drawn, users, "Drawing negatives")

    def _pools(self, batch: Array, samplings: Sequence[Sampling]) -> Iterator[Pools]:
        luck = Lottery(self.user_keys[batch], self.item_keys, self.seed)
        seen = self.seen(batch) if self.seen else None
        return (Pools(sampling, batch, seen, luck) for sampling in samplings)

    def _lists(self, pools: Pools, batch: Array, sampler: str, n: int | None) -> Array:
        if self.supplied and sampler == SUPPLIED.sampler:
            return self.supplied(batch)
        return pools.negatives(sampler, n)

    def _each(
        self, function: Callable[[Array], Array], users: Array, activity: str
    ) -> Iterator[tuple[Array, Array]]:
        size = max(BATCH_CELLS // len(self.item_keys), 1)
        batches = [users[start : start + size] for start in range(0, len(users), size)]
        for number, result in enumerate(side_by_side(function, batches)):
            announce(f"{activity}: {number * size:,} of {len(users):,} users")
            yield batches[number], result
