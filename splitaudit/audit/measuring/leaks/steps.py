"""Features that rise, or fall, from one row of a group to the next only when a label is positive.

A running aggregate does so if it counts its own row, and so does a leave-one-out encoding. A window
that reaches ahead moves some rows before the positive. A sound one moves a row after it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from splitaudit.audit.measuring.leaks.chance import (
    Kind,
    Leak,
    as_of_advice,
    rates_chart,
    surprise_of_many,
    with_raised_odds,
)
from splitaudit.audit.measuring.leaks.groups import DAY, SECONDS, Grouping
from splitaudit.audit.measuring.leaks.own_label import own_leak
from splitaudit.audit.measuring.leaks.samples import FeatureView
from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.phrases import counted
from splitaudit.structs import struct

_FEW = 500
_AHEAD = np.arange(1, 51)
_MONDAY = 4 * DAY  # The first after the epoch.


@struct
class Steps:
    """Pairs of successive rows of a group, `before` and `now`.

    Each is compared with the `label` of the `judged` row, which is `ahead` rows after `now`.
    `within` names the period that both rows share, if any, as in " of the same day".
    """

    before: Array
    now: Array
    judged: Array
    label: Mask
    within: str = ""
    ahead: int = 0

    @lazy
    def few(self) -> tuple[Array, Array]:
        """A sample of `before` and of `now`, with a row for negatives and one for positives."""
        sides = (np.flatnonzero(side) for side in (~self.label, self.label))
        few = np.array([at.take(np.arange(_FEW) * len(at) // _FEW) for at in sides])
        return self.before.take(few), self.now.take(few)


class StepTest:
    """Tests features by their steps within the groups."""

    def __init__(self, grouping: Grouping, needed: float, *, looks_ahead: bool) -> None:
        self._grouping, self._sample, self._needed = grouping, grouping.sample, needed
        self._looks_ahead = looks_ahead and self._sample.clock.ordered

    def leaks(self, view: FeatureView) -> Iterator[Leak]:
        if view.holds_item:
            return
        for steps in self._steps:
            before, now = (view.values.take(rows) for rows in steps.few)
            for rises, moves in ((True, now > before), (False, now < before)):
                if 8 * np.count_nonzero(moves[0]) < np.count_nonzero(moves[1]):  # Few features do.
                    yield from self._leak(view, steps, rises)
        if self._looks_ahead:
            yield from self._leaks_ahead(view)

    def _at(self, places: Array, within: str = "", ahead: int = 0) -> Steps:
        """The steps to these places in the order of the groups."""
        before, now, judged = (self._grouping.order.take(places + n) for n in (-1, 0, ahead))
        return Steps(before, now, judged, self._sample.label.take(judged), within, ahead)

    @lazy
    def _steps(self) -> list[Steps]:
        """All steps, then those within a week, a day and an hour, as an aggregate may reset."""
        places, clock = self._grouping.later, self._sample.clock
        every = [self._at(places)]
        times = [self._sample.time.take(rows) for rows in (every[0].before, every[0].now)]
        for unit in reversed(SECONDS) if clock.dated else ():
            before, now = ((t - clock.ticks(_MONDAY)) // clock.ticks(SECONDS[unit]) for t in times)
            if np.count_nonzero(within := before == now) < len(every[-1].now):
                every.append(self._at(places[within], f" of the same {unit}"))
        return [steps for steps in every if steps.label.any() and not steps.label.all()]

    @lazy
    def _few_ahead(self) -> tuple[Steps, Mask]:
        """Some steps, and for each whether the next rows of its group are negative."""
        grouping = self._grouping
        places = grouping.later[:: len(grouping.later) // (4 * _FEW) + 1]
        ahead = places[:, None] + _AHEAD
        label = self._sample.label.take(grouping.order.take(ahead, mode="clip"))
        return self._at(places), ~label & (ahead < grouping.ends(places)[:, None])

    def _leaks_ahead(self, view: FeatureView) -> Iterator[Leak]:
        """Tests the nearest distance after a move at which hardly any row is negative."""
        (few, negative), places = self._few_ahead, self._grouping.later
        before, now = view.values.take(few.before), view.values.take(few.now)
        for rises, moves in ((True, now > before), (False, now < before)):
            met = negative[np.flatnonzero(moves)[:100]].sum(axis=0)
            # The count falls with distance anyway, as groups end, so look for a sharp dip.
            for ahead in _AHEAD[:-1][10 * (met[:-1] + 1) < met[1:]][:1].tolist():
                inside = places[places + ahead < self._grouping.ends(places)]
                yield from self._leak(view, self._at(inside, ahead=ahead), rises)

    def _leak(self, view: FeatureView, steps: Steps, rises: bool) -> Iterator[Leak]:
        """A leak if nearly all steps at which the feature rises, or else falls, are positive."""
        sample, label = self._sample, steps.label
        before, now = view.values.take(steps.before), view.values.take(steps.now)
        moves, back = (now > before, now < before)[:: 1 if rises else -1]
        if (count := np.count_nonzero(moves)) < self._needed:
            return
        was_positive = sample.label.take(steps.before)
        astray = np.count_nonzero(
            (moves & (label == was_positive)) | (back & (label >= was_positive))
        )
        leaves_out = not steps.ahead and 20 * astray <= count <= 2 * np.count_nonzero(back)
        least = 0.0
        if not leaves_out:
            moves &= self._are_later(steps) if sample.clock.ordered else rises
            # Where each request's positive is listed first, any feature changes at positives.
            if (opens := self._into_new_request(steps)).any():
                least = float(label[opens].mean()) * np.count_nonzero(moves & opens)
        rows = steps.judged[moves]
        hits = int(np.count_nonzero(label & moves))
        usual = max(float(self._grouping.rates.take(rows).sum()), least)
        misses = len(rows) - hits
        surprise = surprise_of_many(hits, len(rows), with_raised_odds(usual / max(len(rows), 1), 5))
        if surprise <= self._needed or 20 * misses > len(rows) - usual:
            return

        name, verb = self._grouping.name, "rises" if rises else "falls"
        those = f"the rows {steps.ahead} further on" if steps.ahead else "those rows"
        proof = (
            f"From a row of the {name} to the next, it {verb} {len(rows):,} times, and {hits:,} of "
            f"{those} are positive, where about {usual:,.0f} would be."
        )
        total = np.bincount(label, minlength=2).clip(1)
        title = (
            f"Rows {'ahead of where' if steps.ahead else 'at which'} it {verb} within the {name}"
        )
        picture = rates_chart(title, hits / total[1], misses / total[0])
        seems, rank = f"is a running aggregate of the {name}'s labels that counts its own row", 2.0
        if steps.ahead:
            seems, rank = f"knows the {name}'s label {counted(steps.ahead, 'row')} ahead", 1.9
        elif leaves_out:
            seems = f"encodes the {name}'s labels{steps.within} with its own row left out"
            rank = 2.1 if rises else 0.5  # Only a negated encoding rises at positives.
        elif not rises:
            seems = f"falls at the {name}'s positives, as an aggregate of later rows does"
        kind = self._kind(steps, moves)
        ranks = rank + bool(view.of) / 4, -steps.ahead, round(misses / len(rows), 3), -hits
        leak = Leak(kind, seems, proof, as_of_advice(name), surprise, picture, ranks)
        # A value such as the dwell time moves with the label in any grouping, and is no aggregate:
        # it leaves the negatives' range, or springs back at the next negative.
        negatives = view.values[~sample.label & ~np.isnan(view.values)]
        beyond = now > negatives.max(initial=-np.inf), now < negatives.min(initial=np.inf)
        is_far = 2 * np.count_nonzero(beyond[not rises] & moves) > len(rows)
        springs_back = _share(back, was_positive & ~label) > 5 * _share(
            back, ~was_positive & ~label
        )
        if not steps.ahead and (is_far or (springs_back and not leaves_out)):
            own = own_leak(view, f"{verb} with its own row's label", proof, surprise, picture, 6)
            leak = own if kind == "later labels" else replace(leak, rank=(6,))
        yield leak

    def _are_later(self, steps: Steps) -> Mask:
        """The steps that span some time. Rows of one time may lie in any order, even backwards."""
        time, earlier = self._sample.time, steps.now if steps.ahead else steps.before
        return np.asarray(time.take(steps.judged) > time.take(earlier))

    def _into_new_request(self, steps: Steps) -> Mask:
        """Marks the steps into a new request, or if those are unknown, into a new run of rows.

        A run is one user's adjacent rows in the file.
        """
        sample = self._sample
        if sample.tells_requests:
            return np.asarray(sample.request.take(steps.now) != sample.request.take(steps.before))
        is_apart = sample.row.take(steps.now) > sample.row.take(steps.before) + 1
        return np.asarray(
            is_apart | (sample.user.take(steps.now) != sample.user.take(steps.before))
        )

    def _kind(self, steps: Steps, moves: Mask) -> Kind:
        """The labels that leak: only train's, if the feature moves there and hardly in the test."""
        if (tested := self._grouping.parts.tested) is None:
            return "later labels"
        expected = np.count_nonzero(moves) * _share(tested.take(steps.now), steps.label)
        # A user's first row of the test may differ from the last in train, whatever its label.
        found = np.count_nonzero(moves & tested.take(steps.now) & tested.take(steps.before))
        return "train labels" if expected >= 5 and 20 * found < expected else "later labels"


def _share(flags: Mask, among: Mask) -> float:
    return float(np.count_nonzero(flags & among) / max(int(np.count_nonzero(among)), 1))
