"""Finds the targets that train has under another user's id, after the very same items."""

from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.data.arrays import Array, KeySet, Mask, among, recurring
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums
from splitaudit.data.split import INPUT
from splitaudit.data.summaries import Scatter, ValueCounts
from splitaudit.data.target_rules import HoldoutEvents

_SHORTEST, _LONGEST = 2, 20  # Prefixes beyond the longest share one rate of recurrence.
_COMMON = 0.25
_SAMPLED_EVENTS = 2_000_000


class SharedPrefixes(NamedTuple):
    """The targets whose sequence begins one of train's, and how many chance would give."""

    share: Share
    expected: float


def shared_prefixes(holdout: Holdout) -> SharedPrefixes:
    """Compares each target, with all that comes before it, to the beginnings of train's sequences.

    It leaves out the lengths at which train's own sequences commonly begin alike.
    """
    rates, given = _recurrence(holdout), INPUT[holdout.name]
    trained_on = holdout.intent.train_of(holdout.name)
    is_telling = (rates < _COMMON) & (np.arange(len(rates)) >= _SHORTEST)

    def sequences(target: Events) -> tuple[Events, Array, Array]:
        """The targets to compare, with the hash and the length of the sequence that each ends."""
        held = HoldoutEvents(Events.named(target.shard, given), target)
        own_train = Events.named(target.shard, trained_on).of_users(target.lengths > 0)
        hashes, at = _prefix_hashes(held.both).take(held.target_indices), held.target_indices
        lengths = _lengths(held.both).take(at)
        # What a user's own train has is for `target-in-train`.
        is_own = among(
            checksums(hashes, target.user), checksums(_prefix_hashes(own_train), own_train.user)
        )
        keep = is_telling.take(lengths) & ~is_own
        return target.where(keep), hashes[keep], lengths[keep]

    def asked_for(target: Events) -> tuple[ValueCounts, Scatter]:
        _, hashes, lengths = sequences(target)
        return ValueCounts.of(hashes), Scatter(np.add, len(rates), lengths)

    hashes, lengths = holdout.target.log.summarise(asked_for)
    if not hashes.total:
        return SharedPrefixes(Share(0, 0), 0)
    asked = KeySet(hashes.values)
    in_train = holdout.train.log.summarise(
        lambda events: Scatter(np.add, len(asked.keys), asked.found_in(_prefix_hashes(events)))
    )
    known = KeySet(asked.keys[in_train.dense > 0])

    def flagged(target: Events) -> Flagged:
        compared, hashes, _ = sequences(target)
        return Flagged.where(compared, known.holds(hashes))

    share = holdout.target.log.summarise(flagged).share(holdout.dataset)
    return SharedPrefixes(share, float(lengths.dense @ rates))


def _recurrence(holdout: Holdout) -> Array:
    """By length, the share of train's sequences that begin as another of them does.

    A sequence that begins a longer one may be a prefix of the same session. So it is the greater
    share of two: among those that begin no other, and among whole sequences that are equal.
    A large train is sampled by first item, which keeps those that begin alike together.
    """
    one_in = holdout.train.events // _SAMPLED_EVENTS + 1

    def sample(events: Events) -> list[tuple[Array, Array, Array]]:
        drawn = checksums(events.first.item) % np.uint64(one_in) == 0
        events = events.of_users(events.per_user(drawn, False))
        hashes = _prefix_hashes(events)
        whole = events.spread(events.per_user(hashes.take(events.ends), 0))
        return [(hashes, whole, _lengths(events))]

    parts = holdout.train.log.summarise(sample)
    hashes, whole, lengths = map(np.concatenate, zip(*parts, strict=True))

    def share_again(chosen: Mask) -> Array:
        own = lengths[chosen]
        again = np.bincount(own.take(recurring(hashes[chosen])), minlength=_LONGEST + 1)
        return np.asarray(again / np.bincount(own, minlength=_LONGEST + 1).clip(1))

    is_longest = ~KeySet(hashes[hashes != whole]).holds(whole)
    return np.asarray(np.maximum(share_again(is_longest), share_again(hashes == whole)))


def _lengths(events: Events) -> Array:
    """The length of the prefix that each event ends, up to the longest that is told apart."""
    return np.asarray(np.minimum(events.position + 1, _LONGEST))


def _prefix_hashes(events: Events) -> Array:
    """For each event, a hash of its user's items up to and including it."""
    own = checksums(events.item, events.position)
    sums = np.cumsum(own)
    before = events.per_user((sums - own).take(events.starts), 0)
    return np.asarray((sums - events.spread(before)) >> np.uint64(1)).view(np.int64)
