"""Runs a fitted model over cases, a batch at a time, so users × items is never held whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.shards import Workers
from splitaudit.errors import InputError
from splitaudit.evaluation.cases import Cases, Histories
from splitaudit.evaluation.models.registry import Entry, Model
from splitaudit.evaluation.rankings import MISS, Cells, Dense, Ranking, Sparse
from splitaudit.evaluation.train import Train

S = TypeVar("S")
T = TypeVar("T")
MOST_THREADS = 8  # Each holds a batch, and memory should not depend on the machine.
BATCH_CELLS = 2**23
BATCH_ROWS = 1024


def parallel_map(function: Callable[[T], S], tasks: Iterable[T]) -> Iterator[S]:
    """`map` on a pool of threads, with the results in order."""
    return _workers().map(function, tasks)


@cache
def _workers() -> Workers:
    return Workers(min(pl.thread_pool_size(), MOST_THREADS))


class Batch(NamedTuple):
    """A range of `cases`, with their inputs and a model's ranking for them."""

    cases: slice
    ranking: Ranking
    inputs: Histories


class Ranked(NamedTuple):
    """Each target's rank from 0, or `MISS`, and how many items its case had to rank.

    `best`, if lists were asked for, has each item's best rank in any of them.
    """

    ranks: Array
    candidates: Array
    best: Array | None = None


@dataclass(frozen=True)
class Fitted:
    """A trained model, with the train whose item numbers it uses."""

    name: str
    model: Model
    train: Train
    concurrent: bool = False

    @staticmethod
    def of(entry: Entry, train: Train, seed: int) -> "Fitted":
        """Makes the entry's model and trains it."""
        model = entry.make()
        model.fit(train, seed)
        return Fitted(entry.name, model, train, entry.concurrent)

    def ranking(self, inputs: Histories) -> Ranking:
        """The model's ranking for each row of `inputs`, whose items have train's numbers."""
        scores = self.model.score(inputs)
        if isinstance(scores, Sparse | Dense):
            return scores
        return Dense(self._checked(scores, (len(inputs), self.train.items)))

    def each_batch(
        self, cases: Cases, hide_seen: bool, function: Callable[[Batch], S]
    ) -> Iterator[S]:
        """Ranks the cases in batches and yields `function` of each, perhaps on several threads."""
        rows = min(max(BATCH_CELLS // self.train.items, 1), BATCH_ROWS)
        rows = min(rows, max(2**31 // len(self.train.code_of), 1))  # Cells are counted in 32 bits.

        def run(start: int) -> S:
            span = slice(start, min(start + rows, len(cases)))
            inputs = self.train.known(cases.inputs(span))
            ranking, seen = self.ranking(inputs), Cells(inputs.row, inputs.item)
            return function(Batch(span, ranking.hiding(seen) if hide_seen else ranking, inputs))

        return (parallel_map if self.concurrent else map)(run, range(0, len(cases), rows))

    def rank(self, cases: Cases, hide_seen: bool, top: int = 0) -> Ranked:
        """Ranks every target. With `top`, also finds which items reach lists of that length."""
        case, bounds = cases.column("case"), cases.target_bounds
        item = self.train.code_of.take(cases.column("item"))
        ranks, best = np.full(len(item), MISS), np.full(len(self.train.code_of), MISS)

        candidates = np.full(len(cases), self.train.items)

        def rank_targets(batch: Batch) -> Array | None:
            if hide_seen:
                candidates[batch.cases] -= np.diff(batch.inputs.matrix(self.train.items).indptr)
            at = np.arange(bounds[batch.cases.start], bounds[batch.cases.stop])
            at = at[item.take(at) < self.train.items]  # A cold target is a miss.
            ranks[at] = batch.ranking.ranks(Cells(case.take(at) - batch.cases.start, item.take(at)))
            return batch.ranking.top(top) if top else None

        for lists in self.each_batch(cases, hide_seen, rank_targets):
            if lists is not None:
                np.minimum.at(best, lists[lists >= 0], np.nonzero(lists >= 0)[1])
        return Ranked(ranks, candidates.take(case), best[: self.train.items] if top else None)

    def _checked(self, given: object, shape: tuple[int, int]) -> Array:
        """A model's scores as floats. Refuses a wrong shape or type, and NaN."""
        scores = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
        if scores.shape != shape or scores.dtype.kind not in "biuf":
            raise InputError(
                f"The model {self.name!r} returned scores of shape {scores.shape} and type "
                f"{scores.dtype}. Return numbers of shape (len(inputs), train.items): {shape}."
            )
        if np.isnan(scores.min()):
            raise InputError(
                f"The model {self.name!r} returned NaN as a score. "
                "Return a number for every item, such as -inf for one that should come last."
            )
        return scores if scores.dtype == np.float32 else scores.astype(np.float64)
