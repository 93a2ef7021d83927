"""The steps that filter rows, drop repeats or users, and reorder events."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from splitaudit.data.arrays import Array, Mask, seen_before, stable_order
from splitaudit.data.draws import (
    Sampler,
    portion,
    quantile_rank,
    random_event_keys,
    random_user_keys,
)
from splitaudit.data.events import Events
from splitaudit.data.hashing import splitmix64
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, as_numbers, is_among
from splitaudit.data.shards import Shard
from splitaudit.errors import ConfigError
from splitaudit.options import (
    Count,
    Duration,
    Fraction,
    Moment,
    Values,
    exactly_one,
    format_moment,
)
from splitaudit.phrases import any_of, counted
from splitaudit.preprocessing.step import Step, StepOutcome

COLLAPSED = "collapsed consecutive repeats of an item"


class Filter(Step):
    """Keeps the rows whose cell in a column meets every condition given.

    Args:
        column: The column's name, or its number from 1.
        in: The values to keep. Text matches in any letter case.
        not_in: The values to drop. It is the only condition that an empty cell passes.
        min: The least number to keep.
        max: The greatest number to keep.
        above: Keeps only the numbers greater than this.

    Example:
        >>> log = pl.DataFrame({"user": 1, "item": [*"abc"], "time": [1, 2, 3], "stars": [5, 2, 4]})
        >>> step = {"step": "filter", "column": "stars", "min": 4}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['a', 'c']
    """

    step: Literal["filter"] = "filter"
    column: str | int
    among: Values | None = Field(None, alias="in")
    not_in: Values | None = None
    min: float | None = None
    max: float | None = None
    above: float | None = None

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self._conditions(any_of):
            raise ValueError("give one of in, not_in, min, max or above")
        return self

    def _conditions(self, listed: Callable[[Sequence[object]], str]) -> list[str]:
        """Each condition in words, such as "at least 4"."""
        lists = {"": self.among, "not ": self.not_in}
        limits = {"at least": self.min, "above": self.above, "at most": self.max}
        return [
            *(w + listed(v) for w, v in lists.items() if v is not None),
            *(f"{w} {v:.15g}" for w, v in limits.items() if v is not None),
        ]

    @property
    def columns(self) -> list[str]:
        return [str(self.column)]

    def describe(self, log: Log) -> str:
        return self.describe_with(any_of)

    def describe_with(self, listed: Callable[[Sequence[object]], str]) -> str:
        """The description, with each list of values put into words by `listed`."""
        return f"kept only the rows whose {self._name} is {' and '.join(self._conditions(listed))}"

    @property
    def _name(self) -> str:
        return f"column {self.column}" if isinstance(self.column, int) else self.column

    @property
    def reason(self) -> str:
        """What the ledger calls the rows that it drops."""
        return f"{self._name} filtered out"

    def apply(self, log: Log, seed: int) -> StepOutcome:
        return StepOutcome(log.keep(self._passing), self.reason)

    def _passing(self, events: Events) -> Events:
        cells = events.verbatim(str(self.column))
        passes = pl.repeat(True, len(cells), eager=True)
        if self.among is not None:
            passes &= is_among(cells, self.among)
        if self.not_in is not None:
            passes &= ~is_among(cells, self.not_in)
        limits = [(pl.Series.ge, self.min), (pl.Series.le, self.max), (pl.Series.gt, self.above)]
        for compare, limit in limits:
            if limit is not None:
                passes &= compare(self._numbers(cells), limit).fill_null(False)
        return events.where(passes.to_numpy())

    def _numbers(self, cells: pl.Series) -> pl.Series:
        """The cells as numbers. Text is refused, since no limit could say what to do with it."""
        numbers = as_numbers(cells)
        if len(wrong := cells.filter(numbers.is_null() & cells.is_not_null())):
            raise ConfigError(
                f"The filter on {self._name} compares numbers, but the column holds {wrong[0]!r}. "
                "Use `in` or `not_in` for text, or list that value under data.missing."
            )
        return numbers.fill_nan(None)


class TimeRange(Step):
    """Keeps the events of a period.

    Args:
        from: The first moment to keep: a date, an epoch second or a counter's value.
        until: The first moment not to keep.

    Example:
        >>> log = pl.DataFrame({"user": 1, "item": [*"abcd"], "time": [1, 2, 3, 4]})
        >>> step = {"step": "time_range", "from": 2, "until": 4}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['b', 'c']
    """

    step: Literal["time_range"] = "time_range"
    start: Moment | None = Field(None, alias="from")
    until: Moment | None = None

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.start is None and self.until is None:
            raise ValueError("give from, until or both")
        return self

    def describe(self, log: Log) -> str:
        def when(end: datetime | int) -> str:
            is_date = isinstance(end, datetime)
            return str(format_moment(end)) if is_date else log.clock.format(log.clock.tick_at(end))

        ends = {"on or after": self.start, "before": self.until}
        return "kept only the events " + " and ".join(
            f"{word} {when(end)}" for word, end in ends.items() if end is not None
        )

    def apply(self, log: Log, seed: int) -> StepOutcome:
        log.clock.require_order("The time_range step")
        whole = log.dataset.span
        start = whole.first if self.start is None else log.clock.tick_at(self.start)
        until = whole.last + 1 if self.until is None else log.clock.tick_at(self.until)
        kept = log.keep(lambda e: e.where((e.time >= start) & (e.time < until)))
        return StepOutcome(kept, "outside the time range")


def collapse(events: Events) -> Events:
    """The events without consecutive repeats: a a b a becomes a b a."""
    return _without_repeats(events, lambda chosen: chosen.consecutive_repeats)


def _without_repeats(events: Events, is_repeat: Callable[[Events], Mask]) -> Events:
    """Drops the flagged positives. Rows with label 0 stay, and neither make nor hide a repeat."""
    chosen = events.positives
    flags = is_repeat(chosen)
    return events.where(~flags) if chosen is events else events - chosen.where(flags)


class DropDuplicates(Step):
    """Drops a row that repeats an earlier one's user, item, time, type, label and `order_by`.

    Rows of different requests or positions stay.

    Example:
        >>> log = pl.DataFrame({"user": 1, "item": [*"aaab"], "time": [1, 1, 2, 3]})
        >>> step = {"step": "drop_duplicates"}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['a', 'a', 'b']
    """

    goes_by = ("item",)

    step: Literal["drop_duplicates"] = "drop_duplicates"

    def describe(self, log: Log) -> str:
        return "dropped duplicate rows"

    def apply(self, log: Log, seed: int) -> StepOutcome:
        # Without times, the position stands in for one, and would hide every duplicate.
        if log.clock.ordered:
            return StepOutcome(
                log.keep(lambda events: events.where(~events.duplicates)), "duplicate"
            )
        return StepOutcome(
            log.keep(lambda events: events.where(~events.repeats_of_kind)), "duplicate"
        )


class DropConsecutiveRepeats(Step):
    """Drops an event that has the item and type of its user's previous one.

    An item that returns in the next basket stays, and so does every row with label 0.

    Example:
        >>> log = pl.DataFrame({"user": 1, "item": [*"aaba"], "time": [1, 2, 3, 4]})
        >>> step = {"step": "drop_consecutive_repeats"}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['a', 'b', 'a']
    """

    goes_by = ("user", "item")

    step: Literal["drop_consecutive_repeats"] = "drop_consecutive_repeats"

    def describe(self, log: Log) -> str:
        return COLLAPSED

    def apply(self, log: Log, seed: int) -> StepOutcome:
        return StepOutcome(log.keep(collapse), "consecutive repeat")


class DropRepeats(Step):
    """Keeps one event for each user and item, and every row with label 0.

    Args:
        keep: Which of a user's events on an item stays, the first or the last.

    Example:
        >>> log = pl.DataFrame({"user": 1, "item": [*"abac"], "time": [1, 2, 3, 4]})
        >>> step = {"step": "drop_repeats", "keep": "last"}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['b', 'a', 'c']
    """

    goes_by = ("user", "item")

    step: Literal["drop_repeats"] = "drop_repeats"
    keep: Literal["first", "last"] = "first"

    def describe(self, log: Log) -> str:
        return f"kept only each {log.dataset.schema.user_noun}'s {self.keep} event on an item"

    def apply(self, log: Log, seed: int) -> StepOutcome:
        way = 1 if self.keep == "first" else -1

        def is_repeat(events: Events) -> Mask:
            return seen_before(events.pairs[::way])[::way]

        return StepOutcome(log.keep(lambda e: _without_repeats(e, is_repeat)), "repeat")


class DropHeavyUsers(Step):
    """Drops the users with the most events. Give one of the two limits.

    Args:
        above: Drops the users with more events than this.
        quantile: Drops the users with more events than the user at this quantile of activity.

    Example:
        >>> log = pl.DataFrame({"user": [1, 1, 1, 2, 2], "item": [*"abcde"], "time": range(5)})
        >>> step = {"step": "drop_heavy_users", "above": 2}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['d', 'e']
    """

    goes_by = ("user",)

    step: Literal["drop_heavy_users"] = "drop_heavy_users"
    above: Count | None = None
    quantile: Fraction | None = None

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        return exactly_one(self, "above", "quantile")

    def describe(self, log: Log) -> str:
        users = f"{log.dataset.schema.user_noun}s"
        if self.above:
            return f"dropped the {users} with more than {counted(self.above, 'event')}"
        return f"dropped the {users} above the {self.quantile} quantile of the number of events"

    def apply(self, log: Log, seed: int) -> StepOutcome:
        most = self.above
        if self.quantile:
            most = int(log.marginals.lengths.at_rank(quantile_rank(self.quantile, log.size.users)))
        return StepOutcome(
            log.keep(lambda e: e.of_users(e.lengths <= most)),
            f"heavy {log.dataset.schema.user_noun}",
        )


class SampleUsers(Step):
    """Keeps all events of some users, drawn by the seed. Give one of the two sizes.

    Args:
        count: How many users to keep; all if there are fewer.
        share: The share of the users to keep, rounded to the nearest count and at least one.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2, 3, 4], "item": [*"abcd"], "time": range(4)})
        >>> step = {"step": "sample_users", "share": 0.5}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['a', 'd']
    """

    step: Literal["sample_users"] = "sample_users"
    count: Count | None = None
    share: Fraction | None = None

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        return exactly_one(self, "count", "share")

    def describe(self, log: Log) -> str:
        user = log.dataset.schema.user_noun
        size = f"{self.share * 100:g}% of the {user}s" if self.share else ""
        return f"kept a random sample of {size or counted(self.count or 0, user)}"

    def apply(self, log: Log, seed: int) -> StepOutcome:
        def keys(events: Events) -> Array:
            return random_user_keys(events, seed, "sample_users")

        sampler = Sampler(log, lambda e: keys(e)[e.users])
        [threshold] = sampler.thresholds([self.count or portion(self.share or 1, sampler.count)])
        kept = log.keep(lambda e: e.of_users(keys(e) <= threshold))
        return StepOutcome(kept, f"{log.dataset.schema.user_noun} not sampled")


class ShuffleTies(Step):
    """Puts each user's events of equal time in a random order, drawn by the seed.

    Baskets move whole.

    Example:
        >>> log = pl.DataFrame({"user": 1, "item": [*"abcdef"], "time": [1, 2, 3, 4, 4, 4]})
        >>> step = {"step": "shuffle_ties"}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["item"].to_list()
        ['a', 'b', 'c', 'e', 'f', 'd']
    """

    step: Literal["shuffle_ties"] = "shuffle_ties"

    def describe(self, log: Log) -> str:
        return f"put each {log.dataset.schema.user_noun}'s events of equal time in a random order"

    def apply(self, log: Log, seed: int) -> StepOutcome:
        def shuffled(events: Events) -> Shard:
            at, tie = events.ties
            order = np.arange(len(events))
            tied = events.take(at)
            keys = tied.spread_baskets(random_event_keys(tied.baskets, seed, "ties"))
            # The keys' first bits spare a second sort, unless they leave two of a tie out of order.
            drawn = stable_order(tie, keys >> 40)
            if ((np.diff(keys.take(drawn)) < 0) & (tie[1:] == tie[:-1])).any():
                drawn = stable_order(tie, keys)
            order[at] = at.take(drawn)
            return events.rearranged(order) | _user_columns(events, events.users, events.starts)

        return StepOutcome(log.rebuild(shuffled))


class Sessionize(Step):
    """Divides each user's events into sessions, which then take the place of the users.

    Args:
        gap: A longer pause starts a new session. A duration such as 30m, or a counter's steps.

    Example:
        >>> log = pl.DataFrame({"user": "ann", "item": [*"abc"], "time": [1, 2, 50]})
        >>> step = {"step": "sessionize", "gap": 10}
        >>> splitaudit.report(log, {"preprocess": [step]}).table("prepared")["user"].to_list()
        ['ann#1', 'ann#1', 'ann#2']
    """

    goes_by = ("user",)

    step: Literal["sessionize"] = "sessionize"
    gap: Duration

    def describe(self, log: Log) -> str:
        user, gap = log.dataset.schema.user_noun, log.clock.format_length(self.gap)
        return f"divided each {user}'s events into sessions at every pause of more than {gap}"

    def apply(self, log: Log, seed: int) -> StepOutcome:
        log.clock.require_order("The sessionize step")
        gap = log.clock.ticks(self.gap)

        def sessions(events: Events) -> Shard:
            opens = ~events.follows
            opens[1:] |= np.diff(events.time) > gap
            starts = np.flatnonzero(opens)
            firsts = events.take(starts)
            users = _user_columns(events, firsts.user, starts)
            number = firsts.position + 1
            users["user_key"] = splitmix64(users["user_key"] + number.astype(np.uint64))
            users["user_id"] = users["user_id"].cast(pl.String) + "#" + pl.Series(number).cast(str)
            return events.rearranged() | users | {"real_user": events.column(Role.REAL_USER)}

        dataset = replace(log.dataset, schema=log.dataset.schema.with_real_users())
        return StepOutcome(Log(log.rebuild(sessions).shards, dataset))


def _user_columns(events: Events, owners: Array, starts: Array) -> dict[str, Any]:
    """The per-user columns of a shard whose runs begin at `starts` and belong to `owners`."""
    return {
        "bounds": np.append(starts, len(events)),
        "user_id": events.shard["user_id"].gather(owners),
        "user_key": events.shard["user_key"].take(owners),
    }
