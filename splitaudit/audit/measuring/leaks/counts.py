"""The labels of some cells, such as items on a day, and the rates that may be made of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask, changes, lazy, stable_order

_REDRAWS = 4
FEW_CELLS = 300
_ROUND_PRIORS = (3, 10, 15, 20, 25, 30, 40, 50, 75, 100, 200)
_PRIOR_ROWS = (2, 5, 10, 20, 50, 100, 300)


class Formula(NamedTuple):
    """The rate (positives + `extra`) / (rows + `prior`). Under an infinite prior it is the count.

    Columns of numbers make it several formulas at once.
    """

    extra: float | Array = 0
    prior: float | Array = np.inf

    def scale(self, rows: Array) -> Array:
        """What one positive adds."""
        return 1 / np.where(np.isinf(self.prior), 1, np.maximum(rows + self.prior, 1))

    def __call__(self, positives: Array, rows: Array) -> Array:
        return np.asarray((positives + self.extra) * self.scale(rows))


@dataclass(frozen=True)
class Counts:
    """The labels of some cells: those that its `first` row cannot know, and `past` ones.

    `first`, `tied` and `last` are rows of the sample: the cell's first, the last of that one's
    time, and the cell's last. `noise` is below 1 where labels scatter less than independent ones.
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
        """Several times over, the positives if the unknown labels were drawn anew at their rate."""
        draws = np.random.default_rng(0)
        rates = self.totals[0] / self.totals[1]
        return self.past_positives + draws.binomial(self.rows, rates, (_REDRAWS, len(self)))

    @lazy
    def dispersion(self) -> float:
        return min(self.noise, dispersion(self.positives, self.rows))

    @lazy
    def few(self) -> "Counts":
        """The first cells, enough for a rough look."""
        enough = np.searchsorted(np.cumsum(self.totals[0] > 0), 50)
        return self.where(slice(max(FEW_CELLS, int(enough))))

    @lazy
    def plain(self) -> "_Formulas":
        return _Formulas(self, [Formula(), Formula(0, 0), Formula(20 * self.rate, 20)])

    @lazy
    def smoothed(self) -> "_Formulas":
        """The count, the rate, and rates that are drawn towards likely priors."""
        means = [self.rate * times for times in (1, 0, 0.5, 0.75, 1.5)] + [0.1, 0.5]
        drawn = [Formula(mean * rows, rows) for mean in means for rows in _PRIOR_ROWS]
        if len(self) < FEW_CELLS:  # Few cells show a leak only if the formula is nearly right.
            drawn += [Formula(extra, rows) for extra in (1, 2, 3, 5) for rows in _ROUND_PRIORS]
        return _Formulas(self, [Formula(), Formula(0, 0), *drawn])

    def unequal_twins(self, values: Array) -> int:
        """How many cells differ in these values from the one before with the very same counts."""
        order = stable_order(*self.totals)
        is_twin = ~changes(*(own.take(order) for own in self.totals))
        return int(np.count_nonzero(is_twin & changes(values.take(order))))

    def is_constant(self, values: Array, until: Array) -> bool:
        """Whether nearly all cells that have a positive keep their first value until that row."""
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
        """The formula whose order of the `judged` cells is closest to that of their values.

        It comes with the sign and the fit: their rank correlation, as a share of the highest that
        their ties allow.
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
    """Twice the mid-ranks, centred on 0. Integers multiply alike on any machine."""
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
