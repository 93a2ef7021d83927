"""Counting the events or targets for which something holds, with the first few as examples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask
from splitaudit.data.dataset import Dataset
from splitaudit.data.events import Events
from splitaudit.data.schema import Role
from splitaudit.data.summaries import Least
from splitaudit.results import Example

EXAMPLES = 5


@dataclass(frozen=True)
class Share:
    """`count` of `total`. `flag` marks the counted targets, for `Report.targets`."""

    count: int
    total: int
    examples: list[Example] = field(default_factory=list, compare=False)
    flag: Callable[[Any], Mask] | None = field(default=None, compare=False)


class Flagged(NamedTuple):
    """A `Share` that merges across shards. `first` has examples as (row, user id, item, time)."""

    hits: int
    total: int
    first: Least

    @staticmethod
    def of(flagged: Events, total: int) -> "Flagged":
        """Counts these events of a total, and keeps the first few in file order as examples."""
        entries = []
        if len(flagged):
            chosen = flagged.take(_least(flagged.row))
            owners = np.searchsorted(chosen.shard["bounds"], chosen.at, side="right") - 1
            users = [str(chosen.shard["user_id"][owner]) for owner in owners.tolist()]
            if Role.REAL_USER in chosen.shard:
                users = [*map(str, chosen.column(Role.REAL_USER))]
            columns = (chosen.row.tolist(), users, chosen.item.tolist(), chosen.time.tolist())
            entries = sorted(zip(*columns, strict=True))
        return Flagged(len(flagged), total, Least(entries, EXAMPLES))

    @staticmethod
    def where(events: Events, flag: Mask) -> "Flagged":
        """As `of`, for the events that the mask flags, out of all."""
        return Flagged.of(events.take(np.flatnonzero(flag)), len(events))

    def share(self, dataset: Dataset, flag: Callable[[Any], Mask] | None = None) -> Share:
        """The merged counts as a `Share`, with each example located in its file."""
        examples = []
        for position, user, item, time in self.first.entries:
            file, row = dataset.locate(position)
            known = dataset.clock.ordered and not (
                dataset.dating and dataset.dating.undated[position]
            )
            instant = dataset.clock.instant(time) if known else None
            item = str(dataset.catalogue.ids[item])
            examples.append(Example(file=file, row=row, user=user, item=item, time=instant))
        return Share(self.hits, self.total, examples, flag)


def _least(values: Array) -> Array:
    """The indices of the smallest few values, as many as there are examples."""
    if len(values) <= EXAMPLES:
        return np.arange(len(values))
    return np.flatnonzero(values <= np.partition(values, EXAMPLES - 1)[EXAMPLES - 1])
