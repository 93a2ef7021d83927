"""The adapter for delimited text: finds its separator and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import polars as pl

from splitaudit.errors import InputError
from splitaudit.phrases import counted
from splitaudit.reading.formats.delimited import Delimited, csv_rows, with_simple_separator
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.streams import PACKED, DataFile, TextFile
from splitaudit.reading.tables import USUAL_ORDER, RawTable, distinct, key_of, numbered
from splitaudit.structs import struct

ROWS_SEEN = 50
# The headerless files of MovieLens, MovieTweetings and NCF, with their separators.
_PUBLISHED = {
    r"u\.data|u[1-9ab]\.(base|test)|.*\.(train|valid|test)\.rating": "\t",
    r"ratings\.dat|r[1-9ab]\.(train|test)": "::",
}
_VALUE = re.compile(r"[-+]?\d[\d\sTZ:/.,+-]*")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")

Row = Sequence[str]
# Where two fit equally, the earlier wins: the later also occur inside cells.
_SEPARATORS = ("\t", "::", ";", "|", ",", " ")


class Heading(NamedTuple):
    """What stands above a table's data, and the names of its columns.

    `titles` rows come before the header, or before the data where there is no header. A
    `recognised` header names a user and an item; a `recbole` one gives types, as in user_id:token.
    """

    titles: int
    header: bool
    columns: tuple[str, ...]
    recognised: bool = False
    recbole: bool = False

    @property
    def skipped(self) -> int:
        """The number of rows above the data."""
        return self.titles + self.header


def delimited_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens delimited text with the separator that divides its first rows best."""
    present = [separator for separator in _SEPARATORS if separator in file.beginning] or [","]
    separators = [options.separator] if options.separator else present
    tried = [_SeparatorTrial.at(file.beginning, separator, options) for separator in separators]
    best = max(tried, key=lambda trial: trial.fit)
    if named := _single_column(tried, file, options):
        best = named
    heading, titles = best.heading, best.lines_before[best.heading.titles]
    if len(heading.columns) < 2 and not named:
        raise InputError(
            f"{file.name} has one column, and at least two are needed; it begins "
            f"{file.beginning.strip()[:60]!r}. If it has more, separate them with commas or tabs. "
            "For a log or a split, you can also set data.separator or data.format."
        )
    header = tuple(best.rows[heading.titles]) if heading.header else ()
    skipped = best.lines_before[heading.skipped]
    reader = Delimited(file.text, best.separator, heading.columns, skipped, header=header)
    name = (file.path.stem if file.path.suffix in PACKED else file.path.name).lower()
    published = any(re.fullmatch(n, name) for n, s in _PUBLISHED.items() if s == best.separator)
    return RawTable(
        file.name,
        "recbole" if heading.recbole else "csv",
        heading.columns,
        reader.batches,
        file.estimated_lines,
        header=heading.header,
        found={"separator": best.separator, "header": heading.header},
        usual=USUAL_ORDER if published and not header and len(heading.columns) == 4 else {},
        notes=(f"Skipped {counted(titles, 'line')} above the table.",) if titles else (),
        read_quickly=reader.batches,
        form=None if titles or published else partial(_TextForm, reader),
    )


class _TextForm:
    """A first line: the very same header, or without one, the same but for its numbers."""

    def __init__(self, reader: Delimited) -> None:
        self._reader = reader
        self._opening = self._opening_of(reader.file.beginning())

    def rows_of(self, file: DataFile) -> int | None:
        text, reader = file.beginning, self._reader
        is_alike = self._opening_of(text) == self._opening
        if is_alike and not reader.header:  # Then it is the other lines that settle the columns.
            lines = text.rstrip().count("\n") + 1
            is_alike = text.count(reader.separator) == lines * (len(reader.columns) - 1)
        return file.estimated_lines if is_alike else None

    def read(
        self, files: Sequence[TextFile], columns: Sequence[str]
    ) -> tuple[pl.DataFrame, list[int]]:
        return self._reader.joined(files, columns)

    def _opening_of(self, text: str) -> str:
        line = text.partition("\n")[0]
        return line if self._reader.header else re.sub(r"\w*\d\w*", "0", line)


@struct
class _SeparatorTrial:
    """A separator, with the first rows as it divides them and the lines before each row."""

    separator: str
    rows: Sequence[Sequence[str]]
    lines_before: Sequence[int]
    heading: Heading

    @classmethod
    def at(cls, beginning: str, separator: str, options: DataOptions) -> "_SeparatorTrial":
        lines = "\n".join(beginning.split("\n", 4 * ROWS_SEEN)[: 4 * ROWS_SEEN])
        reader = csv_rows(with_simple_separator(lines.encode(), separator).decode(), separator)
        rows, ends = [], [0]
        with suppress(csv.Error):
            for row in islice(reader, ROWS_SEEN):
                rows.append(row)
                ends.append(reader.line_num)
        return cls(separator, rows, ends, find_heading(rows, options))

    @property
    def fit(self) -> tuple[bool, bool, float]:
        """A key that is greater if the usual names appear, and then if more rows have one width."""
        widths = Counter(len(row) for row in self.rows if row)
        even = widths[len(self.heading.columns)] / max(widths.total(), 1)
        even *= len(self.heading.columns) > 1
        named = self.heading.recognised and (self.separator != " " or even > 0.5)
        return named, even > 0.5 and self.separator != " ", even


def _single_column(
    tried: Sequence[_SeparatorTrial], file: DataFile, options: DataOptions
) -> _SeparatorTrial | None:
    """The file as one column of times, event types or a segment, as a production sample may be."""
    if any(len(row) > 1 for trial in tried if trial.separator != " " for row in trial.rows):
        return None
    whole = _SeparatorTrial.at(file.beginning, ",", options)
    name = whole.rows[0] if whole.rows else ()
    is_segment = {*map(key_of, name)} & {key_of(str(segment)) for segment in options.segments}
    is_named = is_segment or any(_names_role(name, role, options) for role in ("time", "event"))
    return replace(whole, heading=_header_at(0, name, False)) if is_named else None


def find_heading(rows: Sequence[Row], options: DataOptions) -> Heading:
    """Finds the header among a table's first rows, below any titles, or that there is none."""
    filled = {i: row for i, row in enumerate(rows) if sum(bool(c.strip()) for c in row) > 1}
    if options.header is not False:
        for index, row in filled.items():
            if _names_user_and_item(row, options) and not any(map(_is_value, (row[0], row[-1]))):
                return _header_at(index, row, recognised=True)
    body = {i: row for i, row in filled.items() if not row[0].startswith("#")}
    if not body:
        return Heading(0, False, numbered(1))
    width = Counter(map(len, body.values())).most_common(1)[0][0]
    index, *below = (i for i, row in body.items() if len(row) == width)
    if _is_header(body[index], [body[i] for i in below], options):
        return _header_at(index, body[index], _names_user_and_item(body[index], options))
    return Heading(min(body), False, numbered(width))


def _is_header(row: Row, below: Sequence[Row], options: DataOptions) -> bool:
    """Whether the first full row is a header: it has usual names, or words above numbers."""
    if options.header is not None:
        return options.header
    if _names_user_and_item(row, options):
        return True
    above_values = [
        name
        for name, *cells in zip(row, *below, strict=True)
        if cells and name.strip() not in options.missing and all(map(_is_value, cells))
    ]
    if any(map(_is_value, row)):  # Features may be named by numbers, as Ali-CCP's are.
        return _names_role(above_values, "label", options)
    words_above_values = bool(above_values)
    digits = [bool(re.search(r"\d", cell)) for cells in (row, *below) for cell in cells[:2]]
    words_above_values |= (
        len(below) > 4 and not any(digits[:2]) and all(digits[2:])
    )  # As above U12.
    return words_above_values or any(_names_role(row, r, options) for r in ("user", "item", "time"))


def _header_at(index: int, row: Row, recognised: bool) -> Heading:
    """The heading whose header is this row, which has `index` rows above it."""
    recbole = all(_RECBOLE_TYPE.search(cell.strip()) for cell in row)
    return Heading(index, True, distinct(_untyped(row)), recognised, recbole)


def _untyped(row: Row) -> list[str]:
    """The names without RecBole's types, such as `:token`."""
    return [_RECBOLE_TYPE.sub("", cell.strip()) for cell in row]


def _names_role(row: Row, role: str, options: DataOptions) -> bool:
    """Whether the row has the column name that is given or usual for the role."""
    given, cells = getattr(options, role), _untyped(row)
    if isinstance(given, str) and not given.isdigit() and given.lower() != NONE:
        given = key_of(_RECBOLE_TYPE.sub("", given))
        if given in map(key_of, cells):
            return True
    return bool(candidates(role, cells))


def _names_user_and_item(row: Row, options: DataOptions) -> bool:
    return _names_role(row, "user", options) and _names_role(row, "item", options)


def _is_value(cell: str) -> bool:
    """Whether the cell is a number or a date, rather than a name."""
    return bool(_VALUE.fullmatch(cell.strip()))
