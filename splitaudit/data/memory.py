"""The memory that rows take, and the room that the engine has for work outside its passes."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import polars as pl


class Room(NamedTuple):
    """So many `bytes` may be in use at a time, under this `cap` on the whole process.

    `set_aside` writes batches to scratch disk at once, and gives them back one by one.
    """

    bytes: int
    cap: int
    set_aside: Callable[[Iterable[pl.DataFrame]], Iterator[pl.DataFrame]]


ROOM: ContextVar[Room | None] = ContextVar("room", default=None)
"""The room for reading files and examining samples, once a cap on memory is known."""


def fitting(most: int, each: float) -> int:
    """How many things of `each` bytes to take at a time: from one to `most`, as the room allows."""
    room = ROOM.get()
    return max(min(most, int(room.bytes / max(each, 1))) if room else most, 1)


def bytes_of(rows: pl.DataFrame) -> int:
    """The memory that rows take. Polars' estimate leaves out the 16 bytes that point to a text."""
    size = int(rows.estimated_size())
    for number, dtype in enumerate(rows.dtypes):
        if texts := _texts_in(dtype):
            cells = rows.to_series(number).list.len().sum() if dtype == pl.List else len(rows)
            size += 16 * texts * int(cells)
    return size


def width_of(rows: pl.DataFrame) -> float:
    """The bytes that one of these rows takes, on average."""
    return bytes_of(rows) / max(len(rows), 1)


def _texts_in(dtype: Any) -> int:
    """How many texts a cell of this type holds, if each of its lists has one item."""
    if isinstance(dtype, pl.Struct):
        return sum(_texts_in(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _texts_in(dtype.inner) * getattr(dtype, "size", 1)
    return int(isinstance(dtype, pl.String | pl.Binary))
