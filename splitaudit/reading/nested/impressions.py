"""Turns tables with an impression a row into tables with a shown item a row, and its label."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.cells import are_flags, ids, mostly, tidied
from splitaudit.reading.features import are_lists, to_lists
from splitaudit.reading.formats.spark import SparkRows
from splitaudit.reading.nested.detection import MARKED, are_marked, given_column, plain_item
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.padding import cells_of, widths_of
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import RawTable, Reader, key_of
from splitaudit.structs import struct

_ITEM, _LABEL, _REQUEST = "item_id", "label", "request_id"
# Parts of names, as `key_of` gives them.
_SHOWN = r"inview|shown|displayed|impression(s|list|item)|candidate|slate(s|item|$)|exposed|served"
_CLICKED = r"click|label"
_PAST = r"hist|past|prev|recent|last|seq"
_MIND = ("impression_id", "user_id", "time", "history", "impressions")
_CRITEO = ("label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27)))
_ROWS_AT_ONCE = 1_000


@struct
class ShownItems:
    """The column with each impression's list of items, and the one that says which were clicked.

    Attributes:
        clicked: It lists items, or if it is `parallel` flags. Without it they are marked: `N12-1`.
        parallel: The columns whose lists have a cell for each item.
        first_request: The number of the first row's request, if no column names the requests.
    """

    name: str
    shown: str
    clicked: str | None = None
    parallel: tuple[str, ...] = ()
    first_request: int | None = None

    def events(self, read: Reader, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Reads the columns with a row for each shown item."""
        added = [_REQUEST] * (self.first_request is not None) + [_ITEM, _LABEL] * (not self.clicked)
        stored = [*dict.fromkeys([self.shown, *(c for c in columns if c not in added)])]
        before = 0
        for rows in (r for batch in read(stored) for r in batch.iter_slices(_ROWS_AT_ONCE)):
            if self.first_request is not None:
                numbers = pl.int_range(pl.len()) + (self.first_request + before)
                rows = rows.with_columns(numbers.alias(_REQUEST))
            yield self._exploded(rows, before)[list(columns)]
            before += rows.height

    def _exploded(self, rows: pl.DataFrame, before: int) -> pl.DataFrame:
        shown = to_lists(rows[self.shown])
        widths, items = widths_of(shown), cells_of(shown)
        each = np.repeat(np.arange(rows.height), widths)
        made = {self.shown: items}
        for column in (column for column in self.parallel if column in rows.columns):
            lists = to_lists(rows[column])
            for row in np.flatnonzero((own := widths_of(lists)) != widths)[:1]:
                raise InputError(
                    f"{self.name}, row {before + row + 1:,}: {self.shown!r} has {widths[row]:,} "
                    f"cells, but {column!r} has {own[row]:,}. Give it as many, or drop it."
                )
            made[column] = cells_of(lists)
        if not self.clicked:
            marked = items.cast(pl.String)
            for row in each[~marked.str.contains(MARKED).to_numpy()][:1]:
                raise InputError(
                    f"{self.name}, row {before + row + 1:,}: not every item of {self.shown!r} "
                    "ends in -1 or -0, as in the rows above. Mark each, or remove the row."
                )
            made |= {_ITEM: marked.str.head(-2), _LABEL: marked.str.ends_with("1")}
        elif self.clicked in rows.columns and self.clicked not in made:
            made[self.clicked] = _pairs(shown).is_in(_pairs(rows[self.clicked]).implode())
        return pl.DataFrame({c.name: c.gather(each) for c in rows if c.name not in made} | made)


def as_impressions(table: RawTable, number: int, options: DataOptions) -> RawTable:
    """The table with a row for each shown item, if it lists them. `number` tells tables apart."""
    table = _with_published_names(table)
    if options.label == NONE or not (own := _find_shown(table, options)):
        return table
    if isinstance(table.read, SparkRows):
        raise InputError(
            f"{table.name}, column {own.shown!r} holds lists of shown items. Give one item a row, "
            "as `explode` does, or name the table's files."
        )
    item, label = (own.shown, own.clicked) if own.clicked else (_ITEM, _LABEL)
    # The article on whose page the items were shown must not be taken for the item.
    rivals = {
        column: f"{column} (of the row)"
        for role in ("item", "label")
        for column in table.columns
        if candidates(role, [column]) and column not in (own.shown, own.clicked)
    }
    table = _renamed(table, [rivals.get(column, column) for column in table.columns])
    columns = [item if column == own.shown else column for column in table.columns]
    columns += [_LABEL] * (not own.clicked)
    if not (candidates("request", columns) or given_column(table, "request", options)):
        own, columns = replace(own, first_request=number << 40), [*columns, _REQUEST]
    first = to_lists(table.first_rows([own.shown])[:, 0])
    return replace(
        table.wrapped(own.events),
        columns=tuple(columns),
        rows=table.rows * len(cells_of(first)) // len(first),
        usual={"item": columns.index(item) + 1, "label": columns.index(label) + 1},
        notes=(*table.notes, f"Each item that {own.shown!r} lists is read as a row with a label."),
    )


def _with_published_names(table: RawTable) -> RawTable:
    """Names the columns of MIND's and Criteo's files, which have no header."""
    if table.header or len(table.columns) not in (len(_MIND), len(_CRITEO)):
        return table
    rows = table.first_rows(table.columns)
    if len(table.columns) == len(_MIND):
        names: Sequence[str] = _MIND
        fits = are_marked(rows[:, -1])
    else:
        hashes = rows[:, 14].cast(pl.String).drop_nulls().str.contains("^[0-9a-f]{8}$")
        names, fits = _CRITEO, mostly(hashes) and are_flags(rows[:, 0])
    return replace(_renamed(table, names), header=True) if fits else table


def _find_shown(table: RawTable, options: DataOptions) -> ShownItems | None:
    """Finds the shown and the clicked items, by the options or their names, and by their cells."""
    if not table.header:
        return None
    named = [c for c in table.columns if not re.search(_PAST, key_of(c))]
    item, label = (given_column(table, role, options) for role in ("item", "label"))
    clicks = [label] if label else [c for c in named if re.search(_CLICKED, key_of(c))]
    for column in [item] if item else [c for c in named if re.search(_SHOWN, key_of(c))]:
        cells = table.first_rows([column])[:, 0]
        if not are_lists(cells):
            continue
        if are_marked(cells) and not label:
            own = ShownItems(table.name, column)
        elif clicked := next((c for c in clicks if _says_clicked(table, c, column, options)), None):
            own = ShownItems(table.name, column, clicked)
        else:
            continue
        rows = table.first_rows(list(dict.fromkeys([column, *named, *clicks])))
        parallel = [c.name for c in rows if c.name != column and _are_parallel(c, cells)]
        if own.clicked in parallel and not are_flags(cells_of(to_lists(rows[own.clicked]))):
            parallel.remove(own.clicked)  # Every shown item was clicked.
        return replace(own, parallel=tuple(parallel))
    return None


def _says_clicked(table: RawTable, column: str, shown: str, options: DataOptions) -> bool:
    """Whether the column has a flag for each shown item, or mostly names items that were shown."""
    if column == shown:
        return False
    items, cells = table.first_rows([shown, column])
    if _are_parallel(cells, items) and are_flags(cells_of(to_lists(cells))):
        return True
    if not are_lists(cells) and (
        are_flags(tidied(cells, options.missing).drop_nulls())
        or {*plain_item(table, options)} - {shown}  # A row with its own item is an event.
    ):
        return False
    clicked = _pairs(cells)
    return clicked.is_empty() or mostly(clicked.is_in(_pairs(items).implode()))


def _are_parallel(cells: pl.Series, shown: pl.Series) -> bool:
    """Whether the cells are lists as long as those of the shown items."""
    return are_lists(cells) and np.array_equal(
        widths_of(to_lists(cells)), widths_of(to_lists(shown))
    )


def _pairs(cells: pl.Series) -> pl.Series:
    """A text for each item of each row, which is equal where both row and item are."""
    lists = to_lists(cells)
    rows = pl.Series(np.repeat(np.arange(len(lists)), widths_of(lists))).cast(pl.String)
    return rows + " " + ids(cells_of(lists), ()).cast(pl.String)


def _renamed(table: RawTable, names: Sequence[str]) -> RawTable:
    if tuple(names) == table.columns:
        return table
    stored = dict(zip(names, table.columns, strict=True))
    return replace(table.wrapped(partial(_read_renamed, stored)), columns=tuple(names))


def _read_renamed(
    stored: dict[str, str], read: Reader, columns: Sequence[str]
) -> Iterator[pl.DataFrame]:
    for rows in read([stored[column] for column in columns]):
        yield pl.DataFrame({column: rows[stored[column]] for column in columns})
