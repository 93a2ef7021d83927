"""Estimates with intervals over users, and how two evaluations of models agree.

Users are resampled in one of two ways. The `Jackknife` leaves out each in turn, which has a closed
form for ratios of sums, and gives tests too. The bootstrap serves any other figure, such as τ.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple

import numpy as np
from typing_extensions import TypeVar

from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.results import Figure, Record
from splitaudit.structs import struct

if TYPE_CHECKING:
    from scipy.sparse import csc_array

RESAMPLES = 1000
FEWEST_USERS = 30
"""With fewer, a bootstrap is too sure of itself, so nothing is concluded from it."""
Z_95 = 1.96
"""The standard errors on each side of a 95% interval."""
ALPHA = 0.05
POWER = 0.8
"""A difference counts as detectable if a test would find it so often."""
TIE_DECIMALS = 4
"""A user's scores that agree to so many decimals are tied."""

_MEAN_DECIMALS = 10  # Means that agree to so many differ only by the order of their sums.
_BLOCK_CELLS = 2**21

Value = TypeVar("Value", bound=float | None, default=Figure)


class Estimate(Record, Generic[Value]):
    """A figure with its 95% interval over users."""

    value: Value
    low: Value
    high: Value

    @property
    def above_zero(self) -> bool:
        return self.low is not None and self.low > 0


_OpenEstimate = Estimate[Figure | None]  # Subscripting takes longer than making one.


class UserMean(_OpenEstimate):
    """The estimate of a mean over users, without the `undefined` users who have no value."""

    undefined: int = 0


class _SeedSpread(NamedTuple):
    """The variance of a mean over seeds, and the part of it that the users' shifts hold too."""

    variance: float
    by_user: float
    freedom: int


class Difference(Record):
    """One figure minus another, with its 95% interval and two-sided paired test by user.

    `p_holm` is `p` after Holm's correction for all pairs of that kind of figure. The difference is
    `clear` if that is below 0.05, on at least 30 users. `holm_low` to `holm_high` is the interval
    at the corrected level, which excludes 0 exactly if it is clear. `detectable` is the least true
    difference that would be found clear 80 times in 100. With too few users these three are null.
    """

    difference: Figure
    low: Figure | None
    high: Figure | None
    p: Figure
    p_holm: Figure
    clear: bool
    holm_low: Figure | None
    holm_high: Figure | None
    detectable: Figure | None


@struct
class Jackknife:
    """A figure, and how far it moves when each user is left out.

    The `shifts` are scaled so that their squares add up to the variance. Figures of the same users
    can be averaged and subtracted, which keeps them paired. `freedom` is the variance's degrees of
    freedom. `seeds` has an entry for each model in the figure that was trained several times.
    """

    value: float
    shifts: Array
    freedom: float
    seeds: tuple[_SeedSpread, ...] = ()

    @staticmethod
    def of_ratio(sums: Array, weights: Array) -> "Jackknife":
        """The total of the users' `sums` over that of their `weights`, which must be above 0."""
        total, weight = float(sums.sum()), float(weights.sum())
        return Jackknife.of_totals(total, weight, sums, weights)

    @staticmethod
    def of_mean(values: Array, counted: Mask) -> "Jackknife":
        """`of_ratio` for equal weights: the mean of the `counted` users. The others must have 0."""
        users = int(np.count_nonzero(counted))
        value = float(values.sum()) / users
        shifts = counted * -value
        shifts += values
        shifts *= 1 / math.sqrt(users * (users - 1) or 1)
        return Jackknife(value, shifts, users - 1)

    @staticmethod
    def of_totals(total: float, weight: float, sums: Array, weights: Array) -> "Jackknife":
        """`total / weight`, which lose `sums` and `weights` when a user is left out."""
        value, users = total / weight, np.count_nonzero(weights != 0)
        if weights.max() >= weight:  # Nothing is left without one of the users.
            return Jackknife(value, np.zeros(len(sums)), 0)
        shifts = sums - value * weights
        shifts /= weight - weights
        shifts *= math.sqrt(1 - 1 / users)
        # Kish's effective number of users, which is all of them if they weigh the same.
        return Jackknife(value, shifts, float(weights.sum() ** 2 / _squares(weights)) - 1)

    @staticmethod
    def mean(parts: Sequence["Jackknife"]) -> "Jackknife":
        """The mean of figures of the same users, such as those of several folds."""
        if len(parts) == 1:
            return parts[0]
        value, shifts = np.mean([p.value for p in parts]), np.mean([p.shifts for p in parts], 0)
        return Jackknife(float(value), shifts, max(part.freedom for part in parts))

    @staticmethod
    def over_seeds(runs: Sequence["Jackknife"]) -> "Jackknife":
        """The mean of one model's trainings, as uncertain as both its users and its seeds make it.

        As in a two-way analysis of variance, the luck of one seed with one user counts only once.
        """
        mean, count = Jackknife.mean(runs), len(runs)
        if count == 1:
            return mean
        spread = float(np.var([run.value for run in runs], ddof=1))
        noise = sum(_squares(run.shifts - mean.shifts) for run in runs) / (count - 1)
        return replace(mean, seeds=(_SeedSpread(spread / count, noise / count, count - 1),))

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        freedom, seeds = min(self.freedom, other.freedom), self.seeds + other.seeds
        return Jackknife(self.value - other.value, self.shifts - other.shifts, freedom, seeds)

    def root(self) -> "Jackknife":
        """The square root, by the delta method."""
        root = math.sqrt(self.value)
        return Jackknife(root, self.shifts / (2 * root or 1), self.freedom)

    def heavy_tailed(self) -> "Jackknife":
        """The figure with no more degrees of freedom than the users who make up its variance.

        Where a few users' weights dominate, the usual ones call equal figures different too often.
        """
        squares = self.shifts**2
        users = squares.sum() ** 2 / fourth if (fourth := _squares(squares)) else math.inf
        return replace(self, freedom=min(self.freedom, float(users)))

    def pooled(self, group: Array, groups: int) -> "Jackknife":
        """The figure with each user in one of so many groups, which are left out in their place."""
        freedom = min(self.freedom, groups - 1)
        return Jackknife(self.value, np.bincount(group, self.shifts, groups), freedom)

    @lazy
    def error(self) -> float:
        """The standard error."""
        of_users = _squares(self.shifts) - sum(one.by_user for one in self.seeds)
        return math.sqrt(max(of_users, 0) + sum(one.variance for one in self.seeds))

    @lazy
    def _degrees(self) -> float:
        """The degrees of freedom of the whole variance.

        Welch and Satterthwaite's rule squares the seeds' share of it. That trusts three seeds too
        much when they happen to agree, so the share counts as it is.
        """
        if not (self.freedom and (of_seeds := sum(one.variance for one in self.seeds))):
            return self.freedom
        share = of_seeds / self.error**2
        scarcity = sum((one.variance / of_seeds) ** 2 / one.freedom for one in self.seeds)
        return 1 / (share * scarcity + (1 - share) ** 2 / self.freedom)

    def quantile(self, share: float) -> float:
        """A quantile of Student's t. It is NaN for a figure that rests on one user."""
        from scipy.special import stdtrit  # It is slow to import, and pages do not need it.

        return float(stdtrit(max(self._degrees, 1), share)) if self._degrees else math.nan

    @property
    def p(self) -> float:
        """The two-sided p-value that the figure is 0. For a difference of means, the t-test's."""
        from scipy.special import stdtr

        if not self._degrees or not as_figure(self.value):
            return 1
        t = abs(self.value) / self.error if self.error else math.inf
        return float(2 * stdtr(max(self._degrees, 1), -t))

    def detectable(self, alpha: float = ALPHA) -> float:
        """The least true value that a test at this level would tell from 0 with `POWER`."""
        return (self.quantile(1 - alpha / 2) + self.quantile(POWER)) * self.error

    def estimate(
        self, kind: Literal["any", "positive", "share"] = "any", alpha: float = ALPHA
    ) -> Estimate[Figure | None]:
        """The figure with its interval, which has no ends if it rests on one user.

        A figure near its bound is skewed. So a `share`, from 0 to 1, gets Wilson's interval for
        its effective number of users, and a `positive` figure gets one that is even in logarithms.
        """
        value, t = self.value, self.quantile(1 - alpha / 2)
        margin = t * self.error
        low, high = value - margin, value + margin
        if kind == "positive" and value > 0:
            factor = math.exp(min(margin / value, 20))
            low, high = value / factor, value * factor
        elif kind == "share":
            spread = as_figure(value * (1 - value))
            pull = margin**2 / spread if spread else t**2 / (self.freedom + 1)
            half = math.sqrt(margin**2 + pull**2 / 4)
            low, high = ((value + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
        return _OpenEstimate(value=as_figure(value), low=as_figure(low), high=as_figure(high))


def _squares(values: Array) -> float:
    """The sum of the squares. BLAS would wake its threads for it, which takes longer."""
    return float(np.einsum("i,i", values, values, dtype=np.float64))


def differences(
    figures: Mapping[str, Jackknife], users: int, heavy_tails: bool = False
) -> dict[tuple[str, str], Difference]:
    """Each figure of the same users minus each other, with Holm's correction for all the pairs."""
    gaps = {(a, b): figures[a] - figures[b] for a, b in combinations(figures, 2)}
    gaps = {pair: gap.heavy_tailed() for pair, gap in gaps.items()} if heavy_tails else gaps
    p, pairs = np.array([gap.p for gap in gaps.values()]), {}
    for ((a, b), gap), raw, corrected, level in zip(gaps.items(), p, *holm(p), strict=True):
        enough = users >= FEWEST_USERS and gap.freedom > 0
        plain, deciding = gap.estimate(), gap.estimate(alpha=level)
        ends = plain.low, plain.high, *((deciding.low, deciding.high) if enough else (None, None))
        for pair, sign in ((a, b), 1), ((b, a), -1):
            low, high, holm_low, holm_high = (
                end and sign * end for end in (*ends[:2][::sign], *ends[2:][::sign])
            )
            pairs[pair] = Difference(
                difference=sign * (plain.value or 0) + 0.0,
                low=low,
                high=high,
                p=raw,
                p_holm=corrected,
                clear=enough and corrected < ALPHA,
                holm_low=holm_low,
                holm_high=holm_high,
                detectable=as_figure(gap.detectable(level)) if enough else None,
            )
    return pairs


def holm(p: Array) -> tuple[Array, Array]:
    """Holm's correction of a family of p-values, and the level at which it tests each.

    The tests after the first that fails keep its level. So an interval at a test's level excludes
    0 exactly if its corrected p-value is below `ALPHA`.
    """
    order, left = np.argsort(p, kind="stable"), np.arange(len(p), 0, -1)
    corrected = np.minimum(np.maximum.accumulate(p[order] * left), 1)
    levels = ALPHA / np.maximum(left, np.count_nonzero(corrected >= ALPHA))
    back = np.argsort(order)
    return corrected[back], levels[back]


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
    return None if math.isnan(value) else round(float(value), _MEAN_DECIMALS) + 0.0


def resampled_sums(table: "Array | csc_array", seed: int, resamples: int = RESAMPLES) -> Array:
    """The sum of each column in each resample of the rows, which are users.

    All columns share the resamples, so their differences are paired.
    """
    users, random = table.shape[0], np.random.default_rng(seed % 2**64)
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
