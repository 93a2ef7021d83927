"""What is known of a holdout: its targets, and the train, input and log around them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.audit.measuring.targets import Tabulator, Targets, targets_alone
from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.shards import Shards
from splitaudit.data.split import INPUT, TARGET, HoldoutName, Split
from splitaudit.data.summaries import Scatter, ValueCounts
from splitaudit.results import Subset

S = TypeVar("S")
Flag = Callable[[Targets], Mask]

_MOST_STRETCHES = 60
_STRETCHES = [60, 600, 3600, 6 * 3600, *(days * 86_400 for days in (1, 7, 28, 91, 364))]


class Holdout:
    """The validation or the test part of a split.

    `core` has the limits of the `core` steps, for users and for items. `validation` is the
    validation holdout, seen from the test. `divided` counts the events that the split was made of.
    """

    def __init__(
        self,
        name: HoldoutName,
        split: Split,
        profiles: Mapping[Subset, Profile],
        core: tuple[int, int] | None = None,
        validation: "Holdout | None" = None,
    ) -> None:
        self.name, self.core, self.validation = name, core, validation
        self.intent, self.selection = split.intent, split.selections[name]
        self.divided, self.fold = split.ledger.before.events, split.fold
        self.prepared, self.train = profiles["prepared"], profiles["train"]
        self.input, self.target = profiles[INPUT[name]], profiles[TARGET[name]]
        self.dataset, self.clock = self.prepared.dataset, self.prepared.clock

    def summarise(self, function: Callable[[Targets], S]) -> S:
        """Runs a function on each shard's targets, and adds up the results."""
        return self._table.summarise(lambda shard: function(Targets(shard)))

    def each(self, function: Callable[[Targets], S]) -> Iterator[S]:
        """The function's result on each shard's targets in turn."""
        return self._table.each(lambda shard: function(Targets(shard)))

    def share_of_targets(self, flag: Flag, among: Flag | None = None) -> Share:
        """The targets that are flagged, of all or of those among which to count."""

        def both(targets: Targets) -> Mask:
            return flag(targets) & among(targets) if among else flag(targets)

        def flagged(targets: Targets) -> Flagged:
            total = int(np.count_nonzero(among(targets))) if among else len(targets)
            return Flagged.of(targets.events(both(targets)), total)

        return self.summarise(flagged).share(self.dataset, both)

    def share_of_users(self, flag: Flag) -> Share:
        """The target users whose first target is flagged, of all target users."""
        return self.share_of_targets(flag, lambda targets: targets.first)

    def share_of_handovers(self, flag: Flag) -> Share:
        """The flagged handovers, of all: the targets that directly follow their input."""
        return self.share_of_targets(flag, lambda targets: targets.handover)

    def count(self, flag: Flag) -> int:
        """How many targets are flagged."""
        return self.summarise(lambda targets: int(np.count_nonzero(flag(targets))))

    def value_counts(self, values: Callable[[Targets], Array]) -> ValueCounts:
        """How often each value occurs, of those that the function gives for the targets."""
        return self.summarise(lambda targets: ValueCounts.of(values(targets)))

    @lazy
    def handover_gaps(self) -> ValueCounts:
        """The time from the last input event to the target, for each handover."""
        return self.value_counts(
            lambda targets: (targets.time - targets.last_time)[targets.handover]
        )

    @lazy
    def middle_times(self) -> list[int]:
        """The two times whose mean is the targets' median, and which may be the same."""
        targets = self.target.events
        return self.target.log.times_at([(targets - 1) // 2, targets // 2])

    def over_time(self, share: Share, among: Flag | None = None) -> dict[str, Any]:
        """The flagged and all counted targets, in stretches of time that have any."""
        clock, span, flag = self.clock, self.target.log.span, share.flag
        if not clock.ordered or span is None or flag is None:
            return {}
        widths = [clock.ticks(seconds) for seconds in _STRETCHES] if clock.dated else []
        fitting = (width for width in widths if span.length < _MOST_STRETCHES * width)
        width = next(fitting, span.length // _MOST_STRETCHES + 1)
        grain = min(width, clock.ticks(86_400)) if clock.dated else 1
        start = span.first // grain * grain
        size = (span.last - start) // width + 1

        def counts(targets: Targets) -> Scatter:
            slots = (targets.time - start) // width * 2 + flag(targets)
            return Scatter(np.add, 2 * size, slots[among(targets)] if among else slots)

        others, flagged = self.summarise(counts).dense.reshape(-1, 2).T
        used = np.flatnonzero(others + flagged)
        series = {
            "width": clock.instant(width),
            "starts": [clock.instant(start + int(stretch) * width) for stretch in used],
            "counts": flagged[used].tolist(),
            "totals": (others + flagged)[used].tolist(),
        }
        return {"over_time": series}

    @lazy
    def _table(self) -> Shards:
        """The shards with the columns that `Targets` reads."""
        tabulate = Tabulator(
            self.name, self.intent, self.prepared.log.name, self.dataset.full_log_rows
        )
        return self.target.log.shards.derive(tabulate)[0].narrowed(targets_alone)


def holdouts(
    split: Split, profiles: Mapping[Subset, Profile], core: tuple[int, int] | None = None
) -> dict[HoldoutName, Holdout]:
    """The split's validation, if it has one, and its test."""
    found: dict[HoldoutName, Holdout] = {}
    for name in split.intent.holdouts:
        found[name] = Holdout(name, split, profiles, core, found.get("validation"))
    return found
