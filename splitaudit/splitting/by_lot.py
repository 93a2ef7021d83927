"""Strategies that draw the held-out events, or whole folds, at random."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from splitaudit.errors import ConfigError
from splitaudit.log.log import Log
from splitaudit.options import MOST_FOLDS, Count, Fraction
from splitaudit.splitting.shares import (
    Bands,
    ByShares,
    draw_events,
    draw_users,
    events_in,
    users_in,
)
from splitaudit.splitting.splitter import Plan, Splitter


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
        ends = drawn.bars([fold * drawn.count // k for fold in range(k + 1)])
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
