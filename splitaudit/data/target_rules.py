"""Target rules: which held-out events become targets, and what input each target is given.

A split keeps its rule, so that measuring, evaluation and exporting can ask it about the inputs.
A new rule is one class, and its name in `RuleName` and `RULES`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.draws import random_event_keys
from splitaudit.data.events import Events, same_event, same_item

RuleName = Literal["last", "first", "random", "all", "successive"]


@dataclass(frozen=True)
class HoldoutEvents:
    """The input and the targets of one holdout, in one shard."""

    input: Events
    target: Events

    @lazy
    def both(self) -> Events:
        return self.input | self.target

    @lazy
    def target_indices(self) -> Array:
        """Where each target is among `both`."""
        return np.searchsorted(self.both.at, self.target.at)


class TargetRule(ABC):
    """Chooses targets among held-out events. Unless overridden, a user's targets share one input.

    The methods that return an array give one value for each target.
    """

    description: ClassVar[str]
    """What it chooses, to follow "tested on the last week, with"."""
    label: ClassVar[str] = ""
    """The same in fewer words, to follow "Targeting". `impact` tries the rules that have one."""
    needs_input: ClassVar[bool] = True
    """Whether a user without an input loses their targets."""
    one_input_per_user: ClassVar[bool] = True
    """Whether one ranking for each user can be scored against all of that user's targets."""

    # Making a holdout

    @abstractmethod
    def choose(self, history: Events, future: Events, eligible: Events, seed: int) -> HoldoutEvents:
        """The targets among the `eligible` events of the `future`, and their input."""

    def tidy(self, held: HoldoutEvents, needs_input: bool = False) -> HoldoutEvents:
        """Drops the inputs that serve no target, and the targets that lack a needed input."""
        target = held.target
        if needs_input or self.needs_input:
            target = target.of_users(held.input.present)
        return HoldoutEvents(held.input.of_users(target.present), target)

    def without_seen(self, held: HoldoutEvents) -> HoldoutEvents:
        """Drops the targets whose item is in their input."""
        return HoldoutEvents(held.input, held.target.where(~self.item_in_input(held)))

    # Reading a holdout

    def history(self, held: HoldoutEvents) -> Events:
        """The events of which a target is given its user's first `input_lengths`."""
        return held.input

    def input_lengths(self, held: HoldoutEvents) -> Array:
        """How many events the target's input has."""
        return held.target.spread(held.input.lengths)

    def steps_ahead(self, held: HoldoutEvents) -> Array:
        """How many other targets lie between the target and the end of its input."""
        return held.target.position

    def last_input_indices(self, held: HoldoutEvents) -> Array:
        """The index in the shard of the input's last event; any index if the input is empty."""
        return held.target.spread(held.input.per_user(held.input.last.at, 0))

    def item_in_input(self, held: HoldoutEvents) -> Mask:
        return same_item(held.target, held.input)

    def event_in_input(self, held: HoldoutEvents) -> Mask:
        return same_event(held.target, held.input)


class AllTargets(TargetRule):
    """Every held-out event is a target, given the user's history, which may be empty."""

    description = "all held-out events as targets"
    label = "each user's events, all at once"
    needs_input = False

    def choose(self, history: Events, future: Events, eligible: Events, seed: int) -> HoldoutEvents:
        return HoldoutEvents(history.of_users(eligible.present), eligible)


class NextEventRule(TargetRule):
    """The targets are predicted from the user's earlier events, held-out ones included."""

    def choose(self, history: Events, future: Events, eligible: Events, seed: int) -> HoldoutEvents:
        whole = history.of_users(eligible.present) | future.of_users(eligible.present)
        # Nothing comes before a user's first event, so it cannot be predicted.
        target = self.pick(eligible - whole.first, seed)
        return HoldoutEvents(self.input_for(target, whole), target)

    @abstractmethod
    def pick(self, eligible: Events, seed: int) -> Events:
        """Which of the eligible events become targets."""

    def input_for(self, target: Events, whole: Events) -> Events:
        """The part of the users' `whole` sequences that goes into the input subset."""
        return whole.before(target)


class LastTarget(NextEventRule):
    description = "each user's last held-out event as the target"
    label = "each user's last event"

    def pick(self, eligible: Events, seed: int) -> Events:
        return eligible.last


class FirstTarget(NextEventRule):
    description = "each user's first held-out event as the target"
    label = "each user's first event"

    def pick(self, eligible: Events, seed: int) -> Events:
        return eligible.first


class RandomTarget(NextEventRule):
    description = "a random held-out event of each user as the target"

    def pick(self, eligible: Events, seed: int) -> Events:
        keys = random_event_keys(eligible, seed, "target")
        least = eligible.per_user(np.minimum.reduceat(keys, eligible.starts), 0)
        return eligible.where(keys == eligible.spread(least)).first


class SuccessiveTargets(NextEventRule):
    """Every held-out event is a target, given the user's input and targets before it."""

    description = "each held-out event in turn as the target"
    one_input_per_user = False

    def pick(self, eligible: Events, seed: int) -> Events:
        return eligible

    def input_for(self, target: Events, whole: Events) -> Events:
        return whole.before(target.last) - target

    def tidy(self, held: HoldoutEvents, needs_input: bool = False) -> HoldoutEvents:
        target = held.target - held.both.first
        return HoldoutEvents(self.input_for(target, held.both), target)

    def without_seen(self, held: HoldoutEvents) -> HoldoutEvents:
        """A dropped target moves to the input, since it is still history for the later ones."""
        target = held.target - held.both.where(held.both.repeats)
        return HoldoutEvents(held.both - target, target)

    def history(self, held: HoldoutEvents) -> Events:
        return held.both

    def input_lengths(self, held: HoldoutEvents) -> Array:
        return np.asarray(held.target_indices - held.target.spread(held.both.bounds[:-1]))

    def steps_ahead(self, held: HoldoutEvents) -> Array:
        return np.zeros(len(held.target), dtype=np.int64)

    def last_input_indices(self, held: HoldoutEvents) -> Array:
        return held.both.at.take(held.target_indices - 1)

    def item_in_input(self, held: HoldoutEvents) -> Mask:
        return held.both.repeats.take(held.target_indices)

    def event_in_input(self, held: HoldoutEvents) -> Mask:
        return held.both.duplicates.take(held.target_indices)


RULES: dict[RuleName, TargetRule] = {
    "last": LastTarget(),
    "first": FirstTarget(),
    "random": RandomTarget(),
    "all": AllTargets(),
    "successive": SuccessiveTargets(),
}
