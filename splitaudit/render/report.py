"""The HTML report of an audit."""

from splitaudit.render.html.page import page
from splitaudit.render.outcome import reach_sentences
from splitaudit.render.sections.alerts import alerts, other_checks
from splitaudit.render.sections.axis import Axis
from splitaudit.render.sections.data import data
from splitaudit.render.sections.facts import facts, source_name, verdict
from splitaudit.render.sections.folds import folds
from splitaudit.render.sections.leakage import cold_start, leakage
from splitaudit.render.sections.overview import overview
from splitaudit.render.sections.readings import Readings
from splitaudit.render.sections.repeats import repeats
from splitaudit.render.sections.reproduce import reproduce
from splitaudit.render.sections.shift import shift
from splitaudit.render.sections.split import split
from splitaudit.render.sections.time import time
from splitaudit.results import Audit


def render_report(audit: Audit) -> str:
    axis, readings = Axis(audit), Readings(audit)
    wanted = [
        folds(audit, axis, readings),
        data(audit, axis, readings),
        time(audit, axis, readings),
        repeats(audit, readings),
        split(audit, axis, readings),
        leakage(axis, readings),
        cold_start(axis, readings),
        shift(readings),
    ]
    sections = [section for section in wanted if section]
    anchors = {getattr(part, "id", "") for one in sections for part in (one, *one.blocks)}
    return page(
        "report.html",
        audit=audit,
        name=source_name(audit),
        verdict=verdict(audit),
        facts=facts(audit),
        reach=reach_sentences(audit.reach),
        overview=overview(audit, axis, readings),
        alerts=alerts(audit, axis, readings, anchors),
        other_checks=other_checks(readings),
        sections=sections,
        recipe=reproduce(audit),
    )
