"""An earlier audit, and how today's alerts stand against it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from splitaudit.results import SEVERITY, Audit, CheckResult, Scope, badness, rounded, worst_of

Standing = Literal["new", "worse", "known"]
Key = tuple[str, Scope]

TOLERANCE = 0.1


@dataclass(frozen=True)
class Baseline:
    """`tolerance` is the share of its old value by which an alert may grow and still be known."""

    audit: Audit
    tolerance: float = TOLERANCE

    @cached_property
    def results(self) -> dict[Key, CheckResult]:
        return worst_folds(self.audit)

    def before(self, check: CheckResult) -> CheckResult | None:
        return self.results.get((check.id, check.on))

    def standing(self, alert: CheckResult) -> Standing:
        """A waived alert was not accepted for good, so it is new once the waiver ends."""
        old = self.before(alert)
        if old is None or old.status not in SEVERITY or old.value is None:
            return "new"
        allowed = rounded(badness(old) + self.tolerance * abs(badness(old)))
        worse = badness(alert) > allowed or SEVERITY.get(alert.status, 0) > SEVERITY[old.status]
        return "worse" if worse else "known"


def worst_folds(audit: Audit) -> dict[Key, CheckResult]:
    """Folds move as a log grows, so each check is held against its worst one."""
    worst: dict[Key, CheckResult] = {}
    for check in audit.checks:
        key = check.id, check.on
        worst[key] = worst_of([worst.get(key, check), check])
    return worst
