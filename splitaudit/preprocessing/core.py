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
from splitaudit.preprocessing.steps import COLLAPSED, collapse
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

    def describe(self, log: Log) -> str:
        return self._describe(log, self.drop_consecutive_repeats, in_rounds=True)

    def _describe(self, log: Log, collapses: bool, in_rounds: bool) -> str:
        """The step in words, without a limit of 1, which drops nothing. It may be empty."""
        limits = {
            f"{who}s": f"with at least {least:,} {units}"
            for who, least, units in self._limits(log)
            if least > 1
        }
        kept = " and the ".join(map(" ".join, limits.items()))
        if len(limits) == 2 and len(set(limits.values())) == 1:
            kept = f"{' and '.join(limits)} {limits['items']}"
        done = " and ".join(filter(None, [COLLAPSED * collapses, kept and f"kept only the {kept}"]))
        if not in_rounds or self.items == 1 or (self.users == 1 and not collapses):
            return done  # One round settles it.
        rounds = {None: "repeating this until nothing changed", 1: "in that order and only once"}
        return f"{done}, {rounds.get(self.rounds, f'in at most {self.rounds} rounds')}"

    def _limits(self, log: Log) -> list[tuple[str, int, str]]:
        """For users and then items: their noun, their limit and what it counts."""
        user, distinct = log.dataset.schema.user_noun, self.count == "distinct"
        return [
            (user, self.users, "distinct items" if distinct else "events"),
            ("item", self.items, f"distinct {user}s" if distinct else "events"),
        ]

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
        users, items = (f"{who} with under {n} {units}" for who, n, units in self._limits(start))
        lost = {"consecutive repeat": loss.repeats, users: loss.users, items: loss.items}
        description = self._describe(start, collapses=loss.repeats > 0, in_rounds=any(loss))
        return StepOutcome(log if any(loss) else start, lost, description)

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
