"""What users and items are called in an export: their own ids, or numbers from 1."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.draws import random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.errors import ConfigError

_PURPOSE = "encode_ids"


@dataclass(frozen=True)
class Labels:
    """`items` has a label for each item of the catalogue.

    A user's number is their lot's rank among those `drawn`. `original` has the old ids' types.
    """

    items: pl.Series
    seed: int = 0
    drawn: Array | None = None
    original: Mapping[str, pl.DataType] = field(default_factory=dict)

    @staticmethod
    def own(log: Log) -> "Labels":
        return Labels(log.dataset.catalogue.ids)

    @staticmethod
    def numbers(log: Log, seed: int, original: Mapping[str, pl.DataType]) -> "Labels":
        """Drawn by lot, since a model could learn from an order by first event or by old id."""
        used = np.flatnonzero(log.item_counts)
        order = np.argsort(
            random_keys(log.dataset.catalogue.keys[used], seed, _PURPOSE), kind="stable"
        )
        items = np.zeros(len(log.dataset.catalogue), dtype=np.int64)
        items[used[order]] = np.arange(1, len(used) + 1)
        drawn = np.sort(
            np.concatenate([*log.each(lambda e: random_user_keys(e, seed, _PURPOSE)[e.users])])
        )
        if (drawn[1:] == drawn[:-1]).any():
            raise ConfigError("Two users drew the same number. Export without split.encode_ids.")
        return Labels(pl.Series(items), seed, drawn, original)

    @property
    def encoded(self) -> bool:
        return self.drawn is not None

    def users(self, events: Events) -> pl.Series:
        """A label for each of the shard's users."""
        if self.drawn is None:
            return pl.Series(events.shard["user_id"])
        return pl.Series(
            np.searchsorted(self.drawn, random_user_keys(events, self.seed, _PURPOSE)) + 1
        )

    def user_map(self, events: Events) -> pl.DataFrame:
        both = {"id": self.users(events), "original_id": events.shard["user_id"]}
        return pl.DataFrame(both)[events.users]

    def item_map(self, log: Log) -> pl.DataFrame:
        both = pl.DataFrame({"id": self.items, "original_id": log.dataset.catalogue.ids})
        return both.filter(pl.col("id") > 0).sort("id")
