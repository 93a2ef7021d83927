"""The one picture of a comparison: each split in a lane along a shared time axis."""

from collections.abc import Sequence
from typing import Any

from splitaudit.evaluation.comparison import Compared
from splitaudit.render.html.parts import (
    SUBSETS,
    Chart,
    Key,
    View,
    colour,
    sentences,
    series_colour,
)
from splitaudit.render.sections.axis import Axis
from splitaudit.render.sections.lanes import SPLIT, Lane, busy_span, lanes_view, whole_span
from splitaudit.render.sections.overview import SHADED, leaks

MOST_BARS = 12_000  # For each choice of period, to keep the page under 2 MB.


def timeline(splits: Sequence[Compared], axes: dict[str, Axis]) -> Chart | None:
    """The splits whose times can share an axis, each in one lane."""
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
        for band in leaks(split.audit, axes[split.name], {"test_target": number})
    ]
    whole = _covering([whole_span(lane.axis) for lane in lanes])
    span = _covering([busy_span(split.audit, axes[split.name])[0] for split in drawn])
    absent = [split.name for split in splits if split.name not in {one.name for one in drawn}]
    note = sentences(
        "Subsets are drawn in front of each other, on one scale for each split.",
        SHADED.replace("targets", "test targets") if bands else "",
        "Zoom out for the earliest events." if span != whole else "",
        f"Not on this axis: {', '.join(absent)}." if absent else "",
    )
    subsets = [name for name in SPLIT if any(name in lane.subsets for lane in lanes)]
    return Chart(
        "timeline",
        "When each split trains and when it tests",
        first.spec("lanes"),
        _views(lanes, period, bands, span),
        note=note,
        key=[Key(SUBSETS[name], colour(name)) for name in subsets],
        height=max(200, 80 * len(lanes)),
        width="full",
        choice="By",
        chosen=period,
        zoom=whole,
    )


def _views(
    lanes: Sequence[Lane], chosen: str, bands: list[dict[str, Any]], span: tuple[float, float]
) -> dict[str, View]:
    """For each period that all lanes have, unless it makes too many bars."""
    shared = [
        name for name in lanes[0].axis.periods if all(name in one.axis.periods for one in lanes)
    ]
    views = {name: lanes_view(lanes, name, bands=bands, span=span) for name in shared}
    return {
        n: v for n, v in views.items() if n == chosen or len(v.data["counts"]["at"]) < MOST_BARS
    }


def _lane(split: Compared, number: int, axis: Axis) -> Lane:
    audit = split.audit
    name = split.name + (f", fold {audit.folds[-1].fold}" if audit.folds else "")
    subsets = {subset: audit.stats[subset] for subset in SPLIT if subset in audit.stats}
    return Lane(name, series_colour(number), subsets, axis)


def _covering(spans: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return min(span[0] for span in spans), max(span[1] for span in spans)
