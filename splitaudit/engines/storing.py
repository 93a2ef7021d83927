"""Shards whose columns are in memory while there is room, and otherwise on scratch disk."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from splitaudit.engines.packing import pack, unpack
from splitaudit.engines.scratch import Extent, Scratch, ScratchFile
from splitaudit.log.shards import Shard, Shards, Workers

S = TypeVar("S")


class Stored(NamedTuple):
    """A column on disk: a NumPy array of this type and shape, or else a Polars series."""

    extent: Extent
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] = ()

    @staticmethod
    def of(column: Any, file: ScratchFile) -> "Stored":
        if isinstance(column, pl.Series):
            return Stored(file.append(pack(column.to_frame())))
        data = np.ascontiguousarray(column).reshape(-1).view(np.uint8).data
        return Stored(file.append(data), column.dtype, column.shape)

    def load(self) -> Any:
        if self.dtype is None:
            return unpack(self.extent.view()).to_series()
        return np.frombuffer(self.extent.view(), self.dtype).reshape(self.shape)


class Store:
    """Keeps up to `room` bytes of columns in memory, counting only those still in use."""

    def __init__(self, scratch: Scratch, room: int) -> None:
        self.scratch, self._room = scratch, room
        self._lock = threading.RLock()  # A column may be collected while this thread holds it.

    def keep(self, columns: Shard, file: ScratchFile, on_disk: bool = False) -> Shard:
        return {name: self._kept(column, file, on_disk) for name, column in columns.items()}

    def _kept(self, column: Any, file: ScratchFile, on_disk: bool) -> Any:
        if not len(column):
            return column
        is_series = isinstance(column, pl.Series)
        size = column.estimated_size() + 16 * len(column) if is_series else column.nbytes
        if on_disk or not self._take(size):
            return Stored.of(column, file)
        weakref.finalize(column, self._take, -size).atexit = False
        return column

    def _take(self, size: int) -> bool:
        with self._lock:
            if fits := size <= self._room:
                self._room -= size
            return fits


class StoredShards(Shards):
    """Each `derive` writes its new columns to a file of their own, which goes when they do."""

    def __init__(self, shards: Sequence[Shard], workers: Workers, store: Store) -> None:
        self._shards, self._workers, self._store = shards, workers, store

    def summarise(self, function: Callable[[Shard], S]) -> S:
        return self._workers.fold(lambda shard: function(_Opened(shard)), self._shards)

    def each(self, function: Callable[[Shard], S]) -> Iterator[S]:
        return self._workers.map(lambda shard: function(_Opened(shard)), self._shards)

    def derive(self, function: Callable[[Shard], tuple[Shard, S]]) -> tuple[Shards, S]:
        derived, file = list(self._shards), self._store.scratch.file()

        def extend(number: int) -> S:
            columns, summary = function(_Opened(derived[number]))
            derived[number] = {**derived[number], **self._store.keep(columns, file)}
            return summary

        summary = self._workers.fold(extend, range(len(derived)))
        return StoredShards(derived, self._workers, self._store), summary


class _Opened(Mapping[str, Any]):
    """A shard during one pass, which loads only the columns that the pass asks for."""

    def __init__(self, shard: Shard) -> None:
        self._columns = dict(shard)

    def __getitem__(self, name: str) -> Any:
        if isinstance(column := self._columns[name], Stored):
            column = self._columns[name] = column.load()
        return column

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
