"""What the log's times can and cannot tell."""

from splitaudit.checks.findings import Finding, need, need_dates, need_times, share_finding
from splitaudit.checks.registry import Above, Outside, check
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.shares import Share
from splitaudit.measuring.traffic import GAP, SPIKE, Episode, Rhythm
from splitaudit.phrases import counted, duration


@check(warning=Above(0))
def no_timestamps(log: Profile) -> Finding:
    """There is no time column, so training on the future could not be checked.

    ## Why it matters
    The most common fault of a split cannot be seen, nor ruled out. A split that was made
    without times almost always has it.

    ## How to fix
    Go back to the log with its times, and name the column: `--time timestamp`.
    """
    if log.clock.ordered:
        return Finding(0, "the data has times", "The data has a time column.", unit="count")
    return Finding(
        value=1,
        unit="count",
        headline="without times, training on the future could not be checked",
        message=f"None of the {log.events:,} events has a time, so the checks for leakage, ties "
        "and shift were skipped.",
    )


@check(warning=Above(0.05))
def timestamp_collisions(log: Profile) -> Finding:
    """Events after the first with the same user and time.

    ## Why it matters
    Their true order is unknown, yet sequential models learn whichever order the file has.
    Reordering ties has moved SASRec's NDCG@10 on MovieLens-1M by 9%.

    ## How to fix
    Order ties by a finer column, `data: {order_by: [position]}`, or at random, so that no
    pattern decides: `preprocess: [{step: shuffle_ties}]`.
    """
    need_times(log.clock)
    return share_finding(
        log.share_of_events(lambda events: events.tied),
        "events",
        "have the same time as their user's previous one",
        "Their true order is unknown.",
    )


@check(warning=Outside(0.9))
def ties_ordered_by_item(log: Profile) -> Finding:
    """Of neighbouring events with equal times and different items, those with ascending ids.

    Half is neutral. Ids are compared as numbers if all are numbers.

    ## Why it matters
    The file was sorted by item, and a sequential model learns that order as if it were taste.

    ## How to fix
    Remove the pattern: `preprocess: [{step: shuffle_ties}]`.
    """
    need_times(log.clock)
    order = log.tie_order
    one_sided = not order.total <= 10 * order.count <= 9 * order.total
    return share_finding(
        order,
        "pairs of tied events",
        "are in ascending order of item id",
        "Chance would give half" + (", so a model can learn the order." if one_sided else "."),
        cause="timestamp-collisions",
        cases=order.total,
    )


@check()
def coarse_timestamps(log: Profile) -> Finding:
    """The resolution of the times: the greatest common divisor of the gaps, in seconds.

    ## Why it matters
    A day means that only dates were logged. 64 or 128 seconds means that the times were once
    stored as 32-bit floats. Both create ties.

    ## How to fix
    Export the times again at full precision, as 64-bit integers.
    """
    need_dates(log.clock)
    need(log.resolution, "No user has events at two different times.")
    seconds = log.resolution / log.clock.per_second
    sign = ""
    if log.gaps.count - log.gaps.zeros >= 100:  # A few gaps may share a divisor by chance.
        sign = " The log has dates only." if seconds == 86_400 else sign
        sign = (
            " That is the mark of 32-bit floats."
            if seconds in (32, 64, 128, 65.536, 131.072)
            else sign
        )
    return Finding(
        value=seconds,
        unit="seconds",
        headline=f"the times have a resolution of {duration(seconds)}",
        message=f"Every gap between a user's events is a multiple of {duration(seconds)}.{sign}",
    )


@check(warning=Above(0))
def implausible_times(log: Profile) -> Finding:
    """Events far outside the bulk of the log, such as zeros or the year 2037.

    The bulk ends at a silence longer than both 90 days and twice the span of the middle 80% of
    the events.

    ## Why it matters
    A wrong time puts an event at the start or the end of its user's history, where it is
    always trained on or always the target.

    ## How to fix
    Keep the real period: `preprocess: [{step: time_range, from: 2020-01-01, until: 2025-01-01}]`.
    """
    need_dates(log.clock)
    bulk, spell = log.traffic.bulk, log.clock.spell
    share = Share(0, log.events)
    if bulk != log.log.span:
        share = log.share_of_events(lambda e: (e.time < bulk.first) | (e.time > bulk.last))
    first, until = (spell(time)[:10] for time in (bulk.first, bulk.last + log.clock.ticks(86_400)))
    return share_finding(
        share,
        "events",
        f"lie far outside the bulk of the log, {first} to {spell(bulk.last)[:10]}",
        "They sort to the very start or end of their users' histories.",
        fix="Keep the real period: "
        f"`preprocess: [{{step: time_range, from: {first}, until: {until}}}]`.",
    )


@check(warning=Above(0))
def logging_gaps(log: Profile) -> Finding:
    """Periods with under a tenth of the traffic of their neighbours.

    Days are held against the same weekday in the four weeks on either side; in a log of under
    three weeks, hours against the same hour. Periods that expect under 20 events never count.

    ## Why it matters
    Logging may have failed. Histories then lack events, and a test that falls there is small
    and not typical.

    ## How to fix
    Check that no file is missing, and keep cuts away from the gap, with `split.test_from` or a
    `time_range` step.
    """
    rhythm = rhythm_of(log)
    are = f"have under {GAP:.0%} of the usual traffic"
    return _episodes(log, rhythm, rhythm.gaps, are, "Events may be missing.")


@check()
def traffic_spikes(log: Profile) -> Finding:
    """Periods with over three times the traffic of their neighbours.

    The neighbours are the same as for `logging-gaps`.

    ## Why it matters
    A sale, a campaign or a crawler brings other users and other items than an ordinary day.

    ## How to fix
    Keep the test clear of a spike, or test on several periods: `split: {strategy: replay}`.
    """
    rhythm = rhythm_of(log)
    return _episodes(log, rhythm, rhythm.spikes, f"have over {SPIKE:g} times the usual traffic", "")


def rhythm_of(log: Profile) -> Rhythm:
    need_dates(log.clock)
    need(log.traffic.rhythm, "The log is under three days long, so nothing is usual yet.")
    assert log.traffic.rhythm
    return log.traffic.rhythm


def _episodes(log: Profile, rhythm: Rhythm, episodes: list[Episode], are: str, so: str) -> Finding:
    largest = sorted(episodes, key=lambda episode: -abs(episode.events - episode.expected))[:50]
    if largest:
        worst = largest[0]
        so = (
            f"The largest case is {counted(worst.periods, rhythm.period)} from "
            f"{log.clock.spell(worst.start)}, with {counted(worst.events, 'event')} against a "
            f"usual {worst.expected:,}. {so}"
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
    share = Share(sum(episode.periods for episode in episodes), rhythm.periods)
    return share_finding(share, f"{rhythm.period}s", are, so, details={"episodes": listed})
