"""Estimates with bootstrap intervals over users, and how two evaluations of models agree."""

from typing import Generic

import numpy as np
from typing_extensions import TypeVar

from splitaudit.data.arrays import Array
from splitaudit.results import Figure, Record

RESAMPLES = 1000
FEWEST_USERS = 30
"""With fewer, a bootstrap is too sure of itself, so nothing is concluded from it."""
Z_95 = 1.96
"""The standard errors on each side of a 95% interval."""
TIE_DECIMALS = 4
"""A user's scores that agree to so many decimals are tied."""

_MEAN_DECIMALS = 10  # Means that agree to so many differ only by the order of their sums.
_BLOCK_CELLS = 2**21

Value = TypeVar("Value", bound=float | None, default=Figure)


class Estimate(Record, Generic[Value]):
    """A figure with its 95% bootstrap interval over users."""

    value: Value
    low: Value
    high: Value

    @property
    def above_zero(self) -> bool:
        return self.low is not None and self.low > 0


class UserMean(Estimate[Figure | None]):
    """The estimate of a mean over users, without the `undefined` users who have no value."""

    undefined: int = 0


def estimate(value: float, resampled: Array) -> Estimate:
    """A figure with the interval of its values in the resamples."""
    low, high = np.nan_to_num(interval(resampled[:, None])[:, 0], nan=value)
    return Estimate(value=value, low=low, high=high)


def user_means(values: Array, seed: int) -> list[UserMean]:
    """The mean of each column of users × columns. A user with NaN drops out of that column."""
    defined = np.count_nonzero(~np.isnan(values), axis=0)
    means = ratios(np.nansum(values, axis=0), defined)
    ends = interval(resampled_means(values, seed))
    return [
        UserMean(value=as_figure(mean), low=as_figure(low), high=as_figure(high), undefined=lost)
        for mean, low, high, lost in zip(means, *ends, len(values) - defined, strict=True)
    ]


def paired_gaps(gaps: Array, seed: int) -> list[UserMean]:
    """The mean of each column of users × pairs, which holds differences of scores from 0 to 1.

    The bootstrap interval is widened to the standard errors, since resampling trusts a handful of
    users. Neither holds for very few users, whose interval is all of −1 to 1.
    """
    if len(gaps) < FEWEST_USERS:
        return [UserMean(value=mean, low=-1, high=1) for mean in mean_scores(gaps)]
    means, margins = mean_scores(gaps), Z_95 * standard_errors(gaps)
    ends = zip(user_means(gaps, seed), means - margins, means + margins, strict=True)
    return [
        UserMean(value=gap.value, low=min(gap.low or 0, low), high=max(gap.high or 0, high))
        for gap, low, high in ends
    ]


def standard_errors(gaps: Array) -> Array:
    """The standard error of each column's mean, if each user's gap could have either sign."""
    return np.asarray(np.linalg.norm(gaps, axis=0) / len(gaps))


def mean_scores(scores: Array) -> Array:
    """The means over the users of ... × users × models, rounded so that equal ones tie."""
    return np.asarray(scores.mean(axis=-2).round(_MEAN_DECIMALS))


def as_figure(value: float) -> float | None:
    """A number as it is stored: rounded like the means, and None for NaN."""
    return None if np.isnan(value) else round(float(value), _MEAN_DECIMALS) + 0.0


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
    """`sums / weights`, and NaN where the weight is 0."""
    return np.asarray(sums / np.where(weights > 0, weights, np.nan))


def kendall_tau(x: Array, y: Array) -> float | None:
    """Kendall's τ-b between two lists of the same models' scores. None if either is all ties."""
    tau = tau_b(preferences(x, None), preferences(y, None))
    return None if np.isnan(tau) else float(tau)


def preferences(scores: Array, decimals: int | None = TIE_DECIMALS) -> Array:
    """For each pair of models, whether the first is better (1), worse (−1) or tied (0)."""
    first, second = np.triu_indices(scores.shape[-1], 1)
    values = scores if decimals is None else scores.round(decimals)
    one, other = values[..., first], values[..., second]
    return np.asarray((one > other).view(np.int8) - (one < other).view(np.int8))


def tie_rate(preferred: Array) -> Array:
    """The share of the pairs of models that are tied, from their `preferences`."""
    return np.asarray(1 - _decided(preferred) / preferred.shape[-1])


def tau_b(one: Array, other: Array) -> Array:
    """Kendall's τ-b between two sets of preferences. NaN where either has only ties."""
    with np.errstate(invalid="ignore"):
        return np.asarray((one * other).sum(-1) / np.sqrt(_decided(one) * _decided(other)))


def _decided(preferred: Array) -> Array:
    """The number of pairs that are not tied."""
    return np.asarray(np.count_nonzero(preferred, axis=-1))
