"""NDCG on lists of positives and negatives, from ranks that were computed once."""

from collections.abc import Iterator, Sequence

import numpy as np

from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.sampling.draws import listed, smallest
from splitaudit.log.arrays import Array, Mask

_BOTTOM = MISS // 2 * 2


class Standings:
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
        """Models × users × list."""
        flat = self._places.reshape(len(self._places), -1)
        return np.asarray(flat.take(lists + self._starts, axis=1))

    def best(self, barred: Mask) -> Array:
        """The top k of all the cells that are not barred, which is quicker than listing them."""
        return smallest(np.maximum(self._places[..., :-1], barred * np.int32(_BOTTOM)), self.k)


class Contest:
    """The users' positives, to be ranked among negatives. One that is filtered is a miss."""

    def __init__(self, standings: Standings, positive: Mask, seen: Mask | None = None) -> None:
        self._standings, k = standings, standings.k
        places = standings.of(listed(positive if seen is None else positive & ~seen))
        self._hits = smallest(places + (places != _BOTTOM), k)
        self._discounts = 1 / np.log2(np.arange(k) + 2)
        wanted = np.count_nonzero(positive, axis=1).clip(1, k)
        self._ideal = self._discounts.cumsum().take(wanted - 1)

    def ndcg(self, negatives: Array, sizes: Sequence[int | None]) -> Iterator[Array]:
        """Users × models against the first n negatives, for each n in rising order."""
        top, done = self._hits, 0
        for n in sizes:
            top, done = self._merged(top, self._standings.of(negatives[:, done:n])), n or 0
            yield self._gain(top)

    def full_ndcg(self, barred: Mask) -> Array:
        return self._gain(self._merged(self._hits, self._standings.best(barred)))

    def _merged(self, top: Array, more: Array) -> Array:
        return smallest(np.concatenate([top, more], axis=-1), self._standings.k)

    def _gain(self, top: Array) -> Array:
        gained = np.einsum("muk,k->um", top & 1, self._discounts[: top.shape[-1]])
        return np.asarray(gained / self._ideal[:, None])
