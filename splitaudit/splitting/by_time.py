"""Strategies that cut every user at the same moment."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from splitaudit.data.draws import quantile_rank
from splitaudit.data.log import Log
from splitaudit.data.summaries import Span
from splitaudit.errors import ConfigError
from splitaudit.options import (
    MOST_FOLDS,
    Count,
    Duration,
    Fraction,
    Moment,
    exactly_one,
    spell_duration,
)
from splitaudit.splitting.splitter import Plan
from splitaudit.splitting.time_cut import Cut, TimeCut


class GlobalTime(TimeCut):
    """Cuts all users at one moment, trains on the past and tests on the future.

    Give one of the first three keys. It takes those of `TimeCut` too.

    Args:
        quantile: The past ends at this quantile of the events' times; 0.9 if no cut is given.
        test_from: The future begins at this date.
        test_period: The future is the last so long of the log.
        test_window: Only the first so long of the future is used.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2] * 4, "item": [*"aAbBcCdD"], "time": range(8)})
        >>> split = {"strategy": "global_time", "quantile": 0.5, "validation": "none"}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_input", "test_target")]
        ['abAB', 'abcABC', 'dD']
    """

    strategy: Literal["global_time"] = "global_time"
    quantile: Fraction | None = None
    test_from: Moment | None = None
    test_period: Duration | None = None
    test_window: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_cut(cls, given: Any) -> Any:
        keys = ("quantile", "test_from", "test_period")
        if isinstance(given, dict) and all(given.get(key) is None for key in keys):
            return {**given, "quantile": 0.9}
        return given

    @model_validator(mode="after")
    def _has_one_cut(self) -> Self:
        return exactly_one(self, "quantile", "test_from", "test_period")

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        clock, events = log.clock, log.size.events
        clock.require_order("The global_time strategy")
        quantile, period, share = self.quantile, None, None
        if self.quantile:
            [last] = log.times_at([quantile_rank(self.quantile, events)])
            share = 1 - self.quantile
        elif self.test_from is not None:
            last = clock.tick_at(self.test_from) - 1
            quantile = log.events_until(last) / events or None
        else:
            period = clock.ticks(self.test_period or 0)
            last = _span(log).last - period
        end = None
        if self.test_window:
            end, share = last + clock.ticks(self.test_window), None
        return [self.plan(log, seed, Cut(last, None, end, quantile, period, share))]


class TimeSlices(TimeCut):
    """Makes a fold of each whole window from the log's first day, and tests on its end.

    A fold sees nothing outside its window. It takes the keys of `TimeCut` too.

    Args:
        window: The length of each window.
        test_period: How much of a window's end is its future.

    Example, whose tables are those of the last fold:
        >>> days = [f"2024-03-0{day}" for day in range(1, 9)]
        >>> log = pl.DataFrame({"user": 1, "item": [*"abcdefgh"], "time": days})
        >>> split = {"strategy": "time_slices", "window": "4d", "test_period": "1d"}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "validation_target", "test_target")]
        ['ef', 'g', 'h']
    """

    strategy: Literal["time_slices"] = "time_slices"
    window: Duration
    test_period: Duration

    @model_validator(mode="after")
    def _leaves_time_to_train(self) -> Self:
        if self.test_period >= self.window:
            raise ValueError("test_period must be shorter than window")
        return self

    @property
    def has_folds(self) -> bool:
        return True

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        first, end = _days(log, self.strategy)
        window, period = timedelta(seconds=self.window), timedelta(seconds=self.test_period)
        folds = (end - first) // window
        if not 1 <= folds <= MOST_FOLDS:
            raise ConfigError(
                f"From {first:%Y-%m-%d} to {end:%Y-%m-%d} the log has {folds:,} whole windows of "
                f"{spell_duration(self.window)}, and time_slices needs 1 to {MOST_FOLDS}. "
                "Change split.window, or choose the period with a time_range step."
            )
        starts = [first + fold * window for fold in range(folds)]
        cuts = [_cut(log, start + window - period, period, start) for start in starts]
        return [self.plan(log, seed, cut) for cut in cuts]


class Replay(TimeCut):
    """Makes a fold at each cut-off, which trains on all before it and tests on the period after.

    Give `folds` or `dates`. It takes the keys of `TimeCut` too.

    Args:
        test_period: How long each test lasts.
        folds: The number of cut-offs. The last test ends with the log's last day.
        every: The time between those cut-offs; by default `test_period`.
        dates: The cut-offs themselves.

    Example, whose tables are those of the last fold:
        >>> days = [f"2024-03-0{day}" for day in range(1, 9)]
        >>> log = pl.DataFrame({"user": 1, "item": [*"abcdefgh"], "time": days})
        >>> split = {"strategy": "replay", "folds": 2, "test_period": "1d"}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "validation_target", "test_target")]
        ['abcdef', 'g', 'h']
    """

    strategy: Literal["replay"] = "replay"
    test_period: Duration
    folds: Annotated[Count, Field(le=MOST_FOLDS)] | None = None
    every: Duration | None = None
    dates: Annotated[list[Moment], Field(min_length=1, max_length=MOST_FOLDS)] | None = None

    @model_validator(mode="after")
    def _has_cut_offs(self) -> Self:
        if self.dates and self.every:
            raise ValueError("every goes with folds, not with dates")
        return exactly_one(self, "folds", "dates")

    @property
    def has_folds(self) -> bool:
        return True

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        first, end = _days(log, self.strategy)
        period = timedelta(seconds=self.test_period)
        if self.dates:
            cut_offs = sorted(
                day if isinstance(day, datetime) and not day.tzinfo else _local(log, day)
                for day in self.dates
            )
        else:
            every, folds = self.every or self.test_period, self.folds or 1
            if self.test_period + (folds - 1) * every >= (end - first).total_seconds():
                raise ConfigError(
                    f"The log runs from {first:%Y-%m-%d} to {end:%Y-%m-%d}, so the first of "
                    f"{folds} cut-offs would have nothing before it. "
                    "Lower split.folds or split.every."
                )
            cut_offs = [end - period - timedelta(seconds=n * every) for n in reversed(range(folds))]
        return [self.plan(log, seed, _cut(log, cut_off, period)) for cut_off in cut_offs]


def _span(log: Log) -> Span:
    assert log.span, "a step that leaves nothing has already been refused"
    return log.span


def _local(log: Log, moment: datetime | int) -> datetime:
    """A moment on the wall clock of the log's zone."""
    return log.clock.local(log.clock.tick_at(moment)).replace(tzinfo=None)


def _days(log: Log, strategy: str) -> tuple[datetime, datetime]:
    """The midnights around the log, on the wall clock, so that a day is a day in any season."""
    log.clock.require_dates(f"The {strategy} strategy")
    first, last = (log.clock.local(time).date() for time in (_span(log).first, _span(log).last))
    midnight = datetime.min.time()
    after = min(last, date.max - timedelta(1)) + timedelta(1)
    return datetime.combine(first, midnight), datetime.combine(after, midnight)


def _cut(log: Log, cut_off: datetime, period: timedelta, start: datetime | None = None) -> Cut:
    """The cut for a test of one period from a wall-clock time, using no event before `start`."""

    def before(moment: datetime) -> int:
        return log.clock.tick_at(moment) - 1

    last = before(cut_off)
    return Cut(
        last,
        start=None if start is None else before(start),
        end=before(cut_off + period),
        period=last - before(cut_off - period),
    )
