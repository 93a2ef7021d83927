"""The report's sections on the log: Data, Time and Repeats."""

from collections.abc import Callable
from typing import Any

from splitaudit.phrases import counted, duration, percent
from splitaudit.render.html import charts
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.charts import LANE_HEIGHT, SPLIT, Series
from splitaudit.render.html.checks import ResultIndex, was_preprocessed
from splitaudit.render.html.parts import (
    SUBSETS,
    Block,
    Cell,
    Chart,
    Key,
    Row,
    Section,
    Table,
    View,
    colour,
    count_cell,
    sentences,
)
from splitaudit.render.outcome import amount, kept_sentence
from splitaudit.render.protocol import step_sentence, user_noun
from splitaudit.render.text import printable
from splitaudit.results import Audit, LedgerEntry, PartialSize, Size, Spread, Stats, Subset

# The title, and what is counted.
_DISTRIBUTIONS = {
    "user_events": ("Events per user", "users"),
    "item_events": ("Events per item", "items"),
    "user_lifetime_s": ("Time from a user's first event to their last", "users"),
    "item_lifetime_s": ("Time from an item's first event to its last", "items"),
    "gap_s": ("Time between a user's events", "gaps"),
    "item_gap_s": ("Mean time between an item's events", "items"),
    "user_repeats": ("Repeats per user", "users"),
}
_DRAWN = ("user_events", "item_events", "user_lifetime_s", "item_lifetime_s", "gap_s", "item_gap_s")
_COUNTS = ("events", "users", "items")
_MOST_VALUES = 12
_FEWEST = 10  # Fewer values than this have no shape, and the tables give them.
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_HOURS = tuple(f"{hour:02}:00" for hour in range(24))
_EPISODES = {"logging-gaps": ("Gap", "warning"), "traffic-spikes": ("Spike", "link")}


def data_section(audit: Audit, axis: Axis, index: ResultIndex) -> Section:
    """What each step of preprocessing took away, and each subset's statistics."""
    blocks = [
        _data_introduction(audit),
        _ledger_table(audit),
        _statistics_table(audit, axis),
        *(_distribution_chart(audit, name) for name in _DRAWN),
        _popularity_chart(index),
        _counts_chart(
            audit, "chart-by-event", "Events by type", lambda s: _most_frequent(s.by_event)
        ),
        _counts_chart(
            audit, "chart-by-rating", "Events by rating", lambda s: _most_frequent(s.by_rating)
        ),
        index.table("activity-checks", "Activity and popularity", "activity"),
        _quantiles_table(audit),
    ]
    return Section("data", "Data", blocks)


def _data_introduction(audit: Audit) -> str:
    """The section's first sentence, on how much of the log preprocessing keeps."""
    raw, prepared = audit.stats["raw"], audit.stats["prepared"]
    if raw.events == prepared.events:
        given = {file.subset for file in audit.inputs}
        if not given & {None, "raw"}:
            return "No full log was given, so the union of the subsets stands in for it."
        return f"Preprocessing removed nothing from the {counted(raw.events, 'event')} read."
    return kept_sentence(audit.ledger)


def _known(audit: Audit) -> list[str]:
    """Events, and those of users and items that the table has."""
    return [name for name in _COUNTS if getattr(audit.stats["raw"], name) is not None]


def _ledger_table(audit: Audit) -> Table:
    """A table of the events, users and items left after each step, for the last fold."""
    last = audit.folds[-1].fold if audit.folds else None
    entries = [entry for entry in audit.ledger if entry.fold in (None, last)]
    rows = max(entries[0].before.events, *(entry.after.events for entry in entries))

    def row(entry: LedgerEntry) -> list[str | Cell]:
        lost = "; ".join(
            f"{counted(count, 'event')} ({reason})" for reason, count in entry.lost.items()
        )
        name = entry.step + (f", fold {entry.fold}" if entry.fold else "")
        cells = [_remaining_cell(entry.before, entry.after, kind) for kind in _known(audit)]
        if entry.step == "sessionize":
            cells[1] = cells[1]._replace(note="sessions, from here on")
        return [
            Cell(
                name,
                note=step_sentence(entry, audit) + (lost and f" Left out: {lost}."),
                strong=True,
            ),
            cells[0]._replace(bar=entry.after.events / rows),
            *cells[1:],
        ]

    head = ["Step", *map(str.capitalize, _known(audit))]
    return Table(
        "ledger", "The ledger: what is left after each step", head, list(map(row, entries))
    )


def _remaining_cell(before: Size | PartialSize, after: Size | PartialSize, kind: str) -> Cell:
    """How many events, users or items a step left, with the change in small print."""
    old, new = getattr(before, kind), getattr(after, kind)
    return count_cell(new, f"{new - old:+,}".replace("-", "−") if new != old else "")


def _statistics_table(audit: Audit, axis: Axis) -> Table:
    """A table of the statistics, with a column for each subset."""
    subsets = _shown_subsets(audit)
    rows = [_size_row(name, subsets, audit) for name in _known(audit)]
    for label, name, show in _statistic_rows(axis):
        cells = [_statistic_cell(stats, name, show) for stats in subsets.values()]
        rows += [[label, *cells]] if any(cell.text != "–" for cell in cells) else []
    head: Row = ["Statistic", *(Cell(SUBSETS[name], colour=colour(name)) for name in subsets)]
    note = "Shares are of the first column. Inputs overlap with train." if audit.split else ""
    if user_noun(audit) != user_noun(audit, "raw"):
        note = sentences(note, "Except in the raw log, a user here is a session.")
    title = "The subsets" if len(subsets) > 1 else "The log"
    fold = f" (fold {len(audit.folds)})" if audit.folds else ""
    return Table("statistics", f"{title} in figures{fold}", head, rows, note)


def _size_row(name: str, subsets: dict[Subset, Stats], audit: Audit) -> Row:
    """A row with each subset's number of events, users or items, and its share of the log's.

    Sessions are no share of the users that they were made from, so they are named instead.
    """
    own = [getattr(stats, name) for stats in subsets.values()]
    notes = ["", *(percent(count / getattr(audit.stats["raw"], name)) for count in own[1:])]
    if name == "users" and user_noun(audit) == "session":
        notes = [f"{user_noun(audit, subset)}s" for subset in subsets]
    return [name.capitalize(), *map(count_cell, own, notes)]


def _statistic_rows(axis: Axis) -> list[tuple[str, str, Callable[[Any], str]]]:
    """The label, the field of `Stats` and the formatter of each row below the sizes."""
    return [
        ("Positives", "positives", "{:,}".format),
        ("Density", "density", percent),
        ("First event", "first_time", axis.day),
        ("Last event", "last_time", axis.day),
        ("Timeframe", "timeframe_s", duration),
        ("Events with a tied time", "collisions", "{:,}".format),
        ("Median events per user", "median_user_events", amount),
        ("Median events per item", "median_item_events", amount),
        ("Median gap", "median_gap_s", duration),
        ("Median user lifetime", "median_user_lifetime_s", duration),
        ("Median item lifetime", "median_item_lifetime_s", duration),
        ("Gini over users", "user_gini", "{:.2f}".format),
        ("Gini over items", "item_gini", "{:.2f}".format),
    ]


def _statistic_cell(stats: Stats, name: str, show: Callable[[Any], str]) -> Cell:
    """One statistic of a subset, with the mean below a median and the hour below a date."""
    value = getattr(stats, name)
    if value is None:
        return Cell("–")
    if name.endswith("_time"):
        day, _, clock = show(value).partition(", ")
        return Cell(day, note=clock)
    mean = getattr(stats, name.replace("median", "mean")) if name.startswith("median") else None
    return Cell(show(value), value, note="" if mean is None else f"mean {show(mean)}")


def _popularity_chart(index: ResultIndex) -> Chart | None:
    """A chart of the share of events that fall on the most popular items."""
    skew = index.get("popularity-skew", "prepared")
    curve = skew.details.get("curve") if skew else None
    if not skew or not curve or len(set(curve)) < 10:
        return None
    tips = {n: f"The top {n + 1}% of items: {percent(s)} of events" for n, s in enumerate(curve)}
    bars = ({"bin": n, "amount": s, "colour": colour("prepared")} for n, s in enumerate(curve))
    labels = [f"top {n}%" for n in range(len(curve) + 1)]
    params = {"bins": len(curve), "ticks": [10, 30, 50, 70, 90], "labels": labels}
    view = charts.bars_view(bars, tips, params)
    title = "Share of events on the most popular items"
    return Chart(
        "chart-popularity-skew",
        title,
        "columns",
        {"": view},
        skew.message,
        height=120,
        axes=("Items, most popular first", "Share of events"),
    )


def _most_frequent(counts: dict[str, int]) -> dict[str, int]:
    """The counts of the most frequent values, and one sum for all others."""
    top = set(sorted(counts, key=lambda value: -counts[value])[:_MOST_VALUES])
    rest = sum(count for value, count in counts.items() if value not in top)
    named = {printable(value)[:60]: count for value, count in counts.items() if value in top}
    return named | ({f"{len(counts) - len(top):,} others": rest} if rest else {})


def _quantiles_table(audit: Audit) -> Table:
    def row(name: str, subset: Subset, spread: Spread) -> list[str | Cell]:
        figures = [spread.mean, spread.std, spread.min, *spread.quantiles.values(), spread.max]
        return [
            Cell(
                _DISTRIBUTIONS[name][0].replace("user", user_noun(audit, subset)),
                note=SUBSETS[subset],
            ),
            count_cell(spread.count),
            *("–" if f is None else Cell(_formatter(name)(f), f) for f in figures),
        ]

    rows = [
        row(name, subset, stats.distributions[name])
        for name in _DISTRIBUTIONS
        for subset, stats in _shown_subsets(audit).items()
        if name in stats.distributions
    ]
    marks = ["1%", "5%", "25%", "Median", "75%", "95%", "99%"]
    head = ["Distribution", "Count", "Mean", "Std. dev.", "Least", *marks, "Most"]
    return Table("quantiles", "Quantiles of every distribution", head, rows, folded=True)


def time_section(audit: Audit, axis: Axis, index: ResultIndex) -> Section | None:
    """The events over time, by weekday and by hour, and the checks of the times."""
    if not axis.ordered:
        return None
    hours = _counts_chart(
        audit,
        "chart-hours",
        f"Events by hour of the day ({audit.timeline.zone})",
        lambda stats: {} if axis.dates_only else dict(zip(_HOURS, stats.by_hour, strict=False)),
    )
    weekdays = _counts_chart(
        audit,
        "chart-weekdays",
        "Events by weekday",
        lambda stats: dict(zip(_WEEKDAYS, stats.by_weekday, strict=False)),
    )
    blocks: list[Block] = [
        index.message("timestamp-collisions", "prepared"),
        _timeline(audit, axis, index),
        weekdays,
        hours,
        index.table("time-checks", "What the times can tell", "time"),
    ]
    return Section("time", "Time", blocks)


def _timeline(audit: Audit, axis: Axis, index: ResultIndex) -> Chart:
    """The zoomable chart of each subset's events over time, with cuts, gaps and spikes."""
    drawn = ("raw", "prepared", *(() if audit.folds else SPLIT))
    lanes = charts.subset_lanes(
        audit, axis, [name for name in _shown_subsets(audit) if name in drawn]
    )
    episodes = {id: _episode_bands(index, axis, id, len(lanes)) for id in _EPISODES}
    marks, bands = _cut_marks(audit, axis), [one for own in episodes.values() for one in own]
    outside = index.get("implausible-times", "raw")
    hidden = outside.count if outside else 0
    note = sentences(
        "Each row has its own scale." if len(lanes) > 1 else "",
        "Dashed lines are the folds' cuts." if audit.folds and marks else "",
        f"Implausible times ({hidden:,}) are not drawn." if hidden else "",
        "Drag across the chart to zoom.",
    )
    span = charts.whole_span(axis)
    return Chart(
        "chart-timeline",
        "Events over time",
        axis.spec("lanes"),
        {period: charts.lanes_view(lanes, period, marks, bands) for period in axis.periods},
        note=note,
        key=[
            Key(f"{name} in traffic", colour(paint), "░")
            for id, (name, paint) in _EPISODES.items()
            if episodes[id]
        ],
        height=max(LANE_HEIGHT * len(lanes), 130),
        width="full",
        choice="By",
        chosen=axis.fitting(span, 700),
        zoom=span,
        axes=(axis.title, "Events"),
    )


def _cut_marks(audit: Audit, axis: Axis) -> list[dict[str, Any]]:
    """A vertical line for each time at which the split, or a fold, is cut."""
    if audit.folds:
        return [
            charts.mark(axis.x_after(cut), f"Fold {fold.fold} is cut at {axis.day(cut)}")
            | {"name": ""}
            for fold in audit.folds
            if (cut := fold.cuts.get("test")) is not None
        ]
    cuts = sorted(audit.split.cuts.items()) if audit.split else []
    return [
        charts.mark(
            axis.x_after(cut), f"{name.capitalize()} cut {axis.day(cut)}", len(cuts) - number
        )
        for number, (name, cut) in enumerate(cuts, 1)
    ]


def _episode_bands(index: ResultIndex, axis: Axis, id: str, lanes: int) -> list[dict[str, Any]]:
    """A band across all lanes for each gap or spike in traffic that the check found."""
    result, (name, paint) = index.get(id, "prepared"), _EPISODES[id]
    return [
        charts.band(
            axis.x(episode["start"]),
            axis.x(episode["end"]),
            range(lanes),
            colour(paint),
            f"{name} from {axis.day(episode['start'])}: {episode['events']:,} events "
            f"against a usual {episode['expected']:,}",
        )
        for episode in (result.details.get("episodes", []) if result else [])
    ]


def repeats_section(audit: Audit, index: ResultIndex) -> Section | None:
    """How often users repeat items, in the raw log if preprocessing removed every repeat."""
    found = index.on("repeat-events", ["raw", "prepared"])
    if not found:
        return None
    if not any(result.count for result in found):
        return Section("repeats", "Repeats", ["No user has two events on the same item."])
    kept = bool(found[-1].count) or not was_preprocessed(audit)
    chosen: Subset = "prepared" if kept else "raw"
    blocks = [
        found[-1].message
        if kept
        else f"Preprocessing removed every repeat. Before it, {found[0].message}",
        index.table("repeat-checks", "", "repeats"),
        _distribution_chart(audit, "user_repeats", chosen),
    ]
    return Section("repeats", "Repeats", blocks)


def _distribution_chart(audit: Audit, name: str, chosen: Subset = "prepared") -> Chart | None:
    """A histogram of one of `_DISTRIBUTIONS`, with a choice of the subset."""
    views = {
        SUBSETS[subset]: _distribution_view(audit, subset, name)
        for subset, stats in _shown_subsets(audit).items()
        if name in stats.distributions and stats.distributions[name].count >= _FEWEST
    }
    if SUBSETS[chosen] not in views:
        return None
    id, title = f"chart-{name.replace('_', '-')}", _DISTRIBUTIONS[name][0]
    title = title.replace("user", user_noun(audit, chosen))
    return Chart(
        id,
        title,
        "columns",
        views,
        height=120,
        choice="In",
        chosen=SUBSETS[chosen],
        axes=(title, "Share"),
    )


def _distribution_view(audit: Audit, subset: Subset, name: str) -> View:
    """One subset's histogram. That of the prepared log has the raw one as an outline."""
    spread, show = audit.stats[subset].distributions[name], _formatter(name)
    own = spread.histogram
    binned = [Series(SUBSETS[subset], colour(subset), own.counts, edges=own.edges)]
    low, middle, high = (show(spread.quantiles[key]) for key in ("25", "50", "75"))
    what = _DISTRIBUTIONS[name][1].replace("user", user_noun(audit, subset))
    note = f"Share of {spread.count:,} {what}. Median {middle}"
    note += f", middle half {low} to {high}" if low != high else ""
    note += f", most {show(spread.max)}."
    raw_spread = audit.stats["raw"].distributions.get(name)
    if subset == "prepared" and was_preprocessed(audit) and raw_spread:
        raw = raw_spread.histogram
        binned.append(Series("Raw", colour("raw"), raw.counts, filled=False, edges=raw.edges))
        by_user = "user" in _DISTRIBUTIONS[name][0] and user_noun(audit, subset) != "user"
        note += f" The line is the raw log{', by user' * by_user}."
    return charts.histograms_view(binned, name.endswith("_s"), note)


def _counts_chart(
    audit: Audit, id: str, title: str, counts: Callable[[Stats], dict[str, int]]
) -> Chart | None:
    """A bar chart of the events in the bins that `counts` names, with a choice of the subset."""
    views = {
        SUBSETS[name]: charts.categories_view(
            list(own), [Series(SUBSETS[name], colour(name), [*own.values()])]
        )
        for name, stats in _shown_subsets(audit).items()
        if stats.events >= _FEWEST and len(own := counts(stats)) > 1
    }
    if SUBSETS["prepared"] not in views:
        return None
    note = "Share of the subset's events."
    return Chart(
        id,
        title,
        "columns",
        views,
        note,
        height=120,
        choice="In",
        chosen="Prepared",
        axes=(title, "Share"),
    )


def _shown_subsets(audit: Audit) -> dict[Subset, Stats]:
    """The statistics of each subset, without the raw log if it equals the prepared one."""
    return {n: s for n, s in audit.stats.items() if n != "raw" or was_preprocessed(audit)}


def _formatter(name: str) -> Callable[[float], str]:
    """The function that writes a distribution's values: as durations, or as amounts."""
    return duration if name.endswith("_s") else amount
