"""Opens what the user gave for each model, and gets its output and the baselines' on each fold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from splitaudit.config.schema import Config
from splitaudit.data.arrays import lazy
from splitaudit.data.schema import OptionalColumn, Role, Source
from splitaudit.data.split import Split
from splitaudit.errors import ConfigError, InputError, did_you_mean
from splitaudit.evaluation.data import filters_seen
from splitaudit.evaluation.models.registry import builtin
from splitaudit.evaluation.prediction_files import (
    is_named,
    list_rows,
    named_columns,
    open_predictions,
    whole_table,
)
from splitaudit.evaluation.side_files import names_file
from splitaudit.phrases import counted
from splitaudit.pipeline.prepare import Pipeline
from splitaudit.progress import announce
from splitaudit.reading.cells import has_decimals
from splitaudit.reading.features import are_lists
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.structs import struct
from splitaudit.studies.evaluate.folds import FoldTest, Output, runs_by_fold, with_fold
from splitaudit.studies.evaluate.lists import ListTest
from splitaudit.studies.evaluate.options import EvaluateOptions
from splitaudit.studies.evaluate.result import Task
from splitaudit.studies.evaluate.rows import METRICS, RowTest

_Reader = Callable[[RawTable, DataOptions], pl.DataFrame]
# The usual baselines for lists, to which the order of the users makes no difference.
_COUNTING = ("popularity", "recent-popularity", "markov", "repeat-last")


@struct
class Outputs:
    """Each fold's test, and by model, seed and fold the outputs of the user's `own` models.

    The `baselines` have one seed. `notes` say what was assumed.
    """

    task: Task
    tests: Sequence[FoldTest]
    own: Mapping[str, Sequence[Sequence[Output]]]
    baselines: Mapping[str, Sequence[Output]]
    notes: Sequence[str] = ()
    filter_seen: bool | None = None

    @lazy
    def _distinct(self) -> dict[str, Sequence[Sequence[Output]]]:
        """The user's models without copies of a seed, which would pass for a lack of spread."""
        return {
            name: [
                seed
                for at, seed in enumerate(seeds)
                if not any(all(map(self._are_alike, seed, other)) for other in seeds[:at])
            ]
            for name, seeds in self.own.items()
        }

    def _are_alike(self, a: Output, b: Output) -> bool:
        # Lists that differ may still give the targets the same ranks.
        lists = {one.file.fingerprint for one in (a, b) if one.file and self.task == "lists"}
        return len(lists) < 2 and np.array_equal(a.values, b.values)

    @property
    def copy_cautions(self) -> list[str]:
        """A sentence for each model that was given the same predictions more than once."""
        return [
            f"{name} was given {len(self.own[name]):,} times, but identical predictions count "
            f"once, so it has {counted(len(seeds), 'seed')}."
            for name, seeds in self._distinct.items()
            if len(seeds) < len(self.own[name])
        ]

    @property
    def by_model(self) -> dict[str, Sequence[Sequence[Output]]]:
        """The outputs of all models. A baseline gives way to a user's model of the same name."""
        baselines = {n + " (baseline)" * (n in self.own): [o] for n, o in self.baselines.items()}
        return {**self._distinct, **baselines}


class GivenModels:
    """The user's models. Each seed is the tables of a file or a frame, or a column of the log."""

    def __init__(
        self, seeds: Mapping[str, Sequence[Any]], config: Config, are_scores: bool
    ) -> None:
        self._config, self._options, self._are_scores = (
            config,
            config.section(EvaluateOptions),
            are_scores,
        )
        self._reading, self._columns, self._files = config.data, dict[str, list[str]](), {}
        for name, own in seeds.items():
            if not own:
                raise ConfigError(f"The model {name} has no predictions.")
            are_columns = [
                are_scores and isinstance(one, str) and not names_file(one) for one in own
            ]
            self._columns[name] = [
                one for one, is_column in zip(own, are_columns, strict=True) if is_column
            ]
            files = (one for one, is_column in zip(own, are_columns, strict=True) if not is_column)
            self._files[name] = [open_predictions(one, config.data, name) for one in files]
        self.score_columns = [column for own in self._columns.values() for column in own]
        self._all_files = [tables for own in self._files.values() for tables in own]

    @property
    def log_columns(self) -> list[str]:
        """The log's columns that may be needed: those of scores, and further keys of files."""
        names = [*self.score_columns]
        for table, *_ in self._all_files:
            if table.header and (self._are_scores or _may_score_rows(table, self._reading)):
                roles = named_columns(table.columns, self._reading)
                read = [roles.get(role) for role in ("user", "item", "time", "score", "fold")]
                names += [
                    c for c in table.columns if c not in read and is_named(c) and not c.isdigit()
                ]
        return [OptionalColumn(name) for name in dict.fromkeys(names)]

    def refuse_absent_columns(self, source: Source) -> None:
        if absent := [name for name in self.score_columns if name not in source.schema.verbatim]:
            known = did_you_mean(absent[0], [*source.schema.columns, *source.unread_columns][:50])
            raise InputError(
                f"--scores {absent[0]} is neither a file nor a column of the log. {known}"
            )

    def outputs(self, pipeline: Pipeline, splits: Sequence[Split]) -> Outputs:
        """Scores of rows if that is what was given, and else ranked lists."""
        self._reading, task = DataOptions(**pipeline.recipe["data"]), self._row_task(splits[-1])
        if not self._are_scores:
            return (task and self._rows_if_they_fit(splits, task)) or self._lists(pipeline, splits)
        if not task:
            raise ConfigError(
                "Scores of rows need labels of both kinds or ratings, and the test has neither. "
                "Name the column with --label or data.rating, or give ranked lists with "
                "--predictions."
            )
        return self._rows([RowTest(split, task, self._reading) for split in splits], task)

    def _row_task(self, split: Split) -> Task | None:
        """What scores of rows would predict: the label, unless the metric is one of ratings."""
        has_ratings = Role.RATING in split.train.dataset.schema.roles
        wants_ratings = has_ratings and self._options.metric in METRICS["ratings"]
        if (split.target("test").has_negatives or split.train.has_negatives) and not wants_ratings:
            return "labels"
        return "ratings" if has_ratings else None

    def _lists(self, pipeline: Pipeline, splits: Sequence[Split]) -> Outputs:
        options, seed = self._options, self._config.seed
        by_key = not set(options.baselines or ()) <= set(_COUNTING)
        tests = [ListTest(s, options.cutoffs, self._reading, pipeline, by_key) for s in splits]
        filtered = filters_seen(pipeline.prepared.log, splits[-1], seed, options.filter_seen)
        usual = [name for name in _COUNTING if not (filtered and name == "repeat-last")]
        names = usual if options.baselines is None else options.baselines
        entries = [builtin(name, self._config.models) for name in names]
        with ThreadPoolExecutor(1) as beside:  # Neither job keeps all cores busy alone.
            ranks = beside.map(lambda one: [t.baseline(one, filtered) for t in tests], entries)
            own = {name: [*self._of_files(name, tests, list_rows)] for name in self._files}
            baselines = dict(zip(names, ranks, strict=True))
        return Outputs("lists", tests, own, baselines, filter_seen=filtered)

    def _rows(self, tests: Sequence[RowTest], task: Task, *notes: str) -> Outputs:
        schema, noun = tests[0].schema, task[:-1]
        if key_of(truth := schema.roles[noun]) in map(key_of, self.score_columns):
            raise ConfigError(
                f"The column {truth} is read as the {noun}, so it cannot be its prediction too. "
                "Name the true one with --label or data.rating."
            )
        if not all(len(test.targets) for test in tests):
            raise InputError(f"No test row has a {noun}, so there is nothing to score.")
        if unrated := sum(test.unrated for test in tests):
            notes += (f"Left out {counted(unrated, 'test row')} without a {noun}.",)
        own = {
            name: [
                *([test.of_column(column) for test in tests] for column in columns),
                *self._of_files(name, tests, _with_named_fold, keyed=True),
            ]
            for name, columns in self._columns.items()
        }
        usual = ["train-mean", *["item-mean"] * schema.has_items, *["user-mean"] * schema.has_users]
        names = usual if self._options.baselines is None else self._options.baselines
        if unknown := [name for name in names if name not in usual]:
            raise ConfigError(
                f"There is no baseline {unknown[0]!r} for {task}. {did_you_mean(unknown[0], usual)}"
            )
        baselines = {name: [test.baseline(name) for test in tests] for name in names}
        return Outputs(task, tests, own, baselines, notes)

    def _rows_if_they_fit(self, splits: Sequence[Split], task: Task) -> Outputs | None:
        """The outputs of files that were given as lists, if they score the test's own rows."""
        most = 2 * sum(split.target("test").size.events for split in splits)
        for tables in self._all_files:
            if sum(t.rows for t in tables) > most or not _may_score_rows(tables[0], self._reading):
                return None
        tests = [RowTest(split, task, self._reading) for split in splits]
        note = f"The predictions are for the test's own rows, and are held against their {task}."
        try:
            found = self._rows(tests, task, note)
        except InputError:
            return None
        return found if all(tests[0].fits(seeds[0]) for seeds in found.own.values()) else None

    def _of_files(
        self, name: str, tests: Sequence[FoldTest], read: _Reader, keyed: bool = False
    ) -> Iterator[list[Output]]:
        """For each seed that a model's files hold, its output in each fold."""
        announce(f"Scoring {name}")
        files = [[with_fold(t, read(t, self._reading)) for t in own] for own in self._files[name]]
        for run in (
            runs_by_fold(name, files, [test.split.fold for test in tests], keyed) if files else ()
        ):
            yield [test.output(own) for test, own in zip(tests, run, strict=True)]


def _may_score_rows(table: RawTable, options: DataOptions) -> bool:
    """Whether a table has scores and no ranks, as one with a row for each test row does."""
    roles = named_columns(table.columns, options)
    if "rank" in roles and key_of(roles["rank"]).startswith("r"):  # A position is a row's key.
        return False
    first = table.first_rows(table.columns[:50]).head(100)
    if roles.get("score") in first.columns:
        return not are_lists(first[roles["score"]])
    return table.header and any(map(has_decimals, first))


def _with_named_fold(table: RawTable, options: DataOptions) -> pl.DataFrame:
    """A table's cells, with its column of folds under the name `fold`."""
    fold = named_columns(table.columns, options).get("fold")
    return whole_table(table, options).rename({fold: "fold"} if fold else {})
