"""The preprocessing steps that need no random numbers."""

import math
from collections import Counter

from tests.naive.events import at_quantile, duration, group, histories, moment, neighbours


def prepare(events, steps):
    """The log before the first step, and after each."""
    stages = [sorted(events)]
    for step in steps:
        options = {key: value for key, value in step.items() if key != "step"}
        stages.append(sorted(STEPS[step["step"]](stages[-1], **options)) if stages[-1] else [])
    return stages


def filter_rows(events, column, **conditions):
    tests = {
        "in": lambda cell, values: cell in values,
        "not_in": lambda cell, values: cell not in values,
        "min": lambda cell, limit: cell >= limit,
        "max": lambda cell, limit: cell <= limit,
        "above": lambda cell, limit: cell > limit,
    }
    field = {"event": "kind", "rating": "rating"}[column]
    return [
        event
        for event in events
        if all(tests[name](getattr(event, field), given) for name, given in conditions.items())
    ]


def time_range(events, **ends):
    start = moment(ends["from"]) if "from" in ends else -math.inf
    until = moment(ends["until"]) if "until" in ends else math.inf
    return [event for event in events if start <= event.time < until]


def drop_duplicates(events):
    return [copies[0] for copies in group(events, lambda event: event.identity).values()]


def collapse(events):
    again = {
        b for a, b in neighbours(events) if (a.item, a.kind, a.basket) == (b.item, b.kind, b.basket)
    }
    return [event for event in events if event not in again]


def drop_repeats(events, keep="first"):
    return [own[0 if keep == "first" else -1] for own in group(events, lambda e: e.pair).values()]


def core(events, users=1, items=1, drop_consecutive_repeats=False, rounds=None, count="events"):
    def tidy(events):
        return collapse(events) if drop_consecutive_repeats else events

    def frequent(events, side, least):
        counted = drop_repeats(events) if count == "distinct" else events
        sizes = Counter(getattr(event, side) for event in counted)
        return [event for event in events if sizes[getattr(event, side)] >= least]

    events, done = tidy(events), 0
    while done != rounds:
        fewer = tidy(frequent(frequent(events, "user", users), "item", items))
        if fewer == events:
            break
        events, done = fewer, done + 1
    return events


def drop_heavy_users(events, above=None, quantile=None):
    lengths = Counter(event.user for event in events)
    most = above or at_quantile(lengths.values(), quantile)
    return [event for event in events if lengths[event.user] <= most]


def sessionize(events, gap):
    renamed = []
    for user, history in histories(events).items():
        number, previous = 1, history[0].time
        for event in history:
            number += event.time - previous > duration(gap)
            previous = event.time
            renamed.append(event._replace(user=f"{user}#{number}"))
    return renamed


STEPS = {
    "filter": filter_rows,
    "time_range": time_range,
    "drop_duplicates": drop_duplicates,
    "drop_consecutive_repeats": collapse,
    "drop_repeats": drop_repeats,
    "core": core,
    "drop_heavy_users": drop_heavy_users,
    "sessionize": sessionize,
}
