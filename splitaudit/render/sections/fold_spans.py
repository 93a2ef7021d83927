"""A row for each fold, with the time that its subsets span."""

from splitaudit.phrases import counted
from splitaudit.render.html.parts import SUBSETS, Chart, Key, View, colour, columns
from splitaudit.render.sections.axis import Axis, padded
from splitaudit.render.sections.folds import SIGNS
from splitaudit.render.sections.lanes import SPLIT
from splitaudit.results import Audit

TALLEST = 220


def fold_spans(audit: Audit, axis: Axis) -> Chart:
    height = min(len(audit.folds) * 32, TALLEST)
    room = height / len(audit.folds)
    spans = [
        (row, name, stats, stats.first_time, stats.last_time)
        for row, fold in enumerate(audit.folds)
        for name in SPLIT
        if (stats := fold.stats.get(name))
        if stats.first_time is not None and stats.last_time is not None
    ]
    # Far enough back to show train, and near enough to tell the folds' tests apart.
    begin, end = axis.bulk
    held_out = (axis.x(first) for _, name, _, first, _ in spans if name != "train")
    tested = min(held_out, default=begin)
    start = max(begin, tested - max(end - tested, (end - begin) / 100))
    lines = [
        {
            "row": row,
            "start": axis.x(first),
            "end": max(axis.x_after(last), axis.x(first) + (end - start) / 300),
            "lift": round((SPLIT.index(name) - 1) * room / 4.5, 2),
            "size": round(max(room / 4.5, 1), 2),
            "colour": colour(name),
            "tip": f"Fold {row + 1}, {SUBSETS[name].lower()}: {counted(stats.events, 'event')}, "
            f"{axis.day(first)} to {axis.day(last)}",
        }
        for row, name, stats, first, last in spans
    ]
    names = [f"{SIGNS.get(fold.verdict, '')} fold {fold.fold}" for fold in audit.folds]
    params = {"users": names, "span": padded(start, end + (axis.x_after(0) - axis.x(0)))}
    key = [Key(SUBSETS[name], colour(name)) for name in SPLIT if name in audit.stats]
    verdicts = {fold.verdict for fold in audit.folds}
    key += [Key(level, colour("muted"), sign) for level, sign in SIGNS.items() if level in verdicts]
    return Chart(
        "overview",
        "When each fold trains and when it tests",
        axis.spec("histories"),
        {"": View({"lines": columns(lines), "events": {}, "marks": {}}, params)},
        note="The log goes further back than is drawn." if start > begin else "",
        key=key,
        height=height,
        width="full",
    )
