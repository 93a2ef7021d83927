"""Reads a source on Spark, and shuffles it by user into shards that stay on the executors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl
from pyspark import TaskContext

from splitaudit.data.arrays import Array
from splitaudit.data.clock import Clock
from splitaudit.data.dataset import Catalogue
from splitaudit.data.log import Log
from splitaudit.data.schema import Part, Schema, Source, declared_key
from splitaudit.data.shards import Shards
from splitaudit.engines.loading import SHARD_EVENTS, SourceSummary, shard_count
from splitaudit.engines.partitioning import (
    BatchSummary,
    ShardMaker,
    hash_partition,
    joined,
    pack,
    unpack,
    usable_rows,
)
from splitaudit.engines.spark.shards import (
    SCHEMA,
    Caches,
    DeclaredColumns,
    Output,
    Records,
    SparkRecord,
    SparkShards,
    Summary,
    deserialise,
    serialise,
)
from splitaudit.progress import announce
from splitaudit.reading.conversion import Conversion
from splitaudit.reading.formats.spark import (
    SparkRows,
    explained,
    named,
    rows_in_spark,
)

PARTITION_ROWS = 4_000_000
SHARDS_PER_PARTITION = 8
# More buckets would leave too few of a batch's rows in each. A second shuffle divides them again.
MOST_BUCKETS = 512
# A run is a file, or one partition of a table. Its key is the part's number, then the partition's.
_PARTITION_BITS = 32

_QUERY_SETTINGS = {
    # Planning anew at run time gains nothing here, and doubles the plan at each cached step.
    "spark.sql.adaptive.enabled": "false",
    # A batch for each shard, which Java then need not copy into ever larger buffers.
    "spark.sql.execution.arrow.maxBytesPerBatch": "1MB",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
}


@dataclass(frozen=True)
class OnSpark:
    """The Spark engine. It hash-partitions rows by user into buckets, and sorts each as a shard."""

    session: Any
    shard_events: int = SHARD_EVENTS
    most_buckets: int = MOST_BUCKETS
    caches: Caches = field(default_factory=Caches)

    def load(self, source: Source) -> Log:
        announce("Reading on Spark")
        with explained():
            batches, positions, rows = _read(source, _own_session(self.session), self.caches)
            summary, items = (
                batches.map(partial(_summarise_batches, positions)).summary() or _NOTHING
            )

            def make_catalogue() -> tuple[Catalogue, Any]:
                catalogue = Catalogue(items.ids)
                return catalogue, catalogue.encode

            sort = partial(self._sort, batches, positions, sum(rows))
            return SourceSummary(source, rows, summary).log(make_catalogue, sort)

    def budget_for(self, source: Source) -> None:
        """There is none, since the rows stay on the executors."""

    def close(self) -> None:
        self.caches.close()

    def _sort(
        self, batches: Records, positions: _Positions, rows: int, make: ShardMaker
    ) -> tuple[Shards, Array]:
        """Shuffles the batches by user into cached shards. Also gives each file's fingerprint."""
        # A record of a shard must stay far below Java's 2 GB, however many features it has.
        shards = shard_count(rows * (1 + len(make.schema.declared) // 32), self.shard_events)
        buckets = shards if shards <= self.most_buckets else math.ceil(math.sqrt(shards))
        cores = self.session.sparkContext.defaultParallelism
        partitions = min(max(math.ceil(shards / SHARDS_PER_PARTITION), cores), shards)
        partitioned = batches.map(partial(_partition, positions, buckets))
        if (ways := math.ceil(shards / buckets)) > 1:
            partitioned = partitioned.regrouped(buckets, buckets).map(
                partial(_partition_again, ways)
            )
        places = {declared_key(name): n for n, name in enumerate(make.schema.declared, 1)}
        grouped = partitioned.regrouped(buckets * ways, partitions)
        base = whole = self.caches.keep(grouped.map(partial(_make_shards, make, places)))
        fingerprints = whole.summary()
        if places:
            base = self.caches.keep(whole.at_places([0]))
        columns = DeclaredColumns(whole, places, buckets * ways)
        return SparkShards(base, base, columns, self.caches), fingerprints


def _own_session(session: Any) -> Any:
    """A session on the same executors, so that our settings leave the user's queries alone."""
    own = session.newSession()
    for key, value in _QUERY_SETTINGS.items():
        own.conf.set(key, value)
    return own


@dataclass(frozen=True)
class _Positions:
    """Gives every row its position in the source, whichever executor read it.

    `starts` has the position of each run's first row, and `first_rows` that of each part's.
    """

    starts: Mapping[int, int]
    first_rows: Sequence[int]
    conversions: Mapping[int, Conversion]
    clock: Clock
    schema: Schema

    def usable(self, record: SparkRecord) -> tuple[pl.DataFrame, BatchSummary, int]:
        """A batch's usable rows, their summary, and its first row's position."""
        batch, part = unpack(record.data), record.key >> _PARTITION_BITS
        position = self.starts[record.key] + record.place
        if conversion := self.conversions.get(part):
            batch = conversion.typed(batch, position - self.first_rows[part])
        return *usable_rows(batch, position, self.clock, self.schema), position


def _read(source: Source, session: Any, caches: Caches) -> tuple[Records, _Positions, list[int]]:
    """Reads the source into cached batches. Also gives their positions, and each part's rows."""
    cores = session.sparkContext.defaultParallelism
    pieces, files, conversions = [], {}, {}
    for number, part in enumerate(source.parts):
        if rows := rows_in_spark(part):
            assert isinstance(part.batches, Conversion)
            partitions = _partition_count([part], cores)
            pieces.append(_read_table(number, rows, part.batches.columns, partitions))
            # A DataFrame cannot travel to the executors, and they need only the table's name.
            table = replace(part.batches.table, read=lambda columns: iter(()))
            conversions[number] = replace(part.batches, table=table)
        else:
            files[number] = part
    if files:
        partitions = min(_partition_count([*files.values()], cores), len(files))
        pieces.append(_read_files(files, session, partitions))
    # A union belongs to the session of its first frame, which puts the user's frames in ours.
    nothing = session.createDataFrame([], SCHEMA).limit(0)
    frame = reduce(lambda a, b: a.union(b.frame), pieces, nothing)
    batches = caches.keep(Records(frame, sum(piece.partitions for piece in pieces)))

    runs = dict(sorted((batches.summary() or {}).items()))
    counts = [0] * len(source.parts)
    for key, count in runs.items():
        counts[key >> _PARTITION_BITS] += count
    starts = dict(zip(runs, accumulate(runs.values(), initial=0), strict=False))
    first_rows = list(accumulate(counts, initial=0))
    return batches, _Positions(starts, first_rows, conversions, source.clock, source.schema), counts


def _partition_count(parts: Sequence[Part], cores: int) -> int:
    """How many Spark partitions to read the parts in: at least one for each core."""
    return max(math.ceil(sum(part.rows for part in parts) / PARTITION_ROWS), cores)


def _read_files(parts: Mapping[int, Part], session: Any, partitions: int) -> Records:
    """The batches of files, each file read by one task with the usual readers."""
    frozen = [(number, serialise(part.batches)) for number, part in parts.items()]

    def work(indices: Iterator[Any]) -> Output:
        for index in (index for batch in indices for index in batch["id"].to_pylist()):
            number, batches = frozen[index]
            yield from _records_of_run(number << _PARTITION_BITS, deserialise(batches)())

    return Records.of(session.range(0, len(frozen), 1, partitions), partitions, work)


def _read_table(number: int, rows: SparkRows, columns: Sequence[str], partitions: int) -> Records:
    """The batches of a table that Spark itself reads, the source's part of that `number`."""

    def work(batches: Iterator[Any]) -> Output:
        task = TaskContext.get()
        assert task
        key = number << _PARTITION_BITS | task.partitionId()
        return _records_of_run(key, joined(named(batch, columns) for batch in batches))

    return Records.of(rows.partitioned(columns, partitions), partitions, work)


def _records_of_run(key: int, batches: Iterator[pl.DataFrame]) -> Output:
    """A record for each batch of one file or table partition, then its number of rows."""
    before = 0
    for batch in filter(len, batches):
        yield SparkRecord(key, before, pack(batch))
        before += len(batch)
    yield Summary({key: before})


class _Items(NamedTuple):
    """Distinct item ids, as a mergeable summary."""

    ids: pl.Series

    def merge(self, other: _Items) -> _Items:
        both = pl.concat([self.ids.to_frame(), other.ids.to_frame()], how="vertical_relaxed")
        return _Items(both.to_series().unique())


_NOTHING = None, _Items(pl.Series())


def _summarise_batches(positions: _Positions, records: Iterator[SparkRecord]) -> Output:
    """Each batch's summary and distinct items."""
    for record in records:
        batch, summary, _ = positions.usable(record)
        yield Summary((summary, _Items(batch["item"].unique())))


def _partition(positions: _Positions, buckets: int, records: Iterator[SparkRecord]) -> Output:
    """Hash-partitions each batch by user, into a record for each bucket."""
    for record in records:
        batch, _, position = positions.usable(record)
        yield from _records_of_pieces(hash_partition(batch, buckets), 0, position)


def _partition_again(ways: int, records: Iterator[SparkRecord]) -> Output:
    """Divides each bucket by user into so many smaller ones."""
    for bucket, own in groupby(records, attrgetter("key")):
        for batch in joined(unpack(record.data) for record in own):
            pieces = hash_partition(batch, ways, salt=1)
            yield from _records_of_pieces(pieces, bucket * ways, batch["row"][0])


def _records_of_pieces(pieces: list[pl.DataFrame], first_key: int, place: int) -> Output:
    """A record for each piece that has rows, with keys that count up from `first_key`."""
    for key, piece in enumerate(pieces, first_key):
        if len(piece):
            yield SparkRecord(key, place, pack(piece))


def _make_shards(
    make: ShardMaker, places: Mapping[str, int], records: Iterator[SparkRecord]
) -> Output:
    """Sorts each bucket into a shard, with its share of the files' fingerprints as the summary.

    Each declared column gets a record of its own, whose `place` is given by `places`.
    """
    for key, own in groupby(records, attrgetter("key")):
        shard, fingerprints = make([*joined(unpack(record.data) for record in own)])
        yield SparkRecord(key, 0, serialise({k: c for k, c in shard.items() if k not in places}))
        yield from (SparkRecord(key, n, serialise({k: shard[k]})) for k, n in places.items())
        yield Summary(fingerprints)
