"""The section on the data: what each step took away, and how each subset's events are spread."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from splitaudit.phrases import counted, duration, percent
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Row,
    Section,
    Table,
    View,
    colour,
    count_cell,
)
from splitaudit.render.outcome import amount
from splitaudit.render.report.axis import Axis
from splitaudit.render.report.charts import Binned, Series, bars_view, categories, histograms
from splitaudit.render.report.readings import Readings, was_filtered
from splitaudit.render.text import printable
from splitaudit.results import Audit, LedgerEntry, Size, Spread, Stats, Subset

# The title, and what is counted.
DISTRIBUTIONS = {
    "user_events": ("Events per user", "users"),
    "item_events": ("Events per item", "items"),
    "user_lifetime_s": ("Time from a user's first event to their last", "users"),
    "item_lifetime_s": ("Time from an item's first event to its last", "items"),
    "gap_s": ("Time between a user's events", "gaps"),
    "item_gap_s": ("Mean time between an item's events", "items"),
    "user_repeats": ("Repeats per user", "users"),
}
MOST_KINDS = 12
FEWEST = 10  # Fewer values than this have no shape, and the tables give them.


def shown_subsets(audit: Audit) -> dict[Subset, Stats]:
    """Without the raw log where it is the prepared one."""
    return {n: s for n, s in audit.stats.items() if n != "raw" or was_filtered(audit)}


def distribution(audit: Audit, name: str, chosen: Subset = "prepared") -> Chart | None:
    views = {
        SUBSETS[subset]: _view(audit, subset, name)
        for subset, stats in shown_subsets(audit).items()
        if name in stats.distributions and stats.distributions[name].count >= FEWEST
    }
    if SUBSETS[chosen] not in views:
        return None
    id, title = f"chart-{name.replace('_', '-')}", DISTRIBUTIONS[name][0]
    return Chart(id, title, "columns", views, height=120, choice="In", chosen=SUBSETS[chosen])


def quantiles(audit: Audit) -> Table:
    def row(name: str, subset: Subset, spread: Spread) -> list[str | Cell]:
        figures = [spread.mean, spread.std, spread.min, *spread.quantiles.values(), spread.max]
        return [
            Cell(DISTRIBUTIONS[name][0], note=SUBSETS[subset]),
            count_cell(spread.count),
            *("–" if f is None else Cell(_speller(name)(f), f) for f in figures),
        ]

    rows = [
        row(name, subset, stats.distributions[name])
        for name in DISTRIBUTIONS
        for subset, stats in shown_subsets(audit).items()
        if name in stats.distributions
    ]
    marks = ["1%", "5%", "25%", "Median", "75%", "95%", "99%"]
    head = ["Distribution", "Count", "Mean", "Std. dev.", "Least", *marks, "Most"]
    return Table("quantiles", "Quantiles of every distribution", head, rows, folded=True)


def popularity(readings: Readings) -> Chart | None:
    skew = readings.get("popularity-skew", "prepared")
    curve = skew.details.get("curve") if skew else None
    if not skew or not curve or len(set(curve)) < 10:
        return None
    tips = {n: f"The top {n + 1}% of items: {percent(s)} of events" for n, s in enumerate(curve)}
    bars = ({"bin": n, "amount": s, "colour": colour("prepared")} for n, s in enumerate(curve))
    labels = [f"top {n}%" for n in range(len(curve) + 1)]
    params = {"bins": len(curve), "ticks": [10, 30, 50, 70, 90], "labels": labels}
    view = bars_view(bars, tips, params)
    title = "Share of events on the most popular items"
    return Chart("chart-popularity-skew", title, "columns", {"": view}, skew.message, height=120)


def kinds(audit: Audit) -> Iterator[Chart | None]:
    for field, title in [("by_event", "Events by type"), ("by_rating", "Events by rating")]:
        yield by_subset(audit, f"chart-{field.replace('_', '-')}", title, _kinds_in(field))


def by_subset(
    audit: Audit, id: str, title: str, counts: Callable[[Stats], dict[str, int]]
) -> Chart | None:
    """Events in named bins, with a choice of the subset."""
    views = {
        SUBSETS[name]: categories(list(own), [Series(SUBSETS[name], colour(name), [*own.values()])])
        for name, stats in shown_subsets(audit).items()
        if stats.events >= FEWEST and len(own := counts(stats)) > 1
    }
    if SUBSETS["prepared"] not in views:
        return None
    note = "Share of the subset's events."
    return Chart(id, title, "columns", views, note, height=120, choice="In", chosen="Prepared")


def _kinds_in(field: str) -> Callable[[Stats], dict[str, int]]:
    def counts(stats: Stats) -> dict[str, int]:
        every: dict[str, int] = getattr(stats, field)
        top = set(sorted(every, key=lambda kind: -every[kind])[:MOST_KINDS])
        rest = sum(count for kind, count in every.items() if kind not in top)
        named = {printable(kind)[:60]: count for kind, count in every.items() if kind in top}
        return named | ({f"{len(every) - len(top):,} others": rest} if rest else {})

    return counts


def _view(audit: Audit, subset: Subset, name: str) -> View:
    spread, spell = audit.stats[subset].distributions[name], _speller(name)
    binned = [Binned(SUBSETS[subset], colour(subset), spread.histogram)]
    low, middle, high = (spell(spread.quantiles[key]) for key in ("25", "50", "75"))
    note = f"Share of {spread.count:,} {DISTRIBUTIONS[name][1]}. Median {middle}"
    note += f", middle half {low} to {high}" if low != high else ""
    note += f", most {spell(spread.max)}."
    if subset == "prepared" and was_filtered(audit) and name in audit.stats["raw"].distributions:
        raw = audit.stats["raw"].distributions[name]
        binned.append(Binned("Raw", colour("raw"), raw.histogram, filled=False))
        note += " The line is the raw log."
    return histograms(binned, name.endswith("_s"), note)


def _speller(name: str) -> Callable[[float], str]:
    return duration if name.endswith("_s") else amount


_COUNTS = ("events", "users", "items")
_DRAWN = ("user_events", "item_events", "user_lifetime_s", "item_lifetime_s", "gap_s", "item_gap_s")


def data(audit: Audit, axis: Axis, readings: Readings) -> Section:
    blocks = [
        _lede(audit),
        _funnel(audit),
        _statistics(audit, axis),
        *(distribution(audit, name) for name in _DRAWN),
        popularity(readings),
        *kinds(audit),
        readings.table("activity-checks", "Activity and popularity", "activity"),
        quantiles(audit),
    ]
    return Section("data", "Data", blocks)


def _lede(audit: Audit) -> str:
    raw, prepared = audit.stats["raw"], audit.stats["prepared"]
    if raw.events == prepared.events:
        given = {file.subset for file in audit.inputs}
        if not given & {None, "raw"}:
            return "No full log was given, so the union of the subsets stands in for it."
        return f"Preprocessing removed nothing from the {counted(raw.events, 'event')} read."
    events, users, items = (
        f"{getattr(prepared, name):,} of {getattr(raw, name):,} {name}" for name in _COUNTS
    )
    share = percent(prepared.events / raw.events)
    return f"Preprocessing keeps {events} ({share}), {users} and {items}."


def _funnel(audit: Audit) -> Table:
    last = audit.folds[-1].fold if audit.folds else None
    entries = [entry for entry in audit.ledger if entry.fold in (None, last)]
    rows = max(entries[0].before.events, *(entry.after.events for entry in entries))

    def row(entry: LedgerEntry) -> list[str | Cell]:
        lost = "; ".join(
            f"{counted(count, 'event')} ({reason})" for reason, count in entry.lost.items()
        )
        name = entry.step + (f", fold {entry.fold}" if entry.fold else "")
        cells = [_left(entry.before, entry.after, kind) for kind in _COUNTS]
        return [
            Cell(
                name, note=f"We {entry.description}.{lost and f' Left out: {lost}.'}", strong=True
            ),
            cells[0]._replace(bar=entry.after.events / rows),
            *cells[1:],
        ]

    head = ["Step", "Events", "Users", "Items"]
    return Table(
        "ledger", "The ledger: what is left after each step", head, list(map(row, entries))
    )


def _left(before: Size, after: Size, kind: str) -> Cell:
    old, new = getattr(before, kind), getattr(after, kind)
    return count_cell(new, f"{new - old:+,}".replace("-", "−") if new != old else "")


def _statistics(audit: Audit, axis: Axis) -> Table:
    subsets = shown_subsets(audit)
    rows = [_counts(name, subsets.values(), audit.stats["raw"]) for name in _COUNTS]
    for label, name, spell in _figures(axis):
        cells = [_figure(stats, name, spell) for stats in subsets.values()]
        rows += [[label, *cells]] if any(cell.text != "–" for cell in cells) else []
    head: Row = ["Statistic", *(Cell(SUBSETS[name], colour=colour(name)) for name in subsets)]
    note = "Shares are of the first column. Inputs overlap with train." if audit.split else ""
    title = "The subsets" if len(subsets) > 1 else "The log"
    return Table("statistics", f"{title} in figures", head, rows, note)


def _counts(name: str, subsets: Iterable[Stats], raw: Stats) -> Row:
    own = [getattr(stats, name) for stats in subsets]
    shares = ["", *(percent(count / getattr(raw, name)) for count in own[1:])]
    return [name.capitalize(), *map(count_cell, own, shares)]


def _figures(axis: Axis) -> list[tuple[str, str, Callable[[Any], str]]]:
    return [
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


def _figure(stats: Stats, name: str, spell: Callable[[Any], str]) -> Cell:
    value = getattr(stats, name)
    if value is None:
        return Cell("–")
    if name.endswith("_time"):
        day, _, clock = spell(value).partition(", ")
        return Cell(day, note=clock)
    mean = getattr(stats, name.replace("median", "mean")) if name.startswith("median") else None
    return Cell(spell(value), value, note="" if mean is None else f"mean {spell(mean)}")
