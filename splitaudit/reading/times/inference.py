"""Infers the format of each file's column of times, and the one clock that holds them all."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import polars as pl

from splitaudit.data.clock import Clock
from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.cells import BadCellError, are_numbers, mostly, numbers, tidied
from splitaudit.reading.options import DataOptions, TimeUnit
from splitaudit.reading.siblings import as_one, sibling_runs
from splitaudit.reading.tables import FIRST_ROWS, RawTable
from splitaudit.reading.times import parsing
from splitaudit.reading.times.joining import NO_DAY
from splitaudit.reading.times.parsing import DAY_ORDERS, UNIT_NAMES, DateText, DayOrder, TimeFormat

_TIME_OF_DAY = rf"(?i)^({NO_DAY})?\d\d?:\d\d[\d:.,]*( ?[ap]m)?(Z|[+-]\d\d:?\d\d)?$"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_HOURS = "%y%m%d%H"  # As Avazu writes its `hour`.
_COMPACT_DAYS = ("%m%d", "%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y")
_COMPACT_TIMES = ("%y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y%H%M%S", "%m%d%Y%H%M%S")
_ENOUGH = 10  # So many different numbers do not all read as dates by chance.
_LONGEST_S = 40 * 365 * 86_400
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_AMBIGUOUS_DATE = r"^([A-Za-z]+,? )?\d\d?[-/. ]+\d\d?[-/., ]+\d\d"
_DAY_S = 86_400


class TimeColumn(NamedTuple):
    """The column of times of one table. `sampled` is its `sample`, if that is kept."""

    table: RawTable
    name: str
    options: DataOptions
    sampled: pl.Series | None = None

    def __str__(self) -> str:
        return f"{self.table.name}, column {self.name!r}"

    def batches(self) -> Iterator[pl.Series]:
        """The times that are present, in batches that are not empty."""
        present = (tidied(cells, self.options.missing) for cells in self.table.cells(self.name))
        return filter(len, map(pl.Series.drop_nulls, present))

    def sample(self) -> pl.Series:
        """The first times that are present."""
        if self.sampled is not None:
            return self.sampled
        first = self.table.sample(self.name, self.options.missing)
        return (first if len(first) else next(self.batches(), first)).head(FIRST_ROWS)

    def infer_format(self, order: DayOrder | None) -> TimeFormat | parsing.Magnitudes | None:
        """The column's format, or None if it holds no time.

        A counter gives only its `Magnitudes`, since all files must agree that it is one.
        """
        sample = self.sample()
        if sample.is_empty():
            return None
        if sample.dtype in (pl.Date, pl.Datetime):
            return parsing.Datetimes.of(sample.dtype, self._zone)
        if are_times_of_day(sample):
            raise InputError(
                f"{self} holds times of day, such as {_shown(sample)}. Name the column of dates "
                "too, as in --time 'DATE + TIME'."
            )
        if not (sample.dtype == pl.String or sample.dtype.is_numeric()):
            raise InputError(
                f"{self} holds {sample.dtype}, not dates or numbers. Name another with --time."
            )
        try:
            return self._format_of_cells(sample, order)
        except BadCellError as bad:
            raise bad.at(f"{self}: {_shown(sample, bad.index)}") from None

    def is_all_in(self, form: TimeFormat | None) -> bool:
        """Whether the format of the first times is that of all, whichever had come first."""
        if isinstance(form, DateText):
            return all(
                parsing.fits(cells, form.format).all()
                and (
                    cells.dtype != pl.String
                    or form.per_second == parsing.NANO
                    or parsing.nanoseconds(cells) is None
                )
                for cells in self.batches()
            )
        if isinstance(form, parsing.Epochs | parsing.StepCounter):
            return all(
                parsing.are_all_in(cells, form)
                and (self.options.time_unit or not _may_hold_compact_dates(cells))
                for cells in self.batches()
            )
        return True

    @property
    def _zone(self) -> str:
        return self.options.time_zone or "UTC"

    def _format_of_cells(
        self, sample: pl.Series, order: DayOrder | None
    ) -> TimeFormat | parsing.Magnitudes:
        """The format of text or numbers: `data.time_format` if it fits, or else a guess."""
        format = self.options.time_format
        if not (format and parsing.fits(sample, format).any()):
            if are_numbers(sample):
                return self._format_of_numbers(sample)
            formats = (
                parsing.format_of(" ".join(cell.split()), order) for cell in sample.cast(pl.String)
            )
            format = next(filter(None, formats), format or "%Y-%m-%d")
        fine = sample.dtype == pl.String and parsing.nanoseconds(sample) is not None
        return DateText(
            format,
            order,
            parsing.NANO if fine else parsing.MICRO,
            self._zone,
            not self.options.time_zone,
        )

    def _format_of_numbers(self, sample: pl.Series) -> TimeFormat | parsing.Magnitudes:
        """The format of numbers: compact dates, epochs in the unit that fits, or a counter."""
        given, format = self.options.time_unit, self.options.time_format
        if given == "excel":
            return parsing.SheetDays(self._zone)
        if not given and (compact := compact_format(sample)) and format in (None, compact):
            return DateText(compact, None, parsing.MICRO, self._zone)
        sizes = parsing.Magnitudes.of([sample])
        if given == "counter" or (not given and sizes.unit not in UNIT_NAMES):
            sizes = parsing.Magnitudes.of(self.batches())
        if format and not given and (sizes.unit not in UNIT_NAMES or parsing.digits_in(format)):
            raise InputError(f"{self}: {_shown(sample)} does not fit data.time_format {format!r}.")
        if (unit := given or sizes.unit) == "counter":
            return sizes
        if unit is None:
            raise InputError(
                f"{self}: numbers such as {_shown(sample)} are no dates in any unit since 1970. "
                "Set data.time_format if they spell dates, or else data.time_unit: counter."
            )
        if sizes.unit in UNIT_NAMES and unit != sizes.unit:
            raise InputError(
                f"{self}: as {UNIT_NAMES[unit]}, times such as {_shown(sample)} are absurd dates. "
                f"They look like {UNIT_NAMES[sizes.unit]}: set data.time_unit: {sizes.unit}."
            )
        return parsing.Epochs.of(unit, sample)


class Times(NamedTuple):
    """The clock that all tables share, and each one's format: None if it holds no time at all."""

    clock: Clock
    formats: Sequence[TimeFormat | None]

    @property
    def resolved(self) -> dict[str, Any]:
        """The options that would settle what was guessed, where all files agree."""
        units = {_unit(form) for form in self.formats} - {None}
        patterns = {form.format for form in self.formats if isinstance(form, DateText)}
        settled: dict[str, Any] = {"time_zone": self.clock.zone} if self.clock.dated else {}
        if len(units) + len(patterns) == 1:
            settled |= {"time_unit": units.pop()} if units else {"time_format": patterns.pop()}
        return settled

    @property
    def notes(self) -> list[str]:
        """Sentences that tell the user how the times were read."""
        return [*dict.fromkeys(_note(form) for form in self.formats if form)]


def infer_times(columns: Sequence[TimeColumn], options: DataOptions) -> Times:
    """Infers the format of each column and their common clock, refusing what is ambiguous.

    A run of small files counts as one, if all its times are written in the same way.
    """
    groups = [
        list(alike)
        for run in sibling_runs(columns, lambda column: column.table)
        for _, alike in groupby(run, lambda column: column.name)
    ]
    with suppress(InputError):  # The message must name the very file.
        while len(groups) < len(columns):
            joined = [own[0]._replace(table=as_one([c.table for c in own])) for own in groups]
            times = _infer_each(joined, options)
            found = list(zip(groups, joined, times.formats, strict=True))
            is_even = [len(own) == 1 or one.is_all_in(form) for own, one, form in found]
            if all(is_even):
                return Times(times.clock, [form for own, _, form in found for _ in own])
            groups = [
                part
                for own, whole in zip(groups, is_even, strict=True)
                for part in ([own] if whole else [[column] for column in own])
            ]
    return _infer_each(columns, options)


def _infer_each(columns: Sequence[TimeColumn], options: DataOptions) -> Times:
    if len(columns) > 1 and all(column.table.format == "netflix" for column in columns):
        first = infer_times(columns[:1], options)  # Spares a look at each of its 17,770 files.
        if isinstance(first.formats[0], DateText):
            return Times(first.clock, [first.formats[0]] * len(columns))
    # Most logs have one file. The samples of thousands would take too much memory.
    columns = [columns[0]._replace(sampled=columns[0].sample()), *columns[1:]]
    if not (options.time_unit or options.time_format):
        _refuse_compact_dates(columns)
    order = parsing.order_of(options.time_format or "") or _day_order(columns)
    formats = _settle_counters(columns, [column.infer_format(order) for column in columns], options)
    if not options.time_zone:
        _refuse_local_beside_instants(columns, formats)
    _refuse_new_year(columns, formats)
    counted = any(isinstance(form, parsing.StepCounter) for form in formats)
    per_second = max((form.per_second for form in formats if form), default=1)
    clock = Clock("counter" if counted else "dates", per_second, options.time_zone or "UTC")
    return Times(clock, formats)


def looks_like_times(cells: pl.Series) -> bool:
    """Whether tidied cells are dates in some format, or numbers of the size of epochs."""
    cells = cells.drop_nulls().head(100)
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    if are_numbers(cells):
        return mostly(parsing.are_recent(numbers(cells))) or compact_format(cells) is not None
    return cells.dtype == pl.String and mostly(
        pl.Series([parsing.format_of(cell, "mdy") is not None for cell in cells], dtype=pl.Boolean)
    )


def are_times_of_day(cells: pl.Series) -> bool:
    """Whether the cells are mostly times without a date, such as 14:05."""
    return cells.dtype == pl.Time or (
        cells.dtype == pl.String and mostly(cells.drop_nulls().str.contains(_TIME_OF_DAY))
    )


def compact_format(sample: pl.Series) -> str | None:
    """The format of compact dates such as 20240301, or None if the numbers are not such.

    As epochs they would lie in the 1970s or after 2030.
    """
    sizes = numbers(sample)
    whole = sizes.filter(sizes.is_between(1, 1e15) & (sizes == sizes.floor())).cast(pl.Int64)
    digits = whole.sort().cast(pl.String)
    if digits.is_empty() or not (format := _COMPACT.get(len(digits[len(digits) // 2]))):
        return None
    if sample.name == "hour" and len(digits[0]) == 8 and parsing.fits(digits, _HOURS).all():
        return _HOURS
    modern = digits.str.contains("^(19|20)")
    return format if mostly(modern) and mostly(parsing.fits(digits, format) & modern) else None


def _may_hold_compact_dates(cells: pl.Series) -> bool:
    """Whether any number begins like a year, and has the length of a date such as 2024030112."""
    sizes = numbers(cells)
    return any(sizes.is_between(19 * 10 ** (n - 2), 21 * 10 ** (n - 2)).any() for n in _COMPACT)


def _refuse_compact_dates(columns: Sequence[TimeColumn]) -> None:
    """Refuses numbers that could all be compact dates, such as 240301, as well as a counter.

    It reads on, through all files, only while every number is such a date.
    """
    sample, seen = columns[0].sample(), set[float]()
    formats = _fitting_formats(sample.head(100), (*_COMPACT_DAYS, *_COMPACT_TIMES))
    if not formats or compact_format(sample):
        return
    for batch in (batch.unique() for column in columns for batch in column.batches()):
        if not (formats := _fitting_formats(batch, formats)):
            return
        seen.update(numbers(batch).sort().gather_every(len(batch) // 100 + 1))
    new_year = "%m%d" in formats and seen and min(seen) < 200 and max(seen) > 1200
    if new_year or (len(seen) >= _ENOUGH and max(seen) - min(seen) > 100):
        unit = parsing.Magnitudes.of([sample]).unit or "counter"
        raise ChoiceError(
            f"{columns[0]}: every number, such as {sample[0]}, spells a date. Say how, or that "
            "they are no dates:",
            _settings(*(f"time_format={format}" for format in formats), f"time_unit={unit}"),
        )


def _fitting_formats(cells: pl.Series, formats: Sequence[str]) -> list[str]:
    """The compact formats in which all the cells are dates that lie close together."""
    sizes = numbers(cells)
    if sizes.has_nulls() or not (sizes.is_between(1, 1e15) & (sizes == sizes.floor())).all():
        return []
    digits = sizes.cast(pl.Int64)
    lengths = set(digits.cast(pl.String).str.len_bytes().unique())
    return [
        format
        for format in formats
        if lengths <= {parsing.digits_in(format) - 1, parsing.digits_in(format)}
        and _are_close_dates(digits, format)
    ]


def _are_close_dates(digits: pl.Series, format: str) -> bool:
    """Whether all the numbers are dates in the format, within 40 years of one another.

    A counter's last two digits would fit as years, but run through a century.
    """
    ticks = DateText(format, None, parsing.MICRO, "UTC").ticks(digits, parsing.MICRO)
    return not ticks.has_nulls() and bool((ticks.max() - ticks < _LONGEST_S * parsing.MICRO).all())


def _day_order(columns: Sequence[TimeColumn]) -> DayOrder | None:
    """The order of day, month and year in dates such as 01/02/03; None if no date needs one.

    It reads on, through all files, until the dates leave one order, and refuses them otherwise.
    """
    samples = [_orders_that_fit(_outside_given_format(column)) for column in columns]
    ambiguous = [column for column, fits in zip(columns, samples, strict=True) if fits.height]
    if not ambiguous:
        return None
    fits = pl.concat(samples)
    batches = (batch for column in ambiguous for batch in column.batches())
    while len(orders := [order for order in DAY_ORDERS if fits[order].all()]) > 1:
        if (batch := next(batches, None)) is None:
            raise _order_error(ambiguous[0], fits["date"][0], orders)
        fits = pl.concat([fits, _orders_that_fit(batch)])
    if not orders:
        not_mdy, not_dmy = (fits["date"].filter(~fits[order])[0] for order in ("mdy", "dmy"))
        raise InputError(
            f"{ambiguous[0]}: {not_mdy!r} cannot have the month first, and {not_dmy!r} cannot "
            "have the day first. Spell all dates one way, and name it in data.time_format."
        )
    return orders[0]


def _outside_given_format(column: TimeColumn) -> pl.Series:
    """The first times that are text which `data.time_format` does not read."""
    sample, format = column.sample(), column.options.time_format
    if sample.dtype != pl.String:
        return pl.Series(dtype=pl.String)
    return sample.filter(~parsing.fits(sample, format)) if format else sample


def _orders_that_fit(text: pl.Series) -> pl.DataFrame:
    """Each `date` like 01/02/03, with a column for each order that says whether it fits.

    Of the dates that fit the same orders, only the first is kept.
    """
    dates = text.filter(text.str.contains(_AMBIGUOUS_DATE)).unique(maintain_order=True)
    if dates.is_empty():
        return pl.DataFrame(schema=[("date", pl.String), *((o, pl.Boolean) for o in DAY_ORDERS)])
    fits = [parsing.parse_any_format(dates, o).is_not_null().alias(o) for o in DAY_ORDERS]
    real = pl.DataFrame([dates.alias("date"), *fits]).filter(pl.any_horizontal(DAY_ORDERS))
    return real.unique(DAY_ORDERS, keep="first", maintain_order=True)


def _order_error(column: TimeColumn, date: str, orders: Sequence[DayOrder]) -> InputError:
    """The error that asks the user to choose among the orders that fit every date."""
    date = " ".join(date.split())
    ways = " or ".join(_ORDER_NAMES[order] for order in orders)
    return ChoiceError(
        f"{column}: every date, such as {date!r}, can be read {ways}. Say which:",
        _settings(*(f"time_format={parsing.format_of(date, order)}" for order in orders)),
    )


def _settings(*settings: str) -> list[list[str]]:
    """A choice for each of these settings of the `data` config."""
    return [["--set", f"data.{setting}"] for setting in settings]


def _shown(sample: pl.Series, index: int = 0) -> str:
    """One cell, quoted and cut short for a message."""
    return repr(str(sample[index])[:80])


def _settle_counters(
    columns: Sequence[TimeColumn],
    guesses: Sequence[TimeFormat | parsing.Magnitudes | None],
    options: DataOptions,
) -> list[TimeFormat | None]:
    """The formats, with a counter for each `Magnitudes`. Refuses counters beside dates."""
    counters = {
        i: guess for i, guess in enumerate(guesses) if isinstance(guess, parsing.Magnitudes)
    }
    dated = [i for i, guess in enumerate(guesses) if guess and i not in counters]
    if counters and dated:
        raise InputError(
            f"{columns[min(counters)]} holds small numbers, but {columns[dated[0]]} holds dates. "
            "Give all files the same kind of time, or set data.time_unit."
        )
    if counters and not options.time_unit and all(s.like_sheet_days for s in counters.values()):
        raise ChoiceError(
            f"{columns[min(counters)]}: numbers such as {counters[min(counters)].least:g} may be "
            "a spreadsheet's dates or a counter. Say which:",
            _settings("time_unit=excel", "time_unit=counter"),
        )
    return [guess.counter if isinstance(guess, parsing.Magnitudes) else guess for guess in guesses]


def _refuse_local_beside_instants(
    columns: Sequence[TimeColumn], formats: Sequence[TimeFormat | None]
) -> None:
    """Refuses times of day in no zone if another file has exact instants.

    Taken for UTC, local times would move by hours against the other file's.
    """
    pairs = [(c, form) for c, form in zip(columns, formats, strict=True) if form]
    instants = [column for column, form in pairs if _is_instant(form)]
    for column, form in pairs if instants else ():
        if _is_instant(form):
            continue
        days = form.per_second * _DAY_S
        if any((form.ticks(b, form.per_second) % days != 0).any() for b in column.batches()):
            raise ChoiceError(
                f"{column} has times of day in no zone, but {instants[0]} has exact instants, so "
                f"their order is in doubt. Say which zone the first is in, {parsing.ZONE_EXAMPLE}",
                parsing.ZONE_CHOICES,
            )


def _is_instant(form: TimeFormat) -> bool:
    """Whether the format's times are the same moments in any `data.time_zone`."""
    match form:
        case DateText(format):
            return parsing.names_zone(format)
        case parsing.Datetimes(zoned=zoned):
            return zoned
    return isinstance(form, parsing.Epochs)


def _refuse_new_year(columns: Sequence[TimeColumn], formats: Sequence[TimeFormat | None]) -> None:
    """Refuses dates without a year that seem to run across New Year.

    They are all put in one year, which is right only if their longest pause is at New Year.
    """
    days: set[int] = set()
    for column, form in zip(columns, formats, strict=True):
        if not (isinstance(form, DateText) and parsing.lacks_year(form.format)):
            continue
        if re.search("%-?[mbBj]", form.format):
            yearless = column
            for batch in column.batches():
                ticks = form._replace(zone="UTC").ticks(batch.unique(), form.per_second)
                days.update((ticks // (form.per_second * _DAY_S)).drop_nulls().unique())
    pauses = [later - earlier for earlier, later in pairwise(sorted(days))]
    if pauses and 366 - sum(pauses) <= max(pauses):
        raise InputError(
            f"{yearless}: the dates have no year and seem to run across New Year, so January would "
            "come before December. Add the year to each date, and %Y to data.time_format."
        )


def _unit(form: TimeFormat | None) -> TimeUnit | None:
    """The `data.time_unit` that stands for a format of numbers; None for dates."""
    match form:
        case parsing.Epochs(unit):
            return unit
        case parsing.StepCounter():
            return "counter"
    return "excel" if isinstance(form, parsing.SheetDays) else None


def _note(form: TimeFormat) -> str:
    """The sentence that tells the user how times in this format were read."""
    match form:
        case parsing.Epochs(unit):
            return f"Times are {UNIT_NAMES[unit]} since 1970."
        case parsing.StepCounter():
            return "Times are a counter: they order events, but are not dates."
        case DateText(format, zone=zone):
            year = f" in the year {parsing.ASSUMED_YEAR}" if parsing.lacks_year(format) else ""
            return f"Times are spelt {format}{year}{'' if 'z' in format else f', in {zone}'}."
        case parsing.Datetimes(zone=zone):
            return f"Times are dates; those without a zone are in {zone}."
    return "Times are a spreadsheet's day numbers."
