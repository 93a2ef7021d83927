"""What `counterfactual` found, as sentences for the page and lines for the terminal."""

import math
from collections.abc import Iterator

from splitaudit.audit.gate import FailOn, fails
from splitaudit.evaluation.estimates import Difference
from splitaudit.phrases import counted, fixed, listing
from splitaudit.render.outcome import file_names, one_per_check
from splitaudit.render.terminal import (
    alert_line,
    fix_line,
    reach_lines,
    read_lines,
    table_lines,
    verdict_line,
)
from splitaudit.render.text import printable
from splitaudit.results import CheckResult
from splitaudit.studies.counterfactual.result import ESTIMATORS, LOGGED, Interval, PolicyEvaluation

_WORDS = {"error": "Fails:", "unverified": "Unverified:", "warning": "Take care:", "ok": "Passes:"}


def counterfactual_lines(record: PolicyEvaluation) -> Iterator[str]:
    """What `counterfactual` prints: what was read, the verdict, the alerts and the values."""
    yield from read_lines(facts(record), (n for n in record.notes if n not in record.cautions))
    yield ""
    yield from (verdict_line(caution, "warning") for caution in record.cautions)
    yield verdict_line(" ".join(opening(record)), record.verdict)
    for alert, fix in advised(record):
        yield from [alert_line(alert, alert.message), *[fix_line(alert)] * bool(fix)]
    yield from (printable(check.message) for check in facts_to_tell(record))
    yield from reach_lines(record.reach)
    if record.logged:
        digits, others = decimals(record), [key for key in ESTIMATORS if key != "snips"]
        rows = [
            [
                name,
                with_interval(one.snips, digits),
                *(
                    fixed(found.value if (found := getattr(one, k)) else None, digits)
                    for k in others
                ),
                f"{one.effective_rows:,.0f}",
            ]
            for name, one in record.policies.items()
        ]
        own = [LOGGED, with_interval(record.logged, digits), "", "", "", f"{record.used.rows:,}"]
        head = ["", "SNIPS (95% interval)", *(ESTIMATORS[k] for k in others), "Effective rows"]
        yield from ["", *table_lines([head, *rows, own])]
    yield ""


def failure_lines(record: PolicyEvaluation, fail_on: FailOn) -> list[str]:
    """What `--quiet` prints: the alerts that fail the run."""
    return [alert_line(a, a.message) for a in alerts(record) if fails(a.status, fail_on)]


def alerts(record: PolicyEvaluation) -> list[CheckResult]:
    """The alerts of the audit and of the command, worst first, and then what was waived."""
    found = [*one_per_check(record.split_alerts), *record.alerts]
    found += [check for check in record.checks if check.status == "waived"]
    return sorted(found, key=lambda alert: [*_WORDS, "waived"].index(alert.status))


def advised(record: PolicyEvaluation) -> list[tuple[CheckResult, str]]:
    """The `alerts`, each with its fix unless an earlier one has the same."""
    found = alerts(record)
    fixes = [alert.fix for alert in found]
    return [(alert, alert.fix * (alert.fix not in fixes[:n])) for n, alert in enumerate(found)]


def _rows_used(record: PolicyEvaluation) -> str:
    used = record.used
    rows = counted(used.rows, "test row" if used.of == "test" else "row")
    return rows + (
        f" of fold {used.fold}" if used.fold else " of the whole log" * (used.of == "log")
    )


def facts(record: PolicyEvaluation) -> list[str]:
    """The phrases under the headline: the files, which rows were used, and their reward."""
    used = record.used
    units = [counted(used.units, used.unit)] * (used.unit != "row")
    return [
        file_names(record.inputs),
        _rows_used(record),
        *units,
        f"reward {used.reward}",
        f"intervals over {used.unit}s",
    ]


def is_believed(record: PolicyEvaluation) -> bool:
    return record.verdict in ("ok", "warning")


def opening(record: PolicyEvaluation) -> tuple[str, str]:
    """The verdict's word, and the fault that voids the estimates or else what they show."""
    word, found = _WORDS[record.verdict], alerts(record)
    if not is_believed(record):
        where = "" if found[0] in record.alerts else "in the audit, "
        return word, f"{where}{found[0].headline}."
    word = "Waived:" if any(alert.status == "waived" for alert in found) else word
    readings: dict[str, list[str]] = {}
    for name, gap in against_logged(record).items():
        readings.setdefault(reading(gap), []).append(name)
    clauses = [
        f"{listing(names)} {'are' if names[1:] else 'is'} {said}"
        for said, names in readings.items()
    ]
    if not clauses:
        return word, "no policy could be compared with the logged one."
    return word, f"against the logged policy, by SNIPS, {'; '.join(clauses)}.{_unexamined(record)}"


def _unexamined(record: PolicyEvaluation) -> str:
    """A sentence for the policies that are ahead, since hindsight would put them there too."""
    ahead = [
        name
        for name, gap in against_logged(record).items()
        if gap.clear and gap.difference > 0 and record.policies[name].given_as != "uniform"
    ]
    return f" The log cannot show whether {listing(ahead)} saw these rewards." if ahead else ""


def facts_to_tell(record: PolicyEvaluation) -> list[CheckResult]:
    """What the checks without limits found."""
    return [check for check in record.checks if check.status == "info" and check.value]


def against_logged(record: PolicyEvaluation) -> dict[str, Difference]:
    """Each policy's SNIPS minus the logged policy's value, where there is such a difference."""
    gaps = {n: record.comparisons.get(n, {}).get(LOGGED, {}).get("snips") for n in record.policies}
    return {name: gap for name, gap in gaps.items() if gap}


def reading(gap: Difference) -> str:
    """A difference in words."""
    if gap.holm_low is None:
        return "not testable"
    return (
        "within noise"
        if not gap.clear
        else f"clearly {'ahead' if gap.difference > 0 else 'behind'}"
    )


def decimals(record: PolicyEvaluation) -> int:
    """The decimals that give the logged policy's value three significant digits."""
    value = abs(record.logged.value or 0) if record.logged else 0
    return max(2 - math.floor(math.log10(value)), 2) if value else 4


def with_interval(found: Interval | None, digits: int) -> str:
    value = fixed(found.value if found else None, digits)
    if not found or found.low is None:
        return value
    return f"{value} ({fixed(found.low, digits)} to {fixed(found.high, digits)})"


def methods(record: PolicyEvaluation) -> str:
    """A paragraph for a paper."""
    used = record.used
    whole = any(one.dr for one in record.policies.values())
    model = (
        " Where the whole policy was known, we also give the direct and doubly robust estimates, "
        f"with shrunken mean rewards by item, position and context, cross-fitted in five folds of "
        f"{used.unit}s."
    )
    return (
        f"{record.methods} On {_rows_used(record)}, we estimated each policy's mean {used.reward} "
        "per row by inverse propensity scoring (IPS) and its self-normalised form (SNIPS), "
        f"without clipping.{model * whole} The 95% intervals come from the jackknife over "
        f"{counted(used.units, used.unit)}, and paired tests have Holm's correction."
    )
