"""The HTML report of an audit: its alerts, and then its sections."""

from collections.abc import Collection
from typing import NamedTuple

from splitaudit.audit.gate import Gate
from splitaudit.audit.registry import all_checks
from splitaudit.phrases import counted, percent
from splitaudit.render import outcome
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.checks import SCOPES, ResultIndex, value_anchor
from splitaudit.render.html.page import Brief, Opening, ShownReach, log_facts, page
from splitaudit.render.html.parts import Cell, Row, Section, Table, anchor, count_cell
from splitaudit.render.html.recipe import recipe
from splitaudit.render.protocol import methods
from splitaudit.render.report.features import features_section
from splitaudit.render.report.folds import folds_section
from splitaudit.render.report.log import data_section, repeats_section, time_section
from splitaudit.render.report.split import (
    aliases_note,
    cold_start_section,
    leakage_section,
    overview_picture,
    shift_section,
    split_section,
)
from splitaudit.render.report.traffic import figures_anchor, newest_section, segments_section
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY, Audit, CheckResult, Problem, Status, worst_of

_FIRST_ALERTS = 4  # How many the first screen shows.
_MOST_CHANGES = 100
# Where an alert links to if no chart bears its id: by its check, else its cell, else its family.
_CHARTS = {
    "chart-timeline": ("logging-gaps", "traffic-spikes", "unusual-period", "long-target-window"),
    "ledger": ("filter-loss", "unusable-rows"),
}
_SECTIONS = {"activity": "data", "drift": "features"} | dict.fromkeys(
    ["integrity", "supplied", "negatives", "shortcuts", "sizes"], "split"
)
_LISTS: dict[Status, str] = {
    "waived": "Waived",
    "ok": "Passed",
    "info": "Reported without a limit",
    "skipped": "Skipped",
}


class _AlertCard(NamedTuple):
    """One problem as the Alerts section shows it. `related` has the alerts of the same cause."""

    id: str
    lead: CheckResult
    message: str
    limit: str
    why: str
    related: list[tuple[CheckResult, str]]
    examples: Table | None
    link: str


def render_report(audit: Audit) -> str:
    """The whole HTML page of an audit."""
    axis, index = Axis(audit), ResultIndex(audit)
    gate = Gate(audit)
    problems = gate.problems
    wanted = [
        _baseline_section(gate),
        folds_section(audit, axis, index),
        features_section(audit, index),
        data_section(audit, axis, index),
        time_section(audit, axis, index),
        newest_section(audit, index),
        repeats_section(audit, index),
        split_section(audit, axis, index),
        leakage_section(axis, index),
        cold_start_section(axis, index),
        shift_section(index),
        segments_section(audit),
    ]
    sections = [section for section in wanted if section]
    anchors = {getattr(part, "id", "") for one in sections for part in (one, *one.blocks)}
    anchors |= index.anchors
    shown, further = outcome.listed_problems(problems)
    alerts = [_alert_card(problem, axis, index, anchors, aliases_note(audit)) for problem in shown]
    briefs = [Brief(one.lead.status, one.message, one.lead.fix, f"#{one.id}") for one in alerts]
    opening = Opening(
        outcome.headline_tone(gate),
        _headline(gate),
        log_facts(audit),
        ShownReach.of(audit.reach),
        cautions=[audit.untold_cautions],
        blocks=[_gate_line(gate), overview_picture(audit, axis, index)],
        briefs=briefs[:_FIRST_ALERTS],
    )
    return page(
        "report.html",
        opening,
        sections,
        [recipe(audit, methods(audit))],
        audit.run,
        subject=outcome.source_name(audit),
        alerts=alerts,
        more=max(len(problems) - _FIRST_ALERTS, 0),
        other_checks=[*further, *_other_checks(index)],
    )


def _headline(gate: Gate) -> tuple[str, str]:
    """The headline as its first words, and the rest of the sentence."""
    sentence = outcome.headline(gate).removeprefix("No split was given. ")
    if gate.audit.alerts:
        finding = outcome.leading_finding(gate)
        return f"{sentence.partition(':')[0].removesuffix('.')}:", f"{finding}."
    opening, colon, rest = sentence.partition(":")
    return opening + colon, rest.strip()


def _gate_line(gate: Gate) -> str:
    """Why the run passes or fails where the verdict does not tell, and which alerts are gone."""
    told = [outcome.gate_sentence(gate) or "", *outcome.gone_sentences(gate)]
    return printable(" ".join(told).strip())


def _baseline_section(gate: Gate) -> Section | None:
    """What has changed since the baseline, if there is one."""
    if not (since := gate.baseline):
        return None
    rows: list[Row] = [
        [Cell(printable(one.what), note=one.area), *(printable(text)[:200] for text in texts)]
        for one in since.changes[:_MOST_CHANGES]
        for texts in [(one.before, one.after)]
    ]
    note = "alerts.json has further changes." * (len(rows) < len(since.changes))
    table = Table("baseline-changes", "", ["What", "Before", "Now"], rows, note, range(3))
    lede = (
        f"The baseline is the run of {printable(since.started[:10])}. An alert is known if it has "
        f"grown by at most {percent(since.tolerance)} of its value there."
    )
    return Section(
        "baseline", "Since the baseline", [lede, table if rows else "Nothing has changed."]
    )


def _alert_card(
    problem: Problem, axis: Axis, index: ResultIndex, anchors: Collection[str], ids_note: str
) -> _AlertCard:
    """A problem's card, linked to the most specific of `anchors`, the ids on the page."""
    lead, check = problem.lead, all_checks().get(problem.lead.id)
    id = f"alert-{anchor(lead.problem)}{'-known' if lead.baseline == 'known' else ''}"
    others = {(other.name, other.on): other for other in reversed(problem.others)}
    others.pop((lead.name, lead.on), None)
    alerts = outcome.grouped(((other.name, other.on), other) for other in problem.others)
    related = [worst_of(alerts[key]) for key in reversed(others)]
    family = check.family if check else ""
    places = [
        f"evidence-{anchor(lead.name)}",
        f"folds-{lead.id}",
        figures_anchor(lead),
        f"chart-{lead.id}",
        *(chart for chart, ids in _CHARTS.items() if lead.id in ids),
        value_anchor(lead.id, lead.on),
        _SECTIONS.get(family, family.replace(" ", "-")),
    ]
    return _AlertCard(
        id=id,
        lead=lead,
        message=_message_across_folds(lead, index),
        limit=f"{outcome.limits(lead).capitalize()}. On {SCOPES[lead.on]}, `{lead.name}` is "
        f"{outcome.figure(lead.value or 0, lead.unit)}.",
        why=check.why if check else "",
        related=[(result, _message_across_folds(result, index)) for result in related],
        examples=_examples_table(f"{id}-examples", lead, axis, ids_note),
        link=next((f"#{place}" for place in places if place in anchors), ""),
    )


def _message_across_folds(result: CheckResult, index: ResultIndex) -> str:
    """A result's message, and with folds, in how many of them it is an alert."""
    folds, message = index.across_folds[result.name, result.on], outcome.alert_sentence(result)
    total = len(folds) if result.column is None else index.folds
    if total < 2 or not result.fold:
        return message
    raised = sum(fold.status in SEVERITY for fold in folds)
    return f"{message} The limit is exceeded in {raised} of {total} folds."


def _examples_table(id: str, result: CheckResult, axis: Axis, ids_note: str) -> Table | None:
    """A folded table of rows of the input that have the fault, if there are any."""
    rows: list[Row] = [
        [
            printable(example.file),
            count_cell(example.row),
            *(printable(text or "–")[:200] for text in (example.user, example.item)),
            "–" if example.time is None else axis.moment(example.time),
        ]
        for example in result.examples
    ]
    head = ["File", "Data row", "User", "Item", "Time"]
    title = counted(len(rows), "example row")
    note = ids_note if any(example.user for example in result.examples) else ""
    return Table(id, title, head, rows, note, words=range(5), folded=True) if rows else None


def _other_checks(index: ResultIndex) -> list[Table]:
    """A table for each status that is no alert: waived, passed, without a limit, skipped.

    Results on the raw log are listed only where the prepared log has none. A check that finds
    fault with a column in one fold is not listed as passed for the others.
    """
    results = [
        result
        for (_, on), result in index.worst.items()
        if on != "raw" or (result.id, "prepared") not in index.by_check
        if result.column is not None or worst_of(index.by_check[result.id, on]) is result
    ]
    return [
        _status_table(status, title, own, index)
        for status, title in _LISTS.items()
        if (own := [result for result in results if result.status == status])
    ]


def _status_table(
    status: Status, title: str, results: list[CheckResult], index: ResultIndex
) -> Table:
    """A table of results that have one status. Only that of waived ones is unfolded."""

    def row(result: CheckResult) -> list[str | Cell]:
        note = outcome.limits(result) and f"Limit: {outcome.limits(result)}."
        note += f" {outcome.waiver_note(result)}" if result.waiver else ""
        name = Cell(printable(result.name), anchor=f"check-{anchor(result.name)}-{result.on}")
        message = outcome.message_across_folds(result, index.across_folds[result.name, result.on])
        return [name, result.on, Cell(message, note=note)]

    by_check = outcome.grouped(((result.id, result.on), result) for result in results)
    rows = [row(result) for own in by_check.values() for result in own[: outcome.MOST_COLUMNS]]
    note = f"Only {outcome.MOST_COLUMNS} columns of a check are listed." * (
        len(rows) < len(results)
    )
    head, title = ["Check", "On", "Finding"], f"{title} ({len(results):,})"
    return Table(f"checks-{status}", title, head, rows, note, range(3), status != "waived")
