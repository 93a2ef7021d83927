"""Opens a log: one or more files, a glob, a folder of parts, a URL or a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from splitaudit.errors import InputError
from splitaudit.log.clock import Clock
from splitaudit.log.source import Source
from splitaudit.reading.assembly import Cast, assemble, by_session_if_guests, different_columns
from splitaudit.reading.files import partition_keys, unread_files
from splitaudit.reading.folders import missing_shards
from splitaudit.reading.formats import open_tables
from splitaudit.reading.names import candidates
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import REQUIRED, find_roles
from splitaudit.reading.tables import Table, key_of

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


def with_files(source: Source, data: Any, casts: Sequence[Cast]) -> Source:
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
    tables: Sequence[Table], options: DataOptions, *, time_optional: bool = False
) -> list[Cast]:
    """The parts of one log. They may differ only in columns that the audit does not need."""
    odd = next((table for table in tables if _keys(table) != _keys(tables[0])), None)
    casts: dict[tuple[str, ...], Cast] = {}
    try:
        for table in tables:
            if table.columns not in casts:
                roles = find_roles(table, options, time_optional=time_optional)
                casts[table.columns] = Cast(table, roles)
    except InputError as error:
        if odd is None or (not casts and not _readable(odd, options)):
            raise
        raise different_columns(tables[0], table if casts else odd) from error
    for cast in casts.values():
        unnamed = not cast.table.header and _keys(cast.table) != _keys(tables[0])
        if unnamed or _needed(cast) != _needed(casts[tables[0].columns]):
            raise different_columns(tables[0], cast.table)
    each = [casts[table.columns].roles for table in tables]
    return [Cast(t.with_time(r.get("time")), r) for t, r in zip(tables, each, strict=True)]


def refuse_no_rows(casts: Sequence[Cast]) -> None:
    if not any(cast.table.first_rows([cast.roles["user"]]).height for cast in casts):
        raise InputError(
            f"{casts[0].table.name} has a header but no rows. Give a file with one event a row."
        )


def _keys(table: Table) -> set[str]:
    return set(map(key_of, table.columns))


def _needed(cast: Cast) -> list[str]:
    return [key_of(cast.roles.get(role, "")) for role in REQUIRED]


def _readable(table: Table, options: DataOptions) -> bool:
    try:
        return bool(find_roles(table, options))
    except InputError:
        return False
