"""The figures and sentences about an audit that every form of output shares."""

from collections.abc import Sequence
from pathlib import PurePath

from splitaudit.audit.gate import INVALID, Gate, fails
from splitaudit.phrases import counted, duration, percent
from splitaudit.render.text import printable
from splitaudit.results import (
    Audit,
    CheckResult,
    LedgerEntry,
    Problem,
    Reach,
    Unit,
    rounded,
    worst_of,
)


def figure(value: float, unit: Unit) -> str:
    if unit == "share":
        return percent(value)
    if unit == "seconds":
        return duration(value)
    return f"{value:.2f}" if unit == "distance" else amount(value)


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}".removesuffix(".0")


def fraction(result: CheckResult) -> str:
    """What the value is a share of, or a count out of."""
    if result.count is None or not result.total:
        return ""
    if result.unit == "count" and result.value == result.count:
        return f"of {result.total:,}"
    is_it = result.value == rounded(result.count / result.total)
    return f"{result.count:,} of {result.total:,}" if is_it else ""


def limits(result: CheckResult) -> str:
    def beyond(limit: float) -> str:
        if result.direction == "outside":
            return f"above {figure(limit, result.unit)} or below {figure(1 - limit, result.unit)}"
        return f"{result.direction} {figure(limit, result.unit)}"

    return ", ".join(f"{level} {beyond(limit)}" for level, limit in result.limits.items())


def message_with_fold(result: CheckResult) -> str:
    return f"Fold {result.fold}: {result.message}" if result.fold else result.message


def verdict_sentence(audit: Audit) -> str:
    problems = audit.problems
    if audit.verdict == "error":
        return f"Fails: {problems[0].lead.headline}."
    if audit.verdict == "unverified":
        return f"Unverified: {problems[0].lead.headline}."
    waived = len({check.id for check in audit.checks if check.status == "waived"})
    counts = {"warning": len(problems), "waived check": waived}
    notes = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    subject = "Passes" if audit.split else "No split was given. The log alone passes"
    return f"{subject} with {notes}." if notes else f"{subject}: no check raised an alert."


def reach_sentences(reach: Reach | None) -> list[str]:
    """What the verdict does not cover: a sentence for each kind of thing that was left out."""
    if reach is None:
        return []
    files, columns = (_at_most(names) for names in (reach.unread_files, reach.unread_columns))
    kinds = {
        "Files not read": files,
        "Columns not read": columns,
        "Checks turned off": reach.off,
        "Checks waived": reach.waived,
        "Checks relaxed by the config's limits": reach.relaxed,
        "Checks skipped": list(reach.skipped),
    }
    return [f"{kind}: {', '.join(names)}." for kind, names in kinds.items() if names]


def _at_most(names: list[str], most: int = 12) -> list[str]:
    if len(names) <= most + 1:
        return names
    return [*names[:most], f"and {len(names) - most:,} more in the JSON"]


def kept_sentence(ledger: Sequence[LedgerEntry]) -> str:
    """What reading and preprocessing kept, of how much."""
    steps = [entry for entry in ledger if entry.step != "split"]
    before, after = steps[0].before, steps[-1].after
    if len(steps) == 1 and before == after:
        return f"No preprocessing ran, so all {counted(after.events, 'event')} are kept."
    users = f"{after.users:,} of {counted(before.users, 'user')}"
    if any(entry.step == "sessionize" for entry in steps):
        users = f"{counted(after.users, 'session')} made from {counted(before.users, 'user')}"
    return (
        f"{'Preprocessing' if steps[1:] else 'Reading'} kept {after.events:,} of "
        f"{counted(before.events, 'event')} ({percent(after.events / before.events)}), {users} "
        f"and {after.items:,} of {counted(before.items, 'item')}."
    )


def kept_sentences(audit: Audit) -> list[str]:
    """As `kept_sentence`, and by event type where events were lost."""
    raw, prepared = (audit.stats[subset].by_event for subset in ("raw", "prepared"))
    types = [f"{prepared.get(name, 0):,} of {count:,} {name}" for name, count in raw.items()]
    by_type = [f"By event type: {', '.join(_at_most(types))}."] if raw != prepared else []
    return [kept_sentence(audit.ledger), *by_type]


def gate_sentence(gate: Gate) -> str | None:
    """Why the run passes or fails, where the verdict alone does not tell."""
    failing = ", ".join(dict.fromkeys(alert.id for alert in gate.failing))
    if gate.fail_on == "never":
        stops = fails(gate.audit.verdict, "error")
        return "The run passes, as --fail-on is never." if stops else None
    if gate.baseline and failing:
        return f"The run fails on what is new or worse since the baseline: {failing}."
    if gate.baseline:
        level = "error" if gate.fail_on == "error" else "alert"
        return f"The run passes: no {level} is new or worse since the baseline."
    if gate.exit_status == INVALID and gate.audit.verdict != "error":
        return "The run fails, as --fail-on is warning."
    return None


def place(check: CheckResult) -> str:
    return check.on + (f", fold {check.fold}" if check.fold else "")


def alert_sentence(gate: Gate, check: CheckResult) -> str:
    """The message, with its fold and how it stands against the baseline."""
    text = message_with_fold(check)
    if not gate.baseline:
        return text
    status, old = gate.baseline.status_of(check), gate.baseline.before(check)
    if status == "worse" and old:
        return (
            f"{text} Worse than the baseline's {figure(old.value or 0, old.unit)} ({old.status})."
        )
    return f"{text} {'New since' if status == 'new' else 'Known from'} the baseline."


def problem_sentence(gate: Gate, problem: Problem) -> str:
    others = dict.fromkeys(other.id for other in problem.others if other.id != problem.lead.id)
    return alert_sentence(gate, problem.lead) + (f" Also: {', '.join(others)}." if others else "")


def waiver_sentence(check: CheckResult) -> str:
    assert check.waiver
    until = f" until {check.waiver.until}" if check.waiver.until else ""
    return f"{check.message} Waived{until}: {check.waiver.reason}"


def unused_waiver_sentence(id: str) -> str:
    return f"The waiver for {id} covers no alert, so it can be removed."


def one_per_check(alerts: Sequence[CheckResult]) -> list[CheckResult]:
    """Each check where it first appears, in its worst fold. `alerts` are worst first."""
    places = {alert.id: alert.on for alert in reversed(alerts)}
    return [
        worst_of([alert for alert in alerts if (alert.id, alert.on) == (id, places[id])])
        for id in dict.fromkeys(alert.id for alert in alerts)
    ]


def split_verdict(alerts: Sequence[CheckResult]) -> tuple[str, str]:
    """The first words about a split that has alerts, and the rest of the sentence."""
    lead = one_per_check(alerts)[0]
    states = {
        "error": "fails",
        "unverified": "is unverified",
        "waived": "is invalid, though waived",
    }
    return f"The split {states[lead.status]}:", f"{lead.headline}."


def source_name(audit: Audit) -> str:
    paths = [PurePath(file.path) for file in audit.inputs]
    folders = {path.parent.name for path in paths}
    if len(paths) > 1 and len(folders) == 1 and (folder := folders.pop()):
        return printable(folder)
    more = f" and {counted(len(paths) - 1, 'more file')}" if len(paths) > 1 else ""
    return printable(paths[0].name + more)
