"""The policies to estimate: a column of the log, a table joined to it, or the uniform one."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, dense_codes, positions, seen_before
from splitaudit.data.hashing import id_keys
from splitaudit.data.schema import Role, Schema
from splitaudit.errors import ConfigError, InputError, did_you_mean
from splitaudit.evaluation.side_files import (
    ROW,
    file_record,
    names_file,
    numbered_rows,
    open_side_file,
)
from splitaudit.phrases import counted, listing, percent
from splitaudit.reading import cells
from splitaudit.reading.features import feature_reader
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.results import InputFile
from splitaudit.structs import struct
from splitaudit.studies.counterfactual.feedback import Feedback

UNIFORM = "uniform"
ROUNDING = 0.01
"""How far from 1 a context's probabilities may sum. They are then scaled to 1."""

_FORM = "Give a header, and the columns item_id, probability and any of the log's to join on."
_PROBABILITY = ("probability", "prob", "chance")


class Choices(NamedTuple):
    """A whole policy: an entry for each item that it may show in each of the log's contexts.

    A context is a position and a value of each column that the policy depends on. `of_rows` has
    each row's. An item that the log lacks has a code beyond the catalogue.
    """

    of_rows: Array
    context: Array
    item: Array
    probability: Array


@struct
class Policy:
    """A policy's `chance` of the item that each row shows, and all its `choices` if known."""

    chance: Array
    choices: Choices | None = None


@struct
class PolicyColumn:
    """A column of the log that holds the policy's chance of the item shown."""

    kind = "column"

    name: str

    @property
    def columns(self) -> Sequence[str]:
        return [self.name]

    def on(self, log: Feedback, options: DataOptions) -> Policy:
        chance = cells.flags(log.cells(self.name)).to_numpy()
        # A little room, since a sum in 32 bits can end just above 1.
        if (wrong := ~((chance >= 0) & (chance <= 1 + 1e-6))).any():
            first = int(wrong.argmax())
            cell = log.cells(self.name)[first]
            raise InputError(
                f"{log.place(first)}: {self.name} is {'missing' if cell is None else cell}, and "
                f"{wrong.sum():,} of {counted(len(log), 'row')} have no chance from 0 to 1 there. "
                "Give the policy's chance of the item shown: 0 where it would not show it."
            )
        return Policy(chance)


@struct
class UniformPolicy:
    """The policy that gives each of these items, by code, the same chance at every position."""

    kind = UNIFORM

    items: Array
    columns: Sequence[str] = ()

    def on(self, log: Feedback, options: DataOptions) -> Policy:
        places, count = len(log.position_names), len(self.items)
        context, item = np.repeat(np.arange(places), count), np.tile(self.items, places)
        choices = Choices(log.position, context, item, np.full(len(item), 1 / count))
        return Policy(np.full(len(log), 1 / count), choices)


@struct
class PolicyTable:
    """A table of probabilities. `keys` has its cells for each of the log's columns to join on."""

    kind = "table"

    record: InputFile
    row: Array
    item: pl.Series
    probability: Array
    keys: Mapping[str, pl.Series]

    @property
    def columns(self) -> Sequence[str]:
        return list(self.keys)

    def on(self, log: Feedback, options: DataOptions) -> Policy:
        """Joins the table to the log. One that names no position applies at each."""
        shared = [np.zeros(len(log) + len(self.row), dtype=np.int64)]
        shared += [key_codes([log.cells(c), own], options) for c, own in self.keys.items()]
        of_rows, of_entries = np.split(dense_codes(*shared), [len(log)])
        item = positions(id_keys(self.item), log.dataset.catalogue.keys)
        unknown = len(log.dataset.catalogue) + dense_codes(id_keys(self.item))
        item = np.where(item < 0, unknown, item)
        totals = np.bincount(of_entries, self.probability, of_rows.max() + 1).astype(float)
        self._refuse_faults(of_entries, item, totals)
        self._refuse_gaps(log, totals.take(of_rows) == 0)

        context = dense_codes(of_rows, log.position)
        wanted = pl.DataFrame({"key": of_rows, "context": context}).unique("context")
        probability = self.probability / totals.take(of_entries)
        entries = pl.DataFrame({"key": of_entries, "item": item, "probability": probability})
        joined = wanted.join(entries, on="key").sort("context", "item").drop("key")
        choices = Choices(context, *(column.to_numpy() for column in joined))
        both = np.append(context, choices.context), np.append(log.item, choices.item)
        shown, listed = np.split(dense_codes(*both), [len(log)])
        chances = np.bincount(listed, choices.probability, shown.max() + 1)
        return Policy(chances.take(shown), choices)

    def _refuse_faults(self, context: Array, item: Array, totals: Array) -> None:
        """Raises unless each context lists an item once, and its probabilities sum to 1."""
        within = f" for one {listing(self.columns)}" if self.keys else ""
        if (again := seen_before(context, item)).any():
            first = int(again.argmax())
            raise InputError(
                f"{self.record.path}, row {self.row[first]:,}: the item {self.item[first]!r} is "
                f"listed again{within}. List it once, or add the column that tells the rows apart."
            )
        if (off := np.abs(totals.take(context) - 1) > ROUNDING + 1e-9).any():
            first = int(off.argmax())
            raise InputError(
                f"{self.record.path}, row {self.row[first]:,}: the probabilities{within} sum to "
                f"{totals[context[first]]:.4g}, not 1. List every item that the policy may show. "
                "If it fills several positions, add the position column and make each sum to 1."
            )

    def _refuse_gaps(self, log: Feedback, lacking: Mask) -> None:
        """Raises if the table says nothing for some rows. It shows no key, which may be an id."""
        if lacking.any():
            raise InputError(
                f"{self.record.path} has no rows for the {listing(self.columns)} of "
                f"{log.place(int(lacking.argmax()))}, nor for {percent(lacking.mean())} of the log "
                "in all. Add those contexts, written as in the log, or leave their rows out with a "
                "filter step."
            )


def key_codes(columns: Sequence[pl.Series], options: DataOptions) -> Array:
    """Codes for the cells of these columns, end to end, that are equal where the values are.

    So 1, 1.0, "1" and true are one key, as are a date and its text. A missing cell is a key too.
    """
    kinds = [column.unique() for column in columns]
    texts = [_key_texts(own, options) for own in kinds]
    codes = pl.concat(texts).rank("dense").fill_null(0).cast(pl.Int64)
    parts, start = [], 0
    for column, own in zip(columns, kinds, strict=True):
        known = own.to_frame("key").with_columns(code=codes.slice(start, len(own)))
        found = column.to_frame("key").join(
            known, on="key", how="left", nulls_equal=True, maintain_order="left"
        )
        parts.append(found["code"].to_numpy())
        start += len(own)
    return np.concatenate(parts)


def _key_texts(kinds: pl.Series, options: DataOptions) -> pl.Series:
    """Each value as text that does not depend on the type in which a file stored it."""
    if kinds.dtype.is_nested():
        raise InputError(f"The column {kinds.name!r} holds lists. Join on columns of plain values.")
    typed = feature_reader([kinds], options)(kinds)
    if typed.dtype in (pl.Date, pl.Datetime):
        typed = typed.cast(pl.Datetime) if typed.dtype == pl.Date else typed
        typed = typed.dt.epoch("us")
    elif typed.dtype == pl.Boolean:
        typed = typed.cast(pl.Int8)
    elif typed.dtype.is_nested():  # Text that only looks like a list, such as 18|24.
        typed = kinds
    return typed.cast(pl.String).str.replace(r"^(-?\d+)\.0$", "$1")


def given_policy(
    name: str, given: Any, schema: Schema, options: DataOptions
) -> PolicyColumn | PolicyTable | None:
    """What a policy was given as: a column of the log, a file or frame, or None for `uniform`."""
    if isinstance(given, str):
        column = log_column(given, schema.columns)
        if given == UNIFORM and column:
            raise ConfigError(
                f"The log has a column {column!r} too. Rename it, to tell them apart."
            )
        if given == UNIFORM:
            return None
        if given in schema.columns or (column and not Path(given).is_file()):
            return PolicyColumn(column or given)
        if not (names_file(given) or Path(given).is_dir()):
            raise ConfigError(
                f"The policy {name} is {given!r}, which is no file and no column of the log. "
                + did_you_mean(given, [*schema.columns, UNIFORM][:50])
            )
    return _read_table(open_side_file(given, options), schema, options)


def log_column(name: str, columns: Collection[str]) -> str | None:
    """The column with this name, or else the only one with it in any case and spacing."""
    alike = [column for column in columns if key_of(column) == key_of(name)]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def _read_table(tables: Sequence[RawTable], schema: Schema, options: DataOptions) -> PolicyTable:
    """Reads a policy's table, and finds the log's column for each of its keys."""
    name, columns = tables[0].name, tables[0].columns
    items = [log_column(schema.roles[Role.ITEM], columns), *candidates("item", columns)]
    chances = [column for column in columns if key_of(column) in _PROBABILITY]
    if not (item := next(filter(None, items), None)) or len(chances) != 1:
        raise InputError(f"{name} has no column of {'probability' if item else 'items'}. {_FORM}")
    others = [column for column in columns if column not in (item, *chances)]
    keys = {column: own for column in others if (own := _key_of(name, column, schema))}
    batches = [batch for table in tables for batch in table.read([item, *chances, *keys])]
    if not any(map(len, batches)):
        raise InputError(f"{name} has no rows. {_FORM}")
    frame = pl.concat(batches, how="vertical_relaxed")
    frame = numbered_rows(pl.DataFrame([cells.tidied(own, options.missing) for own in frame]))
    probability = cells.numbers(frame[chances[0]]).to_numpy()
    faults = {
        "the item is missing": frame[item].is_null().to_numpy(),
        "the probability is no number from 0 to 1": ~(np.abs(probability - 0.5) <= 0.5 + 1e-6),
    }
    for fault, wrong in faults.items():
        if wrong.any():
            raise InputError(f"{name}, row {frame[ROW][int(wrong.argmax())]:,}: {fault}. {_FORM}")
    try:
        ids = cells.ids(frame[item], options.missing)
    except cells.BadCellError as error:
        raise error.at(f"{name}, row {frame[ROW][error.index]:,}: the item") from error
    record = file_record(name, tables[0].bytes, len(frame), id_keys(ids), probability)
    joined = {own: frame[column] for column, own in keys.items()}
    return PolicyTable(record, frame[ROW].to_numpy(), ids, probability.clip(0), joined)


def _key_of(file: str, column: str, schema: Schema) -> str | None:
    """The log's column that a table's column joins on, by name or role. None for pandas' index."""
    if key_of(column).startswith(("column1", "unnamed", "indexlevel")) or not column:
        return None
    roles = (Role.USER, Role.REQUEST, Role.POSITION)
    by_role = (schema.roles.get(role) for role in roles if candidates(role, [column]))
    if not (own := log_column(column, schema.columns) or next(filter(None, by_role), None)):
        raise InputError(f"{file} has the column {column!r}, which the log lacks. {_FORM}")
    if own in (schema.roles[Role.LABEL], schema.roles[Role.PROPENSITY]):
        raise InputError(
            f"{file} has the column {column!r}, which is only known once an item is shown. "
            "A policy cannot depend on it, so remove it."
        )
    return own
