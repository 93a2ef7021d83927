"""The mix of event types, segments, hours and weekdays: in the test, train and production."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.audit.copies import rounding_of_targets
from splitaudit.audit.measuring import variation
from splitaudit.audit.measuring.histograms import DAY
from splitaudit.audit.measuring.holdout import Holdout, Targets
from splitaudit.audit.measuring.traffic import BUSY, wall_clock, weekday
from splitaudit.audit.measuring.variation import (
    FEWEST_PERIODS,
    Key,
    PeriodCounts,
    count_values,
    shares_of,
)
from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, is_among
from splitaudit.data.shards import declaring
from splitaudit.data.sharing import once
from splitaudit.reading.production import ProductionSample
from splitaudit.results import Segment, Segmentation

HOUR, WEEKDAY = "hour of day", "weekday"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
CYCLES = {HOUR: DAY, WEEKDAY: 7 * DAY}
_NAMES = {HOUR: [f"{hour:02}:00" for hour in range(24)], WEEKDAY: [*WEEKDAYS]}
_MOST_PERIODS = 200
_MOST_SHOWN = 24
_WEEKDAY_FACTOR, _LAST_TARGET_FACTOR = 5, 20  # Ratios of odds that count as large.


class Breakdown(NamedTuple):
    """The events with each of a column's `values`. Production may lack the column.

    `key` reads the column, and is None for hours and weekdays.
    """

    key: Key | None
    values: list[str]
    train: Array
    test: Array
    production: Array | None


class MixDifference(NamedTuple):
    """The test's `shares` of some values, the `usual` ones, and where the two differ.

    The `large` differences are `unusual` unless the log's periods or chance explain them.
    """

    values: list[str]
    shares: Array
    usual: Array
    large: Mask
    unusual: Mask

    @property
    def size(self) -> float:
        return float(variation.misplaced(self.shares, self.usual, self.unusual))


class TrafficMix:
    """What kinds of traffic a test holds, against train and a sample of `production`.

    Where only `target_events` can be targets, only such events are counted anywhere. `broken` has,
    by column, the check that found the test's own days unusual.
    """

    def __init__(
        self,
        holdout: Holdout,
        target_events: Sequence[str | int | float] | None = None,
        production: ProductionSample | None = None,
        broken: Mapping[str, str] = {},
    ) -> None:
        self.holdout, self.production, self.broken = holdout, production, broken
        self._types, self._clock, self._test = target_events, holdout.clock, holdout.target.log
        self._differences: dict[tuple[str, bool], MixDifference] = {}
        self._counted: dict[tuple[Log, tuple[Key, ...]], dict[Key, PeriodCounts]] = {}

    @lazy
    def breakdowns(self) -> dict[str, Breakdown]:
        """By column: the event types, segments and their pairs, and if known, hour and weekday."""
        prepared, dating = self.holdout.prepared, self.holdout.dataset.dating
        columns = variation.categories(self._test)
        found = {name: self._by_value(name, key) for name, key in columns.items()}
        has_many_undated = dating and dating.undated.mean() > 0.05
        if self._clock.dated and not prepared.time_fault and not has_many_undated:
            cycles = [WEEKDAY] if prepared.dates_only else [HOUR, WEEKDAY]
            found |= {name: self._by_time(name) for name in cycles if name not in found}
        return found

    @property
    def one_target_each(self) -> bool:
        """Whether a rule such as `last` seems to have picked one target for each user."""
        return self.holdout.target.events == self.holdout.target.users and (
            self.holdout.dataset.schema.has_users
        )

    def too_short(self, name: str, *, of_production: bool) -> tuple[str, float] | None:
        """The side that is too short to hold all hours or weekdays, if any, and its seconds."""
        sides = {"the test": self._ticks(self._test)}
        if of_production:
            sides["the production sample"] = self._live_ticks or 0
        else:
            sides["train"] = self._ticks(self._train)
        for side, ticks in sides.items():
            seconds = ticks / self._clock.per_second + DAY * self.holdout.prepared.dates_only
            if not self.breakdowns[name].key and seconds < 0.9 * CYCLES[name]:
                return side, seconds
        return None

    def difference(self, name: str, *, of_production: bool) -> MixDifference:
        """How the test differs in a column from train, or from production."""
        key = name, of_production
        return once(self._differences, key, lambda: self._compare(*key))

    def records(self) -> list[Segmentation]:
        """Each column's largest values and those that were found unusual, for the page."""
        measured: dict[str, Breakdown] = vars(self).get("breakdowns", {})  # Unless checks are off.
        odd = {name for (name, _), difference in self._differences.items() if difference.size}
        return [
            self._record(name, own)
            for name, own in measured.items()
            if name in odd or not isinstance(own.key, tuple)
        ]

    def _compare(self, name: str, of_production: bool) -> MixDifference:
        """Finds the large differences, and then which of them are rare among train's periods."""
        own, live = self.breakdowns[name], self.production
        other = own.production if of_production else own.train
        assert other is not None
        shares, usual = shares_of(own.test), shares_of(other)
        factor = variation.FACTOR if own.key or name == HOUR else _WEEKDAY_FACTOR
        if not own.key and self.one_target_each:  # Last targets crowd at the end of any test.
            factor = _LAST_TARGET_FACTOR
        large = variation.is_large(shares, usual, factor)
        # A user's events share a segment and an hour, so a user is one case. Not so for types.
        cases = min(self.holdout.target.users, self.holdout.train.users)
        cases = min(cases, live.users) if live and of_production else cases
        errors = variation.standard_errors(shares, usual, cases)
        possible = large & ((np.abs(errors) > variation.DEVIATIONS) | (own.key is Role.EVENT))
        if not possible.any():  # This spares most audits the pass over train's periods.
            return MixDifference(own.values, shares, usual, large, possible)
        ticks = min(self._ticks(self._test), (of_production and self._live_ticks) or np.inf)
        periods = self._periods(name, int(ticks))
        if own.key is Role.EVENT and len(periods) >= FEWEST_PERIODS:
            cases = min(own.test.sum(), other.sum())
        sizes = cases * (periods.sum(axis=1, keepdims=True) / own.test.sum()).clip(max=1)
        history = variation.standard_errors(shares_of(periods), shares_of(own.train), sizes)
        if of_production:  # Either side may be the odd period.
            history = np.concatenate([history, -history])
        rare = variation.is_rare(variation.standard_errors(shares, usual, cases), history)
        return MixDifference(own.values, shares, usual, large, large & rare)

    def _periods(self, name: str, ticks: int) -> Array:
        """Train's events by value, in its latest periods of this length, or shorter ones."""
        own, train, log = self.breakdowns[name], self._train, self.holdout.prepared
        if log.time_fault or not train.span:
            return np.zeros((0, len(own.values)))
        whole, end = self._ticks(train), min(train.span.last, log.traffic.bulk.last)
        ticks = min(max(ticks, train.dataset.grain, log.precision), whole // FEWEST_PERIODS + 1)
        for seconds in (7 * DAY, DAY) if self._clock.dated else ():
            # Whole weeks or days, so that periods do not differ by the hours that they hold.
            if ticks > 0.9 * (cycle := self._clock.ticks(seconds)) or seconds == CYCLES.get(name):
                ticks = max(ticks // cycle, 1) * cycle
                break
        count = min(round(whole / ticks), _MOST_PERIODS)

        def period_of(time: Array) -> Array:
            """Counted back from the end, with all other times in one more period."""
            return np.where(time <= end, np.minimum((end - time) // ticks, count), count)

        if own.key:
            counted = count_values(train, [own.key], lambda e: (e, period_of(e.time)))
            table = counted[own.key].table(own.values, count + 1)
        else:
            table, grains = np.zeros((count + 1, len(own.values))), train.time_counts.grains
            at = period_of(grains.values * train.dataset.grain), self._bins(name, train)
            np.add.at(table, at, grains.counts)
        return np.asarray(table[:count][table[:count].sum(axis=1) >= BUSY])

    @lazy
    def _train(self) -> Log:
        train, types = self.holdout.train.log, self._types
        if not types:
            return train
        return train.keep(lambda e: e.where(is_among(e.column(Role.EVENT), types).to_numpy()))

    @lazy
    def _live(self) -> pl.DataFrame:
        """The production sample, without the event types that the config leaves out."""
        if not self.production:
            return pl.DataFrame()
        rows, log = self.production.rows, self.holdout.prepared
        types = self._types or (log.provenance.picks_event_types and [*log.event_types])
        column = log.dataset.schema.roles.get(Role.EVENT, "")
        return rows.filter(is_among(rows[column], types)) if types and column in rows else rows

    @lazy
    def _live_ticks(self) -> int | None:
        times = self._live.get_column(ProductionSample.TIME, default=pl.Series()).drop_nulls()
        return self._clock.ticks(float(np.ptp(times.to_numpy()))) + 1 if len(times) else None

    def _ticks(self, log: Log) -> int:
        """How long a subset lasts, implausible times aside."""
        bulk, span = self.holdout.prepared.traffic.bulk, log.span
        return max(min(span.last, bulk.last) - max(span.first, bulk.first), 0) + 1 if span else 0

    def _counts(self, log: Log, key: Key) -> PeriodCounts:
        keys = variation.counted_with(log, key)
        return once(self._counted, (log, keys), lambda: count_values(log, keys))[key]

    def _by_value(self, name: str, key: Key) -> Breakdown:
        known = self.holdout.train.event_types if key is Role.EVENT and not self._types else {}
        if known and sum(known.values()) == self.holdout.train.events:  # That spares a pass.
            counts = pl.DataFrame({"value": [*known], "period": 0, "events": [*known.values()]})
            train = PeriodCounts.of([counts])
        else:
            train = self._counts(self._train, key)
        counted = [train, self._counts(self._test, key)]
        live_key = name if key is Role.EVENT else key
        if all(column in self._live for column in variation.columns_of(live_key)):
            rows, users = (
                self._live[variation.columns_of(live_key)],
                self._live[ProductionSample.USER],
            )
            parts = (
                [variation.count_rows(rows, [live_key])[live_key]],
                [variation.count_users(variation.cells_of(rows, live_key), users)],
            )
            counted.append(PeriodCounts.of(*parts))
        values = variation.common_values(*counted, private=key is not Role.EVENT)
        in_train, in_test, *live = (one.table(values)[0] for one in counted)
        return Breakdown(key, values, in_train, in_test, live[0] if live else None)

    def _by_time(self, name: str) -> Breakdown:
        size = len(_NAMES[name])
        train, test = (
            np.bincount(self._bins(name, log), log.time_counts.grains.counts, size).astype(np.int64)
            for log in (self._train, self._test)
        )
        live = None
        if self._live_ticks:
            ticks = self._live[ProductionSample.TIME].drop_nulls() * self._clock.per_second
            wall = wall_clock(ticks.to_numpy(), self._clock)
            if name == WEEKDAY or np.ptp(wall % DAY):  # Dates alone have no hours.
                live = np.bincount(_bin_of(name, wall), minlength=size)
        return Breakdown(None, _NAMES[name], train, test, live)

    def _bins(self, name: str, log: Log) -> Array:
        """The hour or the weekday of each grain of time in which the subset has events."""
        starts = log.time_counts.grains.values * log.dataset.grain
        return _bin_of(name, wall_clock(starts, self._clock))

    def _record(self, name: str, own: Breakdown) -> Segmentation:
        unlike = [self._differences.get((name, live)) for live in (False, True)]
        unusual = np.any([np.zeros(len(own.values)), *(d.unusual for d in unlike if d)], axis=0)
        sides = [side for side in (own.train, own.test, own.production) if side is not None]
        weight = np.nan_to_num(shares_of(np.array(sides))).max(axis=0)
        shown = np.arange(len(own.values))
        if own.key:
            shown = np.lexsort((-weight, ~unusual))[:_MOST_SHOWN]
            shown = np.array(sorted(shown[weight[shown] > 0], key=lambda at: -weight[at]), int)
        faults = self._faults[name] if isinstance(own.key, str) else {}
        segments = [
            Segment(
                value=own.values[at],
                train=own.train[at],
                test=own.test[at],
                production=None if own.production is None else own.production[at],
                targets={fault: counts[at] for fault, counts in faults.items()},
            )
            for at in shown.tolist()
        ]
        return Segmentation(
            column=name,
            cyclic=not own.key,
            train=own.train.sum(),
            test=own.test.sum(),
            production=None if own.production is None else own.production.sum(),
            segments=segments,
        )

    @lazy
    def _faults(self) -> dict[str, dict[str, Array]]:
        """By column, check and value, the targets that are cold or leak."""
        keys = {name: own.key for name, own in self.breakdowns.items() if isinstance(own.key, str)}
        holdout = self.holdout
        schema, span = holdout.dataset.schema, holdout.train.log.span
        is_cold = holdout.train.log.item_counts == 0
        flags: dict[str, Callable[[Targets], Mask]] = {}
        if schema.has_items:
            flags["cold-items"] = lambda targets: is_cold.take(targets.item)
        if schema.has_users:
            flags["cold-users"] = lambda targets: ~targets.user_in_train
        if span and not holdout.prepared.time_fault:
            flags["future-training"] = partial(_until, span.last - rounding_of_targets(holdout))
        if schema.has_users and schema.has_items:
            flags["target-in-train"] = lambda targets: targets.in_train

        def count(targets: Targets) -> dict[Key, list[pl.DataFrame]]:
            """Each combination of flags is counted as if it were a period."""
            bits = (
                flag(targets).astype(np.int64) << bit for bit, flag in enumerate(flags.values())
            )
            combined = sum(bits, np.zeros(len(targets), np.int64))
            events = targets.events()
            rows = pl.DataFrame({key: events.column(key) for key in keys.values()})
            counted = variation.count_rows(rows, [*keys.values()], combined)
            return {key: [own] for key, own in counted.items()}

        with declaring(keys.values()):
            counts = holdout.summarise(count)
        found, combinations = {}, np.arange(1 << len(flags))
        for name, key in keys.items():
            values = self.breakdowns[name].values
            table = PeriodCounts.of(counts[key]).table(values, len(combinations))
            found[name] = {id: (combinations >> bit & 1) @ table for bit, id in enumerate(flags)}
        return found


def _until(time: int, targets: Targets) -> Mask:
    return targets.time <= time


def _bin_of(name: str, wall: Array) -> Array:
    """The hour or the weekday of each wall-clock second."""
    return wall // 3600 % 24 if name == HOUR else weekday(wall)
