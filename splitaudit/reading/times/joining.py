"""One time from several columns: a date and a time of day, or a year, a month, a day and so on."""

import re
from collections.abc import Sequence

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.cells import tidied
from splitaudit.reading.options import MISSING, PLUS

# How a workbook pads a time of day, and a date, into a whole time.
NO_DAY, MIDNIGHT = "1899-12-3[01] ", r"[ T]00:00(:00(\.0+)?)?$"

_UNITS = {
    "year": "year|yr|yyyy",
    "month": "month|mon|mo",
    "day": "day|date|dd|dom",
    "hour": "hour|hr|hh|time",
    "minute": "minute|min",
    "second": "second|sec|ss",
}
# What may stand before the unit in the name of an event's own time, unlike `release` or `birth`.
_OF_THE_EVENT = "(event|ts|timestamp|time|date|dt|log|partition|part|p|utc|created)?"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def calendar_columns(columns: Sequence[str], *, of_the_event: bool = True) -> list[str]:
    """The columns named for a year, a month, a day and any finer units, with one prefix.

    Without `of_the_event`, the prefix may be any, as in `order_year`.
    """
    found: dict[str, dict[str, str]] = {}
    for column in columns:
        prefix, unit = _prefix_and_unit(column)
        if unit and (re.fullmatch(_OF_THE_EVENT, prefix) or not of_the_event):
            found.setdefault(prefix, {}).setdefault(unit, column)
    for own in found.values():
        known = next((number for number, unit in enumerate(_UNITS) if unit not in own), len(own))
        if known >= 3:
            return [own[unit] for unit in _UNITS if unit in own][:known]
    return []


def units_of(columns: Sequence[str]) -> list[str]:
    """The unit of each column: the one in its name, or else the largest that is left.

    Where there is no year, the day is a whole date, and the hour may be a whole time of day.

    >>> units_of(["day", "month", "year"]), units_of(["dt", "hour", "minute"])
    (['day', 'month', 'year'], ['day', 'hour', 'minute'])
    """
    named = [_prefix_and_unit(column)[1] for column in columns]
    if len(named) == 2 and "month" not in named and named != ["year", "day"]:
        return ["hour", "day"] if named == ["hour", "day"] else ["day", "hour"]
    dated = "year" not in named and "hour" in named[:2]
    wanted = [*_UNITS][2 * dated :][: len(columns)]
    free = (unit for unit in wanted if unit not in named)
    units = [unit or next(free, "") for unit in named]
    if sorted(units) != sorted(wanted):
        raise InputError(
            f"data.time names {PLUS.join(columns)}, which do not add up to a time. Name a year, a "
            "month and a day, or a date, and after them any hour, minute and second."
        )
    return units


def joined_time(columns: Sequence[pl.Series], format: str | None = None) -> pl.Series:
    """The times as text, such as 2024-03-01 14:05:09. It is null where any column is."""
    parts = dict(zip(units_of([cells.name for cells in columns]), columns, strict=True))
    text = {unit: _spelt(unit, cells, "year" in parts) for unit, cells in parts.items()}
    if "hour" in text and (clock := re.search(r" (%H%M(%S)?)$", format or "")):
        text["hour"] = text["hour"].str.zfill(len(clock[1]))  # As a number, 01:23 is 123.
    time = [pl.col("day") if "day" in text else pl.lit("01")]
    if "year" in text:
        # A day may be a whole date, as in year=2024/month=03/day=2024-03-01.
        own = pl.concat_str("year", "month", *time, separator="-")
        time = [pl.when(time[0].str.len_bytes() >= 8).then(time[0]).otherwise(own)]
    for unit, mark in (("hour", " "), ("minute", ":"), ("second", ":")):
        time += [pl.lit(mark), pl.col(unit)] if unit in text else []
    return pl.DataFrame(text).select(pl.concat_str(time)).to_series()


def _spelt(unit: str, cells: pl.Series, has_year: bool) -> pl.Series:
    """The cells as they stand in an ISO date: two digits, or four for a year."""
    if cells.dtype == pl.Time:
        return cells.dt.to_string("%T%.f")
    cells = cells.dt.date() if cells.dtype == pl.Datetime else cells
    cells = cells if cells.dtype.is_integer() else cells.cast(pl.String)
    seen = cells.unique().drop_nulls()  # Few, however many the rows.
    text = tidied(seen.cast(pl.String), MISSING)
    text = text.str.replace(f"^{NO_DAY}", "").str.replace(MIDNIGHT, "")
    if has_year or unit != "day":
        text = text.str.replace(r"^(\d+)\.0+$", "$1").str.replace(r"^(\d)(\.\d+)?$", "0${1}${2}")
    if unit == "year" and _prefix_and_unit(cells.name)[1]:  # The centuries are strptime's.
        text = text.str.replace(r"^(69|[7-9]\d)$", "19${1}").str.replace(r"^(\d\d)$", "20${1}")
    if unit == "month":
        for number, month in enumerate(_MONTHS, 1):
            text = text.str.replace(rf"(?i)^{month}[a-z]*\.?$", f"{number:02}")
    return cells.replace_strict(seen, text, default=None, return_dtype=pl.String)


def _prefix_and_unit(column: str) -> tuple[str, str | None]:
    """What a name has before its unit of time, and that unit: `event_day` has event and day."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column).lower().strip()
    spaced = re.sub(r"(?<=day) ?of ?month$|(?<=hour|time) ?of ?day$", "", spaced)
    prefix, _, last = spaced.rpartition(" ")
    unit = next((unit for unit, words in _UNITS.items() if re.fullmatch(words, last)), None)
    return prefix, None if re.search(r"\b(year|month|of)\b", prefix) else unit
