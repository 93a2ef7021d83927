"""Shards that Spark's executors hold as records of bytes, and the jobs that run on them."""

import queue
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
from pyspark import TaskContext, cloudpickle
from pyspark.sql import types

from splitaudit.data.shards import DECLARED, Shard, Shards
from splitaudit.data.summaries import merge, merge_all
from splitaudit.errors import AuditError
from splitaudit.reading.formats.spark import explained, map_in_arrow

S = TypeVar("S")

# Spark ships a job's whole lineage with it. Starting over from the base keeps that short.
LONGEST_CHAIN = 12
# With more partitions than this, summaries are merged among the executors first.
MOST_SUMMARIES = 32

_ARROW = pa.schema(
    {"key": pa.int64(), "place": pa.int64(), "data": pa.binary(), "summary": pa.binary()}
)
SCHEMA = (
    types.StructType()
    .add("key", types.LongType())
    .add("place", types.LongType())
    .add("data", types.BinaryType())
    .add("summary", types.BinaryType())
)

serialise: Callable[[Any], bytes] = cloudpickle.dumps
deserialise: Callable[[bytes], Any] = cloudpickle.loads


class SparkRecord(NamedTuple):
    """A pickled shard or a packed batch. Those with one `key` belong together, in `place` order."""

    key: int
    place: int
    data: bytes


class Summary(NamedTuple):
    """A value that a task yields beside its records, to be merged with all others."""

    value: Any


class _Refusal(NamedTuple):
    """An error meant for the user. It travels as a summary, since a retry would not mend it."""

    partition: int
    error: AuditError


Output = Iterator[SparkRecord | Summary]
Work = Callable[[Iterator[SparkRecord]], Output]


class Records:
    """A DataFrame of records. Each partition also has a row with the summary of its making."""

    def __init__(self, frame: Any, partitions: int) -> None:
        self.frame, self.partitions = frame, partitions

    @staticmethod
    def of(frame: Any, partitions: int, work: Callable[[Iterator[Any]], Output]) -> "Records":
        """The records and summaries that `work` yields from each partition's Arrow batches."""
        with explained():
            made = map_in_arrow(frame, lambda batches: _as_arrow(work(batches)), SCHEMA)
        return Records(made, partitions)

    def map(self, work: Work) -> "Records":
        return Records.of(self.frame, self.partitions, lambda batches: work(_records(batches)))

    def regrouped(self, keys: int, partitions: int) -> "Records":
        """The records shuffled and sorted, each of the keys from 0 in one partition."""
        own = self.frame.where("data is not null")
        shuffled = own.repartitionById(partitions, (own.key * partitions / keys).cast("int"))
        return Records(shuffled.sortWithinPartitions("key", "place"), partitions)

    def at_places(self, places: Sequence[int]) -> "Records":
        """Only the records whose `place` is one of these."""
        return Records(self.frame.where(self.frame.place.isin(places)), self.partitions)

    def summary(self) -> Any:
        """Runs the job and merges its summaries, or raises the first partition's `AuditError`."""
        frame, partitions = self.frame.select("summary"), self.partitions
        with explained():
            while partitions > MOST_SUMMARIES:
                partitions = -(-partitions // MOST_SUMMARIES)
                few = frame.where("summary is not null").repartition(partitions)
                frame = map_in_arrow(few, _merged, SCHEMA).select("summary")
            found = [row.summary for row in frame.collect() if row.summary is not None]
        value, refusals = merge_all(map(deserialise, found))
        if refusals:
            raise min(refusals, key=lambda refusal: refusal.partition).error
        return value

    def data(self) -> Iterator[bytes]:
        """Every record's bytes, brought to the driver a partition at a time."""
        with explained():
            for row in self.frame.where("data is not null").select("data").toLocalIterator():
                yield row.data


class Caches:
    """Has Spark keep records for as long as something refers to them, or until `close`."""

    def __init__(self) -> None:
        self._releases: list[Callable[[], object]] = []

    def keep(self, records: Records) -> Records:
        records.frame.persist()
        release = weakref.finalize(records, _uncache_queue().put, records.frame)
        release.atexit = False
        self._releases.append(release)
        return records

    def close(self) -> None:
        while self._releases:
            self._releases.pop()()


def _records(batches: Iterator[Any]) -> Iterator[SparkRecord]:
    """The records in Arrow batches, without the rows that hold summaries."""
    for batch in batches:
        for key, place, data in zip(batch["key"], batch["place"], batch["data"], strict=True):
            if data.is_valid:
                yield SparkRecord(key.as_py(), place.as_py(), data.as_py())


def _as_arrow(output: Output) -> Iterator[Any]:
    """A task's records as Arrow batches, then one row with its merged summary and any refusal."""
    summary, refusals = None, []
    try:
        for made in output:
            if isinstance(made, Summary):
                summary = merge(summary, made.value)
            else:
                yield _row(**made._asdict())
    except AuditError as error:
        task = TaskContext.get()
        refusals.append(_Refusal(task.partitionId() if task else 0, error))
    yield _row(summary=serialise((summary, refusals)))


def _merged(batches: Iterator[Any]) -> Iterator[Any]:
    """One row that merges all the summaries in a partition."""
    summaries = (deserialise(data) for batch in batches for data in batch["summary"].to_pylist())
    yield _row(summary=serialise(merge_all(chain([(None, [])], summaries))))


def _row(**cells: Any) -> Any:
    return pa.RecordBatch.from_pylist([cells], _ARROW)


@cache
def _uncache_queue() -> "queue.SimpleQueue[Any]":
    """A queue of frames, which a thread of its own uncaches.

    A finalizer must not call Java itself, since it may interrupt such a call.
    """
    frames: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def uncache() -> None:
        while True:
            frame = frames.get()
            with suppress(Exception):  # The session has stopped, and its caches with it.
                frame.unpersist()

    threading.Thread(target=uncache, name="splitaudit-uncache", daemon=True).start()
    return frames


class DeclaredColumns(NamedTuple):
    """Each shard's declared columns, a record for each, so that no other pass has to ship them.

    `places` has each column's `place` among the `records` of one of the `shards`.
    """

    records: Records
    places: Mapping[str, int]
    shards: int

    def beside(self, shards: Records, keys: Collection[str]) -> Records:
        """The shards, each followed by its records for the columns with these keys."""
        if not (places := [place for key, place in self.places.items() if key in keys]):
            return shards
        both = shards.frame.union(self.records.at_places(places).frame)
        return Records(both, shards.partitions).regrouped(self.shards, shards.partitions)


@dataclass(frozen=True)
class SparkShards(Shards):
    """Shards cached on Spark: `records` are the `base` after the functions of the `lineage`.

    `used` are the declared columns that any of those functions was given.
    """

    records: Records
    base: Records
    columns: DeclaredColumns
    caches: Caches
    lineage: tuple[bytes, ...] = ()
    used: frozenset[str] = frozenset()

    def fold(self, function: Callable[[Shard], S]) -> S:
        def work(records: Iterator[SparkRecord]) -> Output:
            return (Summary(function(shard | columns)) for _, shard, columns in _opened(records))

        source = self.columns.beside(self.records, DECLARED.get())
        return source.map(work).summary()  # type: ignore[no-any-return]

    def each(self, function: Callable[[Shard], S]) -> Iterator[S]:
        def work(records: Iterator[SparkRecord]) -> Output:
            for key, shard, columns in _opened(records):
                yield SparkRecord(key, 0, serialise(function(shard | columns)))

        results = self.caches.keep(self.columns.beside(self.records, DECLARED.get()).map(work))
        results.summary()  # All executors work at once; fetching alone would ask one at a time.
        return map(deserialise, results.data())

    def derive(self, function: Callable[[Shard], tuple[Shard, S]]) -> tuple[Shards, S]:
        def extended(shard: Shard) -> tuple[Shard, S]:
            columns, summary = function(shard)
            return {**shard, **columns}, summary

        return self._then(extended)

    def narrowed(
        self, function: Callable[[Shard], tuple[Shard, S]], keep: Callable[[Shard], Shard]
    ) -> Shards:
        return self._then(lambda shard: (keep({**shard, **function(shard)[0]}), None))[0]

    def _then(self, function: Callable[[Shard], tuple[Shard, S]]) -> tuple[Shards, S]:
        """The shards that the function makes of these, cached, and its merged summary."""
        lineage, used = (*self.lineage, serialise(function)), self.used | DECLARED.get()
        source, steps = self.columns.beside(self.records, DECLARED.get()), lineage[-1:]
        if len(lineage) % LONGEST_CHAIN == 0:
            source, steps = self.columns.beside(self.base, used), lineage

        def work(records: Iterator[SparkRecord]) -> Output:
            functions = [deserialise(step) for step in steps]
            for key, shard, columns in _opened(records):
                summary = None
                for step in functions:
                    shard, summary = step(shard | columns)
                own = {name: column for name, column in shard.items() if name not in columns}
                yield SparkRecord(key, 0, serialise(own))
                yield Summary(summary)

        derived = self.caches.keep(source.map(work))
        return replace(self, records=derived, lineage=lineage, used=used), derived.summary()


def _opened(records: Iterator[SparkRecord]) -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
    """Each shard's key, the shard, and the declared columns that came with it."""
    for key, own in groupby(records, attrgetter("key")):
        shard, *columns = (deserialise(record.data) for record in own)
        yield key, shard, {name: cells for column in columns for name, cells in column.items()}
