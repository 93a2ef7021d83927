"""Expected sampled metrics from true ranks, after Krichene and Rendle (KDD 2020).

A positive of true rank r among N items meets m uniform negatives. X of them outrank it, and its
sampled rank is 1 + X. X is hypergeometric, or binomial if the draws are with replacement.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from splitaudit.log.arrays import Array


@dataclass(frozen=True)
class SampledRanks:
    """The distribution of the sampled rank, for each of the true `ranks` from 1."""

    ranks: Array
    items: int
    negatives: int
    replacement: bool = False

    @property
    def _draws(self) -> int:
        return self.negatives if self.replacement else min(self.negatives, self.items - 1)

    def expected(self, gains: Array) -> Array:
        """The mean of a metric that is `gains[..., i]` at rank i + 1, and 0 beyond."""
        places = range(min(gains.shape[-1], self._draws + 1))
        return np.asarray(sum(np.multiply.outer(self._chance(x), gains[..., x]) for x in places))

    def reciprocal_rank(self) -> Array:
        """The mean of 1 / (1 + X), whose sum over X telescopes."""
        m, above = self._draws, self.ranks - 1
        if not self.replacement:
            # Factor by factor, since a difference of log-gammas cancels in a large catalogue.
            shares = (np.minimum(self.ranks / (self.items - j), 1) for j in range(m + 1))
            with np.errstate(divide="ignore"):
                none = sum(np.log1p(-share) for share in shares)
            return np.asarray(-np.expm1(none) * self.items / (self.ranks * (m + 1)))
        share = np.maximum(above, 1) / (self.items - 1)
        return np.where(above, -np.expm1(xlog1py(m + 1, -share)) / ((m + 1) * share), 1.0)

    def _chance(self, x: int) -> Array:
        m, above, others = self._draws, self.ranks - 1, self.items - 1
        if self.replacement:
            log = _log_choose(m, x) + xlogy(x, above / others) + xlog1py(m - x, -above / others)
        else:
            log = _log_choose(above, x) + _log_choose(others - above, m - x)
            log -= _log_choose(others, m)
        return np.asarray(np.exp(log))


def _log_choose(n: Array | int, k: int) -> Array:
    return np.where(n >= k, -np.log1p(n) - betaln(np.maximum(n - k, 0) + 1, k + 1), -np.inf)
