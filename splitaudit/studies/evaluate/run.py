"""`splitaudit.evaluate`: audits a split, then scores and compares users' predictions on it."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePath
from statistics import fmean
from typing import Any, Unpack

import numpy as np
import polars as pl

from splitaudit.audit.gate import split_alerts
from splitaudit.audit.judging import judge_study
from splitaudit.config.loading import ConfigLike
from splitaudit.data.schema import Role
from splitaudit.errors import ConfigError, InputError, did_you_mean
from splitaudit.evaluation.estimates import Difference
from splitaudit.evaluation.scoring import AT_K
from splitaudit.evaluation.side_files import names_file
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, Pipeline, open_source
from splitaudit.pipeline.result import JudgedResult
from splitaudit.progress import announce
from splitaudit.reading.roles import candidates
from splitaudit.render.protocol import methods
from splitaudit.results import Audit, CheckResult, Reach, Skipped
from splitaudit.studies.evaluate.comparing import Scoreboard
from splitaudit.studies.evaluate.options import EvaluateOptions
from splitaudit.studies.evaluate.outputs import GivenModels, Outputs
from splitaudit.studies.evaluate.predicted import Predicted
from splitaudit.studies.evaluate.result import (
    Evaluation,
    EvaluationSetup,
    Score,
    ScoredModel,
    metric_name,
)
from splitaudit.studies.evaluate.rows import METRICS, calibration_bins
from splitaudit.studies.evaluate.text import opening


@dataclass(frozen=True, repr=False)
class EvaluationReport(JudgedResult[Evaluation]):
    """What `splitaudit.evaluate` returns."""

    html_name, json_name = "evaluate.html", "evaluate.json"

    _split_audit: Audit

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

        return render_evaluation(self.audit, self._split_audit)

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
    given = [own for own in (_seeds(predictions), _seeds(scores)) if own]
    if len(given) != 1:
        raise ConfigError(
            "Give your models by name: either ranked lists with --predictions NAME=FILE, or scores "
            "of the test's rows with --scores COLUMN."
        )
    [seeds] = given
    own = GivenModels(seeds, call.config, are_scores=bool(_seeds(scores)))
    with engine_for(shared) as engine:
        source = open_source(data, [call.config], call.files, columns=own.log_columns)
        own.refuse_absent_columns(source)
        record, audit = _evaluation(call, Loaded(source, engine).pipeline(call.config), own)
    files = [one for runs in seeds.values() for one in runs if names_file(one)]
    return EvaluationReport(record, audit, _inputs=call.inputs(*files))


def _seeds(given: Any) -> dict[str, list[Any]]:
    """Each model's seeds. One without a name is called after its file or its column."""

    def listed(own: Any) -> list[Any]:
        return [*own] if isinstance(own, list | tuple) else [] if own is None else [own]

    if isinstance(given, Mapping):
        return {str(name): listed(own) for name, own in given.items()}
    names = [_name_of(one) for one in listed(given)]
    if len(set(names)) < len(names):
        raise ConfigError("Two models have the same name. Give them in a dict, by name.")
    return {name: [one] for name, one in zip(names, listed(given), strict=True)}


def _name_of(given: object) -> str:
    """What to call a model that was given without a name."""
    if isinstance(given, str | os.PathLike):
        return PurePath(given).stem if names_file(given) else str(given)
    return "model"


def _evaluation(call: Call, pipeline: Pipeline, given: GivenModels) -> tuple[Evaluation, Audit]:
    """Audits the split, and scores the models on it unless it is empty."""
    if not pipeline.config.split:
        raise ConfigError(
            "The log has no test to score. Give the config that made your split, such as "
            "--config gts, or the split's folder."
        )
    source, options = pipeline.source, call.config.section(EvaluateOptions)
    splits = list(pipeline.splits())
    is_empty = any(
        not log.size.events or log.positives == 0
        for s in splits
        for log in (s.train, s.target("test"))
    )
    with ThreadPoolExecutor(1) as beside:  # Neither job keeps all cores busy alone.
        examined = beside.submit(call.auditor.examine, pipeline, iter(splits))
        outputs = None if is_empty else given.outputs(pipeline, splits)
        scores = _scores(outputs, options) if outputs else {}
        announce("Checking the split")
    audit = examined.result().audit
    alerts = _counted_alerts(audit, {source.schema.verbatim[c] for c in given.score_columns})
    told = [check for check in audit.checks if check.status != "error" or check in alerts]
    record = Evaluation(
        checks=[],
        split_alerts=alerts,
        reach=audit.reach,
        methods=methods(audit.model_copy(update={"checks": told})),
        strategy=audit.split.strategy if audit.split else None,
        cautions=audit.untold_cautions,
        config=pipeline.resolved,
        notes=audit.notes,
        inputs=audit.inputs,
        run=audit.run,
    )
    if not outputs:
        if not split_alerts(audit):
            raise InputError(
                "The split leaves nothing to train on or to score. Audit it with report."
            )
        return record, audit
    record = record.model_copy(update=scores)
    faults = {
        name: [sum((fold.faults for fold in seed), Counter[str]()) for seed in seeds]
        for name, seeds in outputs.own.items()
    }
    leaks = {
        name: {id: text for seed in seeds for fold in seed for id, text in fold.leaks.items()}
        for name, seeds in outputs.own.items()
    }
    predicted = Predicted.of(record, faults, leaks, splits[-1].intent.holds_out_items)
    checks = judge_study("evaluate", [predicted], options.checks, call.started.date())
    read = [fold for seeds in outputs.own.values() for seed in seeds for fold in seed]
    files, notes = [one.file for one in read if one.file], [n for one in read for n in one.notes]
    names = {PurePath(file.path).name for file in files}
    unread = [name for name in source.unread_files if PurePath(name).name not in names]
    judged = {
        "checks": checks,
        "reach": Reach.of([*checks, *audit.checks], unread, source.unread_columns),
        "notes": [*dict.fromkeys([*audit.notes, *outputs.notes, *notes, *outputs.copy_cautions])],
        "cautions": [*record.cautions, *outputs.copy_cautions],
        "inputs": [*audit.inputs, *dict.fromkeys(files)],
        "run": call.auditor.run(),
    }
    return record.model_copy(update=judged), audit


def _scores(outputs: Outputs, options: EvaluateOptions) -> dict[str, Any]:
    """The fields of the record that follow from the outputs."""
    announce("Comparing the models")
    cutoffs = options.cutoffs if outputs.task == "lists" else []
    metrics = METRICS.get(outputs.task) or [f"{name}@{k}" for k in cutoffs for name in AT_K]
    models = outputs.by_model
    board = Scoreboard(outputs.tests, models, metrics, outputs.own)
    shared = [m for m in metrics if len(board.models_with(m)) == len(models) and m != "calibration"]
    if not shared:
        raise InputError("The test has labels of only one kind, so no metric suits all the scores.")
    if (metric := options.metric or shared[0]) not in shared:
        raise ConfigError(
            f"evaluate.metric cannot be {metric!r} here. {did_you_mean(metric, shared)}"
        )
    order, slices = board.models_with(metric), board.slices(metric)
    return {
        "headline": board.headline(metric, slices),
        "tested": _tested(outputs, board.users, cutoffs),
        "models": {name: _scored_model(name, outputs, board.scores(name)) for name in order},
        "comparisons": {a: {b: board.comparison(a, b) for b in order if b != a} for a in order},
        "slices": slices,
        "skipped": [*_undefined({m: board.models_with(m) for m in metrics}, order)],
    }


def _tested(outputs: Outputs, users: int, cutoffs: list[int]) -> EvaluationSetup:
    tests, last = outputs.tests, outputs.tests[-1].split
    schema = last.train.dataset.schema
    unit: Any = "request" if Role.REQUEST in schema.roles else "row"
    if schema.has_users:
        unit = "session" if candidates("session", [schema.roles[Role.USER]]) else "user"
    return EvaluationSetup(
        task=outputs.task,
        protocol=last.intent.description,
        unit=unit,
        users=users,
        targets=sum(len(test.targets) for test in tests),
        lists=sum(test.targets["case"][-1] + 1 for test in tests) if cutoffs else None,
        folds=len(tests),
        k=cutoffs,
        filter_seen=outputs.filter_seen,
    )


def _scored_model(name: str, outputs: Outputs, scores: dict[str, Score]) -> ScoredModel:
    seeds, bins = outputs.by_model[name], []
    folds = [fold for seed in seeds for fold in seed]
    if name in outputs.own and "calibration" in scores:
        truth = [test.targets["truth"].to_numpy() for test in outputs.tests] * len(seeds)
        bins = calibration_bins(np.concatenate([f.values for f in folds]), np.concatenate(truth))
    return ScoredModel(
        baseline=name not in outputs.own,
        runs=len(seeds),
        metrics=scores,
        coverage={key: fmean(fold.coverage[key] for fold in folds) for key in folds[0].coverage},
        calibration=bins,
    )


def _undefined(having: Mapping[str, Sequence[str]], models: Sequence[str]) -> Iterator[Skipped]:
    """The metrics that some models lack, and why, given the models `having` each."""
    for metric, own in having.items():
        if lacking := [name for name in models if name not in own]:
            reason = "The scores are not all from 0 to 1, so they are no probabilities."
            if metric in ("auc", "gauc"):
                reason = f"No {'user' if metric == 'gauc' else 'fold'} has rows of both labels."
            whose = f" of {', '.join(lacking)}" if own else ""
            yield Skipped(what=metric_name(metric) + whose, reason=reason)


def _counted_alerts(audit: Audit, scores: set[str]) -> list[CheckResult]:
    """The split's alerts and waived copies, less those that a model's output earns by nature.

    A column of scores is audited as a feature, since it may know later labels as any can. But it
    was fitted to train's labels, so following those, or differing from the test, is no fault.
    `label-in-scores` asks whether it follows the test's.
    """
    warnings = [
        alert for alert in audit.alerts if alert.status == "warning" and alert.column not in scores
    ]
    return [
        a for a in split_alerts(audit) if not (a.id == "label-in-feature" and a.column in scores)
    ] + warnings
