"""The variants of a config, each of which changes one choice, and the running of them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from splitaudit.data.arrays import Array
from splitaudit.data.log import Log
from splitaudit.data.target_rules import RULES
from splitaudit.errors import ConfigError
from splitaudit.options import UNITS, format_duration
from splitaudit.phrases import duration
from splitaudit.pipeline.prepare import Loaded, Pipeline
from splitaudit.preprocessing.core import Core
from splitaudit.preprocessing.step import Prepared, Step
from splitaudit.preprocessing.steps import DropConsecutiveRepeats, ShuffleTies
from splitaudit.results import Skipped
from splitaudit.splitting.by_time import GlobalTime, TimeCut
from splitaudit.splitting.by_user import LeaveOneOut
from splitaudit.splitting.splitter import Splitter
from splitaudit.splitting.supplied import Supplied
from splitaudit.structs import struct
from splitaudit.studies.impact.effects import Contrast
from splitaudit.studies.impact.options import Choice, ImpactOptions
from splitaudit.studies.impact.trials import (
    Evaluator,
    InapplicableError,
    Scores,
    Trial,
    period_trials,
    shuffled,
)

USUAL_CORE = 5
LABELS: dict[Choice, str] = {
    "ties": "The order of ties",
    "repeats": "Consecutive repeats",
    "cold": "Dropping cold items",
    "core": "The core level",
    "target": "The target rule",
    "split": "The strategy",
    "window": "The train window",
    "leakage": "Training without the targets' future",
    "order": "Shuffling every history",
}


class Variant(NamedTuple):
    """The steps and the splitter of a config with one choice changed.

    `setting` says how to get it in a config. With `reshuffled`, ties are shuffled first.
    """

    id: str
    label: str
    setting: str
    steps: tuple[Step, ...]
    splitter: Splitter
    reshuffled: bool = False


@struct
class Variants:
    """Makes the variants of a config, with a method named for each choice.

    `log` is what the config's `steps` leave, and `train_times` has the times in its train.
    """

    steps: tuple[Step, ...]
    splitter: Splitter
    log: Log
    train_times: Array

    def of(self, choice: Choice) -> list[Variant]:
        """The variants of one choice. Raises `InapplicableError` if the log allows none."""
        make: Callable[[], Iterator[Variant]] = getattr(self, f"_{choice}")
        return list(make())

    def _ties(self) -> Iterator[Variant]:
        if not self.log.clock.ordered:
            raise InapplicableError("The log has no times.")
        if not self.log.summarise(lambda events: int(events.baskets.tied.sum())):
            raise InapplicableError("No two events of a user share a time.")
        if (steps := self._without(ShuffleTies)) != self.steps:
            label = "Leaving ties in file order"
            yield self._with_steps("ties", label, "no shuffle_ties step", steps)
        else:
            variant = self._with_steps("ties", "Shuffling ties", "step: shuffle_ties", steps)
            yield variant._replace(reshuffled=True)

    def _repeats(self) -> Iterator[Variant]:
        steps = self._cores(self._without(DropConsecutiveRepeats), drop_consecutive_repeats=False)
        if steps != self.steps:
            setting = "no drop_consecutive_repeats"
            yield self._with_steps("repeats", "Keeping consecutive repeats", setting, steps)
            return
        collapsing = self._cores(steps, drop_consecutive_repeats=True)
        if collapsing == steps:
            collapsing = (*steps, DropConsecutiveRepeats())
        setting = "drop_consecutive_repeats"
        yield self._with_steps("repeats", "Dropping consecutive repeats", setting, collapsing)

    def _cold(self) -> Iterator[Variant]:
        if self.splitter.cold_items == "keep":
            yield self._with_split("cold", "Dropping cold items", cold_items="drop")
        else:
            yield self._with_split("cold", "Keeping cold items", cold_items="keep")

    def _core(self) -> Iterator[Variant]:
        cores = [step for step in self.steps if isinstance(step, Core)]
        level = max((max(core.users, core.items) for core in cores), default=1)
        for other in [1, 2 * level] if level > 1 else [USUAL_CORE, 2 * USUAL_CORE]:
            steps = self._cores(self.steps, users=other, items=other)
            steps = steps if cores else (*steps, Core(users=other, items=other))
            label = f"A {other}-core filter" if other > 1 else "No core filter"
            setting = f"step: core, users: {other}, items: {other}"
            yield self._with_steps(f"core-{other}", label, setting, steps)

    def _target(self) -> Iterator[Variant]:
        if not isinstance(self.splitter, TimeCut):
            raise InapplicableError("Only a time cut has a rule for targets.")
        for name, rule in RULES.items():
            if rule.label and name != self.splitter.target:
                yield self._with_split(f"target-{name}", f"Targeting {rule.label}", target=name)

    def _split(self) -> Iterator[Variant]:
        filters = {key: getattr(self.splitter, key) for key in Splitter.model_fields}
        del filters["strategy"]
        if not isinstance(self.splitter, LeaveOneOut):
            setting, splitter = "split.strategy: leave_one_out", LeaveOneOut(**filters)
            yield Variant("leave-one-out", "Leave-one-out", setting, self.steps, splitter)
        if not isinstance(self.splitter, TimeCut):
            setting = "split.strategy: global_time"
            yield Variant("time-cut", "A time cut", setting, self.steps, GlobalTime(**filters))

    def _window(self) -> Iterator[Variant]:
        if not isinstance(self.splitter, TimeCut):
            raise InapplicableError("Only a time cut has a train window.")
        if self.splitter.train_window:
            yield self._with_split("window", "Training on all of the past", train_window=None)
            return
        middle = int(np.quantile(self.train_times, 0.5, method="lower"))
        last = int(self.train_times.max())
        seconds = max((last - middle) // self.log.clock.per_second, 1)
        seconds -= seconds % next(unit for unit in list(UNITS.values())[1:] if unit <= seconds)
        length = duration(seconds) if self.log.clock.dated else f"{seconds:,} steps"
        variant = self._with_split("window", f"Training on the last {length}", train_window=seconds)
        yield variant._replace(setting=f"split.train_window: {format_duration(seconds)}")

    def _without(self, kind: type[Step]) -> tuple[Step, ...]:
        """The config's steps but those of this kind."""
        return tuple(step for step in self.steps if not isinstance(step, kind))

    @staticmethod
    def _cores(steps: tuple[Step, ...], **changes: Any) -> tuple[Step, ...]:
        """The steps, with these options changed in every core filter."""
        return tuple(s.model_copy(update=changes) if isinstance(s, Core) else s for s in steps)

    def _with_steps(self, id: str, label: str, setting: str, steps: tuple[Step, ...]) -> Variant:
        return Variant(id, label, setting, steps, self.splitter)

    def _with_split(self, id: str, label: str, **change: Any) -> Variant:
        [(key, value)] = change.items()
        setting = f"split.{key}: {'null' if value is None else value}"
        return Variant(id, label, setting, self.steps, self.splitter.model_copy(update=change))


class _ContrastName(NamedTuple):
    """What a `Contrast` is called."""

    id: str
    choice: Choice
    label: str
    setting: str = ""


class VariantRunner:
    """Evaluates the variants and controls that the config asks for, and lists those `skipped`.

    `before` has the scores under the config itself.
    """

    def __init__(
        self, evaluator: Evaluator, before: Scores, loaded: Loaded, pipeline: Pipeline
    ) -> None:
        assert pipeline.config.split
        self.evaluator, self.before, self.loaded = evaluator, before, loaded
        self.config, self.prepared = pipeline.config, pipeline.prepared
        self.splitter, self.options = pipeline.config.split, self.config.section(ImpactOptions)
        self.skipped: list[Skipped] = []

    def contrasts(self) -> Iterator[Contrast]:
        """The scores before and after each change that can be made."""
        found = defaultdict[_ContrastName, list[Scores]](list)
        for change, scores in self.evaluator.run_each(self._trials()):
            found[change].append(scores)
        for change, after in found.items():
            if change.choice == "leakage":
                yield Contrast(*change, Scores.joined(after[::2]), [Scores.joined(after[1::2])])
            elif all(change.label != skipped.label for skipped in self.skipped):
                yield Contrast(*change, self.before, after)

    def _trials(self) -> Iterator[tuple[_ContrastName, str, Trial]]:
        """The trials of each change that can be made, with their names in the progress."""
        for choice in dict.fromkeys(self.options.choices):
            try:
                yield from self._of(choice)
            except InapplicableError as reason:
                self._skip(choice, LABELS[choice], reason)

    def _of(self, choice: Choice) -> Iterator[tuple[_ContrastName, str, Trial]]:
        base, seed = self.evaluator.base, self.evaluator.seed
        change, number = _ContrastName(choice, choice, LABELS[choice]), 0
        if choice == "leakage":
            for number, pair in enumerate(period_trials(base, self.options.periods, seed), 1):
                yield from ((change, f"Leakage, period {number}", trial) for trial in pair)
            if not number:
                raise InapplicableError(
                    "No period of targets has both a past and a future in train."
                )
        elif choice == "order":
            if not any(entry.sequential for entry in self.evaluator.entries):
                raise InapplicableError("None of the models reads the order of events.")
            yield change, change.label, shuffled(base, seed)
        elif not isinstance(self.splitter, Supplied):
            yield from self._of_variants(choice)
        elif choice == "cold":
            yield change, change.label, self._unlike_base(self.evaluator.without_cold_targets())
        else:
            raise InapplicableError("A supplied split cannot be made again in another way.")

    def _of_variants(self, choice: Choice) -> Iterator[tuple[_ContrastName, str, Trial]]:
        steps, log, times = self.prepared.steps, self.prepared.log, self.evaluator.base.events.time
        for variant in Variants(steps, self.splitter, log, times).of(choice):
            change = _ContrastName(variant.id, choice, variant.label, variant.setting)
            try:
                yield from ((change, *named) for named in self._of_variant(variant))
            except (InapplicableError, ConfigError) as reason:
                self._skip(choice, variant.label, reason)

    def _of_variant(self, variant: Variant) -> Iterator[tuple[str, Trial]]:
        """The variant's trial, or one for each shuffle of the ties."""
        if variant.reshuffled:
            for n in range(self.options.tie_seeds):
                yield f"Ties, shuffle {n + 1}", self._trial(self._reshuffled(variant, n), variant)
            return
        prepared = self._prepare(variant.steps)
        same_log = variant.id != "ties" and prepared.log.size == self.prepared.log.size
        if same_log and variant.splitter == self.splitter:
            raise InapplicableError("It changes no event of this log.")
        yield variant.label, self._unlike_base(self._trial(prepared, variant))

    def _prepare(self, steps: tuple[Step, ...]) -> Prepared:
        """The log after these steps instead of the config's."""
        return self.loaded.pipeline(self.config.model_copy(update={"preprocess": steps})).prepared

    def _reshuffled(self, variant: Variant, draw: int) -> Prepared:
        """The log, prepared after its ties were shuffled with another seed.

        Each shuffle is a copy of the log, so none is kept.
        """
        prepared = self._prepare(()).then(ShuffleTies(), self.evaluator.seed + draw)
        for step in variant.steps:
            prepared = prepared.then(step, self.evaluator.seed)
        return prepared

    def _trial(self, prepared: Prepared, variant: Variant) -> Trial:
        """The last fold of the variant's split."""
        [split] = deque(variant.splitter.splits(prepared.log, self.evaluator.seed), maxlen=1)
        return Trial.of(split, self.options, self.evaluator.seed, self.evaluator.entries)

    def _unlike_base(self, trial: Trial) -> Trial:
        """The trial, unless it equals the config's own."""
        base = self.evaluator.base
        if trial.tests_like(base) and trial.trains_like(base, sequential=True):
            raise InapplicableError("It changes neither train nor test.")
        return trial

    def _skip(self, choice: Choice, label: str, reason: Exception) -> None:
        self.skipped.append(Skipped(choice=choice, label=label, reason=str(reason)))
