"""`splitaudit.sampling`: whether ranking against a few negatives keeps the order of models."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any, Unpack

import polars as pl

from splitaudit.audit.gate import split_alerts
from splitaudit.audit.judging import judge_study
from splitaudit.audit.measuring.negatives import faults_without_log
from splitaudit.config.loading import ConfigLike
from splitaudit.data.log import Log
from splitaudit.data.schema import Source
from splitaudit.data.split import Split
from splitaudit.engines.loading import Engine
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.data import filters_seen, validation_cases
from splitaudit.evaluation.models.registry import Entry
from splitaudit.evaluation.side_files import chosen_models
from splitaudit.exporting.output import check_writable, replacing
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, Pipeline, open_source
from splitaudit.pipeline.privacy import with_private_names
from splitaudit.pipeline.result import FOLDER, JudgedResult, Place
from splitaudit.reading.files import (
    entries,
    folder_of,
    shown,
    unread_files,
    without_partition_values,
)
from splitaudit.reading.layouts.folders import subset_of
from splitaudit.reading.negatives import Negatives, read_negatives
from splitaudit.reading.options import NONE
from splitaudit.reading.sources import open_log
from splitaudit.render.outcome import kept_sentence
from splitaudit.results import CheckResult, InputFile, Reach, Skipped
from splitaudit.structs import struct
from splitaudit.studies.sampling.evaluation_data import (
    EvaluationData,
    from_ground_truth,
    from_split,
)
from splitaudit.studies.sampling.model_study import (
    STUDIED,
    FittedModels,
    ModelStudy,
    StudyOutcome,
    usual_models,
)
from splitaudit.studies.sampling.negatives import (
    NCF,
    Drawn,
    SuppliedLists,
    record_of,
    summary_of,
    write_negatives,
)
from splitaudit.studies.sampling.options import InFolder, SamplingOptions
from splitaudit.studies.sampling.rank_study import read_ranks, study_ranks
from splitaudit.studies.sampling.result import Answer, SamplingAudit, invalidating
from splitaudit.studies.sampling.text import opening

_EXPORT_FORMATS = (".csv", ".parquet", NCF)
_STUDY = "the models and the samplers"


@dataclass(frozen=True, repr=False)
class SamplingReport(JudgedResult[SamplingAudit]):
    """What `splitaudit.sampling` returns."""

    html_name, json_name = "sampling.html", "sampling.json"

    _drawn: Callable[[], Iterator[Drawn]] | None = field(default=None, compare=False)

    @property
    def answer(self) -> Answer | None:
        """How the protocol's order of models compares with that on all items, if it was studied."""
        return self.audit.answer

    def negatives(self) -> pl.DataFrame:
        """The lists that the config's sampler and n gave each user, in the order drawn."""
        return pl.concat(batch.negatives for batch in self._lists())

    def save(
        self, folder: Place = FOLDER, export: Place | None = None, *, latex: Place | None = None
    ) -> list[Path]:
        """Write sampling.html and sampling.json, and return their paths.

        Args:
            folder: Where to write.
            export: A .csv, .parquet or .negative file, to which the negatives are also written.
            latex: Refused, since this study has no tables for a paper.
        """
        texts = self.files(folder, latex)
        paths = [Path(export), *texts] if export else list(texts)
        check_writable(paths, self._inputs)
        with replacing(paths) as drafts:
            if export:
                write_negatives(self._lists(), drafts[0], export_format(export))
            for draft, text in zip(drafts[-2:], texts.values(), strict=True):
                draft.write_bytes(text.encode(errors="replace"))
        return paths

    def html(self) -> str:
        from splitaudit.studies.sampling.page import render_sampling

        return render_sampling(self.audit)

    def _lists(self) -> Iterator[Drawn]:
        if self._drawn is None:
            raise ConfigError("No negatives were drawn, so none can be exported. Give a log.")
        return self._drawn()

    def _headline(self) -> str:
        return " ".join(opening(self.audit))


@with_shared_arguments
def sampling(
    data: Any = None,
    config: ConfigLike = None,
    *,
    ground_truth: Any = None,
    random_sample: Any = None,
    negatives: Any = None,
    ranks: Any = None,
    items: int | None = None,
    models: Mapping[str, Any] | None = None,
    predictions: Mapping[str, Any] | None = None,
    **shared: Unpack[AuditArguments],
) -> SamplingReport:
    """Compare models on sampled negatives and on all items. Nothing is written.

    Args:
        data: The log, or the folder of a split or of a data set, as for `report`.
        config: As for `report`. Its sections `sampling` and `models` say what to try.
        ground_truth: A fully observed matrix, in the form of a log.
        random_sample: A log of randomly exposed items.
        negatives: Lists of sampled negatives to audit, in NCF's form or as a table.
        ranks: The true ranks that your models gave the targets, a column for each model. With
            them nothing is trained or drawn.
        items: The size of the catalogue, for `ranks` without a log.
        models: Your own models by name, as objects with `fit` and `score`.
        predictions: Your own models' ranked lists by name, as files or tables.
        overrides, memory, engine, spark_master, command: As for `report`.
        train, validation, test, validation_input, test_input: A supplied split, as for `report`.

    Example:
        >>> ranks = pl.DataFrame({"steady": [200] * 200, "sharp": [1, 9000] * 100})
        >>> result = splitaudit.sampling(ranks=ranks, items=10_000, overrides={"sampling.n": 20})
        >>> result.answer.winner, result.answer.sampled_winner
        ('sharp', 'steady')
    """
    call = Call(data, config, shared)
    given = _Inputs(data, ground_truth, random_sample, negatives)
    given = given.with_folder_files(call.config.section(SamplingOptions).in_folder)
    with engine_for(shared) as engine:
        run = _SamplingRun(call, given, engine)
        if ranks is not None:
            outcome = run.of_ranks(ranks, items, bool(models or predictions))
        elif items is not None:
            raise ConfigError("--items is the size of the catalogue for --ranks. Remove it.")
        elif given.data is None and not call.files and given.negatives is not None:
            outcome = run.of_lists()
        else:
            outcome = run.of_models(models or {}, predictions or {})
    others = [ground_truth, random_sample, negatives, ranks, *(predictions or {}).values()]
    return SamplingReport(run.record(outcome), run.drawn, _inputs=call.inputs(*others))


def export_format(path: Place) -> str:
    """The suffix of a file to export negatives to, which must be one that can be written."""
    if (suffix := Path(path).suffix.lower()) not in _EXPORT_FORMATS:
        raise ConfigError(
            f"The export {Path(path).name} must end in one of {', '.join(_EXPORT_FORMATS)}."
        )
    return suffix


@struct
class _Inputs:
    """The log and the files that are read beside it.

    `unread` names what is left in a folder from which single files were picked.
    """

    data: Any
    ground_truth: Any = None
    random_sample: Any = None
    negatives: Any = None
    unread: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.ground_truth is not None and self.random_sample is not None:
            raise ConfigError(
                "A tenth of the ground truth serves as the random sample. Remove --random-sample."
            )

    def with_folder_files(self, names: InFolder | None) -> "_Inputs":
        """With the files of a data set's folder in their roles, unless others were named."""
        if not (folder := folder_of(self.data)):
            return self
        found = _files_named(folder, names) if names else _ncf_files(folder)
        unnamed = {role: p for role, p in found.items() if getattr(self, role) is None}
        placed = replace(self, **unnamed | {"data": found.get("data", self.data)})
        if "data" not in found:
            return placed
        read = [Path(file) for file in vars(placed).values() if isinstance(file, str | Path)]
        return replace(placed, unread=[*map(without_partition_values, unread_files(folder, read))])


def _files_named(folder: Path, names: InFolder) -> dict[str, Any]:
    """The files of a data set's folder by role, as `sampling.in_folder` names them."""
    files = {role: folder / name for role, name in names.model_dump(exclude_none=True).items()}
    if missing := [path.name for path in files.values() if not path.exists()]:
        raise InputError(
            f"The folder {shown(folder)} has no {missing[0]}, which sampling.in_folder names. "
            "Give the data set's folder, or the log itself."
        )
    return {"data": files.pop("log"), **files}


def _ncf_files(folder: Path) -> dict[str, Any]:
    """The negatives that NCF keeps beside its split, if the folder has them.

    Without a train file, they are all there is to audit.
    """
    paths = entries(folder)
    lists = [path for path in paths if ".test.negative" in path.name]
    if len(lists) != 1:
        return {}
    return {"negatives": lists[0]} | ({} if "train" in map(subset_of, paths) else {"data": None})


class _SamplingRun:
    """Runs one of the three kinds of study, noting on the way what its record must say."""

    def __init__(self, call: Call, given: _Inputs, engine: Engine) -> None:
        self.call, self.given, self.engine = call, given, engine
        self.config, self.options = call.config, call.config.section(SamplingOptions)
        # No step runs without a log, and a filter's list may hold users' ids.
        self.resolved = call.config.model_copy(update={"preprocess": ()}).model_dump(mode="json")
        self.inputs: list[InputFile] = []
        self.notes: list[str] = []
        self.skipped: list[Skipped] = []
        self.split_alerts: list[CheckResult] = []
        self.split_checks: list[CheckResult] = []
        self.source: Source | None = None
        self.drawn: Callable[[], Iterator[Drawn]] | None = None

    def of_ranks(self, ranks: Any, items: int | None, has_models: bool) -> StudyOutcome:
        """Study the user's own true ranks, by the closed form."""
        others = self.given.ground_truth, self.given.random_sample, self.given.negatives
        if has_models or any(other is not None for other in others):
            raise ConfigError(
                "--ranks trains and draws nothing. Give it with only --items or a log."
            )
        if self.given.data is not None or self.call.files:
            pipeline = self._prepared()
            self._audit(pipeline)
            items = pipeline.prepared.log.size.items if items is None else items
        if items is None:
            raise ConfigError("Say among how many items the ranks are: --items N, or give the log.")
        if not 2 <= items < 2**31:
            raise ConfigError(f"--items is {items}. Give the size of the catalogue, from 2.")
        file = read_ranks(ranks, items, self.config.data)
        self.inputs.append(file.record)
        return study_ranks(file, items, self.options, self.config.seed)

    def of_lists(self) -> StudyOutcome:
        """Audit supplied lists of negatives alone, without a log to train on."""
        lists = self._read_negatives()
        reason = "They need a training log. Give the split's train file too."
        skipped = [Skipped(what=_STUDY, reason=reason)]
        return StudyOutcome(
            [faults_without_log(lists)], negatives=summary_of(lists, {}), skipped=skipped
        )

    def of_models(self, objects: Mapping[str, Any], predictions: Mapping[str, Any]) -> StudyOutcome:
        """Train the models, and compare their order under each sampler with that on all items."""
        options, seed = self.options, self.config.seed
        chosen = self._chosen_models(objects, predictions)
        if self.given.ground_truth is not None and not options.positive:
            raise ConfigError(
                "Say which cells of the ground truth are positive, as in "
                "`sampling: {positive: {column: rating, min: 4}}`, or use --config kuairec."
            )
        pipeline = self._prepared(needs_split=self.given.ground_truth is None)
        if self.given.ground_truth is None:
            split = self._audit(pipeline)
            assert split
            is_empty = not (split.train.size.events and split.target("test").size.events)
            if is_empty and invalidating(self.split_alerts):
                reason = "The split leaves nothing to train on or to rank."
                return StudyOutcome([], skipped=[Skipped(what=_STUDY, reason=reason)])
        elif split := next(iter(deque(pipeline.splits(), maxlen=1)), None):  # The last fold.
            reason = "The ground truth is evaluated, not its targets."
            self.skipped.append(Skipped(what="the audit of the split", reason=reason))
        data = self._evaluation_data(pipeline, split)
        has_lists = self.given.negatives is not None
        lists = SuppliedLists(self._read_negatives(), data) if has_lists else None
        plan = ModelStudy(data, options, seed, lists)
        self.drawn = plan.drawn
        probes = [e.name for e in chosen if e.name not in objects and e.name not in predictions]
        self.resolved["sampling"] |= {"models": probes, "filter_seen": data.seen is not None}
        fitted = FittedModels(chosen, data, seed, validation_cases(split, seed) if split else None)
        return plan.outcome(fitted, {*objects, *predictions})

    def record(self, outcome: StudyOutcome) -> SamplingAudit:
        """Judge the outcome, and gather it with all that was noted."""
        if outcome.answer and invalidating(self.split_alerts):
            outcome = replace(outcome, answer=outcome.answer.model_copy(update={"enough": []}))
        today = self.call.started.date()
        checks = judge_study("sampling", outcome.subjects, self.options.checks, today)
        parts = {name: part for name, part in vars(outcome).items() if name != "subjects"}
        parts |= {"notes": self.notes + outcome.notes, "skipped": outcome.skipped + self.skipped}
        return SamplingAudit(
            **parts,
            checks=checks,
            reach=self._reach(checks),
            split_alerts=self.split_alerts,
            config=self.resolved,
            inputs=self.inputs,
            run=self.call.auditor.run(),
        )

    def _reach(self, checks: list[CheckResult]) -> Reach:
        """What the verdict leaves out, but for files that were read in another role."""
        if not self.source:
            return Reach.of(checks, self.given.unread)
        read = {PurePath(file.path).name for file in self.inputs if not file.subset}
        unread = [name for name in self.source.unread_files if name not in read]
        unread += self.given.unread
        return Reach.of([*checks, *self.split_checks], unread, self.source.unread_columns)

    def _audit(self, pipeline: Pipeline) -> Split | None:
        """Audits every fold, and returns the last."""
        if not pipeline.config.split:
            return None
        examined = self.call.auditor.examine(pipeline)
        self.split_checks, self.split_alerts = examined.audit.checks, split_alerts(examined.audit)
        return examined.split

    def _chosen_models(self, objects: Mapping[str, Any], lists: Mapping[str, Any]) -> list[Entry]:
        """The probe models and the user's own, of which there must be two."""
        names = self.options.models
        if names is None:
            names = usual_models()
            if absent := [name for name in STUDIED if name not in names]:
                reason = (
                    'Not installed. In splitaudit\'s folder, run `pip install ".[models,lightfm]"`.'
                )
                self.skipped.append(Skipped(what=", ".join(absent), reason=reason))
        found, files = chosen_models(names, objects, lists, self.config.models, self.config.data)
        self.inputs += [file.record for file in files.values()]
        if len(found) < 2:
            raise ConfigError("An order needs two models or more. Add one to sampling.models.")
        return found

    def _prepared(self, needs_split: bool = False) -> Pipeline:
        """Read and preprocess the log."""
        source = open_source(
            self.given.data, [self.config], self.call.files, columns=self._columns, features=False
        )
        if needs_split and not self.config.split and not any(p.subset for p in source.parts):
            raise ConfigError(
                "The log has no test targets to rank. Give a config with a split, such as "
                "--config loo, a finished split, or --ground-truth."
            )
        pipeline = Loaded(source, self.engine).pipeline(self.config)
        self.resolved, self.notes = pipeline.resolved, [*pipeline.source.notes]
        self.notes.append(kept_sentence(pipeline.prepared.ledger))
        self.source = pipeline.source
        self.inputs[:0] = pipeline.files
        return pipeline

    def _evaluation_data(self, pipeline: Pipeline, split: Split | None) -> EvaluationData:
        """What the models train on and are scored against: the ground truth, or else the split."""
        options, whole = self.options, pipeline.prepared.log
        if split and split.fold:
            self.notes.append(f"Only the last fold, number {split.fold}, is evaluated.")
        if options.positive and self.given.ground_truth is not None:
            if split:
                self.notes.append("The ground truth takes the place of the split's test targets.")
            matrix = self._load_untimed(self.given.ground_truth, self._columns)
            train, filtered = split.train if split else whole, options.filter_seen is not False
            return from_ground_truth(matrix, train, options.positive, filtered, self.config.seed)
        assert split
        filtered = filters_seen(whole, split, self.config.seed, options.filter_seen)
        data = from_split(split, whole, options.positive, filtered)
        if self.given.random_sample is None:
            return data
        return data.with_random_sample(self._load_untimed(self.given.random_sample, []))

    def _load_untimed(self, data: Any, columns: list[str]) -> Log:
        """Load a file in the log's form without its times, so that no row is lost for one."""
        untimed = self.config.data.model_copy(update={"time": NONE, "order_by": ()})
        log = self.engine.load(with_private_names(open_log(data, untimed, columns=columns)))
        self.inputs += log.dataset.files
        return log

    def _read_negatives(self) -> Negatives:
        file = read_negatives(self.given.negatives, self.config.data)
        self.inputs.append(record_of(file))
        return file

    @property
    def _columns(self) -> list[str]:
        """The columns that say which rows are positive."""
        positive = self.options.positive
        return positive.columns if positive else []
