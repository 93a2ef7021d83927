"""Scores a fitted model on cases: the ranks of the targets, and the metrics of those ranks.

Cases are ranked a batch at a time, so users × items is never held whole.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from splitaudit.audit.measuring.traffic import wall_clock, weekday
from splitaudit.data.arrays import Array, Mask, lazy, places_in_runs, stable_order
from splitaudit.data.clock import Clock
from splitaudit.data.shards import Workers
from splitaudit.errors import InputError
from splitaudit.evaluation.data import Cases, Histories, Train
from splitaudit.evaluation.models.registry import Entry, Model
from splitaudit.evaluation.rankings import MISS, Cells, Dense, Ranking, Sparse

S = TypeVar("S")
T = TypeVar("T")
MOST_THREADS = 8  # Each holds a batch, and memory should not depend on the machine.
BATCH_CELLS = 2**23
BATCH_ROWS = 1024
SPARSE_ROWS = 8192
HEAD_SHARE = 0.2
AT_K = ("ndcg", "recall", "hitrate", "mrr", "map", "precision")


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
        self,
        cases: Cases,
        filter_seen: bool,
        function: Callable[[Batch], S],
        *,
        sparse: bool = False,
    ) -> Iterator[S]:
        """Ranks the cases in batches and yields `function` of each, perhaps on several threads.

        If the function is `sparse`, and never holds rows × items, a model that tells the most
        `cells` that it scores in a row gets larger batches.
        """
        rows = min(max(BATCH_CELLS // self.train.items, 1), BATCH_ROWS)
        if sparse and (cells := getattr(self.model, "cells", None)) is not None:
            rows = max(
                rows, min(BATCH_CELLS // 8 // (cells + int(cases.given.mean()) + 1), SPARSE_ROWS)
            )
        rows = min(rows, max(2**31 // len(self.train.code_of), 1))  # Cells are counted in 32 bits.

        def run(start: int) -> S:
            span = slice(start, min(start + rows, len(cases)))
            inputs = self.train.known(cases.inputs(span))
            ranking, seen = self.ranking(inputs), Cells(inputs.row, inputs.item)
            return function(Batch(span, ranking.hiding(seen) if filter_seen else ranking, inputs))

        return (parallel_map if self.concurrent else map)(run, range(0, len(cases), rows))

    def rank(self, cases: Cases, filter_seen: bool, top: int = 0) -> Ranked:
        """Ranks every target. With `top`, also finds which items reach lists of that length."""
        case, bounds = cases.column("case"), cases.target_bounds
        item = self.train.code_of.take(cases.column("item"))
        ranks, best = np.full(len(item), MISS), np.full(len(self.train.code_of), MISS)
        candidates = np.full(len(cases), self.train.items)

        def rank_targets(batch: Batch) -> Array | None:
            if filter_seen:
                candidates[batch.cases] -= np.diff(batch.inputs.matrix(self.train.items).indptr)
            at = np.arange(bounds[batch.cases.start], bounds[batch.cases.stop])
            at = at[item.take(at) < self.train.items]  # A cold target is a miss.
            ranks[at] = batch.ranking.ranks(Cells(case.take(at) - batch.cases.start, item.take(at)))
            return batch.ranking.top(top) if top else None

        for lists in self.each_batch(cases, filter_seen, rank_targets, sparse=not top):
            if lists is not None:
                np.minimum.at(best, lists[lists >= 0], np.nonzero(lists >= 0)[1])
        return Ranked(ranks, candidates.take(case), best[: self.train.items] if top else None)

    def ranks_within(self, cases: Cases, filter_seen: bool, k: int) -> Array:
        """The targets' ranks, of which those from k on are `MISS`.

        A model with `least_ranks` rules out most targets, whose cases then need no ranking. One
        with `limit` is told k, and cannot rank deeper afterwards.
        """
        if limit := getattr(self.model, "limit", None):
            limit(k)
        ranks, hopeful = np.full(len(cases.targets), MISS), np.ones(len(cases.targets), dtype=bool)
        if (least_ranks := getattr(self.model, "least_ranks", None)) and len(cases.histories.item):
            given, events = cases.given.take(cases.column("case")), cases.histories
            last = events.item.take(events.bounds.take(cases.target_user) + given - 1)
            last, item = (self.train.code_of.take(codes) for codes in (last, cases.column("item")))
            known = (given > 0) & (last < self.train.items) & (item < self.train.items)
            if known.any():  # Each seen item that is hidden can lift a target by one place.
                hopeful[known] = least_ranks(last[known], item[known]) < k + given[known]
        if hopeful.any():
            ranks[hopeful] = self.rank(cases.where(hopeful), filter_seen).ranks
        return np.where(ranks < k, ranks, MISS)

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


@dataclass(frozen=True, eq=False)
class Hits:
    """Computes metrics from the `ranks` of the cases' targets, which count from 0 or are `MISS`.

    A metric is given as each target's part of its case's value, so that targets can be weighted.
    `candidates` counts, for each target, the items that its case ranks. No cutoff may exceed
    `depth`, which spares work on the ranks beyond it.
    """

    cases: Cases
    ranks: Array
    candidates: Array | None = None
    depth: int = MISS

    def parts(self, metric: str, k: int) -> Array:
        """Each target's contribution to its case's metric at the cutoff k."""
        at, parts = self._hits(metric, k)
        whole = np.zeros(len(self.ranks))
        whole[at] = parts
        return whole

    def metric(self, metric: str, k: int) -> Array:
        """Each user's metric at the cutoff k: `by_user` of its `parts`, from the hits alone."""
        at, parts = self._hits(metric, k)
        return self.by_user(parts, at)

    def _hits(self, metric: str, k: int) -> tuple[Array, Array]:
        """The indices of the targets that rank within k, and their parts of the metric."""
        at, rank, better, relevant = self._within(k)
        gains = 1 / np.log2(np.arange(k) + 2)
        parts: dict[str, Callable[[], Array]] = {
            "ndcg": lambda: gains.take(rank) / gains.cumsum().take(np.minimum(relevant, k) - 1),
            "recall": lambda: 1 / relevant,
            "hitrate": lambda: better == 0,
            "mrr": lambda: (better == 0) / (rank + 1),
            "map": lambda: (better + 1) / (rank + 1) / relevant,
            "precision": lambda: np.full(len(at), 1 / k),
        }
        return at, parts[metric]()

    def _within(self, k: int) -> list[Array]:
        """The columns of `_ranked` for the targets that rank within k."""
        kept = slice(None) if k >= self.depth else np.flatnonzero(self._ranked[1] < k)
        return [column[kept] for column in self._ranked]

    def auc(self) -> Array:
        """Each target's contribution to AUC, from the share of non-targets that it outranks."""
        assert self.candidates is not None
        ranked = self.ranks != MISS
        others = self.candidates - np.bincount(self._case, ranked).take(self._case)
        (at, _, own, _), better = self._ranked, np.zeros_like(self.ranks)
        better[at] = own
        ahead = 1 - (self.ranks - better) / np.maximum(others, 1)
        return np.where(ranked, ahead / self._relevant, 0.0)

    @property
    def shares(self) -> Array:
        """1 over the number of its case's targets, for each target."""
        return np.asarray(1 / self._relevant)

    def by_user(self, parts: Array, at: Array | slice = slice(None)) -> Array:
        """Sums the `parts` of the targets `at` by case, and averages each user's cases, or is 0."""
        sums = np.bincount(self.cases.target_user[at], parts, len(self.cases.histories))
        return np.asarray(sums / self.cases.divisors)

    @lazy
    def _case(self) -> Array:
        return self.cases.column("case")

    @property
    def _relevant(self) -> Array:
        return self.cases.relevant

    @lazy
    def _ranked(self) -> tuple[Array, Array, Array, Array]:
        """Each ranked target's index and rank, and its case's targets: those ahead, and all."""
        at = np.flatnonzero(self.ranks < self.depth)
        case, rank, better = self._case.take(at), self.ranks.take(at), np.empty_like(at)
        better[stable_order(case, rank)] = places_in_runs(case)
        return at, rank, better, self._relevant.take(at)


def ndcg_by_user(cases: Cases, ranks: Array, k: int) -> Array:
    """Each user's NDCG@k, from the targets' ranks."""
    return Hits(cases, ranks).metric("ndcg", k)


def slice_masks(targets: pl.DataFrame, item_counts: Array, clock: Clock) -> dict[str, Mask]:
    """Marks the targets of each slice that has any, given train's count of each item by its code.

    The head is the most popular fifth of train's items.
    """
    item, time, repeat, tied = (targets[c].to_numpy() for c in ("item", "time", "repeat", "tied"))
    counts = item_counts.take(item)
    head = counts >= np.quantile(item_counts[item_counts > 0], 1 - HEAD_SHARE, method="higher")
    masks = {"repeat": repeat, "new": ~repeat, "cold": counts == 0, "warm": counts > 0}
    if clock.ordered:
        masks |= {"tied": tied, "untied": ~tied}
    masks |= {"head": head, "tail": ~head & (counts > 0)}
    if clock.dated:
        weekend = weekday(wall_clock(time, clock)) >= 5
        masks |= {"weekday": ~weekend, "weekend": weekend}
    return {name: mask for name, mask in masks.items() if mask.any()}
