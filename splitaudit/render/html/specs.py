"""The charts, in Altair. They hold no data, so they are built once and cached.

A `View` gives each its named datasets and the values of its params. Rows bring their own
`colour`, and their tooltip as `tip`.
"""

from typing import Any

import altair as alt

_INK, _MUTED, _LINE, _PAPER = (f"var(--{name})" for name in ("ink", "muted", "line", "paper"))
COLOUR = alt.Color("colour:N", scale=None)
_TIP = alt.Tooltip("tip:N")
_LANE_TEXT = 0.36  # The share of a lane's height that its label takes.


def all_specs() -> dict[str, Any]:
    """Every shared spec by name. Those over time come in one for dates and one for steps."""
    timed = {"lanes": _lanes, "shares": _shares, "histories": _histories}
    charts = {"columns": _columns(), "evidence": _evidence(), "evidence-by-label": _evidence(True)}
    charts["intervals"] = _intervals()
    for name, draw in timed.items():
        charts |= {f"{name}-by-date": draw(True), f"{name}-by-step": draw(False)}
    return charts


def _lanes(dated: bool) -> Any:
    """Counts over time in `lanes`, each scaled to its peak within `span`, over shaded `bands`.

    `counts` has series, at, length and count, in `unit`s from `origin`, which keeps the page
    small. The param `series` gives each its lane, colour and name.
    """
    scale = alt.Scale(domain=_expr("[0, length(names)]"), reverse=True, nice=False)
    top, floor = (alt.Y(f"{edge}:Q", scale=scale, axis=None) for edge in ("top", "floor"))
    when = "utcFormat(datum.start, format)" if dated else "'Step ' + format(datum.start, ',')"
    counts = (
        dataset("counts")
        .transform_calculate(start="round(origin + datum.at * unit)")
        .transform_calculate(end="round(datum.start + datum.length * unit)")
        .transform_filter("datum.end > span[0] && datum.start < span[1]")
        .transform_calculate(lane="series[datum.series].lane")
    )
    box = {"x": _time_axis("start", dated), "x2": "end", "y": top, "y2": "floor", "tooltip": _TIP}
    box |= {"color": COLOUR, "stroke": alt.Stroke("colour:N", scale=None)}
    bars = (
        counts.transform_joinaggregate(peak="max(count)", groupby=["lane"])
        .transform_calculate(
            floor="datum.lane + 1",
            top=f"datum.lane + 1 - max(0.01, {1 - _LANE_TEXT} * datum.count / datum.peak)",
            colour="series[datum.series].colour",
            tip=f"{when} + '\\n' + series[datum.series].name + ': ' + format(datum.count, ',')",
        )
        # The stroke hides the hairlines between bars, and keeps a bar under a pixel wide in sight.
        .mark_rect(clip=True, strokeWidth=0.7)
    )
    bands = dataset("bands").mark_rect(
        clip=True, fillOpacity=0.09, strokeOpacity=0.15, strokeWidth=1
    )
    floors, labels = _lane_labels(counts, top, floor)
    return layered(
        bands.encode(**box),
        floors,
        bars.encode(**box),
        *_marks(dated),
        *labels,
        span=[0, 1],
        grain=1,
        origin=0,
        unit=1,
        names=[],
        series=[],
        format="",
        per="",
    )


def _lane_labels(counts: Any, top: alt.Y, floor: alt.Y) -> tuple[Any, list[Any]]:
    """The layer of the lines under the lanes, and the layers of their names and peaks."""
    line = {"top": "datum.lane + 0.21", "floor": "datum.lane + 1", "name": "names[datum.lane]"}
    names = dataset("lanes").transform_calculate(**line)
    # Text cannot be measured here, so the peak follows a copy of the name, which is then covered.
    peak = "names[datum.lane] + '\u2003peak ' + format(datum.peak, ',') + ' ' + per"
    peaks = counts.transform_aggregate(peak="max(count)", groupby=["lane"])
    peaks = peaks.transform_calculate(**line | {"name": peak})
    font = {"align": "left", "x": 0, "fontSize": 12, "fontWeight": 500, "limit": _expr("width")}
    halo = font | {"stroke": _PAPER, "strokeWidth": 2, "strokeJoin": "round"}
    label = {"y": top, "text": "name:N"}
    return names.mark_rule(color=_LINE).encode(y=floor), [
        peaks.mark_text(**font, color=_MUTED).encode(**label),
        names.mark_text(**halo, color=_PAPER).encode(**label),
        names.mark_text(**font).encode(**label, color=COLOUR),
    ]


def _shares(dated: bool) -> Any:
    """A line chart of shares over time. `points` has time and share, up to `top`."""
    points = dataset("points").encode(
        _time_axis("time", dated), _amount_axis("share", "'~%'"), color=COLOUR, detail="colour:N"
    )
    dots = points.mark_circle(size=22, opacity=1)
    hover = points.mark_circle(size=250, opacity=0).encode(tooltip=_TIP)
    return layered(points.mark_line(strokeWidth=1.75), dots, hover, span=[0, 1], grain=1, top=1)


def _histories(dated: bool) -> Any:
    """A row of `events` over time for each of `users`, on `lines` from a start to an end."""
    axis = alt.Axis(
        title=None,
        grid=False,
        ticks=False,
        domain=False,
        labelExpr="users[datum.value]",
        labelLimit=90,
        labelOverlap="greedy",
    )
    row = alt.Y("row:O", axis=axis)
    lines = dataset("lines").mark_rule(clip=True, yOffset=_expr("datum.lift"))
    events = (
        dataset("events")
        .mark_point(filled=True, opacity=0.9, clip=True, yOffset=_expr("datum.lift"))
        .encode(
            _time_axis("time", dated),
            row,
            alt.Shape("shape:N", scale=None),
            alt.Size("size:Q", scale=None),
            color=COLOUR,
            tooltip=_TIP,
        )
    )
    lines = lines.encode(
        _time_axis("start", dated),
        row,
        alt.StrokeWidth("size:Q", scale=None),
        x2="end",
        color=COLOUR,
        tooltip=_TIP,
    )
    return layered(lines, *_marks(dated), events, span=[0, 1], grain=1, users=[])


def _columns() -> Any:
    """Amounts in numbered bins: `bars` are filled, `steps` are outlines laid over them.

    Both have bin and amount, up to `top`. The axis has `labels` at `ticks`, `tips` has a tooltip
    for each bin, and `limits` are level lines.
    """
    axis = alt.Axis(
        title=None,
        grid=False,
        values=_expr("ticks"),
        labelExpr="labels[floor(datum.value)]",
        labelOverlap="greedy",
        labelSeparation=7,
        labelFlush=1,
        labelLimit=_expr("max(width / length(ticks) - 8, 80)"),
    )
    scale = alt.Scale(domain=_expr("[0, bins]"), nice=False)
    x, y = alt.X("left:Q", scale=scale, axis=axis), _amount_axis("amount", "format")
    bars = (
        dataset("bars")
        .transform_calculate(left="datum.bin + 0.06", right="datum.bin + 0.94")
        .mark_rect(fillOpacity=_expr("fill"))
        .encode(x, y, x2="right", y2=alt.datum(0), color=COLOUR)
    )
    steps = (
        dataset("steps")
        .transform_calculate(left="[datum.bin + 0.001, datum.bin + 0.999]")
        .transform_flatten(["left"])
        .mark_line(strokeWidth=2, strokeJoin="round")
        .encode(x, y, color=COLOUR, detail="colour:N")
    )
    hover = (
        dataset("tips")
        .transform_calculate(left="datum.bin", right="datum.bin + 1")
        .mark_rect(color="transparent")
        .encode(x, x2="right", tooltip=_TIP)
    )
    limits = dataset("limits").mark_rule(strokeDash=[4, 3]).encode(y, color=COLOUR, tooltip=_TIP)
    return layered(
        bars, steps, hover, limits, fill=1, bins=1, top=1, ticks=[], labels=[], format="~%"
    )


def _evidence(labelled: bool = False) -> Any:
    """`points` with x and y, `joined` or as `bars` or alone, over a `band` from low to high.

    The axes cover `span` and `extent`.
    If `labelled`, the x axis has `labels` at `ticks`. `titles` has one row, with the lines of
    each axis' title.
    """
    named = {"values": _expr("ticks"), "labelExpr": "labels[datum.value]"} if labelled else {}
    axis = alt.Axis(
        title=None, grid=False, tickCount=5, labelOverlap="greedy", labelFlush=20, **named
    )
    x = alt.X("x:Q", axis=axis, scale=alt.Scale(domain=_expr("span"), zero=False, nice=False))
    scale = alt.Scale(domain=_expr("extent"), zero=False, nice=False)
    y_axis = alt.Axis(title=None, tickCount=4, ticks=False, domain=False)
    y, low, high = (alt.Y(f"{name}:Q", axis=y_axis, scale=scale) for name in ("y", "low", "high"))
    title, font = dataset("titles"), {"color": _MUTED, "fontSize": 11, "lineHeight": 13}
    above = {"x": 0, "y": _expr("5 - 13 * length(datum.y_title)"), "align": "left"}
    below = {"x": _expr("width / 2"), "y": _expr("height + 32")}
    band, quiet = dataset("band").encode(x), "var(--quiet)"
    points = dataset("points").encode(x, y, color=COLOUR)
    return layered(
        band.mark_area(color=quiet, opacity=0.45).encode(low, y2="high"),
        *(band.mark_line(color=quiet, strokeWidth=1.5).encode(edge) for edge in (low, high)),
        points.transform_filter("joined").mark_line(strokeWidth=1.25),
        points.transform_filter("bars").mark_rule(strokeWidth=14).encode(y2=alt.datum(0)),
        points.mark_circle(size=24, opacity=1),
        points.mark_circle(size=250, opacity=0).encode(tooltip=_TIP),
        title.mark_text(**font, **above).encode(text="y_title:N"),
        title.mark_text(**font, **below).encode(text="x_title:N"),
        span=[0, 1],
        extent=[0, 1],
        joined=False,
        bars=False,
        ticks=[],
        labels={},
    )


def _intervals() -> Any:
    """`rows` with a value from low to high, each under its label, and a line at 0 if `zero`."""
    axis = alt.Axis(title=None, grid=False, tickCount=4, labelOverlap="greedy")
    scale = alt.Scale(zero=False, nice=False, padding=8)
    value, low = (alt.X(f"{name}:Q", scale=scale, axis=axis) for name in ("value", "low"))
    heights = alt.Scale(domain=_expr("[0, count]"), reverse=True, nice=False)
    line, above = (alt.Y(f"{name}:Q", scale=heights, axis=None) for name in ("line", "above"))
    rows = dataset("rows").transform_calculate(line="datum.row + 0.66", above="datum.row + 0.26")
    font = {"align": "left", "x": 0, "fontSize": 12, "limit": _expr("width")}
    below = {"x": _expr("width / 2"), "y": _expr("height + 32"), "fontSize": 11}
    # Unseen, it lies on the first row, since Vega warns of a layer without data.
    origin = rows.transform_filter("!datum.row").transform_calculate(value="zero ? 0 : datum.value")
    # For the same reason, a row without an interval has one of no length.
    ends = {end: f"isValid(datum.{end}) ? datum.{end} : datum.value" for end in ("low", "high")}
    spans = rows.transform_calculate(**ends)
    label = {"y": above, "text": "label:N"}
    return layered(
        origin.mark_rule(color=_MUTED, strokeDash=[3, 3], opacity=_expr("+zero")).encode(value),
        rows.mark_text(**font, color=_PAPER, stroke=_PAPER, strokeWidth=4).encode(**label),
        rows.mark_text(**font, color=_INK).encode(**label),
        spans.mark_rule(strokeWidth=2.5).encode(low, line, x2="high", color=COLOUR),
        rows.mark_circle(size=70, opacity=1).encode(value, line, color=COLOUR, tooltip=_TIP),
        dataset("titles").mark_text(**below, color=_MUTED).encode(text="title:N"),
        count=1,
        zero=False,
    )


def _marks(dated: bool) -> list[Any]:
    """Upright lines at the `marks`' times, named above the chart on the side that `align` gives."""
    marks = (
        dataset("marks")
        .transform_filter("datum.time >= span[0] && datum.time <= span[1]")
        .encode(_time_axis("time", dated), tooltip=_TIP)
    )
    lift = _expr("-6 - 14 * datum.level")
    on_left = "scale('x', datum.time) > width / 2"
    rules = marks.mark_rule(color=_INK, strokeDash=[3, 3], opacity=0.6, y=lift, y2=_expr("height"))
    names = marks.mark_text(
        color=_INK,
        fontSize=11,
        y=lift,
        align=_expr(f"{on_left} ? 'right' : 'left'"),
        dx=_expr(f"{on_left} ? -4 : 4"),
    )
    return [rules, names.encode(text="name:N")]


def _time_axis(name: str, dated: bool) -> alt.X:
    """An x axis of dates or of steps, over the range in the param `span`.

    Dates are wall-clock milliseconds, drawn as UTC so that the reader's zone has no say.
    No two ticks are closer than the param `grain`.
    """
    count = "min(max(4, width / 110), max(1, (span[1] - span[0]) / grain))"
    axis = alt.Axis(
        title=None, grid=False, tickCount=_expr(count), labelSeparation=10, labelFlush=20
    )
    if not dated:
        scale = alt.Scale(domain=_expr("span"), nice=False, zero=False)
        return alt.X(f"{name}:Q", scale=scale, axis=axis, title=None)
    # Every label has its year, and all that sets it apart from the next. Ticks are weeks or less
    # where they are asked to be under 14.5 days apart.
    day = "utcFormat(datum.value, '%-d %b %Y')"
    clock = "utcmilliseconds(datum.value) ? '%X.%L' : utcseconds(datum.value) ? '%X' : '%H:%M'"
    axis["labelExpr"] = (
        f"time(datum.value) % 864e5 ? [utcFormat(datum.value, {clock}), {day}]"
        f" : utcdate(datum.value) > 1 || (span[1] - span[0]) / {count} < 1.252e9 ? {day}"
        " : utcFormat(datum.value, utcmonth(datum.value) ? '%b %Y' : '%Y')"
    ).replace("%X", "%H:%M:%S")
    return alt.X(f"{name}:T", scale=alt.Scale(type="utc", domain=_expr("span")), axis=axis)


def _amount_axis(name: str, number_format: str) -> alt.Y:
    """A y axis from 0 to the param `top`, labelled by a Vega expression for a D3 format."""
    axis = alt.Axis(
        title=None,
        tickCount=3,
        ticks=False,
        domain=False,
        labelExpr=f"format(datum.value, {number_format})",
    )
    return alt.Y(f"{name}:Q", axis=axis, scale=alt.Scale(domain=_expr("[0, top]")))


def dataset(name: str) -> Any:
    """An Altair chart over the named dataset, whose rows a `View` supplies."""
    return alt.Chart(alt.NamedData(name))


def _expr(expression: str) -> Any:
    return alt.ExprRef(expression)


def layered(*layers: Any, **params: Any) -> dict[str, Any]:
    """The layers as one Vega-Lite spec, with params whose defaults a `View` can replace.

    It is validated in the tests and not here, where that would take half of the time.
    """
    defaults = [{"name": name, "value": value} for name, value in params.items()]
    return {**alt.layer(*layers).to_dict(validate=False), "params": defaults}
