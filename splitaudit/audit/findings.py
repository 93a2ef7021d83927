"""What a check returns, and the preconditions without which it is skipped.

There are two ways to skip. `need(value, reason)` raises `Skip`: the fault may be there and could
not be examined, so the verdict's reach names the check. `only_if(value, reason)` raises
`NotApplicable`: this kind of data cannot have the fault, as a log without baskets cannot divide
one, so only the full list of results has it. Put a check's `only_if` before its `need`.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.measuring.traffic import UnusualPeriods
from splitaudit.audit.remedies import Remedy
from splitaudit.data.arrays import Mask
from splitaudit.data.clock import Clock
from splitaudit.data.summaries import Span, ValueCounts
from splitaudit.phrases import percent, upper_first
from splitaudit.results import DailyFigure, Evidence, Example, Level, Unit

FEW = 100
"""Under this many cases, a share is too noisy to judge."""


class Skip(Exception):  # noqa: N818
    """The check cannot run on this data. The message says why."""


class NotApplicable(Skip):
    """This kind of data cannot have the check's fault, so skipping it leaves nothing unexamined."""


@dataclass(frozen=True)
class Finding:
    """A measured value, in words.

    `limits` and `remedies`, if given, replace the check's own. `values` replace the example values
    in the remedies' patches, by key. `cause` is the check whose alert explains this one. With fewer
    than 100 `cases` the value is not judged. `fraction` says that the value is never above 1.
    `figures` are drawn on the page whether or not it is an alert.

    A check of several columns gives their findings in `by_column`, by name. Each is judged alone,
    and is a result only if it is beyond a limit. This finding is the result if none is.
    """

    value: float
    headline: str
    message: str
    unit: Unit = "share"
    count: int | None = None
    total: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)
    limits: dict[Level, float] | None = None
    remedies: Sequence[Remedy] = ()
    values: dict[str, object] = field(default_factory=dict)
    cause: str | None = None
    cases: int | None = None
    fraction: bool = False
    flag: Callable[[Any], Mask] | None = None
    evidence: Evidence | None = None
    figures: Sequence[DailyFigure] = ()
    by_column: Mapping[str, "Finding"] = field(default_factory=dict)

    def followed_by(self, sentence: str, **changes: Any) -> "Finding":
        """A copy with one more sentence in its message, and any `changes` to other fields."""
        return replace(self, message=f"{self.message} {sentence}".strip(), **changes)


def share_finding(
    share: Share, things: str, are: str, so: str = "", *, headline: str = "", **more: Any
) -> Finding:
    """A finding that says "3 of 40 {things} (7.5%) {are}. {so}".

    `[is|are]` gives the words for one and for many. In `headline`, `{}` is the percentage. `more`
    are further fields of the finding. A share of nothing skips the check.
    """
    if not share.total:
        raise Skip(f"There are no {things}.")
    value = share.count / share.total
    total = f"{share.total:,} {things}"
    if share.total == 1:
        total = re.sub(r"s\b", "", total, count=1)
    rest = f"({percent(value)}) {are}. {so}" if share.count else f"{are}."
    return Finding(
        value=value,
        headline=headline.format(percent(value))
        or f"{percent(value)} of the {things} {agreeing(are, 2)}",
        message=f"{share.count:,} of {total} {agreeing(rest, share.count or share.total)}".strip(),
        count=share.count,
        total=share.total,
        examples=share.examples,
        flag=share.flag,
        fraction=True,
        **more,
    )


def beyond_chance(count: int, expected: float) -> bool:
    """Whether a Poisson count with this mean gets so high less than once in 200 times.

    Chernoff's bound gives that probability, and errs towards chance.
    """
    if count <= expected or not expected:
        return count > expected
    return count * math.log(count / expected) - (count - expected) > math.log(200)


def agreeing(text: str, count: int) -> str:
    """The text with each `[is|are]` replaced by the form that fits the count."""
    return re.sub(r"\[([^][|]*)\|([^][|]*)]", r"\1" if count == 1 else r"\2", text)


T = TypeVar("T")


def need(value: T | None, reason: str) -> T:
    """The value, if it is true. Otherwise the check is skipped for this reason."""
    if not value:
        raise Skip(reason)
    return value


def only_if(value: T | None, reason: str) -> T:
    """The value, if it is true. Otherwise the check does not apply, for this reason."""
    if not value:
        raise NotApplicable(reason)
    return value


def need_sequences(subject: Profile | Holdout) -> None:
    """Skips the check without users. To impressions, which no user chose, it does not apply."""
    only_if(not subject.is_impressions, "The rows are impressions, and not a user's own steps.")
    need_users(subject)


def need_inputs(holdout: Holdout) -> None:
    """As `need_sequences`, unless a file gives the input. Impressions otherwise have only train."""
    if holdout.name not in holdout.intent.supplied_inputs:
        need_sequences(holdout)


def need_impressions(subject: Profile | Holdout) -> None:
    """The check applies only where rows with label 0 are trained on and scored."""
    only_if(subject.dataset.schema.has_labels, "The data has no label column (data.label).")
    only_if(subject.is_impressions, "Only the rows with a positive label are used.")


def need_users(subject: Profile | Holdout) -> None:
    need(subject.dataset.schema.has_users, "The data has no user column (data.user).")


def need_items(subject: Profile | Holdout) -> None:
    need(subject.dataset.schema.has_items, "The data has no item column (data.item).")


def need_identity(subject: Profile | Holdout) -> None:
    """Skips the check unless a row can be known again by its ids."""
    if not subject.dataset.schema.has_identity:
        need_items(subject)
        need_users(subject)


def need_time_column(clock: Clock) -> None:
    """Skips the check unless there are times that order each user's own events."""
    need(clock.ordered, "The data has no times.")


def need_times(subject: Profile | Holdout) -> None:
    """Skips the check unless the times can order any two events, whoever's they are."""
    fault = (subject.prepared if isinstance(subject, Holdout) else subject).time_fault
    need(not fault, f"{upper_first(fault or '')}.")


def need_dates(subject: Profile | Holdout) -> None:
    """Skips the check unless the times are dates, between which durations can be measured."""
    need_times(subject)
    need(subject.clock.dated, "The times are counters, which order events but measure no duration.")


def need_order(clock: Clock) -> None:
    """Skips the check unless each user's events have a known order, by time or by row."""
    need(clock.kind != "none", "The files have no times, so the order of events is unknown.")


def need_item_order(subject: Profile | Holdout) -> None:
    """Skips the check unless one item follows another, which those of a basket do not."""
    need_sequences(subject)
    only_if(not subject.dataset.schema.has_baskets, "The items of a basket have no order.")
    need_order(subject.clock)


def need_targets(holdout: Holdout) -> None:
    need(holdout.target.events, f"There are no {holdout.name} targets.")


def need_supplied(holdout: Holdout) -> None:
    only_if(holdout.intent.strategy == "supplied", "The split was made here, and not supplied.")


def need_validation(holdout: Holdout) -> Holdout:
    return only_if(holdout.validation, "The split has no validation.")


def need_spans(holdout: Holdout) -> tuple[Span, Span]:
    """The time spans of train and of the targets. Skips the check if either is unknown."""
    need_times(holdout)
    targets = need(holdout.target.log.span, f"There are no {holdout.name} targets.")
    return need(holdout.train_span, "Train is empty."), targets


def need_handover_gaps(holdout: Holdout) -> ValueCounts:
    """The gaps between inputs and their next targets. Skips the check if there are none."""
    need_sequences(holdout)
    need_dates(holdout)
    need(holdout.handover_gaps.total, f"No {holdout.name} user has both an input and a target.")
    return holdout.handover_gaps


def need_unusual_periods(log: Profile) -> UnusualPeriods:
    """The log's unusual periods. Skips the check if most events lie in periods too quiet to judge.

    A gap that was found is reported all the same.
    """
    need_dates(log)
    unusual = log.traffic.unusual_periods
    if unusual and (unusual.gaps or 2 * unusual.judged_events >= log.events):
        return unusual
    raise Skip("The log is too short or too sparse to tell what traffic is usual.")


def ties_follow_ids(log: Profile) -> bool:
    """Whether over nine in ten of many tied events are in one order of item id, up or down."""
    order = Share(0, 0) if log.dataset.schema.has_baskets else log.tie_order
    return order.total >= FEW and not order.total <= 10 * order.count <= 9 * order.total


def overlap_cause(holdout: Holdout) -> str | None:
    """`future-training`, as a finding's cause, if any target is older than the end of train."""
    train, targets = holdout.train_span, holdout.target.log.span
    return "future-training" if train and targets and targets.first < train.last else None
