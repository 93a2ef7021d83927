"""What the strategies with a time cut share: their options, and how a cut divides a shard."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import model_validator

from splitaudit.data.arrays import Array
from splitaudit.data.draws import Sampler, portion, quantile_rank, random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.split import HoldoutName
from splitaudit.data.target_rules import RULES, RuleName, TargetRule
from splitaudit.options import Count, Duration, Fraction, spell_duration
from splitaudit.splitting.splitter import (
    Candidates,
    Division,
    Plan,
    Splitter,
    TargetChooser,
    holdouts_under,
)

Validation = Literal["by_time", "by_user", "last_train_item", "none"]


@dataclass(frozen=True)
class Cut:
    """Where one fold is cut, in ticks: the past ends with `last`.

    Only events after `start` and up to `end` take part. Validation repeats the cut at the same
    `quantile` of the past, or `period` before its end. `share` is what the test was asked to get.
    """

    last: int
    start: int | None = None
    end: int | None = None
    quantile: float | None = None
    period: int | None = None
    share: float | None = None


class TimeCut(Splitter):
    """The base of the strategies that divide past from future for all users at once.

    Args:
        validation: `by_time` cuts the past again, `by_user` takes some users out of train,
            `last_train_item` takes each user's last past event, and `none` has no validation.
        validation_quantile: Where `by_time` cuts the past's times; by default as the test's cut.
        validation_users: The count or share of users that `by_user` takes; by default 0.1.
        target: Which future events of a user are targets: the `last`, the `first`, a `random`
            one, `all` at once, or each in turn (`successive`).
        gap: How long before a cut training ends. Inputs still reach up to the cut.
        train_window: Train keeps only the last so long before its end.
        disjoint_users: Whether users with a target leave train.
        min_train_events: The least events that a user needs before a cut to stay in train.
    """

    validation: Validation = "by_time"
    validation_quantile: Fraction | None = None
    validation_users: Count | Fraction | None = None
    target: RuleName = "last"
    gap: Duration | None = None
    train_window: Duration | None = None
    disjoint_users: bool = False
    min_train_events: Count = 1

    @model_validator(mode="after")
    def _options_fit_the_validation(self) -> Self:
        for key, kind in {"validation_quantile": "by_time", "validation_users": "by_user"}.items():
            if getattr(self, key) is not None and self.validation != kind:
                raise ValueError(f"{key} needs validation: {kind}")
        return self

    def plan(self, log: Log, seed: int, cut: Cut) -> Plan:
        """The plan of the fold with this cut, its validation included."""
        divider = self._divider(log, seed, cut)
        cuts: dict[HoldoutName, int] = {"test": cut.last}
        shares: dict[HoldoutName, float] = {"test": cut.share} if cut.share else {}
        if self.validation == "by_time":
            cuts["validation"], share = self._validation_cut(log, divider)
            divider = replace(divider, validation_cut=cuts["validation"])
            if share and cut.share:
                shares["validation"] = share
        elif self.validation == "by_user":
            divider = replace(
                divider, validation_threshold=self._validation_threshold(log, divider)
            )

        holdouts = holdouts_under(self.validation)
        disjoint = holdouts if self.disjoint_users else holdouts[: self.validation == "by_user"]
        intent = self.intent(
            self._describe(log, cuts),
            holdouts,
            cuts=cuts,
            shares=shares,
            disjoint=tuple(disjoint),
            rule=divider.rule,
        )
        return Plan(divider.divide, intent)

    def _divider(self, log: Log, seed: int, cut: Cut) -> _Divider:
        ticks = log.clock.ticks
        window = None if self.train_window is None else ticks(self.train_window)
        return _Divider(
            self.validation,
            RULES[self.target],
            self.min_train_events,
            self.disjoint_users,
            self.chooser(seed),
            cut,
            ticks(self.gap or 0),
            window,
        )

    def _validation_threshold(self, log: Log, divider: _Divider) -> int:
        """The highest random key of a user whom `by_user` validates on."""
        sampler, wanted = Sampler(log, divider.validation_keys), self.validation_users or 0.1
        count = wanted if isinstance(wanted, int) else portion(wanted, sampler.count)
        return sampler.thresholds([count])[0]

    def _validation_cut(self, log: Log, divider: _Divider) -> tuple[int, float | None]:
        """The cut inside the past, and the share of the log that it was asked to hold out."""
        cut = divider.cut
        quantile = self.validation_quantile or cut.quantile
        if quantile is None:
            return divider.past_end - (cut.period or 0), None
        if self.min_train_events == 1 and cut.start is None:  # The past is the start of the log.
            past, events = log, log.events_until(divider.past_end)
        else:
            past = log.keep(divider.past)
            events = past.time_counts.grains.total
        if not events:
            return divider.past_end, None
        [last] = past.times_at([quantile_rank(quantile, events)])
        return last, (1 - quantile) * events / log.size.events

    def _describe(self, log: Log, cuts: dict[HoldoutName, int]) -> str:
        """The cuts and options in words, as they would stand in a paper."""

        # A cut just before midnight is better known by the day that it opens.
        def after(last: int) -> str:
            opening, closing = log.clock.format(last + 1), log.clock.format(last)
            return f"from {opening}" if len(opening) < len(closing) else f"after {closing}"

        validation = {
            "by_time": f"on those {after(cuts.get('validation', cuts['test']))}",
            "by_user": "on the last past event of users taken out of train",
            "last_train_item": "on each user's last past event",
        }.get(self.validation)
        clauses = [
            f"tested on events {after(cuts['test'])}"
            + (f" and validated {validation}" if validation else "")
            + f", with {RULES[self.target].description}",
            self.gap and f"ended training {spell_duration(self.gap)} before the cut",
            self.train_window and f"trained on the last {spell_duration(self.train_window)}",
            self.min_train_events > 1
            and f"trained on users with at least {self.min_train_events} past events",
            self.disjoint_users and "took the target users out of train",
        ]
        return "; ".join(clause for clause in clauses if isinstance(clause, str))


@dataclass(frozen=True)
class _Divider:
    """Divides a shard at a cut, by the options of a `TimeCut` with durations in ticks.

    The gap comes out of train alone: a model that is served late still sees recent history.
    """

    validation: Validation
    rule: TargetRule
    min_train_events: int
    disjoint_users: bool
    chooser: TargetChooser
    cut: Cut
    gap: int
    window: int | None
    validation_cut: int = 0
    validation_threshold: int = -1

    @property
    def past_end(self) -> int:
        return self.cut.last - self.gap

    def past(self, events: Events) -> Events:
        """The events from which train and the validation are made."""
        return self._with_enough_events(events.between(self.cut.start, self.past_end))

    def validation_keys(self, events: Events) -> Array:
        """The random keys of the users whom `by_user` could validate on."""
        past = self.past(events)
        users = self.chooser.choose(_last_past_events(past)).target.users
        return random_user_keys(events, self.chooser.seed, "validation_users").take(users)

    @property
    def train_end(self) -> int:
        return self.validation_cut - self.gap if self.validation == "by_time" else self.past_end

    def divide(self, events: Events) -> Division:
        taking_part, past = events.between(self.cut.start, self.cut.end), self.past(events)
        train, holdouts = self._train_and_validation(events, past)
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

    def _train_and_validation(
        self, events: Events, past: Events
    ) -> tuple[Events, dict[HoldoutName, Candidates]]:
        """The past, divided into train and the validation."""
        if self.validation == "by_time":
            train = self._with_enough_events(past.between(None, self.train_end))
            return train, {"validation": self._candidates(past, self.validation_cut)}
        if self.validation == "by_user":
            drawn = (
                random_user_keys(events, self.chooser.seed, "validation_users")
                <= self.validation_threshold
            )
            held = _last_past_events(past.of_users(drawn))
            return self._without_users_of(held, past), {"validation": held}
        if self.validation == "last_train_item":
            last = self.chooser.choose(_last_past_events(past))
            held = Candidates(last.input, last.target, needs_input=True)
            return last.input | past.of_users(~last.target.present), {"validation": held}
        return past, {}

    def _without_users_of(self, candidates: Candidates, events: Events) -> Events:
        """The events of the users who get no target among the candidates."""
        return events.of_users(~self.chooser.choose(candidates).target.present)

    def _in_gaps(self, events: Events) -> Events:
        """The events in the gap before the validation's cut or the test's."""
        ends = self.train_end, self.past_end
        first, second = (events.between(end, end + self.gap) for end in ends)
        return first | second

    def _too_short(self, events: Events, past: Events) -> Events:
        """The events that `min_train_events` may have kept out of train."""
        short = events.between(None, self.past_end) - past
        if self.validation == "by_time":  # What is left of its train has no other reason.
            short |= past.between(None, self.train_end)
        return short

    def _candidates(self, events: Events, last: int) -> Candidates:
        """The events after the tick `last`, with their users' events up to it as history."""
        future = events.between(last, None)
        history = events.of_users(future.present).between(None, last)
        return Candidates(history, future, self.rule)

    def _with_enough_events(self, past: Events) -> Events:
        """The past of the users who have at least `min_train_events` in it."""
        least = self.min_train_events
        return past.of_users(past.lengths >= least) if least > 1 else past


def _last_past_events(past: Events) -> Candidates:
    """Candidates whose target is each user's last past event."""
    return Candidates(past, past, RULES["last"])
