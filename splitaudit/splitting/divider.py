"""Divides a shard at a time cut: validation, targets, windows and the gap."""

from dataclasses import dataclass
from typing import Literal

from splitaudit.log.arrays import Array
from splitaudit.log.events import Events
from splitaudit.log.lottery import user_lots
from splitaudit.log.split import HoldoutName
from splitaudit.splitting.splitter import Division
from splitaudit.splitting.targets import Candidates, Chooser, Rule

Validation = Literal["by_time", "by_user", "last_train_item", "none"]


@dataclass(frozen=True)
class Cut:
    """The past ends with `last`. Only events after `start` and up to `end` take part.

    Validation repeats the cut at the same `quantile` of the past, or `period` before its end.
    """

    last: int
    start: int | None = None
    end: int | None = None
    quantile: float | None = None
    period: int | None = None
    share: float | None = None


@dataclass(frozen=True)
class Divider:
    """The gap comes out of train alone: a model that is served late still sees recent history."""

    validation: Validation
    target: Rule
    min_train_events: int
    disjoint_users: bool
    chooser: Chooser
    cut: Cut
    gap: int
    window: int | None
    validation_cut: int = 0
    validation_bar: int = -1

    @property
    def past_end(self) -> int:
        return self.cut.last - self.gap

    def past(self, events: Events) -> Events:
        return self._established(events.between(self.cut.start, self.past_end))

    def validation_lots(self, events: Events) -> Array:
        """The lots of the users who could be validated on."""
        past = self.past(events)
        users = self.chooser.choose(_last_of(past)).target.users
        return user_lots(events, self.chooser.seed, "validation_users").take(users)

    @property
    def train_end(self) -> int:
        return self.validation_cut - self.gap if self.validation == "by_time" else self.past_end

    def divide(self, events: Events) -> Division:
        taking_part, past = events.between(self.cut.start, self.cut.end), self.past(events)
        train, holdouts = self._validated(events, past)
        holdouts["test"] = self._candidates(taking_part, self.cut.last)

        # An unused event is put down to the first reason that covers it.
        excluded = {} if taking_part is events else {"outside the window": events - taking_part}
        if self.gap:
            excluded["in the gap before a cut"] = self._in_gaps(events)
        if self.window is not None:
            opening = self.train_end - self.window
            excluded["before the train window"] = events.between(None, opening)
            train = train.between(opening, None)
        if self.disjoint_users:
            excluded["past of a target user"] = train
            for candidates in holdouts.values():
                train = self._without_users_of(candidates, train)
        if self.min_train_events > 1:
            excluded["user with too few past events"] = self._too_short(events, past)
        return Division(train, holdouts, excluded)

    def _validated(
        self, events: Events, past: Events
    ) -> tuple[Events, dict[HoldoutName, Candidates]]:
        """The past, divided into train and the validation."""
        if self.validation == "by_time":
            train = self._established(past.between(None, self.train_end))
            return train, {"validation": self._candidates(past, self.validation_cut)}
        if self.validation == "by_user":
            drawn = user_lots(events, self.chooser.seed, "validation_users") <= self.validation_bar
            held = _last_of(past.of_users(drawn))
            return self._without_users_of(held, past), {"validation": held}
        if self.validation == "last_train_item":
            history, target = self.chooser.choose(_last_of(past))
            held = Candidates(history, target, needs_input=True)
            return history | past.of_users(~target.present), {"validation": held}
        return past, {}

    def _without_users_of(self, candidates: Candidates, events: Events) -> Events:
        return events.of_users(~self.chooser.choose(candidates).target.present)

    def _in_gaps(self, events: Events) -> Events:
        ends = self.train_end, self.past_end
        first, second = (events.between(end, end + self.gap) for end in ends)
        return first | second

    def _too_short(self, events: Events, past: Events) -> Events:
        short = events.between(None, self.past_end) - past
        if self.validation == "by_time":  # What is left of its train has no other reason.
            short |= past.between(None, self.train_end)
        return short

    def _candidates(self, events: Events, last: int) -> Candidates:
        future = events.between(last, None)
        history = events.of_users(future.present).between(None, last)
        return Candidates(history, future, self.target)

    def _established(self, past: Events) -> Events:
        least = self.min_train_events
        return past.of_users(past.lengths >= least) if least > 1 else past


def _last_of(past: Events) -> Candidates:
    return Candidates(past, past, "last")
