"""Delimited text. Cells are read as text, since an id such as 007 is not the number 7."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from splitaudit.errors import InputError
from splitaudit.phrases import counted
from splitaudit.reading.streams import TextFile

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


_MOST_CELLS = 50_000_000  # In one block, which has fewer bytes than that.
_CACHED_BYTES = 1 << 17
_STAND_IN = "\x1f"  # For "::", since the parsers take one character.


@dataclass(frozen=True)
class Delimited:
    file: TextFile
    separator: str
    columns: tuple[str, ...]
    skipped_lines: int = 0
    short_rows: bool = False
    header: tuple[str, ...] = ()

    def batches(
        self, columns: Sequence[str], numeric: Sequence[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Those of the `numeric` columns that were integers so far are parsed as such if safe."""
        places = {column: str(self.columns.index(column)) for column in columns}
        numbers, rows = sorted(map(int, places.values())), 0
        whole = [places[column] for column in numeric]
        for block in self._blocks():
            cells = self._with_integers(block, numbers, whole) if rows and whole else None
            if cells is None:
                cells = self._rows(block, numbers, rows)
                whole = [place for place in whole if _are_integers(cells[place])]
            rows += cells.height
            self._refuse_cut_row(block, rows)
            yield pl.DataFrame({column: cells[place] for column, place in places.items()})

    def _blocks(self) -> Iterator[bytes]:
        skip = self.skipped_lines
        for block in self.file.blocks(quoted=self.separator != "::"):
            if skip and not block.strip():
                continue
            if skip:
                block, skip = b"".join(block.split(b"\n", skip)[skip:]), 0
            yield with_one_mark(block, self.separator)

    def _with_integers(
        self, block: bytes, numbers: Sequence[int], whole: Sequence[str]
    ) -> pl.DataFrame | None:
        """The quick way, for a block with nothing odd in it."""
        if b'"' in block or _may_pad_numbers(block, self._mark):
            return None
        with suppress(pl.exceptions.PolarsError):
            cells = self._split(block, [*numbers, len(self.columns)], None, whole)
            if not cells[whole[0]].has_nulls() and cells[:, -1].is_null().all():
                return cells
        return None

    @property
    def _mark(self) -> str:
        return _STAND_IN if self.separator == "::" else self.separator

    def _rows(self, block: bytes, numbers: Sequence[int], before: int) -> pl.DataFrame:
        """One column past the last is read too: what spills there shows that cells have moved."""
        width = len(self.columns)
        cells = self._parsed(block, sorted({*numbers, width}), before)
        later = [str(number) for number in numbers if number]
        if later and cells.select(pl.all_horizontal(pl.col(later).is_null()).any()).item():
            refuse_other_separator(block, self._mark, width, self.file.name)
        if _blank(cells.select(str(numbers[0]))).any() and _blank(cells).any():
            if cells.height * width > _MOST_CELLS:
                raise InputError(
                    f"{self.file.name}: after row {before:,}, most lines have far fewer than "
                    f"{width:,} cells. Remove them, or give each a cell for every column."
                )
            cells = self._parsed(block, range(width + 1), before)
            cells = cells.filter(~_blank(cells))
        spilt = cells[str(width)]
        if spilt.null_count() < len(spilt) and (long := ~_blank(spilt.to_frame())).any():
            row = long.arg_true()[0]
            other = "format: adjacency for lists of items" if self.separator == " " else "separator"
            raise InputError(
                f"{self.file.name}, row {before + row + 1:,}: there are more than {width} cells "
                f"({spilt[row][:40]!r} is left over). Put quotes around any cell that holds "
                f"{self.separator!r}, or set data.{other}."
            )
        return without_headers(cells, self.header, self.file.name)

    def _refuse_cut_row(self, block: bytes, row: int) -> None:
        last = block[block.rfind(b"\n") + 1 :]
        short = last.count(self._mark.encode()) < len(self.columns) - 1
        if short and last.strip() and b'"' not in last and not self.short_rows:
            raise InputError(
                f"{self.file.name} ends in the middle of row {row:,}, at "
                f"{self.file.decode(last)[-60:]!r}. It may be cut short: copy it again, "
                "or remove that line."
            )

    def _parsed(self, block: bytes, numbers: Sequence[int], before: int) -> pl.DataFrame:
        if b'"' not in block or self.separator == "::":
            return self._split(block, numbers, quote=None)
        if self.separator == "\t" and self._a_row_a_line(block):
            # Tabbed files seldom quote, and a bare quote would swallow the rows after it.
            return self._split(block, numbers, quote=None).select(_unquoted(pl.all()))
        if f'{self._mark} "'.encode() not in block:
            with suppress(pl.exceptions.PolarsError):
                cells = self._split(block, numbers, quote='"')
                a_row_a_line = cells.height >= block.count(b"\n") + (not block.endswith(b"\n"))
                if a_row_a_line or not may_hide_rows(
                    self.file.decode(block), self._mark, len(self.columns)
                ):
                    return cells
        return self._split_with_odd_quotes(block, numbers, before)

    def _a_row_a_line(self, block: bytes) -> bool:
        lines = pl.Series(self.file.decode(block).split("\n"))
        tabs = lines.filter(lines.str.len_bytes() > 1).str.count_matches("\t", literal=True)
        return bool((tabs == len(self.columns) - 1).all())

    def _split(
        self, block: bytes, numbers: Sequence[int], quote: str | None, whole: Sequence[str] = ()
    ) -> pl.DataFrame:
        header = self._mark.join(map(str, range(len(self.columns) + 1)))
        try:
            return pl.read_csv(
                f"{header}\n".encode() + block,
                columns=list(numbers),
                separator=self._mark,
                quote_char=quote,
                infer_schema=False,
                schema_overrides=dict.fromkeys(whole, pl.Int64),
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError:
            self.file.decode(block)
            raise

    def _split_with_odd_quotes(
        self, block: bytes, numbers: Sequence[int], before: int
    ) -> pl.DataFrame:
        """Polars takes no quote inside an unquoted cell, such as an inch mark."""
        rows: list[list[str | None]] = []
        text, start = self.file.decode(block), 0
        lines, reader = text.split("\n"), csv_rows(text, self.separator, strict=True)
        try:
            for row in reader:
                own, start = lines[start : reader.line_num], reader.line_num
                if len(own) > 1 and are_rows(own, self._mark, len(self.columns)):
                    raise InputError(
                        f"{self.file.name}, row {before + len(rows) + 1:,}: a quote opens in "
                        f"{own[0].strip()[-60:]!r} and closes {counted(len(own) - 1, 'line')} "
                        "later, so rows would be lost inside one cell. Put each cell that holds a "
                        "quote in quotes, with its own quotes written twice. If this really is "
                        "one cell, save the table as Parquet."
                    )
                rows.append([(row[n] or None) if n < len(row) else None for n in numbers])
        except csv.Error as error:
            raise InputError(
                f"{self.file.name}, row {before + len(rows) + 1:,}: a quoted cell does not close "
                "where it should. Close it, and write any quote inside it twice."
            ) from error
        return pl.DataFrame(rows, schema={str(n): pl.String for n in numbers}, orient="row")


def csv_rows(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(
        io.StringIO(text, newline="\n"),
        delimiter=_STAND_IN if separator == "::" else separator,
        quoting=csv.QUOTE_NONE if separator == "::" else csv.QUOTE_MINIMAL,
        skipinitialspace=separator != " ",
        strict=strict,
    )


def with_one_mark(block: bytes, separator: str) -> bytes:
    """The text with one character between cells."""
    if separator == "::":
        return block.replace(b"::", _STAND_IN.encode())
    if separator == " " and (b"  " in block or b"\n " in block or block.startswith(b" ")):
        return re.sub(rb"(?m)^ +| +(?= )", b"", block)
    return block


def _are_integers(cells: pl.Series) -> bool:
    return not cells.cast(pl.Int64, strict=False).has_nulls()


def _may_pad_numbers(block: bytes, mark: str) -> bool:
    """Whether any number in the text is written as 007, +7 or -0, which an integer would hide."""
    if b"+" in block or re.match(rb"0\d", block):
        return True
    text = np.frombuffer(block, np.uint8)
    for start in range(0, len(text), _CACHED_BYTES):
        piece = text[start : start + _CACHED_BYTES + 2]
        before, zero, after = piece[:-2], piece[1:-1] == ord("0"), piece[2:] - ord("0") < 10
        begins = before < ord(".") if mark < "." else (before < ord(".")) | (before == ord(mark))
        if (zero & ((begins & after) | (before == ord("-")))).any():
            return True
    return False


def _unquoted(cells: pl.Expr) -> pl.Expr:
    inside = cells.str.extract(r'^ *"((?:[^"]|"")*)" *$').str.replace_all('""', '"', literal=True)
    return inside.fill_null(cells)


def _blank(cells: pl.DataFrame) -> pl.Series:
    # Only text that sorts before "!" can be all spaces, and that test is the cheaper.
    suspects = cells.select(pl.all_horizontal((pl.all() < "!").fill_null(True))).to_series()
    if not suspects.any():
        return suspects
    return cells.select(
        pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")
    ).to_series()
