"""Finds the columns that are features, and gives their cells the same type in every format."""

import re
from collections.abc import Collection, Sequence
from functools import partial

import polars as pl

from splitaudit.data.schema import narrowest_type
from splitaudit.errors import InputError
from splitaudit.reading.cells import are_numbers, plain_numbers, tidied
from splitaudit.reading.conversion import Convert
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import find_column
from splitaudit.reading.tables import RawTable, key_of, negatives_column

MAX_FEATURES = 2_000
# What pandas, R and Polars call a column of row numbers.
_ROW_NUMBERS = r"unnamed\d+|indexlevel\d+|index|level0|rownr|column1"


def feature_columns(
    tables: Sequence[RawTable],
    used: Sequence[Collection[str]],
    labelled: bool,
    options: DataOptions,
) -> tuple[list[list[str]], list[str]]:
    """Each feature's column in every table, and a caution if only some tables have a column.

    `used` has the columns of each table that have a role.
    """
    if options.features is not None:
        return [[find_column(t, c, "data.features") for t in tables] for c in options.features], []
    if not labelled:
        return [], []
    free = [_free_columns(t, own, options) for t, own in zip(tables, used, strict=True)]
    shared = [key for key in free[0] if all(key in own for own in free)]
    if len(shared) > MAX_FEATURES:
        raise InputError(
            f"{tables[0].name} has {len(shared):,} features, above the limit of {MAX_FEATURES:,}. "
            "List some of them in data.features, or none with --set data.features=[]."
        )
    partial_ = {key: name for own in free for key, name in own.items() if key not in shared}
    names = ", ".join(map(repr, [*partial_.values()][:10])) + ", ..." * (len(partial_) > 10)
    caution = f"Only some files have {names}. Such columns were not checked as features."
    return [[own[key] for own in free] for key in shared], [caution] * bool(partial_)


def _free_columns(table: RawTable, used: Collection[str], options: DataOptions) -> dict[str, str]:
    """The columns that could be features, by a key that is the same in every table."""
    used = {*used, negatives_column(table) or ""}
    if options.subset not in (None, NONE):
        used.add(find_column(table, options.subset or "", "data.subset"))
    free = [column for column in table.columns if column not in used]
    if table.header:
        free = [column for column in free if not re.fullmatch(_ROW_NUMBERS, key_of(column))]
    keys = [key_of(column) for column in free]
    return dict(zip(keys if len(set(keys)) == len(keys) else free, free, strict=True))


def feature_reader(samples: Sequence[pl.Series], options: DataOptions) -> Convert:
    """The function that types a column's cells, given its first ones in each table."""
    # As in a column of ratings, `n/a` must not turn a column of numbers into text.
    missing = (*options.missing, *map(str.lower, options.missing))
    texts = [tidied(c, missing).drop_nulls() for c in samples if c.dtype == pl.String]
    return partial(_to_values, missing, all(are_numbers(c) for c in texts if len(c)))


def _to_values(missing: Sequence[str], numeric: bool, cells: pl.Series) -> pl.Series:
    """The cells as numbers if they are `numeric` text, and else in their own type."""
    cells = tidied(cells, missing)
    if numeric and cells.dtype == pl.String:
        cells = plain_numbers(cells)
        return cells.cast(narrowest_type(cells))
    return cells
