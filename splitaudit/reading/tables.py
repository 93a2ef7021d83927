"""What every format becomes: named columns of raw cells that can be read in batches."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.cells import tidied
from splitaudit.reading.options import MISSING

MAX_COLUMNS = 10_000
BATCH_ROWS = 1 << 20
FIRST_ROWS = 10_000
USUAL_ORDER = {"user": 1, "item": 2, "rating": 3, "time": 4}
POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
PLUS = " + "
# How a workbook pads a time of day, and a date, into a whole time.
NO_DAY, MIDNIGHT = "1899-12-3[01] ", r"[ T]00:00(:00(\.0+)?)?$"

Reader = Callable[[Sequence[str]], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class RawTable:
    """A file or frame before its columns have roles.

    `read(columns)` gives those columns in order. Guesses are made from its first batch, or from
    `read_first` where that batch is large. `read_quickly(columns, numeric)` is as `read`, but may
    give `numeric` columns as integers where that loses nothing. `found` holds the options that
    were guessed on opening, and `usual` the column numbers that the publisher gives to roles.
    `joined` has the columns that `with_time` made the last one of.
    """

    name: str
    format: str | None
    columns: tuple[str, ...]
    read: Reader
    rows: int
    bytes: int | None = None
    header: bool = True
    found: Mapping[str, Any] = field(default_factory=dict)
    usual: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    read_first: Reader | None = None
    read_quickly: Callable[[Sequence[str], Sequence[str]], Iterator[pl.DataFrame]] | None = None
    path: Path | None = None
    joined: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has {len(self.columns):,} columns, above the limit of "
                f"{MAX_COLUMNS:,}. A log has one event a row; for a matrix of ratings, "
                "set data.format: matrix."
            )

    def first_rows(self, columns: Sequence[str]) -> pl.DataFrame:
        empty = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        rows = next(filter(len, (self.read_first or self.read)(self.stored(columns))), None)
        return empty if rows is None else self.completed(rows)[list(columns)]

    def cells(self, column: str) -> Iterator[pl.Series]:
        return (self.completed(batch)[column] for batch in self.read(self.stored([column])))

    def with_time(self, name: str | None) -> "RawTable":
        """With a column `DAY + TIME`, if that is the name and the table has only its two halves."""
        if name is None or name in self.columns:
            return self
        return replace(self, columns=(*self.columns, name), joined=tuple(name.split(PLUS)))

    def stored(self, columns: Iterable[str]) -> list[str]:
        """What to `read` for these columns: the two halves in place of a joined time."""
        halves = {self.columns[-1]: self.joined} if self.joined else {}
        return [*dict.fromkeys(half for c in columns for half in halves.get(c, (c,)))]

    def completed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Stored rows with the joined time, if they have both halves of one."""
        if not self.joined or not set(self.joined) <= set(rows.columns):
            return rows
        day, clock = (_half_of_a_time(rows[half]) for half in self.joined)
        return rows.with_columns((day + " " + clock).alias(self.columns[-1]))


def _half_of_a_time(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Time:
        return cells.dt.to_string("%T%.f")
    text = (cells.dt.date() if cells.dtype == pl.Datetime else cells).cast(pl.String)
    return tidied(text, MISSING).str.replace(f"^{NO_DAY}", "").str.replace(MIDNIGHT, "")


def key_of(name: str) -> str:
    """A name without its case, spacing, punctuation or the mark of a repeated name."""
    return re.sub(r" \(column \d+\)$|[\W_]", "", name).casefold()


def numbered(width: int) -> tuple[str, ...]:
    return tuple(f"column_{number}" for number in range(1, width + 1))


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """A header's names, with empty and repeated ones told apart by their number."""
    seen: dict[str, None] = {}
    for number, cell in enumerate(names, 1):
        name = cell.strip() or f"column_{number}"
        while name in seen:
            name = f"{name} (column {number})"
        seen[name] = None
    return tuple(seen)


def frame_table(name: str, frame: pl.LazyFrame, format: str | None = None) -> RawTable:
    with refusing_damage(name, format):
        columns = tuple(frame.collect_schema())
        rows = frame.select(pl.len()).collect().item()
    scan = _Scan(name, format, frame, columns)
    return RawTable(name, format, columns, scan.batches, rows, read_first=scan.first)


@dataclass(frozen=True)
class _Scan:
    name: str
    format: str | None
    frame: pl.LazyFrame
    columns: tuple[str, ...]

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """From one run of the query, since a second need not give the rows in the same order."""
        with refusing_damage(self.name, self.format):
            yield from self._only(columns).collect_batches(chunk_size=BATCH_ROWS)

    def first(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        with refusing_damage(self.name, self.format):
            yield self._only(columns).head(FIRST_ROWS).collect()

    def _only(self, columns: Sequence[str]) -> pl.LazyFrame:
        return self.frame.select(pl.nth(self.columns.index(column)) for column in columns)


@contextmanager
def refusing_damage(name: str, format: str | None) -> Iterator[None]:
    try:
        yield
    except POLARS_FAILURES as error:
        # The library's words may hold a whole path, or a URL with its credentials.
        cause = re.sub(r"\S*[/\\]\S*", "...", str(error).partition("\n")[0])[:200]
        remedy = f"Check that it is a whole, undamaged {format} file." if format else ""
        raise InputError(f"{name} cannot be read: {cause}. {remedy}".strip()) from error
