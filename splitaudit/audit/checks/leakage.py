"""Whether the model can see what happened after a target."""

from dataclasses import replace

import numpy as np

from splitaudit.audit.copies import rounding_of_targets
from splitaudit.audit.findings import (
    FEW,
    Finding,
    need_inputs,
    need_items,
    need_spans,
    need_times,
    need_users,
    need_validation,
    only_if,
    overlap_cause,
    share_finding,
)
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import (
    ACCEPT_UNVERIFIED,
    CUT_IN_TIME,
    CUT_VALIDATION_IN_TIME,
    IGNORE_REQUESTS,
    TEST_LATER_ITEMS,
    Remedy,
    Situation,
    has_dates,
    holds_out_items,
    split,
)
from splitaudit.data.events import Events
from splitaudit.phrases import counted, percent, upper_first

_NAME_THE_INPUT = Remedy(
    "Name the histories that the model is given with `--test-input`, or end the validation before "
    "the test begins."
)


def _holds_out_events(situation: Situation) -> bool:
    return not holds_out_items(situation)


@check(
    error=Above(0),
    remedies=[CUT_IN_TIME, CUT_VALIDATION_IN_TIME, TEST_LATER_ITEMS, IGNORE_REQUESTS],
)
def future_training(holdout: Holdout) -> Finding:
    """Targets that are older than the newest event in train.

    An equal time does not count, nor does the same day where supplied targets have dates alone.
    Nor does the rest of requests that began before the first target, for up to an hour, if it is
    small beside the targets. On validation this is a warning.

    ## Why it matters
    Train then gives away which items were about to catch on, and in use nothing does. That
    changes both the scores and the order of the models.
    """
    end, train = need_spans(holdout)[0].last, holdout.train
    latest = end - rounding_of_targets(holdout)
    early = holdout.share_of_targets(lambda targets: targets.time <= latest)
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


@check(
    unverified=Above(0.5),
    remedies=[
        "Export the times at full precision, or cut between two of them.",
        CUT_IN_TIME,
        ACCEPT_UNVERIFIED,
    ],
)
def tied_cut(holdout: Holdout) -> Finding:
    """Targets with the same time as the newest event in train.

    Supplied targets also count if 100 or more users share one instant, while train's times are
    finer than an hour: that is when the file was made, and not when the events happened.

    ## Why it matters
    The times cannot tell whether train came first. A random split of the last day's events looks
    the same as a cut at noon.
    """
    train, span = need_spans(holdout)
    one_instant = _targets_share_one_instant(holdout) and span.first > train.last
    end = span.first if one_instant else train.last
    before = end - rounding_of_targets(holdout)
    tied = holdout.share_of_targets(lambda targets: (targets.time > before) & (targets.time <= end))
    return share_finding(
        tied,
        f"{holdout.name} targets",
        "[has|have] one and the same time"
        if one_instant
        else "[has|have] the same time as the end of training",
        "Whether the model saw what came after [it|them] cannot be told.",
        cases=tied.total,
    )


def _targets_share_one_instant(holdout: Holdout) -> bool:
    """Whether many supplied targets all have one instant, although train's times are fine."""
    targets, clock = holdout.target, holdout.clock
    if holdout.intent.strategy != "supplied" or not clock.dated or targets.users < FEW:
        return False
    is_fine = holdout.train.precision < clock.ticks(3600) and not targets.dates_only
    return is_fine and not need_spans(holdout)[1].length


@check(
    error=Above(0.9),
    on="test",
    remedies="Let the earlier period be the validation, and the later one the test.",
)
def late_validation(holdout: Holdout) -> Finding:
    """Validation targets that are newer than the median test target.

    Half is neutral: the two then share a period.

    ## Why it matters
    The model is chosen on what happened after the test, which a real system cannot do. Often the
    two files have been swapped.
    """
    validation = need_validation(holdout)
    need_spans(holdout)
    middle = holdout.middle_times[1]
    late = validation.share_of_targets(lambda targets: targets.time > middle)
    return share_finding(
        replace(late, flag=None),  # A flag would be taken for one on the test's targets.
        "validation targets",
        "[is|are] later than the median test target",
        headline="the validation comes after the test, for {} of its targets",
        # Our own strategies never swap the two, though chance may order a few targets so.
        limits=None if holdout.intent.strategy == "supplied" else {},
    )


@check(
    error=Above(0),
    remedies=[
        Remedy("End each user's input before their first target.", when=[_holds_out_events]),
        CUT_IN_TIME,
        TEST_LATER_ITEMS,
    ],
)
def input_after_target(holdout: Holdout) -> Finding:
    """Targets that are older than the newest event of their own input.

    It is a warning where a supplied split has no input file and only its validation is newer,
    since the test's input is then assumed to hold the validation targets.

    ## Why it matters
    The model is asked for a user's next step while it is shown what they did after it.
    """
    need_inputs(holdout)
    need_times(holdout)
    intent, cause = holdout.intent, overlap_cause(holdout)
    has_no_file = intent.strategy == "supplied" and holdout.name not in intent.supplied_inputs
    rounding = rounding_of_targets(holdout)
    found = share_finding(
        holdout.share_of_targets(lambda t: t.has_input & (t.last_time - rounding >= t.time)),
        f"{holdout.name} targets",
        f"[comes|come] before an event in the same {holdout.user_noun}'s input",
        "The model is shown what the user did afterwards.",
        cause=cause,
    )
    if found.count and has_no_file and holdout.validation and not cause:
        doubt = "That is so if its input has the validation targets, as assumed."
        return found.followed_by(doubt, limits={"warning": 0}, remedies=[_NAME_THE_INPUT])
    return found


@check(remedies=[CUT_IN_TIME, CUT_VALIDATION_IN_TIME])
def item_leakage(holdout: Holdout) -> Finding:
    """Targets that are no newer than their item's last event in train.

    ## Why it matters
    For these targets the model has seen the very item's later life, which is how a leak turns
    into a higher score.
    """
    need_items(holdout)
    need_times(holdout)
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


@check(remedies=[CUT_IN_TIME, CUT_VALIDATION_IN_TIME])
def future_items(holdout: Holdout) -> Finding:
    """For the median target, the share of train's items that first appear after it.

    ## Why it matters
    The model can recommend items that did not exist yet, and is marked down when it does.
    """
    need_items(holdout)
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


@check(remedies=[CUT_IN_TIME, CUT_VALIDATION_IN_TIME])
def time_overlap(holdout: Holdout) -> Finding:
    """How much of the time from the first target to the last is also train's.

    ## Why it matters
    In use, a model is trained first and asked afterwards, so the two never overlap.
    """
    train, targets = need_spans(holdout)
    overlap = min(train.last, targets.last) - max(train.first, targets.first)
    value = max(overlap, 0) / targets.length if targets.length else float(overlap >= 0)
    headline = f"train covers {percent(value)} of the time that the {holdout.name} targets span"
    return Finding(value, headline, f"{upper_first(headline)}.", cause="future-training")


@check(
    remedies="State that the filter ran before the split, or lower `users` and `items` in the "
    "`core` step."
)
def hindsight_filtering(holdout: Holdout) -> Finding:
    """Train events of users or items that would fail the `core` step on train alone.

    The limits are held against counts of events, also where the step has `count: distinct`.

    ## Why it matters
    Filtering before the split keeps the rare users and items that will turn out to be active,
    which a real system cannot know.
    """
    users, items = only_if(holdout.core, "No core step ran.")
    counts = holdout.train.log.item_counts
    rare = counts < items

    def of_short_users_alone(events: Events) -> int:
        short = events.of_users(events.present & (events.lengths < users))
        return int(np.count_nonzero(~rare.take(short.item)))

    rescued = int(counts.sum(where=rare)) + holdout.train.log.summarise(of_short_users_alone)
    return share_finding(
        Share(rescued, holdout.train.events),
        "train events",
        f"[has|have] a {holdout.user_noun} or item that would fail the core step on train alone",
    )


@check(
    warning=Above(0.05),
    remedies=[
        Remedy("End training before the cut", split(gap="1h"), [has_dates]),
        Remedy(
            "Treating sessions as the users (`--user` with the session column) lets you hold them "
            "out whole."
        ),
        CUT_IN_TIME,
    ],
)
def cut_sessions(holdout: Holdout) -> Finding:
    """Sessions with events in both train and the targets, of all sessions with a target.

    ## Why it matters
    The model was trained on the first half of the visit whose second half it must predict.
    No system retrains that fast.
    """
    only_if(
        "session" in holdout.dataset.schema.roles, "No session column was given (data.session)."
    )
    need_users(holdout)
    return share_finding(
        holdout.share_of_targets(lambda t: t.session_in_train, among=lambda t: t.opens_session),
        f"sessions with a {holdout.name} target",
        "also [has|have] events in train",
        "The model was trained on part of the visit that it is asked about.",
    )


@check(
    warning=Above(0),
    remedies=[
        Remedy(
            "Hold out whole baskets, or say that the task is to complete a basket.",
            when=[_holds_out_events],
        ),
        Remedy("Say that the input has the rest of a new item's basket.", when=[holds_out_items]),
        Remedy(
            "If each file numbers its baskets anew, give them ids that differ.",
            when=[lambda situation: situation.supplied],
        ),
    ],
)
def divided_baskets(holdout: Holdout) -> Finding:
    """Baskets with events in both the targets and train or their input, of all with a target.

    ## Why it matters
    Items that are bought together give each other away, so the score is that of completing a
    basket, which is easier than predicting the next.
    """
    only_if(holdout.dataset.schema.has_baskets, "No basket column was given (data.basket).")
    need_users(holdout)
    return share_finding(
        holdout.share_of_targets(lambda t: t.basket_given, among=lambda t: t.opens_basket),
        f"baskets with a {holdout.name} target",
        "also [has|have] events in train or the input",
        "The model is shown part of the basket that it is asked for.",
    )
