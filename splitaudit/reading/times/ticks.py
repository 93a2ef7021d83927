"""Exact arithmetic on times as 64-bit ticks."""

import polars as pl

from splitaudit.reading.cells import BadCellError, null_where, plain_numbers, refuse_rounded

CALENDAR = (-62_135_596_800, 253_402_300_800)  # The years 1 to 9999, in seconds.
MICRO = 10**6
NANO = 10**9
FARTHEST = 2**62 - 1  # So that the span between any two times fits too.


def rescaled(ticks: pl.Series, per_second: int, finer: int) -> pl.Series:
    """Nanoseconds cannot hold a placeholder such as the year 9999, which moves to 2116."""
    if finer == per_second:
        return ticks
    factor = finer // per_second
    return ticks.clip(-(FARTHEST // factor), FARTHEST // factor) * factor


def in_calendar(ticks: pl.Series, per_second: int) -> pl.Series:
    """Null for a time before the year 1 or after 9999."""
    if per_second == NANO:
        return ticks
    first, end = (seconds * per_second for seconds in CALENDAR)
    return null_where(ticks, ~ticks.is_between(first, end, closed="left"))


def billionths(cells: pl.Series) -> pl.Series:
    """Numbers times 10^9 as Int128, exactly as they are written; null where they are none."""
    if cells.dtype == pl.String:
        if cells.str.contains("E+", literal=True).any():
            refuse_rounded(cells)
        cells = plain_numbers(cells)
    elif cells.dtype.is_float():
        cells = cells.cast(pl.Float64).cast(pl.String)  # The shortest decimal that is this float.
    return cells.cast(pl.Decimal(38, 9), strict=False).to_physical()


def multiplied(cells: pl.Series, factor: int) -> pl.Series:
    """Numbers times a power of ten, as Int64."""
    if cells.dtype.is_float():
        cells = cells.cast(pl.Float64)
        if (cells == cells.floor()).all() and (cells.abs() < 2**62).all():
            cells = cells.cast(pl.Int64)
        elif (quick := _from_short_floats(cells, min(factor, MICRO))) is not None:
            return rescaled(quick, min(factor, MICRO), factor)
    if cells.dtype == pl.Int64:
        return rescaled(cells, 1, factor)
    exact = billionths(cells)
    if factor < NANO and (lost := beyond(exact, factor)).any():
        raise too_fine(lost)
    return (exact // _wide(NANO // factor)).clip(-FARTHEST, FARTHEST).cast(pl.Int64)


def beyond(billionths: pl.Series, factor: int) -> pl.Series:
    """Whether each number, times `factor`, still has a fraction."""
    return billionths % _wide(NANO // factor) != _wide(0)


def _wide(number: int) -> pl.Series:
    return pl.Series([number], dtype=pl.Int128)


def too_fine(rows: pl.Series) -> BadCellError:
    return BadCellError(
        rows,
        "has finer digits than the first rows had, and they would be lost. "
        "Round all times to microseconds, or put such a row first.",
    )


def _from_short_floats(floats: pl.Series, factor: int) -> pl.Series | None:
    """Spares the detour through text where every float has few enough decimals."""
    import numpy as np

    given = floats.fill_null(0).to_numpy()
    if not (np.abs(given) < 2**52 / factor).all():
        return None
    # NumPy divides exactly, where Polars may multiply by the inverse.
    if not (np.rint(given * factor) / factor == given).all():
        return None
    return (floats * factor).round().cast(pl.Int64)
