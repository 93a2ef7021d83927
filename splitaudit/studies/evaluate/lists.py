"""Finds the ranks of a test's targets in users' ranked lists, and counts the lists' faults.

A list is scored as it stands: an item that is seen, unknown or listed again keeps its place.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
import polars as pl

from splitaudit.data.arrays import (
    Array,
    Mask,
    among,
    bounds_of,
    changes,
    distinct,
    lazy,
    places_in_runs,
    positions,
    runs,
    stable_order,
)
from splitaudit.data.hashing import Dictionary, checksums, id_keys
from splitaudit.data.split import Split
from splitaudit.errors import InputError
from splitaudit.evaluation.data import Train, cases_of, histories_of
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.evaluation.models.registry import Entry
from splitaudit.evaluation.prediction_files import as_ids, as_ticks, id_places
from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.scoring import Fitted, Hits, parallel_map
from splitaudit.evaluation.side_files import file_record
from splitaudit.pipeline.prepare import Pipeline
from splitaudit.reading.options import DataOptions
from splitaudit.studies.evaluate.blocks import Found, ListBlock, Lists
from splitaudit.studies.evaluate.folds import Figures, Output, PredictionRows
from splitaudit.studies.evaluate.numbering import refuse_other_numbering

_BLOCK_ROWS = 1 << 17  # Few enough for a block's arrays to stay in the CPU's cache.
_ORDER: tuple[str, ...] = ("rank", "score")
_LISTS_FOR_SEEN = 5_000


class ListTest:
    """One fold's test as cases, each of which needs a list.

    Its events are sorted `by_key` of their users only for a baseline that could notice. Users are
    numbered in that order anyway, so that no sum depends on the shards.
    """

    task = "lists"

    def __init__(
        self,
        split: Split,
        cutoffs: Sequence[int],
        options: DataOptions,
        pipeline: Pipeline,
        by_key: bool,
    ) -> None:
        self.split, self.cutoffs, self.options = split, cutoffs, options
        self._pipeline, self.seed, self._by_key = pipeline, pipeline.config.seed, by_key
        self.cases = cases_of(split, "test", seed=self.seed, of_lists=True, by_key=by_key)
        self.targets, self.catalogue = self.cases.targets, split.train.dataset.catalogue
        self.user_key, number = np.unique(self.cases.histories.user_key, return_inverse=True)
        # All that metrics read.
        self._scored = replace(
            self.cases, user=number.take(self.cases.user), targets=self.targets.select("case")
        )
        self.user = self._scored.target_user
        self.train = split.train.without_negatives()
        self.is_warm = self.train.item_counts.take(self.cases.column("item")) > 0

    def figures(self, outputs: Sequence[Output], kept: Mask | None) -> list[Figures]:
        """For each output's ranks, its metrics on the `kept` targets, or on all."""
        cases = self._scored if kept is None else self._scored.where(kept)
        at = slice(None) if kept is None else np.flatnonzero(kept)
        counted = cases.per_user > 0

        @cache
        def hits(n: int, k: int) -> Hits:
            return Hits(cases, outputs[n].values[at], depth=k)

        def of(n: int, metric: str) -> Jackknife:
            name, k = metric.split("@")
            return Jackknife.of_mean(hits(n, int(k)).metric(name, int(k)), counted)

        return [partial(of, n) for n in range(len(outputs))]

    def baseline(self, entry: Entry, filter_seen: bool) -> Output:
        """The ranks that a built-in model gives the targets."""
        fitted = Fitted.of(entry, self._numbered, self.seed)
        return Output(fitted.ranks_within(self.cases, filter_seen, max(self.cutoffs)))

    @lazy
    def _numbered(self) -> Train:
        return Train.of(histories_of(self.train, self._by_key), self.train.dataset, self.seed)

    def output(self, file: PredictionRows) -> Output:
        """The ranks that a file's lists give the targets, with the faults of those lists."""
        lists = _grouped(file, self)
        own = lists.of_case.take(self.cases.column("case"))
        targets = np.flatnonzero(own >= 0)
        targets = targets.take(stable_order(own.take(targets)))
        own, items = own.take(targets), self.cases.column("item").take(targets)
        sampled, newest = self._seen_pairs(lists.of_case)
        of_sampled = sampled >> 32
        listed = {k: np.zeros(len(lists.code), bool) for k in self.cutoffs}

        def search(span: tuple[int, int]) -> Found:
            at, seen = (slice(*np.searchsorted(of, span)) for of in (own, of_sampled))
            return ListBlock(lists, *span, len(self.catalogue), self.cutoffs, self.seed).search(
                own[at], items[at], sampled[seen], listed
            )

        cuts = np.flatnonzero(changes(lists.bounds[:-1] // _BLOCK_ROWS)).tolist()
        found = list(parallel_map(search, pairwise([*cuts, len(lists.key)])))
        ranks = np.full(len(self.targets), MISS)
        ranks[targets] = np.concatenate([block.ranks for block in found])
        faults = sum((block.faults for block in found), Counter[str]())
        faults.update(self._faults(lists, ranks))
        faults["newest seen"] = int(among(np.concatenate([b.seen for b in found]), newest).sum())
        if faults["found"] <= 2 * faults["found by popularity"]:  # Better lists have the right ids.
            refuse_other_numbering(file, self.cases, self._pipeline, self.options)
        if faults["unknown"] == faults["places"]:
            raise InputError(
                f"{file.name} lists no item of the log, whose ids look like "
                f"{self.catalogue.ids[0]!r}. Map your model's numbers back to the log's own ids."
            )
        trained = np.flatnonzero(self.train.item_counts)
        coverage = {
            f"coverage@{k}": float(np.isin(trained, lists.code[marks]).mean())
            for k, marks in listed.items()
        }
        sums = np.concatenate([block.sums for block in found])
        record = file_record(file.name, file.bytes, len(file.rows), lists.key, sums)
        return Output(ranks, faults, coverage, record, lists.notes)

    def _faults(self, lists: Lists, ranks: Array) -> dict[str, int]:
        """The counts that need no look inside the lists."""
        has, is_cold = lists.of_case >= 0, ~self.is_warm & ~self.cases.column("repeat")
        lengths = np.diff(lists.bounds).take(lists.of_case[has])
        findable = self.is_warm & has.take(self.cases.column("case"))
        length = int(np.median(lengths))
        hits = np.flatnonzero(ranks != MISS)
        of_hits = np.diff(lists.bounds).take(lists.of_case.take(self.cases.column("case")[hits]))
        past_middle = 2 * ranks.take(hits) + 1 - of_hits
        return {
            "early hits": int(np.count_nonzero(past_middle < 0)),
            "late hits": int(np.count_nonzero(past_middle > 0)),
            "cases": len(has),
            "targets": len(ranks),
            "repeats": int(self.cases.column("repeat").sum()),
            "missing": int(np.count_nonzero(~has)),
            "lists": len(lengths),
            "short": int(np.count_nonzero(lengths < min(max(self.cutoffs), self.train.size.items))),
            "cold targets": int(is_cold.sum()),
            "cold hits": int(np.count_nonzero(ranks[is_cold] < max(self.cutoffs))),
            "hits": int(np.count_nonzero(ranks < max(self.cutoffs))),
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

    def _seen_pairs(self, list_of_case: Array) -> tuple[Array, Array]:
        """The items in the input of an even sample of the cases, as `list << 32 | item`.

        It returns the distinct pairs, sorted, and those of each input's newest item.
        """
        cases = np.flatnonzero(list_of_case >= 0)
        # A list that serves several cases was made for the first.
        cases = cases.take(stable_order(list_of_case.take(cases)))
        cases = cases[changes(list_of_case.take(cases))]
        cases = cases[:: -(-len(cases) // _LISTS_FOR_SEEN)]
        inputs = self.cases.histories.take(
            self.cases.user.take(cases), self.cases.given.take(cases)
        )
        pairs = np.repeat(list_of_case.take(cases), inputs.lengths) << 32 | inputs.item
        return distinct(pairs), pairs[inputs.age == 0]


def _grouped(file: PredictionRows, test: ListTest) -> Lists:
    """The lists of a file that some case takes. Refuses a file that has none."""
    rows = (
        file.rows.filter(file.rows["item"].is_not_null())
        if file.rows["item"].has_nulls()
        else file.rows
    )
    if rows.is_empty():
        raise InputError(f"{file.name} lists no items.")
    by, notes = _case_column(rows, test, file.name)
    alike = rows.select("user", *by).to_struct() if by else rows["user"]
    lengths = alike.rle().struct.field("len").to_numpy().astype(np.int64)
    heads = rows.select("user", *by)[starts := bounds_of(lengths)[:-1]]
    users = as_ids(heads["user"], file.name, test.options)
    user = id_places(users, test.cases.histories.user_id)
    own, wanted = _case_keys(heads, by, test, file.name)
    user_key = test.cases.histories.user_key
    key = checksums(user_key.take(user), own)
    # Each list that a case could take has a number: its user's, unless users have several.
    number, of_cases = user, test.cases.user
    if by:
        keys = checksums(user_key.take(test.cases.user), wanted)
        known, of_cases = np.unique(keys, return_inverse=True)
        number = np.where(user < 0, -1, positions(key, known))
    if not len(used := np.flatnonzero(number >= 0)):
        raise InputError(
            f"{file.name} has a list for none of the {len(test.user_key):,} test users"
            + (f" at the {by[0]} of a target. " if by and user.max() >= 0 else ". ")
            + "Use the log's own ids, and predictions that were made for this split."
        )
    if np.bincount(number.take(used)).max() > 1:  # A list's rows lie apart.
        key_of = np.zeros(len(test.cases), dtype=np.uint64)
        key_of[number.take(used)] = key.take(used)
        used = used.take(stable_order(key_of.argsort().argsort().take(number.take(used))))
    item, ids = _factorised(rows["item"])
    rows = rows.select(*(c for c in _ORDER if c in rows.columns), item=item)
    if (used[1:] < used[:-1]).any():
        rows = rows.rechunk()[runs(starts.take(used), lengths.take(used))]
    elif len(used) < len(key):
        rows = rows.filter(np.repeat(number >= 0, lengths))
    first = np.flatnonzero(changes(number.take(used)))
    bounds = bounds_of(lengths.take(used)).take(np.append(first, len(used)))
    ids = as_ids(ids.alias("item"), file.name, test.options)
    code = id_places(ids, test.catalogue.ids)
    item_key = np.where(code < 0, id_keys(ids), test.catalogue.keys.take(code))
    code = np.where(code < 0, len(test.catalogue) - 1 + np.cumsum(code < 0), code).astype(np.uint32)
    key, list_of = key.take(used.take(first)), np.full(len(test.cases), -1)
    list_of[number.take(used.take(first))] = np.arange(len(first))
    of_case, order = list_of.take(of_cases), rows.to_dict()
    if by == ["time"]:
        _refuse_merged_lists(np.diff(bounds), of_case, file.name)
    return Lists(key, bounds, of_case, order.pop("item"), code, item_key, order, notes)


def _refuse_merged_lists(lengths: Array, of_case: Array, name: str) -> None:
    """Refuses a file in which targets of one time have a list each, which would be read as one."""
    is_shared = np.bincount(of_case[of_case >= 0], minlength=len(lengths)) > 1
    if not is_shared.all() and lengths.max() > lengths[~is_shared].max():
        raise InputError(
            f"{name} has several lists for one user and time, since successive targets tie. Add a "
            "column step, which counts each user's targets in the order of the split's file."
        )


def _factorised(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A number for each id, and the id of each number."""
    if ids.dtype.is_integer():
        least, most = ids.to_frame().select(least=pl.first().min(), most=pl.first().max()).row(0)
        if least >= 0 and most < max(len(ids) // 50, 1 << 16):
            return ids, pl.int_range(most + 1, eager=True)
    known = Dictionary()
    batches = (ids.slice(start, _BLOCK_ROWS) for start in range(0, len(ids), _BLOCK_ROWS))
    return pl.concat([pl.Series(known.encode(batch)) for batch in batches]), known.ids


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
    """The value in the column `by` of each of the file's lists, and of each of the test's cases."""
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
