"""Steps that keep rows by their own values."""

from typing import Literal, Self

import polars as pl
from pydantic import Field, model_validator

from splitaudit.errors import ConfigError
from splitaudit.log.cells import as_numbers, is_among
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.log.source import EXTRA
from splitaudit.options import Moment, Values, spell_moment
from splitaudit.preprocessing.step import Outcome, Step


class Filter(Step):
    """Keep rows by a column. `min` and `max` are inclusive; a missing cell passes only `not_in`."""

    step: Literal["filter"] = "filter"
    column: str | int
    among: Values | None = Field(None, alias="in")
    not_in: Values | None = None
    min: float | None = None
    max: float | None = None
    above: float | None = None

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self._conditions:
            raise ValueError("give one of in, not_in, min, max or above")
        return self

    @property
    def _conditions(self) -> list[str]:
        lists = {"one of": self.among, "none of": self.not_in}
        limits = {"at least": self.min, "above": self.above, "at most": self.max}
        return [
            *(f"{w} {', '.join(map(str, v))}" for w, v in lists.items() if v is not None),
            *(f"{w} {v:g}" for w, v in limits.items() if v is not None),
        ]

    @property
    def columns(self) -> list[str]:
        return [str(self.column)]

    @property
    def description(self) -> str:
        return f"kept rows whose {self._name} is {' and '.join(self._conditions)}"

    @property
    def reason(self) -> str:
        return f"{self._name} filtered out"

    @property
    def _name(self) -> str:
        return f"column {self.column}" if isinstance(self.column, int) else self.column

    def apply(self, log: Log, seed: int) -> Outcome:
        return Outcome(log.keep(self._passing))

    def _passing(self, events: Events) -> Events:
        cells = events.column(f"{EXTRA}{self.column}")
        passes = pl.repeat(True, len(cells), eager=True)
        if self.among is not None:
            passes &= is_among(cells, self.among)
        if self.not_in is not None:
            passes &= ~is_among(cells, self.not_in)
        limits = [(pl.Series.ge, self.min), (pl.Series.le, self.max), (pl.Series.gt, self.above)]
        for compare, limit in limits:
            if limit is not None:
                passes &= compare(self._numbers(cells), limit).fill_null(False)
        return events.where(passes.to_numpy())

    def _numbers(self, cells: pl.Series) -> pl.Series:
        numbers = as_numbers(cells)
        if len(wrong := cells.filter(numbers.is_null() & cells.is_not_null())):
            raise ConfigError(
                f"The filter on {self._name} compares numbers, but the column holds {wrong[0]!r}. "
                "Use `in` or `not_in` for text, or list that value under data.missing."
            )
        return numbers.fill_nan(None)


class TimeRange(Step):
    """Keep events from `from` (inclusive) until `until` (exclusive)."""

    step: Literal["time_range"] = "time_range"
    start: Moment | None = Field(None, alias="from")
    until: Moment | None = None

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.start is None and self.until is None:
            raise ValueError("give from, until or both")
        return self

    @property
    def description(self) -> str:
        ends = {"from": self.start, "before": self.until}
        return "kept events " + " and ".join(
            f"{word} {spell_moment(end)}" for word, end in ends.items() if end is not None
        )

    @property
    def reason(self) -> str:
        return "outside the time range"

    def apply(self, log: Log, seed: int) -> Outcome:
        log.clock.require_order("The time_range step")
        whole = log.dataset.span
        start = whole.first if self.start is None else log.clock.tick_at(self.start)
        until = whole.last + 1 if self.until is None else log.clock.tick_at(self.until)
        return Outcome(log.keep(lambda e: e.where((e.time >= start) & (e.time < until))))
