"""Tells users' lists of items, baskets or timed pairs from tokens, embeddings and tables."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from splitaudit.reading.cells import has_decimals, mostly
from splitaudit.reading.formats.shapes.rows import (
    FEW,
    WIDEST_ROW,
    Shape,
    dense_matrix,
    headerless,
    is_matrix,
    value_name,
)
from splitaudit.reading.formats.values import (
    ShapeError,
)
from splitaudit.reading.padding import as_lists, cells_of
from splitaudit.reading.times.inference import looks_like_times

# Lists under such a name belong to items or nodes, and look just like those of users.
_NOT_BY_USER = (
    r"(?i)(item|cate|cat|entity|bundle|id)(ory|id)?s?_?(2|to_)[a-z]"
    r"|(^|[\W_])(adj|index|indices|tokens?|codes?|attr\w*|meta\w*|emb\w*|feat\w*|kg)[\W_]"
)
_UNLIKE = "lists whose places differ in kind, as tokens or features do"


def user_lists(users: pl.Series | None, lists: pl.Series, name: str, subset: str | None) -> Shape:
    """A list for each of the `users`, or without them for each position.

    `name` is that of the file or the key, and `subset` the one that it means, if any.
    """
    if not lists.dtype.is_nested():
        lists = _single_targets(lists, users is not None, subset)
    if lists.dtype != pl.List:
        raise ShapeError("records that name no item")
    if not subset and re.search(_NOT_BY_USER, name):
        raise ShapeError("lists that, by the file's name, are not those of users")
    cells, columns = cells_of(lists), {"item_id": lists}
    if cells.dtype == pl.List:
        columns = _pairs(lists, cells) or columns
    elif cells.dtype == pl.Struct:
        columns = {"events": lists}
    elif (width := _width(lists)) > 1 and not cells.has_nulls():
        if users is None and (table := _as_table(cells, width)):
            return table
        if users is not None:
            columns = _of_one_length(lists, cells, subset)
    if "item_id" in columns:
        _refuse_other_than_ids(columns["item_id"])
    return Shape(pl.DataFrame(columns if users is None else {"user_id": users, **columns}))


def _single_targets(items: pl.Series, has_users: bool, subset: str | None) -> pl.Series:
    """One item for each user as lists. Only a held-out subset's name tells it from a map of ids."""
    if not len(items):
        raise ShapeError("nothing")
    if subset in (None, "train") or has_decimals(items):
        what = "a map to single values, as of ids or titles" if has_users else "a flat list"
        raise ShapeError(what)
    return as_lists(items, np.ones(len(items), np.int64))


def _as_table(cells: pl.Series, width: int) -> Shape | None:
    """The matrix or the rows that equally long lists without users are. None for lists of items."""
    if cells.dtype.is_numeric() and is_matrix(array := cells.to_numpy().reshape(-1, width)):
        return dense_matrix(array)
    places = _places(cells, width)
    if _are_alike_or_fractions(places, cells):
        return None
    if width >= FEW:
        raise ShapeError(_UNLIKE)
    return headerless(places)


def _of_one_length(lists: pl.Series, cells: pl.Series, subset: str | None) -> dict[str, pl.Series]:
    """The columns in users' equally long lists: their items, or one target and its value."""
    places = _places(cells, width := _width(lists))
    may_be_codes = not subset and width <= 8 and len(lists) > FEW and cells.dtype.is_integer()
    if may_be_codes and FEW < cells.n_unique() <= min(1024, len(lists) / 2):
        raise ShapeError("a few short codes for each key, as the tokens of items are")
    if _are_alike_or_fractions(places, cells):
        return {"item_id": lists}
    if subset and width == 2 and (role := value_name(places[1])):
        return {"item_id": places[0], role: places[1]}
    raise ShapeError(_UNLIKE)


def _places(cells: pl.Series, width: int) -> list[pl.Series]:
    """The first cell of every list, the second of every list, and so on for a few."""
    return [cells.gather_every(width, n) for n in range(min(width, FEW))]


def _are_alike_or_fractions(places: Sequence[pl.Series], cells: pl.Series) -> bool:
    """Whether to take them as lists. Fractions are then refused as the embeddings that they are."""
    return has_decimals(places[0].head(1000)) or _are_alike(places, cells)


def _width(lists: pl.Series) -> int:
    """The length that all the lists have, or 0 if they differ."""
    lengths = lists.list.len().unique()
    return int(lengths[0]) if len(lengths) == 1 else 0


def _pairs(lists: pl.Series, inner: pl.Series) -> dict[str, pl.Series] | None:
    """The parallel lists in lists of [item, time] or of [items, times]. None for baskets."""
    if cells_of(inner).dtype.is_nested():
        raise ShapeError("lists within lists within lists")
    lengths, count = lists.list.len().to_numpy(), _width(lists)
    if 2 <= (width := _width(inner)) <= WIDEST_ROW:
        columns = [as_lists(inner.list.get(n), lengths) for n in range(width)]
    elif 2 <= count <= WIDEST_ROW and all(
        (lists.list.get(n).list.len() == lists.list.get(0).list.len()).all() for n in range(count)
    ):
        columns = [lists.list.get(n) for n in range(count)]
    elif mostly(last := inner.head(1000).list.len() > 1) and looks_like_times(
        inner.head(1000).filter(last).list.last()
    ) != looks_like_times(inner.head(1000).list.first()):
        raise ShapeError("lists of an item and its time, of which some have more or fewer values")
    else:
        return None
    names = ["item_id", *(value_name(cells_of(column)) for column in columns[1:])]
    if names[-1] is None and len(inner) > FEW and "timestamp" not in names:
        # Small numbers that never go back count time, unless baskets are sorted.
        last = columns[-1].cast(pl.List(pl.Float64), strict=False)
        rising = (last.list.sort() == last).all() and not cells_of(last).has_nulls()
        names[-1] = "timestamp" if rising and last.list.len().mean() > 2 else None  # type: ignore[operator]
    if None in names and _share_popular_ids([*map(cells_of, columns)]):
        return None
    if None in names or len(set(names)) < len(names):
        raise ShapeError("lists of one length, which may be baskets, or items with some value")
    return dict(zip(map(str, names), columns, strict=True))


def _share_popular_ids(places: Sequence[pl.Series]) -> bool:
    """Whether the ids that are common in the first place are so in the others, as in baskets."""
    cells = pl.concat(places)
    if cells.n_unique() < FEW:
        return False
    codes = cells.rank("dense").fill_null(0).to_numpy().reshape(len(places), -1)
    counts = [np.bincount(own, minlength=codes.max() + 1) for own in codes]
    return _are_alike(places, cells) and bool(np.min(np.corrcoef(counts)) > 0.5)


def _are_alike(places: Sequence[pl.Series], cells: pl.Series) -> bool:
    """Whether each place of equally long lists has ids of one kind, unlike a table's columns."""
    if len(places[0]) < FEW:
        return not any(map(looks_like_times, places)) or all(map(looks_like_times, places))
    if not cells.dtype.is_numeric():
        return bool(places[0].is_in(pl.concat(places[1:]).implode()).any())
    ids = [place.filter((place > 0) & (place != cells.max())) for place in places]
    tops = [float(place.max()) for place in ids if len(place) >= FEW]  # type: ignore[arg-type]
    counts = len(places[0]) >= 5 * FEW and (places[0].diff().drop_nulls() == 1).all()
    return not counts and (not tops or min(tops) * 4 >= max(tops))


def _refuse_other_than_ids(lists: pl.Series) -> None:
    cells = lists.head(1000)
    while cells.dtype == pl.List:
        cells = cells_of(cells)
    if cells.dtype == pl.Boolean or has_decimals(cells):
        raise ShapeError("lists of fractions or flags, as weights or embeddings are")
    if cells.dtype == pl.String and mostly(cells.str.contains(r"^<.*>$") & (cells != "<pad>")):
        raise ShapeError(f"lists of tokens, such as {cells[0]!r:.40}")
    if cells.dtype == pl.String and mostly(cells.str.contains(r"\pL \pL")):
        raise ShapeError(f"lists of titles, such as {cells[0]!r:.40}")
