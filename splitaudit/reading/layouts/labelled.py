"""One table that holds a whole split, with a column that names each row's subset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.cells import flags
from splitaudit.reading.formats.spark import SparkRows
from splitaudit.reading.layouts.folders import by_subset
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import SUBSET_NAMES, find_column, find_roles
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.results import Subset

_TWO: Sequence[Subset] = ("train", "test_target")
_THREE: Sequence[Subset] = ("train", "validation_target", "test_target")
# The subsets that 0, 1 and 2 stand for, in the columns whose name settles it.
_CODES = {"xlabel": _THREE, "istest": _TWO, "istrain": _TWO[::-1]}
_PLAIN_NAMES = ("split", "subset", "set")
_MOST_VALUES = 20


class SubsetColumn(NamedTuple):
    """A column, and the subset that each of its values names. `doubt` says why it may not."""

    name: str
    subsets: Mapping[str | None, Subset | None]
    doubt: str = ""

    @property
    def note(self) -> str:
        meanings = (f"{v} is {(s or '').removesuffix('_target')}" for v, s in self.subsets.items())
        return f"The column {self.name!r} names each row's subset: {', '.join(meanings)}."

    def divide(self, tables: Sequence[RawTable]) -> dict[Subset, list[RawTable]]:
        """The rows of each subset, as a table for each of the `tables`."""
        if odd := [value for value, subset in self.subsets.items() if subset is None]:
            raise self._error(tables[0], f"it is not known which subset {odd[0] or ''!r} is")
        values: dict[Subset, list[str]] = {}
        for value, subset in self.subsets.items():
            if value and subset:
                values.setdefault(subset, []).append(value)
        if absent := [subset for subset in _TWO if subset not in values]:
            raise self._error(tables[0], f"no row is in {absent[0].removesuffix('_target')}")
        return {s: [_rows_with(t, self.name, own) for t in tables] for s, own in values.items()}

    def _error(self, table: RawTable, cause: str) -> InputError:
        return ChoiceError(
            f"{table.name}: the column {self.name!r} names subsets, but {cause}. Write train, "
            "validation or test in every row, or read the table as a log:",
            [["--set", "data.subset=none"]],
        )


def subset_column(tables: Sequence[RawTable], options: DataOptions) -> SubsetColumn | None:
    """The column that `data.subset` names, or else one whose name and values are of subsets.

    The arms of an A/B test, such as control and test, are none, since no row is in train.
    """
    if str(options.subset).lower() == NONE and options.subset:
        return None
    if options.subset:
        name, *_ = [find_column(table, options.subset, "data.subset") for table in tables]
        values = _values(tables, name)
        return SubsetColumn(name, _by_number(name, values) or _by_word(values))
    found = []
    for name in tables[0].columns:
        if key_of(name) in SUBSET_NAMES and all(name in table.columns for table in tables):
            values = _values(tables, name)
            subsets = _by_number(name, values) or _by_word(values)
            if "train" not in subsets.values() or len({*subsets.values()} - {None}) < 2:
                continue
            if not _by_number(name, values) or _is_code(tables, name, options):
                found.append(SubsetColumn(name, subsets))
            elif key_of(name) in (*_PLAIN_NAMES, *_CODES):
                found.append(SubsetColumn(name, subsets, "It may as well be an experiment's arm."))
    return min(found, key=lambda column: column.doubt, default=None)


def _values(tables: Sequence[RawTable], column: str) -> list[str | None]:
    """The column's different values as text, or the first few if there are many."""
    seen: dict[str | None, None] = {}
    for table in tables:
        spark = table.read if isinstance(table.read, SparkRows) else None
        for cells in [spark.distinct(column, _MOST_VALUES)] if spark else table.cells(column):
            if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
                return []
            seen |= dict.fromkeys(cells.unique().cast(pl.String).sort().head(_MOST_VALUES + 1))
            if len(seen) > _MOST_VALUES:
                return [*seen]
    return sorted(seen, key=str)


def _by_word(values: Sequence[str | None]) -> dict[str | None, Subset | None]:
    """The subset of each value, read as a file's name. Of train1 and train2, neither has one."""
    names = {value: Path(key_of(value or "") and str(value).strip().lower()) for value in values}
    named = by_subset([*dict.fromkeys(names.values())])
    subsets = {own[0]: subset for subset, own in named.items() if len(own) == 1}
    return {value: subsets.get(name) for value, name in names.items()}


def _by_number(column: str, values: Sequence[str | None]) -> dict[str | None, Subset | None]:
    """The subset of each value, if they are 0 and 1, false and true, or 0, 1 and 2."""
    codes = flags(pl.Series(values, dtype=pl.String).str.strip_chars())
    order = dict(enumerate(_CODES.get(key_of(column), _THREE if codes.max() == 2 else _TWO)))
    if not codes.drop_nulls().is_in([*map(float, order)]).all() or codes.count() < 2:
        return {}
    return {value: order.get(code) for value, code in zip(values, codes, strict=True)}


def _is_code(tables: Sequence[RawTable], column: str, options: DataOptions) -> bool:
    """Whether the numbers surely stand for subsets.

    `is_test` also marks the users of an experiment, so some user must be on both of its sides.
    """
    if key_of(column) != "istest":
        return key_of(column) in _CODES
    if "user" not in find_roles(tables[0], options):
        return True
    sides = pl.concat(
        rows.select(user=pl.nth(0).cast(pl.String), side=pl.nth(1).cast(pl.String)).unique()
        for table in tables
        for rows in table.read([find_roles(table, options)["user"], column])
    )
    return sides.drop_nulls().unique()["user"].is_duplicated().any()


def _rows_with(table: RawTable, column: str, values: Sequence[str]) -> RawTable:
    """The rows that have one of the values. Guesses still look at the whole table's first rows."""
    part = replace(table, name=f"{table.name} ({column} {values[0].strip()})", bytes=None)
    if isinstance(table.read, SparkRows):
        return replace(part, read=table.read.where(column, values))
    return replace(
        part,
        rows=table.rows // 2,  # An estimate, such that two or three subsets add up to the table.
        read=partial(_filtered, table.read, column, values),
        read_first=table.read_first or table.read,
        read_quickly=table.read_quickly and partial(_filtered, table.read_quickly, column, values),
    )


def _filtered(
    read: Callable[..., Iterator[pl.DataFrame]],
    column: str,
    values: Sequence[str],
    columns: Sequence[str],
    *numeric: Sequence[str],
) -> Iterator[pl.DataFrame]:
    for rows in read([*dict.fromkeys([*columns, column])], *numeric):
        yield rows.filter(rows[column].cast(pl.String).is_in(values))[list(columns)]
