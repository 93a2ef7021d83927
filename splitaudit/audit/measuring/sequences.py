"""Finds the targets that train has under another user's id, after the very same items."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.data.arrays import Array, KeySet, Mask, among, recurring, runs
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums
from splitaudit.data.sharing import once
from splitaudit.data.split import INPUT
from splitaudit.data.summaries import Scatter, ValueCounts
from splitaudit.data.target_rules import HoldoutEvents

_SHORTEST, _LONGEST = 2, 20  # Prefixes beyond the longest share one rate of recurrence.
_COMMON = 0.25
_SAMPLED_EVENTS = 2_000_000
_RATES = WeakKeyDictionary[Profile, Array]()


class SharedPrefixes(NamedTuple):
    """The targets whose sequence begins one of train's, and how many chance would give."""

    share: Share
    expected: float


def shared_prefixes(holdout: Holdout) -> SharedPrefixes:
    """Compares each target, with all that comes before it, to the beginnings of train's sequences.

    It leaves out the lengths at which train's own sequences commonly begin alike.
    """
    # The validation and the test mostly share their train.
    rates = once(_RATES, holdout.train, lambda: _recurrence(holdout.train))
    given, trained_on = INPUT[holdout.name], holdout.intent.train_of(holdout.name)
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

    def asked_for(target: Events) -> tuple[ValueCounts, Scatter, ValueCounts]:
        _, hashes, lengths = sequences(target)
        both = HoldoutEvents(Events.named(target.shard, given), target).both
        openings = _openings(both, _SHORTEST)[target.present]
        return (
            ValueCounts.of(hashes),
            Scatter(np.add, len(rates), lengths),
            ValueCounts.of(openings),
        )

    hashes, lengths, openings = holdout.target.log.summarise(asked_for)
    if not hashes.total:
        return SharedPrefixes(Share(0, 0), 0)
    asked, opened = KeySet(hashes.values), KeySet(openings.values)

    def found(train: Events) -> Scatter:
        alike = train.of_users(opened.holds(_openings(train, _SHORTEST)))
        return Scatter(np.add, len(asked.keys), asked.found_in(_prefix_hashes(alike)))

    known = KeySet(asked.keys[holdout.train.log.summarise(found).dense > 0])
    if not len(known.keys):
        return SharedPrefixes(Share(0, hashes.total), float(lengths.dense @ rates))

    def flagged(target: Events) -> Flagged:
        compared, hashes, _ = sequences(target)
        return Flagged.where(compared, known.holds(hashes))

    share = holdout.target.log.summarise(flagged).share(holdout.dataset)
    return SharedPrefixes(share, float(lengths.dense @ rates))


def _recurrence(train: Profile) -> Array:
    """By length, the share of train's sequences that begin as another of them does.

    A sequence that begins a longer one may be a prefix of the same session. So it is the greater
    share of two: among those that begin no other, and among whole sequences that are equal.
    A large train is sampled by first item, which keeps those that begin alike together, and long
    prefixes are hashed only where a second sequence has the same opening.
    """
    one_in = np.uint64(train.events // _SAMPLED_EVENTS + 1)

    def drawn(events: Events) -> Events:
        return events.of_users(events.per_user(checksums(events.first.item) % one_in == 0, False))

    def openings(events: Events) -> list[Array]:
        own = drawn(events)
        return [_openings(own, _LONGEST)[own.lengths >= _LONGEST]]

    every = np.concatenate(train.log.summarise(openings))
    shared = KeySet(every.take(recurring(every)))

    def sample(events: Events) -> tuple[list[tuple[Array, Array, Array]], int]:
        """The prefixes, and how many are left out as unique because their opening is."""
        own = drawn(events)
        is_shared = shared.holds(_openings(own, _LONGEST))
        kept = _heads(own, np.where(is_shared, own.lengths, _LONGEST))
        hashes = _prefix_hashes(kept)
        whole = kept.spread(kept.per_user(hashes.take(kept.ends), 0))
        return [(hashes, whole, _lengths(kept))], len(own) - len(kept)

    parts, left_out = train.log.summarise(sample)
    hashes, whole, lengths = map(np.concatenate, zip(*parts, strict=True))

    def share_again(chosen: Mask, unique: int = 0) -> Array:
        own = lengths[chosen]
        again = np.bincount(own.take(recurring(hashes[chosen])), minlength=_LONGEST + 1)
        totals = np.bincount(own, minlength=_LONGEST + 1)
        totals[_LONGEST] += unique
        return np.asarray(again / totals.clip(1))

    is_longest = ~among(whole, hashes[hashes != whole])
    return np.asarray(np.maximum(share_again(is_longest, left_out), share_again(hashes == whole)))


def _heads(events: Events, most: Array | int) -> Events:
    """Each user's first events, up to a number for all or for each."""
    return events.take(runs(events.bounds[:-1], np.minimum(events.lengths, most)))


def _openings(events: Events, length: int) -> Array:
    """Per user, a hash of their first items, up to this many."""
    heads = _heads(events, length)
    return heads.per_user(_prefix_hashes(heads).take(heads.ends), 0)


def _lengths(events: Events) -> Array:
    """The length of the prefix that each event ends, up to the longest that is told apart."""
    return np.asarray(np.minimum(events.position + 1, _LONGEST))


def _prefix_hashes(events: Events) -> Array:
    """For each event, a hash of its user's items up to and including it."""
    own = checksums(events.item, events.position)
    sums = np.cumsum(own)
    before = events.per_user((sums - own).take(events.starts), 0)
    return np.asarray((sums - events.spread(before)) >> np.uint64(1)).view(np.int64)
