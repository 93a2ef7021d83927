"""Reads delimited text in batches. Cells are text, since an id such as 007 is not the number 7."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.errors import ChoiceError, InputError
from splitaudit.phrases import counted
from splitaudit.reading.streams import TextFile, joined_lines

_USUAL_SEPARATORS = ",;\t|"
_TEXT, _NUMBER, _TIME = range(3)  # Ever less likely to stand in the same place of prose by chance.
_MOST_CELLS = 50_000_000  # In one block, which has fewer bytes than that.
_CACHED_BYTES = 1 << 17
_UNIT_SEPARATOR = "\x1f"  # For "::", since the parsers take one character.


class Delimited(NamedTuple):
    """A reader of delimited text whose separator and columns are known.

    With `short_rows`, the last line may lack cells. Rows that repeat the `header` are dropped.
    """

    file: TextFile
    separator: str
    columns: tuple[str, ...]
    skipped_lines: int = 0
    short_rows: bool = False
    header: tuple[str, ...] = ()

    def batches(
        self, columns: Sequence[str], numeric: Sequence[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Yields these columns by blocks. `numeric` ones may be parsed as integers where safe."""
        places = {column: str(self.columns.index(column)) for column in columns}
        indices, rows = sorted(map(int, places.values())), 0
        integers = [places[column] for column in numeric]
        for block in self._blocks():
            cells = self._with_integers(block, indices, integers) if rows and integers else None
            if cells is None:
                cells = self._rows(block, indices, rows)
                integers = [place for place in integers if _are_integers(cells[place])]
            rows += cells.height
            self._refuse_cut_row(block, rows)
            yield pl.DataFrame({column: cells[place] for column, place in places.items()})

    def joined(
        self, files: Sequence[TextFile], columns: Sequence[str]
    ) -> tuple[pl.DataFrame, list[int]]:
        """These columns of small files that are like this one, and the lines of data in each."""
        texts = [b"".join(self._replace(file=file)._blocks()) for file in files]
        for text in texts:
            self._refuse_cut_row(text, 0)
        block, lengths = joined_lines(texts)
        places = {column: self.columns.index(column) for column in columns}
        cells = self._rows(block, sorted(places.values()), 0)
        return pl.DataFrame({name: cells[str(place)] for name, place in places.items()}), lengths

    def _blocks(self) -> Iterator[bytes]:
        """The file's blocks of lines, without the lines above the data."""
        skip = self.skipped_lines
        for block in self.file.blocks(quoted=self.separator != "::"):
            if skip and not block.strip():
                continue
            if skip:
                block, skip = b"".join(block.split(b"\n", skip)[skip:]), 0
            yield with_simple_separator(block, self.separator)

    def _with_integers(
        self, block: bytes, indices: Sequence[int], integers: Sequence[str]
    ) -> pl.DataFrame | None:
        """Parses a block with `integers` as Int64. None if it has quotes, 007, or odd rows."""
        if b'"' in block or _may_pad_numbers(block, self._delimiter):
            return None
        with suppress(pl.exceptions.PolarsError):
            cells = self._split(block, [*indices, len(self.columns)], None, integers)
            if not cells[integers[0]].has_nulls() and cells[:, -1].is_null().all():
                return cells
        return None

    @property
    def _delimiter(self) -> str:
        """The one character that the parsers take for the separator."""
        return _UNIT_SEPARATOR if self.separator == "::" else self.separator

    def _rows(self, block: bytes, indices: Sequence[int], before: int) -> pl.DataFrame:
        """Parses a block as text, without blank rows and repeated headers.

        One column past the last is read too: anything in it shows that cells have moved.
        """
        width = len(self.columns)
        cells = self._parsed(block, sorted({*indices, width}), before)
        later = [str(number) for number in indices if number]
        if later and cells.select(pl.all_horizontal(pl.col(later).is_null()).any()).item():
            _refuse_other_separator(block, self._delimiter, width, self.file.name)
        if _blank(cells.select(str(indices[0]))).any() and _blank(cells).any():
            if cells.height * width > _MOST_CELLS:
                raise InputError(
                    f"{self.file.name}: after row {before:,}, most lines have far fewer than "
                    f"{width:,} cells. Remove them, or give each a cell for every column."
                )
            cells = self._parsed(block, range(width + 1), before)
            cells = cells.filter(~_blank(cells))
        overflow = cells[str(width)]
        if overflow.null_count() < len(overflow) and (long := ~_blank(overflow.to_frame())).any():
            row = long.arg_true()[0]
            cause = (
                f"{self.file.name}, row {before + row + 1:,}: there are more than {width} cells "
                f"({overflow[row][:40]!r} is left over). Put quotes around any cell that holds "
                f"{self.separator!r}"
            )
            if self.separator == " " and not self.header and overflow[row].isdigit():
                choice = ["--set", "data.format=adjacency"]
                raise ChoiceError(f"{cause}. If each line is a user and their items:", [choice])
            raise InputError(f"{cause}, or set data.separator.")
        return _without_repeated_headers(cells, self.header, self.file.name)

    def _refuse_cut_row(self, block: bytes, row: int) -> None:
        """Refuses a file whose last line has no line end and too few cells."""
        last = block[block.rfind(b"\n") + 1 :]
        short = last.count(self._delimiter.encode()) < len(self.columns) - 1
        if short and last.strip() and b'"' not in last and not self.short_rows:
            raise InputError(
                f"{self.file.name} ends in the middle of row {row:,}, at "
                f"{self.file.decode(last)[-60:]!r}. It may be cut short: copy it again, "
                "or remove that line."
            )

    def _parsed(self, block: bytes, indices: Sequence[int], before: int) -> pl.DataFrame:
        """Splits a block into cells with the quickest parser that gets its quotes right."""
        if b'"' not in block or self.separator == "::":
            return self._split(block, indices, quote=None)
        if self.separator == "\t" and self._a_row_a_line(block):
            # Tabbed files seldom quote, and a bare quote would swallow the rows after it.
            return self._split(block, indices, quote=None).select(_unquoted(pl.all()))
        # Polars 1.35 overlooks a quote that never closes, unless its column is read.
        if f'{self._delimiter} "'.encode() not in block and block.count(b'"') % 2 == 0:
            with suppress(pl.exceptions.PolarsError):
                cells = self._split(block, indices, quote='"')
                a_row_a_line = cells.height >= block.count(b"\n") + (not block.endswith(b"\n"))
                if a_row_a_line or not _may_hide_rows(
                    self.file.decode(block), self._delimiter, len(self.columns)
                ):
                    return cells
        return self._split_with_odd_quotes(block, indices, before)

    def _a_row_a_line(self, block: bytes) -> bool:
        """Whether every line has exactly the tabs of one row."""
        lines = pl.Series(self.file.decode(block).split("\n"))
        tabs = lines.filter(lines.str.len_bytes() > 1).str.count_matches("\t", literal=True)
        return bool((tabs == len(self.columns) - 1).all())

    def _split(
        self, block: bytes, indices: Sequence[int], quote: str | None, integers: Sequence[str] = ()
    ) -> pl.DataFrame:
        """Splits a block with Polars, into columns that are named by their index."""
        header = self._delimiter.join(map(str, range(len(self.columns) + 1)))
        try:
            return pl.read_csv(
                f"{header}\n".encode() + block,
                columns=list(indices),
                separator=self._delimiter,
                quote_char=quote,
                infer_schema=False,
                schema_overrides=dict.fromkeys(integers, pl.Int64),
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError:
            self.file.decode(block)
            raise

    def _split_with_odd_quotes(
        self, block: bytes, indices: Sequence[int], before: int
    ) -> pl.DataFrame:
        """Splits a block with Python's parser, refusing stray quotes that would join rows.

        Polars takes no quote inside an unquoted cell, such as an inch mark.
        """
        rows: list[list[str | None]] = []
        text, start = self.file.decode(block), 0
        lines, reader = text.split("\n"), csv_rows(text, self.separator, strict=True)
        try:
            for row in reader:
                own, start = lines[start : reader.line_num], reader.line_num
                if len(own) > 1 and _are_rows(own, self._delimiter, len(self.columns)):
                    raise InputError(
                        f"{self.file.name}, row {before + len(rows) + 1:,}: a quote opens in "
                        f"{own[0].strip()[-60:]!r} and closes {counted(len(own) - 1, 'line')} "
                        "later, so rows would be lost inside one cell. Put each cell that holds a "
                        "quote in quotes, with its own quotes written twice. If this really is "
                        "one cell, save the table as Parquet."
                    )
                rows.append([(row[n] or None) if n < len(row) else None for n in indices])
        except csv.Error as error:
            raise InputError(
                f"{self.file.name}, row {before + len(rows) + 1:,}: a quoted cell does not close "
                "where it should. Close it, and write any quote inside it twice."
            ) from error
        return pl.DataFrame(rows, schema={str(n): pl.String for n in indices}, orient="row")


def csv_rows(text: str, separator: str, strict: bool = False) -> Any:
    """Python's CSV reader over the text."""
    return csv.reader(
        io.StringIO(text, newline="\n"),
        delimiter=_UNIT_SEPARATOR if separator == "::" else separator,
        quoting=csv.QUOTE_NONE if separator == "::" else csv.QUOTE_MINIMAL,
        skipinitialspace=separator != " ",
        strict=strict,
    )


def with_simple_separator(block: bytes, separator: str) -> bytes:
    """The text with exactly one character between cells, in place of `::` or runs of spaces."""
    if separator == "::":
        return block.replace(b"::", _UNIT_SEPARATOR.encode())
    if separator == " " and (b"  " in block or b"\n " in block or block.startswith(b" ")):
        return re.sub(rb"(?m)^ +| +(?= )", b"", block)
    return block


def _without_repeated_headers(
    cells: pl.DataFrame, header: Sequence[str], file: str
) -> pl.DataFrame:
    """Drops rows that repeat the header. `cells` has its columns named by their place."""
    own = {place: header[int(place)].strip() for place in cells.columns if int(place) < len(header)}
    own = {place: name for place, name in own.items() if name}
    names = [name.strip() for name in header if name.strip()]
    if not own or not cells[next(iter(own))].is_in(_header_variants(names)).any():
        return cells
    again = pl.all_horizontal(pl.col(p).is_in(_header_variants([name])) for p, name in own.items())
    cells = cells.filter(~again.fill_null(False))
    moved = cells.filter(pl.all_horizontal(pl.col(*own).is_in(_header_variants(names))))
    if len(own) > 1 and moved.height and len(set(moved.select(*own).row(0))) == len(own):
        raise InputError(
            f"{file} has a second header, with its columns in another order. "
            "Name the files that were joined instead: each is read by its own header."
        )
    return cells


def _refuse_other_separator(block: bytes, separator: str, width: int, file: str) -> None:
    """Refuses rows with another separator, which would pass for rows with only a first cell."""
    for mark in _USUAL_SEPARATORS.replace(separator, ""):
        cell = f"[^{re.escape(separator + mark)}\n]"
        row = f"(?m)^{cell}+(?:{re.escape(mark)}{cell}+){{{width - 1}}}$"
        if mark.encode() in block and (found := re.search(row.encode(), block)):
            raise InputError(
                f"{file} has a row divided by {mark!r}, not by {separator!r} as its first rows "
                f"are: {found[0].decode(errors='replace').strip()[:60]!r}. Use one separator, or "
                "name the files that were joined instead."
            )


def _header_variants(names: Sequence[str]) -> list[str]:
    """The names as a repeated header may have them: after a space or a byte order mark."""
    forms = ("{}", " {}", "\ufeff{}", '\ufeff"{}"')
    return [form.format(name) for name in names for form in forms]


def _may_hide_rows(text: str, separator: str, width: int) -> bool:
    """Whether stray quotes join rows anywhere in the text.

    Counting separators rules out most quoted cells before `_are_rows` looks at them.
    """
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
    return any(_are_rows(lines, separator, width) for lines in records["line"].to_list())


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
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

    def leading_spaces(row: Sequence[str]) -> list[bool]:  # Prose has a space after its commas.
        return [cell.startswith(" ") for cell in row]

    *upper, last = map(cells, lines)
    first, *others = *(row[:width] for row in upper), last[-width:]
    rows = [first, *(row for row in others if leading_spaces(row) == leading_spaces(first))]
    if len(first) < width or len(rows) < 2:
        return False
    least = _TIME if any(leading_spaces(first)) else _NUMBER
    return (rows[-1] is others[-1] and _same_kinds(first, rows[-1], _TEXT)) or any(
        _same_kinds(one, other, least) for one, other in pairwise(rows)
    )


def _same_kinds(one: Sequence[str], other: Sequence[str], least: int) -> bool:
    """Whether two lines have numbers or times in the same places, as rows of one table do.

    One place must have a cell of the kind `least` or above in both. Where a number faces text,
    the highest kind in either line must be matched too.
    """
    pairs = [
        (_cell_kind(a), _cell_kind(b)) for a, b in zip(one, other, strict=True) if '"' not in a + b
    ] or [(_TEXT, _TEXT)]
    if any((a == _TEXT) != (b == _TEXT) for a, b in pairs):
        least = max(least, *map(max, pairs))
    return max(map(min, pairs)) >= least


def _cell_kind(cell: str) -> int:
    """Whether the cell is text, a number, or a number long enough to be a time."""
    if not re.fullmatch(r"\s*-?\d[\d\sTZ:/._+-]*", cell):
        return _TEXT
    return _TIME if len(cell.strip()) >= 8 else _NUMBER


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
    """The cells without the quotes that enclose them whole."""
    inside = cells.str.extract(r'^ *"((?:[^"]|"")*)" *$').str.replace_all('""', '"', literal=True)
    return inside.fill_null(cells)


def _blank(cells: pl.DataFrame) -> pl.Series:
    """Whether each row has only empty cells and spaces."""
    # Only text that sorts before "!" can be all spaces, and that test is the cheaper.
    suspects = cells.select(pl.all_horizontal((pl.all() < "!").fill_null(True))).to_series()
    if not suspects.any():
        return suspects
    empty = pl.all().fill_null("").str.strip_chars() == ""
    return cells.select(pl.all_horizontal(empty)).to_series()
