"""Delimited text. Cells are read as text, since an id such as 007 is not a number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.phrases import counted
from splitaudit.reading.heading import ROWS_SEEN, Heading, find_heading
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import TextFile
from splitaudit.reading.tables import Table

# Where two fit equally, the earlier wins: the later also occur inside cells.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")
_STAND_IN = "\x1f"  # For "::", since the parsers take one character.


def delimited_table(file: TextFile, beginning: str, options: DataOptions) -> Table:
    marks = [options.separator] if options.separator else [s for s in SEPARATORS if s in beginning]
    looks = [_Look.at(beginning, separator, options) for separator in marks or [","]]
    look = max(looks, key=lambda look: look.fit)
    heading, titles = look.heading, look.lines_before(look.heading.titles)
    if len(heading.columns) < 2:
        raise InputError(
            f"{file.name} has one column; it begins {beginning.strip()[:60]!r}. A log needs a "
            "user and an item in each row. If it has them, set data.separator or data.format."
        )
    reader = Delimited(file, look.separator, heading.columns, look.lines_before(heading.skipped))
    return Table(
        file.name,
        "recbole" if heading.recbole else "csv",
        heading.columns,
        reader.batches,
        file.lines_about(beginning),
        header=heading.header,
        found={"separator": look.separator, "header": heading.header},
        notes=(f"Skipped {counted(titles, 'line')} above the table.",) if titles else (),
    )


@dataclass(frozen=True)
class _Look:
    """The first rows as one separator would divide them."""

    separator: str
    rows: Sequence[Sequence[str]]
    ends: Sequence[int]
    heading: Heading

    @classmethod
    def at(cls, beginning: str, separator: str, options: DataOptions) -> "_Look":
        lines = "\n".join(beginning.split("\n", 4 * ROWS_SEEN)[: 4 * ROWS_SEEN])
        reader = _csv_rows(_with_one_mark(lines.encode(), separator).decode(), separator)
        rows, ends = [], [0]
        with suppress(csv.Error):
            for row in islice(reader, ROWS_SEEN):
                rows.append(row)
                ends.append(reader.line_num)
        return cls(separator, rows, ends, find_heading(rows, options))

    def lines_before(self, row: int) -> int:
        return self.ends[row]

    @property
    def fit(self) -> tuple[bool, bool, float]:
        """Better where it reveals the usual names, and then where more rows have one width."""
        widths = Counter(len(row) for row in self.rows if row)
        even = widths[len(self.heading.columns)] / max(widths.total(), 1)
        even *= len(self.heading.columns) > 1
        named = self.heading.recognised and (self.separator != " " or even > 0.5)
        return named, even > 0.5 and self.separator != " ", even


@dataclass(frozen=True)
class Delimited:
    file: TextFile
    separator: str
    columns: tuple[str, ...]
    skipped_lines: int = 0
    short_rows: bool = False

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        numbers = [self.columns.index(column) for column in columns]
        skip, rows = self.skipped_lines, 0
        for block in self.file.blocks(quoted=self.separator != "::"):
            if skip:
                if not block.strip():
                    continue
                block, skip = b"".join(block.split(b"\n", skip)[skip:]), 0
            cells = self._rows(_with_one_mark(block, self.separator), numbers, rows)
            rows += cells.height
            yield pl.DataFrame({c: cells[str(n)] for c, n in zip(columns, numbers, strict=True)})

    @property
    def _mark(self) -> str:
        return _STAND_IN if self.separator == "::" else self.separator

    def _rows(self, block: bytes, numbers: Sequence[int], before: int) -> pl.DataFrame:
        """One column past the last is read too: what spills there shows that cells have moved."""
        width = len(self.columns)
        cells = self._parsed(block, sorted({*numbers, width}), before)
        if _blank(cells.select(str(numbers[0]))).any() and _blank(cells).any():
            cells = self._parsed(block, range(width + 1), before)
            cells = cells.filter(~_blank(cells))
        spilt = cells[str(width)]
        if spilt.null_count() < len(spilt) and (long := ~_blank(spilt.to_frame())).any():
            row = long.arg_true()[0]
            raise InputError(
                f"{self.file.name}, row {before + row + 1:,}: there are more than {width} cells "
                f"({spilt[row][:40]!r} is left over). Put quotes around any cell that holds "
                f"{self.separator!r}, or set data.separator or data.format."
            )
        self._refuse_cut_row(block, before + cells.height)
        return cells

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
                return self._split(block, numbers, quote='"')
        return self._split_with_odd_quotes(block, numbers, before)

    def _a_row_a_line(self, block: bytes) -> bool:
        lines = pl.read_lines(block).to_series() if self.file.decode(block) else pl.Series([""])
        tabs = lines.filter(lines != "").str.count_matches("\t", literal=True)
        return bool((tabs == len(self.columns) - 1).all())

    def _split(self, block: bytes, numbers: Sequence[int], quote: str | None) -> pl.DataFrame:
        header = self._mark.join(map(str, range(len(self.columns) + 1)))
        try:
            return pl.read_csv(
                f"{header}\n".encode() + block,
                columns=list(numbers),
                separator=self._mark,
                quote_char=quote,
                infer_schema=False,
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
        try:
            for row in _csv_rows(self.file.decode(block), self.separator, strict=True):
                rows.append([(row[n] or None) if n < len(row) else None for n in numbers])
        except csv.Error as error:
            raise InputError(
                f"{self.file.name}, row {before + len(rows) + 1:,}: a quoted cell does not close "
                "where it should. Close it, and write any quote inside it twice."
            ) from error
        return pl.DataFrame(rows, schema={str(n): pl.String for n in numbers}, orient="row")


def _csv_rows(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(
        io.StringIO(text, newline="\n"),
        delimiter=_STAND_IN if separator == "::" else separator,
        quoting=csv.QUOTE_NONE if separator == "::" else csv.QUOTE_MINIMAL,
        skipinitialspace=separator != " ",
        strict=strict,
    )


def _with_one_mark(block: bytes, separator: str) -> bytes:
    """The text with one character between cells."""
    if separator == "::":
        return block.replace(b"::", _STAND_IN.encode())
    if separator == " " and (b"  " in block or b"\n " in block or block.startswith(b" ")):
        return re.sub(rb"(?m)^ +| +(?= )", b"", block)
    return block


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
