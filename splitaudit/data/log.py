"""A log: a selection of events from shards, and the passes that can be made over it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, lazy
from splitaudit.data.clock import Clock
from splitaudit.data.dataset import Dataset
from splitaudit.data.events import Events
from splitaudit.data.schema import is_carried
from splitaudit.data.shards import Shard, Shards
from splitaudit.data.summaries import Distribution, Revisit, Scatter, Sketch, Span, ValueCounts
from splitaudit.results import Size

S = TypeVar("S")
Measure = Callable[[Events], Array]


class Marginals(NamedTuple):
    """How many events each user and each item has."""

    lengths: ValueCounts
    item_counts: Scatter

    @staticmethod
    def of(events: Events, items: int) -> "Marginals":
        return Marginals(events.length_counts, Scatter(np.add, items, events.item))

    @property
    def size(self) -> Size:
        events = int(self.lengths.values @ self.lengths.counts)
        items = int(np.count_nonzero(self.item_counts.dense))
        return Size(events=events, users=self.lengths.total, items=items)


class TimeCounts(NamedTuple):
    """The first and last time, and the number of events in each time bin of width `grain`."""

    span: Span | None
    grains: ValueCounts

    @staticmethod
    def of(events: Events, grain: int) -> "TimeCounts":
        time = events.narrow_time if grain < 2**32 else events.time
        return TimeCounts(events.span, ValueCounts.of_runs(time // grain))


class Log:
    """The events that the shards mark under `name`, or all of them."""

    def __init__(self, shards: Shards, dataset: Dataset, name: str | None = None) -> None:
        self.shards, self.dataset, self.name = shards, dataset, name
        self._events_until: dict[int, int] = {}

    @property
    def clock(self) -> Clock:
        return self.dataset.clock

    # Passes

    def summarise(self, function: Callable[[Events], S]) -> S:
        """The function's mergeable summaries of every shard, merged."""
        name = self.name
        return self.shards.summarise(lambda shard: function(Events.named(shard, name)))

    def each(self, function: Callable[[Events], S]) -> Iterator[S]:
        """The function's result on one shard after another."""
        name = self.name
        return self.shards.each(lambda shard: function(Events.named(shard, name)))

    def revise(self, function: Callable[[Events], tuple[Events, S]]) -> tuple["Log", S]:
        """A log of the events that the function keeps, and its merged summary."""
        name = self.name

        def revised(shard: Shard) -> tuple[Shard, S]:
            kept, summary = function(Events.named(shard, name))
            return kept.stored("kept"), summary

        shards, summary = self.shards.derive(revised)
        return Log(shards, self.dataset, "kept"), summary

    def keep(self, function: Callable[[Events], Events]) -> "Log":
        """A log of the events that the function keeps. If it keeps all, this same log."""

        def kept(events: Events) -> tuple[Events, int]:
            chosen = function(events)
            return chosen, len(events) - len(chosen)

        log, lost = self.revise(kept)
        return log if lost else self

    def without_negatives(self) -> "Log":
        """The events that can be history or hits: those with a positive label, if any is given."""
        return self.keep(lambda events: events.positives) if self.has_negatives else self

    def rebuild(self, function: Callable[[Events], Shard]) -> "Log":
        """A log with the columns that the function makes, to reorder events or regroup users."""
        name = self.name
        shards, _ = self.shards.derive(lambda shard: (function(Events.named(shard, name)), None))
        return Log(shards, self.dataset)

    def distribution(self, measure: Measure) -> Distribution:
        """The distribution of the values that `measure` gives for each shard."""
        return Distribution(self.summarise(lambda e: Sketch.of(measure(e))), self.revisit(measure))

    def revisit(self, measure: Measure) -> Revisit:
        """The second pass that a `Distribution` of these values may need for exact quantiles."""
        return lambda function: self.summarise(
            lambda events: function(ValueCounts.of(measure(events)))
        )

    # Facts

    @lazy
    def marginals(self) -> Marginals:
        items = len(self.dataset.catalogue)
        return self.summarise(lambda events: Marginals.of(events, items))

    @property
    def item_counts(self) -> Array:
        """The number of events of each item, by its code."""
        return self.marginals.item_counts.dense

    @lazy
    def size(self) -> Size:
        return self.marginals.size

    @lazy
    def positives(self) -> int | None:
        """How many events have a label above 0; None without labels."""
        if not self.dataset.schema.has_labels:
            return None
        return self.summarise(lambda events: int(np.count_nonzero(events.is_positive)))

    @property
    def has_negatives(self) -> bool:
        """Whether some rows were shown and not chosen, which makes the log one of impressions."""
        return self.positives is not None and self.positives < self.size.events

    @lazy
    def time_counts(self) -> TimeCounts:
        grain = self.dataset.grain
        return self.summarise(lambda events: TimeCounts.of(events, grain))

    @property
    def span(self) -> Span | None:
        return self.time_counts.span

    def times_at(self, ranks: Sequence[int]) -> list[int]:
        """The times at these indices of all times sorted. Only their time bins are searched."""
        grains, grain = self.time_counts.grains, self.dataset.grain
        wanted = grains.at_rank(np.array(ranks))
        starts = (np.unique(wanted) * grain).tolist()

        def inside(events: Events) -> ValueCounts:
            times = [events.between(start - 1, start + grain - 1).time for start in starts]
            return ValueCounts.of(np.concatenate(times))

        times = self.summarise(inside)
        elsewhere = grains.below(wanted) - times.below(wanted * grain)
        found = times.at_rank(np.array(ranks) - elsewhere)
        # Whoever cuts the log at such a time asks next how many events it leaves.
        until = elsewhere + times.below(found + 1)
        self._events_until.update(zip(found.tolist(), until.tolist(), strict=True))
        return found.tolist()  # type: ignore[no-any-return]

    def events_until(self, time: int) -> int:
        """How many events are at or before a time."""
        if self.span is None or time >= self.span.last:
            return self.time_counts.grains.total
        count = self._events_until.get(time)
        return count or self.summarise(lambda events: len(events.between(None, time)))

    # Rows

    def frames(self) -> Iterator[pl.DataFrame]:
        """The events with their own ids, each user's together and in order, a shard at a time."""
        dataset = self.dataset
        return self.each(lambda events: labelled(events, dataset))

    def frame(self) -> pl.DataFrame:
        """All `frames` as one table in memory."""
        return pl.concat(self.frames(), how="vertical_relaxed")


def labelled(events: Events, dataset: Dataset) -> pl.DataFrame:
    """The events as a table with the log's own ids.

    It has `user`, `item`, `time` (ticks), `row` (position from 0) and the carried columns.
    """
    carried = filter(is_carried, events.shard)
    return pl.DataFrame(
        {
            "user": events.shard["user_id"].gather(events.user),
            "item": dataset.catalogue.ids.gather(events.item),
            "time": events.time,
            "row": events.row.astype(np.int64),
            **{name: events.column(name) for name in carried},
        }
    )
