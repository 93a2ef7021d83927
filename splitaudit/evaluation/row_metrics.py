"""Metrics of scored rows, against labels or ratings, each with its jackknife over users."""

from dataclasses import dataclass

import numpy as np

from splitaudit.data.arrays import Array, changes, lazy, stable_order
from splitaudit.evaluation.estimates import Jackknife


@dataclass(frozen=True)
class ScoredRows:
    """Rows with a score, a truth and one of so many `users`. A metric is None if undefined."""

    scores: Array
    truth: Array
    user: Array
    users: int

    def auc(self) -> Jackknife | None:
        """The share of all pairs of a positive and a negative that are in order, ties as half."""
        positives, negatives = self._by_user(self.truth), self._by_user(1 - self.truth)
        if not (pairs := positives.sum() * negatives.sum()):
            return None
        wins = self._by_user(self._wins(np.zeros(len(self.user), dtype=np.int64)))
        left = (positives.sum() - positives) * (negatives.sum() - negatives)
        # Each pair counts for both of its rows, and leaves only once with a user who has both.
        return Jackknife.of_totals(wins.sum() / 2, pairs, wins - self._own_wins, pairs - left)

    def gauc(self) -> Jackknife | None:
        """Each user's own AUC, weighted by their rows. A user with one kind of label has none."""
        pairs = self._by_user(self.truth) * self._by_user(1 - self.truth)
        rows = self._by_user(None) * (pairs > 0)
        return (
            Jackknife.of_ratio(self._own_wins / np.maximum(pairs, 1) * rows, rows)
            if rows.any()
            else None
        )

    def log_loss(self) -> Jackknife:
        least = np.finfo(np.float64).eps
        return self._mean(
            -np.log(np.where(self.truth, self.scores, 1 - self.scores).clip(least, 1 - least))
        )

    def calibration(self) -> Jackknife | None:
        """The positives that the scores predict, over those that there are."""
        positives = self._by_user(self.truth)
        return (
            Jackknife.of_ratio(self._by_user(self.scores), positives) if positives.any() else None
        )

    def rmse(self) -> Jackknife:
        return self._mean((self.scores - self.truth) ** 2).root()

    def mae(self) -> Jackknife:
        return self._mean(np.abs(self.scores - self.truth))

    def _mean(self, values: Array) -> Jackknife:
        return Jackknife.of_ratio(self._by_user(values), self._by_user(None))

    def _by_user(self, values: Array | None) -> Array:
        return np.bincount(self.user, values, self.users).astype(np.float64)

    @lazy
    def _own_wins(self) -> Array:
        """For each user, the pairs of their own rows that are in order."""
        return self._by_user(self._wins(self.user)) / 2

    @lazy
    def _level(self) -> Array:
        return np.unique(self.scores, return_inverse=True)[1]

    def _wins(self, group: Array) -> Array:
        """For each row, the rows of its group and the other label with which it is in order."""
        order = stable_order(group, self._level)
        group, truth = group.take(order), self.truth.take(order)
        tie = np.cumsum(starts := changes(group, self._level.take(order))) - 1
        first = changes(group[starts])
        of_tie = np.cumsum(first) - 1

        def below(counts: Array) -> Array:
            """For each tie, those counted in its group that score less, and half of its own."""
            before = np.cumsum(counts) - counts
            return np.asarray(before - before[first].take(of_tie) + counts / 2)

        positives, negatives = np.bincount(tie, truth), np.bincount(tie, 1 - truth)
        above = np.bincount(of_tie, positives).take(of_tie) - below(positives)
        wins = np.empty(len(order))
        wins[order] = np.where(truth, below(negatives).take(tie), above.take(tie))
        return wins
