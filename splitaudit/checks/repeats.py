"""The same item, again."""

import numpy as np

from splitaudit.checks import causes
from splitaudit.checks.findings import Finding, share_finding
from splitaudit.checks.needs import need, need_order
from splitaudit.checks.registry import Above, check
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.shares import Share
from splitaudit.phrases import counted, duration
from splitaudit.preprocessing.repeats import collapse


@check(warning=Above(0.001))
def duplicate_events(log: Profile) -> Finding:
    """Events after the first with the same user, item and time.

    Where `data.order_by` orders ties, they may be events of their own, and are only reported.

    ## Why it matters
    They are double logging, overlapping files, or quantities written as rows. When a split
    divides them, one copy gives the other away.

    ## How to fix
    Keep one of each: `preprocess: [{step: drop_duplicates}]`.
    """
    need(log.clock.kind != "position", "Without times, a duplicate cannot be told from a repeat.")
    return share_finding(
        log.patterns.duplicates.share(log.dataset),
        "events",
        f"[has|have] the {'user, item and time' if log.clock.ordered else 'user and item'} "
        "of an earlier row",
        "When a split divides such rows, one gives the other away.",
        limits={} if log.ties_ordered else None,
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
        "[repeats|repeat] an item that the same user had before",
        f"That is so for {users:,} of {counted(log.users, 'user')}.",
        details={"users": users, "total_users": log.users},
    )


@check(warning=Above(0.05))
def consecutive_repeats(log: Profile) -> Finding:
    """Events on the same item as their user's previous one.

    ## Why it matters
    They are often reloads, and the easiest thing to predict. In the SplitLight paper, keeping
    them takes SASRec's NDCG@10 on Dressipi from 0.1343 to 0.2168, but to 0.1225 on the targets
    that are no repeats.

    ## How to fix
    Decide whether repeats are part of the task, and mind that dropping items makes new ones.
    Collapse them last: `preprocess: [{step: drop_consecutive_repeats}]`.
    """
    need_order(log.clock)
    share = log.patterns.consecutive_repeats.share(log.dataset)
    so, details = "A model gains from copying the last item.", {}
    if share.count and log.clock.dated:
        without = log.log.distribution(lambda events: collapse(events).gaps)
        details["median_gap_s"] = log.gaps.median / log.clock.per_second
        if without.count:
            details["median_gap_without_s"] = without.median / log.clock.per_second
            with_them, without_them = map(duration, details.values())
            if with_them != without_them:
                so += f" The median gap is {with_them} with [it|them] and {without_them} without."
    are = "[repeats|repeat] the same user's previous item"
    copies = share.count and log.clock.ordered and 2 * causes.doubled(log) > share.count
    cause = "duplicate-events" if copies else None
    return share_finding(share, "events", are, so, details=details, cause=cause)
