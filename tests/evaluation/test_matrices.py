import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from splitaudit.evaluation import matrices

SEEDS = st.integers(0, 2**16)


@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (2**16, 2**16), (2**14, 2**20)])
@pytest.mark.parametrize("pairs", [0, 60])
def test_pairs_are_counted_as_scipy_counts_them(shape, pairs):
    random = np.random.default_rng(0)
    row, column = (random.choice([0, size // 2, size - 1], pairs) for size in shape)

    counted = matrices.count_matrix(row, column, shape)

    assert counted.has_canonical_format
    assert (counted != csr_array((np.ones(pairs), (row, column)), shape=shape)).nnz == 0
    assert (matrices.count_matrix(row, column, shape, binary=True) != counted.sign()).nnz == 0


@given(SEEDS, st.sampled_from([1, 100, 10**6]))
def test_a_full_product_equals_the_sparse_one_to_the_last_bit(seed, terms):
    random = np.random.default_rng(seed)
    binary = csr_array(random.random((9, 30)) < random.choice([0, 0.9], (9, 1)), dtype=np.float32)
    other = csr_array(random.random((30, 20), dtype=np.float32) * (random.random((30, 20)) < 0.5))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrices, "BLOCK_TERMS", terms)
        found = matrices.product(binary, other)

    assert np.array_equal(csr_array(found).toarray(), (binary @ other).toarray())


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@given(SEEDS, st.sampled_from([1, 7, 40, 1100]), st.sampled_from([1, 3, 50]))
def test_the_strongest_cells_are_those_of_a_plain_sort(form, seed, width, most):
    random = np.random.default_rng(seed)
    scores = random.integers(random.choice([2, 5, 500]), size=(8, width)).astype(np.float32)
    scores *= random.random((8, width)) < random.random((8, 1)) ** 2

    found = matrices.strongest(form(scores), most)

    np.put_along_axis(scores, np.argsort(-scores, axis=1, kind="stable")[:, most:], 0, axis=1)
    assert np.array_equal(found.toarray(), scores)
    assert found.data.all()
