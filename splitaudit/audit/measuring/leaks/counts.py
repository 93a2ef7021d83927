"""Label counts of cells, such as items on a day, and the formulas that make features of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask, changes, lazy, stable_order
from splitaudit.structs import struct

_REDRAWS = 4
FEW_CELLS = 300
_ROUND_PRIORS = (3, 10, 15, 20, 25, 30, 40, 50, 75, 100, 200)
_PRIOR_ROWS = (2, 5, 10, 20, 50, 100, 300)


class Formula(NamedTuple):
    """The rate (positives + `extra`) / (rows + `prior`). Under an infinite prior it is the count.

    With column vectors as its fields, it evaluates several formulas at once.
    """

    extra: float | Array = 0
    prior: float | Array = np.inf

    def scale(self, rows: Array) -> Array:
        """How much one more positive raises the result, in a cell of so many rows."""
        return 1 / np.where(np.isinf(self.prior), 1, np.maximum(rows + self.prior, 1))

    def __call__(self, positives: Array, rows: Array) -> Array:
        return np.asarray((positives + self.extra) * self.scale(rows))


@struct
class Counts:
    """Label counts, with an entry in each array for each cell.

    `positives` and `rows` count the labels that the cell's first row could not have known, and
    `past_positives` and `past_rows` the earlier ones. `first`, `tied` and `last` index the sample:
    the cell's first row, the last row with that one's time, and the cell's last row. `noise` is
    below 1 where labels scatter less than independent ones.
    """

    first: Array
    tied: Array
    last: Array
    positives: Array
    rows: Array
    past_positives: Array
    past_rows: Array
    noise: float = 1

    def __len__(self) -> int:
        return len(self.first)

    def where(self, keep: Mask | slice) -> "Counts":
        arrays = {
            name: getattr(self, name) for name in self.__dataclass_fields__ if name != "noise"
        }
        return replace(self, **{name: values[keep] for name, values in arrays.items()})

    @lazy
    def totals(self) -> tuple[Array, Array]:
        return self.positives + self.past_positives, self.rows + self.past_rows

    @lazy
    def rate(self) -> float:
        return float(self.totals[0].sum() / max(self.totals[1].sum(), 1))

    @lazy
    def errors(self) -> Array:
        """The standard error of each cell's positives."""
        positives, rows = self.totals
        rate = (positives + 0.5) / (rows + 1)
        rate = np.where(positives > 0, rate, np.minimum(rate, max(self.rate, 1e-9)))
        return np.asarray(np.sqrt(self.rows * rate * (1 - rate)))

    @lazy
    def redrawn(self) -> Array:
        """A few simulations of the positives, with the unknown labels drawn at the cell's rate."""
        draws = np.random.default_rng(0)
        rates = self.totals[0] / self.totals[1]
        return self.past_positives + draws.binomial(self.rows, rates, (_REDRAWS, len(self)))

    @lazy
    def dispersion(self) -> float:
        return min(self.noise, dispersion(self.positives, self.rows))

    @lazy
    def few(self) -> "Counts":
        """The first cells, for a quick look: `FEW_CELLS`, or enough for 50 to have a positive."""
        enough = np.searchsorted(np.cumsum(self.totals[0] > 0), 50)
        return self.where(slice(max(FEW_CELLS, int(enough))))

    @lazy
    def plain(self) -> "_Formulas":
        """The count, the rate, and one smoothed rate."""
        return _Formulas(self, [Formula(), Formula(0, 0), Formula(20 * self.rate, 20)])

    @lazy
    def smoothed(self) -> "_Formulas":
        """The count, the rate, and rates that are smoothed with commonly used priors."""
        means = [self.rate * times for times in (1, 0, 0.5, 0.75, 1.5)] + [0.1, 0.5]
        drawn = [Formula(mean * rows, rows) for mean in means for rows in _PRIOR_ROWS]
        if len(self) < FEW_CELLS:  # Few cells show a leak only if the formula is nearly right.
            drawn += [Formula(extra, rows) for extra in (1, 2, 3, 5) for rows in _ROUND_PRIORS]
        return _Formulas(self, [Formula(), Formula(0, 0), *drawn])

    def unequal_with_same_counts(self, values: Array) -> int:
        """How often the feature differs between two cells that have the very same counts."""
        order = stable_order(*self.totals)
        has_same_counts = ~changes(*(own.take(order) for own in self.totals))
        return int(np.count_nonzero(has_same_counts & changes(values.take(order))))

    def is_constant(self, values: Array, until: Array) -> bool:
        """Whether the feature is the same in each cell's first row and its row in `until`.

        It may differ in one cell for every twenty that have a positive.
        """
        first, later = values.take(self.first), values.take(until)
        differing = np.count_nonzero((first < later) | (first > later))
        return bool(
            20 * differing <= np.count_nonzero((until != self.first) & (self.totals[0] > 0))
        )


class _Formulas:
    """Some formulas, with the order in which each puts the cells."""

    def __init__(self, counts: Counts, formulas: list[Formula]) -> None:
        self._formulas = formulas
        aggregates = Formula(*np.array(formulas).T[:, :, None])(*counts.totals)
        self._ranks = np.array([_ranks(own) for own in aggregates])
        self._spread = self._ranks.std(axis=1)

    def closest(self, values: Array, judged: Mask) -> tuple[Formula, int, float]:
        """The formula that ranks the `judged` cells most like the feature's `values` do.

        It comes with the sign of their rank correlation, and its size as a share of the highest
        that their ties allow.
        """
        theirs, spread = self._ranks, self._spread
        if not judged.all():
            values, theirs = values[judged], theirs[:, judged]
            spread = theirs.std(axis=1)
        ranks = _ranks(values)
        agreement = theirs @ ranks
        best = int(np.argmax(np.abs(agreement) / (spread + 1e-9)))
        sign = 1 if agreement[best] >= 0 else -1
        highest = max(int(np.sort(theirs[best]) @ np.sort(sign * ranks)), 1)
        return self._formulas[best], sign, abs(int(agreement[best])) / highest


def _ranks(values: Array) -> Array:
    """Twice the mid-ranks, centred on 0. As integers, they give the same sums on any machine."""
    order, ranks = values.argsort(), np.empty(len(values), dtype=np.int64)
    ordered = values.take(order)
    ranks[order] = ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")
    return ranks - len(values)


def dispersion(positives: Array, rows: Array) -> float:
    """How much the rates of cells of like size differ, as a share of binomial scatter, up to 1.

    It is low where the size gives the count away, as with one click in each request.
    """
    order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 2) :]
    if len(order) < 30:
        return 1
    rate, sizes = positives.take(order).sum() / rows.take(order).sum(), rows.take(order)
    alike = 10 * sizes[:-1] >= 9 * sizes[1:]
    scatter = np.diff(positives.take(order) / sizes) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
    binomial = rate * (1 - rate) * np.count_nonzero(alike)
    return float(min(scatter[alike].sum() / binomial, 1)) if binomial else 1
