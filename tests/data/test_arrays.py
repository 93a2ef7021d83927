"""The packed sorts and searches give what Python's own give."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from splitaudit.data.arrays import (
    KeySet,
    among,
    ascending,
    compress,
    distinct,
    seen_before,
    stable_order,
)

EDGES = [-(2**63), -(2**32), -1, 0, 1, 2**31, 2**32 - 1, 2**32, 2**62, 2**63 - 1]
NUMBER = st.integers(0, 3) | st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1)
NUMBERS = st.lists(NUMBER, max_size=40)
TABLES = st.integers(1, 3).flatmap(
    lambda width: st.lists(st.tuples(*[NUMBER] * width), min_size=5, max_size=40)
)


def array(values):
    return np.array(values, dtype=np.int64)


def columns(rows):
    return [array(column) for column in zip(*rows, strict=True)]


@given(TABLES)
def test_the_order_is_that_of_a_stable_sort_however_wide_the_keys(rows):
    keys = columns(rows)
    assert stable_order(*keys).tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert list(zip(*keys, strict=True)) == rows


@given(
    st.sampled_from([np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64]),
    st.sampled_from([1, 2**16 - 1, 2**16, 2**24 - 1, 2**24]),
    st.data(),
)
def test_one_key_of_a_short_range_is_in_order_wherever_the_range_lies(dtype, length, data):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    length = min(length, high - low)
    starts = [low, high - length, *(edge - length // 2 for edge in EDGES)]
    start = data.draw(st.sampled_from([one for one in starts if low <= one <= high - length]))
    steps = data.draw(st.lists(st.integers(0, length) | st.sampled_from([0, length]), max_size=30))
    keys = [start + step for step in [length, *steps, 0]]
    order = stable_order(np.array(keys, dtype))
    assert order.tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@given(st.lists(st.tuples(NUMBER, st.booleans())), st.sampled_from([np.uint32, np.int64, float]))
def test_compressing_keeps_the_flagged_values_and_their_type(pairs, dtype):
    values = array([value for value, _ in pairs]).astype(dtype)
    flags = np.array([flag for _, flag in pairs], dtype=bool)
    kept = compress(values[::-1], flags[::-1])
    assert (kept.dtype, kept.tolist()) == (dtype, values[flags][::-1].tolist())


def test_nothing_and_equal_keys_stay_in_place():
    assert stable_order(array([])).tolist() == []
    assert stable_order(array([7, 7, 7]), array([-1, -1, -1])).tolist() == [0, 1, 2]


@given(TABLES)
def test_an_entry_is_seen_before_if_an_earlier_one_has_its_keys(rows):
    assert seen_before(*columns(rows)).tolist() == [r in rows[:i] for i, r in enumerate(rows)]


@given(NUMBERS, st.sampled_from([[], [0, 5, 2**32 - 1] * 50]))
def test_narrowing_for_a_sort_changes_no_value(values, narrow):
    values = values + narrow
    assert ascending(array(values)).tolist() == sorted(values)
    assert distinct(array(values)).tolist() == sorted(set(values))


@given(NUMBERS, NUMBERS)
def test_keys_are_found_exactly(keys, values):
    known = KeySet(array(keys))
    assert known.holds(array(values)).tolist() == [value in keys for value in values]
    assert known.keys[known.found_in(array(values))].tolist() == sorted({*keys} & {*values})
    assert among(array(keys), array(values)).tolist() == [key in values for key in keys]


def test_what_slips_through_the_sieve_is_no_key():
    keys, values = np.arange(0, 3000, 3) ** 2, np.arange(200_000)
    assert (KeySet(keys).holds(values) == np.isin(values, keys)).all()
