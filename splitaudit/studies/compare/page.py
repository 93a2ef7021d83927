"""The HTML report of a comparison."""

from collections.abc import Sequence
from typing import Any

from splitaudit.render.html.axis import Axis
from splitaudit.render.html.charts import (
    LEAKAGE_KEY,
    SPLIT,
    Lane,
    busy_span,
    lanes_view,
    leakage_bands,
    whole_span,
)
from splitaudit.render.html.checks import (
    OVER_TIME,
    SCOPES,
    SHIFTS,
    ResultIndex,
    ShareSeries,
    check_label,
    result_cell,
    share_over_time,
    shift_chart,
)
from splitaudit.render.html.page import Opening, ShownReach, log_facts, page
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Key,
    Section,
    Table,
    View,
    colour,
    sentences,
    series_colour,
)
from splitaudit.render.html.recipe import recipe
from splitaudit.render.outcome import left_out_sentences, problem_sentence
from splitaudit.render.protocol import methods
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY, CheckResult, Scope, Status
from splitaudit.studies.compare.result import Compared, Comparison
from splitaudit.studies.compare.text import reach_of_splits, skipped_checks, summary

_MOST_BARS = 12_000  # For each choice of period, to keep the page under 2 MB.


def render_comparison(comparison: Comparison) -> str:
    """The text of compare.html."""
    splits = [s.model_copy(update={"name": printable(s.name)}) for s in comparison.splits]
    axes = {split.name: Axis(split.audit) for split in splits}
    sections = [
        Section("over-time", "Over time", _over_time(splits, axes)),
        Section("shift", "Shift", _shifts(splits)),
    ]
    sections = [section for section in sections if any(section.blocks)]
    opening, _, rest = printable(comparison.advice.sentence).partition(": ")
    lines = {tuple(log_facts(split.audit)) for split in splits}
    best = min((split.audit.verdict for split in splits), key=lambda own: SEVERITY.get(own, 0))
    tone: Status = best if best in ("error", "unverified") else "info"
    first_screen = Opening(
        "ok" if comparison.advice.prefer else tone,
        (f"{opening}:", rest),
        lines.pop() if len(lines) == 1 else [],
        ShownReach(reach_of_splits(comparison, left_out_sentences), skipped_checks(comparison)),
        cautions=[split.audit.untold_cautions for split in splits],
        blocks=[comparison.advice.cost, summary(comparison), _timeline(splits, axes)],
    )
    sections.append(Section("checks", "Every check", [_every_check(splits)]))
    recipes = [
        recipe(one.audit, methods(one.audit), f"inputs-{n}")._replace(
            title=f"Methods of {one.name}"
        )
        for n, one in enumerate(splits, 1)
    ]
    return page(
        "compare.html",
        first_screen,
        sections,
        recipes,
        comparison.run,
        splits=splits,
        told=problem_sentence,
    )


def _timeline(splits: Sequence[Compared], axes: dict[str, Axis]) -> Chart | None:
    """The chart of events over time, with a lane for each split that can share its axis."""
    timed = [split for split in splits if axes[split.name].ordered]
    if not timed:
        return None
    first = axes[timed[0].name]
    period = first.fitting(busy_span(timed[0].audit, first)[0])
    drawn = [split for split in timed if period in axes[split.name].periods]
    lanes = [_lane(split, splits.index(split), axes[split.name]) for split in drawn]
    bands = [
        band
        for number, split in enumerate(drawn)
        for band in leakage_bands(split.audit, axes[split.name], {"test_target": number})
    ]
    whole = _covering([whole_span(lane.axis) for lane in lanes])
    span = _covering([busy_span(split.audit, axes[split.name])[0] for split in drawn])
    absent = [split.name for split in splits if split.name not in {one.name for one in drawn}]
    note = sentences(
        "Subsets are drawn in front of each other, on one scale for each split.",
        "Zoom out for the earliest events." if span != whole else "",
        f"Not on this axis: {', '.join(absent)}." if absent else "",
    )
    shading = LEAKAGE_KEY._replace(label="Test targets before the end of training")
    subsets = [name for name in SPLIT if any(name in lane.subsets for lane in lanes)]
    return Chart(
        "timeline",
        "When each split trains and when it tests",
        first.spec("lanes"),
        _views(lanes, period, bands, span),
        note=note,
        key=[Key(SUBSETS[name], colour(name)) for name in subsets] + [shading] * bool(bands),
        height=max(200, 80 * len(lanes)),
        width="full",
        choice="By",
        chosen=period,
        zoom=whole,
        axes=(first.title, "Events"),
    )


def _views(
    lanes: Sequence[Lane], chosen: str, bands: list[dict[str, Any]], span: tuple[float, float]
) -> dict[str, View]:
    """The chart's data for each period that all lanes have, unless it makes too many bars."""
    shared = [
        name for name in lanes[0].axis.periods if all(name in one.axis.periods for one in lanes)
    ]
    views = {name: lanes_view(lanes, name, bands=bands, span=span) for name in shared}
    return {
        n: v for n, v in views.items() if n == chosen or len(v.data["counts"]["at"]) < _MOST_BARS
    }


def _lane(split: Compared, number: int, axis: Axis) -> Lane:
    """A split's lane of the timeline; with folds, that of the last."""
    audit = split.audit
    name = _with_fold(split.name, audit.folds[-1].fold if audit.folds else None)
    subsets = {subset: audit.stats[subset] for subset in SPLIT if subset in audit.stats}
    return Lane(name, series_colour(number), subsets, axis)


def _with_fold(name: str, fold: int | None) -> str:
    """A split's name in a chart, with the fold that is drawn."""
    return f"{name}, fold {fold}" if fold else name


def _covering(spans: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The shortest span that holds all the spans."""
    return min(span[0] for span in spans), max(span[1] for span in spans)


def _results(splits: Sequence[Compared], id: str) -> list[tuple[str, str, CheckResult]]:
    """The label, colour and test result of each split in which a check ran."""
    return [
        (_with_fold(split.name, result.fold), series_colour(number), result)
        for number, split in enumerate(splits)
        if (result := split.on_test(id))
    ]


def _over_time(splits: Sequence[Compared], axes: dict[str, Axis]) -> list[Chart | None]:
    """A chart over time for each check that has one, with a line for each split."""
    dated = any(axis.dated for axis in axes.values())
    return [
        share_over_time(
            id,
            [
                ShareSeries(_with_fold(split.name, result.fold), series_colour(n), result, axis)
                for n, split in enumerate(splits)
                if (result := split.on_test(id)) and (axis := axes[split.name]).dated == dated
            ],
        )
        for id in OVER_TIME
    ]


def _shifts(splits: Sequence[Compared]) -> list[Chart | None]:
    """A chart for each shift check, with a line for each split's test targets."""
    return [
        shift_chart(id, found, f"Lines are test targets. Bars are the reference of {found[-1][0]}.")
        for id in SHIFTS
        if (found := _results(splits, id))
    ]


def _every_check(splits: Sequence[Compared]) -> Table:
    """The table of all checks that found something, with a column for each split."""
    index = [ResultIndex(split.audit) for split in splits]
    scopes: list[Scope] = ["test", "prepared"]
    rows = [
        [Cell(check_label(id), note=f"{name}, on {SCOPES[on]}"), *map(result_cell, found)]
        for on in scopes
        for name, id in {c.name: c.id for s in splits for c in s.audit.checks if c.on == on}.items()
        for found in [[one.worst.get((name, on)) for one in index]]
        if any(result and (result.value or result.status in SEVERITY) for result in found)
    ]
    head = [Cell(split.name, colour=series_colour(n)) for n, split in enumerate(splits)]
    note = (
        "A dash is a check that did not run. Checks that found nothing in any split, or ran in "
        "none, are left out. compare.json has them all."
    )
    if any(check.column is not None for split in splits for check in split.audit.checks):
        note += (
            " A check of several columns has a row for each at fault, with a dash where it is not."
        )
    return Table("all-checks", "", ["Check", *head], rows, note)
