"""Finds the events in a loaded value: rows, a list for each user, or a matrix.

Lists stay lists here. `nested` turns them into events, as it does the list columns of any table.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.reading.cells import has_decimals, mostly, numbers
from splitaudit.reading.formats import values
from splitaudit.reading.formats.values import (
    NOTHING,
    SEQUENCES,
    NamedColumns,
    ShapeError,
    SparseMatrix,
)
from splitaudit.reading.nested.detection import HISTORY, names_ids, plural_roles
from splitaudit.reading.options import DataOptions
from splitaudit.reading.padding import as_lists, cells_of
from splitaudit.reading.tables import distinct, numbered
from splitaudit.reading.times.inference import looks_like_times

_WRAPPERS = {"data", "dataset", "events", "interactions", "ratings", "records", "reviews", "rows"}
# Lists under such a name belong to items or nodes, and look just like those of users.
_NOT_BY_USER = (
    r"(?i)(item|cate|cat|entity|bundle|id)(ory|id)?s?_?(2|to_)[a-z]"
    r"|(^|[\W_])(adj|index|indices|tokens?|codes?|attr\w*|meta\w*|emb\w*|feat\w*|kg)[\W_]"
)
_BY_SIGNATURE = {
    "SL": ("user_id", "item_id"),
    "LS": (HISTORY, "item_id"),
    "SLS": ("user_id", HISTORY, "item_id"),
}
"""The names of unnamed columns, by which of them hold scalars and which lists."""
_WIDEST_ROW = 4
_FEW = 20


@dataclass(frozen=True)
class Shape:
    """A value as a table, with what `RawTable` needs to know of it."""

    rows: pl.DataFrame
    notes: tuple[str, ...] = ()
    header: bool = True
    usual: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ShapeReader:
    """Reads one file's value. `allowance` limits how many values it may expand to."""

    allowance: values.Allowance
    options: DataOptions

    def read(self, value: Any, name: str, depth: int = 0) -> Shape:
        """The value as a table. `name` is that of its file, or its key in the file's container."""
        value = values.plain(value)
        if depth > 2:
            raise values.ContainerError(values.TOO_DEEP)
        if isinstance(value, SparseMatrix):
            return _matrix(value)
        if isinstance(value, dict):
            return self._mapping(value, name, depth)
        if isinstance(value, np.ndarray) and value.ndim == 2 and _is_matrix(value):
            rows, columns = np.nonzero(np.nan_to_num(value))
            return _matrix(SparseMatrix(value.shape, rows, columns, value[rows, columns]))
        if type(value) in SEQUENCES:
            return self._sequence(value, name, depth)
        raise ShapeError("a single value")

    def _series(self, cells: Any) -> pl.Series:
        return values.to_series(values.plain(cells), self.allowance)

    def _mapping(self, mapping: dict[Any, Any], name: str, depth: int) -> Shape:
        """Reads subsets or columns by their names, or else a list for each user."""
        self.allowance.spend(len(mapping))
        few = len(mapping) <= values.MAX_KEYS
        names = [key for key in mapping if isinstance(key, str)] if few else []
        if isinstance(mapping, NamedColumns):
            return self._columns(mapping)
        if len(subsets := [key for key in names if _subset(key)]) > 1 and len(names) <= _FEW:
            return self._subsets(mapping, subsets, depth)
        if {"columns", "data"} <= set(names):  # As pandas writes with orient="split".
            columns = zip(*self._rows(mapping["data"]), strict=True)
            return self._columns(dict(zip(map(_label, mapping["columns"]), columns, strict=True)))
        if len(inside := [key for key in names if key.lower() in _WRAPPERS]) == 1:
            return _beside(self.read(mapping[inside[0]], name, depth + 1), mapping, inside)
        if ids := [key for key in names if names_ids(key, self.options)]:
            return self._named_columns(mapping, ids)
        users = self._series([*mapping])
        if users.dtype == pl.List:
            raise ShapeError("a map whose keys are pairs")
        cells, types = values.plain_values([*mapping.values()])
        if types != {dict}:
            return self._lists(users, cells, name)
        keys = [key for key in next(filter(None, cells), {}) if isinstance(key, str)]
        if any(names_ids(key, self.options) for key in keys[: values.MAX_KEYS]):
            records = values.record_columns(cells, self.allowance)
            named = any(names_ids(key, self.options, "user") for key in records)
            return self._columns(records if named else {"user_id": [*mapping], **records})
        if len(keys) <= _FEW and sum(bool(_subset(key)) for key in keys) > 1:
            records = values.record_columns(cells, self.allowance)
            by_subset = {key: dict(zip(mapping, own, strict=True)) for key, own in records.items()}
            return self._mapping(by_subset, name, depth)
        return self._rated(users, cells)

    def _rated(self, users: pl.Series, maps: Sequence[Any]) -> Shape:
        """Reads a map from each user to a map from items to ratings or times."""
        self.allowance.spend(sum(len(own or ()) for own in maps))
        items, cells = (
            self._series([[*part(own or {})] for own in maps]) for part in (dict.keys, dict.values)
        )
        role = _value_name(cells_of(cells))
        # The same keys under every id are features, and a few names above ids are no users.
        features = (items.list.len() == cells_of(items).n_unique()).all()
        if not role or features or (len(users) < 5 and cells_of(cells).n_unique() > _FEW):
            raise ShapeError("maps within a map, whose values are neither ratings nor times")
        rows = pl.DataFrame({"user_id": users, "item_id": items, role: cells})
        return Shape(rows, (f"Each key is a user, with a map from their items to the {role}.",))

    def _subsets(self, mapping: dict[Any, Any], keys: Sequence[str], depth: int) -> Shape:
        """Reads several subsets as one table, whose column `split` names each row's."""
        if len({_subset(key) for key in keys}) < len(keys):
            raise values.ContainerError(
                f"has several parts for one subset ({', '.join(keys)}). Save one value for each, "
                "under the keys train, validation and test."
            )
        shapes = {key: self.read(mapping[key], key, depth + 1) for key in keys}
        # Short lists of one length look like rows, unless another subset has as many lists.
        lists = {len(own.rows) for own in shapes.values() if own.rows.columns == ["item_id"]}
        for key, own in shapes.items():
            if not own.header and len(own.rows) in lists:
                shapes[key] = Shape(own.rows.select(item_id=pl.concat_list(pl.all())))
        tables = [shape.rows for shape in shapes.values()]
        notes = [note for shape in shapes.values() for note in shape.notes]
        forms = {
            tuple(
                (c, t.is_nested()) for c, t in rows.schema.items() if c.endswith(("_id", "_list"))
            )
            for rows in tables
        }
        if len(forms) > 1 or len({shape.header for shape in shapes.values()}) > 1:
            raise values.ContainerError(
                f"has subsets of different forms ({', '.join(keys)}). Save them all as rows, "
                "or all as a list for each user."
            )
        shared = [c for c in tables[0].columns if all(c in rows.columns for rows in tables)]
        named = (
            rows.select(
                *map(pl.nth, map(rows.columns.index, shared)),
                split=pl.lit(str(_subset(key)).removesuffix("_target")),
            )
            for key, rows in zip(keys, tables, strict=True)
        )
        rows = pl.concat(named, how="vertical_relaxed")
        whole = replace(shapes[keys[0]], rows=rows, notes=(*dict.fromkeys(notes),))
        return _beside(whole, mapping, keys)

    def _named_columns(self, mapping: dict[Any, Any], ids: Sequence[str]) -> Shape:
        """Reads the values that are as long as those of the `ids`, as columns."""
        columns = {key: values.plain(value) for key, value in mapping.items()}
        first = columns[ids[0]]
        if isinstance(first, dict) and len(ids) > 1:  # pandas' default: a map from row to cell.
            alike = {
                k: v for k, v in columns.items() if type(v) is dict and v.keys() == first.keys()
            }
            columns = {key: [*map(own.get, first)] for key, own in alike.items()}
        lists = {key: own for key, own in columns.items() if type(own) in SEQUENCES}
        lengths = {len(lists[key]) if key in lists else None for key in ids}
        if len(lengths) > 1 or None in lengths:
            raise ShapeError(f"{' and '.join(ids[:2])}, but not as columns of one length")
        kept = {key: own for key, own in lists.items() if len(own) == len(first)}
        return _beside(self._columns(kept), mapping, [*kept])

    def _columns(self, columns: Mapping[Any, Any]) -> Shape:
        """Reads named columns. One that fits no type is no obstacle, unless it is given a role."""
        series = {}
        for name, cells in zip(distinct(map(_label, columns)), columns.values(), strict=True):
            try:
                series[name] = self._series(cells)
            except ShapeError:
                if names_ids(name, self.options):
                    raise
                unusable = pl.Struct({"mixed": pl.Null})
                series[name] = pl.repeat(None, len(cells), dtype=unusable, eager=True)
        if not series:
            raise ShapeError("nothing")
        rows = pl.DataFrame(series)
        has_lists = any(dtype.is_nested() for dtype in rows.dtypes)
        return Shape(rows, usual={} if has_lists else plural_roles(rows.columns))

    def _rows(self, rows: Any) -> Sequence[Any]:
        """The rows of a list. Their cells count against the allowance."""
        found = values.plain_values(rows)[0]
        self.allowance.spend(sum(map(len, found)))
        return found

    def _sequence(self, sequence: Any, name: str, depth: int) -> Shape:
        """Reads records, rows or columns, or else a list for each position."""
        if isinstance(sequence, np.ndarray):
            if sequence.dtype.names:
                return self._columns({key: sequence[key] for key in sequence.dtype.names})
            if sequence.ndim == 2 and 2 <= sequence.shape[1] <= _WIDEST_ROW:
                return self._unnamed([*sequence.T])
            if sequence.ndim == 2 and 2 <= len(sequence) <= _WIDEST_ROW < _FEW < sequence.shape[1]:
                return self._unnamed([*sequence])
            return self._lists(None, sequence, name)
        cells, types = values.plain_values(sequence)
        if types == {dict}:
            return self._columns(values.record_columns(cells, self.allowance))
        if len(cells) == 1 and types & {SparseMatrix, NamedColumns}:
            return self.read(cells[0], name, depth + 1)
        if types & {dict, SparseMatrix, NamedColumns}:
            raise ShapeError("several values, with no names that say which is which")
        if (
            types
            and types <= SEQUENCES
            and NOTHING not in map(type, cells)
            and len(widths := set(map(len, cells))) == 1
        ):
            width, few = widths.pop(), 2 <= len(cells) <= _WIDEST_ROW
            kinds = {_is_list(own[0]) for own in cells} if few and width else ()
            if few and (width > _FEW or len(kinds) > 1):
                return self._unnamed(cells)
            if 2 <= width <= _WIDEST_ROW and not all(map(_is_list, cells[0])):
                self.allowance.spend(len(cells) * width // 2)
                rows = (
                    [row.tolist() if type(row) is np.ndarray else row for row in cells]
                    if np.ndarray in types
                    else cells
                )
                return self._unnamed([[*map(itemgetter(n), rows)] for n in range(width)])
        return self._lists(None, cells, name)

    def _unnamed(self, cells: Sequence[Any]) -> Shape:
        """Reads columns that have no names: a user, an item and values, unless some hold lists."""
        columns = [*map(self._series, cells)]
        signature = "".join("L" if column.dtype.is_nested() else "S" for column in columns)
        if "L" not in signature:
            return _headerless(columns)
        lists = [column for column in columns if column.dtype == pl.List]
        names: Sequence[str | None] = _BY_SIGNATURE.get(signature, [None])
        if re.fullmatch("S?LL+", signature) and len(lists) == signature.count("L"):
            parallel = all((own.list.len() == lists[0].list.len()).all() for own in lists)
            others = [_value_name(cells_of(own)) if parallel else None for own in lists[1:]]
            names = [*["user_id"] * (signature[0] == "S"), "item_id", *others]
        if None in names or len(set(names)) < len(names):
            raise ShapeError("lists and numbers, with no names that say which is which")
        rows = pl.DataFrame(dict(zip(map(str, names), columns, strict=True)))
        return Shape(
            rows, (f"The values have no names, and are read as {', '.join(rows.columns)}.",)
        )

    def _lists(self, users: pl.Series | None, cells: Any, name: str) -> Shape:
        """Reads a list for each of the `users`, or without them for each position."""
        lists, subset = self._series(cells), _subset(name)
        if not lists.dtype.is_nested():
            # One item for each user looks like a map of ids, and only a name can tell.
            if not len(lists) or subset in (None, "train") or has_decimals(lists):
                what = (
                    "a flat list"
                    if users is None
                    else "a map to single values, as of ids or titles"
                )
                raise ShapeError(what if len(lists) else "nothing")
            lists = as_lists(lists, np.ones(len(lists), np.int64))
        if lists.dtype != pl.List:
            raise ShapeError("records that name no item")
        if not subset and re.search(_NOT_BY_USER, name):
            raise ShapeError("lists that, by the file's name, are not those of users")
        inner = cells_of(lists)
        if inner.dtype == pl.List:
            columns = _pairs(lists, inner) or {"item_id": lists}
        elif inner.dtype == pl.Struct:
            columns = {"events": lists}
        elif (width := _width(lists)) > 1 and not inner.has_nulls():
            grid = [inner.gather_every(width, n) for n in range(min(width, _FEW))]
            if users is None and inner.dtype.is_numeric():
                array = inner.to_numpy().reshape(-1, width)
                if _is_matrix(array):
                    return self.read(array, name)
            codes = users is not None and not subset and width <= 8 < _FEW < len(lists)
            if (
                codes
                and inner.dtype.is_integer()
                and _FEW < inner.n_unique() <= min(1024, len(lists) / 2)
            ):
                raise ShapeError("a few short codes for each key, as the tokens of items are")
            if has_decimals(grid[0].head(1000)) or _are_alike(grid, inner):
                columns = {"item_id": lists}
            elif users is None and width < _FEW:
                return _headerless(grid)
            elif users is not None and width == 2 and (role := _value_name(grid[1])) and subset:
                columns = {"item_id": grid[0], role: grid[1]}
            else:
                raise ShapeError("lists whose places differ in kind, as tokens or features do")
        else:
            columns = {"item_id": lists}
        if "item_id" in columns:
            _refuse_other_than_ids(columns["item_id"])
        if users is None:
            return Shape(pl.DataFrame(columns))
        return Shape(pl.DataFrame({"user_id": users, **columns}))


def _subset(name: str) -> str | None:
    from splitaudit.reading.layouts.folders import subset_of  # It imports the formats.

    return subset_of(Path(name[:200].replace("/", " ").replace("\0", " ")))


def _label(key: Any) -> str:
    """A key as a column's name. Only a scalar is safe to print."""
    return str(key)[:1000] if isinstance(key, str | int | float) else type(key).__name__


def _is_list(value: Any) -> bool:
    return type(values.plain(value)) in SEQUENCES


def _width(lists: pl.Series) -> int:
    """The length that all the lists have, or 0 if they differ."""
    lengths = lists.list.len().unique()
    return int(lengths[0]) if len(lengths) == 1 else 0


def _beside(shape: Shape, mapping: dict[Any, Any], read: Sequence[str]) -> Shape:
    """The shape, with a note of the keys of its container that were not `read`."""
    others = [_label(key)[:40] for key in mapping if key not in read][:_FEW]
    notes = [f"The file's other keys were not read: {', '.join(others)}."] * bool(others)
    return replace(shape, notes=(*shape.notes, *notes))


def _value_name(cells: pl.Series) -> str | None:
    """`timestamp` or `rating`, if the cells look like one of them."""
    if cells.dtype.is_nested() or not len(cells := cells.drop_nulls()):
        return None
    if looks_like_times(cells):
        return "timestamp"
    return "rating" if numbers(cells).is_between(-1, 10).fill_null(False).all() else None


def _headerless(columns: Sequence[pl.Series]) -> Shape:
    """Rows of a user, an item and perhaps a rating and a time, if there are at most four cells."""
    if any(has_decimals(column.head(1000)) for column in columns[:2]):
        raise ShapeError("rows of fractions, as embeddings or scores are")
    rows = pl.DataFrame(dict(zip(numbered(len(columns)), columns, strict=True)))
    if len(columns) > _WIDEST_ROW or looks_like_times(columns[0]) or looks_like_times(columns[1]):
        return Shape(rows, header=False)
    roles = {"timestamp": "time", "rating": "rating"}
    names = {n: _value_name(column) for n, column in enumerate(columns[2:], 3)}
    usual = {"user": 1, "item": 2} | {roles[name]: n for n, name in reversed(names.items()) if name}
    return Shape(
        rows, ("The rows have no names, and begin with a user and an item.",), False, usual
    )


def _pairs(lists: pl.Series, inner: pl.Series) -> dict[str, pl.Series] | None:
    """The parallel lists in lists of [item, time] or of [items, times]. None for baskets."""
    if cells_of(inner).dtype.is_nested():
        raise ShapeError("lists within lists within lists")
    lengths, count = lists.list.len().to_numpy(), _width(lists)
    if 2 <= (width := _width(inner)) <= _WIDEST_ROW:
        columns = [as_lists(inner.list.get(n), lengths) for n in range(width)]
    elif 2 <= count <= _WIDEST_ROW and all(
        (lists.list.get(n).list.len() == lists.list.get(0).list.len()).all() for n in range(count)
    ):
        columns = [lists.list.get(n) for n in range(count)]
    elif mostly(last := inner.head(1000).list.len() > 1) and looks_like_times(
        inner.head(1000).filter(last).list.last()
    ) != looks_like_times(inner.head(1000).list.first()):
        raise ShapeError("lists of an item and its time, of which some have more or fewer values")
    else:
        return None
    names = ["item_id", *(_value_name(cells_of(column)) for column in columns[1:])]
    if names[-1] is None and len(inner) > _FEW and "timestamp" not in names:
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
    if cells.n_unique() < _FEW:
        return False
    codes = cells.rank("dense").fill_null(0).to_numpy().reshape(len(places), -1)
    counts = [np.bincount(own, minlength=codes.max() + 1) for own in codes]
    return _are_alike(places, cells) and bool(np.min(np.corrcoef(counts)) > 0.5)


def _are_alike(places: Sequence[pl.Series], cells: pl.Series) -> bool:
    """Whether each place of equally long lists has ids of one kind, unlike a table's columns."""
    if len(places[0]) < _FEW:
        return not any(map(looks_like_times, places)) or all(map(looks_like_times, places))
    if not cells.dtype.is_numeric():
        return bool(places[0].is_in(pl.concat(places[1:]).implode()).any())
    ids = [place.filter((place > 0) & (place != cells.max())) for place in places]
    tops = [float(place.max()) for place in ids if len(place) >= _FEW]  # type: ignore[arg-type]
    counts = len(places[0]) >= 5 * _FEW and (places[0].diff().drop_nulls() == 1).all()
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


def _is_matrix(array: Array) -> bool:
    """Whether an array has a column for each item, rather than rows or padded lists of ids.

    Its empty cells lie anywhere, while padding lies at one end of each row.
    """
    if array.dtype.kind not in "biuf" or array.shape[1] <= _WIDEST_ROW or not len(array):
        return False
    first = array[:: len(array) // 1000 + 1]
    filled = np.nan_to_num(first) != 0
    starts, stops = ((filled[:, 1:] > filled[:, :-1]), (filled[:, 1:] < filled[:, :-1]))
    scattered = min(starts.any(axis=1).mean(), stops.any(axis=1).mean())
    if np.nan_to_num(first).max() <= 5 and filled.mean() < 0.95 and scattered > 0:
        return bool(filled.mean(axis=0).max() < 1 or filled.mean() < 0.5 or len(array) < _FEW)
    return bool(scattered > 0.5 > filled.mean())


def _matrix(matrix: SparseMatrix) -> Shape:
    """An event for each cell that is not 0, with its value unless all are 1."""
    rows = pl.DataFrame(
        {
            "user_id": matrix.rows.astype(np.int64),
            "item_id": matrix.columns.astype(np.int64),
            "value": matrix.cells.astype(
                np.float64 if matrix.cells.dtype.kind == "f" else np.int64
            ),
        }
    ).filter(pl.col("value") != 0)
    users, items, cells = rows
    if (
        matrix.shape[0] == matrix.shape[1]
        and len(rows) > _FEW
        and users.sort().equals(items.sort())
    ):
        raise ShapeError("a symmetric matrix, as the adjacency of a graph is")
    note = "The matrix has a row for each user and a column for each item, numbered from 0."
    if (cells == 1).all():
        return Shape(rows.drop("value"), (note,))
    name = "timestamp" if looks_like_times(cells) else "rating"
    return Shape(rows.rename({"value": name}), (note,))
