"""Whether the log's propensities fit what it shows, and whether it shows what a policy would.

All rests on one identity. Over any rows that are chosen before the draw, 1 / propensity on those
that show an item sums, in expectation, to the number of rows on which the item was on offer. A
larger sum than there are rows proves the propensities too low. A smaller one may also mean that
the item was not always on offer, or that its rarest showings are not in the log.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, changes, dense_codes, stable_order
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.studies.counterfactual.estimators import Weighted
from splitaudit.studies.counterfactual.feedback import Contexts, Feedback

Z = 3.3
"""The standard errors that chance exceeds once in 1,000 times."""
TAIL = 50
"""A shortfall of so many times the largest weight is not put down to rare, heavy rows."""

_FALSE_ALARMS = 0.001
_PERIODS = 8
_CANDIDATES = 10
_OFTEN = 20
_SHORT = 0.98
_SAMPLE, _ENOUGH = 50_000, 200


class Mismatch(NamedTuple):
    """An item that is shown `ratio` times as often as its propensities say, and at least `least`.

    `row` is the index of a row that shows it, and `within` names the context. If it is
    `on_average`, the ratio is that of all items.
    """

    least: float
    ratio: float
    row: int
    within: str
    on_average: bool


def beyond_chance(gap: float, mean: Jackknife, largest: float) -> float:
    """What is left of a gap in a mean once chance is allowed for.

    `largest` is the most that one row adds. One more such row may well be missing from the log.
    """
    return max(gap - Z * math.hypot(mean.error, largest), 0)


def shown_too_often(log: Feedback, contexts: Contexts) -> Mismatch | None:
    """The item that most surely exceeds its propensities: overall, or in any context or period."""
    finer = {**_periods(log), **contexts}
    divisions = {"": log.position} | {n: dense_codes(c, log.position) for n, c in finer.items()}
    counts = np.bincount(log.item)
    counts = counts[counts > 0]
    found = [one for name, group in divisions.items() for one in _excesses(log, group, name)]
    # Together the items reveal a smaller fault, but only if chance has left none of them out.
    for name, group in divisions.items() if counts.min() >= _OFTEN else ():
        found += _excesses(log, group, name, together=len(counts))
    return max(found, default=None)


def _periods(log: Feedback) -> dict[str, Array]:
    """The rows in equal stretches of time, if they have times."""
    time = log.table["time"].to_numpy()
    width = (int(time.max()) - int(time.min())) // _PERIODS + 1
    return {"period": (time - time.min()) // width} if log.dataset.clock.ordered else {}


def _excesses(log: Feedback, group: Array, name: str, together: int = 0) -> Iterable[Mismatch]:
    """The worst items whose inverse propensities sum to more than their group has rows.

    The limit is that of a self-normalised sum, which heavy weights cannot exceed by themselves.
    With `together`, the number of items, they are judged by their mean.
    """
    cell = group if together else dense_codes(group, log.item)
    inverse = 1 / log.propensity / (together or 1)
    sums, errors = np.bincount(cell, inverse), np.sqrt(np.bincount(cell, inverse**2))
    row = _first_rows(cell)
    rows = np.bincount(group).take(group.take(row))
    z = math.sqrt(2 * math.log(len(sums) / _FALSE_ALARMS))
    least = (sums - z * errors) / rows
    beyond = np.flatnonzero(least > 1)
    for one in beyond[np.argsort(-least[beyond], kind="stable")[:_CANDIDATES]]:
        # A user who keeps one draw for many rows makes the sum noisier than its rows suggest.
        units = log.per_unit(group == group[row[one]])
        ratio = Jackknife.of_ratio(log.per_unit(inverse * (cell == one)), units)
        if ratio.freedom and (low := min(least[one], ratio.value - z * ratio.error)) > 1:
            yield Mismatch(float(low), ratio.value, int(row[one]), name, bool(together))


def repeated_too_often(log: Feedback) -> tuple[float, float] | None:
    """How many times as often as the propensities say a user sees their last item again, and the
    least that this can be. None if no user has two rows, or each keeps one item throughout.

    It exposes propensities that leave out something about the user, without knowing what.
    """
    time = log.table["time"].to_numpy()
    ties = log.random_keys("row", "ties") >> 48  # The file may be sorted by item.
    order = stable_order(log.unit, log.position, time * log.dataset.clock.ordered, ties)
    follows = ~changes(log.unit.take(order), log.position.take(order))
    again = follows & ~changes(log.item.take(order))
    if again.sum() >= 0.99 * follows.sum():
        return None
    units, inverse = log.unit.take(order), again / log.propensity.take(order)
    ratio = Jackknife.of_ratio(np.bincount(units, inverse), np.bincount(units, follows))
    error = max(ratio.error, math.sqrt((inverse**2).sum()) / follows.sum())
    return (ratio.value, ratio.value - Z * error) if ratio.freedom else None


def fits_too_well(log: Feedback) -> bool:
    """Whether each item has one propensity, nearer to its share of the rows than draws would be.

    It is Pearson's test of the counts at each position, in its lower tail by Chernoff's bound.
    """
    first, rows = _first_rows(log.slot), np.bincount(log.position)
    chance, freedom = log.propensity.take(first), len(first) - len(rows)
    if not (freedom and np.ptp(chance)) or (chance.take(log.slot) != log.propensity).any():
        return False  # Equal chances fit exactly where items take turns.
    expected = chance * rows.take(log.position.take(first))
    gaps = np.abs(np.bincount(log.slot) - expected)
    if all(_is_simple(one) for one in np.unique(chance)):
        gaps += 0.5  # The counts can hit a chance such as 0.8 or 2/3 exactly.
    ratio = float((gaps**2 / expected).sum()) / freedom
    # Items that chance left out are not counted, which alone can lower the ratio to 0.8.
    return ratio < 0.5 and bool((ratio * math.exp(1 - ratio)) ** (freedom / 2) < _FALSE_ALARMS)


def _is_simple(chance: float) -> bool:
    """Whether the chance is a fraction with a denominator of at most 100."""
    multiples = chance * np.arange(1, 101)
    return bool((np.abs(multiples - multiples.round()) < 1e-6).any())


def foreknowledge(weighted: Weighted) -> float | None:
    """How much of what the propensities leave open about the rewards a policy's chances settle.

    Each item's rows are sorted by a value, and neighbours of which only one earned above the mean
    are counted. A value that knows the reward leaves few. None if there are too few to tell.
    """
    log = weighted.log
    keys = log.random_keys("row", "foreknowledge")
    some = np.flatnonzero(keys % (len(log) // _SAMPLE + 1) == 0)
    item, earned = log.item.take(some), log.reward.take(some) > log.reward.mean()

    def disagreeing(values: Array) -> int:
        order = np.lexsort((keys.take(some), values.take(some), item))
        return int((changes(earned.take(order)) & ~changes(item.take(order))).sum())

    if (left_open := disagreeing(log.propensity)) < _ENOUGH:
        return None
    return max(1 - min(map(disagreeing, (weighted.policy.chance, weighted.weight))) / left_open, 0)


def lean(weighted: Weighted, cell: Array) -> float:
    """The share of IPS that is due to higher chances on the better rewards of one `cell` of rows.

    It is 0 unless it is beyond chance, and for a policy that repeats the logged propensities.
    """
    log, rows = weighted.log, np.bincount(cell)
    chance, reward = (
        own - (np.bincount(cell, own) / rows).take(cell)
        for own in (weighted.policy.chance, log.reward)
    )
    gain, size = log.mean(chance / log.propensity * reward), abs(weighted.estimates["ips"].value)
    # The two rows of a small cell say the same, so the variance may be twice as large.
    is_clear = gain.value > Z * math.sqrt(2) * gain.error + 1e-9 * size and gain.freedom
    return min(gain.value / size, 1) if size and is_clear and not _is_logged(weighted) else 0


def _is_logged(weighted: Weighted) -> bool:
    return np.allclose(weighted.weight, 1, atol=0.05)


def shortfalls(log: Feedback) -> Array:
    """For each row, how often its item is shown at its position over how often its propensities
    say, between its first and last showing. It is 1 unless that is too little beyond doubt.
    """
    slot, inverse, time = log.slot, 1 / log.propensity, log.table["time"].to_numpy()
    order = stable_order(log.position, time * log.dataset.clock.ordered)
    rank = np.empty(len(log), dtype=np.int64)
    rank[order] = np.arange(len(log))
    rows = _largest(slot, rank) + _largest(slot, -rank) + 1
    if not log.dataset.clock.ordered:
        rows = np.bincount(log.position).take(log.position.take(_first_rows(slot)))
    sums, squares = np.bincount(slot, inverse), np.bincount(slot, inverse**2)
    largest = _largest(slot, inverse)
    is_short = sums + Z * np.sqrt(squares) + TAIL * largest < _SHORT * rows
    # Together the other items reveal a smaller fault.
    rest = ~is_short & (np.bincount(slot) >= _OFTEN)
    doubt = Z * np.sqrt(squares[rest].sum()) + TAIL * largest[rest].max(initial=0)
    found = np.where(is_short, sums / rows, 1)
    if sums[rest].sum() + doubt < _SHORT * rows[rest].sum():
        found[rest] = sums[rest].sum() / rows[rest].sum()
    return np.asarray(found.take(slot))


def refutes(weighted: Weighted, shortfall: Array) -> bool:
    """Whether a policy shows that items fall short because they are not always on offer.

    Were their propensities too high instead, mending them would leave its weights averaging 1 at
    most. A policy that repeats the logged propensities shows nothing, as it shares their faults.
    """
    if _is_logged(weighted):
        return False
    mended = weighted.weight / shortfall
    mean = weighted.log.mean(mended)
    return mean.value - Z * mean.error > max(1, weighted.mean_weight.value)


def unseen_mass(weighted: Weighted) -> float:
    """The policy's mass on what the log never shows, less what chance explains.

    For a whole policy it is the larger of that on items unseen at a position, and in a context.
    Otherwise it is how far the weights fall short of 1.
    """
    log, choices, mean = weighted.log, weighted.policy.choices, weighted.mean_weight
    if not choices:
        return beyond_chance(1 - mean.value, mean, weighted.weight.max() / len(log))
    mass = np.bincount(choices.of_rows).take(choices.context) * choices.probability / len(log)
    position = log.position.take(_first_rows(choices.of_rows)).take(choices.context)
    item, found = np.append(log.item, choices.item), 0.0
    for group in (np.append(log.position, position), np.append(choices.of_rows, choices.context)):
        shown, listed = np.split(dense_codes(group, item), [len(log)])
        counts = np.bincount(shown, minlength=listed.max() + 1)
        # As in Good and Turing's estimate, what was shown once stands for what chance left out.
        once = (weighted.weight * (1 - log.propensity))[counts.take(shown) == 1] / len(log)
        by_chance = once.sum() + Z * math.sqrt(2 * (once**2).sum())
        found = max(found, float(mass[counts.take(listed) == 0].sum() - by_chance))
    return min(found, 1)


def _first_rows(codes: Array) -> Array:
    """For each code, the index of the first row that has it."""
    return -_largest(codes, -np.arange(len(codes)))


def _largest(codes: Array, values: Array) -> Array:
    """For each code, the largest of its rows' values."""
    largest = np.full(codes.max() + 1, values.min())
    np.maximum.at(largest, codes, values)
    return largest
