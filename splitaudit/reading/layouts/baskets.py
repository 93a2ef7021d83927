"""The baskets of a supplied split: which column has them, and whether files share its numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from splitaudit.reading.cells import numbers, tidied
from splitaudit.reading.formats.spark import SparkRows
from splitaudit.reading.layouts.sequences import Place
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.sources import ColumnMapping
from splitaudit.reading.tables import RawTable, Reader, key_of

_USUAL_NAMES = ("basket_id", "order_number")
_FEW_USERS = 20


def with_usual_basket(options: DataOptions, tables: Sequence[RawTable]) -> DataOptions:
    """Names a column such as `basket_id` as the basket, if every table has it beside a user's.

    That changes no subset of a supplied split. It would change how a log is split, so there it is
    not guessed.
    """
    if options.basket is not None or not all(candidates("user", t.columns) for t in tables):
        return options
    for name in _USUAL_NAMES:
        taken = any(key_of(name) in key_of(str(columns)) for _, columns in options)
        if not taken and all(key_of(name) in map(key_of, table.columns) for table in tables):
            return options.model_copy(update={"basket": name})
    return options


def with_own_numbers(
    groups: Mapping[Place, list[ColumnMapping]],
) -> dict[Place, list[ColumnMapping]]:
    """Gives a held-out file's baskets ids of their own, if it counts each user's baskets anew."""
    found = dict(groups)
    for (subset, fold), mappings in groups.items():
        if subset.endswith("_target") and _counts_anew(mappings, groups["train", fold]):
            found[subset, fold] = [_prefixed(mapping, subset) for mapping in mappings]
    return found


def _counts_anew(held: Sequence[ColumnMapping], train: Sequence[ColumnMapping]) -> bool:
    """Whether every user's held-out baskets count from 0 or 1, and many go past those of train.

    The latter tells them from the held-out parts of train's own baskets.
    """
    for m in (*held, *train):
        # A basket that is also the time or the session must stay as it is.
        is_basket_alone = [*m.roles.values()].count(m.roles.get("basket", "")) == 1
        if not is_basket_alone or "user" not in m.roles or isinstance(m.table.read, SparkRows):
            return False
    sample = held[0].table.sample(held[0].roles["basket"], ())
    if sample.dtype.is_temporal() or numbers(sample).min() not in (0, 1):
        return False
    own = _ranges(held)
    if len(own) < _FEW_USERS or own["first"].n_unique() > 1:
        return False
    both = own.join(_ranges(train), on="user", suffix="_in_train")
    beyond = (both["last"] > both["last_in_train"]).sum()
    return bool(beyond > len(both) / 20 and (both["first"] == both["first_in_train"]).all())


def _ranges(mappings: Sequence[ColumnMapping]) -> pl.DataFrame:
    """Each user's `first` and `last` basket number."""
    batches = (
        pl.DataFrame({"user": tidied(user, ()).cast(pl.String), "n": numbers(tidied(n, ()))})
        for m in mappings
        for user, n in m.table.read([m.roles["user"], m.roles["basket"]])
    )
    baskets = pl.concat(rows.unique() for rows in batches)
    return baskets.group_by("user").agg(first=pl.min("n"), last=pl.max("n"))


def _prefixed(mapping: ColumnMapping, prefix: str) -> ColumnMapping:
    """The mapping of a table whose baskets' ids begin with the prefix."""
    column = mapping.roles["basket"]
    table = mapping.table.wrapped(partial(_read_prefixed, column, prefix))
    note = f"Each file counts {column!r} anew, so equal numbers are different baskets."
    return replace(mapping, table=replace(table, notes=(*table.notes, note)))


def _read_prefixed(
    column: str, prefix: str, read: Reader, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    for rows in read(columns):
        own = [tidied(cells, ()).cast(pl.String) for cells in rows if cells.name == column]
        yield rows.with_columns((f"{prefix} " + cells).alias(column) for cells in own)
