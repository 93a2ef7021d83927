"""The adapter for Delta tables. It needs the extra `delta`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import polars as pl
from deltalake import DeltaTable
from deltalake.exceptions import DeltaProtocolError

from splitaudit.reading.formats.libraries import refusing, scanned_table
from splitaudit.reading.tables import RawTable, batch_rows, streamed

_REMEDY = "Check that the Delta table is whole, with its _delta_log, or pass it in from Spark."
_IN_ORDER = {"datafusion.execution.target_partitions": "1"}


class _OldestFirst(DeltaTable):
    """One version of a table, with its files by partition and then by age.

    The library lists the newest first, which would reverse events of equal time.
    """

    @cached_property
    def _files(self) -> pl.DataFrame:
        files = pl.DataFrame(super().get_add_actions())
        keys = [key for key in ("partition", "modification_time", "path") if key in files]
        return files.with_columns(uri=pl.Series(super().file_uris(), dtype=pl.String)).sort(keys)

    def file_uris(self, *_: Any, **__: Any) -> list[str]:
        return self._files["uri"].to_list()

    def get_add_actions(self, *_: Any, **__: Any) -> Any:
        return self._files.drop("uri")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.table_uri, self.version())


def open_table(location: str, name: str) -> RawTable:
    """Opens the current version, which later commits leave as it is."""
    with refusing(name, _REMEDY):
        table = _OldestFirst(location)
        files = table.get_add_actions()
        size = int(files["size_bytes"].sum())
        # Statistics are optional. Without them, a row is taken to fill a few bytes.
        rows = int(files["num_records"].fill_null(files["size_bytes"] // 8).sum())
        columns = [field.name for field in table.schema().fields]
        raw = scanned_table(name, "delta", columns, rows, partial(_scan, table, name))
        return replace(raw, bytes=size, version=table.version())


def _scan(
    table: DeltaTable, name: str, columns: Sequence[str], limit: int | None
) -> Iterator[pl.DataFrame]:
    with refusing(name, _REMEDY):
        try:
            scan = pl.scan_delta(table)
            names = scan.collect_schema().names()
        except DeltaProtocolError:  # Column mapping, which only the library's slower reader has.
            batches = map(pl.DataFrame, table.scan(list(columns), session_config=_IN_ORDER))
            has_vectors = "deletionVectors" in (table.protocol().reader_features or ())
            # Each file then comes when its vector has loaded, which differs from run to run.
            yield from sorted(batches, key=_end_rows) if has_vectors and not limit else batches
            return
        chosen = scan.select(pl.nth(names.index(column)) for column in columns)
        if limit:
            yield chosen.head(limit).collect()
        else:
            yield from streamed(chosen, batch_rows(len(columns)))


def _end_rows(batch: pl.DataFrame) -> str:
    """A key that puts batches in a fixed order: their first and last rows, and their length."""
    return repr((batch.head(1).rows(), batch.tail(1).rows(), len(batch)))
