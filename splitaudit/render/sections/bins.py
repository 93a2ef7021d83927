"""Histograms and bar charts, as views of the `columns` spec."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from splitaudit.phrases import duration, percent
from splitaudit.render.html.parts import View, columns
from splitaudit.results import Histogram

Rows = Iterable[Mapping[str, Any]]
_SHORT = {"second": "s", "minute": "min"}


class Series(NamedTuple):
    """Drawn as bars if `filled`, else as an outline."""

    name: str
    colour: str
    counts: Sequence[int]
    filled: bool = True


class Binned(NamedTuple):
    name: str
    colour: str
    histogram: Histogram
    filled: bool = True


def bars_view(
    bars: Rows,
    tips: Mapping[int, str],
    params: Mapping[str, Any],
    note: str = "",
    *,
    steps: Rows = (),
    limits: Rows = (),
) -> View:
    """`bars` and `steps` have bin, amount and colour; `limits` have amount, colour and tip."""
    data = {"bars": columns(bars), "steps": columns(steps), "limits": columns(limits)}
    return View(data | {"tips": {"bin": list(tips), "tip": list(tips.values())}}, params, note)


def categories(
    names: Sequence[str], series: Sequence[Series], labels: Sequence[str] = (), note: str = ""
) -> View:
    """Each series as shares of its own total, in bins that have a name."""
    ticks = [number + 0.5 for number in range(0, len(names), 3 if len(names) > 20 else 1)]
    return _view(names, series, {"ticks": ticks, "labels": list(labels or names)}, note)


def histograms(binned: Sequence[Binned], timed: bool, note: str = "") -> View:
    """Histograms whose edges come from one list, of seconds if `timed` and else of counts."""
    filled = [
        {pair: count for pair, count in zip(pairwise(h.edges), h.counts, strict=True) if count}
        for h in (one.histogram for one in binned)
    ]
    # Neighbouring empty bins become one, which spares a log of dates 14 bins under a day.
    edges = sorted({edge for own in filled for pair in own for edge in pair})
    bins = list(pairwise(edges))
    series = [
        Series(one.name, one.colour, [own.get(pair, 0) for pair in bins], one.filled)
        for one, own in zip(binned, filled, strict=True)
    ]
    labels = [_counts(*pair) if any(pair in own for own in filled) else "" for pair in bins]
    labels = list(map(_edge, edges)) if timed else labels
    names = [_range(low, high, timed) for low, high in bins]
    # Counts label their bar, and a duration labels the edge between two.
    ticks = range(len(edges)) if timed else [number + 0.5 for number in range(len(bins))]
    return _view(names, series, {"ticks": list(ticks), "labels": labels}, note)


def _view(
    names: Sequence[str], series: Sequence[Series], params: dict[str, Any], note: str
) -> View:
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
def _edge(seconds: float) -> str:
    number, unit = duration(seconds).replace("12 months", "1 year").split()
    unit = _SHORT.get(unit.removesuffix("s"), unit)
    return f"{float(number.replace(',', '')):,.0f} {unit}" if seconds else "0"


def _counts(low: float, high: float) -> str:
    if low < 1000:
        return f"{low:.0f}" if high - low == 1 else f"{low:.0f}–{high - 1:.0f}"
    size, letter = (1e3, "k") if low < 1e6 else (1e6, "M")
    return f"{low / size:g}–{high / size:g}{letter}"


@cache
def _range(low: float, high: float, timed: bool) -> str:
    if timed:
        return f"{duration(low)} to under {duration(high)}" if low else f"Under {duration(high)}"
    return f"{low:,.0f}" if high - low == 1 else f"{low:,.0f} to {high - 1:,.0f}"
