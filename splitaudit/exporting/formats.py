"""The file formats of an export, and the writing of several tables in one pass."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import polars as pl

from splitaudit.data.memory import fitting, width_of
from splitaudit.data.shards import Shard, Shards
from splitaudit.data.summaries import merge
from splitaudit.results import Subset

Types = Mapping[str, pl.DataType]
Write = Callable[[pl.DataFrame], object]

_WRITER_BYTES = 200 * 10**6  # Its share of a wide shard, and the copies made to encode that.
_TEXT_BYTES = 1 << 22  # So many bytes of rows become text at a time, which is far larger.


class ExportFormat(ABC):
    """A file format that subsets can be written in.

    It is `typed` if it tells numbers from text. `options` are those that read it back.
    """

    suffix: ClassVar[str]
    options: ClassVar[Mapping[str, Any]]
    typed = True
    has_dates = True

    def name(self, subset: Subset, folder: str) -> str:
        """The name of a subset's file, in a folder of this name."""
        return f"{subset}.{self.suffix}"

    def field(self, column: str) -> str:
        """What the file's header calls a column."""
        return column

    @abstractmethod
    def open(self, path: Path, types: Types) -> AbstractContextManager[Write]:
        """Begins a file with these columns, and gives the function that appends rows."""


class Csv(ExportFormat):
    suffix = "csv"
    separator = ","
    typed = False
    options: ClassVar[Mapping[str, Any]] = {"format": "csv", "separator": ",", "header": True}

    @contextmanager
    def open(self, path: Path, types: Types) -> Iterator[Write]:
        def write(frame: pl.DataFrame) -> None:
            for rows in frame.iter_slices(int(_TEXT_BYTES / (width_of(frame) + 1)) + 1):
                file.write(self._lines(pl.DataFrame(map(_as_text_cells, rows)), header=False))

        with path.open("wb") as file:
            file.write(self._header(types))
            yield write

    def _header(self, types: Types) -> bytes:
        return self._lines(pl.DataFrame(schema=[*types]), header=True)

    def _lines(self, frame: pl.DataFrame, header: bool) -> bytes:
        lines = io.BytesIO()
        frame.write_csv(lines, include_header=header, separator=self.separator)
        return lines.getvalue()


class RecBole(Csv):
    """RecBole's atomic files, named as it looks for them: `FOLDER/FOLDER.train.inter`.

    `types` has RecBole's type for the fields that are not simply `float` or `token` by their own.
    """

    suffix = "tsv"
    separator = "\t"
    typed = True
    has_dates = False
    options: ClassVar[Mapping[str, Any]] = {"format": "recbole", "separator": "\t", "header": True}

    def __init__(self, types: Mapping[str, str] | None = None) -> None:
        self._types = types or {}

    def name(self, subset: Subset, folder: str) -> str:
        return f"{folder}.{subset.replace('validation', 'valid').removesuffix('_target')}.inter"

    def field(self, column: str) -> str:
        return re.sub(r'[:"\t\r\n]', "_", column)

    def _header(self, types: Types) -> bytes:
        usual = {name: "float" if dtype.is_numeric() else "token" for name, dtype in types.items()}
        fields = (f"{self.field(name)}:{self._types.get(name, usual[name])}" for name in types)
        return "\t".join(fields).encode() + b"\n"


class Parquet(ExportFormat):
    suffix = "parquet"
    options: ClassVar[Mapping[str, Any]] = {"format": "parquet"}

    @contextmanager
    def open(self, path: Path, types: Types) -> Iterator[Write]:
        from pyarrow.parquet import ParquetWriter

        fields = _as_arrow(pl.DataFrame(schema=types)).schema
        texts = [name for name, dtype in types.items() if dtype == pl.String]
        # A user's rows lie together, so packed differences beat a codec in both time and size.
        whole = [n for n, dtype in types.items() if dtype.is_integer() or dtype == pl.Datetime]
        options = {
            "use_dictionary": texts,
            "column_encoding": dict.fromkeys(whole, "DELTA_BINARY_PACKED"),
            "compression": {name: "none" if name in whole else "snappy" for name in types},
            "write_batch_size": 1 << 14,
        }
        with path.open("wb") as file, ParquetWriter(file, fields, **options) as writer:
            yield lambda frame: len(frame) and writer.write_table(_as_arrow(frame))


def _as_arrow(frame: pl.DataFrame) -> Any:
    table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    if not any(dtype.is_nested() for dtype in frame.dtypes):
        return table
    # Arrow notes the nesting of every item in a chunk at once, which takes more than the items.
    return table.from_batches(table.to_batches(1 << 10), table.schema)


def _as_text_cells(cells: pl.Series) -> pl.Series:
    """The cells as a text file can hold them: JSON for lists and records, hex for bytes."""
    if cells.dtype.is_nested():
        wrapped = cells.to_frame("v").to_struct(cells.name).struct.json_encode()
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").set(cells.is_null(), None)
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    return cells.dt.to_string("iso") if cells.dtype == pl.Duration else cells


class ExportedTable(NamedTuple):
    """One file. `rows` gives a shard's share of it and a summary of that, and may run anywhere.

    The share is a frame, or something that makes several frames as they are written.
    """

    path: str
    format: ExportFormat
    types: Types
    rows: Callable[[Shard], tuple[pl.DataFrame | Iterable[pl.DataFrame], Any]]


def write_tables(
    shards: Shards, tables: Sequence[ExportedTable], drafts: Mapping[str, Path]
) -> list[Any]:
    """Writes all tables to their drafts in one pass, and returns each one's merged summary."""

    def append(write: Write, rows: pl.DataFrame | Iterable[pl.DataFrame]) -> None:
        for frame in [rows] if isinstance(rows, pl.DataFrame) else rows:
            write(frame)

    totals: list[Any] = [None] * len(tables)
    with ExitStack() as stack:
        writes = [stack.enter_context(t.format.open(drafts[t.path], t.types)) for t in tables]
        writers = stack.enter_context(ThreadPoolExecutor(fitting(len(tables), _WRITER_BYTES)))
        for pieces in shards.each(lambda shard: [table.rows(shard) for table in tables]):
            list(writers.map(append, writes, (rows for rows, _ in pieces)))
            totals = list(map(merge, totals, (summary for _, summary in pieces)))
            pieces.clear()  # Or they would still be held while the next shard's are made.
    return totals
