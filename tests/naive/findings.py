"""What the checks count and measure: (count, total), a value, or None where they cannot run."""

import math
import statistics
import warnings
from collections import Counter

from scipy.stats import ks_2samp

from tests.naive.events import DAY, SECOND, by_item, histories, items, neighbours, users
from tests.naive.figures import gaps


def share(cases, holds):
    return (sum(bool(holds(case)) for case in cases), len(cases)) if cases else None


def alike(a, b):
    return (a.item, a.kind) == (b.item, b.kind)


def has_one_time(events):
    """Nine in ten events share a time, so that no check can put them in order."""
    return 10 * max(Counter(event.time for event in events).values()) > 9 * len(events)


def distance(a, b):
    with warnings.catch_warnings(action="ignore"):  # They are about the p-value.
        return float(ks_2samp(a, b, method="asymp").statistic) if a and b else None


def of_log(events, raw):
    def surplus(key):
        return len(events) - len(set(map(key, events))), len(events)

    steps, own = neighbours(events), list(histories(events).values())
    rank = int if all(item.isdigit() for item in items(raw)) else str
    ties = [(a, b) for a, b in steps if a.time == b.time and a.item != b.item]
    popularity = sorted(map(len, by_item(events).values()), reverse=True)
    return {
        "duplicate-events": surplus(lambda event: event.identity),
        "timestamp-collisions": surplus(lambda event: (event.user, event.time)),
        "repeat-events": surplus(lambda event: event.pair),
        "ties-ordered-by-item": share(ties, lambda tie: rank(tie[0].item) < rank(tie[1].item)),
        "coarse-timestamps": math.gcd(*(b.time - a.time for a, b in steps)) / SECOND or None,
        "consecutive-repeats": (sum(alike(a, b) for a, b in steps), len(events)),
        "one-day-users": share(own, lambda history: history[-1].time - history[0].time < DAY),
        "short-histories": share(own, lambda history: len(history) < 5),
        "popularity-skew": (sum(popularity[: math.ceil(len(popularity) / 100)]), len(events)),
    }


class Holdout:
    def __init__(self, subsets, name, successive):
        self.train = subsets.get(f"{name}_train", subsets["train"])
        self.targets = sorted(subsets[f"{name}_target"])
        self._inputs, self._own = histories(subsets[f"{name}_input"]), histories(self.targets)
        self._successive = successive
        self.firsts = [own[0] for own in self._own.values()]
        asked = self.targets if successive else self.firsts
        self.handovers = [(self.given(t)[-1], t) for t in asked if self.given(t)]
        self.gaps = [(target.time - last.time) / SECOND for last, target in self.handovers]

    def given(self, target):
        given = self._inputs.get(target.user, [])
        if self._successive:
            return sorted(event for event in given + self._own[target.user] if event < target)
        return given

    def position(self, target):
        earlier = 0 if self._successive else self._own[target.user].index(target)
        return len(self.given(target)) + earlier + 1


def of_holdout(subsets, name, prepared, *, successive=False, core=None):
    holdout = Holdout(subsets, name, successive)
    found = _copies(holdout) | _cold(holdout) | _shortcuts(holdout, prepared)
    found |= _future(holdout, prepared) | _shifts(holdout, prepared)
    if name == "test" and "validation_target" in subsets:
        validation = Holdout(subsets, "validation", successive)
        identities = {target.identity for target in validation.targets}
        found["validation-in-test"] = share(holdout.targets, lambda t: t.identity in identities)
        found["protocol-mismatch"] = distance(holdout.gaps, validation.gaps)
    if core:
        of_user, of_item = histories(holdout.train), by_item(holdout.train)
        found["hindsight-filtering"] = share(
            holdout.train,
            lambda e: len(of_user[e.user]) < core[0] or len(of_item[e.item]) < core[1],
        )
    return found


def _copies(holdout):
    train, targets, given = holdout.train, holdout.targets, holdout.given
    sessions = {(t.user, t.session) for t in targets}
    return {
        "empty-subset": ((not train) + (not targets), 2),
        "target-in-train": share(targets, lambda t: t.identity in {e.identity for e in train}),
        "target-in-input": share(targets, lambda t: t.identity in {e.identity for e in given(t)}),
        "input-after-target": share(targets, lambda t: any(e.time > t.time for e in given(t))),
        "seen-targets": share(targets, lambda t: t.item in items(given(t))),
        "cut-sessions": share(sessions, lambda s: s in {(e.user, e.session) for e in train}),
    }


def _cold(holdout):
    train = holdout.train
    return {
        "cold-users": share(holdout.firsts, lambda t: t.user not in users(train)),
        "shared-users": share(holdout.firsts, lambda t: t.user in users(train)),
        "no-history": share(holdout.firsts, lambda t: not holdout.given(t)),
        "cold-items": share(holdout.targets, lambda t: t.item not in items(train)),
        "small-sample": len(holdout.firsts) or None,
    }


def _shortcuts(holdout, prepared):
    handovers, known = holdout.handovers, {(a.item, b.item) for a, b in neighbours(holdout.train)}
    found = {
        "tied-targets": share(handovers, lambda h: h[0].time == h[1].time),
        "repeat-targets": share(handovers, lambda h: alike(*h)),
        "funnel-targets": share(handovers, lambda h: h[0].item == h[1].item and not alike(*h)),
        "memorised-targets": share(handovers, lambda h: (h[0].item, h[1].item) in known),
    }
    if all(item.isdigit() for item in items(prepared)):
        found["next-id-targets"] = share(handovers, lambda h: int(h[1].item) - int(h[0].item) == 1)
    return found


def _future(holdout, prepared):
    train, targets = sorted(holdout.train), holdout.targets
    leaked = share(targets, lambda t: any(e.item == t.item and e.time >= t.time for e in train))
    if not (train and targets):
        return {"item-leakage": leaked, "future-training": None, "time-overlap": None}
    births = [own[0].time for own in by_item(train).values()]
    span = targets[-1].time - targets[0].time
    overlap = min(train[-1].time, targets[-1].time) - max(train[0].time, targets[0].time)
    timeframe = max(prepared).time - min(prepared).time
    return {
        "item-leakage": leaked,
        "future-training": share(targets, lambda t: any(e.time > t.time for e in train)),
        "tied-cut": share(targets, lambda t: t.time == train[-1].time),
        "future-items": statistics.median(
            sum(birth > t.time for birth in births) / len(births) for t in targets
        ),
        "time-overlap": max(overlap, 0) / span if span else float(overlap >= 0),
        "long-target-window": span / timeframe if timeframe else None,
        "stale-model": max(statistics.median(t.time - train[-1].time for t in targets), 0) / SECOND,
    }


def _shifts(holdout, prepared):
    lengths = Counter(event.user for event in prepared)
    positions = [place for length in lengths.values() for place in range(1, length + 1)]
    return {
        "gap-shift": distance(holdout.gaps, gaps(prepared)),
        "position-shift": distance(list(map(holdout.position, holdout.targets)), positions),
        "activity-shift": distance([lengths[t.user] for t in holdout.firsts], [*lengths.values()]),
        "popularity-shift": _popularity_shift(holdout.train, holdout.targets),
    }


def _popularity_shift(train, targets):
    if not (train and targets):
        return None
    counts = Counter(event.item for event in train)

    def shares(events):
        ahead = [sum(count > counts[event.item] for count in counts.values()) for event in events]
        deciles = [more_popular * 10 // len(counts) for more_popular in ahead]
        return [deciles.count(decile) / len(events) for decile in range(11)]

    return sum(abs(a - b) for a, b in zip(shares(train), shares(targets), strict=True)) / 2
