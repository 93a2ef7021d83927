"""The report's sections Segments and Newest data."""

from collections.abc import Iterator, Sequence

from splitaudit.phrases import counted, percent, upper_first
from splitaudit.render.html.charts import Series, bars_view, categories_view
from splitaudit.render.html.checks import ResultIndex
from splitaudit.render.html.parts import (
    Block,
    Cell,
    Chart,
    Key,
    Row,
    Section,
    Table,
    View,
    anchor,
    colour,
    sentences,
)
from splitaudit.render.text import printable
from splitaudit.results import (
    SEVERITY,
    Audit,
    CheckResult,
    DailyFigure,
    Segment,
    Segmentation,
    result_name,
)

_SHIFTS = "segment-shift", "production-shift"
_FAULTS = {
    "cold-items": "Cold item",
    "cold-users": "Cold user",
    "future-training": "Before train ends",
    "target-in-train": "Copied in train",
}
_TRAIN, _TEST, _LIVE = colour("train"), colour("test_target"), colour("series4")
_DAY, _USUAL = colour("prepared"), colour("ink")
_UNUSUAL = f"color-mix(in srgb, {colour('warning')} 30%, transparent)"


def figures_anchor(result: CheckResult) -> str:
    """The id of the table or chart of these sections that has a result's numbers."""
    return _anchor("segment-shift" if result.id in _SHIFTS else result.id, result.column)


def _anchor(check: str, column: str | None) -> str:
    return f"figures-{anchor(result_name(check, column))}"


def segments_section(audit: Audit) -> Section | None:
    """The shares of train, the test and production side by side, for each column."""
    if not audit.segments:
        return None
    fold = audit.folds[-1].fold if audit.folds else None
    results = [check for check in audit.checks if check.id in _SHIFTS and check.fold == fold]
    blocks: list[Block] = [
        "A metric speaks for each kind of traffic as far as the test's targets hold it."
        + (f" The figures are those of fold {fold}, the last." if fold else ""),
    ]
    for own in audit.segments:
        alerts = [result for result in results if result.column == own.column]
        unjudged = (result.details.get("unjudged", {}).get(own.column, "") for result in results)
        note = sentences(*(alert.message for alert in alerts), *dict.fromkeys(unjudged))
        shares = _cycle_chart(own, note) if own.cyclic else _shares_table(own, alerts, note)
        blocks += [shares, _faults_table(own)]
    return Section("segments", "Segments", blocks)


def _shares_table(own: Segmentation, alerts: Sequence[CheckResult], note: str) -> Table:
    """Each value's share of each side, marked where an alert names the value."""

    def share(count: int, total: int, paint: str) -> Cell:
        value = count / max(total, 1)
        cell = Cell(percent(value), value, f"{count:,}")
        # A phone has room for two columns of bars, and not for three.
        return cell._replace(bar=value, colour=paint) if own.production is None else cell

    def row(one: Segment) -> Row:
        verdicts = [
            f"{word} against {'train' if alert.id == 'segment-shift' else 'production'}"
            for alert in alerts
            for side, word in (("missing", "too rare"), ("overweight", "overweight"))
            if one.value in alert.details[side]
        ]
        note = upper_first(", ".join(verdicts))
        cells = [
            Cell(_name(one), note=note, strong=bool(note), tone="warning" if note else None),
            share(one.train, own.train, _TRAIN),
            share(one.test, own.test, _TEST),
        ]
        if own.production is None:
            return cells
        return [*cells, share(one.production or 0, own.production, _LIVE)]

    name = printable(own.column)
    head = [name, "Train", "Test", *["Production"] * (own.production is not None)]
    is_whole = sum(one.train + one.test for one in own.segments) == own.train + own.test
    note = sentences(note, "" if is_whole else "Only the unusual and largest values are listed.")
    rows = [*map(row, own.segments)]
    return Table(
        _anchor("segment-shift", own.column), f"Share of events by {name}", head, rows, note
    )


def _faults_table(own: Segmentation) -> Table | None:
    """The share of each value's targets that are cold or leak."""
    tested = [one for one in own.segments if one.test and one.targets]
    if not tested:
        return None
    faults, name = [id for id in _FAULTS if id in tested[0].targets], printable(own.column)
    rows: list[Row] = [
        [
            Cell(_name(one), note=counted(one.test, "target")),
            *(
                Cell(percent(share), share)
                for share in (one.targets[id] / one.test for id in faults)
            ),
        ]
        for one in tested
    ]
    note = "Shares of the value's test targets. A cold item or user is one that train lacks."
    head = [name, *(_FAULTS[id] for id in faults)]
    return Table(
        f"faults-{anchor(own.column)}", f"Cold start and leakage by {name}", head, rows, note
    )


def _name(segment: Segment) -> str:
    return printable(segment.value)[:60]


def _cycle_chart(own: Segmentation, note: str) -> Chart:
    """The hours or weekdays of the test and of production, as lines over the bars of train."""
    series = [
        Series("Train", _TRAIN, [one.train for one in own.segments]),
        Series("Test", _TEST, [one.test for one in own.segments], filled=False),
    ]
    if own.production is not None:
        series.append(Series("Production", _LIVE, [s.production or 0 for s in own.segments], False))
    names = [one.value for one in own.segments]
    return Chart(
        _anchor("segment-shift", own.column),
        f"Share of events by {own.column}",
        "columns",
        {"": categories_view(names, series, [name[:3].rstrip(":") for name in names])},
        note,
        [Key(one.name, one.colour, "■" if one.filled else "━") for one in series],
        axes=(own.column, "Share of events"),
    )


def newest_section(audit: Audit, index: ResultIndex) -> Section | None:
    """Each measure of the last days beside its usual value."""
    fresh = index.message("stale-log", "raw")
    if not (audit.newest or fresh):
        return None
    lede = (
        "A log breaks on its newest days. Each bar is what the log has, and the line is the median "
        "of four comparable days before. An unfinished day is held against the same hours."
    )
    return Section("newest", "Newest data", [(audit.newest and lede) or "", fresh, *_charts(audit)])


def _charts(audit: Audit) -> Iterator[Chart]:
    """A chart for each check and column, with a view for each of its figures."""
    groups: dict[tuple[str, str | None], list[DailyFigure]] = {}
    for figure in audit.newest:
        groups.setdefault((figure.check, figure.column), []).append(figure)
    raised = {(c.id, c.column): c for c in audit.checks if c.status in (*SEVERITY, "waived")}
    for key, figures in groups.items():
        alert, legend = raised.get(key), [Key("Observed", _DAY), Key("Usual", _USUAL, "━")]
        views = {printable(one.value)[:60]: _daily_view(one, bool(alert)) for one in figures}
        marked = [Key("Unusual day", _UNUSUAL)] * any(alert and one.unusual for one in figures)
        yield Chart(
            _anchor(*key),
            printable(figures[0].title),
            "columns",
            views,
            printable(alert.message) if alert else "",
            legend + marked,
            axes=("Date", printable(figures[0].title)),
        )


def _daily_view(figure: DailyFigure, is_alert: bool) -> View:
    """Bars of what was observed under a line of what is usual. Only an alert's are marked."""
    written = percent if figure.unit == "share" else "{:,.0f}".format
    top = max(filter(None, [*figure.observed, *figure.usual]), default=1)
    # The whole day is shaded, since its own bar may have no height.
    shades = [{"bin": at, "amount": top, "colour": _UNUSUAL} for at in figure.unusual if is_alert]
    bars, steps = (
        [
            {"bin": at, "amount": amount, "colour": paint}
            for at, amount in enumerate(amounts)
            if amount is not None
        ]
        for amounts, paint in ((figure.observed, _DAY), (figure.usual, _USUAL))
    )
    tips = {
        at: "\n".join([label, *(f"{n}: {written(v)}" for n, v in pairs if v is not None)])
        for at, label in enumerate(figure.labels)
        for pairs in [(("Observed", figure.observed[at]), ("Usual", figure.usual[at]))]
    }
    count = len(figure.labels)
    step = 7 if count > 24 else 4  # Between labels, of which the last bar has one.
    params = {
        "bins": count,
        "top": top,
        "ticks": [at + 0.5 for at in range((count - 1) % step, count, step)],
        "labels": [label.rsplit(" ", 1) for label in figure.labels],  # The year goes below.
        "format": "~%" if figure.unit == "share" else ",~f",
    }
    return bars_view(shades + bars, tips, params, steps=steps)
