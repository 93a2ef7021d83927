"""The report's picture of the folds, and its section that shows each figure across them."""

from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from splitaudit.audit.registry import all_checks
from splitaudit.phrases import counted, duration
from splitaudit.render.html.axis import Axis, padded
from splitaudit.render.html.charts import SPLIT, bars_view
from splitaudit.render.html.checks import HOLDOUTS, ResultIndex, check_label
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Key,
    Section,
    Table,
    View,
    colour,
    columns,
    count_cell,
    sentences,
)
from splitaudit.render.outcome import figure, fraction, limits
from splitaudit.results import SEVERITY, Audit, CheckResult, Fold, Instant, Scope, Subset, worst_of

_SIGNS = {"error": "✕", "unverified": "?", "warning": "▲"}
_NUMBER_FORMATS = {"share": "~%", "distance": "~f", "count": ",~f", "seconds": ",~f"}
_TALLEST = 220


class _FoldSubset(NamedTuple):
    """The size and the range of times of one subset, in the fold on this row of the chart."""

    row: int
    subset: Subset
    events: int
    first: Instant
    last: Instant


def folds_picture(audit: Audit, axis: Axis) -> Chart:
    """The first screen's chart of when each fold's subsets begin and end."""
    height, spans = min(len(audit.folds) * 32, _TALLEST), _fold_subsets(audit)
    # Far enough back to show train, and near enough to tell the folds' tests apart.
    begin, end = axis.bulk
    tested = min((axis.x(span.first) for span in spans if span.subset != "train"), default=begin)
    start = max(begin, tested - max(end - tested, (end - begin) / 100))
    lines = [
        _subset_line(span, axis, height / len(audit.folds), (end - start) / 300) for span in spans
    ]
    names = [f"{_SIGNS.get(fold.verdict, '')} fold {fold.fold}" for fold in audit.folds]
    if worst := audit.worst_fold:
        names[worst - 1] += ", worst"
    span = padded(start, end + (axis.x_after(0) - axis.x(0)))
    params = {"users": names, "span": span, "grain": axis.grain}
    return Chart(
        "overview",
        "When each fold trains and when it tests",
        axis.spec("histories"),
        {"": View({"lines": columns(lines), "events": {}, "marks": {}}, params)},
        note="The log goes further back than is drawn." if start > begin else "",
        key=_folds_key(audit),
        height=height,
        width="full",
        axes=(axis.title, ""),
    )


def _fold_subsets(audit: Audit) -> list[_FoldSubset]:
    """Train and the targets of every fold, where they have times."""
    return [
        _FoldSubset(row, name, stats.events, stats.first_time, stats.last_time)
        for row, fold in enumerate(audit.folds)
        for name in SPLIT
        if (stats := fold.stats.get(name))
        if stats.first_time is not None and stats.last_time is not None
    ]


def _subset_line(span: _FoldSubset, axis: Axis, height: float, shortest: float) -> dict[str, Any]:
    """A subset as a line within its fold's row, which is `height` pixels high."""
    row, subset, events, first, last = span
    return {
        "row": row,
        "start": axis.x(first),
        "end": max(axis.x_after(last), axis.x(first) + shortest),
        "lift": round((SPLIT.index(subset) - 1) * height / 4.5, 2),
        "size": round(max(height / 4.5, 1), 2),
        "colour": colour(subset),
        "tip": f"Fold {row + 1}, {SUBSETS[subset].lower()}: {counted(events, 'event')}, "
        f"{axis.day(first)} to {axis.day(last)}",
    }


def _folds_key(audit: Audit) -> list[Key]:
    """The legend: the subsets' colours, and the signs of the verdicts that occur."""
    verdicts = {fold.verdict for fold in audit.folds}
    return [
        *(Key(SUBSETS[name], colour(name)) for name in SPLIT if name in audit.stats),
        *(Key(level, colour("muted"), sign) for level, sign in _SIGNS.items() if level in verdicts),
    ]


def folds_section(audit: Audit, axis: Axis, index: ResultIndex) -> Section | None:
    """A chart for each check that differs between the folds, and tables of all figures."""
    if not audit.folds:
        return None
    ran = {
        id: {on: own for on in reversed(HOLDOUTS) if (own := _measured(index, id, on))}
        for id in all_checks()
    }
    varied = {id: scopes for id, scopes in ran.items() if any(map(_varies, scopes.values()))}
    worst_first = sorted(varied, key=lambda id: -_severity(index, id))
    count = len(audit.folds)
    charts = [_check_chart(id, varied[id], count) for id in worst_first]
    tests = [scopes["test"] for scopes in ran.values() if "test" in scopes]
    return Section(
        "folds",
        "Folds",
        [
            _introduction(audit),
            *charts,
            _verdicts_table(audit, axis),
            _figures_table(audit, tests),
        ],
    )


def _introduction(audit: Audit) -> str:
    """How many folds fail and how many are unverified, and how to read the section."""
    folds, worst = audit.folds, audit.worst_fold
    verdicts = [fold.verdict for fold in folds]
    failing, unverified = verdicts.count("error"), verdicts.count("unverified")
    counts = f"{failing or 'none'} of the {len(folds)} {'fails' if failing < 2 else 'fail'}"
    if failing == len(folds) > 1:
        counts = f"all {failing} fail"
    if unverified:
        verb = "is" if unverified == 1 else "are"
        counts += f", {'and' if failing else 'but'} {unverified} {verb} unverified"
    shown = f"the worst fold, {worst}, and the statistics of " if worst else ""
    return (
        f"The worst fold decides the verdict: {counts}. Below are the figures that differ, with a "
        "bar for each fold and a dashed line for a limit. The other sections show "
        f"{'the checks of ' * bool(worst)}{shown}the last fold, {len(folds)}."
    )


def _measured(index: ResultIndex, id: str, on: Scope) -> list[CheckResult]:
    """A check's results in the folds in which it has a value."""
    results = index.by_check.get((id, on), [])
    return [result for result in results if result.value is not None]


def _varies(results: Sequence[CheckResult]) -> bool:
    """Whether the results differ as they are shown, after rounding."""
    return len({figure(result.value or 0, result.unit) for result in results}) > 1


def _severity(index: ResultIndex, id: str) -> float:
    """A rank for ordering the charts: highest for alerts, then checks with limits, then facts."""
    results = (result for on in HOLDOUTS for result in _measured(index, id, on))
    return max(SEVERITY.get(r.status, 0.5 if r.limits else 0) for r in results)


def _check_chart(id: str, scopes: dict[Scope, list[CheckResult]], count: int) -> Chart:
    """A chart of one check across `count` folds, with a view for each scope that varies."""
    views = {str(on): _fold_bars(own, count) for on, own in scopes.items() if _varies(own)}
    title = id.replace("-", " ").capitalize()
    if len(views) == 1 and "test" not in views:
        title += ", on validation"
    return Chart(
        f"folds-{id}",
        title,
        "columns",
        views,
        f"{check_label(id)}.",
        [Key("Limit", colour("ink"), "╌")] * any(view.data["limits"] for view in views.values()),
        height=90,
        width="third",
        choice="On",
        axes=("Fold", check_label(id)),
    )


def _fold_bars(results: list[CheckResult], count: int) -> View:
    """A bar for each fold's result, and a line for each limit that is near enough to show."""
    unit, highest = results[0].unit, max(result.value or 0 for result in results)
    scale, scale_name = _time_unit(highest) if unit == "seconds" else (1, "")
    by_bin = {(result.fold or 1) - 1: result for result in results}
    bars = (
        {"bin": number, "amount": float(f"{(r.value or 0) / scale:.4g}"), "colour": _bar_colour(r)}
        for number, r in by_bin.items()
    )
    near = [limit for limit in results[-1].limits.values() if 0 < limit <= 3 * highest]
    line = {"colour": colour("ink"), "tip": limits(results[-1])}
    params = {"format": _NUMBER_FORMATS[unit], "top": max(highest, *near, 0) / scale}
    return bars_view(
        bars,
        {number: _tip(result) for number, result in by_bin.items()},
        params | _fold_axis(count),
        _note(results, scale_name),
        limits=[{"amount": limit / scale} | line for limit in near],
    )


def _bar_colour(result: CheckResult) -> str:
    return colour(result.status if result.status in _SIGNS else "quiet")


def _tip(result: CheckResult) -> str:
    """The tooltip of a fold's bar."""
    parts = fraction(result) and f"({fraction(result)})"
    return f"Fold {result.fold}: {figure(result.value or 0, result.unit)} {parts}"


def _fold_axis(count: int) -> dict[str, Any]:
    """The params of an x axis that numbers `count` folds, with fewer ticks if there are many."""
    step = 1 if count <= 12 else 5 if count <= 40 else 10
    ticks = [number - 0.5 for number in sorted({1, *range(step, count + 1, step)})]
    return {"ticks": ticks, "labels": list(range(1, count + 1)), "bins": count}


def _note(results: list[CheckResult], scale_name: str) -> str:
    """A chart's note: the median, the worst fold, and how many folds are beyond the limit."""
    worst, alerts = worst_of(results), sum(result.status in SEVERITY for result in results)
    middle = median(result.value or 0 for result in results)
    extreme = "lowest" if worst.direction == "below" else "highest"
    return sentences(
        f"Median {figure(middle, worst.unit)};",
        f"{extreme} {figure(worst.value or 0, worst.unit)}, in fold {worst.fold}.",
        scale_name,
        f"Beyond the limit in {counted(alerts, 'fold')}." if alerts else "",
    )


def _time_unit(seconds: float) -> tuple[float, str]:
    """The seconds in the unit that suits an axis up to this duration, and a note naming it."""
    size = next((size for size in (86_400, 3600, 60) if seconds >= 2 * size), 1)
    return size, f"The axis is in {duration(size).split()[1]}s."


def _verdicts_table(audit: Audit, axis: Axis) -> Table:
    """A table of each fold's cut, verdict, alerts and sizes."""
    subsets, raised = [name for name in SPLIT if name in audit.stats], audit.alerts
    worst_fold = audit.worst_fold

    def row(fold: Fold) -> list[str | Cell]:
        cut = fold.cuts.get("test")
        sizes = [fold.stats[name].events if name in fold.stats else 0 for name in subsets]
        alerts = {alert.name: None for alert in raised if alert.fold == fold.fold}
        name = f"Fold {fold.fold}" + ", the worst" * (worst := fold.fold == worst_fold)
        return [
            Cell(name, note="" if cut is None else f"after {axis.day(cut)}", strong=worst),
            Cell("", status=fold.verdict, note=", ".join(alerts)),
            *map(count_cell, sizes),
        ]

    head = ["Fold", "Verdict", *(SUBSETS[name] for name in subsets)]
    rows = list(map(row, audit.folds))
    title = "Verdict and size of each fold"
    return Table("fold-sizes", title, head, rows, words=(0, 1), folded=len(rows) > 12)


def _figures_table(audit: Audit, tests: list[list[CheckResult]]) -> Table:
    """A folded table of every check's value on the test of each fold."""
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
