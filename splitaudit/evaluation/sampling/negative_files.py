"""Lists of negatives as files: NCF's `.test.negative`, or a table with a row per negative."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.errors import InputError
from splitaudit.log.arrays import Array, distinct
from splitaudit.log.mixing import checksums, id_keys, spell_fingerprint
from splitaudit.reading.files import files_of, is_url, shown, without_partition_values
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.sources import open_log
from splitaudit.reading.streams import TextFile
from splitaudit.results import InputFile

NCF = ".negative"
_NOT_TEXT = (".parquet", ".pq", ".arrow", ".feather", ".ipc", ".xlsx")
_NCF_LINE = r"^\s*\(\s*([^\s,()]+)\s*,\s*([^\s,()]+)\s*\)(.*)$"


class Negatives(NamedTuple):
    """A row for each negative, with ids as their keys.

    `lists` numbers the list that it is in, `rows` has its row in the file from 1, and `targets`
    the target that the file gives for its list.
    """

    name: str
    bytes: int | None
    users: Array
    items: Array
    lists: Array
    rows: Array
    targets: Array | None

    @property
    def record(self) -> InputFile:
        fingerprint = spell_fingerprint(int(checksums(self.users, self.items).sum()))
        rows = len(distinct(self.rows))
        return InputFile(
            path=without_partition_values(self.name),
            bytes=self.bytes,
            rows=rows,
            fingerprint=fingerprint,
        )


def read_negatives(data: Any, options: DataOptions) -> Negatives:
    if isinstance(data, str | os.PathLike) and not is_url(data):
        path, *others = files_of(data)
        file = TextFile(path, shown(path), options.encoding)
        if not others and _is_ncf(file):
            return _ncf(file)
    return _table(data, options)


def _is_ncf(file: TextFile) -> bool:
    if file.path.suffix.lower() in _NOT_TEXT:
        return False
    return bool(re.search(r"^\s*\([^()]+\)\s", file.beginning(), re.MULTILINE))


def _ncf(file: TextFile) -> Negatives:
    columns: list[list[Array]] = []
    for lines in _lines(file):
        user, target, rest = lines["text"].str.extract_groups(_NCF_LINE).struct.unnest()
        items = rest.str.extract_all(r"[^\s,;]+")
        lengths = items.list.len().fill_null(0)
        if (bad := lines.filter(lengths == 0)).height:
            raise InputError(
                f"{file.name}, line {bad['row'][0]:,}: {bad['text'][0][:40]!r} is not "
                "(user,target) followed by that user's negatives. Mend or remove the line."
            )
        per_line = id_keys(user), lines["row"].to_numpy().astype(np.int64), id_keys(target)
        repeated = [np.repeat(column, lengths.to_numpy()) for column in per_line]
        columns.append([*repeated, id_keys(items.explode())])
    users, rows, targets, negatives = map(np.concatenate, zip(*columns, strict=True))
    return Negatives(file.name, file.path.stat().st_size, users, negatives, rows, rows, targets)


def _lines(file: TextFile) -> Iterator[pl.DataFrame]:
    row = 1
    for block in file.blocks():
        text = file.decode(block).split("\n")
        lines = pl.DataFrame({"text": text}).with_row_index("row", row)
        row += len(text) - 1
        if (full := lines.filter(pl.col("text").str.contains(r"^\s*[^\s#]"))).height:
            yield full


def _table(data: Any, options: DataOptions) -> Negatives:
    try:  # An export has the usual names, whatever the log's columns are called.
        source = open_log(data, DataOptions(time=NONE, encoding=options.encoding))
    except InputError:
        roles = dict.fromkeys(("time", "rating", "event", "label", "session"), NONE)
        source = open_log(data, options.model_copy(update=roles | {"order_by": ()}))
    name, columns, before = source.parts[0].name, [], 0
    for batch in (batch for part in source.parts for batch in part.batches() if batch.height):
        pairs = batch.select("user", "item").with_row_index("row", before + 1)
        before += batch.height
        pairs = pairs.filter(pl.any_horizontal(pl.col("user", "item").is_not_null()))
        if (bad := pairs.filter(pl.any_horizontal(pl.all().is_null()))).height:
            raise InputError(f"{name}, row {bad['row'][0]:,}: give both a user and an item.")
        if pairs.height:
            columns.append([id_keys(pairs["user"]), id_keys(pairs["item"]), pairs["row"]])
    if not columns:
        raise InputError(f"{name} holds no negatives. Give a user and an item on each row.")
    users, items, rows = map(np.concatenate, zip(*columns, strict=True))
    return Negatives(name, source.parts[0].bytes, users, items, users, rows, None)


class Drawn(NamedTuple):
    """Some users' lists. Both frames have the columns `user_id` and `item_id`."""

    negatives: pl.DataFrame
    targets: pl.DataFrame


def write_negatives(batches: Iterable[Drawn], file: Path, suffix: str) -> None:
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        tables = (batch.negatives.to_arrow() for batch in batches)
        with pq.ParquetWriter(file, (first := next(tables)).schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        return
    with file.open("wb") as text:
        for number, batch in enumerate(batches):
            if suffix == NCF:
                _as_ncf(batch).write_csv(text, include_header=False, quote_style="never")
            else:
                batch.negatives.write_csv(text, include_header=not number)


def _as_ncf(batch: Drawn) -> pl.DataFrame:
    negatives, targets = (frame.cast(pl.String) for frame in batch)
    ids = pl.concat([*negatives, *targets])
    if targets["user_id"].is_duplicated().any() or ids.str.contains(r"[\s,;()]").any():
        raise InputError(
            f"A {NCF} file holds one target a user, and ids without spaces, commas, semicolons "
            "or brackets. Export these lists as .csv or .parquet."
        )
    joined = pl.col("item_id").str.join("\t").alias("rest")
    lists = negatives.group_by("user_id", maintain_order=True).agg(joined)
    lines = lists.join(targets, on="user_id", maintain_order="left")
    return lines.select(pl.format("({},{})\t{}", "user_id", "item_id", "rest"))
