"""What every format becomes: named columns of raw cells that can be read in batches."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from splitaudit.data.memory import fitting, width_of
from splitaudit.data.schema import Padding
from splitaudit.errors import InputError
from splitaudit.reading.cells import tidied
from splitaudit.reading.options import PLUS
from splitaudit.reading.times.joining import joined_time
from splitaudit.structs import struct

if TYPE_CHECKING:
    from splitaudit.reading.streams import DataFile, TextFile

MAX_COLUMNS = 10_000
BATCH_ROWS = 1 << 20
FIRST_ROWS = 10_000
_GENEROUS_CELL_BYTES = 256
USUAL_ORDER = {"user": 1, "item": 2, "rating": 3, "time": 4}
POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_PATTERN = re.compile(r"\^.*\$", re.DOTALL)

Reader = Callable[[Sequence[str]], Iterator[pl.DataFrame]]


@struct
class ColumnarReader:
    """A `Reader` of a file that stores text as codes, and whose rows can be read from anywhere.

    `coded` gives the codes as they are, and `between(start, end)` reads only those rows. Whatever
    wraps the reader to change its rows thereby hides both, which would not match them.
    """

    read: Reader
    coded: Reader
    between: Callable[[int, int], Reader]

    def __call__(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return self.read(columns)

    def with_codes(self, columns: Sequence[str], coded: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Batches of the `columns`, and beside them the `coded` ones as categories."""
        codes = self.coded(coded)
        held = next(codes, pl.DataFrame())
        for rows in self.read(columns):
            while len(held) < len(rows):
                held = pl.concat([held, next(codes)])
            yield rows.hstack(held.head(len(rows)))
            held = held.slice(len(rows))


class FileForm(Protocol):
    """The columns, types and dialect of a file, by which others like it are opened quickly."""

    def rows_of(self, file: "DataFile") -> int | None:
        """About how many rows another file has, if it has this form."""

    def read(
        self, files: Sequence["TextFile"], columns: Sequence[str]
    ) -> tuple[pl.DataFrame, list[int]]:
        """The columns of some such files in one frame, and how many rows each should give."""


@struct
class RawTable:
    """A file or frame before its columns have roles.

    Attributes:
        read: Yields batches of the columns it is given, in the order of the rows.
        rows: The number of rows, which for text is an estimate.
        found: The options that were guessed on opening, such as the separator.
        usual: The column number of each role, where the format or the publisher fixes it.
        read_first: Yields only the first rows, for guesses, where `read`'s first batch is large.
        read_quickly: As `read`, but may give the columns of its second argument as integers.
        joined: The parts of a time that `with_time` has joined into the last column.
        joined_format: How that time is spelt, if the config says so.
        history: The column of lists of items that precede each row's item, if rows have such.
        padding: What was left out of the lists of this table and of those opened with it.
        version: That of a Delta table, or the snapshot of an Iceberg table.
        form: Gives the file's form, if files that have it can be read together.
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
    joined_format: str | None = None
    history: str | None = None
    padding: Padding | None = None
    version: int | str | None = None
    form: Callable[[], FileForm] | None = None

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has {len(self.columns):,} columns, above the limit of "
                f"{MAX_COLUMNS:,}. A log has one event a row; for a matrix of ratings, "
                "set data.format: matrix."
            )

    def first_rows(self, columns: Sequence[str]) -> pl.DataFrame:
        """The first batch that has any rows, from which roles and types are guessed."""
        empty = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        read = self.read_first or self.read
        rows = next(filter(len, read(self.stored_columns(columns))), None)
        return empty if rows is None else self.add_joined_time(rows)[list(columns)]

    def sample(self, column: str, missing: Sequence[str]) -> pl.Series:
        """The first cells of a column, trimmed and without the missing ones."""
        return tidied(self.first_rows([column])[:, 0], missing).drop_nulls()

    def wrapped(
        self, wrap: Callable[[Reader, Sequence[str]], Iterator[pl.DataFrame]]
    ) -> "RawTable":
        """The table with every reading done as `wrap(read, columns)`."""
        read, first = (partial(wrap, read) for read in (self.read, self.read_first or self.read))
        return replace(self, read=read, read_first=first, read_quickly=None)

    def without_patterns(self) -> "RawTable":
        """The table with `distinct` names, if Polars would take one for a pattern, as `^x$`."""
        if not any(map(_PATTERN.fullmatch, self.columns)):
            return self
        names = distinct(self.columns)
        stored = dict(zip(names, self.columns, strict=True))

        def renamed(read: Reader, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            for rows in read([stored[name] for name in columns]):
                yield pl.DataFrame({name: rows[stored[name]] for name in columns})

        return replace(self.wrapped(renamed), columns=names)

    def cells(self, column: str) -> Iterator[pl.Series]:
        """All cells of a column, in batches."""
        batches = self.read(self.stored_columns([column]))
        return (self.add_joined_time(rows)[column] for rows in batches)

    def with_time(self, name: str | None, format: str | None = None) -> "RawTable":
        """The table with a column `DAY + TIME` added, if `name` asks to join columns."""
        if name is None or name in self.columns:
            return self
        parts = tuple(name.split(PLUS))
        return replace(self, columns=(*self.columns, name), joined=parts, joined_format=format)

    def stored_columns(self, columns: Iterable[str]) -> list[str]:
        """What to `read` for these columns: its parts in place of a joined time."""
        parts = {self.columns[-1]: self.joined} if self.joined else {}
        return [*dict.fromkeys(part for c in columns for part in parts.get(c, (c,)))]

    def add_joined_time(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Stored rows with the joined time, if they have all parts of one."""
        if not self.joined or not set(self.joined) <= set(rows.columns):
            return rows
        times = joined_time([rows[part] for part in self.joined], self.joined_format)
        return rows.with_columns(times.alias(self.columns[-1]))


def batch_rows(columns: int) -> int:
    """How many rows to read at a time: fewer of a wide table, but enough to keep calls cheap."""
    return BATCH_ROWS if columns < 16 else BATCH_ROWS >> min((columns // 4).bit_length(), 5)


def frame_table(name: str, frame: pl.LazyFrame, format: str | None = None) -> RawTable:
    """A table that reads from a Polars query."""
    with refusing_damage(name, format):
        columns = tuple(frame.collect_schema())
        rows = frame.select(pl.len()).collect().item()
    read, first = (partial(query_batches, name, format, frame, n) for n in (None, FIRST_ROWS))
    if format in ("parquet", "ipc"):
        read = partial(_file_batches, name, format, frame, rows)
    return RawTable(name, format, columns, read, rows, read_first=first)


def _file_batches(
    name: str, format: str, scan: pl.LazyFrame, rows: int, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Reads a file in slices that fit the room. In one run, Polars would read far ahead."""
    step = max(rows, 1)
    if fitting(step, _GENEROUS_CELL_BYTES * len(columns)) < rows:
        step = fitting(rows, 4 * width_of(next(query_batches(name, format, scan, 1000, columns))))
    for start in range(0, rows, step):
        own = scan.slice(start, step) if step < rows else scan
        yield from query_batches(name, format, own, None, columns)


def query_batches(
    name: str, format: str | None, frame: pl.LazyFrame, limit: int | None, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Reads columns, up to `limit` rows, in one run: a second may give another order."""
    with refusing_damage(name, format):
        names = frame.collect_schema().names()
        chosen = frame.select(pl.nth(names.index(column)) for column in columns)
        if limit:
            yield chosen.head(limit).collect()
        else:
            yield from streamed(chosen, batch_rows(len(columns)))


def streamed(query: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    """The query's result in batches of so many rows, or its error."""
    batches: Any = query.collect_batches(chunk_size=rows)
    yield from batches
    # Polars 1.35 ends a failed query as if it were complete, and keeps the error in its task.
    if task := getattr(batches, "_fut", None):
        batches._fut = None
        task.result()


@contextmanager
def refusing_damage(name: str, format: str | None, *others: type[Exception]) -> Iterator[None]:
    """Turns a failure of Polars, or one of the `others`, into an `InputError` with the name."""
    failures: tuple[type[BaseException], ...] = (*POLARS_FAILURES, *others)
    try:
        yield
    except failures as error:
        remedy = f"Check that it is a whole, undamaged {format} file." if format else ""
        raise InputError(f"{name} cannot be read: {cause_of(error)}. {remedy}".strip()) from error


def cause_of(error: BaseException) -> str:
    """The first line of a library's message, without paths and URLs, which may hold secrets."""
    return re.sub(r"\S*[/\\]\S*", "...", str(error).partition("\n")[0])[:200].rstrip(".")


@lru_cache(maxsize=MAX_COLUMNS)
def key_of(name: str) -> str:
    """A name without its case, spacing, punctuation or the mark of a repeated name."""
    return re.sub(r" \(column \d+\)$|[\W_]", "", name).casefold()


def words_of(name: str) -> list[str]:
    """The words and numbers of a name in lower case: trnMat_2.pkl has trn, mat, 2 and pkl."""
    return re.findall("[a-z]+|[0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def numbered(width: int) -> tuple[str, ...]:
    """Names for the columns of a table without a header: column_1, column_2 and so on."""
    return tuple(f"column_{number}" for number in range(1, width + 1))


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """A header's names, with their number added to empty and repeated ones, and to patterns."""
    seen: dict[str, None] = {}
    for number, cell in enumerate(names, 1):
        name = cell.strip() or f"column_{number}"
        while name in seen or _PATTERN.fullmatch(name):
            name = f"{name} (column {number})"
        seen[name] = None
    return tuple(seen)


def negatives_column(table: RawTable) -> str | None:
    """The column that lists each row's sampled negatives, as ReChorus's `neg_items` does."""
    names = r"neg(ative)?(s|_?(item|sample)s|_?item_?(ids|id_?list|list))"
    return next(
        (c for c in table.columns if re.fullmatch(names, c.partition(":")[0].lower())), None
    )
