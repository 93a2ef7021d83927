"""What the audit of a split means for the scores of models that are trained on it."""

from collections.abc import Collection, Sequence

from splitaudit.results import Audit, CheckResult, badness

_COPIES = ("target-in-train", "target-in-input")


def gives_answers_away(check: CheckResult) -> bool:
    """Whether the test has more copied targets than the limit allows, waived or not.

    A waiver lets a run pass, but the models have still been given the answers.
    """
    is_over = badness(check) > check.limits.get("error", float("inf"))
    return check.id in _COPIES and check.on == "test" and is_over


def split_alerts(audit: Audit) -> list[CheckResult]:
    """The errors and unverified results, worst first, and then the waived copies."""
    waived = [c for c in audit.checks if c.status == "waived" and gives_answers_away(c)]
    return [alert for alert in audit.alerts if alert.status != "warning"] + waived


def voiding(alerts: Sequence[CheckResult], tolerated: Collection[str]) -> list[CheckResult]:
    """Those of `split_alerts` that leave the test's scores without meaning."""
    return [
        alert
        for alert in alerts
        if alert.status in ("error", "waived")
        and alert.on != "validation"
        and alert.id not in tolerated
    ]
