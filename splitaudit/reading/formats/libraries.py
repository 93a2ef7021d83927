"""What the adapters of databases and versioned tables share, whose own libraries read them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading import tables
from splitaudit.reading.tables import RawTable

Scan = Callable[[Sequence[str], int | None], Iterable[pl.DataFrame]]
"""Yields batches of columns. Given a number, it may stop after so many rows."""


def require(library: str, extra: str, name: str) -> Any:
    """The library that reads `name`, or else an error with the line that installs it."""
    try:
        return import_module(library)
    except ModuleNotFoundError:
        raise InputError(
            f"{name} is read with {library}, which is not installed. "
            f"Run: pip install 'splitaudit[{extra}]'"
        ) from None


def scanned_table(
    name: str, format: str, columns: Iterable[str], rows: int, scan: Scan
) -> RawTable:
    """A table that reads with `scan`, which must survive pickling to reach Spark's executors."""
    read, first = (partial(_batches, scan, limit) for limit in (None, tables.FIRST_ROWS))
    return RawTable(name, format, tuple(columns), read, rows, read_first=first)


def _batches(scan: Scan, limit: int | None, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The scan's batches, gathered into fewer and larger ones: a table may have many tiny files."""
    held: list[pl.DataFrame] = []
    rows = 0
    for batch in scan(columns, limit):
        held.append(batch)
        rows += len(batch)
        if limit and rows >= limit:
            break
        if not limit and rows >= tables.batch_rows(len(columns)) // 2:
            yield pl.concat(held, how="vertical_relaxed", rechunk=True)[list(columns)]
            held, rows = [], 0
    if rows:
        yield pl.concat(held, how="vertical_relaxed", rechunk=True)[:limit, list(columns)]


@contextmanager
def refusing(name: str, remedy: str) -> Iterator[None]:
    """Turns a library's failure into an `InputError`. Theirs have no common class."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        raise InputError(f"{name} cannot be read: {tables.cause_of(error)}. {remedy}") from error
