"""What is known of one subset, from one pass over its events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.log.arrays import Array, Mask
from splitaudit.log.distribution import Distribution, Sketch
from splitaudit.log.events import Events
from splitaudit.log.lazy import lazy
from splitaudit.log.log import Census, Log, Moments
from splitaudit.log.source import ORDER
from splitaudit.log.summaries import Divisor, Scatter, Tally
from splitaudit.measuring.bins import DAY, duration_marks
from splitaudit.measuring.calendar import wall_clock
from splitaudit.measuring.patterns import Patterns
from splitaudit.measuring.shares import Flagged, Share
from splitaudit.measuring.timing import time_fault
from splitaudit.measuring.traffic import Traffic
from splitaudit.results import LedgerEntry

MOST_KINDS = 50


class _Survey(NamedTuple):
    gaps: Sketch
    lifetimes: Sketch
    repeats: Tally
    item_first: Scatter
    item_last: Scatter
    kinds: dict[str, dict[str | float, int]]
    census: Census | None
    moments: Moments | None


@dataclass(frozen=True)
class Provenance:
    """How a log came to be.

    - `raw`: the log before preprocessing, unless it is that log.
    - `ledger`: the steps from the files to it.
    - `ties_ordered`: whether `data.order_by` ordered each user's events of equal time.
    - `picks_event_types`: whether a `filter` step chose among the event types.
    - `export_changes`: for an export, how its files differ from their manifest.
    """

    raw: "Profile | None" = None
    ledger: Sequence[LedgerEntry] = ()
    ties_ordered: bool = False
    picks_event_types: bool = False
    export_changes: Sequence[str] | None = None


class Profile:
    """The facts about a log, or about one subset of it."""

    def __init__(self, log: Log, provenance: Provenance | None = None) -> None:
        self.log, self.provenance = log, provenance or Provenance()
        self.dataset, self.clock = log.dataset, log.clock

    @property
    def raw(self) -> "Profile":
        return self.provenance.raw or self

    @property
    def lacks_tiebreaks(self) -> bool:
        """Whether `data.order_by` told rows apart by columns that were not read this time."""
        return self.provenance.ties_ordered and f"{ORDER}0" not in self.dataset.columns

    @property
    def events(self) -> int:
        return self.log.size.events

    @property
    def users(self) -> int:
        return self.log.size.users

    @property
    def user_events(self) -> Tally:
        return self.log.census.lengths

    @property
    def user_repeats(self) -> Tally:
        return self._survey.repeats

    @lazy
    def gaps(self) -> Distribution:
        return Distribution(self._survey.gaps, self.log.revisit(lambda events: events.gaps))

    @lazy
    def lifetimes(self) -> Distribution:
        return Distribution(self._survey.lifetimes, self.log.revisit(lambda e: e.lifetimes))

    @lazy
    def items(self) -> Array:
        """The codes of the items that occur."""
        return np.flatnonzero(self.log.item_counts > 0)

    @lazy
    def item_events(self) -> Tally:
        return Tally.of(self.log.item_counts.take(self.items))

    @lazy
    def item_first_times(self) -> Array:
        """When each of `items` first occurs."""
        return self._survey.item_first.pop(self.items)

    @lazy
    def item_last_times(self) -> Array:
        return self._survey.item_last.pop(self.items)

    @lazy
    def last_time_by_item(self) -> Array:
        """By item code; the least integer for an item that does not occur."""
        catalogue = len(self.dataset.catalogue)
        return Scatter(np.maximum, catalogue, self.items, self.item_last_times).dense

    @property
    def event_types(self) -> dict[str, int]:
        """How many events each type has."""
        return {str(name): count for name, count in self._survey.kinds.get("event", {}).items()}

    def kinds(self, role: str) -> dict[str, int]:
        """Events by event type or rating: the most frequent values, in the order of values."""
        counts = self._survey.kinds.get(role, {})
        most = sorted(counts, key=lambda kind: (-counts[kind], kind))[:MOST_KINDS]
        return {k if isinstance(k, str) else f"{k:.10g}": counts[k] for k in sorted(most)}

    @lazy
    def traffic(self) -> Traffic:
        return Traffic(self.log)

    @lazy
    def resolution(self) -> int:
        """The greatest common divisor of the gaps, in ticks; 0 if none is above zero."""
        return self.gaps.over(lambda tally: Divisor.of(tally.values)).value

    @lazy
    def dates_only(self) -> bool:
        """Whether the times are whole days apart, or all at midnight where summer time moves it."""
        if not self.clock.dated or self.resolution % self.clock.ticks(3600):
            return False
        if self.resolution and self.resolution % self.clock.ticks(DAY) == 0:
            return True
        span, grains = self.log.moments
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
        return self.log.summarise(Patterns.of)

    @property
    def tie_order(self) -> Share:
        """Of neighbouring events of equal time and different items, those in ascending id order."""
        return Share(self.patterns.rising, self.patterns.rising + self.patterns.falling)

    def share_of_events(self, flag: Callable[[Events], Mask]) -> Share:
        return self.log.summarise(lambda e: Flagged.where(e, flag(e))).share(self.dataset)

    def survey(self) -> None:
        """Make the pass now, so that the log need make none of its own for its sizes and times."""
        _ = self._survey

    @lazy
    def _survey(self) -> _Survey:
        items, grain = len(self.dataset.catalogue), self.dataset.grain
        marks, known = duration_marks(self.clock), vars(self.log)
        roles = [role for role in ("event", "rating") if role in self.dataset.columns]
        counted, timed = "census" in known, "moments" in known

        def survey(events: Events) -> _Survey:
            return _Survey(
                Sketch.of(events.gaps, marks),
                Sketch.of(events.lifetimes, marks),
                Tally.of(events.repeats_per_user.take(events.users).astype(np.int64)),
                Scatter(np.minimum, items, events.item, events.time),
                Scatter(np.maximum, items, events.item, events.time),
                {role: _kinds(events.column(role)) for role in roles},
                None if counted else Census.of(events, items),
                None if timed else Moments.of(events, grain),
            )

        found = self.log.summarise(survey)
        known.setdefault("census", found.census)
        known.setdefault("moments", found.moments)
        return found


def _kinds(cells: pl.Series) -> dict[str | float, int]:
    if cells.dtype.is_float():  # Ratings may be as fine as a share of a video watched.
        cells = cells.fill_nan(None).round_sig_figs(3)
    return dict(cells.drop_nulls().alias("kind").value_counts().iter_rows())
