"""A log is a list of events in which each user's are in order."""

import math
from collections import defaultdict
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

SECOND = 10**9
DAY = 86_400 * SECOND
EPOCH = datetime.fromisoformat("1970-01-01")


class Event(NamedTuple):
    """`time` is in nanoseconds. Events sort by time, then by their row in the file."""

    time: int
    row: int
    user: str
    item: str
    kind: str = "view"
    rating: float = 3.0
    session: str = ""
    basket: str = ""

    @property
    def step(self):
        """What the events of one basket share. Without a basket, an event is a step of its own."""
        return self.user, self.basket or self.row

    @property
    def pair(self):
        return self.user, self.item

    @property
    def identity(self):
        return self.user, self.item, self.time, self.kind, self.basket


def group(events, key):
    groups = defaultdict(list)
    for event in sorted(events):
        groups[key(event)].append(event)
    return dict(groups)


def histories(events):
    return group(events, lambda event: event.user)


def baskets(events):
    """The events as a list of baskets, in order."""
    return list(group(events, lambda event: event.step).values())


def joined(baskets):
    return [event for basket in baskets for event in basket]


def is_before(event, other):
    """Whether it is in an earlier basket."""
    return event < other and event.step != other.step


def by_item(events):
    return group(events, lambda event: event.item)


def neighbours(events):
    return [pair for history in histories(events).values() for pair in pairwise(history)]


def users(events):
    return {event.user for event in events}


def items(events):
    return {event.item for event in events}


def duration(text):
    return int(text[:-1]) * {"h": 3600, "d": 86_400}[text[-1]] * SECOND


def moment(text):
    return (datetime.fromisoformat(text) - EPOCH) // timedelta(seconds=1) * SECOND


def at_quantile(values, quantile):
    return sorted(values)[math.floor(Fraction(str(quantile)) * (len(values) - 1))]


def portion(share, total):
    """The nearest count, halves rounded up, and at least one."""
    return max(1, math.floor(Fraction(str(share)) * total + Fraction(1, 2)))
