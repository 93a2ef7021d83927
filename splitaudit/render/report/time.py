"""The sections on when the events happened, and on repeats."""

from typing import Any

from splitaudit.render.html.parts import Block, Chart, Key, Section, colour, sentences
from splitaudit.render.report.axis import Axis
from splitaudit.render.report.charts import (
    LANE_HEIGHT,
    SPLIT,
    band,
    lanes_view,
    mark,
    subset_lanes,
    whole_span,
)
from splitaudit.render.report.data import by_subset, distribution, shown_subsets
from splitaudit.render.report.readings import Readings, was_filtered
from splitaudit.results import Audit, Subset

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
HOURS = tuple(f"{hour:02}:00" for hour in range(24))
_EPISODES = {"logging-gaps": ("Gap", "warning"), "traffic-spikes": ("Spike", "link")}


def time(audit: Audit, axis: Axis, readings: Readings) -> Section | None:
    if not axis.ordered:
        return None
    hours = by_subset(
        audit,
        "chart-hours",
        f"Events by hour of the day ({audit.timeline.zone})",
        lambda stats: {} if axis.dates_only else dict(zip(HOURS, stats.by_hour, strict=False)),
    )
    weekdays = by_subset(
        audit,
        "chart-weekdays",
        "Events by weekday",
        lambda stats: dict(zip(WEEKDAYS, stats.by_weekday, strict=False)),
    )
    blocks: list[Block] = [
        readings.message("timestamp-collisions", "prepared"),
        _timeline(audit, axis, readings),
        weekdays,
        hours,
        readings.table("time-checks", "What the times can tell", "time"),
    ]
    return Section("time", "Time", blocks)


def _timeline(audit: Audit, axis: Axis, readings: Readings) -> Chart:
    drawn = ("raw", "prepared", *(() if audit.folds else SPLIT))
    lanes = subset_lanes(audit, axis, [name for name in shown_subsets(audit) if name in drawn])
    episodes = {id: _episodes(readings, axis, id, len(lanes)) for id in _EPISODES}
    marks, bands = _cuts(audit, axis), [one for own in episodes.values() for one in own]
    outside = readings.get("implausible-times", "raw")
    note = sentences(
        "Each row has its own scale." if len(lanes) > 1 else "",
        "Dashed lines are the folds' cuts." if audit.folds and marks else "",
        f"Implausible times ({outside.count:,}) are not drawn."
        if outside and outside.count
        else "",
        "Drag across the chart to zoom.",
    )
    span = whole_span(axis)
    return Chart(
        "chart-timeline",
        "Events over time",
        axis.spec("lanes"),
        {period: lanes_view(lanes, period, marks, bands) for period in axis.periods},
        note=note,
        key=[
            Key(f"{name} in traffic", colour(paint), "░")
            for id, (name, paint) in _EPISODES.items()
            if episodes[id]
        ],
        height=max(LANE_HEIGHT * len(lanes), 130),
        width="full",
        choice="By",
        chosen=axis.fitting(span, 700),
        zoom=span,
    )


def _cuts(audit: Audit, axis: Axis) -> list[dict[str, Any]]:
    if audit.folds:
        return [
            mark(axis.x_after(cut), f"Fold {fold.fold} is cut at {axis.day(cut)}") | {"name": ""}
            for fold in audit.folds
            if (cut := fold.cuts.get("test")) is not None
        ]
    cuts = sorted(audit.split.cuts.items()) if audit.split else []
    return [
        mark(axis.x_after(cut), f"{name.capitalize()} cut {axis.day(cut)}", len(cuts) - number)
        for number, (name, cut) in enumerate(cuts, 1)
    ]


def _episodes(readings: Readings, axis: Axis, id: str, lanes: int) -> list[dict[str, Any]]:
    result, (name, paint) = readings.get(id, "prepared"), _EPISODES[id]
    return [
        band(
            axis.x(episode["start"]),
            axis.x(episode["end"]),
            range(lanes),
            colour(paint),
            f"{name} from {axis.day(episode['start'])}: {episode['events']:,} events "
            f"against a usual {episode['expected']:,}",
        )
        for episode in (result.details.get("episodes", []) if result else [])
    ]


def repeats(audit: Audit, readings: Readings) -> Section | None:
    found = readings.on("repeat-events", ["raw", "prepared"])
    if not found:
        return None
    if not any(result.count for result in found):
        return Section("repeats", "Repeats", ["No user has two events on the same item."])
    kept = bool(found[-1].count) or not was_filtered(audit)
    chosen: Subset = "prepared" if kept else "raw"
    blocks = [
        found[-1].message
        if kept
        else f"Preprocessing removed every repeat. Before it, {found[0].message}",
        readings.table("repeat-checks", "", "repeats"),
        distribution(audit, "user_repeats", chosen),
    ]
    return Section("repeats", "Repeats", blocks)
