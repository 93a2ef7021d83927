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

    def divide(self, events: Events) -> Division:
        cut = self.cut
        taking_part = events.between(cut.start, cut.end)
        past, train_end = self.past(events), self.past_end
        train, holdouts = past, dict[HoldoutName, Candidates]()
        if self.validation == "by_time":
            train_end = self.validation_cut - self.gap
            train = self._established(past.between(None, train_end))
            holdouts["validation"] = self._candidates(past, self.validation_cut)
        elif self.validation == "by_user":
            drawn = user_lots(events, self.chooser.seed, "validation_users") <= self.validation_bar
            holdouts["validation"] = _last_of(past.of_users(drawn))
            train = past.of_users(~self.chooser.choose(holdouts["validation"]).target.present)
        elif self.validation == "last_train_item":
            history, target = self.chooser.choose(_last_of(past))
            holdouts["validation"] = Candidates(history, target, needs_input=True)
            train = history | past.of_users(~target.present)
        holdouts["test"] = self._candidates(taking_part, cut.last)

        excluded = {}
        if taking_part is not events:
            excluded["outside the window"] = events - taking_part
        if self.gap:
            gaps = [events.between(end, end + self.gap) for end in (train_end, self.past_end)]
            excluded["in the gap before a cut"] = gaps[0] | gaps[1]
        if self.window is not None:
            excluded["before the train window"] = events.between(None, train_end - self.window)
            train = train.between(train_end - self.window, None)
        if self.disjoint_users:
            excluded["past of a target user"] = train
            for candidates in holdouts.values():
                train = train.of_users(~self.chooser.choose(candidates).target.present)
        if self.min_train_events > 1:
            short = events.between(None, self.past_end) - past
            if self.validation == "by_time":
                short |= past.between(None, train_end)  # What is left of it has no other reason.
            excluded["user with too few past events"] = short
        return Division(train, holdouts, excluded)

    def _candidates(self, events: Events, last: int) -> Candidates:
        future = events.between(last, None)
        history = events.of_users(future.present).between(None, last)
        return Candidates(history, future, self.target)

    def _established(self, past: Events) -> Events:
        least = self.min_train_events
        return past.of_users(past.lengths >= least) if least > 1 else past


def _last_of(past: Events) -> Candidates:
    return Candidates(past, past, "last")
