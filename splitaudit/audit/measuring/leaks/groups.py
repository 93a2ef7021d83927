"""Groups of rows, the steps between their rows, and counts of their labels in windows of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.leaks.counts import Counts, dispersion
from splitaudit.audit.measuring.leaks.samples import Sample, share_decided
from splitaudit.data.arrays import Array, Mask, bounds_of, changes, lazy, stable_order
from splitaudit.data.hashing import splitmix64
from splitaudit.data.log import Log

HOUR, DAY = 3_600, 86_400
_SECONDS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_ZONES = 1_800  # Periods may begin at any half hour.
_FEW = 500
_FEWEST_CELLS, _MOST_CELLS = 2_000, 30_000


class Window(NamedTuple):
    """The periods of a `unit` whose labels an aggregate counts, numbered from the row's own.

    Without a `first` it goes back to the start. The unit `row` is the row's own time, and counts
    in seconds.
    """

    unit: str
    first: int | None
    last: int
    words: str


WHOLE = Window("", 0, 0, "over the whole period")
WINDOWS = [
    *(Window(unit, 0, 0, f"of the same {unit}") for unit in ("hour", "day", "week", "month")),
    *(Window(unit, 1, 1, f"of the next {unit}") for unit in _SECONDS),
    *(Window(unit, None, 0, f"up to the end of the row's {unit}") for unit in _SECONDS),
    *(Window("day", 1 - n, 0, f"of {n} days, the row's own too") for n in (2, 3, 7, 14, 28, 30)),
    Window("hour", -23, 0, "of 24 hours, the row's own too"),
    Window("day", -1, 1, "of the 3 days around the row"),
    Window("day", -3, 3, "of the 7 days around the row"),
    Window("day", 1, 7, "of the next 7 days"),
    Window("request", None, 0, "up to the end of the row's request"),
    Window("row", None, 0, "up to and including the row's own time"),
    Window("row", -HOUR, 0, "of the last hour, with the row itself"),
    Window("row", -DAY, 0, "of the last 24 hours, with the row itself"),
    Window("row", -7 * DAY, 0, "of the last 7 days, with the row itself"),
    Window("row", -30 * DAY, 0, "of the last 30 days, with the row itself"),
    Window("row", 0, DAY, "of the next 24 hours"),
    Window("row", 0, 7 * DAY, "of the next 7 days"),
]


@dataclass(frozen=True)
class Parts:
    """Which of a sample's rows are in train, and which in the test; None without a split."""

    sample: Sample
    train: Log | None
    test: Log | None

    @lazy
    def trained(self) -> Mask | None:
        return self.sample.is_in(self.train) if self.train else None

    @lazy
    def tested(self) -> Mask | None:
        return self.sample.is_in(self.test) if self.test else None

    def noise(self, key: Array) -> float:
        """The scatter of labels in groups by this key, as a share of that of independent labels.

        It is 0 if every request has one click, and the groups hold whole requests.
        """
        holds_requests = share_decided(self.sample.request, key) > 0.9
        return self._request_dispersion if holds_requests else 1

    @lazy
    def _request_dispersion(self) -> float:
        request = self.sample.request
        return dispersion(np.bincount(request, self.sample.label), np.bincount(request))


@dataclass(frozen=True)
class Steps:
    """Pairs of rows that follow each other in a group. `within` says if they share a period.

    `few` has the rows before and now, for some steps to a negative and then as many to a positive.
    """

    before: Array
    now: Array
    are_later: Mask
    few: tuple[Array, Array]
    within: str = ""


class Grouping:
    """A sample's rows, grouped by a key. `name` says what a group is, such as "item"."""

    def __init__(self, name: str, key: Array, parts: Parts) -> None:
        self.name, self.parts, self.sample = name, parts, parts.sample
        self.noise = parts.noise(key)
        self._order = stable_order(key)
        self._is_first = changes(key.take(self._order))
        self._group = np.cumsum(self._is_first) - 1
        self._time = self.sample.time.take(self._order)
        self._counts: dict[tuple[Window, int, str], Counts] = {}

    @lazy
    def rates(self) -> Array:
        """For each of the sample's rows, the label rate of its group."""
        group, rates = self._group, np.empty(len(self._order))
        positives = np.bincount(group, self.sample.label.take(self._order))
        rates[self._order] = (positives / np.bincount(group)).take(group)
        return rates

    @lazy
    def _later(self) -> Array:
        """The places, in the order of groups, of rows that have a predecessor: a spread of them."""
        places = np.flatnonzero(~self._is_first)
        return places[:: len(places) // (25 * self._cells) + 1]

    @lazy
    def _spans(self) -> tuple[Array, Array]:
        """A few pairs of places in one group. In a large group they lie further apart."""
        later = self._later[:: len(self._later) // 3_000 + 1]
        start, end = (self._bounds.take(self._group.take(later) + n) for n in (0, 1))
        return np.maximum(later - 1 - (end - start) // 500, start), later

    @lazy
    def steps(self) -> list[Steps]:
        """All steps, and those within a day and an hour, since an aggregate may start anew."""
        places, clock = self._later, self.sample.clock
        before, now = self._time.take(places - 1), self._time.take(places)
        chosen = {"": np.ones(len(places), dtype=bool)}
        for unit in ("day", "hour") if clock.dated else ():
            length = clock.ticks(_SECONDS[unit])
            chosen[f" of the same {unit}"] = before // length == now // length
        steps = []
        for within, own in chosen.items():
            rows = self._order.take(places[own] - 1), self._order.take(places[own])
            label = self.sample.label.take(rows[1])
            if label.any() and not label.all():
                sides = (np.flatnonzero(side) for side in (~label, label))
                few = np.array([at.take(np.arange(_FEW) * len(at) // _FEW) for at in sides])
                later = (now > before)[own]
                steps.append(Steps(*rows, later, (rows[0].take(few), rows[1].take(few)), within))
        return steps

    @lazy
    def _cells(self) -> int:
        """How many cells to look at, so that enough of them have a positive."""
        return int(np.clip(200 / max(self.sample.rate, 1e-9), _FEWEST_CELLS, _MOST_CELLS))

    def windows(self, values: Array, *, every: bool) -> Iterator[tuple[Window, int]]:
        """The windows that a feature may count, each with the tick at which its periods begin.

        An aggregate by day changes only at midnight, in whichever zone that is. Without
        `every`, they are only the row's own period, and all up to its end.
        """
        (earlier, later), clock = self._spans, self.sample.clock
        before, now = (values.take(self._order.take(own)) for own in (earlier, later))
        changed = (before < now) | (before > now)
        if not changed.any() or not clock.ordered:
            return
        origins = {"row": 0} if every else {}
        origins |= {"request": 0} if self.name == "user" else {}
        if clock.dated:
            start, end = self._time.take(earlier[changed]), self._time.take(later[changed])
            for unit, seconds in _SECONDS.items():
                origin = _origin(start, end, clock.ticks(seconds), clock.ticks(_ZONES))
                origins |= {} if origin is None else {unit: origin}
            origins |= {"month": origins["day"]} if {"day", "week"} <= origins.keys() else {}
        for window in WINDOWS:
            is_wanted = every or not (window.first or window.last)
            if is_wanted and window.unit in origins and (clock.dated or window.first is None):
                yield window, origins[window.unit]

    def counts(self, window: Window, origin: int = 0, part: str = "") -> Counts:
        """The labels in a window, for the first row that each of some groups has in each period.

        With `part`, only the rows of `train`, or those `untested`, are counted.
        """
        if (key := (window, origin, part)) not in self._counts:
            self._counts[key] = self._count(window, origin, part)
        return self._counts[key]

    def _count(self, window: Window, origin: int, part: str) -> Counts:
        period = self._periods(window.unit, origin)
        bounds = np.append(np.flatnonzero(changes(self._group, period)), len(period))
        # A lone row has only its own label, which other tests look at.
        cells = np.flatnonzero(np.diff(bounds) > (window[1:3] == (0, 0)))
        cells = cells.take(self._spread(len(cells)))
        starts, ends = bounds.take(cells), bounds.take(cells + 1)
        scale = self.sample.clock.ticks(1) if window.unit == "row" else 1
        at, first, last = period.take(starts), starts, ends
        if window.first is None:
            first = self._bounds.take(self._group.take(starts))
        elif window.first:
            first = self._find(starts, period, at + window.first * scale)
        if window.last:
            last = self._find(starts, period, at + window.last * scale + 1)
        own = np.maximum(first, starts)
        positives, rows = self._running_totals(part)
        tie_ends = self._tie_ends.take(starts) if self.sample.clock.ordered else ends
        counts = Counts(
            self._order.take(starts),
            self._order.take(np.minimum(tie_ends, ends) - 1),
            self._order.take(ends - 1),
            positives=positives.take(last) - positives.take(own),
            rows=rows.take(last) - rows.take(own),
            past_positives=positives.take(own) - positives.take(first),
            past_rows=rows.take(own) - rows.take(first),
            noise=self.noise,
        )
        # Windows that reach forward overlap, and would count the same labels many times over.
        apart = np.ones(len(starts), dtype=bool)
        if window.last > (window.first or 0) and window.last:
            wide = period // (window.last * scale + 1)
            apart = changes(self._group, wide).take(starts)
        return counts.where(apart & (counts.rows > 0))

    def _spread(self, count: int) -> Array:
        """Some of so many cells, in a random order, so that the first few are a sample too."""
        if count <= 4 * self._cells:
            return np.argsort(splitmix64(np.arange(count)))[: self._cells]
        width = count // self._cells
        keys = splitmix64(np.arange(self._cells))
        cells: Array = np.arange(self._cells) * width + (keys % np.uint64(width)).astype(int)
        return cells.take(np.argsort(keys))

    def _periods(self, unit: str, origin: int) -> Array:
        """The number of each row's period."""
        clock = self.sample.clock
        if unit == "month":
            noon = clock.ticks(DAY // 2)
            days = (self._time - ((origin + noon) % (2 * noon) - noon)) // (2 * noon)
            return np.asarray(days.astype("datetime64[D]").astype("datetime64[M]"), dtype=np.int64)
        if unit == "request":
            return self.sample.request.take(self._order)
        if unit in _SECONDS:
            return np.asarray((self._time - origin) // clock.ticks(_SECONDS[unit]))
        return self._time if unit else np.zeros_like(self._time)

    def _find(self, places: Array, period: Array, wanted: Array) -> Array:
        """For each place, where its group's first row of the wanted period or a later one lies."""
        group = self._group.take(places)
        low, high = self._bounds.take(group), self._bounds.take(group + 1)
        while (is_open := low < high).any():  # A binary search in every group at once.
            middle = (low + high) // 2
            is_early = is_open & (period.take(middle, mode="clip") < wanted)
            low, high = np.where(is_early, middle + 1, low), np.where(is_early, high, middle)
        return np.asarray(low)

    @lazy
    def _bounds(self) -> Array:
        return np.append(np.flatnonzero(self._is_first), len(self._order))

    @lazy
    def _tie_ends(self) -> Array:
        """Where the rows end that have each row's group and time."""
        new = changes(self._group, self._time)
        return np.append(np.flatnonzero(new), len(new)).take(np.cumsum(new))

    @lazy
    def _totals(self) -> tuple[Array, Array]:
        return bounds_of(self.sample.label.take(self._order)), np.arange(len(self._order) + 1)

    def _running_totals(self, part: str) -> tuple[Array, Array]:
        """How many positives and how many rows come before each place."""
        trained, tested = (self.parts.trained, self.parts.tested) if part else (None, None)
        if trained is None or tested is None:
            return self._totals
        counted = (trained if part == "train" else ~tested).take(self._order)
        return bounds_of(counted & self.sample.label.take(self._order)), bounds_of(counted)


def _origin(start: Array, end: Array, length: int, grain: int) -> int | None:
    """The start of periods of this length, if nine in ten of the spans cross into another."""
    short = end - start < length
    slots = length // grain
    first = start[short] % length // grain + 1
    last = first + end[short] // grain - start[short] // grain
    edges = np.bincount(first, minlength=2 * slots + 2) - np.bincount(last, minlength=2 * slots + 2)
    crossing = np.cumsum(edges)[: 2 * slots].reshape(2, slots).sum(axis=0)
    if 10 * crossing.max() < 9 * len(first):
        return None
    best = np.flatnonzero(crossing == crossing.max())
    return int(0 if best[0] == 0 else best[len(best) // 2]) * grain
