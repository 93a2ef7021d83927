"""The results of an audit's checks as cells, tables and charts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from splitaudit.audit.registry import all_checks
from splitaudit.phrases import duration, percent, upper_first
from splitaudit.render.html.axis import Axis, padded
from splitaudit.render.html.charts import Series, categories_view, histograms_view
from splitaudit.render.html.parts import Cell, Chart, Key, Table, View, anchor, colour, columns
from splitaudit.render.outcome import figure, fraction, grouped, limits, message_with_fold
from splitaudit.render.protocol import user_noun
from splitaudit.results import SEVERITY, Audit, CheckResult, Scope, Subset, worst_of

HOLDOUTS: tuple[Scope, ...] = ("validation", "test")
SCOPES: dict[Scope, str] = {
    "raw": "the raw log",
    "prepared": "the prepared log",
    "validation": "the validation",
    "test": "the test",
}
OVER_TIME = {
    "future-training": "Share of targets that come before the end of training",
    "item-leakage": "Share of targets whose item train also has later",
    "cold-items": "Share of targets on items that train lacks",
    "cold-users": "Share of target users whom train lacks",
}
# The title, then the name and the colour of what the targets are held against.
SHIFTS: dict[str, tuple[str, str, Subset]] = {
    "gap-shift": ("Time from the last input event to the target", "All gaps", "prepared"),
    "position-shift": (
        "The target's position, counting on from its input",
        "All events",
        "prepared",
    ),
    "popularity-shift": ("Popularity of the item in train", "Train", "train"),
    "activity-shift": ("Length of the user's history", "All users", "prepared"),
}
_TENTHS = ("top tenth", "2nd", "3rd", *(f"{n}th" for n in range(4, 11)))
_LEAST_TARGETS = 40


class ShareSeries(NamedTuple):
    """A check's result to draw as a line over time, on the axis of its own audit."""

    name: str
    colour: str
    result: CheckResult
    axis: Axis


class ResultIndex:
    """An audit's results by check and scope. With folds, `get` has that of the check's worst fold.

    `across_folds` and `worst` keep columns apart. `by_check` has each fold's worst column. Tables
    and messages are all of one `fold`: the worst, or the last if none has an alert.
    `anchors` has the ids of the cells in the tables that were made so far.
    """

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self.across_folds, self.worst = audit.across_folds, audit.worst
        self.folds = len(audit.folds)
        self.anchors: set[str] = set()
        self.fold = audit.worst_fold or self.folds or None
        by_fold = grouped(((c.id, c.on, c.fold), c) for c in audit.checks)
        self.by_check = grouped(((id, on), worst_of(own)) for (id, on, _), own in by_fold.items())

    def get(self, id: str, on: Scope) -> CheckResult | None:
        """The result, if the check ran."""
        result = worst_of(folds) if (folds := self.by_check.get((id, on))) else None
        return result if result and result.value is not None else None

    def shown(self, id: str, on: Scope) -> CheckResult | None:
        """The result in the shown `fold`, if the check ran there."""
        own = (r for r in self.by_check.get((id, on), ()) if r.fold in (None, self.fold))
        return next((result for result in own if result.value is not None), None)

    def on(self, id: str, scopes: Iterable[Scope]) -> list[CheckResult]:
        """A check's `shown` results in those of the scopes in which it ran."""
        return [result for scope in scopes if (result := self.shown(id, scope))]

    def table(self, id: str, title: str, *families: str) -> Table | None:
        """A table of the checks of some families that ran, with a column for each scope."""
        checks = [check for check in all_checks().values() if check.family in families]
        log: list[Scope] = ["raw", "prepared"] if was_preprocessed(self._audit) else ["prepared"]
        scopes = [s for s in (*log, *HOLDOUTS) if any(self.shown(c.id, s) for c in checks)]
        scopes = [scope for scope in scopes if scope in HOLDOUTS] or scopes
        rows = [
            [
                Cell(self._label(found), note=found[-1].name),
                *(self._cell(check.id, scope) for scope in scopes),
                Cell(limits(found[-1]), aside=True),
            ]
            for check in checks
            if (found := self.on(check.id, scopes))
            if any(result.unit != "count" or result.value for result in found)  # Not a mere "no".
        ]
        names = ["Log"] if scopes == ["prepared"] else [scope.capitalize() for scope in scopes]
        head = ["Check", *names, *["Limit"] * any(row[-1].text for row in rows)]
        if self.fold and scopes and scopes[0] in HOLDOUTS:
            title = f"{title or 'The checks'} (fold {self.fold})"
        return Table(id, title, head, [row[: len(head)] for row in rows]) if rows else None

    def _label(self, found: Sequence[CheckResult]) -> str:
        """What a check measures, in sessions where its results count those and not real users."""
        label = check_label(found[0].id)
        if not self._audit.of_sessions or re.search(r"(?i)session|\breal\b", label):
            return label
        nouns = dict.fromkeys(
            "user"
            if re.search(r"\breal\b", result.message)
            else user_noun(self._audit, "raw" if result.on == "raw" else "prepared")
            for result in found
        )
        label = re.sub(r"\b[Uu]ser(s?)\b", " or ".join(rf"{noun}\1" for noun in nouns), label)
        return upper_first(re.sub(r"\bwhom?\b", "that", label) if "session" in nouns else label)

    def _cell(self, id: str, on: Scope) -> Cell:
        """The cell of a shown result, which names another fold where that has a graver alert."""
        own, worst = self.shown(id, on), self.get(id, on)
        self.anchors.add(name := value_anchor(id, on))
        cell = result_cell(own and own.model_copy(update={"fold": None}))._replace(anchor=name)
        if worst and SEVERITY.get(worst.status, 0) > SEVERITY.get(own.status if own else "ok", 0):
            notes = [cell.note, f"{worst.status} in fold {worst.fold}"]
            return cell._replace(note="; ".join(filter(None, notes)))
        return cell

    def message(self, id: str, on: Scope) -> str:
        """The result's message, or "" if the check did not run."""
        result = self.shown(id, on)
        return message_with_fold(result) if result else ""


def value_anchor(id: str, on: Scope) -> str:
    """The id of the cell that has a check's value."""
    return f"value-{anchor(id)}-{on}"


def was_preprocessed(audit: Audit) -> bool:
    """Whether the prepared log differs from the raw one in its events, order or users."""
    return audit.stats["raw"].events != audit.stats["prepared"].events or any(
        entry.step in ("shuffle_ties", "sessionize") for entry in audit.ledger
    )


def check_label(id: str) -> str:
    """What a check measures, in words. The unit is left out, as durations name their own."""
    summary = check.summary if (check := all_checks().get(id)) else id
    return summary.replace("`", "").removesuffix(".").removesuffix(", in seconds")


def result_cell(result: CheckResult | None) -> Cell:
    """A result's value with its denominator and fold, and its status if it is an alert."""
    if not result or result.value is None:
        return Cell("–")
    notes = [fraction(result), f"fold {result.fold}" if result.fold else ""]
    notes += ["too few to judge"] * (result.status == "skipped")
    return Cell(
        figure(result.value, result.unit),
        result.value,
        note=", ".join(filter(None, notes)),
        status=result.status if result.status in (*SEVERITY, "waived", "skipped") else None,
    )


def share_over_time(id: str, lines: Sequence[ShareSeries]) -> Chart | None:
    """A line chart of the share of targets that a check flags, by the target's time.

    None if no target is flagged, or if all fall into one period.
    """
    lines = [
        line
        for line in lines
        if len(line.result.details.get("over_time", {}).get("starts", ())) > 1
    ]
    if not any(line.result.count for line in lines):
        return None
    widest = max(line.result.details["over_time"]["width"] for line in lines)
    points = [point for line in lines for point in _share_points(line, widest)]
    times = [float(point["time"]) for point in points]
    top = max(float(point["share"]) for point in points) or 1
    span = padded(min(times), max(times), 0.03)
    view = View(
        {"points": columns(points)}, {"span": span, "top": top, "grain": lines[0].axis.grain}
    )
    return Chart(
        f"chart-{id}",
        OVER_TIME[id],
        lines[0].axis.spec("shares"),
        {"": view},
        note="By the time of the target.",
        key=[Key(line.name, line.colour, "●") for line in lines],
        axes=("Time of the target", OVER_TIME[id]),
    )


def _share_points(line: ShareSeries, widest: float) -> Iterator[dict[str, float | str]]:
    """The points of one line of `share_over_time`.

    To calm the noise, periods are joined until they are `widest` wide and have `_LEAST_TARGETS`
    targets on average, as long as three points remain. A point with under half the usual number
    of targets, such as a last day, is joined to a neighbour.
    """
    series, axis = line.result.details["over_time"], line.axis
    starts, counts, totals = series["starts"], series["counts"], series["totals"]
    wanted = max(widest // series["width"], _LEAST_TARGETS * len(starts) // sum(totals))
    width = max(min(wanted, len(starts) // 3), 1) * series["width"]
    periods = grouped(((start - starts[0]) // width, n) for n, start in enumerate(starts))
    for own in _without_thin([*periods.values()], totals):
        first, end = starts[own[0]], starts[own[-1]] + series["width"]
        count, total = (sum(amounts[n] for n in own) for amounts in (counts, totals))
        length = duration(end - first) if axis.dated else f"{end - first:,} steps"
        yield {
            "time": axis.x((first + end) / 2),
            "share": round(count / total, 5),
            "colour": line.colour,
            "tip": f"{line.name}, {length} from {axis.day(first)}: "
            f"{count:,} of {total:,} ({percent(count / total)})",
        }


def _without_thin(groups: list[list[int]], totals: Sequence[int]) -> list[list[int]]:
    """Groups of indices into `totals`, joined until none has under half the median group's sum."""

    def size(group: list[int]) -> int:
        return sum(totals[n] for n in group)

    least, joined = median(map(size, groups)) / 2, groups[:1]
    for group in groups[1:]:
        joined += [joined.pop() + group if size(joined[-1]) < least else group]
    return joined if size(joined[-1]) >= least else [*joined[:-2], joined[-2] + joined[-1]]


def shift_chart(id: str, named: Sequence[tuple[str, str, CheckResult]], note: str) -> Chart:
    """A chart of a shift check: the targets as lines over the bars of the reference.

    `named` has a name, a colour and a result for each line. The reference is that of the last.
    """
    title, reference, paint = SHIFTS[id]
    last = named[-1][2].details
    series = [Series(reference, colour(paint), last["reference"], edges=last.get("edges", ()))]
    series += [
        Series(name, own, r.details["targets"], filled=False, edges=r.details.get("edges", ()))
        for name, own, r in named
    ]
    if id == "popularity-shift":
        names = [f"Train's items by popularity: {tenth}" for tenth in _TENTHS]
        view = categories_view(
            [*names, "Items that train lacks"], series, ["top", *_TENTHS[1:], "cold"]
        )
    else:
        view = histograms_view(series, timed=id == "gap-shift")
    if any(edge < 0 for one in series for edge in one.edges):
        note += " Below 0, the input goes on past the target."
    key = [Key(one.name, one.colour, "■" if one.filled else "━") for one in series]
    return Chart(f"chart-{id}", title, "columns", {"": view}, note, key, axes=(title, "Share"))
