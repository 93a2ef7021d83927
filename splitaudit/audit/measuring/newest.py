"""A log's newest days, each held against the same weekday in the weeks before it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from splitaudit.audit.measuring import variation
from splitaudit.audit.measuring.histograms import DAY
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.traffic import BUSY, NEIGHBOURS, median, wall_clock
from splitaudit.audit.measuring.variation import Key, PeriodCounts, shares_of
from splitaudit.data.arrays import Array, Mask, changes, compress, lazy, stable_order
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.schema import Role
from splitaudit.data.sharing import once
from splitaudit.results import Subset

MOMENTS = 10  # Seconds.
FEWEST_DAYS = 7
_MOST_DAYS = 70  # A week to judge, five to learn the variation from, and four before those.
_NEW_ID_FACTOR = 5  # A campaign may double the odds of a new user.
_KUIPER_ERROR = 0.3  # The standard deviation of Kuiper's distance, times the root of the cases.
_FAR_HOURS = 0.3
_TARGETS: tuple[Subset, ...] = ("validation_target", "test_target")
_LABEL_FACTOR = 5  # Late labels, and a new model, may well halve or double a day's rate.
_RISE_FACTOR = 4  # Sales and campaigns are no faults, and they may triple a day.


class Daily(NamedTuple):
    """By day and value: what was `observed`, what is `usual`, and where it is `unusual`.

    `size` says how far each day is off, from 0 to 1. It is NaN for a day that cannot be judged.
    """

    observed: Array
    usual: Array
    unusual: Mask
    size: Array


class _IdCounts(NamedTuple):
    """By day and part of day: the users, and the events that are of each further kind."""

    users: Array
    new_users: Array
    new_items: Array
    resent: Array


@dataclass(frozen=True)
class NewestData:
    """The end of a raw `log`, at the epoch second `now`.

    `until` is the last tick to look at, where the config ends the log early. `fresh_within` is the
    age in seconds that its newest event may have.
    """

    log: Profile
    now: float
    until: int | None = None
    fresh_within: float | None = None

    @lazy
    def days(self) -> "NewestDays":
        return NewestDays(self.log, self.until)

    @lazy
    def supplied_cuts(self) -> list[int] | None:
        """Where the log is only a split's files, the tick at which each later subset begins.

        None if the files do not add up to a log: inputs and folds repeat events, and a subset with
        one event for each user after a cut has dropped the others.
        """
        dataset = self.log.dataset
        subsets = {file.subset for file in dataset.files}
        if subsets & {None, "raw"}:
            return []
        if len({file.fold for file in dataset.files}) > 1 or not subsets <= {"train", *_TARGETS}:
            return None

        def events_of(subset: Subset) -> Log:
            rows = dataset.supplied_rows(dataset.files[0].fold, subset)
            return self.log.log.keep(lambda e: e.where((e.row >= rows.start) & (e.row < rows.stop)))

        if "train" not in subsets or not (train := events_of("train")).span:
            return None
        [end] = train.times_at([train.size.events * 99 // 100])
        held_out = (events_of(subset) for subset in _TARGETS if subset in subsets)
        later = [
            (own.span.first, own.size) for own in held_out if own.span and own.span.first >= end
        ]
        is_picked = dataset.schema.has_users and any(size.events == size.users for _, size in later)
        return None if is_picked else [first for first, _ in later]

    @property
    def newest_time(self) -> int | None:
        """The last tick with traffic, without a few stragglers; None if all lies in the future."""
        log = self.log.log
        past = log.events_until(log.clock.ticks(self.now))
        rank = past - 1 - _usual_day(self.log, log.clock.ticks(self.now)) // 1000
        return log.times_at([max(rank, 0)])[0] if past else None


def _usual_day(log: Profile, until: int) -> int:
    """The events of a typical recent day: the median of the days, weighted by their events."""
    grains, grain = log.log.time_counts.grains, log.dataset.grain
    grains = grains.where(grains.values <= until // grain)
    days = np.cumsum(changes(grains.values * grain // log.clock.ticks(DAY))) - 1
    counts = np.sort(np.bincount(days, grains.counts, 1)[-_MOST_DAYS:])
    return int(counts[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])


class NewestDays:
    """Counts by day, of which the last `judged` are held against those before.

    The last day may not be over. So every day is counted in two parts, divided at the time of
    day at which the log ends, and the last day is held against the first parts alone.
    """

    def __init__(self, log: Profile, until: int | None) -> None:
        self._log, grain, bulk = log, log.dataset.grain, log.traffic.bulk
        last, grains = min(bulk.last, bulk.last if until is None else until), log.log.time_counts[1]
        grains = grains.where(grains.values <= last // grain)
        # A few clocks run ahead, and the days between them and the rest are not empty days.
        stragglers = _usual_day(log, last) // 1000 + 2
        end = int(grains.at_rank(max(grains.total - 1 - stragglers, 0)))
        start = max(end - log.clock.ticks((_MOST_DAYS + 1) * DAY) // grain, bulk.first // grain)
        wall = wall_clock(np.arange(start, end + 1) * grain, log.clock)
        day = wall // DAY - wall[0] // DAY - 1  # The first day is incomplete, and gets -1.
        self.count, self._first = int(day[-1]) + 1, (start + np.searchsorted(day, 0)) * grain
        self._first_day = date(1970, 1, 1).toordinal() + int(wall[0]) // DAY + 1
        self.ends_at = DAY if log.dates_only else int(wall[-1] % DAY)
        self._slots = (2 * day + (wall % DAY >= self.ends_at))[day >= 0]
        self._last = (end + 1) * grain - 1
        self.cycle, self.judged = (7, 7) if self.count >= 21 else (1, 2)

        own = grains.where((grains.values >= self._first // grain) & (grains.values <= end))
        self._hours = np.zeros((2 * self.count, 24), np.int64)
        hours = wall.take(own.values - start) // 3600 % 24
        np.add.at(self._hours, (self._slots[own.values - self._first // grain], hours), own.counts)
        self._events = self._hours.sum(axis=1, keepdims=True)
        self._counted: dict[tuple[Key, ...], dict[Key, PeriodCounts]] = {}

    def date_of(self, day: int) -> date:
        return date.fromordinal(self._first_day + day)

    def start_of(self, day: int) -> int:
        """The first tick of a day."""
        return int(self._first + np.searchsorted(self._slots // 2, day) * self._log.dataset.grain)

    @property
    def is_busy(self) -> bool:
        """Whether most days before the judged ones have enough events to tell what is usual."""
        return bool(np.median(self._events.reshape(-1, 2).sum(axis=1)[: -self.judged]) >= BUSY)

    @lazy
    def volume(self) -> Daily:
        """The events of each day. The size is 1 less the ratio of the smaller to the larger."""
        return self._judge(self._volume, self._events, self._events)

    @property
    def shows_an_outage(self) -> bool:
        """Whether the days vary so little that one with a twentieth of its events would be rare."""
        events = self._events.reshape(-1, 2).sum(axis=1, keepdims=True)
        differences, scale, usual = self._volume_differences(events)
        history = self._history(differences, 2 * events[:, 0] < usual[:, 0])
        low, _ = variation.ordinary_range(history)
        return len(history) >= 7 and bool(low[0] > np.log(0.05) * np.nanmax(scale))

    @lazy
    def rhythm(self) -> Daily:
        """Each hour's share of its day. The size is the most that a stretch of hours gained."""
        return self._judge(self._rhythm, self._hours, self._ids.users)

    def mix(self, key: Key) -> tuple[list[str], Daily]:
        """The values of event types, a segment or a pair, and their shares of each day."""
        log, events = self._log.log, int(self._events.sum())
        keys = variation.counted_with(log, key)
        counts = once(
            self._counted, keys, lambda: variation.count_values(log, keys, self._window, events)
        )[key]
        values = variation.common_values(counts, private=key is not Role.EVENT)
        cases = self._events if key is Role.EVENT else self._ids.users
        table = counts.table(values, 2 * self.count)
        return values, self._judge(self._shares, table, cases)

    @lazy
    def positives(self) -> Daily:
        """Each day's share of impressions that have a positive label, and the rest."""
        window, size = self._window, 2 * self.count
        own = self._log.log.summarise(
            lambda events: np.bincount(window(events.positives)[1], minlength=size)[:, None]
        )
        table = np.hstack([own, self._events - own])
        return self._judge(partial(self._shares, factor=_LABEL_FACTOR), table, self._events)

    def new_ids(self, role: Role) -> Daily:
        """Each day's share of events whose user, or item, first appears on it, and the rest."""
        own = self._ids.new_users if role is Role.USER else self._ids.new_items
        table = np.hstack([own, self._events - own])
        found = self._judge(partial(self._shares, factor=_NEW_ID_FACTOR), table, self._ids.users)
        # Where a log thins out, it has few newcomers too, and that is one finding.
        is_thinning = (found.observed < found.usual) & self.volume.unusual
        return found._replace(size=found.size * ~is_thinning[:, 0])

    @lazy
    def repeats(self) -> Daily:
        """Each day's share of events that were sent again moments later, and the rest."""
        table = np.hstack([self._ids.resent, self._events - self._ids.resent])
        found = self._judge(self._shares, table, self._ids.users)
        return found._replace(size=found.size * (found.observed > found.usual)[:, 0])

    def _judge(self, judge: Callable[[Array, Array], Daily], counts: Array, cases: Array) -> Daily:
        """Judges whole days, but the last by the part of each day that it has reached."""
        whole = judge(counts[::2] + counts[1::2], cases[::2] + cases[1::2])
        for days, parts in zip(whole, judge(counts[::2], cases[::2]), strict=True):
            days[-1] = parts[-1]
        if self._may_be_unfinished:
            whole.size[-1] = np.nan
        return whole

    @property
    def _may_be_unfinished(self) -> bool:
        """Whether the last day is thin, in a log of dates that cannot tell whether it is over."""
        events = self._events[::2]
        return self._log.dates_only and bool(events[-1, 0] < 0.6 * self._usual(events)[-1, 0])

    def _volume(self, events: Array, _: Array) -> Daily:
        differences, _, usual = self._volume_differences(events)
        history = self._history(differences, 2 * events[:, 0] < usual[:, 0])
        unusual = variation.is_rare(differences, history)
        unusual &= (events < usual) | (events > _RISE_FACTOR * usual)
        size = unusual * (1 - np.minimum(events, usual) / np.maximum(events, usual).clip(1))
        return Daily(events, usual, unusual, np.where(np.isnan(differences), np.nan, size)[:, 0])

    def _volume_differences(self, events: Array) -> tuple[Array, Array, Array]:
        """The log ratios to the usual counts in standard errors, their scale, and those counts."""
        usual = self._usual(events)
        scale = np.sqrt(self._capped(usual))
        return np.log((events + 0.5) / (usual + 0.5)) * scale, scale, usual

    def _shares(self, counts: Array, cases: Array, factor: float = variation.FACTOR) -> Daily:
        shares = shares_of(counts)
        usual = self._usual(np.where(cases >= BUSY, shares, np.nan))
        differences = variation.standard_errors(shares, usual, self._capped(cases))
        large = variation.is_large(shares, usual, factor)
        is_off = (large & (np.abs(differences) > variation.DEVIATIONS)).sum(axis=1) > 0
        unusual = large & variation.is_rare(differences, self._history(differences, is_off))
        size = variation.misplaced(shares, usual, unusual)
        return Daily(shares, usual, unusual, np.where(np.isnan(differences[:, 0]), np.nan, size))

    def _rhythm(self, counts: Array, cases: Array) -> Daily:
        shares = shares_of(counts)
        usual = shares_of(self._usual(np.where(cases >= BUSY, shares, np.nan)))
        # Summer time moves the day by an hour in a log whose zone is not known.
        moved = (np.cumsum(shares - np.roll(usual, hours, axis=1), axis=1) for hours in (-1, 0, 1))
        distance = np.min([np.ptp(gaps, axis=1, keepdims=True) for gaps in moved], axis=0)
        differences = distance * np.sqrt(self._capped(cases)) / _KUIPER_ERROR
        history = self._history(differences, distance[:, 0] > _FAR_HOURS)
        unusual = differences > variation.ordinary_range(history)[1]
        size = np.where(np.isnan(differences), np.nan, distance * unusual)
        return Daily(shares, usual, unusual, size[:, 0])

    def _usual(self, by_day: Array) -> Array:
        """For each day, the median of the four before it at the same point of the cycle."""
        reach = NEIGHBOURS * self.cycle
        padded = np.pad(by_day.astype(float), ((reach, 0), (0, 0)), constant_values=np.nan)
        return median(sliding_window_view(padded[:-1], reach, axis=0)[..., :: self.cycle])

    def _history(self, differences: Array, is_off: Mask) -> Array:
        """The differences of the days before the judged ones that could be measured.

        A run of days that are far off and reach into the judged ones is left out, or else a fault
        that has lasted would pass for the log's own variation.
        """
        end = self.count - self.judged
        if is_off[end]:
            end = max(np.flatnonzero(~is_off[:end]).max(initial=0) + 1, min(end, self.cycle + 7))
        earlier = differences[:end][-5 * 7 :]
        return np.asarray(earlier[~np.isnan(earlier[:, 0])])

    @staticmethod
    def _capped(cases: Array) -> Array:
        """Each day's cases, at most the median day's, and NaN if they are too few to judge.

        More traffic than usual does not make a day's figures any steadier.
        """
        busy = cases >= BUSY
        return np.where(
            busy, np.minimum(cases, np.median(cases[busy]) if busy.any() else 0), np.nan
        )

    @lazy
    def _window(self) -> variation.Periods:
        """Selects these days' events, and numbers their periods: 2 * day + the part, 0 or 1."""
        first, last, slots, grain = self._first, self._last, self._slots, self._log.dataset.grain

        def window(events: Events) -> tuple[Events, Array]:
            inside = events.between(int(first) - 1, last)
            return inside, slots.take((inside.time - first) // grain)

        return window

    @lazy
    def _ids(self) -> _IdCounts:
        log, window, size = self._log, self._window, 2 * self.count
        first, grain, moments = self._first, log.dataset.grain, log.clock.ticks(MOMENTS)
        days = np.concatenate([[-1], self._slots // 2, [-1]]).astype(np.int8)

        def day_of(time: Array) -> Array:
            return np.asarray(days.take((time - first) // grain + 1, mode="clip"))

        item_days = np.full(len(log.dataset.catalogue), -1, np.int8)
        item_days[log.items] = day_of(log.item_first_times)

        def count(events: Events) -> _IdCounts:
            inside, slot = window(events)
            day = (slot >> 1).astype(np.int8)
            user_days = events.per_user(day_of(events.first.time), -1)
            kinds = (
                ~inside.like_previous(day),
                inside.spread(user_days) == day,
                item_days.take(inside.item) == day,
            )
            slots = [*(compress(slot, kind) for kind in kinds), slot.take(_resent(inside, moments))]
            return _IdCounts(*(np.bincount(own, minlength=size)[:, None] for own in slots))

        return log.log.summarise(count)


def _resent(events: Events, moments: int) -> Array:
    """The indices of the events that repeat one of their user's from at most `moments` before."""
    close = np.zeros(len(events), bool)
    close[1:] = (np.diff(events.time) <= moments) & events.follows[1:]
    at = np.flatnonzero(close | np.roll(close, -1))
    keys = np.cumsum(~close.take(at)), events.narrow_item.take(at), events.kind.take(at)
    order = stable_order(*keys)
    again, at = ~changes(*(key.take(order) for key in keys)), at.take(order)
    again[1:] &= np.diff(events.time.take(at)) <= moments
    return compress(at, again)
