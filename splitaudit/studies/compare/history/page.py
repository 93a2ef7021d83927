"""The HTML page of a history. It lists and draws only so much as keeps it under 2 MB."""

from collections.abc import Sequence

from splitaudit.phrases import counted
from splitaudit.render.html.checks import SCOPES
from splitaudit.render.html.page import Brief, Opening, ShownReach, page
from splitaudit.render.html.parts import Block, Cell, Row, Section, Table, anchor, sentences
from splitaudit.render.outcome import figure
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY, Run, Status, verdict_of
from splitaudit.studies.compare.history import text
from splitaudit.studies.compare.history.charts import MOST_RUNS, HistoryCharts
from splitaudit.studies.compare.history.result import History, Trend

_MAIN = ("future-training", "cold-items", "cold-users", "gap-shift", "popularity-shift")
_MOST_CHARTS, _MOST_ROWS, _MOST_POINTS, _MOST_VIEWS = 8, 60, 36_000, 300
_MOST_BRIEFS, _LONGEST_TEXT = 4, 160


def render_history(history: History, run: Run) -> str:
    """The text of compare.html for archived runs."""
    charts, alerting = HistoryCharts(history), _alerting(history)
    note = sentences(
        "A blank among the alerts is a run that did not check."
        * any("skipped" in trend.statuses for trend in alerting[:_MOST_CHARTS]),
        f"These are {_MOST_CHARTS} of {len(alerting):,} figures that had an alert in some run."
        * (len(alerting) > _MOST_CHARTS),
        f"The charts have the newest {MOST_RUNS} runs." * (len(history.runs) > MOST_RUNS),
    )
    alerts = text.newest_alerts(history)
    tone: Status = verdict_of(history.deciding)
    if tone == "ok" and any(episode.ended is None for episode in history.episodes):
        tone = "info"
    first, rest = text.headline(history)
    opening = Opening(
        tone,
        (first, printable(rest)),
        [*map(printable, text.facts(history))],
        ShownReach.of(history.reach),
        cautions=[text.cautions(history)],
        blocks=[charts.overview(alerting[:_MOST_CHARTS], note)],
        briefs=[
            Brief(alert.status, f"`{alert.name}` {message}", alert.fix)
            for alert, message in alerts[:_MOST_BRIEFS]
        ],
    )
    episodes = text.episodes_table(history, _MOST_ROWS)
    sections = [
        Section("alerts", "Alerts", [episodes if episodes.rows else "No run raised an alert."]),
        Section("figures", "Figures", _figures(history, charts, alerting)),
        Section("changes", "Changes", _changes(history)),
        Section(
            "archive", "Runs", [*map(printable, text.left_out_notes(history)), _runs_table(history)]
        ),
    ]
    subject = counted(len(history.runs), "run")
    return page("frame/base.html", opening, sections, [], run, subject=subject)


def _alerting(history: History) -> list[Trend]:
    """The trends that have an alert of their own: the newest run's first, then the latest."""
    ranks = {
        (e.name, e.on): (-e.last, -SEVERITY[e.status], -e.began, e.on != "test")
        for e in history.episodes
    }
    own = (trend for trend in history.figures if (trend.name, trend.on) in ranks)
    return sorted(own, key=lambda trend: ranks[trend.name, trend.on])


def _figures(history: History, charts: HistoryCharts, alerting: Sequence[Trend]) -> list[Block]:
    """A chart for each alert and main figure, one for the sizes, and one for all the others."""
    by_key = {(trend.name, trend.on): trend for trend in history.figures}
    # A column's check comes along, as it has a value before the column is at fault.
    on_test = {trend.name for trend in alerting if trend.on == "test"}
    first = (t for t in alerting if t.on != "validation" or t.name not in on_test)
    keys = [key for t in first for key in [(t.name, t.on), (t.id, t.on)]]
    keys += [*((id, "test") for id in _MAIN), *((t.name, t.on) for t in alerting)]
    keys += sorted(by_key, key=lambda key: -[*SCOPES].index(key[1]))
    ranked = [by_key[key] for key in dict.fromkeys(keys) if key in by_key]
    steady = [t for t in ranked if len({*t.values}) == 1 and not {*t.statuses} & {*SEVERITY}]
    left_out = {(trend.name, trend.on) for trend in steady}
    moving = [t for t in ranked if (t.name, t.on) not in left_out and {*t.values} != {None}]
    most = min(_MOST_POINTS // min(len(history.runs), MOST_RUNS), _MOST_VIEWS)
    others = {_title(t): charts.trend_view(t) for t in moving[_MOST_CHARTS:most]}
    sizes = {name: charts.size_view(counts) for name, counts in history.sizes.items()}
    return [
        "Each figure is that of the run's worst fold. Runs are evenly spaced.",
        *(
            charts.lines(f"chart-{anchor(t.name)}-{t.on}", _title(t), {"": charts.trend_view(t)})
            for t in moving[:_MOST_CHARTS]
        ),
        charts.lines("sizes", "Size, in the last fold", sizes, full=True),
        charts.lines("other-figures", "Other figures", others, full=True) if others else None,
        f"compare.json has {counted(len(moving) - most, 'further figure')}." * (len(moving) > most),
        _steady_table(steady[:_MOST_VIEWS]),
    ]


def _title(trend: Trend) -> str:
    return printable(f"{trend.name} on {SCOPES[trend.on]}")


def _steady_table(trends: Sequence[Trend]) -> Table:
    rows: list[Row] = [
        [_title(trend), Cell(figure(value, trend.unit), value)]
        for trend in trends
        if (value := trend.values[0]) is not None
    ]
    title = f"Figures that are the same in every run ({len(rows):,})"
    return Table("steady", title, ["Check", "Value"], rows, folded=True)


def _changes(history: History) -> list[Block]:
    """The latest changes, with those of the data apart, as a live log changes with every run."""
    labelled = [*zip(text.run_labels(history.runs), history.runs, strict=True)]
    tables: list[Block] = []
    for id, title in [("settings", "Config and release"), ("data", "Data")]:
        rows: list[Row] = [
            [Cell(_cut(change.what), note=label), _cut(change.before), _cut(change.after)]
            for label, run in reversed(labelled)
            for change in run.changes
            if (change.area == "data") == (id == "data")
        ]
        if rows:
            head, folded = ["What", "Before", "After"], id == "data" and len(rows) > _MOST_CHARTS
            tables.append(
                Table(
                    f"changes-{id}",
                    f"{title} ({len(rows):,})",
                    head,
                    rows[:_MOST_ROWS],
                    _latest_note(len(rows)),
                    range(3),
                    folded,
                )
            )
    return tables or ["All runs have the same data, config and release."]


def _runs_table(history: History) -> Table:
    """The latest runs, each with its verdict and what its gate decided."""
    gates = {True: "its gate passed", False: "its gate failed", None: ""}
    rows: list[Row] = [
        [
            Cell(label, note=_cut(run.file)),
            Cell("", status=run.verdict, note=gates[run.passed]),
            _cut(run.version),
        ]
        for label, run in zip(text.run_labels(history.runs), history.runs, strict=True)
    ]
    head, note = ["Started", "Verdict", "Release"], _latest_note(len(rows))
    title, folded = f"Runs read ({len(rows):,})", len(rows) > _MOST_CHARTS
    return Table("runs-read", title, head, rows[::-1][:_MOST_ROWS], note, range(3), folded)


def _latest_note(rows: int) -> str:
    return f"These are the latest {_MOST_ROWS}. compare.json has all." if rows > _MOST_ROWS else ""


def _cut(value: str) -> str:
    return printable(value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}…")
