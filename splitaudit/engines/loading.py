"""What loading is on every engine: one read of the source, then one sort into a log's shards."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Protocol

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.dataset import Catalogue, Dataset, ItemsSeen
from splitaudit.data.hashing import format_fingerprint
from splitaudit.data.log import Log
from splitaudit.data.memory import width_of
from splitaudit.data.schema import Source, common_type, declared_key
from splitaudit.data.shards import Shards, Workers
from splitaudit.data.summaries import Span, merge
from splitaudit.engines.budget import Budget
from splitaudit.engines.partitioning import BatchSummary, ShardMaker, hash_partition, usable_rows
from splitaudit.errors import InputError
from splitaudit.progress import announce
from splitaudit.reading.conversion import read_parts
from splitaudit.results import InputFile
from splitaudit.structs import struct

SHARD_EVENTS = 500_000
_FEWEST_ROWS = 1 << 17
_ROWS_MEASURED = 256  # No more than a first batch has under any cap.


def shard_count(rows: int, events: int) -> int:
    """How many shards of up to so many `events` to make: one, or an even number.

    An odd one would leave cores idle at the end of every pass. The cores are not counted, since
    the shards decide the order of an export's users, which should be the same on any machine.
    """
    return 1 if rows <= events else 2 * math.ceil(rows / events / 2)


class Engine(Protocol):
    """Decides where the shards live and where passes over them run."""

    def load(self, source: Source) -> Log: ...

    def budget_for(self, source: Source) -> Budget | None:
        """The memory that this machine has for the source, or None if it is worked elsewhere."""


class Stream:
    """Reads a source once, and keeps a summary of it.

    `batch_rows` says how many rows of so many bytes to work on at a time. `width` is the bytes of
    each of the first rows.
    """

    def __init__(self, source: Source, batch_rows: Callable[[float], int]) -> None:
        self._source, self._batch_rows = source, batch_rows
        self._items = ItemsSeen()
        self._rows = [0] * len(source.parts)
        self._summary: BatchSummary | None = None
        rest = self._batches()
        first = list(islice(rest, 1))
        rows = first[0][0] if first else pl.DataFrame({"user": []})
        # Copied, since older Polars gives a slice of lists the size of them all.
        self.width = width_of(rows[np.arange(min(len(rows), _ROWS_MEASURED))])
        self._unread = chain(iter(first), rest)  # Unlike the list, its iterator lets the batch go.

    def partitioned(self, partitions: int, workers: Workers) -> Iterator[list[pl.DataFrame]]:
        """Each batch's usable rows, hash-partitioned by user into a piece for every partition."""

        def partition(
            numbered: tuple[pl.DataFrame, int],
        ) -> tuple[list[pl.DataFrame], BatchSummary]:
            batch, summary = usable_rows(*numbered, self._source.clock, self._source.schema)
            batch = batch.with_columns(self._items.shorten(batch["item"]))
            return hash_partition(batch, partitions), summary

        for pieces, summary in workers.map(partition, self._unread):
            self._summary = merge(self._summary, summary)
            yield pieces

    def finish(self, sort: Callable[[ShardMaker], tuple[Shards, Array]]) -> Log:
        """The log, once every batch has been read. See `SourceSummary.log` for `sort`."""
        seen = SourceSummary(self._source, self._rows, self._summary)
        return seen.log(self._items.finish, sort)

    def _batches(self) -> Iterator[tuple[pl.DataFrame, int]]:
        """Every batch that has rows, with the position of its first row in the source."""
        position, expected = 0, sum(part.rows for part in self._source.parts)
        most = max(expected // 4, _FEWEST_ROWS)  # So that threads share a small log too.
        for rows, counts in read_parts(self._source.parts):
            for number, count in counts.items():
                self._rows[number] += count
            for batch in rows.iter_slices(min(self._batch_rows(width_of(rows)), most)):
                yield batch, position
                position += len(batch)
                announce(f"Reading {self._source.parts[number].name}: {position:,} rows")


@struct
class SourceSummary:
    """What one read of a source found: each part's rows, the columns, and the times."""

    source: Source
    rows: Sequence[int]
    summary: BatchSummary | None

    def log(
        self,
        items: Callable[[], tuple[Catalogue, Callable[[pl.Series], Array]]],
        sort: Callable[[ShardMaker], tuple[Shards, Array]],
    ) -> Log:
        """Completes the log, or refuses a source without usable rows.

        `items` gives the catalogue, and a function that encodes ids. `sort` makes the shards with
        the `ShardMaker` it is given, and also returns each file's fingerprint.
        """
        source, summary = self.source, self.summary
        if summary is None or summary.span is None:
            raise InputError(self._nothing_usable())
        unit = summary.unit.value
        clock = replace(source.clock, per_second=source.clock.per_second // unit)
        span = Span(summary.span.first // unit, summary.span.last // unit)
        if span.length >= 2**63 - 1:
            raise InputError(
                f"The times in {source.parts[0].name} run from {clock.format(span.first)} to "
                f"{clock.format(span.last)}, too far apart to count in their unit. "
                "Remove the rows with placeholder times."
            )
        announce("Sorting")
        catalogue, encode = items()
        first_rows = np.cumsum([0, *self.rows[:-1]])
        schema = source.schema
        types = {key: self._common_type(key, seen) for key, seen in summary.types.items()}
        places = [(part.subset, part.fold) for part in source.parts]
        subset_starts = first_rows[[places.index(place) for place in dict.fromkeys(places)]]
        shards, fingerprints = sort(
            ShardMaker(catalogue, encode, clock, unit, first_rows, schema, types, subset_starts)
        )
        found = {column: types[declared_key(name)] for name, column in schema.declared.items()}
        schema = replace(schema, columns={**schema.columns, **found})
        files = [
            InputFile(
                path=part.name,
                bytes=part.bytes,
                rows=rows,
                fingerprint=format_fingerprint(int(fingerprint)),
                subset=part.subset,
                fold=part.fold,
                version=part.version,
            )
            for part, rows, fingerprint in zip(source.parts, self.rows, fingerprints, strict=True)
        ]
        unusable = dict(sorted(summary.unusable.items()))
        examples = summary.unusable_rows.entries
        return Log(shards, Dataset(catalogue, clock, span, files, schema, unusable, examples))

    def _common_type(self, key: str, seen: Sequence[pl.DataType]) -> pl.DataType:
        """The type that holds a column's values in all files, which is text if no other does."""
        if {dtype.base_type() for dtype in seen} - {pl.Categorical, pl.Null}:
            seen = [pl.String() if dtype == pl.Categorical else dtype for dtype in seen]
        try:
            return common_type(dict.fromkeys(seen))
        except pl.exceptions.PolarsError:
            if not any(dtype.is_nested() for dtype in seen):
                return pl.String()
        raise InputError(
            f"The column {key.partition(':')[2]!r} holds {' and '.join(sorted({*map(str, seen)}))}"
            ". Give it one type in all files, or list the other columns in data.features."
        )

    def _nothing_usable(self) -> str:
        """The message for a source that gave no event."""
        name = self.source.parts[0].name
        if self.summary is None:
            return f"{name} has no rows. Check that it was written in full."
        lacks = ", ".join(f"{n:,} have no {what}" for what, n in self.summary.unusable.items())
        return (
            f"No row of {name} can be used: {lacks}. "
            "Name the right columns with --user, --item and --time."
        )
