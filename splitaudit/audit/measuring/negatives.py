"""What is known of supplied lists of sampled negatives, alone or beside their data."""

from collections.abc import Mapping

import numpy as np

from splitaudit.audit.measuring.shares import EXAMPLES, Share
from splitaudit.data.arrays import Array, KeySet, Mask, distinct, positions, seen_before
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums
from splitaudit.data.log import Log
from splitaudit.data.split import Split
from splitaudit.data.summaries import Scatter
from splitaudit.reading.negatives import Negatives
from splitaudit.results import Example
from splitaudit.structs import struct


@struct
class NegativeLists:
    """The faults counted in supplied lists of negatives. What takes a log is None without one.

    `positives` include seen items if `filter_seen`, and `seen` counts those where it is known.
    `unmatched` counts users, and `evaluated` those with a list and a target. `popularity` has
    the mean percentile of `negatives` and `targets`.
    """

    duplicates: Share
    positives: Share | None
    filter_seen: bool = False
    seen: int = 0
    unmatched: Share | None = None
    evaluated: int = 0
    popularity: Mapping[str, float] | None = None


def faults_without_log(file: Negatives) -> NegativeLists:
    """Counts the faults that the file shows by itself."""
    positives = None if file.targets is None else share_of(file, file.items == file.targets)
    return NegativeLists(duplicates_in(file), positives)


def faults_beside(file: Negatives, log: Log, split: Split | None) -> NegativeLists:
    """Counts the faults of lists for a split's test, or else for the last event of each user."""
    log = (split.train if split else log).without_negatives()
    keys = log.dataset.catalogue.keys
    tested = split.target("test").without_negatives() if split else log
    pairs, codes = checksums(file.users, file.items), positions(file.items, keys)
    seen = [log, split.input("test")] if split else [log]
    is_seen = np.logical_or.reduce([_are_events(pairs, subset) for subset in dict.fromkeys(seen)])
    is_positive = is_seen | _are_events(pairs, tested) if split else is_seen
    if file.targets is not None:
        is_positive = is_positive | (file.items == file.targets)
    users = np.concatenate(tested.summarise(lambda e: [e.shard["user_key"].take(e.users)]))
    # An item that only the lists have is no fault: the files need not have every item of a log.
    is_wrong = ~np.isin(file.users, users)
    if file.targets is not None:
        is_wrong |= ~_are_events(checksums(file.users, file.targets), tested)
    unmatched = np.union1d(np.setdiff1d(users, file.users), file.users[is_wrong])
    everyone = len(np.union1d(users, file.users))
    ranks = percentiles(log.item_counts)
    targets = (tested if split else log.keep(lambda events: events.last)).item_counts
    popularity = {
        "negatives": float(ranks.take(codes[codes >= 0]).mean()) if codes.max() >= 0 else 0,
        "targets": float(ranks @ targets / max(targets.sum(), 1)),
    }
    return NegativeLists(
        duplicates_in(file),
        share_of(file, is_positive),
        filter_seen=True,
        seen=int(is_seen.sum()),
        unmatched=Share(len(unmatched), everyone, share_of(file, is_wrong).examples),
        evaluated=len(np.intersect1d(users, file.users)),
        popularity=popularity,
    )


def _are_events(pairs: Array, log: Log) -> Mask:
    """Which of these checksums of a user's and an item's key are those of an event."""
    asked, items = KeySet(pairs), log.dataset.catalogue.keys

    def found(events: Events) -> Scatter:
        own = checksums(events.spread(events.shard["user_key"]), items.take(events.item))
        return Scatter(np.add, len(asked.keys), asked.found_in(own))

    return KeySet(asked.keys[log.summarise(found).dense > 0]).holds(pairs)


def duplicates_in(file: Negatives) -> Share:
    """The negatives that repeat an item of their list."""
    return share_of(file, seen_before(file.lists, file.items))


def share_of(file: Negatives, flagged: Mask) -> Share:
    """The flagged negatives' share, with the first of their rows as examples."""
    rows = distinct(file.rows[flagged])[:EXAMPLES].tolist()
    return Share(int(flagged.sum()), len(flagged), [Example(file=file.name, row=n) for n in rows])


def percentiles(counts: Array) -> Array:
    """The share of the items that are less popular than each, with equals counted as half."""
    ordered = np.sort(counts)
    twice = np.searchsorted(ordered, counts) + np.searchsorted(ordered, counts, side="right")
    return np.asarray(twice / (2 * len(counts)))
