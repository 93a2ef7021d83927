"""What a reader gives to the engines: a schema of columns, and their rows in file order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import polars as pl

from splitaudit.data.clock import Clock
from splitaudit.data.hashing import as_integers
from splitaudit.results import Subset
from splitaudit.structs import struct

CellKind = Literal["ids", "times", "numbers", "flags", "categories"]

# A file may call a column anything, so these keep its keys apart from a shard's own.
_ORDER, _VERBATIM, _DECLARED = "order:", "column:", "declared:"
# Text that parses as a number but is a code: 007, or a hash that a float would round.
_CODE = r"^-?(0\d|\d{19,}$)"


class Role(StrEnum):
    """What a column means, whatever the file calls it. `content` decides how it is parsed.

    `REAL_USER` is the person behind a session that `sessionize` made a user of. It has no key
    in the config, as the others have. `LABEL_TIME` and `FEATURE_TIME` are in the log's ticks.
    """

    content: CellKind

    USER = "user", "ids"
    ITEM = "item", "ids"
    TIME = "time", "times"
    RATING = "rating", "numbers"
    EVENT = "event", "categories"
    LABEL = "label", "flags"
    SESSION = "session", "ids"
    BASKET = "basket", "ids"
    REQUEST = "request", "ids"
    POSITION = "position", "numbers"
    PROPENSITY = "propensity", "numbers"
    LABEL_TIME = "label_time", "times"
    FEATURE_TIME = "feature_time", "times"
    REAL_USER = "real_user", "ids"

    def __new__(cls, name: str, content: CellKind) -> Self:
        role = str.__new__(cls, name)
        role._value_, role.content = name, content
        return role


REQUIRED = (Role.USER, Role.ITEM, Role.TIME)
OPTIONAL = tuple(role for role in Role if role not in (*REQUIRED, Role.REAL_USER))
FEATURES = "*features"
"""Among the names of declared columns, it asks for all the features."""


class OptionalColumn(str):
    """The name of a verbatim column that files may lack. If all do, the schema leaves it out."""


@struct
class Schema:
    """The columns of a source, and which of them are read for what. No other is ever read.

    - `columns`: each column's name and type, in the files' order. The type is only looked up for
      an export, and is None where the files are text or disagree on it. Loading fills it in for
      the `declared` columns.
    - `roles`: the column of each role that every file has.
    - `order_by`: the columns that order a user's events of equal time.
    - `tiebreaker`: an unread column that could, for a fix to name.
    - `declared`: the columns that checks read as typed values, by the name that they gave.
    - `features`, `segments`: the declared columns that a model is given, and those that divide
      the traffic. They hold numbers, text, booleans, dates or lists.
    - `verbatim`: the columns that steps, studies and exports read as the files have them.
    - `epochs_per_second`: for an export, the unit of times that are stored as integers.
    - `mixed_times`: for an export, that no one format would read the times of all files.
    - `by_session`: that the column of users is named as one of sessions.
    """

    columns: Mapping[str, pl.DataType | None]
    roles: Mapping[str, str]
    order_by: Sequence[str] = ()
    declared: Mapping[str, str] = field(default_factory=dict)
    verbatim: Mapping[str, str] = field(default_factory=dict)
    epochs_per_second: int | None = None
    mixed_times: bool = False
    tiebreaker: str | None = None
    features: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    by_session: bool = False

    def has(self, column: str) -> bool:
        """Whether a check that declared this name or `Role` can read it."""
        if column in self.roles or column == Role.REAL_USER:
            return True
        return column in self.declared and not isinstance(column, Role)

    @property
    def has_users(self) -> bool:
        """Whether a column names the users. If none does, each request or row stands in for one."""
        return Role.USER in self.roles

    @property
    def has_items(self) -> bool:
        """Whether a column names the items. If none does, all rows have the item 0."""
        return Role.ITEM in self.roles

    @property
    def has_identity(self) -> bool:
        """Whether a row can be known again by its ids: its item, and its user or request."""
        return self.has_items and (self.has_users or Role.REQUEST in self.roles)

    @property
    def absent_ids(self) -> list[Role]:
        """Those of user and item that have no column, of which no output may tell anything."""
        return [role for role in (Role.USER, Role.ITEM) if role not in self.roles]

    @property
    def has_baskets(self) -> bool:
        """Whether events are grouped in baskets, each of which is one step of its user."""
        return Role.BASKET in self.roles

    @property
    def has_labels(self) -> bool:
        return Role.LABEL in self.roles

    @property
    def sessionized(self) -> bool:
        """Whether the users are sessions whose events know their `REAL_USER`."""
        return Role.REAL_USER in self.roles

    @property
    def user_noun(self) -> str:
        """What a description calls the owner of a sequence."""
        return "session" if self.by_session or self.sessionized else "user"

    def with_real_users(self) -> "Schema":
        """The schema once the users have become sessions."""
        return replace(self, roles={**self.roles, Role.REAL_USER: self.roles[Role.USER]})

    @property
    def optional_roles(self) -> tuple[Role, ...]:
        """The roles that it has beside user, item and time."""
        return tuple(role for role in OPTIONAL if role in self.roles)


@struct
class Part:
    """One file or table.

    `batches()` gives its data rows in order, up to about a million at a time. A batch has:

    - A column for each role, named after it. Ids are Int64 where all in the batch are integers as
      Python would print them, and else String; 7 and "7" are one id. Numbers and flags are
      Float64, categories String, and times Int64 ticks of the source's clock. Without times, the
      row's position stands in, or 0 where the clock's kind is `none`.
    - The schema's other columns, under `order_key`, `declared_key` and `verbatim_key`.

    Loading fills in the user and the item of a table that has no such column.
    A missing user, item or time is null: loading counts such rows and leaves them out.
    `rows` need only be an estimate. `subset` and `fold` place a file of a supplied split.
    """

    name: str
    bytes: int | None
    rows: int
    batches: Callable[[], Iterator[pl.DataFrame]]
    subset: Subset | None = None
    fold: int | None = None
    version: int | str | None = None


class Padding(NamedTuple):
    """The id that pads lists, the `cells` left out for that, and how often it is a real item."""

    id: str
    cells: int
    as_item: int


@struct
class Source:
    """Parts that share one schema and one clock.

    `resolved` is the `data` config with every guess filled in. `cautions` are the notes that
    nobody should miss. `unread_files` lie beside the parts, and `unread_columns` in any of them,
    but were not read; both are named as outputs may show them. `export_changes` say how an export
    differs from its manifest. `negatives` is a file of sampled negatives in the split's folder.
    """

    parts: Sequence[Part]
    schema: Schema
    clock: Clock
    resolved: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()
    export_changes: Sequence[str] | None = None
    unread_files: Sequence[str] = ()
    unread_columns: Sequence[str] = ()
    padding: Padding | None = None
    negatives: Path | None = None

    def with_cautions(self, *cautions: str) -> Self:
        """The source with these cautions, which are also its first notes."""
        return replace(self, notes=[*cautions, *self.notes], cautions=[*cautions, *self.cautions])


def order_key(index: int) -> str:
    """What a batch calls the `order_by` column with this index."""
    return f"{_ORDER}{index}"


def declared_key(name: str) -> str:
    """What batches and shards call the typed values of a declared column."""
    return _DECLARED + name


def verbatim_key(name: str) -> str:
    """What batches and shards call the cells of a verbatim column."""
    return _VERBATIM + name


def is_declared(key: str) -> bool:
    """Whether this is a `declared_key`."""
    return key.startswith(_DECLARED)


def is_verbatim(key: str) -> bool:
    """Whether this is a `verbatim_key`."""
    return key.startswith(_VERBATIM)


def is_carried(key: str) -> bool:
    """Whether a shard holds this column in its events' order: a further role, or a verbatim one."""
    return key in OPTIONAL or key == Role.REAL_USER or is_verbatim(key)


def narrowest_type(cells: pl.Series) -> pl.DataType:
    """Int64 or Float64 for text that is all numbers, Null if it is empty, and else its own type."""
    cells = cells.drop_nulls()
    if cells.is_empty():
        return pl.Null()
    if cells.dtype != pl.String:
        return cells.dtype
    others = cells.filter(as_integers(cells).is_null())
    if others.is_empty():
        return pl.Int64()
    is_text = others.cast(pl.Float64, strict=False).has_nulls() or others.str.contains(_CODE).any()
    return pl.String() if is_text else pl.Float64()


def common_type(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """The narrowest type that holds values of all these types."""
    empties = (pl.DataFrame(schema={"cells": dtype}) for dtype in dtypes)
    return pl.concat(empties, how="vertical_relaxed").dtypes[0]


def as_numbers(cells: pl.Series) -> pl.Series:
    """The cells as Float64, null where no number. A 32-bit 0.1 becomes the 0.1 of a config."""
    if cells.dtype == pl.Float32 or not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        cells = cells.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+),(\d\d?)$", "$1.$2")
    return cells.cast(pl.Float64, strict=False)


def is_among(cells: pl.Series, values: Sequence[str | int | float | bool]) -> pl.Series:
    """Which cells equal one of the values: text in any letter case, and 4 as 4, 4.0 or "4"."""
    kinds = cells.unique().drop_nulls()
    texts = kinds.cast(pl.String).str.strip_chars().str.to_lowercase()
    wanted = texts.is_in([str(value).strip().lower() for value in values])
    # Beyond 2^53 floats blur neighbouring ids, and the text has already decided.
    numbers = [float(v) for v in values if not isinstance(v, str) and abs(v) < 2**53]
    if numbers:
        wanted |= as_numbers(kinds).is_in(numbers).fill_null(False)
    return cells.is_in(kinds.filter(wanted).implode()).fill_null(False)
