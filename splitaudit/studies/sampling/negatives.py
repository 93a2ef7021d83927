"""Lists of negatives as files, and the audit of lists that were drawn elsewhere."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from splitaudit.audit.measuring.shares import Share
from splitaudit.data.arrays import (
    Array,
    Mask,
    bounds_of,
    distinct,
    lazy,
    positions,
    runs,
    seen_before,
    stable_order,
)
from splitaudit.data.hashing import id_keys
from splitaudit.errors import InputError
from splitaudit.evaluation.side_files import ROW, file_record, numbered_rows
from splitaudit.reading.files import files_of, is_url, shown
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.sources import open_log
from splitaudit.reading.streams import TextFile
from splitaudit.results import Example, InputFile
from splitaudit.studies.sampling.checks import NegativeLists
from splitaudit.studies.sampling.evaluation_data import EvaluationData
from splitaudit.studies.sampling.result import NegativesSummary
from splitaudit.studies.sampling.samplers import padded

NCF = ".negative"
_NOT_TEXT = (".parquet", ".pq", ".arrow", ".feather", ".ipc", ".xlsx")
_NCF_LINE = r"^\s*\(\s*([^\s,()]+)\s*,\s*([^\s,()]+)\s*\)(.*)$"
_EXAMPLES = 5


class Negatives(NamedTuple):
    """A row for each negative, with ids as their keys.

    `lists` numbers the list that it is in, `rows` has its row in the file from 1, and `targets`
    the target that the file gives for its list.
    """

    name: str
    bytes: int | None
    users: Array
    items: Array
    lists: Array
    rows: Array
    targets: Array | None

    @property
    def record(self) -> InputFile:
        return file_record(self.name, self.bytes, len(distinct(self.rows)), self.users, self.items)

    def faults(self) -> NegativeLists:
        """Counts the faults that can be seen without a log."""
        positives = None if self.targets is None else self.share(self.items == self.targets)
        return NegativeLists(self.duplicates(), positives)

    def duplicates(self) -> Share:
        """The negatives that repeat an item of their list."""
        return self.share(seen_before(self.lists, self.items))

    def share(self, flagged: Mask) -> Share:
        """The flagged negatives' share, with the first of their rows as examples."""
        rows = distinct(self.rows[flagged])[:_EXAMPLES].tolist()
        examples = [Example(file=self.name, row=row) for row in rows]
        return Share(int(flagged.sum()), len(flagged), examples)

    def summary(self, deciles: dict[str, Array]) -> NegativesSummary:
        """The lists' sizes, beside the `deciles` of popularity, which take a log."""
        lengths = np.unique_counts(self.lists).counts
        return NegativesSummary(
            file=self.name,
            lists=len(lengths),
            negatives=len(self.items),
            items=len(distinct(self.items)),
            shortest=lengths.min(),
            longest=lengths.max(),
            deciles={name: shares.tolist() for name, shares in deciles.items()},
        )


class Drawn(NamedTuple):
    """Some users' lists. Both frames have the columns `user_id` and `item_id`."""

    negatives: pl.DataFrame
    targets: pl.DataFrame


def read_negatives(data: Any, options: DataOptions) -> Negatives:
    """Reads lists in NCF's format, or a table with a user and an item on each row."""
    if isinstance(data, str | os.PathLike) and not is_url(data):
        path, *others = files_of(data)
        file = TextFile(path, shown(path), options.encoding)
        if not others and _is_ncf(file):
            return _read_ncf(file)
    return _read_table(data, options)


def _is_ncf(file: TextFile) -> bool:
    if file.path.suffix.lower() in _NOT_TEXT:
        return False
    return bool(re.search(r"^\s*\([^()]+\)\s", file.beginning(), re.MULTILINE))


def _read_ncf(file: TextFile) -> Negatives:
    """Reads lines of `(user,target)` followed by the negatives."""
    columns: list[list[Array]] = []
    for lines in _lines(file):
        user, target, rest = lines["text"].str.extract_groups(_NCF_LINE).struct.unnest()
        items = rest.str.extract_all(r"[^\s,;]+")
        lengths = items.list.len().fill_null(0)
        if (bad := lines.filter(lengths == 0)).height:
            raise InputError(
                f"{file.name}, line {bad['row'][0]:,}: {bad['text'][0][:40]!r} is not "
                "(user,target) followed by that user's negatives. Mend or remove the line."
            )
        per_line = id_keys(user), lines["row"].to_numpy().astype(np.int64), id_keys(target)
        repeated = [np.repeat(column, lengths.to_numpy()) for column in per_line]
        columns.append([*repeated, id_keys(items.explode())])
    users, rows, targets, negatives = map(np.concatenate, zip(*columns, strict=True))
    return Negatives(file.name, file.path.stat().st_size, users, negatives, rows, rows, targets)


def _lines(file: TextFile) -> Iterator[pl.DataFrame]:
    """The file's lines with their numbers, in blocks, without blank ones and comments."""
    row = 1
    for block in file.blocks():
        text = file.decode(block).split("\n")
        lines = pl.DataFrame({"text": text}).with_row_index("row", row)
        row += len(text) - 1
        if (full := lines.filter(pl.col("text").str.contains(r"^\s*[^\s#]"))).height:
            yield full


def _read_table(data: Any, options: DataOptions) -> Negatives:
    try:  # An export has the usual names, whatever the log's columns are called.
        source = open_log(data, DataOptions(time=NONE, encoding=options.encoding))
    except InputError:
        roles = dict.fromkeys(("time", "rating", "event", "label", "session"), NONE)
        source = open_log(data, options.model_copy(update=roles | {"order_by": ()}))
    name, columns, before = source.parts[0].name, [], 0
    for batch in (batch for part in source.parts for batch in part.batches() if batch.height):
        pairs = numbered_rows(batch.select("user", "item"), before + 1)
        before += batch.height
        if (bad := pairs.filter(pl.any_horizontal(pl.all().is_null()))).height:
            raise InputError(f"{name}, row {bad[ROW][0]:,}: give both a user and an item.")
        if pairs.height:
            columns.append([id_keys(pairs["user"]), id_keys(pairs["item"]), pairs[ROW]])
    if not columns:
        raise InputError(f"{name} holds no negatives. Give a user and an item on each row.")
    users, items, rows = map(np.concatenate, zip(*columns, strict=True))
    return Negatives(name, source.parts[0].bytes, users, items, users, rows, None)


def write_negatives(batches: Iterable[Drawn], file: Path, suffix: str) -> None:
    """Writes the lists as CSV, Parquet or NCF's lines, as `suffix` says."""
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        tables = (batch.negatives.to_arrow() for batch in batches)
        with pq.ParquetWriter(file, (first := next(tables)).schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        return
    with file.open("wb") as text:
        for number, batch in enumerate(batches):
            if suffix == NCF:
                _ncf_lines(batch).write_csv(text, include_header=False, quote_style="never")
            else:
                batch.negatives.write_csv(text, include_header=not number)


def _ncf_lines(batch: Drawn) -> pl.DataFrame:
    negatives, targets = (frame.cast(pl.String) for frame in batch)
    ids = pl.concat([*negatives, *targets])
    if targets["user_id"].is_duplicated().any() or ids.str.contains(r"[\s,;()]").any():
        raise InputError(
            f"A {NCF} file holds one target a user, and ids without spaces, commas, semicolons "
            "or brackets. Export these lists as .csv or .parquet."
        )
    joined = pl.col("item_id").str.join("\t").alias("rest")
    lists = negatives.group_by("user_id", maintain_order=True).agg(joined)
    lines = lists.join(targets, on="user_id", maintain_order="left")
    return lines.select(pl.format("({},{})\t{}", "user_id", "item_id", "rest"))


@dataclass(frozen=True)
class SuppliedLists:
    """Audits a file of negatives, against the data that it is meant for."""

    file: Negatives
    data: EvaluationData

    @lazy
    def _cells(self) -> tuple[Array, Array]:
        """Each negative's row and column in the evaluation data, or -1."""
        axes = self.data.axes
        rows = positions(self.file.users, axes.users.user_key)
        return rows, positions(self.file.items, axes.item_keys)

    @lazy
    def _matched(self) -> Mask:
        """Marks the negatives whose user and item are known. Refuses a file with none."""
        rows, columns = self._cells
        matched: Mask = (rows >= 0) & (columns >= 0)
        if not np.isin(rows[matched], self.data.users).any():
            raise InputError(
                f"No list in {self.file.name} has a user and an item of the test targets. "
                "Give the lists with the ids of the log, or the split that they were drawn for."
            )
        return matched

    @lazy
    def users(self) -> Array:
        """The evaluated users who have a positive and a list."""
        return np.intersect1d(self._cells[0][self._matched], self.data.users)

    def lists(self) -> Callable[[Array], Array]:
        """A function from users to their lists: faults and all, but without unknown items."""
        rows, columns = (part[self._matched] for part in self._cells)
        users, width = self.data.targets.shape
        lengths = np.bincount(rows, minlength=users)
        starts, columns = bounds_of(lengths), columns.take(stable_order(rows))

        def of(batch: Array) -> Array:
            row = np.repeat(np.arange(len(batch)), lengths[batch])
            return padded(row, columns[runs(starts[batch], lengths[batch])], (len(batch), width))

        return of

    def faults(self) -> NegativeLists:
        """Counts what the checks of supplied negatives judge."""
        mean = {name: float(self._percentiles @ n / n.sum()) for name, n in self._per_item.items()}
        return NegativeLists(
            self.file.duplicates(),
            self._positives(),
            filter_seen=self.data.seen is not None,
            unmatched=self._unmatched(),
            evaluated=len(self.users),
            popularity=mean,
        )

    def summary(self) -> NegativesSummary:
        """The lists' sizes, and how their items' popularity is spread."""
        tenths = {
            name: np.histogram(self._percentiles, 10, (0, 1), weights=rows)[0] / rows.sum()
            for name, rows in self._per_item.items()
        }
        return self.file.summary(tenths)

    def _positives(self) -> Share:
        """The negatives that are a target of their user, or a filtered item."""
        data, items, targets = self.data, self.file.items, self.file.targets
        flagged = np.zeros(len(items), bool) if targets is None else items == targets
        excluded = data.targets if data.seen is None else data.targets + data.seen
        rows, columns = (part[self._matched] for part in self._cells)
        flagged[self._matched] |= excluded[rows, columns] > 0
        return self.file.share(flagged)

    def _unmatched(self) -> Share:
        """The users who lack a list or a target, or whose list does not fit the split."""
        (rows, _), wrong = self._cells, ~self._matched
        if self.file.targets is not None:
            target = positions(self.file.targets, self.data.axes.item_keys)
            wrong |= (target < 0) | (self.data.targets[rows.clip(0), target.clip(0)] == 0)
        users = len(self.data.users)
        faults = len(
            np.union1d(np.setdiff1d(self.data.users, self.users), rows[wrong & (rows >= 0)])
        )
        unknown = len(distinct(self.file.users[rows < 0]))
        return Share(faults + unknown, users + unknown, self.file.share(wrong).examples)

    @lazy
    def _percentiles(self) -> Array:
        """The share of the items that are less popular than each, with equals counted as half."""
        counts, ordered = self.data.popularity, np.sort(self.data.popularity)
        twice = np.searchsorted(ordered, counts) + np.searchsorted(ordered, counts, side="right")
        return np.asarray(twice / (2 * len(counts)))

    @lazy
    def _per_item(self) -> dict[str, Array]:
        """How often each item is a negative, a target, and in the catalogue."""
        width = self.data.targets.shape[1]
        return {
            "negatives": np.bincount(self._cells[1][self._matched], minlength=width),
            "targets": np.bincount(self.data.targets.indices, minlength=width),
            "catalogue": np.ones(width),
        }
