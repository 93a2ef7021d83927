"""Shards that Spark's executors hold as records of bytes, and the jobs that run on them."""

import atexit
import gc
import io
import queue
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import TaskContext, cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import functions as sql
from pyspark.sql import types

from splitaudit.data.shards import DECLARED, Shard, Shards, prepare_heap
from splitaudit.data.summaries import Span, merge, merge_all
from splitaudit.engines.spark.session import tuned
from splitaudit.errors import AuditError
from splitaudit.reading.formats.spark import explained, map_in_arrow
from splitaudit.structs import struct

S = TypeVar("S")

# Spark ships a job's whole lineage with it. Starting over from the base keeps that short.
LONGEST_CHAIN = 12
# With more partitions than this, summaries are merged among the executors first.
MOST_SUMMARIES = 32
# The driver holds the results of so many shards at a time.
FETCHED_SHARDS = 8

SCHEMA = (
    types.StructType()
    .add("key", types.LongType())
    .add("place", types.LongType())
    .add("data", types.BinaryType())
    .add("summary", types.BinaryType())
)


class _Pickler(cloudpickle.Pickler):
    """Writes integers as offsets from the least, in as few bits as will do. They load as before."""

    def reducer_override(self, value: Any) -> Any:
        is_integers = type(value) is np.ndarray and value.dtype.kind in "iu" and value.size > 99
        if is_integers and (span := Span.of(value)):
            narrow, least = np.min_scalar_type(span.length), value.dtype.type(span.first)
            if narrow.itemsize < value.itemsize:
                return partial(np.add, dtype=value.dtype), ((value - least).astype(narrow), least)
        return super().reducer_override(value)  # type: ignore[no-untyped-call]


def serialise(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)  # type: ignore[no-untyped-call]
    return file.getvalue()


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
    """A DataFrame of records, and of a row for each task with the summary of its work."""

    def __init__(self, frame: Any, partitions: int) -> None:
        self.frame, self.partitions = frame, partitions

    @staticmethod
    def of(frame: Any, partitions: int, work: Callable[[Iterator[Any]], Output]) -> "Records":
        """The records and summaries that `work` yields from each partition's Arrow batches."""
        with explained():
            made = map_in_arrow(frame, lambda batches: _as_arrow(work(batches)), SCHEMA)
        return Records(made, partitions)

    def map(self, work: Work) -> "Records":
        return Records.of(self.frame, self.partitions, lambda batches: work(records_in(batches)))

    def regrouped(self, keys: int, partitions: int) -> "Records":
        """The records shuffled and sorted, each of the keys from 0 in one partition."""
        # Spark would hash the keys into uneven partitions, so give it numbers whose hash we chose.
        numbers = sql.split(sql.lit(" ".join(map(str, map(_unhashed, range(partitions))))), " ")
        partition = (sql.col("key") % keys * partitions / keys).cast("int")
        shuffled = self.frame.repartition(partitions, sql.get(numbers, partition).cast("int"))
        return Records(shuffled.sortWithinPartitions("key", "place"), partitions)

    def at_places(self, places: Sequence[int]) -> "Records":
        """Only the records whose `place` is one of these."""
        return Records(self.frame.where(sql.col("place").isin(places)), self.partitions)

    def summary(self) -> Any:
        """Runs the job and merges its summaries, or raises the first partition's `AuditError`."""
        frame, partitions = self.frame.select("summary"), self.partitions
        with explained(), tuned(frame.sparkSession):
            while partitions > MOST_SUMMARIES:
                partitions = -(-partitions // MOST_SUMMARIES)
                few = frame.where(sql.col("summary").isNotNull()).repartition(partitions)
                frame = map_in_arrow(few, _merged, SCHEMA).select("summary")
            return _outcome([row.summary for row in frame.collect() if row.summary is not None])

    def data(self, keys: int) -> Iterator[bytes]:
        """Runs the job, and brings the records' bytes to the driver in order, a few at a time."""
        # The shuffle lets all executors work at once. It also brings any refusal to the front.
        key = sql.when(sql.col("data").isNotNull(), sql.col("key")).otherwise(0)
        marked = Records(self.frame.withColumn("key", key), self.partitions)
        ordered = marked.regrouped(keys, -(-keys // FETCHED_SHARDS)).frame
        with explained():
            with tuned(ordered.sparkSession):
                groups = groupby(ordered.toLocalIterator(), lambda row: row.data is None)
                _outcome([row.summary for row in next(groups)[1]])
            yield from (row.data for _, rows in groups for row in rows)


def _unhashed(value: int) -> int:
    """The integer that Spark hashes to this one: MurmurHash3 with seed 42, step by step undone."""

    def undo(value: int, factor: int = 1, rotation: int = 0) -> int:
        value = value * pow(factor, -1, 2**32) % 2**32
        return (value >> rotation | value << 32 - rotation) % 2**32

    value = undo(value ^ value >> 16, 0xC2B2AE35)
    value = undo(value ^ value >> 13 ^ value >> 26, 0x85EBCA6B)
    value = undo((value ^ value >> 16 ^ 4) - 0xE6546B64, 5, 13) ^ 42
    return (undo(undo(value, 0x1B873593, 15), 0xCC9E2D51) ^ 2**31) - 2**31


def _outcome(summaries: Sequence[bytes]) -> Any:
    """The tasks' summaries merged. If any refused, raises the first partition's `AuditError`."""
    value, refusals = merge_all(chain([(None, [])], map(deserialise, summaries)))
    if refusals:
        raise min(refusals, key=lambda refusal: refusal.partition).error
    return value


class Caches:
    """Has Spark keep records for as long as something refers to them, or until `close`."""

    def __init__(self) -> None:
        self._releases: list[Callable[[], object]] = []

    def keep(self, records: Records) -> Records:
        with explained(), tuned(records.frame.sparkSession):
            try:
                records.frame.persist()
            except PySparkException:
                # Serverless clusters refuse to cache. A checkpoint is only second best, since Spark
                # cannot recompute one that was lost, and frees it when it pleases.
                return Records(records.frame.localCheckpoint(), records.partitions)
        self._releases.append(_uncacher().watch(records))
        return records

    def close(self) -> None:
        while self._releases:
            self._releases.pop()()


def records_in(batches: Iterator[Any]) -> Iterator[SparkRecord]:
    """The records in Arrow batches, without the rows that hold summaries."""
    for batch in batches:
        for key, place, data in zip(batch["key"], batch["place"], batch["data"], strict=True):
            if data.is_valid:
                yield SparkRecord(key.as_py(), place.as_py(), data.as_buffer())


def task_number() -> int:
    """The partition that this executor is working on."""
    task = TaskContext.get()
    return task.partitionId() if task else 0


def _as_arrow(output: Output) -> Iterator[Any]:
    """A task's records as Arrow batches, then one row with its merged summary and any refusal."""
    _prepare_worker()
    summary, refusals = None, []
    try:
        for made in output:
            if isinstance(made, Summary):
                summary = merge(summary, made.value)
            else:
                yield _row(*made, None)
    except AuditError as error:
        refusals.append(_Refusal(task_number(), error))
    # The key spreads the summaries over the partitions of a shuffle.
    yield _row(task_number(), None, None, serialise((summary, refusals)))


@cache
def _prepare_worker() -> None:
    gc.freeze()  # Or Spark would search all imported modules for garbage after every task.
    prepare_heap()


def _merged(batches: Iterator[Any]) -> Iterator[Any]:
    """One row that merges all the summaries in a partition."""
    summaries = (deserialise(data) for batch in batches for data in batch["summary"].to_pylist())
    yield _row(0, None, None, serialise(merge_all(chain([(None, [])], summaries))))


def _row(key: int, place: int | None, data: bytes | None, summary: bytes | None) -> Any:
    """A batch of one row. `pa.array` would copy the bytes, and import pandas."""

    def cell(value: int | bytes | None, kind: Any) -> Any:
        if value is None:
            return pa.nulls(1, kind)
        if isinstance(value, bytes):
            buffers = [pa.py_buffer(np.array([0, len(value)], np.int32)), pa.py_buffer(value)]
        else:
            buffers = [pa.py_buffer(np.array([value], np.int64))]
        return pa.Array.from_buffers(kind, 1, [None, *buffers])

    kinds = pa.int64(), pa.int64(), pa.binary(), pa.binary()
    return pa.record_batch([*map(cell, (key, place, data, summary), kinds)], SCHEMA.names)


class _Uncacher:
    """Uncaches frames on a thread of its own, since a finalizer may interrupt a call to Spark."""

    def __init__(self) -> None:
        self._frames: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._releases: weakref.WeakKeyDictionary[Records, Any] = weakref.WeakKeyDictionary()
        self._thread = threading.Thread(target=self._run, name="splitaudit-uncache", daemon=True)
        self._thread.start()
        atexit.register(self._finish)  # A Connect server would keep the caches after we have gone.

    def watch(self, records: Records) -> Callable[[], object]:
        """Uncaches the records once they are dropped, or when the function given back is called."""
        self._releases[records] = weakref.finalize(records, self._frames.put, records.frame)
        return self._releases[records]  # type: ignore[no-any-return]

    def _run(self) -> None:
        while (frame := self._frames.get()) is not None:
            with suppress(Exception):  # The session has stopped, and its caches with it.
                frame.unpersist(blocking=True)

    def _finish(self) -> None:
        for release in list(self._releases.values()):
            release()
        self._frames.put(None)
        self._thread.join(timeout=30)


_uncacher = cache(_Uncacher)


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
        both = shards.at_places([0]).frame.union(self.records.at_places(places).frame)
        return Records(both, shards.partitions).regrouped(self.shards, shards.partitions)


@struct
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

        results = self.columns.beside(self.records, DECLARED.get()).map(work)
        return map(deserialise, results.data(self.columns.shards))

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
