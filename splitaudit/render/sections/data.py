"""What the log holds, what each step took away, and the statistics of every subset."""

from collections.abc import Callable, Iterable
from typing import Any

from splitaudit.phrases import counted, duration, percent
from splitaudit.render.figures import amount
from splitaudit.render.html.parts import SUBSETS, Cell, Row, Section, Table, colour, count_cell
from splitaudit.render.sections.axis import Axis
from splitaudit.render.sections.distributions import (
    distribution,
    kinds,
    popularity,
    quantiles,
    shown_subsets,
)
from splitaudit.render.sections.readings import Readings
from splitaudit.results import Audit, LedgerEntry, Size, Stats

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
