"""The distances are SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cityblock, euclidean, jensenshannon
from scipy.stats import energy_distance, wasserstein_distance

from splitaudit.audit.measuring.histograms import Reference, histogram_distances, kolmogorov_smirnov
from splitaudit.data.summaries import ValueCounts
from tests.naive.findings import distance

VALUES = st.lists(st.integers(-2, 6) | st.integers(0, 2**50), min_size=1, max_size=40)
COUNTS = st.lists(st.integers(0, 3) | st.integers(0, 10**7), min_size=6, max_size=6).filter(any)


def value_counts(values):
    return ValueCounts.of(np.array(values))


@given(VALUES, VALUES)
def test_kolmogorov_smirnov(a, b):
    assert kolmogorov_smirnov(value_counts(a), Reference.of(value_counts(b))) == pytest.approx(
        distance(a, b)
    )


@given(st.lists(st.integers(1, 12), min_size=1), st.lists(st.integers(1, 9), min_size=1))
def test_positions_are_compared_without_being_listed(positions, lengths):
    listed = [place for length in lengths for place in range(1, length + 1)]
    found = kolmogorov_smirnov(
        value_counts(positions), Reference.of_positions(value_counts(lengths))
    )
    assert found == pytest.approx(distance(positions, listed))


@given(COUNTS, COUNTS)
def test_distances_between_histograms(a, b):
    centres = np.log1p([0.5, 2, 30, 600, 3600, 1e6])
    p, q = np.divide(a, sum(a)), np.divide(b, sum(b))
    assert histogram_distances(np.array(a), np.array(b), centres) == pytest.approx(
        {
            "wasserstein": wasserstein_distance(centres, centres, a, b),
            "energy": energy_distance(centres, centres, a, b),
            "jensen_shannon": jensenshannon(p, q, base=2),
            "hellinger": euclidean(np.sqrt(p), np.sqrt(q)) / np.sqrt(2),
            "total_variation": cityblock(p, q) / 2,
        },
        abs=1e-7,
    )
