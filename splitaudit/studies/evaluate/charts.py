"""The charts of `evaluate`."""

from splitaudit.phrases import fixed
from splitaudit.render.html.intervals import ROW_HEIGHT, IntervalRow, intervals_view
from splitaudit.render.html.parts import Chart, View, colour, columns, series_colour
from splitaudit.studies.evaluate import text
from splitaudit.studies.evaluate.result import Evaluation, metric_name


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
        views[metric_name(metric)] = intervals_view(
            rows, f"{metric_name(metric)}, with 95% intervals"
        )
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
                f"minus {text.label(record, name)}: "
                f"{text.size(gap.difference)}, {text.reading(gap)}",
                gap.difference,
                gap.holm_low,
                gap.holm_high,
                model_colour(record, name),
            )
            for name, gap in gaps.items()
        ]
        if rows:
            views[metric_name(metric)] = intervals_view(
                rows, f"Difference in {metric_name(metric)}, with Holm's intervals", zero=True
            )
    return _intervals_chart(
        "differences", f"{best} minus each other model", views, record, len(record.models)
    )


def _row(
    label: str, value: float | None, low: float | None, high: float | None, paint: str
) -> IntervalRow:
    tip = label if low is None else f"{label}\n{text.size(low)} to {text.size(high)}"
    return IntervalRow(label, value, low, high, paint, tip)


def _intervals_chart(
    id: str, title: str, views: dict[str, View], record: Evaluation, rows: int
) -> Chart:
    assert record.headline
    chosen = metric_name(record.headline.metric)
    return Chart(
        id,
        title,
        "intervals",
        views,
        height=ROW_HEIGHT * rows,
        choice="Metric",
        chosen=chosen,
    )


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
        span = [0, 1.05 * max(max(one.predicted, one.observed) for one in bins) or 1]
        views[name] = View(data, {"joined": True, "span": span, "extent": span})
    note = "Each point is a tenth of the rows by score. On the grey line, scores are true chances."
    return Chart("calibration", "Calibration", "evidence", views, note, height=200, choice="Model")
