"""Bootstrap intervals over users, and how two evaluations of the same models agree."""

import numpy as np

from splitaudit.data.arrays import Array

RESAMPLES = 1000
FEWEST_USERS = 30
"""With fewer, a bootstrap is too sure of itself, so nothing is concluded from it."""
_BLOCK_CELLS = 2**21


def resampled_sums(table: Array, seed: int, resamples: int = RESAMPLES) -> Array:
    """The sum of each column in each resample of the rows, which are users.

    All columns share the resamples, so their differences are paired.
    """
    users, random = len(table), np.random.default_rng(seed % 2**64)
    sums = np.zeros((resamples, table.shape[1]))
    step = max(_BLOCK_CELLS // max(users, 1), 1)
    for block in np.split(sums, range(step, resamples, step)) if users else ():
        draws = (random.integers(users, size=users) for _ in block)
        block[:] = np.array([np.bincount(d, minlength=users) for d in draws], table.dtype) @ table
    return sums


def resampled_means(values: Array, seed: int, resamples: int = RESAMPLES) -> Array:
    """The mean of each column of users × columns in each resample. A NaN user drops out."""
    table = np.hstack([np.nan_to_num(values), ~np.isnan(values)], dtype=np.float64)
    return ratios(*np.hsplit(resampled_sums(table, seed, resamples), 2))


def interval(resampled: Array) -> Array:
    """The lower and upper ends of each column's 95% interval, NaN where it has no value."""
    ordered, count = np.sort(resampled, axis=0), np.count_nonzero(~np.isnan(resampled), axis=0)
    last = np.maximum(count - 1, 0)
    low = np.floor(0.025 * last).astype(np.int64)
    return np.take_along_axis(ordered, np.stack([low, last - low]), axis=0)


def ratios(sums: Array, weights: Array) -> Array:
    """NaN where there is nothing to divide by."""
    return np.asarray(sums / np.where(weights > 0, weights, np.nan))


DECIMALS = 4


def preferences(scores: Array, decimals: int | None = DECIMALS) -> Array:
    """For each pair of models, whether the first is better (1), worse (−1) or tied (0)."""
    first, second = np.triu_indices(scores.shape[-1], 1)
    values = scores if decimals is None else scores.round(decimals)
    one, other = values[..., first], values[..., second]
    return np.asarray((one > other).view(np.int8) - (one < other).view(np.int8))


def tie_rate(preferred: Array) -> Array:
    return np.asarray(1 - _decided(preferred) / preferred.shape[-1])


def tau_b(one: Array, other: Array) -> Array:
    """Kendall's τ-b between two sets of preferences. NaN where either has only ties."""
    with np.errstate(invalid="ignore"):
        return np.asarray((one * other).sum(-1) / np.sqrt(_decided(one) * _decided(other)))


def _decided(preferred: Array) -> Array:
    return np.asarray(np.count_nonzero(preferred, axis=-1))
