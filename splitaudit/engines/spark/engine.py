"""Shuffles a source by user, into shards that stay on the executors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl

from splitaudit.engines.packing import joined, pack, unpack
from splitaudit.engines.spark.batches import Positions, read
from splitaudit.engines.spark.records import Caches, Output, Record, Records, Summary, freeze
from splitaudit.engines.spark.session import own_session
from splitaudit.engines.spark.shards import SparkShards
from splitaudit.log.arrays import Array
from splitaudit.log.catalogue import Catalogue
from splitaudit.log.loading import SHARD_EVENTS, Seen
from splitaudit.log.log import Log
from splitaudit.log.sharding import ShardMaker, deal
from splitaudit.log.shards import Shards
from splitaudit.log.source import Source
from splitaudit.progress import announce
from splitaudit.reading.spark import explained

SHARDS_PER_PARTITION = 8
# Dealt to more hands than this, a batch falls into crumbs. A second shuffle deals each hand again.
MOST_HANDS = 512


@dataclass(frozen=True)
class OnSpark:
    session: Any
    shard_events: int = SHARD_EVENTS
    most_hands: int = MOST_HANDS
    caches: Caches = field(default_factory=Caches)

    def load(self, source: Source) -> Log:
        announce("Reading on Spark")
        with explained():
            batches, positions, rows = read(source, own_session(self.session), self.caches)
            intake, items, columns = batches.map(partial(_survey, positions)).summary() or _NOTHING

            def catalogued() -> tuple[Catalogue, Any]:
                catalogue = Catalogue(items.ids)
                return catalogue, catalogue.encode

            sort = partial(self._sort, batches, positions, sum(rows))
            return Seen(source, rows, set(columns), intake).log(catalogued, sort)

    def close(self) -> None:
        self.caches.close()

    def _sort(
        self, batches: Records, positions: Positions, rows: int, make: ShardMaker
    ) -> tuple[Shards, Array]:
        shards = math.ceil(rows / self.shard_events)
        hands = shards if shards <= self.most_hands else math.ceil(math.sqrt(shards))
        cores = self.session.sparkContext.defaultParallelism
        partitions = min(max(math.ceil(shards / SHARDS_PER_PARTITION), cores), shards)
        dealt = batches.map(partial(_deal, positions, hands))
        if (ways := math.ceil(shards / hands)) > 1:
            dealt = dealt.regrouped(hands, hands).map(partial(_deal_again, ways))
        sorted_out = dealt.regrouped(hands * ways, partitions).map(partial(_make, make))
        base = self.caches.keep(sorted_out)
        return SparkShards(base, base, self.caches), base.summary()


class _Items(NamedTuple):
    ids: pl.Series

    def merge(self, other: "_Items") -> "_Items":
        both = pl.concat([self.ids.to_frame(), other.ids.to_frame()], how="vertical_relaxed")
        return _Items(both.to_series().unique())


_NOTHING = None, _Items(pl.Series()), dict[str, int]()


def _survey(positions: Positions, records: Iterator[Record]) -> Output:
    for record in records:
        batch, intake, _ = positions.usable(record)
        yield Summary((intake, _Items(batch["item"].unique()), dict.fromkeys(batch.columns, 1)))


def _deal(positions: Positions, hands: int, records: Iterator[Record]) -> Output:
    for record in records:
        batch, _, position = positions.usable(record)
        yield from _pieces(deal(batch, hands), 0, position)


def _deal_again(ways: int, records: Iterator[Record]) -> Output:
    for hand, own in groupby(records, attrgetter("key")):
        for batch in joined(unpack(record.data) for record in own):
            yield from _pieces(deal(batch, ways, salt=1), hand * ways, batch["row"][0])


def _pieces(pieces: list[pl.DataFrame], first_key: int, place: int) -> Output:
    return (
        Record(k, place, pack(piece)) for k, piece in enumerate(pieces, first_key) if len(piece)
    )


def _make(make: ShardMaker, records: Iterator[Record]) -> Output:
    for key, own in groupby(records, attrgetter("key")):
        shard, fingerprints = make([*joined(unpack(record.data) for record in own)])
        yield Record(key, 0, freeze(shard))
        yield Summary(fingerprints)
