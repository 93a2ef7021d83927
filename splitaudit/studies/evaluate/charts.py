"""The charts of `evaluate`: the data of each, and the Altair specs that only it uses."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import altair as alt

from splitaudit.phrases import fixed
from splitaudit.render.html.parts import Chart, View, colour, columns, series_colour
from splitaudit.render.html.specs import COLOUR, dataset, layered
from splitaudit.studies.evaluate import text
from splitaudit.studies.evaluate.result import Evaluation, metric_name

_ROW_HEIGHT = 40
_MOST_PAIRS = 8


def model_colour(record: Evaluation, name: str) -> str:
    """A colour for each of the user's models, and grey for all baselines."""
    own = [other for other, model in record.models.items() if not model.baseline]
    return series_colour(own.index(name)) if name in own else colour("muted")


def scores_chart(record: Evaluation) -> Chart | None:
    """Each model's score with its interval, with a view for each metric."""
    if not record.headline:
        return None
    views = {}
    for metric in record.metrics:
        scores = {
            name: model.metrics[metric]
            for name, model in record.models.items()
            if metric in model.metrics
        }
        rows = [
            _row(
                f"{text.label(record, name)}: {fixed(one.value)}",
                one.value,
                one.low,
                one.high,
                model_colour(record, name),
            )
            for name, one in scores.items()
        ]
        views[metric_name(metric)] = _view(rows, f"{metric_name(metric)}, with 95% intervals")
    return _intervals_chart("leaderboard", "Scores", views, record, len(record.models))


def differences_chart(record: Evaluation) -> Chart | None:
    """The best of the user's models minus each other model, with the interval that decides."""
    if not record.headline or len(record.models) < 2:
        return None
    best = next(name for name, model in record.models.items() if not model.baseline)
    views = {}
    for metric in record.metrics:
        gaps = {
            name: own[metric] for name, own in record.comparisons[best].items() if metric in own
        }
        rows = [
            _row(
                f"{text.label(record, name)}: {text.size(gap.difference)}, {text.reading(gap)}",
                gap.difference,
                gap.holm_low,
                gap.holm_high,
                model_colour(record, name),
            )
            for name, gap in gaps.items()
        ]
        if rows:
            views[metric_name(metric)] = _view(
                rows, f"Difference in {metric_name(metric)}, with Holm's intervals", zero=True
            )
    return _intervals_chart(
        "differences", f"{best} minus each other model", views, record, len(record.models)
    )


def _row(
    label: str, value: float | None, low: float | None, high: float | None, paint: str
) -> dict[str, Any]:
    tip = label if low is None else f"{label}\n{text.size(low)} to {text.size(high)}"
    return {"label": label, "value": value, "low": low, "high": high, "colour": paint, "tip": tip}


def _view(rows: Sequence[dict[str, Any]], title: str, zero: bool = False) -> View:
    data = {"rows": columns(row | {"row": n} for n, row in enumerate(rows))}
    return View(
        data | {"zero": {"value": [0] * zero}, "titles": {"title": [title]}}, {"count": len(rows)}
    )


def _intervals_chart(
    id: str, title: str, views: dict[str, View], record: Evaluation, rows: int
) -> Chart:
    assert record.headline
    chosen = metric_name(record.headline.metric)
    return Chart(
        id,
        title,
        _intervals_spec(),
        views,
        height=_ROW_HEIGHT * rows,
        choice="Metric",
        chosen=chosen,
    )


@cache
def _intervals_spec() -> Any:
    """`rows` with a value from low to high, each under its label, and a line at `zero`."""
    axis = alt.Axis(title=None, grid=False, tickCount=4, labelOverlap="greedy")
    scale = alt.Scale(zero=False, nice=False, padding=8)
    value, low = (alt.X(f"{name}:Q", scale=scale, axis=axis) for name in ("value", "low"))
    heights = alt.Scale(domain=alt.ExprRef("[0, count]"), reverse=True, nice=False)
    line, above = (alt.Y(f"{name}:Q", scale=heights, axis=None) for name in ("line", "above"))
    rows = dataset("rows").transform_calculate(line="datum.row + 0.66", above="datum.row + 0.26")
    font = {"align": "left", "x": 0, "fontSize": 12, "limit": alt.ExprRef("width")}
    below = {"x": alt.ExprRef("width / 2"), "y": alt.ExprRef("height + 32"), "fontSize": 11}
    return layered(
        dataset("zero").mark_rule(color=colour("muted"), strokeDash=[3, 3]).encode(value),
        rows.mark_text(**font, color=colour("paper"), stroke=colour("paper"), strokeWidth=4).encode(
            y=above, text="label:N"
        ),
        rows.mark_text(**font, color=colour("ink")).encode(y=above, text="label:N"),
        rows.mark_rule(strokeWidth=2.5).encode(low, line, x2="high", color=COLOUR),
        rows.mark_circle(size=70, opacity=1).encode(value, line, color=COLOUR, tooltip="tip:N"),
        dataset("titles").mark_text(**below, color=colour("muted")).encode(text="title:N"),
        count=1,
    ).to_dict()


def calibration_chart(record: Evaluation) -> Chart | None:
    """The share of positives against the mean score, in each tenth of each model's rows."""
    models = {name: model.calibration for name, model in record.models.items() if model.calibration}
    if not models:
        return None
    views = {}
    for name, bins in models.items():
        points = [
            {
                "x": one.predicted,
                "y": one.observed,
                "colour": model_colour(record, name),
                "tip": (
                    f"{one.rows:,} rows\nMean score {fixed(one.predicted)}\nPositives "
                    f"{fixed(one.observed)}"
                ),
            }
            for one in bins
        ]
        ends = [bins[0].predicted, bins[-1].predicted]
        titles = {"x_title": [[f"Mean score of {name}"]], "y_title": [["Share of positives"]]}
        data = {
            "points": columns(points),
            "band": {"x": ends, "low": ends, "high": ends},
            "titles": titles,
        }
        views[name] = View(data, {"joined": True})
    note = "Each point is a tenth of the rows by score. On the grey line, scores are true chances."
    return Chart("calibration", "Calibration", "evidence", views, note, height=200, choice="Model")
