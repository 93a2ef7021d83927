"""Which events of one selection are also in another of the same shard."""

import numpy as np

from splitaudit.log.arrays import Array, KeySet, Mask, among, changes, stable_order
from splitaudit.log.events import Events

NO_MATCH = np.iinfo(np.int64).max


def same_item(events: Events, others: Events) -> Mask:
    """Events whose user has the same item among the others."""
    return among(events.pairs, others.of_users(events.present).pairs)


def same_event(events: Events, others: Events) -> Mask:
    """Events whose `identity` is among the others."""
    found = others.mask.copy()
    own, theirs = events.twins, others.twins
    if len(own) and len(theirs):
        keys = [np.concatenate(both) for both in zip(theirs.identity, own.identity, strict=True)]
        order = stable_order(*keys)
        starts = changes(*(key.take(order) for key in keys))
        matched = np.empty(len(order), dtype=bool)
        matched[order] = (order[starts] < len(theirs)).take(np.cumsum(starts) - 1)
        found[own.at] = matched[len(theirs) :]
    return found.take(events.at)


def lags(events: Events, others: Events) -> Array:
    """Each event's time minus that of the nearest other of the same user, item and kind.

    It is `NO_MATCH` where there is none.
    """
    result = np.full(len(events), NO_MATCH)
    others = others.of_users(events.present)
    others = others.where(KeySet(events.pairs).may_hold(others.pairs))
    if not len(others):
        return result
    pair, kind, time = (
        np.concatenate([getattr(others, key), getattr(events, key)])
        for key in ("pairs", "kind", "time")
    )
    order = stable_order(pair, kind, time)
    group, time = np.cumsum(changes(pair.take(order), kind.take(order))), time.take(order)
    own, theirs = np.flatnonzero(order >= len(others)), np.flatnonzero(order < len(others))
    following, found = np.searchsorted(theirs, own), result.copy()
    for neighbour in (theirs.take(at, mode="clip") for at in (following - 1, following)):
        lag = time.take(own) - time.take(neighbour)
        nearer = (group.take(own) == group.take(neighbour)) & (np.abs(lag) < np.abs(found))
        found[nearer] = lag[nearer]
    result[order.take(own) - len(others)] = found
    return result
