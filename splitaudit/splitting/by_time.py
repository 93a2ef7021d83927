"""Strategies that cut every user at the same moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from splitaudit.data.arrays import Array
from splitaudit.data.draws import Sampler, portion, quantile_rank, random_user_keys
from splitaudit.data.events import Events, request_tails
from splitaudit.data.log import Log
from splitaudit.data.split import HoldoutName
from splitaudit.data.summaries import Span
from splitaudit.data.target_rules import RULES, RuleName
from splitaudit.errors import ConfigError
from splitaudit.options import (
    MOST_FOLDS,
    Count,
    Duration,
    Fraction,
    Moment,
    exactly_one,
    format_duration,
)
from splitaudit.phrases import counted
from splitaudit.splitting.splitter import (
    Candidates,
    Division,
    Plan,
    Splitter,
    TargetChooser,
    held_out_unit,
    holdout_names,
)
from splitaudit.structs import struct


class Cut(NamedTuple):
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

    A request that is under way at a cut stays whole, on the side where it began.

    Args:
        validation: `by_time` cuts the past again, `by_user` takes some users out of train,
            `last_train_item` takes each user's last past event, and `none` has no validation.
        validation_quantile: Where `by_time` cuts the past's times; by default as the test's cut.
        validation_users: The count or share of users that `by_user` takes; by default 0.1.
        refit: Whether train reaches through the validation, up to the test's cut. The validation
            then has a train of its own, `validation_train`.
        target: Which future events of a user are targets: the `last`, the `first`, a `random`
            one, `all` at once, or each in turn (`successive`).
        gap: How long before a cut training ends. Inputs still reach up to the cut.
        train_window: Train keeps only the last so long before its end.
        disjoint_users: Whether users with a target leave train.
        min_train_events: The least events that a user needs before a cut to stay in train.
    """

    validation: Literal["by_time", "by_user", "last_train_item", "none"] = "by_time"
    validation_quantile: Fraction | None = None
    validation_users: Count | Fraction | None = None
    refit: bool = False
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
        if self.refit and self.validation == "none":
            raise ValueError("refit needs a validation; without one, train has all of the past")
        return self

    @property
    def predicts_next_item(self) -> bool:
        return RULES[self.target].needs_input

    def plan(self, log: Log, seed: int, cut: Cut, opening: str) -> Plan:
        """The plan of the fold with this cut, its validation included.

        `opening` says how the cuts were chosen, and leads up to "tested on".
        """
        gap = log.clock.ticks(self.gap or 0)
        window = None if self.train_window is None else log.clock.ticks(self.train_window)
        chooser = TargetChooser(self, seed)
        divider = _Divider(self, chooser, cut, gap, window, log.dataset.longest_request)
        cuts: dict[HoldoutName, int] = {"test": cut.last}
        shares: dict[HoldoutName, float] = {"test": cut.share} if cut.share else {}
        if self.validation == "by_time":
            cuts["validation"], share = self._validation_cut(log, divider)
            divider = replace(divider, validation_cut=cuts["validation"])
            if share and cut.share:
                shares["validation"] = share
        elif self.validation == "by_user":
            threshold = self._validation_threshold(log, divider)
            divider = replace(divider, validation_threshold=threshold)

        holdouts = holdout_names(self.validation)
        disjoint = holdouts if self.disjoint_users else holdouts[: self.validation == "by_user"]
        intent = self.intent(
            log,
            f"{opening} {self._describe(log, cuts, cut.end)}",
            holdouts,
            self._options_in_words(log),
            cuts=cuts,
            shares=shares,
            disjoint=tuple(disjoint),
            rule=RULES[self.target],
            refit=self.refit,
        )
        return Plan(divider.divide, intent)

    def fold_plans(self, log: Log, seed: int, cuts: list[Cut], how: str) -> list[Plan]:
        """The plan of each cut. `how` says how they were chosen, if there are several."""
        one = "cut the whole log at one point in time, and"
        if (start := cuts[0].start) is not None:
            one = f"cut the part of the log from {log.clock.format(start + 1)} at one point, and"
        return [
            self.plan(log, seed, cut, f"{how}. In fold {fold} we" if cuts[1:] else one)
            for fold, cut in enumerate(cuts, 1)
        ]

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

    def _describe(self, log: Log, cuts: dict[HoldoutName, int], end: int | None) -> str:
        """The cuts and the target rule in words, as they would stand in a paper."""

        # A cut just before midnight is better known by the day that it opens.
        def at(last: int, before_day: str, before_time: str) -> str:
            opening, closing = log.clock.format(last + 1), log.clock.format(last)
            return (
                f"{before_day} {opening}"
                if len(opening) < len(closing)
                else f"{before_time} {closing}"
            )

        def period(after: int, until: int | None) -> str:
            if not log.clock.ordered:
                return "after the cut"
            start = at(after, "on or after", "after")
            return start if until is None else f"{start} and {at(until, 'before', 'up to')}"

        unit, users = held_out_unit(log), self.validation_users or 0.1
        some = (
            counted(users, "random user")
            if isinstance(users, int)
            else f"a random {users * 100:g}% of the users"
        )
        earlier = period(cuts.get("validation", 0), cuts["test"] - log.clock.ticks(self.gap or 0))
        validation = {
            "by_time": f"the {unit}s {earlier if log.clock.ordered else 'just before the cut'}",
            "by_user": f"the last earlier {unit} of {some}, who were left out of train",
            "last_train_item": f"each user's last {unit} before that",
        }.get(self.validation)
        return (
            f"tested on the {unit}s {period(cuts['test'], end)}, "
            f"with {RULES[self.target].description.replace('event', unit)}"
            + (f". We validated on {validation}" if validation else "")
        )

    def _options_in_words(self, log: Log) -> list[str]:
        """A clause for each further option that is in force."""
        length, least = log.clock.format_length, self.min_train_events
        clauses = [
            log.dataset.longest_request > 0 and "kept each request whole",
            self.refit and "retrained for the test with the validation's events included",
            self.gap and f"ended training {length(self.gap)} before each cut",
            self.train_window and f"limited training to its last {length(self.train_window)}",
            least > 1 and f"trained only on users with at least {least:,} earlier events",
            self.disjoint_users and "left the users with a target out of train",
        ]
        return [clause for clause in clauses if isinstance(clause, str)]


@struct
class _Divider:
    """Divides a shard at a cut. `gap` and `window` are the options' durations in ticks.

    The gap comes out of train alone: a model that is served late still sees recent history.
    """

    options: TimeCut
    chooser: TargetChooser
    cut: Cut
    gap: int
    window: int | None
    longest_request: int
    validation_cut: int = 0
    validation_threshold: int = -1

    @property
    def past_end(self) -> int:
        return self.cut.last - self.gap

    def between(self, events: Events, after: int | None, until: int | None) -> Events:
        """As `Events.between`, but a request goes by the time at which it began."""
        inside = events.between(after, until)
        if self.longest_request and until is not None:
            inside |= request_tails(events, until, self.longest_request)
        if self.longest_request and after is not None:
            inside -= request_tails(events, after, self.longest_request)
        return inside

    def past(self, events: Events) -> Events:
        """The events from which train and the validation are made."""
        return self._with_enough_events(self.between(events, self.cut.start, self.past_end))

    def validation_keys(self, events: Events) -> Array:
        """The random keys of the users whom `by_user` could validate on."""
        past = self.past(events)
        users = self.chooser.choose(_last_past_events(past)).target.users
        return random_user_keys(events, self.chooser.seed, "validation_users").take(users)

    @property
    def train_end(self) -> int:
        return (
            self.validation_cut - self.gap
            if self.options.validation == "by_time"
            else self.past_end
        )

    def divide(self, events: Events) -> Division:
        division = self._divide_once(events)
        if not self.options.refit:
            return division
        # The test gets the train that it would have without a validation.
        options = self.options.model_copy(update={"validation": "none"})
        whole = replace(self, options=options)._divide_once(events)
        return replace(whole, holdouts=division.holdouts, validation_train=division.train)

    def _divide_once(self, events: Events) -> Division:
        """The division in which one train serves all holdouts."""
        taking_part, past = self.between(events, self.cut.start, self.cut.end), self.past(events)
        train, holdouts = self._train_and_validation(events, past)
        holdouts["test"] = self._candidates(taking_part, self.cut.last)

        # An unused event is put down to the first reason that covers it.
        excluded = {} if taking_part is events else {"outside the window": events - taking_part}
        if self.gap:
            excluded["in the gap before a cut"] = self._in_gaps(events)
        if self.window is not None:
            opening = self.train_end - self.window
            excluded["before the train window"] = self.between(events, None, opening)
            train = self.between(train, opening, None)
        if self.options.disjoint_users:
            excluded["past of a target user"] = train
            for candidates in holdouts.values():
                train = self._without_users_of(candidates, train)
        if self.options.min_train_events > 1:
            excluded["user with too few past events"] = self._too_short(events, past)
        return Division(train, holdouts, excluded)

    def _train_and_validation(
        self, events: Events, past: Events
    ) -> tuple[Events, dict[HoldoutName, Candidates]]:
        """The past, divided into train and the validation."""
        if self.options.validation == "by_time":
            train = self._with_enough_events(self.between(past, None, self.train_end))
            return train, {"validation": self._candidates(past, self.validation_cut)}
        if self.options.validation == "by_user":
            keys = random_user_keys(events, self.chooser.seed, "validation_users")
            held = _last_past_events(past.of_users(keys <= self.validation_threshold))
            return self._without_users_of(held, past), {"validation": held}
        if self.options.validation == "last_train_item":
            last = self.chooser.choose(_last_past_events(past))
            held = Candidates(last.input, last.target, needs_input=True)
            train = past.before(last.target) | past.of_users(~last.target.present)
            return train, {"validation": held}
        return past, {}

    def _without_users_of(self, candidates: Candidates, events: Events) -> Events:
        """The events of the users who get no target among the candidates."""
        return events.of_users(~self.chooser.choose(candidates).target.present)

    def _in_gaps(self, events: Events) -> Events:
        """The events in the gap before the validation's cut or the test's."""
        ends = self.train_end, self.past_end
        first, second = (self.between(events, end, end + self.gap) for end in ends)
        return first | second

    def _too_short(self, events: Events, past: Events) -> Events:
        """The events that `min_train_events` may have kept out of train."""
        short = self.between(events, None, self.past_end) - past
        if self.options.validation == "by_time":  # What is left of its train has no other reason.
            short |= self.between(past, None, self.train_end)
        return short

    def _candidates(self, events: Events, last: int) -> Candidates:
        """The events after the tick `last`, with their users' events up to it as history."""
        future = self.between(events, last, None)
        history = events.of_users(future.present) - future
        return Candidates(history, future, RULES[self.options.target])

    def _with_enough_events(self, past: Events) -> Events:
        """The past of the users who have at least `min_train_events` in it."""
        least = self.options.min_train_events
        return past.of_users(past.lengths >= least) if least > 1 else past


def _last_past_events(past: Events) -> Candidates:
    """Candidates whose target is each user's last past event."""
    return Candidates(past, past, RULES["last"])


class GlobalTime(TimeCut):
    """Cuts all users at one moment, trains on the past and tests on the future.

    Give one of the first three keys. It takes those of `TimeCut` too.

    Args:
        quantile: The past ends at this quantile of the events' times; 0.9 if no cut is given.
        test_from: The future begins at this date.
        test_period: The future is the last so long of the log.
        test_window: Only the first so long of the future is used.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2] * 4, "item": [*"aAbBcCdD"], "time": range(8)})
        >>> split = {"strategy": "global_time", "quantile": 0.5, "validation": "none"}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_input", "test_target")]
        ['abAB', 'abcABC', 'dD']
    """

    strategy: Literal["global_time"] = "global_time"
    quantile: Fraction | None = None
    test_from: Moment | None = None
    test_period: Duration | None = None
    test_window: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_cut(cls, given: Any) -> Any:
        keys = ("quantile", "test_from", "test_period")
        if isinstance(given, dict) and all(given.get(key) is None for key in keys):
            return {**given, "quantile": 0.9}
        return given

    @model_validator(mode="after")
    def _has_one_cut(self) -> Self:
        return exactly_one(self, "quantile", "test_from", "test_period")

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        clock, events = log.clock, log.size.events
        # Without users, as in Criteo's clicks, a row's position orders it among all the others.
        if log.dataset.schema.has_users or not self.quantile:
            clock.require_order("The global_time strategy")
        quantile, period, share = self.quantile, None, None
        if self.quantile:
            [last] = log.times_at([quantile_rank(self.quantile, events)])
            share = 1 - self.quantile
        elif self.test_from is not None:
            last = clock.tick_at(self.test_from) - 1
            quantile = log.events_until(last) / events or None
        else:
            period = clock.ticks(self.test_period or 0)
            last = _span(log).last - period
        end = None
        if self.test_window:
            end, share = last + clock.ticks(self.test_window), None
        cut = Cut(last, None, end, quantile, period, share)
        return [self.plan(log, seed, cut, f"{self._describe_cut(log)}, and")]

    def _describe_cut(self, log: Log) -> str:
        if not log.clock.ordered:
            return f"cut the file after {(self.quantile or 0) * 100:g}% of its rows"
        how = "cut the whole log at one point in time"
        if self.test_period:
            return f"{how}, {log.clock.format_length(self.test_period)} before its end"
        return f"{how}, the {self.quantile} quantile of its timestamps" if self.quantile else how


class TimeSlices(TimeCut):
    """Makes a fold of each whole window from the log's first day, and tests on its end.

    A fold sees nothing outside its window. It takes the keys of `TimeCut` too.

    Args:
        window: The length of each window.
        test_period: How much of a window's end is its future.

    Example, whose tables are those of the last fold:
        >>> days = [f"2024-03-0{day}" for day in range(1, 9)]
        >>> log = pl.DataFrame({"user": 1, "item": [*"abcdefgh"], "time": days})
        >>> split = {"strategy": "time_slices", "window": "4d", "test_period": "1d"}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "validation_target", "test_target")]
        ['ef', 'g', 'h']
    """

    strategy: Literal["time_slices"] = "time_slices"
    window: Duration
    test_period: Duration

    has_folds = True

    @model_validator(mode="after")
    def _leaves_time_to_train(self) -> Self:
        if self.test_period >= self.window:
            raise ValueError("test_period must be shorter than window")
        return self

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        first, end = _days(log, self.strategy)
        window, period = timedelta(seconds=self.window), timedelta(seconds=self.test_period)
        folds = (end - first) // window
        if not 1 <= folds <= MOST_FOLDS:
            raise ConfigError(
                f"From {first:%Y-%m-%d} to {end:%Y-%m-%d} the log has {folds:,} whole windows of "
                f"{format_duration(self.window)}, and time_slices needs 1 to {MOST_FOLDS}. "
                "Change split.window, or choose the period with a time_range step."
            )
        starts = [first + fold * window for fold in range(folds)]
        cuts = [_cut(log, start + window - period, period, start) for start in starts]
        length = log.clock.format_length
        how = (
            f"divided the log into {counted(folds, 'window')} of {length(self.window)}, and made "
            f"a fold of each, which tests on its last {length(self.test_period).removeprefix('1 ')}"
        )
        return self.fold_plans(log, seed, cuts, how)


class Replay(TimeCut):
    """Makes a fold at each cut-off, which trains on all before it and tests on the period after.

    Give `folds` or `dates`. It takes the keys of `TimeCut` too.

    Args:
        test_period: How long each test lasts.
        folds: The number of cut-offs. The last test ends with the log's last day.
        every: The time between those cut-offs; by default `test_period`.
        dates: The cut-offs themselves.

    Example, whose tables are those of the last fold:
        >>> days = [f"2024-03-0{day}" for day in range(1, 9)]
        >>> log = pl.DataFrame({"user": 1, "item": [*"abcdefgh"], "time": days})
        >>> split = {"strategy": "replay", "folds": 2, "test_period": "1d"}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "validation_target", "test_target")]
        ['abcdef', 'g', 'h']
    """

    strategy: Literal["replay"] = "replay"
    test_period: Duration
    folds: Annotated[Count, Field(le=MOST_FOLDS)] | None = None
    every: Duration | None = None
    dates: Annotated[list[Moment], Field(min_length=1, max_length=MOST_FOLDS)] | None = None

    has_folds = True

    @model_validator(mode="after")
    def _has_cut_offs(self) -> Self:
        if self.dates and self.every:
            raise ValueError("every goes with folds, not with dates")
        return exactly_one(self, "folds", "dates")

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        first, end = _days(log, self.strategy)
        period = timedelta(seconds=self.test_period)
        if self.dates:
            cut_offs = sorted(
                day if isinstance(day, datetime) and not day.tzinfo else _local(log, day)
                for day in self.dates
            )
        else:
            every, folds = self.every or self.test_period, self.folds or 1
            if self.test_period + (folds - 1) * every >= (end - first).total_seconds():
                raise ConfigError(
                    f"The log runs from {first:%Y-%m-%d} to {end:%Y-%m-%d}, so the first of "
                    f"{folds} cut-offs would have nothing before it. "
                    "Lower split.folds or split.every."
                )
            cut_offs = [end - period - timedelta(seconds=n * every) for n in reversed(range(folds))]
        length = log.clock.format_length
        apart = "" if self.dates else f", {length(self.every or self.test_period)} apart"
        tested = length(self.test_period).removeprefix("1 ")
        how = (
            f"cut the whole log at {len(cut_offs)} points in time{apart}. Each cut makes a fold, "
            f"which trains on the past and tests on the next {tested}"
        )
        return self.fold_plans(log, seed, [_cut(log, day, period) for day in cut_offs], how)


def _span(log: Log) -> Span:
    assert log.span, "a step that leaves nothing has already been refused"
    return log.span


def _local(log: Log, moment: datetime | int) -> datetime:
    """A moment on the wall clock of the log's zone."""
    return log.clock.local(log.clock.tick_at(moment)).replace(tzinfo=None)


def _days(log: Log, strategy: str) -> tuple[datetime, datetime]:
    """The midnights around the log, on the wall clock, so that a day is a day in any season."""
    log.clock.require_dates(f"The {strategy} strategy")
    first, last = (log.clock.local(time).date() for time in (_span(log).first, _span(log).last))
    midnight = datetime.min.time()
    after = min(last, date.max - timedelta(1)) + timedelta(1)
    return datetime.combine(first, midnight), datetime.combine(after, midnight)


def _cut(log: Log, cut_off: datetime, period: timedelta, start: datetime | None = None) -> Cut:
    """The cut for a test of one period from a wall-clock time, using no event before `start`."""

    def before(moment: datetime) -> int:
        return log.clock.tick_at(moment) - 1

    last = before(cut_off)
    return Cut(
        last,
        start=None if start is None else before(start),
        end=before(cut_off + period),
        period=last - before(cut_off - period),
    )
