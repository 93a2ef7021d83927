"""Reads columns of lists, typed or as text, into a row for each item, without their padding."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.cells import tidied
from splitaudit.reading.padding import PaddingRule, as_lists, cells_of, exploded, widths_of
from splitaudit.reading.tables import Reader
from splitaudit.structs import struct

ROW, BASKET = "row", "basket_number"

_CELL = r"""\[PAD\]|'[^']*'|"[^"]*"|\d{4}-\d\d-\d\d[ T][\d:.]+(?:Z|[+-][\d:]+)?|[^\s,|;^\[\]()]+"""
_INTEGER = r"(?:0|-?[1-9]\d{0,17})"


@struct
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
            rows = rows.with_columns(self.parsed(rows[c], rows_before) for c in listed)
            self._refuse_uneven(rows, listed, rows_before)
            if self.first_user is not None:
                numbers = pl.int_range(pl.len()) + (self.first_user + rows_before)
                rows = rows.with_columns(numbers.alias(ROW))
            rows_before += rows.height
            if self.baskets:
                rows = exploded(rows, *listed)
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
                rows = exploded(rows, *(c for c in listed if rows[c].dtype == pl.List))
            elif self.target in columns and rows[self.target].dtype == pl.List:
                rows = exploded(rows[list(columns)], self.target)
            yield rows[list(columns)]

    def parsed(self, cells: pl.Series, before: int) -> pl.Series:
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
            return as_lists(split_lists(cells_of(baskets)), widths_of(baskets)).alias(cells.name)
        lists = split_lists(text)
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


def split_lists(text: pl.Series) -> pl.Series:
    """Text such as `[1, 2]`, `1 2`, `1|2` or `['a', 'b']` as lists."""
    bare = text.str.strip_chars("[] ")
    mark = bare.head(1000).str.extract(r"(, |[ ,|])").drop_nulls().first() or " "
    if bare.str.contains(rf"^(?:{_INTEGER}(?:{pl.escape_regex(str(mark))}{_INTEGER})*)?$").all():
        # Plain integers need no pattern, and are split three times as fast.
        return bare.replace("", None).str.split(str(mark)).cast(pl.List(pl.Int64))
    text = text.str.replace_all(r"np\.\w+\(|array\(|, dtype=\w+", "")
    lists = text.str.extract_all(_CELL)
    return lists.list.eval(pl.element().str.strip_chars("'\""))
