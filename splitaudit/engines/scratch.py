"""Private files without names, which the system frees however the process ends."""

import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from splitaudit.engines.budget import spell_size
from splitaudit.errors import AuditError

_ALIGNMENT = 64
_REMEDY = "Free some space, point TMPDIR at a larger disk, or raise --memory."


class Scratch:
    """The files of one engine. Each lasts while something refers to it, or until `close`."""

    def __init__(self) -> None:
        self._files: weakref.WeakSet[ScratchFile] = weakref.WeakSet()

    def file(self) -> "ScratchFile":
        self._files.add(file := ScratchFile())
        return file

    def require(self, size: int) -> None:
        """Refuse now what would fill the disk later."""
        with _explained():
            free = shutil.disk_usage(folder()).free
        if size > free:
            raise AuditError(
                f"The log does not fit in memory and needs about {spell_size(size)} of scratch "
                f"space, but {_shown()} has {spell_size(free)} free. {_REMEDY}"
            )

    def close(self) -> None:
        for file in list(self._files):
            file.close()


class ScratchFile:
    """Any thread may append. Nothing is made on disk before the first does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._descriptor: int | None = None
        self._end = 0
        self._closing: list[weakref.finalize[[int], ScratchFile]] = []

    def append(self, data: bytes | memoryview) -> "Extent":
        rest = memoryview(data)
        with self._lock, _explained():
            descriptor = self._opened()
            extent = Extent(self, self._end, len(rest))
            self._end += len(rest) + -len(rest) % _ALIGNMENT
            os.lseek(descriptor, extent.start, os.SEEK_SET)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        return extent

    def view(self, start: int, size: int) -> memoryview:
        """Mapped, not copied. Its pages count as this process's memory only while it lives."""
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
        if self._descriptor is None:
            if self._closing:
                raise AuditError("The scratch files went when the audit failed. Run it again.")
            with tempfile.TemporaryFile(prefix="splitaudit-", dir=folder()) as file:
                self._descriptor = os.dup(file.fileno())
            self._closing.append(weakref.finalize(self, os.close, self._descriptor))
        return self._descriptor


class Extent(NamedTuple):
    file: ScratchFile
    start: int
    size: int

    def view(self) -> memoryview:
        return self.file.view(self.start, self.size)


def folder() -> Path:
    """TMPDIR if it is set. Otherwise /var/tmp comes first, since /tmp is often held in memory."""
    if given := os.environ.get("TMPDIR"):
        return Path(given)
    return Path("/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir())


def _shown() -> str:
    return "the folder in TMPDIR" if folder().is_relative_to(Path.home()) else str(folder())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AuditError(
            f"The log does not fit in memory, and scratch files cannot be written to {_shown()}: "
            f"{error.strerror}. {_REMEDY}"
        ) from error
