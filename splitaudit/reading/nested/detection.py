"""Which columns of a table hold lists of items, and which their targets, lengths and times."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.cells import are_flags, mostly
from splitaudit.reading.formats.spark import SparkRows
from splitaudit.reading.nested.lists import ROW, ListColumns
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.padding import cells_of, widths_of
from splitaudit.reading.roles import candidates, find_column, vaguely_named
from splitaudit.reading.tables import RawTable, key_of

HISTORY = "item_id_list"
MARKED = r"^\S+-[01](\s+\S+-[01])*$"
PARALLEL_ROLES = ("time", "rating", "event", "label")

# Names, as `key_of` gives them. A list's is that of its cells, with an affix or in the plural.
_AFFIX = r"^(history|hist|past|input|sequence|seq)|(lists?|sequences?|seqs?|history|hist|fixed)$"
_OF_ITEMS = (
    r"(input|user|click)?(seqs?|sequences?|hist|history|histories)|sessions?|baskets?|prefix(es)?"
)
_TARGET = r"(next|target|label|pos|positive)(item)?(id)?s?"
_LENGTH = r"(item|seq|sequence|hist|history|list|session)*(len|length)s?(seq|hist|history)?"

_SPACED_IDS = r"^[A-Za-z]?\d[\d-]*([ ,|][A-Za-z]?\d[\d-]*)+$"
_WORD, _NUMBERED = r"[\w.<>\[\]-]+", r"(\S*\d\S*|\[PAD\]|<pad>)"
# Spaces divide only what has digits, so that a title is no list.
_JOINED_IDS = rf"^({_WORD}([,|;^] ?{_WORD})*|{_NUMBERED}( +{_NUMBERED})*)$"
_FLAGS = r"(?i)^\W*([01]|true|false)(\W+([01]|true|false))*\W*$"


def names_ids(name: str, options: DataOptions, role: str | None = None) -> bool:
    """Whether a column of this name holds users, items or lists of them, or those of one role."""
    return any(
        name == getattr(options, own) or named_for(own, [name]) or candidates(own, [name])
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


def named_for(role: str, columns: Sequence[str]) -> list[str]:
    """The columns whose names are those of a list of the role's cells."""
    stems = {c: re.sub(_AFFIX, "", key_of(c)) for c in columns}
    named = [c for c in columns if stems[c] != key_of(c) or stems[c].endswith("s")]
    found = [c for c in named if candidates(role, [stems[c], stems[c].removesuffix("s")])]
    return found or [c for c in columns if role == "item" and re.fullmatch(_OF_ITEMS, key_of(c))]


def given_column(table: RawTable, role: str, options: DataOptions) -> str | None:
    """The column that the options name for a role, if the table has it."""
    reference = getattr(options, role)
    try:
        return None if reference in (None, NONE) else find_column(table, reference, role)
    except InputError:
        return None


def plain_item(table: RawTable, options: DataOptions) -> list[str]:
    """The columns that would be the item if no cell were a list."""
    if given := given_column(table, "item", options):
        return [given]
    if not table.header:
        return [*table.columns[(number := table.usual.get("item", 2)) - 1 : number]]
    return candidates("item", table.columns) or vaguely_named(table, "item", table.columns)


def item_columns(table: RawTable, options: DataOptions) -> list[str]:
    """The columns that may hold the lists of items: the item's own first, and then histories."""
    plain = plain_item(table, options)
    if HISTORY in table.columns:
        return [HISTORY]
    if options.item == NONE and not plain:
        return []
    if "label" in table.usual or (plain and _has_labels(table, options)):
        return plain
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
    return [*dict.fromkeys([*plain, *named_for("item", table.columns)])]


def _has_labels(table: RawTable, options: DataOptions) -> bool:
    """Whether a column says of each row whether it was clicked."""
    given = given_column(table, "label", options)
    named = [given] if given else candidates("label", table.columns) * (options.label is None)
    cells = (table.sample(column, options.missing) for column in named)
    return any(len(own) and are_flags(own) for own in cells)


def are_marked(cells: pl.Series) -> bool:
    """Whether the cells list items with whether each was clicked, as `N12-1 N7-0`."""
    if cells.dtype == pl.List(pl.String):
        cells = cells.list.join(" ")
    text = cells.drop_nulls().str.strip_chars() if cells.dtype == pl.String else pl.Series([""])
    return mostly(text.str.contains(MARKED)) and text.str.contains(" ").any()


def _has_users(table: RawTable, options: DataOptions, but: str | None = None) -> bool:
    """Whether a column other than `but` can be the user."""
    others = [column for column in table.columns if column != but]
    named = candidates("user", others) or vaguely_named(table, "user", others)
    return bool(named or not table.header or options.user not in (None, ROW))


def holds_lists(table: RawTable, column: str) -> bool:
    """Whether the first cells are lists. Text needs more evidence where the name is no list's."""
    cells = table.first_rows([column])[:, 0].drop_nulls().head(1000)
    if cells.dtype != pl.String or column == HISTORY:
        return cells.dtype in (pl.List, pl.Array) or column == HISTORY
    cells = cells.str.strip_chars()
    if named_for("item", [column]):
        enclosed = mostly(cells.str.contains(r"(?s)^(\[.*\]|\(.*\))$"))
        several = cells.str.contains(r"\S[ ,|;^]+\S").any()
        return enclosed or bool(
            several and cells.str.contains(_JOINED_IDS).sum() > 0.9 * len(cells)
        )
    marks = cells.filter(cells.str.contains(_SPACED_IDS)).str.count_matches("[ ,|]")
    spaced = len(marks) * 2 > len(cells) and (marks.n_unique() > 3 or mostly(marks > 4))
    return spaced or mostly(cells.str.contains(r"(?s)^\[(.*[ ,].*|-?\d*)\]$"))


def list_columns(table: RawTable, listed: set[str], options: DataOptions) -> ListColumns | None:
    """Describes the table's lists, or gives None if none of its item columns is `listed`."""
    if not listed or not (found := [c for c in item_columns(table, options) if c in listed]):
        return None
    plain, items = plain_item(table, options), found[0]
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
        if are_marked(first):
            raise InputError(
                f"{table.name}, column {items!r} holds lists of items with whether each was "
                f"clicked, such as {first[0][:60]!r}. Name it with --item, and set no label."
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


def is_event(table: RawTable, own: ListColumns, options: DataOptions) -> bool:
    """Whether each row has a user and an item under their usual names, beside its list."""
    plain = own.target in plain_item(table, options)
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
    ignored = [role for role in PARALLEL_ROLES if getattr(options, role) == NONE]
    named = {c for role in PARALLEL_ROLES if role not in ignored for c in named_for(role, others)}
    rows = table.first_rows([own.items, *others])
    widths = widths_of(own.parsed(rows[own.items], 0))
    found = []
    for cells in rows.iter_columns():
        typed = cells.dtype in (pl.List, pl.Array)
        if cells.name == own.items or not (typed or cells.dtype == pl.String):
            continue
        listed = typed or cells.str.contains(r"(?s)^\s*\[.*\]\s*$").all()
        counts = widths_of(
            own.parsed(cells.str.replace_all("...", "", literal=True) if not typed else cells, 0)
        )
        even = np.array_equal(counts, widths)
        is_named = cells.name in named and (listed or even or counts.max(initial=0) > 1)
        if is_named or (even and (listed or widths.max(initial=0) > 1)):
            found.append(cells.name)
    return tuple(found)
