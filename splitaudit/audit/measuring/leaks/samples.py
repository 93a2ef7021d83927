"""Seeded samples of a log's rows, bounded in size, and their features as arrays of numbers."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from splitaudit.data.arrays import Array, Mask, changes, lazy, stable_order
from splitaudit.data.draws import random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import Role
from splitaudit.data.shards import declaring
from splitaudit.structs import struct

FEWEST_ROWS, MOST_ROWS = 100_000, 400_000
_POSITIVES = 2_000  # A sample grows from the fewest rows to the most, to hold this many.
_MOST_LEVELS = 50
_WORDS = r"[^\s,;|^\[\](){}'\"]+"

Choice = Callable[[Events], Events]


class Samples(NamedTuple):
    """Three samples: whole users, whole items, and the log's start. A small log is all three."""

    users: "Sample"
    items: "Sample"
    start: "Sample"


class _Rows(NamedTuple):
    """Tables that merge by concatenation, which `Sample` then puts in order."""

    parts: list[pl.DataFrame]


class Sample:
    """Some of a log's rows, in order of time and then of position in the files."""

    def __init__(self, log: Log, choice: Choice) -> None:
        self.log, self.clock, self._choice = log, log.clock, choice
        has_requests = Role.REQUEST in log.dataset.schema.roles
        self.tells_requests = has_requests or log.clock.ordered

        def columns(events: Events) -> list[pl.Series]:
            user = events.shard["user_key"].take(events.user).view(np.int64)
            own = {"user": user, "item": events.item, "label": events.is_positive}
            request = [events.column(Role.REQUEST)] if has_requests else []
            return [*(pl.Series(name, values) for name, values in own.items()), *request]

        rows = self._fetch(columns)
        self.label: Mask = rows["label"].to_numpy()
        self.time, self.row, self.item = (rows[n].to_numpy() for n in ("time", "row", "item"))
        self.user = codes(rows["user"])
        # Without their ids, the rows that a user has at one time are taken for a request.
        request = codes(rows[Role.REQUEST]) if has_requests else codes(rows["time"])
        self.request = crossed(self.user, request)

    def __len__(self) -> int:
        return len(self.label)

    def _fetch(self, columns: Callable[[Events], list[pl.Series]]) -> pl.DataFrame:
        choice = self._choice

        def rows(events: Events) -> _Rows:
            events = choice(events)
            order = {"time": events.time, "row": events.row.astype(np.int64)}
            return _Rows([pl.DataFrame(order).hstack(columns(events))])

        parts = self.log.summarise(rows).parts
        return pl.concat(parts, how="vertical_relaxed").sort("time", "row")

    def columns(self, names: Sequence[str]) -> dict[str, pl.Series]:
        """The sampled rows' values in these features or roles, by name."""
        with declaring([name for name in names if not isinstance(name, Role)]):
            rows = self._fetch(lambda e: [e.column(c).alias(str(n)) for n, c in enumerate(names)])
        rows = rows.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
        return {name: rows[str(n)] for n, name in enumerate(names)}

    def is_in(self, subset: Log) -> Mask:
        """Which rows a subset of the log has."""
        rows = self.row

        def found(events: Events) -> _Rows:
            return _Rows([pl.DataFrame({"row": events.row[np.isin(events.row, rows)]})])

        return np.isin(rows, pl.concat(subset.summarise(found).parts)["row"].to_numpy())

    @lazy
    def rate(self) -> float:
        return float(self.label.mean()) if len(self) else 0

    @lazy
    def moments(self) -> tuple[Array, Array]:
        """The distinct times, and each row's index into them."""
        new = changes(self.time)
        return self.time[new], np.cumsum(new) - 1

    @lazy
    def item_ids(self) -> pl.Series:
        return self.log.dataset.catalogue.ids.gather(self.item)


def draw_samples(log: Log) -> Samples:
    """Whole users, whole items, and all rows from the log's start. Their seed is fixed."""
    events = log.size.events
    rows = int(np.clip(_POSITIVES * events / (log.positives or 1), FEWEST_ROWS, MOST_ROWS))
    if events <= 2.5 * rows:
        whole = Sample(log, lambda events: events)
        return Samples(whole, whole, whole)
    threshold, items = int(rows / events * 2**63), _choose_items(log, rows)
    users = Sample(log, lambda e: e.of_users(random_user_keys(e, 0, "leaks") < threshold))
    last = _end_of_start(log, rows)
    return Samples(
        users,
        Sample(log, lambda e: e.where(items.take(e.item))),
        Sample(log, lambda e: e.where(e.row < rows) if last is None else e.between(None, last)),
    )


def _choose_items(log: Log, rows: int) -> Mask:
    """Marks random items that have up to `rows` rows in all.

    Very large items are taken last. The first two may have up to four times `rows`.
    """
    counts = log.item_counts
    keys = random_keys(log.dataset.catalogue.keys, 0, "leaks")
    order = np.lexsort((keys, np.where(counts * 20 > rows, counts, 0)))
    order = order[counts.take(order) > 0]
    total = np.cumsum(counts.take(order))
    fits = (total <= rows) | ((np.arange(len(order)) < 2) & (total <= 4 * rows))
    return np.isin(np.arange(len(counts)), order[fits])


def _end_of_start(log: Log, rows: int) -> int | None:
    """The time by which about so many rows have come, unless the times are too coarse for that."""
    if not log.clock.ordered:
        return None
    grains = log.time_counts.grains
    [last] = grains.at_rank(np.array([rows]))
    is_fine = grains.below(np.array([last + 1]))[0] <= 2 * rows
    return (int(last) + 1) * log.dataset.grain - 1 if is_fine else None


def codes(cells: pl.Series) -> Array:
    """A small integer for each distinct value, in the values' order. Null is 0."""
    if cells.dtype.is_numeric():
        return cells.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    cells = cells.cast(pl.String)
    known = cells.unique().drop_nulls().sort()  # Far faster than ranking all the texts.
    return (cells.cast(pl.Enum(known)).to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()


def share_decided(group: Array, values: Array) -> float:
    """How far the group determines the value: the share of rows that agree with its last row."""
    chosen = np.empty(group.max() + 1, dtype=values.dtype)
    chosen[group] = values
    return float(np.mean(chosen.take(group) == values))


def crossed(*keys: Array) -> Array:
    """A small integer for each distinct combination of the keys."""
    order = stable_order(*keys)
    combined = np.empty(len(order), dtype=np.int64)
    combined[order] = np.cumsum(changes(*(key.take(order) for key in keys)))
    return combined


@struct
class FeatureView:
    """One way to read a feature as numbers, with NaN where it has none.

    `of` says what was read, such as "a length", and is empty for the value itself. Text has
    `levels` distinct values, numbered by their label rate if they are few. With `holds_item`, the
    numbers say whether the feature contains the row's own item.
    """

    values: Array
    of: str = ""
    levels: int = 0
    holds_item: bool = False

    @property
    def is_number(self) -> bool:
        return not self.levels

    @property
    def is_value(self) -> bool:
        return not self.of and not self.holds_item

    @property
    def is_ordered(self) -> bool:
        return self.levels <= _MOST_LEVELS


def views(cells: pl.Series, sample: Sample) -> Iterator[FeatureView]:
    """The feature's value or length, its presence, and whether it holds the row's item."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if 0 < cells.null_count() < len(cells):
        yield FeatureView(_numbers(cells.is_not_null()), "a presence")
    if isinstance(cells.dtype, pl.Array):
        cells = cells.arr.to_list()
    if isinstance(cells.dtype, pl.List):
        yield from _list_views(cells, sample)
    elif cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean:
        yield FeatureView(_numbers(cells))
        if cells.dtype.is_integer():
            yield from _holds_item(cells.cast(sample.item_ids.dtype, strict=False), sample)
    elif cells.dtype == pl.String:
        yield _text_view(cells, sample)
        if (cells.drop_nulls().head(1000).str.count_matches(_WORDS) > 1).any():
            yield from _list_views(cells.str.extract_all(_WORDS), sample)
        else:
            yield from _holds_item(cells.cast(sample.item_ids.dtype, strict=False), sample)


def _numbers(cells: pl.Series) -> Array:
    is_narrow = cells.dtype in (pl.Float32, pl.Boolean)
    cells = cells.to_physical() if cells.dtype.is_temporal() else cells
    return cells.cast(pl.Float32 if is_narrow else pl.Float64).to_numpy()


def _text_view(cells: pl.Series, sample: Sample) -> FeatureView:
    level = codes(cells)
    if (levels := int(level.max())) <= _MOST_LEVELS:  # Bins may be called low, or (0.1, 0.2].
        rates = np.bincount(level, sample.label) / np.bincount(level).clip(1)
        level = np.argsort(np.argsort(rates, kind="stable")).take(level)
    return FeatureView(np.where(cells.is_null().to_numpy(), np.nan, level), levels=levels)


def _list_views(lists: pl.Series, sample: Sample) -> Iterator[FeatureView]:
    yield FeatureView(_numbers(lists.list.len()), "a length")
    inner = lists.dtype.inner  # type: ignore[attr-defined]
    if not inner.is_nested():
        yield from _holds_item(lists.cast(pl.List(sample.item_ids.dtype), strict=False), sample)


def _holds_item(ids: pl.Series, sample: Sample) -> Iterator[FeatureView]:
    own = sample.item_ids
    holds = ids.list.contains(own) if isinstance(ids.dtype, pl.List) else ids == own
    if sample.log.dataset.schema.has_items and holds.any():
        yield FeatureView(_numbers(holds.fill_null(False)), holds_item=True)
