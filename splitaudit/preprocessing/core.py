"""The k-core filter."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, bounds_of, distinct, runs, stable_order
from splitaudit.data.events import Events
from splitaudit.data.log import Log, Marginals
from splitaudit.data.memory import fitting
from splitaudit.data.schema import Role
from splitaudit.data.shards import Shard
from splitaudit.data.summaries import Scatter, ValueCounts, merge_all
from splitaudit.options import Count
from splitaudit.preprocessing.step import Step, StepOutcome
from splitaudit.preprocessing.steps import COLLAPSED, collapse
from splitaudit.progress import announce

# Most cores are done after so many rounds, each of which is a pass over the whole log.
EARLY_ROUNDS = 4
# Later rounds are worked out on the users most at risk, of whose events so many are collected,
# or fewer if memory is short.
MOST_COLLECTED = 1_500_000
_BYTES_PER_COLLECTED = 160
_COLUMNS = ("item", "kind", Role.LABEL.value, "index")


class _Loss(NamedTuple):
    """How many events were dropped with rare items, as repeats, and with rare users."""

    items: int
    repeats: int
    users: int


_Round = tuple[Events, tuple[Scatter, ValueCounts, _Loss]]
"""What a round keeps, a count for each item, the users' numbers of events, and what it drops."""


class _Copy(Events):
    """Some users' events in a shard of their own, with each one's `index` in the one they are from.

    A round on them costs only their number. A selection is a copy too, the quickest way for few.
    """

    @staticmethod
    def of(shard: Shard, mask: Mask, users: Array) -> "_Copy":
        starts = shard["bounds"][users]
        lengths = shard["bounds"][users + 1] - starts
        at = runs(starts, lengths)
        own = _columns(shard, at) | {"index": at, "bounds": bounds_of(lengths)}
        return _Copy(own).where(mask[at])

    def where(self, flag: Mask) -> "_Copy":
        [at] = flag.nonzero()
        return _Copy(_columns(self.shard, at) | {"bounds": at.searchsorted(self.bounds)})

    def of_users(self, chosen: Mask) -> "_Copy":
        return self.where(chosen.repeat(self.lengths))

    def __sub__(self, other: Events) -> "_Copy":
        return self.where(~np.isin(self.shard["index"], other.shard["index"]))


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

        def first_round(events: Events) -> _Round:
            kept, loss = self._round(events, None, drop_users=True)
            return kept, (Scatter(np.add, size, self._support(kept)), kept.length_counts, loss)

        log, (counted, lengths, loss) = log.revise(first_round)
        support, done, next_look = counted.dense, 0, EARLY_ROUNDS
        while done != self.rounds and (rare := self._rare(support)).any():
            announce(f"Preprocessing: core, round {done + 1}")
            losses: list[_Loss] = []
            if done >= next_look:
                most = fitting(MOST_COLLECTED, _BYTES_PER_COLLECTED)
                left = start.size.events - sum(loss)
                dropped, losses = self._look_ahead(log, support, most / left, done)
                rare |= dropped
                # Where too few users could be collected to see far, try again much later.
                next_look = done if len(losses) >= EARLY_ROUNDS else 2 * done
            done += len(losses) or 1
            # One pass drops the items of all those rounds. It leaves the same events as they do,
            # but for other reasons, so their own losses count.
            log, (removed, lengths, more) = log.revise(
                self._round_without(rare, done != self.rounds)
            )
            support, loss = support - removed.dense, merge_all([loss, *(losses or [more])])
        if self.count == "events":  # The rounds have counted these, which spares a pass.
            log.marginals = Marginals(lengths, Scatter(np.add, size, np.arange(size), support))
        users, items = (f"{who} with under {n} {units}" for who, n, units in self._limits(start))
        lost = {"consecutive repeat": loss.repeats, users: loss.users, items: loss.items}
        description = self._describe(start, collapses=loss.repeats > 0, in_rounds=any(loss))
        return StepOutcome(log if any(loss) else start, lost, description)

    def _rare(self, support: Array) -> Mask:
        return (support > 0) & (support < self.items)

    def _round_without(self, rare: Mask, drop_users: bool) -> Callable[[Events], _Round]:
        """A pass that drops the rare items, and with `drop_users` the users who then become rare.

        It also reports how much support each item lost.
        """

        def later_round(events: Events) -> _Round:
            shard, mask, lengths = events.shard, events.mask.copy(), events.lengths.copy()
            hits = np.flatnonzero(rare.take(shard["item"]) & mask)
            users = distinct(np.searchsorted(shard["bounds"], hits, side="right") - 1)
            touched = _Copy.of(shard, mask, users)
            kept, loss = self._round(touched, rare, drop_users)
            mask[touched.shard["index"]], mask[kept.shard["index"]] = False, True
            lengths[users] = kept.lengths
            before, after = self._support(touched), self._support(kept)
            signs = np.repeat([1, -1], [len(before), len(after)])
            removed = Scatter(np.add, len(rare), np.concatenate([before, after]), signs)
            left = Events(shard, mask=mask, bounds=bounds_of(lengths))
            return left, (removed, left.length_counts, loss)

        return later_round

    def _look_ahead(
        self, log: Log, support: Array, share: float, done: int
    ) -> tuple[Mask, list[_Loss]]:
        """Works out the next rounds in memory. Gives the items that they drop, and each one's loss.

        It collects a `share` of the events, and stops at a rare item of which it lacks some, or
        before the last round allowed.
        """
        # The support that each item has to spare. Only a little tells, so a byte holds it.
        slack = np.clip(support - self.items, -1, 100).astype(np.int8)
        events = _joined(log.summarise(lambda events: [_most_at_risk(events, slack, share)]))
        is_complete = np.bincount(self._support(events), minlength=len(support)) == support
        # An item's users are those in `owners` from its start to the next item's.
        owners = events.user.take(stable_order(events.item))
        starts = bounds_of(np.bincount(events.item, minlength=len(support)))
        mask, dropped = events.mask.copy(), np.zeros(len(support), dtype=bool)
        support, items, losses = support.copy(), np.flatnonzero(self._rare(support)), list[_Loss]()
        while len(items) and is_complete[items].all() and done + len(losses) + 1 != self.rounds:
            dropped[items] = True
            # A late round touches a handful of users, for which sets are faster than NumPy.
            theirs = (
                owners[starts[item] : starts[item + 1]].tolist() for item in {*items.tolist()}
            )
            touched = _Copy.of(events.shard, mask, np.array([*set().union(*theirs)]))
            kept, loss = self._round(touched, dropped, drop_users=True)
            mask[touched.shard["index"]], mask[kept.shard["index"]] = False, True
            np.subtract.at(support, before := self._support(touched), 1)
            np.add.at(support, self._support(kept), 1)
            items = before[self._rare(support[before])]
            losses.append(loss)
        return dropped, losses

    def _round(self, events: Events, rare: Mask | None, drop_users: bool) -> tuple[Events, _Loss]:
        """Drops the `rare` items, then repeats if asked, and with `drop_users` the rare users."""
        common = events if rare is None else events.where(~rare.take(events.item))
        kept = collapsed = collapse(common) if self.drop_consecutive_repeats else common
        if drop_users:
            kept = collapsed.of_users(self._activity(collapsed) >= self.users)
        stages = pairwise((events, common, collapsed, kept))
        return kept, _Loss(*(len(before) - len(after) for before, after in stages))

    def _activity(self, events: Events) -> Array:
        """Each user's count, to hold against `users`."""
        return events.lengths - (events.repeats_per_user if self.count == "distinct" else 0)

    def _support(self, events: Events) -> Array:
        """The item of each event that counts towards `items`."""
        return events.item[~events.repeats] if self.count == "distinct" else events.item


def _columns(shard: Shard, at: Array) -> dict[str, Any]:
    """All that a round reads of the events at some indices."""
    return {name: shard[name][at] for name in _COLUMNS if name in shard}


def _most_at_risk(events: Events, slack: Array, share: float) -> Shard:
    """A share of the events: those of the users whose weakest item has the least support to spare.

    Among equals, the users with the fewest events come first. It gives their `lengths` too.
    """
    lengths = events.lengths.take(events.users)
    order = stable_order(np.minimum.reduceat(slack.take(events.item), events.starts), lengths)
    chosen = order[np.cumsum(lengths.take(order)) <= share * len(events)]
    at = events.at.take(runs(events.starts.take(chosen), lengths.take(chosen)))
    return _columns(events.shard, at) | {"lengths": lengths.take(chosen)}


def _joined(parts: Sequence[Shard]) -> Events:
    """The events that `_most_at_risk` gave for every shard."""
    shard: dict[str, Any] = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
    if Role.LABEL in shard:
        shard[Role.LABEL] = pl.Series(shard[Role.LABEL])
    return Events(shard | {"bounds": bounds_of(shard["lengths"])})
