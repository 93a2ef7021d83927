"""Opens whatever the user gave as tables, telling formats apart by what the files hold."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.files import (
    absolute,
    committed,
    files_of,
    files_under,
    is_url,
    local_names,
    names_of,
    natural,
    partitions,
    shown,
)
from splitaudit.reading.formats.frames import table_of
from splitaudit.reading.formats.registry import format_of_file, format_with_suffix
from splitaudit.reading.formats.spark import SparkFrame, spark_frame, spark_table
from splitaudit.reading.formats.urls import Remote, remote_files, remote_table
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import PACKED, DataFile, EmptyFileError
from splitaudit.reading.tables import RawTable, Reader, key_of

_JOB_PART = r"part[-_.]([mr]-)?\d+|\d{6}_\d"  # Spark, Hadoop, Dask and Hive.


def open_tables(groups: Sequence[Any], options: DataOptions) -> list[list[RawTable]]:
    """The tables of each group, which is a path, a URL, a frame or a list of them."""
    expanded = [
        _committed_only(_in_numeric_order(list(_expanded(data, options)))) for data in groups
    ]
    paths = [item for group in expanded for item in group if isinstance(item, Path)]
    names = dict(zip(paths, names_of(paths), strict=True))
    seen: Counter[str] = Counter()

    def table(item: Any) -> RawTable:
        name = names[item] if isinstance(item, Path) else _name_of(item)
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return (
            _open_file(item, name, options)
            if isinstance(item, Path)
            else _open_other(item, name, options)
        )

    return [_without_empty_parts(group, table) for group in expanded]


def paths_of(data: Any) -> list[Path]:
    """The files on a disk that the data stands for, and the paths of its URLs."""
    urls = filter(is_url, data if isinstance(data, list | tuple) else [data])
    files = [file for path in local_names(data) for file in files_under(path)]
    return files + [Remote(url).path for url in urls]


def _in_numeric_order(items: list[Any]) -> list[Any]:
    """Files stay in the order given, but for a shell's putting part-10 before part-2."""

    def path(item: Any) -> Path:
        return item if isinstance(item, Path) else item.path if isinstance(item, Remote) else Path()

    ordered = []
    for _, alike in groupby(items, lambda item: re.sub("[0-9]+", "0", str(path(item)))):
        run = list(alike)
        uneven = len({len(str(path(item))) for item in run}) > 1
        ordered += sorted(run, key=lambda item: natural(path(item))) if uneven else run
    return ordered


def _committed_only(items: list[Any]) -> list[Any]:
    """The items without the files that their table has dropped."""
    kept = committed([item for item in items if isinstance(item, Path)])
    _refuse_repeated_files(kept)
    known = set(kept)
    if left := [item for item in items if not isinstance(item, Path) or item in known]:
        return left
    raise InputError(
        f"{shown(items[0])} was replaced or never committed, as the _committed_ and _started_ "
        "files beside it say. Name the folder of a write that has finished."
    )


def _refuse_repeated_files(paths: Sequence[Path]) -> None:
    """Refuses a log in which one file is named twice, also through a link, or is in two forms."""
    seen: dict[Path, Path] = {}
    reached: dict[Path, Path] = {}
    real = {path: Path(os.path.realpath(path)) for path in paths}
    # Links alone may share a file, as equal files do in the caches of DVC and Hugging Face.
    plain = {real[path] for path in paths if not path.is_symlink()}
    for path in paths:
        bare = absolute(path)
        bare = bare.with_suffix("") if bare.suffix.lower() in PACKED else bare
        bare = bare.with_suffix("") if format_with_suffix(bare.suffix) else bare
        if earlier := seen.get(bare) or (real[path] in plain and reached.get(real[path])):
            raise InputError(
                f"{shown(earlier)} and {shown(path)} look like one file, whose events would "
                "count twice. Name only one, or rename one if they are different parts."
            )
        seen[bare] = reached[real[path]] = path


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


def _open_other(data: Any, name: str, options: DataOptions) -> RawTable:
    if isinstance(data, SparkFrame):
        return spark_table(name, data.frame, options)
    if isinstance(data, Remote):
        return _with_partition_columns(remote_table(data.url, name, options), partitions(data.path))
    return table_of(data, name)


def _open_file(path: Path, name: str, options: DataOptions) -> RawTable:
    try:
        with path.open("rb") as file:
            magic = file.read(8)
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error
    if not magic:
        raise EmptyFileError(name)
    data = DataFile(path.absolute(), name, options.encoding, magic)
    table = format_of_file(data, options).open(data, options)
    return _with_partition_columns(
        replace(table, bytes=path.stat().st_size, path=path), partitions(path)
    )


def _with_partition_columns(table: RawTable, constants: Mapping[str, str | None]) -> RawTable:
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
