"""Each figure across the folds, so that an odd one stands out."""

from collections.abc import Sequence
from statistics import median

from splitaudit.checks.catalogue import all_checks
from splitaudit.phrases import counted, duration
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Columns,
    Section,
    Table,
    View,
    colour,
    columns,
)
from splitaudit.render.sections.axis import Axis
from splitaudit.render.sections.lanes import SPLIT
from splitaudit.render.sections.readings import HOLDOUTS, Readings, figure, fraction, label, limits
from splitaudit.results import SEVERITY, Audit, CheckResult, Fold, Scope, worst_of

SIGNS = {"error": "✕", "warning": "▲"}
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
    unit, values = results[0].unit, [result.value or 0 for result in results]
    scale, scale_name = _unit_of(max(values)) if unit == "seconds" else (1, "")
    bins = [(result.fold or 1) - 1 for result in results]
    bars: Columns = {
        "bin": bins,
        "amount": [float(f"{value / scale:.4g}") for value in values],
        "colour": [colour(r.status if r.status in SIGNS else "quiet") for r in results],
    }
    tips = [
        f"Fold {r.fold}: {figure(value, unit)} {fraction(r) and f'({fraction(r)})'}"
        for r, value in zip(results, values, strict=True)
    ]
    near = [limit for limit in results[-1].limits.values() if 0 < limit <= 3 * max(values)]
    lines = [
        {"amount": limit / scale, "colour": colour("ink"), "tip": limits(results[-1])}
        for limit in near
    ]
    alerts = sum(result.status in SEVERITY for result in results)
    worst = worst_of(results)
    extreme = "lowest" if worst.direction == "below" else "highest"
    note = (
        f"Median {figure(median(values), unit)}; {extreme} "
        f"{figure(worst.value or 0, unit)}, in fold {worst.fold}.{scale_name}"
        + (f" Beyond the limit in {counted(alerts, 'fold')}." if alerts else "")
    )
    data: dict[str, Columns] = {
        "bars": bars,
        "steps": {},
        "tips": {"bin": bins, "tip": tips},
        "limits": columns(lines),
    }
    step = 1 if count <= 12 else 5 if count <= 40 else 10
    ticks = [number - 0.5 for number in sorted({1, *range(step, count + 1, step)})]
    params = {"ticks": ticks, "labels": list(range(1, count + 1)), "spelling": _SPELLINGS[unit]}
    top = max(max(values) / scale, *(limit / scale for limit in near), 0)
    return View(data, params | {"bins": count, "top": top}, note)


def _unit_of(seconds: float) -> tuple[float, str]:
    size = next((size for size in (86_400, 3600, 60) if seconds >= 2 * size), 1)
    return size, f" The axis is in {duration(size).split()[1]}s."


def _table(audit: Audit, axis: Axis) -> Table:
    subsets, raised = [name for name in SPLIT if name in audit.stats], audit.alerts

    def row(fold: Fold) -> list[str | Cell]:
        cut = fold.cuts.get("test")
        sizes = [fold.stats[name].events if name in fold.stats else 0 for name in subsets]
        alerts = {alert.id: None for alert in raised if alert.fold == fold.fold}
        return [
            Cell(f"Fold {fold.fold}", note="" if cut is None else f"after {axis.day(cut)}"),
            Cell("", status=fold.verdict, note=", ".join(alerts)),
            *(Cell(f"{size:,}", size) for size in sizes),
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
