"""Where two delimited files were joined into one, as `cat` does."""

import re
from collections.abc import Sequence

import polars as pl

from splitaudit.errors import InputError

_MARKS = ",;\t|"


def without_headers(cells: pl.DataFrame, header: Sequence[str], file: str) -> pl.DataFrame:
    """Drops rows that repeat the header. `cells` has its columns named by their place."""
    own = {place: header[int(place)].strip() for place in cells.columns if int(place) < len(header)}
    own = {place: name for place, name in own.items() if name}
    names = [name.strip() for name in header if name.strip()]
    if not own or not cells[next(iter(own))].is_in(_spellings(names)).any():
        return cells
    again = pl.all_horizontal(pl.col(p).is_in(_spellings([name])) for p, name in own.items())
    cells = cells.filter(~again.fill_null(False))
    moved = cells.filter(pl.all_horizontal(pl.col(*own).is_in(_spellings(names))))
    if len(own) > 1 and moved.height and len(set(moved.select(*own).row(0))) == len(own):
        raise InputError(
            f"{file} has a second header, with its columns in another order. "
            "Name the files that were joined instead: each is read by its own header."
        )
    return cells


def refuse_other_separator(block: bytes, separator: str, width: int, file: str) -> None:
    """Such rows would pass for rows that lack all cells but the first."""
    for mark in _MARKS.replace(separator, ""):
        cell = f"[^{re.escape(separator + mark)}\n]"
        row = f"(?m)^{cell}+(?:{re.escape(mark)}{cell}+){{{width - 1}}}$"
        if mark.encode() in block and (found := re.search(row.encode(), block)):
            raise InputError(
                f"{file} has a row divided by {mark!r}, not by {separator!r} as its first rows "
                f"are: {found[0].decode(errors='replace').strip()[:60]!r}. Use one separator, or "
                "name the files that were joined instead."
            )


def _spellings(names: Sequence[str]) -> list[str]:
    forms = ("{}", " {}", "\ufeff{}", '\ufeff"{}"')  # Each file may bring its byte order mark.
    return [form.format(name) for name in names for form in forms]
