"""`splitaudit.sampling`: does ranking against a few negatives keep the order of models?."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from splitaudit.api.auditing import Auditor
from splitaudit.api.engines import choose_engine
from splitaudit.api.inputs import config_for, supplied_files
from splitaudit.api.pipeline import Loaded, Study, open_source
from splitaudit.api.sampling_inputs import Materials, load_cells
from splitaudit.api.sampling_result import SamplingReport
from splitaudit.api.saving import input_paths
from splitaudit.config.layers import Overrides
from splitaudit.config.loading import ConfigLike
from splitaudit.config.schema import Config
from splitaudit.errors import ConfigError
from splitaudit.evaluation.cases import filters_seen, validation_cases
from splitaudit.evaluation.models.predictions import read_predictions
from splitaudit.evaluation.models.registry import Entry, entries
from splitaudit.evaluation.sampling.checks import judged
from splitaudit.evaluation.sampling.contenders import STUDIED, Contenders, usual_models
from splitaudit.evaluation.sampling.model_study import ModelStudy, Outcome
from splitaudit.evaluation.sampling.negative_files import Drawn, read_negatives
from splitaudit.evaluation.sampling.rank_files import read_ranks
from splitaudit.evaluation.sampling.rank_study import study_ranks
from splitaudit.evaluation.sampling.results import SamplingAudit, Skipped, invalidating
from splitaudit.evaluation.sampling.supplied import SuppliedLists
from splitaudit.evaluation.sampling.testbed import Testbed, from_ground_truth, from_split
from splitaudit.evaluation.split_alerts import split_alerts
from splitaudit.log.loading import Engine
from splitaudit.log.log import Log
from splitaudit.log.source import Source
from splitaudit.log.split import Split
from splitaudit.render.outcome import kept_sentence
from splitaudit.results import CheckResult, InputFile, Reach, Subset

_STUDY = "the models and the samplers"


def sampling(
    data: Any = None,
    config: ConfigLike = None,
    *,
    overrides: Overrides = (),
    ground_truth: Any = None,
    random_sample: Any = None,
    negatives: Any = None,
    ranks: Any = None,
    items: int | None = None,
    models: Mapping[str, Any] | None = None,
    predictions: Mapping[str, Any] | None = None,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    validation_input: Any = None,
    test_input: Any = None,
    memory: str | None = None,
    engine: str = "local",
    spark_master: str | None = None,
    command: str | None = None,
) -> SamplingReport:
    """Compare models on sampled negatives and on all items. Nothing is written.

    `data`, `config` and the subsets are as for `report`. `ground_truth` is a fully observed matrix,
    `random_sample` a log of randomly exposed items, and `negatives` lists to audit. `models` and
    `predictions` add your own, by name. With `ranks`, the true ranks among `items` that your models
    gave the targets, nothing is trained or drawn.
    """
    started = datetime.now(UTC)
    auditor = Auditor(started, command)
    files = supplied_files(train, validation, test, validation_input, test_input)
    settings = config_for(data, config, overrides, files)
    given = Materials(data, ground_truth, random_sample, negatives)
    given = given.placed(settings.sampling.in_folder)
    with choose_engine(memory, engine, spark_master) as chosen:
        # No step runs without a log, and a filter's list may hold users' ids.
        recorded = settings.model_copy(update={"preprocess": ()}).model_dump(mode="json")
        run = _Run(settings, given, files, chosen, auditor, recorded)
        if ranks is not None:
            outcome = run.of_ranks(ranks, items, bool(models or predictions))
        elif items is not None:
            raise ConfigError("--items is the size of the catalogue for --ranks. Remove it.")
        elif given.data is None and not files and given.negatives is not None:
            outcome = run.of_lists()
        else:
            outcome = run.of_models(models or {}, predictions or {})
    if outcome.answer and invalidating(run.split_alerts):
        outcome = replace(outcome, answer=outcome.answer.model_copy(update={"enough": []}))
    parts = {name: part for name, part in vars(outcome).items() if name != "findings"}
    checks = judged(outcome.findings, settings.sampling.checks, started.date())
    audit = SamplingAudit(
        **parts | {"notes": run.notes + outcome.notes, "skipped": outcome.skipped + run.skipped},
        checks=checks,
        reach=run.reach(checks),
        split_alerts=run.split_alerts,
        config=run.resolved,
        inputs=run.inputs,
        run=auditor.run(),
    )
    others = [ground_truth, random_sample, negatives, ranks, *(predictions or {}).values()]
    inputs = input_paths(data, config, *files.values(), *others)
    return SamplingReport(audit, run.drawn, _inputs=inputs)


@dataclass
class _Run:
    """Opens what a study needs, and keeps the record of it."""

    config: Config
    given: Materials
    files: Mapping[Subset, Any]
    engine: Engine
    auditor: Auditor
    resolved: dict[str, Any]
    inputs: list[InputFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    split_alerts: list[CheckResult] = field(default_factory=list)
    split_checks: list[CheckResult] = field(default_factory=list)
    source: Source | None = None
    drawn: Callable[[], Iterator[Drawn]] | None = None

    def of_ranks(self, ranks: Any, items: int | None, has_models: bool) -> Outcome:
        others = self.given.ground_truth, self.given.random_sample, self.given.negatives
        if has_models or any(other is not None for other in others):
            raise ConfigError(
                "--ranks trains and draws nothing. Give it with only --items or a log."
            )
        if self.given.data is not None or self.files:
            study = self._study()
            self._audit(study)
            items = study.prepared.log.size.items if items is None else items
        if items is None:
            raise ConfigError("Say among how many items the ranks are: --items N, or give the log.")
        if not 2 <= items < 2**31:
            raise ConfigError(f"--items is {items}. Give the size of the catalogue, from 2.")
        file = read_ranks(ranks, items, self.config.data)
        self.inputs.append(file.record)
        return study_ranks(file, items, self.config.sampling, self.config.seed)

    def of_lists(self) -> Outcome:
        lists = self._lists(None)
        reason = "They need a training log. Give the split's train file too."
        skipped = [Skipped(what=_STUDY, reason=reason)]
        return Outcome(lists.findings(), negatives=lists.summary(), skipped=skipped)

    def of_models(self, objects: Mapping[str, Any], predictions: Mapping[str, Any]) -> Outcome:
        options, seed = self.config.sampling, self.config.seed
        chosen = self._entries(objects, predictions)
        if self.given.ground_truth is not None and not options.positive:
            raise ConfigError(
                "Say which cells of the ground truth are positive, as in "
                "`sampling: {positive: {column: rating, min: 4}}`, or use --config kuairec."
            )
        study = self._study(needs_split=self.given.ground_truth is None)
        split = self._audit(study) if self.given.ground_truth is None else _last_split(study)
        if split and self.given.ground_truth is None:
            is_empty = not (split.train.size.events and split.target("test").size.events)
            if is_empty and invalidating(self.split_alerts):
                reason = "The split leaves nothing to train on or to rank."
                return Outcome({}, skipped=[Skipped(what=_STUDY, reason=reason)])
        elif split:
            reason = "The ground truth is evaluated, not its targets."
            self.skipped.append(Skipped(what="the audit of the split", reason=reason))
        bed = self._testbed(study, split)
        lists = None if self.given.negatives is None else self._lists(bed)
        plan = ModelStudy(bed, options, seed, lists)
        self.drawn = plan.drawn
        probes = [e.name for e in chosen if e.name not in objects and e.name not in predictions]
        self.resolved["sampling"] |= {"models": probes, "filter_seen": bed.seen is not None}
        contenders = Contenders(chosen, bed, seed, validation_cases(split, seed) if split else None)
        return plan.outcome(contenders, [entry.name for entry in chosen], {*objects, *predictions})

    def reach(self, checks: list[CheckResult]) -> Reach:
        """A file beside the log may have been read in another role, as NCF's lists are."""
        if not self.source:
            return Reach.of(checks, self.given.unread)
        read = {PurePath(file.path).name for file in self.inputs if not file.subset}
        unread = [name for name in self.source.unread_files if name not in read]
        unread += self.given.unread
        return Reach.of([*checks, *self.split_checks], unread, self.source.unread_columns)

    def _audit(self, study: Study) -> Split | None:
        """Audits every fold, and returns the last."""
        if not study.config.split:
            return None
        examined = self.auditor.examine(study)
        self.split_checks, self.split_alerts = examined.audit.checks, split_alerts(examined.audit)
        return examined.split

    def _entries(self, objects: Mapping[str, Any], lists: Mapping[str, Any]) -> list[Entry]:
        names = self.config.sampling.models
        if names is None:
            names = usual_models()
            if absent := [name for name in STUDIED if name not in names]:
                reason = (
                    'Not installed. In splitaudit\'s folder, run `pip install ".[models,lightfm]"`.'
                )
                self.skipped.append(Skipped(what=", ".join(absent), reason=reason))
        files = {name: read_predictions(file, self.config.data) for name, file in lists.items()}
        self.inputs += [file.record for file in files.values()]
        listed = [file.entry(name) for name, file in files.items()]
        found = entries(names, self.config.models, objects, listed)
        if len(found) < 2:
            raise ConfigError("An order needs two models or more. Add one to sampling.models.")
        return found

    def _study(self, needs_split: bool = False) -> Study:
        source = open_source(self.given.data, [self.config], self.files, columns=self._columns)
        if needs_split and not self.config.split and not any(p.subset for p in source.parts):
            raise ConfigError(
                "The log has no test targets to rank. Give a config with a split, such as "
                "--config loo, a finished split, or --ground-truth."
            )
        study = Loaded(source, self.engine).study(self.config)
        self.resolved, self.notes = study.resolved, [*source.notes]
        self.notes.append(kept_sentence(study.prepared.ledger))
        self.source = source
        self.inputs[:0] = study.everything.dataset.files
        return study

    def _testbed(self, study: Study, split: Split | None) -> Testbed:
        options, whole = self.config.sampling, study.prepared.log
        if split and split.fold:
            self.notes.append(f"Only the last fold, number {split.fold}, is evaluated.")
        if options.positive and self.given.ground_truth is not None:
            if split:
                self.notes.append("The ground truth takes the place of the split's test targets.")
            matrix = self._cells(self.given.ground_truth, self._columns)
            train, filtered = split.train if split else whole, options.filter_seen is not False
            return from_ground_truth(matrix, train, options.positive, filtered, self.config.seed)
        assert split
        filtered = filters_seen(whole, split, self.config.seed, options.filter_seen)
        bed = from_split(split, whole, options.positive, filtered)
        if self.given.random_sample is None:
            return bed
        return bed.with_random_sample(self._cells(self.given.random_sample, []))

    def _cells(self, data: Any, columns: list[str]) -> Log:
        log = load_cells(data, self.config.data, self.engine, columns)
        self.inputs += log.dataset.files
        return log

    def _lists(self, bed: Testbed | None) -> SuppliedLists:
        file = read_negatives(self.given.negatives, self.config.data)
        self.inputs.append(file.record)
        return SuppliedLists(file, bed)

    @property
    def _columns(self) -> list[str]:
        positive = self.config.sampling.positive
        return positive.columns if positive else []


def _last_split(study: Study) -> Split | None:
    return next(iter(deque(study.splits(), maxlen=1)), None)
