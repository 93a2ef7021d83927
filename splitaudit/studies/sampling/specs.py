"""The two kinds of chart, in Altair. Both have evenly spaced `steps` along the x axis."""

from functools import cache
from typing import Any

import altair as alt

from splitaudit.render.html.specs import COLOUR, dataset, layered


@cache
def curves(title: str) -> dict[str, Any]:
    """A line with its interval for each of `series`, in `colours` and `dashes`.

    `points` has s (the series), x (the step), value, low and high. `levels` has s, value, low
    and high for series that do not vary along x.
    """
    axis = alt.Axis(
        title=None,
        tickCount=4,
        ticks=False,
        domain=False,
        labelExpr="format(datum.value, spelling)",
    )
    scale = alt.Scale(domain=alt.ExprRef("extent"), nice=False)
    y = alt.Y("value:Q", axis=axis, scale=scale)
    points = _series("points", "series[datum.s] + ', ' + steps[datum.x]").encode(_x(title), y)
    levels = _series("levels", "series[datum.s]").encode(y, tooltip="tip:N")
    bands = points.mark_area(opacity=0.13, aria=False, clip=True)
    return _layers(
        bands.encode(alt.Y("low:Q", axis=axis, scale=scale), y2="high"),
        levels.mark_rule(strokeDash=[5, 3], strokeWidth=1.5),
        points.mark_line(strokeWidth=1.75, aria=False),
        points.mark_circle(size=18, opacity=1, aria=False),
        levels.mark_rule(strokeWidth=8, opacity=0, aria=False),
        points.mark_circle(size=120, opacity=0).encode(tooltip="tip:N", description="tip:N"),
        steps=[],
        series=[],
        colours=[],
        extent=[0, 1],
        spelling="",
    )


@cache
def places(title: str) -> dict[str, Any]:
    """Each model's place at each step, named at the last. The step `chosen` is shaded.

    `points` has x, place, model, colour and tip. `names` has x, place, model and colour.
    """
    scale = alt.Scale(domain=alt.ExprRef("[0.5, models + 0.5]"), reverse=True, nice=False)
    axis = alt.Axis(
        title=None,
        values=alt.ExprRef("sequence(1, models + 1)"),
        labelExpr="'#' + datum.value",
        grid=False,
        ticks=False,
        domain=False,
    )
    x, y = _x(title), alt.Y("place:Q", scale=scale, axis=axis)
    points = dataset("points").encode(x, y, color=COLOUR, detail="model:N")
    chosen = dataset("chosen")
    shade = chosen.transform_calculate(right="datum.x + 0.35", x="datum.x - 0.35")
    return _layers(
        shade.mark_rect(color="var(--wash)", aria=False).encode(x, x2="right"),
        chosen.mark_text(y=-7, fontSize=11, fontWeight=600, text="your protocol").encode(x),
        points.mark_line(strokeWidth=2.25, interpolate="monotone", aria=False),
        points.mark_circle(size=55, opacity=1).encode(tooltip="tip:N", description="tip:N"),
        dataset("names")
        .mark_text(align="left", dx=10, fontSize=12, fontWeight=600, limit=120)
        .encode(x, y, text="model:N", color=COLOUR),
        steps=[],
        models=1,
    )


def _x(title: str) -> alt.X:
    axis = alt.Axis(
        title=title,
        grid=False,
        values=alt.ExprRef("sequence(length(steps))"),
        labelExpr="steps[datum.value]",
        labelOverlap="greedy",
        labelSeparation=3,
        labelFlush=False,
    )
    scale = alt.Scale(domain=alt.ExprRef("[-0.35, length(steps) - 0.65]"), nice=False, zero=False)
    return alt.X("x:Q", axis=axis, scale=scale)


def _series(name: str, label: str) -> Any:
    value, low, high = (f"format(datum.{part}, '.3f')" for part in ("value", "low", "high"))
    tip = f"{label} + ': ' + {value} + ' (' + {low} + ' to ' + {high} + ')'"
    rows = dataset(name).transform_calculate(colour="colours[datum.s]", tip=tip)
    return rows.encode(color=COLOUR, detail="s:N")


def _layers(*layers: Any, **params: Any) -> dict[str, Any]:
    return dict(layered(*layers, **params).to_dict(validate=False))
