"""Columns that group rows beside the user and the item, and exact label counts by their values."""

import numpy as np
import polars as pl

from splitaudit.audit.measuring.leaks.counts import Counts
from splitaudit.audit.measuring.leaks.groups import Parts
from splitaudit.audit.measuring.leaks.samples import Sample, codes
from splitaudit.data.arrays import Array, changes, stable_order
from splitaudit.data.events import Events
from splitaudit.data.hashing import splitmix64
from splitaudit.data.log import Log
from splitaudit.data.schema import Role
from splitaudit.data.shards import declaring

MOST_CATEGORIES = 24
_MOST_VALUES = 1_000
_COLUMNS_AT_ONCE = 100
_CATEGORY_TYPES = (pl.String, pl.Categorical, pl.Enum, pl.Boolean)


def categories(sample: Sample) -> list[str]:
    """The first `MOST_CATEGORIES` columns of text, flags or integers whose values repeat.

    Running counts are left out, and so are columns that are just another id of the user or item.
    """
    schema, found = sample.log.dataset.schema, []
    declared = (*schema.segments, *schema.features)
    types = {name: schema.columns[schema.declared[name]] for name in declared}
    names = [
        name for name, own in types.items() if own and (own.is_integer() or own in _CATEGORY_TYPES)
    ]
    names = [*({Role.POSITION} & schema.roles.keys()), *names]
    steps = [_successive_rows(key) for key in (sample.user, sample.item)]
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        for name, cells in sample.columns(names[start : start + _COLUMNS_AT_ONCE]).items():
            levels = cells.n_unique()
            if 1 < levels <= len(cells) // 5:
                values = codes(cells)
                moves = [values.take(now) - values.take(before) for before, now in steps]
                is_id = any(not own.any() and levels == len(cells) - len(own) for own in moves)
                counts_up = any((own > 0).sum() > 20 * (own < 0).sum() for own in moves)
                found += [name] * (not is_id and not counts_up)
            if len(found) == MOST_CATEGORIES:
                return found
    return found


def _successive_rows(key: Array) -> tuple[Array, Array]:
    """The pairs of successive rows with the same key: the earlier rows, and the later ones."""
    order = stable_order(key)
    places = np.flatnonzero(~changes(key.take(order)))
    return order.take(places - 1), order.take(places)


class ValueTotals:
    """Exact label counts in the whole log, for up to 1,000 of a column's values in a sample."""

    def __init__(self, name: str, cells: pl.Series, parts: Parts) -> None:
        self._name, self._noise = name, parts.noise(cells.hash().to_numpy())
        firsts = cells.to_frame("value").with_row_index().drop_nulls()
        firsts = firsts.group_by("value").agg(first=pl.min("index"), last=pl.max("index"))
        firsts = firsts.sort("first")
        order = np.argsort(splitmix64(np.arange(len(firsts))))[:_MOST_VALUES]
        self._values = firsts["value"].gather(order)
        self._first, self._last = (firsts[n].to_numpy().take(order) for n in ("first", "last"))
        self._totals: dict[Log, Array] = {}

    def determines(self, values: Array) -> bool:
        """Whether a feature varies between the column's values, and hardly ever within one."""
        first, last = values.take(self._first), values.take(self._last)
        differing = np.count_nonzero((first < last) | (first > last))
        return bool(20 * differing <= len(first) and len(np.unique(first)) > 1)

    def counts(self, log: Log, without: Log | None = None) -> Counts:
        """The counts in a log or a subset, `without` those in another subset."""
        totals = self._count(log) - (self._count(without) if without else 0)
        first, last = self._first, self._last
        none = np.zeros(len(first), dtype=np.int64)
        positives, rows = totals.T
        counts = Counts(first, last, last, positives, rows, none, none, self._noise)
        return counts.where(counts.rows > 0)

    def _count(self, log: Log) -> Array:
        """A row for each value, with its number of positives and its number of rows."""
        name, values = self._name, self._values

        def count(events: Events) -> Array:
            cells = events.column(name).cast(values.dtype)
            rows = pl.DataFrame({"value": cells, "positive": events.is_positive}).lazy()
            rows = rows.filter(pl.col("value").is_in(values.implode()))
            totals = rows.group_by("value").agg(pl.sum("positive"), pl.len())
            ordered = values.to_frame().lazy().join(totals, "value", "left", maintain_order="left")
            return ordered.drop("value").fill_null(0).collect().to_numpy().astype(np.int64)

        if log not in self._totals:
            with declaring([] if isinstance(name, Role) else [name]):
                self._totals[log] = log.summarise(count)
        return self._totals[log]
