"""Events over time: counts by period, the bulk of the log, and its unusual periods."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from splitaudit.audit.measuring.histograms import DAY
from splitaudit.data.arrays import Array, Mask, changes, lazy
from splitaudit.data.clock import EPOCH, Clock
from splitaudit.data.log import Log
from splitaudit.data.summaries import Scatter, Span, ValueCounts
from splitaudit.results import Period, Timeline

# The finest period that has at most so many with events is used.
_PERIODS: dict[Period, int] = {
    "minute": 600,
    "hour": 1500,
    "day": 5000,
    "week": 5000,
    "month": 5000,
}


def wall_clock(ticks: Array, clock: Clock) -> Array:
    """The seconds since 1970 that a clock in the log's zone shows."""
    seconds = ticks // clock.per_second
    if clock.zone == "UTC":
        return seconds
    moments = pl.Series(seconds * 1000).cast(pl.Datetime("ms", "UTC"))
    local = moments.dt.convert_time_zone(clock.zone).dt.replace_time_zone(None)
    return np.asarray(local.to_physical().to_numpy() // 1000)


class Calendar:
    """Counts any subset of a log by period, hour and weekday, on one shared time axis."""

    def __init__(self, whole: Log) -> None:
        self._clock, grain = whole.clock, whole.dataset.grain
        self._grains = whole.time_counts.grains.values
        self._starts = self._grains * grain
        self.period: Period = "step"
        # For each count, the bin of every grain, and how many bins there are.
        self._bins = {"by_period": (np.arange(len(self._grains)), len(self._grains))}
        if self._clock.dated:
            wall = wall_clock(self._starts, self._clock)
            for self.period in [*_PERIODS, "year"]:
                opening = _period_start(wall, self.period)
                opens = changes(opening)
                fine_enough = self.period != "minute" or grain == self._clock.ticks(60)
                if fine_enough and opens.sum() <= _PERIODS.get(self.period, len(opens)):
                    break
            self._bins = {
                "by_period": (np.cumsum(opens) - 1, int(opens.sum())),
                "by_hour": (wall // 3600 % 24, 24),
                "by_weekday": (weekday(wall), 7),
            }
            self._starts = (self._starts // self._clock.per_second - (wall - opening))[opens]

    def timeline(self, bulk: Span) -> Timeline:
        """The time axis that all counts over time share."""
        clock = self._clock
        if not clock.ordered:
            return Timeline(clock=clock.kind)
        return Timeline(
            clock=clock.kind,
            zone=clock.zone,
            period=self.period,
            periods=self._starts.tolist(),
            bulk=(clock.instant(bulk.first), clock.instant(bulk.last)),
        )

    def counts(self, grains: ValueCounts) -> dict[str, list[int]]:
        """A subset's events `by_period` and, with dates, `by_hour` and `by_weekday`."""
        at = np.searchsorted(self._grains, grains.values)
        return {
            name: Scatter(np.add, size, bins.take(at), grains.counts).dense.tolist()
            for name, (bins, size) in self._bins.items()
        }


def weekday(wall: Array) -> Array:
    """The weekday of each wall-clock second, from 0 for Monday. 1970 began on a Thursday."""
    return np.asarray((wall // DAY + 3) % 7)


def _period_start(wall: Array, period: Period) -> Array:
    """The start of the period that holds each wall-clock second."""
    if period == "week":
        return np.asarray((wall // DAY - weekday(wall)) * DAY)
    unit = {"minute": "m", "hour": "h", "day": "D", "month": "M", "year": "Y"}[period]
    return wall.astype("M8[s]").astype(f"M8[{unit}]").astype("M8[s]").view(np.int64)


BUSY = 20  # Below this many events a period, chance alone empties it or triples it.
NEIGHBOURS = 4  # Weeks, or days, on each side.
SPIKE, GAP = 3.0, 0.1
# In standard deviations of the log's own periods. On a logarithmic scale, falls have the long tail.
RARE_RISE, RARE_FALL = 3, 6


class Episode(NamedTuple):
    """Neighbouring unusual periods, from `start` until before `end`, in ticks."""

    start: int
    end: int
    periods: int
    events: int
    expected: int


class UnusualPeriods(NamedTuple):
    """Of all `periods`, only the `judged` are busy enough to have a usual traffic.

    They hold `judged_events` of the events.
    """

    period: str
    periods: int
    judged: int
    judged_events: int
    gaps: list[Episode]
    spikes: list[Episode]


class Traffic:
    """How busy a log is over time."""

    def __init__(self, log: Log) -> None:
        self._log = log

    @lazy
    def bulk(self) -> Span:
        """The times that no long silence divides from the middle 80% of the events."""
        log, grain = self._log, self._log.dataset.grain
        assert log.span
        if not log.clock.dated:
            return log.span
        grains = log.time_counts.grains
        # Times at the start of 1970 are placeholders however many, unless the log goes on there.
        days = np.abs(grains.values) * grain // log.clock.ticks(DAY)
        is_apart = days.max() > 1 and not ((days > 1) & (days < 90)).any()
        real = grains.where(days > 1) if is_apart else grains
        low, high = real.at_rank(np.array([real.total // 10, real.total - 1 - real.total // 10]))
        silence = max(2 * int(high - low), log.clock.ticks(90 * DAY) // grain)
        breaks = np.flatnonzero(np.diff(real.values) > silence)
        after, before = real.values[breaks + 1], real.values[breaks]
        first = int(after[after <= low].max(initial=real.values[0]))
        last = int(before[before >= high].min(initial=real.values[-1]))
        return Span(max(first * grain, log.span.first), min((last + 1) * grain - 1, log.span.last))

    @lazy
    def unusual_periods(self) -> UnusualPeriods | None:
        """The gaps and spikes in traffic, or None if the log is too short or sparse to tell.

        Days are compared with the same weekday, or in a short log hours with the same hour.
        """
        clock, grain = self._log.clock, self._log.dataset.grain
        days = self.bulk.length / clock.ticks(DAY)
        if days < 3:
            return None
        grains = self._log.time_counts.grains
        grains = grains.where(
            (grains.values >= self.bulk.first // grain) & (grains.values <= self.bulk.last // grain)
        )
        wall = wall_clock(grains.values * grain, clock)
        period, seconds, cycle = ("day", DAY, 7) if days >= 21 else ("hour", 3600, 24)
        if period == "hour" and not np.ptp(wall % DAY):  # Dates alone have no hours.
            period, seconds, cycle = "day", DAY, 1
        number = wall // seconds
        counts = np.bincount(number - number.min(), grains.counts)
        # Logging starts and stops inside the outer periods, so they may be spikes but never gaps.
        whole = np.pad(counts[1:-1], 1, constant_values=np.nan)
        low, high = (_expected(whole, cycle, pick) for pick in (np.minimum, np.maximum))
        # Impressions come about ten to a request, so their counts scatter as far fewer would.
        busy = low >= BUSY * (10 if self._log.has_negatives else 1)
        if not (live := busy & (counts > 0)).any():
            return None
        noise = 1.4826 * np.median(np.abs(np.log(counts[live] / np.sqrt(low * high)[live])))

        def episodes(unusual: Mask, usual: Array, rare: float) -> list[Episode]:
            edges = np.flatnonzero(np.diff(unusual, prepend=False, append=False)).reshape(-1, 2)
            found = [
                Episode(tick(a), tick(b), b - a, int(counts[a:b].sum()), int(usual[a:b].sum()))
                for a, b in edges.tolist()
            ]
            return [e for e in found if abs(np.log((e.events + 1) / e.expected)) > rare * noise]

        def tick(index: int) -> int:
            wall = timedelta(seconds=(int(number.min()) + index) * seconds)
            return clock.tick_at(EPOCH.replace(tzinfo=None) + wall)

        quiet = busy & (whole < GAP * low)
        gaps = quiet & np.logical_or.accumulate(busy & (counts >= GAP * low))
        if days < 21:
            gaps &= ~_also_at_a_distance(quiet, 7 * cycle)
        spikes = episodes(busy & (counts > SPIKE * high), high, RARE_RISE)
        judged = int(np.count_nonzero(busy)), int(counts[busy].sum())
        return UnusualPeriods(period, len(counts), *judged, episodes(gaps, low, RARE_FALL), spikes)


def _also_at_a_distance(periods: Mask, distance: int) -> Mask:
    """Marks the periods for which the one so many periods before or after is marked."""
    padded = np.pad(periods, distance)
    return padded[: len(periods)] | padded[-len(periods) :]


def _expected(counts: Array, cycle: int, pick: np.ufunc = np.minimum) -> Array:
    """The usual count at the same point of the cycle, on the quieter (or busier) side.

    Judging by one side keeps growth and decline from counting. Whole cycles of silence are
    skipped, so that a long outage is compared with the traffic around it and not with itself.
    """
    cycles = np.pad(counts, (0, -len(counts) % cycle), constant_values=np.nan).reshape(-1, cycle)
    live = np.flatnonzero(np.nansum(cycles, axis=1) > 0)
    padded = np.pad(cycles[live], ((NEIGHBOURS, NEIGHBOURS), (0, 0)), constant_values=np.nan)
    usual = median(sliding_window_view(padded, NEIGHBOURS, axis=0))
    index = np.arange(len(cycles))
    before = usual[np.searchsorted(live, index, side="left")]
    after = usual[np.searchsorted(live, index, side="right") + NEIGHBOURS]
    both = np.where(np.isnan(before), after, np.where(np.isnan(after), before, pick(before, after)))
    return np.nan_to_num(both).ravel()[: len(counts)]


def median(windows: Array) -> Array:
    """The median along the last axis, without missing values. NumPy's own warns if all are."""
    ordered, known = np.sort(windows), np.count_nonzero(~np.isnan(windows), axis=-1, keepdims=True)
    middle = [np.take_along_axis(ordered, at, -1) for at in ((known - 1) // 2, known // 2)]
    return np.asarray((middle[0] + middle[1])[..., 0] / 2)
