"""The one clock that holds the times of all files, however each spells them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from splitaudit.errors import InputError
from splitaudit.log.clock import Clock
from splitaudit.reading import dates
from splitaudit.reading.dates import Spelt, Stamps
from splitaudit.reading.day_order import day_order
from splitaudit.reading.disguises import refuse_disguised_dates
from splitaudit.reading.epochs import WORDS, Epochs, SheetDays, Sizes, Steps
from splitaudit.reading.options import DataOptions, TimeUnit
from splitaudit.reading.spellings import order_of
from splitaudit.reading.time_column import Spelling, TimeColumn


@dataclass(frozen=True)
class Times:
    """A spelling for each column; None for one that holds no time at all."""

    clock: Clock
    spellings: Sequence[Spelling | None]

    @property
    def resolved(self) -> dict[str, Any]:
        """The options that would settle what was guessed, where all files agree."""
        units = {_unit(spelling) for spelling in self.spellings} - {None}
        formats = {s.format for s in self.spellings if isinstance(s, Spelt)}
        settled: dict[str, Any] = {"time_zone": self.clock.zone} if self.clock.dated else {}
        if len(units) + len(formats) == 1:
            settled |= {"time_unit": units.pop()} if units else {"time_format": formats.pop()}
        return settled

    @property
    def notes(self) -> list[str]:
        return [*dict.fromkeys(_note(s) for s in self.spellings if s)]


def read_times(columns: Sequence[TimeColumn], options: DataOptions) -> Times:
    if len(columns) > 1 and all(column.table.format == "netflix" for column in columns):
        first = read_times(columns[:1], options)  # Spares a look at each of its 17,770 files.
        if isinstance(first.spellings[0], Spelt):
            return Times(first.clock, [first.spellings[0]] * len(columns))
    if not (options.time_unit or options.time_format):
        refuse_disguised_dates(columns)
    order = order_of(options.time_format or "") or day_order(columns)
    spellings = _counted_alike(columns, [column.spelling(order) for column in columns], options)
    counted = any(isinstance(spelling, Steps) for spelling in spellings)
    per_second = max((spelling.per_second for spelling in spellings if spelling), default=1)
    clock = Clock("counter" if counted else "dates", per_second, options.time_zone or "UTC")
    return Times(clock, spellings)


def _counted_alike(
    columns: Sequence[TimeColumn], guesses: Sequence[Spelling | Sizes | None], options: DataOptions
) -> list[Spelling | None]:
    counters = {i: guess for i, guess in enumerate(guesses) if isinstance(guess, Sizes)}
    dated = [i for i, guess in enumerate(guesses) if guess and i not in counters]
    if counters and dated:
        raise InputError(
            f"{columns[min(counters)]} holds small numbers, but {columns[dated[0]]} holds dates. "
            "Give all files the same kind of time, or set data.time_unit."
        )
    if counters and not options.time_unit and all(s.like_sheet_days for s in counters.values()):
        raise InputError(
            f"{columns[min(counters)]}: numbers such as {counters[min(counters)].least:g} may be "
            "a spreadsheet's dates or a counter. Say which with --set data.time_unit=excel or "
            "--set data.time_unit=counter."
        )
    return [guess.steps if isinstance(guess, Sizes) else guess for guess in guesses]


def _unit(spelling: Spelling | None) -> TimeUnit | None:
    match spelling:
        case Epochs(unit):
            return unit
        case Steps():
            return "counter"
    return "excel" if isinstance(spelling, SheetDays) else None


def _note(spelling: Spelling) -> str:
    match spelling:
        case Epochs(unit):
            return f"Times are {WORDS[unit]} since 1970."
        case Steps():
            return "Times are a counter: they order events, but are not dates."
        case Spelt(format, zone=zone):
            year = f" in the year {dates.ASSUMED_YEAR}" if dates.lacks_year(format) else ""
            return f"Times are spelt {format}{year}{'' if 'z' in format else f', in {zone}'}."
        case Stamps(zone=zone):
            return f"Times are dates; those without a zone are in {zone}."
    return "Times are a spreadsheet's day numbers."
