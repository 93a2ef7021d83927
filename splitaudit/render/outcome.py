"""The sentences about a gate that the terminal, Markdown, JUnit and GitHub share."""

from splitaudit.phrases import counted
from splitaudit.render.figures import figure, told
from splitaudit.render.gate import Gate
from splitaudit.results import Audit, CheckResult, Problem


def verdict_sentence(audit: Audit) -> str:
    problems = audit.problems
    if audit.verdict == "error":
        return f"Fails: {problems[0].lead.headline}."
    waived = len({check.id for check in audit.checks if check.status == "waived"})
    counts = {"warning": len(problems), "waived check": waived}
    notes = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    subject = "Passes" if audit.split else "No split was given. The log alone passes"
    return f"{subject} with {notes}." if notes else f"{subject}: no check raised an alert."


def gate_sentence(gate: Gate) -> str | None:
    """Why the run passes or fails, where the verdict alone does not tell."""
    failing = ", ".join(dict.fromkeys(alert.id for alert in gate.failing))
    if gate.fail_on == "never":
        return "The run passes, as --fail-on is never." if gate.audit.verdict == "error" else None
    if gate.baseline and failing:
        return f"The run fails on what is new or worse since the baseline: {failing}."
    if gate.baseline:
        level = "error" if gate.fail_on == "error" else "alert"
        return f"The run passes: no {level} is new or worse since the baseline."
    if failing and gate.audit.verdict != "error":
        return "The run fails, as --fail-on is warning."
    return None


def place(check: CheckResult) -> str:
    return check.on + (f", fold {check.fold}" if check.fold else "")


def alert_sentence(gate: Gate, check: CheckResult) -> str:
    """The message, with its fold and how it stands against the baseline."""
    text = told(check)
    if not gate.baseline:
        return text
    standing, old = gate.baseline.standing(check), gate.baseline.before(check)
    if standing == "worse" and old:
        return (
            f"{text} Worse than the baseline's {figure(old.value or 0, old.unit)} ({old.status})."
        )
    return f"{text} {'New since' if standing == 'new' else 'Known from'} the baseline."


def problem_sentence(gate: Gate, problem: Problem) -> str:
    others = dict.fromkeys(other.id for other in problem.others if other.id != problem.lead.id)
    return alert_sentence(gate, problem.lead) + (f" Also: {', '.join(others)}." if others else "")


def waiver_sentence(check: CheckResult) -> str:
    assert check.waiver
    until = f" until {check.waiver.until}" if check.waiver.until else ""
    return f"{check.message} Waived{until}: {check.waiver.reason}"


def idle_sentence(id: str) -> str:
    return f"The waiver for {id} covers no alert, so it can be removed."
