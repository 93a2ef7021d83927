"""The formats of input files. A new format is an adapter in this folder and an entry here."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from splitaudit.errors import InputError
from splitaudit.reading.files import versioned_table
from splitaudit.reading.formats import (
    containers,
    databases,
    dialect,
    frames,
    jsonlines,
    lists,
    parquet,
    sheets,
)
from splitaudit.reading.formats.libraries import require
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import DataFile
from splitaudit.reading.tables import RawTable


class InputFormat(NamedTuple):
    """A format: its names in `data.format`, how its files are recognised, and how they are opened.

    Attributes:
        open: The adapter. It imports any heavy library inside the function.
        suffixes: The usual endings of its files' names, in lower case.
        by_suffix: Whether such an ending is enough to choose the format.
        has_signature: Whether a file's bytes are of this format. It outweighs a suffix.
        fits_text: Whether a file's text begins like this format. A suffix outweighs it.
        sure_magic: First bytes that outweigh even `data.format`, so that naming the format of a
            split's files leaves a log of this format beside them alone.
    """

    name: str
    open: Callable[[DataFile, DataOptions], RawTable]
    aliases: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    by_suffix: bool = False
    has_signature: Callable[[DataFile], bool] = lambda _: False
    fits_text: Callable[[DataFile, DataOptions], bool] = lambda *_: False
    sure_magic: tuple[bytes, ...] = ()


def open_versioned(kind: str, location: str, name: str) -> RawTable:
    """Opens a table of a kind that `table_kind` gives, on a disk or at a URL."""
    if not (library := {"Delta": "deltalake", "Iceberg": "pyiceberg"}.get(kind)):
        raise versioned_table(name, kind)
    require(library, kind.lower(), name)
    table: RawTable = import_module(f"{__package__}.{kind.lower()}").open_table(location, name)
    return table


FORMATS = [
    InputFormat(
        "parquet",
        parquet.parquet_table,
        suffixes=(".parquet",),
        by_suffix=True,
        has_signature=lambda file: file.magic.startswith(b"PAR1"),
        sure_magic=(b"PAR1\x15",),
    ),
    InputFormat(
        "ipc",
        frames.arrow_table,
        aliases=("arrow", "feather"),
        suffixes=(".arrow", ".feather"),
        has_signature=lambda file: file.magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")),
    ),
    InputFormat("delta", lambda file, _: open_versioned("Delta", str(file.path), file.name)),
    InputFormat("iceberg", lambda file, _: open_versioned("Iceberg", str(file.path), file.name)),
    InputFormat(
        "sqlite",
        databases.SQLite.open,
        suffixes=(".sqlite", ".sqlite3"),
        by_suffix=True,
        sure_magic=(databases.SQLITE_MAGIC,),
    ),
    InputFormat(
        "duckdb",
        databases.DuckDB.open,
        suffixes=(".duckdb",),
        by_suffix=True,
        has_signature=databases.is_duckdb,
    ),
    InputFormat(
        "csv", dialect.delimited_table, aliases=("tsv",), suffixes=(".csv", ".tsv", ".txt")
    ),
    InputFormat(
        "jsonl",
        jsonlines.json_table,
        aliases=("ndjson",),
        suffixes=(".json", ".jsonl"),
        fits_text=jsonlines.is_json,
    ),
    InputFormat(
        "xlsx",
        sheets.sheet_table,
        aliases=("excel",),
        suffixes=(".xlsx",),
        by_suffix=True,
        has_signature=sheets.is_workbook,
    ),
    # After the workbook, which is a zip archive too.
    InputFormat(
        "npz",
        containers.npz_table,
        suffixes=(".npz",),
        by_suffix=True,
        has_signature=containers.is_npz,
    ),
    InputFormat(
        "npy",
        containers.npy_table,
        suffixes=(".npy",),
        by_suffix=True,
        has_signature=containers.is_npy,
    ),
    InputFormat(
        "pickle",
        containers.pickle_table,
        suffixes=(".pkl", ".pickle"),
        by_suffix=True,
        has_signature=containers.is_pickle,
    ),
    InputFormat("json", containers.json_table, has_signature=containers.is_json),
    InputFormat("recbole", dialect.delimited_table),  # The adapter knows it by its header.
    InputFormat("netflix", lists.netflix_table, fits_text=lists.is_netflix),
    InputFormat("otto", jsonlines.json_table),  # The adapter knows it by its lists of events.
    InputFormat("counted", lists.counted_table, fits_text=lists.is_counted),
    InputFormat("sessions", lists.sessions_table, fits_text=lists.is_sessions),
    InputFormat("adjacency", lists.adjacency_table, fits_text=lists.is_adjacency),
    InputFormat("matrix", lists.matrix_table, suffixes=(".ascii",), by_suffix=True),
]
PICKLE_SUFFIXES = (".pt", ".pth")


def format_named(name: str) -> InputFormat | None:
    """The format that has this name or alias, in any case."""
    return next((f for f in FORMATS if name.lower() in (f.name, *f.aliases)), None)


def format_with_suffix(suffix: str) -> InputFormat | None:
    """The format whose files usually have this ending, such as `.csv`."""
    return next((f for f in FORMATS if suffix.lower() in f.suffixes), None)


def format_of_file(file: DataFile, options: DataOptions) -> InputFormat:
    """The format that `data.format` names, or the first that recognises the file, or else csv."""
    suffix = file.path.suffix.lower()
    if suffix in PICKLE_SUFFIXES:
        raise InputError(
            f"{file.name} holds PyTorch objects, which are never loaded. Save the table as Parquet "
            "or CSV, or pass it to splitaudit.report in Python."
        )
    tests: list[Callable[[InputFormat], bool]] = [
        lambda format: file.magic.startswith(format.sure_magic),
        lambda format: format.name == options.format,
        lambda format: format.has_signature(file),
        lambda format: format.by_suffix and suffix in format.suffixes,
        lambda format: format.fits_text(file, options),
        lambda format: format.name == "csv",
    ]
    return next(format for test in tests for format in FORMATS if test(format))
