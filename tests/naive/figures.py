"""The statistics of a subset, with NumPy as the authority on quantiles."""

from collections import Counter
from datetime import timedelta

import numpy as np

from tests.naive.events import EPOCH, SECOND, by_item, histories, items, neighbours


def gaps(events):
    return [(later.time - earlier.time) / SECOND for earlier, later in neighbours(events)]


def lifetime(events):
    return (events[-1].time - events[0].time) / SECOND


def distributions(events):
    of_users, of_items = histories(events).values(), by_item(events).values()
    found = {
        "user_events": [len(own) for own in of_users],
        "item_events": [len(own) for own in of_items],
        "user_repeats": [len(own) - len(items(own)) for own in of_users],
        "gap_s": gaps(events),
        "user_lifetime_s": [lifetime(own) for own in of_users],
        "item_lifetime_s": [lifetime(own) for own in of_items],
        "item_gap_s": [lifetime(own) / (len(own) - 1) for own in of_items if len(own) > 1],
    }
    return {name: values for name, values in found.items() if values}


def spread(values):
    return {
        "count": len(values),
        "mean": np.mean(values),
        "std": np.std(values, ddof=1) if len(values) > 1 else None,
        "min": min(values),
        "max": max(values),
        **{str(p): np.percentile(values, p) for p in (1, 5, 25, 50, 75, 95, 99)},
    }


def gini(values):
    return sum(abs(a - b) for a in values for b in values) / (2 * len(values) * sum(values))


def headline(events):
    if not events:
        return {"events": 0, "users": 0, "items": 0, "density": None, "mean_user_events": None}
    events, values = sorted(events), distributions(events)
    users, items = len(values["user_events"]), len(values["item_events"])
    figures = {
        "events": len(events),
        "users": users,
        "items": items,
        "density": len(events) / users / items,
        "user_gini": gini(values["user_events"]),
        "item_gini": gini(values["item_events"]),
        "first_time": events[0].time / SECOND,
        "last_time": events[-1].time / SECOND,
        "timeframe_s": lifetime(events),
        "collisions": len(events) - len({(event.user, event.time) for event in events}),
    }
    for name in ("user_events", "item_events", "gap_s", "user_lifetime_s", "item_lifetime_s"):
        figures[f"mean_{name}"] = np.mean(values[name]) if name in values else None
        figures[f"median_{name}"] = np.median(values[name]) if name in values else None
    return figures


def counts(events, periods):
    """By hour, weekday, event type and rating, and in the periods that start at these seconds."""
    seconds = [event.time // SECOND for event in events]
    moments = [EPOCH + timedelta(seconds=second) for second in seconds]
    opening = [max(start for start in periods if start <= second) for second in seconds]
    return {
        "by_period": [opening.count(start) for start in periods],
        "by_hour": [sum(moment.hour == hour for moment in moments) for hour in range(24)],
        "by_weekday": [sum(moment.weekday() == day for moment in moments) for day in range(7)],
        "by_event": Counter(event.kind for event in events),
        "by_rating": Counter(f"{event.rating:g}" for event in events),
    }
