"""Scores a fitted model on cases: the ranks of the targets, and the metrics of those ranks.

Cases are ranked a batch at a time, so users × items is never held whole.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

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
from splitaudit.structs import struct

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


class _Batch(NamedTuple):
    """A range of `cases`, with their inputs in train's numbers.

    `targets` has the cells of their warm targets, and `at` the indices of those among all.
    """

    cases: slice
    inputs: Histories
    at: Array
    targets: Cells


class Ranked(NamedTuple):
    """Each target's rank from 0, or `MISS`, and how many items its case had to rank.

    `best`, if lists were asked for, has each item's best rank in any of them.
    """

    ranks: Array
    candidates: Array
    best: Array | None = None


@struct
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

    def ranking(self, inputs: Histories, filter_seen: bool = False) -> Ranking:
        """The model's ranking for each row of `inputs`, whose items have train's numbers."""
        scores = self.model.score(inputs)
        if not isinstance(scores, Sparse | Dense):
            scores = Dense(self._checked(scores, (len(inputs), self.train.items)))
        return scores.hiding(Cells(inputs.row, inputs.item)) if filter_seen else scores

    def rank(self, cases: Cases, filter_seen: bool, top: int = 0) -> Ranked:
        """Ranks every target. With `top`, also finds which items reach lists of that length."""
        ranks, best = np.full(len(cases.targets), MISS), np.full(len(self.train.code_of), MISS)
        candidates = np.full(len(cases), self.train.items)

        def rank_targets(batch: _Batch) -> Array | None:
            if filter_seen:
                candidates[batch.cases] -= np.diff(batch.inputs.matrix(self.train.items).indptr)
            ranking = self.ranking(batch.inputs, filter_seen)
            ranks[batch.at] = ranking.ranks(batch.targets)
            return ranking.within(top).top(top) if top else None

        for lists in self._each_batch(cases, self._rows(cases, top), rank_targets):
            if lists is not None:
                np.minimum.at(best, lists[lists >= 0], np.nonzero(lists >= 0)[1])
        candidates = candidates.take(cases.column("case"))
        return Ranked(ranks, candidates, best[: self.train.items] if top else None)

    def ranks_within(self, cases: Cases, filter_seen: bool, k: int) -> Array:
        """The targets' ranks, with `MISS` for those from k on, which is quicker than `rank`.

        A model with `limited` is told k, and the last items of the inputs to come.
        """
        ranks, hopeful = np.full(len(cases.targets), MISS), self._hopeful(cases, filter_seen, k)
        if not hopeful.any():
            return ranks
        asked, own = cases.where(hopeful), self
        if limited := self._shortcut("limited"):
            last = self._last_items(asked)
            own = replace(self, model=limited(k, last[last < self.train.items]))

        def search(batch: _Batch) -> Array:
            return own.ranking(batch.inputs, filter_seen).within(k).ranks(batch.targets)

        ranks[hopeful] = np.concatenate([*own._each_batch(asked, own._rows(asked, k), search)])
        return np.where(ranks < k, ranks, MISS)

    def _hopeful(self, cases: Cases, filter_seen: bool, k: int) -> Mask:
        """The targets that may rank within k. A model can rule out most without ranking.

        Its `least_ranks` does so from the input's last item, and its `bound` from the whole input.
        """
        case, item = cases.column("case"), self.train.code_of.take(cases.column("item"))
        hopeful: Mask = item < self.train.items
        if least_ranks := self._shortcut("least_ranks"):
            last = self._last_items(cases).take(case)
            if (known := hopeful & (last < self.train.items)).any():
                lifts = cases.given.take(case[known]) * filter_seen  # A place for each hidden item.
                hopeful[known] = least_ranks(last[known], item[known]) < k + lifts
        bound = self._shortcut("bound")
        # With several targets, one ranking of their case is quicker than a bound for each.
        if bound and (alone := hopeful & (cases.relevant == 1)).any():
            asked, least = cases.where(alone), bound(filter_seen)
            rows = _rows_that_hold(asked.given + 64, BATCH_CELLS // 32)
            found = self._each_batch(asked, rows, lambda b: least(b.inputs, b.targets.item))
            hopeful[alone] = np.concatenate([*found]) < k
        return hopeful

    def _shortcut(self, name: str) -> Any:
        """This attribute of a built-in model, or None. On a user's, it may mean anything."""
        is_builtin = type(self.model).__module__.startswith("splitaudit.")
        return getattr(self.model, name, None) if is_builtin else None

    def _last_items(self, cases: Cases) -> Array:
        """The number of each input's last item, or `MISS` if it is empty or shuffled."""
        last, events = np.full(len(cases), MISS), cases.histories
        given = (cases.given > 0) & (cases.shuffle is None)
        ends = events.bounds.take(cases.user) + cases.given
        last[given] = self.train.code_of.take(events.item.take(ends[given] - 1))
        return last

    def _each_batch(self, cases: Cases, rows: int, function: Callable[[_Batch], S]) -> Iterator[S]:
        """`function` of each batch of so many cases, perhaps on several threads."""
        case, bounds = cases.column("case"), cases.target_bounds
        item = self.train.code_of.take(cases.column("item"))

        def run(start: int) -> S:
            span = slice(start, min(start + rows, len(cases)))
            inputs = self.train.known(cases.inputs(span))
            at = np.arange(bounds[span.start], bounds[span.stop])
            at = at[item.take(at) < self.train.items]  # A cold target is a miss.
            return function(_Batch(span, inputs, at, Cells(case[at] - start, item[at])))

        return (parallel_map if self.concurrent else map)(run, range(0, len(cases), rows))

    def _rows(self, cases: Cases, k: int) -> int:
        """How many cases to rank at a time, for lists of length k.

        A model that scores few items of a row tells the most `cells`, and `cells_per_event` more
        for each event of the input.
        """
        rows = min(BATCH_CELLS // self.train.items, BATCH_ROWS)
        if (cells := self._shortcut("cells")) is not None and len(cases):
            cells = cells + (self._shortcut("cells_per_event") or 0) * cases.given
            held = np.minimum(cells, self.train.items) + cases.given + k + 1
            rows = _rows_that_hold(held, BATCH_CELLS // 8)
        return max(min(rows, 2**31 // len(self.train.code_of)), 1)  # Cells are counted in 32 bits.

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


def _rows_that_hold(cells: Array, most: int) -> int:
    """How many rows with these numbers of cells have about `most` together."""
    return int(np.clip(most // cells.mean(), 1, SPARSE_ROWS))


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
