"""Opens the paths, URLs and frames that the user gave as tables of raw cells."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from stat import S_ISREG
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading import files
from splitaudit.reading.formats.databases import SQLITE_MAGIC, has_journal
from splitaudit.reading.formats.frames import table_of
from splitaudit.reading.formats.registry import format_of_file, format_with_suffix, open_versioned
from splitaudit.reading.formats.spark import SparkFrame, spark_frame, spark_table
from splitaudit.reading.formats.urls import Remote, remote_files, remote_table
from splitaudit.reading.options import DataOptions
from splitaudit.reading.siblings import SMALL_BYTES, Sibling
from splitaudit.reading.streams import PACKED, DataFile, EmptyFileError
from splitaudit.reading.tables import FileForm, RawTable, Reader, key_of

_JOB_PART = r"part[-_.]([mr]-)?\d+|\d{6}_\d"  # Spark, Hadoop, Dask and Hive.
_OPENED_ALONE = 20  # Guesses look at the first rows of so many files anyway.


def open_tables(groups: Sequence[Any], options: DataOptions) -> list[list[RawTable]]:
    """The tables of each group, which is a path, a URL, a frame, a table or a list of them."""
    expanded = [
        _committed_only(_in_numeric_order(list(_expanded(data, options)))) for data in groups
    ]
    paths = [item for group in expanded for item in group if isinstance(item, Path)]
    names = dict(zip(paths, files.names_of(paths), strict=True))
    seen: Counter[str] = Counter()
    opener = _FileOpener(options)

    def open_with_unique_name(item: Any) -> RawTable:
        if isinstance(item, RawTable):
            return item
        name = names[item] if isinstance(item, Path) else "table"
        name = item.name if isinstance(item, SparkFrame | Remote) else name
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        table = opener(item, name) if isinstance(item, Path) else _open(item, name, options)
        return table.without_patterns()

    return [_without_empty_parts(group, open_with_unique_name) for group in expanded]


def paths_of(data: Any) -> list[Path]:
    """The files on a disk that the data stands for, and the paths of its URLs."""
    urls = filter(files.is_url, data if isinstance(data, list | tuple) else [data])
    local = [file for path in files.local_names(data) for file in files.files_under(path)]
    return local + [Remote(url).path for url in urls]


def _expanded(data: Any, options: DataOptions) -> Iterator[Any]:
    """Yields each single file, remote file or frame that the data stands for."""
    if found := spark_frame(data):
        yield found
    elif isinstance(data, list | tuple):
        if not data:
            raise InputError("No data was given. Name a file, a folder or a table.")
        for item in data:
            yield from _expanded(item, options)
    elif files.is_url(data):
        yield from remote_files(data, options)
    elif isinstance(data, str | os.PathLike):
        yield from files.files_of(data)
    else:
        yield data


def _in_numeric_order(items: list[Any]) -> list[Any]:
    """The items in the order given, but with part-2 before part-10, which a shell reverses."""

    def path(item: Any) -> Path:
        return item if isinstance(item, Path) else item.path if isinstance(item, Remote) else Path()

    ordered = []
    for _, alike in groupby(items, lambda item: re.sub("[0-9]+", "0", str(path(item)))):
        run = list(alike)
        uneven = len({len(str(path(item))) for item in run}) > 1
        ordered += sorted(run, key=lambda item: files.natural_key(path(item))) if uneven else run
    return ordered


def _committed_only(items: list[Any]) -> list[Any]:
    """The items without the files that a Databricks job replaced or never committed."""
    kept = files.committed([item for item in items if isinstance(item, Path)])
    _refuse_repeated_files(kept)
    known = set(kept)
    if left := [item for item in items if not isinstance(item, Path) or item in known]:
        return left
    raise InputError(
        f"{files.shown(items[0])} was replaced or never committed, as the _committed_ and "
        "_started_ files beside it say. Name the folder of a write that has finished."
    )


def _refuse_repeated_files(paths: Sequence[Path]) -> None:
    """Refuses a log in which one file is named twice, also through a link, or is in two forms."""
    seen: dict[str, Path] = {}
    reached: dict[str, Path] = {}
    real = dict(zip(paths, files.real_paths(paths), strict=True))
    # Links alone may share a file, as equal files do in the caches of DVC and Hugging Face.
    plain = {real[path] for path in paths if not path.is_symlink()}
    for path in paths:
        bare = os.path.abspath(path)  # noqa: PTH100
        bare = bare.removesuffix(path.suffix) if path.suffix.lower() in PACKED else bare
        stem, suffix = os.path.splitext(bare)  # noqa: PTH122
        bare = stem if format_with_suffix(suffix) else bare
        if earlier := seen.get(bare) or (real[path] in plain and reached.get(real[path])):
            raise InputError(
                f"{files.shown(earlier)} and {files.shown(path)} look like one file, whose events "
                "would count twice. Name only one, or rename one if they are different parts."
            )
        seen[bare] = reached[real[path]] = path


def _without_empty_parts(items: list[Any], opened: Callable[[Any], RawTable]) -> list[RawTable]:
    """Opens the items, leaving out the empty part files of a Spark, Hadoop or Dask job.

    A task that had no rows still writes its part, perhaps without so much as a header.
    """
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


def _open(item: Any, name: str, options: DataOptions) -> RawTable:
    if isinstance(item, SparkFrame):
        return spark_table(name, item.frame, options)
    if isinstance(item, Remote):
        return _with_partition_columns(remote_table(item, name, options), item.path)
    return table_of(item, name)


class _FileOpener:
    """Opens files on a disk. After the first few, small ones of a known form become siblings."""

    def __init__(self, options: DataOptions) -> None:
        self._options, self._opened = options, 0
        self._model: tuple[RawTable, FileForm] | None = None

    def __call__(self, path: Path, name: str) -> RawTable:
        self._opened += 1
        if table := self._as_sibling(path, name):
            return table
        table = _open_file(path, name, self._options)
        if self._opened >= _OPENED_ALONE and table.form and (table.bytes or 0) <= SMALL_BYTES:
            with suppress(InputError):
                if len(table.first_rows(table.columns[:1])):
                    self._model = table, table.form()
        return _with_partition_columns(table, path)

    def _as_sibling(self, path: Path, name: str) -> RawTable | None:
        """The file as a copy of the model's table, if it is small and has that form."""
        if not (self._model and self._model[0].path):
            return None
        (model, form), status, options = self._model, path.stat(), self._options
        is_small = S_ISREG(status.st_mode) and status.st_size <= SMALL_BYTES
        file, rows = DataFile(path.absolute(), name, options.encoding, magic=b""), None
        if is_small and path.suffix == self._model[0].path.suffix:
            with suppress(InputError):  # Opened alone, it gets the message of its own format.
                rows = form.rows_of(file)
        if rows is None:
            return None
        constants = _constants(model, path)
        alone = partial(_open_alone, file.path, name, options, model.found)
        return replace(
            model,
            name=name,
            columns=(*model.columns, *constants),
            read=Sibling(form, file.text, alone, constants),
            rows=rows,
            bytes=status.st_size,
            read_first=None,
            read_quickly=None,
            path=path,
        )


def _open_alone(path: Path, name: str, options: DataOptions, found: Mapping[str, Any]) -> RawTable:
    """Opens a sibling with the separator and header that were `found` in its model."""
    options = options.model_copy(update=found)
    return _with_partition_columns(_open_file(path, name, options), path)


def _open_file(path: Path, name: str, options: DataOptions) -> RawTable:
    """Opens a file or a versioned table on a disk, with the adapter of its format."""
    if kind := files.table_kind(path):
        return replace(open_versioned(kind, str(path.resolve()), name), path=path)
    data = data_file(path, name, options)
    table = format_of_file(data, options).open(data, options)
    return replace(table, bytes=path.stat().st_size, path=path)


def data_file(path: Path, name: str, options: DataOptions) -> DataFile:
    """The file with its first bytes. Refuses one that is empty or cannot be opened."""
    if has_journal(path):  # Closing it here would undo the locks of a connection in this process.
        return DataFile(path.absolute(), name, options.encoding, SQLITE_MAGIC)
    try:
        with path.open("rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error
    if not magic:
        raise EmptyFileError(name)
    return DataFile(path.absolute(), name, options.encoding, magic)


def _with_partition_columns(table: RawTable, path: Path) -> RawTable:
    """The table with a constant column for each folder key=value above its file."""
    if not (constants := _constants(table, path)):
        return table
    table = table.wrapped(partial(_with_constants, table.columns[0], constants))
    return replace(table, columns=(*table.columns, *constants))


def _constants(table: RawTable, path: Path) -> dict[str, str | None]:
    """The values that a file's folders give to columns which it lacks."""
    found = files.partitions(path)
    own = set(map(key_of, table.columns)) if found else ()
    return {key: value for key, value in found.items() if key_of(key) not in own}


def _with_constants(
    first: str, constants: Mapping[str, str | None], read: Reader, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Reads `columns`, filling in the constant ones. If all are, `first` is read to count rows."""
    added = [pl.lit(value, pl.String).alias(name) for name, value in constants.items()]
    for batch in read([column for column in columns if column not in constants] or [first]):
        yield batch.with_columns(added)[list(columns)]
