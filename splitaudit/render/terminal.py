"""Results as lines for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from typer import style

from splitaudit.audit.gate import Gate
from splitaudit.audit.lineage import described
from splitaudit.render import outcome
from splitaudit.render.changes import changes
from splitaudit.render.outcome import message_with_fold, one_per_check, split_verdict
from splitaudit.render.text import printable
from splitaudit.results import Audit, CheckResult, Problem

_COLOURS = {
    "error": "red",
    "unverified": "magenta",
    "warning": "yellow",
    "ok": "green",
    "waived": "cyan",
}
_INDENT = " " * 8


def note_lines(notes: Iterable[str]) -> list[str]:
    return [style(printable(note), dim=True) for note in notes]


def table_lines(rows: Iterable[Iterable[str]], gap: int = 3) -> list[str]:
    """In columns, with the first row as their heads."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    head, *rest = ((" " * gap).join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return [style(head, bold=True), *rest]


def gate_lines(gate: Gate) -> Iterator[str]:
    audit = gate.audit
    notes = (note for note in audit.notes if note not in audit.cautions)
    yield from note_lines([f"Read {described(audit)}.", *notes])
    yield from map(printable, outcome.kept_sentences(audit))
    yield ""
    yield from _caution_lines(audit)
    yield style(printable(outcome.verdict_sentence(audit)), fg=_COLOURS[audit.verdict], bold=True)
    for problem in gate.problems:
        yield from problem_lines(problem, outcome.problem_sentence(gate, problem))
    for check in gate.waived:
        yield _alert_line(check, outcome.waiver_sentence(check))
    yield from note_lines(map(outcome.unused_waiver_sentence, gate.idle_waivers))
    yield from map(printable, outcome.reach_sentences(audit.reach))
    yield ""
    yield from _change_lines(gate)
    if sentence := outcome.gate_sentence(gate):
        yield style(sentence, fg="green" if gate.passed else "red", bold=True)


def failure_lines(gate: Gate) -> list[str]:
    """All that `--quiet` prints."""
    problems = (problem for problem in gate.problems if gate.stops(problem.lead))
    lines = (_alert_line(p.lead, outcome.problem_sentence(gate, p)) for p in problems)
    return [*_caution_lines(gate.audit), *lines]


def problem_lines(problem: Problem, text: str | None = None) -> Iterator[str]:
    yield _alert_line(problem.lead, text or problem.lead.message)
    yield style(f"{_INDENT}Fix: {printable(problem.lead.fix)}", dim=True)


def _caution_lines(audit: Audit) -> list[str]:
    return [style(printable(caution), fg="yellow", bold=True) for caution in audit.untold_cautions]


def _alert_line(check: CheckResult, text: str) -> str:
    level = style(f"{check.status} ".ljust(len(_INDENT)), fg=_COLOURS[check.status], bold=True)
    return f"{level}{style(printable(check.id), bold=True)}: {printable(text)}"


def _change_lines(gate: Gate) -> Iterator[str]:
    if gate.baseline:
        found = changes(gate.baseline)
        yield "Since the baseline:" if found else "Nothing has changed since the baseline."
        for area, what, before, after in found:
            yield printable(f"{area:<8}{what}: {before} -> {after}")


def split_alert_lines(alerts: Sequence[CheckResult]) -> Iterator[str]:
    """The split's verdict, then each alert with its fix. Nothing for a split without alerts."""
    if alerts:
        yield style(printable(" ".join(split_verdict(alerts))), bold=True)
    for alert in one_per_check(alerts):
        yield from problem_lines(Problem(lead=alert, others=[]), message_with_fold(alert))
