"""The base of all preprocessing steps, and the running of a list of them with a ledger."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from splitaudit.data.arrays import lazy
from splitaudit.data.log import Log
from splitaudit.errors import ConfigError
from splitaudit.options import Options
from splitaudit.phrases import counted
from splitaudit.progress import announce
from splitaudit.results import NEGATIVE, LedgerEntry, Size
from splitaudit.structs import struct

POSITIVES = "positives"
"""What the ledger calls the dropping of negatives, which comes before any step."""
_ONLY_POSITIVES = (
    " Those are only the rows with a positive label. To score every row, use --config ctr; to take "
    "each for an event, --label none."
)


class StepOutcome(NamedTuple):
    """The log that a step leaves, and why it `lost` events: one reason, or a count for each.

    A `description` replaces the step's own, which may tell of a part that had nothing to do.
    """

    log: Log
    lost: str | dict[str, int] = ""
    description: str = ""


class Step(Options):
    """One entry under `preprocess` in a config. Its fields are the entry's keys."""

    step: str

    goes_by: ClassVar[tuple[str, ...]] = ()
    """Those of `user` and `item` that a table must have for it."""

    @property
    def needed_ids(self) -> tuple[str, ...]:
        """`goes_by`, unless the step's options need less."""
        return self.goes_by

    @property
    def columns(self) -> list[str]:
        """The columns that the step needs read, beside user, item and time."""
        return []

    @abstractmethod
    def describe(self, log: Log) -> str:
        """What it does to this log, worded to follow "We" or "would have" in a paper."""

    @abstractmethod
    def apply(self, log: Log, seed: int) -> StepOutcome:
        """Runs the step on a log, with a seed for any random choice."""


@struct
class Prepared:
    """A log after some steps, with the log that it came from."""

    raw: Log
    log: Log
    steps: tuple[Step, ...]
    ledger: tuple[LedgerEntry, ...]

    @staticmethod
    def of(raw: Log) -> "Prepared":
        """The log before any step, with the ledger's entry for reading it."""
        lost = {f"no {what}": count for what, count in raw.dataset.unusable.items()}
        size = raw.size
        before = Size(events=size.events + sum(lost.values()), users=size.users, items=size.items)
        description = "read the rows that have a user, an item and a time"
        entry = LedgerEntry(
            step="read", description=description, before=before, after=size, lost=lost
        )
        return Prepared(raw, raw, (), (entry,))

    def without_negatives(self) -> "Prepared":
        """The log without its rows of label 0, with an entry in the ledger if it had any."""
        if not self.log.has_negatives:
            return self
        if not self.log.positives:
            raise ConfigError(
                "No row has a positive label, so there is no next item to predict. "
                "Name the right column with data.label, or set it to none."
            )
        before, log = self.log.size, self.log.without_negatives()
        entry = LedgerEntry(
            step=POSITIVES,
            description="kept only the rows with a positive label",
            before=before,
            after=log.size,
            lost={NEGATIVE: before.events - log.size.events},
        )
        return Prepared(self.raw, log, self.steps, (*self.ledger, entry))

    def then(self, step: Step, seed: int) -> "Prepared":
        """The log after one more step, which must leave some events."""
        announce(f"Preprocessing: {step.step}")
        before = self.log.size
        log, lost, description = step.apply(self.log, seed)
        description = description or step.describe(self.log)
        if not log.size.events:
            raise ConfigError(
                f"Step {len(self.steps) + 1} of preprocess ({step.step}: {description}) "
                f"leaves nothing of {counted(before.events, 'event')} "
                f"by {counted(before.users, 'user')} on {counted(before.items, 'item')}. "
                "Loosen the step or remove it."
                + _ONLY_POSITIVES
                * any(entry.step == POSITIVES for entry in self.ledger)
            )
        if isinstance(lost, str):
            lost = {lost or description: before.events - log.size.events}
        entry = LedgerEntry(
            step=step.step,
            description=description,
            before=before,
            after=log.size,
            lost={reason: count for reason, count in lost.items() if count},
        )
        return Prepared(self.raw, log, (*self.steps, step), (*self.ledger, entry))


class Preparer:
    """Prepares one log in several ways, running the steps that they start with only once."""

    def __init__(self, raw: Log) -> None:
        self._start = Prepared.of(raw)
        self._done: dict[tuple[Log, int, tuple[str, ...]], Prepared] = {}

    @lazy
    def _positives(self) -> Prepared:
        return self._start.without_negatives()

    def prepare(self, steps: Sequence[Step], seed: int, next_item: bool = False) -> Prepared:
        """The log after the steps. For a `next_item` task they begin from its positives."""
        prepared = self._positives if next_item else self._start
        start, configs = prepared.log, tuple(step.model_dump_json() for step in steps)
        for count, step in enumerate(steps, 1):
            if (key := (start, seed, configs[:count])) not in self._done:
                self._done[key] = prepared.then(step, seed)
            prepared = self._done[key]
        return prepared
