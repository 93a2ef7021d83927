"""Tells a quoted cell of several lines from rows that lie between two stray quotes."""

import re
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

_TEXT, _NUMBER, _TIME = range(3)  # Ever less likely to stand in the same place of prose by chance.


def may_hide_rows(text: str, separator: str, width: int) -> bool:
    """Whether the lines between any two quotes are rows. Most are ruled out by their separators."""
    line = pl.col("line")
    quotes = line.str.count_matches('"', literal=True).cum_sum()
    marks = line.str.count_matches(separator, literal=True)
    # A separator before a space is prose, unless the table's own rows are spaced so.
    tight = marks - line.str.count_matches(f"{separator} ", literal=True) >= width - 1
    wide = tight | (~tight.any() & (marks >= width - 1))
    records = (
        pl.DataFrame({"line": text.split("\n")})
        .with_columns(record=(quotes.shift(fill_value=0) % 2 == 0).cum_sum(), wide=wide)
        .filter(pl.col("wide").sum().over("record") > 1)
        .group_by("record")
        .agg(line)
    )
    return any(are_rows(lines, separator, width) for lines in records["line"].to_list())


def are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the lines that quotes join into one row are each a row of `width` cells.

    In a true row of several lines, the first has the cells before the long one and the last has
    those after it, so they differ. If they are alike, or if neighbours have numbers in the same
    places, the quotes are stray.
    """
    mark = re.escape(separator)
    quoted = re.compile(rf'(?<![^{mark}])( ?)"((?:[^"]|"")*+)"(?![^{mark}])')

    def cells(line: str) -> list[str]:
        plain = quoted.sub(lambda m: m[1] + m[2].replace(separator, "_"), line.rstrip("\r"))
        return plain.split(separator)

    def spacing(row: Sequence[str]) -> list[bool]:  # Prose has a space after its commas.
        return [cell.startswith(" ") for cell in row]

    *upper, last = map(cells, lines)
    first, *others = *(row[:width] for row in upper), last[-width:]
    rows = [first, *(row for row in others if spacing(row) == spacing(first))]
    if len(first) < width or len(rows) < 2:
        return False
    least = _TIME if any(spacing(first)) else _NUMBER
    return (rows[-1] is others[-1] and _alike(first, rows[-1], _TEXT)) or any(
        _alike(one, other, least) for one, other in pairwise(rows)
    )


def _alike(one: Sequence[str], other: Sequence[str], least: int) -> bool:
    """Whether both have their most telling kind of cell, `least` or above, in one place.

    If they have all their numbers in the same places, the lengths of those do not matter.
    """
    pairs = [(_kind(a), _kind(b)) for a, b in zip(one, other, strict=True) if '"' not in a + b] or [
        (_TEXT, _TEXT)
    ]
    if any((a == _TEXT) != (b == _TEXT) for a, b in pairs):
        least = max(least, *map(max, pairs))
    return max(map(min, pairs)) >= least


def _kind(cell: str) -> int:
    if not re.fullmatch(r"\s*-?\d[\d\sTZ:/._+-]*", cell):
        return _TEXT
    return _TIME if len(cell.strip()) >= 8 else _NUMBER
