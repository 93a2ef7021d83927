"""Files that are read beside the log, above all the ranked lists of a user's own model.

The reader of ranks shares the first three functions.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, positions, runs, seen_before
from splitaudit.data.hashing import checksums, format_fingerprint, id_keys
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.data import Histories, Train
from splitaudit.evaluation.models.registry import Entry, builtin, own_entry
from splitaudit.evaluation.options import ModelOptions
from splitaudit.evaluation.prediction_files import FORM, as_ids, list_rows, open_predictions
from splitaudit.evaluation.rankings import Cells, Order, Sparse
from splitaudit.reading.files import without_partition_values
from splitaudit.reading.formats.registry import format_with_suffix
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import PACKED
from splitaudit.reading.tables import RawTable
from splitaudit.results import InputFile
from splitaudit.structs import struct

ROW = "_row"
_ORDERS = {"rank": 1, "score": -1}


def names_file(given: object) -> bool:
    """Whether a value is a path, and not the name of a column."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    suffix = PurePath(given).suffix.lower()
    return (
        Path(given).is_file()
        or "/" in given
        or bool(format_with_suffix(suffix))
        or suffix in PACKED
    )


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


@struct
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
    tables = open_predictions(data, options)
    rows = pl.concat((list_rows(table, options) for table in tables), how="diagonal_relaxed")
    order = [column for column in _ORDERS if column in rows.columns][:1]
    name, frame = tables[0].name, numbered_rows(rows.select("user", "item", *order))
    if frame.is_empty():
        raise InputError(f"{name} has no rows. {FORM}")

    def refuse(wrong: Mask, what: str, remedy: str = FORM) -> None:
        if wrong.any():
            row = frame.row(int(wrong.argmax()), named=True)
            raise InputError(f"{name}, row {row[ROW]:,}: {what.format_map(row)}. {remedy}")

    frame = frame.with_columns(as_ids(frame[role], name, options) for role in ("user", "item"))
    for column in frame.columns:
        refuse(frame[column].is_null().to_numpy(), f"the {column} is missing")
    frame = frame.cast({"user": pl.String, "item": pl.String})
    user, item = id_keys(frame["user"]), id_keys(frame["item"])
    refuse(seen_before(user, item), "the user's list has {item!r} again", "List an item once.")
    position = frame[ROW].to_numpy().astype(np.float64)
    for column in order:
        position = _ORDERS[column] * frame[column].to_numpy().astype(np.float64)
        if _ORDERS[column] > 0:
            twice = seen_before(user, np.unique(position, return_inverse=True)[1])
            refuse(twice, f"the user's list has the {column} {{{column}:g}} again", "Use it once.")
    record = file_record(name, tables[0].bytes, len(frame), user, item, position)
    by_user = np.argsort(user, kind="stable")
    frame, user, position = frame[by_user], user[by_user], position[by_user]
    return Predictions(record, user, frame["item"], position, frame[ROW].to_numpy())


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
