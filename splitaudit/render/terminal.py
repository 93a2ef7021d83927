"""Results as lines for a terminal: those of `report`, and the kinds that all commands share."""

from collections.abc import Iterable, Iterator, Sequence

from typer import style

from splitaudit.audit.gate import Gate, described
from splitaudit.render import outcome
from splitaudit.render.text import printable
from splitaudit.results import Audit, Change, CheckResult, Problem, Reach, Verdict

_COLOURS = {
    "error": "red",
    "unverified": "magenta",
    "warning": "yellow",
    "ok": "green",
    "waived": "cyan",
}
_INDENT = " " * 8


def gate_lines(gate: Gate) -> Iterator[str]:
    """What `report` prints: what was read, the verdict, alerts, reach and changes."""
    audit = gate.audit
    notes = (note for note in audit.notes if note not in audit.cautions)
    yield from read_lines([described(audit)], notes)
    yield from map(printable, outcome.kept_sentences(audit))
    yield ""
    yield from _caution_lines(audit)
    yield verdict_line(outcome.headline(gate), outcome.headline_tone(gate))
    yield from _problem_lines(gate.problems)
    waived, further = outcome.listed_waivers(gate)
    yield from (alert_line(check, outcome.waiver_sentence(check)) for check in waived)
    yield from map(printable, further)
    yield from note_lines(map(outcome.unused_waiver_sentence, gate.idle_waivers))
    yield from reach_lines(audit.reach)
    yield ""
    yield from _change_lines(gate)
    if sentence := outcome.gate_sentence(gate):
        yield verdict_line(sentence, "ok" if gate.passed else "error")


def failure_lines(gate: Gate) -> list[str]:
    """What `report --quiet` prints: the cautions, and the alerts that fail the run."""
    problems = (problem for problem in gate.problems if gate.stops(problem.lead))
    return [*_caution_lines(gate.audit), *_problem_lines(problems, fixes=False)]


def assertion_lines(gate: Gate) -> Iterator[str]:
    """What a failed `assert_sound` says: the verdict, and each failing alert with its fix."""
    yield verdict_line(outcome.headline(gate), outcome.headline_tone(gate))
    yield from _problem_lines(problem for problem in gate.problems if gate.stops(problem.lead))
    yield from _caution_lines(gate.audit)
    yield from read_lines([described(gate.audit)], ())


def _problem_lines(problems: Iterable[Problem], fixes: bool = True) -> Iterator[str]:
    shown, further = outcome.listed_problems(problems)
    for problem in shown:
        yield alert_line(problem.lead, outcome.problem_sentence(problem))
        yield from [fix_line(problem.lead)] * fixes
    yield from map(printable, further)


def _caution_lines(audit: Audit) -> list[str]:
    """The warnings about the reading that no alert repeats, in the colour of a warning."""
    return [verdict_line(caution, "warning") for caution in audit.untold_cautions]


def _change_lines(gate: Gate) -> Iterator[str]:
    """What changed since the baseline. Nothing without a baseline."""
    if gate.baseline:
        found = gate.baseline.changes
        yield "Since the baseline:" if found else "Nothing has changed since the baseline."
        yield from map(change_line, found)
        yield from map(printable, outcome.gone_sentences(gate))


def change_line(change: Change) -> str:
    return printable(f"{change.area:<8}{change.what}: {change.before} -> {change.after}")


def split_alert_lines(alerts: Sequence[CheckResult]) -> Iterator[str]:
    """The split's verdict, then each alert with its fix. Nothing for a split without alerts."""
    if alerts:
        yield bold_line(" ".join(outcome.split_verdict(alerts)))
    for alert in outcome.one_per_check(alerts):
        yield from [alert_line(alert, outcome.message_with_fold(alert)), fix_line(alert)]


def alert_line(check: CheckResult, text: str) -> str:
    """A result's status and id, followed by the text."""
    level = style(f"{check.status} ".ljust(len(_INDENT)), fg=_COLOURS[check.status], bold=True)
    return f"{level}{style(printable(check.name), bold=True)}: {printable(text)}"


def fix_line(check: CheckResult) -> str:
    """A result's fix, indented to stand under its `alert_line`."""
    return style(f"{_INDENT}Fix: {printable(check.fix)}", dim=True)


def read_lines(facts: Iterable[str], notes: Iterable[str]) -> list[str]:
    """A study's first lines, dimmed: the facts about what it read, and then the notes."""
    return note_lines([f"Read {', '.join(facts)}.", *notes])


def reach_lines(reach: Reach | None) -> list[str]:
    """What the verdict does not cover, with a line for each kind."""
    return list(map(printable, outcome.reach_sentences(reach)))


def note_lines(notes: Iterable[str]) -> list[str]:
    """The notes as dimmed lines."""
    return [style(printable(note), dim=True) for note in notes]


def table_lines(rows: Iterable[Iterable[str]], gap: int = 3) -> list[str]:
    """The rows in aligned columns that are `gap` spaces apart. The first row is the header."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    head, *rest = ((" " * gap).join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return [style(head, bold=True), *rest]


def verdict_line(text: str, verdict: Verdict) -> str:
    """The text in bold, in the colour of the verdict."""
    return style(printable(text), fg=_COLOURS[verdict], bold=True)


def bold_line(text: str) -> str:
    return style(printable(text), bold=True)
