"""What a fold's test takes and gives, and how a model's files are sorted into seeds and folds."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import NamedTuple, Protocol

import polars as pl

from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.log import Log
from splitaudit.data.split import Split
from splitaudit.errors import InputError
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.phrases import counted
from splitaudit.reading.tables import RawTable
from splitaudit.results import InputFile
from splitaudit.structs import struct

_IN_NAME = r"(?i)(?:^|[^a-z])fold[ _=-]?(\d+)"

Figures = Callable[[str], Jackknife | None]
"""Computes a metric of one output, by its name. It is None where the metric is undefined."""


@struct
class Output:
    """A model's rank or score for each target of one fold, and what was noted in reading them.

    `leaks` has, by a check's id, a sentence on how scores follow the test's truth too closely.
    """

    values: Array
    faults: Counter[str] = field(default_factory=Counter)
    coverage: Mapping[str, float] = field(default_factory=dict)
    file: InputFile | None = None
    notes: Sequence[str] = ()
    leaks: Mapping[str, str] = field(default_factory=dict)

    @lazy
    def order(self) -> Array:
        """The targets by rising value."""
        return self.values.argsort()


class FoldTest(Protocol):
    """One fold's test. `user` has each target's index among the sorted `user_key`."""

    task: str
    targets: pl.DataFrame
    user: Array
    user_key: Array
    split: Split
    train: Log

    def output(self, file: "PredictionRows") -> Output:
        """A file's rank or score for each target."""

    def figures(self, outputs: Sequence[Output], kept: Mask | None) -> list[Figures]:
        """For each output, its metrics on the `kept` targets, or on all."""


class PredictionRows(NamedTuple):
    """Rows of predictions, with the name and the size of their file."""

    name: str
    bytes: int | None
    rows: pl.DataFrame


def with_fold(table: RawTable, rows: pl.DataFrame) -> PredictionRows:
    """A table's rows with `fold` as a number: from that column, or else from the file's path."""
    if "fold" in rows.columns:
        fold = (
            rows["fold"]
            if rows["fold"].dtype.is_integer()
            else rows["fold"].cast(pl.String).str.extract(r"(\d+)")
        )
        rows = rows.with_columns(fold.cast(pl.Int64))
    elif numbers := re.findall(_IN_NAME, "/".join(table.path.parts[-2:]) if table.path else ""):
        rows = rows.with_columns(fold=pl.lit(int(numbers[-1]), pl.Int64))
    return PredictionRows(table.name, table.bytes, rows)


def runs_by_fold(
    model: str, given: Sequence[Sequence[PredictionRows]], folds: Sequence[int | None], keyed: bool
) -> list[list[PredictionRows]]:
    """Sorts a model's files into seeds, and gives each seed's rows in each fold.

    `given` has the parts of each file, folder or glob. Those for different folds are one seed, and
    those for the same fold are several. `keyed` rows need no fold, since they are joined with each
    fold's test.
    """
    found: dict[int | None, list[PredictionRows]] = {}
    for parts in given:
        rows = pl.concat([part.rows for part in parts], how="diagonal_relaxed")
        whole = PredictionRows(parts[0].name, parts[0].bytes if len(parts) == 1 else None, rows)
        pieces = (
            rows.partition_by("fold", as_dict=True) if "fold" in rows.columns else {(None,): rows}
        )
        for (fold,), own in pieces.items():
            found.setdefault(fold, []).append(whole._replace(rows=own.drop("fold", strict=False)))
    if len(folds) == len(found) == 1 or (keyed and set(found) == {None}):
        return [[run] * len(folds) for runs in found.values() for run in runs]
    if len(folds) == 1:
        raise InputError(
            f"The predictions of {model} are for {len(found)} folds, but the split has only one "
            "test. Give the split with all its folds, or the predictions of this one."
        )
    numbers = [fold for fold in folds if fold is not None]
    numbers = numbers if set(found) == set(numbers) else [*range(len(folds))]  # From 0.
    if set(found) != set(numbers) or len({len(runs) for runs in found.values()}) > 1:
        has = ", ".join(
            f"{counted(len(found[n]), 'file')} for fold {n}"
            for n in sorted(n for n in found if n is not None)
        )
        raise InputError(
            f"The split has {len(folds)} folds, and each needs its own predictions from every "
            "seed. "
            f"{model} has {has or 'none that name their fold'}. Add a column fold, or put the fold "
            "in each file's name, as in lists_fold1.csv."
        )
    return [list(run) for run in zip(*(found[number] for number in numbers), strict=True)]
