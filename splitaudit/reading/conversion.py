"""Turns a table's raw cells into the typed columns that the core takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from splitaudit.data.schema import EXTRA
from splitaudit.errors import InputError
from splitaudit.reading.cells import (
    BadCellError,
    ids,
    numbers,
    plain_numbers,
    tidied,
    truths,
    values,
)
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import RawTable
from splitaudit.reading.times.inference import TimeFormat
from splitaudit.reading.times.numeric import UNIT_NAMES, Epochs

MAX_ID_BYTES = 1 << 16

Convert = Callable[[pl.Series], pl.Series]


@dataclass(frozen=True)
class Conversion:
    """`fields` gives each delivered column its column in the table and the way to convert it."""

    table: RawTable
    fields: Mapping[str, tuple[str, Convert]]

    @property
    def columns(self) -> list[str]:
        return self.table.stored(column for column, _ in self.fields.values())

    def __call__(self) -> Iterator[pl.DataFrame]:
        before = 0
        for raw in self._raw():
            if raw.height:
                yield self.typed(raw, before)
            before += raw.height

    def typed(self, raw: pl.DataFrame, before: int) -> pl.DataFrame:
        """A batch that has `before` rows above it in the table."""
        raw = self.table.completed(raw)
        return pl.DataFrame({name: self._converted(name, raw, before) for name in self.fields})

    def _raw(self) -> Iterator[pl.DataFrame]:
        columns = self.columns
        if not self.table.read_quickly:
            return self.table.read(columns)
        kept = {column for name, (column, _) in self.fields.items() if name.startswith(EXTRA)}
        kept |= set(self.table.joined)
        return self.table.read_quickly(columns, [c for c in columns if c not in kept])

    def _converted(self, name: str, raw: pl.DataFrame, before: int) -> pl.Series:
        column, convert = self.fields[name]
        try:
            return convert(raw[column])
        except BadCellError as bad:
            cells = raw[column].slice(bad.index, 1)
            # A date outside the calendar can only be shown as its number.
            cell = str((cells.to_physical() if cells.dtype.is_temporal() else cells).to_list()[0])
            raise InputError(
                f"{self.table.name}, row {before + bad.index + 1:,}, column {column!r}: "
                f"{cell[:80]!r} {bad.problem}"
            ) from None


def to_id(missing: Sequence[str], decimals: bool, cells: pl.Series) -> pl.Series:
    labels = ids(cells, missing, decimals=decimals)
    if labels.dtype == pl.String and (long := labels.str.len_bytes() > MAX_ID_BYTES).any():
        raise BadCellError(
            long,
            f"is longer than the limit of {MAX_ID_BYTES >> 10} KiB for an id. Look for a quote "
            "that does not close, or name another column.",
        )
    return labels


def to_ticks(
    time_format: TimeFormat | None, per_second: int, options: DataOptions, cells: pl.Series
) -> pl.Series:
    if time_format is None:
        return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    present = values(cells, options.missing)
    ticks = time_format.ticks(present, per_second)
    if isinstance(time_format, Epochs):
        problem = (
            f"is not a time in {UNIT_NAMES[time_format.unit]} since 1970, as the other rows are."
        )
    else:
        problem = "is not a time that can be read. If all are spelt so, set data.time_format."
    return _complete(ticks, present, options, f"{problem} To leave such rows out, set")


def to_rating(options: DataOptions, cells: pl.Series) -> pl.Series:
    present = tidied(cells, options.missing)
    problem = "is not a number. To ignore it, set data.rating: none or"
    return _complete(numbers(present), present, options, problem)


def to_label(options: DataOptions, cells: pl.Series) -> pl.Series:
    present = tidied(cells, options.missing)
    problem = "is not a number, true or false. To ignore it, set data.label: none or"
    return _complete(truths(present), present, options, problem)


def to_event(missing: Sequence[str], cells: pl.Series) -> pl.Series:
    return ids(cells, missing).cast(pl.String)


def to_order(dtype: type[pl.DataType], options: DataOptions, cells: pl.Series) -> pl.Series:
    present = tidied(cells, options.missing)
    if dtype == pl.String:  # So that 9:05 sorts before 10:05.
        return present.cast(pl.String).str.replace(r"^(\d:\d\d)", "0$1")
    keys = numbers(present) if dtype == pl.Float64 else present.cast(dtype, strict=False)
    problem = "is not a number, as the other rows of data.order_by are. To ignore such cells, set"
    return _complete(keys, present, options, problem)


def to_extra(missing: Sequence[str], numeric: bool, cells: pl.Series) -> pl.Series:
    present = tidied(cells, missing)
    return plain_numbers(present) if numeric and present.dtype == pl.String else present


def as_it_came(cells: pl.Series) -> pl.Series:
    return cells


def _complete(read: pl.Series, present: pl.Series, options: DataOptions, problem: str) -> pl.Series:
    """Refuses what could not be read. Unlike an id, `n/a` here can only mean `N/A`."""
    if options.bad_rows == "error" and read.null_count() > present.null_count():
        bad = read.is_null() & present.is_not_null()
        if present.dtype == pl.String:
            bad &= ~present.str.to_lowercase().is_in([mark.lower() for mark in options.missing])
        if bad.any():
            raise BadCellError(bad, f"{problem} data.bad_rows: skip.")
    return read
