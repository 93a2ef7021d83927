"""What is known of one subset, from one pass over its events."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.log.arrays import Array, Mask
from splitaudit.log.distribution import Distribution, Sketch
from splitaudit.log.events import Events
from splitaudit.log.lazy import lazy
from splitaudit.log.log import Census, Log, Moments
from splitaudit.log.summaries import Divisor, Scatter, Tally
from splitaudit.measuring.bins import duration_marks
from splitaudit.measuring.patterns import Patterns
from splitaudit.measuring.shares import Flagged, Share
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


class Profile:
    """The facts about a log.

    `ledger` tells how it was made from the files, and `ties_ordered` whether a column orders ties.
    """

    def __init__(
        self, log: Log, ledger: Sequence[LedgerEntry] = (), ties_ordered: bool = False
    ) -> None:
        self.log, self.ledger, self.ties_ordered = log, ledger, ties_ordered
        self.dataset, self.clock = log.dataset, log.clock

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
