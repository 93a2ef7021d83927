"""A split: some subsets of one log's shards, and what its maker intended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from splitaudit.data.log import Log
from splitaudit.data.target_rules import RULES, TargetRule
from splitaudit.results import LedgerEntry, Subset
from splitaudit.structs import struct

HoldoutName = Literal["validation", "test"]

INPUT: dict[HoldoutName, Subset] = {"validation": "validation_input", "test": "test_input"}
TARGET: dict[HoldoutName, Subset] = {"validation": "validation_target", "test": "test_target"}

# A manifest stores only `successive`, since the other rules read a finished split as `all` does.
_StoredRule = Annotated[
    TargetRule,
    Field(alias="successive"),
    PlainValidator(lambda successive: RULES["successive" if successive else "all"]),
    PlainSerializer(lambda rule: not rule.one_input_per_user),
]


@dataclass(frozen=True)
class Intent:
    """What the maker of a split meant, for checks to hold the subsets against.

    - `cuts`: the last tick of the past, per holdout.
    - `shares`: the share of the prepared events that was asked for, per holdout.
    - `disjoint`: the holdouts whose users should not be in train.
    - `rule`: how the targets were chosen, and what input each is given.
    - `separate_rows`: rows that look alike are known to be separate rows of the log.
    - `supplied_inputs`: the holdouts whose input was read from a file of its own.
    - `refit`: train has the validation's events too, and the validation has a train of its own.
    """

    strategy: str
    description: str
    holdouts: tuple[HoldoutName, ...]
    cuts: Mapping[HoldoutName, int] = field(default_factory=dict)
    shares: Mapping[HoldoutName, float] = field(default_factory=dict)
    disjoint: tuple[HoldoutName, ...] = ()
    rule: _StoredRule = RULES["all"]
    separate_rows: bool = True
    supplied_inputs: tuple[HoldoutName, ...] = ()
    retrain_every: float | None = None
    refit: bool = False

    def train_of(self, holdout: HoldoutName) -> Subset:
        """The subset on which the model is trained that this holdout scores."""
        return "validation_train" if self.refit and holdout == "validation" else "train"

    @property
    def subsets(self) -> list[Subset]:
        """The names of the split's subsets, from train to the test's targets."""
        own = ((self.train_of(name), INPUT[name], TARGET[name]) for name in self.holdouts)
        return list(dict.fromkeys(chain(["train"], *own)))

    @property
    def holds_out_items(self) -> bool:
        """Whether the targets' items are meant to be absent from train."""
        return self.strategy == "item_holdout"


@dataclass(frozen=True)  # A manifest stores it by its fields' names, which a tuple would lose.
class Selection:
    """Counts from the choice of a holdout's targets.

    They are the events held out, the users with a target before the cold filters, and those of
    them who lost a target to the filters.
    """

    held_out: int
    users_before_filters: int
    users_changed_by_filters: int

    def merge(self, other: "Selection") -> "Selection":
        return Selection(
            self.held_out + other.held_out,
            self.users_before_filters + other.users_before_filters,
            self.users_changed_by_filters + other.users_changed_by_filters,
        )


@struct
class Split:
    """One fold: train, and an input and targets for each holdout.

    All subsets share their shards, so one pass can see a user in each of them.
    """

    subsets: Mapping[Subset, Log]
    intent: Intent
    selections: Mapping[HoldoutName, Selection]
    ledger: LedgerEntry
    fold: int | None = None

    @property
    def train(self) -> Log:
        """What the tested model is trained on."""
        return self.subsets["train"]

    def input(self, holdout: HoldoutName) -> Log:
        return self.subsets[INPUT[holdout]]

    def target(self, holdout: HoldoutName) -> Log:
        return self.subsets[TARGET[holdout]]
