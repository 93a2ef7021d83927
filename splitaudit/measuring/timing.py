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
    if log.clock.dated or log.size.users < FEWEST_USERS:
        return None
    if _numbers_rows_by_user(log, gaps):
        return "the times are the row numbers of a file that is sorted by user"
    if _restarts_for_each_file(log):
        return "the times are row numbers that restart in each file"
    return None


def _mostly_one_time(log: Log, bulk: Span) -> bool:
    """Nine in ten events share a time, or over half have a placeholder.

    That is a date such as 1970-01-01, or a counter that only numbers the subsets: 0, 1 and 2.
    """
    events, grains = log.size.events, log.moments.grains
    if 2 * int(grains.counts.max()) <= events:
        return False
    [middle] = log.times_at([events // 2])
    sharing = log.events_until(middle) - log.events_until(middle - 1)
    numbers_subsets = not log.clock.dated and bulk.length <= 2 and log.size.users >= FEWEST_USERS
    is_real = bulk.first <= middle <= bulk.last and not numbers_subsets
    return sharing > events * (0.9 if is_real else 0.5)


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


def _numbers_rows_by_user(log: Log, gaps: Distribution) -> bool:
    """A user's times rise by one, and the users follow each other without ever overlapping."""
    if not (log.span and gaps.count and gaps.median == 1 and not gaps.zeros):
        return False
    return log.summarise(lambda events: int(events.lifetimes.sum())) <= log.span.length


def _restarts_for_each_file(log: Log) -> bool:
    """Every time is its row's number in its own file, from 0 or 1, in more files than one."""
    if len(log.dataset.files) < 2:
        return False
    starts = np.cumsum([0, *(file.rows for file in log.dataset.files)])

    def count(events: Events) -> tuple[int, int]:
        start = starts.take(np.searchsorted(starts, events.row, side="right") - 1)
        numbered = np.isin(events.time - (events.row - start), (0, 1))
        return int(np.count_nonzero(numbered)), int(np.count_nonzero(start))

    numbered, in_later_files = log.summarise(count)
    return numbered == log.size.events and in_later_files > 0
