"""Chooses for each row of a split one of the events that the log has of its (user, item) pair.

A row is dated if all the events that it could be have one time. Any other row gets a stand-in, so
that it still counts: early in train and inputs, and late in targets, where it cannot feign a leak.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask, changes, lazy, runs, stable_order
from splitaudit.data.split import INPUT, TARGET
from splitaudit.dating.graphs import BLOCK, UNMATCHED, in_threads, pair_keys
from splitaudit.results import Subset
from splitaudit.structs import struct

Fold = Mapping[Subset, range]
"""The rows of each subset."""

_EVIDENCE = 20  # So many steps forward in time, and none back, show that rows are in time order.
_TRAIN_AND_TARGETS: tuple[Subset, ...] = ("train", *TARGET.values())


class PossibleEvents(NamedTuple):
    """Unmatched rows (`at`), each of which is one of the log's unmatched pairs.

    The times of those pairs' first and last events lie from `start` to before `stop` in `earliest`
    and `latest`, both ascending. The rows `are_twins` if they are unmatched only because users
    have the same items, or items the same users.
    """

    at: Array
    start: Array
    stop: Array
    earliest: Array
    latest: Array
    are_twins: bool


@struct
class SplitRows:
    """A split's rows in file order. Each is one of the `count` events of the log from `first` on.

    `position` is the place in the user's sequence, where the files give it. `recurring` lists the
    rows whose pair another row has too. Rows are `alike` if they have no column but user and item,
    so that equal ones can be exchanged. Unmatched rows `may_repeat` if the log has any of its own
    unmatched pairs more than once.
    """

    user: Array
    item: Array
    first: Array
    count: Array
    position: Array | None
    recurring: Array
    alike: bool
    candidates: PossibleEvents
    may_repeat: bool


class Dater:
    """Dates rows from the log's `times`, which are sorted by pair and then by time.

    Afterwards each row has a `time`, which is certain where it is `dated`. `event` is its index
    into `times`, or `UNMATCHED` if the log has no event for it. `extra` lists the rows by which a
    train subset has a pair more often than the log does.
    """

    def __init__(self, rows: SplitRows, times: Array, folds: Sequence[Fold]) -> None:
        self._rows, self._times = rows, times
        self.event, self.dated = rows.first.copy(), rows.count == 1
        several = np.flatnonzero(rows.count > 1)
        first, last = rows.first[several], rows.first[several] + rows.count[several] - 1
        self.dated[several] = times[first] == times[last]
        self._known, self._placed = self.dated.copy(), rows.count <= 1
        self._is_target = np.zeros(len(self.event), dtype=bool)
        for own in (fold[name] for fold in folds for name in TARGET.values() if name in fold):
            self._is_target[own.start : own.stop] = True
        for fold in folds if len(several) else ():
            self._choose_events(fold)
        self.time = times[self.event]
        others, self._timed = rows.candidates, rows.count > 0
        if others.are_twins:
            earliest, latest = others.earliest[others.start], others.latest[others.stop - 1]
            self.time[others.at] = np.where(self._is_target[others.at], latest, earliest)
            self.dated[others.at], self._timed[others.at] = earliest == latest, True
        for fold in () if self.dated.all() else folds:
            for name in filter(fold.__contains__, _TRAIN_AND_TARGETS):
                self._extend(fold, name)
            self._stand_in(fold)
        trains = (own for fold in folds for name, own in fold.items() if name.endswith("train"))
        self.extra = np.concatenate([np.arange(0), *map(self._extra_rows, trains)])
        self.dated[self.extra] = False

    def _extra_rows(self, subset: range) -> Array:
        """The subset's rows of each pair that remain when the log's events of it are used up."""
        rows, at = self._rows, self._rows.recurring
        at = at[(at >= subset.start) & (at < subset.stop)]
        at = at[(rows.count[at] > 0) | (not rows.may_repeat)]
        at = at[np.argsort(self._step(at), kind="stable")]
        rank, _ = _ranks(pair_keys(rows.user[at], rows.item[at]), self._step(at))
        return np.asarray(at[rank >= np.maximum(rows.count[at], 1)])

    def _chains(self, fold: Fold) -> Iterator[list[Subset]]:
        """Lists of subsets that, in a sound split, have each event once and follow each other."""
        yield [name for name in _TRAIN_AND_TARGETS if name in fold]
        yield from ([INPUT[name], TARGET[name]] for name in INPUT if INPUT[name] in fold)

    def _choose_events(self, fold: Fold) -> None:
        """Chooses an event for each row whose pair the log has several times.

        `_settle` dates the rows whose event is certain, and `_place` gives the rest a stand-in.
        """
        chains = [*self._chains(fold)] if self._rows.position is None else [[*fold]]
        for names in [*chains, *([name] for name in fold)]:
            self._settle([fold[name] for name in names])
        for names in chains:
            self._place(_indices([fold[name] for name in names], self._rows.count > 1))

    def _step(self, at: Array) -> Array:
        """Numbers that order a user's rows, and are equal only for rows of one event."""
        return at if self._rows.position is None else self._rows.position[at]

    def _settle(self, subsets: Sequence[range]) -> None:
        """Dates the rows that can be only one event, given how many they are and their order."""
        rows, open_rows = self._rows, _indices(subsets, ~(self.dated | self._placed))
        if not len(open_rows):
            return
        groups = in_threads(partial(self._by_user, subsets), self._groups)
        forward, across, back = np.sum(in_threads(partial(self._steps_in_time, subsets), groups), 0)
        # The order across subsets is the very thing in doubt, so it needs evidence of its own.
        in_order = not back and forward >= _EVIDENCE and (len(subsets) == 1 or across >= _EVIDENCE)
        if in_order or (len(subsets) == 1 and rows.alike):
            is_open = np.bincount(rows.user[open_rows], minlength=rows.user.max() + 1) > 0
            in_threads(partial(self._settle_users, is_open, in_order), groups)

    @lazy
    def _groups(self) -> list[Array]:
        """All rows, in groups of whole users that are small enough for the CPU's cache."""
        user, count = self._rows.user, len(self.event) // BLOCK + 1

        def partition(start: int) -> list[Array]:
            group = (user[start : start + 8 * BLOCK] % count).astype(np.uint16)
            order = np.argsort(group, kind="stable").astype(np.int32) + np.int32(start)
            return np.split(order, np.cumsum(np.bincount(group, minlength=count))[:-1])

        pieces = in_threads(partition, range(0, len(user), 8 * BLOCK))
        return [*map(np.concatenate, zip(*pieces, strict=True))]

    def _by_user(self, subsets: Sequence[range], at: Array) -> Array:
        """Those of a group's rows that are in the subsets, each user's together and in order."""
        at = np.concatenate([at[slice(*at.searchsorted([s.start, s.stop]))] for s in subsets])
        steps = [] if self._rows.position is None else [self._step(at)]
        return at.take(stable_order(self._rows.user.take(at), *steps))

    def _settle_users(self, is_open: Mask, in_order: bool, at: Array) -> None:
        """Does `_settle` for one group's rows. Only users with an undated row are open."""
        at = at[is_open.take(self._rows.user.take(at))]
        earliest, latest = self._ranges(at)
        fits = (earliest <= latest) & (earliest != UNMATCHED)
        at, earliest, latest = at[fits], earliest[fits], latest[fits]
        certain = self._narrow(at, earliest, latest) if in_order else earliest == latest
        new = np.flatnonzero(certain & ~self.dated.take(at))
        self.event[at[new]] = earliest[new]
        self.dated[at[new]] = self._placed[at[new]] = True

    def _ranges(self, at: Array) -> tuple[Array, Array]:
        """The first and last event that each row can be, if a pair's rows are in time order."""
        earliest, count = self._rows.first.take(at), self._rows.count.take(at)
        latest, several = earliest.copy(), np.flatnonzero(count > 1)
        rank, events = _ranks(earliest[several], self._step(at[several]))
        earliest[several] += rank
        latest[several] += count[several] - events + rank
        return earliest, latest

    def _steps_in_time(self, subsets: Sequence[range], at: Array) -> list[int]:
        """Evidence on whether rows are in time order, from those that are dated without it.

        It counts the steps from a user's row to their next that go forward in time within a
        subset, those that go forward from one subset to another, and those that go back.
        """
        known, user = self._known.take(at), self._rows.user.take(at)
        if self._rows.position is not None:  # An input repeats events of train.
            known &= changes(user, self._rows.item[at], self._step(at))
        at, same_user = at[known], ~changes(user[known])[1:]
        steps = np.diff(self._times.take(self._rows.first.take(at)))
        crosses = changes(*(at < rows.stop for rows in subsets))[1:]
        forward = (steps > 0) & same_user
        kinds = forward & ~crosses, forward & crosses, (steps < 0) & same_user
        return [int(np.count_nonzero(kind)) for kind in kinds]

    def _narrow(self, at: Array, earliest: Array, latest: Array) -> Mask:
        """Rules out events that would break a user's time order, and says which rows that dates.

        Each row is one of the events from `earliest` to `latest`, and `earliest` is raised in
        place. A row is dated if all that remain have one time, and its user's rows can be in order.
        """
        times, user = self._times, self._rows.user.take(at)
        goes_back = ~changes(user) & (np.diff(times.take(earliest), prepend=0) < 0)
        loose = _of_users(user, user[goes_back | (earliest < latest)])
        at, user, low, high = at[loose], user[loose], earliest[loose], latest[loose]
        rank = low - self._rows.first[at]
        floor, ceiling = _running_limits(user, times[low], times[high])
        for bound, limit, way in (low, floor, 1), (high, ceiling, -1):
            moving = np.arange(len(at))
            while len(moving):
                outside = (limit[moving] - times.take(bound[moving], mode="clip")) * way > 0
                moving = moving[outside & (low[moving] <= high[moving])]
                bound[moving] += way
        # Each of a pair's rows is a later event than the one before.
        low, high = np.add(_running_limits(self._rows.first[at], low - rank, high - rank), rank)
        certain, earliest[loose] = ~loose, low
        one_time = times.take(low, mode="clip") == times.take(high, mode="clip")
        certain[loose] = one_time & ~_of_users(user, user[low > high])
        return certain

    def _place(self, at: Array) -> None:
        """Gives undated rows events that no other row has: targets the latest, others the earliest.

        Rows share an event only where the split has a pair more often than the log does.
        """
        if self._placed[at].all():
            return
        rows, is_free = self._rows, np.ones(len(self._times), dtype=bool)
        is_free[self.event[at[self._placed[at]]]] = False
        at = at[~self._placed[at]]
        at = at[np.argsort(self._step(at), kind="stable")]
        first, once = np.unique(rows.first[at], return_index=True)
        free = runs(first, rows.count[at[once]])
        first, free = rows.first[at], free[is_free[free]]
        rank, events = _ranks(first, self._step(at))
        start, stop = np.searchsorted(free, [first, first + rows.count[at]])
        key = pair_keys(first, rank)  # A target that an input has too is one event.
        late = np.isin(key, key[self._is_target[at]])
        chosen = np.where(late, stop - events + rank, start + rank).clip(start, stop - 1)
        last = first + rows.count[at] - 1
        self.event[at] = np.where(start < stop, np.append(free, 0)[chosen], last)
        self._placed[at] = True

    def _extend(self, fold: Fold, name: Subset) -> None:
        """Moves the end of train, or the start of targets, as far as unmatched rows must take it.

        Rows that share their candidates cannot all be the earliest: of three in train, one is no
        earlier than the third. Which one is unknown, so within the subset's span none is moved.
        """
        rows, others = self._rows, self._rows.candidates
        subset, is_train = fold[name], name == "train"
        own = np.flatnonzero((others.at >= subset.start) & (others.at < subset.stop))
        span = slice(subset.start, subset.stop)
        if not (len(own) and len(known := self.time[span][self._timed[span]])):
            return
        pairs = pair_keys(rows.user[others.at[own]], rows.item[others.at[own]])
        order = np.argsort(pairs)
        at, start, stop = (column[own[order]] for column in others[:3])
        rank = np.minimum(_ranks(start, pairs[order])[0], stop - start - 1)
        time = others.earliest[start + rank] if is_train else others.latest[stop - 1 - rank]
        beyond = time > known.max() if is_train else time < known.min()
        if beyond.any():
            self._move(fold, at[beyond], time[beyond], later=is_train)

    def _move(self, fold: Fold, at: Array, time: Array, *, later: bool) -> None:
        """Gives rows of train later stand-ins, or targets earlier ones.

        Such a time may be that of the user's twin, so the user's stand-ins on the other side are
        pushed on, to stay in order.
        """
        user, way = self._rows.user, 1 if later else -1
        self.time[at], self._timed[at] = time, True
        limits = np.full(user.max() + 1, (time * way).min())
        np.maximum.at(limits, user[at], time * way)
        opposite = ~self.dated & (self._is_target == later) & _of_users(user, user[at])
        pushed = _indices([*fold.values()], opposite)
        self.time[pushed] = np.maximum(self.time[pushed] * way, limits[user[pushed]] + 1) * way

    def _stand_in(self, fold: Fold) -> None:
        """Gives a time that cannot feign a leak to the rows for which the log has no event.

        In train or an input, that is the user's first time, or else the split's. As a target, it is
        the end of everything that should come before it.
        """
        rows, time = self._rows, self.time

        def divided(*names: Subset) -> tuple[Mask, Array]:
            """Which rows are of these subsets and have a time, and the subsets' other rows."""
            inside = np.zeros(len(time), dtype=bool)
            for own in (fold[name] for name in names if name in fold):
                inside[own.start : own.stop] = True
            return inside & self._timed, np.flatnonzero(inside & ~self._timed)

        def first_time_of_user(known: Mask, asking: Array) -> Array:
            firsts = np.full(rows.user.max() + 1, np.iinfo(np.int64).max)
            if len(asking):
                at = np.flatnonzero(known & _of_users(rows.user, rows.user[asking]))
                np.minimum.at(firsts, rows.user[at], time[at])
            return firsts[rows.user[asking]]

        def newest(known: Mask, least: int) -> int:
            return int(time.max(where=known, initial=least))

        past, lost = divided("train", "validation_train", *INPUT.values())
        start = time.min(where=past, initial=time.max()) if past.any() else self._times.min()
        end = newest(divided("train")[0], start)
        own = first_time_of_user(past, lost)
        time[lost] = np.where(own <= end, own, start)
        (validation, lost), (test, lost_tests) = (divided(name) for name in TARGET.values())
        time[lost] = end = newest(validation, end)
        time[lost_tests] = newest(test | past, end)
        undated = np.append(lost, np.flatnonzero(validation & ~self.dated))
        time[undated] = np.minimum(time[undated], first_time_of_user(test, undated))
        for names in () if rows.may_repeat else self._chains(fold):  # A pair that recurs is a copy.
            lost = _indices([fold[name] for name in names], rows.count == 0)
            keys = pair_keys(rows.user[lost], rows.item[lost])
            _, firsts, pair = np.unique(keys, return_index=True, return_inverse=True)
            time[lost] = time[lost[firsts[pair]]]


def _indices(subsets: Sequence[range], mask: Mask) -> Array:
    """The rows of these subsets that the mask flags."""
    each = (rows.start + np.flatnonzero(mask[rows.start : rows.stop]) for rows in subsets)
    return np.concatenate([np.arange(0), *each])


def _ranks(pair: Array, step: Array) -> tuple[Array, Array]:
    """For each row, how many of its pair's steps come before its own, and how many there are.

    Each pair's rows must be in the order of their steps.
    """
    order = stable_order(pair)
    opens = changes(pair.take(order))
    event, group = np.cumsum(changes(pair.take(order), step.take(order))), np.cumsum(opens) - 1
    ranks, counts = np.empty_like(order), np.empty_like(order)
    ranks[order] = event - np.take(event[opens], group)
    counts[order] = np.take(event[np.roll(opens, -1)] - event[opens] + 1, group)
    return ranks, counts


def _of_users(user: Array, chosen: Array) -> Mask:
    """Which rows belong to one of the chosen users."""
    is_chosen = np.zeros(max(user.max(initial=0), chosen.max(initial=0)) + 1, dtype=bool)
    is_chosen[chosen] = True
    return np.asarray(is_chosen[user])


def _running_limits(group: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Within each group, the greatest `low` so far, and the least `high` from here on."""
    order, size = stable_order(group), len(group)
    values, ranks = np.unique(np.append(low[order], high[order]), return_inverse=True)
    # With each group's ranks above all before it, one running maximum serves every group.
    offset = np.cumsum(changes(group[order])) * len(values)
    floor, ceiling = np.empty_like(low), np.empty_like(high)
    floor[order] = values[np.maximum.accumulate(ranks[:size] + offset) - offset]
    ceiling[order] = values[np.minimum.accumulate((ranks[size:] + offset)[::-1])[::-1] - offset]
    return floor, ceiling
