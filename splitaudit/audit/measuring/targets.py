"""A table of a holdout's targets, with all that checks ask about each, made in one pass."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, among, changes, seen_before, stable_order
from splitaudit.data.events import Events, lags, same_event
from splitaudit.data.schema import Role
from splitaudit.data.shards import Shard
from splitaudit.data.split import INPUT, TARGET, HoldoutName, Intent
from splitaudit.data.target_rules import HoldoutEvents, TargetRule

PREFIX = "target:"


class Targets:
    """One shard's targets, each user's together and in order. Every attribute is an array."""

    at: Array
    """The index in the shard."""
    item: Array
    time: Array
    position: Array
    """From 1, counting on from the user's input."""
    activity: Array
    """How many events the user has in the prepared log."""
    first: Mask
    """The user's first target, which stands for the user where users are counted."""
    handover: Mask
    """A first target whose user has an input; under `successive`, every target."""
    last_item: Array
    """The item of the last input event; meaningful where `has_input`."""
    last_time: Array
    like_last: Mask
    """The event type and label are those of the last input event."""
    has_input: Mask
    user_in_train: Mask
    seen: Mask
    """The item is in the user's input."""
    in_train: Mask
    in_input: Mask
    in_validation: Mask
    train_lag: Array
    """For a supplied split, the time since the nearest like event in train. See `lags`."""
    input_lag: Array
    validation_lag: Array
    log_lag: Array
    """The same against the full log, where one was given beside the split."""
    opens_session: Mask
    """The first target of its session, where sessions are given."""
    session_in_train: Mask
    first_of_real_user: Mask
    """After `sessionize`, as `first`, for the real user with all their sessions."""
    real_user_in_train: Mask

    def __init__(self, shard: Shard) -> None:
        self.shard = shard

    def __getattr__(self, name: str) -> Array:
        if name not in Targets.__annotations__:
            raise AttributeError(name)
        return self.shard[PREFIX + name]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.at)

    def column(self, name: str) -> Array:
        """Each target's value in a column that the check declared. A missing number is NaN."""
        return self.events().column(name).to_numpy()

    def events(self, mask: Mask | None = None) -> Events:
        """The targets as events: all of them, or those that the mask flags."""
        return Events(self.shard, self.at if mask is None else self.at.take(np.flatnonzero(mask)))


@dataclass(frozen=True)
class Tabulator:
    """Adds the columns of `Targets` to a shard."""

    holdout: HoldoutName
    intent: Intent
    prepared: str | None
    full_log: range

    def __call__(self, shard: Shard) -> tuple[Shard, None]:
        target, train = Events.named(shard, TARGET[self.holdout]), Events.named(shard, "train")
        given = Events.named(shard, INPUT[self.holdout])
        columns = _about_inputs(HoldoutEvents(given, target), self.intent.rule)
        columns |= {
            "at": target.at,
            "item": target.item,
            "time": target.time,
            "first": ~target.follows,
            "activity": target.spread(Events.named(shard, self.prepared).lengths),
            "user_in_train": target.spread(train.present),
            "in_train": same_event(target, train),
        }
        others = {"train": train, "input": given}
        if self.holdout == "test" and "validation" in self.intent.holdouts:
            others["validation"] = Events.named(shard, "validation_target")
            columns["in_validation"] = same_event(target, others["validation"])
        if self.full_log:
            others["log"] = Events(shard).in_rows(self.full_log)
        if not self.intent.separate_rows:
            columns |= {f"{name}_lag": lags(target, events) for name, events in others.items()}
        if "session" in shard:
            columns |= _sessions(target, train.of_users(target.present))
        if Role.REAL_USER in shard:
            columns |= _real_users(target, train)
        return {PREFIX + name: column for name, column in columns.items()}, None


def targets_alone(shard: Shard) -> Shard:
    """A tabulated shard without the events that are no targets."""
    events = Targets(shard).events()
    own = {name: shard[name] for name in shard if name.startswith((PREFIX, "user_"))}
    places = {"bounds": events.bounds, PREFIX + "at": np.arange(len(events))}
    return own | events.rearranged() | places


def _about_inputs(held: HoldoutEvents, rule: TargetRule) -> dict[str, Array]:
    """The columns that relate each target to its own input."""
    lengths, ahead = rule.input_lengths(held), rule.steps_ahead(held)
    has_input, last = lengths > 0, Events(held.target.shard, rule.last_input_indices(held))
    return {
        "position": lengths + ahead + 1,
        "has_input": has_input,
        "handover": has_input & (ahead == 0),
        "last_item": last.item,
        "last_time": last.time,
        "like_last": held.target.kind == last.kind,
        "seen": rule.item_in_input(held),
        "in_input": rule.event_in_input(held),
    }


def _sessions(target: Events, train: Events) -> dict[str, Array]:
    """The columns on sessions. Two users' sessions are different even if they have one id."""
    ids = pl.concat([target.column("session"), train.column("session")])
    codes = ids.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    sessions = np.concatenate([target.user, train.user]) << 32 | codes
    own, in_train = sessions[: len(target)], sessions[len(target) :]
    return {
        "opens_session": ~seen_before(own) & (codes[: len(target)] > 0),
        "session_in_train": among(own, in_train),
    }


def _real_users(target: Events, train: Events) -> dict[str, Array]:
    """The columns on the real users behind sessions. All sessions of one are in the same shard."""
    ids = pl.concat([target.column(Role.REAL_USER), train.first.column(Role.REAL_USER)])
    codes = ids.rank("dense").to_numpy().astype(np.int64)
    own, in_train = codes[: len(target)], codes[len(target) :]
    order, first = stable_order(own, target.time), np.empty(len(target), dtype=bool)
    first[order] = changes(own.take(order))
    return {"first_of_real_user": first, "real_user_in_train": among(own, in_train)}
