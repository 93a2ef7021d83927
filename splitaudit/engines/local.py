"""The local engine: in memory while the log fits under the cap, and from scratch disk beyond."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field, replace
from functools import partial

import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.log import Log
from splitaudit.data.memory import ROOM, Room, bytes_of
from splitaudit.data.schema import Source
from splitaudit.data.shards import Shard, Shards, Workers
from splitaudit.data.split import Split
from splitaudit.data.summaries import merge_all
from splitaudit.engines.budget import (
    BYTES_PER_HANDOVER,
    BYTES_PER_ITEM,
    Budget,
    bytes_per_event,
    default_cap,
    format_size,
)
from splitaudit.engines.disk import Extent, Scratch, Store, StoredShards
from splitaudit.engines.loading import SHARD_EVENTS, Stream, shard_count
from splitaudit.engines.partitioning import (
    ShardMaker,
    hash_partition,
    joined,
    pack,
    unpack,
)
from splitaudit.errors import AuditError
from splitaudit.progress import announce
from splitaudit.structs import struct

# The most that waits in memory between writes to disk. Longer writes would be no faster.
BUFFER_BYTES = 200 * 10**6
# A partition's file is freed as its shards are written, so the disk holds the larger of the two.
SHARD_BYTES_PER_EVENT = 16
# Each partition on disk is an open file, of which some systems allow a process only 256.
MOST_PARTITIONS = 200
# An export copies a shard's rows for each subset, and the least cap has room for those copies.
EXPORTED_SHARD_BYTES = 32 * 10**6
# Any machine holds so few rows, so a small audit need not ask how much memory is free.
# A further column may hold long texts, and counts as ten rows.
_SMALL_ROWS, _SMALL_CAP = 10**6, 2 * 10**9


@struct
class Local:
    """Loads logs on this machine. Without a `budget`, it takes most of the memory that is free."""

    budget: Budget | None = None
    threads: int = field(default_factory=pl.thread_pool_size)
    shard_events: int = SHARD_EVENTS
    most_partitions: int = MOST_PARTITIONS
    scratch: Scratch = field(default_factory=Scratch)

    def load(self, source: Source) -> Log:
        rows = sum(part.rows for part in source.parts)
        budget = self.budget_for(source)
        workers = Workers(budget.threads(self.threads))
        stream = Stream(source, partial(budget.batch_rows, workers.count))
        events = self._events_of_a_shard(source, budget, stream.width)
        count = min(shard_count(rows, events), self.most_partitions)
        partitions = Partitions(count, rows, budget.held, self.scratch)
        partitions.fill(stream.partitioned(count, workers), workers)
        if partitions.row_bytes > 1.25 * stream.width:  # Later lists and texts were longer.
            events = self._events_of_a_shard(source, budget, partitions.row_bytes)
        sized = replace(self, shard_events=events)
        return stream.finish(partial(sized._sort, partitions, budget, source.parts[0].name))

    def budget_for(self, source: Source) -> Budget:
        rows = sum(part.rows for part in source.parts)
        further = len(source.schema.declared) + len(source.schema.verbatim)
        is_small = rows * (1 + 10 * further) <= _SMALL_ROWS
        return self.budget or Budget.of(_SMALL_CAP if is_small else default_cap())

    def close(self) -> None:
        self.scratch.close()

    def _events_of_a_shard(self, source: Source, budget: Budget, width: float) -> int:
        """How many events a shard should have, if a row takes `width` bytes.

        The shards decide the order of an export's users, so the cap has no say in theirs.
        """
        if source.schema.verbatim:
            return min(self.shard_events, EXPORTED_SHARD_BYTES // (int(width) + 1) or 1)
        # Threads take turns at each shard's Python, so where there is room a large log has fewer.
        rows, most = sum(part.rows for part in source.parts), budget.shard_events(width)
        larger = min(2 * self.shard_events, rows // 8, most // 8)
        return min(max(self.shard_events, larger), most)

    def _sort(
        self, partitions: Partitions, budget: Budget, name: str, make: ShardMaker
    ) -> tuple[Shards, Array]:
        """Sorts every partition into shards. Also gives each file's fingerprint."""
        items = len(make.catalogue)
        if items > budget.most_items:
            raise too_large(f"{name} has {items:,} items", items * BYTES_PER_ITEM, budget)
        store, file = Store(self.scratch, budget.held), self.scratch.file()
        # A partition may be one user, so size the pool by the one that stands out most.
        sizes = sorted(partition.rows for partition in partitions.all)
        largest = self.shard_events + sizes[-1] - sizes[len(sizes) // 2]
        workers = Workers(budget.threads(self.threads, largest, items, partitions.row_bytes))
        at_once = int(budget.held / workers.count / partitions.row_bytes)
        refuse = partial(_refuse_huge_user, self.shard_events, partitions.row_bytes, budget, name)

        def sort(partition: Partition) -> list[tuple[int, Shard, Array]]:
            made = []
            for pieces in self._shards_of(partition, at_once, refuse):
                shard, fingerprints = make(pieces)
                kept = store.keep(shard, file, partitions.on_disk)
                made.append((sum(map(len, pieces)), kept, fingerprints))
            partition.discard()
            return made

        made: list[tuple[int, Shard, Array]] = []
        for number, own in enumerate(workers.map(sort, partitions.all), 1):
            made += own
            if partitions.on_disk:
                announce(f"Sorting on disk: {number / len(partitions.all):.0%}")
        events, shards, fingerprints = zip(*made, strict=True)
        workers = Workers(budget.threads(self.threads, max(events), items, partitions.row_bytes))
        return StoredShards(shards, workers, store), merge_all(fingerprints)

    def _shards_of(
        self, partition: Partition, at_once: int, refuse: Callable[..., None]
    ) -> Iterator[Sequence[pl.DataFrame]]:
        """The rows of each shard. A large partition is divided again, `at_once` rows at a time."""
        count = max(round(partition.rows / self.shard_events), 1)
        step = max(at_once // self.shard_events, 1)
        for first in range(0, count, step):
            shards: list[list[pl.DataFrame]] = [[] for _ in range(min(step, count - first))]
            for batch in joined(partition.pieces()):
                pieces = hash_partition(batch, count, salt=1)[first:]
                for shard, piece in zip(shards, pieces, strict=False):
                    # Packed, as a piece may keep its whole batch, later shards' rows included.
                    shard += [unpack(pack(piece)) if count > step else piece] if len(piece) else []
                    refuse(shard, partition)
            yield from filter(None, (shards.pop(0) for _ in range(len(shards))))


class Partition:
    """The rows of some users in the order in which they were read, in memory or on disk."""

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
        """Moves the rows in memory to disk, and returns the bytes written."""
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


class Partitions:
    """A log's partitions, in up to `room` bytes. A log that needs more goes to disk whole."""

    def __init__(self, count: int, expected_rows: int, room: int, scratch: Scratch) -> None:
        self.all = [Partition(scratch) for _ in range(count)]
        self.on_disk = False
        self.row_bytes = 1.0
        self._expected_rows, self._room, self._scratch = expected_rows, room, scratch

    def fill(self, partitioned: Iterable[Sequence[pl.DataFrame]], workers: Workers) -> None:
        """Adds every batch's pieces, one to each partition, and spills when memory runs short."""
        rows, size, held = 0, 0, 0
        for pieces in partitioned:
            for partition, piece in zip(self.all, pieces, strict=True):
                partition.add(piece)
            more = sum(map(bytes_of, pieces))
            rows, size, held = rows + sum(map(len, pieces)), size + more, held + more
            self.row_bytes = size / max(rows, 1)
            fits = max(rows, self._expected_rows) * self.row_bytes <= self._room
            if (self.on_disk or not fits) and held > min(self._room // 2, BUFFER_BYTES):
                self._spill(rows, workers)
                held = 0
        if self.on_disk:
            self._spill(rows, workers)

    def _spill(self, rows: int, workers: Workers) -> None:
        """Moves all partitions to disk. The first time, checks that the whole log will fit."""
        written = sum(workers.map(Partition.spill, self.all))
        if not self.on_disk:
            each = max(written / rows, SHARD_BYTES_PER_EVENT)
            self._scratch.require(int(max(rows, self._expected_rows) * each) - written)
        self.on_disk = True


def _refuse_huge_user(
    usual: int,
    width: float,
    budget: Budget,
    name: str,
    shard: Sequence[pl.DataFrame],
    partition: Partition,
) -> None:
    """Raises if a shard is too large for the budget, which only a single user can make it.

    Shards should have the `usual` number of events, each of `width` bytes.
    """
    if sum(map(len, shard)) > min(budget.most_events, max(budget.shard_events(width), 3 * usual)):
        user = pl.concat(piece["user"].cast(pl.String) for piece in shard).mode()[0]
        events = sum(
            int((piece["user"].cast(pl.String) == user).sum()) for piece in partition.pieces()
        )
        raise too_large(
            f"One user in {name} has {events:,} events, which are worked on together",
            (events + 2 * usual) * bytes_per_event(width),
            budget,
            ", or remove that user's rows if it is a robot or stands for everyone not logged in",
        )


def refuse_too_many_targets(split: Split) -> None:
    """Raises if every target has an input of its own, and the summaries of those would not fit."""
    if (room := ROOM.get()) and not split.intent.rule.one_input_per_user:
        targets = sum(split.target(holdout).size.events for holdout in split.intent.holdouts)
        if (needed := targets * BYTES_PER_HANDOVER) > room.bytes:
            what = f"The split has {targets:,} successive targets, and each is summarised"
            raise too_large(what, needed, room, ", or hold out fewer events")


def too_large(what: str, working: int, budget: Budget | Room, otherwise: str = "") -> AuditError:
    """The error for a log that needs `working` bytes, with the cap that would do."""
    return AuditError(
        f"{what}. That is too many for {format_size(budget.cap)} of memory. "
        f"Give --memory {format_size(Budget.cap_for(working))} or more{otherwise}."
    )
