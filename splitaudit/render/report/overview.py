"""The first screen: the verdict, a line on the data, and one picture of the split."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from splitaudit.phrases import counted, percent
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Key,
    Table,
    View,
    colour,
    columns,
    count_cell,
    sentences,
)
from splitaudit.render.outcome import verdict_sentence
from splitaudit.render.report.axis import Axis, padded
from splitaudit.render.report.charts import (
    LANE_HEIGHT,
    SPLIT,
    band,
    busy_span,
    lanes_view,
    mark,
    subset_lanes,
)
from splitaudit.render.report.folds import SIGNS
from splitaudit.render.report.readings import Readings
from splitaudit.render.text import printable
from splitaudit.results import Audit, Instant, Subset


def verdict(audit: Audit) -> tuple[str, str]:
    """Its opening words, and the rest of the sentence."""
    sentence = verdict_sentence(audit).removeprefix("No split was given. ")
    if problems := audit.problems:
        lead = problems[0].lead
        opening, fold = sentence.partition(":")[0].removesuffix("."), lead.fold
        return f"{opening}:", f"{f'in fold {fold}, ' if fold else ''}{lead.headline}."
    opening, colon, rest = sentence.partition(":")
    return opening + colon, rest.strip()


def facts(audit: Audit) -> list[str]:
    raw, axis = audit.stats["raw"], Axis(audit)
    sizes = [counted(raw.events, "event"), counted(raw.users, "user"), counted(raw.items, "item")]
    if not audit.timeline.bulk:
        return [source_name(audit), *sizes, "no times"]
    kind = ["dates only"] if axis.dates_only else [] if axis.dated else ["counters, not dates"]
    return [source_name(audit), *sizes, axis.stretch(*audit.timeline.bulk), *kind]


def source_name(audit: Audit) -> str:
    paths = [PurePath(file.path) for file in audit.inputs]
    folders = {path.parent.name for path in paths}
    if len(paths) > 1 and len(folders) == 1 and (folder := folders.pop()):
        return printable(folder)
    more = f" and {counted(len(paths) - 1, 'more file')}" if len(paths) > 1 else ""
    return printable(paths[0].name + more)


TALLEST = 220


class _Span(NamedTuple):
    row: int
    subset: Subset
    events: int
    first: Instant
    last: Instant


def fold_spans(audit: Audit, axis: Axis) -> Chart:
    height, spans = min(len(audit.folds) * 32, TALLEST), _spans(audit)
    # Far enough back to show train, and near enough to tell the folds' tests apart.
    begin, end = axis.bulk
    tested = min((axis.x(span.first) for span in spans if span.subset != "train"), default=begin)
    start = max(begin, tested - max(end - tested, (end - begin) / 100))
    lines = [_line(span, axis, height / len(audit.folds), (end - start) / 300) for span in spans]
    names = [f"{SIGNS.get(fold.verdict, '')} fold {fold.fold}" for fold in audit.folds]
    span = padded(start, end + (axis.x_after(0) - axis.x(0)))
    params = {"users": names, "span": span, "grain": axis.grain}
    return Chart(
        "overview",
        "When each fold trains and when it tests",
        axis.spec("histories"),
        {"": View({"lines": columns(lines), "events": {}, "marks": {}}, params)},
        note="The log goes further back than is drawn." if start > begin else "",
        key=_key(audit),
        height=height,
        width="full",
    )


def _spans(audit: Audit) -> list[_Span]:
    return [
        _Span(row, name, stats.events, stats.first_time, stats.last_time)
        for row, fold in enumerate(audit.folds)
        for name in SPLIT
        if (stats := fold.stats.get(name))
        if stats.first_time is not None and stats.last_time is not None
    ]


def _line(span: _Span, axis: Axis, room: float, shortest: float) -> dict[str, Any]:
    row, subset, events, first, last = span
    return {
        "row": row,
        "start": axis.x(first),
        "end": max(axis.x_after(last), axis.x(first) + shortest),
        "lift": round((SPLIT.index(subset) - 1) * room / 4.5, 2),
        "size": round(max(room / 4.5, 1), 2),
        "colour": colour(subset),
        "tip": f"Fold {row + 1}, {SUBSETS[subset].lower()}: {counted(events, 'event')}, "
        f"{axis.day(first)} to {axis.day(last)}",
    }


def _key(audit: Audit) -> list[Key]:
    verdicts = {fold.verdict for fold in audit.folds}
    return [
        *(Key(SUBSETS[name], colour(name)) for name in SPLIT if name in audit.stats),
        *(Key(level, colour("muted"), sign) for level, sign in SIGNS.items() if level in verdicts),
    ]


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
