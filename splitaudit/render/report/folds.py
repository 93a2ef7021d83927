"""Each figure across the folds, so that an odd one stands out."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from splitaudit.audit.registry import all_checks
from splitaudit.phrases import counted, duration
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Section,
    Table,
    View,
    colour,
    count_cell,
    sentences,
)
from splitaudit.render.outcome import figure, fraction, limits
from splitaudit.render.report.axis import Axis
from splitaudit.render.report.charts import SPLIT, bars_view
from splitaudit.render.report.readings import HOLDOUTS, Readings, label
from splitaudit.results import SEVERITY, Audit, CheckResult, Fold, Scope, worst_of

SIGNS = {"error": "✕", "unverified": "?", "warning": "▲"}
_SPELLINGS = {"share": "~%", "distance": "~f", "count": ",~f", "seconds": ",~f"}


def folds(audit: Audit, axis: Axis, readings: Readings) -> Section | None:
    if not audit.folds:
        return None
    ran = {
        id: {on: own for on in reversed(HOLDOUTS) if (own := _ran(readings, id, on))}
        for id in all_checks()
    }
    varied = {id: scopes for id, scopes in ran.items() if any(map(_varies, scopes.values()))}
    worst_first = sorted(varied, key=lambda id: -_severity(readings, id))
    failing = sum(fold.verdict == "error" for fold in audit.folds)
    lede = (
        f"The worst fold decides the verdict: {failing or 'none'} of the {len(audit.folds)} "
        f"{'fails' if failing < 2 else 'fail'}. Below are the figures that differ, with a bar for "
        "each fold and a dashed line for a limit. In the other sections a check shows its worst "
        "fold, and the statistics are those of the last."
    )
    count = len(audit.folds)
    charts = [_across(id, varied[id], count) for id in worst_first]
    tests = [scopes["test"] for scopes in ran.values() if "test" in scopes]
    return Section("folds", "Folds", [lede, *charts, _table(audit, axis), _figures(audit, tests)])


def _ran(readings: Readings, id: str, on: Scope) -> list[CheckResult]:
    results = readings.across_folds.get((id, on), [])
    return [result for result in results if result.value is not None]


def _varies(results: Sequence[CheckResult]) -> bool:
    return len({figure(result.value or 0, result.unit) for result in results}) > 1


def _severity(readings: Readings, id: str) -> float:
    """Alerts first, then what has limits, then facts."""
    return max(SEVERITY.get(r.status, 0.5 if r.limits else 0) for r in readings.on(id, HOLDOUTS))


def _across(id: str, scopes: dict[Scope, list[CheckResult]], count: int) -> Chart:
    views = {str(on): _view(own, count) for on, own in scopes.items() if _varies(own)}
    title = id.replace("-", " ").capitalize()
    if len(views) == 1 and "test" not in views:
        title += ", on validation"
    return Chart(
        f"folds-{id}",
        title,
        "columns",
        views,
        f"{label(id)}.",
        height=90,
        width="third",
        choice="On",
    )


def _view(results: list[CheckResult], count: int) -> View:
    unit, highest = results[0].unit, max(result.value or 0 for result in results)
    scale, scale_name = _unit_of(highest) if unit == "seconds" else (1, "")
    by_bin = {(result.fold or 1) - 1: result for result in results}
    bars = (
        {"bin": number, "amount": float(f"{(r.value or 0) / scale:.4g}"), "colour": _paint(r)}
        for number, r in by_bin.items()
    )
    near = [limit for limit in results[-1].limits.values() if 0 < limit <= 3 * highest]
    line = {"colour": colour("ink"), "tip": limits(results[-1])}
    params = {"spelling": _SPELLINGS[unit], "top": max(highest, *near, 0) / scale}
    return bars_view(
        bars,
        {number: _tip(result) for number, result in by_bin.items()},
        params | _numbered(count),
        _note(results, scale_name),
        limits=[{"amount": limit / scale} | line for limit in near],
    )


def _paint(result: CheckResult) -> str:
    return colour(result.status if result.status in SIGNS else "quiet")


def _tip(result: CheckResult) -> str:
    parts = fraction(result) and f"({fraction(result)})"
    return f"Fold {result.fold}: {figure(result.value or 0, result.unit)} {parts}"


def _numbered(count: int) -> dict[str, Any]:
    step = 1 if count <= 12 else 5 if count <= 40 else 10
    ticks = [number - 0.5 for number in sorted({1, *range(step, count + 1, step)})]
    return {"ticks": ticks, "labels": list(range(1, count + 1)), "bins": count}


def _note(results: list[CheckResult], scale_name: str) -> str:
    worst, alerts = worst_of(results), sum(result.status in SEVERITY for result in results)
    middle = median(result.value or 0 for result in results)
    extreme = "lowest" if worst.direction == "below" else "highest"
    return sentences(
        f"Median {figure(middle, worst.unit)};",
        f"{extreme} {figure(worst.value or 0, worst.unit)}, in fold {worst.fold}.",
        scale_name,
        f"Beyond the limit in {counted(alerts, 'fold')}." if alerts else "",
    )


def _unit_of(seconds: float) -> tuple[float, str]:
    size = next((size for size in (86_400, 3600, 60) if seconds >= 2 * size), 1)
    return size, f"The axis is in {duration(size).split()[1]}s."


def _table(audit: Audit, axis: Axis) -> Table:
    subsets, raised = [name for name in SPLIT if name in audit.stats], audit.alerts

    def row(fold: Fold) -> list[str | Cell]:
        cut = fold.cuts.get("test")
        sizes = [fold.stats[name].events if name in fold.stats else 0 for name in subsets]
        alerts = {alert.id: None for alert in raised if alert.fold == fold.fold}
        return [
            Cell(f"Fold {fold.fold}", note="" if cut is None else f"after {axis.day(cut)}"),
            Cell("", status=fold.verdict, note=", ".join(alerts)),
            *map(count_cell, sizes),
        ]

    head = ["Fold", "Verdict", *(SUBSETS[name] for name in subsets)]
    rows = list(map(row, audit.folds))
    title = "Verdict and size of each fold"
    return Table("fold-sizes", title, head, rows, words=(0, 1), folded=len(rows) > 12)


def _figures(audit: Audit, tests: list[list[CheckResult]]) -> Table:
    by_fold = [{result.fold: result for result in results} for results in tests]
    rows = [
        [
            results[0].id,
            *(
                Cell(figure(r.value or 0, r.unit), r.value) if (r := own.get(fold.fold)) else "–"
                for fold in audit.folds
            ),
        ]
        for results, own in zip(tests, by_fold, strict=True)
    ]
    head = ["Check", *(f"Fold {fold.fold}" for fold in audit.folds)]
    return Table("fold-figures", "Every figure of each fold's test", head, rows, folded=True)
