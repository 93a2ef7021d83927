"""Splits made by other tools, taken as they are."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from splitaudit.data.arrays import Array, changes, places_in_runs, seen_before, stable_order
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.split import INPUT, TARGET, HoldoutName
from splitaudit.data.target_rules import RULES, RuleName
from splitaudit.results import Subset
from splitaudit.splitting.splitter import Candidates, Division, Plan, Splitter, unit_of

Rows = Mapping[Subset, range]


class Supplied(Splitter):
    """Takes a split from the files of another tool, and repairs nothing.

    Args:
        target: The target rule that divides each held-out sequence into input and targets, where
            the files hold whole sequences. By default all held-out events are targets.

    Example:
        >>> log = pl.DataFrame({"user": [1, 1, 2, 2, 2], "item": [*"abABC"], "time": range(5)})
        >>> config = {"split": {"strategy": "supplied", "target": "last"}}
        >>> made = splitaudit.report(config=config, train=log[:2], test=log[2:])
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_input", "test_target")]
        ['ab', 'AB', 'C']
    """

    strategy: Literal["supplied"] = "supplied"
    target: RuleName | None = None

    @model_validator(mode="after")
    def _repairs_nothing(self) -> Self:
        for key in ("cold_items", "cold_users", "seen_items"):
            if getattr(self, key) != "keep":
                raise ValueError(f"a supplied split is audited as it is, so remove {key}")
        if self.target_events:
            raise ValueError("a supplied split is audited as it is, so remove target_events")
        return self

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        return [self._plan(log, rows) for rows in _folds(log) if "train" in rows]

    def _plan(self, log: Log, rows: Rows) -> Plan:
        holdouts = [name for name, subset in TARGET.items() if subset in rows]
        description = "took the split from the supplied files"
        if self.target:
            description += f", with {RULES[self.target].description.replace('event', unit_of(log))}"
        if log.dataset.dating:
            description += ". They have no times, so we dated their rows from the full log"
        intent = self.intent(
            log,
            description,
            holdouts,
            rule=RULES[self.target or "all"],
            separate_rows=False,
            refit="validation_train" in rows,
            supplied_inputs=tuple(name for name in holdouts if INPUT[name] in rows),
        )
        return Plan(partial(_divide, rows, holdouts, self.target), intent)


def full_log_of(everything: Log) -> Log:
    """The full log that was given beside a supplied split, or else the union of the subsets."""
    if rows := everything.dataset.full_log_rows:
        return everything.keep(lambda events: events.in_rows(rows))
    groups = [rows.start for fold in _folds(everything) for rows in fold.values()]
    return everything.keep(partial(_union, np.array(sorted(groups))))


def _folds(log: Log) -> list[Rows]:
    """For each fold, the positions of each subset's rows, which lie together in any files."""
    folds: dict[int | None, dict[Subset, range]] = {}
    for number, file in enumerate(log.dataset.files):
        assert file.subset
        fold, rows = folds.setdefault(file.fold, {}), log.dataset.rows_of(number)
        fold[file.subset] = range(fold.get(file.subset, rows).start, rows.stop)
    return list(folds.values())


def _divide(
    rows: Rows, holdouts: list[HoldoutName], rule: RuleName | None, events: Events
) -> Division:
    """A shard's subsets, by the files that its rows came from.

    A holdout without an input file is given train and any earlier holdout's targets.
    """
    everything = Events(events.shard)
    subsets: dict[Subset, Events] = {
        name: everything.in_rows(own) for name, own in rows.items() if name != "raw"
    }
    own_train, candidates = subsets.get("validation_train"), {}
    history = subsets["train"] if own_train is None else own_train
    for name in holdouts:
        target = subsets[TARGET[name]]
        given, verbatim = subsets.get(INPUT[name], history), INPUT[name] in subsets and not rule
        candidates[name] = Candidates(given, target, RULES[rule or "all"], verbatim=verbatim)
        history = history | target if own_train is None else subsets["train"]
    return Division(subsets["train"], candidates, copies=True, validation_train=own_train)


def _union(first_rows: Array, events: Events) -> Events:
    """The subsets' rows without their copies of each other's. `first_rows` say where each begins.

    An event that train has twice and the input once is kept twice.
    """
    alike = events.duplicate_candidates
    subset = np.searchsorted(first_rows, alike.row, side="right")
    order = stable_order(*alike.identity, subset)
    event = np.cumsum(changes(*(key.take(order) for key in alike.identity)))
    again = seen_before(event, places_in_runs(event, subset.take(order)))
    return events - alike.take(np.sort(order[again]))
