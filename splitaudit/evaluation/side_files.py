"""Files that are read beside the log, above all the ranked lists of a user's own model.

The reader of ranks shares the first three functions.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, positions, runs, seen_before
from splitaudit.data.hashing import checksums, format_fingerprint, id_keys
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.data import Histories, Train
from splitaudit.evaluation.models.registry import Entry, builtin, own_entry
from splitaudit.evaluation.options import ModelOptions
from splitaudit.evaluation.rankings import Cells, Order, Sparse
from splitaudit.reading import cells
from splitaudit.reading.files import without_partition_values
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.results import InputFile

ROW = "_row"
_FORM = "Give a header, and a row for each user and item: user_id, item_id, and rank or score."
_ORDERS = {"rank": 1, "position": 1, "score": -1, "prediction": -1, "relevance": -1, "rating": -1}


def open_side_file(data: Any, options: DataOptions) -> list[RawTable]:
    """The tables of a file or frame. Of the log's options, only the encoding applies to it."""
    return open_tables([data], DataOptions(encoding=options.encoding))[0]


def numbered_rows(frame: pl.DataFrame, first: int = 1) -> pl.DataFrame:
    """The rows that are not blank, with their numbers in the column `ROW`, for messages."""
    return frame.with_row_index(ROW, first).filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))


def file_record(name: str, bytes: int | None, rows: int, *columns: Array) -> InputFile:
    """The file's entry in a result's `inputs`, with a fingerprint of the columns' values."""
    fingerprint = format_fingerprint(int(checksums(*columns).sum()))
    return InputFile(
        path=without_partition_values(name), bytes=bytes, rows=rows, fingerprint=fingerprint
    )


@dataclass(frozen=True)
class Predictions:
    """A file of ranked lists, with a row for each listed item, sorted by user key.

    `position` rises from the best item of a list to the worst, and `row` is the row in the file.
    """

    record: InputFile
    user_key: Array
    item: pl.Series
    position: Array
    row: Array

    def lengths(self, user_keys: Array) -> Array:
        """How many items are listed for each of these users."""
        ends = np.searchsorted(self.user_key, user_keys, side="right")
        return np.asarray(ends - np.searchsorted(self.user_key, user_keys))


def chosen_models(
    names: Iterable[str],
    objects: Mapping[str, Any],
    predictions: Mapping[str, Any],
    options: ModelOptions,
    data: DataOptions,
) -> tuple[list[Entry], dict[str, Predictions]]:
    """A study's models, and the files of `predictions` as read. No name may repeat.

    The models are the built-in `names`, the user's `objects`, and one for each file.
    """
    files = {name: read_predictions(file, data) for name, file in predictions.items()}
    found = [builtin(name, options) for name in dict.fromkeys(n.strip().lower() for n in names)]
    found += [own_entry(name, model) for name, model in objects.items()]
    found += [Entry(n, partial(_Listed, f), concurrent=True, fixed=True) for n, f in files.items()]
    taken = [entry.name for entry in found]
    if twice := [name for name in taken if taken.count(name) > 1]:
        raise ConfigError(f"Two models are called {twice[0]!r}. Give yours another name.")
    return found, files


def read_predictions(data: Any, options: DataOptions) -> Predictions:
    """Reads and validates ranked lists. Without a rank or a score, rows are in list order."""
    tables = open_side_file(data, options)
    name, frame = tables[0].name, numbered_rows(pl.concat([_rows(t, options) for t in tables]))
    if frame.is_empty():
        raise InputError(f"{name} has no rows. {_FORM}")

    def refuse(wrong: Mask, what: str, remedy: str = _FORM) -> None:
        if wrong.any():
            row = frame.row(int(wrong.argmax()), named=True)
            raise InputError(f"{name}, row {row[ROW]:,}: {what.format_map(row)}. {remedy}")

    for column in frame.columns:
        refuse(frame[column].is_null().to_numpy(), f"the {column} is missing")
    user, item = id_keys(frame["user"]), id_keys(frame["item"])
    refuse(seen_before(user, item), "the user's list has {item!r} again", "List an item once.")
    position = frame[ROW].to_numpy().astype(np.float64)
    for column in set(frame.columns) & set(_ORDERS):
        position = _ORDERS[column] * cells.numbers(frame[column]).to_numpy().astype(np.float64)
        refuse(np.isnan(position), f"the {column} is {{{column}!r}}", "Give a number.")
        if _ORDERS[column] > 0:
            twice = seen_before(user, np.unique(position, return_inverse=True)[1])
            refuse(twice, f"the user's list has the {column} {{{column}}} again", "Use it once.")
    record = file_record(name, tables[0].bytes, len(frame), user, item, position)
    order = np.argsort(user, kind="stable")
    frame = frame[order]
    return Predictions(record, user[order], frame["item"], position[order], frame[ROW].to_numpy())


def _rows(table: RawTable, options: DataOptions) -> pl.DataFrame:
    """The table's user, item, and rank or score, as text under those names."""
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
    """False for pandas' index, and for what a trailing separator leaves."""
    return not key_of(column).startswith(("column", "unnamed", "index"))


def _column(table: RawTable, role: str, in_log: object) -> str:
    """The column of the users or the items: named as `in_log`, or else by a usual name."""
    found = [c for c in table.columns if key_of(c) == key_of(str(in_log))]
    found = found or candidates(role, table.columns)
    if not table.header or len(found) != 1:
        raise InputError(f"Cannot tell which column of {table.name} has the {role}s. {_FORM}")
    return found[0]


@dataclass
class _Listed:
    """A model that returns the file's lists. A cold item keeps its place; others are unranked."""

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
        self._item = item.take(np.lexsort((item, lists.position, lists.user_key)))
        self._order = Order(np.arange(len(keys)))

    def score(self, inputs: Histories) -> Sparse:
        lengths = self.lists.lengths(inputs.user_key)
        at = runs(np.searchsorted(self.lists.user_key, inputs.user_key), lengths)
        listed = Cells(np.repeat(np.arange(len(inputs)), lengths), self._item.take(at))
        scores = -runs(-lengths, lengths)  # They count down to 1 along each list.
        return Sparse(len(inputs), self._order, listed, scores, complete=False)
