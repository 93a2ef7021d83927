"""Decides how each file spells its times, and finds the one clock that holds them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.log.clock import Clock
from splitaudit.reading import dates
from splitaudit.reading.cells import BadCellError, mostly, numbers, tidied, values
from splitaudit.reading.dates import Spelt, Stamps
from splitaudit.reading.epochs import WORDS, Epochs, SheetDays, Sizes, Steps, are_recent
from splitaudit.reading.options import DataOptions, TimeUnit
from splitaudit.reading.spellings import ORDERS, Order, format_of, order_of
from splitaudit.reading.tables import Table
from splitaudit.reading.ticks import MICRO, NANO

Spelling = Stamps | Spelt | Epochs | Steps | SheetDays

_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True)
class TimeColumn:
    table: Table
    name: str
    options: DataOptions

    def __str__(self) -> str:
        return f"{self.table.name}, column {self.name!r}"

    @property
    def zone(self) -> str:
        return self.options.time_zone or "UTC"

    def batches(self) -> Iterator[pl.Series]:
        for cells in self.table.cells(self.name):
            yield tidied(cells, self.options.missing).drop_nulls()

    def sample(self) -> pl.Series | None:
        return next((batch.head(10_000) for batch in self.batches() if len(batch)), None)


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
        if units and any(map(dates.digits_in, formats)):
            units = formats = set()
        return {
            **({"time_unit": units.pop()} if len(units) == 1 else {}),
            **({"time_format": formats.pop()} if len(formats) == 1 else {}),
            **({"time_zone": self.clock.zone} if self.clock.dated else {}),
        }

    @property
    def notes(self) -> list[str]:
        return [*dict.fromkeys(_note(s) for s in self.spellings if s)]


def read_times(columns: Sequence[TimeColumn], options: DataOptions) -> Times:
    order = order_of(options.time_format or "") or _day_order(columns, options)
    guesses = [_guess(column, order) for column in columns]
    spellings = _counted_alike(columns, guesses, options)
    known = [spelling for spelling in spellings if spelling]
    kind = "counter" if any(isinstance(spelling, Steps) for spelling in known) else "dates"
    per_second = max((spelling.per_second for spelling in known), default=1)
    return Times(Clock(kind, per_second, options.time_zone or "UTC"), spellings)  # type: ignore[arg-type]


def looks_like_times(cells: pl.Series) -> bool:
    """Whether tidied cells are dates in some spelling, or numbers of the size of epochs."""
    cells = cells.drop_nulls().head(100)
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    if mostly(numbers(cells).is_not_null()):
        return mostly(are_recent(numbers(cells))) or _compact_format(cells) is not None
    return cells.dtype == pl.String and any(format_of(cell, "mdy") for cell in cells)


def _day_order(columns: Sequence[TimeColumn], options: DataOptions) -> Order | None:
    """Reads on, through all files, until the dates leave one order of day and month."""
    against: dict[Order, str | None] = {}
    doubtful = []
    for column in columns if not options.time_format else ():
        sample = column.sample()
        if (
            sample is not None
            and sample.dtype == pl.String
            and (found := dates.orders_that_fit(sample))
        ):
            against = {order: against.get(order) or found[order] for order in ORDERS}
            doubtful.append(column)
    batches = (batch for column in doubtful for batch in column.batches())
    while len(open_ := [order for order in against if not against[order]]) > 1:
        if (batch := next(batches, None)) is None:
            raise _ambiguous(doubtful[0], open_)
        found = dates.orders_that_fit(batch)
        against = {order: against[order] or found.get(order) for order in ORDERS}
    if against and not open_:
        raise InputError(
            f"{doubtful[0]}: {against['mdy']!r} has the day first, but {against['dmy']!r} has the "
            "month first. Spell all dates one way, and name it in data.time_format."
        )
    return open_[0] if open_ else None


def _ambiguous(column: TimeColumn, orders: Sequence[Order]) -> InputError:
    sample = next(batch for batch in column.batches() if len(batch))
    example = next((cell for cell in sample if not format_of(cell, None)), sample[0])
    words = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
    flags = [f"--set 'data.time_format={format_of(example, o)}' ({words[o]})" for o in orders]
    return InputError(
        f"{column}: every date, such as {example!r}, can be read "
        f"{' or '.join(words[order] for order in orders)}. Say which with {' or '.join(flags)}."
    )


def _guess(column: TimeColumn, order: Order | None) -> Spelling | Sizes | None:
    """The sizes of what seems a counter, since that is decided for all files together."""
    sample, given = column.sample(), column.options.time_format
    if sample is None:
        return None
    if sample.dtype in (pl.Date, pl.Datetime):
        return Stamps.of(sample.dtype, column.zone)
    if not (sample.dtype == pl.String or sample.dtype.is_numeric()):
        raise InputError(
            f"{column} holds {sample.dtype}, not dates or numbers. Name another with --time."
        )
    try:
        if given and dates.fits(sample, given).any():
            return _spelt(sample, given, order, column.zone)
        if mostly(numbers(sample).is_not_null()):
            return _guess_numbers(column, sample)
    except BadCellError as bad:
        raise InputError(f"{column}: {sample[bad.index]!r} {bad.problem}") from None
    formats = (format_of(" ".join(cell.split()), order) for cell in sample.cast(pl.String))
    return _spelt(sample, next(filter(None, formats), given or "%Y-%m-%d"), order, column.zone)


def _spelt(sample: pl.Series, format: str, order: Order | None, zone: str) -> Spelt:
    fine = sample.dtype == pl.String and dates.nanoseconds(sample) is not None
    return Spelt(format, order, NANO if fine else MICRO, zone)


def _guess_numbers(column: TimeColumn, sample: pl.Series) -> Spelling | Sizes:
    given, format = column.options.time_unit, column.options.time_format
    if format and dates.digits_in(format) and not given:
        raise InputError(f"{column}: {sample[0]!r} does not fit data.time_format {format!r}.")
    if given == "excel":
        return SheetDays()
    if given != "counter" and (format := _compact_format(sample)) and not given:
        return Spelt(format, None, MICRO, column.zone)
    sizes = Sizes.of([sample])
    if given == "counter" or (not given and sizes.unit not in WORDS):
        sizes = Sizes.of(values(batch, ()) for batch in column.batches())
    unit = given or sizes.unit
    if unit == "counter":
        return sizes
    if unit is None:
        raise InputError(
            f"{column}: numbers such as {sample[0]!r} are no dates in seconds, ms, us or ns since "
            "1970. Set data.time_format if they spell dates, or data.time_unit: counter."
        )
    if sizes.unit in WORDS and unit != sizes.unit:
        raise InputError(
            f"{column}: as {WORDS[unit]}, times such as {sample[0]!r} are absurd dates. "
            f"They look like {WORDS[sizes.unit]}: set data.time_unit: {sizes.unit}."
        )
    return Epochs.of(unit, sample, whole=sample.dtype.is_integer())


def _compact_format(sample: pl.Series) -> str | None:
    """Digits such as 20240301. As epochs they would lie in the 1970s or after 2030."""
    sizes = numbers(sample)
    real = sample.filter(sizes > 0)
    if real.is_empty() or not (
        format := _COMPACT.get(len(f"{sizes.filter(sizes > 0).median():.0f}"))
    ):
        return None
    dated = dates.fits(real, format) & dates.as_text(real, format).str.contains("^(19|20|9999)")
    return (
        format if dated.sum() >= 0.9 * len(real) or dated.sum() >= max(len(real) - 1, 2) else None
    )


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
