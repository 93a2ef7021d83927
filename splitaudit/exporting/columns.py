"""The columns of an export: one type for each, and the way to read them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from splitaudit.data.events import Events
from splitaudit.data.hashing import as_integers
from splitaudit.data.log import Log
from splitaudit.data.schema import EXTRA
from splitaudit.exporting.formats import FileFormat
from splitaudit.exporting.origin import Origin
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import OPTIONAL, REQUIRED
from splitaudit.reading.tables import key_of

_DECIMAL = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"
_FLOAT_DIGITS = 15


class CellSummary(NamedTuple):
    """A column's types in the shards, and how many shards hold what a type of numbers would alter.

    `2.50` is a decimal, but not an exact one: if it is a code and no amount, 2.5 is another.
    """

    dtypes: list[Any]
    not_integers: int = 1
    not_decimals: int = 1
    not_exact: int = 1

    @staticmethod
    def of(cells: pl.Series, missing: Sequence[str] | None) -> "CellSummary":
        """Without `missing` markers, text stays text."""
        if missing is None:
            return CellSummary([cells.dtype])
        text = cells.drop_nulls().unique().cast(pl.String) if _is_plain(cells) else pl.Series(["?"])
        text = text.filter(~text.is_in(["", *missing]))
        whole = as_integers(text).is_not_null()
        digits = text.str.len_bytes() - text.str.count_matches("[-.]")
        decimal = (digits <= _FLOAT_DIGITS) & (whole.all() or text.str.contains(_DECIMAL))
        exact = decimal.all() and not text.str.contains(r"\..+0$").any()
        return CellSummary([cells.dtype], not whole.all(), not decimal.all(), not exact)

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

    def survey(events: Events) -> dict[str, CellSummary]:
        carried = (name for name in markers if EXTRA + name in events.shard)
        found = {
            name: CellSummary.of(events.shard[EXTRA + name], markers[name]) for name in carried
        }
        return found | {user: CellSummary.of(events.shard["user_id"], None)}

    found = log.summarise(survey) | {item: CellSummary.of(log.dataset.catalogue.ids, None)}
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


@dataclass(frozen=True)
class Columns:
    """`roles` names the column of each role, and of `position` where the export adds one.

    `spelling` has the options that read the times. With `per_tick`, they are the events' ticks
    multiplied by it. With `parsed_rating`, ratings such as `4,5` are written as numbers.
    """

    schema: Mapping[str, pl.DataType]
    roles: Mapping[str, str]
    spelling: Mapping[str, Any]
    per_tick: int | None = None
    converted_times: bool = False
    parsed_rating: bool = False

    @staticmethod
    def of(origin: Origin, log: Log, data: DataOptions, format: FileFormat) -> "Columns":
        """`data` is what read the source."""
        ids = (origin.roles["user"], origin.roles["item"])
        roles = {r: name for r, name in origin.roles.items() if r in REQUIRED or name not in ids}
        schema = schema_of(origin, log, data.missing if format.typed else None)
        spelling = {"time_unit": data.time_unit, "time_format": data.time_format}
        columns = Columns(schema, roles, spelling)
        if format.typed and "rating" in roles and columns.type_of("rating") == pl.String:
            columns = replace(columns.retyped(pl.Float64(), "rating"), parsed_rating=True)
        if "time" not in roles:
            return columns.with_positions()
        if origin.epochs:
            return replace(columns, per_tick=origin.epochs // log.clock.per_second)
        fits = format.has_dates or columns.type_of("time").is_numeric() or not log.clock.dated
        if origin.spelt_alike and fits:
            return (
                replace(columns, spelling={}) if columns.type_of("time").is_temporal() else columns
            )
        digits = len(str(log.clock.per_second)) - 1
        columns = replace(columns, spelling={"time_unit": "s"}, per_tick=1, converted_times=True)
        return columns.retyped(pl.Decimal(38, digits) if digits else pl.Int64(), "time")

    def retyped(self, dtype: pl.DataType, *roles: str) -> "Columns":
        return replace(self, schema={**self.schema, **{self.roles[role]: dtype for role in roles}})

    def with_positions(self) -> "Columns":
        """With each event's place in its user's history, which orders rows across the files."""
        if "position" in self.roles:
            return self
        name = "position"
        while key_of(name) in map(key_of, self.schema):
            name = f"split_{name}"
        return replace(self, roles={**self.roles, "position": name}).retyped(pl.Int64(), "position")

    @property
    def notes(self) -> list[str]:
        name = self.roles.get("position")
        notes = [f"The added column {name!r} orders a user's events across the files."] * bool(name)
        if self.converted_times:
            notes.append("Times are written as seconds since 1970, not as they came.")
        return notes

    def type_of(self, role: str) -> pl.DataType:
        return self.schema[self.roles[role]]

    def frame(self, events: Events, users: pl.Series, items: pl.Series) -> pl.DataFrame:
        """The events, given a label for each of the shard's users and the catalogue's items."""
        made: dict[str, Any] = {
            "user": _spread(users.cast(self.type_of("user")), events),
            "item": _taken(items, events),
        }
        if self.per_tick:
            made["time"] = events.time * self.per_tick if self.per_tick > 1 else events.time
        if self.converted_times and isinstance(exact := self.type_of("time"), pl.Decimal):
            made["time"] = pl.Series(events.time).cast(exact) / 10**exact.scale
        if self.parsed_rating:
            made["rating"] = events.column("rating")
        if "position" in self.roles:
            made["position"] = events.at - events.spread(events.shard["bounds"][:-1]) + 1
        made = {self.roles[role]: cells for role, cells in made.items()}
        # What is no number in a column of numbers is the marker of a missing cell.
        return pl.DataFrame(
            pl.Series(name, made[name] if name in made else events.column(EXTRA + name)).cast(
                dtype, strict=not dtype.is_numeric()
            )
            for name, dtype in self.schema.items()
        )

    def reading(self, data: DataOptions, format: FileFormat) -> DataOptions:
        """The `data` section that reads the export as `data` read its source."""
        named: dict[str, Any] = {role: format.field(name) for role, name in self.roles.items()}
        for role, name in self.roles.items():
            if name.lower() == NONE:
                named[role] = [*self.schema].index(name) + 1
        position = named.pop("position", None)
        order = {"time": position, "time_unit": "counter"}
        if "time" in named:
            order = {**self.spelling, "order_by": [position] if position else []}
        kept = {"missing": data.missing, "bad_rows": data.bad_rows, "time_zone": data.time_zone}
        options = dict.fromkeys(OPTIONAL, NONE) | named | order | kept | {**format.options}
        return DataOptions.model_validate(options)


def _spread(per_user: pl.Series, events: Events) -> Any:
    if per_user.dtype.is_integer():
        return events.spread(per_user.to_numpy())
    return per_user.gather(events.user)


def _taken(per_item: pl.Series, events: Events) -> Any:
    if per_item.dtype.is_integer() and not per_item.has_nulls():
        return per_item.to_numpy().take(events.item)
    return per_item.gather(events.item)
