"""The first screen of every page: the verdict, what it does not cover, and the main findings."""

from splitaudit.phrases import counted
from splitaudit.render.html.axis import Axis
from splitaudit.render.outcome import source_name
from splitaudit.results import Audit


def log_facts(audit: Audit) -> list[str]:
    raw, axis = audit.stats["raw"], Axis(audit)
    sizes = [counted(raw.events, "event"), counted(raw.users, "user"), counted(raw.items, "item")]
    if not audit.timeline.bulk:
        return [source_name(audit), *sizes, "no times"]
    kind = ["dates only"] if axis.dates_only else [] if axis.dated else ["counters, not dates"]
    return [source_name(audit), *sizes, axis.stretch(*audit.timeline.bulk), *kind]
