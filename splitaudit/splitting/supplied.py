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
from splitaudit.splitting.splitter import Division, Plan, Splitter
from splitaudit.splitting.targets import Candidates

Rows = Mapping[Subset, range]


class Supplied(Splitter):
    """With `target`, each held-out sequence is divided into input and target by that rule."""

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
        return [self._plan(rows) for rows in _folds(log) if "train" in rows]

    def _plan(self, rows: Rows) -> Plan:
        holdouts = [name for name, subset in TARGET.items() if subset in rows]
        description = "took the split from the supplied files" + (
            f", and chose targets in each held-out sequence by the rule {self.target}"
            if self.target
            else ""
        )
        intent = self.intent(
            description,
            holdouts,
            rule=RULES[self.target or "all"],
            separate_rows=False,
            supplied_inputs=tuple(name for name in holdouts if INPUT[name] in rows),
        )
        return Plan(partial(_divide, rows, holdouts, self.target), intent)


def stand_in(everything: Log) -> Log:
    """The full log where one was given. Otherwise the subsets' union stands in for it."""
    if rows := everything.dataset.full_log_rows:
        return everything.keep(lambda events: events.in_rows(rows))
    groups = [rows.start for fold in _folds(everything) for rows in fold.values()]
    return everything.keep(partial(_union, np.array(sorted(groups))))


def _folds(log: Log) -> list[Rows]:
    """The positions of each subset's rows, which lie together however many files hold them."""
    folds: dict[int | None, dict[Subset, range]] = {}
    for number, file in enumerate(log.dataset.files):
        assert file.subset
        fold, rows = folds.setdefault(file.fold, {}), log.dataset.rows_of(number)
        fold[file.subset] = range(fold.get(file.subset, rows).start, rows.stop)
    return list(folds.values())


def _divide(
    rows: Rows, holdouts: list[HoldoutName], rule: RuleName | None, log: Events
) -> Division:
    everything = Events(log.shard)
    subsets: dict[Subset, Events] = {
        name: everything.in_rows(own) for name, own in rows.items() if name != "raw"
    }
    history, candidates = subsets["train"], {}
    for name in holdouts:
        target = subsets[TARGET[name]]
        given, verbatim = subsets.get(INPUT[name], history), INPUT[name] in subsets and not rule
        candidates[name] = Candidates(given, target, RULES[rule or "all"], verbatim=verbatim)
        history |= target
    return Division(subsets["train"], candidates, copies=True)


def _union(first_rows: Array, events: Events) -> Events:
    """The subsets' rows without their copies of each other's.

    An event that train has twice and the input once is kept twice.
    """
    duplicate_candidates = events.duplicate_candidates
    subset = np.searchsorted(first_rows, duplicate_candidates.row, side="right")
    order = stable_order(*duplicate_candidates.identity, subset)
    event = np.cumsum(changes(*(key.take(order) for key in duplicate_candidates.identity)))
    again = seen_before(event, places_in_runs(event, subset.take(order)))
    return events - duplicate_candidates.take(np.sort(order[again]))
