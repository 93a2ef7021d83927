"""A table of a holdout's targets, with all that checks ask about each, made in one pass."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, among, seen_before
from splitaudit.data.events import Events, lags, same_event, same_item
from splitaudit.data.shards import Shard
from splitaudit.data.split import INPUT, TARGET, HoldoutName, Intent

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

    def __init__(self, shard: Shard) -> None:
        self.shard = shard

    def __getattr__(self, name: str) -> Array:
        if name not in Targets.__annotations__:
            raise AttributeError(name)
        return self.shard[PREFIX + name]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.at)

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
        columns = _in_turn(target, given) if self.intent.successive else _at_once(target, given)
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
        return {PREFIX + name: column for name, column in columns.items()}, None


def targets_alone(shard: Shard) -> Shard:
    """A tabulated shard without the events that are no targets."""
    events = Targets(shard).events()
    own = {name: shard[name] for name in shard if name.startswith((PREFIX, "user_"))}
    places = {"bounds": events.bounds, PREFIX + "at": np.arange(len(events))}
    return own | events.rearranged() | places


def _at_once(target: Events, given: Events) -> dict[str, Array]:
    has_input, last = target.spread(given.present), given.last
    return {
        "position": target.spread(given.lengths) + target.position + 1,
        "has_input": has_input,
        "handover": has_input & ~target.follows,
        "last_item": target.spread(given.per_user(last.item, 0)),
        "last_time": target.spread(given.per_user(last.time, 0)),
        "like_last": target.kind == target.spread(given.per_user(last.kind, 0)),
        "seen": same_item(target, given),
        "in_input": same_event(target, given),
    }


def _in_turn(target: Events, given: Events) -> dict[str, Array]:
    whole = given | target
    at = np.searchsorted(whole.at, target.at)
    has_input = whole.follows.take(at)
    return {
        "position": whole.position.take(at) + 1,
        "has_input": has_input,
        "handover": has_input,
        "last_item": whole.item.take(at - 1),
        "last_time": whole.time.take(at - 1),
        "like_last": target.kind == whole.kind.take(at - 1),
        "seen": whole.repeats.take(at),
        "in_input": whole.duplicates.take(at),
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
