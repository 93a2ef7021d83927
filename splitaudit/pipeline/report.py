"""What `splitaudit.report` returns: an audit, its rows, and the way to open it again."""

from __future__ import annotations

import math
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import ValidationError

from splitaudit.audit.gate import (
    TOLERANCE,
    Baseline,
    FailOn,
    Gate,
    WorstResults,
    decide,
    described,
    why_unrelated,
)
from splitaudit.audit.measuring.holdout import Targets
from splitaudit.config.document import read_json
from splitaudit.data.clock import Clock
from splitaudit.data.dataset import Dataset
from splitaudit.data.log import labelled
from splitaudit.data.schema import Role, verbatim_key
from splitaudit.data.shards import declaring
from splitaudit.data.split import HoldoutName
from splitaudit.errors import AuditError, ConfigError, InputError, did_you_mean
from splitaudit.pipeline.auditor import Examined
from splitaudit.pipeline.privacy import may_show_ids, without_listed_ids
from splitaudit.pipeline.result import JudgedResult, Place
from splitaudit.reading.files import shown
from splitaudit.reading.options import DataOptions
from splitaudit.render.changes import changes
from splitaudit.render.outcome import headline
from splitaudit.results import LEVELS, Audit, Stats, Subset

_REMEDY = "Name an alerts.json that `splitaudit report` wrote, or write it again."
_LONGEST_NAME = 48  # MLflow may store a metric in a file of its name.


@dataclass(frozen=True, repr=False)
class Report(JudgedResult[Audit]):
    """An audit, and the rows that it was made from. With folds they are the last fold's."""

    html_name, json_name = "report.html", "alerts.json"

    _examined: Examined | None = field(default=None, compare=False)

    @classmethod
    def load(cls, path: Place) -> Report:
        """Open a saved report. It has the figures, but no rows.

        Args:
            path: The report's folder, or its alerts.json.

        Example:
            >>> _ = splitaudit.report("log.csv", "loo").save("audit")
            >>> splitaudit.Report.load("audit").verdict
            'error'
        """
        return cls(_read_audit(path))

    def html(self) -> str:
        from splitaudit.render.report.page import render_report

        return render_report(self.audit)

    def latex(self) -> str:
        from splitaudit.render.latex.audits import render_audits

        return render_audits([("", self.audit)])

    @property
    def stats(self) -> dict[Subset, Stats]:
        """The statistics of the raw log, the prepared log and each subset."""
        return self.audit.stats

    @property
    def features(self) -> pl.DataFrame:
        """A row for each feature: its `status`, AUCs, drift and missing shares.

        The status is that of its worst alert or `waived`, and null if it has neither.

        Example:
            >>> splitaudit.report("log.csv", "loo").features.columns[:5]
            ['name', 'kind', 'status', 'auc_train', 'auc_test']
        """
        statuses = {name: own[0].status for name, own in self.audit.results_by_feature.items()}
        figures = ("auc_train", "auc_test", "drift", "missing_train", "missing_test")
        schema = pl.Schema({"name": pl.String, "kind": pl.String, "status": pl.String})
        schema.update(dict.fromkeys(figures, pl.Float64()))
        rows = [dict(one, status=statuses.get(one.name)) for one in self.audit.features]
        return pl.DataFrame(rows, schema)

    def gate(
        self,
        fail_on: FailOn = "error",
        *,
        baseline: Report | Place | None = None,
        tolerance: float = TOLERANCE,
        trust_baseline: bool = False,
    ) -> Gate:
        """Decide as the command does: the result has `passed`, `exit_status` and `failing`.

        Args:
            fail_on: The least alert that fails: `error`, `warning` or `never`.
            baseline: An earlier report, or its path. Only alerts that are new or worse then fail.
            tolerance: The share of its value by which a baseline's alert may grow.
            trust_baseline: Whether to accept a baseline that seems to be of other data.

        Example:
            >>> result = splitaudit.report("log.csv", "loo")
            >>> result.gate().passed, result.gate(baseline=result).passed
            (False, True)
        """
        if not 0 <= tolerance < math.inf:
            raise ConfigError(f"The tolerance is {tolerance}. Write a share, such as 0.1 for 10%.")
        if baseline is None:
            return decide(self.audit, fail_on)
        old = baseline.audit if isinstance(baseline, Report) else _read_audit(baseline)
        if not trust_baseline:
            _refuse_unrelated(old, self.audit)
        quoted = [old, self.audit]
        if may_show_ids(old) and not may_show_ids(self.audit):
            quoted = [*map(without_listed_ids, quoted)]
        changed = changes(Baseline(quoted[0], quoted[1], tolerance))
        return decide(self.audit, fail_on, Baseline(old, self.audit, tolerance), changed)

    def with_gate(self, gate: Gate) -> Report:
        """A copy whose page and JSON say what the gate decided, as the command's do.

        Args:
            gate: What this report's `gate` returned.

        Example:
            >>> result = splitaudit.report("log.csv", "loo")
            >>> result.with_gate(result.gate(baseline=result)).audit.alerts[0].baseline
            'known'
        """
        if gate.audit.run != self.audit.run:
            raise AuditError("The gate is another report's. Pass what this one's gate() returns.")
        return replace(self, record=gate.audit)

    def metrics(self) -> dict[str, float]:
        """The figures under flat names, for `mlflow.log_metrics` and its like.

        A check's value is that of its worst fold and column, under `PLACE.CHECK`. A column at
        fault adds `PLACE.CHECK.COLUMN`. A check that was skipped has no key.

        Example:
            >>> metrics = splitaudit.report("log.csv", "gts").metrics()
            >>> metrics["test.future-training"], metrics["prepared.duplicate-events"]
            (0.0, 0.0)
        """
        figures: dict[str, float | None] = {}
        for (name, on), result in WorstResults(self.audit).results.items():
            parts = [result.id] if name == result.id else [result.id, result.column or ""]
            figures[".".join([on, *map(_metric_name, parts)])] = result.value
        for subset in self.stats:
            folds = [f.stats[subset] for f in self.audit.folds if subset in f.stats]
            for size in ("events", "users", "items"):
                fewest = min(getattr(own, size) for own in folds or [self.stats[subset]])
                figures[f"size.{subset}.{size}"] = fewest
        statuses: list[str] = [result.status for result in self.audit.worst.values()]
        figures |= {f"alerts.{status}": statuses.count(status) for status in (*LEVELS, "waived")}
        return {name: float(value) for name, value in figures.items() if value is not None}

    def table(self, subset: Subset) -> pl.DataFrame:
        """A subset's events, each user's in the audited order, with their file and row from 1.

        Args:
            subset: `raw`, `prepared`, `train`, `validation_input`, `validation_target`,
                `test_input` or `test_target`.

        Example:
            >>> splitaudit.report("log.csv", "loo").table("train").columns
            ['user', 'item', 'time', 'file', 'row', 'rating', 'event']
        """
        logs = self._with_rows().logs
        _require(subset, logs, "subset")
        return _readable(logs[subset].frame(), logs[subset].dataset)

    def targets(self, on: HoldoutName = "test") -> pl.DataFrame:
        """The targets, with a Boolean column for each check that flags single targets.

        Args:
            on: `test` or `validation`.

        Example:
            >>> result = splitaudit.report("log.csv", "loo")
            >>> result.targets()["future-training"].sum() == result.check("future-training").count
            True
        """
        examined = self._with_rows()
        _require(on, examined.holdouts, "holdout")
        holdout, findings = examined.holdouts[on], examined.findings
        flags = {id: f.flag for (scope, id), f in findings.items() if scope == on and f.flag}
        dataset = holdout.dataset

        def flagged(targets: Targets) -> pl.DataFrame:
            columns = (pl.Series(id, flag(targets), pl.Boolean) for id, flag in flags.items())
            return labelled(targets.events(), dataset).with_columns(columns)

        with declaring(dataset.schema.declared):
            return _readable(pl.concat(holdout.each(flagged), how="vertical_relaxed"), dataset)

    def _with_rows(self) -> Examined:
        if self._examined is None:
            raise AuditError("A loaded report holds no rows. Run splitaudit.report on the data.")
        return self._examined

    def __reduce__(self) -> tuple[type[Report], tuple[Audit]]:
        """Pickle the figures alone, so that a copy is like a loaded report."""
        return type(self), (self.audit,)

    def _headline(self) -> str:
        return headline(Gate(self.audit))


def _metric_name(name: str) -> str:
    """The name as MLflow allows it. One that had to change gets a checksum, to stay distinct."""
    allowed = re.sub(r"[^\w-]", "_", name)[:_LONGEST_NAME]
    return name if allowed == name else f"{allowed}-{zlib.crc32(name.encode()):08x}"


def _require(
    name: str, known: Mapping[Subset, object] | Mapping[HoldoutName, object], noun: str
) -> None:
    """Raise unless the audit has a subset or holdout of this name."""
    if name not in known:
        advice = did_you_mean(name, known) if known else "Give the config a split."
        raise AuditError(f"This audit has no {noun} {name!r}. {advice}")


def _readable(frame: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """Events as users get them: sorted by user id, with real times and each row's file."""
    frame = frame.sort("user", maintain_order=True)
    position = frame["row"].to_numpy()
    starts = np.cumsum([0, *(file.rows for file in dataset.files[:-1])])
    number = np.searchsorted(starts, position, side="right") - 1
    if dataset.dating:
        undated = pl.Series(dataset.dating.undated.take(position))
        frame = frame.with_columns(time=pl.when(~undated).then("time"))
    own = {*Role, "file", "row"}
    names = {verbatim_key(name): name for name in dataset.schema.verbatim if name not in own}
    return (
        frame.select(
            "user",
            "item",
            *([_real_times(dataset.clock)] if dataset.clock.ordered else []),
            pl.Series("file", [file.path for file in dataset.files]).gather(number),
            pl.Series("row", position - starts.take(number) + 1),
            pl.exclude("user", "item", "time", "row"),
        )
        .drop(dataset.schema.absent_ids)
        .rename(names)
    )


def _real_times(clock: Clock) -> pl.Expr:
    """The column of ticks as datetimes in the log's zone, or as the counter's own values."""
    ticks = pl.col("time")
    if not clock.dated:
        return ticks if clock.per_second == 1 else ticks / clock.per_second
    fine = clock.per_second > 10**6
    ticks = ticks * ((10**9 if fine else 10**6) // clock.per_second)
    return ticks.cast(pl.Datetime("ns" if fine else "us", "UTC")).dt.convert_time_zone(clock.zone)


def alerts_file(path: str | os.PathLike[str]) -> Path:
    """The alerts.json that a path names: the file itself, or the one in the folder."""
    return Path(path, "alerts.json") if os.path.isdir(path) else Path(path)  # noqa: PTH112


def _read_audit(path: str | os.PathLike[str]) -> Audit:
    """The audit in an alerts.json, refusing one that is damaged or of a newer version."""
    file = alerts_file(path)
    return stored_audit(read_json(file, _REMEDY), shown(file))


def stored_audit(stored: object, name: str) -> Audit:
    """The audit in the parsed JSON of the file `name`, unless it is damaged or too new."""
    version = stored.get("schema_version") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > Audit.model_fields["schema_version"].default:
        raise InputError(
            f"{name} has schema_version {version}, which is newer than this splitaudit reads. "
            "Upgrade splitaudit, or write the file again with this version."
        )
    if version is None or not isinstance(stored, dict):
        raise InputError(f"{name} is not an audit, as it has no schema_version. {_REMEDY}")
    try:
        audit = Audit.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{name} is damaged at {where}: {first['msg']}. {_REMEDY}") from error
    if fault := _inconsistency(audit, stored.get("verdict")):
        raise InputError(f"{name} is damaged: {fault}. {_REMEDY}")
    return audit


def _refuse_unrelated(baseline: Audit, audit: Audit) -> None:
    """Raise if the baseline seems to be of other data than the audit."""
    if reason := why_unrelated(baseline, audit):
        raise InputError(
            f"The baseline is of other data ({described(baseline)}) than this run "
            f"({described(audit)}): {reason}. Use a baseline of this log, or add --trust-baseline "
            "(trust_baseline=True) to compare them all the same."
        )


def _inconsistency(audit: Audit, verdict: object) -> str | None:
    """What is wrong with a stored audit that fits the types, or None if nothing is."""
    timeline = audit.timeline
    if not (audit.checks and audit.inputs and "raw" in audit.stats):
        return "its checks, inputs or statistics are missing"
    if verdict != audit.verdict:
        return "its verdict does not follow from its checks"
    sections = {"data": dict, "report": dict, "checks": dict, "preprocess": list}
    if not all(isinstance(audit.config.get(key, kind()), kind) for key, kind in sections.items()):
        return "its config is not one"
    if not all(re.fullmatch("[0-9a-f]{16}", file.fingerprint) for file in audit.inputs):
        return "a fingerprint is not hexadecimal"
    if timeline.clock == "dates" and timeline.period == "step":
        return "its timeline has dates but no calendar"
    try:
        DataOptions(time_zone=timeline.zone)
    except ValidationError:
        return f"its time zone {timeline.zone!r} is unknown"
    return None
