"""How far two sets of events disagree on which items are popular, and how far chance would."""

import math
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.data.arrays import Array
from splitaudit.data.events import Events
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
    if holdout not in _FOUND:
        known, new = users_by_item(holdout.train), users_by_item(holdout.target)
        distance, items = excess_distance(known, new), holdout.target.items
        a, b = (counts - counts.mean() for counts in (known[items], new[items]))
        correlation = float(a @ b / (math.sqrt((a @ a) * (b @ b)) or 1))
        own = drift(holdout) if distance else 0
        _FOUND[holdout] = Popularities(distance, own, correlation, int(new[known > 0].sum()))
    return _FOUND[holdout]


def users_by_item(log: Profile, part: Callable[[Events], Events] | None = None) -> Array:
    """How many users each item has, in all events or a part. One user's repeats are no trend."""
    items, has_repeats = len(log.dataset.catalogue), log.user_repeats.values.any()
    if not (part or has_repeats):
        return log.log.item_counts

    def count(events: Events) -> Scatter:
        own = part(events) if part else events
        return Scatter(np.add, items, own.item[~own.repeats] if has_repeats else own.item)

    return log.log.summarise(count).dense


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
    cuts: list[tuple[Callable[[Events], Events], Callable[[Events], Events]]] = []
    if holdout.clock.kind != "none":
        cuts.append((lambda events: events - events.last, lambda events: events.last))
    if own and held and not holdout.prepared.time_fault:
        ranks = [train.events // 2, max(train.events - holdout.target.events, 0)]
        middle, as_many = train.log.times_at(ranks)
        end = max(min(own.last - (held.last - own.last), as_many), middle) - 1
        start = end + min(max(held.first - own.last, 0), (own.last - end) // 2)
        if held.first >= middle or holdout.middle_times[0] >= own.last:
            cuts.append((lambda e: e.between(None, end), lambda e: e.between(start, None)))
    counts = ([users_by_item(train, part) for part in parts] for parts in cuts)
    return max((excess_distance(early, late, margin=0) for early, late in counts), default=0)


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
