"""Turns numbers into ticks, exactly: epochs, counters and a spreadsheet's day numbers."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from splitaudit.reading.cells import null_where, numbers, plain_numbers, refuse_rounded
from splitaudit.reading.options import TimeUnit
from splitaudit.reading.times.dates import (
    CALENDAR,
    FARTHEST,
    MICRO,
    NANO,
    Datetimes,
    rescaled,
    too_fine_error,
)

PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 1000, "us": MICRO, "ns": NANO}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_PLAUSIBLE = (10**8, 10**10)  # Seconds: 1973 to 2286.
_RECENT = (631_152_000, 4_102_444_800)  # 1990 to 2100.
_SHEET_DAYS = (32_874, 54_789)  # 1990 to 2050, as spreadsheets count days.
_SHEET_1970 = 25_569


@dataclass(frozen=True)
class Epochs:
    """Numbers of seconds, or of a finer `unit`, since 1970."""

    unit: TimeUnit
    per_second: int

    @classmethod
    def of(cls, unit: TimeUnit, sample: pl.Series, whole: bool) -> "Epochs":
        """Epochs with ticks fine enough for fractions in later rows, unless the type is `whole`."""
        own = PER_SECOND[unit]
        if whole:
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


@dataclass(frozen=True)
class StepCounter:
    """A counter, which orders events but measures nothing. A step has `per_second` ticks."""

    per_second: int

    def ticks(self, cells: pl.Series, per_second: int) -> pl.Series:
        ticks = _multiplied(cells, per_second)
        return null_where(ticks, ticks.abs() > FARTHEST - per_second)


@dataclass(frozen=True)
class SheetDays:
    """Days since the end of 1899, which spreadsheets keep to the millisecond."""

    zone: str
    per_second: int = 1000

    def ticks(self, cells: pl.Series, per_second: int) -> pl.Series:
        seconds = (numbers(cells) - _SHEET_1970) * 86_400
        seconds = null_where(seconds, ~seconds.is_between(*CALENDAR, closed="left"))
        local = (seconds * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        return Datetimes(1000, self.zone).ticks(local, per_second)


@dataclass(frozen=True)
class Magnitudes:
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
            counts.update(
                _count_by_unit(sizes.filter(sizes > 0))
            )  # 0 and -1 stand in for unknown times.
        unit = max(counts, key=counts.__getitem__) if counts.total() else "counter"
        return cls(unit, min(ends, default=0), max(ends, default=0), fractional)

    @property
    def like_sheet_days(self) -> bool:
        """Whether all the numbers could be a spreadsheet's days from 1990 to 2050."""
        return _SHEET_DAYS[0] <= self.least <= self.greatest <= _SHEET_DAYS[1]

    @property
    def steps(self) -> StepCounter:
        """A counter for these numbers, with the finest ticks that fit if they have fractions."""
        room = FARTHEST / max(abs(self.least), abs(self.greatest), 1)
        fitting = [scale for scale in PER_SECOND.values() if scale < room and self.fractional]
        return StepCounter(max(fitting, default=1))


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
            return rescaled(quick, min(factor, MICRO), factor)
    if cells.dtype == pl.Int64:
        return rescaled(cells, 1, factor)
    exact = _billionths(cells)
    if factor < NANO and (lost := _has_fraction(exact, factor)).any():
        raise too_fine_error(lost)
    return (exact // _int128(NANO // factor)).clip(-FARTHEST, FARTHEST).cast(pl.Int64)


def _from_short_floats(floats: pl.Series, factor: int) -> pl.Series | None:
    """The floats times `factor`, or None unless all have few enough decimals to be exact.

    This spares the detour through text.
    """
    import numpy as np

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
    return cells.cast(pl.Decimal(38, 9), strict=False).to_physical()


def _has_fraction(billionths: pl.Series, factor: int) -> pl.Series:
    """Whether each number, times `factor`, still has a fraction."""
    return billionths % _int128(NANO // factor) != _int128(0)


def _int128(number: int) -> pl.Series:
    """The number as a series of one Int128, for arithmetic with `_billionths`."""
    return pl.Series([number], dtype=pl.Int128)
