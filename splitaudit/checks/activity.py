"""How events are spread over users and items, and what preprocessing took."""

import math

import numpy as np

from splitaudit.checks.findings import Finding, share_finding
from splitaudit.checks.needs import need_dates
from splitaudit.checks.registry import Above, check
from splitaudit.measuring.bins import DAY, SECONDS
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.shares import Flagged, Share
from splitaudit.phrases import counted, duration, percent


@check()
def one_day_users(log: Profile) -> Finding:
    """Users whose events all lie within 24 hours.

    ## Why it matters
    Such a history is one sitting, often of ratings for things seen long before. Its order is
    that of the interface, and under a time cut its user is either all past or all future.

    ## How to fix
    Treat the log as sessions, or do not rest a claim about long-term interest on it.
    """
    need_dates(log.clock)
    assert log.log.span
    lifetime, timeframe = (
        t / log.clock.per_second for t in (log.lifetimes.median, log.log.span.length)
    )
    return share_finding(
        Share(int(log.lifetimes.below_marks[np.searchsorted(SECONDS, DAY)]), log.users),
        "users",
        "[was|were] active for less than a day",
        f"The median user lasts {duration(lifetime)} of the log's {duration(timeframe)}.",
        details={"median_lifetime_s": lifetime, "timeframe_s": timeframe},
    )


@check()
def short_histories(log: Profile) -> Finding:
    """Users with under 5 events.

    ## Why it matters
    They give a model little to go on, and most papers filter them out, which makes the task
    easier than it is in use.

    ## How to fix
    To compare with those papers: `preprocess: [{step: core, users: 5, items: 5}]`.
    """
    short = int(log.user_events.below(np.array([5]))[0])
    return share_finding(Share(short, log.users), "users", "[has|have] under 5 events")


@check(warning=Above(0.1))
def heavy_users(log: Profile) -> Finding:
    """Events from users who are far more active than the rest.

    Far means over 50 times the median user, and beyond Tukey's outer fence on a logarithmic
    scale. Among fewer than ten users they are only reported.

    ## Why it matters
    They are usually bots or an id that all guests share, and they decide what looks popular.

    ## How to fix
    Look at the example rows to see who they are. Drop them:
    `preprocess: [{step: drop_heavy_users, above: 1000}]`.
    """
    lengths = log.user_events
    low, median, high = lengths.at_rank(np.array([1, 2, 3]) * (log.users - 1) // 4).tolist()
    usual = max(high**4 // low**3, 50 * median)
    heavy = lengths.where(lengths.values > usual)
    examples = []
    if heavy.total:
        firsts = log.log.summarise(lambda e: Flagged.of(e.first.of_users(e.lengths > usual), 0))
        examples = firsts.share(log.dataset).examples
    return share_finding(
        Share(int(heavy.values @ heavy.counts), log.events, examples),
        "events",
        f"[comes|come] from users with over {usual:,} events",
        f"That is {counted(heavy.total, 'user')}, where the median user has {median:,}.",
        details={"users": heavy.total, "above": usual},
        values={"above": usual},
        limits={} if log.users < 10 else None,
    )


@check()
def popularity_skew(log: Profile) -> Finding:
    """Events on the most popular 1% of the items.

    ## Why it matters
    The more events the head takes, the better popularity does, and the less the metric says
    about the long tail.

    ## How to fix
    Report a popularity baseline, and the head and the tail apart: `splitaudit impact` does both.
    """
    counts = log.item_events
    running = np.cumsum(np.repeat(counts.values, counts.counts)[::-1])
    items = len(running)
    tops = [math.ceil(items * percentage / 100) for percentage in range(1, 101)]
    tail = 1 - (int(np.searchsorted(running * 5, log.events * 4)) + 1) / items
    return share_finding(
        Share(int(running[tops[0] - 1]), log.events),
        "events",
        f"[is|are] on the top 1% of items ({tops[0]:,} of {items:,})",
        f"The least popular {percent(tail)} of items share a fifth of the events or less."
        if tail
        else "",
        details={"long_tail": tail, "curve": (running[np.array(tops) - 1] / log.events).tolist()},
    )


@check(warning=Above(0.5), on="prepared")
def filter_loss(log: Profile) -> Finding:
    """Users whom preprocessing removed.

    Where it is `sample_users` or `time_range` that takes the share over half, it is only reported.

    ## Why it matters
    The metric then describes the most active users, and not the audience.

    ## How to fix
    Loosen the step that removes the most, or state whom the result is about.
    """
    steps = log.ledger[1:]
    before, after = steps[0].before if steps else log.log.size, log.log.size
    events, items = 1 - after.events / before.events, 1 - after.items / before.items
    # Sessions take the users' place, so from that step on it is they who are counted.
    start = max((n + 1 for n, entry in enumerate(steps) if entry.step == "sessionize"), default=0)
    users, steps = steps[start - 1].after.users if start else before.users, steps[start:]
    filters = [entry for entry in steps if entry.step not in ("sample_users", "time_range")]
    kept = math.prod(entry.after.users / entry.before.users for entry in filters)
    most = max(steps, key=lambda entry: entry.before.users - entry.after.users, default=None)
    return share_finding(
        Share(users - after.users, users),
        "sessions" if start else "users",
        "[was|were] removed by preprocessing",
        f"The `{most and most.step}` step took the most. In all, {percent(events)} of the events "
        f"and {percent(items)} of the items are gone, so the result speaks for the rest alone.",
        details={"events": events, "items": items},
        limits={} if kept >= 0.5 > after.users / users else None,
    )
