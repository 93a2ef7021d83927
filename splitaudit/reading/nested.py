"""Turns tables whose cells are lists of items into tables of events, without their padding.

A list beside a target is that row's history, which stays a list for `layouts.sequences`. Any other
becomes a row for each item, with the times, ratings and event types of the lists beside it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.cells import mostly, tidied
from splitaudit.reading.formats.spark import SparkRows
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.padding import PaddingRule, as_lists, cells_of, find_padding, widths_of
from splitaudit.reading.roles import candidates, find_column, vaguely_named
from splitaudit.reading.tables import RawTable, Reader, key_of
from splitaudit.reading.times.inference import looks_like_times

HISTORY = "item_id_list"
ROW, BASKET = "row", "basket_number"

# Names, as `key_of` gives them. A list's is that of its cells, with an affix or in the plural.
_AFFIX = r"^(history|hist|past|input|sequence|seq)|(lists?|sequences?|seqs?|history|hist|fixed)$"
_OF_ITEMS = (
    r"(input|user|click)?(seqs?|sequences?|hist|history|histories)|sessions?|baskets?|prefix(es)?"
)
_TARGET = r"(next|target|label|pos|positive)(item)?(id)?s?"
_LENGTH = r"(item|seq|sequence|hist|history|list|session)*(len|length)s?(seq|hist|history)?"
_PARALLEL = ("time", "rating", "event", "label")

_CELL = r"""\[PAD\]|'[^']*'|"[^"]*"|\d{4}-\d\d-\d\d[ T][\d:.]+(?:Z|[+-][\d:]+)?|[^\s,|;^\[\]()]+"""
_SPACED_IDS = r"^[A-Za-z]?\d[\d-]*([ ,|][A-Za-z]?\d[\d-]*)+$"
_WORD, _NUMBERED = r"[\w.<>\[\]-]+", r"(\S*\d\S*|\[PAD\]|<pad>)"
# Spaces divide only what has digits, so that a title is no list.
_JOINED_IDS = rf"^({_WORD}([,|;^] ?{_WORD})*|{_NUMBERED}( +{_NUMBERED})*)$"
_FLAGS = r"(?i)^\W*([01]|true|false)(\W+([01]|true|false))*\W*$"
_SHOWN = r"^\w+-[01]( \w+-[01])+$"  # MIND's impressions.
_INTEGER = r"(?:0|-?[1-9]\d{0,17})"


@dataclass(frozen=True)
class ListColumns:
    """Which columns of a table hold lists of items, and what belongs to them.

    Attributes:
        target: The column of the item that follows each list, if the lists are histories.
        parallel: The other columns whose lists have a cell for each item.
        baskets: Whether each list holds lists.
        first_user: The number of the first row's user, if no column names the users.
        first_basket: The number of the first basket, so that no two tables share one.
    """

    name: str
    items: str
    target: str | None = None
    length: str | None = None
    parallel: tuple[str, ...] = ()
    baskets: bool = False
    first_user: int | None = None
    first_basket: int = 0
    padding: PaddingRule | None = None

    def lists(self, read: Reader, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Reads a row for each list or basket, with `columns` and any column of lengths."""
        added = [ROW] * (self.first_user is not None) + [BASKET] * self.baskets
        wanted = (self.items, self.length, *(c for c in columns if c not in added))
        stored = [*dict.fromkeys(filter(None, wanted))]
        listed = [c for c in stored if c == self.items or c in self.parallel]
        rows_before = baskets_before = 0
        for rows in read(stored):
            rows = rows.with_columns(self._parsed(rows[c], rows_before) for c in listed)
            self._refuse_uneven(rows, listed, rows_before)
            if self.first_user is not None:
                numbers = pl.int_range(pl.len()) + (self.first_user + rows_before)
                rows = rows.with_columns(numbers.alias(ROW))
            rows_before += rows.height
            if self.baskets:
                rows = rows.explode(listed, empty_as_null=False, keep_nulls=False)
                numbers = pl.int_range(pl.len()) + (self.first_basket + baskets_before)
                rows = rows.with_columns(numbers.alias(BASKET))
                baskets_before += rows.height
            yield rows

    def for_padding(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The columns that `find_padding` looks at, under its names for them."""
        named = {"items": rows[self.items]}
        if self.length and not self.baskets:
            named["length"] = (
                rows[self.length].cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
            )
        if self.target in rows.columns:
            named["target"] = rows[self.target]
        return pl.DataFrame(named)

    def events(self, read: Reader, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Reads the columns with a row for each item, or for each target."""
        for rows in self.lists(read, columns):
            listed = [c for c in rows.columns if c == self.items or c in self.parallel]
            if self.padding and rows.height:
                starts, counts = (
                    pl.lit(pl.Series(n)) for n in self.padding.spans(self.for_padding(rows))
                )
                flat = [pl.nth(rows.columns.index(c)) for c in listed if rows[c].dtype == pl.List]
                rows = rows.with_columns(lists.list.slice(starts, counts) for lists in flat)
            if not self.target:
                yield _exploded(rows, self.items, columns, listed)
            elif self.target in columns and rows[self.target].dtype == pl.List:
                yield _exploded(rows, self.target, columns, [self.target])
            else:
                yield rows[list(columns)]

    def _parsed(self, cells: pl.Series, before: int) -> pl.Series:
        """The cells as lists, whether they are stored as lists or as text."""
        if isinstance(cells.dtype, pl.Array):
            cells = cells.arr.to_list()
        if isinstance(cells.dtype, pl.List):
            if cells.dtype.inner in (pl.Binary, pl.Categorical, pl.Enum):
                return as_lists(tidied(cells_of(cells), ()), widths_of(cells)).alias(cells.name)
            return cells
        text = cells.cast(pl.String)
        if (cut := text.str.contains(r"\s\.\.\.[\s,]")).any():
            raise InputError(
                f"{self.name}, row {before + cut.arg_true()[0] + 1:,}, column {cells.name!r}: the "
                "list was printed with '...' in place of some items. Save it whole, as by tolist()."
            )
        if self.baskets and text.str.contains(r"^\s*\[\s*\[").any():
            baskets = text.str.extract_all(r"\[[^\[\]]*\]")
            return as_lists(_split(cells_of(baskets)), widths_of(baskets)).alias(cells.name)
        lists = _split(text)
        if self.baskets and cells.name == self.items:  # No row of this batch has any basket.
            return as_lists(lists, np.ones(len(lists), np.int64)).alias(cells.name)
        return lists

    def _refuse_uneven(self, rows: pl.DataFrame, listed: Sequence[str], before: int) -> None:
        widths = widths_of(rows[self.items])
        for column in listed[1:]:
            for row in np.flatnonzero((own := widths_of(rows[column])) != widths)[:1]:
                raise InputError(
                    f"{self.name}, row {before + row + 1:,}: {self.items!r} has {widths[row]:,} "
                    f"cells, but {column!r} has {own[row]:,}. Give it as many, or drop it."
                )


def unnested(
    groups: Sequence[Sequence[RawTable]], options: DataOptions, *, copies: bool = False
) -> list[list[RawTable]]:
    """The tables of each subset, or of the one log, with their lists of items read as events.

    With `copies`, some tables repeat the events of others, as a full log or an input does. Baskets
    then get no role, since the numbers given to them here would tell an event from its copy.
    """
    tables = [_with_fields_as_columns(table, options) for group in groups for table in group]
    tables = _as_their_siblings(tables)
    # A test file may have one item in every list, so any file can show that a column holds lists.
    shown = {t.columns: t for t in tables[::-1]}.values() if len(groups) == 1 else tables[:100]
    listed = {c for t in shown for c in _item_columns(t, options) if _holds_lists(t, c)}
    found = {n: own for n, t in enumerate(tables) if (own := _list_columns(t, listed, options))}
    group_of = [number for number, group in enumerate(groups) for _ in group]
    # In a log, or in only some subsets, a list beside an item is no input: perhaps its candidates.
    with_histories = {group_of[n] for n, own in found.items() if own.target}
    if len(with_histories) < max(len(groups) - copies, 2):
        found = {n: own for n, own in found.items() if not _is_event(tables[n], own, options)}
        if len(groups) == 1 and (named := [own.name for own in found.values() if own.target]):
            raise InputError(
                f"{named[0]} is one file of a split, with a history in each row. "
                "Name the folder that holds its train and test files."
            )
    if found:
        notes = _number_rows(tables, found, group_of)
        subsets: dict[int, list[tuple[RawTable, ListColumns]]] = {}
        for n, own in found.items():
            subsets.setdefault(group_of[n], []).append((tables[n], own))
        readers = [partial(_all_lists, own) for own in subsets.values()]
        rules, paddings = find_padding(readers, len(found))
        rule_of = dict(zip(subsets, rules, strict=True))
        notes += [f"{p.id} pads the lists: {p.cells:,} cells are no events." for p in paddings]
        padding = max(paddings, key=lambda own: own.as_item, default=None)
        for n, own in found.items():
            table = _as_events(
                tables[n], replace(own, padding=rule_of[group_of[n]]), options, copies
            )
            tables[n] = replace(table, padding=padding, notes=(*table.notes, *notes))
    each = iter(tables)
    return [[next(each) for _ in group] for group in groups]


def names_ids(name: str, options: DataOptions, role: str | None = None) -> bool:
    """Whether a column of this name holds users, items or lists of them, or those of one role."""
    return any(
        name == getattr(options, own) or _named_for(own, [name]) or candidates(own, [name])
        for own in ([role] if role else ["user", "item"])
    )


def plural_roles(columns: Sequence[str]) -> dict[str, int]:
    """The column numbers of the roles that only a plural names, as `users` and `item_ids` do."""
    found = {}
    for role in "user", "item", "time", "rating":
        plurals = [c for c in columns if c.endswith("s") and candidates(role, [c[:-1]])]
        if len(plurals) == 1 and not candidates(role, columns):
            found[role] = columns.index(plurals[0]) + 1
    return found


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


# Which columns hold what


def _named_for(role: str, columns: Sequence[str]) -> list[str]:
    """The columns whose names are those of a list of the role's cells."""
    stems = {c: re.sub(_AFFIX, "", key_of(c)) for c in columns}
    named = [c for c in columns if stems[c] != key_of(c) or stems[c].endswith("s")]
    found = [c for c in named if candidates(role, [stems[c], stems[c].removesuffix("s")])]
    return found or [c for c in columns if role == "item" and re.fullmatch(_OF_ITEMS, key_of(c))]


def _given(table: RawTable, role: str, options: DataOptions) -> str | None:
    """The column that the options name for a role, if the table has it."""
    reference = getattr(options, role)
    try:
        return None if reference in (None, NONE) else find_column(table, reference, role)
    except InputError:
        return None


def _plain_item(table: RawTable, options: DataOptions) -> list[str]:
    """The columns that would be the item if no cell were a list."""
    if given := _given(table, "item", options):
        return [given]
    if not table.header:
        return [*table.columns[(number := table.usual.get("item", 2)) - 1 : number]]
    return candidates("item", table.columns) or vaguely_named(table, "item", table.columns)


def _item_columns(table: RawTable, options: DataOptions) -> list[str]:
    """The columns that may hold the lists of items: the item's own first, and then histories."""
    plain = _plain_item(table, options)
    if HISTORY in table.columns:
        return [HISTORY]
    # With its user and its time or label, a row is an event, whatever history it also has.
    named = [key_of(c) for role in ("time", "label") for c in candidates(role, table.columns)]
    dated = options.time != NONE and (options.time or set(named) - {"target"})
    if (
        dated
        and plain
        and _has_users(table, options)
        and not re.fullmatch(_TARGET, key_of(plain[0]))
    ):
        return plain
    return [*dict.fromkeys([*plain, *_named_for("item", table.columns)])]


def _has_users(table: RawTable, options: DataOptions, but: str | None = None) -> bool:
    """Whether a column other than `but` can be the user."""
    others = [column for column in table.columns if column != but]
    named = candidates("user", others) or vaguely_named(table, "user", others)
    return bool(named or not table.header or options.user not in (None, ROW))


def _holds_lists(table: RawTable, column: str) -> bool:
    """Whether the first cells are lists. Text needs more evidence where the name is no list's."""
    cells = table.first_rows([column])[:, 0].drop_nulls().head(1000)
    if cells.dtype != pl.String or column == HISTORY:
        return cells.dtype in (pl.List, pl.Array) or column == HISTORY
    cells = cells.str.strip_chars()
    if _named_for("item", [column]):
        enclosed = mostly(cells.str.contains(r"(?s)^(\[.*\]|\(.*\))$"))
        several = cells.str.contains(r"\S[ ,|;^]+\S").any()
        return enclosed or bool(
            several and cells.str.contains(_JOINED_IDS).sum() > 0.9 * len(cells)
        )
    marks = cells.filter(cells.str.contains(_SPACED_IDS)).str.count_matches("[ ,|]")
    spaced = len(marks) * 2 > len(cells) and (marks.n_unique() > 3 or mostly(marks > 4))
    return spaced or mostly(cells.str.contains(r"(?s)^\[(.*[ ,].*|-?\d*)\]$"))


def _list_columns(table: RawTable, listed: set[str], options: DataOptions) -> ListColumns | None:
    """Describes the table's lists, or gives None if none of its item columns is `listed`."""
    if not listed or not (found := [c for c in _item_columns(table, options) if c in listed]):
        return None
    plain, items = _plain_item(table, options), found[0]
    if isinstance(table.read, SparkRows):
        if plain and items not in plain and items != HISTORY:
            return None
        raise InputError(
            f"{table.name}, column {items!r} holds lists of items. Give one event a row, as "
            "`explode` does, or name the table's files."
        )
    if len(found) > 1 and items in plain and re.fullmatch(_TARGET, key_of(items)):
        items = found[1]
    elif len(found) > 1 and items not in plain:
        raise ChoiceError(
            f"{table.name} has {len(found)} columns that could be the lists of items. Say which:",
            [["--item", column] for column in found],
        )
    first = table.first_rows([items])[:, 0].drop_nulls()
    if first.dtype == pl.String:
        if mostly(first.str.contains(_SHOWN)):
            raise InputError(
                f"{table.name}, column {items!r} holds lists of items with whether each was "
                f"clicked, such as {first[0][:60]!r}. Give one item a row, with a label column."
            )
        baskets = first.str.contains(r"^\s*\[\s*\[[^P]").any()
    else:
        depth, cell = _nesting(first.dtype)
        if depth > 2 or cell.is_nested() or cell == pl.Object:
            raise InputError(
                f"{table.name}, column {items!r} holds lists of neither ids nor baskets. Give one "
                "event a row, or name another column with --item."
            )
        baskets = depth == 2
    lengths = [c for c in table.columns if re.fullmatch(_LENGTH, key_of(c))]
    lengths = [c for c in lengths if not table.first_rows([c]).dtypes[0].is_nested()]
    own = ListColumns(table.name, items, length=next(iter(lengths), None), baskets=baskets)
    if target := _target(table, items, plain):
        if baskets:
            raise InputError(
                f"{table.name} has histories of baskets beside targets, which are not read. Save "
                "each user's baskets in one file, and the baskets to predict in another."
            )
        own = replace(own, target=target)
    else:
        own = replace(own, parallel=_parallel(table, own, options))
    return own if _has_users(table, options, items) else replace(own, first_user=0)


def _nesting(dtype: Any) -> tuple[int, pl.DataType]:
    """How many lists lie within one another, and the type of the innermost cells."""
    depth = 0
    while isinstance(dtype, pl.List | pl.Array):
        depth, dtype = depth + 1, dtype.inner
    return depth, dtype


def _is_event(table: RawTable, own: ListColumns, options: DataOptions) -> bool:
    """Whether each row has a user and an item under their usual names, beside its list."""
    plain = own.target in _plain_item(table, options)
    return plain and own.items != HISTORY and own.first_user is None


def _target(table: RawTable, items: str, plain: Sequence[str]) -> str | None:
    """The column of the item that follows each list, if there is one."""
    named = [c for c in table.columns if re.fullmatch(_TARGET, key_of(c))]
    if not candidates("time", table.columns):  # Also if `data.item` names the history.
        named += candidates("item", table.columns)
    for column in (c for c in (*plain, *named) if c != items):
        cells = table.first_rows([column])[:, 0].drop_nulls()
        depth, cell = _nesting(cells.dtype)
        if column in plain or depth > 1 or cell.is_nested() or cell == pl.Object:
            return column
        text = (cells_of(cells) if depth else cells).cast(pl.String)
        are_flags = len(text) and text.str.contains(_FLAGS).all()
        if not (are_flags and key_of(column).startswith(("label", "target"))):
            return column
    return None


def _parallel(table: RawTable, own: ListColumns, options: DataOptions) -> tuple[str, ...]:
    """The columns whose lists have a cell for each item. Those named for a role must be such."""
    others = [column for column in table.columns if column != own.items]
    ignored = [role for role in _PARALLEL if getattr(options, role) == NONE]
    named = {c for role in _PARALLEL if role not in ignored for c in _named_for(role, others)}
    rows = table.first_rows([own.items, *others])
    widths = widths_of(own._parsed(rows[own.items], 0))
    found = []
    for cells in rows.iter_columns():
        typed = cells.dtype in (pl.List, pl.Array)
        if cells.name == own.items or not (typed or cells.dtype == pl.String):
            continue
        listed = typed or cells.str.contains(r"(?s)^\s*\[.*\]\s*$").all()
        counts = widths_of(
            own._parsed(cells.str.replace_all("...", "", literal=True) if not typed else cells, 0)
        )
        even = np.array_equal(counts, widths)
        is_named = cells.name in named and (listed or even or counts.max(initial=0) > 1)
        if is_named or (even and (listed or widths.max(initial=0) > 1)):
            found.append(cells.name)
    return tuple(found)


# The new tables


def _with_fields_as_columns(table: RawTable, options: DataOptions) -> RawTable:
    """The table with a list column for each field, if its events are lists of records."""
    if (
        table.format in ("csv", "jsonl")
        or _plain_item(table, options)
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


def _all_lists(tables: Sequence[tuple[RawTable, ListColumns]]) -> Iterator[pl.DataFrame]:
    """Reads the lists of these tables in the form that `find_padding` takes."""
    for table, own in tables:
        batches = own.lists(table.read, [own.target] if own.target else [])
        yield from map(own.for_padding, filter(len, batches))


def _as_events(table: RawTable, own: ListColumns, options: DataOptions, copies: bool) -> RawTable:
    """The table with a row for each item or target, and the roles that its lists have."""
    roles = {"item": own.target or own.items}
    table = replace(table, read_first=partial(_first_lists, table.read_first or table.read))
    events = table.wrapped(own.events)
    first = events.first_rows([roles["item"], *own.parallel])
    for role in _PARALLEL:
        named = candidates(role, own.parallel) or _named_for(role, own.parallel)
        if role == "time" and not named:
            named = [c for c in own.parallel if looks_like_times(first[c])]
        roles |= {role: named[0]} if len(named) == 1 else {}
    # A session's own time must not be taken for that of its events.
    rivals = {
        column: f"{column} (of the row)"
        for role, best in roles.items()
        for column in table.columns
        if column != best and column not in own.parallel and column != own.items
        if role != "item" and candidates(role, [column]) and column != _given(table, role, options)
    }
    if own.target and _given(table, "item", options) == own.items:  # It is to name the item.
        rivals |= {own.items: f"{own.items} (history)", own.target: own.items}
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
        table.wrapped(partial(_renamed, rivals, own)),
        columns=tuple(rivals.get(column, column) for column in columns),
        rows=table.rows * len(first) // max(len(table.first_rows([own.items])), 1),
        usual={**table.usual, **{role: columns.index(c) + 1 for role, c in roles.items()}},
        history=rivals.get(own.items, own.items) if own.target else None,
        notes=(*table.notes, f"In each row, {own.items!r} is {what}."),
    )


def _first_lists(read: Reader, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Reads the first 1,000 lists, which hold enough events to guess roles and times from."""
    return (rows.head(1000) for rows in read(columns))


def _renamed(
    names: Mapping[str, str], own: ListColumns, read: Reader, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    stored = {new: old for old, new in names.items()}
    for rows in own.events(read, [stored.get(column, column) for column in columns]):
        yield rows.rename(names, strict=False)


def _exploded(
    rows: pl.DataFrame, items: str, columns: Sequence[str], listed: Sequence[str]
) -> pl.DataFrame:
    """The columns with a row for each cell of `items`. Those that are not `listed` are repeated."""
    each = np.repeat(np.arange(rows.height, dtype=np.uint32), widths_of(rows[items]))
    return pl.DataFrame(
        [
            cells_of(rows[c]) if c in listed and rows[c].dtype == pl.List else rows[c].gather(each)
            for c in columns
        ]
    )


def _split(text: pl.Series) -> pl.Series:
    """Text such as `[1, 2]`, `1 2`, `1|2` or `['a', 'b']` as lists."""
    bare = text.str.strip_chars("[] ")
    mark = bare.head(1000).str.extract(r"(, |[ ,|])").drop_nulls().first() or " "
    if bare.str.contains(rf"^(?:{_INTEGER}(?:{pl.escape_regex(str(mark))}{_INTEGER})*)?$").all():
        # Plain integers need no pattern, and are split three times as fast.
        return bare.replace("", None).str.split(str(mark)).cast(pl.List(pl.Int64))
    text = text.str.replace_all(r"np\.\w+\(|array\(|, dtype=\w+", "")
    lists = text.str.extract_all(_CELL)
    return lists.list.eval(pl.element().str.strip_chars("'\""))
