"""Whether the model can see what happened after a target."""

import numpy as np

from splitaudit.checks import causes
from splitaudit.checks.findings import Finding, share_finding
from splitaudit.checks.needs import need, need_spans, need_times
from splitaudit.checks.registry import Above, check
from splitaudit.log.events import Events
from splitaudit.measuring.holdout import Holdout
from splitaudit.measuring.shares import Share
from splitaudit.phrases import counted, percent, upper_first


@check(error=Above(0))
def future_training(holdout: Holdout) -> Finding:
    """Targets that are older than the newest event in train.

    An equal time does not count. On validation this is a warning.

    ## Why it matters
    Train then gives away which items were about to catch on, and in use nothing does. That
    changes both the scores and the order of the models.

    ## How to fix
    Cut every user at the same moment: `split: {strategy: global_time, quantile: 0.9}`. Cut the
    validation at one moment too: `split: {validation: by_time}`.
    """
    end, train = need_spans(holdout)[0].last, holdout.train
    early = holdout.share_of_targets(lambda targets: targets.time < end)
    known = {time: train.log.events_until(time) for time in set(holdout.middle_times)}
    later = 1 - sum(known[time] for time in holdout.middle_times) / (2 * train.events)
    return share_finding(
        early,
        f"{holdout.name} targets",
        "happened before the end of training",
        f"For the median target, {percent(later)} of train lies in its future."
        if later
        else "For [it|them] the model has seen the future.",
        headline=f"the model trains on the future of {{}} of the {holdout.name} targets",
        details={"median_train_later": later, **holdout.over_time(early)},
        limits={"warning": 0} if holdout.name == "validation" else None,
    )


@check(error=Above(0))
def input_after_target(holdout: Holdout) -> Finding:
    """Targets that are older than the newest event of their own input.

    ## Why it matters
    The model is asked for a user's next step while it is shown what they did after it.

    ## How to fix
    End each user's input before their first target. Cut every user at the same moment:
    `split: {strategy: global_time, quantile: 0.9}`.
    """
    need_times(holdout.clock)
    return share_finding(
        holdout.share_of_targets(lambda t: t.has_input & (t.last_time > t.time)),
        f"{holdout.name} targets",
        "[comes|come] before an event in the same user's input",
        "The model is shown what the user did afterwards.",
        cause=causes.of_overlap(holdout),
    )


@check()
def item_leakage(holdout: Holdout) -> Finding:
    """Targets that are no newer than their item's last event in train.

    ## Why it matters
    For these targets the model has seen the very item's later life, which is how a leak turns
    into a higher score.

    ## How to fix
    Cut every user at the same moment: `split: {strategy: global_time, quantile: 0.9}`. Cut the
    validation at one moment too: `split: {validation: by_time}`.
    """
    need_times(holdout.clock)
    last = holdout.train.last_time_by_item
    leaked = holdout.share_of_targets(lambda targets: last.take(targets.item) >= targets.time)
    tied = holdout.count(lambda targets: last.take(targets.item) == targets.time)
    return share_finding(
        leaked,
        f"{holdout.name} targets",
        "[is|are] on an item that train has at the same time or later",
        f"For {tied:,} of these, train has it at the same time and no later." if tied else "",
        details={"tied": tied, **holdout.over_time(leaked)},
        cause="future-training",
    )


@check()
def future_items(holdout: Holdout) -> Finding:
    """For the median target, the share of train's items that first appear after it.

    ## Why it matters
    The model can recommend items that did not exist yet, and is marked down when it does.

    ## How to fix
    Cut every user at the same moment: `split: {strategy: global_time, quantile: 0.9}`. Cut the
    validation at one moment too: `split: {validation: by_time}`.
    """
    need_spans(holdout)
    first_times = holdout.train.item_first_times
    later = np.mean([np.count_nonzero(first_times > time) for time in holdout.middle_times])
    value = float(later / len(first_times))
    return Finding(
        value=value,
        headline=f"{percent(value)} of train's items are newer than the median target",
        message=f"At the median {holdout.name} target, {percent(value)} of train's "
        f"{counted(len(first_times), 'item')} had yet to appear.",
        cause="future-training",
    )


@check()
def time_overlap(holdout: Holdout) -> Finding:
    """How much of the time from the first target to the last is also train's.

    ## Why it matters
    In use, a model is trained first and asked afterwards, so the two never overlap.

    ## How to fix
    Cut every user at the same moment: `split: {strategy: global_time, quantile: 0.9}`. Cut the
    validation at one moment too: `split: {validation: by_time}`.
    """
    train, targets = need_spans(holdout)
    overlap = min(train.last, targets.last) - max(train.first, targets.first)
    value = max(overlap, 0) / targets.length if targets.length else float(overlap >= 0)
    headline = f"train covers {percent(value)} of the time that the {holdout.name} targets span"
    return Finding(value, headline, f"{upper_first(headline)}.", cause="future-training")


@check()
def hindsight_filtering(holdout: Holdout) -> Finding:
    """Train events of users or items that would fail the `core` step on train alone.

    The limits are held against counts of events, also where the step has `count: distinct`.

    ## Why it matters
    Filtering before the split keeps the rare users and items that will turn out to be active,
    which a real system cannot know.

    ## How to fix
    State that the filter ran before the split, or lower `users` and `items` in the `core` step.
    """
    users, items = need(holdout.core, "No core step ran.")
    counts = holdout.train.log.item_counts
    rare = counts < items

    def of_short_users_alone(events: Events) -> int:
        return int(np.count_nonzero(~rare.take(events.of_users(events.lengths < users).item)))

    rescued = int(counts.sum(where=rare)) + holdout.train.log.summarise(of_short_users_alone)
    return share_finding(
        Share(rescued, holdout.train.events),
        "train events",
        "[has|have] a user or item that would fail the core step on train alone",
    )


@check(warning=Above(0.05))
def cut_sessions(holdout: Holdout) -> Finding:
    """Sessions with events in both train and the targets, of all sessions with a target.

    ## Why it matters
    The model was trained on the first half of the visit whose second half it must predict.
    No system retrains that fast.

    ## How to fix
    End training before the cut: `split: {gap: 1h}`. Treating sessions as the users (`--user` with
    the session column) lets you hold them out whole. Cut every user at the same moment:
    `split: {strategy: global_time, quantile: 0.9}`.
    """
    need("session" in holdout.dataset.columns, "No session column was given (data.session).")
    return share_finding(
        holdout.share_of_targets(lambda t: t.session_in_train, among=lambda t: t.opens_session),
        f"sessions with a {holdout.name} target",
        "also [has|have] events in train",
        "The model was trained on part of the visit that it is asked about.",
    )
