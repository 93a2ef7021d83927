"""An audit as CI systems show it: Markdown, JUnit XML and GitHub's annotations."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from splitaudit.audit.gate import Gate, described
from splitaudit.phrases import grouped
from splitaudit.render import outcome
from splitaudit.render.text import printable, workflow_command
from splitaudit.results import SEVERITY, CheckResult

# Markup, and what would turn into a link, a mention or a formula.
_ACTIVE = re.compile(r"[\\`*_\[\]<>&|~#$@]|:(?=[^\s\d])|(?<=www)\.")


def render_markdown(gate: Gate) -> str:
    """The audit as Markdown, for a job's summary or a comment on a pull request."""
    return "\n\n".join(filter(None, _blocks(gate))) + "\n"


def _blocks(gate: Gate) -> Iterator[str]:
    """The Markdown's headings, paragraphs, lists and tables. Some may be empty."""
    audit = gate.audit
    yield f"## {_prose(outcome.headline(gate))}"
    yield from (f"**{_plain(caution)}**" for caution in audit.untold_cautions)
    how = f". We {audit.split.description}" if audit.split else ""
    yield _plain(f"Read {described(audit)}{how}.")
    yield _plain(" ".join(outcome.kept_sentences(audit)))
    yield _plain(" ".join(outcome.reach_sentences(audit.reach)))
    if sentence := outcome.gate_sentence(gate):
        yield f"**{_plain(sentence)}**"
    yield "\n".join(_alerts(gate))
    if gate.baseline:
        found = [(one.area, one.what, one.before, one.after) for one in gate.baseline.changes]
        yield "### Since the baseline"
        yield from map(_plain, outcome.gone_sentences(gate))
        yield _table(["", "What", "Before", "Now"], found) if found else "Nothing has changed."
    yield "### Subsets"
    sizes = ((n, *map(grouped, (s.events, s.users, s.items))) for n, s in audit.stats.items())
    yield _table(["Subset", "Events", "Users", "Items"], sizes, "--:")
    statuses = Counter(check.status for check in audit.checks)
    yield f"Results of checks: {', '.join(f'{n} {s}' for s, n in sorted(statuses.items()))}."


def _alerts(gate: Gate) -> Iterator[str]:
    """List items for the alerts with their fixes, the waived checks and the unused waivers."""
    problems, further = outcome.listed_problems(gate.problems)
    for problem in problems:
        lead = problem.lead
        text = _prose(outcome.problem_sentence(problem))
        yield f"- **{lead.status.capitalize()}** {_prose(f'`{lead.name}`')}: {text}"
        yield f"  - Fix: {_prose(lead.fix)}"
    yield from (f"- {_prose(sentence)}" for sentence in further)
    waived, further = outcome.listed_waivers(gate)
    for check in waived:
        yield f"- **Waived** {_prose(f'`{check.name}`')}: {_prose(outcome.waiver_sentence(check))}"
    yield from (f"- {_prose(sentence)}" for sentence in further)
    yield from (f"- {_plain(outcome.unused_waiver_sentence(id))}" for id in gate.idle_waivers)


def _table(heads: list[str], rows: Iterable[Iterable[str]], align: str = "---") -> str:
    """A Markdown table. `align` applies to every column but the first."""
    cells = [heads, ["---", *[align] * (len(heads) - 1)], *(map(_plain, row) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _plain(text: str) -> str:
    """The text, escaped so that nothing in it is Markdown."""
    return _ACTIVE.sub(r"\\\g<0>", printable(text))


def _prose(text: str) -> str:
    """The text, escaped like `_plain`, except that code between backticks stays code."""
    parts = re.split(r"((?<!`)`[^`]+`(?!`))", printable(text))
    return "".join(part if number % 2 else _plain(part) for number, part in enumerate(parts))


def render_junit(gate: Gate) -> str:
    """The audit as JUnit XML, with a test case for each result of a check."""
    cases = [_case(gate, check) for check in gate.audit.checks]
    totals = {
        "name": "splitaudit",
        "tests": str(len(cases)),
        "failures": str(len(gate.failing)),
        "errors": "0",
        "time": str(gate.audit.run.seconds),
    }
    root = Element("testsuites", totals)
    skipped = sum(case.find("skipped") is not None for case in cases)
    SubElement(root, "testsuite", totals, skipped=str(skipped)).extend(cases)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _case(gate: Gate, check: CheckResult) -> Element:
    """One result as a test case, which fails exactly if it fails the run."""
    scope = f"splitaudit.{outcome.scope_name(check)}"
    case = Element("testcase", classname=scope, name=printable(check.name))
    text = outcome.alert_sentence(check) if check.status in SEVERITY else check.message
    text = printable(outcome.waiver_sentence(check) if check.status == "waived" else text)
    if check.status in SEVERITY and gate.fail_on == "never":
        text += " It is allowed, as --fail-on is never."
    elif gone := _gone(gate, check):
        text += f" The baseline had an alert: {printable(gone)}."
    if gate.stops(check):
        failure = SubElement(case, "failure", type=check.status, message=text)
        failure.text = f"{text}\nFix: {printable(check.fix)}"
    elif check.status in ("skipped", "waived"):
        SubElement(case, "skipped", message=text)
    else:
        SubElement(case, "system-out").text = f"{check.status}: {text}"
    return case


def _gone(gate: Gate, check: CheckResult) -> str:
    """The names of the baseline's alerts that this result has taken the place of."""
    return ", ".join(
        old.name
        for old in (gate.baseline.gone if gate.baseline else ())
        if old.on == check.on and check.name in (old.name, old.name.partition("[")[0])
    )


def annotations(gate: Gate) -> Iterator[str]:
    """GitHub workflow commands for the cautions, the alerts and the waived checks.

    Only what fails the run is an error, so that a green job shows none.
    """
    if gate.audit.untold_cautions:
        yield workflow_command("warning", "caution", *gate.audit.untold_cautions)
    for problem in outcome.listed_problems(gate.problems)[0]:
        lead = problem.lead
        level = "error" if gate.stops(lead) else "warning"
        yield workflow_command(
            level, lead.name, outcome.problem_sentence(problem), f"Fix: {lead.fix}"
        )
    for check in outcome.listed_waivers(gate)[0]:
        yield workflow_command("notice", check.name, outcome.waiver_sentence(check))
