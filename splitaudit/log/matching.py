"""Which events of one selection are also in another of the same shard."""

import numpy as np

from splitaudit.log.arrays import GOLDEN, Array, KeySet, Mask, among, changes, stable_order
from splitaudit.log.events import Events


def same_item(events: Events, others: Events) -> Mask:
    """Events whose user has the same item among the others."""
    return among(events.pairs, others.of_users(events.present).pairs)


def same_event(events: Events, others: Events) -> Mask:
    """Events whose (user, item, time) is among the others."""
    # In a time split hardly any of the others are this late, and the rest need no look.
    earliest = events.per_user(events.first.time, np.iinfo(np.int64).max)
    others = others.of_users(others.per_user(others.last.time, 0) >= earliest)
    found = np.zeros(len(events), dtype=bool)
    if not len(others):
        return found
    # Two sieves leave little but true matches, which a sort then confirms.
    own, theirs = _digest(events), _digest(others)
    near = np.flatnonzero(KeySet(own).may_hold(theirs))
    suspects = np.flatnonzero(KeySet(theirs.take(near)).may_hold(own))
    pairs = np.concatenate([others.pairs.take(near), events.pairs.take(suspects)])
    times = np.concatenate([others.time.take(near), events.time.take(suspects)])
    order = stable_order(pairs, times)
    starts = changes(pairs.take(order), times.take(order))
    matched = np.empty(len(order), dtype=bool)
    matched[order] = (order[starts] < len(near)).take(np.cumsum(starts) - 1)
    found[suspects] = matched[len(near) :]
    return found


def _digest(events: Events) -> Array:
    digest = events.pairs.view(np.uint64) * GOLDEN
    digest += events.time.view(np.uint64)
    return digest
