"""Opens whatever the user gave as tables, telling formats apart by what the files hold."""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading import lists
from splitaudit.reading.dialect import delimited_table
from splitaudit.reading.files import files_of, is_url, names_of, partitions, read_once
from splitaudit.reading.frames import table_of
from splitaudit.reading.jsonlines import json_table
from splitaudit.reading.options import DataOptions, Format
from splitaudit.reading.sheets import sheet_table
from splitaudit.reading.spark import SparkFrame, spark_frame, spark_table
from splitaudit.reading.streams import DAMAGE, PACKED, TextFile
from splitaudit.reading.tables import Reader, Table, frame_table, key_of
from splitaudit.reading.urls import Remote, remote_files, remote_table

USUAL_ORDER = {"user": 1, "item": 2, "rating": 3, "time": 4}

_MAGIC: dict[bytes, Format] = {b"PAR1": "parquet", b"ARROW1": "ipc", b"\xff\xff\xff\xff": "ipc"}
_MAGIC[b"\xd0\xcf\x11\xe0"] = "xlsx"
_SUFFIXES: dict[str, Format] = {".parquet": "parquet", ".xlsx": "xlsx", ".ascii": "matrix"}
_PICKLES = (".pkl", ".pickle", ".npy", ".npz", ".pt", ".pth")
# MovieLens, MovieTweetings and NCF, with their separators.
_PUBLISHED = {r"u\.data|u[1-9ab]\.(base|test)|.*\.(train|valid|test)\.rating": "\t"}
_PUBLISHED[r"ratings\.dat|r[1-9ab]\.(train|test)"] = "::"


def open_tables(groups: Sequence[Any], options: DataOptions) -> list[list[Table]]:
    """The tables of each group, which is a path, a URL, a frame or a list of them."""
    expanded = [list(_expanded(data, options)) for data in groups]
    for group in expanded:
        read_once([item for item in group if isinstance(item, Path)])
    paths = [item for group in expanded for item in group if isinstance(item, Path)]
    names = dict(zip(paths, names_of(paths), strict=True))
    seen: Counter[str] = Counter()

    def table(item: Any) -> Table:
        name = names[item] if isinstance(item, Path) else _name_of(item)
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return _file(item, name, options) if isinstance(item, Path) else _frame(item, name, options)

    return [[table(item) for item in group] for group in expanded]


def _name_of(data: Any) -> str:
    return data.name if isinstance(data, SparkFrame | Remote) else "table"


def _expanded(data: Any, options: DataOptions) -> Iterator[Any]:
    if found := spark_frame(data):
        yield found
    elif isinstance(data, list | tuple):
        if not data:
            raise InputError("No data was given. Name a file, a folder or a table.")
        for item in data:
            yield from _expanded(item, options)
    elif is_url(data):
        yield from remote_files(data, options)
    elif isinstance(data, str | os.PathLike):
        yield from files_of(data)
    else:
        yield data


def _frame(data: Any, name: str, options: DataOptions) -> Table:
    if isinstance(data, SparkFrame):
        return spark_table(name, data.frame, options)
    if isinstance(data, Remote):
        return _partitioned(remote_table(data.url, name), partitions(data.path))
    return table_of(data, name)


def _file(path: Path, name: str, options: DataOptions) -> Table:
    try:
        with path.open("rb") as file:
            magic = file.read(8)
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error
    if not magic:
        raise InputError(f"{name} is empty. Give a file with one event a row.")
    if path.suffix.lower() in _PICKLES:
        raise InputError(
            f"{name} holds Python objects, which are never loaded. Save the table as Parquet or "
            "CSV, or pass it to splitaudit.report in Python."
        )
    # A format of text, such as a split's adjacency lists, leaves a Parquet log beside it alone.
    binary = _binary_format(path, magic)
    match binary if magic.startswith(b"PAR1\x15") else options.format or binary:
        case "parquet":
            scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            table = frame_table(name, scan, "parquet")
        case "ipc":
            table = frame_table(name, _arrow(path.absolute(), name, magic), "ipc")
        case "xlsx":
            table = sheet_table(path, name, options)
        case format:
            table = _text(TextFile(path.absolute(), name, options.encoding), format, options)
    return _partitioned(replace(table, bytes=path.stat().st_size), partitions(path))


def _binary_format(path: Path, magic: bytes) -> Format | None:
    if magic.startswith(b"PK\3\4"):
        with suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
            if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
                return "xlsx"
    by_magic = (format for start, format in _MAGIC.items() if magic.startswith(start))
    return next(by_magic, _SUFFIXES.get(path.suffix.lower()))


def _arrow(path: Path, name: str, magic: bytes) -> pl.LazyFrame:
    if magic.startswith(b"ARROW1"):
        return pl.scan_ipc(path, glob=False, hive_partitioning=False)
    try:
        return pl.read_ipc_stream(path).lazy()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} is not a whole Arrow file. Copy or save it again.") from error


def _text(file: TextFile, format: Format | None, options: DataOptions) -> Table:
    beginning = file.beginning()
    match format or _text_format(beginning, options):
        case "jsonl" | "otto":
            return json_table(file, beginning, options)
        case "netflix":
            return lists.netflix_table(file, beginning)
        case "adjacency":
            return lists.adjacency_table(file, beginning)
        case "matrix":
            return lists.matrix_table(file, beginning)
    table = delimited_table(file, beginning, options)
    name = (file.path.stem if file.path.suffix in PACKED else file.path.name).lower()
    marks = [mark for pattern, mark in _PUBLISHED.items() if re.fullmatch(pattern, name)]
    published = not table.header and len(table.columns) == 4 and table.found["separator"] in marks
    return replace(table, usual=USUAL_ORDER) if published else table


def _text_format(beginning: str, options: DataOptions) -> Format:
    if re.match(r'\s*((#|//|```).*\s+)?(\[\s*)?\{\s*["\'}]', beginning):
        return "jsonl"
    if re.match(r"\s*\d+:\s*(\n|$)", beginning):
        return "netflix"
    if options.user is None and re.fullmatch(r"[0-9 \r\n]+", beginning):
        widths = {len(line.split()) for line in beginning.splitlines()} - {0}
        if len(widths) > 2 and max(widths) > 4:  # Not just a table with some cells left out.
            return "adjacency"
    return "csv"


def _partitioned(table: Table, constants: Mapping[str, str | None]) -> Table:
    own = set(map(key_of, table.columns))
    constants = {name: value for name, value in constants.items() if key_of(name) not in own}
    if not constants:
        return table
    read, first = (
        partial(_with_constants, read, table.columns[0], constants)
        for read in (table.read, table.read_first or table.read)
    )
    columns = (*table.columns, *constants)
    return replace(table, columns=columns, read=read, read_first=first, read_quickly=None)


def _with_constants(
    read: Reader, first: str, constants: Mapping[str, str | None], columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    added = [pl.lit(value, pl.String).alias(name) for name, value in constants.items()]
    for batch in read([column for column in columns if column not in constants] or [first]):
        yield batch.with_columns(added)[list(columns)]
