"""Runs the variants and controls, and gathers what each did to the users' scores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from splitaudit.errors import ConfigError
from splitaudit.evaluation.impact import controls
from splitaudit.evaluation.impact.effects import Contrast
from splitaudit.evaluation.impact.results import Skipped
from splitaudit.evaluation.impact.trials import InapplicableError, Lab, Scores, Trial
from splitaudit.evaluation.impact.variants import Variant, Variants
from splitaudit.evaluation.options import Choice, ImpactOptions
from splitaudit.preprocessing.order import ShuffleTies
from splitaudit.preprocessing.step import Prepared, Step
from splitaudit.splitting.splitter import Splitter
from splitaudit.splitting.supplied import Supplied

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


@dataclass
class Experiments:
    """`before` has the scores under the config, whose log is `prepared` and split by `splitter`."""

    lab: Lab
    before: Scores
    prepared: Prepared
    splitter: Splitter
    prepare: Callable[[Sequence[Step]], Prepared]
    options: ImpactOptions
    skipped: list[Skipped] = field(default_factory=list)

    def contrasts(self) -> Iterator[Contrast]:
        for choice in dict.fromkeys(self.options.choices):
            try:
                yield from self._of(choice)
            except InapplicableError as reason:
                self._skip(choice, LABELS[choice], reason)

    def _of(self, choice: Choice) -> Iterator[Contrast]:
        lab, label = self.lab, LABELS[choice]
        if choice == "leakage":
            leaky, clean = controls.leakage(lab, self.options.periods)
            yield Contrast(choice, choice, label, "", leaky, [clean])
        elif choice == "order":
            if not any(entry.sequential for entry in lab.entries):
                raise InapplicableError("None of the models reads the order of events.")
            after = lab.run(controls.shuffled(lab.base, lab.seed), label)
            yield Contrast(choice, choice, label, "", self.before, [after])
        elif not isinstance(self.splitter, Supplied):
            yield from self._of_variants(choice)
        elif choice == "cold":
            after = self._run(lab.without_cold_targets(), label)
            yield Contrast(choice, choice, label, "", self.before, [after])
        else:
            raise InapplicableError("A supplied split cannot be made again in another way.")

    def _of_variants(self, choice: Choice) -> Iterator[Contrast]:
        times = self.lab.base.events.time
        middle = int(np.quantile(times, 0.5, method="lower")) if choice == "window" else 0
        steps, log = self.prepared.steps, self.prepared.log
        for variant in Variants(steps, self.splitter, log, (middle, int(times.max()))).of(choice):
            try:
                after = self._draws(variant)
            except (InapplicableError, ConfigError) as reason:
                self._skip(choice, variant.label, reason)
            else:
                yield Contrast(
                    variant.id, choice, variant.label, variant.setting, self.before, after
                )

    def _draws(self, variant: Variant) -> list[Scores]:
        if not variant.reshuffled:
            prepared = self.prepare(variant.steps)
            if variant.splitter == self.splitter and self._is_the_same(prepared, variant):
                raise InapplicableError("It changes no event of this log.")
            return [self._run(self._trial(prepared, variant), variant.label)]
        return [
            self.lab.run(
                self._trial(self._reshuffled(variant, n), variant), f"Ties, shuffle {n + 1}"
            )
            for n in range(self.options.tie_seeds)
        ]

    def _is_the_same(self, prepared: Prepared, variant: Variant) -> bool:
        return variant.id != "ties" and prepared.log.size == self.prepared.log.size

    def _reshuffled(self, variant: Variant, draw: int) -> Prepared:
        """Only the ties take another seed. Each shuffle is a copy of the log, so none is kept."""
        prepared = self.prepare(()).then(ShuffleTies(), self.lab.seed + draw)
        for step in variant.steps:
            prepared = prepared.then(step, self.lab.seed)
        return prepared

    def _trial(self, prepared: Prepared, variant: Variant) -> Trial:
        [split] = deque(variant.splitter.splits(prepared.log, self.lab.seed), maxlen=1)
        return Trial.of(split, self.options, self.lab.seed)

    def _run(self, trial: Trial, label: str) -> Scores:
        if trial.tests_like(self.lab.base) and trial.trains_like(self.lab.base, sequential=True):
            raise InapplicableError("It changes neither train nor test.")
        return self.lab.run(trial, label)

    def _skip(self, choice: Choice, label: str, reason: Exception) -> None:
        self.skipped.append(Skipped(choice=choice, label=label, reason=str(reason)))
