"""Shards that Spark's executors hold, one to a record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from splitaudit.engines.spark.records import Caches, Output, Record, Records, Summary, freeze, thaw
from splitaudit.log.shards import Shard, Shards

S = TypeVar("S")

# Spark ships a job's whole ancestry with it. Starting over from the base keeps that short.
LONGEST_CHAIN = 12


@dataclass(frozen=True)
class SparkShards(Shards):
    """`records` are the `base` after the functions of the `recipe`."""

    records: Records
    base: Records
    caches: Caches
    recipe: tuple[bytes, ...] = ()

    def summarise(self, function: Callable[[Shard], S]) -> S:
        def work(records: Iterator[Record]) -> Output:
            return (Summary(function(thaw(record.data))) for record in records)

        return self.records.map(work).summary()  # type: ignore[no-any-return]

    def each(self, function: Callable[[Shard], S]) -> Iterator[S]:
        def work(records: Iterator[Record]) -> Output:
            return (r._replace(data=freeze(function(thaw(r.data)))) for r in records)

        results = self.caches.keep(self.records.map(work))
        results.summary()  # All executors work at once; fetching alone would ask one at a time.
        return map(thaw, results.data())

    def derive(self, function: Callable[[Shard], tuple[Shard, S]]) -> tuple[Shards, S]:
        def extended(shard: Shard) -> tuple[Shard, S]:
            columns, summary = function(shard)
            return {**shard, **columns}, summary

        return self._then(extended)

    def narrowed(self, function: Callable[[Shard], Shard]) -> Shards:
        return self._then(lambda shard: (function(shard), None))[0]

    def _then(self, function: Callable[[Shard], tuple[Shard, S]]) -> tuple[Shards, S]:
        recipe = (*self.recipe, freeze(function))
        anew = len(recipe) % LONGEST_CHAIN == 0
        source, steps = (self.base, recipe) if anew else (self.records, recipe[-1:])

        def work(records: Iterator[Record]) -> Output:
            functions = [thaw(step) for step in steps]
            for record in records:
                shard, summary = thaw(record.data), None
                for step in functions:
                    shard, summary = step(shard)
                yield record._replace(data=freeze(shard))
                yield Summary(summary)

        derived = self.caches.keep(source.map(work))
        return replace(self, records=derived, recipe=recipe), derived.summary()
