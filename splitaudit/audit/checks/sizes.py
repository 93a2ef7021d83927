"""Whether a holdout is as large, as long and as recent as it should be."""

import math

from splitaudit.audit.findings import (
    FEW,
    Finding,
    agreeing,
    need,
    need_dates,
    need_spans,
    need_targets,
    need_users,
    only_if,
    overlap_cause,
)
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.registry import Above, Below, check
from splitaudit.audit.remedies import CUT_IN_TIME, Remedy, round_duration, split, split_sets
from splitaudit.options import format_duration
from splitaudit.phrases import counted, duration, percent


@check(
    warning=Below(1000),
    remedies=[
        "Report intervals with the scores.",
        Remedy("Hold out more, with a lower `split.quantile`.", when=[split_sets("quantile")]),
        Remedy("Hold out more, with a higher `split.test_share`.", when=[split_sets("test_share")]),
        Remedy(
            "Hold out more, with a longer `split.test_period`.", when=[split_sets("test_period")]
        ),
    ],
)
def small_sample(holdout: Holdout) -> Finding:
    """The number of target users, or for impressions of targets with the rarer label.

    The message has the 95% margin that this gives a hit rate or AUC. For impressions the limit
    is 100.

    ## Why it matters
    With few users, the gap between two models is mostly chance.
    """
    need_targets(holdout)
    if holdout.is_impressions:
        return _rarer_label(holdout)
    need_users(holdout)
    users = holdout.target.users
    margin = min(1.96 * math.sqrt(0.1 * 0.9 / users), 1)
    return Finding(
        value=users,
        unit="count",
        count=users,
        total=holdout.prepared.users,
        headline=f"the {holdout.name} has {'only ' * (users < 1000)}"
        f"{counted(users, holdout.user_noun)}",
        message=f"The {holdout.name} has targets for {counted(users, holdout.user_noun)}, of "
        f"{holdout.prepared.users:,} in the log. A hit rate of 10% would be known to within "
        f"±{margin * 100:.2g} percentage points.",
        details={"margin": margin, "at_hit_rate": 0.1},
    )


def _rarer_label(holdout: Holdout) -> Finding:
    """The targets with the rarer label, which decide the margin of AUC."""
    positives, rows = holdout.target.log.positives or 0, holdout.target.events
    count, noun = min((positives, "positive"), (rows - positives, "negative"))
    margin = min(1.96 * math.sqrt(1 / (12 * max(count, 1)) * rows / (rows - count)), 1)
    return Finding(
        value=count,
        unit="count",
        count=count,
        total=rows,
        headline=f"the {holdout.name} has {'only ' * (count < FEW)}{counted(count, noun)}",
        message=f"The {holdout.name} has {counted(count, noun)} in {counted(rows, 'row')}. "
        f"An AUC would be known to about ±{margin:.2g}.",
        details={"margin": margin},
        limits={"warning": FEW},
        cause=None if count else "one-sided-labels",
    )


@check(
    warning=Above(0.5),
    remedies=[
        "Report the share that was achieved.",
        Remedy(
            "In place of `split.quantile`, a `test_from` date says exactly where the cut is.",
            when=[split_sets("quantile")],
        ),
    ],
)
def size_drift(holdout: Holdout) -> Finding:
    """How far the share that was held out is from the share that was asked for, relative to it.

    ## Why it matters
    Equal times are never divided, and each user's share is rounded, so a coarse log can give a
    split quite unlike the one that the methods section states.
    """
    asked = only_if(
        holdout.intent.shares.get(holdout.name), "No share of the events was asked for."
    )
    held, events = holdout.selection.held_out, holdout.divided
    headline = (
        f"the {holdout.name} holds {percent(held / events)} of the events, not {percent(asked)}"
    )
    return Finding(
        value=abs(round(held / events / asked - 1, 12)),
        count=held,
        total=events,
        headline=headline,
        message=f"{held:,} of {counted(events, 'event')} ({percent(held / events)}) "
        f"{agreeing('[is|are]', held)} held out for the {holdout.name}, where {percent(asked)} "
        "were asked for.",
        details={"requested": asked, "achieved": held / events},
        cause=None if held else "empty-subset",
    )


@check(
    warning=Above(0.25),
    remedies=[
        "Report the metric period by period.",
        CUT_IN_TIME,
        Remedy("Limit the test", split(test_window="30d")),
    ],
)
def long_target_window(holdout: Holdout) -> Finding:
    """The targets' time span, as a share of the prepared log's.

    ## Why it matters
    One model is scored on traffic from times far apart, although in use it would be retrained
    many times over.
    """
    need_dates(holdout)
    targets, span = need_spans(holdout)[1].length, holdout.prepared.log.span
    whole = need(span.length if span else 0, "All events have the same time.")
    value = targets / whole
    stray = need_spans(holdout)[1].last > holdout.prepared.traffic.bulk.last
    own, all_ = (duration(ticks / holdout.clock.per_second) for ticks in (targets, whole))
    return Finding(
        value=value,
        headline=f"the {holdout.name} targets span {percent(value)} of the log's time",
        message=f"The {holdout.name} targets span {own} of the log's {all_} ({percent(value)}), "
        "all scored with one model.",
        fraction=True,
        values={"test_window": round_duration(holdout.prepared, 0.1)},
        cause=overlap_cause(holdout) or ("implausible-times" if stray else None),
    )


@check(
    remedies=[
        "State the model's age beside the result.",
        Remedy("Test only until the next retraining", split(test_window="7d")),
        Remedy(
            "Or retrain at each of several cuts",
            split(strategy="replay", folds=4, test_period="7d"),
        ),
    ]
)
def stale_model(holdout: Holdout) -> Finding:
    """How old the model is at the median target, in seconds.

    With `split.retrain_every` set, a longer time is a warning.

    ## Why it matters
    The test scores an older model than the one that would be serving, which favours models
    that age well over those that are good when fresh.
    """
    need_dates(holdout)
    end = need_spans(holdout)[0].last
    ages = [time - end for time in holdout.middle_times]
    age, every = max(sum(ages) / 2, 0) / holdout.clock.per_second, holdout.intent.retrain_every
    message = f"The median {holdout.name} target comes {duration(age)} after the end of train"
    period = format_duration(every) if every else round_duration(holdout.prepared, 0.05)
    if not age:
        message = f"The median {holdout.name} target comes no later than the end of train"
    return Finding(
        value=age,
        unit="seconds",
        headline=f"the model is {duration(age)} old at the median {holdout.name} target",
        message=message
        + (f", and the model is retrained every {duration(every)}." if every else "."),
        limits={"warning": every} if every else None,
        values=dict.fromkeys(["test_window", "test_period"], period),
    )
