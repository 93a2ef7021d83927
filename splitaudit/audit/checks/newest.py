"""Whether the log's newest days are like the weeks before them, and whether it has stopped."""

from dataclasses import replace
from typing import Any

import numpy as np

from splitaudit.audit.checks.segments import (
    SEGMENT_LIMIT,
    TYPE_LIMIT,
    are_sound,
    column_limits,
    differences_in_words,
    together,
    values_at_fault,
)
from splitaudit.audit.findings import Finding, Skip, need, need_dates, only_if
from splitaudit.audit.measuring.histograms import DAY
from splitaudit.audit.measuring.newest import FEWEST_DAYS, MOMENTS, Daily, NewestData, NewestDays
from splitaudit.audit.measuring.segments import WEEKDAYS, MixDifference
from splitaudit.audit.measuring.variation import categories, shares_of
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import Remedy, step
from splitaudit.data.arrays import Array
from splitaudit.data.schema import Role
from splitaudit.phrases import counted, duration, listing, percent
from splitaudit.results import DailyFigure

_VOLUME, _RHYTHM, _NEW_IDS, _RESENT = 0.45, 0.15, 0.1, 0.02
_MOST_DRAWN = 6
_PARTIAL = "A split may hold only part of the newest days. Give the full log too."
_IF_MEANT = "If the change is meant, accept it with a new baseline or a waiver."


@check(
    warning=Above(_VOLUME),
    remedies=[
        "Check that every file of those days has arrived, and only once. For a holiday or a sale, "
        "accept it with a new baseline or a waiver.",
        Remedy("To end the log before those days", step("time_range", until="2025-01-01")),
    ],
)
def newest_volume(newest: NewestData) -> Finding:
    """How far one of the last days is from its usual number of events: 1 less their ratio.

    Each of the last seven days is held against the median of the same weekday in the four weeks
    before; in a log of under three weeks, the last two against the four days before. A last day
    that is not over is held against the same hours. A day counts only beyond the variation of the
    five weeks before, and a rise only from four times the usual.

    ## Why it matters
    A late partition or a failed collector thins the very days on which a model is tested, and
    the freshest part of what it is trained on.
    """
    days = _need_days(newest)
    daily = days.volume
    need(
        days.shows_an_outage or (days.count >= 21 and any(daily.size[-days.judged :] > _VOLUME)),
        "The log's days are too few or too uneven to tell an outage.",
    )
    _need_whole_days(newest, daily, _VOLUME)
    day = _worst_day(days, daily)
    events, usual = int(daily.observed[day, 0]), daily.usual[day, 0]
    part = f"{events / usual:.1f} times" if events > usual else f"{percent(events / usual)} of"
    said = f"has {counted(events, 'event')} against a usual {usual:,.0f}."
    unusual, start = newest.log.traffic.unusual_periods, days.start_of(day)
    in_gap = unusual and any(gap.start <= start < gap.end for gap in unusual.gaps)
    return replace(
        _finding(days, daily, _VOLUME, f"has {part} its usual events", said),
        cause="logging-gaps" if in_gap else None,
        values={"until": days.date_of(_onset(days, daily, _VOLUME, of_newest=False))},
        figures=[_by_day(days, daily, _VOLUME, "newest-volume", "Events by day", unit="count")],
    )


@check(
    warning=Above(SEGMENT_LIMIT),
    remedies=[
        "Look for a release or a change in the pipeline that lost or renamed the value.",
        _IF_MEANT,
    ],
)
def newest_mix(newest: NewestData) -> Finding:
    """The share of one of the last days that is missing or overweight in one column.

    The columns are the event types and `data.segments`. Days are compared as for `newest-volume`,
    and values as for `segment-shift`. The limit for event types is 0.1%. So it is for the labels
    of impressions, whose odds must change by a factor of five.

    ## Why it matters
    When one platform or one kind of event stops arriving, the total hardly shows it.
    """
    log, columns = newest.log, categories(newest.log.log)
    only_if(
        columns or log.is_impressions, "The data has no event types or segments (data.segments)."
    )
    days, found = _need_days(newest), dict[str, Finding]()
    for name, key in columns.items():
        if isinstance(key, tuple) and not are_sound(key, found):
            continue
        values, daily = days.mix(key)
        if isinstance(key, tuple) and not any(daily.size[-days.judged :] > SEGMENT_LIMIT):
            continue
        day, limits = _worst_day(days, daily), column_limits(name, key)
        _need_whole_days(newest, daily, limits["warning"])
        unusual = daily.unusual[day]
        own = MixDifference(values, daily.observed[day], daily.usual[day], unusual, unusual)
        said = f"is unusual by {name}. {differences_in_words(own, 'usually')}"
        one = _finding(days, daily, limits["warning"], f"is unusual by {name}", said)
        weights = np.fmax(own.shares, own.usual)
        ranked = np.lexsort((-weights, -np.abs(own.shares - own.usual) * unusual))[:_MOST_DRAWN]
        drawn = (
            days,
            daily,
            limits["warning"],
            "newest-mix",
            f"Share of each day's events by {name}",
        )
        figures = [
            _by_day(*drawn, at, column=name, value=values[at]) for at in ranked if weights[at]
        ]
        found[name] = replace(one, details=one.details | values_at_fault(own), figures=figures)
    if log.is_impressions:
        daily, name = days.positives, log.dataset.schema.roles[Role.LABEL]
        said = _share_in_words(days, daily, "with a positive label")
        title = "Share of each day's impressions with a positive label"
        found[name] = replace(
            _finding(days, daily, TYPE_LIMIT, "has an unusual share of positive labels", said),
            remedies=[Remedy("Check that the labels were joined, or wait until they have come.")],
            figures=[_by_day(days, daily, TYPE_LIMIT, "newest-mix", title, column=name)],
        )
    return together(found, f"{_compared(days)} by {listing([*found])}.")


@check(
    warning=Above(_RHYTHM),
    remedies="Check that the times are still written in one zone, that they are those of the "
    "events and not of a late upload, and that no hours are missing.",
)
def newest_rhythm(newest: NewestData) -> Finding:
    """The share of one of the last days' events that has moved to another stretch of hours.

    That is Kuiper's distance from the usual hours. Days are compared as for `newest-volume`. A move
    by one hour, as summer time makes, is allowed.

    ## Why it matters
    A clock that moved puts events on the wrong side of a cut, and out of order with the others.
    """
    only_if(not newest.log.dates_only, "The log has dates only.")
    days = _need_days(newest)
    daily = days.rhythm
    _need_whole_days(newest, daily, _RHYTHM)
    day = _worst_day(days, daily)
    own, usual = daily.observed[day], daily.usual[day]
    said = (
        f"has {percent(daily.size[day])} of its events at other hours than usual. Its busiest hour "
        f"begins at {own.argmax():02}:00, and usually at {usual.argmax():02}:00."
    )
    if moved := _hours_moved(days, day):
        way = "later" if moved > 0 else "earlier"
        said += f" It looks like a usual day moved about {duration(abs(moved) * 3600)} {way}."
    hours = DailyFigure(
        check="newest-rhythm",
        title=f"Share of events by hour on {days.date_of(day)}",
        labels=[f"{hour:02}:00" for hour in range(24)],
        observed=_known(own),
        usual=_known(usual),
    )
    found = _finding(days, daily, _RHYTHM, "has its events at unusual hours", said)
    return replace(found, figures=[hours])


@check(
    warning=Above(_NEW_IDS),
    remedies=[
        "Check that the ids are written as before: the same prefix, case, hash and type, and that "
        "new ones still reach the log.",
        _IF_MEANT,
    ],
)
def newest_ids(newest: NewestData) -> Finding:
    """The change in the share of a day's events whose user, or item, first appears on that day.

    Days are compared as for `newest-volume`. It counts where the odds change by a factor of five.

    ## Why it matters
    Ids in a new form make every user or item a stranger, and cut them off from their history.
    """
    days, schema, found = _need_days(newest), newest.log.dataset.schema, {}
    for role in (role for role in (Role.USER, Role.ITEM) if role in schema.roles):
        daily, name = days.new_ids(role), schema.roles[role]
        if daily.observed[day := _worst_day(days, daily), 0] < daily.usual[day, 0]:
            _need_whole_days(newest, daily, _NEW_IDS)
        said = _share_in_words(days, daily, f"with a new {role}")
        title = f"Share of each day's events with a new {role}"
        # In a log's first days all ids are new, so a median that they sway shows nothing usual.
        is_swayed = (np.arange(days.count) < 3 * days.cycle) & ~(daily.size > _NEW_IDS)
        shown = daily._replace(usual=np.where(is_swayed[:, None], np.nan, daily.usual))
        found[name] = replace(
            _finding(days, daily, _NEW_IDS, f"has an unusual share of new {role}s", said),
            figures=[_by_day(days, shown, _NEW_IDS, "newest-ids", title, column=name)],
        )
    only_if(found, "The data has no users and no items.")
    return together(found, f"{_compared(days)} by their new ids in {listing([*found])}.")


@check(
    warning=Above(_RESENT),
    remedies="Look for a client that retries, or a file that was loaded twice, and remove the "
    "copies where they arise.",
)
def newest_repeats(newest: NewestData) -> Finding:
    """The rise in the share of a day's events that repeat a row from at most ten seconds before.

    A repeat has the same user, item, event type and label. Days are compared as for
    `newest-volume`.

    ## Why it matters
    Rows that are sent twice with a new time are no duplicates to any filter, yet each gives the
    other away and doubles its weight.
    """
    log = newest.log
    only_if(log.dataset.schema.has_users and log.dataset.schema.has_items, "Rows have no ids.")
    days = _need_days(newest)
    daily = days.repeats
    when = "of the same date" if log.dates_only else f"from at most {MOMENTS} seconds before"
    said = _share_in_words(days, daily, f"repeating a row {when}")
    title = "Share of each day's events that were sent twice"
    return replace(
        _finding(days, daily, _RESENT, "has rows that were sent twice", said),
        figures=[_by_day(days, daily, _RESENT, "newest-repeats", title)],
    )


@check(
    error=Above(2 * DAY),
    remedies="Restart the job that writes the log, or check that the audit reads its newest files.",
)
def stale_log(newest: NewestData) -> Finding:
    """The age of the newest event, in seconds.

    The limit is `data.fresh_within`, and without that the check does not apply. Events in the
    future do not count, nor do stragglers of up to a thousandth of a day's traffic. A date without
    a time counts from the end of its day.

    ## Why it matters
    A log that has stopped passes every other check, night after night.
    """
    limit = only_if(newest.fresh_within, "No age was given for the log (data.fresh_within).")
    log, time = newest.log, newest.newest_time
    if time is None:
        raise Skip("All events lie in the future, so the log's age is unknown.")
    age = newest.now - time / log.clock.per_second - DAY * log.dates_only
    old = duration(age := max(round(age), 0))
    return Finding(
        age,
        f"the log stopped {old} ago",
        f"The log's traffic ends at {log.clock.format(time)} ({log.clock.zone}), {old} ago.",
        "seconds",
        limits={"error": limit},
    )


def _need_days(newest: NewestData) -> NewestDays:
    """The newest days. Skips the check unless the log can tell what a usual day is."""
    only_if(newest.log.clock.dated, "The data has no dates, and so no days.")
    need_dates(newest.log)
    need(newest.supplied_cuts is not None, _PARTIAL)
    need(newest.days.count >= FEWEST_DAYS, "The log is too short to tell what a usual day is.")
    need(newest.days.is_busy, "The log is too sparse to tell what a usual day is.")
    return newest.days


def _need_whole_days(newest: NewestData, daily: Daily, limit: float) -> None:
    """Skips the check if the days turn unusual just where a supplied split's targets begin.

    The split may have left out cold cases or some traffic. That is no fault of the log, and
    `segment-shift` reports it.
    """
    days = newest.days
    if newest.supplied_cuts and any(daily.size[-days.judged :] > limit):
        onset = days.start_of(_onset(days, daily, limit))
        near = newest.log.clock.ticks(DAY)
        need(
            all(abs(onset - cut) > near for cut in newest.supplied_cuts),
            f"The days change where the targets begin. {_PARTIAL}",
        )


def _worst_day(days: NewestDays, daily: Daily) -> int:
    """The judged day that is furthest off, or of equal ones the newest."""
    sizes = daily.size[-days.judged :]
    need(not np.isnan(sizes).all(), "The newest days are too quiet to judge.")
    return days.count - 1 - int(np.nanargmax(sizes[::-1]))


def _onset(days: NewestDays, daily: Daily, limit: float, *, of_newest: bool = True) -> int:
    """The first day of the newest, or else the oldest, run of unusual days that is judged."""
    unusual = np.flatnonzero(daily.size > limit)
    judged = unusual[unusual >= days.count - days.judged]
    if not len(judged):
        return days.count - 1
    ordinary = np.flatnonzero(daily.size[: judged[-1 if of_newest else 0]] <= limit)
    return int(unusual[unusual > ordinary.max(initial=-1)][0])


def _finding(days: NewestDays, daily: Daily, limit: float, headline: str, said: str) -> Finding:
    """The finding on the worst day. `headline` and `said` are words that can follow its date."""
    day, first = _worst_day(days, daily), days.count - days.judged
    size, date = float(daily.size[day]), days.date_of(day)
    unfinished = day == days.count - 1 and days.ends_at < DAY - 3600
    until = f", up to {days.ends_at // 3600:02}:{days.ends_at // 60 % 60:02}," * unfinished
    message = f"{WEEKDAYS[date.weekday()]} {date}{until} {said}"
    unusual = [days.date_of(at) for at in range(first, days.count) if daily.size[at] > limit]
    if unusual[1:]:
        message += f" {len(unusual)} days from {unusual[0]} to {unusual[-1]} are unusual."
    if not size:
        message = f"{_compared(days)}, and none is beyond the log's own variation."
    if np.isnan(daily.size[-1]):
        message += f" {days.date_of(days.count - 1)} has too little so far to be judged."
    details = {"days": [*map(str, unusual)], "since": str(days.date_of(_onset(days, daily, limit)))}
    return Finding(
        size,
        f"{date} {headline}" if size else "the newest days are as usual",
        message,
        details=details if unusual else {},
        limits={"warning": limit},
        fraction=True,
    )


def _compared(days: NewestDays) -> str:
    """The start of a sentence that says which days were held against which."""
    earlier = "the same weekdays before" if days.cycle == 7 else "the days before"
    return f"The last {days.judged} days were held against {earlier}"


def _hours_moved(days: NewestDays, day: int) -> int:
    """By how many hours a usual day must move to explain most of this day's rhythm, or 0."""
    is_last, daily = day == days.count - 1, days.rhythm
    whole = daily.usual[day - is_last]  # The last day's own has only the hours that it reached.
    reached = np.arange(24) * 3600 < (days.ends_at if is_last else DAY)
    gaps = {
        hours: np.abs(daily.observed[day] - shares_of(np.roll(whole, hours) * reached)).sum()
        for hours in range(-11, 13)
    }
    moved = min(gaps, key=gaps.__getitem__)
    return moved if 2 * gaps[moved] < gaps[0] else 0


def _share_in_words(days: NewestDays, daily: Daily, which: str) -> str:
    day = _worst_day(days, daily)
    own, usual = percent(daily.observed[day, 0]), percent(daily.usual[day, 0])
    return f"has {own} of its events {which}, against a usual {usual}."


def _by_day(
    days: NewestDays, daily: Daily, limit: float, check: str, title: str, at: int = 0, **more: Any
) -> DailyFigure:
    """The value with the index `at` over the last four weeks. `more` sets other fields."""
    shown = range(max(days.count - 28, 0), days.count)
    unusual = daily.unusual[:, at] & (daily.size > limit)
    return DailyFigure(
        check=check,
        title=title,
        labels=[f"{date:%a} {date.day} {date:%b %Y}" for date in map(days.date_of, shown)],
        observed=_known(daily.observed[shown, at]),
        usual=_known(daily.usual[shown, at]),
        unusual=[day - shown.start for day in shown[-days.judged :] if unusual[day]],
        **more,
    )


def _known(figures: Array) -> list[float | None]:
    return [None if np.isnan(figure) else round(figure, 5) for figure in figures.tolist()]
