"""How far apart two distributions are."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from splitaudit.log.arrays import Array
from splitaudit.log.summaries import Tally


class Reference(NamedTuple):
    """`around` counts the values below, and at or below, each of some ascending values."""

    size: int
    around: Callable[[Array], tuple[Array, Array]]

    @staticmethod
    def of(tally: Tally) -> "Reference":
        return Reference(tally.total, lambda values: (tally.below(values), tally.below(values + 1)))

    @staticmethod
    def of_positions(lengths: Tally) -> "Reference":
        """The positions, from 1, of all events in histories of these lengths."""
        events = Tally(lengths.values, lengths.values * lengths.counts)

        def up_to(positions: Array) -> Array:
            longer = lengths.total - lengths.below(positions)
            return np.asarray(events.below(positions) + np.maximum(positions, 0) * longer)

        return Reference(events.total, lambda positions: (up_to(positions - 1), up_to(positions)))


def kolmogorov_smirnov(sample: Tally, reference: Reference) -> float:
    """The widest gap between the two CDFs, which lies at or just before a sample's value."""
    below, up_to = reference.around(sample.values)
    own = np.cumsum(sample.counts)
    before = (own - sample.counts) / sample.total - below / reference.size
    after = own / sample.total - up_to / reference.size
    return float(max(np.abs(before).max(), np.abs(after).max()))


def total_variation(a: Array, b: Array) -> float:
    return float(np.abs(a / a.sum() - b / b.sum()).sum() / 2)


def histogram_distances(a: Array, b: Array, centres: Array) -> dict[str, float]:
    """Between two histograms whose bins stand at `centres`. Jensen–Shannon is in base 2."""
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
