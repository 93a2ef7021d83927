"""Reads lists of sampled negatives: NCF's lines, a line for each user, or a table."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.hashing import id_keys
from splitaudit.data.schema import OPTIONAL
from splitaudit.errors import InputError
from splitaudit.reading.files import files_of, is_url, shown
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.padding import cells_of
from splitaudit.reading.roles import candidates
from splitaudit.reading.sources import open_log
from splitaudit.reading.streams import TextFile
from splitaudit.reading.tables import RawTable, negatives_column

_NOT_TEXT = (".parquet", ".pq", ".arrow", ".feather", ".ipc", ".xlsx")
_NCF_LINE = r"^\s*\(\s*(?<user>[^\s,()]+)\s*,\s*(?<target>[^\s,()]+)\s*\)(?<items>.*)$"
_USER_LINE = r"^\s*(?<user>\d+)[\s,:](?<items>.*)$"
_ID = r"[^\s,;\[\]'\"]+"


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


def read_negatives(data: Any, options: DataOptions) -> Negatives:
    """Reads a list a line, or a table with a negative or a list of them on each row."""
    if not isinstance(data, str | os.PathLike) or is_url(data):
        return _read_pairs(data, options)
    path, *others = files_of(data)
    if others:
        return _read_pairs(data, options)
    if path.suffix.lower() not in _NOT_TEXT:
        file = TextFile(path, shown(path), options.encoding)
        if re.search(r"^\s*\([^()]+\)\s", file.beginning(), re.MULTILINE):
            lines = _lines(file, _NCF_LINE, "(user,target)")
            return _from_lists(file.name, path.stat().st_size, lines)
        if re.match(r"\s*\d+([ \t,:]+\d+){5}", file.beginning()):  # Too wide for a log's row.
            return _from_lists(file.name, path.stat().st_size, _lines(file, _USER_LINE, "a user"))
    [[table]] = open_tables([data], DataOptions(encoding=options.encoding))
    if column := negatives_column(table):
        return _from_lists(table.name, table.bytes, _listed(table, column, options))
    return _read_pairs(data, options)


def _from_lists(name: str, bytes: int | None, batches: Iterable[pl.DataFrame]) -> Negatives:
    """The negatives of lists that have a `row`, a `user`, `items` and perhaps a `target`."""
    columns: list[list[Array]] = []
    for lists in filter(len, batches):
        ids = [id_keys(lists[role]) for role in ("user", "target") if role in lists.columns]
        per_list = [lists["row"].to_numpy().astype(np.int64), *ids]
        repeated = [np.repeat(column, lists["items"].list.len().to_numpy()) for column in per_list]
        columns.append([id_keys(cells_of(lists["items"])), *repeated])
    if not columns:
        raise InputError(f"{name} holds no negatives. Give a list of them for each user.")
    items, rows, users, *targets = map(np.concatenate, zip(*columns, strict=True))
    return Negatives(name, bytes, users, items, rows, rows, next(iter(targets), None))


def _lines(file: TextFile, pattern: str, opening: str) -> Iterator[pl.DataFrame]:
    """The lists of lines that match a pattern, in blocks, without blank lines and comments."""
    row, text = 1, pl.col("text")
    for block in file.blocks():
        lines = pl.DataFrame({"text": file.decode(block).split("\n")}).with_row_index("row", row)
        row += lines.height - 1
        lines = lines.filter(text.str.contains(r"^\s*[^\s#]"))
        lists = lines.with_columns(text.str.extract_groups(pattern).struct.unnest())
        lists = lists.with_columns(pl.col("items").str.extract_all(_ID))
        if (bad := lists.filter(pl.col("items").list.len().fill_null(0) == 0)).height:
            raise InputError(
                f"{file.name}, line {bad['row'][0]:,}: {bad['text'][0][:40]!r} is not "
                f"{opening} followed by that user's negatives. Mend or remove the line."
            )
        yield lists


def _listed(table: RawTable, column: str, options: DataOptions) -> Iterator[pl.DataFrame]:
    """The lists in a column of a table, whose item, if it has one, is the target."""
    roles, row = {"items": column}, 1
    for name, role in ("user", "user"), ("target", "item"):
        others = [c for c in table.columns if c != column]
        found = [c for c in others if c == getattr(options, role)] or candidates(role, others)
        roles |= {name: found[0]} if found else {}
    if "user" not in roles:
        raise InputError(f"Cannot tell which column of {table.name} has the users. Set data.user.")
    for batch in table.read(list(roles.values())):
        lists, items = batch.select(**roles).with_row_index("row", row), pl.col("items")
        row += batch.height
        if lists["items"].dtype != pl.List:
            lists = lists.with_columns(items.cast(pl.String).str.extract_all(_ID))
        yield lists.filter(items.list.len() > 0).drop_nulls()


def _read_pairs(data: Any, options: DataOptions) -> Negatives:
    try:  # An export has the usual names, whatever the log's columns are called.
        source = open_log(data, DataOptions(time=NONE, encoding=options.encoding))
    except InputError:
        roles = dict.fromkeys(("time", *OPTIONAL), NONE)
        source = open_log(
            data,
            options.model_copy(
                update=roles | dict.fromkeys(("order_by", "features", "segments"), ())
            ),
        )
    name, columns, before = source.parts[0].name, [], 0
    missing = pl.col("user", "item").is_null()
    for batch in (batch for part in source.parts for batch in part.batches() if batch.height):
        pairs = batch.select("user", "item").with_row_index("row", before + 1)
        pairs, before = pairs.filter(~pl.all_horizontal(missing)), before + batch.height
        if (bad := pairs.filter(pl.any_horizontal(missing))).height:
            raise InputError(f"{name}, row {bad['row'][0]:,}: give both a user and an item.")
        if pairs.height:
            columns.append([id_keys(pairs["user"]), id_keys(pairs["item"]), pairs["row"]])
    if not columns:
        raise InputError(f"{name} holds no negatives. Give a user and an item on each row.")
    users, items, rows = map(np.concatenate, zip(*columns, strict=True))
    return Negatives(name, source.parts[0].bytes, users, items, users, rows, None)
