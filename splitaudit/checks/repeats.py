"""The same item, again."""

import numpy as np

from splitaudit.checks.findings import Finding, need, need_order, share_finding
from splitaudit.checks.registry import Above, check
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.shares import Share
from splitaudit.phrases import counted, duration
from splitaudit.preprocessing.repeats import collapse


@check(warning=Above(0.001))
def duplicate_events(log: Profile) -> Finding:
    """Events after the first with the same user, item and time.

    ## Why it matters
    They are double logging, overlapping files, or quantities written as rows. When a split
    divides them, one copy gives the other away.

    ## How to fix
    Keep one of each: `preprocess: [{step: drop_duplicates}]`.
    """
    need(log.clock.kind != "position", "Without times, a duplicate cannot be told from a repeat.")
    return share_finding(
        log.share_of_events(lambda events: events.duplicates),
        "events",
        "are copies of an earlier row",
        "When a split divides them, one copy gives the other away.",
    )


@check()
def repeat_events(log: Profile) -> Finding:
    """Events after the first with the same user and item.

    ## Why it matters
    With many repeats the task is mostly to predict a return, and filtering seen items from the
    recommendations is wrong.

    ## How to fix
    If only new items are of interest: `preprocess: [{step: drop_repeats, keep: first}]`.
    """
    repeats = log.user_repeats
    users = repeats.total - int(repeats.below(np.array([1]))[0])
    return share_finding(
        Share(int(repeats.values @ repeats.counts), log.events),
        "events",
        "repeat an item that their user had before",
        f"That is so for {users:,} of {counted(log.users, 'user')}.",
        details={"users": users, "total_users": log.users},
    )


@check(warning=Above(0.05))
def consecutive_repeats(log: Profile) -> Finding:
    """Events on the same item as their user's previous one.

    ## Why it matters
    They are often reloads, and the easiest thing to predict. Keeping them has raised SASRec's
    NDCG@10 on Dressipi by 61%, while lowering it on new items.

    ## How to fix
    Collapse them: `preprocess: [{step: drop_consecutive_repeats}]`.
    """
    need_order(log.clock)
    share = log.share_of_events(lambda events: events.consecutive_repeats)
    so, details = "A model gains from copying the last item.", {}
    if share.count and log.clock.dated:
        without = log.log.distribution(lambda events: collapse(events).gaps)
        details["median_gap_s"] = log.gaps.median / log.clock.per_second
        if without.count:
            details["median_gap_without_s"] = without.median / log.clock.per_second
            with_them, without_them = map(duration, details.values())
            if with_them != without_them:
                so += f" The median gap is {with_them} with them and {without_them} without."
    return share_finding(share, "events", "repeat their user's previous item", so, details=details)
