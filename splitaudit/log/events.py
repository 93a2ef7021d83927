"""Some of one shard's events, each user's together and in order."""

from typing import Any

import numpy as np
import polars as pl

from splitaudit.log.arrays import Array, Mask, ascending, changes, seen_before
from splitaudit.log.lazy import lazy
from splitaudit.log.shards import Shard
from splitaudit.log.source import CARRIED


class Events:
    """A selection from a shard. A column is gathered when first used, and never stored.

    A shard has `item` (codes), `time` (ticks), `row` (position in the files) and any carried
    columns per event; `user_id` and `user_key` per user; and `bounds`, where each user starts.
    Per-user arrays cover all the shard's users, so those of two selections line up.
    """

    def __init__(self, shard: Shard, at: Array | None = None) -> None:
        self.shard, self._at = shard, at

    @staticmethod
    def named(shard: Shard, name: str | None) -> "Events":
        """The selection that was `stored` under a name; without a name, every event."""
        return Events(shard) if name is None or not len(shard[name]) else _Stored(shard, name)

    def stored(self, name: str) -> dict[str, Array]:
        """Columns that hold the selection: a bit for each event, or nothing for all of them."""
        if self._at is None:
            return {name: np.zeros(0, dtype=np.uint8)}
        return {name: np.packbits(self.mask), f"{name}:bounds": self.bounds.astype(np.uint32)}

    def __len__(self) -> int:
        return int(self.shard["bounds"][-1]) if self._at is None else len(self._at)

    # Columns

    def column(self, name: str) -> Any:
        whole = self.shard[name]
        if self._at is None:
            return whole
        return whole.gather(self._at) if isinstance(whole, pl.Series) else whole.take(self._at)

    @lazy
    def at(self) -> Array:
        """Each event's index in the shard."""
        return np.arange(len(self)) if self._at is None else self._at

    @lazy
    def item(self) -> Array:
        return np.asarray(self.column("item").astype(np.int64))

    @lazy
    def time(self) -> Array:
        return np.asarray(self.column("time"))

    @lazy
    def row(self) -> Array:
        return np.asarray(self.column("row"))

    @lazy
    def user(self) -> Array:
        """Each event's index into the per-user arrays."""
        return self.spread(np.arange(len(self.lengths)))

    @lazy
    def position(self) -> Array:
        """How many of the user's events come before."""
        return np.arange(len(self)) - self.spread(self.bounds[:-1])

    @lazy
    def pairs(self) -> Array:
        """One number for each distinct (user, item)."""
        return self.spread(np.arange(len(self.lengths)) << 32) | self.item

    # Users

    @lazy
    def bounds(self) -> Array:
        bounds: Array = self.shard["bounds"]
        if self._at is None:
            return bounds
        if len(bounds) * 12 < bounds[-1] and len(bounds) < 8 * len(self._at):
            return np.searchsorted(self._at, bounds)
        if len(self._at) * 8 < len(bounds):  # Few events: place them among the users instead.
            users = np.searchsorted(bounds, self._at, side="right")
            return np.cumsum(np.bincount(users, minlength=len(bounds)))
        running = np.zeros(bounds[-1] + 1, dtype=np.int64)
        running[1:] = self.mask
        return np.cumsum(running, out=running).take(bounds)

    @lazy
    def lengths(self) -> Array:
        return self.bounds[1:] - self.bounds[:-1]

    @lazy
    def present(self) -> Mask:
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
        return self.bounds.take(self.users + 1) - 1

    def spread(self, per_user: Array) -> Array:
        return np.repeat(per_user, self.lengths)

    def per_user(self, values: Array, absent: Any) -> Array:
        """Values for `users` as a per-user array."""
        result = np.full(len(self.lengths), absent, dtype=values.dtype)
        result[self.users] = values
        return result

    def count(self, mask: Mask) -> Array:
        """Per user, the events for which the mask holds."""
        return self.per_user(np.add.reduceat(mask, self.starts, dtype=np.int32), 0)

    # Neighbours

    def like_previous(self, values: Array) -> Mask:
        """Events with the same value as their user's previous event."""
        same = ~changes(values)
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
        """The time between each user's neighbouring events."""
        return (self.time[1:] - self.time[:-1]).take(np.flatnonzero(self.follows[1:]))

    @lazy
    def lifetimes(self) -> Array:
        return np.asarray(self.time.take(self.ends) - self.time.take(self.starts))

    @lazy
    def tied(self) -> Mask:
        """Events after the first of equal (user, time)."""
        return self.like_previous(self.time)

    @lazy
    def consecutive_repeats(self) -> Mask:
        return self.like_previous(self.item)

    @lazy
    def repeats(self) -> Mask:
        """Events after the first of equal (user, item)."""
        return seen_before(self.user, self.item)

    @lazy
    def repeats_per_user(self) -> Array:
        """The count of `repeats`, which needs only a plain sort."""
        items = int(self.item.max(initial=0)) + 1
        firsts = np.cumsum(self.present) - 1
        return self.count(~changes(ascending(self.spread(firsts * items) + self.item)))

    @lazy
    def ties(self) -> tuple[Array, Array]:
        """The events that share their time with a neighbour, and a number for each such tie."""
        members = self.tied.copy()
        members[:-1] |= self.tied[1:]
        at = np.flatnonzero(members)
        return at, np.cumsum(~self.tied.take(at))

    @lazy
    def duplicates(self) -> Mask:
        """Events after the first of equal (user, item, time)."""
        at, tie = self.ties
        duplicates = np.zeros(len(self), dtype=bool)
        duplicates[at[seen_before(tie, self.item.take(at))]] = True
        return duplicates

    # Selections

    def take(self, indices: Array) -> "Events":
        return Events(self.shard, indices if self._at is None else self._at.take(indices))

    def where(self, mask: Mask) -> "Events":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def of_users(self, chosen: Mask) -> "Events":
        return self.where(self.spread(chosen)) if (self.present & ~chosen).any() else self

    @property
    def first(self) -> "Events":
        return self.take(self.starts)

    @property
    def last(self) -> "Events":
        return self.take(self.ends)

    def before(self, marks: "Events") -> "Events":
        """Events before their user's first mark. Users without a mark have none."""
        own = self.of_users(marks.present)
        return own.where(own.at < own.spread(marks.per_user(marks.first.at, 0)))

    def __or__(self, other: "Events") -> "Events":
        return Events(self.shard, np.flatnonzero(self.mask | other.mask))

    def __sub__(self, other: "Events") -> "Events":
        return self.where(~other.mask.take(self.at)) if len(other) else self

    @lazy
    def mask(self) -> Mask:
        """Which of the shard's events these are."""
        mask = np.full(int(self.shard["bounds"][-1]), self._at is None)
        if self._at is not None:
            mask[self._at] = True
        return mask

    def rearranged(self, order: Array | None = None) -> dict[str, Any]:
        """The per-event columns of a new shard that holds these events alone."""
        chosen = self if order is None else self.take(order)
        names = [n for n in self.shard if n in ("item", "time", "row") or n.startswith(CARRIED)]
        return {name: chosen.column(name) for name in names}


class _Stored(Events):
    """Most passes need only a column or two, which the mask gives without any indices."""

    def __init__(self, shard: Shard, name: str) -> None:
        self.shard, self._name = shard, name

    def __len__(self) -> int:
        return int(self.shard[f"{self._name}:bounds"][-1])

    @lazy
    def mask(self) -> Mask:
        return np.unpackbits(self.shard[self._name], count=self.shard["bounds"][-1]).view(bool)

    @lazy
    def bounds(self) -> Array:
        return np.asarray(self.shard[f"{self._name}:bounds"].astype(np.int64))

    @lazy
    def _at(self) -> Array:  # type: ignore[override]
        return np.flatnonzero(self.mask)

    @lazy
    def _in_long_runs(self) -> bool:
        """A mask copies run by run, so it beats indices only where the runs are long."""
        bits = self.shard[self._name]
        return bool(np.count_nonzero(bits + np.uint8(1) > 1) * 16 < len(bits))

    def column(self, name: str) -> Any:
        whole = self.shard[name]
        if isinstance(whole, np.ndarray) and self._in_long_runs:
            return whole[self.mask]
        return super().column(name)
