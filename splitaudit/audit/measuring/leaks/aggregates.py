"""Whether a feature follows an aggregate of labels more closely than their own noise allows.

The aggregate is rebuilt for some *cells*, such as items, or items on a day. Sorted by the feature,
each cell claims a place among the sorted aggregates, and is *misplaced* if its own is elsewhere.
A sound feature at best knows the cells' true rates, so chance misplaces many. A leak misplaces
next to none.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.leaks.chance import surprise_of_few
from splitaudit.data.arrays import Array, Mask, changes, lazy, stable_order
from splitaudit.phrases import percent
from splitaudit.results import Evidence

SOUND_SHARE, LEAKY_SHARE = 0.65, 0.5
"""Of the cells that chance misplaces, the least share that a sound feature is granted, and the
most that a leak may have."""

_TOLERANCES = (0.5, 0.1)  # In standard errors. The first allows for rows that the log lacks.
_REDRAWS = 4
_CAPPED = 0.8  # The dispersion under which labels are not taken to be independent.
_FEW = 300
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
        return self.where(slice(max(_FEW, int(enough))))

    @lazy
    def plain(self) -> "_Formulas":
        return _Formulas(self, [Formula(), Formula(0, 0), Formula(20 * self.rate, 20)])

    @lazy
    def smoothed(self) -> "_Formulas":
        """The count, the rate, and rates that are drawn towards likely priors."""
        means = [self.rate * times for times in (1, 0, 0.5, 0.75, 1.5)] + [0.1, 0.5]
        drawn = [Formula(mean * rows, rows) for mean in means for rows in _PRIOR_ROWS]
        if len(self) < _FEW:  # Few cells show a leak only if the formula is nearly right.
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
        self._ranks = _ranks(Formula(*np.array(formulas).T[:, :, None])(*counts.totals))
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
    """Twice the mid-ranks in each row, centred on 0. Integers multiply alike on any machine."""
    width = values.shape[-1]
    order = (values.argsort() + np.arange(0, values.size, width)[:, None]).ravel()
    new = changes(values.take(order))
    new[::width] = True
    starts = np.flatnonzero(new)
    lengths, ranks = np.diff(starts, append=values.size), np.empty(values.size, dtype=np.int64)
    ranks[order] = np.repeat(2 * (starts % width) + lengths - width, lengths)
    return ranks.reshape(values.shape)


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


@dataclass(frozen=True)
class Match:
    """How well a feature orders some cells.

    `share` has the misplaced cells, of those that chance would misplace. `offsets` are the cells'
    distances from their places, in standard errors and in the feature's order, and `distance` is
    their mean size, with none counted as more than 1.
    """

    is_count: bool
    proof: str
    share: float
    distance: float
    surprise: float
    offsets: Array

    def evidence(self, measure: str) -> Evidence:
        """Some cells' offsets, and the band in which chance would leave two of three."""
        ranks = np.arange(0, len(self.offsets), len(self.offsets) // 60 + 1)
        return Evidence(
            title=f"How far {measure} is from where the feature puts it",
            x_title="Rank by the feature",
            y_title="Standard errors",
            x=(ranks + 1).tolist(),
            y=self.offsets.take(ranks).clip(-3, 3).tolist(),
            points="A group of rows",
            reference="Scatter by chance",
            low=[-1] * len(ranks),
            high=[1] * len(ranks),
        )


def match(values: Array, counts: Counts, levels: int = 0) -> Match | None:
    """Holds a feature against the aggregate that orders the cells most as it does.

    None if it is like no aggregate. Text whose `levels` were put in order needs five cells a level.
    """
    few = counts.few
    first, judged = values.take(few.first), _judged(values, few)
    if np.count_nonzero(judged) < 2 or few.plain.closest(first, judged)[2] < 0.75:
        return None
    formula, sign, fit = few.smoothed.closest(first, judged)
    if fit < 0.85:
        return None
    if not (judged := _judged(values, counts)).all():
        counts = counts.where(judged)
    if len(counts) < max(5 * levels, 2):
        return None
    own = values.take(counts.first)
    found = [*_ordered(sign * own, counts, formula), *_equal(own, counts), *_on_curve(own, counts)]
    return max(found, key=lambda one: one.surprise, default=None)


def _judged(values: Array, counts: Counts) -> Mask:
    """The cells but for those that have no value, or a default because they are small.

    Any row of a tie may be the latest, so such cells count only if their rows agree.
    """
    own, sizes = values.take(counts.first), counts.totals[1]
    judged = ~np.isnan(own)
    if not counts.is_constant(values, counts.tied):
        judged &= counts.first == counts.tied
    if not judged.any():
        return judged
    others = judged & (own != own[judged][np.argmin(sizes[judged])])
    if not others.any():
        return np.zeros_like(judged)
    has_default = judged & (sizes < sizes[others].min())
    return np.asarray(judged & ~has_default if np.count_nonzero(has_default) > 2 else judged)


def _equal(values: Array, counts: Counts) -> Iterator[Match]:
    """Whether the feature is each cell's rate, to half a positive. A few large cells show that."""
    positives, rows = counts.totals
    off, errors = values.clip(-1, 2) * rows - positives, counts.errors * counts.noise**0.5
    large = np.flatnonzero(errors > 2)
    if len(large) and not counts.past_rows.any() and np.abs(off).max() <= 0.5:
        # A normal density is at most 0.4, and round numbers may agree exactly by luck.
        chances = 0.4 * 2 * np.abs(off[large]).clip(0.05) / errors[large]
        proof = f"It equals all {len(counts):,} such rates, to within half a positive."
        surprise = float(-np.log(chances).sum())
        yield Match(False, proof, 0, 0, surprise, (off / errors)[large[np.argsort(values[large])]])


def _on_curve(values: Array, counts: Counts) -> Iterator[Match]:
    """Whether a few large cells lie nearer to a parabola in the feature than their noise allows.

    Their aggregates are too far apart for chance to misplace many.
    """
    large = (counts.errors > 2) & (np.abs(values) < 1e30)
    free = np.count_nonzero(large) - 3
    if len(counts) >= _FEW or free < 2 or counts.past_rows.any() or not np.ptp(values[large]):
        return
    own, (positives, rows) = values[large].astype(float), (t[large] for t in counts.totals)
    powers = np.vander((own - own.mean()) / np.ptp(own), 3)
    for formula in (Formula(0, 0), Formula()):
        errors = counts.errors[large] * formula.scale(rows)
        scaled, curve = formula(positives, rows) / errors, powers / errors[:, None]
        offsets = scaled - curve @ np.linalg.lstsq(curve, scaled)[0]
        # Rounded, since a perfect fit leaves only what differs between machines.
        share = max(round((offsets**2).mean() * len(own) / free, 6), 1e-6)
        if (ratio := share / (SOUND_SHARE**2 * counts.dispersion + 1e-9)) < 1:
            proof = (
                f"Around a curve through its values, {len(own):,} such groups scatter only "
                f"{percent(share**0.5)} as far as chance would make them."
            )
            surprise = free / 2 * (ratio - 1 - math.log(ratio))  # Of a chi-square variable.
            picture = offsets.take(own.argsort(kind="stable")).round(3) + 0
            distance = float(np.abs(picture).clip(max=1).mean())
            yield Match(bool(np.isinf(formula.prior)), proof, share, distance, surprise, picture)


class _Places:
    """The place that each cell claims, by its value, among some sorted aggregates.

    It reaches halfway to the neighbours of the cells that share the value.
    """

    def __init__(self, values: Array, errors: Array) -> None:
        order, self._errors = values.argsort(), errors
        ordered, self._ranks = values.take(order), np.empty((2, len(order)), dtype=np.int64)
        self._ranks[:, order] = (
            ordered.searchsorted(ordered),
            ordered.searchsorted(ordered, "right"),
        )

    def offsets(self, found: Array, among: Array) -> Array:
        """How far what was `found` for each cell lies from its place, in standard errors."""
        ordered = np.sort(among)
        edges = np.concatenate([[-np.inf], (ordered[1:] + ordered[:-1]) / 2, [np.inf]])
        low, high = edges.take(self._ranks)
        return np.asarray((found - np.minimum(np.maximum(found, low), high)) / self._errors)


def _ordered(values: Array, counts: Counts, formula: Formula) -> Iterator[Match]:
    """Counts the misplaced cells, and the fewest that any innocent explanation would give."""
    aggregate, rows = formula(*counts.totals), counts.totals[1]
    places = _Places(values, counts.errors * formula.scale(rows))
    own = places.offsets(aggregate, aggregate)
    # The feature may be no better than a random one, or follow the cells' past alone.
    rivals = [places.offsets(np.roll(aggregate, 1), aggregate)]
    if counts.past_rows.any():
        past = formula(counts.past_positives, counts.past_rows)
        rivals.append(places.offsets(past, past)[counts.past_rows > 0])
    # Labels that are capped never scatter as far as redrawn ones, so ties must not excuse a miss.
    unequal = counts.unequal_twins(values) if counts.dispersion < _CAPPED else 0
    for tolerance in _TOLERANCES:
        misplaced = _beyond(own, tolerance) + unequal
        expected: float = min(_beyond(rival, tolerance) for rival in rivals)
        if not expected or misplaced > LEAKY_SHARE * expected:
            continue
        by_chance = _beyond(places.offsets(formula(counts.redrawn, rows), aggregate), tolerance)
        expected = min(expected, counts.dispersion * by_chance / _REDRAWS)
        share, is_count = misplaced / expected if expected else 1, bool(np.isinf(formula.prior))
        yield Match(
            is_count,
            f"It puts {len(counts):,} such {'counts' if is_count else 'rates'} in order"
            f"{f' but for {misplaced:,}' if misplaced else ''}, where even the true rates would "
            f"misplace about {expected:,.0f}.",
            share,
            float(np.abs(own).clip(max=1).mean()),
            surprise_of_few(misplaced, SOUND_SHARE * expected) if share <= LEAKY_SHARE else 0,
            own.take(values.argsort(kind="stable")),
        )


def _beyond(offsets: Array, tolerance: float) -> int:
    return int(np.count_nonzero(np.abs(offsets) > tolerance))
