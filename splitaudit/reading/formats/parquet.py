"""The adapter for Parquet files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

from splitaudit.data.memory import ROOM, fitting, width_of
from splitaudit.reading import tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import DataFile, TextFile
from splitaudit.reading.tables import BATCH_ROWS, FIRST_ROWS, ColumnarReader, RawTable, Reader
from splitaudit.structs import struct

# While a column is read, Arrow holds its dictionary and a page, as stored and unpacked.
_COLUMN_BYTES = 3 << 20
_ROWS_MEASURED = 1000


def parquet_table(file: DataFile, options: DataOptions) -> RawTable:
    scan = pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
    with tables.refusing_damage(file.name, "parquet"):
        scan = with_instants(scan, options, partial(_int96_columns, file.path))
        types = scan.collect_schema()
    table = tables.frame_table(file.name, scan, "parquet")
    own = _ParquetFile(file.path, file.name, scan, types, table.rows)
    read = ColumnarReader(own.batches, own.dictionaries, own.between)
    return replace(table, read=read, read_first=own.first, form=partial(_ParquetForm, own, options))


def with_instants(
    scan: pl.LazyFrame, options: DataOptions, int96: Callable[[], Sequence[str]]
) -> pl.LazyFrame:
    """A scan of Parquet with Spark's INT96 times marked as UTC, which Polars does not do.

    `int96` names those columns. It reads the footer again, so it is called only if a zone is set.
    """
    if options.time_zone in (None, "UTC"):
        return scan
    types = scan.collect_schema()
    naive = [c for c, t in types.items() if isinstance(t, pl.Datetime) and not t.time_zone]
    instants = [types.names().index(c) for c in int96() if c in naive] if naive else []
    return scan.with_columns(pl.nth(n).dt.replace_time_zone("UTC") for n in instants)


def _int96_columns(path: Path) -> list[str]:
    """The columns of INT96 times; none if Arrow wrote them, since it stores their zone itself."""
    import pyarrow.parquet

    footer = pyarrow.parquet.read_metadata(path)
    if _is_by_arrow(footer):
        return []
    return [column.path for column in footer.schema if column.physical_type == "INT96"]


def _is_by_arrow(footer: Any) -> bool:
    return b"ARROW:schema" in (footer.metadata or {})


@struct
class _ParquetFile:
    """Reads a file with Polars if it fits the room, and otherwise page by page with Arrow.

    Polars is the quicker, but holds whole row groups, and many of them.
    """

    path: Path
    name: str
    scan: pl.LazyFrame
    types: Mapping[str, pl.DataType]
    rows: int

    def first(self, columns: Sequence[str], rows: int = FIRST_ROWS) -> Iterator[pl.DataFrame]:
        """Yields so many first rows."""
        if self._fits(0) or not self.rows:
            yield from tables.query_batches(self.name, "parquet", self.scan, rows, columns)
            return
        with self._opened() as file:
            times = self._int96_times(file, columns, 0, rows)
            parts = [next(self._pages(file, own, rows)) for own in _few_at_a_time(columns)]
        yield _side_by_side(parts).with_columns(times)

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yields all rows. If there is no room to read all columns, some are set aside first."""
        room = ROOM.get()
        first = self.first(columns, _ROWS_MEASURED)
        if not room or self._fits(self.rows * (width := width_of(next(first)))):
            yield from tables.query_batches(self.name, "parquet", self.scan, None, columns)
            return
        with self._opened() as file:
            start = 0
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                sizes = self._sizes(group, columns)
                stored = sum(sizes) / max(group.num_rows, 1)
                rows = fitting(BATCH_ROWS, 16 * max(width, stored))
                *early, last = (
                    self._pages(file, own, rows, [number])
                    for own in _few_at_a_time(columns, min(3 * max(sizes), _COLUMN_BYTES))
                )
                times = self._int96_times(file, columns, start, group.num_rows)
                for n, parts in enumerate(zip(*map(room.set_aside, early), last, strict=True)):
                    yield _side_by_side(parts).with_columns(t.slice(n * rows, rows) for t in times)
                start += group.num_rows

    def dictionaries(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Text columns as categories. Polars would first spell out every cell."""
        with self._opened(read_dictionary=columns) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
                yield pl.DataFrame(batch.select(columns))

    def between(self, start: int, end: int) -> Reader:
        """A reader of the rows from `start` up to `end`, which skips the other row groups."""
        rows = self.scan.slice(start, end - start)
        return partial(tables.query_batches, self.name, "parquet", rows, None)

    def _fits(self, decoded: float) -> bool:
        """Whether there is ample room for the whole file, and for so many bytes made of it."""
        return fitting(3, self.path.stat().st_size + decoded) == 3

    @contextmanager
    def _opened(self, **options: Any) -> Iterator[Any]:
        import pyarrow.parquet

        options |= {"buffer_size": 1 << 16, "pre_buffer": False}
        with (
            tables.refusing_damage(self.name, "parquet", pyarrow.ArrowException),
            pyarrow.parquet.ParquetFile(self.path, **options) as file,
        ):
            yield file
        pyarrow.default_memory_pool().release_unused()  # Polars and NumPy cannot reuse it.

    def _pages(
        self, file: Any, columns: Sequence[str], rows: int, groups: list[int] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Batches of so many rows from these row groups, in the types that Polars gives."""
        held, types = pl.DataFrame(), self.types
        for batch in file.iter_batches(rows, groups, columns, use_threads=False):
            cells = (
                c if c.dtype == types[c.name] else c.cast(types[c.name])
                for c in pl.DataFrame(batch.select(columns))
            )
            held = held.vstack(pl.DataFrame(cells))
            if len(held) >= rows:  # Arrow ends a batch early where a dictionary changes.
                yield held.head(rows)
                held = held.slice(rows) if len(held) > rows else pl.DataFrame()
        if len(held):
            yield held

    def _int96_times(
        self, file: Any, columns: Sequence[str], start: int, rows: int
    ) -> list[pl.Series]:
        """Some rows of the INT96 columns, from Polars. Arrow would read 9999-12-31 as 1816."""
        int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
        own = [pl.nth(n) for n, name in enumerate(self.types) if name in int96 and name in columns]
        return self.scan.select(own).slice(start, rows).collect().get_columns() if own else []

    def _sizes(self, group: Any, columns: Sequence[str]) -> list[int]:
        """The unpacked bytes that a row group stores for each column, or each part of one."""
        chunks, wanted = map(group.column, range(group.num_columns)), set(columns)
        return [
            chunk.total_uncompressed_size
            for chunk in chunks
            if not wanted.isdisjoint(accumulate(chunk.path_in_schema.split("."), "{}.{}".format))
        ]


class _ParquetForm:
    """The schema of a Parquet file."""

    def __init__(self, file: _ParquetFile, options: DataOptions) -> None:
        import pyarrow.parquet

        with tables.refusing_damage(file.name, "parquet", pyarrow.ArrowException):
            self._footer = pyarrow.parquet.read_metadata(file.path)
        self._path, self._options = file.path, options
        self._rows: dict[Path, int] = {}

    def rows_of(self, file: DataFile) -> int | None:
        import pyarrow.parquet

        with suppress(OSError, pyarrow.ArrowException):
            footer = pyarrow.parquet.read_metadata(str(file.path))
            own, other = footer.schema, self._footer.schema
            if own.equals(other) and (
                footer.metadata == self._footer.metadata
                or (
                    _is_by_arrow(footer) == _is_by_arrow(self._footer)
                    and own.to_arrow_schema().equals(other.to_arrow_schema())
                )
            ):
                return self._rows.setdefault(file.path, footer.num_rows)
        return None

    def read(
        self, files: Sequence[TextFile], columns: Sequence[str]
    ) -> tuple[pl.DataFrame, list[int]]:
        paths = [file.path for file in files]
        scan = pl.scan_parquet([*map(str, paths)], glob=False, hive_partitioning=False)
        scan = with_instants(scan, self._options, partial(_int96_columns, self._path))
        names = scan.collect_schema().names()
        rows = scan.select(pl.nth(names.index(column)) for column in columns).collect()
        return rows.rechunk(), [self._rows[path] for path in paths]


def _few_at_a_time(columns: Sequence[str], each: int = _COLUMN_BYTES) -> list[Sequence[str]]:
    """The columns in runs that take a quarter of the room at most, if one takes `each` bytes."""
    step = fitting(len(columns), 4 * each)
    return [columns[start : start + step] for start in range(0, len(columns), step)]


def _side_by_side(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.DataFrame(column for part in parts for column in part)
