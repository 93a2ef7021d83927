"""Opens a log as one source, whose tables agree on columns, ids and the clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from splitaudit.data.clock import Clock
from splitaudit.data.schema import EXTRA, ORDER, Part, Source
from splitaudit.errors import InputError
from splitaudit.reading import conversion
from splitaudit.reading.cells import has_decimals, mostly, numbers, tidied
from splitaudit.reading.conversion import Conversion, Convert
from splitaudit.reading.files import partition_keys, unread_files
from splitaudit.reading.layouts.folders import missing_shards
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import (
    OPTIONAL,
    REQUIRED,
    Roles,
    candidates,
    find_column,
    find_roles,
    reference_to,
)
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.reading.times.inference import TimeColumn, Times, infer_times, looks_like_times

# What an export calls the columns of a file without a header, unless by their role.
EXPORTED_AS = {"user": "user_id", "item": "item_id", "time": "timestamp", "session": "session_id"}
_SEPARATORS = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}
_TABLES_SAMPLED = 20

Field = tuple[str, Convert]


@dataclass(frozen=True)
class ColumnMapping:
    """A table whose columns have their roles."""

    table: RawTable
    roles: Roles

    def column(self, name: str) -> str:
        """The column that a step names, which may be by its role."""
        if name.lower() in self.roles and key_of(name) not in map(key_of, self.table.columns):
            return self.roles[name.lower()]
        return find_column(self.table, name, "A filter step")

    @property
    def by_session(self) -> bool:
        return bool(candidates("session", [self.roles["user"]]))


def by_session_if_guests(
    casts: Sequence[ColumnMapping], options: DataOptions
) -> list[ColumnMapping]:
    """Sessions are the users of all tables if going by user would lose most of their rows."""

    def guests_lead(rows: pl.DataFrame) -> int:
        users, sessions = (tidied(cells, options.missing).count() for cells in rows)
        return sessions - 2 * users

    both = [(c.table, [c.roles["user"], c.roles["session"]]) for c in casts if "session" in c.roles]
    if not (
        options.user is None
        and options.session is None
        and all("session" in cast.roles or cast.by_session for cast in casts)
        and any(guests_lead(table.first_rows(ids)) > 0 for table, ids in both[:_TABLES_SAMPLED])
        # The first rows cannot settle it: sorting by user puts every guest first.
        and sum(guests_lead(rows[ids]) for table, ids in both for rows in table.read(ids)) > 0
    ):
        return list(casts)
    each = [dict(cast.roles) for cast in casts]
    for roles in each:
        roles["user"] = roles.pop("session", roles["user"])
    return [ColumnMapping(cast.table, roles) for cast, roles in zip(casts, each, strict=True)]


def assemble(
    casts: Sequence[ColumnMapping],
    options: DataOptions,
    untimed: Clock,
    columns: Sequence[str] = (),
    everything: bool = False,
) -> Source:
    """A part for each table. `untimed` is the clock if they have no times."""
    shared = [role for role in (*REQUIRED, *OPTIONAL) if all(role in c.roles for c in casts)]
    if untimed.kind == "position":  # A split's test file may well lack them.
        _refuse_partial(casts, shared)
    casts = [
        ColumnMapping(cast.table, {role: cast.roles[role] for role in shared}) for cast in casts
    ]
    times = Times(untimed, ())
    fields = {role: _role_fields(casts, role, options) for role in shared if role != "time"}
    if "time" in shared:
        times, fields["time"] = _time_fields(casts, [cast.roles["time"] for cast in casts], options)
    order_by = _usual_order(casts) if options.order_by is None else options.order_by
    for index, reference in enumerate(order_by):
        fields[f"{ORDER}{index}"] = _order_fields(casts, reference, options)
    extra = {f"{EXTRA}{name}": _extra_fields(casts, name, options) for name in columns}
    unread = _unread(casts, [*fields.values(), *extra.values()])
    fields |= (_other_fields(casts) if everything else {}) | extra
    parts = [
        _part(cast.table, {name: each[index] for name, each in fields.items()})
        for index, cast in enumerate(casts)
    ]
    resolved = options.model_dump(mode="json") | _agreed(casts) | times.resolved
    resolved["order_by"] = [*order_by]
    notes = [*_notes(casts), *times.notes]
    if order_by and options.order_by is None:
        notes.append(f"Events of equal time are ordered by {' and '.join(map(repr, order_by))}.")
    people = {casts[0].roles.get(role) for role in ("user", "session")}
    id_columns = [name for name in columns if casts[0].column(name) in people]
    return Source(parts, times.clock, resolved, notes, id_columns, unread_columns=unread)


def different_columns(one: RawTable, other: RawTable) -> InputError:
    return InputError(
        f"{one.name} and {other.name} have different columns ({', '.join(one.columns[:12])} "
        f"against {', '.join(other.columns[:12])}). Name only the files that belong together, "
        "or give them the same columns."
    )


def _refuse_partial(casts: Sequence[ColumnMapping], shared: Sequence[str]) -> None:
    """Without its event type or label, a purchase would pass for a duplicate of a view."""
    for role in ("event", "label"):
        if role not in shared and (has := [cast for cast in casts if role in cast.roles]):
            lacks = next(cast for cast in casts if role not in cast.roles)
            raise InputError(
                f"{has[0].table.name} has the {role} column {has[0].roles[role]!r}, but "
                f"{lacks.table.name} has none. Give them the same columns, or ignore it with "
                f"--set data.{role}=none."
            )


def _usual_order(casts: Sequence[ColumnMapping]) -> tuple[str, ...]:
    """Diginetica has dates alone, and in `timeframe` the milliseconds since the session began."""
    name, first = "timeframe", casts[0]
    if "time" not in first.roles or not all(
        name in cast.table.columns and name not in cast.roles.values() for cast in casts
    ):
        return ()
    if not mostly(numbers(first.table.first_rows([name])[:, 0]).is_not_null()):
        return ()
    return (first.roles["session"], name) if "session" in first.roles else (name,)


def _unread(casts: Sequence[ColumnMapping], fields: Sequence[Sequence[Field]]) -> list[str]:
    """The columns that none of the `fields` comes from."""
    names = []
    for index, table in enumerate(cast.table for cast in casts):
        used = {*table.joined, *(each[index][0] for each in fields)}
        names += [
            column if table.header else f"column {number}"
            for number, column in enumerate(table.columns, 1)
            if column not in used
        ]
    return [*dict.fromkeys(names)]


def _part(table: RawTable, fields: dict[str, Field]) -> Part:
    return Part(table.name, table.bytes, table.rows, Conversion(table, fields))


def _samples(
    casts: Sequence[ColumnMapping], columns: Sequence[str], options: DataOptions
) -> Iterator[pl.Series]:
    for cast, column in zip(casts[:_TABLES_SAMPLED], columns, strict=False):
        cells = tidied(cast.table.first_rows([column])[:, 0], options.missing).drop_nulls()
        if len(cells):
            yield cells


def _role_fields(casts: Sequence[ColumnMapping], role: str, options: DataOptions) -> list[Field]:
    columns = [cast.roles[role] for cast in casts]
    convert: Convert = partial(conversion.to_rating, options)
    if role == "event":
        convert = partial(conversion.to_event, options.missing)
    elif role == "label":
        convert = partial(conversion.to_label, options)
    elif role != "rating":
        decimals = any(map(has_decimals, _samples(casts, columns, options)))
        convert = partial(conversion.to_id, options.missing, decimals)
    return [(column, convert) for column in columns]


def _time_fields(
    casts: Sequence[ColumnMapping], columns: Sequence[str], options: DataOptions
) -> tuple[Times, list[Field]]:
    each = [TimeColumn(c.table, name, options) for c, name in zip(casts, columns, strict=True)]
    times = infer_times(each, options)
    return times, [
        (column, partial(conversion.to_ticks, time_format, times.clock.per_second, options))
        for column, time_format in zip(columns, times.formats, strict=True)
    ]


def _order_fields(
    casts: Sequence[ColumnMapping], reference: int | str, options: DataOptions
) -> list[Field]:
    columns = [find_column(cast.table, reference, "data.order_by") for cast in casts]
    samples = list(_samples(casts, columns, options))
    dtype: type[pl.DataType] = pl.String
    if all(mostly(numbers(cells).is_not_null()) for cells in samples):
        dtype = pl.Int64 if any((numbers(c).abs() > 2**50).any() for c in samples) else pl.Float64
    elif all(map(looks_like_times, samples)):
        return _time_fields(casts, columns, options)[1]
    elif all(cells.dtype.is_temporal() for cells in samples):
        dtype = pl.Int64
    return [(column, partial(conversion.to_order, dtype, options)) for column in columns]


def _extra_fields(casts: Sequence[ColumnMapping], name: str, options: DataOptions) -> list[Field]:
    columns = [cast.column(name) for cast in casts]
    numeric = all(mostly(numbers(c).is_not_null()) for c in _samples(casts, columns, options))
    return [(column, partial(conversion.to_extra, options.missing, numeric)) for column in columns]


def _other_fields(casts: Sequence[ColumnMapping]) -> dict[str, list[Field]]:
    """Every column but the user and the item. A headerless file's are named for their roles."""
    first, fields = casts[0], {}
    for cast in casts:
        if sorted(map(key_of, cast.table.columns)) != sorted(map(key_of, first.table.columns)):
            raise different_columns(first.table, cast.table)
    roles = {column: role for role, column in reversed(first.roles.items())}
    for column in first.table.columns:
        if (role := roles.get(column)) not in ("user", "item"):
            name = EXPORTED_AS.get(role, role) if role and not first.table.header else column
            fields[f"{EXTRA}{name}"] = [
                (find_column(cast.table, column, "The export"), conversion.as_it_came)
                for cast in casts
            ]
    return fields  # type: ignore[return-value]


def _guesses(cast: ColumnMapping) -> dict[str, Any]:
    table = cast.table
    roles = {role: reference_to(table, column) for role, column in cast.roles.items()}
    absent = dict.fromkeys(("time", *OPTIONAL), NONE)
    found = {"format": table.format, "separator": None, "header": None, **table.found}
    return absent | roles | found


def _agreed(casts: Sequence[ColumnMapping]) -> dict[str, Any]:
    """The guesses that hold for every table. The others are guessed again for each."""
    first, *others = map(_guesses, casts)
    return {
        key: value
        for key, value in first.items()
        if value is not None and all(other.get(key) == value for other in others)
    }


def _notes(casts: Sequence[ColumnMapping]) -> list[str]:
    notes = []
    for cast in casts:
        table, roles = cast.table, cast.roles
        if mark := table.found.get("separator"):
            header = "" if table.header else ", with no header"
            notes.append(f"Cells are divided by {_SEPARATORS.get(mark, repr(mark))}{header}.")
        named = (f"{role} is {_called(table, column)}" for role, column in roles.items())
        notes += [*table.notes, f"The {', '.join(named)}."]
        if "time" not in roles:
            notes.append("There are no times, so file order is the order.")
    return [*dict.fromkeys(notes)]


def _called(table: RawTable, column: str) -> str:
    return repr(column) if table.header else f"column {reference_to(table, column)}"


HISTORY = "item_id_list"


def open_log(
    data: Any, options: DataOptions, *, columns: Sequence[str] = (), everything: bool = False
) -> Source:
    """The log as a stream of typed rows.

    `columns` are delivered too, for the steps that name them; with `everything`, so are all others.
    """
    [tables] = open_tables([data], options)
    if sequences := [table for table in tables if HISTORY in table.columns]:
        raise InputError(
            f"{sequences[0].name} is one file of a RecBole split, with a history in each row. "
            "Name the folder that holds its train and test files."
        )
    casts = by_session_if_guests(cast_alike(tables, options), options)
    refuse_no_rows(casts)
    return with_files(assemble(casts, options, Clock("position"), columns, everything), data, casts)


def with_files(source: Source, data: Any, casts: Sequence[ColumnMapping]) -> Source:
    """Adds the files that were not read, and the keys of folders that are named for people."""
    paths = [cast.table.path for cast in casts if cast.table.path]
    unread, missing = unread_files(data, paths), missing_shards(paths)
    roles = ("user", "session")
    people = {key_of(cast.roles[role]) for cast in casts for role in roles if role in cast.roles}
    keys = [
        key
        for key in sorted(partition_keys([*unread, *(cast.table.name for cast in casts)]))
        if key_of(key) in people or any(candidates(role, [key]) for role in roles)
    ]
    return replace(
        source,
        notes=[*missing, *source.notes],
        cautions=[*missing, *source.cautions],
        unread_files=unread,
        id_columns=[*source.id_columns, *keys],
    )


def cast_alike(
    tables: Sequence[RawTable], options: DataOptions, *, time_optional: bool = False
) -> list[ColumnMapping]:
    """The parts of one log. They may differ only in columns that the audit does not need."""
    odd = next((table for table in tables if _keys(table) != _keys(tables[0])), None)
    casts: dict[tuple[str, ...], ColumnMapping] = {}
    try:
        for table in tables:
            if table.columns not in casts:
                roles = find_roles(table, options, time_optional=time_optional)
                casts[table.columns] = ColumnMapping(table, roles)
    except InputError as error:
        if odd is None or (not casts and not _readable(odd, options)):
            raise
        raise different_columns(tables[0], table if casts else odd) from error
    for cast in casts.values():
        unnamed = not cast.table.header and _keys(cast.table) != _keys(tables[0])
        if unnamed or _needed(cast) != _needed(casts[tables[0].columns]):
            raise different_columns(tables[0], cast.table)
    each = [casts[table.columns].roles for table in tables]
    return [ColumnMapping(t.with_time(r.get("time")), r) for t, r in zip(tables, each, strict=True)]


def refuse_no_rows(casts: Sequence[ColumnMapping]) -> None:
    if not any(cast.table.first_rows([cast.roles["user"]]).height for cast in casts):
        raise InputError(
            f"{casts[0].table.name} has a header but no rows. Give a file with one event a row."
        )


def _keys(table: RawTable) -> set[str]:
    return set(map(key_of, table.columns))


def _needed(cast: ColumnMapping) -> list[str]:
    return [key_of(cast.roles.get(role, "")) for role in REQUIRED]


def _readable(table: RawTable, options: DataOptions) -> bool:
    try:
        return bool(find_roles(table, options))
    except InputError:
        return False
