"""The results of checks as figures, cells and tables."""

from collections.abc import Iterable

from splitaudit.audit.registry import all_checks
from splitaudit.render.html.parts import Cell, Table
from splitaudit.render.outcome import figure, fraction, limits, told
from splitaudit.results import SEVERITY, Audit, CheckResult, Scope

HOLDOUTS: tuple[Scope, ...] = ("validation", "test")
SCOPES: dict[Scope, str] = {
    "raw": "the raw log",
    "prepared": "the prepared log",
    "validation": "the validation",
    "test": "the test",
}


class Readings:
    """One result for each check and scope: with folds, that of the worst fold."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self.across_folds, self.worst = audit.across_folds, audit.worst

    def get(self, id: str, on: Scope) -> CheckResult | None:
        """The result, if the check ran."""
        result = self.worst.get((id, on))
        return result if result and result.value is not None else None

    def on(self, id: str, scopes: Iterable[Scope]) -> list[CheckResult]:
        return [result for scope in scopes if (result := self.get(id, scope))]

    def table(self, id: str, title: str, *families: str) -> Table | None:
        """The checks of some families that ran, with their scopes side by side."""
        checks = [check for check in all_checks().values() if check.family in families]
        log: list[Scope] = ["raw", "prepared"] if was_filtered(self._audit) else ["prepared"]
        scopes = [s for s in (*log, *HOLDOUTS) if any(self.get(c.id, s) for c in checks)]
        scopes = [scope for scope in scopes if scope in HOLDOUTS] or scopes
        rows = [
            [
                Cell(label(check.id), note=check.id),
                *(reading(self.get(check.id, scope)) for scope in scopes),
                Cell(limits(found[-1]), aside=True),
            ]
            for check in checks
            if (found := self.on(check.id, scopes))
            if any(result.unit != "count" or result.value for result in found)  # Not a mere "no".
        ]
        names = ["Log"] if scopes == ["prepared"] else [scope.capitalize() for scope in scopes]
        head = ["Check", *names, *["Limit"] * any(row[-1].text for row in rows)]
        return Table(id, title, head, [row[: len(head)] for row in rows]) if rows else None

    def message(self, id: str, on: Scope) -> str:
        result = self.get(id, on)
        return told(result) if result else ""


def was_filtered(audit: Audit) -> bool:
    return audit.stats["raw"].events != audit.stats["prepared"].events or any(
        entry.step in ("shuffle_ties", "sessionize") for entry in audit.ledger
    )


def label(id: str) -> str:
    """What a check measures. Its unit is left out, as durations are shown in words."""
    summary = check.summary if (check := all_checks().get(id)) else id
    return summary.replace("`", "").removesuffix(".").removesuffix(", in seconds")


def reading(result: CheckResult | None) -> Cell:
    """The figure with its denominator, and its status where that asks for attention."""
    if not result or result.value is None:
        return Cell("–")
    notes = [fraction(result), f"fold {result.fold}" if result.fold else ""]
    return Cell(
        figure(result.value, result.unit),
        result.value,
        note=", ".join(filter(None, notes)),
        status=result.status if result.status in (*SEVERITY, "waived") else None,
    )


def holdout_name(result: CheckResult) -> str:
    return result.on.capitalize() + (f", fold {result.fold}" if result.fold else "")
