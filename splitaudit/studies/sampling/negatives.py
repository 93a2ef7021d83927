"""Lists of negatives as files, and the audit of lists that were drawn elsewhere."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.audit.measuring.negatives import NegativeLists, duplicates_in, percentiles, share_of
from splitaudit.audit.measuring.shares import Share
from splitaudit.data.arrays import (
    Array,
    Mask,
    bounds_of,
    distinct,
    lazy,
    positions,
    runs,
    stable_order,
)
from splitaudit.errors import InputError
from splitaudit.evaluation.side_files import file_record
from splitaudit.reading.negatives import Negatives
from splitaudit.results import InputFile
from splitaudit.structs import struct
from splitaudit.studies.sampling.evaluation_data import EvaluationData
from splitaudit.studies.sampling.result import NegativesSummary
from splitaudit.studies.sampling.samplers import padded

NCF = ".negative"


def record_of(file: Negatives) -> InputFile:
    """The file's entry in the result's `inputs`."""
    return file_record(file.name, file.bytes, len(distinct(file.rows)), file.users, file.items)


def summary_of(file: Negatives, deciles: dict[str, Array]) -> NegativesSummary:
    """The lists' sizes, beside the `deciles` of popularity, which take a log."""
    _, lengths = np.unique(file.lists, return_counts=True)
    return NegativesSummary(
        file=file.name,
        lists=len(lengths),
        negatives=len(file.items),
        items=len(distinct(file.items)),
        shortest=lengths.min(),
        longest=lengths.max(),
        deciles={name: shares.tolist() for name, shares in deciles.items()},
    )


class Drawn(NamedTuple):
    """Some users' lists. Both frames have the columns `user_id` and `item_id`."""

    negatives: pl.DataFrame
    targets: pl.DataFrame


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


@struct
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
            duplicates_in(self.file),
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
        return summary_of(self.file, tenths)

    def _positives(self) -> Share:
        """The negatives that are a target of their user, or a filtered item."""
        data, items, targets = self.data, self.file.items, self.file.targets
        flagged = np.zeros(len(items), bool) if targets is None else items == targets
        excluded = data.targets if data.seen is None else data.targets + data.seen
        rows, columns = (part[self._matched] for part in self._cells)
        flagged[self._matched] |= excluded[rows, columns] > 0
        return share_of(self.file, flagged)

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
        return Share(faults + unknown, users + unknown, share_of(self.file, wrong).examples)

    @lazy
    def _percentiles(self) -> Array:
        return percentiles(self.data.popularity)

    @lazy
    def _per_item(self) -> dict[str, Array]:
        """How often each item is a negative, a target, and in the catalogue."""
        width = self.data.targets.shape[1]
        return {
            "negatives": np.bincount(self._cells[1][self._matched], minlength=width),
            "targets": np.bincount(self.data.targets.indices, minlength=width),
            "catalogue": np.ones(width),
        }
