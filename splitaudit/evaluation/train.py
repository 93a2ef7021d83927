"""What a model is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from splitaudit.data.arrays import Array, lazy
from splitaudit.data.dataset import Dataset
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.evaluation.cases import Cases, Histories

T = TypeVar("T")


def histories_of(log: Log) -> Histories:
    """The log as a row for each user, in an order that sharding cannot change."""
    joined = Histories.joined(list(log.each(lambda events: Histories.of(events, events.users))))
    return joined.take(np.argsort(joined.user_key, kind="stable"))


@dataclass(frozen=True, eq=False)
class Train:
    """The train events, with their `items` distinct items numbered from 0.

    The numbers follow a fixed random key of each item's id. Wherever scores are equal the lower
    number goes first, so neither ids nor the order of the file can decide a tie. `code_of` turns
    the dataset's codes into these numbers; those of cold items are `items` or more.
    """

    histories: Histories
    items: int
    code_of: Array
    dataset: Dataset
    validation: Cases | None = None
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        events: Histories, dataset: Dataset, seed: int, validation: Cases | None = None
    ) -> "Train":
        """Numbers the items of `events`. They and `validation` hold the dataset's codes."""
        cold = np.bincount(events.item, minlength=len(dataset.catalogue)) == 0
        order = np.lexsort((random_keys(dataset.catalogue.keys, seed, "tie key"), cold))
        code_of = np.empty(len(order), dtype=np.int32)
        code_of[order] = np.arange(len(order))
        histories = replace(events, item=code_of.take(events.item))
        return Train(histories, int(np.count_nonzero(~cold)), code_of, dataset, validation)

    @lazy
    def item_ids(self) -> pl.Series:
        """The id that the log gives to each number."""
        return self.dataset.catalogue.ids.gather(self._dataset_codes)

    @lazy
    def item_keys(self) -> Array:
        """The hash of each item's id, by its number."""
        return self.dataset.catalogue.keys.take(self._dataset_codes)

    @lazy
    def _dataset_codes(self) -> Array:
        return np.argsort(self.code_of)[: self.items]

    @lazy
    def counts(self) -> Array:
        """How many events each item has."""
        return np.bincount(self.histories.item, minlength=self.items)

    @lazy
    def matrix(self) -> csr_array:
        """The binary matrix of users by items."""
        return self.histories.matrix(self.items)

    def rows_of(self, users: Histories) -> Array:
        """Each user's row in train, or -1 for one who has no event there."""
        keys = self.histories.user_key
        at = np.searchsorted(keys, users.user_key).clip(max=len(keys) - 1)
        known = (keys.take(at) == users.user_key) & (self.histories.lengths.take(at) > 0)
        return np.where(known, at, -1)

    def known(self, inputs: Histories) -> Histories:
        """Inputs in train's numbers, without the cold items, of which a model knows nothing."""
        item = self.code_of.take(inputs.item)
        return replace(inputs, item=item).where(item < self.items)

    def shared(self, key: object, compute: Callable[[], T]) -> T:
        """The result of `compute`, cached under `key` for the other models on this train."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]  # type: ignore[no-any-return]
