"""How far two sets of events disagree on which items are popular, and how far chance would."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.data.arrays import Array
from splitaudit.data.events import Events
from splitaudit.data.sharing import once
from splitaudit.data.summaries import Scatter, ValueCounts

_DEVIATIONS = 3


class Popularities(NamedTuple):
    """The `excess_distance` of the targets from train, and train's own `drift`.

    `correlation` is that of the counts of the targets' items, and `targets` are those compared.
    """

    distance: float
    drift: float
    correlation: float
    targets: int

    @property
    def beyond_drift(self) -> float:
        return max(self.distance - self.drift, 0)

    @property
    def agrees(self) -> bool:
        """Whether the same items are plainly popular in both."""
        return self.correlation > 0.3 and self.beyond_drift < 0.02


_FOUND = WeakKeyDictionary[Holdout, Popularities]()


def compare(holdout: Holdout) -> Popularities:
    """Holds the targets' items against train's. Two checks ask, so the answer is kept."""
    return once(_FOUND, holdout, lambda: _compare(holdout))


def _compare(holdout: Holdout) -> Popularities:
    known, new = holdout.train.item_users, holdout.target.item_users
    distance, items = excess_distance(known, new), holdout.target.items
    a, b = (counts - counts.mean() for counts in (known[items], new[items]))
    # With `@`, BLAS would wake its threads, which then spin for longer than this takes.
    correlation = float((a * b).sum() / (math.sqrt((a * a).sum() * (b * b).sum()) or 1))
    own = drift(holdout) if distance else 0
    return Popularities(distance, own, correlation, int(new[known > 0].sum()))


def excess_distance(known: Array, new: Array, margin: float = _DEVIATIONS) -> float:
    """The total variation distance of two counts, over `known`'s items, beyond chance.

    Chance divides each item's events between the two at random, and is allowed a `margin` of
    standard deviations. The result is 0 for what it could give, and 1 for no item in common.
    """
    known, new = known[known > 0], new[known > 0]
    if not new.any():
        return 0
    pooled = known + new
    share = float(new.sum() / pooled.sum())
    totals = ValueCounts.of(pooled)
    deviations = np.array([_mean_deviation(n, share) for n in totals.values.tolist()])
    variance = (totals.values * share * (1 - share) - deviations**2) @ totals.counts
    chance = deviations @ totals.counts + margin * math.sqrt(max(variance, 0))
    found, most = np.abs(new - share * pooled).sum(), 2 * share * known.sum()
    return float((found - chance) / (most - chance)) if found > chance else 0


def _mean_deviation(trials: int, p: float) -> float:
    """A binomial count's mean absolute deviation, by de Moivre's formula."""
    k = math.floor(trials * p) + 1
    ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
    return 2 * k * math.exp(ways + k * math.log(p) + (trials - k + 1) * math.log1p(-p))


def drift(holdout: Holdout) -> float:
    """The `excess_distance` that train shows within itself, when cut as the split may have been.

    That is each user's last event from the others, or, if greater where all targets are late,
    its last stretch from its earlier part. Without any order of events it is 0.
    """
    train, own, held = holdout.train, holdout.train.log.span, holdout.target.log.span
    cuts = [_last_from_the_rest(train)] if holdout.clock.kind != "none" else []
    if own and held and not holdout.prepared.time_fault:
        ranks = [train.events // 2, max(train.events - holdout.target.events, 0)]
        middle, as_many = train.log.times_at(ranks)
        end = max(min(own.last - (held.last - own.last), as_many), middle) - 1
        start = end + min(max(held.first - own.last, 0), (own.last - end) // 2)
        if held.first >= middle or holdout.middle_times[0] >= own.last:
            early = train.users_by_item(lambda events: events.between(None, end))
            cuts.append((early, train.users_by_item(lambda events: events.between(start, None))))
    return max((excess_distance(early, late, margin=0) for early, late in cuts), default=0)


def _last_from_the_rest(train: Profile) -> tuple[Array, Array]:
    """How many users each item has before their last event, and how many end on it."""
    items = len(train.dataset.catalogue)

    def count(events: Events) -> tuple[Scatter, Scatter]:
        last = events.last.item
        times = events.count(events.item == events.spread(events.per_user(last, 0)))
        is_new = times.take(events.users) == 1
        return Scatter(np.add, items, last[is_new]), Scatter(np.add, items, last)

    only_last, last = train.log.summarise(count)
    return train.item_users - only_last.dense, last.dense


def has_lowest_ids(holdout: Holdout) -> bool:
    """Whether the held-out items are the lowest ids without a gap, as chance would not have it."""
    known, new = holdout.train.log.item_counts, holdout.target.log.item_counts
    catalogue = holdout.dataset.catalogue
    if not catalogue.numeric:
        return False

    def is_dense(counts: Array) -> bool:
        items, expected = np.flatnonzero(counts), known * (counts.sum() / known.sum())
        first, last = items[0], items[-1]
        if first > 1 or last - first >= len(items) or not catalogue.precedes_next[first:last].all():
            return False
        gaps, higher = np.exp(-expected[items]).sum(), expected[last + 1 :].sum()
        return bool(min(gaps, higher) >= 10) and not train_goes_on(items)

    def train_goes_on(items: Array) -> bool:
        """Whether train lacks some of these ids and no later one, as if one encoder met them first.

        An encoder of its own would leave train no gap, and one of the whole log gaps anywhere.
        """
        end = np.flatnonzero(known)[-1]
        later, cold = slice(items[-1] + 1, end), np.count_nonzero(known[items] == 0)
        is_whole = known[later].all() and catalogue.precedes_next[later].all()
        return bool(is_whole and (len(items) / (end + 1)) ** cold < 0.001)

    return is_dense(new) or is_dense(new + holdout.input.log.item_counts)
