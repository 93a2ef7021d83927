"""The columns of an export: their ids, one type for each, and the way to read them back."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.draws import random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.hashing import as_integers, random_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import OPTIONAL, REQUIRED, common_type, verbatim_key
from splitaudit.errors import ConfigError
from splitaudit.exporting.formats import ExportFormat
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.tables import key_of
from splitaudit.structs import struct

_DECIMAL = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"
_FLOAT_DIGITS = 15
_AMOUNTS = ("rating", "label", "time", "position", "propensity")
_TOO_WIDE = (pl.Int128, pl.UInt128)  # Neither Arrow nor NumPy has them.
_PLACE = "place"
_PURPOSE = "encode_ids"


@struct
class ExportedColumns:
    """The columns that each subset's file gets.

    - `types`: each column's name and type, in order.
    - `roles`: the column of each role, and of each event's `place` where the export adds one.
    - `time_options`: the keys of the `data` config that read the times back.
    - `per_tick`: if given, the times are the events' ticks multiplied by it.
    - `converted_times`: the times become seconds since 1970, whatever they were.
    - `parsed_rating`: ratings such as `4,5` are written as numbers.
    """

    types: Mapping[str, pl.DataType]
    roles: Mapping[str, str]
    time_options: Mapping[str, Any]
    per_tick: int | None = None
    converted_times: bool = False
    parsed_rating: bool = False

    @staticmethod
    def of(log: Log, data: DataOptions, format: ExportFormat) -> "ExportedColumns":
        """The log's own columns, as far as the format can hold them. `data` is what read them."""
        schema = log.dataset.schema
        ids = (schema.roles.get("user"), schema.roles.get("item"))
        roles = {r: name for r, name in schema.roles.items() if r in REQUIRED or name not in ids}
        types = _types(log, data.missing if format.typed else None)
        time_options = {"time_unit": data.time_unit, "time_format": data.time_format}
        columns = ExportedColumns(types, roles, time_options)
        if format.typed and "rating" in roles and columns.type_of("rating") == pl.String:
            columns = replace(columns.retyped(pl.Float64(), "rating"), parsed_rating=True)
        if "time" not in roles:
            return columns.with_positions()
        if schema.epochs_per_second:
            return replace(columns, per_tick=schema.epochs_per_second // log.clock.per_second)
        time = columns.type_of("time")
        storable = format.has_dates or time.is_numeric() or not log.clock.dated
        if storable and not schema.mixed_times:
            return replace(columns, time_options={}) if time.is_temporal() else columns
        digits = len(str(log.clock.per_second)) - 1
        columns = replace(
            columns, time_options={"time_unit": "s"}, per_tick=1, converted_times=True
        )
        return columns.retyped(pl.Decimal(38, digits) if digits else pl.Int64(), "time")

    def type_of(self, role: str) -> pl.DataType:
        return self.types[self.roles[role]]

    def retyped(self, dtype: pl.DataType, *roles: str) -> "ExportedColumns":
        """With this type for the columns of these roles."""
        return replace(self, types={**self.types, **{self.roles[role]: dtype for role in roles}})

    def with_positions(self) -> "ExportedColumns":
        """With each event's place in its user's history, which orders rows across the files."""
        if _PLACE in self.roles:
            return self
        name = "position"
        while key_of(name) in map(key_of, self.types):
            name = f"split_{name}"
        return replace(self, roles={**self.roles, _PLACE: name}).retyped(pl.Int64(), _PLACE)

    @property
    def notes(self) -> list[str]:
        """Sentences that tell the user what was added or converted."""
        name = self.roles.get(_PLACE)
        notes = [f"The added column {name!r} orders a user's events across the files."] * bool(name)
        if self.converted_times:
            notes.append("Times are written as seconds since 1970, not as they came.")
        return notes

    def frame(self, events: Events, users: pl.Series, items: pl.Series) -> pl.DataFrame:
        """The events as rows, given an id for each of the shard's users and the log's items."""
        made: dict[str, Any] = {}
        if "user" in self.roles:
            made["user"] = _user_of_each(events, users.cast(self.type_of("user")))
        if "item" in self.roles:
            made["item"] = _item_of_each(events, items)
        if self.per_tick:
            made["time"] = events.time * self.per_tick if self.per_tick > 1 else events.time
        if self.converted_times and isinstance(exact := self.type_of("time"), pl.Decimal):
            made["time"] = pl.Series(events.time).cast(exact) / 10**exact.scale
        if self.parsed_rating:
            made["rating"] = events.column("rating")
        if _PLACE in self.roles:
            made[_PLACE] = events.at - events.spread(events.shard["bounds"][:-1]) + 1
        made = {self.roles[role]: cells for role, cells in made.items()}
        # One look-up of rows for all columns: a log may have hundreds.
        copied = {n: events.shard[verbatim_key(n)] for n in self.types if n not in made}
        made |= pl.DataFrame(copied)[events.at].to_dict() if copied else {}
        cells = (pl.Series(name, made[name]) for name in self.types)
        # What is no number in a column of numbers is the marker of a missing cell.
        return pl.DataFrame(
            own if own.dtype == dtype else own.cast(dtype, strict=not dtype.is_numeric())
            for own, dtype in zip(cells, self.types.values(), strict=True)
        )

    def data_options(self, data: DataOptions, format: ExportFormat) -> DataOptions:
        """The `data` section that reads the export as `data` read its source."""
        named: dict[str, Any] = {role: format.field(name) for role, name in self.roles.items()}
        for role, name in self.roles.items():
            if name.lower() == NONE:
                named[role] = [*self.types].index(name) + 1
        position = named.pop(_PLACE, None)
        order = {"time": position, "time_unit": "counter"}
        if "time" in named:
            order = {**self.time_options, "order_by": [position] if position else []}
        kept: dict[str, Any] = {
            "missing": data.missing,
            "bad_rows": data.bad_rows,
            "time_zone": data.time_zone,
        }
        for key in "features", "segments":
            kept[key] = [
                format.field(c) if isinstance(c, str) else c for c in getattr(data, key) or ()
            ]
        absent: dict[str, Any] = dict.fromkeys(("user", "item", *OPTIONAL), NONE)
        return DataOptions.model_validate(absent | named | order | kept | {**format.options})


@struct
class ExportedIds:
    """What users and items are called in an export: their own ids, or numbers from `first`.

    `items` has an id for each item of the catalogue. Where they are numbered, a user's number is
    the rank of their random key among the `user_keys`, and `original` has the old ids' types.
    """

    items: pl.Series
    seed: int = 0
    user_keys: Array | None = None
    original: Mapping[str, pl.DataType] = field(default_factory=dict)
    first: int = 1

    @staticmethod
    def numbered(
        log: Log, seed: int, original: Mapping[str, pl.DataType], first: int = 1
    ) -> "ExportedIds":
        """Numbers in random order, since a model could learn from one by time or by old id."""
        catalogue, used = log.dataset.catalogue, np.flatnonzero(log.item_counts)
        order = np.argsort(random_keys(catalogue.keys[used], seed, _PURPOSE), kind="stable")
        items = np.zeros(len(catalogue), dtype=np.int64)
        items[used[order]] = np.arange(len(used)) + first
        per_shard = log.each(lambda events: random_user_keys(events, seed, _PURPOSE)[events.users])
        keys = np.sort(np.concatenate([*per_shard]))
        if (keys[1:] == keys[:-1]).any():
            raise ConfigError("Two users drew the same number. Export without split.encode_ids.")
        return ExportedIds(pl.Series(items), seed, keys, original, first)

    @property
    def are_numbered(self) -> bool:
        return self.user_keys is not None

    def users(self, events: Events) -> pl.Series:
        """An id for each of the shard's users."""
        if self.user_keys is None:
            return pl.Series(events.shard["user_id"])
        keys = random_user_keys(events, self.seed, _PURPOSE)
        return pl.Series(np.searchsorted(self.user_keys, keys) + self.first)

    def user_map(self, events: Events) -> pl.DataFrame:
        """The number and the original id of each user who has any of these events."""
        both = {"id": self.users(events), "original_id": events.shard["user_id"]}
        return pl.DataFrame(both)[events.users]

    def item_map(self, log: Log) -> pl.DataFrame:
        """The number and the original id of each item in the log."""
        both = pl.DataFrame({"id": self.items, "original_id": log.dataset.catalogue.ids})
        return both.filter(log.item_counts > 0).sort("id")


class _CellSummary(NamedTuple):
    """A column's types in the shards, and how many shards hold what a type of numbers would alter.

    `2.50` is a decimal, but not an exact one: if it is a code and no amount, 2.5 is another.
    """

    dtypes: list[Any]
    not_integers: int = 1
    not_decimals: int = 1
    not_exact: int = 1

    @staticmethod
    def of(cells: pl.Series, missing: Sequence[str] | None) -> "_CellSummary":
        """Summarises one shard's cells. Without `missing` markers, text is to stay text."""
        if missing is None or not (cells.dtype in (pl.String, pl.Null) or cells.dtype.is_numeric()):
            return _CellSummary([cells.dtype])
        text = cells.drop_nulls().unique().cast(pl.String)
        text = text.filter(~text.is_in(["", *missing]))
        whole = as_integers(text).is_not_null()
        digits = text.str.len_bytes() - text.str.count_matches("[-.]")
        decimal = (digits <= _FLOAT_DIGITS) & (whole.all() or text.str.contains(_DECIMAL))
        exact = decimal.all() and not text.str.contains(r"\..+0$").any()
        return _CellSummary([cells.dtype], not whole.all(), not decimal.all(), not exact)

    def dtype(self, role: str | None) -> pl.DataType:
        """The type to write. Text becomes numbers where that loses nothing that matters."""
        if (common := common_type(self.dtypes)) != pl.String:
            return pl.String() if common in _TOO_WIDE else common
        if not self.not_integers:
            return pl.Int64()
        amount = role in _AMOUNTS and not self.not_decimals
        return pl.Float64() if amount or (role is None and not self.not_exact) else common


def _types(log: Log, missing: Sequence[str] | None) -> dict[str, pl.DataType]:
    """Each column's type in the source. With `missing` markers, numbers in text become numbers."""
    schema = log.dataset.schema
    user, item = schema.roles.get("user", ""), schema.roles.get("item", "")
    markers = {
        n: None if own else missing for n, own in schema.columns.items() if n in schema.verbatim
    }

    def survey(events: Events) -> dict[str, _CellSummary]:
        whole = Events(events.shard)
        found = {name: _CellSummary.of(whole.verbatim(name), markers[name]) for name in markers}
        return found | {user: _CellSummary.of(events.shard["user_id"], None)}

    found = log.summarise(survey) | {item: _CellSummary.of(log.dataset.catalogue.ids, None)}
    roles = {name: role for role, name in schema.roles.items()}
    stored = {name: None if own in _TOO_WIDE else own for name, own in schema.columns.items()}
    if user and schema.sessionized:
        stored[user] = pl.String()
    types = {
        name: found[name].dtype(roles.get(name)) if name in found else own or pl.Int64()
        for name, own in stored.items()
    }
    return types | {name: _id_type(stored[name], types[name]) for name in (user, item) if name}


def _id_type(stored: pl.DataType | None, held: pl.DataType) -> pl.DataType:
    """The type to write ids in: the `stored` one if it can hold them, and else the shards' own.

    Shards hold the text 7 as a number, but a join with the user's other tables needs text.
    """
    if stored in (pl.String, pl.Categorical, pl.Enum):
        return pl.String()
    fits = stored and stored.is_integer() and (held.is_integer() or stored == pl.UInt64)
    return stored if stored and fits else held


def _user_of_each(events: Events, users: pl.Series) -> Any:
    """Each event's user id. NumPy is quicker at it for integers."""
    if users.dtype.is_integer():
        return events.spread(users.to_numpy())
    return users.gather(events.user)


def _item_of_each(events: Events, items: pl.Series) -> Any:
    """Each event's item id. NumPy is quicker at it for integers."""
    if items.dtype.is_integer() and not items.has_nulls():
        return items.to_numpy().take(events.item)
    return items.gather(events.item)
