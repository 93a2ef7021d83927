"""The edges of histograms: round numbers about evenly spaced on a logarithmic scale."""

import numpy as np

from splitaudit.log.arrays import Array
from splitaudit.log.clock import Clock
from splitaudit.results import Histogram

DAY = 86_400
COUNTS = np.array(
    [0, 1, 2, 3, 4, 5, 7, *(n * 10**power for power in range(17) for n in (10, 15, 20, 30, 50, 70))]
)
SECONDS = np.array(
    [
        *(0, 1, 2, 5, 10, 30),
        *(minutes * 60 for minutes in (1, 2, 5, 10, 30)),
        *(hours * 3600 for hours in (1, 2, 6, 12)),
        *(days * DAY for days in (1, 2, 4, 7, 14, 30, 90, 180)),
        *(int(years * 365.25 * DAY) for years in (1, 2, 5, 10, 20, 50, 100, 20_000)),
    ]
)


def duration_marks(clock: Clock) -> Array:
    """`SECONDS` in ticks."""
    return np.array([min(int(seconds) * clock.per_second, 2**63 - 1) for seconds in SECONDS])


def occupied(*belows: Array) -> slice:
    """The edges around the bins that hold something, given the counts below each edge."""
    filled = np.flatnonzero(sum(np.diff(below) for below in belows))
    return slice(filled[0], filled[-1] + 2) if len(filled) else slice(0, 0)


def histogram(edges: Array, below: Array) -> Histogram:
    used = occupied(below)
    return Histogram(edges=edges[used].tolist(), counts=np.diff(below[used]).tolist())
