"""Summaries of parts, merged, are the summary of the whole, as NumPy has it."""

import math
import statistics
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitaudit.data import summaries
from splitaudit.data.summaries import (
    Distribution,
    Divisor,
    Least,
    Scatter,
    Sketch,
    Span,
    ValueCounts,
    merge_all,
)


def parts(values):
    some = st.lists(st.lists(values, max_size=20), max_size=3)
    lists = st.tuples(some, st.lists(values, min_size=1, max_size=20), some)
    return lists.map(lambda p: [np.array(part, dtype=np.int64) for part in (*p[0], p[1], *p[2])])


SIZES = st.integers(0, 5) | st.integers(60, 300) | st.integers(0, 2**63 - 1)
SIGNED = st.integers(-3, 3) | st.integers(-(2**62), 2**62 - 1)


@pytest.mark.parametrize("count", [ValueCounts.of, ValueCounts.of_runs])
@given(arrays=parts(SIGNED) | parts(st.integers(-3, 3)))
def test_value_counts_merge(count, arrays):
    whole = sorted(np.concatenate(arrays).tolist())
    value_counts = merge_all(map(count, arrays))
    assert list(zip(value_counts.values, value_counts.counts, strict=True)) == list(
        Counter(whole).items()
    )
    assert value_counts.at_rank(np.arange(len(whole))).tolist() == whole
    assert value_counts.below(np.array(whole)).tolist() == [whole.index(value) for value in whole]
    assert value_counts.median == pytest.approx(statistics.median(whole))


@given(parts(SIGNED))
def test_spans_divisors_and_the_least_merge(arrays):
    whole = sorted(np.concatenate(arrays).tolist())
    assert merge_all(map(Span.of, arrays)) == Span(whole[0], whole[-1])
    assert merge_all(Divisor.of(np.abs(part)) for part in arrays).value == math.gcd(*whole)
    assert merge_all(Least(sorted(part.tolist())[:3], 3) for part in arrays).entries == whole[:3]


def test_a_divisor_is_not_settled_by_the_first_values():
    assert Divisor.of(np.array([60] * 500 + [90])).value == 30


@pytest.mark.parametrize(("how", "naive"), [(np.add, sum), (np.minimum, min), (np.maximum, max)])
@given(arrays=parts(st.integers(-50, 50)))
def test_values_by_index_merge(how, naive, arrays):
    whole = np.concatenate(arrays).tolist()
    dense = merge_all(Scatter(how, 4, part % 4, part) for part in arrays).dense
    for index in {value % 4 for value in whole}:
        assert dense[index] == naive(value for value in whole if value % 4 == index)


@pytest.mark.parametrize("how", [np.minimum, np.maximum])
def test_extremes_are_exact_in_32_bits(how):
    values = np.random.default_rng(0).integers(0, 2**32, (3, 40, 50))
    index = np.tile(np.arange(50), 40)
    merged = merge_all(Scatter(how, 50, index, part.ravel(), np.uint32) for part in values)
    assert merged.pop(np.arange(50)).tolist() == how.reduce(values, axis=(0, 1)).tolist()


@pytest.mark.parametrize("second_pass", [False, True])
@given(
    arrays=parts(SIZES) | parts(st.integers(2**60, 2**60 + 9)), asked=st.lists(SIZES, min_size=1)
)
def test_a_distribution_over_shards_has_the_figures_of_the_whole(second_pass, arrays, asked):
    whole = sorted(np.concatenate(arrays).tolist())
    sketch = merge_all(map(Sketch.of, arrays))
    if second_pass:
        sketch = sketch._replace(cached=summaries._CachedCounts(None, 0))
    found = Distribution(
        sketch, lambda function: merge_all(function(ValueCounts.of(a)) for a in arrays)
    )

    shares = [0, 0.01, 0.25, 0.5, 0.7, 0.99, 1]
    assert found.quantiles(shares) == pytest.approx(np.quantile(np.array(whole, float), shares))
    assert found.at_ranks(range(len(whole))) == whole
    assert (found.count, found.total, found.zeros) == (len(whole), sum(whole), whole.count(0))
    assert found.mean == pytest.approx(statistics.mean(whole))
    assert found.std == (pytest.approx(statistics.stdev(whole)) if len(whole) > 1 else None)
    asked = sorted(set(asked))
    below, up_to = found.around(np.array(asked))
    assert below.tolist() == [sum(value < limit for value in whole) for limit in asked]
    assert up_to.tolist() == [sum(value <= limit for value in whole) for limit in asked]


def test_many_distinct_values_are_given_up_and_visited_again():
    arrays, visits = [np.arange(start, 6_000_000, 3) for start in (0, 1)], []

    def revisit(function):
        visits.append(function)
        return merge_all(function(ValueCounts.of(part)) for part in arrays)

    found = Distribution(merge_all(map(Sketch.of, arrays)), revisit)
    assert found.quantiles([0.05, 0.5]) == pytest.approx(
        np.quantile(np.concatenate(arrays), [0.05, 0.5]), rel=1e-12
    )
    assert len(visits) == 1
