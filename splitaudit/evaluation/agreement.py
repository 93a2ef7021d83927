"""How one evaluation of the models agrees with another. Models lie along the last axis."""

import numpy as np

from splitaudit.log.arrays import Array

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
