"""The values that JSON, NumPy and pickle files hold, and how they become Polars columns."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.reading.padding import as_lists
from splitaudit.structs import struct

MAX_DEPTH = 5
TOO_DEEP = (
    f"nests its values over {MAX_DEPTH} deep, which is the limit. Save the events as rows, or as a "
    "list for each user."
)
MAX_KEYS = 1000
SPARE_VALUES = 1 << 20
BYTES_PER_VALUE = 64
NOTHING = type(None)
SEQUENCES = {list, tuple, np.ndarray}
_NUMPY_SCALARS = (np.number, np.str_, np.bool_)
_SCALARS = {bool, int, float, str, bytes}


class ContainerError(Exception):
    """A file's value cannot be read. The adapter puts the file's name before the message."""


class ShapeError(ContainerError):
    """A value is sound, but is not events. The message says what it is, as in "a single text"."""


class Allowance:
    """How many more values a file may give: a few for each of its bytes.

    A pickle can refer to one list many times, and so hold far more values than it has bytes.
    """

    def __init__(self, size: int) -> None:
        self._left = SPARE_VALUES
        self.allow_for(size)

    def allow_for(self, size: int) -> None:
        """Adds the allowance of so many more bytes."""
        self._left += 4 * size

    def spend(self, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise ContainerError(
                "expands to over 4 values for each of its bytes, which is the limit. "
                "If it really is a log, save it as Parquet or CSV."
            )


class StandIn:
    """What takes the place of an object in a pickle. `value` is its data, in plain form."""

    value: Any


class NamedColumns(dict[Any, Any]):
    """A data frame: a mapping whose keys are known to name columns, and not users."""


@struct
class SparseMatrix:
    """The stored cells of a matrix, which are checked against its shape."""

    shape: tuple[int, int]
    rows: Array
    columns: Array
    cells: Array

    def __post_init__(self) -> None:
        for index, size in zip((self.rows, self.columns), self.shape, strict=True):
            if index.ndim != 1 or index.shape != self.cells.shape:
                raise ValueError("a matrix has more or fewer indices than cells")
            if index.dtype.kind not in "iu" or not ((index >= 0) & (index < size)).all():
                raise ValueError("a matrix has cells outside its shape")
        if self.cells.dtype.kind not in "biuf":
            raise ValueError("a matrix does not hold numbers")

    @classmethod
    def of(cls, format: str, shape: Any, parts: dict[str, Any]) -> "SparseMatrix":
        """The matrix from the arrays that SciPy stores for the `coo`, `csr` or `csc` format."""
        height, width = map(int, shape)
        cells = parts["data"]
        if format == "coo":
            rows, columns = parts["coords"] if "coords" in parts else (parts["row"], parts["col"])
            return cls((height, width), plain(rows), plain(columns), cells)
        starts, minor = parts["indptr"], parts["indices"]
        lines = height if format == "csr" else width
        whole = starts.shape == (lines + 1,) and starts[0] == 0 and starts[-1] == len(minor)
        if not whole or (starts[1:] < starts[:-1]).any():
            raise ValueError("a matrix's index does not fit its cells")
        major = np.repeat(np.arange(lines), np.diff(starts).astype(np.int64, casting="same_kind"))
        rows, columns = (major, minor) if format == "csr" else (minor, major)
        return cls((height, width), rows, columns, cells)


def cells_in(shape: Sequence[int]) -> int:
    """The size of an array, counting an empty axis as 1, since the others still make rows."""
    return math.prod(size or 1 for size in shape)


def checked(array: Array) -> Any:
    """The array, or its only value if it has no axis. NumPy does not check that text is Unicode."""
    for own in [array[name] for name in array.dtype.names or ()] or [array]:
        if own.dtype.kind == "U":
            own.tobytes().decode("utf-32-be" if own.dtype.byteorder == ">" else "utf-32-le")
    return array if array.shape else array.item()


def plain(value: Any) -> Any:
    """The value itself, or the data of a stand-in."""
    return value.value if isinstance(value, StandIn) else value


def plain_values(values: Sequence[Any]) -> tuple[Sequence[Any], set[type]]:
    """The values as `plain` gives them, and their types other than None's."""
    types = set(map(type, values))
    if any(issubclass(kind, StandIn) for kind in types):
        values = [*map(plain, values)]
        types = set(map(type, values))
    return values, types - {NOTHING}


def to_series(values: Sequence[Any] | Array, allowance: Allowance, depth: int = 0) -> pl.Series:
    """The values as a column of scalars, lists or records. Numbers among text become text."""
    if depth > MAX_DEPTH:
        raise ContainerError(TOO_DEEP)
    if isinstance(values, np.ndarray):
        return _array_series(values, allowance, depth)
    values, types = plain_values(values)
    if any(issubclass(kind, _NUMPY_SCALARS) for kind in types):
        values, types = plain_values([v.item() if isinstance(v, np.generic) else v for v in values])
    if types <= _SCALARS:
        allowance.spend(len(values))
        return _scalar_series(values, types, allowance)
    if types <= SEQUENCES:
        lists = [() if value is None else value for value in values]
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        allowance.spend(len(lists) + int(lengths.sum()))
        if np.ndarray in types:
            allowance.spend(sum(getattr(own, "nbytes", 0) for own in lists) // 8)
        return as_lists(to_series(_joined(lists, types), allowance, depth + 1), lengths)
    if types == {dict}:
        columns = record_columns(values, allowance)
        fields = {str(key): to_series(own, allowance, depth + 1) for key, own in columns.items()}
        return pl.DataFrame(fields or {"": [None] * len(values)}).to_struct("")
    raise ShapeError("values of different kinds side by side, such as lists and numbers")


def record_columns(records: Sequence[Any], allowance: Allowance) -> dict[Any, list[Any]]:
    """The values of each key that any of the records has."""
    records = [record or {} for record in records]
    allowance.spend(sum(map(len, records)) // 2)
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) > MAX_KEYS or any(not isinstance(key, str) or key.isdecimal() for key in keys):
        raise ShapeError("several maps of ids, with no names that say which is which")
    allowance.spend(len(keys) * len(records) // 8)
    return {key: [record.get(key) for record in records] for key in keys}


def _joined(lists: Sequence[Any], types: set[type]) -> Sequence[Any] | Array:
    """The lists or arrays end to end."""
    if np.ndarray not in types:
        return [*chain.from_iterable(lists)]
    filled = [own for own in lists if len(own)]
    if types == {np.ndarray} and len({(own.dtype, own.shape[1:]) for own in filled}) == 1:
        return np.concatenate(filled)
    flat = (a.tolist() if isinstance(a, np.ndarray) and a.ndim == 1 else a for a in filled)
    return [*chain.from_iterable(flat)]


def _scalar_series(values: Sequence[Any], types: set[type], allowance: Allowance) -> pl.Series:
    if types & {str, bytes}:
        texts = values if types == {str} else (v for v in values if isinstance(v, str | bytes))
        allowance.spend(sum(map(len, filter(None, texts))) // BYTES_PER_VALUE)
    elif len(types) < 2 or max(map(abs, filter(None, values)), default=0) < 2**53:
        dtype = pl.Float64 if float in types else pl.Boolean if types == {bool} else pl.Int64
        series = pl.Series(values, dtype=dtype, strict=False)
        if not series.has_nulls() or series.null_count() == values.count(None):
            return series
    if types == {bytes}:
        return pl.Series(values, dtype=pl.Binary)
    # Also for integers that 64 bits, or a float beside them, cannot hold exactly.
    return pl.Series(values if types == {str} else [*map(_text, values)], dtype=pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return None if value is None else str(value)


def _array_series(array: Array, allowance: Allowance, depth: int) -> pl.Series:
    allowance.spend(max(len(array), array.size, array.nbytes // BYTES_PER_VALUE))
    if array.ndim > 1:
        inner = array.reshape(len(array) * array.shape[1], *array.shape[2:])
        return as_lists(to_series(inner, allowance, depth + 1), np.full(len(array), array.shape[1]))
    if array.dtype.names:
        fields = {name: to_series(array[name], allowance, depth + 1) for name in array.dtype.names}
        return pl.DataFrame(fields).to_struct("")
    if array.dtype.kind == "M":
        coarse = np.datetime_data(array.dtype)[0] != "ns"
        return pl.Series(array.astype("M8[us]" if coarse else "M8[ns]"))
    if array.dtype.kind in "US":
        return pl.Series(array.tolist())
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise ShapeError(f"an array of {array.dtype.name}")
    return pl.Series(np.ascontiguousarray(array, array.dtype.newbyteorder("=")))
