"""An earlier audit, and how today's alerts stand against it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from splitaudit.results import SEVERITY, Audit, CheckResult, Scope, badness, rounded

Standing = Literal["new", "worse", "known"]
Key = tuple[str, Scope]

TOLERANCE = 0.1


@dataclass(frozen=True)
class Baseline:
    """The earlier `audit`, as the audit of `now` sees it.

    `tolerance` is the share of its old value by which an alert may grow and still be known.
    """

    audit: Audit
    now: Audit
    tolerance: float = TOLERANCE

    @cached_property
    def results(self) -> dict[Key, CheckResult]:
        return self.audit.worst

    def before(self, check: CheckResult) -> CheckResult | None:
        """In the fold with the same cut. A fold that is new is held against the worst one."""
        key = check.id, check.on
        return self._by_fold.get((check.fold, *key)) or self.results.get(key)

    @cached_property
    def _by_fold(self) -> dict[tuple[int | None, str, Scope], CheckResult]:
        """The earlier results, under the numbers that their folds have now."""
        numbers = {fold.cuts["test"]: fold.fold for fold in self.now.folds if "test" in fold.cuts}
        cuts = {fold.fold: fold.cuts.get("test") for fold in self.audit.folds}
        moved = {old: numbers[cut] for old, cut in cuts.items() if cut in numbers}
        return {(moved[c.fold], c.id, c.on): c for c in self.audit.checks if c.fold in moved}

    def standing(self, alert: CheckResult) -> Standing:
        """A waived alert was not accepted for good, so it is new once the waiver ends."""
        old = self.before(alert)
        if old is None or old.status not in SEVERITY or old.value is None:
            return "new"
        allowed = rounded(badness(old) + self.tolerance * abs(badness(old)))
        worse = badness(alert) > allowed or SEVERITY.get(alert.status, 0) > SEVERITY[old.status]
        return "worse" if worse else "known"
