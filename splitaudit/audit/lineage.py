"""Whether two audits are of the same log, which may have grown or moved on in between."""

from bisect import bisect_right
from collections import Counter

from splitaudit.data.clock import Clock
from splitaudit.phrases import counted
from splitaudit.results import Audit

DRIFT = 0.1  # What late events and deleted users may change in a log's past.
DRIFT_BY_NAME = 1.0  # The same, where the files have kept their names.
CHURN = 0.02  # One log's past grows or shrinks. Two logs differ in both directions.


def same_rows(old: Audit, new: Audit) -> bool:
    """Whether both audits read the same rows, however those are divided among files."""
    return len({sum(int(f.fingerprint, 16) for f in a.inputs) % 2**64 for a in (old, new)}) == 1


def why_unrelated(old: Audit, new: Audit) -> str | None:
    """Why the two audits seem to be of different logs, as a clause, or None if they do not."""
    if same_rows(old, new):
        return None
    named_alike = {file.path for file in old.inputs} & {file.path for file in new.inputs}
    drift = DRIFT_BY_NAME if named_alike else DRIFT
    if old.timeline.clock != new.timeline.clock:
        return "their times are of different kinds"
    if old.timeline.clock == "dates" and old.timeline.bulk and new.timeline.bulk:
        firsts, lasts = zip(old.timeline.bulk, new.timeline.bulk, strict=True)
        if max(firsts) > min(lasts):
            return "they have no time in common"
        if pairs := _shared_periods(old, new, max(firsts), min(lasts)):
            alike = _same_past(pairs, drift)
            return None if alike else "their traffic differs in the time that both cover"
    before, after = old.stats["raw"], new.stats["raw"]
    sizes = [
        (before.events, after.events),
        (before.users, after.users),
        (before.items, after.items),
    ]
    alike = all(max(pair) <= (1 + drift) * min(pair) for pair in sizes)
    return None if alike else "their sizes are too far apart"


def described(audit: Audit) -> str:
    """The audited data in words: "log.csv, 2,048 events from 2024-01-01 to 2024-03-01"."""
    names, bulk = [*dict.fromkeys(file.path for file in audit.inputs)], audit.timeline.bulk
    text = "".join(names[:1]) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    text += f", {counted(audit.stats['raw'].events, 'event')}"
    if audit.timeline.clock == "dates" and bulk:
        first, last = (Clock(zone=audit.timeline.zone).local(int(t)).date() for t in bulk)
        text += f" from {first} to {last}"
    return text


def _shared_periods(old: Audit, new: Audit, first: float, last: float) -> list[tuple[int, int]]:
    """Both logs' events in each period that lies wholly inside both, by the coarser calendar."""
    order = ["minute", "hour", "day", "week", "month", "year"]
    coarse = max(old.timeline, new.timeline, key=lambda t: order.index(t.period or "minute"))
    starts = coarse.periods
    if old.timeline.period == new.timeline.period:
        starts = sorted({*old.timeline.periods, *new.timeline.periods})
    before, after = (_counts(audit, starts) for audit in (old, new))
    inside = range(bisect_right(starts, first), bisect_right(starts, last) - 1)
    return [(before[number], after[number]) for number in inside]


def _counts(audit: Audit, starts: list[int]) -> Counter[int]:
    """The raw log's events in each of the periods that begin at `starts`."""
    counts = Counter[int]()
    for start, events in zip(audit.timeline.periods, audit.stats["raw"].by_period, strict=False):
        counts[bisect_right(starts, start) - 1] += events
    return counts


def _same_past(pairs: list[tuple[int, int]], drift: float) -> bool:
    """Whether the counts of the same periods only grew or only shrank, by at most `drift`."""
    gained = sum(max(after - before, 0) for before, after in pairs)
    lost = sum(max(before - after, 0) for before, after in pairs)
    kept = sum(map(min, pairs))
    return min(gained, lost) <= CHURN * kept and max(gained, lost) <= drift * kept
