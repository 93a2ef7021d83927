"""Splits in which each row is a history and the target that follows it, as RecBole's are.

Time becomes the position in the user's sequence, so an item that comes again is a repeat, and
only the same item in the same place is the same event.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import polars as pl

from splitaudit.data.clock import Clock
from splitaudit.data.schema import REQUIRED, Part, Source
from splitaudit.errors import InputError
from splitaudit.reading.cells import ids
from splitaudit.reading.layouts.folders import INPUT_OF
from splitaudit.reading.options import DataOptions
from splitaudit.reading.padding import as_lists, cells_of, exploded, widths_of
from splitaudit.reading.sources import ColumnMapping, assemble, different_columns
from splitaudit.reading.tables import BATCH_ROWS
from splitaudit.results import Subset

Window = tuple[int | str, ...]
"""A history of the greatest length that the files keep, and then its target."""
Place = tuple[Subset, int | None]
"""A subset and its fold."""
_NOTE = "Time is the position in the user's sequence."


def sequence_source(
    mappings: Sequence[ColumnMapping], places: Sequence[Place], options: DataOptions
) -> Source:
    """Turns a split's sequence files into events, with an input subset for each held-out one."""
    files = list(zip(mappings, places, strict=True))
    logs = [mapping for mapping, (subset, _) in files if subset == "raw"]
    files = files[len(logs) :]
    _refuse_unlike(files)
    untimed = [mapping.only(("user", "item")) for mapping, _ in files]
    history = str(untimed[0].table.history)
    source = assemble(untimed, options, Clock("position"), [history])
    parts, unread = [], [*source.unread_columns]
    if logs:
        log = assemble([mapping.only(REQUIRED) for mapping in logs], options, Clock("position"))
        parts.append(_whole_log(log, options))
        unread = [*dict.fromkeys([*log.unread_columns, *unread])]
    for fold in dict.fromkeys(fold for _, (_, fold) in files):
        placed = [
            replace(part, subset=subset, fold=fold)
            for part, (_, (subset, own)) in zip(source.parts, files, strict=True)
            if own == fold
        ]
        parts += _subsets(placed, history, options)
    notes = [note for note in source.notes if "no times" not in note]
    resolved = options.model_dump(mode="json") if logs else source.resolved
    resolved["order_by"] = source.resolved["order_by"]
    schema = replace(source.schema, order_by=(), verbatim={})
    return Source(parts, schema, source.clock, resolved, [*notes, _NOTE], unread_columns=unread)


class SequenceIndex:
    """Rebuilds one user's sequence from sliding windows over it, and finds their positions."""

    def __init__(self, items: Sequence[int | str]) -> None:
        self._items = list(items)
        self._starts: dict[Window, int] = {}
        self._indexed = 0

    def place(self, window: Window) -> int:
        """The position of the window's first item. What is new in it extends the sequence."""
        start = self._start_of(window[:-1])
        self._items += window[len(self._items) - start :]
        return start

    def place_all(self, windows: Sequence[Window]) -> list[int]:
        """As `place`, for windows that overlap one another and come in any order."""
        starts = [0] * len(windows)
        for index in self._chained(windows):
            starts[index] = self.place(windows[index])
        return starts

    def _chained(self, windows: Sequence[Window]) -> Iterator[int]:
        """Yields the windows' indices, each after the one that leads to it, else in file order."""
        forward = sum(a[1:] == b[:-1] for a, b in pairwise(windows))
        backward = sum(b[1:] == a[:-1] for a, b in pairwise(windows))
        waiting: dict[Window, deque[int]] = {}
        for index in range(len(windows))[:: 1 if forward >= backward else -1]:
            waiting.setdefault(windows[index][:-1], deque()).append(index)
        led_to = Counter(window[1:] for window in windows)
        firsts = deque(
            sorted(waiting, key=lambda history: len(waiting[history]) <= led_to[history])
        )
        for _ in windows:
            following = waiting.get(tuple(self._items[1 - len(windows[0]) :]))
            while not following:
                following = waiting[firsts[0]] or waiting[firsts.popleft()]
            yield following.popleft()

    def _start_of(self, history: Window) -> int:
        """The position of a history's first item.

        It lies at the end if it fits there, else where it last occurred, else overlapping the end.
        """
        items, length = self._items, len(history)
        if tuple(items[-length:]) == history:
            return len(items) - length
        for start in range(self._indexed, len(items) - length + 1):
            self._starts[tuple(items[start : start + length])] = start
            self._indexed = start + 1
        if history in self._starts:
            return self._starts[history]
        starts = range(max(len(items) - length + 1, 0), len(items) + 1)
        return next(s for s in starts if tuple(items[s:]) == history[: len(items) - s])


def _refuse_unlike(files: Sequence[tuple[ColumnMapping, Place]]) -> None:
    """Refuses a file without histories, and an input file, which the histories replace."""
    listed = next(mapping.table for mapping, _ in files if mapping.table.history)
    for mapping, (subset, _) in files:
        if mapping.table.history != listed.history:
            raise different_columns(listed, mapping.table)
        if subset in INPUT_OF.values():
            raise InputError(
                f"{mapping.table.name} is given as an input, but each target has its own in "
                f"{listed.history}. Leave the input file out."
            )


def _subsets(parts: Sequence[Part], history: str, options: DataOptions) -> Iterator[Part]:
    """Yields one fold's subsets: train's events once each, and each held-out input and target."""
    rows = _positioned(_rows(parts, options), parts)
    for number, part in enumerate(parts):
        own = rows.filter(pl.col("part") == number)
        length = pl.col("history").list.len()
        targets = own.select("user", "item", time=pl.col("start") + length)
        if part.subset == "train":
            yield _with_events(part, _each_once(_histories(own), targets), options)
        elif part.subset:
            # A user's later rows have the earlier targets in their lists, which is no leak.
            first = own.sort(pl.col("start") + length, maintain_order=True)
            inputs = _histories(first.unique("user", keep="first", maintain_order=True))
            named = replace(part, name=f"{part.name} ({history})", bytes=None)
            yield _with_events(replace(named, subset=INPUT_OF[part.subset]), inputs, options)
            yield _with_events(part, targets, options)


def _rows(parts: Sequence[Part], options: DataOptions) -> pl.DataFrame:
    """The files' users, targets and histories, with each file's number as `part`.

    Items are integers if all are, since sequences of those are quicker to compare.
    """
    batches = []
    for number, part in enumerate(parts):
        for rows in part.batches():
            lists = rows[:, -1]
            history = as_lists(ids(cells_of(lists), options.missing), widths_of(lists))
            batches.append(rows.select("user", "item", history=history, part=number))
    rows = pl.concat(batches, how="vertical_relaxed")
    if rows["history"].dtype == pl.List(rows["item"].dtype):
        return rows
    return rows.cast({"item": pl.String, "history": pl.List(pl.String)})


def _positioned(rows: pl.DataFrame, parts: Sequence[Part]) -> pl.DataFrame:
    """Adds `start`, the position of each history's first item.

    It is 0 unless the history has the greatest length, and so may have lost its oldest items.
    """
    rows = rows.with_row_index("row").with_columns(
        length=pl.col("history").list.len(), window=pl.concat_list("history", "item")
    )
    full = (pl.col("length") == pl.col("length").max()) & (pl.col("length") > 0)
    # A user's only row begins at 0, and rows without a user are all such.
    sliding = (
        rows.filter(full & pl.col("user").is_duplicated())
        .group_by("user")
        .agg("row", "part", "window")
    )
    known = rows.filter(~full).sort("length", maintain_order=True).unique("user", keep="last")
    sliding = sliding.join(known.select("user", known="window"), on="user", how="left")
    trains = sum(part.subset == "train" for part in parts)
    starts = [0] * rows.height
    for _, numbers, files, windows, items in sliding.iter_rows():
        sequence, train = SequenceIndex(items or ()), sum(file < trains for file in files)
        placed = sequence.place_all([tuple(window) for window in windows[:train]])
        for file in dict.fromkeys(files[train:]):
            own = [tuple(w) for w, f in zip(windows, files, strict=True) if f == file]
            placed += sequence.place_all(own)
        for number, start in zip(numbers, placed, strict=True):
            starts[number] = start
    return rows.drop("window").with_columns(start=pl.Series(starts, dtype=pl.Int64))


def _histories(rows: pl.DataFrame) -> pl.DataFrame:
    """An event for each item of each history, with its position as the time."""
    times = pl.int_ranges("start", pl.col("start") + pl.col("history").list.len())
    return exploded(rows.select("user", item="history", time=times), "item", "time")


def _each_once(histories: pl.DataFrame, targets: pl.DataFrame) -> pl.DataFrame:
    """The events of histories and targets without repeats, and the targets that lack a value."""
    events = pl.concat([histories.drop_nulls("user").unique(), targets.drop_nulls().unique()])
    unusable = targets.filter(pl.any_horizontal(pl.all().is_null()))
    return pl.concat([events.unique(), unusable]).sort("user", "time", "item", nulls_last=True)


def _whole_log(source: Source, options: DataOptions) -> Part:
    """The full log as one part, with each event's position in its user's sequence as the time."""
    batches = [batch for part in source.parts for batch in part.batches()]
    if not batches:
        raise InputError(f"{source.parts[0].name} has a header but no rows. Leave it out.")
    rows = pl.concat(batch.cast({"user": pl.String, "item": pl.String}) for batch in batches)
    order = pl.col("time") if "time" in rows.columns else pl.int_range(pl.len())
    events = rows.select("user", "item", time=order.rank("ordinal").over("user") - 1)
    return _with_events(replace(source.parts[0], subset="raw"), events, options)


def _with_events(part: Part, events: pl.DataFrame, options: DataOptions) -> Part:
    """The part with these events, which are in memory, as its rows."""
    labels = [ids(events[role], options.missing) for role in ("user", "item")]
    events = events.with_columns(*labels, pl.col("time").cast(pl.Int64))
    return replace(part, rows=events.height, batches=partial(events.iter_slices, BATCH_ROWS))
