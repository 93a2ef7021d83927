"""The one picture of the first screen."""

from collections.abc import Mapping
from typing import Any

from splitaudit.phrases import percent
from splitaudit.render.html.parts import SUBSETS, Cell, Chart, Table, colour, count_cell, sentences
from splitaudit.render.sections.axis import Axis
from splitaudit.render.sections.fold_spans import fold_spans
from splitaudit.render.sections.lanes import (
    LANE_HEIGHT,
    SPLIT,
    band,
    busy_span,
    lanes_view,
    mark,
    subset_lanes,
)
from splitaudit.render.sections.readings import Readings
from splitaudit.results import Audit, Subset

SHADED = "Shaded: targets before the end of training."


def overview(audit: Audit, axis: Axis, readings: Readings) -> Chart | Table | None:
    if not axis.ordered:
        return _sizes(audit) if audit.split else None
    if audit.folds:
        return fold_spans(audit, axis)
    subsets: tuple[Subset, ...] = SPLIT if audit.split else ("prepared",)
    lanes = subset_lanes(audit, axis, subsets)
    span, left_out = busy_span(audit, axis)
    period, end = axis.fitting(span), audit.stats[subsets[0]].last_time
    marks = []
    bands = leaks(audit, axis, {name: n for n, lane in enumerate(lanes) for name in lane.subsets})
    if audit.split and end is not None:
        marks = [mark(axis.x_after(end), f"Training ends {axis.day(end)}")]
    note = sentences(
        f"Events by {period}{', each row on its own scale' if audit.split else ''}.",
        SHADED if bands else "",
        f"The earliest {percent(left_out)} of events are not drawn." if left_out else "",
    )
    return Chart(
        "overview",
        _title(audit, readings),
        axis.spec("lanes"),
        {"": lanes_view(lanes, period, marks, bands, span=span)},
        note=note,
        height=max(LANE_HEIGHT * len(lanes), 130),
        width="full",
    )


def leaks(audit: Audit, axis: Axis, lanes: Mapping[Subset, int]) -> list[dict[str, Any]]:
    """A band over the part of each lane of targets that lies before the end of training."""
    end = audit.stats["train"].last_time if "train" in audit.stats else None
    return [
        band(
            axis.x(first),
            axis.x_after(end),
            range(lane, lane + 1),
            colour("error"),
            "Before the end of training",
        )
        for name, lane in lanes.items()
        if name.endswith("target") and name in audit.stats and end is not None
        if (first := audit.stats[name].first_time) is not None and first < end
    ]


def _title(audit: Audit, readings: Readings) -> str:
    early = readings.get("future-training", "test")
    if not early or early.value is None:
        return "When the events of each subset happened" if audit.split else "When events happened"
    if not early.count:
        return "Training ends before the test begins"
    return "Train and the test overlap in time"


def _sizes(audit: Audit) -> Table:
    whole = audit.stats["prepared"].events
    rows = [
        [
            Cell(SUBSETS[name], colour=colour(name)),
            count_cell(stats.events, f"{percent(stats.events / whole)} of {whole:,}")._replace(
                bar=min(stats.events / whole, 1), colour=colour(name)
            ),
            count_cell(stats.users),
            count_cell(stats.items),
        ]
        for name in SPLIT
        if (stats := audit.stats.get(name))
    ]
    title = f"What {f'fold {audit.folds[-1].fold}' if audit.folds else 'the split'} holds"
    return Table("overview", title, ["Subset", "Events", "Users", "Items"], rows)
