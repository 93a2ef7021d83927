"""Groups of rows, and counts of their labels in windows of time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.leaks.counts import Counts, dispersion
from splitaudit.audit.measuring.leaks.samples import Sample, share_decided
from splitaudit.data.arrays import Array, Mask, bounds_of, changes, lazy, stable_order
from splitaudit.data.hashing import splitmix64
from splitaudit.data.log import Log
from splitaudit.structs import struct

HOUR, DAY = 3_600, 86_400
SECONDS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_ZONE_STEP = 1_800  # Periods may begin at any half hour.
_FEWEST_CELLS, _MOST_CELLS = 2_000, 30_000


class Window(NamedTuple):
    """The span of time over which an aggregate counts labels, with `words` that describe it.

    It runs from period `first` to period `last` of a `unit`, where 0 is the row's own period and a
    `first` of None is the log's start. With the unit `row`, they are seconds from the row's time.
    """

    unit: str
    first: int | None
    last: int
    words: str


WHOLE = Window("", 0, 0, "over the whole period")
WINDOWS = [
    *(Window(unit, 0, 0, f"of the same {unit}") for unit in ("hour", "day", "week", "month")),
    *(Window(unit, 1, 1, f"of the next {unit}") for unit in SECONDS),
    *(Window(unit, None, 0, f"up to the end of the row's {unit}") for unit in SECONDS),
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


@struct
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


class Grouping:
    """A sample's rows, grouped by a key. `name` says what a group is, such as "item".

    `order` has the rows group after group, and a *place* is an index into that.
    """

    def __init__(self, name: str, key: Array, parts: Parts) -> None:
        self.name, self.parts, self.sample = name, parts, parts.sample
        self.noise = parts.noise(key)
        self.order = stable_order(key)
        self._is_first = changes(key.take(self.order))
        self._group = np.cumsum(self._is_first) - 1
        self._time = self.sample.time.take(self.order)
        self._counts: dict[tuple[Window, int, str], Counts] = {}

    @lazy
    def rates(self) -> Array:
        """For each of the sample's rows, the label rate of its group."""
        positives = np.bincount(self._group, self.sample.label.take(self.order))
        return np.asarray(positives / np.diff(self._bounds)).take(self._group.take(self._places))

    @lazy
    def later(self) -> Array:
        """An evenly spaced sample of the places whose row is not the first of its group."""
        places = np.flatnonzero(~self._is_first)
        return places[:: len(places) // (25 * self._cells) + 1]

    def ends(self, places: Array) -> Array:
        """For each place, the place just after the end of its group."""
        return self._bounds.take(self._group.take(places) + 1)

    @lazy
    def _spans(self) -> tuple[Array, Array]:
        """Some pairs of an earlier and a later row of a group, further apart in a large group."""
        later = self.later[:: len(self.later) // 3_000 + 1]
        start, end = (self._bounds.take(self._group.take(later) + n) for n in (0, 1))
        earlier = np.maximum(later - 1 - (end - start) // 500, start)
        return self.order.take(earlier), self.order.take(later)

    def repeats_values(self, values: Array) -> bool:
        """Whether a feature varies within the groups, but often repeats an earlier row's value."""
        before, now = map(values.take, self._spans)
        return bool(20 * np.count_nonzero(before == now) > len(now) and (before < now).any())

    @lazy
    def _crossings(self) -> dict[str, "_Crossings"]:
        clock, (start, end) = self.sample.clock, map(self.sample.time.take, self._spans)
        return {
            unit: _Crossings(start, end, clock.ticks(seconds), clock.ticks(_ZONE_STEP))
            for unit, seconds in SECONDS.items()
        }

    @lazy
    def _cells(self) -> int:
        """How many cells to look at, so that enough of them have a positive."""
        return int(np.clip(200 / max(self.sample.rate, 1e-9), _FEWEST_CELLS, _MOST_CELLS))

    def windows(self, values: Array, *, every: bool) -> Iterator[tuple[Window, int]]:
        """The windows over which a feature may be counted, each with the start of its periods.

        They are inferred from when it changes: a daily aggregate does so only at midnight, in
        whichever zone. Without `every`, only windows of the row's own period, or from the log's
        start to that period's end, are given.
        """
        clock, (before, now) = self.sample.clock, map(values.take, self._spans)
        changed = (before < now) | (before > now)
        if not changed.any() or not clock.ordered:
            return
        origins = {"row": 0} if every else {}
        origins |= {"request": 0} if self.name == "user" else {}
        if clock.dated:
            for unit, crossings in self._crossings.items():
                origin = crossings.origin(changed)
                origins |= {} if origin is None else {unit: origin}
            origins |= {"month": origins["day"]} if {"day", "week"} <= origins.keys() else {}
        for window in WINDOWS:
            is_wanted = every or not (window.first or window.last)
            if is_wanted and window.unit in origins and (clock.dated or window.first is None):
                yield window, origins[window.unit]

    def counts(self, window: Window, origin: int = 0, part: str = "") -> Counts:
        """The label counts in a window, for a sample of cells. A cell is a group in one period.

        `part` limits the rows that are counted: "train", or "untested" for all but the test's.
        """
        if (key := (window, origin, part)) not in self._counts:
            self._counts[key] = self._count(window, origin, part)
        return self._counts[key]

    def out_of_fold(self, values: Array, part: str) -> Counts:
        """Each group's label counts, without the rows that share its first row's feature value.

        In an out-of-fold target encoding, those are the rows of the first row's fold. Rows of one
        time may lie in any order, so a group is left out if many are of its first row's time.
        """
        whole, ordered = self.counts(WHOLE, 0, part), values.take(self.order)
        differs = ordered != ordered.take(self._bounds.take(self._group))
        start, tied, last = map(self._places.take, (whole.first, whole.tied, whole.last))
        totals = (bounds_of(differs & (np.diff(own) > 0)) for own in self._running_totals(part))
        positives, rows = (own.take(last + 1) - own.take(start) for own in totals)
        counts = replace(whole, tied=whole.first, positives=positives, rows=rows)
        return counts.where(rows > 4 * (tied - start))

    @lazy
    def _places(self) -> Array:
        """The place of each of the sample's rows."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return places

    def _count(self, window: Window, origin: int, part: str) -> Counts:
        period = self._periods(window.unit, origin)
        bounds = np.append(np.flatnonzero(changes(self._group, period)), len(period))
        # A lone row has only its own label, which other tests look at.
        cells = np.flatnonzero(np.diff(bounds) > (window[1:3] == (0, 0)))
        cells = cells.take(self._sample_cells(len(cells)))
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
            self.order.take(starts),
            self.order.take(np.minimum(tie_ends, ends) - 1),
            self.order.take(ends - 1),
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

    def _sample_cells(self, count: int) -> Array:
        """A random sample of the indices below `count`, shuffled so that any prefix is one too."""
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
            return self.sample.request.take(self.order)
        if unit in SECONDS:
            return np.asarray((self._time - origin) // clock.ticks(SECONDS[unit]))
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
        return np.append(np.flatnonzero(self._is_first), len(self.order))

    @lazy
    def _tie_ends(self) -> Array:
        """For each place, the place just after the last row with the same group and time."""
        new = changes(self._group, self._time)
        return np.append(np.flatnonzero(new), len(new)).take(np.cumsum(new))

    @lazy
    def _totals(self) -> tuple[Array, Array]:
        return bounds_of(self.sample.label.take(self.order)), np.arange(len(self.order) + 1)

    def _running_totals(self, part: str) -> tuple[Array, Array]:
        """How many positives and how many rows come before each place."""
        trained, tested = (self.parts.trained, self.parts.tested) if part else (None, None)
        if trained is None or tested is None:
            return self._totals
        counted = (trained if part == "train" else ~tested).take(self.order)
        return bounds_of(counted & self.sample.label.take(self.order)), bounds_of(counted)


class _Crossings:
    """Finds when periods of one `length` begin, from the spans of time in which a feature changes.

    The spans run from `start` to `end`, and the candidates are a `grain` apart.
    """

    def __init__(self, start: Array, end: Array, length: int, grain: int) -> None:
        self._grain, self._slots, self._is_short = grain, length // grain, end - start < length
        self._first = start % length // grain + 1
        self._last = self._first + end // grain - start // grain

    def origin(self, chosen: Mask) -> int | None:
        """The tick at which periods begin, if nine in ten of the `chosen` spans cross it."""
        at, slots = np.flatnonzero(chosen & self._is_short), self._slots
        enter, leave = (
            np.bincount(own.take(at), minlength=2 * slots + 2) for own in (self._first, self._last)
        )
        crossing = np.cumsum(enter - leave)[: 2 * slots].reshape(2, slots).sum(axis=0)
        if 10 * (most := crossing.max()) < 9 * len(at):
            return None
        best = np.flatnonzero(crossing == most)
        return int(0 if best[0] == 0 else best[len(best) // 2]) * self._grain
