"""The variants of a config, each of which changes one choice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from splitaudit.evaluation.impact.trials import InapplicableError
from splitaudit.evaluation.options import Choice
from splitaudit.log.log import Log
from splitaudit.options import UNITS, spell_duration
from splitaudit.phrases import duration
from splitaudit.preprocessing.core import Core
from splitaudit.preprocessing.order import ShuffleTies
from splitaudit.preprocessing.repeats import DropConsecutiveRepeats
from splitaudit.preprocessing.step import Step
from splitaudit.splitting.by_time import GlobalTime
from splitaudit.splitting.by_user import LeaveOneOut
from splitaudit.splitting.splitter import Splitter
from splitaudit.splitting.time_cut import TimeCut

USUAL_CORE = 5


class Variant(NamedTuple):
    """`setting` says how to get it in a config. With `reshuffled`, ties are shuffled first."""

    id: str
    label: str
    setting: str
    steps: tuple[Step, ...]
    splitter: Splitter
    reshuffled: bool = False


@dataclass(frozen=True)
class Variants:
    """`log` is what the config's `steps` leave, and `train_times` its train's median and last."""

    steps: tuple[Step, ...]
    splitter: Splitter
    log: Log
    train_times: tuple[int, int]

    def of(self, choice: Choice) -> list[Variant]:
        make: Callable[[], Iterator[Variant]] = getattr(self, f"_{choice}")
        return list(make())

    def _ties(self) -> Iterator[Variant]:
        if not self.log.clock.ordered:
            raise InapplicableError("The log has no times.")
        if not self.log.summarise(lambda events: int(events.tied.sum())):
            raise InapplicableError("No two events of a user share a time.")
        if (steps := self._without(ShuffleTies)) != self.steps:
            yield self._stepped("ties", "Leaving ties in file order", "no shuffle_ties step", steps)
        else:
            variant = self._stepped("ties", "Shuffling ties", "step: shuffle_ties", steps)
            yield variant._replace(reshuffled=True)

    def _repeats(self) -> Iterator[Variant]:
        steps = self._cores(self._without(DropConsecutiveRepeats), drop_consecutive_repeats=False)
        if steps != self.steps:
            setting = "no drop_consecutive_repeats"
            yield self._stepped("repeats", "Keeping consecutive repeats", setting, steps)
            return
        collapsing = self._cores(steps, drop_consecutive_repeats=True)
        if collapsing == steps:
            collapsing = (*steps, DropConsecutiveRepeats())
        setting = "drop_consecutive_repeats"
        yield self._stepped("repeats", "Dropping consecutive repeats", setting, collapsing)

    def _cold(self) -> Iterator[Variant]:
        if self.splitter.cold_items == "keep":
            yield self._split_with("cold", "Dropping cold items", cold_items="drop")
        else:
            yield self._split_with("cold", "Keeping cold items", cold_items="keep")

    def _core(self) -> Iterator[Variant]:
        cores = [step for step in self.steps if isinstance(step, Core)]
        level = max((max(core.users, core.items) for core in cores), default=1)
        for other in [1, 2 * level] if level > 1 else [USUAL_CORE, 2 * USUAL_CORE]:
            steps = self._cores(self.steps, users=other, items=other)
            steps = steps if cores else (*steps, Core(users=other, items=other))
            label = f"A {other}-core filter" if other > 1 else "No core filter"
            setting = f"step: core, users: {other}, items: {other}"
            yield self._stepped(f"core-{other}", label, setting, steps)

    def _target(self) -> Iterator[Variant]:
        if not isinstance(self.splitter, TimeCut):
            raise InapplicableError("Only a time cut has a rule for targets.")
        events = {"last": "last event", "first": "first event", "all": "events, all at once"}
        for rule, which in events.items():
            if rule != self.splitter.target:
                yield self._split_with(
                    f"target-{rule}", f"Targeting each user's {which}", target=rule
                )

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
            yield self._split_with("window", "Training on all of the past", train_window=None)
            return
        middle, last = self.train_times
        seconds = max((last - middle) // self.log.clock.per_second, 1)
        seconds -= seconds % next(unit for unit in list(UNITS.values())[1:] if unit <= seconds)
        length = duration(seconds) if self.log.clock.dated else f"{seconds:,} steps"
        variant = self._split_with("window", f"Training on the last {length}", train_window=seconds)
        yield variant._replace(setting=f"split.train_window: {spell_duration(seconds)}")

    def _without(self, kind: type[Step]) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if not isinstance(step, kind))

    @staticmethod
    def _cores(steps: tuple[Step, ...], **changes: Any) -> tuple[Step, ...]:
        return tuple(s.model_copy(update=changes) if isinstance(s, Core) else s for s in steps)

    def _stepped(self, id: str, label: str, setting: str, steps: tuple[Step, ...]) -> Variant:
        return Variant(id, label, setting, steps, self.splitter)

    def _split_with(self, id: str, label: str, **change: Any) -> Variant:
        [(key, value)] = change.items()
        setting = f"split.{key}: {'null' if value is None else value}"
        return Variant(id, label, setting, self.steps, self.splitter.model_copy(update=change))
