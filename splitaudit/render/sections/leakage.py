"""The sections on leakage and on cold start, each a table and shares over time."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from splitaudit.phrases import duration, percent
from splitaudit.render.html.parts import Chart, Key, Section, View, colour, columns
from splitaudit.render.sections.axis import Axis, padded
from splitaudit.render.sections.readings import HOLDOUTS, Readings, holdout_name
from splitaudit.results import CheckResult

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
