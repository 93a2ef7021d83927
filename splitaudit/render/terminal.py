"""Results as lines for a terminal."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from typer import style

from splitaudit.phrases import counted
from splitaudit.render.text import printable
from splitaudit.results import Audit, CheckResult, Problem

_COLOURS = {"error": "red", "warning": "yellow", "ok": "green", "waived": "cyan"}


def note_lines(notes: Iterable[str]) -> list[str]:
    return [style(f"Note: {printable(note)}", dim=True) for note in notes]


def written_lines(paths: Iterable[Path]) -> list[str]:
    return [f"Wrote {printable(path)}" for path in paths]


def audit_lines(audit: Audit) -> Iterator[str]:
    yield from note_lines(audit.notes)
    yield style(f"{audit.verdict}: {counted(len(audit.problems), 'alert')}", bold=True)
    for problem in audit.problems:
        yield from problem_lines(problem)


def problem_lines(problem: Problem) -> Iterator[str]:
    lead: CheckResult = problem.lead
    level = style(f"{lead.status:<7}", fg=_COLOURS[lead.status], bold=True)
    yield f"{level} {lead.id}: {printable(lead.message)}"
    yield style(f"        Fix: {printable(lead.fix)}", dim=True)
