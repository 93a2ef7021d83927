"""A Spark DataFrame or table, in an order that every reading of it repeats."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from splitaudit.data.schema import Part
from splitaudit.errors import AuditError, InputError
from splitaudit.reading.conversion import Conversion
from splitaudit.reading.files import DIGITS, natural_key
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import find_column
from splitaudit.reading.tables import FIRST_ROWS, RawTable, distinct
from splitaudit.structs import struct

_REMEDY = "Check that the executors have splitaudit, enough memory and access to the data."


class SparkFrame(NamedTuple):
    """A Spark DataFrame with the name that messages call it by."""

    name: str
    frame: Any


@struct
class SparkRows:
    """Reads a DataFrame's rows in a fixed order.

    Rows are ordered by `keys`, and then by their cells, so that only equal rows can swap.
    """

    frame: Any
    columns: Sequence[str]
    keys: Sequence[str]
    _first: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)

    def __call__(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Fetches the rows to the driver, for guesses. The engine reads them where they are."""
        ordered = self.frame.orderBy(self._order(columns)).select(self.numbered(columns))
        with explained():
            if (key := tuple(columns)) not in self._first:
                self._first[key] = named(ordered.limit(FIRST_ROWS).toArrow(), columns)
            yield self._first[key]
            if len(self._first[key]) == FIRST_ROWS:
                rest = map_in_arrow(ordered.offset(FIRST_ROWS), _as_bytes, "batch binary")
                for row in rest.toLocalIterator():
                    yield named(pl.read_ipc_stream(bytes(row.batch)), columns)

    def partitioned(self, columns: Sequence[str], partitions: int) -> Any:
        """A DataFrame whose partitions, one after another, hold the rows in order."""
        order = self._order(columns)
        ranges = self.frame.repartitionByRange(partitions, *order)
        return ranges.sortWithinPartitions(order).select(self.numbered(columns))

    def distinct(self, column: str, most: int) -> pl.Series:
        """Up to `most` different values of a column, as Spark writes them."""
        cells = self.frame.select(self._text(column)).distinct().limit(most)
        with explained():
            return pl.Series([row[0] for row in cells.collect()], dtype=pl.String)

    def where(self, column: str, values: Sequence[str]) -> "SparkRows":
        """The rows that have one of these `distinct` values."""
        return replace(self, frame=self.frame.where(self._text(column).isin(*values)), _first={})

    def _text(self, column: str) -> Any:
        return self.frame[self.numbered([column])[0]].cast("string")

    def numbered(self, columns: Sequence[str]) -> list[str]:
        """The names that the columns have in `frame`: c0, c1 and so on."""
        return [f"c{self.columns.index(column)}" for column in columns]

    def _order(self, columns: Sequence[str]) -> list[str]:
        types = dict(self.frame.dtypes)
        sortable = (c for c in self.numbered(columns) if not re.search("map<|variant", types[c]))
        return [*dict.fromkeys([*self.keys, *sortable])]


def spark_frame(data: Any) -> SparkFrame | None:
    """The data if it is a DataFrame, or the active session's table of a name that no file has."""
    if (sql := sys.modules.get("pyspark.sql")) is None:
        return None
    if isinstance(data, sql.DataFrame):
        return SparkFrame("table", data)
    if not isinstance(data, str | os.PathLike) or os.path.exists(data):  # noqa: PTH110
        return None
    name, session = os.fspath(data), sql.SparkSession.getActiveSession()
    if session and re.fullmatch(r"[\w.`-]+", name):
        with explained(), suppress(sys.modules["pyspark.errors"].AnalysisException):
            if session.catalog.tableExists(name):
                return SparkFrame(name, session.table(name))
    return None


def spark_table(name: str, frame: Any, options: DataOptions) -> RawTable:
    """Opens a DataFrame, in the order of its files and rows, or else of `data.order_by`."""
    from pyspark.errors import AnalysisException

    with explained():
        columns = distinct(frame.columns)
        try:
            with_order = frame.select("*", _file_order(frame), "_metadata.row_index")
            frame = with_order if with_order.columns else frame  # Connect looks only when asked.
        except AnalysisException:
            if not options.order_by:
                raise InputError(
                    f"The rows of {name} have no fixed order in Spark, which events of equal time "
                    "need. Set data.order_by to a column that orders them, such as an event id."
                ) from None
        # Numbers for names, since Spark reads dots and case in a name in its own way.
        frame = frame.toDF(*(f"c{number}" for number in range(len(frame.columns))))
        rows = SparkRows(frame, columns, frame.columns[len(columns) :])
        table = RawTable(name, None, columns, rows, frame.count())
    if rows.keys:
        return table
    keys = [find_column(table, reference, "data.order_by") for reference in options.order_by or ()]
    return replace(table, read=replace(rows, keys=rows.numbered(keys)))


def _file_order(frame: Any) -> Any:
    """Each row's file, with its numbers padded if part-10 would otherwise come before part-2."""
    from pyspark.sql.functions import regexp_replace

    path, files = "_metadata.file_path", sorted(frame.inputFiles())
    if files == sorted(files, key=lambda file: natural_key(Path(file))):
        return path
    padded = regexp_replace(path, "([0-9]+)", "0" * DIGITS + "$1")
    return regexp_replace(padded, f"0*([0-9]{{{DIGITS}}})", "$1")


def rows_in_spark(part: Part) -> SparkRows | None:
    """The reader of the part's DataFrame, or None if the part is not in Spark."""
    read = part.batches.table.read if isinstance(part.batches, Conversion) else None
    return read if isinstance(read, SparkRows) else None


def map_in_arrow(frame: Any, function: Callable[[Any], Iterator[Any]], schema: Any) -> Any:
    """Spark's `mapInArrow`, without its warning about pandas."""
    with without_pandas():
        return frame.mapInArrow(function, schema)


@contextmanager
def without_pandas() -> Iterator[None]:
    """Silences PySpark's warning about new versions of pandas, which is not used here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        yield


def named(arrow: Any, columns: Sequence[str]) -> pl.DataFrame:
    """An Arrow table as a Polars frame with these column names."""
    rows = pl.DataFrame(arrow)
    rows.columns = list(columns)
    return rows


def _as_bytes(batches: Iterator[Any]) -> Iterator[Any]:
    """Serialises each Arrow batch into one cell, so that the driver can fetch them one by one."""
    import pyarrow as pa

    for batch in batches:
        yield pa.record_batch({"batch": [pl.DataFrame(batch).write_ipc_stream(None).getvalue()]})


@contextmanager
def explained(remedy: str = _REMEDY) -> Iterator[None]:
    """Turns Spark's failures into one line, without paths and addresses that may hold secrets."""
    try:
        yield
    except Exception as error:
        # By name, since a Connect client need not have Py4J, nor a classic one gRPC.
        if type(error).__module__.partition(".")[0] not in ("pyspark", "py4j", "grpc"):
            raise
        lines = str(error).splitlines()
        causes = [
            line for line in lines if re.match(r"(Caused by: |: )?[\w.]+(Error|Exception)", line)
        ]
        cause = re.sub(r"\S*[/\\]\S*", "...", (causes or lines or [""])[-1]).strip(": .")[:300]
        raise AuditError(f"Spark failed: {cause}. {remedy}") from error
