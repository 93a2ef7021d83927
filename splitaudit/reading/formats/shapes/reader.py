"""Follows a loaded value's keys and nesting down to its columns, lists or matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.reading.formats import values
from splitaudit.reading.formats.shapes.lists import user_lists
from splitaudit.reading.formats.shapes.rows import (
    FEW,
    WIDEST_ROW,
    Shape,
    dense_matrix,
    is_matrix,
    sparse_matrix,
    unnamed_columns,
    value_name,
)
from splitaudit.reading.formats.values import (
    NOTHING,
    SEQUENCES,
    NamedColumns,
    ShapeError,
    SparseMatrix,
)
from splitaudit.reading.nested.detection import names_ids, plural_roles
from splitaudit.reading.options import DataOptions
from splitaudit.reading.padding import cells_of
from splitaudit.reading.tables import distinct

_WRAPPERS = {"data", "dataset", "events", "interactions", "ratings", "records", "reviews", "rows"}


class ShapeReader(NamedTuple):
    """Reads one file's value. `allowance` limits how many values it may expand to."""

    allowance: values.Allowance
    options: DataOptions

    def read(self, value: Any, name: str, depth: int = 0) -> Shape:
        """The value as a table. `name` is that of its file, or its key in the file's container."""
        value = values.plain(value)
        if depth > 2:
            raise values.ContainerError(values.TOO_DEEP)
        if isinstance(value, SparseMatrix):
            return sparse_matrix(value)
        if isinstance(value, dict):
            return self._mapping(value, name, depth)
        if isinstance(value, np.ndarray) and value.ndim == 2 and is_matrix(value):
            return dense_matrix(value)
        if isinstance(value, np.ndarray):
            return self._array(value, name)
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
        if len(subsets := [key for key in names if _subset(key)]) > 1 and len(names) <= FEW:
            return self._subsets(mapping, subsets, depth)
        if {"columns", "data"} <= set(names):  # As pandas writes with orient="split".
            columns = zip(*self._rows(mapping["data"]), strict=True)
            return self._columns(dict(zip(map(_label, mapping["columns"]), columns, strict=True)))
        if len(inside := [key for key in names if key.lower() in _WRAPPERS]) == 1:
            return _beside(self.read(mapping[inside[0]], name, depth + 1), mapping, inside)
        if ids := [key for key in names if names_ids(key, self.options)]:
            return self._named_columns(mapping, ids)
        return self._by_user(mapping, name, depth)

    def _by_user(self, mapping: dict[Any, Any], name: str, depth: int) -> Shape:
        """Reads a map from each user to a list, a record, their subsets or their ratings."""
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
        if len(keys) <= FEW and sum(bool(_subset(key)) for key in keys) > 1:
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
        role = value_name(cells_of(cells))
        # The same keys under every id are features, and a few names above ids are no users.
        features = (items.list.len() == cells_of(items).n_unique()).all()
        if not role or features or (len(users) < 5 and cells_of(cells).n_unique() > FEW):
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

    def _array(self, array: Array, name: str) -> Shape:
        """Reads records, narrow rows or their transpose, or else a list for each position."""
        if array.dtype.names:
            return self._columns({key: array[key] for key in array.dtype.names})
        if array.ndim == 2 and 2 <= array.shape[1] <= WIDEST_ROW:
            return self._unnamed([*array.T])
        if array.ndim == 2 and 2 <= len(array) <= WIDEST_ROW and array.shape[1] > FEW:
            return self._unnamed([*array])
        return self._lists(None, array, name)

    def _sequence(self, sequence: Any, name: str, depth: int) -> Shape:
        """Reads records, rows or columns, or else a list for each position."""
        cells, types = values.plain_values(sequence)
        if types == {dict}:
            return self._columns(values.record_columns(cells, self.allowance))
        if len(cells) == 1 and types & {SparseMatrix, NamedColumns}:
            return self.read(cells[0], name, depth + 1)
        if types & {dict, SparseMatrix, NamedColumns}:
            raise ShapeError("several values, with no names that say which is which")
        are_lists = types <= SEQUENCES and NOTHING not in map(type, cells)
        widths = set(map(len, cells)) if types and are_lists else set()
        width = widths.pop() if len(widths) == 1 else 0
        if width and 2 <= len(cells) <= WIDEST_ROW:
            # They are columns if long, or if only some hold lists, as histories beside targets do.
            is_mixed = len({_is_list(own[0]) for own in cells}) > 1
            if width > FEW or is_mixed:
                return self._unnamed(cells)
        if 2 <= width <= WIDEST_ROW and not all(map(_is_list, cells[0])):
            self.allowance.spend(len(cells) * width // 2)
            if np.ndarray in types:
                cells = [row.tolist() if type(row) is np.ndarray else row for row in cells]
            return self._unnamed([[*map(itemgetter(n), cells)] for n in range(width)])
        return self._lists(None, cells, name)

    def _unnamed(self, columns: Sequence[Any]) -> Shape:
        return unnamed_columns([*map(self._series, columns)])

    def _lists(self, users: pl.Series | None, cells: Any, name: str) -> Shape:
        return user_lists(users, self._series(cells), name, _subset(name))


def _subset(name: str) -> str | None:
    from splitaudit.reading.layouts.folders import subset_of  # It imports the formats.

    return subset_of(Path(name[:200].replace("/", " ").replace("\0", " ")))


def _label(key: Any) -> str:
    """A key as a column's name. Only a scalar is safe to print."""
    return str(key)[:1000] if isinstance(key, str | int | float) else type(key).__name__


def _is_list(value: Any) -> bool:
    return type(values.plain(value)) in SEQUENCES


def _beside(shape: Shape, mapping: dict[Any, Any], read: Sequence[str]) -> Shape:
    """The shape, with a note of the keys of its container that were not `read`."""
    others = [_label(key)[:40] for key in mapping if key not in read][:FEW]
    notes = [f"The file's other keys were not read: {', '.join(others)}."] * bool(others)
    return replace(shape, notes=(*shape.notes, *notes))
