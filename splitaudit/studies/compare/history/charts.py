"""The charts of a history. Runs are evenly spaced, so that a backfill reads as well as a year.

To keep the page small, a run's status is one letter, and the charts look values up in params.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import altair as alt

from splitaudit.render.html.checks import check_label
from splitaudit.render.html.parts import Chart, Key, View, colour, columns
from splitaudit.render.html.specs import COLOUR, dataset, layered
from splitaudit.render.outcome import figure
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY
from splitaudit.studies.compare.history.result import History, Trend
from splitaudit.studies.compare.history.text import changed, run_labels

MOST_RUNS = 500
_FEW_CHANGES = 12  # If the data changes more often, that is routine, and only breaks are marked.
# By status or kind of change: its letter, its colour and its name in the legend.
_LOOKS = {
    "error": ("e", "error", "Error"),
    "unverified": ("u", "unverified", "Unverified"),
    "warning": ("w", "series7", "Warning"),
    "waived": ("a", "prepared", "Waived"),
    "ok": ("o", "validation_input", "Within its limits"),
    "info": ("i", "train", "No limit"),
    "skipped": ("-", "paper", "Not checked"),
    "config": ("c", "series2", "Config changed"),
    "data": ("d", "quiet", "Data changed"),
    "release": ("r", "series1", "Release changed"),
}
_AREAS = ("config", "data", "release")
_FORMATS = {"share": ".3~%", "distance": ".3~f"}
_SPANS = {"days": 86_400, "hours": 3_600, "seconds": 1}
_TIP = alt.Tooltip("tip:N")


class HistoryCharts:
    """Draws the newest `MOST_RUNS` runs of a history."""

    def __init__(self, history: History) -> None:
        self._history, self._runs = history, history.runs[-MOST_RUNS:]
        self._labels = run_labels(history.runs)[-MOST_RUNS:]
        self._first = len(history.runs) - len(self._runs)
        self._span = (-0.5, len(self._runs) - 0.5)

    def overview(self, trends: Sequence[Trend], note: str) -> Chart:
        """A row of statuses for each trend, and one for each kind of change."""
        rows = {printable(f"{t.name} on {t.on}"): t.statuses[self._first :] for t in trends}
        cells: dict[str, Sequence[str]] = {**rows}
        for area in _AREAS:
            own = [area if area in {c.area for c in r.changes} else "skipped" for r in self._runs]
            cells |= {_LOOKS[area][2]: own} if area in own else {}
        cells = cells or {"Every run": [run.verdict for run in self._runs]}
        params = {"names": [*cells], "letters": "".join(map(_letters, cells.values()))}
        seen = {kind for own in cells.values() for kind in own} - {*_AREAS, "skipped"}
        return Chart(
            "runs",
            "Alerts and changes, run by run",
            _overview_spec(len(cells), self._shared),
            {"": View(params=params | {"span": self._span})},
            note,
            [Key(name, colour(paint)) for kind, (_, paint, name) in _LOOKS.items() if kind in seen],
            height=34 * len(cells),
            width="full",
            zoom=self._zoom,
            axes=("Run", ""),
        )

    def lines(self, id: str, title: str, views: Mapping[str, View], full: bool = False) -> Chart:
        """A chart of one figure across the runs, or of several to choose from."""
        letters = "".join(view.params["letters"] for view in views.values())
        key = [
            Key(name, colour(paint), "●")
            for kind, (letter, paint, name) in _LOOKS.items()
            if letter in letters and kind in (*SEVERITY, "waived")
        ]
        signs = {sign for view in views.values() for sign in view.params["signs"]}
        key += [
            Key(name, colour("ink"), shape)
            for sign, shape, name in [("b", "▲", "Alert began"), ("e", "▽", "Alert ended")]
            if sign in signs
        ]
        key += [Key("Last limit", colour("muted"), "╌")] * any(
            v.data["limits"] for v in views.values()
        )
        key += [Key(_LOOKS[area][2], colour(_LOOKS[area][1]), "│") for area in self._marked]
        width: Any = "full" if full else "half"
        return Chart(
            id,
            printable(title),
            self._line_spec,
            views,
            key=key,
            width=width,
            choice="Figure",
            zoom=self._zoom if full else None,
            axes=("Run", printable(title)),
        )

    def trend_view(self, trend: Trend) -> View:
        """A check's values, with its limits and where its alerts began and ended."""
        values, unit, size = trend.values[self._first :], "", 1
        if trend.unit == "seconds":
            top = max(abs(value or 0) for value in values)
            unit, size = next(((u, s) for u, s in _SPANS.items() if top >= 2 * s), ("seconds", 1))
        limits = (
            {"y": limit / size, "tip": f"Limit for {level}: {figure(limit, trend.unit)}"}
            for level, limit in trend.limits.items()
        )
        gaps = "A gap is a run that did not check it" * ("skipped" in trend.statuses[self._first :])
        if trend.name != trend.id:
            gaps = "A column has a value only in the runs where it is at fault"
        note = ". ".join(filter(None, [check_label(trend.id), unit and f"In {unit}", gaps]))
        params = {
            "ys": [None if value is None else _short(value / size) for value in values],
            "reach": _reach([*values, *trend.limits.values()], size),
            "letters": _letters(trend.statuses[self._first :]),
            "signs": self._signs(trend),
            "format": _FORMATS.get(trend.unit, ",.4~r" if unit else ",~f"),
            "span": self._span,
        }
        return View({"limits": columns(limits)}, params, f"{note}.")

    def size_view(self, counts: Sequence[int | None]) -> View:
        own = counts[self._first :]
        params = {"ys": own, "reach": _reach(own), "letters": "", "signs": "", "span": self._span}
        return View({"limits": {}}, params)

    def _signs(self, trend: Trend) -> str:
        """A letter for each run: `b` where an alert is known to begin, and `e` where it ends."""
        signs = [" "] * len(trend.statuses)
        own = [
            e
            for e in self._history.episodes
            if trend.on == e.on and trend.name in (e.name, e.name.partition("[")[0])
        ]
        for episode in own:
            if episode.ended is not None and episode.after not in SEVERITY:
                signs[episode.ended] = "e"
        for episode in own:
            if episode.before not in (None, "skipped"):
                signs[episode.began] = "b"
        return "".join(signs[self._first :]).rstrip()

    @property
    def _zoom(self) -> tuple[float, float] | None:
        return self._span if len(self._runs) > 30 else None

    @cached_property
    def _marked(self) -> dict[str, list[int]]:
        """For each kind of change, the runs before which a line is drawn."""
        marked = {
            area: [
                n for n, run in enumerate(self._runs) if any(c.area == area for c in run.changes)
            ]
            for area in _AREAS
        }
        if len(marked["data"]) > min(_FEW_CHANGES, max(len(self._runs) // 2, 2)):
            marked["data"] = [n for n in marked["data"] if self._runs[n].unrelated]
        return {area: own for area, own in marked.items() if own}

    @cached_property
    def _shared(self) -> dict[str, Any]:
        """The params of every chart."""
        return {
            "span": self._span,
            "labels": self._labels,
            "paints": {letter: colour(paint) for letter, paint, _ in _LOOKS.values()},
            "words": {letter: name for letter, _, name in _LOOKS.values()},
        }

    @cached_property
    def _line_spec(self) -> Any:
        texts: dict[str, int] = {}
        marks = [
            [run, _LOOKS[area][0], texts.setdefault(changed(self._runs[run]), len(texts))]
            for area, own in self._marked.items()
            for run in own
        ]
        return _line_spec(len(marks), self._shared | {"marks": marks, "texts": [*texts]})


def _short(value: float) -> float:
    """The value in few digits: whole from 1,000 up, and else with four significant ones."""
    return round(value) if abs(value) >= 1000 or value.is_integer() else float(f"{value:.4g}")


def _reach(values: Sequence[float | None], unit: float = 1) -> tuple[float, float]:
    """The range of a y axis, which takes in 0 and all the values."""
    scaled = [0, *((value or 0) / unit for value in values)]
    return _short(1.0 * min(scaled)), _short(1.05 * max(scaled)) or 1


def _letters(kinds: Sequence[str]) -> str:
    return "".join(_LOOKS[kind][0] for kind in kinds)


def _numbers(count: int) -> Any:
    """A chart over rows whose `n` counts from 0."""
    return alt.Chart(alt.sequence(0, count, as_="n"))


def _run_axis(name: str, labels: Sequence[str]) -> alt.X:
    """An x axis of runs, labelled with their starts."""
    room = 7 * len(labels[0]) + 30
    axis = alt.Axis(
        title=None,
        grid=False,
        tickCount=alt.ExprRef(f"min(max(2, width / {room}), max(1, span[1] - span[0] - 1))"),
        labelExpr="labels[datum.value] || ''",
        labelOverlap="greedy",
        labelSeparation=10,
        labelFlush=False,
    )
    scale = alt.Scale(domain=alt.ExprRef("span"), nice=False, zero=False)
    return alt.X(f"{name}:Q", scale=scale, axis=axis)


def _overview_spec(rows: int, params: dict[str, Any]) -> Any:
    """Rows of cells under their `names`. `letters` has a status for each cell, row by row."""
    runs, scale = len(params["labels"]), alt.Scale(domain=[0, rows], reverse=True, nice=False)
    top = alt.Y("top:Q", scale=scale, axis=None)
    cells = (
        _numbers(rows * runs)
        .transform_calculate(
            run=f"datum.n % {runs}",
            row=f"floor(datum.n / {runs})",
            letter="slice(letters, datum.n, datum.n + 1)",
        )
        .transform_filter("datum.letter != '-'")
        .transform_calculate(
            left="datum.run - 0.5",
            right="datum.run + 0.5",
            top="datum.row + 0.52",
            floor="datum.row + 0.9",
            colour="paints[datum.letter]",
            tip="labels[datum.run] + '\\n' + words[datum.letter]",
        )
        .mark_rect(clip=True, strokeWidth=0.7)
        .encode(
            _run_axis("left", params["labels"]),
            top,
            alt.Stroke("colour:N", scale=None),
            x2="right",
            y2="floor",
            color=COLOUR,
            tooltip=_TIP,
        )
    )
    names = _numbers(rows).transform_calculate(top="datum.n + 0.28", name="names[datum.n]")
    text = names.mark_text(align="left", x=0, fontSize=12, limit=alt.ExprRef("width"))
    return layered(cells, text.encode(top, text="name:N"), names=[], letters="", **params)


def _line_spec(marks: int, params: dict[str, Any]) -> Any:
    """A line through `ys` with level `limits`, and upright `marks`: a run, a letter and a text."""
    x = _run_axis("n", params["labels"])
    axis = alt.Axis(
        title=None, tickCount=3, ticks=False, domain=False, labelExpr="format(datum.value, format)"
    )
    y = alt.Y("y:Q", axis=axis, scale=alt.Scale(domain=alt.ExprRef("reach")))
    runs = _numbers(len(params["labels"])).transform_calculate(
        y="ys[datum.n]",
        letter="slice(letters, datum.n, datum.n + 1)",
        sign="slice(signs, datum.n, datum.n + 1)",
    )
    points = runs.transform_filter("isValid(datum.y)").transform_calculate(
        colour="indexof(['e', 'u', 'w', 'a'], datum.letter) < 0 ? paints.i : paints[datum.letter]",
        tip="labels[datum.n] + ': ' + format(datum.y, format)"
        " + '\\n' + (words[datum.letter] || '')",
    )
    changes = _numbers(marks).transform_calculate(
        colour="paints[marks[datum.n][1]]",
        tip="labels[marks[datum.n][0]] + ', ' + texts[marks[datum.n][2]]",
        # Kinds that change together stand side by side.
        at="marks[datum.n][0] - 0.5"
        " + (indexof(['c', 'd', 'r'], marks[datum.n][1]) - 1) * 0.008 * (span[1] - span[0])",
    )
    signs = (
        runs.transform_filter("datum.sign == 'b' || datum.sign == 'e'")
        .transform_calculate(
            shape="datum.sign == 'b' ? 'triangle-up' : 'triangle-down'",
            colour="datum.sign == 'b' ? 'var(--ink)' : 'var(--paper)'",
            tip="labels[datum.n] + ': alert ' + (datum.sign == 'b' ? 'began' : 'ended')",
        )
        .transform_filter("inrange(datum.n, span)")
    )
    return layered(
        changes.mark_rule(clip=True, strokeWidth=1.5, opacity=0.7).encode(
            _run_axis("at", params["labels"]), color=COLOUR, tooltip=_TIP
        ),
        dataset("limits").mark_rule(strokeDash=[4, 3]).encode(y, tooltip=_TIP),
        runs.mark_line(
            clip=True, strokeWidth=1.25, color=colour("train"), invalid="break-paths-show-domains"
        ).encode(x, y),
        points.mark_circle(
            clip=False, opacity=1, size=alt.ExprRef("clamp(1500 / (span[1] - span[0]), 8, 40)")
        )
        .transform_filter("inrange(datum.n, span)")
        .encode(x, y, color=COLOUR),
        points.mark_circle(clip=True, size=250, opacity=0).encode(x, y, tooltip=_TIP),
        signs.mark_point(
            y=-9, size=60, filled=True, opacity=1, stroke=colour("ink"), strokeWidth=1
        ).encode(x, alt.Shape("shape:N", scale=None), color=COLOUR, tooltip=_TIP),
        ys=[],
        reach=[0, 1],
        letters="",
        signs="",
        format=",~f",
        **params,
    )
