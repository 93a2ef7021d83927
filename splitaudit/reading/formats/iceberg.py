"""The adapter for Iceberg tables. It needs the extra `iceberg`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl
from pyarrow.fs import FileSelector
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFile, PyArrowFileIO
from pyiceberg.schema import Schema
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.metadata import TableMetadata

from splitaudit.errors import InputError
from splitaudit.reading.files import ICEBERG_METADATA, natural_key
from splitaudit.reading.formats.libraries import refusing, scanned_table
from splitaudit.reading.tables import RawTable

_REMEDY = "Check that the Iceberg table is whole, with its metadata, or pass it in from Spark."
_SETTINGS = {"s3.region": "AWS_REGION", "s3.endpoint": "AWS_ENDPOINT_URL"}


class _Relocated(PyArrowFileIO):
    """Reads a table's files where it lies `now`. Its metadata names where they were `written`."""

    written = now = ""

    def new_input(self, location: str) -> PyArrowFile:
        path, root = (re.sub("^file:/+", "/", one) for one in (location, self.written))
        if root and path.startswith(root := root.rstrip("/") + "/"):
            location = f"{self.now}/{path.removeprefix(root)}"
        return super().new_input(location)


def open_table(location: str, name: str) -> RawTable:
    """Opens the current snapshot of a metadata file, or of the newest in a table's folder."""
    io = _Relocated({key: os.environ[own] for key, own in _SETTINGS.items() if own in os.environ})
    with refusing(name, _REMEDY):
        if not re.search(ICEBERG_METADATA, location):
            location = _newest_metadata(f"{location.rstrip('/')}/metadata", name, io)
        metadata = FromInputFile.table_metadata(io.new_input(location))
        if inside := re.fullmatch(r"(.*)[/\\]metadata[/\\][^/\\]+", location):
            io.written, io.now = metadata.location, inside[1]
        tasks = _oldest_first(metadata, io)
    return replace(
        scanned_table(
            name,
            "iceberg",
            (field.name for field in metadata.schema().fields),
            sum(task.file.record_count for task in tasks),
            partial(_scan, metadata, io, tasks, name),
        ),
        bytes=sum(task.file.file_size_in_bytes for task in tasks),
        version=str(metadata.current_snapshot_id) if tasks else None,  # Too long for a float.
    )


def _newest_metadata(folder: str, name: str, io: PyArrowFileIO) -> str:
    """The metadata file with the highest number, unless only a catalog could tell which counts.

    A commit that lost a race leaves a second highest, and a table made anew a second lowest.
    """
    scheme, host, path = io.parse_location(folder, io.properties)
    numbered: dict[int, list[str]] = {}
    for file in io.fs_by_scheme(scheme, host).get_file_info(FileSelector(path)):
        if found := re.match(rf"v?(\d+).*{ICEBERG_METADATA}", file.base_name):
            numbered.setdefault(int(found[1]), []).append(file.base_name)
    for rivals in (numbered[max(numbered)], numbered[min(numbered)]):
        if len(rivals) > 1:
            raise InputError(
                f"{name} has rival metadata files ({', '.join(sorted(rivals))}), so its current "
                "version is in doubt. Name the file in its folder metadata that its catalog names."
            )
    return f"{folder}/{numbered[max(numbered)][0]}"


def _oldest_first(metadata: TableMetadata, io: PyArrowFileIO) -> list[FileScanTask]:
    """The snapshot's data files, each with its deletes, in the order of their commits."""
    snapshot = metadata.current_snapshot()
    commits = {
        entry.data_file.file_path: entry.sequence_number or 0
        for manifest in (snapshot.manifests(io) if snapshot else ())
        for entry in manifest.fetch_manifest_entry(io)
    }
    return sorted(
        DataScan(metadata, io).plan_files(),
        key=lambda task: (commits[task.file.file_path], natural_key(Path(task.file.file_path))),
    )


def _scan(
    metadata: TableMetadata,
    io: PyArrowFileIO,
    tasks: Sequence[FileScanTask],
    name: str,
    columns: Sequence[str],
    limit: int | None,
) -> Iterator[pl.DataFrame]:
    """Reads one file at a time. Given them all, the library would hold them all in memory."""
    schema = Schema(*(field for field in metadata.schema().fields if field.name in columns))
    with refusing(name, _REMEDY):
        for task in tasks:
            scan = ArrowScan(metadata, io, schema, AlwaysTrue(), limit=limit)
            yield from map(pl.DataFrame, scan.to_record_batches([task]))
