"""Rows on their way to a shard, as bytes."""

from collections.abc import Iterable, Iterator

import polars as pl

BATCH_ROWS = 1 << 20


def pack(rows: pl.DataFrame) -> bytes:
    """Arrow's stream format, at the level that holds text in the fewest bytes."""
    return rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def unpack(data: bytes | memoryview) -> pl.DataFrame:
    return pl.read_ipc_stream(bytes(data))


def joined(pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Neighbouring pieces as batches, where they agree on whether ids are integers or text."""
    run: list[pl.DataFrame] = []
    rows, kinds = 0, None
    for piece in pieces:
        own = piece.columns, piece.dtypes
        if run and (own != kinds or rows >= BATCH_ROWS):
            yield pl.concat(run)
            run, rows = [], 0
        run.append(piece)
        rows, kinds = rows + len(piece), own
    if run:
        yield pl.concat(run)
