"""Which events of one selection are also in another of the same shard."""

import numpy as np

from splitaudit.log.arrays import KeySet, Mask, among, changes, stable_order
from splitaudit.log.events import Events


def same_item(events: Events, others: Events) -> Mask:
    """Events whose user has the same item among the others."""
    return among(events.pairs, others.of_users(events.present).pairs)


def same_event(events: Events, others: Events) -> Mask:
    """Events whose (user, item, time) is among the others."""
    # In a sound split hardly any of the others are this late, so little is left to sort.
    earliest = events.per_user(events.first.time, np.iinfo(np.int64).max)
    others = others.of_users(others.per_user(others.last.time, 0) >= earliest)
    if not len(others):
        return np.zeros(len(events), dtype=bool)
    others = others.where(others.time >= others.spread(earliest))
    others = others.where(KeySet(events.pairs).may_hold(others.pairs))

    pairs = np.concatenate([others.pairs, events.pairs])
    times = np.concatenate([others.time, events.time])
    order = stable_order(pairs, times)
    starts = changes(pairs.take(order), times.take(order))
    found = np.empty(len(order), dtype=bool)
    found[order] = (order[starts] < len(others)).take(np.cumsum(starts) - 1)
    return found[len(others) :]
