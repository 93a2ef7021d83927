"""Logged feedback as arrays: what was shown, with what chance, and what it earned."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, dense_codes, lazy, stable_order
from splitaudit.data.dataset import Dataset
from splitaudit.data.events import Events
from splitaudit.data.hashing import id_keys, random_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, verbatim_key
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.structs import struct

_ZERO = 1e-50  # A smaller chance is as good as 0, and its weight would overflow a variance.


@struct
class Feedback:
    """Rows in the order of the files, so that no sum depends on shards or threads.

    `table` has `row`, `unit_key`, `item` (codes), `time`, `reward`, `propensity`, `position`, any
    `request`, and the verbatim columns that were asked for. A *unit* is what the intervals
    resample: a user, or without users a request, or else a row.
    """

    table: pl.DataFrame
    dataset: Dataset
    seed: int

    @staticmethod
    def of(log: Log, columns: Sequence[str], seed: int) -> "Feedback":
        schema = log.dataset.schema
        sessionized, has_positions = schema.sessionized, Role.POSITION in schema.roles

        def rows(events: Events) -> pl.DataFrame:
            keys = events.spread(events.shard["user_key"])
            own = {
                "row": events.row.astype(np.int64),
                "unit_key": id_keys(events.column(Role.REAL_USER)) if sessionized else keys,
                "item": events.item,
                "time": events.time,
                "reward": events.column(Role.LABEL),
                "propensity": events.column(Role.PROPENSITY),
                "position": events.column(Role.POSITION) if has_positions else np.zeros(len(keys)),
            }
            if Role.REQUEST in schema.roles:
                own["request"] = events.column(Role.REQUEST)
            return pl.DataFrame(own | {verbatim_key(c): events.verbatim(c) for c in columns})

        table = pl.concat(log.each(rows), how="vertical_relaxed").rechunk()
        return Feedback(table[stable_order(table["row"].to_numpy())], log.dataset, seed)

    def __len__(self) -> int:
        return len(self.table)

    def where(self, kept: Mask) -> "Feedback":
        return self if kept.all() else Feedback(self.table.filter(kept), self.dataset, self.seed)

    def cells(self, column: str) -> pl.Series:
        """A column of the log, as the files have it."""
        return self.table[verbatim_key(column)]

    def place(self, index: int) -> str:
        """The file and row of one of these rows, for a message."""
        file, row = self.dataset.locate(self.table["row"][index])
        return f"{file}, row {row:,}"

    @lazy
    def item(self) -> Array:
        return self.table["item"].to_numpy()

    @lazy
    def propensity(self) -> Array:
        return self.table["propensity"].to_numpy()

    @property
    def has_propensity(self) -> Mask:
        """The rows whose propensity is a chance. A sum in 32 bits can end just above 1."""
        return np.asarray((self.propensity > _ZERO) & (self.propensity <= 1 + 1e-6))

    @lazy
    def reward(self) -> Array:
        """The label or amount. Labels of 1 and -1 count as 1 and 0."""
        reward = self.table["reward"].to_numpy()
        return np.asarray(np.maximum(reward, 0) if (np.abs(reward) == 1).all() else reward)

    @lazy
    def position(self) -> Array:
        """Each row's index among the `position_names`."""
        places = self.table["position"]
        return dense_codes(places.rank("dense").fill_null(0).to_numpy())

    @lazy
    def position_names(self) -> list[str]:
        places = self.table["position"].unique().sort()
        return ["none" if place is None else f"{place:g}" for place in places]

    @lazy
    def slot(self) -> Array:
        """A code for each pair of position and item."""
        return dense_codes(self.position, self.item)

    @lazy
    def unit(self) -> Array:
        """Each row's unit, numbered from 0."""
        return dense_codes(self.table["unit_key"].to_numpy())

    @property
    def unit_name(self) -> Literal["user", "request", "row"]:
        roles = self.dataset.schema.roles
        return "user" if Role.USER in roles else "request" if Role.REQUEST in roles else "row"

    @lazy
    def unit_rows(self) -> Array:
        """How many rows each unit has."""
        return np.bincount(self.unit).astype(np.float64)

    @property
    def wholes(self) -> dict[str, Array]:
        """Each row's request and user, numbered from 0, if the log has them."""
        found = {"user": self.unit} if self.unit_name == "user" else {}
        if "request" in self.table.columns:
            requests = self.table["request"].rank("dense").fill_null(0).to_numpy()
            found["request"] = dense_codes(self.unit, requests)
        return found

    def random_keys(self, column: str, purpose: str) -> Array:
        """A seeded random number for each row, the same wherever the column's value is."""
        return random_keys(self.table[column].to_numpy(), self.seed, purpose)

    def per_unit(self, values: Array) -> Array:
        """The sum of each unit's values."""
        return np.bincount(self.unit, values, len(self.unit_rows))

    def mean(self, values: Array) -> Jackknife:
        """The mean of a value for each row, as uncertain as the units make it."""
        return Jackknife.of_ratio(self.per_unit(values), self.unit_rows)


Contexts = Mapping[str, Array]
"""Ways to divide the rows by what was known before the draw: by name, a code for each row."""
