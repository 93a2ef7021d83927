"""Strategies that hold out a random share of the events, users or items."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import sub
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from splitaudit.data.arrays import Mask
from splitaudit.data.draws import Sampler, portion, portions, random_event_keys, random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.data.split import HoldoutName
from splitaudit.errors import ConfigError
from splitaudit.options import MOST_FOLDS, Count, Fraction
from splitaudit.splitting.splitter import (
    Candidates,
    Division,
    Plan,
    Splitter,
    TargetChooser,
    held_out_unit,
)

KeyRanges = dict[HoldoutName, tuple[int, int]]
"""Per holdout, the random keys that it takes: above the first threshold, up to the second."""


class ByShares(Splitter):
    """The base of the strategies that hold out a given share.

    Args:
        test_share: The share that the test gets.
        validation_share: The share that the validation gets; 0 for no validation.
    """

    test_share: Fraction = 0.1
    validation_share: Annotated[float, Field(ge=0, lt=1)] = 0.1

    @model_validator(mode="after")
    def _leaves_some_to_train_on(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("test_share and validation_share must leave something for train")
        return self

    @property
    def shares(self) -> dict[HoldoutName, float]:
        """The share of each holdout that there is."""
        if not self.validation_share:
            return {"test": self.test_share}
        return {"validation": self.validation_share, "test": self.test_share}

    def key_ranges(self, sampler: Sampler) -> KeyRanges:
        """The random keys that give each holdout its share.

        The test takes the lowest, so that it stays the same whatever the validation takes.
        """
        names = list(reversed(self.shares))
        counts = accumulate(portion(self.shares[name], sampler.count) for name in names)
        ends = sampler.thresholds([0, *counts])
        return {name: (ends[i], ends[i + 1]) for i, name in reversed(list(enumerate(names)))}

    def describe(self, which: str, whole: str) -> str:
        """The shares in words, as in "tested on a random 10% of all events"."""
        share = f"{self.validation_share * 100:g}%"
        more = f"the {share} before those" if which == "the last" else f"another {share}"
        validated = f", validated on {more}" if self.validation_share else ""
        test = f"tested on {which} {self.test_share * 100:g}% of {whole}"
        return f"{test}{validated} and trained on the rest"


class Random(ByShares):
    """Holds out a random share of all events, whoever they belong to and whenever they were.

    Its keys are those of `ByShares`.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2] * 4, "item": [*"abcdefgh"], "time": range(8)})
        >>> split = {"strategy": "random", "test_share": 0.25, "validation_share": 0}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_target")]
        ['acebdh', 'gf']
    """

    strategy: Literal["random"] = "random"

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        chooser = TargetChooser(self, seed)
        ranges = self.key_ranges(_event_sampler(log, chooser))
        intent = self.intent(
            log,
            self.describe("a random", f"all {held_out_unit(log)}s"),
            list(ranges),
            shares=self.shares,
        )
        return [Plan(partial(_hold_out_events, ranges, chooser), intent)]


class UserHoldout(ByShares):
    """Holds out a random share of the users, whole (strong generalisation).

    It takes the keys of `ByShares` too.

    Args:
        input_share: The first so much of a held-out user's events is the input, and the rest are
            the targets. Each gets at least one.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2] * 4, "item": [*"aAbBcCdD"], "time": range(8)})
        >>> split = {"strategy": "user_holdout", "test_share": 0.5, "validation_share": 0}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_input", "test_target")]
        ['ABCD', 'abc', 'd']
    """

    needed_ids = ("user",)

    strategy: Literal["user_holdout"] = "user_holdout"
    input_share: Fraction = 0.8

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        ranges = self.key_ranges(_user_sampler(log, seed))
        divide = partial(_hold_out_users, ranges, seed, self.input_share)
        description = f"{self.describe('a random', 'the users')}. {_input(log, self.input_share)}"
        return [Plan(divide, self.intent(log, description, list(ranges), disjoint=tuple(ranges)))]


class ItemHoldout(ByShares):
    """Holds out a random share of the items, whole, for a study of cold items.

    Every event on them is a target, and a user's input is their train events. It divides baskets,
    since few large ones lack such an item. Its keys are those of `ByShares`.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2] * 4, "item": [*"aabbccdd"], "time": range(8)})
        >>> split = {"strategy": "item_holdout", "test_share": 0.25, "validation_share": 0}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_target")]
        ['abcabc', 'dd']
    """

    needed_ids = ("item",)

    strategy: Literal["item_holdout"] = "item_holdout"

    @model_validator(mode="after")
    def _keeps_its_targets(self) -> Self:
        if self.cold_items != "keep":
            raise ValueError("every target of item_holdout is cold, so remove cold_items")
        return self

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        catalogue, used = log.dataset.catalogue, np.flatnonzero(log.item_counts)
        rest = used.take(
            np.argsort(random_keys(catalogue.keys[used], seed, "items"), kind="stable")
        )
        is_held: dict[HoldoutName, Mask] = {}
        for name in reversed(
            self.shares
        ):  # The test's stay the same whatever the validation takes.
            taken, rest = np.split(rest, [portion(self.shares[name], len(used))])
            is_held[name] = np.bincount(taken, minlength=len(catalogue)) > 0

        def divide(events: Events) -> Division:
            held = {name: events.where(own.take(events.item)) for name, own in is_held.items()}
            train = reduce(sub, held.values(), events)
            return Division(train, {name: Candidates(train, own) for name, own in held.items()})

        description = self.describe("the events of a random", "the items")
        return [Plan(divide, self.intent(log, description, list(self.shares)))]


class KFold(Splitter):
    """Divides the events or users into equal random parts, and tests on each in turn.

    Args:
        folds: The number of parts.
        by: Whether parts are of the events, as in `random`, or of the users, as in `user_holdout`.
        validation: `next_fold` validates on the part after the test's.
        input_share: With `by: users`, how much of a held-out user's events is the input.

    Example, whose tables are those of the last fold:
        >>> log = pl.DataFrame({"user": [1, 2] * 3, "item": [*"abcdef"], "time": range(6)})
        >>> split = {"strategy": "k_fold", "folds": 3}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_target")]
        ['cedf', 'ab']
    """

    strategy: Literal["k_fold"] = "k_fold"
    folds: Annotated[Count, Field(ge=2, le=MOST_FOLDS)] = 5
    by: Literal["events", "users"] = "events"
    validation: Literal["next_fold", "none"] = "none"
    input_share: Fraction = 0.8

    @model_validator(mode="after")
    def _leaves_some_to_train_on(self) -> Self:
        if self.validation == "next_fold" and self.folds < 3:
            raise ValueError("validation: next_fold needs at least 3 folds")
        return self

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        chooser, k = TargetChooser(self, seed), self.folds
        sampler = _user_sampler(log, seed) if self.by == "users" else _event_sampler(log, chooser)
        units = "users" if self.by == "users" else f"{held_out_unit(log)}s"
        if sampler.count < k:
            raise ConfigError(
                f"k_fold cannot make {k} folds of {sampler.count} {units}. Lower split.folds."
            )
        ends = sampler.thresholds([fold * sampler.count // k for fold in range(k + 1)])
        parts = [(ends[fold], ends[fold + 1]) for fold in range(k)]
        validated = ", validated on the next" if self.validation == "next_fold" else ""
        description = (
            f"divided the {units} at random into {k} equal parts. For each part in turn, "
            f"we tested on it{validated} and trained on the rest"
        ) + (f". {_input(log, self.input_share)}" if self.by == "users" else "")
        plans = []
        for fold in range(k):
            ranges: KeyRanges = {"test": parts[fold]}
            if self.validation == "next_fold":
                ranges = {"validation": parts[(fold + 1) % k], **ranges}
            if self.by == "users":
                intent = self.intent(log, description, list(ranges), disjoint=tuple(ranges))
                plans.append(Plan(partial(_hold_out_users, ranges, seed, self.input_share), intent))
            else:
                intent = self.intent(
                    log, description, list(ranges), shares=dict.fromkeys(ranges, 1 / k)
                )
                plans.append(Plan(partial(_hold_out_events, ranges, chooser), intent))
        return plans


def _input(log: Log, share: float) -> str:
    """How `_hold_out_users` divides a user's events, in words."""
    return (
        f"The first {share * 100:g}% of a held-out user's {held_out_unit(log)}s were the input, "
        "and the others the targets"
    )


def _user_sampler(log: Log, seed: int) -> Sampler:
    """The sampler of the keys by which `_hold_out_users` chooses."""
    return Sampler(log, lambda events: random_user_keys(events, seed, "draw")[events.users])


def _event_sampler(log: Log, chooser: TargetChooser) -> Sampler:
    """The sampler of the keys by which `_hold_out_events` chooses."""
    return Sampler(
        log, lambda e: random_event_keys(chooser.eligible(e).baskets, chooser.seed, "draw")
    )


def train_on_the_rest(events: Events, held: Mapping[HoldoutName, Events]) -> Division:
    """Makes targets of all held events. The other baskets are train, and their users' input."""
    train = events
    for target in held.values():
        train -= events.in_baskets_of(target)
    return Division(train, {name: Candidates(train, target) for name, target in held.items()})


def _hold_out_events(ranges: KeyRanges, chooser: TargetChooser, events: Events) -> Division:
    """Holds out the eligible events whose random keys are in each holdout's range."""
    eligible = chooser.eligible(events)
    keys = eligible.spread_baskets(random_event_keys(eligible.baskets, chooser.seed, "draw"))
    held = {
        name: eligible.where((keys > low) & (keys <= high)) for name, (low, high) in ranges.items()
    }
    return train_on_the_rest(events, held)


def _hold_out_users(ranges: KeyRanges, seed: int, input_share: float, events: Events) -> Division:
    """Holds out the users whose random keys are in each holdout's range.

    Each gives their first `input_share` to the input: at least one basket, and one to the targets.
    """
    keys = random_user_keys(events, seed, "draw")
    held = {name: (keys > low) & (keys <= high) for name, (low, high) in ranges.items()}
    holdouts = {}
    for name, users in held.items():
        own = events.of_users(users)
        baskets = own.baskets
        given = np.minimum(
            portions(input_share, baskets.lengths), np.maximum(baskets.lengths - 1, 1)
        )
        is_input = own.spread_baskets(baskets.position < baskets.spread(given))
        holdouts[name] = Candidates(own.where(is_input), own.where(~is_input), needs_input=True)
    train = events.of_users(~np.logical_or.reduce(list(held.values())))
    return Division(train, holdouts)
