"""Strategies that hold out a random share of the events or users."""

from collections.abc import Mapping, Sequence
from fractions import Fraction as Ratio
from functools import partial
from itertools import accumulate
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from splitaudit.data.arrays import Array
from splitaudit.data.draws import Sampler, portion, random_event_keys, random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.split import HoldoutName
from splitaudit.errors import ConfigError
from splitaudit.options import MOST_FOLDS, Count, Fraction
from splitaudit.splitting.splitter import Division, Plan, Splitter
from splitaudit.splitting.targets import Candidates, Chooser

Bands = dict[HoldoutName, tuple[int, int]]
"""Per holdout, the lots that it takes: above the first bar, and at or below the second."""


class ByShares(Splitter):
    test_share: Fraction = 0.1
    validation_share: Annotated[float, Field(ge=0, lt=1)] = 0.1

    @model_validator(mode="after")
    def _leaves_some_to_train_on(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("test_share and validation_share must leave something for train")
        return self

    @property
    def shares(self) -> dict[HoldoutName, float]:
        both: dict[HoldoutName, float] = {
            "validation": self.validation_share,
            "test": self.test_share,
        }
        return {holdout: share for holdout, share in both.items() if share}

    def bands(self, drawn: Sampler) -> Bands:
        """The test takes the lowest lots, so that it stays the same whatever validation takes."""
        names = list(reversed(self.shares))
        counts = accumulate(portion(self.shares[name], drawn.count) for name in names)
        ends = drawn.thresholds([0, *counts])
        return {name: (ends[i], ends[i + 1]) for i, name in reversed(list(enumerate(names)))}

    def describe(self, which: str, whole: str) -> str:
        test = f"tested on {which} {self.test_share * 100:g}% of {whole}"
        more = f" and validated on another {self.validation_share * 100:g}%"
        return test + (more if self.validation_share else "")


def portions(share: float, totals: Array) -> Array:
    """`portion` of each total."""
    ratio = Ratio(str(share)).limit_denominator(10**9)
    nearest = (2 * ratio.numerator * totals + ratio.denominator) // (2 * ratio.denominator)
    return np.asarray(np.maximum(nearest, 1))


def draw_users(log: Log, seed: int) -> Sampler:
    """The lots by which `users_in` holds users out."""
    return Sampler(log, lambda events: random_user_keys(events, seed, "draw")[events.users])


def draw_events(log: Log, chooser: Chooser) -> Sampler:
    """The lots by which `events_in` holds events out."""
    return Sampler(log, lambda e: random_event_keys(chooser.eligible(e), chooser.seed, "draw"))


def against_the_rest(events: Events, held: Mapping[HoldoutName, Events]) -> Division:
    """All that is held out becomes targets, with their user's part of train as the input."""
    train = events
    for target in held.values():
        train -= target
    return Division(train, {name: Candidates(train, target) for name, target in held.items()})


def events_in(bands: Bands, chooser: Chooser, events: Events) -> Division:
    eligible = chooser.eligible(events)
    random_keys = random_event_keys(eligible, chooser.seed, "draw")
    held = {
        name: eligible.where((random_keys > low) & (random_keys <= high))
        for name, (low, high) in bands.items()
    }
    return against_the_rest(events, held)


def users_in(bands: Bands, seed: int, input_share: float, events: Events) -> Division:
    """Each held-out user gives at least one event to the input, and one to the targets."""
    random_keys = random_user_keys(events, seed, "draw")
    held = {
        name: (random_keys > low) & (random_keys <= high) for name, (low, high) in bands.items()
    }
    holdouts = {}
    for name, users in held.items():
        own = events.of_users(users)
        given = np.minimum(portions(input_share, own.lengths), np.maximum(own.lengths - 1, 1))
        is_input = own.position < own.spread(given)
        holdouts[name] = Candidates(own.where(is_input), own.where(~is_input), needs_input=True)
    train = events.of_users(~np.logical_or.reduce(list(held.values())))
    return Division(train, holdouts)


class Random(ByShares):
    """A random share of all events."""

    strategy: Literal["random"] = "random"

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        chooser = self.chooser(seed)
        bands = self.bands(draw_events(log, chooser))
        intent = self.intent(
            self.describe("a random", "all events"), list(bands), shares=self.shares
        )
        return [Plan(partial(events_in, bands, chooser), intent)]


class KFold(Splitter):
    """Equal parts of the events or users, each the test once; the next may be the validation."""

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
        chooser, k = self.chooser(seed), self.folds
        drawn = draw_users(log, seed) if self.by == "users" else draw_events(log, chooser)
        if drawn.count < k:
            raise ConfigError(
                f"k_fold cannot make {k} folds of {drawn.count} {self.by}. Lower split.folds."
            )
        ends = drawn.thresholds([fold * drawn.count // k for fold in range(k + 1)])
        parts = [(ends[fold], ends[fold + 1]) for fold in range(k)]
        description = f"tested on each of {k} equal random parts of the {self.by} in turn"
        plans = []
        for fold in range(k):
            bands: Bands = {"test": parts[fold]}
            if self.validation == "next_fold":
                bands = {"validation": parts[(fold + 1) % k], **bands}
            if self.by == "users":
                intent = self.intent(description, list(bands), disjoint=tuple(bands))
                plans.append(Plan(partial(users_in, bands, seed, self.input_share), intent))
            else:
                intent = self.intent(description, list(bands), shares=dict.fromkeys(bands, 1 / k))
                plans.append(Plan(partial(events_in, bands, chooser), intent))
        return plans
