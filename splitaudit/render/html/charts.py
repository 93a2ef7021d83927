"""The data of bar charts, of histograms, and of timelines with a lane for each subset."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from splitaudit.phrases import duration, percent
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.parts import SUBSETS, Key, View, colour, columns
from splitaudit.results import Audit, Instant, Stats, Subset

LANE_HEIGHT = 68
LEAKAGE_KEY = Key("Targets before the end of training", colour("error"), "░")
SPLIT: tuple[Subset, ...] = ("train", "validation_target", "test_target")
_ABBREVIATIONS = {"second": "s", "minute": "min"}
Rows = Iterable[Mapping[str, Any]]


class Series(NamedTuple):
    """Counts in bins, drawn as bars if `filled` and else as an outline. A histogram has `edges`."""

    name: str
    colour: str
    counts: Sequence[int]
    filled: bool = True
    edges: Sequence[float] = ()


class Lane(NamedTuple):
    """One row of a timeline. Its `subsets` share one scale, and a later one is drawn in front."""

    name: str
    colour: str
    subsets: Mapping[Subset, Stats]
    axis: Axis


def bars_view(
    bars: Rows,
    tips: Mapping[int, str],
    params: Mapping[str, Any],
    note: str = "",
    *,
    steps: Rows = (),
    limits: Rows = (),
) -> View:
    """The data of a chart with the spec "columns". `tips` has each bin's tooltip.

    `bars` and `steps` have bin, amount and colour; `limits` have amount, colour and tip.
    """
    data = {"bars": columns(bars), "steps": columns(steps), "limits": columns(limits)}
    return View(data | {"tips": {"bin": list(tips), "tip": list(tips.values())}}, params, note)


def categories_view(
    names: Sequence[str], series: Sequence[Series], labels: Sequence[str] = (), note: str = ""
) -> View:
    """A bar chart over named bins, with each series as shares of its own total."""
    ticks = [number + 0.5 for number in range(0, len(names), 3 if len(names) > 20 else 1)]
    return _shares_view(names, series, {"ticks": ticks, "labels": list(labels or names)}, note)


def histograms_view(binned: Sequence[Series], timed: bool, note: str = "") -> View:
    """A chart of histograms over each other, of seconds if `timed` and else of counts.

    Their edges must all come from one list.
    """
    filled = [
        {pair: count for pair, count in zip(pairwise(h.edges), h.counts, strict=True) if count}
        for h in binned
    ]
    # Neighbouring empty bins become one, which spares a log of dates 14 bins under a day.
    edges = sorted({edge for own in filled for pair in own for edge in pair})
    bins = list(pairwise(edges))
    series = [
        one._replace(counts=[own.get(pair, 0) for pair in bins])
        for one, own in zip(binned, filled, strict=True)
    ]
    labels = [_count_label(*pair) if any(pair in own for own in filled) else "" for pair in bins]
    labels = list(map(_duration_label, edges)) if timed else labels
    names = [_bin_name(low, high, timed) for low, high in bins]
    # Counts label their bar, and a duration labels the edge between two.
    ticks = [*range(len(edges))] if timed else [number + 0.5 for number in range(len(bins))]
    if edges and edges[0] < 0:
        ticks = [0.5, *ticks[1 + (edges[1] == 0) :]]
    return _shares_view(names, series, {"ticks": ticks, "labels": labels}, note)


def _shares_view(
    names: Sequence[str], series: Sequence[Series], params: dict[str, Any], note: str
) -> View:
    """A bar chart of each series as shares of its total, with the counts in the tooltips."""
    drawn: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
    tips = [[name] for name in names]
    for one in series:
        total = sum(one.counts)
        for number, count in enumerate(one.counts if total else ()):
            share = round(count / total, 5)
            drawn[one.filled].append({"bin": number, "amount": share, "colour": one.colour})
            tips[number].append(f"{one.name}: {count:,} of {total:,} ({percent(count / total)})")
    top = max((row["amount"] for rows in drawn.values() for row in rows), default=1)
    params |= {"bins": len(names), "top": top, "fill": 0.4 if drawn[False] else 1}
    by_bin = dict(enumerate(map("\n".join, tips)))
    return bars_view(drawn[True], by_bin, params, note, steps=drawn[False])


@cache
def _duration_label(seconds: float) -> str:
    """A short label for the edge of a bin of durations, such as "5 min"."""
    if seconds < 0:
        return "< 0"
    number, unit = duration(seconds).replace("12 months", "1 year").split()
    unit = _ABBREVIATIONS.get(unit.removesuffix("s"), unit)
    return f"{float(number.replace(',', '')):,.0f} {unit}" if seconds else "0"


def _count_label(low: float, high: float) -> str:
    """A short label for a bin of counts, such as "5–9" or "1–2k"."""
    if low < 1000:
        return f"{low:.0f}" if high - low == 1 else f"{low:.0f}–{high - 1:.0f}"
    size, letter = (1e3, "k") if low < 1e6 else (1e6, "M")
    return f"{low / size:g}–{high / size:g}{letter}"


@cache
def _bin_name(low: float, high: float, timed: bool) -> str:
    """A bin's range in full, for its tooltip."""
    if low < 0:
        return "Negative: the input goes on past the target"
    if timed:
        return f"{duration(low)} to under {duration(high)}" if low else f"Under {duration(high)}"
    return f"{low:,.0f}" if high - low == 1 else f"{low:,.0f} to {high - 1:,.0f}"


def subset_lanes(audit: Audit, axis: Axis, subsets: Iterable[Subset]) -> list[Lane]:
    """A lane for each of these subsets that the audit has."""
    return [
        Lane(f"{SUBSETS[name]} ({stats.events:,})", colour(name), {name: stats}, axis)
        for name in subsets
        if (stats := audit.stats.get(name))
    ]


def lanes_view(
    lanes: Sequence[Lane],
    period: str,
    marks: Sequence[dict[str, Any]] = (),
    bands: Sequence[dict[str, Any]] = (),
    **params: Any,
) -> View:
    """The data of a timeline with the spec "lanes", counting events by the named period."""
    finest = next(iter(lanes[0].axis.periods.values()))
    origin, unit = finest.starts[0].item(), finest.width
    counts: dict[str, list[Any]] = {"series": [], "at": [], "length": [], "count": []}
    series: list[dict[str, Any]] = []
    for number, lane in enumerate(lanes):
        for subset, stats in lane.subsets.items():
            starts, ends, own = _period_bars(stats, lane.axis, period)
            counts["series"] += [len(series)] * len(own)
            counts["at"] += _compact((np.array(starts) - origin) / unit)
            counts["length"] += _compact((np.array(ends) - starts) / unit)
            counts["count"] += own
            series.append({"lane": number, "colour": colour(subset), "name": SUBSETS[subset]})
    data = {
        "counts": counts,
        "lanes": columns({"lane": n, "colour": lane.colour} for n, lane in enumerate(lanes)),
        "marks": columns(marks),
        "bands": columns(bands),
    }
    params |= {"origin": origin, "unit": unit, "series": series, "grain": lanes[0].axis.grain}
    names = [lane.name for lane in lanes]
    return View(data, params | lanes[0].axis.periods[period].params | {"names": names})


def _period_bars(
    stats: Stats, axis: Axis, period: str
) -> tuple[list[float], list[float], list[int]]:
    """The starts, the ends and the counts of the periods in which a subset has events."""
    if not stats.by_period or stats.first_time is None or stats.last_time is None:
        return [], [], []
    periods, counts = axis.periods[period], np.array(stats.by_period)
    used = np.flatnonzero(counts)
    opens = np.unique(periods.starts[used], return_index=True)[1]
    starts, ends = periods.starts[used[opens]].tolist(), periods.ends[used[opens]].tolist()
    # A cut falls inside a period, and whole bars on both sides would show an overlap.
    least = (ends[0] - starts[0]) // 4 or 1
    starts[0] = min(max(starts[0], axis.x(stats.first_time)), ends[0] - least)
    ends[-1] = max(min(ends[-1], axis.x_after(stats.last_time)), starts[-1] + least)
    return starts, ends, np.add.reduceat(counts[used], opens).tolist()


def _compact(values: Any) -> list[float]:
    """The numbers with whole ones as integers, which are shorter in JSON."""
    if (values % 1 == 0).all() and (abs(values) < 2**63).all():
        return list(values.astype(np.int64).tolist())
    return [int(value) if value.is_integer() else value for value in values.tolist()]


def whole_span(axis: Axis) -> tuple[float, float]:
    """The range of the axis that shows all plausible times, in whole periods."""
    first, last = axis.bulk
    finest = next(iter(axis.periods.values()))
    inside = (finest.ends > first) & (finest.starts <= last)
    return finest.starts[inside].min().item(), finest.ends[inside].max().item()


def busy_span(audit: Audit, axis: Axis) -> tuple[tuple[float, float], float]:
    """The `whole_span` without a long, thin start, and the share of events thus left out."""
    first, last = whole_span(axis)
    starts = next(iter(axis.periods.values())).starts
    counts = np.array(audit.stats["prepared"].by_period) * (starts >= first)
    before = (np.cumsum(counts) - counts) / max(counts.sum(), 1)
    at = np.flatnonzero(before <= 0.05)[-1]
    if counts.sum() < 1000 or not 0.3 < (starts[at] - first) / (last - first) < 0.99:
        return (first, last), 0
    return (starts[at].item(), last), before[at].item()


def mark(x: float, name: str, level: int = 0) -> dict[str, Any]:
    """A named vertical line on a timeline. A higher `level` lifts its name above others."""
    return {"time": x, "name": name, "tip": name, "level": level}


def band(start: float, end: float, lanes: range, paint: str, tip: str) -> dict[str, Any]:
    """A shaded range of time across some lanes of a timeline."""
    rows = {"top": lanes.start + 0.34, "floor": lanes.stop}
    return {"start": start, "end": end, "colour": paint, "tip": tip} | rows


def leakage_bands(audit: Audit, axis: Axis, lanes: Mapping[Subset, int]) -> list[dict[str, Any]]:
    """A band over the part of each lane of targets that lies before the end of training."""

    def end_of_training(targets: Subset) -> Instant | None:
        own = audit.stats.get("validation_train") if targets == "validation_target" else None
        return (own or audit.stats["train"]).last_time

    return [
        band(
            axis.x(first),
            axis.x_after(end),
            range(lane, lane + 1),
            colour("error"),
            "Before the end of training",
        )
        for name, lane in lanes.items()
        if name.endswith("target")
        and name in audit.stats
        and (end := end_of_training(name)) is not None
        if (first := audit.stats[name].first_time) is not None and first < end
    ]
