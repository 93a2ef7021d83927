"""Ranking metrics, from the ranks of the targets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from splitaudit.data.arrays import Array, lazy, places_in_runs, stable_order
from splitaudit.evaluation.cases import Cases
from splitaudit.evaluation.rankings import MISS

AT_K = ("ndcg", "recall", "hitrate", "mrr", "map", "precision")


@dataclass(frozen=True, eq=False)
class Hits:
    """Computes metrics from the `ranks` of the cases' targets, which count from 0 or are `MISS`.

    A metric is given as each target's part of its case's value, so that targets can be weighted.
    `candidates` counts, for each target, the items that its case ranks.
    """

    cases: Cases
    ranks: Array
    candidates: Array | None = None

    def parts(self, metric: str, k: int) -> Array:
        """Each target's contribution to its case's metric at the cutoff k."""
        hit, place, found = self.ranks < k, self.ranks + 1.0, self._better + 1.0
        ideal = np.cumsum(1 / np.log2(np.arange(k) + 2))
        parts: dict[str, Callable[[], Array]] = {
            "ndcg": lambda: 1 / np.log2(place + 1) / ideal.take(np.minimum(self._relevant, k) - 1),
            "recall": lambda: 1 / self._relevant,
            "hitrate": lambda: found == 1,
            "mrr": lambda: (found == 1) / place,
            "map": lambda: found / place / self._relevant,
            "precision": lambda: np.full(len(hit), 1 / k),
        }
        return np.where(hit, parts[metric](), 0.0)

    def auc(self) -> Array:
        """Each target's contribution to AUC, by the share of non-targets that it is ahead of."""
        assert self.candidates is not None
        ranked = self.ranks != MISS
        others = self.candidates - np.bincount(self._case, ranked).take(self._case)
        ahead = 1 - (self.ranks - self._better) / np.maximum(others, 1)
        return np.where(ranked, ahead / self._relevant, 0.0)

    @property
    def shares(self) -> Array:
        """Each target's part of a case that is worth 1."""
        return np.asarray(1 / self._relevant)

    def by_user(self, parts: Array) -> Array:
        """Sums targets' `parts` by case, and averages each user's cases. Without a case, 0."""
        users, user = len(self.cases.histories), self.cases.user
        sums = np.bincount(user.take(self._case), parts, minlength=users)
        return np.asarray(sums / np.maximum(np.bincount(user, minlength=users), 1))

    @lazy
    def _case(self) -> Array:
        return self.cases.column("case")

    @lazy
    def _relevant(self) -> Array:
        """For each target, how many targets its case has."""
        return np.diff(self.cases.target_bounds).take(self._case)

    @lazy
    def _better(self) -> Array:
        """How many targets of the same case are ranked ahead."""
        better = np.empty(len(self.ranks), dtype=np.int64)
        better[stable_order(self._case, self.ranks)] = places_in_runs(self._case)
        return better


def ndcg_by_user(cases: Cases, ranks: Array, k: int) -> Array:
    """Each user's NDCG@k, from the targets' ranks."""
    hits = Hits(cases, ranks)
    return hits.by_user(hits.parts("ndcg", k))


def mean_ndcg(cases: Cases, ranks: Array, k: int) -> float:
    """NDCG@k, averaged over users."""
    return float(ndcg_by_user(cases, ranks, k).mean())
