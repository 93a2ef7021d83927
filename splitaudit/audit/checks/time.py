"""What the log's times can and cannot tell."""

from splitaudit.audit.findings import (
    FEW,
    Finding,
    agreeing,
    need,
    need_dates,
    need_item_order,
    need_sequences,
    need_time_column,
    need_unusual_periods,
    only_if,
    share_finding,
    ties_follow_ids,
)
from splitaudit.audit.measuring.histograms import DAY
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.measuring.traffic import GAP, SPIKE, Episode, UnusualPeriods
from splitaudit.audit.registry import Above, Outside, check
from splitaudit.audit.remedies import (
    ACCEPT_UNVERIFIED,
    NAME_THE_BASKET,
    NAME_THE_ORDER,
    SHUFFLE_TIES,
    Remedy,
    Situation,
    flags_a_minority,
    step,
)
from splitaudit.phrases import counted, duration, upper_first
from splitaudit.splitting.splitter import unit_of


def _can_be_dated(situation: Situation) -> bool:
    """Whether the split is supplied, and has the users and items by which a log is matched."""
    log = situation.log
    return situation.supplied and not (log.clock.dated or log.dataset.schema.absent_ids)


@check(
    unverified=Above(0),
    remedies=[
        Remedy(
            "Give the full log with its times beside the split, which is then dated from it, even "
            "under other ids: `splitaudit report LOG FOLDER`.",
            when=[_can_be_dated],
        ),
        "Go back to the log with its real times, and name their column with `--time`.",
        ACCEPT_UNVERIFIED,
    ],
)
def no_timestamps(log: Profile) -> Finding:
    """The data has no times by which the checks for leakage could compare users.

    That is so without a time column, with one time for nine in ten events or a placeholder for
    most, with a counter that restarts for each user or file, and with the row numbers of a file
    that is sorted by user. A waiver of this check accepts whatever else is unverified too. For a
    log without a split it is a warning.

    ## Why it matters
    The most common fault of a split cannot be seen, nor ruled out. A split that was made
    without times almost always has it.
    """
    if not log.time_fault:
        return Finding(0, "the data has times", "The data has a time column.", unit="count")
    return Finding(
        value=1,
        unit="count",
        headline=f"{log.time_fault}, so training on the future could not be checked",
        message=f"{upper_first(log.time_fault)}, so training on the future, ties and shifts in "
        "time could not be checked.",
    )


@check(
    warning=Above(0.05),
    remedies=[
        NAME_THE_BASKET,
        NAME_THE_ORDER,
        SHUFFLE_TIES,
        "State the order of ties beside the result.",
    ],
)
def timestamp_collisions(log: Profile) -> Finding:
    """Events after the first with the same user and time.

    Where `data.order_by` orders them, they are only reported. With `data.basket` it counts baskets.

    ## Why it matters
    Their true order is unknown, yet sequential models learn whichever order the file has.
    In the SplitLight paper, reordering them takes SASRec's NDCG@10 on MovieLens-1M from 0.1861
    to 0.1685.
    """
    need_sequences(log)
    need_time_column(log.clock)
    return share_finding(
        log.patterns.tied.share(log.dataset),
        f"{unit_of(log.log)}s",
        f"[has|have] the same time as the same {log.user_noun}'s previous one",
        "`data.order_by` decides the order."
        if log.provenance.ties_ordered
        else "The true order is unknown.",
        limits={} if log.provenance.ties_ordered else None,
        cause="duplicate-events" if log.ties_are_duplicates else None,
    )


@check(
    warning=Above(0),
    error=Above(0.01),
    remedies="Give `data.basket` a column that names one order or visit, or else `none`.",
)
def long_baskets(log: Profile) -> Finding:
    """Events that happened over a day after the first of their basket.

    ## Why it matters
    A basket has the time of its first event. If its id is used again, or a cart stays open for
    weeks, the later events are taken for the past, and no other check can see them leak.
    """
    only_if(log.dataset.schema.has_baskets, "No basket column was given (data.basket).")
    need(log.clock.dated, "The times are no dates, so they measure no duration.")
    return share_finding(
        log.share_of_events(lambda events: events.backdated),
        "events",
        "happened over a day after [its|their] basket began",
        "A basket has the time of its first event, so training on the future may go unseen.",
    )


@check(
    warning=Outside(0.9),
    remedies=["Export the log again in the order in which it was recorded.", SHUFFLE_TIES],
)
def ties_ordered_by_item(log: Profile) -> Finding:
    """Of neighbouring events with equal times and different items, those with ascending ids.

    Half is neutral. Ids are compared as numbers if all are numbers.

    ## Why it matters
    The file was sorted by item, and a sequential model learns that order as if it were taste.
    """
    need_sequences(log)
    need_time_column(log.clock)
    need_item_order(log)
    order = log.tie_order
    found = share_finding(
        order,
        "pairs of tied events",
        "[is|are] in ascending order of item id",
        cause="timestamp-collisions",
        cases=order.total,
    )
    so = ", so a model can learn the order" if ties_follow_ids(log) else ""
    return found.followed_by(f"Chance would give half{so}.")


@check(remedies="Export the times again at full precision, as 64-bit integers.")
def coarse_timestamps(log: Profile) -> Finding:
    """The resolution of the times: the greatest common divisor of the gaps, in seconds.

    ## Why it matters
    A day means that only dates were logged. 64 or 128 seconds means that the times were once
    stored as 32-bit floats. Both create ties.
    """
    need_sequences(log)
    need_dates(log)
    need(log.resolution, "No user has events at two different times.")
    seconds = log.resolution / log.clock.per_second
    floats = seconds in (32, 64, 128, 65.536, 131.072)
    sign = " The log has dates only." if log.dates_only else ""
    sign = " That is the mark of 32-bit floats." if floats else sign
    if log.gaps.count - log.gaps.zeros < FEW:  # A few gaps may share a divisor by chance.
        sign = ""
    step = duration(seconds) if seconds <= 60 or seconds % 3600 == 0 else f"{seconds:,.12g} seconds"
    return Finding(
        value=seconds,
        unit="seconds",
        headline=f"the times have a resolution of {step}",
        message=f"Every gap between a {log.user_noun}'s events is a multiple of {step}.{sign}",
    )


@check(
    warning=Above(0),
    remedies=[
        "Look at the example rows, and mend their times or leave them out.",
        Remedy(
            "Keep the real period",
            step("time_range", **{"from": "2020-01-01", "until": "2025-01-01"}),
            [flags_a_minority],
        ),
    ],
)
def implausible_times(log: Profile) -> Finding:
    """Events dated long before or after all the others, as placeholders are.

    The bulk of the log ends at a silence longer than both 90 days and twice the span of the
    middle 80% of the events.

    ## Why it matters
    A wrong time puts an event at the start or the end of its user's history, where it is
    always trained on or always the target.
    """
    need_dates(log)
    bulk, formatted = log.traffic.bulk, log.clock.format
    share = Share(0, log.events)
    if bulk != log.log.span:
        share = log.share_of_events(lambda e: (e.time < bulk.first) | (e.time > bulk.last))
    first, until = (formatted(time)[:10] for time in (bulk.first, bulk.last + log.clock.ticks(DAY)))
    return share_finding(
        share,
        "events",
        f"[lies|lie] far outside the bulk of the log, {first} to {formatted(bulk.last)[:10]}",
        "Such an event sorts to the very start or end of its user's history.",
        values={"from": first, "until": until},
    )


@check(
    warning=Above(0),
    remedies="Check that no file is missing, and keep the cuts of a split away from the gap.",
)
def logging_gaps(log: Profile) -> Finding:
    """Periods with under a tenth of the traffic of their neighbours.

    Days are held against the same weekday in the four weeks on either side; in a log of under
    three weeks, hours against the same hour. Periods that expect under 20 events, or 200
    impressions, never count, nor do falls that are ordinary in so bursty a log, nor the trickle
    before logging began.

    ## Why it matters
    Logging may have failed. Histories then lack events, and a test that falls there is small
    and not typical.
    """
    unusual = need_unusual_periods(log)
    are = f"[has|have] under {GAP:.0%} of the usual traffic"
    closed = ", or the service closed" if unusual.period == "hour" or unusual.periods < 21 else ""
    return _episode_finding(log, unusual, unusual.gaps, are, f"Events may be missing{closed}.")


@check(remedies="Keep the test clear of a spike, or test on several periods and compare them.")
def traffic_spikes(log: Profile) -> Finding:
    """Periods with over three times the traffic of their neighbours.

    The neighbours are the same as for `logging-gaps`.

    ## Why it matters
    A sale, a campaign or a crawler brings other users and other items than an ordinary day.
    """
    unusual = need_unusual_periods(log)
    are = f"[has|have] over {SPIKE:g} times the usual traffic"
    return _episode_finding(log, unusual, unusual.spikes, are, "")


def _episode_finding(
    log: Profile, unusual: UnusualPeriods, episodes: list[Episode], are: str, so: str
) -> Finding:
    """The share of periods that are in these episodes, with the largest one described."""
    largest = sorted(episodes, key=lambda episode: -abs(episode.events - episode.expected))[:50]
    if largest:
        worst = largest[0]
        so = (
            f"{'The largest case is' if largest[1:] else 'That is'} "
            f"{counted(worst.periods, unusual.period)} from {log.clock.format(worst.start)}, with "
            f"{counted(worst.events, 'event')} against a usual {worst.expected:,}. {so}"
        )
    listed = [
        {
            "start": log.clock.instant(episode.start),
            "end": log.clock.instant(episode.end),
            "events": episode.events,
            "expected": episode.expected,
        }
        for episode in sorted(largest)
    ]
    share = Share(sum(episode.periods for episode in episodes), unusual.judged)
    found = share_finding(share, f"{unusual.period}s", are, so, details={"episodes": listed})
    if quiet := unusual.periods - unusual.judged:
        rest = agreeing(f"{counted(quiet, f'more {unusual.period}')} [is|are] too quiet", quiet)
        return found.followed_by(f"{rest} to judge.")
    return found
