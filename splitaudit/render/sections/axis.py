"""A report's time axis: where an instant is drawn, and how it is spelt."""

import math
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from splitaudit.log.clock import Clock
from splitaudit.measuring.bins import DAY
from splitaudit.render.sections.periods import Periods, calendar_periods, step_periods
from splitaudit.results import Audit, Instant


class Axis:
    """Dates are drawn as the milliseconds that a clock in the log's zone shows."""

    def __init__(self, audit: Audit) -> None:
        self._timeline = audit.timeline
        self._clock = Clock(zone=audit.timeline.zone)
        self.dated = audit.timeline.clock == "dates"
        self.ordered = bool(audit.timeline.periods)
        hours = audit.stats["raw"].by_hour
        resolution = next((c.value for c in audit.checks if c.id == "coarse-timestamps"), None)
        one_hour = bool(hours) and max(hours) == sum(hours)
        self.dates_only = (resolution or 1) % DAY == 0 or (resolution == 3600 and one_hour)
        self.grain = DAY * 1000 if self.dates_only else 1

    def spec(self, name: str) -> str:
        return f"{name}-by-date" if self.dated else f"{name}-by-step"

    def x(self, time: Instant) -> float:
        if not self.dated:
            return time
        offset = self._local(time).utcoffset() or timedelta()
        return round((time + offset.total_seconds()) * 1000)

    def x_after(self, time: Instant) -> float:
        """The end of an event's step, or of its day where it has only a date."""
        return self.x(time) + (DAY * 1000 if self.dates_only else int(not self.dated))

    def day(self, time: Instant) -> str:
        """The date, and the time of day where the whole log is short."""
        if not self.dated:
            return f"step {time:,}"
        first, last = self._timeline.bulk or (0, 0)
        return self.moment(time) if last - first < 30 * DAY else _date(self._local(time))

    def moment(self, time: Instant) -> str:
        if not self.dated:
            return f"step {time:,}"
        local = self._local(time)
        clock = f"{local:, %H:%M:%S}".removesuffix(":00")
        return _date(local) + ("" if clock == ", 00:00" else clock)

    def stretch(self, first: Instant, last: Instant) -> str:
        """Such as "June 2002 to July 2014"."""
        if self.dated and last - first > 2 * 365 * DAY:
            return f"{self._local(first):%B %Y} to {self._local(last):%B %Y}"
        spell = (lambda time: _date(self._local(time))) if self.dated else self.day
        return " to ".join(dict.fromkeys([spell(first), spell(last)]))

    @cached_property
    def periods(self) -> dict[str, Periods]:
        """From the timeline's own period to the widest that still gives a picture."""
        choices = self._calendar() if self.dated else step_periods(self._timeline.periods)
        finest = next(iter(choices))
        return {
            name: periods
            for name, periods in choices.items()
            if name == finest or self.bulk[1] - self.bulk[0] > 3 * periods.width
        }

    @cached_property
    def bulk(self) -> tuple[float, float]:
        assert self._timeline.bulk
        return self.x(self._timeline.bulk[0]), self.x(self._timeline.bulk[1])

    def fitting(self, span: tuple[float, float], most: int = 300) -> str:
        """The finest period of which at most so many cover the span."""
        fit = (name for name, p in self.periods.items() if span[1] - span[0] <= most * p.width)
        return next(fit, list(self.periods)[-1])

    def _calendar(self) -> dict[str, Periods]:
        starts = self._timeline.periods
        wall = np.array(starts) * 1000 if self._clock.zone == "UTC" else list(map(self.x, starts))
        return calendar_periods(np.asarray(wall), self._timeline.period or "day", self.dates_only)

    def _local(self, time: Instant) -> datetime:
        return self._clock.local(math.floor(time))


def padded(first: float, last: float, share: float = 0.012) -> tuple[float, float]:
    """A range with room at its ends, which is never empty."""
    margin = (last - first) * share or 1
    return first - margin, last + margin


def _date(local: datetime) -> str:
    return f"{local.day} {local:%b %Y}"
