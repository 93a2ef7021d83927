"""The bins of histograms, and how far apart two distributions are."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array
from splitaudit.data.clock import Clock
from splitaudit.data.summaries import ValueCounts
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
    """The edges in `SECONDS`, as ticks of this clock."""
    return np.array([min(int(seconds) * clock.per_second, 2**63 - 1) for seconds in SECONDS])


def occupied(*belows: Array) -> slice:
    """The edges around the bins that hold something, given the counts below each edge."""
    filled = np.flatnonzero(sum(np.diff(below) for below in belows))
    return slice(filled[0], filled[-1] + 2) if len(filled) else slice(0, 0)


def histogram(edges: Array, below: Array) -> Histogram:
    """A histogram without empty outer bins, from the count of values below each edge."""
    used = occupied(below)
    return Histogram(edges=edges[used].tolist(), counts=np.diff(below[used]).tolist())


class Reference(NamedTuple):
    """A distribution to compare a sample with, which need not fit in memory.

    `around` counts the values below, and at or below, each of some ascending values.
    """

    size: int
    around: Callable[[Array], tuple[Array, Array]]

    @staticmethod
    def of(value_counts: ValueCounts) -> "Reference":
        return Reference(
            value_counts.total,
            lambda values: (value_counts.below(values), value_counts.below(values + 1)),
        )

    @staticmethod
    def of_positions(lengths: ValueCounts) -> "Reference":
        """The positions, from 1, of all events in histories of these lengths."""
        events = ValueCounts(lengths.values, lengths.values * lengths.counts)

        def up_to(positions: Array) -> Array:
            longer = lengths.total - lengths.below(positions)
            return np.asarray(events.below(positions) + np.maximum(positions, 0) * longer)

        return Reference(events.total, lambda positions: (up_to(positions - 1), up_to(positions)))


def kolmogorov_smirnov(sample: ValueCounts, reference: Reference) -> float:
    """The widest gap between the two CDFs, which lies at or just before a sample's value."""
    below, up_to = reference.around(sample.values)
    own = np.cumsum(sample.counts)
    before = (own - sample.counts) / sample.total - below / reference.size
    after = own / sample.total - up_to / reference.size
    return float(max(np.abs(before).max(), np.abs(after).max()))


def total_variation(a: Array, b: Array) -> float:
    """Half the summed differences between two histograms' shares: 0 if alike, 1 if apart."""
    return float(np.abs(a / a.sum() - b / b.sum()).sum() / 2)


def histogram_distances(a: Array, b: Array, centres: Array) -> dict[str, float]:
    """Five distances between histograms with these bin `centres`. Jensen–Shannon is in base 2."""
    p, q = a / a.sum(), b / b.sum()
    apart, widths = np.abs(np.cumsum(p - q))[:-1], np.diff(centres)
    mean = (p + q) / 2
    divergence = sum((r[r > 0] * np.log2(r[r > 0] / mean[r > 0])).sum() for r in (p, q)) / 2
    return {
        "wasserstein": float((apart * widths).sum()),
        "energy": float(np.sqrt(2 * (apart**2 * widths).sum())),
        "jensen_shannon": float(np.sqrt(max(divergence, 0))),
        "hellinger": float(np.sqrt(((np.sqrt(p) - np.sqrt(q)) ** 2).sum() / 2)),
        "total_variation": total_variation(a, b),
    }
