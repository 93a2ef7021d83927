"""Measures a log and its split, judges the findings and gathers them in an `Audit`."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from splitaudit.about import __version__
from splitaudit.audit.findings import Finding, NotApplicable, Skip
from splitaudit.audit.judging import Judge, Setting, attempt
from splitaudit.audit.measuring.features import measure_features
from splitaudit.audit.measuring.holdout import Holdout, holdouts
from splitaudit.audit.measuring.leaks.features import FeatureTable
from splitaudit.audit.measuring.negatives import NegativeLists, faults_beside
from splitaudit.audit.measuring.newest import NewestData
from splitaudit.audit.measuring.profile import Profile, Provenance
from splitaudit.audit.measuring.segments import TrafficMix
from splitaudit.audit.measuring.stats import sample_users, stats
from splitaudit.audit.measuring.traffic import Calendar
from splitaudit.audit.registry import Check, all_checks
from splitaudit.audit.remedies import Situation
from splitaudit.config.schema import OTHER_COMMANDS
from splitaudit.data.log import Log
from splitaudit.data.sharing import map_together, once
from splitaudit.data.split import HoldoutName, Split
from splitaudit.engines.local import refuse_too_many_targets
from splitaudit.errors import InputError
from splitaudit.pipeline.prepare import Pipeline
from splitaudit.pipeline.traffic import newest_data, production_file, traffic_mix
from splitaudit.preprocessing.core import Core
from splitaudit.progress import announce
from splitaudit.reading.negatives import read_negatives
from splitaudit.reading.production import ProductionSample
from splitaudit.results import (
    Audit,
    CheckResult,
    Example,
    Fold,
    Instant,
    Reach,
    Run,
    SampledUser,
    Scope,
    SplitInfo,
    Stats,
    Subset,
    verdict_of,
)
from splitaudit.structs import struct

NO_SPLIT = "No split was given."

Judged = tuple[CheckResult, Finding | Skip]
Subjects = Mapping[type, Any]
"""What the checks of one scope examine, by its type; or the `Skip` that says why it is missing."""

Named = TypeVar("Named", Example, SampledUser)


@struct
class Examined:
    """An audit, with the events, holdouts and findings behind it. Of folds it keeps the last."""

    audit: Audit
    logs: Mapping[Subset, Log]
    split: Split | None
    holdouts: Mapping[HoldoutName, Holdout]
    findings: Mapping[tuple[Scope, str], Finding]


class Auditor:
    """Audits pipelines of one loaded source, and measures each log that they share only once."""

    def __init__(self, started: datetime | None = None, command: str | None = None) -> None:
        self._started, self._command = started or datetime.now(UTC), command
        self._logs: dict[Log, tuple[Profile, Stats]] = {}
        self._found: dict[tuple[object, str, bool], Finding | Skip] = {}
        self._calendars: dict[Log, Calendar] = {}

    def examine(
        self,
        pipeline: Pipeline,
        splits: Iterator[Split] | None = None,
        production: ProductionSample | None = None,
    ) -> Examined:
        """Measures and checks the log and each fold of its split.

        `splits` are made from the pipeline, unless the caller has made them already.
        """
        config = pipeline.config
        announce("Measuring the log")
        log = pipeline.full_log or pipeline.prepared
        raw, raw_stats = self._measure_log(log.raw, pipeline)
        prepared, prepared_stats = self._measure_log(log.log, pipeline)
        newest = newest_data(pipeline, raw, prepared, self._started)
        judged = self._judge(
            pipeline, {"raw": {Profile: raw, NewestData: newest}, "prepared": {Profile: prepared}}
        )
        checks = [result for result, _ in judged]
        of_raw = {r.id: f for r, f in judged if r.on == "raw" and isinstance(f, Finding)}
        divided = prepared
        if dating := pipeline.everything.dataset.dating:
            checks = [*map(_without_ids, checks)] if dating.renumbered else checks
            provenance = Provenance(raw=raw, ledger=log.ledger, dated_from=log.log)
            divided = Profile(pipeline.prepared.log, provenance)
            divided.traffic = prepared.traffic  # Stand-in times must not pass for a spike.

        # Only the last fold's subsets are kept, so that memory does not grow with the folds.
        ledger, folds, last = list(pipeline.prepared.ledger), list[Fold](), None
        for split in pipeline.splits() if splits is None else splits:
            last = self._examine_split(pipeline, divided, split, production, checks)
            checks += last.results
            ledger.append(split.ledger)
            folds += [last.as_fold(split.fold)] if split.fold else []

        if not last:
            checks += [
                CheckResult(id=check.id, on="test", status="skipped", message=NO_SPLIT)
                for check in all_checks().values()
                if check.subject in (Holdout, TrafficMix)
            ]
        checks += self._judge_once(pipeline, prepared, last)
        features = last.holdouts["test"].features if last else measure_features(prepared.log)
        absent = pipeline.source.schema.absent_ids
        alias = _Aliases(config.report.show_ids, absent)
        audit = Audit(
            checks=[c.model_copy(update={"examples": [*map(alias, c.examples)]}) for c in checks],
            reach=Reach.of(checks, pipeline.source.unread_files, pipeline.source.unread_columns),
            stats={"raw": raw_stats, "prepared": prepared_stats, **(last.stats if last else {})},
            by_session=pipeline.source.schema.by_session,
            timeline=self._calendar(pipeline).timeline(raw.traffic.bulk),
            split=last.info(alias, config.seed) if last else None,
            folds=folds,
            segments=last.mix.records() if last else [],
            newest=[figure for found in of_raw.values() for figure in found.figures],
            ledger=[entry.without(absent) for entry in ledger],
            features=[feature.record for feature in features],
            config={k: v for k, v in pipeline.resolved.items() if k not in OTHER_COMMANDS},
            notes=list(pipeline.source.notes),
            cautions=[*pipeline.source.cautions, *(pipeline.source.export_changes or ())],
            inputs=pipeline.files,
            production=production_file(production) if production else None,
            run=self.run(),
        )
        judged += last.judged if last else []
        findings = {(r.on, r.id): found for r, found in judged if isinstance(found, Finding)}
        logs: dict[Subset, Log] = {"raw": raw.log, "prepared": prepared.log}
        if not last:
            return Examined(audit, logs, None, {}, findings)
        logs |= last.split.subsets
        return Examined(audit, logs, last.split, last.holdouts, findings)

    def run(self) -> Run:
        """The record of this run, with the time that it has taken so far."""
        return Run(
            version=__version__,
            started=self._started.isoformat(timespec="seconds"),
            seconds=round((datetime.now(UTC) - self._started).total_seconds(), 3),
            command=self._command,
        )

    def _examine_split(
        self,
        pipeline: Pipeline,
        prepared: Profile,
        split: Split,
        production: ProductionSample | None,
        earlier: list[CheckResult],
    ) -> "_ExaminedSplit":
        refuse_too_many_targets(split)
        announce("Checking the split" + (f": fold {split.fold}" if split.fold else ""))
        measured = {log: Profile(log) for log in split.subsets.values()}
        calendar = self._calendar(pipeline)
        each = map_together(lambda own: stats(own, calendar), measured.values())
        described = dict(zip(measured, each, strict=True))
        profiles = {name: measured[log] for name, log in split.subsets.items()}
        figures = {name: described[log] for name, log in split.subsets.items()}
        held = holdouts(split, {"prepared": prepared, **profiles}, _core_limits(pipeline))
        mix = traffic_mix(pipeline, held["test"], production, earlier)
        scopes: dict[Scope, Subjects] = {
            on: {Holdout: h, TrafficMix: mix} for on, h in held.items()
        }
        return _ExaminedSplit(split, figures, held, mix, self._judge(pipeline, scopes, split.fold))

    def _judge_once(
        self, pipeline: Pipeline, prepared: Profile, last: "_ExaminedSplit | None"
    ) -> list[CheckResult]:
        """Runs the checks of features and of sampled negatives, which see only the last fold."""
        split, fold = (last.split, last.split.fold) if last else (None, None)
        table = FeatureTable(last.holdouts["test"] if last else prepared)
        judged = self._judge(
            pipeline, {"test" if last else "prepared": {FeatureTable: table}}, fold
        )
        judged += self._judge(
            pipeline, {"test": {NegativeLists: _negatives(pipeline, split)}}, fold
        )
        return [result for result, _ in judged]

    def _calendar(self, pipeline: Pipeline) -> Calendar:
        whole = pipeline.full_log.raw if pipeline.full_log else pipeline.everything
        if whole not in self._calendars:
            self._calendars[whole] = Calendar(whole)
        return self._calendars[whole]

    def _measure_log(self, log: Log, pipeline: Pipeline) -> tuple[Profile, Stats]:
        """The profile and statistics of the raw or prepared log, which configs may share."""
        if log not in self._logs:
            provenance = Provenance(
                ties_ordered=bool(pipeline.order_by),
                export_changes=pipeline.source.export_changes,
                padding=pipeline.source.padding,
            )
            if log is not (raw := (pipeline.full_log or pipeline.prepared).raw):
                provenance = replace(
                    provenance,
                    raw=self._logs[raw][0],
                    ledger=pipeline.prepared.ledger,
                    picks_event_types=bool(pipeline.event_filters),
                )
            profile = Profile(log, provenance)
            profile.survey()
            self._logs[log] = profile, stats(profile, self._calendar(pipeline))
        return self._logs[log]

    def _judge(
        self, pipeline: Pipeline, scopes: Mapping[Scope, Subjects], fold: int | None = None
    ) -> list[Judged]:
        """Runs and judges the checks of each scope's subjects, in passes that they share."""
        config, today = pipeline.config, self._started.date()

        def judged(task: tuple[Scope, Check]) -> list[Judged]:
            on, check = task
            setting = config.checks.get(check.id) or Setting()
            judge, subject = Judge(check, setting, on, today, fold), scopes[on][check.subject]
            if main := scopes[on].get(Profile) or scopes[on].get(Holdout):
                situation = Situation(main, config.preprocess, config.split)
                blanket = config.checks.get("no-timestamps")
                judge = replace(judge, situation=situation, blanket=blanket)
            measure = partial(attempt, check, subject, setting)
            if isinstance(main, Profile):  # Other configs share a log, but a fold must be freed.
                found = once(self._found, (subject, check.id, setting.off), measure)
            else:
                found = measure()
            return [(result, found) for result in judge.results(found)]

        tasks = [
            (on, check)
            for on, subjects in scopes.items()
            for check in all_checks().values()
            if on in check.scopes and check.subject in subjects
        ]
        # A user's check runs alone, since it may hold a lock or a seed while it makes a pass.
        builtin = [(on, check) for on, check in tasks if check.is_builtin]
        shared = iter(map_together(judged, builtin))
        each = (next(shared) if check.is_builtin else judged((on, check)) for on, check in tasks)
        return [pair for own in each for pair in own]


@struct
class _ExaminedSplit:
    """One fold, measured and judged."""

    split: Split
    stats: dict[Subset, Stats]
    holdouts: Mapping[HoldoutName, Holdout]
    mix: TrafficMix
    judged: list[Judged]

    @property
    def results(self) -> list[CheckResult]:
        return [result for result, _ in self.judged]

    @property
    def cuts(self) -> dict[Scope, Instant]:
        """The last instant of the past for each holdout, under a time cut."""
        clock = self.split.train.clock
        cuts = self.split.intent.cuts if clock.ordered else {}
        return {holdout: clock.instant(last) for holdout, last in cuts.items()}

    def as_fold(self, number: int) -> Fold:
        brief = {name: s.model_copy(update={"by_period": []}) for name, s in self.stats.items()}
        return Fold(fold=number, verdict=verdict_of(self.results), cuts=self.cuts, stats=brief)

    def info(self, alias: "_Aliases", seed: int) -> SplitInfo:
        has_users = self.split.train.dataset.schema.has_users
        return SplitInfo(
            strategy=self.split.intent.strategy,
            description=self.split.intent.description,
            cuts=self.cuts,
            sample=[*map(alias, sample_users(self.split, seed))] if has_users else [],
        )


class _Aliases:
    """Replaces ids with "alias A", "alias B" in order of mention, unless they are to be shown."""

    def __init__(self, show_ids: bool, absent: Collection[str]) -> None:
        self._show_ids, self._absent = show_ids, absent
        self._numbers: dict[str, int] = {}

    def __call__(self, record: Named) -> Named:
        if self._absent and isinstance(record, Example):
            record = record.model_copy(update=dict.fromkeys(self._absent))
        if self._show_ids or record.user is None:
            return record
        number = self._numbers.setdefault(record.user, len(self._numbers) + 1)
        return record.model_copy(update={"user": f"alias {_letters(number)}"})


def _letters(number: int) -> str:
    """A number from 1 as A to Z, then AA, AB and on. Digits would pass for an id."""
    ahead, last = divmod(number - 1, 26)
    return (_letters(ahead) if ahead else "") + chr(ord("A") + last)


def _without_ids(result: CheckResult) -> CheckResult:
    """A check of the full log without that log's ids, which would pass for the split's."""
    examples = [one.model_copy(update={"user": None, "item": None}) for one in result.examples]
    return result.model_copy(update={"examples": examples})


def _negatives(pipeline: Pipeline, split: Split | None) -> NegativeLists | Skip:
    """The sampled negatives that came with the data, or why there are none to check."""
    if not (path := pipeline.source.negatives):
        return NotApplicable("No sampled negatives were found.") if split else Skip(NO_SPLIT)
    supplied = split if split and split.intent.strategy == "supplied" else None
    try:
        file = read_negatives(path, pipeline.config.data)
        return faults_beside(file, pipeline.everything, supplied)
    except InputError as error:  # The split itself can be audited all the same.
        return Skip(f"The negatives could not be read. {error}")


def _core_limits(pipeline: Pipeline) -> tuple[int, int] | None:
    """The highest limits of the `core` steps, for users and for items, if any ran."""
    cores = [step for step in pipeline.prepared.steps if isinstance(step, Core)]
    return (max(c.users for c in cores), max(c.items for c in cores)) if cores else None
