"""Adapters for typed tables: Arrow files, and Polars, pandas and Arrow frames."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading import tables
from splitaudit.reading.formats.values import SEQUENCES, Allowance, ContainerError, to_series
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import DataFile
from splitaudit.reading.tables import BATCH_ROWS, FIRST_ROWS, RawTable


def table_of(data: Any, name: str) -> RawTable:
    """Opens a frame that is in memory."""
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return _pandas_table(data, name)
    if not isinstance(data, pl.DataFrame | pl.LazyFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            raise InputError(
                f"A {type(data).__name__} is not a log. Give a path, or a Polars, pandas or "
                "Arrow table."
            )
        with tables.refusing_damage(name, None):
            data = pl.DataFrame(data)
    return tables.frame_table(name, data.lazy())


def arrow_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens an Arrow file lazily. An Arrow stream has no index of batches, so it is read whole."""
    if file.magic.startswith(b"ARROW1"):
        scan = pl.scan_ipc(file.path, glob=False, hive_partitioning=False)
        return tables.frame_table(file.name, scan, "ipc")
    try:
        return tables.frame_table(file.name, pl.read_ipc_stream(file.path).lazy(), "ipc")
    except tables.POLARS_FAILURES as error:
        raise InputError(
            f"{file.name} is not a whole Arrow file. Copy or save it again."
        ) from error


def _pandas_table(frame: Any, name: str) -> RawTable:
    """Opens a pandas frame, with its named or dated index as columns.

    Only the columns in use are converted, since Polars has no type for some of pandas'.
    """
    if frame.index.name is None and frame.index.dtype.kind == "M":
        frame = frame.rename_axis("index")
    if levels := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = tables.distinct(map(str, frame.columns))
    frame = frame.set_axis(columns, axis=1)
    read, first = (partial(_pandas_batches, rows, name) for rows in (frame, frame.head(FIRST_ROWS)))
    return RawTable(name, None, columns, read, len(frame), read_first=first)


def _pandas_batches(frame: Any, name: str, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    yield from pl.DataFrame({c: _series(frame[c], name) for c in columns}).iter_slices(BATCH_ROWS)


def _series(column: Any, name: str) -> pl.Series:
    """A pandas column as a Polars one."""
    if column.dtype.name == "object":  # It may mix 7 and "B7", which Arrow refuses.
        if type(next(iter(column.head(100).dropna()), None)) in SEQUENCES:
            with suppress(ContainerError):
                cells = column.where(column.notna(), None).tolist()
                return to_series(cells, Allowance(sys.maxsize))
        column = column.astype("string")
    elif str(getattr(column.dtype, "tz", "")).startswith("UTC"):  # Polars lacks UTC+05:30.
        column = column.dt.tz_convert("UTC")
    try:
        return _zoned(column) if getattr(column.dtype, "tz", None) else pl.Series(column)
    except (ValueError, TypeError, NotImplementedError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{name}, column {column.name!r} holds {column.dtype}, which cannot be read. "
            "Convert it to numbers, text or datetimes, or drop it."
        ) from error


def _zoned(times: Any) -> pl.Series:
    """pandas' times with a zone. PyArrow before 26 asks for those in a deprecated way."""
    import pyarrow

    instants = pyarrow.array(times.dt.tz_convert(None))
    return pl.Series(instants.cast(pyarrow.timestamp(times.dt.unit, times.dt.tz)))
