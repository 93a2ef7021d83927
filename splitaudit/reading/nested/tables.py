"""Turns tables whose cells are lists of items into tables of events, without their padding.

A list beside a target is that row's history, which stays a list for `layouts.sequences`. Any other
becomes a row for each item, with the times, ratings and event types of the lists beside it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import polars as pl

from splitaudit.data.schema import Padding
from splitaudit.errors import InputError
from splitaudit.reading.formats.spark import SparkRows
from splitaudit.reading.nested.detection import (
    PARALLEL_ROLES,
    given_column,
    holds_lists,
    is_event,
    item_columns,
    list_columns,
    named_for,
    names_ids,
    plain_item,
)
from splitaudit.reading.nested.impressions import as_impressions
from splitaudit.reading.nested.lists import BASKET, ROW, ListColumns
from splitaudit.reading.options import DataOptions
from splitaudit.reading.padding import as_lists, cells_of, find_padding, widths_of
from splitaudit.reading.roles import candidates
from splitaudit.reading.siblings import is_sibling
from splitaudit.reading.tables import RawTable, Reader
from splitaudit.reading.times.inference import looks_like_times


def unnested(
    groups: Sequence[Sequence[RawTable]], options: DataOptions, *, copies: bool = False
) -> list[list[RawTable]]:
    """The tables of each subset, or of the one log, with their lists of items read as events.

    With `copies`, some tables repeat the events of others, as a full log or an input does. Baskets
    then get no role, since the numbers given to them here would tell an event from its copy.
    """
    tables = [table for group in groups for table in group]
    changed = True
    for number, table in enumerate(tables):
        if changed or not is_sibling(table):  # Else it is like one that had nothing to unpack.
            tables[number] = _with_fields_as_columns(
                as_impressions(table, number, options), options
            )
            changed = tables[number] is not table or not table.rows
    tables = _as_their_siblings(tables)
    group_of = [number for number, group in enumerate(groups) for _ in group]
    if found := _find_lists(tables, group_of, options, copies):
        notes = _number_rows(tables, found, group_of)
        paddings = _set_padding(tables, found, group_of)
        notes += [f"{p.id} pads the lists: {p.cells:,} cells are no events." for p in paddings]
        padding = max(paddings, key=lambda own: own.as_item, default=None)
        for n, own in found.items():
            table = _as_events(tables[n], own, options, copies)
            tables[n] = replace(table, padding=padding, notes=(*table.notes, *notes))
    each = iter(tables)
    return [[next(each) for _ in group] for group in groups]


def _find_lists(
    tables: Sequence[RawTable], group_of: Sequence[int], options: DataOptions, copies: bool
) -> dict[int, ListColumns]:
    """The list columns of the tables that have any, by the table's index."""
    groups = len(set(group_of))
    # A test file may have one item in every list, so any file can show that a column holds lists.
    shown = {t.columns: t for t in tables[::-1]}.values() if groups == 1 else tables[:100]
    listed = {c for t in shown for c in item_columns(t, options) if holds_lists(t, c)}
    found = {n: own for n, t in enumerate(tables) if (own := list_columns(t, listed, options))}
    # In a log, or in only some subsets, a list beside an item is no input: perhaps its candidates.
    with_histories = {group_of[n] for n, own in found.items() if own.target}
    if len(with_histories) < max(groups - copies, 2):
        found = {n: own for n, own in found.items() if not is_event(tables[n], own, options)}
        if groups == 1 and (named := [own.name for own in found.values() if own.target]):
            raise InputError(
                f"{named[0]} is one file of a split, with a history in each row. "
                "Name the folder that holds its train and test files."
            )
    return found


def _with_fields_as_columns(table: RawTable, options: DataOptions) -> RawTable:
    """The table with a list column for each field, if its events are lists of records."""
    if (
        table.format in ("csv", "jsonl")
        or plain_item(table, options)
        or isinstance(table.read, SparkRows)
    ):
        return table
    for name, dtype in table.first_rows(table.columns).schema.items():
        fields = [field.name for field in getattr(getattr(dtype, "inner", None), "fields", ())]
        if any(names_ids(field, options, "item") for field in fields):
            kept = [column for column in table.columns if column != name and column not in fields]
            table = table.wrapped(partial(_read_fields, name, fields))
            return replace(table, columns=(*kept, *fields))
    return table


def _read_fields(
    records: str, fields: Sequence[str], read: Reader, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    for rows in read([records, *(column for column in columns if column not in fields)]):
        cells, widths = cells_of(rows[records]).struct.unnest(), widths_of(rows[records])
        lists = (as_lists(cells[c], widths).alias(c) for c in columns if c in fields)
        yield rows.with_columns(lists)[list(columns)]


def _as_their_siblings(tables: list[RawTable]) -> list[RawTable]:
    """Reads an n×2 to n×4 array as n lists, if another file has a list for each of n positions."""
    counts = {table.rows for table in tables if table.columns == ("item_id",)}
    return [
        replace(
            t.wrapped(partial(_read_as_lists, t.columns)),
            columns=("item_id",),
            header=True,
            usual={},
            notes=(),
        )
        if t.rows in counts and not t.header and t.format in ("json", "npy", "npz", "pickle")
        else t
        for t in tables
    ]


def _read_as_lists(stored: Sequence[str], read: Reader, _: Sequence[str]) -> Iterator[pl.DataFrame]:
    return (rows.select(item_id=pl.concat_list(pl.all())) for rows in read(stored))


def _number_rows(
    tables: Sequence[RawTable], found: dict[int, ListColumns], group_of: Sequence[int]
) -> list[str]:
    """Sets where each table's numbers of users and baskets begin, and returns any notes."""
    baskets = 0
    for n, own in found.items():
        if own.baskets:
            found[n] = replace(own, first_basket=baskets)
            baskets += sum(map(len, own.lists(tables[n].read)))
    rows = {
        n: sum(map(len, tables[n].read([own.items])))
        for n, own in found.items()
        if own.first_user is not None
    }
    if not rows:
        return []
    totals = {group_of[n]: sum(rows[m] for m in rows if group_of[m] == group_of[n]) for n in rows}
    if any(found[n].target for n in rows):
        firsts = [0, *accumulate(totals.values())]
        note = "The rows name no user, so each is its own, even if several are of one session."
    else:
        firsts, note = _first_users([*totals.values()])
    following = dict(zip(totals, firsts, strict=False))
    for n, count in rows.items():
        found[n] = replace(found[n], first_user=following[group_of[n]])
        following[group_of[n]] += count
    return [note]


def _first_users(lists: Sequence[int]) -> tuple[list[int], str]:
    """The first user of each subset, given how many lists without a user each has, and a note."""
    if len(set(lists)) == 1:
        return [0] * len(lists), "The lists name no user, so a list's position is its user."
    if min(lists) > 0.9 * max(lists):
        counts = " and ".join(f"{count:,}" for count in lists)
        raise InputError(
            f"The lists name no user, and the subsets have {counts} of them, so a position may or "
            "may not be the same user in each. Save them as a map from user to items."
        )
    note = "The lists name no user and the subsets have unequal numbers, so each is its own user."
    return [0, *accumulate(lists[:-1])], note


def _set_padding(
    tables: Sequence[RawTable], found: dict[int, ListColumns], group_of: Sequence[int]
) -> Sequence[Padding]:
    """Gives each table the padding rule of its subset, and returns what the rules leave out."""
    subsets: dict[int, list[tuple[RawTable, ListColumns]]] = {}
    for n, own in found.items():
        subsets.setdefault(group_of[n], []).append((tables[n], own))
    readers = [partial(_all_lists, own) for own in subsets.values()]
    rules, paddings = find_padding(readers, len(found))
    rule_of = dict(zip(subsets, rules, strict=True))
    for n, own in found.items():
        found[n] = replace(own, padding=rule_of[group_of[n]])
    return paddings


def _all_lists(tables: Sequence[tuple[RawTable, ListColumns]]) -> Iterator[pl.DataFrame]:
    """Reads the lists of these tables in the form that `find_padding` takes."""
    for table, own in tables:
        batches = own.lists(table.read, [own.target] if own.target else [])
        yield from map(own.for_padding, filter(len, batches))


def _as_events(table: RawTable, own: ListColumns, options: DataOptions, copies: bool) -> RawTable:
    """The table with a row for each item or target, and the roles that its lists have."""
    table = replace(table, read_first=partial(_first_lists, table.read_first or table.read))
    item = own.target or own.items
    first = table.wrapped(own.events).first_rows([item, *own.parallel])
    parallel = _parallel_roles(own.parallel, first)
    roles, names = {"item": item, **parallel}, _new_names(table, own, [*parallel], options)
    used = {
        BASKET if own.baskets else None,
        own.length if own.padding and own.padding.by_length else None,
    }
    columns = [column for column in table.columns if column not in used]
    if own.first_user is not None:
        columns, roles = [*(c for c in columns if c != ROW), ROW], roles | {"user": ROW}
    if own.baskets:
        columns, roles = [*columns, BASKET], roles | ({} if copies else {"basket": BASKET})
    what = "a list of baskets" if own.baskets else "a list of events"
    if own.target:
        what = "the input of its target"
    return replace(
        table.wrapped(partial(_renamed, names, own)),
        columns=tuple(names.get(column, column) for column in columns),
        rows=table.rows * len(first) // max(len(table.first_rows([own.items])), 1),
        usual={**table.usual, **{role: columns.index(c) + 1 for role, c in roles.items()}},
        history=names.get(own.items, own.items) if own.target else None,
        notes=(*table.notes, f"In each row, {own.items!r} is {what}."),
    )


def _parallel_roles(columns: Sequence[str], first: pl.DataFrame) -> dict[str, str]:
    """The roles of the lists beside the items, by their names or, for times, their first cells."""
    roles = {}
    for role in PARALLEL_ROLES:
        named = candidates(role, columns) or named_for(role, columns)
        if role == "time" and not named:
            named = [column for column in columns if looks_like_times(first[column])]
        if len(named) == 1:
            roles[role] = named[0]
    return roles


def _new_names(
    table: RawTable, own: ListColumns, roles: Sequence[str], options: DataOptions
) -> dict[str, str]:
    """Renames the columns that would take the lists' `roles`, as a session's own time would."""
    singles = [c for c in table.columns if c != own.items and c not in own.parallel]
    names = {
        column: f"{column} (of the row)"
        for role in roles
        for column in singles
        if candidates(role, [column]) and column != given_column(table, role, options)
    }
    if own.target and given_column(table, "item", options) == own.items:  # It is to name the item.
        names |= {own.items: f"{own.items} (history)", own.target: own.items}
    return names


def _first_lists(read: Reader, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Reads the first 1,000 lists, which hold enough events to guess roles and times from."""
    return (rows.head(1000) for rows in read(columns))


def _renamed(
    names: Mapping[str, str], own: ListColumns, read: Reader, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    stored = {new: old for old, new in names.items()}
    for rows in own.events(read, [stored.get(column, column) for column in columns]):
        yield rows.rename(names, strict=False)
