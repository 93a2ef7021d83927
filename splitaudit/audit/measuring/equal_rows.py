"""Finds the rows that two subsets share, by hashes of all that was read of them.

Rows without ids lie in any shard, so they cannot be matched within each as a user's events are.
"""

import numpy as np
import polars as pl

from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.data.arrays import Array, KeySet
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums, random_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import Role
from splitaudit.data.shards import declaring
from splitaudit.data.summaries import ValueCounts

_MOST_SOUGHT = 1_000_000  # Of a larger subset, a seeded sample is looked for.


def equal_rows(targets: Log, others: Log) -> tuple[Share, Share]:
    """The targets that equal a row of the others, and the others that equal another of them."""
    dataset = targets.dataset
    schema, timed = dataset.schema, dataset.clock.ordered
    roles = [role for role in (Role.REQUEST, Role.POSITION) if role in schema.roles]
    shares = [_MOST_SOUGHT / max(log.size.events, _MOST_SOUGHT) for log in (targets, others)]

    def sample(events: Events, share: float) -> Events:
        return events.where(random_keys(events.row, 0, "equal rows") / 2**63 <= share)

    def keys(events: Events) -> Array:
        users = events.spread(events.shard["user_key"]) * schema.has_users
        sums = checksums(users, events.item, events.is_positive, events.time * timed)
        for name in (*roles, *schema.features):
            sums = checksums(sums, _hashes(events.column(name)))
        return sums.view(np.int64)

    with declaring(schema.features):
        own = targets.summarise(lambda e: ValueCounts.of(keys(sample(e, shares[0]))))
        theirs = others.summarise(lambda e: ValueCounts.of(keys(sample(e, shares[1]))))
        found = theirs
        if shares[1] < 1:
            sought = KeySet(np.concatenate([own.values, theirs.values]))
            found = others.summarise(lambda e: ValueCounts.of((k := keys(e))[sought.holds(k)]))
        shared = KeySet(np.intersect1d(own.values, found.values))

        def flagged(events: Events) -> Flagged:
            return Flagged.where(chosen := sample(events, shares[0]), shared.holds(keys(chosen)))

        equal = targets.summarise(flagged).share(dataset)
    repeated = theirs.where(np.isin(theirs.values, found.values[found.counts > 1]))
    return equal, Share(repeated.total, theirs.total)


def _hashes(cells: pl.Series) -> Array:
    """A hash of each cell. It only tells equal from unequal, so it may differ between versions."""
    return cells.alias("").to_frame().hash_rows().to_numpy()
