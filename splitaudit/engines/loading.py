"""Streams a source into shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.dataset import Catalogue, Dataset, ItemsSeen
from splitaudit.data.hashing import spell_fingerprint
from splitaudit.data.log import Log
from splitaudit.data.schema import CARRIED, ORDER, Source
from splitaudit.data.shards import Shards, Workers
from splitaudit.data.summaries import Span, merge
from splitaudit.engines.partitioning import Intake, ShardMaker, deal, usable_rows
from splitaudit.errors import InputError
from splitaudit.progress import announce
from splitaudit.results import InputFile

SHARD_EVENTS = 500_000


class Engine(Protocol):
    """Decides where the shards live and where passes over them run."""

    def load(self, source: Source) -> Log: ...


class Stream:
    """One reading of a source, and what it showed. Batches are cut to at most `batch_rows`."""

    def __init__(self, source: Source, batch_rows: int = 1 << 30) -> None:
        self._source, self._batch_rows = source, batch_rows
        self._items = ItemsSeen()
        self._rows = [0] * len(source.parts)
        self._columns: set[str] = set()
        self._intake: Intake | None = None

    def dealt(self, hands: int, workers: Workers) -> Iterator[list[pl.DataFrame]]:
        """Each batch's usable rows, in a piece for every hand."""

        def take_in(numbered: tuple[pl.DataFrame, int]) -> tuple[list[pl.DataFrame], Intake]:
            batch, intake = usable_rows(*numbered, self._source.clock)
            return deal(batch.with_columns(self._items.shorten(batch["item"])), hands), intake

        for pieces, intake in workers.map(take_in, self._batches()):
            self._intake = merge(self._intake, intake)
            yield pieces

    def finish(self, sort: Callable[[ShardMaker], tuple[Shards, Array]]) -> Log:
        seen = Seen(self._source, self._rows, self._columns, self._intake)
        return seen.log(self._items.finish, sort)

    def _batches(self) -> Iterator[tuple[pl.DataFrame, int]]:
        position = 0
        for number, part in enumerate(self._source.parts):
            cut = (b for whole in part.batches() for b in whole.iter_slices(self._batch_rows))
            for batch in filter(len, cut):
                yield batch, position
                position += len(batch)
                self._rows[number] += len(batch)
                self._columns.update(batch.columns)
                announce(f"Reading {part.name}: {position:,} rows")


@dataclass(frozen=True)
class Seen:
    """All that a reading showed, however it was done."""

    source: Source
    rows: Sequence[int]
    columns: set[str]
    intake: Intake | None

    def log(
        self,
        items: Callable[[], tuple[Catalogue, Callable[[pl.Series], Array]]],
        sort: Callable[[ShardMaker], tuple[Shards, Array]],
    ) -> Log:
        source, intake = self.source, self.intake
        if intake is None or intake.span is None:
            raise InputError(self._nothing_usable())
        unit = intake.unit.ticks
        clock = replace(source.clock, per_second=source.clock.per_second // unit)
        span = Span(intake.span.first // unit, intake.span.last // unit)
        if span.length >= 2**63 - 1:
            raise InputError(
                f"The times in {source.parts[0].name} run from {clock.spell(span.first)} to "
                f"{clock.spell(span.last)}, too far apart to count in their unit. "
                "Remove the rows with placeholder times."
            )
        announce("Sorting")
        catalogue, encode = items()
        first_rows = np.cumsum([0, *self.rows[:-1]])
        shards, fingerprints = sort(ShardMaker(catalogue, encode, clock, unit, first_rows))
        files = [
            InputFile(
                path=part.name,
                bytes=part.bytes,
                rows=rows,
                fingerprint=spell_fingerprint(int(fingerprint)),
                subset=part.subset,
                fold=part.fold,
            )
            for part, rows, fingerprint in zip(source.parts, self.rows, fingerprints, strict=True)
        ]
        columns = frozenset(name for name in self.columns if name.startswith((*CARRIED, ORDER)))
        unusable = dict(sorted(intake.unusable.items()))
        examples = intake.unusable_rows.entries
        return Log(shards, Dataset(catalogue, clock, span, files, columns, unusable, examples))

    def _nothing_usable(self) -> str:
        name = self.source.parts[0].name
        if self.intake is None:
            return f"{name} has no rows. Check that it was written in full."
        lacks = ", ".join(f"{n:,} have no {what}" for what, n in self.intake.unusable.items())
        return (
            f"No row of {name} can be used: {lacks}. "
            "Name the right columns with --user, --item and --time."
        )
