"""Finds the ranks of a test's targets in users' ranked lists, and counts the lists' faults.

A list is scored as it stands: an item that is seen, unknown or listed again keeps its place.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from splitaudit.data.arrays import (
    Array,
    Mask,
    among,
    ascending,
    bounds_of,
    changes,
    lazy,
    places_in_runs,
    positions,
    runs,
    stable_order,
)
from splitaudit.data.hashing import checksums, id_keys, random_keys
from splitaudit.data.split import Split
from splitaudit.errors import InputError
from splitaudit.evaluation.data import Train, cases_of, histories_of
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.evaluation.models.registry import Entry
from splitaudit.evaluation.prediction_files import as_ids, as_ticks, id_places
from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.scoring import AT_K, Fitted, Hits, parallel_map
from splitaudit.evaluation.side_files import file_record
from splitaudit.reading.options import DataOptions
from splitaudit.studies.evaluate.comparing import Output
from splitaudit.studies.evaluate.folds import PredictionRows

BASELINES = ("popularity", "recent-popularity", "markov", "repeat-last")
_BLOCK_ROWS = 1 << 17  # Few enough for a block's arrays to stay in the CPU's cache.
_ORDER: tuple[str, ...] = ("rank", "score")
_LISTS_FOR_SEEN = 5_000


def list_metrics(cutoffs: Sequence[int]) -> list[str]:
    return [f"{metric}@{k}" for k in cutoffs for metric in AT_K]


class ListTest:
    """One fold's test as cases, each of which needs a list."""

    def __init__(
        self, split: Split, cutoffs: Sequence[int], options: DataOptions, seed: int
    ) -> None:
        self.split, self.cutoffs, self.options, self.seed = split, cutoffs, options, seed
        self.cases = cases_of(split, "test", seed=seed, of_lists=True)
        self.targets, self.user = self.cases.targets, self.cases.target_user
        self.user_key, self.catalogue = self.cases.histories.user_key, split.train.dataset.catalogue
        self.train = split.train.without_negatives()
        self.is_warm = self.train.item_counts.take(self.cases.column("item")) > 0

    def figures(
        self, outputs: Sequence[Array], kept: Mask | None, metrics: Sequence[str]
    ) -> Iterator[dict[str, Jackknife]]:
        """For each output's ranks, the metrics on the `kept` targets, or on all."""
        cases = self.cases if kept is None else self.cases.where(kept)
        counted = (cases.per_user > 0).astype(np.float64)

        def of(ranks: Array) -> dict[str, Jackknife]:
            ranks = ranks if kept is None else ranks[kept]
            hits = Hits(cases, np.where(ranks < max(self.cutoffs), ranks, MISS))
            named = {metric: metric.split("@") for metric in metrics}
            by_user = ((key, hits.metric(name, int(k))) for key, (name, k) in named.items())
            return {key: Jackknife.of_ratio(values, counted) for key, values in by_user}

        return map(of, outputs)

    def baseline(self, entry: Entry, filter_seen: bool) -> Output:
        """The ranks that a built-in model gives the targets."""
        ranked = Fitted.of(entry, self._numbered, self.seed).rank(self.cases, filter_seen)
        return Output(ranked.ranks)

    @lazy
    def _numbered(self) -> Train:
        return Train.of(histories_of(self.train), self.train.dataset, self.seed)

    def output(self, file: PredictionRows) -> Output:
        """The ranks that a file's lists give the targets, with the faults of those lists."""
        lists = _Lists.of(file, self)
        own = lists.of_case.take(self.cases.column("case"))
        targets = np.flatnonzero(own >= 0)
        targets = targets.take(stable_order(own.take(targets)))
        own, items = own.take(targets), self.cases.column("item").take(targets)
        sampled = self._seen_pairs(lists.of_case)

        def search(span: tuple[int, int]) -> _Found:
            at, seen = (slice(*np.searchsorted(of, span)) for of in (own, sampled >> 32))
            return _Block(lists, *span, self).search(own[at], items[at], sampled[seen])

        cuts = np.flatnonzero(changes(lists.bounds[:-1] // _BLOCK_ROWS)).tolist()
        found = list(parallel_map(search, pairwise([*cuts, len(lists.key)])))
        ranks = np.full(len(self.targets), MISS)
        ranks[targets] = np.concatenate([block.ranks for block in found])
        faults = sum((block.faults for block in found), Counter[str]())
        faults.update(self._faults(lists, ranks))
        if faults["unknown"] == faults["places"]:
            raise InputError(
                f"{file.name} lists no item of the log, whose ids look like "
                f"{self.catalogue.ids[0]!r}. Map your model's numbers back to the log's own ids."
            )
        best = np.full(len(self.catalogue), MISS)
        for block in found:
            for k, listed in block.listed.items():
                best[listed] = np.minimum(best[listed], k - 1)
        best = best[self.train.item_counts > 0]
        coverage = {f"coverage@{k}": float(np.mean(best < k)) for k in self.cutoffs}
        sums = np.concatenate([block.sums for block in found])
        record = file_record(file.name, file.bytes, len(file.rows), lists.key, sums)
        return Output(ranks, faults, coverage, record, lists.notes)

    def _faults(self, lists: "_Lists", ranks: Array) -> dict[str, int]:
        """The counts that need no look inside the lists."""
        has, is_cold = lists.of_case >= 0, ~self.is_warm
        lengths = np.diff(lists.bounds).take(lists.of_case[has])
        findable = self.is_warm & has.take(self.cases.column("case"))
        length = int(np.median(lengths))
        return {
            "cases": len(has),
            "missing": int(np.count_nonzero(~has)),
            "lists": len(lengths),
            "short": int(np.count_nonzero(lengths < min(max(self.cutoffs), self.train.size.items))),
            "cold targets": int(is_cold.sum()),
            "cold hits": int(np.count_nonzero(ranks[is_cold] < max(self.cutoffs))),
            "findable": int(findable.sum()),
            "found": int(np.count_nonzero(ranks[findable] != MISS)),
            "found by popularity": int(np.count_nonzero(self._popular[findable] < length)),
        }

    @lazy
    def _popular(self) -> Array:
        """Each target's rank if a user's seen items came first, and then the popular ones."""
        counts = self.train.item_counts
        ahead = len(counts) - np.searchsorted(np.sort(counts), counts, side="right")
        return np.where(self.cases.column("repeat"), 0, ahead.take(self.cases.column("item")))

    def _seen_pairs(self, list_of_case: Array) -> Array:
        """For an even sample of the cases, each pair of their list and an item of their input."""
        cases = np.flatnonzero(list_of_case >= 0)
        cases = cases[:: -(-len(cases) // _LISTS_FOR_SEEN)]
        cases = cases[np.unique(list_of_case.take(cases), return_index=True)[1]]
        inputs = self.cases.histories.take(
            self.cases.user.take(cases), self.cases.given.take(cases)
        )
        return np.asarray(np.repeat(list_of_case.take(cases), inputs.lengths) << 32 | inputs.item)


@dataclass(frozen=True)
class _Lists:
    """A file's lists that some case takes, each with its rows together, and a hash as its `key`.

    `of_case` has each case's list or -1. The rows' `item` are numbers that `code` turns into the
    catalogue's codes, or into higher ones for the ids that the log lacks.
    """

    key: Array
    bounds: Array
    of_case: Array
    item: Array
    code: Array
    item_key: Array
    order: Mapping[str, Array]
    notes: Sequence[str]

    @staticmethod
    def of(file: PredictionRows, test: ListTest) -> "_Lists":
        rows = (
            file.rows.filter(file.rows["item"].is_not_null())
            if file.rows["item"].has_nulls()
            else file.rows
        )
        if rows.is_empty():
            raise InputError(f"{file.name} lists no items.")
        by, notes = _case_column(rows, test, file.name)
        starts = np.flatnonzero(_run_starts(rows["user"], *(rows[c] for c in by)))
        heads, lengths = rows.select("user", *by)[starts], np.diff(starts, append=len(rows))
        users = as_ids(heads["user"], file.name, test.options)
        user = id_places(users, test.cases.histories.user_id)
        own, wanted = _case_keys(heads, by, test, file.name)
        key = checksums(test.user_key.take(user), own)
        of_cases = checksums(test.user_key.take(test.cases.user), wanted)
        used = np.flatnonzero((user >= 0) & among(key, of_cases))
        if not len(used):
            raise InputError(
                f"{file.name} has a list for none of the {len(test.user_key):,} test users"
                + (f" at the {by[0]} of a target. " if by and user.max() >= 0 else ". ")
                + "Use the log's own ids, and predictions that were made for this split."
            )
        if len(used) > len(np.unique(key.take(used))):  # A list's rows lie apart.
            used = used.take(stable_order(key.take(used)))
        if len(used) < len(key) or (used[1:] < used[:-1]).any():
            rows = rows.drop("user", *by)[runs(starts.take(used), lengths.take(used))]
        first = np.flatnonzero(changes(key := key.take(used)))
        bounds = bounds_of(lengths.take(used)).take([*first, len(used)])
        item, ids = _factorised(rows["item"])
        ids = as_ids(ids.alias("item"), file.name, test.options)
        code = id_places(ids, test.catalogue.ids)
        item_key = np.where(code < 0, id_keys(ids), test.catalogue.keys.take(code))
        code = np.where(code < 0, len(test.catalogue) + np.arange(len(code)), code)
        order = {c: rows[c].to_numpy() for c in _ORDER if c in rows.columns}
        key = key.take(first)
        return _Lists(key, bounds, positions(of_cases, key), item, code, item_key, order, notes)


def _run_starts(*columns: pl.Series) -> Mask:
    """Marks the rows in which any column differs from the row before."""
    starts = np.logical_or.reduce([c.ne_missing(c.shift()).to_numpy() for c in columns])
    starts[0] = True
    return np.asarray(starts)


def _factorised(ids: pl.Series) -> tuple[Array, pl.Series]:
    """A number for each id, and the id of each number."""
    if ids.dtype.is_integer():
        values = ids.to_numpy()
        least, most = int(values.min()), int(values.max())
        if least >= 0 and most < max(len(ids) // 50, 1 << 16):
            return values, pl.int_range(most + 1, eager=True)
    kinds = ids.unique()
    return ids.replace_strict(kinds, pl.int_range(len(kinds), eager=True)).to_numpy(), kinds


def _case_column(rows: pl.DataFrame, test: ListTest, name: str) -> tuple[list[str], list[str]]:
    """The column that tells a user's successive lists apart, if there is one, and else a note."""
    if len(test.cases) == len(test.user_key):
        return [], []
    has = {
        "step": True,
        "basket": "basket" in test.targets.columns,
        "time": test.train.clock.ordered,
    }
    by = [column for column, usable in has.items() if usable and column in rows.columns][:1]
    note = (
        f"{name} has one list for each user, which is scored against each of their successive "
        "targets. For a list of its own, give each target's time or step."
    )
    return by, [] if by else [note]


def _case_keys(
    heads: pl.DataFrame, by: list[str], test: ListTest, name: str
) -> tuple[Array, Array]:
    """The value in that column of each of the file's lists, and of each case."""
    firsts = test.cases.target_bounds[:-1]
    if by == ["time"]:
        own = as_ticks(heads["time"], name, test.options, test.train.clock)
        return own.fill_null(MISS).to_numpy(), test.cases.column("time").take(firsts)
    if by == ["basket"]:
        own = as_ids(heads["basket"], name, test.options)
        return id_keys(own), id_keys(test.targets["basket"].gather(firsts))
    if by == ["step"]:
        steps = (
            heads["step"].cast(pl.Float64, strict=False).fill_null(MISS).to_numpy().astype(np.int64)
        )
        return steps - (steps.min() > 0), places_in_runs(test.cases.user)
    return np.zeros(len(heads), dtype=np.int64), np.zeros(len(firsts), dtype=np.int64)


@dataclass(frozen=True)
class _Found:
    """A block's ranks of targets, its faults, its items within each cutoff, and lists' hashes."""

    ranks: Array
    faults: Counter[str]
    listed: Mapping[int, Array]
    sums: Array


class _Block:
    """Some whole lists. They are ordered by rank, then by score, and ties at random.

    So neither the order of the file nor that of the ids can decide a tie.
    """

    def __init__(self, lists: _Lists, first: int, end: int, test: ListTest) -> None:
        rows = slice(lists.bounds[first], lists.bounds[end])
        self._first, self._lists, self._test = first, lists, test
        self._starts = lists.bounds[first:end] - rows.start
        self._lengths = np.diff(lists.bounds[first : end + 1])
        self._list = np.repeat(np.arange(end - first), self._lengths)
        self._place = np.arange(len(self._list)) - np.repeat(self._starts, self._lengths)
        self._item, self._faults = lists.item[rows], Counter[str](places=len(self._list))
        self._keys = {name: self._rising(name, own[rows]) for name, own in lists.order.items()}
        self._sort()
        self._given = self._item
        self._item = self._with_ties_shuffled()

    def _rising(self, name: str, values: Array) -> Array:
        """Ranks or scores as numbers that rise down a list. A missing one goes last."""
        values = -values.astype(np.float64) if name == "score" else values
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            self._faults["unscored"] += int(missing.sum())
            return np.where(missing, np.inf, values)
        return values

    def _sort(self) -> None:
        """Orders each list by its keys, unless all are in order already. Ties stay in place."""
        in_order = np.ones(len(self._list) - 1, dtype=bool)
        for key in reversed(self._keys.values()):
            in_order = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & in_order)
        in_order[self._starts[1:] - 1] = True
        if not in_order.all():
            order = stable_order(self._list, *map(_sortable, self._keys.values()))
            self._item = self._item.take(order)
            self._keys = {name: key.take(order) for name, key in self._keys.items()}

    def _with_ties_shuffled(self) -> Array:
        if not self._keys or (starts := changes(self._list, *self._keys.values())).all():
            return self._item
        tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
        lists, item = self._lists, self._item.copy()
        pairs = lists.key.take(self._list.take(tied) + self._first) + lists.item_key.take(
            item.take(tied)
        )
        drawn = random_keys(pairs, self._test.seed, "tie") >> 32
        item[tied] = item.take(tied.take(stable_order(np.cumsum(starts.take(tied)), drawn)))
        return item

    def search(self, of_list: Array, items: Array, seen: Array) -> _Found:
        """Looks for each item in its list, and for the `seen` pairs of a list and an item."""
        code, of_list = self._lists.code.take(self._item), of_list - self._first
        ranks, self._faults["duplicates"] = self._places(code, of_list, items)
        size, cutoffs = len(self._test.catalogue), self._test.cutoffs
        self._faults["unknown"] = int(np.count_nonzero(code >= size))
        self._count_seen(code, seen)
        self._count_ties(of_list, items, ranks)
        listed = {}
        for k in cutoffs:
            marks = np.zeros(size + len(self._lists.code), dtype=bool)
            marks[code if k >= self._lengths.max() else code[self._place < k]] = True
            listed[k] = np.flatnonzero(marks[:size])
        hashes = self._lists.item_key.take(self._item) * (2 * self._place + 1).view(np.uint64)
        return _Found(ranks, self._faults, listed, np.add.reduceat(hashes, self._starts))

    def _places(self, code: Array, of_list: Array, items: Array) -> tuple[Array, int]:
        """The first place of each item in its list or `MISS`, and how many rows repeat an item."""
        codes = len(self._test.catalogue) + len(self._lists.code)
        bits = int(self._lengths.max()).bit_length()
        words = (self._list * codes + code) << bits | self._place
        words = ascending(words)
        pairs, wanted = words >> bits, (of_list * codes + items).astype(words.dtype)
        at = np.searchsorted(pairs, wanted).clip(max=len(words) - 1)
        places = np.where(pairs.take(at) == wanted, words.take(at) & (1 << bits) - 1, MISS)
        return places.astype(np.int64), int(np.count_nonzero(pairs[1:] == pairs[:-1]))

    def _count_seen(self, code: Array, seen: Array) -> None:
        lists = np.unique(seen >> 32) - self._first
        top = np.minimum(self._lengths.take(lists), max(self._test.cutoffs))
        at = runs(self._starts.take(lists), top)
        pairs = (self._list.take(at) + self._first) << 32 | code.take(at)
        self._faults.update({"seen": int(np.isin(pairs, seen).sum()), "places tried": len(at)})

    def _count_ties(self, of_list: Array, items: Array, ranks: Array) -> None:
        """For the targets that tie with other items, how far ahead of those the file has them."""
        key = self._keys.get("score", self._keys.get("rank"))
        if key is None or (starts := changes(self._list, key)).all():
            return
        if self._given is not self._item:
            ranks = self._places(self._lists.code.take(self._given), of_list, items)[0]
        at = self._starts.take(of_list[ranks != MISS]) + ranks[ranks != MISS]
        edges = np.append(np.flatnonzero(starts), len(starts))
        tie = np.searchsorted(edges, at, side="right") - 1
        first, size = edges.take(tie), np.diff(edges).take(tie)
        counts = (size > 1) & (self._place.take(first) < max(self._test.cutoffs))
        ahead = 1 - (at - first)[counts] / (size[counts] - 1)
        rank = self._keys.get("rank", key)
        by_rank = rank.take(first) != rank.take(first + size - 1)
        self._faults["tied targets"] = len(ahead)
        self._faults["ahead in ties, in thousandths"] = int((1000 * ahead).round().sum())
        self._faults["ties that ranks decide"] = int(by_rank[counts].sum())


def _sortable(values: Array) -> Array:
    """Integers in the order of the values."""
    if values.dtype.kind != "f":
        return values
    bits = (values.astype(np.float64) + 0.0).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))
