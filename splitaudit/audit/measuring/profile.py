"""What is known of a log or of one subset, from a few passes over its events."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.audit.measuring.histograms import DAY, duration_marks
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.audit.measuring.traffic import Traffic, wall_clock
from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.events import Events
from splitaudit.data.log import Log, Marginals, TimeCounts
from splitaudit.data.schema import Padding, Role
from splitaudit.data.summaries import Distribution, Divisor, Scatter, Sketch, Span, ValueCounts
from splitaudit.results import LedgerEntry
from splitaudit.structs import struct


class Patterns(NamedTuple):
    """What neighbouring events have in common.

    `rising` and `falling` count the ties between different items, by the order of their ids.
    `doubled` counts the duplicates that come right after the row that they repeat.
    """

    tied: Flagged
    duplicates: Flagged
    consecutive_repeats: Flagged
    doubled: int
    rising: int
    falling: int

    @staticmethod
    def of(events: Events) -> "Patterns":
        tied, earlier, later = events.tied[1:], events.narrow_item[:-1], events.narrow_item[1:]
        baskets, duplicates = events.baskets, events.duplicate_events
        again = events.take(np.flatnonzero(events.consecutive_repeats))
        return Patterns(
            Flagged.where(baskets, baskets.tied),
            Flagged.of(duplicates, len(events)),
            Flagged.of(again, len(events)),
            int(np.count_nonzero(duplicates.mask.take(again.at))),
            int(np.count_nonzero(tied & (earlier < later))),
            int(np.count_nonzero(tied & (earlier > later))),
        )


FEWEST_USERS = 20  # Fewer may start or end together by chance.


def time_fault(log: Log, gaps: Distribution, bulk: Span) -> str | None:
    """Why the times cannot order different users' events, as a clause, or None if they can.

    `bulk` is the span of the plausible times.
    """
    if not log.clock.ordered:
        return "the data has no times"
    if _mostly_one_time(log, bulk):
        return "all or most events have one and the same time"
    if _restarts_for_each_user(log, gaps):
        return "the times are a counter that restarts for each user"
    if log.clock.dated or log.size.users < FEWEST_USERS:
        return None
    if _numbers_rows_by_user(log, gaps):
        return "the times are the row numbers of a file that is sorted by user"
    if _restarts_for_each_file(log):
        return "the times are row numbers that restart in each file"
    return None


def _mostly_one_time(log: Log, bulk: Span) -> bool:
    """Whether nine in ten events share a time, or over half have a placeholder.

    That is a date such as 1970-01-01, or a counter that only numbers the subsets: 0, 1 and 2.
    """
    events, grains = log.size.events, log.time_counts.grains
    if 2 * int(grains.counts.max()) <= events:
        return False
    [middle] = log.times_at([events // 2])
    sharing = log.events_until(middle) - log.events_until(middle - 1)
    numbers_subsets = not log.clock.dated and bulk.length <= 2 and log.size.users >= FEWEST_USERS
    is_real = bulk.first <= middle <= bulk.last and not numbers_subsets
    return sharing > events * (0.9 if is_real else 0.5)


def _restarts_for_each_user(log: Log, gaps: Distribution) -> bool:
    """Whether most users' times count up from one value, or down to one.

    Users of a shared but coarse clock, such as week numbers, also begin together. But they have
    ties, and end together too. Dates count only if they are a second apart, as made-up ones are.
    """
    users = log.size.users
    if users < FEWEST_USERS or not gaps.count:
        return False
    if log.clock.dated and gaps.median != log.clock.per_second:
        return False

    def ends(events: Events) -> tuple[ValueCounts, ValueCounts]:
        return ValueCounts.of(events.first.time), ValueCounts.of(events.last.time)

    starts_alike, ends_alike = (2 * np.max(times.counts) > users for times in log.summarise(ends))
    has_ties = gaps.zeros * 10 > gaps.count
    return bool(starts_alike and not ends_alike if has_ties else starts_alike or ends_alike)


def _numbers_rows_by_user(log: Log, gaps: Distribution) -> bool:
    """Whether a user's times rise by one, and the users follow each other without overlapping."""
    if not (log.span and gaps.count and gaps.median == 1 and not gaps.zeros):
        return False
    return log.summarise(lambda events: int(events.lifetimes.sum())) <= log.span.length


def _restarts_for_each_file(log: Log) -> bool:
    """Whether every time is its row's number in its own file, from 0 or 1, in several files."""
    if len(log.dataset.files) < 2:
        return False
    starts = np.cumsum([0, *(file.rows for file in log.dataset.files)])

    def count(events: Events) -> tuple[int, int]:
        start = starts.take(np.searchsorted(starts, events.row, side="right") - 1)
        numbered = np.isin(events.time - (events.row - start), (0, 1))
        return int(np.count_nonzero(numbered)), int(np.count_nonzero(start))

    numbered, in_later_files = log.summarise(count)
    return numbered == log.size.events and in_later_files > 0


MOST_KINDS = 50


class _Survey(NamedTuple):
    """All that the one main pass over a log collects."""

    gaps: Sketch
    resolution: Divisor
    lifetimes: Sketch
    repeats: ValueCounts
    item_first: Scatter
    item_last: Scatter
    kinds: dict[str, dict[str | float, int]]
    marginals: Marginals | None
    time_counts: TimeCounts | None


@struct
class Provenance:
    """How a log came to be.

    - `raw`: the log before preprocessing, unless it is that log.
    - `ledger`: the steps from the files to it.
    - `ties_ordered`: whether `data.order_by` ordered each user's events of equal time.
    - `picks_event_types`: whether a `filter` step chose among the event types.
    - `export_changes`: for an export, how its files differ from their manifest.
    - `padding`: what was left out of the files' lists of items, if they were padded.
    - `dated_from`: for the rows of a split without times, the prepared log that dated them.
    """

    raw: "Profile | None" = None
    ledger: Sequence[LedgerEntry] = ()
    ties_ordered: bool = False
    picks_event_types: bool = False
    export_changes: Sequence[str] | None = None
    padding: Padding | None = None
    dated_from: Log | None = None


class Profile:
    """The facts about a log, or about one subset of it."""

    def __init__(self, log: Log, provenance: Provenance | None = None) -> None:
        self.log, self.provenance = log, provenance or Provenance()
        self.dataset, self.clock = log.dataset, log.clock
        self.user_noun = log.dataset.schema.user_noun

    @property
    def raw(self) -> "Profile":
        """The profile of the log before preprocessing."""
        return self.provenance.raw or self

    @property
    def lacks_tiebreaks(self) -> bool:
        """Whether `data.order_by` told rows apart by columns that were not read this time."""
        return self.provenance.ties_ordered and not self.dataset.schema.order_by

    @property
    def events(self) -> int:
        return self.log.size.events

    @property
    def users(self) -> int:
        return self.log.size.users

    @property
    def is_impressions(self) -> bool:
        """Whether it has rows with label 0. A log that is prepared for next items has none."""
        return self.log.has_negatives

    @property
    def chosen(self) -> "Profile":
        """The profile of the positives alone, which are the users' own steps."""
        return self._positives if self.is_impressions else self

    @lazy
    def _positives(self) -> "Profile":
        """Never `self`: that cycle would keep the log in memory after the audit."""
        return Profile(self.log.without_negatives())

    @lazy
    def real_users(self) -> int:
        """How many people have events, where `users` counts their sessions after `sessionize`."""
        if not self.dataset.schema.sessionized:
            return self.users
        return self.log.summarise(lambda events: events.first.column(Role.REAL_USER).n_unique())

    @property
    def user_events(self) -> ValueCounts:
        """How many users have each number of events."""
        return self.log.marginals.lengths

    @property
    def user_repeats(self) -> ValueCounts:
        """How many users have each number of events on an item that they had before."""
        return self._survey.repeats

    @lazy
    def item_users(self) -> Array:
        """How many users each item has, by its code."""
        has_repeats = self.user_repeats.values.any()
        return self.users_by_item(lambda events: events) if has_repeats else self.log.item_counts

    def users_by_item(self, part: Callable[[Events], Events]) -> Array:
        """As `item_users`, in a part of the events."""
        items, has_repeats = len(self.dataset.catalogue), self.user_repeats.values.any()

        def count(events: Events) -> Scatter:
            own = part(events)
            if not has_repeats:
                return Scatter(np.add, items, own.item)
            firsts = np.flatnonzero(~own.like_previous(own.sorted_items))
            return Scatter(np.add, items, own.sorted_items.take(firsts).astype(np.int64))

        return self.log.summarise(count).dense

    @lazy
    def gaps(self) -> Distribution:
        """The times between each user's neighbouring events, in ticks."""
        return Distribution(self._survey.gaps, self.log.revisit(lambda events: events.gaps))

    @lazy
    def lifetimes(self) -> Distribution:
        """The time from each user's first event to their last, in ticks."""
        return Distribution(self._survey.lifetimes, self.log.revisit(lambda e: e.lifetimes))

    @lazy
    def items(self) -> Array:
        """The codes of the items that occur."""
        return np.flatnonzero(self.log.item_counts > 0)

    @lazy
    def item_events(self) -> ValueCounts:
        """How many items have each number of events."""
        return ValueCounts.of(self.log.item_counts.take(self.items))

    @lazy
    def item_first_times(self) -> Array:
        """When each of `items` first occurs."""
        return self._survey.item_first.pop(self.items)

    @lazy
    def item_last_times(self) -> Array:
        """When each of `items` last occurs."""
        return self._survey.item_last.pop(self.items)

    @lazy
    def last_time_by_item(self) -> Array:
        """When each item of the catalogue last occurs; the least integer if it never does."""
        catalogue = len(self.dataset.catalogue)
        return Scatter(np.maximum, catalogue, self.items, self.item_last_times).dense

    @property
    def event_types(self) -> dict[str, int]:
        """How many events each type has."""
        return {str(name): count for name, count in self._survey.kinds.get("event", {}).items()}

    @property
    def has_negative_ratings(self) -> bool:
        return any(float(rating) < 0 for rating in self._survey.kinds.get("rating", {}))

    def kinds(self, role: str) -> dict[str, int]:
        """Events by event type or rating: the most frequent values, in the order of values."""
        counts = self._survey.kinds.get(role, {})
        most = sorted(counts, key=lambda kind: (-counts[kind], kind))[:MOST_KINDS]
        return {k if isinstance(k, str) else f"{k:.10g}": counts[k] for k in sorted(most)}

    @lazy
    def traffic(self) -> Traffic:
        return Traffic(self.log)

    @property
    def resolution(self) -> int:
        """The greatest common divisor of the gaps, in ticks; 0 if none is above zero."""
        return self._survey.resolution.value

    @lazy
    def dates_only(self) -> bool:
        """Whether the times are whole days apart, or all at midnight where summer time moves it."""
        if not self.clock.dated or self.resolution % self.clock.ticks(3600):
            return False
        if self.resolution and self.resolution % self.clock.ticks(DAY) == 0:
            return True
        span, grains = self.log.time_counts
        midnights = not (wall_clock(grains.values * self.dataset.grain, self.clock) % DAY).any()
        return bool(span and midnights and span.last % self.dataset.grain == 0)

    @lazy
    def precision(self) -> int:
        """The ticks to which the times were rounded, as far as they show it: 1 if to none."""
        if self.dates_only:  # The day on which summer time begins has 23 hours.
            return self.clock.ticks(DAY if self.clock.zone == "UTC" else DAY - 3600)
        enough = self.gaps.count - self.gaps.zeros >= 20  # A few gaps share a divisor by chance.
        return self.resolution if self.clock.dated and enough else 1

    @lazy
    def time_fault(self) -> str | None:
        """Why the raw log's times cannot tell which of two users' events came first, if so."""
        if self.provenance.raw:
            return self.raw.time_fault
        return time_fault(self.log, self.gaps, self.traffic.bulk)

    @lazy
    def patterns(self) -> Patterns:
        """The ties, duplicates and consecutive repeats."""
        return self.log.summarise(Patterns.of)

    @property
    def tie_order(self) -> Share:
        """Of neighbouring events of equal time and different items, those in ascending id order."""
        return Share(self.patterns.rising, self.patterns.rising + self.patterns.falling)

    @property
    def ties_are_duplicates(self) -> bool:
        """Whether duplicate rows make up most of the events with tied times."""
        return not self.dataset.schema.has_baskets and 2 * self.patterns.doubled > self.gaps.zeros

    def share_of_events(self, flag: Callable[[Events], Mask]) -> Share:
        """The flagged events, of all, with the first few as examples."""
        return self.log.summarise(lambda e: Flagged.where(e, flag(e))).share(self.dataset)

    def survey(self) -> None:
        """Runs the main pass now. It also yields the log's sizes and times, which saves two."""
        _ = self._survey

    @lazy
    def _survey(self) -> _Survey:
        items, grain = len(self.dataset.catalogue), self.dataset.grain
        marks, known = duration_marks(self.clock), vars(self.log)
        roles = [role for role in ("event", "rating") if role in self.dataset.schema.roles]
        counted, timed = "marginals" in known, "time_counts" in known
        # Half the bytes for each item miss the cache far less. Dating may leave the span.
        ticks = np.uint32 if self.dataset.span.is_narrow and not self.dataset.dating else np.int64

        def survey(events: Events) -> _Survey:
            gaps = ValueCounts.of(events.gaps)
            return _Survey(
                Sketch.of_value_counts(gaps, marks),
                Divisor.of(gaps.values),
                Sketch.of(events.lifetimes, marks),
                ValueCounts.of(events.repeats_per_user.take(events.users)),
                Scatter(np.minimum, items, events.item, events.narrow_time, ticks),
                Scatter(np.maximum, items, events.item, events.narrow_time, ticks),
                {role: _kinds(events.column(role)) for role in roles},
                None if counted else Marginals.of(events, items),
                None if timed else TimeCounts.of(events, grain),
            )

        found = self.log.summarise(survey)
        known.setdefault("marginals", found.marginals)
        known.setdefault("time_counts", found.time_counts)
        return found


def _kinds(cells: pl.Series) -> dict[str | float, int]:
    """How often each value of a column occurs."""
    if cells.dtype.is_float():  # Ratings may be as fine as a share of a video watched.
        cells = cells.fill_nan(None).round_sig_figs(3)
    return dict(cells.drop_nulls().alias("kind").value_counts().iter_rows())
