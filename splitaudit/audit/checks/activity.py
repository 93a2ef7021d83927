"""How events are spread over users and items, and what preprocessing took."""

import math
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from splitaudit.audit.findings import (
    Finding,
    need,
    need_dates,
    need_items,
    need_sequences,
    need_users,
    share_finding,
)
from splitaudit.audit.measuring.histograms import DAY, SECONDS
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Flagged, Share
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import Remedy, flags_a_minority, step
from splitaudit.phrases import counted, duration, percent
from splitaudit.preprocessing.step import POSITIVES
from splitaudit.results import Size

_SAMPLING_STEPS = ("sample_users", "time_range", POSITIVES)


@check(remedies="Treat the log as sessions, or do not rest a claim about long-term interest on it.")
def one_day_users(log: Profile) -> Finding:
    """Users whose events all lie within 24 hours.

    ## Why it matters
    Such a history is one sitting, often of ratings for things seen long before. Its order is
    that of the interface, and under a time cut its user is either all past or all future.
    """
    need_sequences(log)
    need_dates(log)
    assert log.log.span
    lifetime, timeframe = (
        t / log.clock.per_second for t in (log.lifetimes.median, log.log.span.length)
    )
    return share_finding(
        Share(int(log.lifetimes.below_marks[np.searchsorted(SECONDS, DAY)]), log.users),
        f"{log.user_noun}s",
        "[was|were] active for less than a day",
        f"The median {log.user_noun} lasts {duration(lifetime)} of the log's "
        f"{duration(timeframe)}.",
        details={"median_lifetime_s": lifetime, "timeframe_s": timeframe},
    )


@check(
    remedies=[
        "State whether they are kept.",
        Remedy("To compare with those papers", step("core", users=5, items=5), [flags_a_minority]),
    ]
)
def short_histories(log: Profile) -> Finding:
    """Users with under 5 events.

    ## Why it matters
    They give a model little to go on, and most papers filter them out, which makes the task
    easier than it is in use.
    """
    need_sequences(log)
    short = int(log.user_events.below(np.array([5]))[0])
    return share_finding(Share(short, log.users), f"{log.user_noun}s", "[has|have] under 5 events")


@check(
    warning=Above(0.1),
    remedies=[
        "Look at the example rows to see who they are.",
        Remedy("If they are no people, drop them", step("drop_heavy_users", above=1000)),
    ],
)
def heavy_users(log: Profile) -> Finding:
    """Events from users who are far more active than the rest.

    Far means over 50 times the median user, and beyond Tukey's outer fence on a logarithmic
    scale. Among fewer than ten users they are only reported.

    ## Why it matters
    They are usually bots or an id that all guests share, and they decide what looks popular.
    """
    need_users(log)
    lengths = log.user_events
    low, median, high = lengths.at_rank(np.array([1, 2, 3]) * (log.users - 1) // 4).tolist()
    usual = max(high**4 // low**3, 50 * median)
    heavy = lengths.where(lengths.values > usual)
    examples = []
    if heavy.total:
        firsts = log.log.summarise(lambda e: Flagged.of(e.of_users(e.lengths > usual).first, 0))
        examples = firsts.share(log.dataset).examples
    return share_finding(
        Share(int(heavy.values @ heavy.counts), log.events, examples),
        "events",
        f"[comes|come] from {log.user_noun}s with over {usual:,} events",
        f"That is {counted(heavy.total, log.user_noun)}, where the median "
        f"{log.user_noun} has {median:,}.",
        details={"users": heavy.total, "above": usual},
        values={"above": usual},
        limits={} if log.users < 10 else None,
    )


@check(
    remedies="Report a popularity baseline, and the head and the tail apart: `splitaudit impact` "
    "does both."
)
def popularity_skew(log: Profile) -> Finding:
    """Events on the most popular 1% of the items.

    ## Why it matters
    The more events the head takes, the better popularity does, and the less the metric says
    about the long tail.
    """
    need_items(log)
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


@check(
    warning=Above(0.5),
    on="prepared",
    remedies="Loosen the step that removes the most, or state whom the result is about.",
)
def filter_loss(log: Profile) -> Finding:
    """Users whom preprocessing removed, or the events of the type that it hit hardest.

    An event type takes the users' place if it lost over half of its 20 or more events, and more
    than they did. Types that a `filter` step on their column leaves out do not count. Where it is
    `sample_users`, `time_range` or the dropping of negatives that takes the share over half, it is
    only reported. After `sessionize` it counts the real users who have no session left.

    ## Why it matters
    The metric then describes the most active users, and not the audience.
    """
    steps = _steps(log)
    is_split = any(file.subset for file in log.dataset.files)
    need(steps or not is_split, "What was filtered out before these files were written is unknown.")
    need_users(log)
    need_items(log)
    before, after = steps[0].before if steps else log.log.size, log.log.size
    events, items = 1 - after.events / before.events, 1 - after.items / before.items
    start = max((n + 1 for n, entry in enumerate(steps) if entry.step == "sessionize"), default=0)
    users, left = before.users, log.real_users
    things = "real users" if start else f"{log.user_noun}s"
    sessions = steps[start - 1].after.users if start else 0
    if start and not log.dataset.schema.sessionized:
        # An export's numbered ids hide the real users.
        users, things, steps = sessions, "sessions", steps[start:]
    steps = [entry for entry in steps if entry.step != "sessionize"]
    filters = [entry for entry in steps if entry.step not in _SAMPLING_STEPS]
    kept = math.prod(entry.after.users / entry.before.users for entry in filters)
    most = _costliest_step(log)
    name, lost = _hardest_hit_type(log)
    if lost.count > lost.total * max(0.5, 1 - left / users):
        return share_finding(
            lost,
            f"events of the type `{name}`",
            "[was|were] removed by preprocessing",
            f"Of all events, {percent(events)} are gone.",
            details={"events": events, "items": items, "event_type": name},
        )
    found = share_finding(
        Share(users - left, users),
        things,
        "[was|were] removed by preprocessing",
        f"The `{most}` step took the most. In all, {percent(events)} of the events "
        f"and {percent(items)} of the items are gone, so the result speaks for the rest alone.",
        details={"events": events, "items": items},
        limits={} if kept >= 0.5 > left / users else None,
    )
    if start and log.dataset.schema.sessionized:
        gone = f"{sessions - after.users:,} of the {sessions:,} sessions are gone."
        return found.followed_by(gone)
    return found


class _CountedStep(NamedTuple):
    step: str
    before: Size
    after: Size


def _steps(log: Profile) -> list[_CountedStep]:
    """The steps of preprocessing whose users and items the ledger counts."""
    return [
        _CountedStep(entry.step, entry.before, entry.after)
        for entry in log.provenance.ledger[1:]
        if isinstance(entry.before, Size) and isinstance(entry.after, Size)
    ]


def _costliest_step(log: Profile) -> str:
    """The step that removed the most users.

    After `sessionize` the ledger counts sessions, so the users who went from then on are put down
    to the step that removed the most sessions.
    """
    steps = _steps(log)
    losses = [(entry.before.users - entry.after.users, entry.step) for entry in steps]
    start = next((n for n, entry in enumerate(steps) if entry.step == "sessionize"), len(steps))
    earlier, later = losses[:start], losses[start + 1 :]
    if later and log.dataset.schema.sessionized:
        later = [(steps[start].before.users - log.real_users, max(later, key=itemgetter(0))[1])]
    return max(earlier + later, key=itemgetter(0), default=(0, "split"))[1]


def _hardest_hit_type(log: Profile) -> tuple[str, Share]:
    """The event type that lost the greatest share, not counting what sampling was asked to take."""
    sampled = [entry for entry in log.provenance.ledger if entry.step in _SAMPLING_STEPS]
    asked = math.prod(entry.after.events / entry.before.events for entry in sampled)
    left = log.event_types
    losses = {
        name: Share(count - left.get(name, 0), count)
        for name, count in sorted(log.raw.event_types.items())
        if count * asked >= 20 and left.get(name, 0) < count * asked / 2
        if name in left or not log.provenance.picks_event_types
    }
    return max(losses.items(), key=lambda x: x[1].count / x[1].total, default=("", Share(0, 0)))
