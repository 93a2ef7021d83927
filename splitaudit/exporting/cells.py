"""One type for each exported column, although shards differ and text files have no types."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from splitaudit.exporting.origin import Origin
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.log.mixing import as_integers
from splitaudit.log.source import EXTRA

_DECIMAL = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"
_FLOAT_DIGITS = 15


class Cells(NamedTuple):
    """A column's types in the shards, and how many shards hold what a type of numbers would alter.

    `2.50` is a decimal, but not an exact one: if it is a code and no amount, 2.5 is another.
    """

    dtypes: list[Any]
    not_integers: int = 1
    not_decimals: int = 1
    not_exact: int = 1

    @staticmethod
    def of(cells: pl.Series, missing: Sequence[str] | None) -> "Cells":
        """Without `missing` markers, text stays text."""
        if missing is None:
            return Cells([cells.dtype])
        text = cells.drop_nulls().unique().cast(pl.String) if _is_plain(cells) else pl.Series(["?"])
        text = text.filter(~text.is_in(["", *missing]))
        whole = as_integers(text).is_not_null()
        digits = text.str.len_bytes() - text.str.count_matches("[-.]")
        decimal = (digits <= _FLOAT_DIGITS) & (whole.all() or text.str.contains(_DECIMAL))
        exact = decimal.all() and not text.str.contains(r"\..+0$").any()
        return Cells([cells.dtype], not whole.all(), not decimal.all(), not exact)

    def dtype(self, role: str | None) -> pl.DataType:
        empties = (pl.DataFrame(schema={"cells": dtype}) for dtype in self.dtypes)
        common = pl.concat(empties, how="vertical_relaxed").dtypes[0]
        if common != pl.String:
            return common
        if not self.not_integers:
            return pl.Int64()
        amount = role in ("rating", "label", "time") and not self.not_decimals
        return pl.Float64() if amount or (role is None and not self.not_exact) else common


def schema_of(origin: Origin, log: Log, missing: Sequence[str] | None) -> dict[str, pl.DataType]:
    """The source's own types. With `missing` markers, a text file's numbers become numbers."""
    user, item = origin.roles["user"], origin.roles["item"]
    markers = {name: None if own else missing for name, own in origin.types.items()}

    def survey(events: Events) -> dict[str, Cells]:
        carried = (name for name in markers if EXTRA + name in events.shard)
        found = {name: Cells.of(events.shard[EXTRA + name], markers[name]) for name in carried}
        return found | {user: Cells.of(events.shard["user_id"], None)}

    found = log.summarise(survey) | {item: Cells.of(log.dataset.catalogue.ids, None)}
    roles = {name: role for role, name in origin.roles.items()}
    schema = {
        name: found[name].dtype(roles.get(name)) if name in found else own or pl.Int64()
        for name, own in origin.types.items()
    }
    return schema | {name: _id_type(origin.types[name], schema[name]) for name in (user, item)}


def _is_plain(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Null) or cells.dtype.is_numeric()


def _id_type(own: pl.DataType | None, held: pl.DataType) -> pl.DataType:
    """The core holds the text 7 as a number, but a join with the user's other tables needs text."""
    if own in (pl.String, pl.Categorical, pl.Enum):
        return pl.String()
    return own if own and own.is_integer() and (held.is_integer() or own == pl.UInt64) else held
