"""Gives roles to the columns of rows that have no names, and reads matrices as rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.reading.cells import has_decimals, numbers
from splitaudit.reading.formats.values import (
    ShapeError,
    SparseMatrix,
)
from splitaudit.reading.nested.detection import HISTORY
from splitaudit.reading.padding import cells_of
from splitaudit.reading.tables import numbered
from splitaudit.reading.times.inference import looks_like_times
from splitaudit.structs import struct

MATRIX_NOTE = "The matrix has a row for each user and a column for each item, numbered from 0."
WIDEST_ROW = 4
"""A user, an item, a rating and a time."""
FEW = 20
_BY_SIGNATURE = {
    "SL": ("user_id", "item_id"),
    "LS": (HISTORY, "item_id"),
    "SLS": ("user_id", HISTORY, "item_id"),
}
"""The names of unnamed columns, by which of them hold scalars and which lists."""


@struct
class Shape:
    """A value as a table, with what `RawTable` needs to know of it."""

    rows: pl.DataFrame
    notes: tuple[str, ...] = ()
    header: bool = True
    usual: Mapping[str, int] = field(default_factory=dict)


def unnamed_columns(columns: Sequence[pl.Series]) -> Shape:
    """Reads columns that have no names: a user, an item and values, unless some hold lists."""
    signature = "".join("L" if column.dtype.is_nested() else "S" for column in columns)
    if "L" not in signature:
        return headerless(columns)
    lists = [column for column in columns if column.dtype == pl.List]
    names: Sequence[str | None] = _BY_SIGNATURE.get(signature, [None])
    if re.fullmatch("S?LL+", signature) and len(lists) == signature.count("L"):
        parallel = all((own.list.len() == lists[0].list.len()).all() for own in lists)
        others = [value_name(cells_of(own)) if parallel else None for own in lists[1:]]
        names = [*["user_id"] * (signature[0] == "S"), "item_id", *others]
    if None in names or len(set(names)) < len(names):
        raise ShapeError("lists and numbers, with no names that say which is which")
    rows = pl.DataFrame(dict(zip(map(str, names), columns, strict=True)))
    return Shape(rows, (f"The values have no names, and are read as {', '.join(rows.columns)}.",))


def headerless(columns: Sequence[pl.Series]) -> Shape:
    """Rows of a user, an item and perhaps a rating and a time, if there are at most four cells."""
    if any(has_decimals(column.head(1000)) for column in columns[:2]):
        raise ShapeError("rows of fractions, as embeddings or scores are")
    rows = pl.DataFrame(dict(zip(numbered(len(columns)), columns, strict=True)))
    if len(columns) > WIDEST_ROW or looks_like_times(columns[0]) or looks_like_times(columns[1]):
        return Shape(rows, header=False)
    roles = {"timestamp": "time", "rating": "rating"}
    names = {n: value_name(column) for n, column in enumerate(columns[2:], 3)}
    usual = {"user": 1, "item": 2} | {roles[name]: n for n, name in reversed(names.items()) if name}
    return Shape(
        rows, ("The rows have no names, and begin with a user and an item.",), False, usual
    )


def value_name(cells: pl.Series) -> str | None:
    """`timestamp` or `rating`, if the cells look like one of them."""
    if cells.dtype.is_nested() or not len(cells := cells.drop_nulls()):
        return None
    if looks_like_times(cells):
        return "timestamp"
    return "rating" if numbers(cells).is_between(-1, 10).fill_null(False).all() else None


def is_matrix(array: Array) -> bool:
    """Whether an array has a column for each item, rather than rows or padded lists of ids.

    Its empty cells lie anywhere, while padding lies at one end of each row.
    """
    if array.dtype.kind not in "biuf" or array.shape[1] <= WIDEST_ROW or not len(array):
        return False
    first = array[:: len(array) // 1000 + 1]
    filled = np.nan_to_num(first) != 0
    starts, stops = ((filled[:, 1:] > filled[:, :-1]), (filled[:, 1:] < filled[:, :-1]))
    scattered = min(starts.any(axis=1).mean(), stops.any(axis=1).mean())
    if np.nan_to_num(first).max() <= 5 and filled.mean() < 0.95 and scattered > 0:
        return bool(filled.mean(axis=0).max() < 1 or filled.mean() < 0.5 or len(array) < FEW)
    return bool(scattered > 0.5 > filled.mean())


def dense_matrix(array: Array) -> Shape:
    """As `sparse_matrix`, where NaN is no event either."""
    rows, columns = np.nonzero(np.nan_to_num(array))
    return sparse_matrix(SparseMatrix(array.shape, rows, columns, array[rows, columns]))


def sparse_matrix(matrix: SparseMatrix) -> Shape:
    """An event for each cell that is not 0, with its value unless all are 1."""
    rows = pl.DataFrame(
        {
            "user_id": matrix.rows.astype(np.int64),
            "item_id": matrix.columns.astype(np.int64),
            "value": matrix.cells.astype(
                np.float64 if matrix.cells.dtype.kind == "f" else np.int64
            ),
        }
    ).filter(pl.col("value") != 0)
    users, items, cells = rows
    if matrix.shape[0] == matrix.shape[1] and len(rows) > FEW and users.sort().equals(items.sort()):
        raise ShapeError("a symmetric matrix, as the adjacency of a graph is")
    if (cells == 1).all():
        return Shape(rows.drop("value"), (MATRIX_NOTE,))
    name = "timestamp" if looks_like_times(cells) else "rating"
    return Shape(rows.rename({"value": name}), (MATRIX_NOTE,))
