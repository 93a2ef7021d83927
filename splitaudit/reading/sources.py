"""Opens a log as one source, whose tables agree on columns, ids and the clock."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from splitaudit.data.clock import Clock
from splitaudit.data.schema import (
    FEATURES,
    OPTIONAL,
    REQUIRED,
    OptionalColumn,
    Part,
    Role,
    Schema,
    Source,
    declared_key,
    order_key,
    verbatim_key,
)
from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading import conversion
from splitaudit.reading.cells import are_numbers, flags, has_decimals, mostly, numbers, tidied
from splitaudit.reading.conversion import Conversion, Convert, Field
from splitaudit.reading.features import are_few_texts, feature_columns, feature_reader, to_codes
from splitaudit.reading.files import unread_files
from splitaudit.reading.layouts.folders import missing_shards, negatives_beside, passed_over
from splitaudit.reading.nested.tables import unnested
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import (
    Roles,
    candidates,
    find_column,
    find_roles,
    hours_beside,
    in_usual_order,
    reference_to,
)
from splitaudit.reading.siblings import is_sibling
from splitaudit.reading.tables import RawTable, key_of, negatives_column
from splitaudit.reading.times.inference import TimeColumn, Times, infer_times, looks_like_times
from splitaudit.reading.times.parsing import PER_SECOND
from splitaudit.structs import struct

# What the schema calls the columns of a file without a header, unless by their role.
_USUAL_NAMES = {"user": "user_id", "item": "item_id", "time": "timestamp", "session": "session_id"}
_TYPED_FORMATS = ("parquet", "ipc", "npy", "npz", "pickle", "delta", "iceberg", "duckdb", None)
_SEPARATORS = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}
_TABLES_SAMPLED = 20
_ORDER_NAME = (
    r"(?i)((event|log|action|click|session)[_ ]?)?(pos|position|seq|sequence|step|offset)"
    r"([_ ]?(id|no|num|number))?|(event|log|action|click|line)[_ ]?(id|no|number|index|order)"
    r"|add_to_cart_order|(ts|time|timestamp)_?[mun]s|(event|server|client)_?(ts|time|timestamp)"
)

Fields = list[Field]
"""How each table gives one column of the batches."""


@struct
class ColumnMapping:
    """A table, and which of its columns has which role."""

    table: RawTable
    roles: Roles

    def column(self, name: str) -> str:
        """The column that a step or a check asks for, by its name, its number or its role."""
        if name.lower() in self.roles and key_of(name) not in _keys(self.table):
            return self.roles[name.lower()]
        return find_column(self.table, name, "A filter step")

    def only(self, roles: Iterable[str]) -> "ColumnMapping":
        """The mapping without any other roles."""
        return replace(self, roles={role: self.roles[role] for role in roles if role in self.roles})

    @property
    def by_session(self) -> bool:
        """Whether the column of users is named as one of sessions."""
        return bool(candidates("session", [self.roles.get("user", "")]))


Mappings = Sequence[ColumnMapping]


def open_log(
    data: Any,
    options: DataOptions,
    *,
    columns: Sequence[str] = (),
    declared: Sequence[str] = (),
    everything: bool = False,
) -> Source:
    """The log as a stream of typed rows. `assemble` says which columns they have."""
    [tables] = unnested(open_tables([data], options), options)
    mappings = by_session_if_guests(map_columns(tables, options), options)
    refuse_no_rows(mappings)
    source = assemble(mappings, options, Clock("position"), columns, declared, everything)
    return with_files(source, data, mappings)


def map_columns(
    tables: Sequence[RawTable], options: DataOptions, *, time_optional: bool = False
) -> list[ColumnMapping]:
    """Finds the roles in each table of one log. The tables must agree on user, item and time."""
    first = in_usual_order(tables[0], options, of_split=time_optional)
    tables = [first, *tables[1:]]  # The others with its columns get its roles.
    odd = next((table for table in tables if _keys(table) != _keys(tables[0])), None)
    found: dict[tuple[str, ...], ColumnMapping] = {}
    try:
        for table in tables:
            if table.columns not in found:
                roles = find_roles(table, options, time_optional=time_optional)
                found[table.columns] = ColumnMapping(table, roles)
    except InputError as error:
        if odd is None or (not found and not _has_roles(odd, options)):
            raise
        raise different_columns(tables[0], table if found else odd) from error
    for mapping in found.values():
        unnamed = not mapping.table.header and _keys(mapping.table) != _keys(tables[0])
        if unnamed or _required_keys(mapping) != _required_keys(found[tables[0].columns]):
            raise different_columns(tables[0], mapping.table)
    each = [found[table.columns].roles for table in tables]
    return [
        ColumnMapping(t.with_time(r.get("time"), options.time_format), r)
        for t, r in zip(tables, each, strict=True)
    ]


def by_session_if_guests(mappings: Mappings, options: DataOptions) -> list[ColumnMapping]:
    """Makes sessions the users of all tables, if most rows have a session but no user."""

    def excess_guests(rows: pl.DataFrame) -> int:
        """The rows that have only a session, less those that have a user."""
        users, sessions = (tidied(cells, options.missing).count() for cells in rows)
        return sessions - 2 * users

    both = [
        (m.table, [m.roles["user"], m.roles["session"]])
        for m in mappings
        if {"user", "session"} <= m.roles.keys()
    ]
    if not (
        options.user is None
        and options.session is None
        and all("session" in mapping.roles or mapping.by_session for mapping in mappings)
        and any(excess_guests(table.first_rows(ids)) > 0 for table, ids in both[:_TABLES_SAMPLED])
        # The first rows cannot settle it: sorting by user puts every guest first.
        and sum(excess_guests(rows[ids]) for table, ids in both for rows in table.read(ids)) > 0
    ):
        return list(mappings)
    changed = [ColumnMapping(mapping.table, dict(mapping.roles)) for mapping in mappings]
    for roles in (mapping.roles for mapping in changed):
        roles["user"] = roles.pop("session", roles["user"])
    return changed


def refuse_no_rows(mappings: Mappings) -> None:
    """Raises if none of the tables has a row."""
    if not any(m.table.first_rows([*m.roles.values()][:1]).height for m in mappings):
        raise InputError(
            f"{mappings[0].table.name} has a header but no rows. Give a file with one event a row."
        )


def assemble(
    mappings: Mappings,
    options: DataOptions,
    untimed: Clock,
    columns: Sequence[str] = (),
    declared: Sequence[str] = (),
    everything: bool = False,
) -> Source:
    """A source with a part for each table. `untimed` is the clock if they have no times.

    Beside the roles it reads the `columns` verbatim, which all tables must have, and those of the
    `declared` columns that all tables have. It reads the segments too, and the features if
    `FEATURES` is declared. With `everything` it reads all that an export writes.
    """
    mappings = _with_one_label(mappings)
    shared = [role for role in Role if all(role in mapping.roles for mapping in mappings)]
    if untimed.kind == "position":  # A split's test file may well lack them.
        _refuse_partial_roles(mappings, shared)
    cautions = _role_cautions(mappings, shared, options)
    mappings = [mapping.only(shared) for mapping in mappings]
    times = Times(untimed, ())
    fields: dict[str, Fields] = {
        role: _role_fields(mappings, role, options) for role in shared if role.content != "times"
    }
    if Role.TIME in shared:
        times, fields["time"] = _time_fields(mappings, [m.roles["time"] for m in mappings], options)
    for role in (role for role in shared if role.content == "times" and role != Role.TIME):
        fields[role] = _other_time_fields(mappings, role, times.clock, options)
    order_by = _usual_order(mappings) if options.order_by is None else options.order_by
    order = [_order_fields(mappings, reference, options) for reference in order_by]
    named = {name: _named_fields(mappings, name, options) for name in columns}
    verbatim = {str(name): each for name, each in named.items() if each}
    tables, names = [mapping.table for mapping in mappings], _names(mappings[0])
    features, uneven = feature_columns(
        tables, _used_columns(mappings, [*fields.values(), *order]), Role.LABEL in shared, options
    )
    segments = [[find_column(t, c, "data.segments") for t in tables] for c in options.segments]
    read = {
        "features": features if FEATURES in declared else [],
        "segments": [] if everything else segments,
    }
    typed = _declared_fields(mappings, [name for name in declared if name != FEATURES], options)
    # Features and users' own checks expect text, so only the other segments are held as codes.
    coded = [c for c in read["segments"] if c not in read["features"] and names[c[0]] not in typed]
    typed |= _feature_fields(mappings, [*read["features"], *read["segments"]], coded, options)
    unread = _unread_columns(
        mappings, [*fields.values(), *order, *verbatim.values(), *typed.values()]
    )
    resolved = options.model_dump(mode="json") | _agreed_guesses(mappings) | times.resolved
    resolved["order_by"] = [*order_by]
    resolved["features"] = [reference_to(tables[0], columns[0]) for columns in features]

    schema = replace(
        _schema(mappings, order, typed, verbatim),
        features=tuple(dict.fromkeys(names[columns[0]] for columns in read["features"])),
        segments=tuple(dict.fromkeys(names[columns[0]] for columns in read["segments"])),
    )
    if not order_by:
        schema = replace(schema, tiebreaker=_tiebreaker(mappings, options))
    if everything:
        schema, others = _for_export(mappings, schema, times.clock, resolved)
        verbatim = others | verbatim
    fields |= {order_key(index): each for index, each in enumerate(order)}
    fields |= {declared_key(name): each for name, each in typed.items()}
    fields |= {verbatim_key(name): each for name, each in verbatim.items()}
    parts = []
    for index, table in enumerate(mapping.table for mapping in mappings):
        own = {key: each[index] for key, each in fields.items()}
        batches = Conversion(table, own)
        parts.append(Part(table.name, table.bytes, table.rows, batches, version=table.version))
    notes = [*_notes(mappings), *times.notes]
    if order_by and options.order_by is None:
        notes.append(f"Events of equal time are ordered by {' and '.join(map(repr, order_by))}.")
    source = Source(parts, schema, times.clock, resolved, notes, unread_columns=unread)
    return source.with_cautions(*cautions, *uneven)


def with_files(source: Source, data: Any, mappings: Mappings) -> Source:
    """Adds the files that lie beside the tables unread, and a caution if parts seem missing."""
    paths = [mapping.table.path for mapping in mappings if mapping.table.path]
    missing = missing_shards(paths) + (passed_over(data, paths) if source.parts[0].subset else [])
    one_split = any(part.subset and not part.fold for part in source.parts)
    negatives = negatives_beside(data, paths) if one_split else None
    tests = [part.name for part in source.parts if part.subset == "test_target"]
    listing = [m.table for m in mappings if [m.table.name] == tests and negatives_column(m.table)]
    if listing and listing[0].path and not negatives:
        unread = [c for c in source.unread_columns if c != negatives_column(listing[0])]
        source, negatives = replace(source, unread_columns=unread), listing[0].path
    return replace(
        source,
        notes=[*missing, *source.notes],
        cautions=[*missing, *source.cautions],
        unread_files=unread_files(data, [*paths, negatives] if negatives else paths),
        negatives=negatives,
        padding=next(filter(None, (m.table.padding for m in mappings)), None),
    )


def different_columns(one: RawTable, other: RawTable) -> InputError:
    """The error for two tables that cannot be parts of one log."""
    return InputError(
        f"{one.name} and {other.name} have different columns ({', '.join(one.columns[:12])} "
        f"against {', '.join(other.columns[:12])}). Name only the files that belong together, "
        "or give them the same columns."
    )


# Roles


def _keys(table: RawTable) -> set[str]:
    return set(map(key_of, table.columns))


def _required_keys(mapping: ColumnMapping) -> list[str]:
    """The names of the user, item and time columns, without case or punctuation."""
    return [key_of(mapping.roles.get(role, "")) for role in REQUIRED]


def _has_roles(table: RawTable, options: DataOptions) -> bool:
    """Whether the table could be read as a log on its own."""
    try:
        return bool(find_roles(table, options))
    except InputError:
        return False


def _with_one_label(mappings: Mappings) -> Mappings:
    """Gives a table's label to the others with that column, though it be empty or hold counts."""
    label = next((m.roles["label"] for m in mappings if "label" in m.roles), None)
    return [
        replace(m, roles={**m.roles, "label": m.roles.get("label", label)})
        if label and m.table.header and label in m.table.columns
        else m
        for m in mappings
    ]


def _refuse_partial_roles(mappings: Mappings, shared: Sequence[Role]) -> None:
    """Raises if only some tables have event types or labels.

    Without them, a purchase would pass for a duplicate of a view.
    """
    for role in (Role.EVENT, Role.LABEL):
        if role not in shared and (has := [m for m in mappings if role in m.roles]):
            lacks = next(m for m in mappings if role not in m.roles)
            raise ChoiceError(
                f"{has[0].table.name} has the {role} column {has[0].roles[role]!r}, but "
                f"{lacks.table.name} has none. Give them the same columns, or ignore it:",
                [["--set", f"data.{role}=none"]],
            )


def _role_cautions(mappings: Mappings, shared: Sequence[Role], options: DataOptions) -> list[str]:
    """Says which ids no column has, and names a column that may be a label but is not read so."""
    cautions = [
        f"No column was found for the {role}, so checks that need one are skipped. "
        f"If there is one, name it with --{role}."
        for role in (Role.USER, Role.ITEM)
        if role not in shared and getattr(options, role) is None
    ]
    if Role.LABEL in shared or options.label is not None:
        return cautions
    table = mappings[0].table
    for column in candidates("label", table.columns):
        cells = table.sample(column, options.missing)
        if column not in mappings[0].roles.values() and mostly(numbers(cells) == 0):
            cautions.append(
                f"Every row counts as an event, though {column!r} is mostly 0. With --label "
                f"{column}, only rows above 0 are positives."
            )
    if has := next((m for m in mappings if Role.LABEL in m.roles), None):
        lacks = next(m for m in mappings if Role.LABEL not in m.roles)
        cautions.append(
            f"{has.table.name} has the label {has.roles['label']!r}, but {lacks.table.name} has "
            "none, so every row counts as an event. Give all files the column, and name it with "
            "--label."
        )
    return cautions


def _usual_order(mappings: Mappings) -> tuple[str, ...]:
    """The columns that order events of equal time where the config names none.

    Diginetica has dates alone, and in `timeframe` the milliseconds since the session began.
    """
    name, first = "timeframe", mappings[0]
    if "time" not in first.roles or not all(
        name in m.table.columns and name not in m.roles.values() for m in mappings
    ):
        return ()
    if not are_numbers(first.table.first_rows([name])[:, 0]):
        return ()
    return (first.roles["session"], name) if "session" in first.roles else (name,)


def _tiebreaker(mappings: Mappings, options: DataOptions) -> str | None:
    """An unread column that is named for an order, and tells apart the first rows of equal time.

    If those have no such ties, it must number the rows, as the id of an event does.
    """
    table, roles = mappings[0].table, mappings[0].roles
    if not {"user", "time"} <= roles.keys():
        return None
    for name in table.columns:
        named = re.fullmatch(_ORDER_NAME, name) and name not in roles.values()
        if not named or not all(name in mapping.table.columns for mapping in mappings):
            continue
        rows = table.first_rows([roles["user"], roles["time"], name])
        cells, moments = tidied(rows[name], options.missing), rows.drop(name)
        if not cells.has_nulls() and (are_numbers(cells) or looks_like_times(cells)):
            apart = rows if moments.is_duplicated().any() else cells
            if not apart.is_duplicated().any():
                return name
    return None


# Fields


def _role_fields(mappings: Mappings, role: Role, options: DataOptions) -> Fields:
    """Reads a role other than the time, as what the role holds."""
    columns = [mapping.roles[role] for mapping in mappings]
    convert: Convert
    if role.content == "ids":
        decimals = any(map(has_decimals, _samples(mappings, columns, options)))
        convert = partial(conversion.to_id, options.missing, decimals)
    elif role.content == "categories":
        convert = partial(conversion.to_category, options.missing)
    elif role == Role.LABEL and all(
        (flags(cells) > 0).all() for cells in _samples(mappings, columns, options)
    ):
        convert = partial(conversion.to_clicks, options)
    else:
        convert = partial(conversion.to_number, role, options)
    return [Field(column, convert) for column in columns]


def _time_fields(
    mappings: Mappings, columns: Sequence[str], options: DataOptions
) -> tuple[Times, Fields]:
    """Infers the format of each table's times, and reads them as ticks of one clock."""
    each = [TimeColumn(m.table, name, options) for m, name in zip(mappings, columns, strict=True)]
    times = infer_times(each, options)
    convert = {
        form: partial(conversion.to_ticks, form, times.clock.per_second, options)
        for form in set(times.formats)
    }
    return times, [Field(c, convert[form]) for c, form in zip(columns, times.formats, strict=True)]


def _other_time_fields(
    mappings: Mappings, role: Role, clock: Clock, options: DataOptions
) -> Fields:
    """Reads the times of labels or features, in any format, as ticks of the events' clock."""
    columns = [mapping.roles[role] for mapping in mappings]
    clock.require_order(f"data.{role}")
    # A label that never came is often given the time 0 or -1.
    never = ("NaT", "-1", "-1.0", *(("0", "0.0") if clock.dated else ()))
    options = options.model_copy(update={"missing": (*options.missing, *never)})
    try:  # The events' times settle what these leave open, such as whether days come first.
        both = [*columns, *(mapping.roles["time"] for mapping in mappings)]
        times, fields = _time_fields([*mappings, *mappings], both, options)
    except InputError:
        if not (options.time_unit or options.time_format):
            raise
        unsaid = options.model_copy(update={"time_unit": None, "time_format": None})
        times, fields = _time_fields(mappings, columns, unsaid)
    if times.clock.kind != clock.kind:
        raise InputError(
            f"data.{role} is {columns[0]!r}, but only one of it and {mappings[0].roles['time']!r} "
            "holds dates. Name a column of moments like the events' own, not of durations."
        )
    rescaled = partial(conversion.to_other_ticks, times.clock.per_second, clock.per_second)
    convert = {f.convert: partial(rescaled, f.convert) for f in fields}
    return [Field(f.column, convert[f.convert]) for f in fields[: len(mappings)]]


def _feature_fields(
    mappings: Mappings,
    features: Sequence[Sequence[str]],
    coded: Sequence[Sequence[str]],
    options: DataOptions,
) -> dict[str, Fields]:
    """Reads features or segments, each given as its column in every table.

    Those among the `coded` that have a few texts are held as categories, which are quick to count.
    """
    names = _names(mappings[0])
    firsts = [
        mapping.table.first_rows([*dict.fromkeys(columns[number] for columns in features)])
        for number, mapping in enumerate(mappings[: _TABLES_SAMPLED if features else 0])
    ]
    found = {}
    for columns in features:
        samples = [rows[column] for rows, column in zip(firsts, columns, strict=False)]
        convert = feature_reader(samples, options)
        if is_coded := columns in coded and are_few_texts(samples, convert):
            convert = partial(to_codes, convert)
        found[names[columns[0]]] = [Field(column, convert, is_coded) for column in columns]
    return found


def _order_fields(mappings: Mappings, reference: int | str, options: DataOptions) -> Fields:
    """Reads an `order_by` column as numbers, times or text, so that it sorts as it is meant."""
    columns = [find_column(mapping.table, reference, "data.order_by") for mapping in mappings]
    samples = list(_samples(mappings, columns, options))
    dtype: type[pl.DataType] = pl.String
    if all(map(are_numbers, samples)):
        dtype = pl.Int64 if any((numbers(c).abs() > 2**50).any() for c in samples) else pl.Float64
    elif all(map(looks_like_times, samples)):
        return _time_fields(mappings, columns, options)[1]
    elif all(cells.dtype.is_temporal() for cells in samples):
        dtype = pl.Int64
    return [Field(column, partial(conversion.to_sort_key, dtype, options)) for column in columns]


def _named_fields(mappings: Mappings, name: str, options: DataOptions) -> Fields:
    """Reads a column that was asked for by name, without spaces and markers of missing cells."""
    if isinstance(name, OptionalColumn):
        return _optional_fields(mappings, str(name), options)
    columns = [mapping.column(name) for mapping in mappings]
    numeric = all(map(are_numbers, _samples(mappings, columns, options)))
    convert = partial(conversion.to_cells, options.missing, numeric)
    return [Field(column, convert) for column in columns]


def _optional_fields(mappings: Mappings, name: str, options: DataOptions) -> Fields:
    """Reads a named column, and nulls from the tables that lack it. Nothing if all do."""
    found = {}
    for number, mapping in enumerate(mappings):
        with suppress(InputError):
            [found[number]] = _named_fields([mapping], name, options)
    nulls = (
        Field(m.table.columns[0], lambda c: pl.Series([None]).new_from_index(0, len(c)))
        for m in mappings
    )
    return [found.get(number, null) for number, null in enumerate(nulls)] if found else []


def _declared_fields(
    mappings: Mappings, declared: Sequence[str], options: DataOptions
) -> dict[str, Fields]:
    """Reads each declared column that every table has, unless it is read as a role already."""
    found = {}
    for name in declared:
        if not (name in OPTIONAL and (isinstance(name, Role) or name in mappings[0].roles)):
            with suppress(InputError):
                columns = [mapping.column(name) for mapping in mappings]
                samples = [] if _are_typed(mappings) else [*_samples(mappings, columns, options)]
                convert = feature_reader(samples, options)
                found[str(name)] = [Field(column, convert) for column in columns]
    return found


def _samples(
    mappings: Mappings, columns: Sequence[str], options: DataOptions
) -> Iterator[pl.Series]:
    """The first cells of each table's column that are not missing, for the first few tables."""
    for mapping, column in zip(mappings[:_TABLES_SAMPLED], columns, strict=False):
        if len(cells := mapping.table.sample(column, options.missing)):
            yield cells


# The schema


def _schema(
    mappings: Mappings,
    order: Sequence[Fields],
    declared: Mapping[str, Fields],
    verbatim: Mapping[str, Fields],
) -> Schema:
    """Describes these fields by the first table's names."""
    names = _names(mappings[0])
    return Schema(
        dict.fromkeys(names.values()),
        roles={role: names[column] for role, column in mappings[0].roles.items()},
        order_by=[names[each[0].column] for each in order],
        declared={name: names[each[0].column] for name, each in declared.items()},
        verbatim={name: names[each[0].column] for name, each in verbatim.items()},
        by_session=mappings[0].by_session,
    )


def _for_export(
    mappings: Mappings, schema: Schema, clock: Clock, resolved: Mapping[str, Any]
) -> tuple[Schema, dict[str, Fields]]:
    """The schema with every column's type, and the fields of all that an export must copy.

    The events themselves give it the user and the item, and the time if that is an integer or
    has to be converted anyway.
    """
    first = mappings[0]
    for mapping in mappings:
        if sorted(map(key_of, mapping.table.columns)) != sorted(map(key_of, first.table.columns)):
            raise different_columns(first.table, mapping.table)
    fields = {
        name: [Field(find_column(m.table, column, "The export")) for m in mappings]
        for column, name in _names(first).items()
    }
    seen = dict(zip(fields, _stored_types(mappings, [*fields.values()]), strict=True))
    types = {
        name: _agreed_type(own) if _are_typed(mappings) else None for name, own in seen.items()
    }
    per_second, mixed = None, False
    if time := schema.roles.get(Role.TIME):
        if (dtype := types[time]) is not None and dtype.is_integer():
            per_second = PER_SECOND.get(resolved["time_unit"])
        if any(dtype.is_temporal() for dtype in seen[time]):
            mixed = len(seen[time]) > 1
        else:
            mixed = clock.dated and not (resolved["time_unit"] or resolved["time_format"])
    for role in REQUIRED if per_second or mixed else (Role.USER, Role.ITEM):
        fields.pop(schema.roles.get(role, ""), None)
    verbatim = {name: name for name in fields} | {**schema.verbatim}
    return replace(
        schema, columns=types, verbatim=verbatim, epochs_per_second=per_second, mixed_times=mixed
    ), fields


def _names(mapping: ColumnMapping) -> dict[str, str]:
    """The schema's name for each column: its own, or without a header the usual one of its role."""
    names = {column: column for column in mapping.table.columns}
    if not mapping.table.header:
        roles = reversed(mapping.roles.items())
        names |= {column: _USUAL_NAMES.get(role, str(role)) for role, column in roles}
    return names


def _are_typed(mappings: Mappings) -> bool:
    """Whether all tables are in formats that store types."""
    return all(mapping.table.format in _TYPED_FORMATS for mapping in mappings)


def _stored_types(mappings: Mappings, fields: Sequence[Fields]) -> list[set[pl.DataType]]:
    """For each of the fields, the types that its column has in the tables with any rows."""
    seen: list[set[pl.DataType]] = [set() for _ in fields]
    for index, mapping in enumerate(mappings):
        columns = [each[index].column for each in fields]
        if is_sibling(mapping.table):
            continue
        if len(rows := mapping.table.first_rows([*dict.fromkeys(columns)])):
            for types, column in zip(seen, columns, strict=True):
                types.add(rows[column].dtype)
    return seen


def _agreed_type(types: set[pl.DataType]) -> pl.DataType | None:
    return next(iter(types)) if len(types) == 1 else None


# What is recorded


def _used_columns(mappings: Mappings, fields: Sequence[Fields]) -> list[set[str]]:
    """For each table, the columns that the `fields` come from."""
    return [
        {*mapping.table.joined, *(each[index].column for each in fields)}
        for index, mapping in enumerate(mappings)
    ]


def _unread_columns(mappings: Mappings, fields: Sequence[Fields]) -> list[str]:
    """The columns of any table that none of the `fields` comes from."""
    names = []
    for table, used in zip(
        (m.table for m in mappings), _used_columns(mappings, fields), strict=True
    ):
        names += [
            column if table.header else f"column {number}"
            for number, column in enumerate(table.columns, 1)
            if column not in used
        ]
    return [*dict.fromkeys(names)]


def _agreed_guesses(mappings: Mappings) -> dict[str, Any]:
    """The guesses that hold for every table. The others are guessed again for each."""
    first, *others = map(_guesses, mappings)
    agreed = (key for key in first if all(other.get(key) == first[key] for other in others))
    return {key: first[key] for key in agreed if first[key] is not None}


def _guesses(mapping: ColumnMapping) -> dict[str, Any]:
    """The keys of the `data` config that would read the table as it was read."""
    table = mapping.table
    roles = {role: reference_to(table, column) for role, column in mapping.roles.items()}
    absent = dict.fromkeys((*REQUIRED, *OPTIONAL), NONE)
    found = {"format": table.format, "separator": None, "header": None, **table.found}
    return absent | roles | found


def _notes(mappings: Mappings) -> list[str]:
    """Sentences that tell the user how the tables were read."""
    notes = []
    for table, roles in ((m.table, m.roles) for m in mappings if not is_sibling(m.table)):
        if mark := table.found.get("separator"):
            header = "" if table.header else ", with no header"
            notes.append(f"Cells are divided by {_SEPARATORS.get(mark, repr(mark))}{header}.")
        if table.version is not None:
            notes.append(f"The table {table.name} was read at version {table.version}.")
        named = (
            f"{role} is {repr(c) if table.header else f'column {reference_to(table, c)}'}"
            for role, c in roles.items()
        )
        notes += [*table.notes, f"The {', '.join(named)}."]
        if "time" not in roles:
            notes.append("There are no times, so file order is the order.")
        elif hours := hours_beside(table, roles["time"]):
            notes.append(f"The times are whole days. To add the hour, give --time {hours!r}.")
    return [*dict.fromkeys(notes)]
