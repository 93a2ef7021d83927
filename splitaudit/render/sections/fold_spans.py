"""A row for each fold, with the time that its subsets span."""

from typing import Any, NamedTuple

from splitaudit.phrases import counted
from splitaudit.render.html.parts import SUBSETS, Chart, Key, View, colour, columns
from splitaudit.render.sections.axis import Axis, padded
from splitaudit.render.sections.folds import SIGNS
from splitaudit.render.sections.lanes import SPLIT
from splitaudit.results import Audit, Instant, Subset

TALLEST = 220


class _Span(NamedTuple):
    row: int
    subset: Subset
    events: int
    first: Instant
    last: Instant


def fold_spans(audit: Audit, axis: Axis) -> Chart:
    height, spans = min(len(audit.folds) * 32, TALLEST), _spans(audit)
    # Far enough back to show train, and near enough to tell the folds' tests apart.
    begin, end = axis.bulk
    tested = min((axis.x(span.first) for span in spans if span.subset != "train"), default=begin)
    start = max(begin, tested - max(end - tested, (end - begin) / 100))
    lines = [_line(span, axis, height / len(audit.folds), (end - start) / 300) for span in spans]
    names = [f"{SIGNS.get(fold.verdict, '')} fold {fold.fold}" for fold in audit.folds]
    span = padded(start, end + (axis.x_after(0) - axis.x(0)))
    params = {"users": names, "span": span, "grain": axis.grain}
    return Chart(
        "overview",
        "When each fold trains and when it tests",
        axis.spec("histories"),
        {"": View({"lines": columns(lines), "events": {}, "marks": {}}, params)},
        note="The log goes further back than is drawn." if start > begin else "",
        key=_key(audit),
        height=height,
        width="full",
    )


def _spans(audit: Audit) -> list[_Span]:
    return [
        _Span(row, name, stats.events, stats.first_time, stats.last_time)
        for row, fold in enumerate(audit.folds)
        for name in SPLIT
        if (stats := fold.stats.get(name))
        if stats.first_time is not None and stats.last_time is not None
    ]


def _line(span: _Span, axis: Axis, room: float, shortest: float) -> dict[str, Any]:
    row, subset, events, first, last = span
    return {
        "row": row,
        "start": axis.x(first),
        "end": max(axis.x_after(last), axis.x(first) + shortest),
        "lift": round((SPLIT.index(subset) - 1) * room / 4.5, 2),
        "size": round(max(room / 4.5, 1), 2),
        "colour": colour(subset),
        "tip": f"Fold {row + 1}, {SUBSETS[subset].lower()}: {counted(events, 'event')}, "
        f"{axis.day(first)} to {axis.day(last)}",
    }


def _key(audit: Audit) -> list[Key]:
    verdicts = {fold.verdict for fold in audit.folds}
    return [
        *(Key(SUBSETS[name], colour(name)) for name in SPLIT if name in audit.stats),
        *(Key(level, colour("muted"), sign) for level, sign in SIGNS.items() if level in verdicts),
    ]
