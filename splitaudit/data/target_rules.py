"""Target rules: which held-out events become targets, and what input each target is given.

A split keeps its rule, so that measuring, evaluation and exporting can ask it about the inputs.
In a log with baskets a rule chooses whole baskets, and a target's input ends before its basket.
A new rule is one class, and its name in `RuleName` and `RULES`.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.draws import random_event_keys
from splitaudit.data.events import Events, same_event, same_item
from splitaudit.structs import struct

RuleName = Literal["last", "first", "random", "all", "successive"]


@struct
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

    @lazy
    def basket_indices(self) -> Array:
        """Where each target's basket begins among `both`."""
        return np.asarray(self.target_indices - self.both.place_in_basket.take(self.target_indices))

    def in_earlier_basket(self, is_again: Mask) -> Mask:
        """The targets that are flagged among `both` as a repeat, unless of their own basket."""
        again = is_again.take(self.target_indices)
        if not self.both.has_baskets:
            return again
        keys = self.both.basket_code << 32 | self.both.item
        return again & ~np.isin(keys.take(self.target_indices), keys[~is_again])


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
        # Nothing comes before a user's first basket, so it cannot be predicted.
        target = eligible.in_baskets_of(self.pick((eligible - whole.first_basket).baskets, seed))
        return HoldoutEvents(self.input_for(target, whole), target)

    @abstractmethod
    def pick(self, eligible: Events, seed: int) -> Events:
        """Which of the eligible events, one for each basket, become targets."""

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
        target = held.target - held.both.first_basket
        return HoldoutEvents(self.input_for(target, held.both), target)

    def without_seen(self, held: HoldoutEvents) -> HoldoutEvents:
        """A dropped target moves to the input, since it is still history for the later ones."""
        target = held.target.where(~self.item_in_input(held))
        return HoldoutEvents(held.both - target, target)

    def history(self, held: HoldoutEvents) -> Events:
        return held.both

    def input_lengths(self, held: HoldoutEvents) -> Array:
        return np.asarray(held.basket_indices - held.target.spread(held.both.bounds[:-1]))

    def steps_ahead(self, held: HoldoutEvents) -> Array:
        return held.target.place_in_basket

    def last_input_indices(self, held: HoldoutEvents) -> Array:
        return held.both.at.take(held.basket_indices - 1)

    def item_in_input(self, held: HoldoutEvents) -> Mask:
        return held.in_earlier_basket(held.both.repeats)

    def event_in_input(self, held: HoldoutEvents) -> Mask:
        return held.in_earlier_basket(held.both.duplicates)


RULES: dict[RuleName, TargetRule] = {
    "last": LastTarget(),
    "first": FirstTarget(),
    "random": RandomTarget(),
    "all": AllTargets(),
    "successive": SuccessiveTargets(),
}
