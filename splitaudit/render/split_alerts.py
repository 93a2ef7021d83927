"""The errors and unverified results of a split, as the commands that train models on it show them.

A page shows `one_per_check(alerts)` with the macro `split_alerts`.
"""

from collections.abc import Iterator, Sequence

from typer import style

from splitaudit.render.figures import told
from splitaudit.render.terminal import problem_lines
from splitaudit.render.text import printable
from splitaudit.results import CheckResult, Problem, worst_of


def one_per_check(alerts: Sequence[CheckResult]) -> list[CheckResult]:
    """Each check where it first appears, in its worst fold. `alerts` are worst first."""
    places = {alert.id: alert.on for alert in reversed(alerts)}
    return [
        worst_of([alert for alert in alerts if (alert.id, alert.on) == (id, places[id])])
        for id in dict.fromkeys(alert.id for alert in alerts)
    ]


def split_verdict(alerts: Sequence[CheckResult]) -> tuple[str, str]:
    """The first words about a split that has alerts, and the rest of the sentence."""
    lead = one_per_check(alerts)[0]
    states = {
        "error": "fails",
        "unverified": "is unverified",
        "waived": "is invalid, though waived",
    }
    return f"The split {states[lead.status]}:", f"{lead.headline}."


def split_alert_lines(alerts: Sequence[CheckResult]) -> Iterator[str]:
    """The split's verdict, then each alert with its fix. Nothing for a split without alerts."""
    if alerts:
        yield style(printable(" ".join(split_verdict(alerts))), bold=True)
    for alert in one_per_check(alerts):
        yield from problem_lines(Problem(lead=alert, others=[]), told(alert))
