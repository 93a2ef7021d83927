"""Has the executors read a source, and gives every row the position that it has in the files."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Any

import polars as pl
from pyspark import TaskContext

from splitaudit.engines.packing import joined, pack, unpack
from splitaudit.engines.spark.records import (
    SCHEMA,
    Caches,
    Output,
    Record,
    Records,
    Summary,
    freeze,
    thaw,
)
from splitaudit.log.clock import Clock
from splitaudit.log.sharding import Intake, usable_rows
from splitaudit.log.source import Part, Source
from splitaudit.reading.conversion import Conversion
from splitaudit.reading.spark import SparkRows, named, rows_in_spark

PARTITION_ROWS = 4_000_000
# A run is a file, or one partition of a table. Its key is the part's number, then the partition's.
_PARTITION_BITS = 32


@dataclass(frozen=True)
class Positions:
    """`starts` has the position of each run's first row, and `first_rows` that of each part's."""

    starts: Mapping[int, int]
    first_rows: Sequence[int]
    conversions: Mapping[int, Conversion]
    clock: Clock

    def usable(self, record: Record) -> tuple[pl.DataFrame, Intake, int]:
        """A batch's usable rows, what it showed, and its first row's position."""
        batch, part = unpack(record.data), record.key >> _PARTITION_BITS
        position = self.starts[record.key] + record.place
        if conversion := self.conversions.get(part):
            batch = conversion.typed(batch, position - self.first_rows[part])
        return *usable_rows(batch, position, self.clock), position


def read(source: Source, session: Any, caches: Caches) -> tuple[Records, Positions, list[int]]:
    """The batches, where they stand, and the number of rows in each part."""
    cores = session.sparkContext.defaultParallelism
    pieces, files, conversions = [], {}, {}
    for number, part in enumerate(source.parts):
        if rows := rows_in_spark(part):
            assert isinstance(part.batches, Conversion)
            pieces.append(_table(number, rows, part.batches.columns, _partitions([part], cores)))
            # A DataFrame cannot travel to the executors, and they need only the table's name.
            table = replace(part.batches.table, read=lambda columns: iter(()))
            conversions[number] = replace(part.batches, table=table)
        else:
            files[number] = part
    if files:
        pieces.append(
            _files(files, session, min(_partitions([*files.values()], cores), len(files)))
        )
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
    return batches, Positions(starts, first_rows, conversions, source.clock), counts


def _partitions(parts: Sequence[Part], cores: int) -> int:
    return max(math.ceil(sum(part.rows for part in parts) / PARTITION_ROWS), cores)


def _files(parts: Mapping[int, Part], session: Any, partitions: int) -> Records:
    frozen = [(number, freeze(part.batches)) for number, part in parts.items()]

    def work(indices: Iterator[Any]) -> Output:
        for index in (index for batch in indices for index in batch["id"].to_pylist()):
            number, batches = frozen[index]
            yield from _run(number << _PARTITION_BITS, thaw(batches)())

    return Records.of(session.range(0, len(frozen), 1, partitions), partitions, work)


def _table(number: int, rows: SparkRows, columns: Sequence[str], partitions: int) -> Records:
    def work(batches: Iterator[Any]) -> Output:
        task = TaskContext.get()
        assert task
        key = number << _PARTITION_BITS | task.partitionId()
        return _run(key, joined(named(batch, columns) for batch in batches))

    return Records.of(rows.partitioned(columns, partitions), partitions, work)


def _run(key: int, batches: Iterator[pl.DataFrame]) -> Output:
    before = 0
    for batch in filter(len, batches):
        yield Record(key, before, pack(batch))
        before += len(batch)
    yield Summary({key: before})
