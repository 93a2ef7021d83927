"""Rows that have been dealt by user and wait to be sorted, in memory or on scratch disk."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from splitaudit.engines.packing import joined, pack, unpack
from splitaudit.engines.scratch import Extent, Scratch
from splitaudit.log.shards import Workers

# More would only make the writes longer, and they are long enough.
BUFFER_BYTES = 200 * 10**6
# A hand's file is freed as its shards are written, so the disk holds the larger of the two.
SHARD_BYTES_PER_EVENT = 16


class Hand:
    """The rows of some users, in the order in which they came."""

    def __init__(self, scratch: Scratch) -> None:
        self.rows = 0
        self._file = scratch.file()
        self._spilled: list[Extent] = []
        self._held: deque[pl.DataFrame] = deque()

    def add(self, piece: pl.DataFrame) -> None:
        if len(piece):
            self._held.append(piece)
            self.rows += len(piece)

    def spill(self) -> int:
        """Move what is held to disk, and give the bytes that took."""
        extents = [self._file.append(pack(rows)) for rows in joined(self._held)]
        self._held.clear()
        self._spilled += extents
        return sum(extent.size for extent in extents)

    def pieces(self) -> Iterator[pl.DataFrame]:
        yield from (unpack(extent.view()) for extent in self._spilled)
        yield from self._held

    def discard(self) -> None:
        self._held.clear()
        self._file.close()


class Hands:
    """Holds up to `room` bytes of rows. A log that needs more goes to disk whole."""

    def __init__(self, count: int, expected_rows: int, room: int, scratch: Scratch) -> None:
        self.hands = [Hand(scratch) for _ in range(count)]
        self.on_disk = False
        self.row_bytes = 1.0
        self._expected_rows, self._room, self._scratch = expected_rows, room, scratch

    def fill(self, dealt: Iterable[Sequence[pl.DataFrame]], workers: Workers) -> None:
        rows, size, held = 0, 0, 0
        for pieces in dealt:
            for hand, piece in zip(self.hands, pieces, strict=True):
                hand.add(piece)
            more = _size(pieces)
            rows, size, held = rows + sum(map(len, pieces)), size + more, held + more
            self.row_bytes = size / max(rows, 1)
            fits = max(rows, self._expected_rows) * self.row_bytes <= self._room
            if (self.on_disk or not fits) and held > min(self._room // 2, BUFFER_BYTES):
                self._spill(rows, workers)
                held = 0
        if self.on_disk:
            self._spill(rows, workers)

    def _spill(self, rows: int, workers: Workers) -> None:
        written = sum(workers.map(Hand.spill, self.hands))
        if not self.on_disk:
            each = max(written / rows, SHARD_BYTES_PER_EVENT)
            self._scratch.require(int(max(rows, self._expected_rows) * each) - written)
        self.on_disk = True


def _size(pieces: Sequence[pl.DataFrame]) -> int:
    """Polars' estimate leaves out the 16 bytes that point to each text."""
    texts = pieces[0].dtypes.count(pl.String())
    return int(sum(piece.estimated_size() + 16 * texts * len(piece) for piece in pieces))
