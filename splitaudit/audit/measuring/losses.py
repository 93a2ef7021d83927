"""Which events of the full log a supplied split lacks, and which usual filters account for them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.data.arrays import Mask, lazy
from splitaudit.data.events import Events, same_item
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, is_among
from splitaudit.data.summaries import Scatter, Span
from splitaudit.results import Subset
from splitaudit.structs import struct


class Losses(NamedTuple):
    """The `unexplained` events, the others by reason, and how many are of users in no subset."""

    unexplained: Share
    explained: dict[str, int]
    of_absent_users: int


@struct
class _LogAndSubsets:
    """One shard of the full log. `subset` gives the rows of one subset, or of all.

    Events are matched by user and item alone, so rounded times and dropped repeats are no loss.
    """

    log: Events
    subset: Callable[[Subset | None], Events]

    @lazy
    def kept(self) -> Events:
        supplied = self.subset(None)
        others = self.log - supplied  # Few, where the split was dated from this log.
        return self.log - others.where(~same_item(others, supplied))


Compare = Callable[[Events], _LogAndSubsets]
Reason = Callable[[_LogAndSubsets, Events], Mask]
"""Marks those of some events of the log that a filter would have dropped."""


def losses(holdout: Holdout) -> Losses:
    """Gives each event that is in no file the first reason that the files bear out, if any."""
    log, compare = _beside_the_split(holdout)
    dating = holdout.dataset.dating
    is_whole = dating and holdout.fold not in dating.rows_used
    if is_whole or log.summarise(lambda own: len(compare(own).kept)) == log.size.events:
        return Losses(Share(0, log.size.events), {}, 0)
    reasons = dict(_row_filters(holdout, log, compare))
    reasons |= _count_filters(log, compare, list(reasons.values()))
    reasons |= _holdout_filters(holdout, log, compare)

    def explain(own: Events) -> tuple[Flagged, dict[str, int], int]:
        both = compare(own)
        left, counts = own - both.kept, {}
        for name, reason in reasons.items():
            fits = reason(both, left)
            left, counts[name] = left.where(~fits), int(np.count_nonzero(fits))
        return Flagged.of(left, len(own)), counts, len(left.of_users(~both.kept.present))

    left, counts, absent = log.summarise(explain)
    share = left.share(log.dataset)
    if dating:  # Which events the undated rows are is unknown, and the log's ids may be others.
        rows = holdout.dataset.supplied_rows(holdout.fold)
        undated = min(int(dating.undated[rows.start : rows.stop].sum()), share.count)
        share, counts["undated rows"] = Share(share.count - undated, share.total), undated
    return Losses(
        share, {reason: count for reason, count in sorted(counts.items()) if count}, absent
    )


def _beside_the_split(holdout: Holdout) -> tuple[Log, Compare]:
    """The prepared log, and how to find the subsets in one of its shards."""
    dataset, fold = holdout.dataset, holdout.fold
    if dataset.dating and (log := holdout.prepared.provenance.dated_from):
        used = dataset.dating.rows_used.get(fold, {})

        def matched(log: Events, name: Subset | None) -> Events:
            own = (rows for subset, rows in used.items() if name in (None, subset))
            return log.where(np.logical_or.reduce([rows.take(log.row) for rows in own]))

        return log, lambda events: _LogAndSubsets(events, partial(matched, events))
    names: list[Subset | None] = [None, "train", "test_target"]
    rows = {name: dataset.supplied_rows(fold, name) for name in names}
    return holdout.prepared.log, lambda events: _LogAndSubsets(
        events, lambda name: Events(events.shard).in_rows(rows[name])
    )


def _row_filters(holdout: Holdout, log: Log, compare: Compare) -> Iterator[tuple[str, Reason]]:
    """The filters that look at one row: a window or a gap in time, and a rating, type or label."""
    held = filter(None, (holdout.validation, holdout))
    subsets = [holdout.train, *(own.target for own in held)]
    spans = [span for subset in subsets if (span := subset.log.span)]

    def outside(_: _LogAndSubsets, events: Events) -> Mask:
        inside = [(events.time >= span.first) & (events.time <= span.last) for span in spans]
        return np.asarray(~np.logical_or.reduce(inside))

    if not holdout.prepared.time_fault:
        yield "a window or a gap in time", outside
    for role in (Role.RATING, Role.EVENT, Role.LABEL):
        if role in log.dataset.schema.roles:
            yield f"a filter on the {role}", _value_filter(role, log, compare)


def _value_filter(role: Role, log: Log, compare: Compare) -> Reason:
    """The filter that kept only the files' event types or labels, or their range of ratings."""
    values = log.summarise(
        lambda e: compare(e).subset(None).column(role).drop_nulls().unique().to_list()
    )
    if role == Role.RATING and values:
        least, most = min(values), max(values)
        return lambda _, e: ~e.column(role).is_between(least, most).fill_null(False).to_numpy()
    return lambda _, events: ~is_among(events.column(role), values).to_numpy()


def _count_filters(log: Log, compare: Compare, earlier: list[Reason]) -> dict[str, Reason]:
    """The filters on how many events a user or an item has, after the `earlier` filters.

    A k-core drops whoever has, among what it keeps, fewer events than any whom it keeps. Which
    filter ran first is unknown, so those kept count all their events, and those dropped count
    only what the other filters leave, without repeats.
    """
    items = len(log.dataset.catalogue)

    def passing(both: _LogAndSubsets) -> Events:
        events = both.log
        for reason in earlier:
            events = events.where(~reason(both, events))
        return events

    def count(own: Events) -> tuple[Scatter, Scatter, Scatter, Span | None, Span | None]:
        both = compare(own)
        users = both.kept.present
        parts = both.kept, both.log, _distinct(passing(both).of_users(users))
        kept, all_, of_kept_users = (Scatter(np.add, items, part.item) for part in parts)
        activity = both.log.lengths[users]
        return kept, all_, of_kept_users, Span.of(activity), Span.of(both.kept.lengths)

    kept, all_, of_kept_users, activity, lengths = log.summarise(count)
    if not (activity and lengths):
        return {}
    has_item = kept.dense > 0
    fewest = all_.dense[has_item].min()
    # A filter that keeps the top items drops some of those that tie with its last.
    is_rare = ~has_item & (of_kept_users.dense < fewest + (fewest > 1))

    def of_odd_user(both: _LogAndSubsets, events: Events) -> Mask:
        own = passing(both)
        too_few = _distinct(own.where(has_item.take(own.item))).lengths < activity.first
        return events.spread(~both.kept.present & (too_few | (both.log.lengths > activity.last)))

    return {
        "a filter on rare items": lambda _, events: is_rare.take(events.item),
        "a filter on users' activity": of_odd_user,
        "a greatest length": lambda both, e: e.spread(both.kept.lengths == lengths.last),
    }


def _distinct(events: Events) -> Events:
    return events.where(~events.repeats)


def _holdout_filters(holdout: Holdout, log: Log, compare: Compare) -> dict[str, Reason]:
    """What drops events that come after their user's train: cold filters, and target rules."""
    targets, span, items = holdout.target, holdout.train.log.span, len(log.dataset.catalogue)
    end = span.last if span and not holdout.prepared.time_fault else np.iinfo(np.int64).max
    known = holdout.count(lambda t: t.first & t.user_in_train)
    fewest, is_single = int(targets.user_events.values[0]), targets.events == targets.users
    in_train = log.summarise(lambda e: Scatter(np.add, items, compare(e).subset("train").item))
    is_cold = in_train.dense == 0
    is_warm = holdout.train.log.item_counts.take(targets.items).all()

    def after_train(both: _LogAndSubsets, events: Events) -> Mask:
        train = both.subset("train")
        last = train.per_user(train.last.time, np.iinfo(np.int64).min)
        return np.asarray(events.time >= events.spread(last))

    def by_rule(both: _LogAndSubsets, events: Events) -> Mask:
        tested, late = both.subset("test_target").present, events.time > end
        if not known:  # Whole users are held out, and the others may end with train.
            return np.asarray(late | events.spread(tested))
        own = both.log.between(end, None)
        if is_warm:
            own = own.where(~is_cold.take(own.item))
        too_short = ~tested & (_distinct(own).lengths < fewest)
        passed_over = events.spread(tested & is_single) & after_train(both, events)
        return np.asarray(passed_over | late & events.spread(too_short))

    reasons: dict[str, Reason] = {}
    if is_warm:
        reasons["a filter on cold items"] = lambda b, e: is_cold.take(e.item) & after_train(b, e)
    if known == targets.users:
        reasons["a filter on cold users"] = lambda b, e: e.spread(~b.log.between(None, end).present)
    return reasons | {"the choice of targets": by_rule}
