"""Features that follow their own row's label."""

from collections.abc import Iterator

import numpy as np

from splitaudit.audit.measuring.leaks.chance import (
    Leak,
    rates_chart,
    surprise_of_many,
    with_raised_odds,
)
from splitaudit.audit.measuring.leaks.samples import FeatureView
from splitaudit.data.arrays import Array, Mask, changes
from splitaudit.phrases import percent
from splitaudit.results import Evidence

SEPARATES, SOUND_ACCURACY = 0.92, 0.88
"""The balanced accuracy that is a leak, and the highest that a sound feature is granted."""

_SOUND_ODDS = 30  # How many times a sound value may raise the odds of a positive.

_FIX_FILLED_IN_LATER = (
    "It was probably filled in after the label was known. Remove it, or join the value that was "
    "logged when the row was shown."
)
_FIX_HISTORY = (
    "Build the history only from events before the row's own time, without the row itself."
)


class OwnLabel:
    """Tests features against their own row's label. Users and items are small integers.

    Users and items that never click, or nearly always do, are left out, since a sound feature can
    predict their labels from their past. `needed` is the surprise that counts as a leak.
    """

    def __init__(self, user: Array, item: Array, label: Mask, needed: float) -> None:
        kept = _are_mixed(user, label) & _are_mixed(item, label)
        if 2 * np.count_nonzero(label[kept]) < np.count_nonzero(label):
            kept[:] = True
        self._rows = [np.flatnonzero(kept & own) for own in (label, ~label)]
        self._halves = [user.take(rows) % 2 == 0 for rows in self._rows]
        self._needed, self._rate = needed, len(self._rows[0]) / max(int(kept.sum()), 1)

    def leaks(self, view: FeatureView, may_separate: bool = False) -> Iterator[Leak]:
        """The view's leaks. A model's score `may_separate` the labels, and is judged elsewhere."""
        if not 0 < self._rate < 1:
            return
        values = [view.values.take(rows) for rows in self._rows]
        positives, negatives = (np.sort(own) for own in values)
        yield from self._copy(view, positives, negatives)
        if not may_separate:
            yield from self._separation(view, values, positives, negatives)
        yield from self._only_positives(view, positives, negatives)

    def _copy(self, view: FeatureView, positives: Array, negatives: Array) -> Iterator[Leak]:
        """A leak if all negatives have one value, and no positive has it. It needs few rows."""
        if negatives[0] != negatives[-1] or (positives == negatives[0]).any():
            return
        # A sound flag may trade one kind of mistake for the other, so it is granted its best trade.
        sound, trade = _SOUND_ODDS**0.5, np.geomspace(1e-4, 1e4, 100)
        for_positives, for_negatives = np.log1p(trade / sound), np.log1p(1 / trade / sound)
        surprise = float((len(positives) * for_positives + len(negatives) * for_negatives).min())
        if surprise > self._needed:
            proof = (
                f"All {len(negatives):,} negatives have one value, and none of the "
                f"{len(positives):,} positives has it."
            )
            picture = rates_chart("Rows with another value", 1, 0)
            yield own_leak(view, "gives the label away", proof, surprise, picture, 5.5)

    def _separation(
        self, view: FeatureView, values: list[Array], positives: Array, negatives: Array
    ) -> Iterator[Leak]:
        """A leak if the feature alone classifies nearly all rows, cross-validated over users."""
        edges = np.unique(positives)
        if 3 * len(edges) > len(positives):
            edges = np.unique([_quantiles(own, 20) for own in (positives, negatives)])
        shares = [np.diff(_bounds(own, edges)) / len(own) for own in (positives, negatives)]
        if np.maximum(*shares).sum() / 2 < SEPARATES:  # Even with hindsight it does not.
            return
        bins = [edges.searchsorted(own) + edges.searchsorted(own, "right") for own in values]
        right = [0, 0]
        for half in (True, False):
            of_positives, of_negatives = (
                np.bincount(own[side == half], minlength=2 * len(edges) + 1) / len(own)
                for own, side in zip(bins, self._halves, strict=True)
            )
            for n, means in enumerate((of_positives > of_negatives, of_positives <= of_negatives)):
                right[n] += int(means.take(bins[n][self._halves[n] != half]).sum())
        recall, specificity = right[0] / len(positives), right[1] / len(negatives)
        accuracy, cases = (recall + specificity) / 2, 2 * min(len(positives), len(negatives))
        surprise = surprise_of_many(int(accuracy * cases), cases, SOUND_ACCURACY)
        if accuracy >= SEPARATES and surprise > self._needed:
            proof = (
                f"It alone gets {percent(recall)} of the positives and {percent(specificity)} of "
                "the negatives right."
            )
            picture = rates_chart("Rows that it takes for positives", recall, 1 - specificity)
            yield own_leak(view, "nearly separates the labels", proof, surprise, picture, 3)

    def _only_positives(
        self, view: FeatureView, positives: Array, negatives: Array
    ) -> Iterator[Leak]:
        """Looks for a value, all but one value, or a range, that negatives do not have.

        A strong score has a tail of positives too, but that fades into the negatives around it.
        """
        starts = np.flatnonzero(changes(positives) & ~np.isnan(positives))
        if not len(starts):
            return
        distinct = positives.take(starts)
        counts = positives.searchsorted(distinct, "right") - starts
        below = negatives.searchsorted(distinct)
        shared = negatives.searchsorted(distinct, "right") - below

        def standing_out(hits: int, place: int) -> int:
            around = counts[np.abs(below - place) <= 10].sum() - hits if view.is_number else 0
            return int(hits if hits > 3 * around else 0)

        best = np.argmax(counts * (50 * shared <= counts))
        runs = np.bincount(below, counts * (shared == 0))
        usual = negatives[len(negatives) // 2]
        others = [int(np.count_nonzero(own != usual)) for own in (positives, negatives)]
        regions = [
            ("a value", standing_out(counts[best], below[best]), int(shared[best])),
            ("values", others[0], others[1]),
            ("a range of values", standing_out(runs.max(), int(runs.argmax())) * view.is_number, 0),
        ]
        for what, hits, misses in regions:
            surprise = surprise_of_many(
                hits, hits + misses, with_raised_odds(self._rate, _SOUND_ODDS)
            )
            purity = max(with_raised_odds(self._rate, 1000), 0.98)
            if surprise > self._needed and hits >= purity * (hits + misses):
                seems = "is missing or filled in" if view.of == "a presence" else ""
                seems = (
                    f"{seems} only for positives"
                    if seems
                    else f"has {what} that only positives have"
                )
                proof = (
                    f"Of {hits + misses:,} such rows, {hits:,} are positive, against "
                    f"{percent(self._rate)} of all."
                )
                picture = rates_chart("Such rows", hits / len(positives), misses / len(negatives))
                yield own_leak(view, seems, proof, surprise, picture, 5)
                return


def _are_mixed(group: Array, label: Mask) -> Mask:
    """Rows whose group has both labels, or is too small to tell."""
    rows, positives = np.bincount(group), np.bincount(group, label)
    return np.asarray(((rows < 5) | ((positives > 0) & (positives < 0.95 * rows))).take(group))


def _quantiles(ordered: Array, count: int) -> Array:
    return ordered.take(np.arange(count + 1) * (len(ordered) - 1) // count)


def _bounds(ordered: Array, edges: Array) -> Array:
    """The indices that cut sorted values into bins: below each edge, equal to it, and the rest."""
    ends = np.stack([ordered.searchsorted(edges), ordered.searchsorted(edges, "right")], axis=1)
    return np.concatenate([[0], ends.ravel(), [len(ordered)]])


def own_leak(
    view: FeatureView, seems: str, proof: str, surprise: float, picture: Evidence, rank: float
) -> Leak:
    """A leak of the row's own label, with the words and the fix that suit the view."""
    fix = _FIX_FILLED_IN_LATER
    if view.holds_item:
        seems, fix, rank = "holds the row's own item when the label is positive", _FIX_HISTORY, 0
    elif view.of == "a length":
        seems, rank = f"has a length that {seems}", rank + 1
    return Leak("own label", seems, proof, fix, surprise, picture, (rank, -surprise))
