"""Which events of one selection are also in another of the same shard."""

import numpy as np

from splitaudit.log.arrays import Mask, among, changes, stable_order
from splitaudit.log.events import Events


def same_item(events: Events, others: Events) -> Mask:
    """Events whose user has the same item among the others."""
    return among(events.pairs, others.of_users(events.present).pairs)


def same_event(events: Events, others: Events) -> Mask:
    """Events whose (user, item, time) is among the others."""
    found = others.mask.copy()
    own, theirs = events.twins, others.twins
    if len(own) and len(theirs):
        pairs = np.concatenate([theirs.pairs, own.pairs])
        times = np.concatenate([theirs.time, own.time])
        order = stable_order(pairs, times)
        starts = changes(pairs.take(order), times.take(order))
        matched = np.empty(len(order), dtype=bool)
        matched[order] = (order[starts] < len(theirs)).take(np.cumsum(starts) - 1)
        found[own.at] = matched[len(theirs) :]
    return found.take(events.at)
