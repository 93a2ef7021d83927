"""Dates written as digits alone, such as 31012024, which would pass for a counter or an epoch."""

from collections.abc import Sequence

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading import dates
from splitaudit.reading.cells import numbers
from splitaudit.reading.epochs import Sizes
from splitaudit.reading.ticks import MICRO
from splitaudit.reading.time_column import TimeColumn, compact_format

_DAYS = ("%m%d", "%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y")
_HOURS = ("%y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y%H%M%S", "%m%d%Y%H%M%S")
_ENOUGH = 10  # So many different numbers do not all spell dates by chance.
_LONGEST_S = 40 * 365 * 86_400


def refuse_disguised_dates(columns: Sequence[TimeColumn]) -> None:
    """Reads on, through all files, only while every number spells a date."""
    sample, seen = columns[0].sample(), set[float]()
    formats = _spelt_by(sample.head(100), (*_DAYS, *_HOURS))
    if not formats or compact_format(sample):
        return
    for batch in (batch.unique() for column in columns for batch in column.batches()):
        if not (formats := _spelt_by(batch, formats)):
            return
        seen.update(numbers(batch).sort().gather_every(len(batch) // 100 + 1))
    new_year = "%m%d" in formats and seen and min(seen) < 200 and max(seen) > 1200
    if new_year or (len(seen) >= _ENOUGH and max(seen) - min(seen) > 100):
        flags = " or ".join(f"--set data.time_format={format}" for format in formats)
        raise InputError(
            f"{columns[0]}: every number, such as {sample[0]}, spells a date. If they are dates, "
            f"say how with {flags}; if not, use "
            f"--set data.time_unit={Sizes.of([sample]).unit or 'counter'}."
        )


def _spelt_by(cells: pl.Series, formats: Sequence[str]) -> list[str]:
    sizes = numbers(cells)
    if sizes.has_nulls() or not (sizes.is_between(1, 1e15) & (sizes == sizes.floor())).all():
        return []
    digits = sizes.cast(pl.Int64)
    lengths = set(digits.cast(pl.String).str.len_bytes().unique())
    return [
        format
        for format in formats
        if lengths <= {dates.digits_in(format) - 1, dates.digits_in(format)}
        and _are_close_dates(digits, format)
    ]


def _are_close_dates(digits: pl.Series, format: str) -> bool:
    """A counter's last two digits would fit as years, but run through a century."""
    ticks = dates.Spelt(format, None, MICRO, "UTC").ticks(digits, MICRO)
    return not ticks.has_nulls() and bool((ticks.max() - ticks < _LONGEST_S * MICRO).all())
