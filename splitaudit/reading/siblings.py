"""Reads many small files of one form together, since a call to a library costs more than a file.

Whatever goes wrong that way, the files are read one by one, which names the file and row at fault.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.tables import POLARS_FAILURES, FileForm, RawTable
from splitaudit.structs import struct

if TYPE_CHECKING:
    from splitaudit.reading.streams import TextFile

T = TypeVar("T")

SMALL_BYTES = 1 << 20
_RUN_BYTES, _RUN_CELLS = 1 << 23, 1 << 21


@struct
class Sibling:
    """The `Reader` of a small file that has the `form` of an earlier one.

    `open` opens it alone, and `constants` are the columns that its folders give it. Whatever wraps
    the reader to change its rows thereby has the file read alone.
    """

    form: FileForm
    file: "TextFile"
    open: Callable[[], RawTable]
    constants: Mapping[str, str | None] = field(default_factory=dict)

    def __call__(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return self._alone.read(columns)

    @cached_property
    def _alone(self) -> RawTable:
        return self.open()


def is_sibling(table: RawTable) -> bool:
    """Whether the table has the columns and types of an earlier one that has rows."""
    return isinstance(table.read, Sibling)


def sibling_runs(
    things: Iterable[T], table_of: Callable[[T], RawTable | None]
) -> Iterator[list[T]]:
    """The things in order, in runs of as many siblings as make a batch. Others come alone."""
    run: list[T] = []
    key, size, cells = None, 0, 0
    for thing in things:
        table, own = table_of(thing), None
        if table and isinstance(table.read, Sibling):
            own = id(table.read.form), table.columns
        if run and (not own or own != key or size > _RUN_BYTES or cells > _RUN_CELLS):
            yield run
            run, size, cells = [], 0, 0
        run.append(thing)
        if table and own:
            size, cells = size + (table.bytes or 0), cells + table.rows * len(table.columns)
        key = own
    if run:
        yield run


def read_together(
    run: Sequence[RawTable], columns: Sequence[str]
) -> tuple[pl.DataFrame, list[int]] | None:
    """The columns of a run in one frame, and each table's rows. None if they must be read alone."""
    readers = [table.read for table in run if isinstance(table.read, Sibling)]
    if len(readers) < 2:
        return None
    first = readers[0]
    stored = [column for column in columns if column not in first.constants] or run[0].columns[:1]
    with suppress(InputError, *POLARS_FAILURES):
        rows, lengths = first.form.read([reader.file for reader in readers], stored)
        if len(rows) == sum(lengths):  # Else a blank line or a quote hides where a file ends.
            each = np.repeat(np.arange(len(run)), lengths)
            return rows.with_columns(
                pl.Series(name, [reader.constants[name] for reader in readers], pl.String)[each]
                for name in columns
                if name in first.constants
            )[list(columns)], lengths
    return None


def as_one(run: Sequence[RawTable]) -> RawTable:
    """A run as one table, whose name and first rows are those of its first."""
    first = run[0].read_first or run[0].read
    return run[0] if len(run) == 1 else replace(run[0], read=partial(_all, run), read_first=first)


def _all(run: Sequence[RawTable], columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    if together := read_together(run, columns):
        return iter(together[:1])
    return (rows for table in run for rows in table.read(columns))
