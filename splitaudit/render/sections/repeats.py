"""The same item, again."""

from splitaudit.render.html.parts import Section
from splitaudit.render.sections.distributions import distribution
from splitaudit.render.sections.readings import Readings, was_filtered
from splitaudit.results import Audit, Subset


def repeats(audit: Audit, readings: Readings) -> Section | None:
    found = readings.on("repeat-events", ["raw", "prepared"])
    if not found:
        return None
    if not any(result.count for result in found):
        return Section("repeats", "Repeats", ["No user has two events on the same item."])
    kept = bool(found[-1].count) or not was_filtered(audit)
    chosen: Subset = "prepared" if kept else "raw"
    blocks = [
        found[-1].message
        if kept
        else f"Preprocessing removed every repeat. Before it, {found[0].message}",
        readings.table("repeat-checks", "", "repeats"),
        distribution(audit, "user_repeats", chosen),
    ]
    return Section("repeats", "Repeats", blocks)
