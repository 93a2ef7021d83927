"""The k-core filter."""

from collections.abc import Callable
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.summaries import Scatter, merge
from splitaudit.options import Count
from splitaudit.preprocessing.step import Step, StepOutcome
from splitaudit.preprocessing.steps import collapse
from splitaudit.progress import announce


class _Loss(NamedTuple):
    """How many events were dropped with rare items, as repeats, and with rare users."""

    items: int
    repeats: int
    users: int


class Core(Step):
    """The k-core filter: each round drops the rare users, and then the rare items.

    It counts rows, whatever baskets they are in, and takes a rare item out of its baskets.

    Args:
        users: The least events that a user needs to stay.
        items: The least events that an item needs to stay.
        drop_consecutive_repeats: Whether to collapse repeats before the first round and after
            each, since dropping b from a b a makes a new one.
        rounds: The most rounds to run; by default, until nothing changes.
        count: With `distinct`, a user's different items and an item's different users count.

    Example:
        >>> log = pl.DataFrame({"user": [1, 1, 2, 2, 3, 3], "item": [*"ababac"], "time": range(6)})
        >>> step = {"step": "core", "users": 2, "items": 2}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['a', 'b', 'a', 'b']
    """

    step: Literal["core"] = "core"
    users: Count = 1
    items: Count = 1
    drop_consecutive_repeats: bool = False
    rounds: Count | None = None
    count: Literal["events", "distinct"] = "events"

    @property
    def needed_ids(self) -> tuple[str, ...]:
        pairs = self.drop_consecutive_repeats or self.count == "distinct"
        limits = {"user": self.users, "item": self.items}
        return tuple(id for id, least in limits.items() if pairs or least > 1)

    @property
    def description(self) -> str:
        of_users, of_items = self._units
        how = {None: "repeatedly", 1: "once"}.get(self.rounds, f"{self.rounds} times")
        return (
            f"dropped users with under {self.users} {of_users} and items with under "
            f"{self.items} {of_items}, {how}"
            + (", collapsing consecutive repeats" if self.drop_consecutive_repeats else "")
        )

    @property
    def _units(self) -> tuple[str, str]:
        """What is counted of a user, and of an item."""
        return ("items", "users") if self.count == "distinct" else ("events", "events")

    def apply(self, log: Log, seed: int) -> StepOutcome:
        size, start = len(log.dataset.catalogue), log

        def first_round(events: Events) -> tuple[Events, tuple[Scatter, _Loss]]:
            kept, loss = self._drop_users(events, events, users=True)
            return kept, (Scatter(np.add, size, self._support(kept)), loss)

        log, (counted, loss) = log.revise(first_round)
        support = counted.dense
        for done in count(1):
            rare = (support > 0) & (support < self.items)
            if not rare.any():
                break
            announce(f"Preprocessing: core, round {done}")
            again = done != self.rounds
            log, (removed, more) = log.revise(self._round_without(rare, users=again))
            support, loss = support - removed.dense, merge(loss, more)
            if not again:
                break
        of_users, of_items = self._units
        lost = {
            "consecutive repeat": loss.repeats,
            f"user with under {self.users} {of_users}": loss.users,
            f"item with under {self.items} {of_items}": loss.items,
        }
        return StepOutcome(log if any(loss) else start, lost)

    def _round_without(
        self, rare: Mask, users: bool
    ) -> Callable[[Events], tuple[Events, tuple[Scatter, _Loss]]]:
        """A pass that drops the rare items, and with `users` the users who then become rare.

        It looks only at users who lose an item, and reports how much support each item lost.
        """

        def later_round(events: Events) -> tuple[Events, tuple[Scatter, _Loss]]:
            touched = events.of_users(events.count(rare.take(events.item)) > 0)
            kept, loss = self._drop_users(touched, touched.where(~rare.take(touched.item)), users)
            before, after = self._support(touched), self._support(kept)
            signs = np.repeat([1, -1], [len(before), len(after)])
            removed = Scatter(np.add, len(rare), np.concatenate([before, after]), signs)
            return events - (touched - kept), (removed, loss)

        return later_round

    def _drop_users(self, before: Events, events: Events, users: bool) -> tuple[Events, _Loss]:
        """Collapses repeats if asked, and with `users` drops the rare users.

        The loss is counted from `before`, which still has the events of the rare items.
        """
        collapsed = collapse(events) if self.drop_consecutive_repeats else events
        kept = collapsed.of_users(self._activity(collapsed) >= self.users) if users else collapsed
        sizes = [len(stage) for stage in (before, events, collapsed, kept)]
        return kept, _Loss(*(-np.diff(sizes)).tolist())

    def _activity(self, events: Events) -> Array:
        """Each user's count, to hold against `users`."""
        return events.lengths - (events.repeats_per_user if self.count == "distinct" else 0)

    def _support(self, events: Events) -> Array:
        """The item of each event that counts towards `items`."""
        return events.item[~events.repeats] if self.count == "distinct" else events.item
