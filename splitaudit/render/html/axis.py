"""The time axis of charts: its periods, where an instant is drawn, and how it is written."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from splitaudit.audit.measuring.histograms import DAY
from splitaudit.data.clock import Clock
from splitaudit.results import Audit, Instant

# NumPy's unit, and the format in which a tooltip gives the start of such a period.
_PERIODS = {
    "minute": ("m", "%-d %b %Y, %H:%M"),
    "hour": ("h", "%-d %b %Y, %H:%M"),
    "day": ("D", "%a %-d %b %Y"),
    "week": ("W", "Week from %-d %b %Y"),
    "month": ("M", "%B %Y"),
    "year": ("Y", "%Y"),
}


class Periods(NamedTuple):
    """For each period of the timeline, the start and the end of the wider one that holds it."""

    starts: NDArray[Any]
    ends: NDArray[Any]
    params: dict[str, str]

    @property
    def width(self) -> float:
        return float(self.ends[0] - self.starts[0])


class Axis:
    """Places an audit's times on a chart, and writes them for people.

    Dates are drawn as the milliseconds that a clock in the log's zone shows. `ordered` is whether
    the log has times at all, and `dated` whether they are dates and not counters.
    """

    def __init__(self, audit: Audit) -> None:
        self._timeline = audit.timeline
        self._clock = clock = Clock(zone=audit.timeline.zone)
        self._local = cache(lambda time: clock.local(math.floor(time)))
        self.dated = audit.timeline.clock == "dates"
        self.ordered = bool(audit.timeline.periods)
        hours = audit.stats["raw"].by_hour
        resolution = next((c.value for c in audit.checks if c.id == "coarse-timestamps"), None)
        one_hour = bool(hours) and max(hours) == sum(hours)
        self.dates_only = (resolution or 1) % DAY == 0 or (resolution == 3600 and one_hour)
        self.title = "Date" if self.dated else "Step" if self.ordered else "Order in the files"
        self.grain = DAY * 1000 if self.dates_only else 1

    def spec(self, name: str) -> str:
        """The name of a shared chart spec, in its variant for this kind of time."""
        return f"{name}-by-date" if self.dated else f"{name}-by-step"

    def x(self, time: Instant) -> float:
        """The position of a time on the axis."""
        if not self.dated:
            return time
        offset = self._local(time).utcoffset() or timedelta()
        return round((time + offset.total_seconds()) * 1000)

    def x_after(self, time: Instant) -> float:
        """The position where a time ends: after its step, or its day if it is only a date."""
        return self.x(time) + (DAY * 1000 if self.dates_only else int(not self.dated))

    def day(self, time: Instant) -> str:
        """A time as its date, with the time of day only if the log is shorter than 30 days."""
        if not self.dated:
            return f"step {time:,}"
        first, last = self._timeline.bulk or (0, 0)
        return self.moment(time) if last - first < 30 * DAY else _date(self._local(time))

    def moment(self, time: Instant) -> str:
        """A time as its date, with the time of day unless that is midnight."""
        if not self.dated:
            return f"step {time:,}"
        local = self._local(time)
        clock = f", {local.time()}".removesuffix(":00")
        return _date(local) + ("" if clock == ", 00:00" else clock)

    def stretch(self, first: Instant, last: Instant) -> str:
        """A range of times as text, such as "June 2002 to July 2014"."""
        if self.dated and last - first > 2 * 365 * DAY:
            return f"{self._local(first):%B %Y} to {self._local(last):%B %Y}"
        show = (lambda time: _date(self._local(time))) if self.dated else self.day
        return " to ".join(dict.fromkeys([show(first), show(last)]))

    @cached_property
    def periods(self) -> dict[str, Periods]:
        """The periods by which events can be counted, by name, from the finest to the widest.

        One that fits into the log three times or fewer is left out, unless it is the finest.
        """
        choices = self._calendar_periods() if self.dated else _step_periods(self._timeline.periods)
        finest = next(iter(choices))
        return {
            name: periods
            for name, periods in choices.items()
            if name == finest or self.bulk[1] - self.bulk[0] > 3 * periods.width
        }

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """The positions of the first and the last time, implausible ones aside."""
        assert self._timeline.bulk
        return self.x(self._timeline.bulk[0]), self.x(self._timeline.bulk[1])

    def fitting(self, span: tuple[float, float], most: int = 300) -> str:
        """The name of the finest period that covers the span with at most `most` bars."""
        fit = (name for name, p in self.periods.items() if span[1] - span[0] <= most * p.width)
        return next(fit, list(self.periods)[-1])

    def _calendar_periods(self) -> dict[str, Periods]:
        """The calendar periods by name, from the timeline's own up to years."""
        starts = self._timeline.periods
        wall = np.array(starts) * 1000 if self._clock.zone == "UTC" else list(map(self.x, starts))
        names = list(_PERIODS)[list(_PERIODS).index(self._timeline.period or "day") :]
        if self.dates_only:
            names = [name for name in names if name not in ("minute", "hour")]
        if names[0] == "week":  # Weeks do not add up to months.
            names = ["week"]
        return {name: _widened(np.asarray(wall), name) for name in names}


def padded(first: float, last: float, share: float = 0.012) -> tuple[float, float]:
    """The range with a share of its length added at each end. It is never empty."""
    margin = (last - first) * share or 1
    return first - margin, last + margin


def _widened(wall: NDArray[Any], name: str) -> Periods:
    """The calendar period of this name, such as the month, that holds each wall-clock time."""
    unit, date_format = _PERIODS[name]
    shift = 3 * DAY * 1000 if name == "week" else 0  # NumPy's weeks start on Thursday.
    opening = (wall + shift).astype("M8[ms]").astype(f"M8[{unit}]")
    following = opening + np.timedelta64(1, unit)  # type: ignore[call-overload]
    starts, ends = (edge.astype("M8[ms]").view(np.int64) - shift for edge in (opening, following))
    per = "an hour" if name == "hour" else f"a {name}"
    return Periods(starts, ends, {"per": per, "format": date_format})


def _step_periods(first_steps: Sequence[int]) -> dict[str, Periods]:
    """Periods of steps by name, each ten times as wide as the one before."""
    starts = np.array(first_steps, dtype=float)
    finest = max(int(min(np.diff(starts), default=1)), 1)
    choices = {}
    for width in (finest * 10**power for power in range(19)):
        name = "step" if width == 1 else f"{width:,} steps"
        opening = starts[0] + (starts - starts[0]) // width * width
        per = {"per": "a step" if width == 1 else f"in {name}"}
        choices[name] = Periods(opening, opening + width, per)
        if opening[0] == opening[-1]:
            break
    return choices


def _date(local: datetime) -> str:
    return f"{local.day} {local:%b %Y}"
