"""Counts of a column's values by period, and whether a period is beyond the log's own variation.

A value's share is unusual only if the difference is both large and rare. Large is a factor in its
odds, so that a huge log raises nothing for a trifle. Rare is four standard deviations of the
log's own periods, and never fewer than those of sampling, so that a small log raises no noise.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, changes
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.schema import Role
from splitaudit.data.shards import declaring

DEVIATIONS = 4
FACTOR = 2
FEWEST_PERIODS = 4
MISSING, RARE = "(missing)", "(rare values)"
FEWEST_USERS = 5  # A value that fewer users have may identify them.
_MOST_VALUES = 1000
_SAMPLED_EVENTS = 50_000
_MOST_PAIRED = 4
_FEW_ROWS = 5_000  # It is quicker to sum so few once, with those of all other shards.
_USER = ":user"

Key = str | tuple[str, ...]
"""The column of event types or of a segment, or the columns of a pair of segments."""
Periods = Callable[[Events], tuple[Events, Array]]
"""Chooses the events to count, and gives the number of each one's period."""


class PeriodCounts(NamedTuple):
    """`counts` has a row for each `value` and `period` with its `events`.

    `users` has, for each value, a lower bound on the users who have it.
    """

    counts: pl.DataFrame
    users: dict[str, int]

    @staticmethod
    def of(counts: Sequence[pl.DataFrame], users: Sequence[pl.DataFrame] = ()) -> "PeriodCounts":
        """From the parts that `count_rows` and `count_users` give."""
        each = _as_text(pl.concat(users)).group_by("value").sum().iter_rows() if users else ()
        return PeriodCounts(_as_text(_summed(pl.concat(counts))), dict(each))

    def table(self, values: Sequence[str], periods: int = 1) -> Array:
        """The events by period and value. The last value stands for all that are not listed."""
        table = np.zeros((periods, len(values)), np.int64)
        places = dict(zip(values, range(len(values)), strict=True))
        value, period, events = self.counts.select("value", "period", "events")
        at = value.replace_strict(places, default=len(values) - 1, return_dtype=pl.Int64)
        np.add.at(table, (period.to_numpy(), at.to_numpy()), events.to_numpy())
        return table


def categories(log: Log) -> dict[str, Key]:
    """The event types, the segments and then the first segments' pairs: their keys by name."""
    schema = log.dataset.schema
    types = {schema.roles[Role.EVENT]: Role.EVENT} if Role.EVENT in schema.roles else {}
    segments = [name for name in schema.segments if name not in types]
    pairs = {" & ".join(pair): pair for pair in combinations(segments[:_MOST_PAIRED], 2)}
    return {**types, **dict(zip(segments, segments, strict=True)), **pairs}


def columns_of(key: Key) -> tuple[str, ...]:
    return key if isinstance(key, tuple) else (key,)


def cells_of(rows: pl.DataFrame, key: Key) -> pl.Series:
    """A key's column, or for a pair a struct of both."""
    return rows[[*key]].to_struct() if isinstance(key, tuple) else rows[key]


def counted_with(log: Log, key: Key) -> tuple[Key, ...]:
    """The keys to count in the same pass as `key`: all segments, or the event type alone.

    Event types change from event to event, and would break the runs that `count_rows` groups.
    """
    return tuple(k for k in categories(log).values() if (k is Role.EVENT) == (key is Role.EVENT))


def count_values(
    log: Log, keys: Sequence[Key], periods: Periods | None = None, size: int = 0
) -> dict[Key, PeriodCounts]:
    """Counts the values of each key in one pass: in the `periods`, or else all as period 0.

    `size` is the number of events in the periods, if they hold only some.
    """
    sessionized = log.dataset.schema.sessionized
    step = (size or log.size.events) // _SAMPLED_EVENTS + 1 | 1  # Odd, since rows may alternate.
    names = [*dict.fromkeys(name for key in keys for name in columns_of(key))]

    def count(events: Events) -> tuple[dict[Key, list[pl.DataFrame]], list[pl.DataFrame]]:
        events, period = periods(events) if periods else (events, None)
        rows = pl.DataFrame({name: events.column(name) for name in names})
        # Counting distinct users is slow, and a sample of the rows shows that a value is common.
        at = np.flatnonzero(events.row // step * step == events.row)
        sample = events.take(at)
        if sessionized:
            users = sample.column(Role.REAL_USER).cast(pl.String)
        else:
            users = pl.Series(events.shard["user_key"].take(sample.user))
        counts = {key: [own] for key, own in count_rows(rows, keys, period).items()}
        return counts, [rows[at].hstack([users.alias(_USER)])]

    with declaring(names):
        counts, samples = log.summarise(count)
    sample = pl.concat(samples)
    return {
        key: PeriodCounts.of(counts[key], [count_users(cells_of(sample, key), sample[_USER])])
        for key in keys
    }


def count_rows(
    rows: pl.DataFrame, keys: Sequence[Key], period: Array | None = None
) -> dict[Key, pl.DataFrame]:
    """For each key, the `events` of each `value` and `period`, perhaps in several rows."""
    period = np.zeros(len(rows), np.int8) if period is None else period
    # A user's events mostly share their values, and runs of them are quicker to group than rows.
    codes = (c.to_physical() if c.dtype == pl.Categorical else c.hash() for c in rows)
    filled = (c.fill_null(2**32 - 1) if c.has_nulls() else c for c in codes)
    starts = np.flatnonzero(changes(*(c.to_numpy() for c in filled), period))
    lengths = np.diff(starts, append=len(rows))
    # All keys are counted together first, and each then from that far smaller table.
    cells = [cells.gather(starts).alias(str(at)) for at, cells in enumerate(rows)]
    runs = pl.DataFrame(cells).with_columns(period=period.take(starts), events=lengths)
    joint = runs.group_by(pl.exclude("events")).sum()
    values = pl.DataFrame({name: joint[str(at)] for at, name in enumerate(rows.columns)})
    each = {k: joint["period", "events"].with_columns(value=cells_of(values, k)) for k in keys}
    return {key: _summed(own) if len(own) > _FEW_ROWS else own for key, own in each.items()}


def _summed(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("value", "period").sum()


def count_users(cells: pl.Series, users: pl.Series) -> pl.DataFrame:
    """The distinct `users` of each `value`."""
    return pl.DataFrame({"value": cells, "users": users}).group_by("value").n_unique()


def _as_text(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.with_columns(value=_text(counts["value"]))


def _text(cells: pl.Series) -> pl.Series:
    """The cells as text that is the same in any format: 1.0 is 1, and True is true."""
    if cells.dtype == pl.Struct:
        first, second = map(_text, cells.struct.unnest())
        return first + " & " + second
    if isinstance(cells.dtype, pl.List | pl.Array):
        cells = cells.cast(pl.List(pl.String)).list.join(", ")
    text = cells.cast(pl.String)
    if text.str.contains(".0", literal=True).any():
        text = text.str.replace(r"^(-?\d+)\.0+$", "$1")
    flags = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
    return text.replace(flags).fill_null(MISSING)


def common_values(*counted: PeriodCounts, private: bool = True) -> list[str]:
    """The values to judge and name, the most widely used first, and then `RARE` for the others."""
    users: dict[str, int] = {}
    for one in counted:
        users |= {value: max(count, users.get(value, 0)) for value, count in one.users.items()}
    if private:
        common = {value for value, count in users.items() if count >= FEWEST_USERS}
    else:
        common = {value for one in counted for value in one.counts["value"].unique()}
    ranked = sorted(common - {RARE}, key=lambda value: (-users.get(value, 0), value))
    return [*ranked[:_MOST_VALUES], RARE]


def shares_of(counts: Array) -> Array:
    """Counts as shares of their sum along the last axis; NaN where that is 0."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray(counts / np.where(totals > 0, totals, np.nan))


def is_large(shares: Array, usual: Array, factor: float = FACTOR) -> Mask:
    """Marks the shares whose odds are over `factor` times higher or lower than the usual."""
    own, other = shares * (1 - usual), usual * (1 - shares)
    return np.asarray((own > factor * other) | (other > factor * own))


def standard_errors(shares: Array, usual: Array, cases: Array | float) -> Array:
    """Differences between shares, in standard errors of a sample of so many cases (Cohen's h)."""
    return np.asarray(2 * (np.arcsin(shares**0.5) - np.arcsin(usual**0.5)) * np.sqrt(cases))


def ordinary_range(history: Array) -> tuple[Array, Array]:
    """The lowest and the highest difference that is not rare, in standard errors.

    `history` has a row of such differences for each earlier period. The spread comes from its
    quantiles, so a fault in a fifth of the periods does not widen it. Each side has its own spread,
    since growth and decay are one-sided.
    """
    quantiles = np.zeros((3, *history.shape[1:]))
    if len(history) >= FEWEST_PERIODS:
        quantiles = np.quantile(history, [0.2, 0.5, 0.8], axis=0)
    low, middle, high = quantiles
    # The 80th percentile of a normal distribution is 0.84 standard deviations above its median.
    spreads = np.array([middle - low, high - middle]) / 0.84
    # Among many values, some look steady by chance, and some day is far out by chance.
    least = max(float(np.median(spreads)), 1) if len(middle) > FEWEST_PERIODS else 1
    below, above = np.sqrt(DEVIATIONS**2 + 2 * np.log(len(middle))) * np.maximum(spreads, least)
    return np.minimum(middle, 0) - below, np.maximum(middle, 0) + above


def is_rare(differences: Array, history: Array) -> Mask:
    """Marks the differences outside the `ordinary_range` of the history."""
    low, high = ordinary_range(history)
    return np.asarray((differences < low) | (differences > high))


def misplaced(shares: Array, usual: Array, unusual: Mask) -> Array:
    """The unusual values' total excess or total shortfall in share, whichever is larger."""
    excess = np.where(unusual, shares - usual, 0)
    return np.asarray(np.maximum(excess.clip(0).sum(axis=-1), (-excess).clip(0).sum(axis=-1)))
