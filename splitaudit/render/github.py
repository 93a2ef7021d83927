"""Alerts as the workflow commands that GitHub Actions shows as annotations."""

from collections.abc import Iterator

from splitaudit.render import outcome
from splitaudit.render.gate import Gate
from splitaudit.render.text import workflow_command


def annotations(gate: Gate) -> Iterator[str]:
    """Only what fails the run is an error, so that a green job shows none."""
    if gate.audit.untold_cautions:
        yield workflow_command("warning", "caution", *gate.audit.untold_cautions)
    for problem in gate.problems:
        lead = problem.lead
        level = "error" if gate.stops(lead) else "warning"
        yield workflow_command(
            level, lead.id, outcome.problem_sentence(gate, problem), f"Fix: {lead.fix}"
        )
    for check in gate.waived:
        yield workflow_command("notice", check.id, outcome.waiver_sentence(check))
