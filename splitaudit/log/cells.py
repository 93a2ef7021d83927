"""Comparing a carried column with values from the config."""

from collections.abc import Sequence

import polars as pl


def as_numbers(cells: pl.Series) -> pl.Series:
    """Null where a cell is no number. A 32-bit 0.1 becomes the 0.1 that a config means."""
    if cells.dtype == pl.Float32 or not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        cells = cells.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+),(\d\d?)$", "$1.$2")
    return cells.cast(pl.Float64, strict=False)


def is_among(cells: pl.Series, values: Sequence[str | int | float | bool]) -> pl.Series:
    """Text matches in any letter case, and the number 4 matches 4, 4.0 and "4"."""
    kinds = cells.unique().drop_nulls()
    texts = kinds.cast(pl.String).str.strip_chars().str.to_lowercase()
    wanted = texts.is_in([str(value).strip().lower() for value in values])
    # Beyond 2^53 floats blur neighbouring ids, and the text has already decided.
    numbers = [float(v) for v in values if not isinstance(v, str) and abs(v) < 2**53]
    if numbers:
        wanted |= as_numbers(kinds).is_in(numbers).fill_null(False)
    return cells.is_in(kinds.filter(wanted).implode()).fill_null(False)
