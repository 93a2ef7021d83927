"""Writes any number of tables in one pass over the shards, a shard at a time."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from splitaudit.exporting.formats import FileFormat, Schema
from splitaudit.log.shards import Shard, Shards
from splitaudit.log.summaries import merge


class Table(NamedTuple):
    """`rows` gives a shard's share of the file, and a summary of it. It may run anywhere."""

    path: str
    format: FileFormat
    schema: Schema
    rows: Callable[[Shard], tuple[pl.DataFrame, Any]]


def write_tables(shards: Shards, tables: Sequence[Table], drafts: Mapping[str, Path]) -> list[Any]:
    """Each table's merged summary."""

    def piece(table: Table, shard: Shard) -> tuple[Any, Any]:
        frame, summary = table.rows(shard)
        return table.format.encode(frame), summary

    totals: list[Any] = [None] * len(tables)
    with ExitStack() as stack:
        writes = [stack.enter_context(t.format.open(drafts[t.path], t.schema)) for t in tables]
        writers = stack.enter_context(ThreadPoolExecutor(len(tables)))
        for pieces in shards.each(lambda shard: [piece(table, shard) for table in tables]):
            chunks, summaries = zip(*pieces, strict=True)
            list(writers.map(lambda write, chunk: write(chunk), writes, chunks))
            totals = list(map(merge, totals, summaries))
    return totals
