"""Alerts as the workflow commands that GitHub Actions shows as annotations."""

from collections.abc import Iterator

from splitaudit.render import outcome
from splitaudit.render.gate import Gate
from splitaudit.render.text import printable


def annotations(gate: Gate) -> Iterator[str]:
    """Only what fails the run is an error, so that a green job shows none."""
    for problem in gate.problems:
        lead = problem.lead
        level = "error" if gate.stops(lead) else "warning"
        yield _command(level, lead.id, outcome.problem_sentence(gate, problem), f"Fix: {lead.fix}")
    for check in gate.waived:
        yield _command("notice", check.id, outcome.waiver_sentence(check))


def _command(level: str, id: str, *lines: str) -> str:
    """A check's id is a Python name with dashes, which needs no escaping."""
    text = "%0A".join(printable(line).replace("%", "%25") for line in lines)
    return f"::{level} title=splitaudit {id}::{text}"
