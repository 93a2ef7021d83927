"""Measures a study, judges the findings and gathers them in an `Audit`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from splitaudit.api.pipeline import Study
from splitaudit.checks.advice import Situation
from splitaudit.checks.catalogue import all_checks
from splitaudit.checks.findings import Finding, Skip
from splitaudit.checks.judging import Setting, attempt, judge
from splitaudit.config.schema import OTHER_COMMANDS
from splitaudit.log.log import Log
from splitaudit.log.split import HoldoutName, Split
from splitaudit.measuring.calendar import Calendar
from splitaudit.measuring.holdout import Holdout, holdouts
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.sample import sample_users
from splitaudit.measuring.stats import stats
from splitaudit.preprocessing.core import Core
from splitaudit.progress import announce
from splitaudit.results import (
    Audit,
    CheckResult,
    Example,
    Fold,
    Run,
    SampledUser,
    Scope,
    SplitInfo,
    Stats,
    Subset,
    verdict_of,
)
from splitaudit.version import __version__

Named = TypeVar("Named", Example, SampledUser)


@dataclass(frozen=True)
class Examined:
    """An audit, with the last fold's holdouts and findings for those who dig further."""

    audit: Audit
    split: Split | None
    holdouts: Mapping[HoldoutName, Holdout]
    findings: Mapping[tuple[Scope, str], Finding]


class Auditor:
    """Audits studies of one loaded source, and measures each log that they share only once."""

    def __init__(self, started: datetime | None = None, command: str | None = None) -> None:
        self._started, self._command = started or datetime.now(UTC), command
        self._logs: dict[Log, tuple[Profile, Stats]] = {}
        self._found: dict[tuple[Log, str, bool], Finding | Skip] = {}
        self._calendar: Calendar | None = None

    def examine(self, study: Study, splits: Iterator[Split] | None = None) -> Examined:
        """`splits` are the study's own, unless the caller has made them already."""
        config, prepared = study.config, study.prepared
        announce("Measuring the log")
        raw, raw_stats = self._measure_log(prepared.raw, study)
        profile, prepared_stats = self._measure_log(prepared.log, study)
        assert self._calendar
        alias = _Aliases(config.report.show_ids)
        figures: dict[Subset, Stats] = {"raw": raw_stats, "prepared": prepared_stats}
        judged = [*self._judge(study, "raw", raw), *self._judge(study, "prepared", profile)]
        checks = [result for result, _ in judged]

        ledger, folds = list(prepared.ledger), []
        split, info, held = None, None, dict[HoldoutName, Holdout]()
        for split in study.splits() if splits is None else splits:
            announce("Checking the split" + (f": fold {split.fold}" if split.fold else ""))
            profiles = {name: Profile(log) for name, log in split.subsets.items()}
            own = {name: stats(subset, self._calendar) for name, subset in profiles.items()}
            held = holdouts(split, {"prepared": profile, **profiles}, _core_limits(study))
            judged = [
                pair for n, h in held.items() for pair in self._judge(study, n, h, split.fold)
            ]
            results = [result for result, _ in judged]
            cuts: dict[Scope, Any] = {n: raw.clock.instant(t) for n, t in split.intent.cuts.items()}
            cuts = cuts if raw.clock.ordered else {}
            if split.fold:
                brief = {name: s.model_copy(update={"by_period": []}) for name, s in own.items()}
                folds.append(
                    Fold(fold=split.fold, verdict=verdict_of(results), cuts=cuts, stats=brief)
                )
            checks, figures = checks + results, figures | own
            ledger.append(split.ledger)
            info = SplitInfo(
                strategy=split.intent.strategy, description=split.intent.description, cuts=cuts
            )

        checks = [c.model_copy(update={"examples": list(map(alias, c.examples))}) for c in checks]
        if split and info:
            sample = [alias(user) for user in sample_users(split, config.seed)]
            info = info.model_copy(update={"sample": sample})
        audit = Audit(
            checks=checks,
            stats=figures,
            timeline=self._calendar.timeline(raw.traffic.bulk),
            split=info,
            folds=folds,
            ledger=ledger,
            config={k: v for k, v in study.resolved.items() if k not in OTHER_COMMANDS},
            notes=list(study.source.notes),
            inputs=list(raw.dataset.files),
            run=self.run(),
        )
        findings = {(r.on, r.id): found for r, found in judged if isinstance(found, Finding)}
        return Examined(audit, split, held, findings)

    def run(self) -> Run:
        return Run(
            version=__version__,
            started=self._started.isoformat(timespec="seconds"),
            seconds=round((datetime.now(UTC) - self._started).total_seconds(), 3),
            command=self._command,
        )

    def _measure_log(self, log: Log, study: Study) -> tuple[Profile, Stats]:
        if log not in self._logs:
            ledger = () if log is study.prepared.raw else study.prepared.ledger
            profile = Profile(log, ledger, ties_ordered=bool(study.config.data.order_by))
            profile.survey()
            self._calendar = self._calendar or Calendar(study.everything)
            self._logs[log] = profile, stats(profile, self._calendar)
        return self._logs[log]

    def _judge(
        self, study: Study, on: Scope, subject: Profile | Holdout, fold: int | None = None
    ) -> Iterator[tuple[CheckResult, Finding | Skip]]:
        config = study.config
        situation = Situation(subject.clock, config.data.order_by, config.preprocess, config.split)
        for check in all_checks().values():
            if on not in check.scopes:
                continue
            setting = study.config.checks.get(check.id) or Setting()
            if isinstance(subject, Holdout):
                found = attempt(check, subject, setting)
            else:
                if (key := (subject.log, check.id, setting.off)) not in self._found:
                    self._found[key] = attempt(check, subject, setting)
                found = self._found[key]
            yield judge(check, found, on, setting, self._started.date(), fold, situation), found


class _Aliases:
    """Calls users by number, in order of mention, unless their ids are to be shown."""

    def __init__(self, show_ids: bool) -> None:
        self._show_ids = show_ids
        self._numbers: dict[str, int] = {}

    def __call__(self, record: Named) -> Named:
        if self._show_ids or record.user is None:
            return record
        number = self._numbers.setdefault(record.user, len(self._numbers) + 1)
        return record.model_copy(update={"user": f"user {number}"})


def _core_limits(study: Study) -> tuple[int, int] | None:
    cores = [step for step in study.prepared.steps if isinstance(step, Core)]
    return (max(c.users for c in cores), max(c.items for c in cores)) if cores else None
