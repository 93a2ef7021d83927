"""Turns real or simulated logs into what a trial needs: users as rows and items as columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from splitaudit.data.arrays import Array, lazy, positions
from splitaudit.data.draws import portion
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.split import TARGET, Split
from splitaudit.errors import InputError
from splitaudit.evaluation.data import Histories, histories_of
from splitaudit.phrases import percent
from splitaudit.preprocessing.steps import Filter
from splitaudit.structs import struct
from splitaudit.studies.sampling.samplers import (
    POSITIVE,
    UNSEEN,
    Exposure,
    SamplerTrial,
    cell_keys,
    exponentials,
    sampling_keys,
    zipf,
)

HELD_OUT = 0.1
_BATCH_CELLS = 1 << 18
_LAST = 1e-200  # A weight so small that it comes after all others, but still in a random order.
LEAST_OBSERVED = 0.5


@struct
class MatrixAxes:
    """The rows and columns of the evaluated matrix: users, as empty histories, and items."""

    users: Histories
    item_ids: pl.Series
    item_keys: Array

    @staticmethod
    def of(log: Log, counts: Array) -> "MatrixAxes":
        """The log's users, and the items of its catalogue that have a count."""
        users, codes, catalogue = histories_of(log), np.flatnonzero(counts), log.dataset.catalogue
        empty = users.where(np.zeros(len(users.item), dtype=bool))
        return MatrixAxes(empty, catalogue.ids.gather(codes), catalogue.keys.take(codes))

    def histories(self, log: Log) -> Histories:
        """The log's events, in its own codes, with a row for each user here."""
        own = histories_of(log)
        rows = positions(self.users.user_key, own.user_key)
        absent = len(own) + np.arange(len(rows))
        return Histories.joined([own, self.users]).take(np.where(rows < 0, absent, rows))

    def cells(self, log: Log) -> csr_array:
        """A binary matrix of the pairs that the log has."""
        events = self.histories(log)
        column = positions(log.dataset.catalogue.keys, self.item_keys).astype(np.int32)
        events = replace(events, item=column.take(events.item))
        cells: csr_array = events.where(events.item >= 0).matrix(len(self.item_keys))
        cells.data = cells.data.astype(np.int8)
        return cells

    def counts(self, log: Log) -> Array:
        """How many rows the log has of each column's item."""
        codes = positions(self.item_keys, log.dataset.catalogue.keys)
        return np.where(codes < 0, 0, log.item_counts.take(codes))


@struct
class GroundTruth:
    """A fully observed matrix, from which logs of biased exposure are simulated.

    `labels` is users × items, and `popularity` has each item's rows in the training log.
    """

    labels: Array
    user_keys: Array
    item_keys: Array
    popularity: Array
    random_counts: Array | None = None
    random_rows: int = 0

    def without_random_sample(self, seed: int) -> "GroundTruth":
        """The matrix less a uniform tenth of its cells, which become WTD's sample."""
        drawn = cell_keys(self.user_keys, self.item_keys, seed, "held out")
        observed = self.labels != UNSEEN
        among = drawn[observed]
        rows = portion(HELD_OUT, len(among))
        among.partition(rows - 1)
        held = observed & (drawn <= among[rows - 1])
        return replace(
            self, labels=self.labels * ~held, random_counts=held.sum(0), random_rows=rows
        )

    @lazy
    def whole(self) -> Exposure:
        """The whole matrix as a log."""
        return self._exposure(lambda users: self.labels[users], None, 0.0)

    def logs(self, logger: str, sparsities: Sequence[float], seed: int) -> Iterator[Exposure]:
        """The log that a logger records at each sparsity. A sparser one is part of a denser one."""
        draw_order = self._draw_order(LOGGERS[logger](self), seed, f"logger {logger}")
        cells = np.count_nonzero(self.labels, axis=1).astype(object)
        first_positive = draw_order.min(
            1, where=self.labels == POSITIVE, initial=len(self.item_keys)
        )

        def logged(quota: Array, users: Array) -> Array:
            """The labels of each user's first `quota` cells drawn, and of the first positive."""
            order = draw_order[users]
            kept = (order < quota[users, None]) | (order == first_positive[users, None])
            return np.asarray(self.labels[users] * kept)

        for sparsity in sparsities:
            kept = 1 - Fraction(str(sparsity))  # As written: 10 cells at 0.9 leave 1, not 0.
            quota = (cells * kept.numerator // kept.denominator).astype(draw_order.dtype)
            yield self._exposure(partial(logged, quota), logger, sparsity)

    def _draw_order(self, weights: Array, seed: int, purpose: str) -> Array:
        """Each cell's place in a weighted draw of its user's row. Unobserved cells come last."""
        draw_order = np.empty(self.labels.shape, dtype=np.int32)
        for users in self._batches():
            noise = exponentials(self.user_keys[users], self.item_keys, seed, purpose)
            keys = sampling_keys(noise, np.maximum(weights, _LAST))
            keys[self.labels[users] == UNSEEN] = np.inf
            draw_order[users[:, None], np.argsort(keys)] = np.arange(len(weights))
        return draw_order

    def _batches(self) -> list[Array]:
        users = len(self.labels)
        return np.array_split(np.arange(users), min(self.labels.size // _BATCH_CELLS + 1, users))

    def _exposure(
        self, labels: Callable[[Array], Array], logger: str | None, sparsity: float
    ) -> Exposure:
        """A log with these labels, whose items are counted a batch of users at a time."""
        counts, positives = np.zeros((2, len(self.item_keys)), dtype=np.int64)
        for batch in map(labels, self._batches()):
            counts += (batch != UNSEEN).sum(0, dtype=np.int32)
            positives += (batch == POSITIVE).sum(0, dtype=np.int32)
        sample = self.random_counts, self.random_rows
        return Exposure(labels, counts > 0, counts, positives, True, *sample, logger, sparsity)


# Every item of a fully observed matrix has about as many cells, so popularity comes from training.
LOGGERS: dict[str, Callable[[GroundTruth], Array]] = {
    "uniform": lambda truth: np.ones(len(truth.item_keys)),
    "popularity": lambda truth: zipf(truth.popularity),
    "positivity": lambda truth: truth.whole.positives,
}


@struct
class EvaluationData:
    """What the models are trained on, and the log on which the samplers are compared.

    `targets` marks the positives of `log`, and `seen` the items that leave each user's pool.

    Models are fitted on `train` and given `inputs`. `popularity` has each column's training rows.
    """

    axes: MatrixAxes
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
        """The numbers of the users who have a positive."""
        return np.flatnonzero(np.diff(self.targets.indptr))

    def trial(self, seed: int) -> SamplerTrial:
        """What draws negatives and scores models for these users and items."""
        seen = self.seen
        rows = None if seen is None else lambda users: seen[users].toarray() > 0
        return SamplerTrial(self.axes.users.user_key, self.axes.item_keys, seed, rows)

    def with_random_sample(self, sample: Log) -> "EvaluationData":
        """Adds the item counts of a random-exposure log, which WTD needs."""
        counts = self.axes.counts(sample)
        if not counts.any():
            raise InputError(
                f"No item of {sample.dataset.files[0].path} is in the evaluated log. "
                "Give a random-exposure sample with the same item ids."
            )
        log = replace(self.log, random_counts=counts, random_rows=sample.size.events)
        return replace(self, log=log)


def _positive_rows(log: Log, positive: Filter | None) -> Log:
    """The rows that the filter calls positive, or all without one, but none with label 0."""
    return (positive.apply(log, 0).log if positive else log).without_negatives()


def from_split(
    split: Split, whole: Log, positive: Filter | None, filter_seen: bool
) -> EvaluationData:
    """Evaluation data whose log is the split's test targets. `whole` is the log that was split."""
    shown, inputs = split.target("test"), split.input("test")
    train = _positive_rows(split.train, positive)
    good = _positive_rows(shown, positive)
    _refuse_empty(train, "train", positive)
    _refuse_empty(good, "the test targets", positive)
    # One list holds all of a user's targets, so one input must do.
    if not split.intent.rule.one_input_per_user:
        inputs = inputs.keep(lambda e: e.before(Events.named(e.shard, TARGET["test"])))
    known = whole.item_counts + train.item_counts + shown.item_counts
    is_exposure = positive or shown.has_negatives
    axes = MatrixAxes.of(shown, shown.item_counts if is_exposure else known)
    targets = axes.cells(good)
    labels = axes.cells(shown) + targets
    log = Exposure(
        lambda users: labels[users].toarray(),
        np.ones(len(axes.item_keys), dtype=bool),
        counts=axes.counts(shown if is_exposure else train),
        positives=axes.counts(good if is_exposure else train),
        has_negatives=labels.nnz > targets.nnz,
    )
    seen = axes.cells(inputs) if filter_seen else None
    popularity = axes.counts(split.train)
    return EvaluationData(
        axes, train, _positive_rows(inputs, positive), log, targets, seen, popularity
    )


def from_ground_truth(
    matrix: Log, train: Log, positive: Filter, filter_seen: bool, seed: int
) -> EvaluationData:
    """Evaluation data whose log is a fully observed matrix.

    With `filter_seen`, cells that the models train on are taken out of the matrix.
    """
    name, good = matrix.dataset.files[0].path, _positive_rows(train, positive)
    _refuse_empty(good, "the training log", positive)
    axes = MatrixAxes.of(matrix, matrix.item_counts)
    observed, seen, popularity = axes.cells(matrix), axes.cells(train), axes.counts(train)
    if (density := observed.nnz / np.prod(observed.shape)) < LEAST_OBSERVED:
        raise InputError(
            f"{name} has only {percent(density)} of its users × items, but a ground truth has "
            f"nearly all, and at least {percent(LEAST_OBSERVED)}. If its items were shown at "
            "random, give it as --random-sample."
        )
    if not popularity.any():
        raise InputError(f"No item of {name} is in the training log. Give both the same item ids.")
    labels = (observed + axes.cells(_positive_rows(matrix, positive))).toarray()
    notes = []
    if filter_seen and (trained := np.count_nonzero(labels[seen.nonzero()])):
        labels[seen.nonzero()] = UNSEEN
        notes.append(f"{trained:,} cells of {name} are in the training log too, and were left out.")
    truth = GroundTruth(labels, axes.users.user_key, axes.item_keys, popularity)
    truth = truth.without_random_sample(seed) if labels.any() else truth
    targets = csr_array(truth.labels == POSITIVE)
    if not targets.nnz:
        raise InputError(
            f"{name} has no positive cell that the models do not train on. "
            "Check sampling.positive, and give a training log that leaves the matrix out."
        )
    filtered = seen if filter_seen else None
    return EvaluationData(
        axes, good, good, truth.whole, targets, filtered, popularity, truth, notes
    )


def _refuse_empty(log: Log, where: str, positive: Filter | None) -> None:
    if not log.size.events:
        remedy = "Check sampling.positive." if positive else "Run `splitaudit report` to see why."
        kind = "positive " if positive or log.dataset.schema.has_labels else ""
        raise InputError(f"There is no {kind}row in {where}. {remedy}")
