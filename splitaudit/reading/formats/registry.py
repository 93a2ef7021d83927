"""Opens whatever the user gave as tables, telling formats apart by what the files hold."""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.files import (
    committed,
    files_of,
    files_under,
    is_url,
    local_names,
    names_of,
    natural,
    partitions,
    read_once,
    shown,
)
from splitaudit.reading.formats import lists
from splitaudit.reading.formats.dialect import delimited_table
from splitaudit.reading.formats.frames import parquet_table, table_of
from splitaudit.reading.formats.jsonlines import json_table
from splitaudit.reading.formats.sheets import sheet_table
from splitaudit.reading.formats.spark import SparkFrame, spark_frame, spark_table
from splitaudit.reading.formats.urls import Remote, remote_files, remote_table
from splitaudit.reading.options import DataOptions, Format
from splitaudit.reading.streams import DAMAGE, PACKED, EmptyFileError, TextFile
from splitaudit.reading.tables import RawTable, Reader, frame_table, key_of

USUAL_ORDER = {"user": 1, "item": 2, "rating": 3, "time": 4}

_MAGIC: dict[bytes, Format] = {b"PAR1": "parquet", b"ARROW1": "ipc", b"\xff\xff\xff\xff": "ipc"}
_MAGIC[b"\xd0\xcf\x11\xe0"] = "xlsx"
_SUFFIXES: dict[str, Format] = {".parquet": "parquet", ".xlsx": "xlsx", ".ascii": "matrix"}
_PICKLES = (".pkl", ".pickle", ".npy", ".npz", ".pt", ".pth")
_JOB_PART = r"part[-_.]([mr]-)?\d+|\d{6}_\d"  # Spark, Hadoop, Dask and Hive.
# MovieLens, MovieTweetings and NCF, with their separators.
_PUBLISHED = {r"u\.data|u[1-9ab]\.(base|test)|.*\.(train|valid|test)\.rating": "\t"}
_PUBLISHED[r"ratings\.dat|r[1-9ab]\.(train|test)"] = "::"


def open_tables(groups: Sequence[Any], options: DataOptions) -> list[list[RawTable]]:
    """The tables of each group, which is a path, a URL, a frame or a list of them."""
    expanded = [_counting(_numbered(list(_expanded(data, options)))) for data in groups]
    paths = [item for group in expanded for item in group if isinstance(item, Path)]
    names = dict(zip(paths, names_of(paths), strict=True))
    seen: Counter[str] = Counter()

    def table(item: Any) -> RawTable:
        name = names[item] if isinstance(item, Path) else _name_of(item)
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return _file(item, name, options) if isinstance(item, Path) else _frame(item, name, options)

    return [_without_empty_parts(group, table) for group in expanded]


def paths_of(data: Any) -> list[Path]:
    """The files on a disk that the data stands for, and the paths of its URLs."""
    urls = filter(is_url, data if isinstance(data, list | tuple) else [data])
    files = [file for path in local_names(data) for file in files_under(path)]
    return files + [Remote(url).path for url in urls]


def _numbered(items: list[Any]) -> list[Any]:
    """Files stay in the order given, but for a shell's putting part-10 before part-2."""

    def path(item: Any) -> Path:
        return item if isinstance(item, Path) else item.path if isinstance(item, Remote) else Path()

    ordered = []
    for _, alike in groupby(items, lambda item: re.sub("[0-9]+", "0", str(path(item)))):
        run = list(alike)
        uneven = len({len(str(path(item))) for item in run}) > 1
        ordered += sorted(run, key=lambda item: natural(path(item))) if uneven else run
    return ordered


def _counting(items: list[Any]) -> list[Any]:
    """The items without the files that their table has dropped."""
    kept = committed([item for item in items if isinstance(item, Path)])
    read_once(kept)
    known = set(kept)
    if left := [item for item in items if not isinstance(item, Path) or item in known]:
        return left
    raise InputError(
        f"{shown(items[0])} was replaced or never committed, as the _committed_ and _started_ "
        "files beside it say. Name the folder of a write that has finished."
    )


def _without_empty_parts(items: list[Any], opened: Callable[[Any], RawTable]) -> list[RawTable]:
    """A task that had no rows still writes its part, perhaps without so much as a header."""
    tables, empty = [], []
    for item in items:
        of_a_job = isinstance(item, Path) and re.match(_JOB_PART, item.name)
        try:
            table = opened(item)
            if of_a_job and not table.columns:
                raise EmptyFileError(table.name)
            tables.append(table)
        except EmptyFileError as error:
            empty.append(error)
            if not of_a_job:
                raise
    if not tables:
        raise empty[0]
    return tables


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


def _frame(data: Any, name: str, options: DataOptions) -> RawTable:
    if isinstance(data, SparkFrame):
        return spark_table(name, data.frame, options)
    if isinstance(data, Remote):
        return _partitioned(remote_table(data.url, name, options), partitions(data.path))
    return table_of(data, name)


def _file(path: Path, name: str, options: DataOptions) -> RawTable:
    try:
        with path.open("rb") as file:
            magic = file.read(8)
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error
    if not magic:
        raise EmptyFileError(name)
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
            table = parquet_table(name, scan, options, partial(_int96_columns, path))
        case "ipc":
            table = frame_table(name, _arrow(path.absolute(), name, magic), "ipc")
        case "xlsx":
            table = sheet_table(path, name, options)
        case format:
            table = _text(TextFile(path.absolute(), name, options.encoding), format, options)
    return _partitioned(replace(table, bytes=path.stat().st_size, path=path), partitions(path))


def _int96_columns(path: Path) -> list[str]:
    """If Arrow wrote them, the schema that it stored says whether they have a zone."""
    import pyarrow.parquet

    footer = pyarrow.parquet.read_metadata(path)
    if b"ARROW:schema" in (footer.metadata or {}):
        return []
    return [column.path for column in footer.schema if column.physical_type == "INT96"]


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


def _text(file: TextFile, format: Format | None, options: DataOptions) -> RawTable:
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


def _partitioned(table: RawTable, constants: Mapping[str, str | None]) -> RawTable:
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
