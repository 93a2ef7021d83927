"""Metrics of scored rows, against labels or ratings, each with its jackknife over users."""

import numpy as np

from splitaudit.data.arrays import Array, bounds_of, changes, lazy, stable_order
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.structs import struct


@struct
class ScoredRows:
    """Rows with a score, a truth and one of so many `users`. A metric is None if undefined.

    AUC and GAUC are quickest on rows that are in the order of their scores.
    """

    scores: Array
    truth: Array
    user: Array
    users: int

    def auc(self) -> Jackknife | None:
        """The share of all pairs of a positive and a negative that are in order, ties as half."""
        positives = self._by_user(self.truth)
        negatives = self._by_user(None) - positives
        if not (pairs := positives.sum() * negatives.sum()):
            return None
        wins = self._wins(self._by_score, within_users=False)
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
    def _by_score(self) -> Array:
        return np.argsort(self.scores, kind="stable")

    @lazy
    def _own_wins(self) -> Array:
        """For each user, the pairs of their own rows that are in order."""
        order = self._by_score.take(stable_order(self.user.take(self._by_score)))
        return self._wins(order, within_users=True) / 2

    def _wins(self, order: Array, within_users: bool) -> Array:
        """For each user, the rows of the other label with which their rows are in order.

        Rows meet all others, or only those of their user. `order` sorts them accordingly.
        """
        user, is_positive = self.user.take(order), self.truth.take(order) > 0
        groups = changes(user) if within_users else np.arange(len(user)) == 0
        ties = np.flatnonzero(np.append(groups | changes(self.scores.take(order)), True))
        positives = bounds_of(is_positive).take(ties)  # Those before each tie, and at last all.
        negatives, firsts = ties - positives, np.flatnonzero(np.append(groups[ties[:-1]], True))
        lower = np.repeat(negatives.take(firsts[:-1]), np.diff(firsts))
        upper = np.repeat(positives.take(firsts[1:]), np.diff(firsts))
        # These are doubled, since a row of the same tie counts half.
        below = np.repeat(negatives[:-1] + negatives[1:] - 2 * lower, np.diff(ties))
        above = np.repeat(2 * upper - positives[:-1] - positives[1:], np.diff(ties))
        return np.bincount(user, np.where(is_positive, below, above), self.users) / 2
