"""What is known of a holdout: a table of its targets, and the train, input and log around them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import polars as pl

from splitaudit.audit.measuring.features import MeasuredFeature, measure_features
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.data.arrays import Array, Mask, among, changes, lazy, seen_before, stable_order
from splitaudit.data.events import Events, lags, request_tails, same_basket, same_event
from splitaudit.data.schema import Role
from splitaudit.data.shards import Shard, Shards
from splitaudit.data.split import INPUT, TARGET, HoldoutName, Intent, Split
from splitaudit.data.summaries import Scatter, Span, ValueCounts
from splitaudit.data.target_rules import HoldoutEvents, TargetRule
from splitaudit.results import Subset
from splitaudit.structs import struct

S = TypeVar("S")

PREFIX = "target:"
_MOST_BINS = 60
_BIN_SECONDS = [60, 600, 3600, 6 * 3600, *(days * 86_400 for days in (1, 7, 28, 91, 364))]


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
    """Directly follows its input: a first target that has one, or under `successive` any.

    Of a basket, only the first event is one.
    """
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
    opens_basket: Mask
    """The first target of its basket, where baskets are given."""
    basket_given: Mask
    """Train or the target's input has an event of its basket."""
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


@struct
class _AddTargetColumns:
    """Adds the columns of `Targets` to a shard."""

    holdout: HoldoutName
    intent: Intent
    prepared: str | None
    full_log: range

    def __call__(self, shard: Shard) -> tuple[Shard, None]:
        target = Events.named(shard, TARGET[self.holdout])
        train = Events.named(shard, self.intent.train_of(self.holdout))
        given = Events.named(shard, INPUT[self.holdout])
        columns = _input_columns(HoldoutEvents(given, target), self.intent.rule)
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
            columns |= _session_columns(target, train.of_users(target.present))
        if target.has_baskets:
            known = train | given if self.intent.rule.one_input_per_user else train
            columns["opens_basket"] = target.place_in_basket == 0
            columns["basket_given"] = same_basket(target, known)
        if Role.REAL_USER in shard:
            columns |= _real_user_columns(target, train)
        return {PREFIX + name: column for name, column in columns.items()}, None


def _targets_alone(shard: Shard) -> Shard:
    """A shard with the columns of `Targets`, without the events that are no targets."""
    events = Targets(shard).events()
    own = {name: shard[name] for name in shard if name.startswith((PREFIX, "user_"))}
    places = {"bounds": events.bounds, PREFIX + "at": np.arange(len(events))}
    return own | events.rearranged() | places


def _input_columns(held: HoldoutEvents, rule: TargetRule) -> dict[str, Array]:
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


def _session_columns(target: Events, train: Events) -> dict[str, Array]:
    """The columns on sessions. Two users' sessions are different even if they have one id."""
    ids = pl.concat([target.column("session"), train.column("session")])
    codes = ids.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    sessions = np.concatenate([target.user, train.user]) << 32 | codes
    own, in_train = sessions[: len(target)], sessions[len(target) :]
    return {
        "opens_session": ~seen_before(own) & (codes[: len(target)] > 0),
        "session_in_train": among(own, in_train),
    }


def _real_user_columns(target: Events, train: Events) -> dict[str, Array]:
    """The columns on the real users behind sessions. All sessions of one are in the same shard."""
    ids = pl.concat([target.column(Role.REAL_USER), train.first.column(Role.REAL_USER)])
    codes = ids.rank("dense").to_numpy().astype(np.int64)
    own, in_train = codes[: len(target)], codes[len(target) :]
    order, first = stable_order(own, target.time), np.empty(len(target), dtype=bool)
    first[order] = changes(own.take(order))
    return {"first_of_real_user": first, "real_user_in_train": among(own, in_train)}


Flag = Callable[[Targets], Mask]


class Holdout:
    """The validation or the test part of a split.

    `core` has the limits of the `core` steps, for users and for items. `validation` is the
    validation holdout, seen from the test. `divided` counts the events that the split was made of.
    """

    def __init__(
        self,
        name: HoldoutName,
        split: Split,
        profiles: Mapping[Subset, Profile],
        core: tuple[int, int] | None = None,
        validation: "Holdout | None" = None,
    ) -> None:
        self.name, self.core, self.validation = name, core, validation
        self.intent, self.selection = split.intent, split.selections[name]
        self.divided, self.fold = split.ledger.before.events, split.fold
        self.prepared, self.train = profiles["prepared"], profiles[split.intent.train_of(name)]
        self.input, self.target = profiles[INPUT[name]], profiles[TARGET[name]]
        self.dataset, self.clock = self.prepared.dataset, self.prepared.clock
        self.user_noun = self.prepared.user_noun

    @property
    def is_impressions(self) -> bool:
        """Whether rows with label 0 are scored too, as for a click model, and not next items."""
        has_negatives = self.train.is_impressions or self.target.is_impressions
        return has_negatives and not self.intent.rule.needs_input

    def summarise(self, function: Callable[[Targets], S]) -> S:
        """Runs a function on each shard's targets, and adds up the results."""
        return self._table.summarise(lambda shard: function(Targets(shard)))

    def each(self, function: Callable[[Targets], S]) -> Iterator[S]:
        """The function's result on each shard's targets in turn."""
        return self._table.each(lambda shard: function(Targets(shard)))

    def share_of_targets(self, flag: Flag, among: Flag | None = None) -> Share:
        """The flagged targets, of all targets or of those that `among` flags."""

        def both(targets: Targets) -> Mask:
            return flag(targets) & among(targets) if among else flag(targets)

        def flagged(targets: Targets) -> Flagged:
            total = int(np.count_nonzero(among(targets))) if among else len(targets)
            return Flagged.of(targets.events(both(targets)), total)

        return self.summarise(flagged).share(self.dataset, both)

    def share_of_users(self, flag: Flag) -> Share:
        """The target users whose first target is flagged, of all target users."""
        return self.share_of_targets(flag, lambda targets: targets.first)

    def share_of_handovers(self, flag: Flag) -> Share:
        """The flagged handovers, of all: the targets that directly follow their input."""
        return self.share_of_targets(flag, lambda targets: targets.handover)

    def count(self, flag: Flag) -> int:
        """How many targets are flagged."""
        return self.summarise(lambda targets: int(np.count_nonzero(flag(targets))))

    def value_counts(self, values: Callable[[Targets], Array]) -> ValueCounts:
        """How often each value occurs, of those that the function gives for the targets."""
        return self.summarise(lambda targets: ValueCounts.of(values(targets)))

    @lazy
    def handover_gaps(self) -> ValueCounts:
        """The time from the last input event to the target, for each handover."""
        return self.value_counts(
            lambda targets: (targets.time - targets.last_time)[targets.handover]
        )

    @lazy
    def features(self) -> list[MeasuredFeature]:
        """Each feature's AUC, drift and missing share, in train and among the targets."""
        return list(measure_features(self.train.log, self.target.log))

    @lazy
    def train_span(self) -> Span | None:
        """Train's first and last time, less the rest of requests begun before the first target.

        That rest counts after all if it has over a tenth as many rows as the targets, and over 100:
        train then runs on beside them, as when the ids are those of sessions.
        """
        train, targets = self.train.log.span, self.target.log.span
        longest = self.dataset.longest_request
        if not (longest and train and targets and train.first < targets.first <= train.last):
            return train

        def without_tails(events: Events) -> tuple[Span | None, int]:
            tails = request_tails(events, targets.first - 1, longest)
            return Span.of((events - tails).time), len(tails)

        span, tails = self.train.log.summarise(without_tails)
        return span if tails <= max(self.target.events // 10, 100) else train

    @lazy
    def middle_times(self) -> list[int]:
        """The two times whose mean is the targets' median, and which may be the same."""
        targets = self.target.events
        return self.target.log.times_at([(targets - 1) // 2, targets // 2])

    def over_time(self, share: Share, among: Flag | None = None) -> dict[str, Any]:
        """Details for a chart: how many targets are flagged, of how many, in each bin of time."""
        clock, span, flag = self.clock, self.target.log.span, share.flag
        if not clock.ordered or span is None or flag is None:
            return {}
        widths = [clock.ticks(seconds) for seconds in _BIN_SECONDS] if clock.dated else []
        fitting = (width for width in widths if span.length < _MOST_BINS * width)
        width = next(fitting, span.length // _MOST_BINS + 1)
        grain = min(width, clock.ticks(86_400)) if clock.dated else 1
        start = span.first // grain * grain
        size = (span.last - start) // width + 1

        def counts(targets: Targets) -> Scatter:
            slots = (targets.time - start) // width * 2 + flag(targets)
            return Scatter(np.add, 2 * size, slots[among(targets)] if among else slots)

        others, flagged = self.summarise(counts).dense.reshape(-1, 2).T
        used = np.flatnonzero(others + flagged)
        series = {
            "width": clock.instant(width),
            "starts": [clock.instant(start + int(number) * width) for number in used],
            "counts": flagged[used].tolist(),
            "totals": (others + flagged)[used].tolist(),
        }
        return {"over_time": series}

    @lazy
    def _table(self) -> Shards:
        """The shards with the columns that `Targets` reads."""
        add_columns = _AddTargetColumns(
            self.name, self.intent, self.prepared.log.name, self.dataset.full_log_rows
        )
        return self.target.log.shards.narrowed(add_columns, _targets_alone)


def holdouts(
    split: Split, profiles: Mapping[Subset, Profile], core: tuple[int, int] | None = None
) -> dict[HoldoutName, Holdout]:
    """The split's validation, if it has one, and its test."""
    found: dict[HoldoutName, Holdout] = {}
    for name in split.intent.holdouts:
        found[name] = Holdout(name, split, profiles, core, found.get("validation"))
    return found
