"""The HTML report of a comparison."""

from collections.abc import Sequence

from splitaudit.checks.catalogue import all_checks
from splitaudit.evaluation.comparison import Compared, Comparison
from splitaudit.render.compare_table import reach_of_splits, summary
from splitaudit.render.compare_timeline import timeline
from splitaudit.render.figures import told
from splitaudit.render.html.page import page
from splitaudit.render.html.parts import (
    Cell,
    Chart,
    Section,
    Table,
    series_colour,
)
from splitaudit.render.sections.axis import Axis
from splitaudit.render.sections.facts import facts
from splitaudit.render.sections.leakage import OVER_TIME, Line, over_time
from splitaudit.render.sections.readings import SCOPES, Readings, label, reading
from splitaudit.render.sections.reproduce import reproduce
from splitaudit.render.sections.shift import SHIFTS, shift_chart
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY, CheckResult, Scope


def render_comparison(comparison: Comparison) -> str:
    splits = [s.model_copy(update={"name": printable(s.name)}) for s in comparison.splits]
    axes = {split.name: Axis(split.audit) for split in splits}
    charted = {
        "over-time": ("Over time", _over_time(splits, axes)),
        "shift": ("Shift", _shifts(splits)),
    }
    sections = [Section(id, title, own) for id, (title, own) in charted.items() if any(own)]
    opening, _, rest = printable(comparison.advice.sentence).partition(": ")
    lines = {tuple(facts(split.audit)) for split in splits}
    best = min((split.audit.verdict for split in splits), key=lambda own: SEVERITY.get(own, 0))
    tone = best if best in ("error", "unverified") else "info"
    return page(
        "compare.html",
        comparison=comparison,
        splits=splits,
        verdict=(f"{opening}:", rest),
        tone="ok" if comparison.advice.prefer else tone,
        facts=lines.pop() if len(lines) == 1 else [],
        reach=reach_of_splits(comparison),
        summary=summary(comparison),
        timeline=timeline(splits, axes),
        sections=[*sections, Section("checks", "Every check", [_every_check(splits)])],
        recipes=[reproduce(split.audit, f"inputs-{n}") for n, split in enumerate(splits, 1)],
        told=told,
    )


def _results(splits: Sequence[Compared], id: str) -> list[tuple[str, str, CheckResult]]:
    return [
        (split.name, series_colour(number), result)
        for number, split in enumerate(splits)
        if (result := split.on_test(id))
    ]


def _over_time(splits: Sequence[Compared], axes: dict[str, Axis]) -> list[Chart | None]:
    dated = any(axis.dated for axis in axes.values())
    return [
        over_time(
            id,
            [
                Line(*one, axes[one[0]])
                for one in _results(splits, id)
                if axes[one[0]].dated == dated
            ],
        )
        for id in OVER_TIME
    ]


def _shifts(splits: Sequence[Compared]) -> list[Chart | None]:
    return [
        shift_chart(id, found, f"Lines are test targets. The bars are those of {found[-1][0]}.")
        for id in SHIFTS
        if (found := _results(splits, id))
    ]


def _every_check(splits: Sequence[Compared]) -> Table:
    readings = [Readings(split.audit) for split in splits]
    scopes: list[Scope] = ["test", "prepared"]
    rows = [
        [Cell(label(id), note=f"{id}, on {SCOPES[on]}"), *map(reading, found)]
        for on in scopes
        for id in all_checks()
        for found in [[one.get(id, on) for one in readings]]
        if any(result and (result.value or result.status in SEVERITY) for result in found)
    ]
    head = [Cell(split.name, colour=series_colour(n)) for n, split in enumerate(splits)]
    note = (
        "A dash is a check that did not run. Checks that found nothing in any split, or ran in "
        "none, are left out. compare.json has them all."
    )
    return Table("all-checks", "", ["Check", *head], rows, note)
