"""Counts over time: by period, by hour and by weekday, in the log's own zone."""

import numpy as np
import polars as pl

from splitaudit.log.arrays import Array, changes
from splitaudit.log.clock import Clock
from splitaudit.log.log import Log
from splitaudit.log.summaries import Scatter, Span, Tally
from splitaudit.measuring.bins import DAY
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
    """Places the grains of the whole log, so that any subset of it can be counted the same way."""

    def __init__(self, whole: Log) -> None:
        self._clock, grain = whole.clock, whole.dataset.grain
        self._grains = whole.moments.grains.values
        self._starts = self._grains * grain
        self.period: Period = "step"
        self._index = np.arange(len(self._grains))
        if self._clock.dated:
            self._wall = wall_clock(self._starts, self._clock)
            for self.period in [*_PERIODS, "year"]:
                opening = _opening(self._wall, self.period)
                opens = changes(opening)
                fine_enough = self.period != "minute" or grain == self._clock.ticks(60)
                if fine_enough and opens.sum() <= _PERIODS.get(self.period, len(opens)):
                    break
            self._index = np.cumsum(opens) - 1
            self._starts = (self._starts // self._clock.per_second - (self._wall - opening))[opens]

    def timeline(self, bulk: Span) -> Timeline:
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

    def by_period(self, grains: Tally) -> list[int]:
        return self._count(grains, self._index, len(self._starts))

    def by_hour(self, grains: Tally) -> list[int]:
        return self._count(grains, self._wall // 3600 % 24, 24)

    def by_weekday(self, grains: Tally) -> list[int]:
        return self._count(grains, weekday(self._wall), 7)

    def _count(self, grains: Tally, bins: Array, size: int) -> list[int]:
        index = bins.take(np.searchsorted(self._grains, grains.values))
        return Scatter(np.add, size, index, grains.counts).dense.tolist()  # type: ignore[no-any-return]


def weekday(wall: Array) -> Array:
    """From 0 for Monday. 1970 began on a Thursday."""
    return np.asarray((wall // DAY + 3) % 7)


def _opening(wall: Array, period: Period) -> Array:
    if period == "week":
        return np.asarray((wall // DAY - weekday(wall)) * DAY)
    unit = {"minute": "m", "hour": "h", "day": "D", "month": "M", "year": "Y"}[period]
    return wall.astype("M8[s]").astype(f"M8[{unit}]").astype("M8[s]").view(np.int64)
