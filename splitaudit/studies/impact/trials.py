"""Trains and tests the models on one preparation of the data after another."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, distinct, lazy
from splitaudit.data.dataset import Dataset
from splitaudit.data.hashing import checksums, random_keys
from splitaudit.data.split import Split
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.data import (
    Cases,
    Histories,
    Train,
    cases_of,
    histories_of,
    validation_cases,
)
from splitaudit.evaluation.models.registry import Entry
from splitaudit.evaluation.scoring import Fitted, ndcg_by_user
from splitaudit.evaluation.side_files import Predictions
from splitaudit.phrases import counted
from splitaudit.progress import announce
from splitaudit.studies.impact.options import ImpactOptions

K = TypeVar("K")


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
    def of(
        split: Split, options: ImpactOptions, seed: int, models: Sequence[Entry] = ()
    ) -> "Trial":
        """A split's train and test, which it must have, and its validation if `models` read it."""
        train, targets = split.train.without_negatives(), split.subsets.get("test_target")
        for log, what in (train, "train events"), (targets, "test targets"):
            if not (log and log.summarise(lambda events: len(events.positives))):
                where = f"Fold {split.fold}" if split.fold else "The split"
                what += " with a positive label" * train.dataset.schema.has_labels
                raise ConfigError(f"{where} has no {what}. Change the split so that it has some.")
        users = None if options.users == "all" else options.users
        validation = validation_cases(split, seed) if any(m.validates for m in models) else None
        test = cases_of(split, "test", users, seed, options.propensity)
        return Trial(histories_of(train), test, validation, train.dataset)

    def train(self, seed: int) -> Train:
        """The events as a model takes them, with items numbered by the seed."""
        return Train.of(self.events, self.dataset, seed, self.validation)

    @lazy
    def fingerprint(self) -> int:
        """A checksum of the train events that does not depend on their order."""
        events = self.events
        users = np.repeat(events.user_key, events.lengths)
        return int(checksums(users, events.item, events.time).sum())

    def trains_like(self, other: "Trial", sequential: bool) -> bool:
        """Whether both have the same train events; if `sequential`, in the same order too."""
        own, theirs = self.events.item, other.events.item
        same = len(own) == len(theirs) and self.fingerprint == other.fingerprint
        return same and (not sequential or np.array_equal(own, theirs))

    def tests_like(self, other: "Trial") -> bool:
        """Whether both have the same test inputs and targets."""
        own, theirs = self.test, other.test
        return (
            own.targets.equals(theirs.targets)
            and own.shuffle == theirs.shuffle
            and np.array_equal(own.histories.bounds, theirs.histories.bounds)
            and np.array_equal(own.histories.item, theirs.histories.item)
        )


def check_predictions(
    predictions: Mapping[str, Predictions], split: Split, trial: Trial, k: int
) -> Iterator[str]:
    """Refuse ranked lists that cannot belong to this split, and note how others fall short."""
    for name, lists in predictions.items():
        path = lists.record.path
        per_user = split.intent.rule.one_input_per_user
        if not per_user or (split.fold or 1) > 1:
            need = "each fold" if per_user else "each target"
            raise ConfigError(
                f"{path} has one list for each user, but this split needs one for {need}. "
                "Choose a single split with one input for each user, or give the model in Python."
            )
        lengths = lists.lengths(trial.test.histories.user_key)
        if not lengths.any():
            raise InputError(
                f"{path} has a list for none of the {counted(len(lengths), 'test user')}. "
                "Use the log's own user ids, and predict for the test of this config."
            )
        if absent := np.count_nonzero(lengths == 0):
            yield f"{name} has no list for {absent:,} of {len(lengths):,} test users, who score 0."
        if short := np.count_nonzero((lengths > 0) & (lengths < k)):
            yield f"{name} has under {k} items in {counted(int(short), 'list')}."
        yield f"{name} was trained elsewhere, so it is in the leaderboard but in no variant."


class Scores(NamedTuple):
    """NDCG as users × models, with the users' keys. `refitted` marks models trained anew."""

    users: Array
    values: Array
    refitted: Array

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        """The users of all parts, for each of which the same models were trained anew."""
        users, values, refitted = zip(*parts, strict=True)
        return Scores(np.concatenate(users), np.concatenate(values), refitted[0])


class Evaluator:
    """Scores the models on any trial. Those trained on `base` are reused if train is the same."""

    def __init__(
        self, entries: Sequence[Entry], base: Trial, filter_seen: bool, k: int, seed: int
    ) -> None:
        self.base, self.filter_seen, self.k, self.seed = base, filter_seen, k, seed
        self.train = base.train(seed)
        self.entries = [entry for entry in entries if not entry.fixed]
        self.fitted = {entry.name: self._fit(entry, self.train, seed) for entry in entries}

    def run_each(self, trials: Iterable[tuple[K, str, Trial]]) -> list[tuple[K, Scores]]:
        """Each trial's key and scores, from its key, its name in the progress, and itself.

        If the models allow it, they work on another thread while the next trial is being made.
        """
        if pl.thread_pool_size() == 1 or not all(entry.concurrent for entry in self.entries):
            return [(key, self._run(label, trial)) for key, label, trial in trials]
        runs: list[tuple[K, Future[Scores]]] = []
        with ThreadPoolExecutor(1, "splitaudit") as thread:
            for key, label, trial in trials:
                if runs:  # Each trial holds a train, so no more are made meanwhile.
                    runs[-1][1].result()
                announce(label)
                runs.append((key, thread.submit(self._run, label, trial)))
        return [(key, run.result()) for key, run in runs]

    def _run(self, label: str, trial: Trial) -> Scores:
        """Each user's NDCG under each model on this trial."""
        stale = [not trial.trains_like(self.base, entry.sequential) for entry in self.entries]
        train = trial.train(self.seed) if any(stale) else self.train
        ranks = []
        for entry, refit in zip(self.entries, stale, strict=True):
            announce(f"{label}: {entry.name}")
            fitted = Fitted.of(entry, train, self.seed) if refit else self.fitted[entry.name]
            ranks.append(fitted.ranks_within(trial.test, self.filter_seen, self.k))
        return self.scores(trial.test, ranks)._replace(refitted=np.array(stale))

    def scores(self, cases: Cases, ranks: Sequence[Array]) -> Scores:
        """Each user's NDCG, from each model's ranks of the targets."""
        users = distinct(cases.user)
        values = np.column_stack([ndcg_by_user(cases, own, self.k).take(users) for own in ranks])
        return Scores(cases.histories.user_key.take(users), values, np.zeros(len(ranks), bool))

    def retrained(self, entry: Entry, seed: int) -> float:
        """NDCG on the config's own trial after training with another seed."""
        fitted = self._fit(entry, self.train, seed)
        ranks = fitted.ranks_within(self.base.test, self.filter_seen, self.k)
        return float(self.scores(self.base.test, [ranks]).values.mean())

    def without_cold_targets(self) -> Trial:
        """The base trial without the targets whose item is not in train."""
        test = self.base.test
        warm = self.train.code_of.take(test.column("item")) < self.train.items
        if not warm.any():
            raise InapplicableError("Every target is cold.")
        return replace(self.base, test=test.where(warm))

    @staticmethod
    def _fit(entry: Entry, train: Train, seed: int) -> Fitted:
        announce(f"Training {entry.name}")
        return Fitted.of(entry, train, seed)


def shuffled(trial: Trial, seed: int) -> Trial:
    """The trial with every history in random order: in train, and as an input."""
    validation = replace(trial.validation, shuffle=seed) if trial.validation else None
    test = replace(trial.test, shuffle=seed)
    return Trial(trial.events.shuffled(seed), test, validation, trial.dataset)


def period_trials(base: Trial, periods: int, seed: int) -> Iterator[tuple[Trial, Trial]]:
    """Two trials for each period's users: train reaches into their future, or ends before.

    The earliest targets are left out, since they have hardly any past to train on. So is a random
    half of the users, who supply the future: were a tested user's own input in one train and not
    in the other, that alone would move the scores.
    """
    if not base.dataset.clock.ordered:
        raise InapplicableError("The log has no times.")
    test, last = base.test, base.events.time.max()
    user, keys = test.user.take(test.column("case")), test.histories.user_key
    first = np.full(len(keys), np.iinfo(np.int64).max)
    np.minimum.at(first, user, test.column("time"))
    if not len(exposed := first[first < last]):
        raise InapplicableError("No target has any of train in its future.")
    shares = np.arange(1, periods + 1) / (periods + 1)
    starts = np.unique(np.quantile(exposed, shares, method="lower"))
    for start, end in pairwise([*starts, last]):
        tested = (first >= start) & (first < end) & (random_keys(keys, seed, "leakage") % 2 == 0)
        if tested.any() and (arms := _arms(base.events, start, keys[tested])):
            own = replace(base, test=test.where(tested.take(user)))
            yield replace(own, events=arms[0]), replace(own, events=arms[1])


def _arms(events: Histories, start: int, tested: Array) -> tuple[Histories, Histories] | None:
    """Two trains of equal size: one that reaches beyond `start`, and one that ends before it.

    The first exchanges the oldest events for the future of users who are not `tested`.

    Both are stretches of time. Thinning the longer one at random would break up its histories.
    """
    is_past = events.time < start
    usable = events.where(is_past | np.repeat(~np.isin(events.user_key, tested), events.lengths))
    past = int(np.count_nonzero(is_past))
    if not (shift := min(len(usable.time) - past, past // 2)):
        return None
    later = _earliest(usable.time, past + shift) & ~_earliest(usable.time, shift)
    return usable.where(later), events.where(is_past)


def _earliest(times: Array, count: int) -> Mask:
    """Marks exactly `count` of the earliest times."""
    last = np.partition(times, count - 1)[count - 1]
    chosen: Mask = times < last
    chosen[np.flatnonzero(times == last)[: count - np.count_nonzero(chosen)]] = True
    return chosen
