"""Users' events as models see them: a row of item codes for each user, oldest first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from splitaudit.log.arrays import Array, Mask, bounds_of, runs, stable_order
from splitaudit.log.events import Events
from splitaudit.log.lazy import lazy
from splitaudit.log.mixing import lots


@dataclass(frozen=True)
class Histories:
    """Row r has the events from `bounds[r]` to `bounds[r + 1]` of `item` and `time`.

    `user_id` is each row's user as the log spells it, and `user_key` a number that stands for it.
    """

    user_id: pl.Series
    user_key: Array
    bounds: Array
    item: Array
    time: Array

    @staticmethod
    def of(events: Events, users: Array) -> "Histories":
        """The events of one shard, with a row for each of `users`, who must own them all."""
        return Histories(
            events.shard["user_id"].gather(users),
            events.shard["user_key"].take(users),
            bounds_of(events.lengths.take(users)),
            events.column("item").astype(np.int32),
            events.time,
        )

    @staticmethod
    def joined(parts: Sequence["Histories"]) -> "Histories":
        return Histories(
            pl.concat([part.user_id.to_frame() for part in parts], how="vertical_relaxed")[:, 0],
            np.concatenate([part.user_key for part in parts]),
            bounds_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.item for part in parts]),
            np.concatenate([part.time for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.user_key)

    @lazy
    def lengths(self) -> Array:
        return np.diff(self.bounds)

    @property
    def row(self) -> Array:
        """Each event's row."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def age(self) -> Array:
        """How many of its row's events come after each event."""
        return np.asarray(np.repeat(self.bounds[1:] - 1, self.lengths) - np.arange(len(self.item)))

    def take(self, rows: Array, lengths: Array | None = None) -> "Histories":
        """These rows, or the first `lengths` events of each."""
        lengths = self.lengths.take(rows) if lengths is None else lengths
        at = runs(self.bounds.take(rows), lengths)
        users = self.user_id.gather(rows), self.user_key.take(rows)
        return Histories(*users, bounds_of(lengths), self.item.take(at), self.time.take(at))

    def where(self, kept: Mask) -> "Histories":
        """The same rows with only these events."""
        at = np.flatnonzero(kept)
        bounds = np.searchsorted(at, self.bounds)
        return replace(self, bounds=bounds, item=self.item.take(at), time=self.time.take(at))

    def newest(self, count: int) -> "Histories":
        return self.where(self.age < count)

    def shuffled(self, seed: int) -> "Histories":
        """Each row's events in a random order, which depends on nothing but that row."""
        places = np.repeat(self.user_key, self.lengths) + self.age.astype(np.uint64)
        order = stable_order(self.row, lots(places, seed, "order") >> 40)
        return replace(self, item=self.item.take(order), time=self.time.take(order))

    def matrix(self, items: int) -> csr_array:
        """Rows by items: 1 where the row has the item, however often."""
        ones: Array = np.ones(len(self.item), dtype=np.float32)
        bounds: Array = self.bounds.astype(np.int32 if len(ones) < 2**31 else np.int64)
        matrix = csr_array((ones, self.item.copy(), bounds), shape=(len(self), items))
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix
