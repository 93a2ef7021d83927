"""Steps that remove repeated events."""

from typing import Literal

from splitaudit.log.arrays import seen_before
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.preprocessing.step import Outcome, Step


def collapse(events: Events) -> Events:
    """a a b a becomes a b a."""
    return events.where(~events.consecutive_repeats)


class DropDuplicates(Step):
    """Drop a row that repeats an earlier one's user, item, time, type, label and `order_by`."""

    step: Literal["drop_duplicates"] = "drop_duplicates"

    @property
    def description(self) -> str:
        return "dropped duplicate rows"

    @property
    def reason(self) -> str:
        return "duplicate"

    def apply(self, log: Log, seed: int) -> Outcome:
        # Without times, the position stands in for one, and would hide every duplicate.
        if log.clock.ordered:
            return Outcome(log.keep(lambda events: events.where(~events.duplicates)))
        return Outcome(log.keep(lambda events: events.where(~events.repeats_of_kind)))


class DropConsecutiveRepeats(Step):
    """Keep the first of a user's neighbouring events of one type and label on one item."""

    step: Literal["drop_consecutive_repeats"] = "drop_consecutive_repeats"

    @property
    def description(self) -> str:
        return "collapsed consecutive repeats"

    @property
    def reason(self) -> str:
        return "consecutive repeat"

    def apply(self, log: Log, seed: int) -> Outcome:
        return Outcome(log.keep(collapse))


class DropRepeats(Step):
    """Keep one event for each (user, item)."""

    step: Literal["drop_repeats"] = "drop_repeats"
    keep: Literal["first", "last"] = "first"

    @property
    def description(self) -> str:
        return f"kept each user's {self.keep} event on an item"

    @property
    def reason(self) -> str:
        return "repeat"

    def apply(self, log: Log, seed: int) -> Outcome:
        way = 1 if self.keep == "first" else -1
        return Outcome(log.keep(lambda e: e.where(~seen_before(e.pairs[::way])[::way])))
