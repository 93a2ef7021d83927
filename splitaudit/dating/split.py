"""Dates an undated split from the prepared log, and loads it under its own ids.

The log and the split stay two data sets. Which of the log's users and items the split's are is
known only while this runs.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import (
    Array,
    Mask,
    among,
    changes,
    distinct,
    positions,
    stable_order,
)
from splitaudit.data.clock import Clock
from splitaudit.data.dataset import Catalogue, Dating
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums
from splitaudit.data.log import Log
from splitaudit.data.schema import Part, Source
from splitaudit.data.split import INPUT
from splitaudit.dating.graphs import UNMATCHED, Graph, Matching, in_threads, pair_keys
from splitaudit.dating.matching import keeps_ids, match
from splitaudit.dating.times import Dater, Fold, PossibleEvents, SplitRows
from splitaudit.engines.loading import Engine
from splitaudit.errors import ConfigError, InputError
from splitaudit.phrases import counted, percent
from splitaudit.preprocessing.core import Core
from splitaudit.preprocessing.step import Prepared
from splitaudit.progress import announce
from splitaudit.results import Subset
from splitaudit.structs import struct

Batches = Sequence[Sequence[pl.DataFrame]]
"""The rows of each part of a source."""

_LEAST_FOUND = 0.5
_HOW = {
    (True, True): "by their ids",
    (True, False): "by their users' ids and by structure, as the items have other ids there",
    (False, True): "by their items' ids and by structure, as the users have other ids there",
    (False, False): "by structure, as they have other ids there",
}


class DatedSplit(NamedTuple):
    """All rows of the split with their times, and what the report should say of them."""

    everything: Log
    notes: list[str]
    cautions: list[str]


def date_split(split: Source, prepared: Prepared, engine: Engine) -> DatedSplit:
    """Gives the split's rows the times of the prepared log, or refuses a log that is not theirs."""
    announce("Dating the split")
    batches = [[*filter(len, part.batches())] for part in split.parts]
    # The graphs are freed when this returns, before the split is loaded.
    time, dating, notes, cautions = _date_rows(split, batches, prepared)
    everything, whole = _load(split, batches, time, engine), prepared.raw.dataset
    dataset = replace(everything.dataset, clock=whole.clock, span=whole.span, dating=dating)
    return DatedSplit(Log(everything.shards, dataset), notes, cautions)


def _date_rows(
    split: Source, batches: Batches, prepared: Prepared
) -> tuple[Array, Dating, list[str], list[str]]:
    """A time for each of the split's rows, how they came by it, and the notes and cautions."""
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_SplitPairs.of, split, batches)
        log, own = _LogPairs.of(prepared.log), reading.result()
    ids = positions(own.users.keys, log.user_keys), positions(own.items.keys, log.item_keys)
    matching = match(own.graph, log.graph, ids, [*map(_look_encoded, (own.users, own.items))])
    if matching.share < _LEAST_FOUND:
        raise _not_its_log(own.graph, log.graph, prepared, matching.share)

    pair = matching.pairs[own.pair]
    first, count = log.bounds[pair], log.bounds[1:][pair]
    count -= first
    first[pair == UNMATCHED], count[pair == UNMATCHED] = UNMATCHED, 0
    spare = np.delete(
        np.arange(len(log.graph), dtype=np.int32), matching.pairs[matching.pairs >= 0]
    )
    repeats = (log.bounds[spare + 1] - log.bounds[spare] > 1).any()
    alike = not (split.schema.optional_roles or split.schema.declared)
    kept = keeps_ids(matching.users, ids[0]), keeps_ids(matching.items, ids[1])
    nodes = _Nodes([ids[side] if kept[side] else matching.sides[side] for side in (0, 1)], kept)
    lost = np.flatnonzero(matching.pairs == UNMATCHED)
    kinds = _kinds(own.graph, lost, log.graph, spare if len(lost) else spare[:0], matching, nodes)
    absent, surplus = np.zeros((2, len(own.pair)), dtype=bool)
    if not matching.hashes and len(lost):
        lacks, short = np.zeros((2, len(own.graph)), dtype=bool)
        lacks[lost], short[lost] = _lacking(*kinds, nodes, log, prepared)
        absent, surplus = lacks[own.pair], short[own.pair]
    if surplus.any():  # The log lacks some rows, so its spare pairs say nothing of the others.
        kinds = kinds[0], kinds[1][:0]
    rows = SplitRows(
        own.user,
        own.item,
        first,
        count,
        own.position,
        own.recurring,
        alike,
        _candidates(own, lost, log, spare, kinds, are_twins=bool(matching.hashes)),
        bool(repeats),
    )
    dater = Dater(rows, log.time, [*own.folds.values()])
    surplus[dater.extra] = True
    used = {n: _events_used(fold, rows, dater, absent, log) for n, fold in own.folds.items()}
    rows_used = {
        number: {
            name: log.rows_of(dater.event[at.start : at.stop], prepared.raw.dataset.rows)
            for name, at in fold.items()
        }
        for number, fold in own.folds.items()
        if used[number] < len(log.time)
    }
    undated, absent, surplus = map(own.by_row, (~dater.dated, absent, surplus))
    dating = Dating(undated, absent, surplus, used, not all(kept), rows_used)
    return own.by_row(dater.time), dating, *_notes(dater.dated, own.usable, _HOW[kept])


@struct
class _LogPairs:
    """A log's pairs. The times of pair k are `time[bounds[k]:bounds[k + 1]]`, in order."""

    graph: Graph
    bounds: Array
    time: Array
    row: Array
    user_keys: Array
    item_keys: Array

    @staticmethod
    def of(log: Log) -> "_LogPairs":
        def by_item(events: Events) -> tuple[Array, ...]:
            order = stable_order(events.user, events.item)
            item = events.item.take(order).astype(np.int32)
            time, row = events.time.take(order), events.row.take(order)
            return events.shard["user_key"], events.lengths, item, time, row

        keys, lengths, item, time, row = map(np.concatenate, zip(*log.each(by_item), strict=True))
        user = np.repeat(np.arange(len(keys), dtype=np.int32), lengths)
        items = log.dataset.catalogue.keys
        graph, opens = Graph.of(user, item, (len(keys), len(items)))
        bounds = np.arange(len(time) + 1, dtype=np.int32)[np.append(opens, True)]
        return _LogPairs(graph, bounds, time, row, keys, items)

    def rows_of(self, events: Array, rows: int) -> Mask:
        """Which of the `rows` of the log's files these events are, apart from `UNMATCHED` ones."""
        marked = np.zeros(rows, dtype=bool)
        marked[self.row[events[events != UNMATCHED]]] = True
        return marked


@struct
class _SplitPairs:
    """A split's `usable` rows, those with both ids: their codes, and their `pair` in the graph.

    `recurring` lists the rows whose pair another row has too.
    """

    usable: Mask
    folds: dict[int | None, Fold]
    users: Catalogue
    items: Catalogue
    user: Array
    item: Array
    position: Array | None
    graph: Graph
    pair: Array
    recurring: Array

    @staticmethod
    def of(split: Source, batches: Batches) -> "_SplitPairs":
        every = [batch for own in batches for batch in own]
        names = ["user", "item", *(["time"] if all("time" in batch for batch in every) else [])]
        rows = pl.concat((batch.select(names) for batch in every), how="vertical_relaxed")
        usable = (rows["user"].is_not_null() & rows["item"].is_not_null()).to_numpy()
        if not usable.any():
            raise InputError(
                f"No row of {split.parts[0].name} has a user and an item. "
                "Name the right columns with --user and --item."
            )
        rows = rows.drop_nulls(["user", "item"])
        (users, user), (items, item) = in_threads(_encoded, rows.select("user", "item"))
        order = stable_order(user, item).astype(np.int32)
        graph, opens = Graph.of(user[order], item[order], (len(users), len(items)))
        pair = np.empty(len(order), dtype=np.int32)
        pair[order] = np.cumsum(opens, dtype=np.int32) - 1
        recurring = order[~(opens & np.roll(opens, -1))]
        has_steps = "time" in rows and not rows["time"].has_nulls()
        position = rows["time"].to_numpy() if has_steps else None
        if position is not None and split.clock.ordered and _shares_steps(user, item, position):
            position = None
        folds = _folds(split.parts, [sum(map(len, own)) for own in batches], usable)
        return _SplitPairs(
            usable, folds, users, items, user, item, position, graph, pair, recurring
        )

    def by_row(self, values: Array) -> Array:
        """Spreads the usable rows' values over all rows, with zero for a row that lacks an id."""
        if len(values) == len(self.usable):
            return values
        every = np.zeros(len(self.usable), dtype=values.dtype)
        every[self.usable] = values
        return every


def _encoded(ids: pl.Series) -> tuple[Catalogue, Array]:
    """The catalogue of these ids, and their codes in it."""
    each = pl.Series(distinct(ids.to_numpy())) if ids.dtype == pl.Int64 else ids.unique()
    catalogue = Catalogue(each)
    return catalogue, catalogue.encode(ids).view(np.int32)


def _shares_steps(user: Array, item: Array, step: Array) -> bool:
    """Whether a counter gives two of a user's items one number, as when each file restarts it."""
    order = stable_order(user, step)
    return bool((changes(item.take(order)) & ~changes(user.take(order), step.take(order))).any())


def _look_encoded(catalogue: Catalogue) -> bool:
    """Whether there are several ids, which count up with few gaps."""
    ids = catalogue.ids
    return len(ids) > 1 and ids.dtype.is_integer() and bool(ids[-1] - ids[0] < 2 * len(ids))


def _folds(parts: Sequence[Part], rows: Sequence[int], usable: Mask) -> dict[int | None, Fold]:
    """For each fold, where each subset lies among the usable rows."""
    folds: dict[int | None, dict[Subset, range]] = {}
    start = 0
    for part, own in zip(parts, np.split(usable, np.cumsum(rows)[:-1]), strict=True):
        assert part.subset
        fold, stop = folds.setdefault(part.fold, {}), start + int(np.count_nonzero(own))
        fold[part.subset], start = range(fold.get(part.subset, range(start, 0)).start, stop), stop
    return {**folds}


class _Nodes(NamedTuple):
    """For users and for items: the log's code for each of the split's, and if ids were `kept`."""

    matched: Sequence[Array]
    kept: tuple[bool, bool]

    def keys(self, *codes: Array) -> Array:
        """Keys for pairs of the log, in which all unmatched users, or items, count as one."""
        sides = zip(codes, self.matched, self.kept, strict=True)
        return pair_keys(*((c + 1) * (kept or np.isin(c, m, kind="table")) for c, m, kept in sides))


def _kinds(
    split: Graph, lost: Array, log: Graph, spare: Array, matching: Matching, nodes: _Nodes
) -> tuple[Array, Array]:
    """Keys for the split's `lost` pairs and the log's `spare` ones, equal where they could match.

    Both are those that the matching left. Twins must have the same hashes. Otherwise a user or
    item that was renumbered and is unmatched may be any of the log's that is too.
    """
    user, item, log_user, log_item = (
        split.user[lost],
        split.item[lost],
        log.user[spare],
        log.item[spare],
    )
    if matching.hashes:
        (users, items), (log_users, log_items) = matching.hashes
        return checksums(users[user], items[item]), checksums(
            log_users[log_user], log_items[log_item]
        )
    users, items = nodes.matched
    return pair_keys(users[user] + 1, items[item] + 1), nodes.keys(log_user, log_item)


def _candidates(
    own: _SplitPairs,
    lost: Array,
    log: _LogPairs,
    spare: Array,
    kinds: tuple[Array, Array],
    *,
    are_twins: bool,
) -> PossibleEvents:
    """For each row of a `lost` pair, the times of the `spare` pairs of its kind, if it has any."""
    wanted = np.flatnonzero(positions(kinds[1], np.unique(kinds[0])) >= 0)
    pairs, keys = spare[wanted], kinds[1][wanted]
    ends = log.time[log.bounds[pairs]], log.time[log.bounds[pairs + 1] - 1]
    earliest, latest = (time[np.lexsort((time, keys))] for time in ends)
    at = np.flatnonzero(np.isin(own.pair, lost, kind="table"))
    keys, kind = np.sort(keys), kinds[0][lost.searchsorted(own.pair[at])]
    start, stop = keys.searchsorted(kind), keys.searchsorted(kind, "right")
    some = start < stop
    return PossibleEvents(at[some], start[some], stop[some], earliest, latest, are_twins)


def _lacking(
    own: Array, theirs: Array, nodes: _Nodes, log: _LogPairs, prepared: Prepared
) -> tuple[Mask, Mask]:
    """Says two things of each lost pair of the split, given the `_kinds` of both sides.

    First, whether the log lacks the pair for certain, even before its steps. Second, whether the
    prepared log's spare pairs are too few for it and those like it.
    """
    _, kind = np.unique(np.append(own, theirs), return_inverse=True)
    balance = np.bincount(kind, np.repeat([1, -1], [len(own), len(theirs)]))
    if prepared.log is not prepared.raw:
        raw = _LogPairs.of(prepared.raw)
        users = positions(raw.user_keys, log.user_keys)[raw.graph.user]
        theirs = nodes.keys(users, raw.graph.item)
    return ~among(own, theirs), balance[kind[: len(own)]] > 0


def _events_used(fold: Fold, rows: SplitRows, dater: Dater, absent: Mask, log: _LogPairs) -> int:
    """How many of the prepared log's events a fold's subsets have.

    An unmatched row counts as one more, unless it is an input's copy of another row.
    """
    used, inputs, others = np.zeros(len(log.time) + 1, dtype=bool), list[Array](), list[Array]()
    for name, own in fold.items():
        used[dater.event[own.start : own.stop]] = True
        at = own.start + np.flatnonzero((~absent & (rows.count == 0))[own.start : own.stop])
        (inputs if name in (*INPUT.values(), "validation_train") else others).append(
            pair_keys(rows.user[at], rows.item[at])
        )
    unmatched = np.concatenate(others)
    only_inputs = np.setdiff1d(np.concatenate([unmatched, *inputs]), unmatched)
    return min(int(np.count_nonzero(used[:-1])) + len(unmatched) + len(only_inputs), len(log.time))


def _load(split: Source, all_batches: Batches, time: Array, engine: Engine) -> Log:
    """Loads the split's rows with these times. They pass for a counter, so that none is scaled."""
    parts, start = [], 0
    for part, batches in zip(split.parts, all_batches, strict=True):
        rows = sum(map(len, batches))
        dated: Callable[[], Iterator[pl.DataFrame]] = partial(_with_times, batches, time[start:])
        parts.append(replace(part, rows=rows, batches=dated))
        start += rows
    return engine.load(replace(split, parts=parts, clock=Clock("counter")))


def _with_times(batches: Sequence[pl.DataFrame], time: Array) -> Iterator[pl.DataFrame]:
    for batch in batches:
        yield batch.with_columns(time=time[: len(batch)])
        time = time[len(batch) :]


def _notes(dated: Mask, usable: Mask, how: str) -> tuple[list[str], list[str]]:
    """The notes on the dating, and those of them that are cautions."""
    count, lost = int(np.count_nonzero(dated)), len(usable) - len(dated)
    note = (
        f"The split has no times, so {count:,} of its {counted(len(dated), 'row')} "
        f"({percent(count / len(dated))}) were dated from the log, {how}."
    )
    if count < len(dated):
        note += " The others count with stand-in times, which cannot feign a leak."
    cautions = [f"{counted(lost, 'row')} of the split had no user or item."] if lost else []
    return [note, *cautions], cautions


def _not_its_log(split: Graph, log: Graph, prepared: Prepared, share: float) -> InputError:
    """The refusal of a log in which too little of the split was found."""

    def size(graph: Graph) -> str:
        users, items = (int(np.count_nonzero(degree)) for degree in graph.degrees)
        of = f"{counted(users, 'user')} and {counted(items, 'item')}"
        return f"{counted(len(graph), 'pair')} of {of}"

    advice = "If the log was filtered first, as by event type, put those steps in the config."
    if len(split) > len(log):
        advice = "Give the whole log, with no step that drops what the split has."
    elif core := _fitting_core(split, prepared):
        step = {"step": "core", **core.model_dump(exclude_defaults=True)}
        flow = ", ".join(f"{key}: {value}" for key, value in step.items())
        advice = (
            "The split looks like a core of the log, so add this to the config's steps, which "
            f"prepare the log first: `preprocess: [{{{flow}}}]`."
        )
    return InputError(
        f"{prepared.raw.dataset.files[0].path} does not seem to be this split's log: only "
        f"{percent(share)} of the split's pairs of user and item were found in it, by ids or by "
        f"structure. The split has {size(split)}, and the {'prepared ' * bool(prepared.steps)}log "
        f"{size(log)}. {advice} To audit the split without times, leave the log out."
    )


def _fitting_core(split: Graph, prepared: Prepared) -> Core | None:
    """A core step after which the log has about as many users and items as the split, if any.

    It tries the fewest events that the split's users and items have as the step's limits.
    """

    def misfit(core: Core) -> tuple[float, int]:
        try:
            size = prepared.then(core, 0).log.size
        except ConfigError:  # It leaves nothing.
            return 1, 0
        off = abs(size.users / split.shape[0] - 1) + abs(size.items / split.shape[1] - 1)
        return off, abs(size.events - len(split))

    cores = [Core()]  # It drops nothing, and another must fit better.
    for spared in (0, 0.02):  # A few users and items may have lost a row after the filter.
        least = [int(np.quantile(own, spared, method="lower")) for own in split.degrees]
        k = max(least)
        for users, items in (k, k), least:
            cores += [Core(users=users, items=items, count=c) for c in ("events", "distinct")]
        cores += [Core(users=k, items=k, rounds=1)]
    misfits = {core: misfit(core) for core in dict.fromkeys(cores)}
    best = min(misfits, key=misfits.__getitem__)
    return best if misfits[best][0] < min(0.02, misfits[Core()][0]) else None
