"""Whether a holdout is as large, as long and as recent as it should be."""

import math

from splitaudit.checks.findings import Finding, need, need_dates
from splitaudit.checks.leakage import spans
from splitaudit.checks.registry import Above, Below, check
from splitaudit.measuring.holdout import Holdout
from splitaudit.phrases import counted, duration, percent


@check(warning=Below(1000))
def small_sample(holdout: Holdout) -> Finding:
    """The number of target users, with the 95% margin that it gives a hit rate.

    ## Why it matters
    With few users, the gap between two models is mostly chance.

    ## How to fix
    Hold out more, `split: {quantile: 0.8}`, or several periods, `split: {strategy: replay}`,
    and report intervals.
    """
    users = holdout.target.users
    need(users, f"There are no {holdout.name} targets.")
    margin = min(1.96 * math.sqrt(0.1 * 0.9 / users), 1)
    return Finding(
        value=users,
        unit="count",
        count=users,
        total=holdout.prepared.users,
        headline=f"the {holdout.name} has only {counted(users, 'user')}",
        message=f"{users:,} of {counted(holdout.prepared.users, 'user')} have a {holdout.name} "
        f"target. A hit rate of 10% would be known to within {margin * 100:.2g} points.",
        details={"margin": margin, "at_hit_rate": 0.1},
    )


@check(warning=Above(0.5))
def size_drift(holdout: Holdout) -> Finding:
    """How far the share that was held out is from the share that was asked for, relative to it.

    ## Why it matters
    Equal times are never divided, and each user's share is rounded, so a coarse log can give a
    split quite unlike the one that the methods section states.

    ## How to fix
    Cut at a date, `split: {test_from: 2024-03-01}`, or report the share that was achieved.
    """
    asked = holdout.intent.shares.get(holdout.name)
    need(asked, "No share of the events was asked for.")
    assert asked
    held, events = holdout.selection.held_out, holdout.prepared.events
    headline = (
        f"the {holdout.name} holds {percent(held / events)} of the events, not {percent(asked)}"
    )
    return Finding(
        value=abs(round(held / events / asked - 1, 12)),
        count=held,
        total=events,
        headline=headline,
        message=f"{held:,} of {events:,} events ({percent(held / events)}) are held out for the "
        f"{holdout.name}, where {percent(asked)} were asked for.",
        details={"requested": asked, "achieved": held / events},
        cause=None if held else "empty-subset",
    )


@check(warning=Above(0.25))
def long_target_window(holdout: Holdout) -> Finding:
    """The targets' time span, as a share of the prepared log's.

    ## Why it matters
    One model is scored on traffic from times far apart, although in use it would be retrained
    many times over.

    ## How to fix
    Cut by time and limit the test: `split: {strategy: global_time, test_window: 30d}`.
    """
    need_dates(holdout.clock)
    (train, targets), whole = spans(holdout), holdout.prepared.log.span
    need(whole and whole.length, "All events have the same time.")
    assert whole
    value = targets.length / whole.length
    own, all_ = (duration(span.length / holdout.clock.per_second) for span in (targets, whole))
    return Finding(
        value=value,
        headline=f"the {holdout.name} targets span {percent(value)} of the log's time",
        message=f"The {holdout.name} targets span {own} of the log's {all_} ({percent(value)}), "
        "all scored with one model.",
        cause="future-training" if targets.first < train.last else None,
    )


@check()
def stale_model(holdout: Holdout) -> Finding:
    """The time from the end of train to the median target, in seconds.

    With `split.retrain_every` set, a longer time is a warning.

    ## Why it matters
    The test scores an older model than the one that would be serving, which favours models
    that age well over those that are good when fresh.

    ## How to fix
    Test only until the next retraining, `split: {test_window: 7d}`, or retrain at each cut:
    `split: {strategy: replay}`.
    """
    need_dates(holdout.clock)
    end = spans(holdout)[0].last
    ages = [time - end for time in holdout.middle_times]
    age, every = max(sum(ages) / 2, 0) / holdout.clock.per_second, holdout.intent.retrain_every
    message = f"The median {holdout.name} target comes {duration(age)} after the end of train"
    if not age:
        message = f"The median {holdout.name} target comes no later than the end of train"
    return Finding(
        value=age,
        unit="seconds",
        headline=f"the model is {duration(age)} old at the median {holdout.name} target",
        message=message
        + (f", and the model is retrained every {duration(every)}." if every else "."),
        limits={"warning": every} if every else None,
    )
