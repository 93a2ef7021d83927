"""Counts over time, drawn in a lane for each subset, so that none hides or lifts another."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from splitaudit.render.html.parts import SUBSETS, View, colour, columns
from splitaudit.render.sections.axis import Axis, padded
from splitaudit.results import Audit, Stats, Subset

LANE_HEIGHT = 68
SPLIT: tuple[Subset, ...] = ("train", "validation_target", "test_target")


class Lane(NamedTuple):
    """Its `subsets` share one scale, and a later one is drawn in front."""

    name: str
    colour: str
    subsets: Mapping[Subset, Stats]
    axis: Axis


def subset_lanes(audit: Audit, axis: Axis, subsets: Iterable[Subset]) -> list[Lane]:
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
    finest = next(iter(lanes[0].axis.periods.values()))
    origin, unit = finest.starts[0].item(), finest.width
    counts: dict[str, list[Any]] = {"series": [], "at": [], "length": [], "count": []}
    series: list[dict[str, Any]] = []
    for number, lane in enumerate(lanes):
        for subset, stats in lane.subsets.items():
            starts, ends, own = _bars(stats, lane.axis, period)
            counts["series"] += [len(series)] * len(own)
            counts["at"] += _short((np.array(starts) - origin) / unit)
            counts["length"] += _short((np.array(ends) - starts) / unit)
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


def whole_span(axis: Axis) -> tuple[float, float]:
    """The bulk of the log, to the ends of its first and last periods."""
    first, last = axis.bulk
    finest = next(iter(axis.periods.values()))
    inside = (finest.ends > first) & (finest.starts <= last)
    return padded(finest.starts[inside].min().item(), finest.ends[inside].max().item(), 0.004)


def busy_span(audit: Audit, axis: Axis) -> tuple[tuple[float, float], float]:
    """The span without a long, thin start, and the share of the events that this leaves out."""
    first, last = whole_span(axis)
    starts = next(iter(axis.periods.values())).starts
    counts = np.array(audit.stats["prepared"].by_period) * (starts >= first)
    before = (np.cumsum(counts) - counts) / max(counts.sum(), 1)
    at = np.flatnonzero(before <= 0.05)[-1]
    if counts.sum() < 1000 or not 0.3 < (starts[at] - first) / (last - first) < 0.99:
        return (first, last), 0
    return (starts[at].item(), last), before[at].item()


def mark(x: float, name: str, level: int = 0) -> dict[str, Any]:
    return {"time": x, "name": name, "tip": name, "level": level}


def band(start: float, end: float, lanes: range, paint: str, tip: str) -> dict[str, Any]:
    rows = {"top": lanes.start + 0.34, "floor": lanes.stop}
    return {"start": start, "end": end, "colour": paint, "tip": tip} | rows


def _bars(stats: Stats, axis: Axis, period: str) -> tuple[list[float], list[float], list[int]]:
    """The start, the end and the count of each period that has events."""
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


def _short(values: Any) -> list[float]:
    return [int(value) if value.is_integer() else value for value in values.tolist()]
