"""Some of one shard's events, each user's together and in order."""

from typing import Any

import numpy as np
import polars as pl

from splitaudit.data.arrays import (
    GOLDEN,
    Array,
    KeySet,
    Mask,
    among,
    bounds_among,
    bounds_of,
    changes,
    compress,
    in_long_runs,
    lazy,
    places_in_runs,
    recurring,
    run_bounds,
    seen_before,
    stable_order,
)
from splitaudit.data.schema import Role, declared_key, is_carried, verbatim_key
from splitaudit.data.shards import Shard
from splitaudit.data.summaries import Span, ValueCounts
from splitaudit.errors import ConfigError

NO_MATCH = np.iinfo(np.int64).max
_PER_EVENT = ("item", "time", "row", "kind", "tiebreak", "basket_code", "backdated", "slot")


class UndeclaredColumnError(ConfigError):
    """A pass asked for a column that its check did not declare."""


class Events:
    """A selection from a shard. A column is gathered when first used, and never stored.

    A shard has `item` (codes), `time` (ticks), `row` (position in the files) and any carried
    columns per event; `user_id` and `user_key` per user; `bounds`, where each user starts;
    and `duplicate_candidates`. With event types or labels, each event has a `kind`,
    and where `data.order_by` orders ties, a `tiebreak`. With baskets, the events of one lie
    together, and share a time and a `basket_code`.
    Declared columns stay in the order in which they were read, so that reordering events never
    touches them; `slot` is each event's index into them.
    Per-user arrays cover all the shard's users, so those of two selections line up.

    It is given by indices (`at`), which suit a few events, or by a `mask`, which suits many. The
    other, and the `bounds` unless they are given, are worked out when needed.
    """

    def __init__(
        self,
        shard: Shard,
        at: Array | None = None,
        mask: Mask | None = None,
        bounds: Array | None = None,
    ) -> None:
        self.shard, self._is_whole = shard, at is None and mask is None
        given = {"at": at, "mask": mask, "bounds": shard["bounds"] if self._is_whole else bounds}
        vars(self).update({name: value for name, value in given.items() if value is not None})

    @staticmethod
    def named(shard: Shard, name: str | None) -> "Events":
        """The selection that was `stored` under a name; without a name, every event."""
        if name is None or not len(shard[name]):
            return Events(shard)
        mask = np.unpackbits(shard[name], count=shard["bounds"][-1]).view(bool)
        return Events(shard, mask=mask, bounds=shard[f"{name}:bounds"].astype(np.int64))

    def stored(self, name: str) -> dict[str, Array]:
        """Columns that hold the selection: a bit for each event, or nothing for all of them."""
        if self._is_whole:
            return {name: np.zeros(0, dtype=np.uint8)}
        return {name: np.packbits(self.mask), f"{name}:bounds": self.bounds.astype(np.uint32)}

    def __len__(self) -> int:
        if "bounds" in vars(self):
            return int(self.bounds[-1])
        return len(self.at) if "at" in vars(self) else int(np.count_nonzero(self.mask))

    @lazy
    def at(self) -> Array:
        """Each event's index in the shard."""
        return np.arange(len(self)) if self._is_whole else np.flatnonzero(self.mask)

    @lazy
    def mask(self) -> Mask:
        """Which of the shard's events these are."""
        mask = np.full(int(self.shard["bounds"][-1]), self._is_whole)
        if not self._is_whole:
            mask[self.at] = True
        return mask

    @property
    def _by_index(self) -> bool:
        """Whether the events are so few that their indices are cheaper to work with than a mask."""
        is_counted = "at" in vars(self) or "bounds" in vars(self)
        return bool(is_counted and len(self) * 16 < self.shard["bounds"][-1])

    @property
    def _is_sparse(self) -> bool:
        """Whether the events are so much fewer than the users that work for each user tells."""
        return "at" in vars(self) and len(self.at) * 8 < len(self.shard["bounds"])

    @lazy
    def _in_long_runs(self) -> bool:
        """Whether to select by the mask, which copies run by run and beats indices on long runs."""
        return not ("at" in vars(self) or self._by_index) and in_long_runs(self.mask)

    # Columns

    def column(self, name: str) -> pl.Series:
        """Each event's value in a column that the check declared, or in one with a further role.

        Without `sessionize`, the `real_user` is the user.
        """
        if (key := declared_key(name)) in self.shard and not isinstance(name, Role):
            values: pl.Series = self.shard[key].gather(self._slots)
            return values.alias(name)
        if is_carried(name) and name in self.shard:
            return pl.Series(name, self._stored(name))
        if name == Role.REAL_USER:
            return pl.Series(name, self.shard["user_id"]).gather(self.user)
        raise UndeclaredColumnError(
            f"The column '{name}' was not declared. "
            f'Declare it on the check that reads it: @check(columns=["{name}"]).'
        )

    def verbatim(self, name: str) -> pl.Series:
        """Each event's cell, as the file has it, in a column that a step or a study asked for."""
        return self.column(verbatim_key(name))

    @lazy
    def _slots(self) -> pl.Series:
        """Each event's row in the declared columns, which are not sorted."""
        return pl.Series(self._stored("slot"))

    def _stored(self, key: str) -> Any:
        """These events' values in one of the shard's per-event columns."""
        return self._of(self.shard[key])

    def _of(self, whole: Any) -> Any:
        """These events' entries of an array or series that covers the whole shard."""
        if self._is_whole:
            return whole
        if isinstance(whole, pl.Series):
            return whole[self.at]
        if "at" in vars(self) or self._by_index:
            return whole.take(self.at)
        return compress(whole, self.mask)

    @lazy
    def item(self) -> Array:
        return self.narrow_item.astype(np.int64)

    @lazy
    def narrow_item(self) -> Array:
        """`item` in 32 bits, which are faster to compare but slower to index by."""
        return np.asarray(self._stored("item"))

    @lazy
    def time(self) -> Array:
        return self.narrow_time.astype(np.int64, copy=False)

    @lazy
    def span(self) -> Span | None:
        """The first and the last time."""
        firsts, lasts = self._outer_times
        return Span(firsts.min().item(), lasts.max().item()) if len(self) else None

    @lazy
    def narrow_time(self) -> Array:
        """`time` as the shard has it: in 32 unsigned bits if they hold it, as they do seconds."""
        return np.asarray(self._stored("time"))

    @lazy
    def row(self) -> Array:
        return np.asarray(self._stored("row"))

    @lazy
    def kind(self) -> Array:
        """Integers that are equal where the event type, the label and the basket all are."""
        return self._optional("kind")

    @lazy
    def is_positive(self) -> Mask:
        """Events with a label above 0, or all in a log without labels. The others are negatives."""
        if Role.LABEL not in self.shard:
            return np.ones(len(self), dtype=bool)
        return np.asarray(self._of(self.shard[Role.LABEL].to_numpy() > 0))

    @lazy
    def identity(self) -> tuple[Array, ...]:
        """Keys that agree only between rows of one event.

        They stand for the user, item, time, event type, label, basket and `order_by` columns.
        """
        return self.pairs, self.time, self.kind, self._optional("tiebreak")

    def _optional(self, name: str) -> Array:
        """A column, or zeros if the shard lacks it."""
        return self._stored(name) if name in self.shard else np.zeros(len(self), dtype=np.uint8)

    @lazy
    def user(self) -> Array:
        """Each event's index into the per-user arrays."""
        if self._is_sparse:
            return np.searchsorted(self.shard["bounds"], self.at, side="right") - 1
        return self._spread_users(self.users)

    @lazy
    def position(self) -> Array:
        """How many of the user's events come before."""
        return np.arange(len(self)) - self.spread(self.bounds[:-1])

    @lazy
    def pairs(self) -> Array:
        """One number for each distinct (user, item)."""
        users = self.user << 32 if self._is_sparse else self._spread_users(self.users << 32)
        users |= self.narrow_item
        return users

    # Users

    @lazy
    def bounds(self) -> Array:
        """Where each of the shard's users starts among these events, and then their end."""
        whole: Array = self.shard["bounds"]
        if self._is_sparse:
            return bounds_of(np.bincount(self.user, minlength=len(whole) - 1))
        if self._by_index and len(whole) * 32 < whole[-1]:
            return np.searchsorted(self.at, whole)
        return bounds_among(self.mask, whole)

    @lazy
    def lengths(self) -> Array:
        """How many of these events each of the shard's users has."""
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def length_counts(self) -> ValueCounts:
        """How many of `users` have each number of events."""
        return ValueCounts.of(self.lengths.take(self.users))

    @lazy
    def present(self) -> Mask:
        """Which of the shard's users have an event here."""
        return self.lengths > 0

    @lazy
    def users(self) -> Array:
        """The users who have events here."""
        return np.flatnonzero(self.present)

    @lazy
    def starts(self) -> Array:
        """Where each of `users` has their first event."""
        return self.bounds.take(self.users)

    @lazy
    def ends(self) -> Array:
        """Where each of `users` has their last event."""
        return self.bounds[1:].take(self.users) - 1

    def spread(self, per_user: Array) -> Array:
        """A per-user array as a per-event one: each event gets its user's value."""
        if len(self) < 2 * len(self.shard["bounds"]):  # Repeating pays for absent users too.
            return per_user.take(self.user)
        return np.repeat(per_user, self.lengths)

    def _spread_users(self, values: Array) -> Array:
        """As `spread`, for one value for each of `users`."""
        return np.repeat(values, self.lengths.take(self.users))

    def per_user(self, values: Array, absent: Any) -> Array:
        """One value for each of `users` as a per-user array, with `absent` for the other users."""
        result = np.full(len(self.lengths), absent, dtype=values.dtype)
        result[self.users] = values
        return result

    def count(self, mask: Mask) -> Array:
        """Per user, the number of events for which the mask holds."""
        return np.diff(bounds_among(mask, self.bounds))

    # Baskets. In a log without them, every event is a basket of its own.

    @property
    def has_baskets(self) -> bool:
        return "basket_code" in self.shard

    @lazy
    def basket_code(self) -> Array:
        """One number for each of the shard's baskets."""
        return self._stored("basket_code").astype(np.int64) if self.has_baskets else self.at

    @property
    def backdated(self) -> Mask:
        """Events that happened over a day after their basket began, yet have its time."""
        return self._optional("backdated").astype(bool)

    @property
    def baskets(self) -> "Events":
        """The first event of each basket, which stands for it where baskets are counted."""
        return self.where(changes(self.basket_code)) if self.has_baskets else self

    @property
    def place_in_basket(self) -> Array:
        """How many events of its basket come before each event."""
        if not self.has_baskets:
            return np.zeros(len(self), dtype=np.int64)
        return places_in_runs(self.basket_code)

    def spread_baskets(self, per_basket: Array) -> Array:
        """One value for each of `baskets` as a per-event array."""
        if not self.has_baskets:
            return per_basket
        return per_basket.take(np.cumsum(changes(self.basket_code)) - 1)

    def in_baskets_of(self, chosen: "Events") -> "Events":
        """The `chosen` events, which are some of these, with the others of their baskets."""
        return self.where(same_basket(self, chosen)) if self.has_baskets else chosen

    @property
    def first_basket(self) -> "Events":
        """The events of each user's first basket."""
        return self.in_baskets_of(self.first)

    # Neighbours

    def like_previous(self, *values: Array) -> Mask:
        """Events with the same values as their user's previous event."""
        same = ~changes(*values)
        same[self.starts] = False
        return same

    @lazy
    def follows(self) -> Mask:
        """Events that are not their user's first."""
        follows = np.ones(len(self), dtype=bool)
        follows[self.starts] = False
        return follows

    @lazy
    def gaps(self) -> Array:
        """The time between each user's neighbouring baskets, in the type of `narrow_time`."""
        if (baskets := self.baskets) is not self:
            return baskets.gaps
        return compress(np.diff(self.narrow_time), self.follows[1:])

    @lazy
    def lifetimes(self) -> Array:
        """The time from first to last event, for each of `users`."""
        firsts, lasts = self._outer_times
        return np.subtract(lasts, firsts, dtype=np.int64)

    @lazy
    def _outer_times(self) -> tuple[Array, Array]:
        """The time of the first event and that of the last, for each of `users`."""
        return self.narrow_time.take(self.starts), self.narrow_time.take(self.ends)

    @lazy
    def tied(self) -> Mask:
        """Events after the first of equal (user, time)."""
        return self.like_previous(self.narrow_time)

    @lazy
    def consecutive_repeats(self) -> Mask:
        """Events with the item and `kind` of their user's previous one."""
        return self.like_previous(self.narrow_item, *([self.kind] if "kind" in self.shard else []))

    @lazy
    def repeats(self) -> Mask:
        """Events after the first of equal (user, item)."""
        return seen_before(self.user, self.item)

    @lazy
    def repeats_of_kind(self) -> Mask:
        """Events after the first of equal (user, item, `kind`)."""
        return seen_before(self.user, self.item, self.kind)

    @lazy
    def repeats_per_user(self) -> Array:
        """Per user, the number of `repeats`. It is faster than finding which they are."""
        return self.count(self.like_previous(self.sorted_items))

    @lazy
    def sorted_items(self) -> Array:
        """The items, with each user's in ascending order.

        A key of 32 bits sorts over twice as fast as one of 64. The item leaves it few bits for
        the user, so users are sorted in blocks, which are also small enough for the CPU's cache.
        """
        bits, users = int(self.narrow_item.max(initial=0)).bit_length(), len(self.users)
        keys = self._spread_users(np.arange(users, dtype=np.uint32) << np.uint32(bits))
        keys |= self.narrow_item
        in_cache = (users << 15) // max(len(self), 1)
        for block in np.split(keys, self.starts[:: 1 << min(32 - bits, in_cache.bit_length())]):
            block.sort()
        keys &= np.uint32((1 << bits) - 1)
        return keys

    @lazy
    def ties(self) -> tuple[Array, Array]:
        """The indices of the events that share their time with a neighbour, and each one's tie."""
        members = self.tied.copy()
        members[:-1] |= self.tied[1:]
        at = np.flatnonzero(members)
        return at, np.cumsum(~self.tied.take(at))

    @lazy
    def duplicates(self) -> Mask:
        """Events after the first of equal `identity`, request and position."""
        return np.asarray(self._of(self.duplicate_events.mask))

    @lazy
    def duplicate_events(self) -> "Events":
        """The `duplicates` themselves."""
        candidates = self.duplicate_candidates
        places = (candidates.column(r) for r in (Role.REQUEST, Role.POSITION) if r in self.shard)
        return candidates.where(seen_before(*candidates.identity, *map(_codes, places)))

    @lazy
    def duplicate_candidates(self) -> "Events":
        """The few events that any other in the shard may equal in user, item and time."""
        return Events(self.shard, self.within(self._is_candidate).at)

    @property
    def _is_candidate(self) -> Mask:
        """Which of all the shard's events are `duplicate_candidates`."""
        size = self.shard["bounds"][-1]
        return np.unpackbits(self.shard["duplicate_candidates"], count=size).view(bool)

    def find_duplicate_candidates(self) -> Array:
        """A packed bit for each event that another equals in user, item and time.

        A shard stores them when it is made, so that later searches for duplicates need no sort.
        """
        at, tie = self.ties
        item = self.narrow_item.take(at)
        # Hashes of 32 bits sort quickly, and leave few events for the exact search.
        hashes = tie.astype(np.uint32) * GOLDEN.astype(np.uint32) + item.astype(np.uint32)
        ordered = np.sort(hashes)
        shared = KeySet(compress(ordered, ~changes(ordered)).astype(np.int64))
        few = shared.candidates(hashes.astype(np.int64))
        is_candidate = np.zeros(len(self), dtype=bool)
        is_candidate[at.take(few.take(recurring(tie.take(few), item.take(few))))] = True
        return np.packbits(is_candidate)

    # Selections

    def take(self, indices: Array) -> "Events":
        """The events at these indices among these events."""
        return Events(self.shard, indices if self._is_whole else self.at.take(indices))

    def where(self, flag: Mask) -> "Events":
        """The events for which a flag, one for each of these events, is set."""
        if flag.all():
            return self
        if self._is_whole:
            return Events(self.shard, mask=flag)
        if not self._in_long_runs:
            return self.take(np.flatnonzero(flag))
        mask = self.mask.copy()
        mask[self.mask] = flag
        return Events(self.shard, mask=mask)

    @property
    def positives(self) -> "Events":
        """The events that the users chose. No other is a next item, history or a hit."""
        return self.where(self.is_positive) if Role.LABEL in self.shard else self

    def within(self, mask: Mask) -> "Events":
        """As `where`, for a mask over all the shard's events."""
        if self._by_index:
            return self.where(mask.take(self.at))
        kept = Events(self.shard, mask=self.mask & mask)
        return self if len(kept) == len(self) else kept

    def between(self, after: int | None, until: int | None) -> "Events":
        """The events later than one time, and no later than another."""
        if after is None and until is None:
            return self
        time = self.narrow_time if self._by_index else self.shard["time"]
        inside = time <= until if after is None else time > after
        if after is not None and until is not None:
            inside &= time <= until
        return self.where(inside) if self._by_index else self.within(inside)

    def in_rows(self, rows: range) -> "Events":
        """The events at these positions in the files."""
        return self.where((self.row >= rows.start) & (self.row < rows.stop))

    def of_users(self, chosen: Mask) -> "Events":
        """The events of the users that a per-user mask selects."""
        if not (self.present & ~chosen).any():
            return self
        bounds = bounds_of(self.lengths * chosen)
        if self._by_index:
            return Events(self.shard, self.at[self.spread(chosen)], bounds=bounds)
        edges = run_bounds(chosen)
        theirs = np.repeat(chosen.take(edges[:-1]), np.diff(self.shard["bounds"].take(edges)))
        return Events(self.shard, mask=self.mask & theirs, bounds=bounds)

    @property
    def first(self) -> "Events":
        """Each user's first event."""
        return self.take(self.starts)

    @property
    def last(self) -> "Events":
        """Each user's last event."""
        return self.take(self.ends)

    def before(self, marks: "Events") -> "Events":
        """The events before their user's first basket in `marks`; none for a user without one."""
        whole, users = self.shard["bounds"], marks.users
        edges = np.stack([whole.take(users), marks.first.at], axis=1).ravel()
        runs = np.diff(edges, prepend=0, append=whole[-1])
        earlier = self.within(np.repeat(np.arange(len(runs)) % 2 == 1, runs))
        return earlier.where(~same_basket(earlier, marks.first)) if self.has_baskets else earlier

    def __or__(self, other: "Events") -> "Events":
        return Events(self.shard).where(self.mask | other.mask)._counted_from(self, other, 1)

    def __sub__(self, other: "Events") -> "Events":
        return self.within(~other.mask)._counted_from(self, other, -1) if len(other) else self

    def _counted_from(self, one: "Events", other: "Events", sign: int) -> "Events":
        """These events, spared a count by user if they are `one` plus or minus all of `other`."""
        known = ["bounds" in vars(events) for events in (self, one, other)]
        if known == [False, True, True] and len(self) == len(one) + sign * len(other):
            vars(self)["bounds"] = one.bounds + sign * other.bounds
        return self

    def rearranged(self, order: Array | None = None) -> dict[str, Any]:
        """The per-event columns of a new shard that holds these events alone."""
        chosen = self if order is None else self.take(order)
        names = [name for name in self.shard if name in _PER_EVENT or is_carried(name)]
        columns = {name: chosen._stored(name) for name in names}
        return columns | {"duplicate_candidates": np.packbits(chosen._of(self._is_candidate))}


def _codes(cells: pl.Series) -> Array:
    """Integers from 1 that are equal where the cells are, and 0 for a missing one."""
    return cells.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def same_item(events: Events, others: Events) -> Mask:
    """Events whose user has the same item among the others."""
    others = others.of_users(events.present)
    if len(events) > len(events.users):
        return among(events.pairs, others.pairs)
    # With one event for each user, as most targets are, there is nothing to search.
    is_same = others.narrow_item == others.spread(events.per_user(events.narrow_item, 0))
    return np.asarray(others.count(is_same).take(events.users) > 0)


def same_basket(events: Events, others: Events) -> Mask:
    """Events whose basket has an event among the others."""
    return np.isin(events.basket_code, others.basket_code, kind="table")


def request_tails(events: Events, moment: int, longest: int) -> Events:
    """The rows after a moment whose request began by then. Only rows within `longest` count."""
    heads, later = (
        events.between(moment - longest, moment),
        events.between(moment, moment + longest),
    )
    codes = _codes(pl.concat([later.column(Role.REQUEST), heads.column(Role.REQUEST)]))
    own, begun = np.split(np.concatenate([later.user, heads.user]) << 32 | codes, [len(later)])
    return later.where(np.isin(own, begun) & (codes[: len(later)] > 0))


def same_event(events: Events, others: Events) -> Mask:
    """Events whose `identity` is among the others."""
    found, own = others.mask.copy(), events.duplicate_candidates
    if len(own) and len(theirs := others.duplicate_candidates):
        keys = [np.concatenate(both) for both in zip(theirs.identity, own.identity, strict=True)]
        order = stable_order(*keys)
        starts = changes(*(key.take(order) for key in keys))
        matched = np.empty(len(order), dtype=bool)
        matched[order] = (order[starts] < len(theirs)).take(np.cumsum(starts) - 1)
        found[own.at] = matched[len(theirs) :]
    return found.take(events.at)


def lags(events: Events, others: Events) -> Array:
    """Each event's time minus that of the nearest other of the same user, item and kind.

    It is `NO_MATCH` where there is none.
    """
    result = np.full(len(events), NO_MATCH)
    others = others.of_users(events.present)
    others = others.take(KeySet(events.pairs).candidates(others.pairs))
    if not len(others):
        return result
    hopeful = KeySet(others.pairs).candidates(events.pairs)
    events = events.take(hopeful)
    pair, kind, time = (
        np.concatenate([getattr(others, key), getattr(events, key)])
        for key in ("pairs", "kind", "time")
    )
    order = stable_order(pair, kind, time)
    group, time = np.cumsum(changes(pair.take(order), kind.take(order))), time.take(order)
    own, theirs = np.flatnonzero(order >= len(others)), np.flatnonzero(order < len(others))
    following, found = np.searchsorted(theirs, own), result.take(hopeful)
    for neighbour in (theirs.take(at, mode="clip") for at in (following - 1, following)):
        lag = time.take(own) - time.take(neighbour)
        nearer = (group.take(own) == group.take(neighbour)) & (np.abs(lag) < np.abs(found))
        found[nearer] = lag[nearer]
    result[hopeful.take(order.take(own) - len(others))] = found
    return result
