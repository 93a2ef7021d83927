"""Whether a feature follows an aggregate of labels more closely than their own noise allows.

The aggregate is rebuilt for some *cells*, such as items, or items on a day. Sorted by the feature,
each cell claims a place among the sorted aggregates, and is *misplaced* if its own is elsewhere.
A sound feature at best knows the cells' true rates, so chance misplaces many. A leak misplaces
next to none.
"""

import math
from collections.abc import Iterator

import numpy as np

from splitaudit.audit.measuring.leaks.chance import surprise_of_few
from splitaudit.audit.measuring.leaks.counts import FEW_CELLS, Counts, Formula
from splitaudit.data.arrays import Array, Mask
from splitaudit.phrases import percent
from splitaudit.results import Evidence
from splitaudit.structs import struct

SOUND_SHARE, LEAKY_SHARE = 0.65, 0.5
"""Of the cells that chance misplaces, the least share that a sound feature is granted, and the
most that a leak may have."""

_TOLERANCES = (0.5, 0.1)  # In standard errors. The first allows for rows that the log lacks.
_LEAST_RESEMBLANCE, _LEAST_FIT = 0.75, 0.85  # Rank correlations, in a quick and a closer look.
_LARGE_ERROR = 2  # A cell is large if the standard error of its positives is above this.
_CAPPED = 0.8  # The dispersion under which labels are not taken to be independent.


@struct
class Match:
    """How closely a feature follows an aggregate of the cells' labels.

    `share` is the number of misplaced cells over the number that chance would misplace. `offsets`
    are the cells' distances from their places, in standard errors and sorted by the feature.
    `distance` is their mean absolute value, with each capped at 1.
    """

    is_count: bool
    proof: str
    share: float
    distance: float
    surprise: float
    offsets: Array

    def evidence(self, measure: str) -> Evidence:
        """A chart of up to 60 cells' offsets, with a band of one standard error."""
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
    """Compares a feature with the aggregate that ranks the cells most like it does.

    None if it resembles no aggregate, or there are too few cells. A text feature needs five cells
    for each of its `levels`, since those were ordered by their own label rates.
    """
    if resemblance(values, counts) < _LEAST_RESEMBLANCE:
        return None
    few = counts.few
    formula, sign, fit = few.smoothed.closest(values.take(few.first), _judged(values, few))
    if fit < _LEAST_FIT:
        return None
    if not (judged := _judged(values, counts)).all():
        counts = counts.where(judged)
    if len(counts) < max(5 * levels, 2):
        return None
    own = values.take(counts.first)
    found = [*_ordered(sign * own, counts, formula), *_equal(own, counts), *_on_curve(own, counts)]
    return max(found, key=lambda one: one.surprise, default=None)


def resemblance(values: Array, counts: Counts) -> float:
    """A quick rank correlation, from 0 to 1, of a feature with the cells' counts or rates."""
    few = counts.few
    if np.count_nonzero(judged := _judged(values, few)) < 2:
        return 0
    return few.plain.closest(values.take(few.first), judged)[2]


def _judged(values: Array, counts: Counts) -> Mask:
    """Marks the cells that have a value, other than a default that small cells are given.

    If the feature differs among rows of one time, cells that begin with such a tie are left out
    too, since the order of those rows is unknown.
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
    """A match if the feature equals each cell's label rate, to within half a positive."""
    positives, rows = counts.totals
    off, errors = values.clip(-1, 2) * rows - positives, counts.errors * counts.noise**0.5
    large = np.flatnonzero(errors > _LARGE_ERROR)
    if len(large) and not counts.past_rows.any() and np.abs(off).max() <= 0.5:
        # A normal density is at most 0.4, and round numbers may agree exactly by luck.
        chances = 0.4 * 2 * np.abs(off[large]).clip(0.05) / errors[large]
        proof = f"It equals all {len(counts):,} such rates, to within half a positive."
        surprise = float(-np.log(chances).sum())
        yield Match(False, proof, 0, 0, surprise, (off / errors)[large[np.argsort(values[large])]])


def _on_curve(values: Array, counts: Counts) -> Iterator[Match]:
    """A match if the aggregates fit a parabola in the feature better than their noise allows.

    This is for a few large cells, whose aggregates are too far apart for chance to misplace many.
    """
    large = (counts.errors > _LARGE_ERROR) & (np.abs(values) < 1e30)
    free = np.count_nonzero(large) - 3  # A parabola takes three degrees of freedom.
    if len(counts) >= FEW_CELLS or free < 2 or counts.past_rows.any() or not np.ptp(values[large]):
        return
    own, (positives, rows) = values[large].astype(float), (t[large] for t in counts.totals)
    powers = np.vander((own - own.mean()) / np.ptp(own), 3)
    for formula in (Formula(0, 0), Formula()):
        errors = counts.errors[large] * formula.scale(rows)
        scaled, curve = formula(positives, rows) / errors, powers / errors[:, None]
        offsets = scaled - curve @ np.linalg.lstsq(curve, scaled, rcond=None)[0]
        # Rounded, since a perfect fit leaves only what differs between machines.
        share = max(round((offsets**2).mean() * len(own) / free, 6), 1e-6)
        # Rates that hardly differ, as with one click in a request, lie on a line in any feature.
        flat = scaled - curve[:, 2] * np.average(scaled * errors, weights=errors**-2)
        by_chance = min(counts.dispersion, round(float((flat**2).mean()), 6))
        if (ratio := share / (SOUND_SHARE**2 * by_chance + 1e-9)) < 1:
            proof = (
                f"Around a curve through its values, {len(own):,} such groups scatter only "
                f"{percent(share**0.5)} as far as chance would make them."
            )
            surprise = free / 2 * (ratio - 1 - math.log(ratio))  # Of a chi-square variable.
            picture = offsets.take(own.argsort(kind="stable")).round(3) + 0
            distance = float(np.abs(picture).clip(max=1).mean())
            yield Match(bool(np.isinf(formula.prior)), proof, share, distance, surprise, picture)


class _Places:
    """Where each cell's aggregate would lie if the feature ranked the aggregates perfectly.

    A place is an interval: it covers the ranks of all cells with that value of the feature, and
    reaches halfway to the next aggregate on each side.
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
    """Matches that compare the misplaced cells with the fewest that a sound feature would have."""
    aggregate, rows = formula(*counts.totals), counts.totals[1]
    places = _Places(values, counts.errors * formula.scale(rows))
    own = places.offsets(aggregate, aggregate)
    # The feature may be no better than a random one, or follow the cells' past alone.
    rivals = [places.offsets(np.roll(aggregate, 1), aggregate)]
    if counts.past_rows.any():
        past = formula(counts.past_positives, counts.past_rows)
        rivals.append(places.offsets(past, past)[counts.past_rows > 0])
    # Labels that are capped never scatter as far as redrawn ones, so ties must not excuse a miss.
    unequal = counts.unequal_with_same_counts(values) if counts.dispersion < _CAPPED else 0
    for tolerance in _TOLERANCES:
        misplaced = _beyond(own, tolerance) + unequal
        expected: float = min(_beyond(rival, tolerance) for rival in rivals)
        if not expected or misplaced > LEAKY_SHARE * expected:
            continue
        by_chance = _beyond(places.offsets(formula(counts.redrawn, rows), aggregate), tolerance)
        expected = min(expected, counts.dispersion * by_chance / len(counts.redrawn))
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
