"""The one clock that holds the times of all files, however each spells them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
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

_DAY_S = 86_400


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
    if not options.time_zone:
        _refuse_local_beside_instants(columns, spellings)
    _refuse_new_year(columns, spellings)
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


def _refuse_local_beside_instants(
    columns: Sequence[TimeColumn], spellings: Sequence[Spelling | None]
) -> None:
    """Taken for UTC, local times would move by hours against the other file's."""
    pairs = [(c, spelling) for c, spelling in zip(columns, spellings, strict=True) if spelling]
    instants = [column for column, spelling in pairs if _is_instant(spelling)]
    for column, spelling in pairs if instants else ():
        if _is_instant(spelling):
            continue
        days = spelling.per_second * _DAY_S
        if any(
            (spelling.ticks(b, spelling.per_second) % days != 0).any() for b in column.batches()
        ):
            raise InputError(
                f"{column} has times of day in no zone, but {instants[0]} has exact instants, so "
                "their order is in doubt. Say which zone the first is in, as in "
                "--set data.time_zone=UTC or --set data.time_zone=America/New_York."
            )


def _is_instant(spelling: Spelling) -> bool:
    match spelling:
        case Spelt(format):
            return dates.names_zone(format)
        case Stamps(zoned=zoned):
            return zoned
    return isinstance(spelling, Epochs)


def _refuse_new_year(columns: Sequence[TimeColumn], spellings: Sequence[Spelling | None]) -> None:
    """Dates with no year are put in one, which is right only if their longest pause is New Year."""
    days: set[int] = set()
    for column, s in zip(columns, spellings, strict=True):
        if isinstance(s, Spelt) and dates.lacks_year(s.format) and re.search("%-?[mbBj]", s.format):
            yearless = column
            for batch in column.batches():
                ticks = replace(s, zone="UTC").ticks(batch.unique(), s.per_second)
                days.update((ticks // (s.per_second * _DAY_S)).drop_nulls().unique())
    pauses = [later - earlier for earlier, later in pairwise(sorted(days))]
    if pauses and 366 - sum(pauses) <= max(pauses):
        raise InputError(
            f"{yearless}: the dates have no year and seem to run across New Year, so January would "
            "come before December. Add the year to each date, and %Y to data.time_format."
        )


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
