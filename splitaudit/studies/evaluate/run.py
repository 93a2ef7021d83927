"""`splitaudit.evaluate`: audits a split, then scores and compares users' predictions on it."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from statistics import fmean
from typing import Any, Unpack

import numpy as np
import polars as pl

from splitaudit.audit.gate import split_alerts
from splitaudit.audit.judging import judge_study
from splitaudit.config.loading import ConfigLike
from splitaudit.data.schema import OptionalColumn, Role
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
from splitaudit.phrases import counted
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, Pipeline, open_source
from splitaudit.pipeline.result import JudgedResult
from splitaudit.progress import announce
from splitaudit.reading.features import are_lists
from splitaudit.reading.formats.registry import format_with_suffix
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.streams import PACKED
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.render.protocol import methods
from splitaudit.results import Audit, CheckResult, Reach, Skipped
from splitaudit.studies.evaluate import lists, rows
from splitaudit.studies.evaluate.checks import Predicted
from splitaudit.studies.evaluate.comparing import (
    Output,
    Scoreboard,
    compare,
    from_best,
    lead_of,
    score_of,
)
from splitaudit.studies.evaluate.folds import runs_by_fold, with_fold
from splitaudit.studies.evaluate.options import EvaluateOptions
from splitaudit.studies.evaluate.result import (
    PLAIN,
    Difference,
    Evaluation,
    Headline,
    ScoredModel,
    Task,
    Tested,
    merit,
    metric_name,
)
from splitaudit.studies.evaluate.text import opening

_Given = list[RawTable] | str
"""One seed's predictions: the tables of a file, a folder or a frame, or a column of the log."""
_Outputs = dict[str, list[list[Output]]]


@dataclass(frozen=True, repr=False)
class EvaluationReport(JudgedResult[Evaluation]):
    """What `splitaudit.evaluate` returns."""

    html_name, json_name = "evaluate.html", "evaluate.json"

    @property
    def models(self) -> dict[str, ScoredModel]:
        """Each model's metrics by its name, from the best."""
        return self.audit.models

    @property
    def comparisons(self) -> dict[str, dict[str, dict[str, Difference]]]:
        """By two models' names and a metric, the first minus the second."""
        return self.audit.comparisons

    def table(self) -> pl.DataFrame:
        """A row for each model, from the best, and a column for each metric."""
        values = [
            {"model": name} | {metric: score.value for metric, score in model.metrics.items()}
            for name, model in self.models.items()
        ]
        return pl.DataFrame(
            values, {"model": pl.String} | dict.fromkeys(self.audit.metrics, pl.Float64)
        )

    def html(self) -> str:
        from splitaudit.studies.evaluate.page import render_evaluation

        return render_evaluation(self.audit)

    def latex(self) -> str:
        from splitaudit.studies.evaluate.latex import render_evaluation

        return render_evaluation(self.audit)

    def _headline(self) -> str:
        return " ".join(opening(self.audit))


@with_shared_arguments
def evaluate(
    data: Any = None,
    config: ConfigLike = None,
    *,
    predictions: Mapping[str, Any] | None = None,
    scores: Mapping[str, Any] | Sequence[str] | str | None = None,
    **shared: Unpack[AuditArguments],
) -> EvaluationReport:
    """Audit a split, and score and compare your models' predictions on it. Nothing is written.

    Args:
        data: The log, or the folder of a split, as for `report`.
        config: As for `report`. Its section `evaluate` has the cutoffs and the baselines.
        predictions: Ranked lists by the model's name: a file, a table, or a dict from users to
            lists. A list of several stands for several seeds, or for several folds.
        scores: Scores of the test's rows: the names of columns, or by the model's name a column, a
            file or a table, or a list of those.
        overrides, memory, engine, spark_master, command: As for `report`.
        train, validation, test, validation_input, test_input: A supplied split, as for `report`.

    Example:
        >>> train = pl.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 8, 9], "time": [1, 2, 3, 4]})
        >>> test = pl.DataFrame({"user": [1, 2], "item": [9, 7], "time": [5, 6]})
        >>> lists = {"mine": {1: [9, 7], 2: [8, 7]}}
        >>> result = splitaudit.evaluate(train=train, test=test, predictions=lists)
        >>> result.models["mine"].metrics["mrr@10"].value
        0.75
    """
    call = Call(data, config, shared)
    if scores and not isinstance(scores, Mapping):
        named = [scores] if isinstance(scores, str | os.PathLike) else scores
        scores = {PurePath(one).stem if names_file(one) else one: one for one in named}
    if bool(predictions) == bool(scores) or not isinstance(given := predictions or scores, Mapping):
        raise ConfigError(
            "Give your models by name: either ranked lists with --predictions NAME=FILE, or scores "
            "of the test's rows with --scores COLUMN."
        )
    seeds = {
        str(name): [*own] if isinstance(own, list | tuple) else [own] for name, own in given.items()
    }
    with engine_for(shared) as engine:
        run = _EvaluationRun(call, seeds, are_scores=bool(scores))
        source = open_source(data, [call.config], call.files, columns=run.columns)
        record = run.record(Loaded(source, engine).pipeline(call.config))
    files = [one for own in seeds.values() for one in own if names_file(one)]
    return EvaluationReport(record, _inputs=call.inputs(*files))


def names_file(given: object) -> bool:
    """Whether a value of `scores` is a path, and not the name of a column."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    suffix = PurePath(given).suffix.lower()
    return (
        Path(given).is_file()
        or "/" in given
        or bool(format_with_suffix(suffix))
        or suffix in PACKED
    )


class _EvaluationRun:
    """Scores each model's seeds on each fold, and notes on the way what the record must say."""

    def __init__(self, call: Call, seeds: Mapping[str, Sequence[Any]], are_scores: bool) -> None:
        self.call, self.config, self.are_scores = call, call.config, are_scores
        self.options, self.reading = call.config.section(EvaluateOptions), call.config.data
        self.given = {name: [*map(self._opened, own)] for name, own in seeds.items()}
        if empty := [name for name, own in self.given.items() if not own]:
            raise ConfigError(f"The model {empty[0]} has no predictions.")
        self.notes, self.skipped = list[str](), list[Skipped]()

    def _opened(self, given: Any) -> _Given:
        if self.are_scores and isinstance(given, str) and not names_file(given):
            return given
        return open_predictions(given, self.reading)

    @property
    def _all_given(self) -> list[_Given]:
        return [one for own in self.given.values() for one in own]

    @property
    def columns(self) -> list[str]:
        """The log's columns that may be needed: those of scores, and further keys of files."""
        names = []
        for one in self._all_given:
            if isinstance(one, str):
                names.append(one)
            elif one[0].header and (self.are_scores or _may_score_rows(one[0], self.reading)):
                roles = named_columns(one[0].columns, self.reading)
                read = [roles.get(role) for role in ("user", "item", "time", "score", "fold")]
                names += [
                    c for c in one[0].columns if c not in read and not c.isdigit() and is_named(c)
                ]
        return [OptionalColumn(name) for name in dict.fromkeys(names)]

    def record(self, pipeline: Pipeline) -> Evaluation:
        if not pipeline.config.split:
            raise ConfigError(
                "The log has no test to score. Give the config that made your split, such as "
                "--config gts, or the split's folder."
            )
        source = pipeline.source
        self.reading = DataOptions(**pipeline.recipe["data"])
        columns = [one for one in self._all_given if isinstance(one, str)]
        if absent := [name for name in columns if name not in source.schema.verbatim]:
            known = did_you_mean(absent[0], [*source.schema.columns, *source.unread_columns][:50])
            raise InputError(
                f"--scores {absent[0]} is neither a file nor a column of the log. {known}"
            )
        examined = self.call.auditor.examine(pipeline)
        audit, last = examined.audit, examined.split
        assert last
        splits = list(pipeline.splits()) if audit.folds[1:] else [last]
        parts, checks, files = dict[str, Any](), list[CheckResult](), []
        if all(
            s.train.positives != 0 and s.train.size.events and s.target("test").size.events
            for s in splits
        ):
            tests, tested, outputs = self._outputs(pipeline, splits)
            parts = self._scores(tests, tested, outputs)
            read = [output for name in self.given for seed in outputs[name] for output in seed]
            files = [output.file for output in read if output.file]
            self.notes += [note for output in read for note in output.notes]
            faults = {
                name: [sum((o.faults for o in seed), Counter[str]()) for seed in outputs[name]]
                for name in self.given
            }
            predicted = Predicted(
                parts["tested"],
                parts["headline"].metric,
                parts["models"],
                parts["comparisons"],
                faults,
                last.intent.holds_out_items,
            )
            checks = judge_study(
                "evaluate", [predicted], self.options.checks, self.call.started.date()
            )
        elif not split_alerts(audit):
            raise InputError(
                "The split leaves nothing to train on or to score. Audit it with report."
            )
        read_files = {PurePath(file.path).name for file in files}
        unread = [name for name in source.unread_files if PurePath(name).name not in read_files]
        alerts = _counted_alerts(audit, {source.schema.verbatim[name] for name in columns})
        told = [check for check in audit.checks if check.status != "error" or check in alerts]
        return Evaluation(
            **parts,
            checks=checks,
            split_alerts=alerts,
            reach=Reach.of([*checks, *audit.checks], unread, source.unread_columns),
            skipped=self.skipped,
            methods=methods(audit.model_copy(update={"checks": told})),
            cautions=audit.untold_cautions,
            config=pipeline.resolved,
            notes=[*dict.fromkeys([*source.notes, *self.notes])],
            inputs=[*pipeline.files, *files],
            run=self.call.auditor.run(),
        )

    def _outputs(
        self, pipeline: Pipeline, splits: Sequence[Split]
    ) -> tuple[Sequence[Any], Tested, _Outputs]:
        """Each fold's test, and the outputs of the user's models and then of the baselines."""
        tests: Sequence[rows.RowTest | lists.ListTest]
        task, seed, schema = self._row_task(splits[-1]), self.config.seed, pipeline.source.schema
        if self.are_scores and not task:
            raise ConfigError(
                "Scores of rows need labels of both kinds or ratings, and the test has neither. "
                "Name the column with --label or data.rating, or give ranked lists with "
                "--predictions."
            )
        about: dict[str, Any] = {}
        if task and (scored := self._row_outputs(splits, task)):
            tests, outputs = scored
        else:
            task, cutoffs = "lists", self._cutoffs()
            tests = listed = [
                lists.ListTest(split, cutoffs, self.reading, seed) for split in splits
            ]
            outputs = {name: self._read(name, listed, list_rows) for name in self.given}
            filtered = filters_seen(
                pipeline.prepared.log, splits[-1], seed, self.options.filter_seen
            )
            usual = lists.BASELINES[: -1 if filtered else None]
            for name in usual if self.options.baselines is None else self.options.baselines:
                announce(f"Scoring {name}")
                entry = builtin(name, self.config.models)
                outputs[self._baseline_name(name)] = [
                    [test.baseline(entry, filtered) for test in listed]
                ]
            about = {
                "k": cutoffs,
                "filter_seen": filtered,
                "lists": sum(len(t.cases) for t in listed),
            }
        unit = "user" if schema.has_users else "request" if Role.REQUEST in schema.roles else "row"
        is_session = (
            schema.has_users
            and not schema.sessionized
            and candidates("session", [schema.roles["user"]])
        )
        tested = Tested(
            task=task,
            protocol=splits[-1].intent.description,
            unit="session" if is_session else unit,
            users=0,
            targets=sum(len(test.targets) for test in tests),
            folds=len(splits),
            **about,
        )
        return tests, tested, outputs

    def _row_task(self, split: Split) -> Task | None:
        """What scores of rows would predict: the label, unless the metric is one of ratings."""
        has_ratings = Role.RATING in split.train.dataset.schema.roles
        wants_ratings = has_ratings and self.options.metric in rows.METRICS["ratings"]
        if (split.target("test").has_negatives or split.train.has_negatives) and not wants_ratings:
            return "labels"
        return "ratings" if has_ratings else None

    def _row_outputs(
        self, splits: Sequence[Split], task: Task
    ) -> tuple[list[rows.RowTest], _Outputs] | None:
        """The tests and outputs of scored rows. None if the predictions are lists after all."""
        most = 2 * sum(split.target("test").size.events for split in splits)
        files = [one for one in self._all_given if not isinstance(one, str)]
        if not self.are_scores and not all(
            _may_score_rows(own[0], self.reading) and sum(t.rows for t in own) <= most
            for own in files
        ):
            return None
        tests = [rows.RowTest(split, task, self.reading) for split in splits]
        truth = tests[0].schema.roles[Role.LABEL if task == "labels" else Role.RATING]
        if any(isinstance(one, str) and key_of(one) == key_of(truth) for one in self._all_given):
            raise ConfigError(
                f"The column {truth} is read as the {task[:-1]}, so it cannot be its prediction "
                "too. "
                "Name the true one with --label or data.rating."
            )
        if not all(len(test.targets) for test in tests):
            raise InputError(f"No test row has a {task[:-1]}, so there is nothing to score.")
        try:
            outputs = {name: self._read(name, tests, _with_named_fold) for name in self.given}
        except InputError:
            if self.are_scores:
                raise
            return None
        if not self.are_scores:
            if not all(tests[0].fits(seeds[0][0]) for seeds in outputs.values()):
                return None
            self.notes.append(
                "The predictions are for the test's own rows, so they are scored against their "
                f"{task}."
            )
        if unrated := sum(test.unrated for test in tests):
            self.notes.append(f"Left out {counted(unrated, 'test row')} without a {task[:-1]}.")
        has = {"item-mean": tests[0].schema.has_items, "user-mean": tests[0].schema.has_users}
        usual = [name for name in rows.BASELINES if has.get(name, True)]
        for name in usual if self.options.baselines is None else self.options.baselines:
            if name not in usual:
                raise ConfigError(
                    f"There is no baseline {name!r} for {task}. {did_you_mean(name, usual)}"
                )
            outputs[self._baseline_name(name)] = [[test.baseline(name) for test in tests]]
        return tests, outputs

    def _read(self, name: str, tests: Sequence[Any], read: Any) -> list[list[Output]]:
        """A model's output for each seed and fold."""
        announce(f"Scoring {name}")
        columns = [one for one in self.given[name] if isinstance(one, str)]
        files = [
            [with_fold(t, read(t, self.reading)) for t in one]
            for one in self.given[name]
            if not isinstance(one, str)
        ]
        runs = runs_by_fold(name, files, [test.split.fold for test in tests]) if files else []
        outputs = [[test.of_column(column) for test in tests] for column in columns]
        return outputs + [
            [test.output(own) for test, own in zip(tests, run, strict=True)] for run in runs
        ]

    def _baseline_name(self, name: str) -> str:
        return f"{name} (baseline)" if name in self.given else name

    def _cutoffs(self) -> list[int]:
        """The config's cutoffs, with that of the headline's metric."""
        own = (self.options.metric or "").partition("@")[2]
        return [
            *dict.fromkeys(
                [
                    *self.options.k,
                    *([int(own)] if own.isdecimal() and 0 < int(own) <= 10_000 else []),
                ]
            )
        ]

    def _scores(self, tests: Sequence[Any], tested: Tested, outputs: _Outputs) -> dict[str, Any]:
        """The record's headline, models, comparisons and slices."""
        announce("Comparing the models")
        board = Scoreboard(tests, outputs)
        metrics = (
            lists.list_metrics(tested.k) if tested.task == "lists" else rows.METRICS[tested.task]
        )
        table = board.measure(metrics)
        shared = [metric for metric, own in table.items() if len(own) == len(outputs)]
        if not shared:
            raise InputError(
                "The test has labels of only one kind, so no metric is defined for all models."
            )
        if (metric := self.options.metric or shared[0]) not in shared or metric == "calibration":
            choices = [name for name in shared if name != "calibration"]
            raise ConfigError(
                f"evaluate.metric cannot be {metric!r} for these predictions. "
                f"{did_you_mean(metric, choices)}"
            )
        self.skipped += _undefined(metrics, table, [*outputs])
        order = from_best(metric, table[metric])
        pairs = {name: compare(own, board.users) for name, own in table.items()}
        slices = list(board.slices(metric, order[0], table[metric]))
        lead = lead_of(order[0], metric, table[metric], pairs[metric])
        plain = next((one for one in slices if (one.name, one.column) == (PLAIN, None)), None)
        survives = None
        if (
            lead
            and lead.clear
            and plain
            and plain.lead
            and plain.targets < tested.targets
            and not plain.too_few_to_tell
        ):
            ahead = merit(metric, plain.lead.difference) > 0
            survives = plain.lead.clear and ahead
        models = {}
        for name in order:
            own = [output for seed in outputs[name] for output in seed]
            has_bins = name in self.given and name in table.get("calibration", {})
            truth = [test.truth for test in tests] * len(outputs[name]) if has_bins else []
            models[name] = ScoredModel(
                baseline=name not in self.given,
                runs=len(outputs[name]),
                metrics={
                    m: score_of(m, found[name]) for m, found in table.items() if name in found
                },
                coverage={
                    key: fmean(output.coverage[key] for output in own) for key in own[0].coverage
                },
                calibration=rows.calibration_bins(
                    np.concatenate([o.values for o in own]), np.concatenate(truth)
                )
                if has_bins
                else [],
            )
        return {
            "headline": Headline(metric=metric, winner=order[0], lead=lead, survives=survives),
            "tested": tested.model_copy(update={"users": board.users}),
            "models": models,
            "comparisons": {
                a: {
                    b: {m: own[a, b] for m, own in pairs.items() if (a, b) in own}
                    for b in order
                    if b != a
                }
                for a in order
            },
            "slices": slices,
        }


def _may_score_rows(table: RawTable, options: DataOptions) -> bool:
    """Whether a table has scores and no ranks, as one with a row for each test row does."""
    roles = named_columns(table.columns, options)
    is_ranked = "rank" in roles and key_of(roles["rank"]).startswith("r")  # A position is a key.
    return (
        "score" in roles
        and not is_ranked
        and not are_lists(table.first_rows([roles["score"]])[:, 0].head(100))
    )


def _with_named_fold(table: RawTable, options: DataOptions) -> pl.DataFrame:
    """A table's cells, with its column of folds under the name `fold`."""
    fold = named_columns(table.columns, options).get("fold")
    return whole_table(table, options).rename({fold: "fold"} if fold else {})


def _undefined(
    metrics: Sequence[str], table: Mapping[str, Mapping[str, object]], models: Sequence[str]
) -> Iterator[Skipped]:
    """The metrics that some models lack, and why."""
    for metric in metrics:
        if metric not in table:
            whom = "No user has" if metric == "gauc" else "The test does not have"
            yield Skipped(
                what=metric_name(metric), reason=f"{whom} both a positive and a negative row."
            )
        elif lacking := [name for name in models if name not in table[metric]]:
            reason = "The scores are not all from 0 to 1, so they are no probabilities."
            yield Skipped(what=f"{metric_name(metric)} of {', '.join(lacking)}", reason=reason)


def _counted_alerts(audit: Audit, scores: set[str]) -> list[CheckResult]:
    """The split's alerts and waived copies, less those that a model's output earns by nature.

    A column of scores is audited as a feature, since it may know later labels as any can. But it
    was fitted to train's labels, so following those, or differing from the test, is no fault.
    """
    fitted = {
        f.name
        for f in audit.features
        if f.name in scores and (f.auc_train or 0) > (f.auc_test or 0) + 0.05
    }
    warnings = [
        alert for alert in audit.alerts if alert.status == "warning" and alert.column not in scores
    ]
    return [
        a for a in split_alerts(audit) if not (a.id == "label-in-feature" and a.column in fitted)
    ] + warnings
