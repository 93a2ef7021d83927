"""Scratch files, and shards whose columns go there when memory is short."""

import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from splitaudit.data.memory import bytes_of
from splitaudit.data.schema import is_declared
from splitaudit.data.shards import DECLARED, Shard, Shards, Workers
from splitaudit.engines.budget import format_size
from splitaudit.engines.partitioning import pack, unpack
from splitaudit.errors import AuditError

S = TypeVar("S")

_ALIGNMENT = 64
_REMEDY = "Free some space, point TMPDIR at a larger disk, or raise --memory."


class Scratch:
    """One engine's scratch files. Each lasts while something refers to it, or until `close`."""

    def __init__(self) -> None:
        self._files: weakref.WeakSet[ScratchFile] = weakref.WeakSet()

    def file(self) -> "ScratchFile":
        self._files.add(file := ScratchFile())
        return file

    def set_aside(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Writes all the batches to a file now, and reads each again when it is asked for."""
        file = self.file()
        extents = [file.append(pack(batch)) for batch in batches]
        return (unpack(extent.view()) for extent in extents)

    def require(self, size: int) -> None:
        """Raises now unless the scratch disk has `size` bytes free."""
        with _explaining_disk_errors():
            free = shutil.disk_usage(_folder()).free
        if size > free:
            raise AuditError(
                f"The log does not fit in memory and needs about {format_size(size)} of scratch "
                f"space, but {_folder_name()} has {format_size(free)} free. {_REMEDY}"
            )

    def close(self) -> None:
        for file in list(self._files):
            file.close()


class ScratchFile:
    """A nameless temporary file to which any thread may append. The first append makes it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._descriptor: int | None = None
        self._end = 0
        self._closing: list[weakref.finalize[[int], ScratchFile]] = []

    def append(self, data: bytes | memoryview) -> "Extent":
        rest = memoryview(data)
        with self._lock, _explaining_disk_errors():
            descriptor = self._opened()
            extent = Extent(self, self._end, len(rest))
            self._end += len(rest) + -len(rest) % _ALIGNMENT
            os.lseek(descriptor, extent.start, os.SEEK_SET)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        return extent

    def view(self, start: int, size: int) -> memoryview:
        """Some of the file's bytes, mapped. They count as our memory only while the view lives."""
        skip = start % mmap.ALLOCATIONGRANULARITY
        with self._lock:
            descriptor = self._opened()
            pages = mmap.mmap(descriptor, skip + size, access=mmap.ACCESS_READ, offset=start - skip)
        return memoryview(pages)[skip:]

    def close(self) -> None:
        with self._lock:
            self._descriptor = None
            for close in self._closing:
                close()

    def _opened(self) -> int:
        """The file's descriptor, after making the file if need be."""
        if self._descriptor is None:
            if self._closing:
                raise AuditError("The scratch files went when the audit failed. Run it again.")
            with tempfile.TemporaryFile(prefix="splitaudit-", dir=_folder()) as file:
                self._descriptor = os.dup(file.fileno())
            self._closing.append(weakref.finalize(self, os.close, self._descriptor))
        return self._descriptor


class Extent(NamedTuple):
    """A range of bytes in a scratch file."""

    file: ScratchFile
    start: int
    size: int

    def view(self) -> memoryview:
        return self.file.view(self.start, self.size)


def _folder() -> Path:
    """Where scratch goes: TMPDIR, or else /var/tmp, since /tmp is often held in memory."""
    if given := os.environ.get("TMPDIR"):
        return Path(given)
    return Path("/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir())


def _folder_name() -> str:
    """The scratch folder as messages name it, which never shows the user's home."""
    return "the folder in TMPDIR" if _folder().is_relative_to(Path.home()) else str(_folder())


@contextmanager
def _explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AuditError(
            f"The log does not fit in memory, and scratch files cannot be written to "
            f"{_folder_name()}: {error.strerror}. {_REMEDY}"
        ) from error


class StoredColumn(NamedTuple):
    """A column on disk: a NumPy array of this type and shape, or else a Polars series."""

    extent: Extent
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] = ()

    @staticmethod
    def of(column: Any, file: ScratchFile) -> "StoredColumn":
        if isinstance(column, pl.Series):
            return StoredColumn(file.append(pack(column.to_frame())))
        data = np.ascontiguousarray(column).reshape(-1).view(np.uint8).data
        return StoredColumn(file.append(data), column.dtype, column.shape)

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
        """The columns, each as it is while there is room, and otherwise written to the file."""
        return {name: self._kept(column, file, on_disk) for name, column in columns.items()}

    def _kept(self, column: Any, file: ScratchFile, on_disk: bool) -> Any:
        if not len(column):
            return column
        is_series = isinstance(column, pl.Series)
        size = bytes_of(column.to_frame()) if is_series else column.nbytes
        if on_disk or not self._reserve(size):
            return StoredColumn.of(column, file)
        weakref.finalize(column, self._reserve, -size).atexit = False
        return column

    def _reserve(self, size: int) -> bool:
        """Takes so many bytes of the room and says whether they fit. A negative size frees them."""
        with self._lock:
            if fits := size <= self._room:
                self._room -= size
            return fits


class StoredShards(Shards):
    """Shards on one machine, whose columns are in memory or on scratch disk.

    Each `derive` writes its new columns to a file of their own, which goes when they do.
    """

    def __init__(self, shards: Sequence[Shard], workers: Workers, store: Store) -> None:
        self._shards, self._workers, self._store = shards, workers, store
        # A pass ends soonest if it begins with the largest shard, which one user may have made.
        self._by_size = sorted(range(len(shards)), key=lambda n: -shards[n]["time"].shape[0])

    def fold(self, function: Callable[[Shard], S]) -> S:
        declared, shards = DECLARED.get(), [self._shards[number] for number in self._by_size]
        return self._workers.fold(lambda shard: function(_OpenShard(shard, declared)), shards)

    def each(self, function: Callable[[Shard], S]) -> Iterator[S]:
        declared = DECLARED.get()
        return self._workers.map(lambda shard: function(_OpenShard(shard, declared)), self._shards)

    def derive(self, function: Callable[[Shard], tuple[Shard, S]]) -> tuple[Shards, S]:
        derived, file = list(self._shards), self._store.scratch.file()
        declared = DECLARED.get()

        def extend(number: int) -> S:
            columns, summary = function(_OpenShard(derived[number], declared))
            derived[number] = {**derived[number], **self._store.keep(columns, file)}
            return summary

        summary = self._workers.fold(extend, self._by_size)
        return StoredShards(derived, self._workers, self._store), summary


class _OpenShard(UserDict[str, Any]):
    """A shard during one pass, which loads only the columns that the pass asks for."""

    def __init__(self, shard: Shard, declared: frozenset[str]) -> None:
        self.data = {k: c for k, c in shard.items() if k in declared or not is_declared(k)}

    def __getitem__(self, name: str) -> Any:
        if isinstance(column := self.data[name], StoredColumn):
            column = self.data[name] = column.load()
        return column
