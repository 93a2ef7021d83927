"""One machine: in memory while the log fits under the cap, and from scratch disk beyond."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from splitaudit.engines.budget import (
    BYTES_PER_ITEM,
    PASS_BYTES_PER_EVENT,
    Budget,
    default_cap,
    spell_size,
)
from splitaudit.engines.hands import Hand, Hands
from splitaudit.engines.packing import joined, pack, unpack
from splitaudit.engines.scratch import Scratch
from splitaudit.engines.storing import Store, StoredShards
from splitaudit.errors import AuditError
from splitaudit.log.arrays import Array
from splitaudit.log.loading import SHARD_EVENTS, Stream
from splitaudit.log.log import Log
from splitaudit.log.sharding import ShardMaker, deal
from splitaudit.log.shards import Shard, Shards, Workers
from splitaudit.log.source import Source
from splitaudit.log.summaries import merge_all
from splitaudit.progress import announce

# Each hand on disk is an open file, of which some systems allow a process only 256.
MOST_HANDS = 200
# Any machine holds so few rows, which spares a small audit the asking.
_SMALL_ROWS, _SMALL_CAP = 10**6, 2 * 10**9


@dataclass(frozen=True)
class Local:
    """Without a `budget`, it takes most of the memory that is free when a log is loaded."""

    budget: Budget | None = None
    threads: int = field(default_factory=pl.thread_pool_size)
    shard_events: int = SHARD_EVENTS
    most_hands: int = MOST_HANDS
    scratch: Scratch = field(default_factory=Scratch)

    def load(self, source: Source) -> Log:
        rows = sum(part.rows for part in source.parts)
        budget = self.budget or Budget.of(_SMALL_CAP if rows <= _SMALL_ROWS else default_cap())
        count = min(math.ceil(rows / self.shard_events) or 1, self.most_hands)
        workers = Workers(budget.threads(self.threads))
        stream = Stream(source, budget.batch_rows(workers.count))
        hands = Hands(count, rows, budget.held, self.scratch)
        hands.fill(stream.dealt(count, workers), workers)
        return stream.finish(partial(self._sort, hands, budget, source.parts[0].name))

    def close(self) -> None:
        self.scratch.close()

    def _sort(
        self, hands: Hands, budget: Budget, name: str, make: ShardMaker
    ) -> tuple[Shards, Array]:
        items = len(make.catalogue)
        if items > budget.most_items:
            raise _too_large(f"{name} has {items:,} items", items * BYTES_PER_ITEM, budget)
        store, file = Store(self.scratch, budget.held), self.scratch.file()
        # One hand may be one user, so size the pool by the hand that stands out most.
        sizes = sorted(hand.rows for hand in hands.hands)
        largest = self.shard_events + sizes[-1] - sizes[len(sizes) // 2]
        workers = Workers(budget.threads(self.threads, largest, items, hands.row_bytes))
        at_once = int(budget.held / workers.count / hands.row_bytes)

        def sort(hand: Hand) -> list[tuple[int, Shard, Array]]:
            made = []
            for pieces in self._shards_of(hand, at_once, budget, name):
                shard, fingerprints = make(pieces)
                kept = store.keep(shard, file, hands.on_disk)
                made.append((sum(map(len, pieces)), kept, fingerprints))
            hand.discard()
            return made

        made: list[tuple[int, Shard, Array]] = []
        for number, own in enumerate(workers.map(sort, hands.hands), 1):
            made += own
            if hands.on_disk:
                announce(f"Sorting on disk: {number / len(hands.hands):.0%}")
        events, shards, fingerprints = zip(*made, strict=True)
        workers = Workers(budget.threads(self.threads, max(events), items, hands.row_bytes))
        return StoredShards(shards, workers, store), merge_all(fingerprints)

    def _shards_of(
        self, hand: Hand, at_once: int, budget: Budget, name: str
    ) -> Iterator[Sequence[pl.DataFrame]]:
        """A large hand is dealt again, in several readings if more than `at_once` rows."""
        count = max(round(hand.rows / self.shard_events), 1)
        step = max(at_once // self.shard_events, 1)
        for first in range(0, count, step):
            shards: list[list[pl.DataFrame]] = [[] for _ in range(min(step, count - first))]
            for batch in joined(hand.pieces()):
                for shard, piece in zip(shards, deal(batch, count, salt=1)[first:], strict=False):
                    # A slice would keep its whole batch, the other readings' rows included.
                    shard += [_copy(piece) if count > step else piece] if len(piece) else []
                    _refuse_giants(shard, hand, budget, name)
            yield from filter(None, (shards.pop(0) for _ in range(len(shards))))


def _copy(piece: pl.DataFrame) -> pl.DataFrame:
    return unpack(pack(piece))


def _refuse_giants(shard: Sequence[pl.DataFrame], hand: Hand, budget: Budget, name: str) -> None:
    if sum(map(len, shard)) > budget.most_events:
        user = pl.concat(piece["user"].cast(pl.String) for piece in shard).mode()[0]
        events = sum(int((piece["user"].cast(pl.String) == user).sum()) for piece in hand.pieces())
        raise _too_large(
            f"One user in {name} has {events:,} events, which are worked on together",
            (events + SHARD_EVENTS) * PASS_BYTES_PER_EVENT,
            budget,
            ", or remove that user's rows if it is a robot or stands for everyone not logged in",
        )


def _too_large(what: str, working: int, budget: Budget, otherwise: str = "") -> AuditError:
    return AuditError(
        f"{what}. That is too many for {spell_size(budget.cap)} of memory. "
        f"Give --memory {spell_size(Budget.cap_for(working))} or more{otherwise}."
    )
