"""Trains and tests the models on one preparation of the data after another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from splitaudit.errors import ConfigError
from splitaudit.evaluation.cases import Cases, cases_of, validation_cases
from splitaudit.evaluation.histories import Histories
from splitaudit.evaluation.metrics import ndcg_by_user
from splitaudit.evaluation.models.registry import Entry
from splitaudit.evaluation.options import ImpactOptions
from splitaudit.evaluation.scoring import Fitted
from splitaudit.evaluation.train import Train, histories_of
from splitaudit.log.arrays import Array, distinct
from splitaudit.log.dataset import Dataset
from splitaudit.log.lazy import lazy
from splitaudit.log.mixing import checksums
from splitaudit.log.split import Split
from splitaudit.progress import announce


class InapplicableError(Exception):
    """A variant or control cannot run on this data, for the reason given."""


@dataclass(frozen=True, eq=False)
class Trial:
    """What the models learn from and are tested on, in the dataset's codes."""

    events: Histories
    test: Cases
    validation: Cases | None
    dataset: Dataset

    @staticmethod
    def of(split: Split, options: ImpactOptions, seed: int) -> "Trial":
        for subset, what in {"train": "train events", "test_target": "test targets"}.items():
            if not any(name == subset and log.size.events for name, log in split.subsets.items()):
                where = f"Fold {split.fold}" if split.fold else "The split"
                raise ConfigError(f"{where} has no {what}. Change the split so that it has some.")
        users = None if options.users == "all" else options.users
        validation = validation_cases(split, seed)
        test = cases_of(split, "test", users, seed, options.propensity)
        return Trial(histories_of(split.train), test, validation, split.train.dataset)

    def train(self, seed: int) -> Train:
        return Train.of(self.events, self.dataset, seed, self.validation)

    @lazy
    def content(self) -> int:
        """A fingerprint of the train events that is blind to their order."""
        events = self.events
        users = np.repeat(events.user_key, events.lengths)
        return int(checksums(users, events.item, events.time).sum())

    def trains_like(self, other: "Trial", sequential: bool) -> bool:
        if len(self.events.item) != len(other.events.item) or self.content != other.content:
            return False
        return not sequential or np.array_equal(self.events.item, other.events.item)

    def tests_like(self, other: "Trial") -> bool:
        own, theirs = self.test, other.test
        return (
            own.targets.equals(theirs.targets)
            and own.shuffle == theirs.shuffle
            and np.array_equal(own.histories.bounds, theirs.histories.bounds)
            and np.array_equal(own.histories.item, theirs.histories.item)
        )


class Scores(NamedTuple):
    """NDCG as users × models, with the users' keys. `refitted` marks models trained anew."""

    users: Array
    values: Array
    refitted: Array


class Lab:
    """Keeps the models of the config's own trial, to use again wherever train is unchanged."""

    def __init__(
        self, entries: Sequence[Entry], base: Trial, hide_seen: bool, k: int, seed: int
    ) -> None:
        self.base, self.hide_seen, self.k, self.seed = base, hide_seen, k, seed
        self.train = base.train(seed)
        self.entries = [entry for entry in entries if not entry.fixed]
        self.fitted = {entry.name: self._fit(entry, self.train, seed) for entry in entries}

    def run(self, trial: Trial, label: str) -> Scores:
        stale = [not trial.trains_like(self.base, entry.sequential) for entry in self.entries]
        train = trial.train(self.seed) if any(stale) else self.train
        ranks = []
        for entry, refit in zip(self.entries, stale, strict=True):
            announce(f"{label}: {entry.name}")
            fitted = Fitted.of(entry, train, self.seed) if refit else self.fitted[entry.name]
            ranks.append(fitted.rank(trial.test, self.hide_seen).ranks)
        return self.scores(trial.test, ranks)._replace(refitted=np.array(stale))

    def scores(self, cases: Cases, ranks: Sequence[Array]) -> Scores:
        users = distinct(cases.user)
        values = np.column_stack([ndcg_by_user(cases, own, self.k).take(users) for own in ranks])
        return Scores(cases.histories.user_key.take(users), values, np.zeros(len(ranks), bool))

    def retrained(self, entry: Entry, seed: int) -> float:
        """NDCG on the config's own trial after training with another seed."""
        ranks = self._fit(entry, self.train, seed).rank(self.base.test, self.hide_seen).ranks
        return float(self.scores(self.base.test, [ranks]).values.mean())

    def without_cold_targets(self) -> Trial:
        test = self.base.test
        warm = self.train.code_of.take(test.column("item")) < self.train.items
        if not warm.any():
            raise InapplicableError("Every target is cold.")
        return replace(self.base, test=test.where(warm))

    @staticmethod
    def _fit(entry: Entry, train: Train, seed: int) -> Fitted:
        announce(f"Training {entry.name}")
        return Fitted.of(entry, train, seed)
