"""Sparse matrices of counts and similarities: making them, their products and their best cells."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array

from splitaudit.data.arrays import (
    Array,
    bounds_of,
    changes,
    compress,
    places_in_runs,
    stable_order,
)

BLOCK_TERMS = 2**21
MOST_CELLS = 2**23
CELLS_PER_TERM = 5
"""A product with more cells than this for each term of its sums is quicker to make sparse."""


def count_matrix(
    row: Array, column: Array, shape: tuple[int, int], binary: bool = False
) -> csr_array:
    """How often each pair of row and column occurs, or with `binary` 1 for each that does."""
    rows, width = shape
    keys: Array = row.astype(np.uint32 if rows * width < 2**32 else np.uint64)
    keys *= width
    np.add(keys, column, out=keys, dtype=keys.dtype, casting="unsafe")
    keys.sort()  # One sort, where SciPy would make one for each row.
    is_new = changes(keys)
    counts = np.ones(np.count_nonzero(is_new), dtype=np.float32)
    if not binary:
        edges = compress(np.arange(len(keys) + 1, dtype=np.uint32), np.append(is_new, True))
        np.subtract(edges[1:], edges[:-1], out=counts, casting="unsafe")
    keys = compress(keys, is_new)
    starts = np.arange(rows + 1, dtype=keys.dtype) * width
    bounds = np.searchsorted(keys, starts)
    columns = np.repeat(starts[:-1], np.diff(bounds))
    return from_rows(counts, np.subtract(keys, columns, out=columns), bounds, width)


def from_rows(values: Array, columns: Array, bounds: Array, width: int) -> csr_array:
    """The matrix whose row r has the entries from `bounds[r]` to `bounds[r + 1]`."""
    index = np.int32 if len(values) < 2**31 else np.int64
    parts = values, columns.astype(index, copy=False), bounds.astype(index, copy=False)
    return csr_array(parts, shape=(len(bounds) - 1, width))


def spans(costs: Array, most: int) -> Iterator[tuple[int, int]]:
    """Divides rows into ranges that cost about `most` each, from the costs before each bound."""
    starts = np.flatnonzero(changes(costs[:-1] // most))
    return pairwise([*starts.tolist(), len(costs) - 1])


def _terms_before(binary: csr_array, other: csr_array) -> Array:
    """How many terms the product of the matrices sums before each row, and in all."""
    return bounds_of(np.diff(other.indptr).take(binary.indices)).take(binary.indptr)


def product(binary: csr_array, other: csr_array) -> csr_array | Array:
    """The product with a matrix of ones and zeros on the left, as an array if it is rather full.

    Both forms add a cell's terms in the same order, so their values are equal to the last bit.
    """
    terms, (rows, width) = _terms_before(binary, other), (binary.shape[0], other.shape[1])
    if rows * width >= min(terms[-1] * CELLS_PER_TERM, MOST_CELLS):
        return csr_array(binary @ other)
    sums = np.empty((rows, width), dtype=other.dtype)
    for start, end in spans(terms, BLOCK_TERMS):
        # `toarray` adds up the entries of a cell, several times faster than a product does.
        picked = other[binary.indices[binary.indptr[start] : binary.indptr[end]]]
        bounds = terms[start : end + 1] - terms[start]
        from_rows(picked.data, picked.indices, bounds, width).toarray(out=sums[start:end])
    return sums


def floors(scores: Array, most: int) -> Array:
    """For each row, a score that `most` of its cells reach, or all. NaN reaches nothing.

    It may be a little lower than it could be, since only the best of each group of cells counts.
    """
    rows, width = scores.shape
    size = max(width // max(4 * most, 256), 1)
    groups = scores[:, : width // size * size].reshape(rows, size, width // size)
    return _nth_highest(np.fmax.reduce(groups, axis=1, initial=-np.inf), most)


def _nth_highest(scores: Array, n: int) -> Array:
    """Each row's nth highest score, or its lowest if it has fewer. It reorders the rows' cells."""
    scores.partition(place := max(scores.shape[1] - n, 0), axis=1)
    return scores[:, place]


def contenders(scores: csr_array, most: Array) -> csr_array:
    """At least the `most` highest of each row's positive scores, and all that equal them."""
    return _entries(scores, _reaching(scores, most)[0])


def strongest(scores: csr_array | Array, most: int) -> csr_array:
    """The `most` highest positive scores of each row; of equals, those on the left."""
    rows, width = scores.shape
    if isinstance(scores, np.ndarray):
        least = np.maximum(floors(scores, most), np.finfo(scores.dtype).tiny)
        at = np.flatnonzero(scores >= least[:, None])
        bounds = np.searchsorted(at, np.arange(rows + 1) * width)
        scores = from_rows(scores.take(at), at % width, bounds, width)
    at, least = _reaching(scores, np.full(rows, most))
    lengths = np.diff(np.searchsorted(at, scores.indptr))
    row = np.repeat(np.arange(rows), lengths)
    tied = np.flatnonzero(scores.data.take(at) == np.where(lengths > most, least, 0).take(row))
    row = row.take(tied)
    tied = tied.take(stable_order(row, -scores.indices.take(at.take(tied))))
    return _entries(scores, np.delete(at, tied[places_in_runs(row) < lengths.take(row) - most]))


def _reaching(scores: csr_array, most: Array) -> tuple[Array, Array]:
    """The indices of the entries that reach their row's `most`-th highest score, and that score.

    Long rows of like length are padded to a rectangle, and share the largest `most` among them.
    """
    lengths, least = np.diff(scores.indptr), np.zeros(len(most), dtype=scores.dtype)
    padded = np.append(scores.data, np.zeros(lengths.max(initial=0), dtype=scores.dtype))
    sizes = np.frexp(lengths)[1] * (lengths > most)
    for size in np.unique(sizes[sizes > 0]):
        own = np.flatnonzero(sizes == size)
        places = np.arange(lengths[own].max(), dtype=lengths.dtype)
        block = sliding_window_view(padded, len(places))[scores.indptr[own]]
        block *= places < lengths[own, None]
        least[own] = _nth_highest(block, int(most[own].max()))
    return np.flatnonzero(scores.data >= np.repeat(least, lengths)), least


def _entries(matrix: csr_array, at: Array) -> csr_array:
    """The matrix with only the entries at these rising indices."""
    bounds = np.searchsorted(at, matrix.indptr)
    return from_rows(matrix.data.take(at), matrix.indices.take(at), bounds, matrix.shape[1])
