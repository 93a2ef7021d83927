"""The sections on the split: a sample of users, leakage, cold start and shift."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from splitaudit.phrases import duration, percent
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Key,
    Row,
    Section,
    Table,
    View,
    colour,
    columns,
)
from splitaudit.render.outcome import told
from splitaudit.render.report.axis import Axis, padded
from splitaudit.render.report.charts import Binned, Series, categories, histograms, mark
from splitaudit.render.report.readings import HOLDOUTS, Readings, holdout_name
from splitaudit.render.report.reproduce import procedure
from splitaudit.render.text import printable
from splitaudit.results import Audit, CheckResult, Histogram, SampledUser, Subset

# A sign for the key, then Vega's shape, its area and its offset. Targets stand off the line, so
# that events at one time do not hide them.
_SYMBOLS: dict[Subset, tuple[str, str, int, int]] = {
    "train": ("●", "circle", 34, 0),
    "validation_input": ("■", "square", 30, 0),
    "test_input": ("■", "square", 30, 0),
    "validation_target": ("▲", "triangle-up", 62, 4),
    "test_target": ("▼", "triangle-down", 62, -4),
}


def split(audit: Audit, axis: Axis, readings: Readings) -> Section | None:
    if not audit.split:
        return None
    blocks = [
        f"{procedure(audit)} A model learns from train. It is then shown a user's "
        "input, which is their history so far, and is scored on their targets.",
        _histories(audit, axis, audit.split.sample),
        readings.table("integrity-checks", "Are the subsets sound?", "integrity", "sizes"),
        readings.table("shortcut-checks", "Can a shortcut find the targets?", "shortcuts"),
    ]
    return Section("split", "Split", blocks)


def _histories(audit: Audit, axis: Axis, sample: list[SampledUser]) -> Chart | None:
    if not sample:
        return None
    drawn = {role for user in sample for held in user.subsets for role in _roles(held)}
    return Chart(
        "chart-sample",
        f"What the split does to the events of {len(sample)} user{'s' * (len(sample) > 1)}",
        axis.spec("histories"),
        {"": _view(audit, axis, sample)},
        note=("Time runs to the right" if axis.ordered else "Events are in the order of the files")
        + (f", in fold {len(audit.folds)}" if audit.folds else "")
        + ". An input event that is also in train is drawn as train; long histories are thinned.",
        key=[
            Key(SUBSETS[role], colour(role), _SYMBOLS[role][0])
            for role in _SYMBOLS
            if role in drawn
        ],
        height=24 * len(sample),
        width="full",
        zoom=_span(axis, sample),
    )


def _view(audit: Audit, axis: Axis, sample: list[SampledUser]) -> View:
    events = [
        _event(
            row, axis.x(time), role, axis.moment(time) if axis.ordered else f"Event {time}", held
        )
        for row, user in enumerate(sample)
        for time, held in zip(user.times, user.subsets, strict=True)
        for role in _roles(held)
    ]
    line = {"colour": colour("line"), "size": 1.5, "lift": 0}
    lines = [
        line
        | {"row": row, "start": axis.x(min(user.times)), "end": axis.x(max(user.times))}
        | {"tip": f"{user.events:,} events"}
        for row, user in enumerate(sample)
    ]
    end = audit.stats["train"].last_time
    marks = [] if end is None else [mark(axis.x(end), f"Training ends {axis.day(end)}")]
    data = {"events": columns(events), "lines": columns(lines), "marks": columns(marks)}
    users = [printable(user.user)[:60] for user in sample]
    return View(data, {"users": users, "grain": axis.grain})


def _span(axis: Axis, sample: list[SampledUser]) -> tuple[float, float]:
    times = [axis.x(time) for user in sample for time in user.times]
    if axis.ordered:
        times = [time for time in times if axis.bulk[0] <= time <= axis.bulk[1]] or times
    return padded(min(times), max(times))


def _roles(held: Sequence[Subset]) -> list[Subset]:
    """Train and the targets, or else the input that holds the event."""
    return [name for name in held if not name.endswith("input")] or [*held[:1]]


def _event(row: int, x: float, role: Subset, when: str, held: Sequence[Subset]) -> dict[str, Any]:
    _, shape, size, lift = _SYMBOLS[role]
    tip = f"{when}: {', '.join(SUBSETS[name].lower() for name in held)}"
    look = {"colour": colour(role), "shape": shape, "size": size, "lift": lift}
    return {"row": row, "time": x, "tip": tip} | look


ENOUGH = 40
OVER_TIME = {
    "future-training": "Share of targets that come before the end of training",
    "item-leakage": "Share of targets whose item train also has later",
    "cold-items": "Share of targets on items that train lacks",
    "cold-users": "Share of target users whom train lacks",
}


class Line(NamedTuple):
    name: str
    colour: str
    result: CheckResult
    axis: Axis


def leakage(axis: Axis, readings: Readings) -> Section | None:
    ids = ["future-training", "item-leakage"]
    return _section("leakage", "Leakage", ids, axis, readings)


def cold_start(axis: Axis, readings: Readings) -> Section | None:
    return _section("cold-start", "Cold start", ["cold-items", "cold-users"], axis, readings)


def over_time(id: str, lines: Sequence[Line]) -> Chart | None:
    """Nothing where no target is flagged, or where all fall in one stretch."""
    lines = [
        line
        for line in lines
        if len(line.result.details.get("over_time", {}).get("starts", ())) > 1
    ]
    if not any(line.result.count for line in lines):
        return None
    widest = max(line.result.details["over_time"]["width"] for line in lines)
    points = [point for line in lines for point in _points(line, widest)]
    times = [float(point["time"]) for point in points]
    top = max(float(point["share"]) for point in points) or 1
    span = padded(min(times), max(times), 0.03)
    view = View(
        {"points": columns(points)}, {"span": span, "top": top, "grain": lines[0].axis.grain}
    )
    return Chart(
        f"chart-{id}",
        OVER_TIME[id],
        lines[0].axis.spec("shares"),
        {"": view},
        note="By the time of the target.",
        key=[Key(line.name, line.colour, "●") for line in lines],
    )


def _section(id: str, title: str, ids: list[str], axis: Axis, readings: Readings) -> Section | None:
    table = readings.table(f"{id}-checks", "", title.lower())
    if not table:
        return None
    charts = [over_time(id, [_line(r, axis) for r in readings.on(id, HOLDOUTS)]) for id in ids]
    return Section(id, title, [readings.message(ids[0], "test"), *charts, table])


def _line(result: CheckResult, axis: Axis) -> Line:
    return Line(holdout_name(result), colour(f"{result.on}_target"), result, axis)


def _points(line: Line, widest: float) -> Iterator[dict[str, float | str]]:
    """Stretches are joined to the `widest` and to `ENOUGH` targets, to calm the noise."""
    series, axis = line.result.details["over_time"], line.axis
    stretched = len(series["starts"])
    wanted = max(widest // series["width"], ENOUGH * stretched // sum(series["totals"]))
    joined = max(min(wanted, stretched // 3), 1)
    width, first = joined * series["width"], series["starts"][0]
    stretches = zip(series["starts"], series["counts"], series["totals"], strict=True)
    length = duration(width) if axis.dated else f"{width:,} steps"
    for number, group in groupby(stretches, key=lambda stretch: (stretch[0] - first) // width):
        starts, counts, totals = zip(*group, strict=True)
        count, total = sum(counts), sum(totals)
        yield {
            "time": axis.x((starts[0] + starts[-1] + series["width"]) / 2),
            "share": round(count / total, 5),
            "colour": line.colour,
            "tip": f"{line.name}, {length} from {axis.day(first + number * width)}: "
            f"{count:,} of {total:,} ({percent(count / total)})",
        }


# The title, then the name and the colour of what the targets are held against.
SHIFTS: dict[str, tuple[str, str, Subset]] = {
    "gap-shift": ("Time since the user's previous event", "All events", "prepared"),
    "position-shift": ("Position in the user's history", "All events", "prepared"),
    "popularity-shift": ("Popularity of the item in train", "Train", "train"),
    "activity-shift": ("Length of the user's history", "All users", "prepared"),
}
_TENTHS = ("top tenth", "2nd", "3rd", *(f"{n}th" for n in range(4, 11)))
_DISTANCES = {
    "wasserstein": "Wasserstein",
    "energy": "Energy",
    "jensen_shannon": "Jensen–Shannon",
    "hellinger": "Hellinger",
    "total_variation": "Total variation",
}


def shift(readings: Readings) -> Section | None:
    table = readings.table("shift-checks", "", "shift")
    if not table:
        return None
    charts = []
    for id in SHIFTS:
        found = readings.on(id, HOLDOUTS)
        named = [(holdout_name(r), colour(f"{r.on}_target"), r) for r in found]
        charts.append(shift_chart(id, named, told(found[-1])) if found else None)
    lede = (
        "A metric speaks for real traffic only if the targets resemble it. "
        "The further a line is from the bars, the less they do."
    )
    return Section("shift", "Shift", [lede, *charts, table, _distances(readings)])


def shift_chart(id: str, named: Sequence[tuple[str, str, CheckResult]], note: str) -> Chart:
    """The targets of each (name, colour, result) as lines, over the last one's reference."""
    title, reference, paint = SHIFTS[id]
    drawn = [(reference, colour(paint), named[-1][2].details, "reference")]
    drawn += [(name, own, result.details, "targets") for name, own, result in named]
    if id == "popularity-shift":
        series = [Series(name, own, d[key], key == "reference") for name, own, d, key in drawn]
        names = [f"Train's items by popularity: {tenth}" for tenth in _TENTHS]
        view = categories([*names, "Items that train lacks"], series, ["top", *_TENTHS[1:], "cold"])
    else:
        binned = [
            Binned(name, own, Histogram(edges=d["edges"], counts=d[key]), key == "reference")
            for name, own, d, key in drawn
        ]
        view = histograms(binned, timed=id == "gap-shift")
    key = [Key(name, own, "■" if kind == "reference" else "━") for name, own, _, kind in drawn]
    return Chart(f"chart-{id}", title, "columns", {"": view}, note, key)


def _distances(readings: Readings) -> Table | None:
    found = readings.on("gap-shift", HOLDOUTS)
    rows: list[Row] = [
        [name, *(Cell(f"{r.details[key]:.3f}", r.details[key]) for r in found)]
        for key, name in _DISTANCES.items()
        if found and all(key in result.details for result in found)
    ]
    head = ["Distance", *(result.on.capitalize() for result in found)]
    note = "Between the two histograms of gaps. The first two use the scale log(1 + seconds)."
    return Table("gap-distances", "Other distances between the gaps", head, rows, note, folded=True)
