"""The columns of an export, and the way to read them back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from splitaudit.exporting.cells import schema_of
from splitaudit.exporting.formats import FileFormat
from splitaudit.exporting.origin import Origin
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.log.source import EXTRA
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import OPTIONAL, REQUIRED
from splitaudit.reading.tables import key_of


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
