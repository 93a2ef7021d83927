"""What the strategies that hold out a share of events or users have in common."""

from collections.abc import Mapping
from fractions import Fraction as Ratio
from itertools import accumulate
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from splitaudit.log.arrays import Array
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.log.lottery import Lottery, event_lots, portion, user_lots
from splitaudit.log.split import HoldoutName
from splitaudit.options import Fraction
from splitaudit.splitting.splitter import Division, Splitter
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

    def bands(self, drawn: Lottery) -> Bands:
        """The test takes the lowest lots, so that it stays the same whatever validation takes."""
        names = list(reversed(self.shares))
        counts = accumulate(portion(self.shares[name], drawn.count) for name in names)
        ends = drawn.bars([0, *counts])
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


def draw_users(log: Log, seed: int) -> Lottery:
    """The lots by which `users_in` holds users out."""
    return Lottery(log, lambda events: user_lots(events, seed, "draw")[events.users])


def draw_events(log: Log, chooser: Chooser) -> Lottery:
    """The lots by which `events_in` holds events out."""
    return Lottery(log, lambda e: event_lots(chooser.eligible(e), chooser.seed, "draw"))


def against_the_rest(events: Events, held: Mapping[HoldoutName, Events]) -> Division:
    """All that is held out becomes targets, with their user's part of train as the input."""
    train = events
    for target in held.values():
        train -= target
    return Division(train, {name: Candidates(train, target) for name, target in held.items()})


def events_in(bands: Bands, chooser: Chooser, events: Events) -> Division:
    eligible = chooser.eligible(events)
    lots = event_lots(eligible, chooser.seed, "draw")
    held = {
        name: eligible.where((lots > low) & (lots <= high)) for name, (low, high) in bands.items()
    }
    return against_the_rest(events, held)


def users_in(bands: Bands, seed: int, input_share: float, events: Events) -> Division:
    """Each held-out user gives at least one event to the input, and one to the targets."""
    lots = user_lots(events, seed, "draw")
    held = {name: (lots > low) & (lots <= high) for name, (low, high) in bands.items()}
    holdouts = {}
    for name, users in held.items():
        own = events.of_users(users)
        given = np.minimum(portions(input_share, own.lengths), np.maximum(own.lengths - 1, 1))
        is_input = own.position < own.spread(given)
        holdouts[name] = Candidates(own.where(is_input), own.where(~is_input), needs_input=True)
    train = events.of_users(~np.logical_or.reduce(list(held.values())))
    return Division(train, holdouts)
