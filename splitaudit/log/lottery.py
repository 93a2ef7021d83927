"""Seeded draws of an exact number of users or events."""

import math
from collections.abc import Sequence
from fractions import Fraction

from splitaudit.log.arrays import Array
from splitaudit.log.distribution import Distribution
from splitaudit.log.events import Events
from splitaudit.log.mixing import lots


def user_lots(events: Events, seed: int, purpose: str) -> Array:
    """A lot for each of the shard's users, drawn by their id."""
    return lots(events.shard["user_key"], seed, purpose)


def event_lots(events: Events, seed: int, purpose: str) -> Array:
    """A lot for each event, drawn by its position in the files."""
    return lots(events.row, seed, purpose)


def bars(drawn: Distribution, counts: Sequence[int]) -> list[int]:
    """For each count, a bar that exactly so many lots are at or below."""
    ranks = [min(count, drawn.count) - 1 for count in counts]
    found = iter(drawn.at_ranks([rank for rank in ranks if rank >= 0]))
    return [next(found) if rank >= 0 else -1 for rank in ranks]


def portion(share: float, total: int) -> int:
    """The nearest count, halves rounded up, and at least one."""
    return max(math.floor(Fraction(str(share)) * total + Fraction(1, 2)), 1)


def quantile_rank(quantile: float, count: int) -> int:
    """floor(q × (n − 1)), with q as it was written: 0.7 × 10 is 7, whatever floats make of it."""
    return math.floor(Fraction(str(quantile)) * (count - 1))
