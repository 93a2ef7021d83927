"""Whether an audit passes: its alerts against `--fail-on` and a baseline."""

from dataclasses import dataclass
from typing import Literal

from splitaudit.render.baseline import Baseline
from splitaudit.results import Audit, CheckResult, Problem

FailOn = Literal["error", "warning", "never"]

_FAILING = {"error": ("error",), "warning": ("error", "warning"), "never": ()}


def fails(status: str, fail_on: FailOn) -> bool:
    """Whether a verdict, or the status of one check, is at or above the level."""
    return status in _FAILING[fail_on]


@dataclass(frozen=True)
class Gate:
    audit: Audit
    fail_on: FailOn = "error"
    baseline: Baseline | None = None

    def stops(self, check: CheckResult) -> bool:
        known = self.baseline and self.baseline.standing(check) == "known"
        return fails(check.status, self.fail_on) and not known

    @property
    def failing(self) -> list[CheckResult]:
        return [alert for alert in self.audit.alerts if self.stops(alert)]

    @property
    def passed(self) -> bool:
        return not self.failing

    def __bool__(self) -> bool:
        return self.passed

    @property
    def problems(self) -> list[Problem]:
        """Those that fail the run first, so that a known alert never speaks for a new one."""
        if not self.baseline:
            return self.audit.problems
        rest = [alert for alert in self.audit.alerts if not self.stops(alert)]
        return [*self._grouped(self.failing), *self._grouped(rest)]

    @property
    def waived(self) -> list[CheckResult]:
        """One result for each waived check, on the test where it has several."""
        return list({c.id: c for c in self.audit.checks if c.status == "waived"}.values())

    @property
    def idle_waivers(self) -> list[str]:
        """The checks whose waiver covers no alert, and would hide one that came back."""
        used = {check.id for check in self.audit.checks if check.waiver}
        settings = self.audit.config.get("checks", {})
        return [id for id, setting in settings.items() if setting.get("waive") and id not in used]

    def _grouped(self, alerts: list[CheckResult]) -> list[Problem]:
        return self.audit.model_copy(update={"checks": alerts}).problems
