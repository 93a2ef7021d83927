"""The formats of times. Each turns cells into ticks: whole fractions of a second since 1970."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from splitaudit.errors import ConfigError
from splitaudit.reading.cells import (
    BadCellError,
    ids,
    null_where,
    numbers,
    plain_numbers,
    refuse_rounded,
)
from splitaudit.reading.options import TimeUnit

CALENDAR = (-62_135_596_800, 253_402_300_800)  # The years 1 to 9999, in seconds.
MICRO = 10**6
NANO = 10**9
FARTHEST = 2**62 - 1  # So that the span between any two times fits too.

DayOrder = Literal["dmy", "mdy", "ymd"]
DAY_ORDERS: tuple[DayOrder, ...] = ("dmy", "mdy", "ymd")

_WEEKDAY = r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_FIELD = rf"\d{{1,4}}|{_MONTH}"
_GAP = r"[-/.]|[.,]? "
_CLOCK = (
    r"(?:(?P<before>T|,? |_)(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?)?|\d{4}|\d{6}(?:\.\d+)?)"
    r"(?P<half> ?[ap]m)?)?"
)
_ZONE = r"(?P<zone> ?(?:Z|UTC|GMT)?(?:[+-]\d\d(?::?\d\d)?)?(?: UTC)?)"
_DATE = re.compile(
    rf"{_WEEKDAY}(?:(?P<compact>\d{{8}})|(?P<a>{_FIELD})(?P<ab>{_GAP})(?P<b>{_FIELD})"
    rf"(?P<bc>{_GAP})(?P<c>\d{{1,4}})){_CLOCK}{_ZONE}",
    re.IGNORECASE | re.ASCII,
)
_CTIME = re.compile(
    rf"{_WEEKDAY}{_MONTH} +\d\d? \d\d:\d\d:\d\d(?P<zone> [+-]\d{{4}}| UTC| GMT)? \d{{4}}",
    re.IGNORECASE | re.ASCII,
)
ASSUMED_YEAR = 2000  # A leap year, so that 29 February can be read.
_MOST_SHAPES = 200
_YEAR_1000 = -30_610_224_000 * MICRO
_PAST_MICROSECONDS = r":\d\d[.,]\d{6}(\d{1,3})"
ZONE_EXAMPLE = "by a name such as America/New_York. If it is UTC:"
ZONE_CHOICES = [["--set", "data.time_zone=UTC"]]
_ZONED = r"(?i):\d\d[\d:.,]*\s*([ap]m\s*)?(z\b|utc|gmt|[+-]\d\d)"
_PAST_MIDNIGHT = r"[1-9]\d?:\d\d|:0?[1-9]"
_DIGITS = {"%Y": 4, "%j": 3, **dict.fromkeys(["%y", "%m", "%d", "%H", "%M", "%S"], 2)}
PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 1000, "us": MICRO, "ns": NANO}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_PLAUSIBLE = (10**8, 10**10)  # Seconds: 1973 to 2286.
_RECENT = (631_152_000, 4_102_444_800)  # 1990 to 2100.
_SHEET_DAYS = (32_874, 54_789)  # 1990 to 2050, as spreadsheets count days.
_SHEET_1970 = 25_569


class Datetimes(NamedTuple):
    """A column of dates or datetimes. If `zoned`, its type names a zone and `zone` is not used."""

    per_second: int
    zone: str
    zoned: bool = False

    @classmethod
    def of(cls, dtype: pl.DataType, zone: str) -> "Datetimes":
        unit: TimeUnit = getattr(dtype, "time_unit", "ms")
        return cls(PER_SECOND[unit], zone, bool(getattr(dtype, "time_zone", None)))

    def ticks(self, cells: pl.Series, per_second: int) -> pl.Series:
        """The cells as ticks, `per_second` to a second; null outside the years 1 to 9999."""
        moments = cells.cast(pl.Datetime("ms")) if cells.dtype == pl.Date else cells
        ticks = _in_calendar(_since_1970(moments, self.zone), self.per_second)
        return _rescaled(ticks, self.per_second, per_second)


class DateText(NamedTuple):
    """Dates written in a strftime `format`, in `zone` unless they name their own.

    Rows in another format are read too, where `order` leaves no doubt. If the `zone` is only
    assumed, times of day in no zone may not stand beside zoned ones.
    """

    format: str
    order: DayOrder | None
    per_second: int
    zone: str
    zone_assumed: bool = False

    def ticks(self, cells: pl.Series, per_second: int) -> pl.Series:
        """The cells as ticks, `per_second` to a second; null where they are no date."""
        text = _as_text(cells, self.format)
        ticks = _parsed(text, self.format, self.zone)
        unusual = digits_in(self.format) or re.match("%Y.?%d", self.format)
        if ticks.null_count() > text.null_count() and not unusual:
            others = ticks.is_null() & text.is_not_null()
            left = others.arg_true()
            ticks = ticks.scatter(left, parse_any_format(text[left], self.order, self.zone))
            if self.zone_assumed:
                self._refuse_mixed_zones(text, others & ticks.is_not_null())
        ticks, rest = _rescaled(_in_calendar(ticks, MICRO), MICRO, per_second), nanoseconds(text)
        if rest is not None and per_second < NANO:
            raise _too_fine_error(rest > 0)
        return ticks if rest is None else ticks + rest

    def _refuse_mixed_zones(self, text: pl.Series, others: pl.Series) -> None:
        """Refuses times of day of which only some name a zone.

        `others` marks the times that are not in `format`. Days and midnights fit any zone.
        """
        zoned = others & text.str.contains(_ZONED)
        local = others & ~zoned & text.str.contains(_PAST_MIDNIGHT)
        if names_zone(self.format):
            odd = local
        elif local.any() or re.search("%-?[HITR]", self.format):
            odd = zoned
        else:
            return
        if odd.any():
            raise BadCellError(
                odd,
                "is among times of which only some name a zone, so their order is in doubt. Say "
                f"which zone the rest are in, {ZONE_EXAMPLE}",
                ZONE_CHOICES,
            )


def format_of(text: str, order: DayOrder | None) -> str | None:
    """The strftime format of one date; None if it is no date, or not one in this `order`."""
    if found := _CTIME.fullmatch(text):
        return f"{_weekday_format(found)}%B %d %H:%M:%S{_zone_format(found['zone'] or '')} %Y"
    found = _DATE.fullmatch(text)
    if not found or not (date := "%Y%m%d" if found["compact"] else _date_format(found, order)):
        return None
    date, zone = _weekday_format(found) + date, found["zone"]
    if not found["clock"]:
        return None if re.search(r"\d", zone) else date + zone
    return date + found["before"] + _clock_format(found) + _zone_format(zone)


def order_of(format: str) -> DayOrder | None:
    """The order of day and month that a format settles."""
    fields = "".join(re.findall(r"%-?([demy])", format)).replace("e", "d")
    if "%Y" in format[:2]:
        return None
    return next((order for order in DAY_ORDERS if fields in (order, order.removesuffix("y"))), None)


def parse_any_format(text: pl.Series, order: DayOrder | None, zone: str = "UTC") -> pl.Series:
    """Dates, each in whatever format it has, as microseconds since 1970; null for other text."""
    text = text.str.replace_all(r"\s+", " ").str.replace(r"(:\d\d),(\d)", "$1.$2")
    shapes = text.str.replace_all("[0-9]", "0")
    likely = shapes.filter(
        shapes.str.contains("^([A-Za-z]+[-/., ]+){0,2}0[-/.,:+ 0A-Za-z_]{5,40}$")
    )
    formats: dict[str | None, list[str]] = {}
    for shape in likely.unique(maintain_order=True).head(_MOST_SHAPES):
        formats.setdefault(format_of(shape, order), []).append(shape)
    ticks = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for format, alike in formats.items():
        if format:
            rows = shapes.is_in(alike).arg_true()
            ticks = ticks.scatter(rows, _parsed(text[rows], format, zone))
    return ticks


def fits(cells: pl.Series, format: str) -> pl.Series:
    """Whether each cell is a date in the format."""
    return _parsed(_as_text(cells, format), format, "UTC").is_not_null()


def nanoseconds(text: pl.Series) -> pl.Series | None:
    """The nanoseconds past the microsecond of each time, or None if no time has any."""
    if not (text.str.len_bytes() > 21).any() or not text.str.contains(r"[.,]\d{7}").any():
        return None
    rest = text.str.extract(_PAST_MICROSECONDS).str.pad_end(3, "0").cast(pl.Int64, strict=False)
    return rest.fill_null(0) if (rest > 0).any() else None


def digits_in(format: str) -> int:
    """The length of a date that is all digits, such as %Y%m%d; otherwise 0."""
    codes = re.findall("%.|.", format)
    return sum(_DIGITS[code] for code in codes) if set(codes) <= set(_DIGITS) else 0


def lacks_year(format: str) -> bool:
    """Whether the format has no code for the year."""
    return not re.search("%-?[YyGsFDcx+]", format)


def names_zone(format: str) -> bool:
    """Whether the format's times are instants: with an offset, in UTC, or seconds since 1970."""
    return bool(re.search(r"%[#:]*z|%[s+]|(?<!%)(?i:z|utc|gmt)", format))


def _rescaled(ticks: pl.Series, per_second: int, finer: int) -> pl.Series:
    """Ticks in a `finer` unit.

    Nanoseconds cannot hold a placeholder such as the year 9999, which moves to 2116.
    """
    if finer == per_second:
        return ticks
    factor = finer // per_second
    return ticks.clip(-(FARTHEST // factor), FARTHEST // factor) * factor


def _too_fine_error(rows: pl.Series) -> BadCellError:
    """The error for `rows` whose times have more decimals than the clock's ticks can hold."""
    return BadCellError(
        rows,
        "has finer digits than the first rows had, and they would be lost. "
        "Round all times to microseconds, or put such a row first.",
    )


def _date_format(found: re.Match[str], order: DayOrder | None) -> str | None:
    """The strftime codes for the day, month and year that `_DATE` matched, if they fit `order`."""
    a, b, c = found["a"], found["b"], found["c"]
    year = {2: "%y", 4: "%Y"}.get(len(c))
    if a.isdigit() and b.isdigit() and found["ab"] + found["bc"] == "  ":
        return None  # A list of numbers.
    if a.isdigit() and len(a) == 4:
        fields = ("%Y", "%m" if b.isdigit() else "%B", "%d")
    elif year and not (a.isdigit() and b.isdigit()):
        fields = ("%d", "%B", year) if a.isdigit() else ("%B", "%d", year)
    elif year and order in ("dmy", "mdy") and len(a) < 3 and len(b) < 3:
        fields = (f"%{order[0]}", f"%{order[1]}", year)
    elif order == "ymd" and len(a) == len(c) == 2:
        fields = ("%y", "%m", "%d")
    else:
        return None
    return fields[0] + found["ab"] + fields[1] + found["bc"] + fields[2]


def _weekday_format(found: re.Match[str]) -> str:
    return re.sub("[A-Za-z]+", "%A", found["weekday"] or "")


def _clock_format(found: re.Match[str]) -> str:
    clock, half = found["clock"], found["half"] or ""
    fields = ["%I" if half else "%H", "%M", "%S%.f"]
    if ":" in clock:
        return ":".join(fields[: clock.count(":") + 1]) + re.sub(r"\w+", "%p", half)
    return "".join(fields[: (len(clock) + 1) // 2]) + re.sub(r"\w+", "%p", half)


def _zone_format(zone: str) -> str:
    return "%#z" if zone == "Z" else re.sub(r"[+-][\d:]+", "%#z", zone)


def _as_text(cells: pl.Series, format: str) -> pl.Series:
    """The cells as text, with the leading zero that a compact date lost as a number."""
    if width := digits_in(format):
        text = ids(cells, ()).cast(pl.String)
        return text.zip_with(text.str.len_bytes() != width - 1, text.str.zfill(width))
    return cells.cast(pl.String)


def _parsed(text: pl.Series, format: str, zone: str) -> pl.Series:
    """Text in exactly this format as microseconds since 1970; null where it does not fit."""
    cells, whole = text, format.replace("%S.%f", "%S%.f")  # Python's way to write fractions.
    if lacks_year(whole):
        cells, whole = f"{ASSUMED_YEAR} " + cells, f"%Y {whole}"
    if re.search("%-?[HI]", whole) and not re.search("%-?M", whole):
        cells, whole = cells + " 00", f"{whole} %M"
    try:
        moments = cells.str.to_datetime(whole, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise ConfigError(
            f"data.time_format {format!r} cannot be used. Write it as in %d/%m/%Y %H:%M:%S."
        ) from error
    ticks = _since_1970(moments, "UTC" if names_zone(format) else zone)
    if (early := ticks < _YEAR_1000).any():  # %Y would take the 24 of 1/3/24 for the year 24.
        return null_where(ticks, early & ~text.str.contains(r"(^|\D)0\d{3}"))
    return ticks


def _since_1970(moments: pl.Series, zone: str) -> pl.Series:
    """Datetimes as ticks of their own unit, taking those without a zone to be in `zone`.

    An hour that the clocks repeat counts as its first passing; one that they skip moves on.
    """
    if zone == "UTC" or getattr(moments.dtype, "time_zone", None):
        return moments.to_physical()
    local = moments.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    if local.null_count() > moments.null_count():
        later = moments.dt.offset_by("1h")
        local = local.fill_null(
            later.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        )
    return local.to_physical()


def _in_calendar(ticks: pl.Series, per_second: int) -> pl.Series:
    """The ticks, with null for a time before the year 1 or after 9999."""
    if per_second == NANO:
        return ticks
    first, end = (seconds * per_second for seconds in CALENDAR)
    return null_where(ticks, ~ticks.is_between(first, end, closed="left"))


class Epochs(NamedTuple):
    """Numbers of seconds, or of a finer `unit`, since 1970."""

    unit: TimeUnit
    per_second: int

    @classmethod
    def of(cls, unit: TimeUnit, sample: pl.Series) -> "Epochs":
        """Epochs with ticks fine enough for fractions in later rows, unless they are integers."""
        own = PER_SECOND[unit]
        if sample.dtype.is_integer():
            return cls(unit, own)
        exact = _billionths(sample)
        finer_than_micro = _has_fraction(exact, max(MICRO // own, 1)).any()
        fractional = _has_fraction(exact, 1).any() and (numbers(sample).abs() / own < 4e9).all()
        return cls(unit, NANO if finer_than_micro or fractional else max(own, MICRO))

    def ticks(self, cells: pl.Series, per_second: int) -> pl.Series:
        """The cells as ticks; null for a time outside the calendar, or plainly in another unit."""
        own = PER_SECOND[self.unit]
        ticks = _multiplied(cells, per_second // own)
        if ticks.is_between(_RECENT[0] * per_second, _RECENT[1] * per_second).all():
            return ticks
        sizes = numbers(cells)
        absurd = ~(sizes / own).is_between(*CALENDAR, closed="left") | (sizes.abs() >= 2.0**63)
        for other in set(PER_SECOND.values()) - {own}:
            absurd |= (sizes / other).is_between(*_RECENT)
        return null_where(ticks, absurd)


class StepCounter(NamedTuple):
    """A counter, which orders events but measures nothing. A step has `per_second` ticks."""

    per_second: int

    def ticks(self, cells: pl.Series, per_second: int) -> pl.Series:
        ticks = _multiplied(cells, per_second)
        return null_where(ticks, ticks.abs() > FARTHEST - per_second)


class SheetDays(NamedTuple):
    """Days since the end of 1899, which spreadsheets keep to the millisecond."""

    zone: str
    per_second: int = 1000

    def ticks(self, cells: pl.Series, per_second: int) -> pl.Series:
        seconds = (numbers(cells) - _SHEET_1970) * 86_400
        seconds = null_where(seconds, ~seconds.is_between(*CALENDAR, closed="left"))
        local = (seconds * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        return Datetimes(1000, self.zone).ticks(local, per_second)


TimeFormat = Datetimes | DateText | Epochs | StepCounter | SheetDays


class Magnitudes(NamedTuple):
    """How large the numbers of a column are. `unit` is that of most; None if they fit none."""

    unit: TimeUnit | None
    least: float
    greatest: float
    fractional: bool

    @classmethod
    def of(cls, batches: Iterable[pl.Series]) -> "Magnitudes":
        counts: Counter[TimeUnit | None] = Counter()
        ends: list[float] = []
        fractional = False
        for batch in batches:
            sizes = numbers(batch).drop_nulls()
            ends += sizes.top_k(1).to_list() + sizes.bottom_k(1).to_list()
            fractional |= (sizes != sizes.floor()).any()
            counts.update(_count_by_unit(sizes.filter(sizes > 0)))  # 0 and -1 mean unknown.
        unit = max(counts, key=counts.__getitem__) if counts.total() else "counter"
        return cls(unit, min(ends, default=0), max(ends, default=0), fractional)

    @property
    def like_sheet_days(self) -> bool:
        """Whether all the numbers could be a spreadsheet's days from 1990 to 2050."""
        return _SHEET_DAYS[0] <= self.least <= self.greatest <= _SHEET_DAYS[1]

    @property
    def counter(self) -> StepCounter:
        """A counter for these numbers, with the finest ticks that fit if they have fractions."""
        room = FARTHEST / max(abs(self.least), abs(self.greatest), 1)
        fitting = [scale for scale in PER_SECOND.values() if scale < room and self.fractional]
        return StepCounter(max(fitting, default=1))


def are_all_in(cells: pl.Series, form: Epochs | StepCounter) -> bool:
    """Whether every cell is a number of the format's size, with no digits that it would lose."""
    sizes = numbers(cells)
    if isinstance(form, StepCounter):
        return _count_by_unit(sizes)["counter"] == len(cells)
    has_decimals = cells.dtype != pl.Int64 and cells.cast(pl.String).str.contains(r"\D").any()
    is_finer = has_decimals and Epochs.of(form.unit, cells).per_second > form.per_second
    return _count_by_unit(sizes)[form.unit] == len(cells) and not is_finer


def are_recent(sizes: pl.Series) -> pl.Series:
    """Whether each number is a time from 1990 to 2100 in some unit."""
    tests = [(pl.first() / scale).is_between(*_RECENT) for scale in PER_SECOND.values()]
    return sizes.to_frame().select(pl.any_horizontal(tests).fill_null(False)).to_series()


def _count_by_unit(sizes: pl.Series) -> dict[TimeUnit | None, int]:
    """How many of the numbers are plausible times in each unit; under None, in no unit."""
    counts: dict[TimeUnit | None, int] = {
        unit: int((sizes / scale).is_between(*_PLAUSIBLE, closed="left").sum())
        for unit, scale in PER_SECOND.items()
    }
    counts["counter"] = int((sizes < _PLAUSIBLE[0]).sum())
    return {**counts, None: len(sizes) - sum(counts.values())}


def _multiplied(cells: pl.Series, factor: int) -> pl.Series:
    """Numbers times a power of ten, as Int64."""
    if cells.dtype.is_float():
        cells = cells.cast(pl.Float64)
        if (cells == cells.floor()).all() and (cells.abs() < 2**62).all():
            cells = cells.cast(pl.Int64)
        elif (quick := _from_short_floats(cells, min(factor, MICRO))) is not None:
            return _rescaled(quick, min(factor, MICRO), factor)
    if cells.dtype == pl.Int64:
        return _rescaled(cells, 1, factor)
    exact = _billionths(cells)
    if factor < NANO and (lost := _has_fraction(exact, factor)).any():
        raise _too_fine_error(lost)
    return (exact // _int128(NANO // factor)).clip(-FARTHEST, FARTHEST).cast(pl.Int64)


def _from_short_floats(floats: pl.Series, factor: int) -> pl.Series | None:
    """The floats times `factor`, or None unless all have few enough decimals to be exact.

    This spares the detour through text.
    """
    given = floats.fill_null(0).to_numpy()
    if not (np.abs(given) < 2**52 / factor).all():
        return None
    # NumPy divides exactly, where Polars may multiply by the inverse.
    if not (np.rint(given * factor) / factor == given).all():
        return None
    return (floats * factor).round().cast(pl.Int64)


def _billionths(cells: pl.Series) -> pl.Series:
    """Numbers times 10^9 as Int128, exactly as they are written; null where they are none."""
    if cells.dtype == pl.String:
        if cells.str.contains("E+", literal=True).any():
            refuse_rounded(cells)
        cells = plain_numbers(cells)
    elif cells.dtype.is_float():
        cells = cells.cast(pl.Float64).cast(pl.String)  # The shortest decimal that is this float.
    if cells.dtype == pl.String and cells.str.contains_any(["e", "E", "+"]).any():
        cells = _written_out(cells)
    return cells.cast(pl.Decimal(38, 9), strict=False).to_physical()


def _written_out(numbers: pl.Series) -> pl.Series:
    """The text without exponents and plus signs, which Polars 1.35 does not read as decimals."""
    text = numbers.str.replace(r"^\+([\d.])", "$1")
    parts = text.str.extract_groups(r"^(-?)(\d+)\.?(\d*)[eE]([+-]?\d{1,9})$").struct.unnest()
    sign, whole, fraction, exponent = parts
    digits = "0" * 40 + whole + fraction + "0" * 40
    point = 40 + whole.str.len_bytes() + exponent.cast(pl.Int64).clip(-40, 40)
    whole = "0" + digits.str.head(point).str.strip_chars_start("0")
    moved = sign + whole + "." + digits.str.slice(point)
    return moved.fill_null(text).alias(numbers.name)


def _has_fraction(billionths: pl.Series, factor: int) -> pl.Series:
    """Whether each number, times `factor`, still has a fraction."""
    return billionths % _int128(NANO // factor) != _int128(0)


def _int128(number: int) -> pl.Series:
    """The number as a series of one Int128, for arithmetic with `_billionths`."""
    return pl.Series([number], dtype=pl.Int128)
