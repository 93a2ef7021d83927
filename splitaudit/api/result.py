"""What `splitaudit.report` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import polars as pl

from splitaudit.api.rows import Rows
from splitaudit.api.saving import Place, Result
from splitaudit.api.stored import check_related, read_audit
from splitaudit.errors import AuditError, ConfigError
from splitaudit.log.split import HoldoutName
from splitaudit.render.baseline import TOLERANCE, Baseline
from splitaudit.render.gate import FailOn, Gate
from splitaudit.render.json_text import render_alerts
from splitaudit.render.outcome import verdict_sentence
from splitaudit.results import Audit, CheckResult, Scope, Stats, Subset, Verdict


@dataclass(frozen=True, repr=False)
class Report(Result):
    """An audit, and the rows that it was made from. With folds they are the last fold's."""

    html_name, json_name = "report.html", "alerts.json"

    audit: Audit
    _rows: Rows | None = field(default=None, compare=False)

    @classmethod
    def load(cls, path: Place) -> Report:
        """A saved report, from its folder or its alerts.json. It has the figures but no rows."""
        return cls(read_audit(path))

    def html(self) -> str:
        from splitaudit.render.report import render_report

        return render_report(self.audit)

    @property
    def verdict(self) -> Verdict:
        return self.audit.verdict

    @property
    def alerts(self) -> list[CheckResult]:
        """The warnings and errors, worst first."""
        return self.audit.alerts

    @property
    def stats(self) -> dict[Subset, Stats]:
        return self.audit.stats

    def check(self, id: str, on: Scope | None = None) -> CheckResult:
        """One result: by default on the test holdout, or on the prepared log."""
        return self.audit.check(id, on)

    def gate(
        self,
        fail_on: FailOn = "error",
        *,
        baseline: Report | Place | None = None,
        tolerance: float = TOLERANCE,
        trust_baseline: bool = False,
    ) -> Gate:
        """Whether the audit `passed`, and the alerts `failing` it, as the command decides."""
        if not 0 <= tolerance < math.inf:
            raise ConfigError(f"The tolerance is {tolerance}. Write a share, such as 0.1 for 10%.")
        if baseline is None:
            return Gate(self.audit, fail_on)
        old = baseline.audit if isinstance(baseline, Report) else read_audit(baseline)
        against = Baseline(old, self.audit, tolerance)
        if not trust_baseline:
            check_related(old, self.audit)
        return Gate(self.audit, fail_on, against)

    def table(self, subset: Subset) -> pl.DataFrame:
        """A subset's events, each user's in the audited order, with their file and row from 1."""
        return self._held.table(subset)

    def targets(self, on: HoldoutName = "test") -> pl.DataFrame:
        """The targets, with a Boolean column for each check that flags single targets."""
        return self._held.targets(on)

    @property
    def _held(self) -> Rows:
        if self._rows is None:
            raise AuditError("A loaded report holds no rows. Run splitaudit.report on the data.")
        return self._rows

    def __reduce__(self) -> tuple[type[Report], tuple[Audit]]:
        """A copy sent to another process has the figures alone, like a loaded report."""
        return type(self), (self.audit,)

    def _json(self) -> str:
        return render_alerts(self.audit)

    def _headline(self) -> str:
        return verdict_sentence(self.audit)
