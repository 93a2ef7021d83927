"""An audit as Markdown, for a pull request or a job summary."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from splitaudit.render import outcome
from splitaudit.render.changes import changes
from splitaudit.render.gate import Gate
from splitaudit.render.lineage import described
from splitaudit.render.text import printable

# Markup, and what would turn into a link, a mention or a formula.
_ACTIVE = re.compile(r"[\\`*_\[\]<>&|~#$@]|:(?=[^\s\d])|(?<=www)\.")


def render_markdown(gate: Gate) -> str:
    return "\n\n".join(filter(None, _blocks(gate))) + "\n"


def _blocks(gate: Gate) -> Iterator[str]:
    audit = gate.audit
    yield f"## {_prose(outcome.verdict_sentence(audit))}"
    yield from (f"**{_plain(caution)}**" for caution in audit.untold_cautions)
    how = f"; {audit.split.description}" if audit.split else ""
    yield _plain(f"Read {described(audit)}{how}.")
    yield _plain(" ".join(outcome.kept_sentences(audit)))
    yield _plain(" ".join(outcome.reach_sentences(audit.reach)))
    if sentence := outcome.gate_sentence(gate):
        yield f"**{_plain(sentence)}**"
    yield "\n".join(_alerts(gate))
    if gate.baseline:
        found = changes(gate.baseline)
        yield "### Since the baseline"
        yield _table(["", "What", "Before", "Now"], found) if found else "Nothing has changed."
    yield "### Subsets"
    sizes = ((n, f"{s.events:,}", f"{s.users:,}", f"{s.items:,}") for n, s in audit.stats.items())
    yield _table(["Subset", "Events", "Users", "Items"], sizes, "--:")
    statuses = Counter(check.status for check in audit.checks)
    yield f"Results of checks: {', '.join(f'{n} {s}' for s, n in sorted(statuses.items()))}."


def _alerts(gate: Gate) -> Iterator[str]:
    for problem in gate.problems:
        lead = problem.lead
        text = _prose(outcome.problem_sentence(gate, problem))
        yield f"- **{lead.status.capitalize()}** `{lead.id}`: {text}"
        yield f"  - Fix: {_prose(lead.fix)}"
    for check in gate.waived:
        yield f"- **Waived** `{check.id}`: {_prose(outcome.waiver_sentence(check))}"
    yield from (f"- {_plain(outcome.idle_sentence(id))}" for id in gate.idle_waivers)


def _table(heads: list[str], rows: Iterable[Iterable[str]], align: str = "---") -> str:
    cells = [heads, ["---", *[align] * (len(heads) - 1)], *(map(_plain, row) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _plain(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", printable(text))


def _prose(text: str) -> str:
    """Code between backticks stays code, in which nothing is markup."""
    parts = re.split(r"((?<!`)`[^`]+`(?!`))", printable(text))
    return "".join(part if number % 2 else _plain(part) for number, part in enumerate(parts))
