"""What the integers in a log's time column mean."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

from splitaudit.errors import ConfigError
from splitaudit.phrases import counted
from splitaudit.results import ClockKind, Instant

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LIMIT = 2**63 - 2
# Two days inside the years 1 to 9999, so that placeholder dates exist in every zone.
_EARLIEST, _LATEST = -62_135_424_000, 253_402_127_999


@dataclass(frozen=True)
class Clock:
    """How to read a log's times, which are integer ticks. `kind` says how far to trust them:

    - `dates`: `per_second` ticks a second since 1970 UTC; `zone` gives days and hours.
    - `counter`: they order all events, but measure nothing.
    - `position`: they order each user's events, and tell equal (user, item) rows apart.
    - `none`: all are 0, so a row is identified by its user and item.
    """

    kind: ClockKind = "dates"
    per_second: int = 1
    zone: str = "UTC"

    @property
    def dated(self) -> bool:
        return self.kind == "dates"

    @property
    def ordered(self) -> bool:
        """Whether one user's times can be compared with another's."""
        return self.kind in ("dates", "counter")

    def require_order(self, what: str) -> None:
        """Refuses to run `what`, a step or strategy, unless the times order all events."""
        if not self.ordered:
            raise ConfigError(f"{what} needs times, but the log has none. Name them with --time.")

    def require_dates(self, what: str) -> None:
        """Refuses to run `what`, a step or strategy, unless the times are dates."""
        self.require_order(what)
        if not self.dated:
            raise ConfigError(
                f"{what} needs dates, but the log's times are counters. "
                "If they are epochs, say which with data.time_unit."
            )

    def ticks(self, seconds: float) -> int:
        """The whole ticks in a duration."""
        return math.floor(Fraction(str(seconds)) * self.per_second)

    def tick_at(self, moment: datetime | int) -> int:
        """The first tick at or after a date, an epoch second or a counter value."""
        if isinstance(moment, int):
            if self.dated and not 10**8 <= moment < 10**10:
                raise ConfigError(
                    f"{moment} is not a time in epoch seconds. Write a date, as in 2024-03-01."
                )
            ticks = moment * self.per_second
        elif self.dated:
            aware = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self.zone))
            microseconds = (aware - EPOCH) // timedelta(microseconds=1)
            ticks = -(-microseconds * self.per_second // 10**6)
        else:
            raise ConfigError(
                f"The config names the date {moment:%Y-%m-%d}, but the log has no dates. "
                "Use a quantile, or name the time column with --time."
            )
        return max(-_LIMIT, min(ticks, _LIMIT))

    def instant(self, ticks: int) -> Instant:
        """A time as results store it: epoch seconds, or the counter's value."""
        whole, rest = divmod(int(ticks), self.per_second)
        return int(ticks) / self.per_second if rest else whole

    def local(self, ticks: int) -> datetime:
        """A time as a date in the log's zone, clipped to the years that Python can hold."""
        seconds = max(_EARLIEST, min(int(ticks) // self.per_second, _LATEST))
        return (EPOCH + timedelta(seconds=seconds)).astimezone(ZoneInfo(self.zone))

    def format(self, ticks: int) -> str:
        """A time as messages show it: `2024-03-01 12:30`, `2024-03-01` or `step 1,200`."""
        if not self.dated:
            return f"step {self.instant(ticks):,}"
        return self.local(ticks).isoformat(" ", "minutes")[:16].removesuffix(" 00:00")

    def format_length(self, seconds: float) -> str:
        """A config's duration in words, never rounded: `7 days`, `90 minutes` or `10 steps`."""
        units = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
        for unit, size in (units if self.dated else {"step": 1}).items():
            if seconds % size == 0:
                return counted(int(seconds // size), unit)
        return f"{seconds} {unit}s"
