"""A subset's fingerprint: its events and each user's order, whatever the format or the shards."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.log.arrays import GOLDEN, Array
from splitaudit.log.clock import Clock
from splitaudit.log.events import Events
from splitaudit.log.mixing import checksums, id_keys, spell_fingerprint


class Content(NamedTuple):
    events: int = 0
    total: int = 0

    @property
    def fingerprint(self) -> str:
        return spell_fingerprint(self.total)


@dataclass(frozen=True)
class Fingerprinter:
    """`item_keys` are of the ids that the file has for the catalogue's items."""

    item_keys: Array
    clock: Clock
    roles: tuple[str, ...]

    def __call__(self, events: Events, users: pl.Series) -> Content:
        """`users` are the ids that the file has for the shard's users."""
        if not len(events):
            return Content()
        user_keys = id_keys(users.gather(events.users))
        # A number for each (user, position), made with one pass over the events.
        before = user_keys * GOLDEN - events.starts.astype(np.uint64)
        places = np.repeat(before, events.lengths.take(events.users))
        places += np.arange(len(events), dtype=np.uint64)
        columns = [places, self.item_keys.take(events.item)]
        if self.clock.ordered:
            columns.append(events.time * (10**9 // self.clock.per_second))
        columns += [_keys(events.column(role)) for role in self.roles]
        return Content(len(events), int(checksums(*columns).sum()))


def _keys(cells: pl.Series) -> Array:
    if cells.dtype.is_float():  # A 32-bit rating comes back from text with 64.
        return cells.cast(pl.Float32).fill_null(np.inf).to_numpy().view(np.uint32)
    texts = cells.cast(pl.String).fill_null("")
    kinds = texts.unique()
    return texts.replace_strict(kinds, pl.Series(id_keys(kinds))).to_numpy()
