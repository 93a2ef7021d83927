"""A finding's evidence as a chart, and small pictures that fit in a table's cell."""

from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

from markupsafe import Markup

from splitaudit.render.html.parts import Chart, Key, View, colour, columns
from splitaudit.render.text import printable
from splitaudit.results import Evidence

_WIDTH, _HEIGHT = 96, 28
_MOST_LABELS = 8
_PHONE_LINE = 50  # The characters of an axis' title that fit in a line.


class Stroke(NamedTuple):
    """Points to draw in a small picture. `style` has its classes in the style sheet."""

    style: str
    x: Sequence[float]
    y: Sequence[float | None]


def evidence_chart(id: str, subject: str, evidence: Evidence, paint: str, note: str) -> Chart:
    """The evidence as a chart with axes and a legend, with its points in the colour `paint`."""
    labels = [*map(printable, evidence.labels)]
    names = labels or [f"{evidence.x_title}: {x:,.4g}" for x in evidence.x]
    points = (
        {"x": x, "y": y, "colour": paint, "tip": f"{name}\n{evidence.y_title}: {y:,.3g}"}
        for x, y, name in zip(evidence.x, evidence.y, names, strict=True)
    )
    band = sorted(zip(evidence.x, evidence.low, evidence.high or evidence.low, strict=False))
    ticks = evidence.x if len(labels) <= _MOST_LABELS else [evidence.x[0], evidence.x[-1]]
    bars = _are_bars(evidence)
    params = {
        "span": _range(evidence.x, 0.5 if bars else 0.05),
        "extent": _range([*evidence.y, *evidence.low, *evidence.high, *[0] * bars], 0.06),
        "bars": bars,
        "joined": evidence.joined,
        "ticks": ticks,
        "labels": {f"{x:g}": label for x, label in zip(evidence.x, labels, strict=False)},
    }
    titles = {"x_title": evidence.x_title, "y_title": evidence.y_title}
    data = {
        "titles": {axis: [wrap(title, _PHONE_LINE)] for axis, title in titles.items()},
        "points": columns(points),
        "band": columns({"x": x, "low": low, "high": high} for x, low, high in band),
    }
    key = [
        Key(evidence.points or "Measured", paint, "●"),
        *[Key(evidence.reference, colour("quiet"), "■" if evidence.high else "━")] * bool(band),
    ]
    title = f"{printable(subject)}: {evidence.title[:1].lower()}{evidence.title[1:]}"
    spec = "evidence-by-label" if labels else "evidence"
    return Chart(id, title, spec, {"": View(data, params)}, note, key, height=170)


def evidence_picture(evidence: Evidence, status: str) -> Markup:
    """The evidence in small, in the colour of a status."""
    order = sorted(range(len(evidence.low)), key=evidence.x.__getitem__)
    edge = [(evidence.x[n], evidence.low[n]) for n in order]
    edge += [(evidence.x[n], evidence.high[n]) for n in reversed(order) if evidence.high]
    strokes = (
        [Stroke("band" if evidence.high else "rule", *zip(*edge, strict=True))] if edge else []
    )
    if _are_bars(evidence):
        points = zip(evidence.x, evidence.y, strict=True)
        bars = [Stroke(f"{status} wide", (x, x), (0, y)) for x, y in points]
        floor = Stroke("rule", _range(evidence.x, 0.5), (0, 0))
        return small_picture(evidence.title, [floor, *strokes, *bars])
    own = Stroke(status if evidence.joined else f"{status} dots", evidence.x, evidence.y)
    return small_picture(evidence.title, [*strokes, own])


def _are_bars(evidence: Evidence) -> bool:
    """Whether the points are a few named amounts."""
    return 0 < len(evidence.labels) <= _MOST_LABELS and not evidence.joined


def _range(values: Sequence[float], margin: float) -> list[float]:
    """From the least value to the greatest, with this share of that range on either side."""
    least, greatest = min(values, default=0), max(values, default=0)
    room = (greatest - least) * margin or 1
    return [least - room, greatest + room]


def small_picture(title: str, strokes: Sequence[Stroke], y_range: Sequence[float] = ()) -> Markup:
    """An inline SVG without axes, which takes in `y_range`. A thousand of them must be light."""
    xs = [x for stroke in strokes for x in stroke.x]
    ys = [*y_range, *(y for stroke in strokes for y in stroke.y if y is not None)]
    if not xs or not ys:
        return Markup()
    left, width, top, height = min(xs), max(xs) - min(xs), max(ys), max(ys) - min(ys)
    paths = []
    for stroke in strokes:
        points = [
            (round(_WIDTH * _share(x - left, width)), round(_HEIGHT * _share(top - y, height)))
            for x, y in zip(stroke.x, stroke.y, strict=True)
            if y is not None
        ]
        if points:
            paths.append(f'<path class="{stroke.style}" d="{_path(points, stroke.style)}"/>')
    picture = Markup('<svg role="img" aria-label="{}">{}</svg>')
    return picture.format(title, Markup("".join(paths)))


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.5


def _path(points: list[tuple[int, int]], style: str) -> str:
    """SVG path data: dots, or a line without the points that lie within its level parts."""
    if "dots" in style:
        return "".join(f"M{x} {y}h0" for x, y in dict.fromkeys(points))
    inner = zip(points, points[1:], points[2:], strict=False)
    turns = [point for before, point, after in inner if not before[1] == point[1] == after[1]]
    return "M" + " ".join(f"{x} {y}" for x, y in (points[0], *turns, points[-1]))
