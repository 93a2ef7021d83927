"""The HTML report of `counterfactual`."""

from collections.abc import Iterator
from itertools import combinations

from splitaudit.evaluation.estimates import Difference
from splitaudit.phrases import fixed, percent, upper_first
from splitaudit.render.html.intervals import ROW_HEIGHT, IntervalRow, intervals_view
from splitaudit.render.html.page import Brief, Opening, ShownReach, page
from splitaudit.render.html.parts import (
    Cell,
    Chart,
    Section,
    Table,
    colour,
    decimal_cell,
    series_colour,
)
from splitaudit.render.html.recipe import recipe
from splitaudit.render.outcome import figure, limits, waiver_note
from splitaudit.results import SEVERITY, CheckResult
from splitaudit.studies.counterfactual import text
from splitaudit.studies.counterfactual.result import (
    ESTIMATORS,
    LOGGED,
    Estimator,
    Interval,
    PolicyEvaluation,
)

_MEANINGS: dict[Estimator, str] = {
    "snips": "SNIPS is the mean reward under the weights.",
    "ips": "IPS is the mean of weight times reward.",
    "dr": "Doubly robust corrects a reward model's value by its weighted errors.",
    "direct": "Direct is the reward model's value alone; its interval does not cover its bias.",
}
_DOUBT = "Do not rely on these figures until the alerts are mended."


def render_counterfactual(record: PolicyEvaluation) -> str:
    """The whole HTML page."""
    charts = [_values_chart(record), _differences_chart(record)] if record.logged else []
    alerts = [Brief(a.status, f"`{a.name}` {a.message}", fix) for a, fix in text.advised(record)]
    alerts += [Brief(c.status, f"`{c.name}` {c.message}") for c in text.facts_to_tell(record)]
    believed = text.is_believed(record)
    first_screen = Opening(
        record.verdict,
        text.opening(record),
        text.facts(record),
        ShownReach.of(record.reach),
        [record.cautions],
        blocks=charts if believed else [],
        briefs=alerts,
    )
    values = [_values_table(record), _differences_table(record), _positions_table(record)]
    sections = [
        Section("weights", "Weights", [_weights_table(record)]),
        Section("estimates", "Estimates", values if believed else [_DOUBT, *charts, *values]),
    ]
    return page(
        "counterfactual.html",
        first_screen,
        sections if record.logged else [],
        [recipe(record, text.methods(record) if record.logged else record.methods)],
        record.run,
        subject="policies",
        checks=[_check_brief(check) for check in record.checks if check.applies],
    )


def _check_brief(check: CheckResult) -> Brief:
    """A check's result, over its limits, its waiver and the first rows at fault."""
    judged = "" if check.value is None else f"Judged: {figure(check.value, check.unit)}. "
    notes = [f"{judged}Limits: {limits(check)}."] if check.limits else []
    notes += [waiver_note(check)] if check.waiver else []
    if check.examples:
        notes.append(f"First: {'; '.join(f'{e.file}, row {e.row:,}' for e in check.examples)}.")
    return Brief(check.status, f"`{check.name}` {check.message}", " ".join(notes))


def _colour(record: PolicyEvaluation, name: str) -> str:
    return colour("muted") if name == LOGGED else series_colour([*record.policies].index(name))


def _values(record: PolicyEvaluation, key: Estimator) -> dict[str, Interval]:
    """The policies that have this estimate, and then the logged one."""
    found = {name: getattr(one, key) for name, one in record.policies.items()}
    return {name: one for name, one in (found | {LOGGED: record.logged}).items() if one}


def _values_chart(record: PolicyEvaluation) -> Chart:
    digits, views = text.decimals(record), {}
    for key, estimator in ESTIMATORS.items():
        rows = [
            IntervalRow(
                f"{name}: {fixed(one.value, digits)}",
                one.value,
                one.low,
                one.high,
                _colour(record, name),
                f"{name}\n{text.with_interval(one, digits)}",
            )
            for name, one in _values(record, key).items()
        ]
        if rows[1:]:
            axis = f"{record.used.reward} per row, {estimator}, 95% interval"
            views[estimator] = intervals_view(rows, axis, note=_MEANINGS[key])
    height = ROW_HEIGHT * (len(record.policies) + 1)
    title = "What each policy earns"
    return Chart("values", title, "intervals", views, height=height, choice="Estimator")


def _differences_chart(record: PolicyEvaluation) -> Chart | None:
    digits = text.decimals(record)
    rows = [
        IntervalRow(
            f"{name}: {fixed(gap.difference, digits)}, {text.reading(gap)}",
            gap.difference,
            gap.holm_low,
            gap.holm_high,
            _colour(record, name),
            f"{name}\n{fixed(gap.holm_low, digits)} to {fixed(gap.holm_high, digits)}",
        )
        for name, gap in text.against_logged(record).items()
    ]
    view = intervals_view(rows, f"Difference in {record.used.reward} per row, SNIPS", zero=True)
    note = "Clear where the interval, after Holm's correction, excludes 0."
    title, height = "Each policy minus the logged one", ROW_HEIGHT * len(rows)
    return Chart("gains", title, "intervals", {"": view}, note, height=height) if rows else None


def _interval_cells(one: Interval, digits: int) -> list[Cell]:
    return [decimal_cell(number, digits) for number in (one.value, one.low, one.high)]


def _values_table(record: PolicyEvaluation) -> Table:
    digits = text.decimals(record)
    rows = [
        [Cell(name, note=estimator, colour=_colour(record, name)), *_interval_cells(one, digits)]
        for name, policy in record.policies.items()
        for key, estimator in ESTIMATORS.items()
        if (one := getattr(policy, key))
    ]
    if record.logged:
        own = Cell(LOGGED, note="Observed", colour=_colour(record, LOGGED))
        rows.append([own, *_interval_cells(record.logged, digits)])
    note = " ".join(
        ["A row's weight is the policy's chance of its item over its propensity."]
        + [meaning for key, meaning in _MEANINGS.items() if len(_values(record, key)) > 1]
        + [f"The 95% intervals resample {record.used.unit}s."]
    )
    head = ["Policy", f"{record.used.reward} per row", "From", "To"]
    return Table("policies", "Values", head, rows, note)


def _pairs(record: PolicyEvaluation) -> Iterator[tuple[str, str, Estimator, Difference]]:
    for a, b in combinations([*record.policies, LOGGED], 2):
        yield from ((a, b, *one) for one in record.comparisons.get(a, {}).get(b, {}).items())


def _differences_table(record: PolicyEvaluation) -> Table:
    digits = text.decimals(record)
    rows = [
        [
            Cell(f"{a} minus {b}", note=ESTIMATORS[key]),
            *(decimal_cell(n, digits) for n in (gap.difference, gap.holm_low, gap.holm_high)),
            Cell(upper_first(text.reading(gap)), strong=gap.clear),
            decimal_cell(gap.detectable, digits),
        ]
        for a, b, key, gap in _pairs(record)
    ]
    difference = f"Difference in {record.used.reward} per row"
    head = ["Pair", difference, "From", "To", "Reading", "Detectable"]
    note = (
        f"Tests are paired by {record.used.unit}. Holm's correction covers one estimator's pairs, "
        "and widens the intervals to match. Detectable is the least true difference that would be "
        "found clear 8 times in 10."
    )
    return Table("differences", "Differences", head, rows, note, words=(0, 4))


def _positions_table(record: PolicyEvaluation) -> Table:
    values = {name: one.by_position for name, one in record.policies.items()}
    rows = [
        [Cell(name, note=f"Position {place}"), *_interval_cells(one, text.decimals(record))]
        for place in record.logged_by_position
        for name, own in (values | {LOGGED: record.logged_by_position}).items()
        if (one := own.get(place))
    ]
    head = ["Policy", f"{record.used.reward} per row", "From", "To"]
    note = "With 95% intervals. A position has fewer rewards than the whole, which no check judges."
    return Table("positions", "SNIPS by position", head, rows, note, folded=len(rows) > 12)


def _weights_table(record: PolicyEvaluation) -> Table:
    """What the checks judge about each policy, with the status of any alert."""
    statuses = {(c.id, c.column): c.status for c in record.checks if c.status in SEVERITY}
    rows = []
    for name, one in record.policies.items():
        cells = {
            "effective-rows": Cell(f"{one.effective_rows:,.0f}", one.effective_rows),
            "mean-weight": decimal_cell(one.mean_weight.value, 3),
            "largest": Cell(f"{one.largest_weight:,.1f}", one.largest_weight),
            "heavy-weights": Cell(percent(one.heaviest_share), one.heaviest_share),
            "unseen-mass": Cell(percent(one.unseen_mass), one.unseen_mass),
        }
        marked = (cell._replace(status=statuses.get((id, name))) for id, cell in cells.items())
        rows.append([Cell(name, colour=_colour(record, name)), *marked])
    head = [
        "Policy",
        "Effective rows",
        "Mean weight",
        "Largest weight",
        "Ten heaviest rows",
        "Unseen mass",
    ]
    note = (
        f"Effective rows are the rows of equal weight that say as much as the {record.used.rows:,} "
        "weighted ones. The weights should average 1. Unseen mass is the policy's chance of "
        "showing what the log never does, less what chance explains."
    )
    return Table("overlap", "How far the log covers each policy", head, rows, note)
