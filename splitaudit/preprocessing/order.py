"""Steps that lose no event, but change whose they are or how they are ordered."""

from typing import Any, Literal

import numpy as np
import polars as pl

from splitaudit.log.arrays import Array, stable_order
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.log.lottery import event_lots
from splitaudit.log.mixing import mix
from splitaudit.log.shards import Shard
from splitaudit.options import Duration, spell_duration
from splitaudit.preprocessing.step import Outcome, Step


class ShuffleTies(Step):
    """Put each user's events of equal time in random order."""

    step: Literal["shuffle_ties"] = "shuffle_ties"

    @property
    def description(self) -> str:
        return "shuffled each user's events of equal time"

    def apply(self, log: Log, seed: int) -> Outcome:
        def shuffled(events: Events) -> Shard:
            at, tie = events.ties
            order = np.arange(len(events))
            order[at] = at.take(stable_order(tie, event_lots(events.take(at), seed, "ties")))
            return events.rearranged(order) | _users(events, events.users, events.starts)

        return Outcome(log.rebuild(shuffled))


class Sessionize(Step):
    """Start a new session after a pause longer than `gap`. Sessions become the users."""

    step: Literal["sessionize"] = "sessionize"
    gap: Duration

    @property
    def description(self) -> str:
        return (
            f"treated sessions, which end after a pause over {spell_duration(self.gap)}, as users"
        )

    def apply(self, log: Log, seed: int) -> Outcome:
        log.clock.require_order("The sessionize step")
        gap = log.clock.ticks(self.gap)

        def sessions(events: Events) -> Shard:
            opens = ~events.follows
            opens[1:] |= np.diff(events.time) > gap
            starts = np.flatnonzero(opens)
            firsts = events.take(starts)
            users = _users(events, firsts.user, starts)
            number = firsts.position + 1
            users["user_key"] = mix(users["user_key"] + number.astype(np.uint64))
            users["user_id"] = users["user_id"].cast(pl.String) + "#" + pl.Series(number).cast(str)
            return events.rearranged() | users

        return Outcome(log.rebuild(sessions))


def _users(events: Events, owners: Array, starts: Array) -> dict[str, Any]:
    """The per-user columns of a shard whose runs begin at `starts` and belong to `owners`."""
    return {
        "bounds": np.append(starts, len(events)),
        "user_id": events.shard["user_id"].gather(owners),
        "user_key": events.shard["user_key"].take(owners),
    }
