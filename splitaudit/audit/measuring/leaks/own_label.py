"""Features that follow their own row's label: by their value, or by their step within a group."""

from collections.abc import Iterator

import numpy as np

from splitaudit.audit.measuring.leaks.chance import Kind, Leak, raised, surprise_of_many
from splitaudit.audit.measuring.leaks.groups import Grouping, Steps
from splitaudit.audit.measuring.leaks.samples import FeatureView, Sample
from splitaudit.data.arrays import Array, Mask, changes
from splitaudit.phrases import percent
from splitaudit.results import Evidence

SEPARATES, SOUND_ACCURACY = 0.92, 0.88
"""The balanced accuracy that is a leak, and the highest that a sound feature is granted."""

_AFTER = (
    "It was probably filled in after the label was known. Remove it, or join the value that was "
    "logged when the row was shown."
)
_HISTORY = "Build the history only from events before the row's own time, without the row itself."


class OwnLabel:
    """Tests features against the labels of a sample.

    It leaves out users and items that never click, or nearly always do: their past tells that.
    """

    def __init__(self, sample: Sample, needed: float) -> None:
        kept = _are_mixed(sample.user, sample.label) & _are_mixed(sample.item, sample.label)
        if 2 * np.count_nonzero(sample.label[kept]) < np.count_nonzero(sample.label):
            kept[:] = True
        self._rows = [np.flatnonzero(kept & label) for label in (sample.label, ~sample.label)]
        self._halves = [sample.user.take(rows) % 2 == 0 for rows in self._rows]
        self._needed, self._rate = needed, len(self._rows[0]) / max(int(kept.sum()), 1)

    def leaks(self, view: FeatureView) -> Iterator[Leak]:
        if not 0 < self._rate < 1:
            return
        values = [view.values.take(rows) for rows in self._rows]
        positives, negatives = (np.sort(own) for own in values)
        yield from self._separation(view, values, positives, negatives)
        yield from self._only_positives(view, positives, negatives)

    def _separation(
        self, view: FeatureView, values: list[Array], positives: Array, negatives: Array
    ) -> Iterator[Leak]:
        """Learns from half of the users which values mean a positive, and tries the others."""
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
            picture = _two_rates("Rows that it takes for positives", recall, 1 - specificity)
            yield _own_leak(view, "nearly separates the labels", proof, surprise, picture, 3)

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
            surprise = surprise_of_many(hits, hits + misses, raised(self._rate, 30))
            purity = max(raised(self._rate, 1000), 0.98)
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
                picture = _two_rates("Such rows", hits / len(positives), misses / len(negatives))
                yield _own_leak(view, seems, proof, surprise, picture, 5)
                return


def _are_mixed(group: Array, label: Mask) -> Mask:
    """Rows whose group has both labels, or is too small to tell."""
    rows, positives = np.bincount(group), np.bincount(group, label)
    return np.asarray(((rows < 5) | ((positives > 0) & (positives < 0.95 * rows))).take(group))


def _quantiles(ordered: Array, count: int) -> Array:
    return ordered.take(np.arange(count + 1) * (len(ordered) - 1) // count)


def _bounds(ordered: Array, edges: Array) -> Array:
    """Where the values below each edge end, and those equal to it."""
    ends = np.stack([ordered.searchsorted(edges), ordered.searchsorted(edges, "right")], axis=1)
    return np.concatenate([[0], ends.ravel(), [len(ordered)]])


def _own_leak(
    view: FeatureView, seems: str, proof: str, surprise: float, picture: Evidence, rank: int
) -> Leak:
    fix = _AFTER
    if view.holds_item:
        seems, fix, rank = "holds the row's own item when the label is positive", _HISTORY, 0
    elif view.of == "a length":
        seems, rank = f"has a length that {seems}", rank + 1
    return Leak("own label", seems, proof, fix, surprise, picture, (rank, -surprise))


def _two_rates(title: str, of_positives: float, of_negatives: float) -> Evidence:
    return Evidence(
        title=title,
        x_title="Label",
        y_title="Share of the rows",
        x=[0, 1],
        y=[of_negatives, of_positives],
        labels=["Negative", "Positive"],
    )


def stepping_leaks(view: FeatureView, grouping: Grouping, needed: float) -> Iterator[Leak]:
    """Looks for a feature that moves one way, from a group's row to its next, only at positives.

    A running aggregate does if it counts its own row, and so does an encoding that leaves it out.
    A sound one moves a row later.
    """
    if view.is_ordered and not view.holds_item:
        for steps in grouping.steps:
            before, now = (view.values.take(rows) for rows in steps.few)
            for rises, moves in ((True, now > before), (False, now < before)):
                at_negatives, at_positives = moves.sum(axis=1)
                if 8 * at_negatives < at_positives:  # That rules out most features.
                    yield from _stepping_leak(view, grouping, steps, rises, needed)


def _stepping_leak(
    view: FeatureView, grouping: Grouping, steps: Steps, rises: bool, needed: float
) -> Iterator[Leak]:
    sample, label = grouping.sample, grouping.sample.label
    now, before = view.values.take(steps.now), view.values.take(steps.before)
    moves = now > before if rises else now < before
    if np.count_nonzero(moves) < needed:
        return
    differs = (now > before) | (now < before)
    alike = label.take(steps.now) == label.take(steps.before)
    back, astray = np.count_nonzero(differs & ~moves), np.count_nonzero(differs & alike)
    leaves_out = 20 * astray <= np.count_nonzero(moves) <= 2 * back
    if not leaves_out:  # Rows of one time may lie in any order, and a log may run backwards.
        moves &= steps.are_later if sample.clock.ordered else rises
    rows = steps.now[moves]
    hits, usual = int(label.take(rows).sum()), float(grouping.rates.take(rows).sum())
    misses = len(rows) - hits
    surprise = surprise_of_many(hits, len(rows), raised(usual / max(len(rows), 1), 5))
    if surprise <= needed or 20 * misses > len(rows) - usual:
        return
    # A value such as the dwell time moves with the label in any grouping, and is no aggregate.
    usual_values = view.values[~label & ~np.isnan(view.values)]
    is_far = (
        now[moves] > usual_values.max(initial=-np.inf)
        if rises
        else now[moves] < usual_values.min(initial=np.inf)
    )
    is_own = 2 * np.count_nonzero(is_far) > len(rows)
    name, kind = grouping.name, _kind_of_steps(grouping, steps, rows)
    seems = f"is a running aggregate of the {name}'s labels that counts its own row"
    if leaves_out:
        seems = f"encodes the {name}'s labels{steps.within} with its own row left out"
    elif not rises:
        seems = f"falls at the {name}'s positives, as an aggregate of later rows does"
    fix = f"Compute it as of the row: count only the {name}'s rows before this one."
    proof = (
        f"From a row of the {name} to the next, it {'rises' if rises else 'falls'} {len(rows):,} "
        f"times, and {hits:,} of those rows are positive, where about {usual:,.0f} would be."
    )
    total = np.bincount(label.take(steps.now), minlength=2).clip(1)
    title = f"Rows at which it {'rises' if rises else 'falls'} within the {name}"
    picture = _two_rates(title, hits / total[1], misses / total[0])
    rank = (
        6 if is_own else 2 - 1.5 * leaves_out + bool(view.of) / 4,
        round(misses / len(rows), 2),
        -hits,
    )
    yield Leak(kind, seems, proof, fix, surprise, picture, rank)


def _kind_of_steps(grouping: Grouping, steps: Steps, moving: Array) -> Kind:
    """Whether the feature moves in train alone, although it would often do so in the test."""
    if (tested := grouping.parts.tested) is None:
        return "later labels"
    positive = steps.now[grouping.sample.label.take(steps.now)]
    expected = len(moving) * tested.take(positive).mean()
    # A user's first row of the test may differ from the last in train, whatever its label.
    inside = tested.take(steps.now) & tested.take(steps.before)
    found = np.count_nonzero(np.isin(steps.now[inside], moving))
    return "train labels" if expected >= 5 and 20 * found < expected else "later labels"
