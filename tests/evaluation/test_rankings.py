import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from splitaudit.evaluation.rankings import MISS, Cells, Dense, Order, Sparse, ahead_of

SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 40), st.integers(0, 2**16))


def assert_ranks_as(ranking, lists, items, hidden):
    """`lists` has each row's items in order, before any is hidden."""
    for own, places in zip(lists, ranking.places(), strict=True):
        assert np.argsort(places, kind="stable")[: len(own)].tolist() == own
    lists = [[item for item in own if not hidden[row, item]] for row, own in enumerate(lists)]
    ranking = ranking.hiding(Cells(*np.nonzero(hidden)))
    cells = Cells(*np.nonzero(np.ones((len(lists), items))))
    expected = [lists[r].index(i) if i in lists[r] else MISS for r, i in zip(*cells, strict=True)]
    assert ranking.ranks(cells).tolist() == expected
    assert ranking.ranks(Cells(cells.row[::7], cells.item[::7])).tolist() == expected[::7]
    for k in (1, 3, items + 2):
        assert ranking.top(k).tolist() == [(own + [-1] * k)[:k] for own in lists]
        assert ranking.within(k).top(k).tolist() == ranking.top(k).tolist()
        assert ranking.within(k).ranks(cells).clip(max=k).tolist() == [min(r, k) for r in expected]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(SHAPES)
def test_dense_scores_rank_as_a_plain_sort_does(dtype, shape):
    rows, items, seed = shape
    random = np.random.default_rng(seed)
    scores = random.choice([-np.inf, -1, -0.0, 0, 2.5, np.inf], (rows, items)).astype(dtype)
    lists = [sorted(range(items), key=lambda item: -own[item]) for own in scores]

    assert_ranks_as(Dense(scores), lists, items, random.random((rows, items)) < 0.3)


@given(SHAPES, st.booleans(), st.booleans())
def test_sparse_scores_rank_as_a_plain_sort_does(shape, rotated, complete):
    rows, items, seed = shape
    random = np.random.default_rng(seed)
    scores = random.choice([0, 0, 0.5, 3], (rows, items))
    order, start = random.permutation(items), random.integers(items + 1, size=rows) * rotated
    lists = [
        sorted(
            (i for i in np.roll(order, -first).tolist() if complete or own[i]),
            key=lambda i: -own[i],
        )
        for own, first in zip(scores, start, strict=True)
    ]
    cells = Cells(*np.nonzero(scores))
    ranking = Sparse(rows, Order(order), cells, scores[cells], start if rotated else None, complete)

    assert_ranks_as(ranking, lists, items, random.random((rows, items)) < 0.3)
    if complete and not rotated:
        ranking = ahead_of(Order(order), csr_array(scores))
        assert_ranks_as(ranking, lists, items, random.random((rows, items)) < 0.1)


def test_the_first_items_of_long_dense_rows_are_found_among_ties_and_hidden_ones():
    random = np.random.default_rng(0)
    scores = random.integers(-200, 200, (3, 1100)).astype(np.float32)
    lists = [sorted(range(1100), key=lambda item: -own[item]) for own in scores]

    assert_ranks_as(Dense(scores), lists, 1100, random.random((3, 1100)) < [[0], [0.5], [0.999]])
