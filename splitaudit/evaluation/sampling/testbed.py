"""Turns logs into what a trial needs: users as rows, items as columns, and their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from splitaudit.errors import InputError
from splitaudit.evaluation.histories import Histories
from splitaudit.evaluation.sampling.exposure import POSITIVE, UNSEEN, Exposure
from splitaudit.evaluation.sampling.loggers import GroundTruth
from splitaudit.evaluation.sampling.trial import Trial
from splitaudit.evaluation.train import histories_of
from splitaudit.log.arrays import Array, positions
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.log.split import TARGET, Split
from splitaudit.phrases import percent
from splitaudit.preprocessing.rows import Filter

LEAST_OBSERVED = 0.5


def liked(log: Log, positive: Filter | None) -> Log:
    return positive.apply(log, 0).log if positive else log


@dataclass(frozen=True)
class Grid:
    """The evaluated users, as empty histories, by the items that can be listed."""

    users: Histories
    item_ids: pl.Series
    item_keys: Array

    @staticmethod
    def of(log: Log, counts: Array) -> "Grid":
        """The log's users, and the items of its catalogue that have a count."""
        users, codes, catalogue = histories_of(log), np.flatnonzero(counts), log.dataset.catalogue
        empty = users.where(np.zeros(len(users.item), dtype=bool))
        return Grid(empty, catalogue.ids.gather(codes), catalogue.keys.take(codes))

    def histories(self, log: Log) -> Histories:
        """The log's events, in its own codes, with a row for each user here."""
        own = histories_of(log)
        rows = positions(self.users.user_key, own.user_key)
        absent = len(own) + np.arange(len(rows))
        return Histories.joined([own, self.users]).take(np.where(rows < 0, absent, rows))

    def cells(self, log: Log) -> csr_array:
        """1 where the log has the user and the item."""
        events = self.histories(log)
        column = positions(log.dataset.catalogue.keys, self.item_keys).astype(np.int32)
        events = replace(events, item=column.take(events.item))
        cells: csr_array = events.where(events.item >= 0).matrix(len(self.item_keys))
        cells.data = cells.data.astype(np.int8)
        return cells

    def counts(self, log: Log) -> Array:
        """The log's rows of each column's item."""
        codes = positions(self.item_keys, log.dataset.catalogue.keys)
        return np.where(codes < 0, 0, log.item_counts.take(codes))


@dataclass(frozen=True)
class Testbed:
    """`targets` marks the positives of `log`, and `seen` the items that leave each user's pool.

    Models are fitted on `train` and given `inputs`. `popularity` has each column's training rows.
    """

    __test__ = False

    grid: Grid
    train: Log
    inputs: Log
    log: Exposure
    targets: csr_array
    seen: csr_array | None
    popularity: Array
    truth: GroundTruth | None = None
    notes: Sequence[str] = ()

    @property
    def users(self) -> Array:
        """Those who have a positive."""
        return np.flatnonzero(np.diff(self.targets.indptr))

    def trial(self, seed: int) -> Trial:
        seen = self.seen
        rows = None if seen is None else lambda users: seen[users].toarray() > 0
        return Trial(self.grid.users.user_key, self.grid.item_keys, seed, rows)

    def with_random_sample(self, sample: Log) -> "Testbed":
        counts = self.grid.counts(sample)
        if not counts.any():
            raise InputError(
                f"No item of {sample.dataset.files[0].path} is in the evaluated log. "
                "Give a random-exposure sample with the same item ids."
            )
        log = replace(self.log, random_counts=counts, random_rows=sample.size.events)
        return replace(self, log=log)


def from_split(split: Split, whole: Log, positive: Filter | None, filter_seen: bool) -> Testbed:
    """The test targets are the evaluated log. `whole` is the log that was split."""
    shown, inputs, train = split.target("test"), split.input("test"), liked(split.train, positive)
    good = liked(shown, positive)
    _refuse_empty(train, "train", positive)
    _refuse_empty(good, "the test targets", positive)
    if split.intent.successive:  # One list holds all of a user's targets, so one input must do.
        inputs = inputs.keep(lambda e: e.before(Events.named(e.shard, TARGET["test"])))
    known = whole.item_counts + train.item_counts + shown.item_counts
    grid = Grid.of(shown, shown.item_counts if positive else known)
    targets = grid.cells(good)
    labels = grid.cells(shown) + targets
    log = Exposure(
        lambda users: labels[users].toarray(),
        np.ones(len(grid.item_keys), dtype=bool),
        counts=grid.counts(shown if positive else train),
        positives=grid.counts(good if positive else train),
        has_negatives=labels.nnz > targets.nnz,
    )
    seen = grid.cells(inputs) if filter_seen else None
    popularity = grid.counts(split.train)
    return Testbed(grid, train, liked(inputs, positive), log, targets, seen, popularity)


def from_ground_truth(
    matrix: Log, train: Log, positive: Filter, filter_seen: bool, seed: int
) -> Testbed:
    """With `filter_seen`, cells that the models train on are taken out of the matrix."""
    name, good = matrix.dataset.files[0].path, liked(train, positive)
    _refuse_empty(good, "the training log", positive)
    grid = Grid.of(matrix, matrix.item_counts)
    observed, seen, popularity = grid.cells(matrix), grid.cells(train), grid.counts(train)
    if (density := observed.nnz / np.prod(observed.shape)) < LEAST_OBSERVED:
        raise InputError(
            f"{name} has only {percent(density)} of its users × items, but a ground truth has "
            f"nearly all, and at least {percent(LEAST_OBSERVED)}. If its items were shown at "
            "random, give it as --random-sample."
        )
    if not popularity.any():
        raise InputError(f"No item of {name} is in the training log. Give both the same item ids.")
    labels = (observed + grid.cells(liked(matrix, positive))).toarray()
    notes = []
    if filter_seen and (trained := np.count_nonzero(labels[seen.nonzero()])):
        labels[seen.nonzero()] = UNSEEN
        notes.append(f"{trained:,} cells of {name} are in the training log too, and were left out.")
    truth = GroundTruth(labels, grid.users.user_key, grid.item_keys, popularity)
    truth = truth.without_random_sample(seed) if labels.any() else truth
    targets = csr_array(truth.labels == POSITIVE)
    if not targets.nnz:
        raise InputError(
            f"{name} has no positive cell that the models do not train on. "
            "Check sampling.positive, and give a training log that leaves the matrix out."
        )
    filtered = seen if filter_seen else None
    return Testbed(grid, good, good, truth.whole, targets, filtered, popularity, truth, notes)


def _refuse_empty(log: Log, where: str, positive: Filter | None) -> None:
    if not log.size.events:
        remedy = "Check sampling.positive." if positive else "Run `splitaudit report` to see why."
        raise InputError(f"There is no {'positive ' if positive else ''}row in {where}. {remedy}")
