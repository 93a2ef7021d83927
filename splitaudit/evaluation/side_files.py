"""What the readers of predictions, ranks and negatives share."""

from typing import Any

import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.hashing import checksums, format_fingerprint
from splitaudit.reading.files import without_partition_values
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import RawTable
from splitaudit.results import InputFile

ROW = "_row"


def open_side_file(data: Any, options: DataOptions) -> list[RawTable]:
    """The tables of a file or frame. Of the log's options, only the encoding applies to it."""
    return open_tables([data], DataOptions(encoding=options.encoding))[0]


def numbered_rows(frame: pl.DataFrame, first: int = 1) -> pl.DataFrame:
    """The rows that are not blank, with their numbers in the column `ROW`, for messages."""
    return frame.with_row_index(ROW, first).filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))


def file_record(name: str, bytes: int | None, rows: int, *columns: Array) -> InputFile:
    """The file's entry in a result's `inputs`, with a fingerprint of the columns' values."""
    fingerprint = format_fingerprint(int(checksums(*columns).sum()))
    return InputFile(
        path=without_partition_values(name), bytes=bytes, rows=rows, fingerprint=fingerprint
    )
