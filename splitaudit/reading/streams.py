"""A text file, compressed or not, as blocks of whole lines in UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.files import holds_data
from splitaudit.structs import struct

FIRST_BYTES = 1 << 17
BLOCK_BYTES = 1 << 23
MAX_LINE_BYTES = 1 << 24
MAX_EXPANSION = 200  # Real logs shrink 3 to 30 times.
ALWAYS_ALLOWED_BYTES = 1 << 27
MAX_WHOLE_BYTES = 1 << 31
_ALWAYS_WHOLE_BYTES = 1 << 24  # Less than for text, since all of it becomes Python objects.
_HEAD_BYTES = 1 << 16
_LONGEST_QUOTED_BYTES = 1 << 20
_BZIP2 = re.compile(rb"BZh\d(1AY&SY|\x17rE8P\x90)")  # A first block, or the end of no data.
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # pzstd skips a frame first.
_ENCODINGS = ("utf-8", "utf-32", "utf-16", "utf-16-le", "utf-16-be", "windows-1252", "latin-1")
_TRIED_BYTES = 1 << 26
_CONTROL = re.compile("[\0-\x08\x0e-\x19\u0a00\u0d00]")  # The last are swapped line ends.

PACKED = (".gz", ".zst", ".zip", ".bz2", ".xz")
DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class EmptyFileError(InputError):
    """A file holds nothing, which is forgiven only in a part that a job wrote."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty. Give a file with one event a row.")


class TextFile(NamedTuple):
    """A file of text that can be read many times. `name` is how messages call it."""

    path: Path
    name: str
    encoding: str = "utf-8"

    def blocks(self, *, quoted: bool = False) -> Iterator[bytes]:
        """Yields blocks of whole lines, the first small. With `quoted`, none ends inside quotes."""
        rest = b""
        for chunk, last in self._chunks():
            block = rest + chunk
            if b"\n" not in chunk and b"\r" in block[:-1]:  # As Excel for Mac ends its lines.
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if len(block) > MAX_LINE_BYTES and block.find(b"\n", 0, MAX_LINE_BYTES) < 0:
                raise InputError(
                    f"{self.name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                    "Save it with one event a line."
                )
            end = len(block) if last else _end_of_rows(block, quoted)
            rest = block[end:]
            if end:
                yield block[:end]

    def beginning(self) -> str:
        """The first lines that hold anything."""
        block = next((block for block in self.blocks(quoted=True) if block.strip()), None)
        if block is None:
            raise EmptyFileError(self.name)
        text = self.decode(block)
        if text.count("\0") * 10 > len(text):
            raise self.undecodable()
        return text

    def head(self) -> bytes:
        """The first unpacked bytes, which need not be text."""
        with self._opened() as stream:
            return stream.read(_HEAD_BYTES)

    def whole(self) -> bytes:
        """All unpacked bytes, for a format that cannot be read in pieces."""
        size, blocks, unpacked = self.path.stat().st_size, [], 0
        refuse_expansion(self.name, size, size)
        with self._opened() as stream:
            while block := stream.read(BLOCK_BYTES):
                blocks.append(block)
                refuse_expansion(self.name, size, unpacked := unpacked + len(block))
        return b"".join(blocks)

    def decode(self, block: bytes) -> str:
        try:
            return block.decode()
        except UnicodeError as error:
            raise self.undecodable() from error

    def _chunks(self) -> Iterator[tuple[bytes, bool]]:
        """Stretches of the text, each with whether it is the last."""
        allowed = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self.path.stat().st_size)
        decoder = codecs.getincrementaldecoder(self.encoding)()
        with self._opened() as stream:
            size, last = FIRST_BYTES, False
            while not last:
                chunk = stream.read(size)
                last, allowed = len(chunk) < size, allowed - len(chunk)
                if allowed < 0:
                    raise _expansion_error(self.name)
                if self.encoding != "utf-8":
                    chunk = decoder.decode(chunk, last).encode()
                yield (chunk.removeprefix(codecs.BOM_UTF8) if size == FIRST_BYTES else chunk), last
                size = BLOCK_BYTES

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """Opens the unpacked bytes, turning damage into an `InputError`."""
        try:
            with ExitStack() as stack:
                file = stack.enter_context(self.path.open("rb"))
                yield stack.enter_context(self._unpacked(file))
        except UnicodeError as error:
            raise self.undecodable() from error
        except DAMAGE as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"{self.name} is cut short or damaged ({cause}). Copy or download it again."
            ) from error

    def _unpacked(self, file: io.BufferedReader) -> Any:
        """A stream that unpacks the file, if its first bytes show that it is compressed."""
        magic = file.peek(10)[:10]
        if magic.startswith(b"\x1f\x8b"):
            return gzip.open(file)
        if _BZIP2.match(magic):
            return io.BufferedReader(_ConcatenatedStreams(file, bz2.BZ2Decompressor))
        if magic.startswith(b"\xfd7zXZ"):
            return io.BufferedReader(_ConcatenatedStreams(file, lzma.LZMADecompressor))
        if _ZSTD.match(magic):
            import pyarrow

            return pyarrow.CompressedInputStream(file, "zstd")
        return self._only_member(zipfile.ZipFile(file)) if magic.startswith(b"PK\3\4") else file

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        """Opens the one data file of a zip archive."""
        names = [n for n in archive.namelist() if n[-1:] != "/" and holds_data(PurePosixPath(n))]
        if len(names) != 1:
            raise InputError(
                f"{self.name} holds {len(names)} files ({', '.join(names[:5])}), not one. "
                "Unpack it and name the file or folder to audit."
            )
        return archive.open(names[0])

    def undecodable(self) -> InputError:
        """The error for text in another encoding, with a choice for one that fits it."""
        cause = f"{self.name} is not text in the encoding {self.encoding}. Save it as UTF-8"
        others = (encoding for encoding in _ENCODINGS if encoding != self.encoding)
        if fitting := next(filter(self._is_text_in, others), None):
            choice = ["--set", f"data.encoding={fitting}"]
            return ChoiceError(f"{cause}, or name its encoding. This one fits its bytes:", [choice])
        return InputError(f"{cause}, or if it is text, name its encoding in data.encoding.")

    def _is_text_in(self, encoding: str) -> bool:
        """Whether the first bytes decode to lines without control characters."""
        with self._opened() as stream, suppress(UnicodeError):
            text = codecs.getincrementaldecoder(encoding)().decode(stream.read(_TRIED_BYTES))
            return "\n" in text.replace("\r", "\n") and not _CONTROL.search(text)
        return False


@struct
class DataFile:
    """A file that is being opened: what formats are recognised by, and what adapters are given.

    `name` is how messages call it, and `magic` is its first bytes. A table should keep only
    `text` or `path`, since this object holds on to the file's beginning.
    """

    path: Path
    name: str
    encoding: str
    magic: bytes

    @property
    def text(self) -> TextFile:
        return TextFile(self.path, self.name, self.encoding)

    @cached_property
    def head(self) -> bytes:
        return self.text.head()

    @cached_property
    def beginning(self) -> str:
        """The first lines of its text, unpacked and decoded."""
        return self.text.beginning()

    @property
    def estimated_lines(self) -> int:
        size = self.path.stat().st_size * (5 if self.path.suffix.lower() in PACKED else 1)
        return (self.beginning.count("\n") + 1) * size // len(self.beginning) + 1


class _ConcatenatedStreams(io.RawIOBase):
    """Compressed streams, one after another, as `cat` and parallel compressors write them.

    `bz2.open` and `lzma.open` take a later stream that is damaged for the end of the file.
    """

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._stream = file, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unpacked = b""
        while not unpacked:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data.lstrip(b"\0")  # Zeros may pad a stream.
                while not packed and (more := self._file.read(FIRST_BYTES)):
                    packed = more.lstrip(b"\0")
                if not packed:
                    return 0
                self._stream = self._new()
            elif self._stream.needs_input and not (packed := self._file.read(FIRST_BYTES)):
                raise EOFError("it ends in the middle of a stream")
            unpacked = self._stream.decompress(packed, len(buffer))
        buffer[: len(unpacked)] = unpacked
        return len(unpacked)


def joined_lines(texts: Iterable[bytes]) -> tuple[bytes, list[int]]:
    """The texts as one block, and how many lines each has, less any blank ones at its end."""
    ended = [lines and lines + b"\n" for lines in (text.rstrip(b"\r\n") for text in texts)]
    return b"".join(ended), [lines.count(b"\n") for lines in ended]


def refuse_expansion(name: str, size: int, unpacked: int) -> None:
    """Refuses to hold a file of this size in memory, if it unpacks to too many bytes."""
    if unpacked > MAX_WHOLE_BYTES:
        raise InputError(
            f"{name} holds over {MAX_WHOLE_BYTES >> 30} GiB, the limit for a format that is loaded "
            "whole. Save the events as Parquet or CSV."
        )
    if unpacked > max(_ALWAYS_WHOLE_BYTES, MAX_EXPANSION * size):
        raise _expansion_error(name)


def _expansion_error(name: str) -> InputError:
    return InputError(
        f"{name} unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
        "If it really is a log, unpack it first, or save it without compression."
    )


def _end_of_rows(block: bytes, quoted: bool) -> int:
    """The offset at which the block's last whole row ends."""
    end = cut = block.rfind(b"\n") + 1
    inside = quoted and b'"' in block and block.count(b'"', 0, end) % 2
    while inside and cut and end - cut < _LONGEST_QUOTED_BYTES:
        earlier = block.rfind(b"\n", 0, block.rfind(b'"', 0, cut)) + 1
        inside, cut = inside ^ block.count(b'"', earlier, cut) % 2, earlier
    # A quote that never closes is a bare one, such as an inch mark.
    return end if inside or end - cut > _LONGEST_QUOTED_BYTES else cut
