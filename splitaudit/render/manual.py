"""The checks' docstrings as text for the terminal and as a page of the docs."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from textwrap import fill

from typer import style

from splitaudit.audit.registry import Check
from splitaudit.render.outcome import limits_text

_WIDTH = 96
_PREAMBLE = """\
# Checks

<!-- Generated from the checks' docstrings. Edit those, then run: python docs/generate.py -->

`splitaudit explain CHECK` prints any entry of this page. An **error** makes the evaluation
invalid and fails CI. **Unverified** means that the data cannot show whether it is valid. A
**warning** means that a score may not say what it is taken to say. A check without limits reports
a fact, as **info**, and [the config](config.md#checks) can give it limits. Checks on the log run on
`raw` and `prepared`, and are judged after preprocessing. Checks on the split run on `validation`
and `test`. Those of [Sampling](#sampling) belong to [that command](sampling.md), which also runs
those of [Negatives](#negatives), and takes its limits from `sampling.checks`. A report offers only
the fixes that suit its data and config."""


def listing(checks: Iterable[Check]) -> Iterator[str]:
    """What `explain` prints without an id: each check with its summary, by family."""
    for family, members in groupby(checks, lambda check: check.family):
        yield style(family.capitalize(), bold=True)
        yield from (f"  {check.id:<22} {check.summary}" for check in members)
        yield ""
    yield "For why a check matters and how to fix it: splitaudit explain CHECK"


def explanation(check: Check) -> Iterator[str]:
    """What `explain CHECK` prints: what the check measures, why it matters and how to fix it."""
    yield f"{style(check.id, bold=True)} ({_facts(check)})"
    parts = {"What it measures": check.measures, "Why it matters": check.why}
    for heading, text in (parts | {"How to fix it": check.fix}).items():
        yield from ["", style(heading, bold=True), _wrapped(text)]


def checks_page(checks: Iterable[Check]) -> str:
    """The Markdown of docs/checks.md."""
    checks = list(checks)
    rows = [f"| [`{c.id}`](#{c.id}) | {c.summary} | {_limits(c)} |" for c in checks]
    blocks = [_PREAMBLE, "\n".join(["| Check | Value | Default |", "|---|---|---|", *rows])]
    for family, members in groupby(checks, lambda check: check.family):
        blocks.append(f"## {family.capitalize()}")
        for check in members:
            blocks += [f"### {check.id}", f"*{_facts(check).capitalize()}.*", check.measures]
            blocks += [f"**Why it matters.** {check.why}", f"**How to fix it.** {check.fix}"]
    return "\n\n".join(blocks) + "\n"


def _facts(check: Check) -> str:
    """What a check runs on, and its default limits."""
    return f"on {' and '.join(check.scopes)}; {_limits(check)}"


def _limits(check: Check) -> str:
    return limits_text(check.limits, check.direction, "{:,g}".format) or "info"


def _wrapped(text: str) -> str:
    return "\n".join(fill(line, _WIDTH, break_on_hyphens=False) for line in text.split("\n"))
