"""Turns a table's raw cells into the typed columns that the engines take."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import polars as pl

from splitaudit.data.schema import Part, Role, is_verbatim
from splitaudit.errors import InputError
from splitaudit.reading.cells import (
    BadCellError,
    flags,
    ids,
    integers_or_tidied,
    numbers,
    plain_numbers,
    tidied,
)
from splitaudit.reading.options import DataOptions
from splitaudit.reading.siblings import read_together, sibling_runs
from splitaudit.reading.tables import ColumnarReader, RawTable
from splitaudit.reading.times.parsing import UNIT_NAMES, Epochs, TimeFormat
from splitaudit.structs import struct

MAX_ID_BYTES = 1 << 16

Convert = Callable[[pl.Series], pl.Series]


class Field(NamedTuple):
    """A table's column, and the function that converts its cells unless they stay as they are.

    The cells of a `coded` one are a few texts, and may be read as categories.
    """

    column: str
    convert: Convert | None = None
    coded: bool = False


@struct
class Conversion:
    """Reads a table as typed batches when called. `fields` has each column of the batches.

    If the table is only a slice of a file, `start` rows of the file come before it.
    """

    table: RawTable
    fields: Mapping[str, Field]
    start: int = 0

    @property
    def columns(self) -> list[str]:
        """The only columns of the table that are read."""
        return self.table.stored_columns(field.column for field in self.fields.values())

    def __call__(self) -> Iterator[pl.DataFrame]:
        before = self.start
        for raw in self._raw():
            if raw.height:
                yield self.typed(raw, before)
            before += raw.height

    def slices(self, count: int) -> list["Conversion"]:
        """The table in up to so many slices that can be read apart, or else whole."""
        table, read = self.table, self.table.read
        if not isinstance(read, ColumnarReader) or min(count, table.rows) < 2:
            return [self]
        bounds = sorted({table.rows * number // count for number in range(count + 1)})
        return [
            Conversion(replace(table, read=read.between(a, b), rows=b - a), self.fields, a)
            for a, b in pairwise(bounds)
        ]

    def typed(self, raw: pl.DataFrame, before: int) -> pl.DataFrame:
        """Converts a raw batch that has `before` rows above it in the table."""
        raw = self.table.add_joined_time(raw)
        return pl.DataFrame({name: self._converted(name, raw, before) for name in self.fields})

    def _raw(self) -> Iterator[pl.DataFrame]:
        """The raw batches. The reader may parse integers, except in verbatim columns."""
        columns = self.columns
        plain = self.table.stored_columns(f.column for f in self.fields.values() if not f.coded)
        coded = [column for column in columns if column not in plain]
        if coded and isinstance(self.table.read, ColumnarReader):
            return self.table.read.with_codes(plain, coded)
        if not self.table.read_quickly:
            return self.table.read(columns)
        kept = {field.column for key, field in self.fields.items() if is_verbatim(key)}
        kept |= set(self.table.joined)
        return self.table.read_quickly(columns, [c for c in columns if c not in kept])

    def _converted(self, name: str, raw: pl.DataFrame, before: int) -> pl.Series:
        """One column of the batch. A bad cell is refused with its file, row and column."""
        column, convert, _ = self.fields[name]
        try:
            return convert(raw[column]) if convert else raw[column]
        except BadCellError as bad:
            cells = raw[column].slice(bad.index, 1)
            # A date outside the calendar can only be shown as its number.
            cell = str((cells.to_physical() if cells.dtype.is_temporal() else cells).to_list()[0])
            place = f"{self.table.name}, row {before + bad.index + 1:,}, column {column!r}"
            raise bad.at(f"{place}: {cell[:80]!r}") from None


def read_parts(parts: Sequence[Part]) -> Iterator[tuple[pl.DataFrame, dict[int, int]]]:
    """The batches of all parts in order, each with how many rows it has of which part.

    Small files that are converted alike come in one batch.
    """
    own = {n: part.batches for n, part in enumerate(parts) if isinstance(part.batches, Conversion)}
    for run in sibling_runs(range(len(parts)), lambda n: own[n].table if n in own else None):
        for _, group in groupby(run, lambda n: own[n].fields if n in own else None):
            alike = list(group)
            if joined := len(alike) > 1 and _converted_together([own[n] for n in alike]):
                yield joined[0], dict(zip(alike, joined[1], strict=True))
            else:
                yield from ((b, {n: len(b)}) for n in alike for b in parts[n].batches())


def _converted_together(run: Sequence[Conversion]) -> tuple[pl.DataFrame, list[int]] | None:
    """The rows of some siblings as one batch, and how many each has. None if a cell is bad."""
    if found := read_together([conversion.table for conversion in run], run[0].columns):
        with suppress(InputError):
            return run[0].typed(found[0], 0), found[1]
    return None


def to_id(missing: Sequence[str], decimals: bool, cells: pl.Series) -> pl.Series:
    """The cells as ids, of which none may be longer than the limit."""
    found = ids(cells, missing, decimals=decimals)
    if found.dtype == pl.String and (long := found.str.len_bytes() > MAX_ID_BYTES).any():
        raise BadCellError(
            long,
            f"is longer than the limit of {MAX_ID_BYTES >> 10} KiB for an id. Look for a quote "
            "that does not close, or name another column.",
        )
    return found


def to_ticks(
    time_format: TimeFormat | None, per_second: int, options: DataOptions, cells: pl.Series
) -> pl.Series:
    """Times as ticks, `per_second` of them a second. A table without any time has no format."""
    if time_format is None:
        return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    present = integers_or_tidied(cells, options.missing)
    ticks = time_format.ticks(present, per_second)
    problem = "is not a time that can be read. If all are spelt so, set data.time_format."
    if isinstance(time_format, Epochs):
        unit = UNIT_NAMES[time_format.unit]
        problem = f"is not a time in {unit} since 1970, as the other rows are."
    return _checked(ticks, present, options, f"{problem} To leave such rows out, set")


def to_other_ticks(own: int, per_second: int, convert: Convert, cells: pl.Series) -> pl.Series:
    """Times that `convert` reads at `own` ticks a second, in the ticks of the events' times."""
    ticks = convert(cells)
    return ticks // (own // per_second) if own > per_second else ticks * (per_second // own)


def to_number(role: Role, options: DataOptions, cells: pl.Series) -> pl.Series:
    """The cells of a role that holds numbers or flags, as Float64. True is 1, and false 0."""
    present = tidied(cells, options.missing)
    if role.content == "flags":
        parse, what = flags, "a number, true or false"
    else:
        parse, what = numbers, "a number"
    problem = f"is not {what}. To ignore it, set data.{role}: none or"
    return _checked(parse(present), present, options, problem)


def to_clicks(options: DataOptions, cells: pl.Series) -> pl.Series:
    """Labels of which only the positive ones are stored, as a join with a table of clicks gives."""
    return to_number(Role.LABEL, options, cells).fill_null(0.0)


def to_category(missing: Sequence[str], cells: pl.Series) -> pl.Series:
    """The cells as text, in which 1 and 1.0 are one category."""
    return ids(cells, missing).cast(pl.String)


def to_sort_key(dtype: type[pl.DataType], options: DataOptions, cells: pl.Series) -> pl.Series:
    """The cells of an `order_by` column, in a type that sorts them."""
    present = tidied(cells, options.missing)
    if dtype == pl.String:  # So that 9:05 sorts before 10:05.
        return present.cast(pl.String).str.replace(r"^(\d:\d\d)", "0$1")
    keys = numbers(present) if dtype == pl.Float64 else present.cast(dtype, strict=False)
    problem = "is not a number, as the other rows of data.order_by are. To ignore such cells, set"
    return _checked(keys, present, options, problem)


def to_cells(missing: Sequence[str], numeric: bool, cells: pl.Series) -> pl.Series:
    """The tidied cells in their own type. In a `numeric` column, the text 1.234,5 is 1234.5."""
    present = tidied(cells, missing)
    return plain_numbers(present) if numeric and present.dtype == pl.String else present


def _checked(read: pl.Series, present: pl.Series, options: DataOptions, problem: str) -> pl.Series:
    """Returns `read`. A `present` cell that became null is refused, unless bad rows are skipped.

    Markers of missing cells count in any case here, since `n/a` is no number and no time.
    """
    if options.bad_rows == "error" and read.null_count() > present.null_count():
        bad = read.is_null() & present.is_not_null()
        if present.dtype == pl.String:
            bad &= ~present.str.to_lowercase().is_in([mark.lower() for mark in options.missing])
        if bad.any():
            raise BadCellError(bad, f"{problem} data.bad_rows: skip.")
    return read
