"""The same item, again."""

import numpy as np

from splitaudit.audit.findings import (
    Finding,
    need,
    need_identity,
    need_order,
    need_sequences,
    share_finding,
)
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import DUPLICATES, Remedy, Situation, flags_a_minority, step
from splitaudit.data.schema import Role
from splitaudit.phrases import counted, duration
from splitaudit.preprocessing.steps import collapse


def _has_one_kind_of_event(situation: Situation) -> bool:
    """With several kinds, the purchase after a view is a repeat too, and must not be dropped."""
    return len(situation.log.event_types) < 2 and "label" not in situation.log.dataset.schema.roles


@check(warning=Above(0.001), remedies=DUPLICATES)
def duplicate_events(log: Profile) -> Finding:
    """Events after the first with the same user, item, time, event type and label.

    Rows that differ in a `data.order_by` column are no duplicates. An export is read without those
    columns, so there they are only reported. Rows of different requests or positions are none
    either. Impressions with coarse times and no requests may well show an item twice, so there
    too they are only reported.

    ## Why it matters
    They are double logging, overlapping files, or quantities written as rows. When a split
    divides them, one copy gives the other away.
    """
    need_identity(log)
    need(log.clock.kind != "position", "Without times, a duplicate cannot be told from a repeat.")
    roles = log.dataset.schema.roles
    is_coarse = not log.clock.dated or log.precision >= log.clock.ticks(60)
    shown_again = log.is_impressions and is_coarse and Role.REQUEST not in roles
    return share_finding(
        log.patterns.duplicates.share(log.dataset),
        "events",
        f"[has|have] the {'user, item and time' if log.clock.ordered else 'user and item'} "
        "of an earlier row",
        "When a split divides such rows, one gives the other away.",
        limits={} if log.lacks_tiebreaks or shown_again else None,
    )


@check(
    remedies=[
        "State whether repeats are part of the task.",
        Remedy(
            "If only new items are of interest",
            step("drop_repeats", keep="first"),
            [flags_a_minority, _has_one_kind_of_event],
        ),
    ]
)
def repeat_events(log: Profile) -> Finding:
    """Events after the first with the same user and item.

    ## Why it matters
    With many repeats the task is mostly to predict a return, and filtering seen items from the
    recommendations is wrong.
    """
    need_sequences(log)
    repeats = log.user_repeats
    users = repeats.total - int(repeats.below(np.array([1]))[0])
    return share_finding(
        Share(int(repeats.values @ repeats.counts), log.events),
        "events",
        f"[repeats|repeat] an item that the same {log.user_noun} had before",
        f"That is so for {users:,} of {counted(log.users, log.user_noun)}.",
        details={"users": users, "total_users": log.users},
    )


@check(
    warning=Above(0.05),
    remedies=[
        Remedy(
            "Decide whether repeats are part of the task, and mind that dropping items makes new "
            "ones."
        ),
        Remedy(
            "If they are not, collapse them last",
            step("drop_consecutive_repeats"),
            [flags_a_minority],
        ),
    ],
)
def consecutive_repeats(log: Profile) -> Finding:
    """Events with the item, event type and label of their user's previous one.

    ## Why it matters
    They are often reloads, and the easiest thing to predict. In the SplitLight paper, keeping
    them takes SASRec's NDCG@10 on Dressipi from 0.1343 to 0.2168, but to 0.1225 on the targets
    that are no repeats.
    """
    need_sequences(log)
    need_order(log.clock)
    share = log.patterns.consecutive_repeats.share(log.dataset)
    so, details = "A model gains from copying the last item.", {}
    if share.count and log.clock.dated and log.gaps.count:
        without = log.log.distribution(lambda events: collapse(events).gaps)
        details["median_gap_s"] = log.gaps.median / log.clock.per_second
        if without.count:
            details["median_gap_without_s"] = without.median / log.clock.per_second
            with_them, without_them = map(duration, details.values())
            if with_them != without_them:
                so += f" The median gap is {with_them} with [it|them] and {without_them} without."
    are = f"[repeats|repeat] the same {log.user_noun}'s previous item"
    copies = share.count and log.clock.ordered and 2 * log.patterns.doubled > share.count
    cause = "duplicate-events" if copies else None
    return share_finding(share, "events", are, so, details=details, cause=cause)
