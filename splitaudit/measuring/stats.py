"""The statistics of a subset, in the units that people read."""

from typing import Any

import numpy as np

from splitaudit.log.arrays import Array
from splitaudit.log.distribution import Distribution, Sketch
from splitaudit.log.summaries import Tally
from splitaudit.measuring.bins import COUNTS, SECONDS, duration_marks, histogram
from splitaudit.measuring.calendar import Calendar
from splitaudit.measuring.profile import Profile
from splitaudit.results import Spread, Stats

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
_HEADLINED = ("user_events", "item_events", "gap_s", "user_lifetime_s", "item_lifetime_s")


def stats(profile: Profile, calendar: Calendar) -> Stats:
    profile.survey()
    size = profile.log.size
    if not size.events:
        return Stats(events=0, users=0, items=0)
    counts = {
        "user_events": profile.user_events,
        "item_events": profile.item_events,
        "user_repeats": profile.user_repeats,
    }
    spreads = {
        name: _spread(Distribution(Sketch.of_tally(tally, COUNTS)), COUNTS, 1)
        for name, tally in counts.items()
    }
    figures: dict[str, Any] = {}
    clock, (span, grains) = profile.clock, profile.log.moments
    if clock.ordered and span:
        figures |= {
            "first_time": clock.instant(span.first),
            "last_time": clock.instant(span.last),
            "collisions": profile.gaps.zeros,
            "by_period": calendar.by_period(grains),
        }
    if clock.dated and span:
        durations = _durations(profile).items()
        spreads |= {n: _spread(d, SECONDS, clock.per_second) for n, d in durations if d.count}
        figures |= {
            "timeframe_s": span.length / clock.per_second,
            "by_hour": calendar.by_hour(grains),
            "by_weekday": calendar.by_weekday(grains),
        }
    for name in spreads.keys() & _HEADLINED:
        spread = spreads[name]
        figures |= {f"mean_{name}": spread.mean, f"median_{name}": spread.quantiles["50"]}
    return Stats(
        **dict(size),
        density=size.events / (size.users * size.items),
        user_gini=gini(profile.user_events),
        item_gini=gini(profile.item_events),
        distributions=spreads,
        by_event=profile.kinds("event"),
        by_rating=profile.kinds("rating"),
        **figures,
    )


def gini(tally: Tally) -> float:
    """The mean difference between two of the values, over twice their mean."""
    size, before, weighted, total = tally.total, 0, 0, 0
    for value, count in zip(tally.values.tolist(), tally.counts.tolist(), strict=True):
        weighted += value * count * (2 * before + count - size)
        before, total = before + count, total + value * count
    return weighted / (size * total)


def _durations(profile: Profile) -> dict[str, Distribution]:
    items, marks = profile.items, duration_marks(profile.clock)
    lifetimes = profile.item_last_times - profile.item_first_times
    steps = profile.log.item_counts.take(items) - 1
    again = np.flatnonzero(steps > 0)
    return {
        "gap_s": profile.gaps,
        "user_lifetime_s": profile.lifetimes,
        "item_lifetime_s": Distribution.of(lifetimes, marks),
        "item_gap_s": Distribution.of(lifetimes.take(again) / steps.take(again), marks),
    }


def _spread(values: Distribution, edges: Array, unit: int) -> Spread:
    assert values.span
    quantiles = values.quantiles([percentile / 100 for percentile in PERCENTILES])
    return Spread(
        count=values.count,
        mean=values.mean / unit,
        std=None if values.std is None else values.std / unit,
        min=values.span.first / unit,
        max=values.span.last / unit,
        quantiles={str(p): value / unit for p, value in zip(PERCENTILES, quantiles, strict=True)},
        histogram=histogram(edges, values.below_marks),
    )
