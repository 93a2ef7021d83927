"""The chart with which the report opens: how far each change moves the metric."""

from collections.abc import Iterator
from typing import Any

import altair as alt

from splitaudit.evaluation.impact.results import Effect, Impact
from splitaudit.render.html.parts import Chart, Key, View, colour, columns
from splitaudit.render.impact import words

_CLEAR, _NOISE, _GAP = colour("series0"), colour("muted"), colour("series1")
_ROW_PIXELS = 40


def picture(impact: Impact) -> Chart | None:
    if not impact.effects or impact.invalidating:
        return None
    rows = sorted(_rows(impact), key=lambda row: (row["colour"] == _NOISE, -row["size"]))
    rows = [row | {"y": y} for y, row in enumerate(rows)]
    gap = [{"size": impact.gap.difference.value}] if impact.gap else []
    right = max(row["high"] for row in rows) * 1.02 or 0.01
    return Chart(
        "effects-chart",
        f"How far each change moves {words.metric_name(impact.metric)}",
        _spec(len(rows), right),
        {"": View({"rows": columns(rows), "gap": columns(gap)})},
        note="Up or down, for the model that it moves most. Lines are 95% intervals.",
        key=[Key("Clear effect", _CLEAR), Key("Not clear", _NOISE)]
        + [Key("Gap between the two best models", _GAP)] * bool(gap),
        height=_ROW_PIXELS * len(rows),
        width="full",
    )


def _rows(impact: Impact) -> Iterator[dict[str, Any]]:
    yield from map(_row, impact.effects)
    if gap := impact.gap:
        lead = gap.difference
        label = f"Model choice · {gap.first} over {gap.second}"
        tip = f"{gap.first} leads by {lead.value:.4f} ({words.span(lead)})"
        ends = {"size": lead.value, "low": max(lead.low, 0), "high": lead.high}
        yield ends | {"label": label, "tip": tip, "colour": _GAP}


def _row(effect: Effect) -> dict[str, Any]:
    shift, change = effect.lead, effect.lead.change
    low, high = (change.low, change.high) if change.value >= 0 else (-change.high, -change.low)
    label = effect.label, f"{shift.model} {words.relative(shift)}", words.doubt(effect)
    lines = (f"{s.model}: {s.before:.4f} to {s.after:.4f}" for s in effect.shifts)
    return {
        "size": abs(change.value),
        "low": max(low, 0),
        "high": high,
        "label": " · ".join(filter(None, label)),
        "tip": "\n".join([effect.label, *lines]),
        "colour": _CLEAR if shift.clear else _NOISE,
    }


def _spec(count: int, right: float) -> dict[str, Any]:
    """Labels stand above their bars, which leaves a phone its whole width for both."""
    axis = alt.Axis(title=None, tickCount=5, format="~f", grid=False)
    x = alt.X("size:Q", scale=alt.Scale(domain=[0, right], nice=False), axis=axis)
    y = alt.Y("y:Q", scale=alt.Scale(domain=[count - 0.6, -0.6], nice=False), axis=None)
    rows = alt.Chart(alt.NamedData("rows")).transform_calculate(zero="0").encode(y)
    bars = rows.mark_rule(strokeWidth=12, opacity=0.85).encode(
        x, x2="zero", color=alt.Color("colour:N", scale=None), tooltip="tip:N", description="tip:N"
    )
    layers = alt.layer(
        alt.Chart(alt.NamedData("gap"))
        .mark_rule(color=_GAP, strokeDash=[2, 3], opacity=0.6, aria=False)
        .encode(x),
        bars,
        rows.mark_rule(color=colour("ink"), aria=False).encode(x="low:Q", x2="high"),
        rows.mark_text(
            align="left", x=0, dy=-15, fontSize=13, color=colour("ink"), limit=alt.ExprRef("width")
        ).encode(text="label:N"),
    )
    return layers.to_dict(validate=False)
