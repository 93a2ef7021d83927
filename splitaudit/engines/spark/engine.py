"""Reads a source on Spark, and shuffles it by user into shards that stay on the executors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import partial, reduce
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.clock import Clock
from splitaudit.data.dataset import Catalogue
from splitaudit.data.log import Log
from splitaudit.data.schema import Part, Schema, Source, declared_key
from splitaudit.data.shards import Shards
from splitaudit.engines.loading import SHARD_EVENTS, SourceSummary, shard_count
from splitaudit.engines.partitioning import (
    ShardMaker,
    hash_partition,
    joined,
    pack,
    unpack,
    usable_rows,
)
from splitaudit.engines.spark.shards import (
    Caches,
    DeclaredColumns,
    Output,
    Records,
    SparkRecord,
    SparkShards,
    Summary,
    deserialise,
    records_in,
    serialise,
    task_number,
)
from splitaudit.errors import InputError
from splitaudit.progress import announce
from splitaudit.reading.conversion import Conversion
from splitaudit.reading.formats.spark import (
    SparkRows,
    explained,
    named,
    rows_in_spark,
)
from splitaudit.structs import struct

PARTITION_ROWS = 4_000_000
SHARDS_PER_PARTITION = 32
# More buckets would leave too few of a batch's rows in each. A second shuffle divides them again.
MOST_BUCKETS = 512
# A run is a file, or one partition of a file or table. Its key is the part's number, then its own.
_PARTITION_BITS = 32

Runs = Iterator[tuple[int, int, pl.DataFrame]]
"""Batches of rows, each after its run's key and the number of rows before it in that run."""


@struct
class OnSpark:
    """The Spark engine. It hash-partitions rows by user into buckets, and sorts each as a shard."""

    session: Any
    shard_events: int = SHARD_EVENTS
    most_buckets: int = MOST_BUCKETS
    caches: Caches = field(default_factory=Caches)

    def load(self, source: Source) -> Log:
        announce("Reading on Spark")
        with explained():
            cores = _cores(self.session)
            readers, runs = self._readers(source, cores)
            buckets = shards = self._shard_count(source.schema, sum(runs.values()))
            if shards > self.most_buckets:
                buckets = math.ceil(math.sqrt(shards))
            partition = partial(_partition, _starts(runs), source.clock, source.schema, buckets)
            pieces = _union([reader.map(partition) for reader in readers])
            partitions = min(_partitions(shards, cores), buckets)
            pieces = self.caches.keep(pieces.regrouped(buckets, partitions))
            read, summary, items = pieces.summary() or ({}, None, _Items(pl.Series()))
            if len(runs) > 1 and read != runs:
                raise InputError(
                    "The files changed while being read. Audit a copy that stays fixed."
                )

            def make_catalogue() -> tuple[Catalogue, Any]:
                catalogue = Catalogue(items.ids)
                return catalogue, catalogue.encode

            rows = _rows_of_parts(read, len(source.parts))
            sort = partial(self._sort, pieces, buckets, sum(rows), cores)
            return SourceSummary(source, rows, summary).log(make_catalogue, sort)

    def budget_for(self, source: Source) -> None:
        """There is none, since the rows stay on the executors."""

    def close(self) -> None:
        self.caches.close()

    def _readers(self, source: Source, cores: int) -> tuple[list[_Reader], dict[int, int]]:
        """What reads the source, and the number of rows in each run, in their order."""
        readers, files, runs = [], {}, dict[int, int]()
        for number, part in enumerate(source.parts):
            if rows := rows_in_spark(part):
                assert isinstance(part.batches, Conversion)
                reader, own = _table_reader(
                    number, rows, part.batches, _tasks([part], cores), self.caches
                )
                readers.append(reader)
                runs |= own
            else:
                files[number] = part
        if files:
            tasks = _tasks([*files.values()], cores)
            sliced = _sliced(files, tasks, self.shard_events)
            readers.append(_file_reader(sliced, self.session, tasks))
            # Only the rows before a run must be known exactly, so a single file is read once.
            if len(source.parts) == 1:
                runs |= {key: part.rows for key, part in sliced.items()}
            else:
                runs |= readers[-1].map(_count).summary() or {}
        return readers, dict(sorted(runs.items()))

    def _shard_count(self, schema: Schema, rows: int) -> int:
        # A record of a shard must stay far below Java's 2 GB, however many features it has.
        return shard_count(rows * (1 + len(schema.declared) // 32), self.shard_events)

    def _sort(
        self, pieces: Records, buckets: int, rows: int, cores: int, make: ShardMaker
    ) -> tuple[Shards, Array]:
        """Sorts the buckets into cached shards. Also gives each file's fingerprint."""
        if (ways := round(self._shard_count(make.schema, rows) / buckets)) > 1:
            buckets *= ways
            pieces = pieces.map(partial(_partition_again, ways))
            pieces = pieces.regrouped(buckets, _partitions(buckets, cores))
        places = {declared_key(name): n for n, name in enumerate(make.schema.declared, 1)}
        base = whole = self.caches.keep(pieces.map(partial(_make_shards, make, places)))
        fingerprints = whole.summary()
        if places:
            base = self.caches.keep(whole.at_places([0]))
        columns = DeclaredColumns(whole, places, buckets)
        return SparkShards(base, base, columns, self.caches), fingerprints


def _cores(session: Any) -> int:
    """How many tasks the cluster runs at once. Counting them also starts all their workers."""
    return int(Records.of(session.range(1 << 16), 1, _one_task).summary())


def _one_task(batches: Iterator[Any]) -> Output:
    yield Summary(int(sum(map(len, batches)) > 0))


def _partitions(shards: int, cores: int) -> int:
    """Few partitions, since each is a task in every pass, but as many for each core."""
    return min(math.ceil(shards / SHARDS_PER_PARTITION / cores) * cores, shards)


def _union(all_records: Sequence[Records]) -> Records:
    frame = reduce(lambda a, b: a.union(b), (records.frame for records in all_records))
    return Records(frame, sum(records.partitions for records in all_records))


class _Reader(NamedTuple):
    """Some of a source's rows, which `read` makes of the Arrow batches of `inputs`."""

    inputs: Records
    read: Callable[[Iterator[Any]], Runs]

    def map(self, work: Callable[[Runs], Output]) -> Records:
        read = self.read
        return Records.of(self.inputs.frame, self.inputs.partitions, lambda b: work(read(b)))


def _tasks(parts: Sequence[Part], cores: int) -> int:
    """How many tasks to read the parts in: as many for each core, so that none is left idle."""
    return max(math.ceil(sum(part.rows for part in parts) / PARTITION_ROWS / cores), 1) * cores


def _sliced(files: Mapping[int, Part], tasks: int, least_rows: int) -> dict[int, Part]:
    """The files' runs by their keys. A large file gets its share of the tasks, if it can be cut."""
    runs: dict[int, Part] = {}
    rows = max(sum(part.rows for part in files.values()), 1)
    for number, part in files.items():
        own = [part]
        if isinstance(part.batches, Conversion):
            slices = part.batches.slices(
                min(round(tasks * part.rows / rows), part.rows // least_rows)
            )
            own = [replace(part, batches=one, rows=one.table.rows) for one in slices]
        runs.update(enumerate(own, number << _PARTITION_BITS))
    return runs


def _file_reader(runs: Mapping[int, Part], session: Any, tasks: int) -> _Reader:
    """Reads each run in one task, with the usual readers."""
    frozen = [(key, serialise(part.batches)) for key, part in runs.items()]

    def read(indices: Iterator[Any]) -> Runs:
        for index in (index for batch in indices for index in batch["id"].to_pylist()):
            key, batches = frozen[index]
            yield from _run(key, deserialise(batches)())

    tasks = min(tasks, len(frozen))
    return _Reader(Records(session.range(0, len(frozen), 1, tasks), tasks), read)


def _table_reader(
    number: int, rows: SparkRows, conversion: Conversion, tasks: int, caches: Caches
) -> tuple[_Reader, dict[int, int]]:
    """Has Spark itself read the source's part of that `number`. Also gives its runs' rows."""
    # A DataFrame cannot travel to the executors, and they need only the table's name.
    conversion = replace(conversion, table=replace(conversion.table, read=lambda columns: iter(())))

    def packed(batches: Iterator[Any]) -> Output:
        frames = joined(named(batch, conversion.columns) for batch in batches)
        for key, before, batch in _run(number << _PARTITION_BITS | task_number(), frames):
            yield SparkRecord(key, before, pack(batch))
            yield Summary({key: len(batch)})

    # Spark would draw other partitions if it read the table again.
    records = caches.keep(Records.of(rows.partitioned(conversion.columns, tasks), tasks, packed))
    runs = dict(sorted((records.summary() or {}).items()))
    starts = _starts(runs)

    def read(batches: Iterator[Any]) -> Runs:
        for key, before, data in records_in(batches):
            yield key, before, conversion.typed(unpack(data), starts[key] + before)

    return _Reader(records, read), runs


def _run(key: int, batches: Iterator[pl.DataFrame]) -> Runs:
    before = 0
    for batch in filter(len, batches):
        yield key, before, batch
        before += len(batch)


def _count(runs: Runs) -> Output:
    return (Summary({key: len(batch)}) for key, _, batch in runs)


def _starts(runs: Mapping[int, int]) -> dict[int, int]:
    """The position of each run's first row."""
    return dict(zip(runs, accumulate(runs.values(), initial=0), strict=False))


def _rows_of_parts(runs: Mapping[int, int], parts: int) -> list[int]:
    rows = [0] * parts
    for key, count in runs.items():
        rows[key >> _PARTITION_BITS] += count
    return rows


class _Items(NamedTuple):
    """Distinct item ids, as a mergeable summary."""

    ids: pl.Series

    def merge(self, other: _Items) -> _Items:
        both = pl.concat([self.ids.to_frame(), other.ids.to_frame()], how="vertical_relaxed")
        return _Items(both.to_series().unique())


def _partition(
    starts: Mapping[int, int], clock: Clock, schema: Schema, buckets: int, runs: Runs
) -> Output:
    """Hash-partitions each batch by user, into a record for each bucket, and summarises it."""
    for key, before, whole in runs:
        position = starts.get(key, 0) + before
        batch, summary = usable_rows(whole, position, clock, schema)
        yield from _records_of_pieces(hash_partition(batch, buckets), 0, position)
        yield Summary(({key: len(whole)}, summary, _Items(batch["item"].unique())))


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
        yield SparkRecord(key, 0, serialise({k: shard[k] for k in shard if k not in places}))
        yield from (SparkRecord(key, n, serialise({k: shard[k]})) for k, n in places.items())
        yield Summary(fingerprints)
