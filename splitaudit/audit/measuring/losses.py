"""Which events of the full log a supplied split lacks, and which usual filters account for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.data.arrays import Mask, lazy
from splitaudit.data.events import Events, same_item
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, is_among
from splitaudit.data.split import TARGET
from splitaudit.data.summaries import Scatter, Span


class Losses(NamedTuple):
    """The `unexplained` events, the others by reason, and how many are of users in no subset."""

    unexplained: Share
    explained: dict[str, int]
    of_absent_users: int


@dataclass(frozen=True)
class _Comparison:
    """One shard of the full log, beside the rows of one fold's files."""

    log: Events
    rows: range

    @lazy
    def files(self) -> Events:
        return Events(self.log.shard).in_rows(self.rows)

    @lazy
    def kept(self) -> Events:
        """Matched by user and item alone, so that rounded times and dropped repeats are no loss."""
        return self.log.where(same_item(self.log, self.files))

    @lazy
    def lost(self) -> Events:
        return self.log - self.kept


Reason = Callable[[_Comparison, Events], Mask]
"""Marks those of some events of the log that a filter would have dropped."""


def losses(holdout: Holdout) -> Losses:
    """Gives each event that is in no file the first reason that the files bear out, if any."""
    rows, events = holdout.dataset.supplied_rows(holdout.fold), holdout.prepared.events
    log = Log(holdout.target.log.shards, holdout.dataset, holdout.prepared.log.name)
    if not log.summarise(lambda own: len(_Comparison(own, rows).lost)):
        return Losses(Share(0, events), {}, 0)
    reasons = dict(_row_filters(holdout, log, rows))
    reasons |= _count_filters(log, rows, list(reasons.values()))
    reasons |= _holdout_filters(holdout)

    def explain(own: Events) -> tuple[Flagged, dict[str, int], int]:
        both = _Comparison(own, rows)
        left, counts = both.lost, {}
        for name, reason in reasons.items():
            fits = reason(both, left)
            left, counts[name] = left.where(~fits), int(np.count_nonzero(fits))
        return Flagged.of(left, len(own)), counts, len(left.of_users(~both.files.present))

    left, counts, absent = log.summarise(explain)
    return Losses(left.share(holdout.dataset), {k: counts[k] for k in reasons if counts[k]}, absent)


def _row_filters(holdout: Holdout, log: Log, rows: range) -> Iterator[tuple[str, Reason]]:
    """The filters that look at one row: a window or a gap in time, and a rating, type or label."""
    held = filter(None, (holdout.validation, holdout))
    subsets = [holdout.train, *(own.target for own in held)]
    spans = [span for subset in subsets if (span := subset.log.span)]
    if holdout.prepared.time_fault or not holdout.clock.dated:
        spans = [*filter(None, [log.summarise(lambda e: Span.of(_Comparison(e, rows).kept.time))])]

    def outside(_: _Comparison, events: Events) -> Mask:
        inside = [(events.time >= span.first) & (events.time <= span.last) for span in spans]
        return np.asarray(~np.logical_or.reduce(inside))

    if spans and not holdout.prepared.time_fault:
        yield "a window or a gap in time", outside
    for role in (Role.RATING, Role.EVENT, Role.LABEL):
        if role in holdout.dataset.schema.roles:
            yield f"a filter on the {role}", _value_filter(role, log, rows)


def _value_filter(role: Role, log: Log, rows: range) -> Reason:
    """The filter that kept only the files' event types or labels, or their range of ratings."""
    values = log.summarise(
        lambda e: _Comparison(e, rows).files.column(role).drop_nulls().unique().to_list()
    )
    if role == Role.RATING and values:
        least, most = min(values), max(values)
        return lambda _, e: ~e.column(role).is_between(least, most).fill_null(False).to_numpy()
    return lambda _, events: ~is_among(events.column(role), values).to_numpy()


def _count_filters(log: Log, rows: range, earlier: list[Reason]) -> dict[str, Reason]:
    """The filters on how many events a user or an item has, after the `earlier` filters.

    A k-core drops whoever has, among what it keeps, fewer events than any whom it keeps.
    """
    items = len(log.dataset.catalogue)

    def passing(both: _Comparison) -> Events:
        events = both.log
        for reason in earlier:
            events = events.where(~reason(both, events))
        return events

    def count(own: Events) -> tuple[Scatter, Scatter, Scatter, Span | None, Span | None]:
        both = _Comparison(own, rows)
        events, users = passing(both), both.kept.present
        parts = both.kept, events, events.of_users(users)
        kept, all_, of_kept_users = (Scatter(np.add, items, part.item) for part in parts)
        return kept, all_, of_kept_users, Span.of(events.lengths[users]), Span.of(both.kept.lengths)

    kept, all_, of_kept_users, activity, lengths = log.summarise(count)
    if not (activity and lengths):
        return {}
    has_item = kept.dense > 0
    is_rare = ~has_item & (of_kept_users.dense < all_.dense[has_item].min())

    def of_odd_user(both: _Comparison, events: Events) -> Mask:
        own = passing(both)
        too_few = own.where(has_item.take(own.item)).lengths < activity.first
        return events.spread(~both.kept.present & (too_few | (own.lengths > activity.last)))

    return {
        "a filter on rare items": lambda _, events: is_rare.take(events.item),
        "a filter on users' activity": of_odd_user,
        "a greatest length": lambda both, e: e.spread(both.kept.lengths == lengths.last),
    }


def _holdout_filters(holdout: Holdout) -> dict[str, Reason]:
    """What drops events that come after their user's train: cold filters, and target rules."""
    is_cold, span = holdout.train.log.item_counts == 0, holdout.train.log.span
    end = span.last if span and not holdout.prepared.time_fault else np.iinfo(np.int64).max
    targets, name = holdout.target, TARGET[holdout.name]
    known = holdout.count(lambda t: t.first & t.user_in_train)
    fewest = int(targets.user_events.values[0]) if targets.users else 0

    def after_train(events: Events) -> Mask:
        train = Events.named(events.shard, "train")
        return np.asarray(events.time >= events.spread(train.per_user(train.last.time, end)))

    def of_new_user(both: _Comparison, events: Events) -> Mask:
        return events.spread(both.log.between(None, end).lengths == 0)

    def by_rule(both: _Comparison, events: Events) -> Mask:
        tested = Events.named(events.shard, name).present
        too_short = ~tested & (both.log.between(end, None).lengths < fewest)
        passed_over = tested & (targets_are_single or not known)
        late = events.time > end
        # Where no target user is in train, those who are have nothing after it.
        others = late & (events.spread(too_short) | (not known))
        return np.asarray(events.spread(passed_over) & (after_train(events) | (not known)) | others)

    targets_are_single = targets.events == targets.users
    reasons: dict[str, Reason] = {}
    if not is_cold.take(targets.items).any():
        reasons["a filter on cold items"] = lambda _, e: is_cold.take(e.item) & after_train(e)
    if known == targets.users:
        reasons["a filter on cold users"] = of_new_user
    return reasons | {"the choice of targets": by_rule}
