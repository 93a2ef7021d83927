"""Whether a log's time column can put different users' events in order."""

import numpy as np

from splitaudit.log.distribution import Distribution
from splitaudit.log.events import Events
from splitaudit.log.log import Log
from splitaudit.log.summaries import Span, Tally

FEWEST_USERS = 20  # Fewer may start or end together by chance.


def time_fault(log: Log, gaps: Distribution, bulk: Span) -> str | None:
    """Why it cannot, as a clause, or None if it can. `bulk` is the span of plausible times."""
    if not log.clock.ordered:
        return "the data has no times"
    if _mostly_one_time(log, bulk):
        return "all or most events have one and the same time"
    if _restarts_for_each_user(log, gaps):
        return "the times are a counter that restarts for each user"
    return None


def _mostly_one_time(log: Log, bulk: Span) -> bool:
    """Nine in ten events share a time, or over half have a placeholder such as 1970-01-01."""
    events, grains = log.size.events, log.moments.grains
    if 2 * int(grains.counts.max()) <= events:
        return False
    [middle] = log.times_at([events // 2])
    sharing = log.events_until(middle) - log.events_until(middle - 1)
    return sharing > events * (0.9 if bulk.first <= middle <= bulk.last else 0.5)


def _restarts_for_each_user(log: Log, gaps: Distribution) -> bool:
    """Most users' times count up from one value, or down to one.

    Users of a shared but coarse clock, such as week numbers, also begin together. But they have
    ties, and end together too. Dates count only if they are a second apart, as made-up ones are.
    """
    users = log.size.users
    if users < FEWEST_USERS or not gaps.count:
        return False
    if log.clock.dated and gaps.median != log.clock.per_second:
        return False

    def ends(events: Events) -> tuple[Tally, Tally]:
        return Tally.of(events.first.time), Tally.of(events.last.time)

    starts_alike, ends_alike = (2 * np.max(tally.counts) > users for tally in log.summarise(ends))
    has_ties = gaps.zeros * 10 > gaps.count
    return bool(starts_alike and not ends_alike if has_ties else starts_alike or ends_alike)
