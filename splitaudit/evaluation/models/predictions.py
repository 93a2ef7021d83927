"""Ranked lists that a user's own model made elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, positions, runs, seen_before
from splitaudit.data.hashing import checksums, format_fingerprint, id_keys
from splitaudit.errors import InputError
from splitaudit.evaluation.cases import Histories
from splitaudit.evaluation.models.registry import Entry
from splitaudit.evaluation.rankings import Cells, Order, Sparse
from splitaudit.evaluation.train import Train
from splitaudit.reading import cells
from splitaudit.reading.files import without_partition_values
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.results import InputFile

_FORM = "Give a header, and a row for each user and item: user_id, item_id, and rank or score."
_ORDERS = {"rank": 1, "position": 1, "score": -1, "prediction": -1, "relevance": -1, "rating": -1}


@dataclass(frozen=True)
class Predictions:
    """A row for each listed item, by user key. `worse` rises along a list."""

    record: InputFile
    user_key: Array
    item: pl.Series
    worse: Array
    row: Array

    def entry(self, name: str) -> Entry:
        return Entry(name, lambda: _Listed(self), concurrent=True, fixed=True)

    def lengths(self, user_keys: Array) -> Array:
        ends = np.searchsorted(self.user_key, user_keys, side="right")
        return np.asarray(ends - np.searchsorted(self.user_key, user_keys))


@dataclass
class _Listed:
    """A listed cold item keeps its place, and an item that is not listed has no rank."""

    lists: Predictions

    def fit(self, train: Train, seed: int) -> None:
        lists, keys = self.lists, train.dataset.catalogue.keys
        codes = positions(id_keys(lists.item), keys)
        if len(unknown := np.flatnonzero(codes < 0)):
            first = int(unknown[lists.row.take(unknown).argmin()])
            raise InputError(
                f"{lists.record.path}, row {lists.row[first]:,}: the item {lists.item[first]!r} is "
                f"not in the log ({len(unknown):,} rows are like it). Use the log's own ids."
            )
        item = train.code_of.take(codes)
        self._item = item.take(np.lexsort((item, lists.worse, lists.user_key)))
        self._order = Order(np.arange(len(keys)))

    def score(self, inputs: Histories) -> Sparse:
        lengths = self.lists.lengths(inputs.user_key)
        at = runs(np.searchsorted(self.lists.user_key, inputs.user_key), lengths)
        listed = Cells(np.repeat(np.arange(len(inputs)), lengths), self._item.take(at))
        to_go = -runs(-lengths, lengths)
        return Sparse(len(inputs), self._order, listed, to_go, complete=False)


def read_predictions(data: Any, options: DataOptions) -> Predictions:
    """Without a rank or a score, the order of the rows is the order of each list."""
    tables = open_tables([data], DataOptions(encoding=options.encoding))[0]
    name, frame = tables[0].name, pl.concat([_rows(table, options) for table in tables])
    frame = frame.with_row_index("row", 1).filter(
        pl.any_horizontal(pl.exclude("row").is_not_null())
    )
    if frame.is_empty():
        raise InputError(f"{name} has no rows. {_FORM}")

    def refuse(wrong: Mask, what: str, remedy: str = _FORM) -> None:
        if wrong.any():
            row = frame.row(int(wrong.argmax()), named=True)
            raise InputError(f"{name}, row {row['row']:,}: {what.format_map(row)}. {remedy}")

    for column in frame.columns:
        refuse(frame[column].is_null().to_numpy(), f"the {column} is missing")
    user, item = id_keys(frame["user"]), id_keys(frame["item"])
    refuse(seen_before(user, item), "the user's list has {item!r} again", "List an item once.")
    worse = frame["row"].to_numpy().astype(np.float64)
    for column in set(frame.columns) & set(_ORDERS):
        worse = _ORDERS[column] * cells.numbers(frame[column]).to_numpy().astype(np.float64)
        refuse(np.isnan(worse), f"the {column} is {{{column}!r}}", "Give a number.")
        if _ORDERS[column] > 0:
            twice = seen_before(user, np.unique(worse, return_inverse=True)[1])
            refuse(twice, f"the user's list has the {column} {{{column}}} again", "Use it once.")
    fingerprint = format_fingerprint(int(checksums(user, item, worse).sum()))
    record = InputFile(
        path=without_partition_values(name),
        bytes=tables[0].bytes,
        rows=len(frame),
        fingerprint=fingerprint,
    )
    order = np.argsort(user, kind="stable")
    frame = frame[order]
    return Predictions(record, user[order], frame["item"], worse[order], frame["row"].to_numpy())


def _rows(table: RawTable, options: DataOptions) -> pl.DataFrame:
    named = {key_of(column): column for column in table.columns}
    roles = {role: _column(table, role, getattr(options, role)) for role in ("user", "item")}
    if order := next((key for key in _ORDERS if key in named), None):
        roles[order] = named[order]
    elif others := [c for c in table.columns if c not in roles.values() and _is_named(c)]:
        raise InputError(f"{table.name} has {others[0]!r}, but neither rank nor score. {_FORM}")
    batches = [batch for batch in table.read(list(roles.values())) if len(batch)]
    if not batches:
        raise InputError(f"{table.name} has no rows. {_FORM}")
    frame = pl.concat(batches, how="vertical_relaxed")
    tidy = {role: cells.tidied(frame[column], options.missing) for role, column in roles.items()}
    try:
        tidy |= {role: cells.ids(tidy[role], options.missing) for role in ("user", "item")}
    except cells.BadCellError as error:
        row = error.index + 1
        raise InputError(f"{table.name}, row {row:,}: an id {error.problem}") from error
    return pl.DataFrame(tidy).cast(pl.String)


def _is_named(column: str) -> bool:
    """Not pandas' index, nor what a trailing separator leaves."""
    return not key_of(column).startswith(("column", "unnamed", "index"))


def _column(table: RawTable, role: str, in_log: object) -> str:
    found = [c for c in table.columns if key_of(c) == key_of(str(in_log))]
    found = found or candidates(role, table.columns)
    if not table.header or len(found) != 1:
        raise InputError(f"Cannot tell which column of {table.name} has the {role}s. {_FORM}")
    return found[0]
