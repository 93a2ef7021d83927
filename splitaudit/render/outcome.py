"""The figures and sentences that every form of output shares."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from splitaudit.audit.gate import INVALID, Gate, fails
from splitaudit.phrases import counted, duration, percent
from splitaudit.render.text import printable
from splitaudit.results import (
    LEVELS,
    SEVERITY,
    Audit,
    CheckResult,
    Direction,
    InputFile,
    LedgerEntry,
    Level,
    Problem,
    Reach,
    Size,
    Unit,
    Verdict,
    rounded,
    worst_of,
)

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
# What the reason for skipping a check may say, and how a list of all such checks is introduced.
_COMMON_REASONS = {
    "no split": "Checks skipped, as there is no split",
    "no times": "Checks skipped, as there are no times",
    "no user column": "Checks skipped, as there are no users",
}
MOST_COLUMNS = 12
"""How many columns of one check are shown in full."""
_NOUNS = {"error": "error", "unverified": "unverified check", "warning": "warning"}
_NOW = {"waived": "Waived", "skipped": "No longer checked", "info": "No longer held to a limit"}


def figure(value: float, unit: Unit) -> str:
    """A check's value as text, in the form that suits its unit."""
    if unit == "share":
        return percent(value)
    if unit == "seconds":
        return duration(value)
    return f"{value:.2f}" if unit == "distance" else amount(value)


def amount(value: float) -> str:
    """A count or a mean as text, with one decimal at most, and none from 100 up."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}".removesuffix(".0")


def fraction(result: CheckResult) -> str:
    """The count and total behind a result's value, such as "3 of 40", or "" if it has none."""
    if result.count is None or not result.total:
        return ""
    if result.unit == "count" and result.value == result.count:
        return f"of {result.total:,}"
    is_their_ratio = result.value == rounded(result.count / result.total)
    return f"{result.count:,} of {result.total:,}" if is_their_ratio else ""


def limits(result: CheckResult) -> str:
    """A result's limits as text, such as "error above 5%, warning above 1%"."""
    return limits_text(result.limits, result.direction, lambda limit: figure(limit, result.unit))


def limits_text(
    by_level: Mapping[Level, float], direction: Direction | None, show: Callable[[float], str]
) -> str:
    """Each level with the values at which it applies, written by `show`."""

    def beyond(limit: float) -> str:
        if direction == "outside":
            return f"above {show(limit)} or below {show(1 - limit)}"
        return f"{direction} {show(limit)}"

    return ", ".join(f"{level} {beyond(limit)}" for level, limit in by_level.items())


def scope_name(check: CheckResult) -> str:
    """What a check ran on, such as "test, fold 2"."""
    return check.on + (f", fold {check.fold}" if check.fold else "")


def source_name(audit: Audit) -> str:
    """A short name for what was read: the file, or the folder that holds all the files."""
    paths = [PurePath(file.path) for file in audit.inputs]
    folders = {path.parent.name for path in paths}
    if len(paths) > 1 and len(folders) == 1 and (folder := folders.pop()):
        return printable(folder)
    more = f" and {counted(len(paths) - 1, 'more file')}" if len(paths) > 1 else ""
    return printable(paths[0].name + more)


def file_names(files: Iterable[InputFile]) -> str:
    """The first three files by name, and the number of the others."""
    names = list(dict.fromkeys(printable(file.path) for file in files))
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")


def verdict_sentence(audit: Audit) -> str:
    """The verdict in one sentence, with the worst finding or the number of warnings."""
    problems = audit.problems
    if audit.verdict == "error":
        return f"Fails: {located_headline(problems[0].lead, audit)}."
    if audit.verdict == "unverified":
        return f"Unverified: {located_headline(problems[0].lead, audit)}."
    waived = len({check.name for check in audit.checks if check.status == "waived"})
    counts = {"warning": len(problems), "waived check": waived}
    notes = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    subject = "Passes" if audit.split else "No split was given. The log alone passes"
    return f"{subject} with {notes}." if notes else f"{subject}: no check raised an alert."


def headline(gate: Gate) -> str:
    """The run's first sentence: the verdict, unless `--fail-on` or a baseline decided otherwise.

    It begins with "Fails" exactly if the exit status is 1.
    """
    if not gate.audit.gate or (gate.passed and not fails(gate.audit.verdict, "error")):
        return verdict_sentence(gate.audit)
    lead = leading_alert(gate)
    finding = leading_finding(gate)
    if not gate.passed:
        return f"{'Fails' if gate.exit_status == INVALID else 'Unverified'}: {finding}."
    count = sum(problem.lead.status == lead.status for problem in gate.problems)
    if gate.fail_on == "never":
        return f"Allowed with {counted(count, _NOUNS[lead.status])}: {finding}."
    return f"Passes with {counted(count, f'known {_NOUNS[lead.status]}')}: {finding}."


def leading_finding(gate: Gate) -> str:
    """What follows the headline's colon. After a count of alerts, it says that it tells of one."""
    lead = leading_alert(gate)
    alike = sum(problem.lead.status == lead.status for problem in gate.problems)
    return located_headline(lead, gate.audit, of_several=gate.passed and alike > 1)


def leading_alert(gate: Gate) -> CheckResult:
    """The alert that the headline tells of: the worst that sets the exit status, or the worst.

    Of equally bad ones, one that is new or worse since the baseline comes first, as in the list.
    """
    leads = [problem.lead for problem in gate.problems]
    failing = [lead for lead in leads if gate.stops(lead)]
    faults = [alert for alert in failing if alert.status != "unverified"]
    return (faults or failing or [max(leads, key=lambda lead: SEVERITY[lead.status])])[0]


def headline_tone(gate: Gate) -> Verdict:
    """The colour of the headline. A run that passes in spite of an error is never green."""
    if not gate.passed:
        return "error" if gate.exit_status == INVALID else "unverified"
    return "ok" if gate.audit.verdict == "ok" else "warning"


def alert_counts(statuses: Sequence[str]) -> str:
    """How many of the statuses are of each level, as in "1 error, 2 warnings"."""
    return ", ".join(counted(statuses.count(s), _NOUNS[s]) for s in LEVELS if s in statuses)


def gone_sentences(gate: Gate) -> list[str]:
    """The baseline's alerts that this run lacks. One that was not checked is not called gone."""
    gone = gate.baseline.gone if gate.baseline else []
    groups = grouped((_NOW.get(one.now, "Gone"), f"{one.name} on {one.on}") for one in gone)
    return [
        f"{kind} since the baseline: {', '.join(_at_most(names))}."
        for kind, names in groups.items()
    ]


def gate_sentence(gate: Gate) -> str | None:
    """Why the run passes or fails, where the verdict alone does not tell."""
    failing = ", ".join(_at_most([*dict.fromkeys(alert.name for alert in gate.failing)]))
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


def split_verdict(alerts: Sequence[CheckResult]) -> tuple[str, str]:
    """The verdict on a study's split, as its first words and the rest of the sentence.

    There must be at least one alert.
    """
    lead = one_per_check(alerts)[0]
    states = {
        "error": "fails",
        "unverified": "is unverified",
        "waived": "is invalid, though waived",
    }
    return f"The split {states[lead.status]}:", f"{lead.headline}."


def one_per_check(alerts: Sequence[CheckResult]) -> list[CheckResult]:
    """One alert for each check and column: of its worst fold, in the scope where it first is.

    `alerts` must be sorted with the worst first.
    """
    places = {alert.name: alert.on for alert in reversed(alerts)}
    return [
        worst_of([alert for alert in alerts if (alert.name, alert.on) == (name, places[name])])
        for name in dict.fromkeys(alert.name for alert in alerts)
    ]


def abridged(
    entries: Iterable[_Value], result_of: Callable[[_Value], CheckResult]
) -> tuple[list[_Value], list[str]]:
    """The entries of each check's first columns, and a sentence for each check that has more."""
    shown, seen = [], Counter[str]()
    for entry in entries:
        seen[id := result_of(entry).id] += 1
        shown += [entry] if seen[id] <= MOST_COLUMNS else []
    further = [
        f"`{id}` flags {counted(count - MOST_COLUMNS, 'further column')}, which alerts.json has."
        for id, count in seen.items()
        if count > MOST_COLUMNS
    ]
    return shown, further


def listed_problems(problems: Iterable[Problem]) -> tuple[list[Problem], list[str]]:
    """The problems, `abridged`."""
    return abridged(problems, lambda problem: problem.lead)


def listed_waivers(gate: Gate) -> tuple[list[CheckResult], list[str]]:
    """The waived results, `abridged`."""
    return abridged(gate.waived, lambda result: result)


def problem_sentence(problem: Problem) -> str:
    """The `alert_sentence` of a problem's leading alert, and the ids of its other alerts."""
    others = dict.fromkeys(other.id for other in problem.others if other.id != problem.lead.id)
    return alert_sentence(problem.lead) + (f" Also: {', '.join(others)}." if others else "")


def alert_sentence(check: CheckResult) -> str:
    """An alert's message, with its fold and whether it is new or worse since the baseline."""
    return f"{message_with_fold(check)} {baseline_note(check)}".rstrip()


def baseline_note(check: CheckResult) -> str:
    """Whether an alert is new, worse or known, as a sentence. Empty without a baseline."""
    if check.baseline == "worse" and (old := check.before):
        return f"Worse than the baseline's {figure(old.value or 0, check.unit)} ({old.status})."
    if check.baseline == "known" and (old := check.before) and old.status == "ok":
        was = figure(old.value or 0, check.unit)
        return f"Over its limit now, but within chance or the tolerance of the baseline's {was}."
    notes = {"new": "New since the baseline.", "known": "Known from the baseline."}
    return notes.get(check.baseline or "", "")


def message_with_fold(result: CheckResult) -> str:
    """A result's message, after the number of its fold if it has one."""
    return f"Fold {result.fold}: {result.message}" if result.fold else result.message


def message_across_folds(result: CheckResult, folds: Sequence[CheckResult]) -> str:
    """The message of the worst of a check's results in the `folds`, saying how they compare."""
    if not (result.fold and folds[1:]):
        return message_with_fold(result)
    if all(fold.message == result.message for fold in folds):
        return f"In all {len(folds)} folds: {result.message}"
    if result.value is None:
        return message_with_fold(result)
    if all(fold.value == result.value for fold in folds):
        return f"The same in all {len(folds)} folds. In the last: {folds[-1].message}"
    extreme = "worst" if result.limits else "lowest" if result.direction == "below" else "highest"
    return f"In the {extreme} of {len(folds)} folds, fold {result.fold}: {result.message}"


def located_headline(lead: CheckResult, audit: Audit, *, of_several: bool = False) -> str:
    """An alert's headline. With folds, it begins with how many have the alert, and the worst."""
    if not lead.fold:
        return lead.headline
    count = sum(r.status == lead.status for r in audit.across_folds[lead.name, lead.on])
    total = len(audit.folds)
    if count == 1:
        return f"in fold {lead.fold} of {total}, {lead.headline}"
    many = f"all {total}" if count == total else f"{count} of {total}"
    return (
        f"{'one is ' * of_several}in {many} folds. In the worst, fold {lead.fold}, {lead.headline}"
    )


def waiver_sentence(check: CheckResult) -> str:
    """A waived result's message, followed by its `waiver_note`."""
    return f"{check.message} {waiver_note(check)}"


def waiver_note(check: CheckResult) -> str:
    """Until when and why a result is waived."""
    assert check.waiver
    until = f" until {check.waiver.until}" if check.waiver.until else ""
    return f"Waived{until}: {check.waiver.reason}"


def unused_waiver_sentence(id: str) -> str:
    return f"The waiver for {id} covers no alert, so it can be removed."


def reach_sentences(reach: Reach | None) -> list[str]:
    """All that a verdict does not cover, as sentences of the form "Kind: names."."""
    return [*left_out_sentences(reach), *_skipped_sentences(reach.skipped if reach else {})]


def left_out_sentences(reach: Reach | None) -> list[str]:
    """The files and columns not read, and the checks that the config turned off or softened."""
    if reach is None:
        return []
    files, columns = (_at_most(names) for names in (reach.unread_files, reach.unread_columns))
    kinds = {
        "Files not read": files,
        "Columns not read": columns,
        "Checks turned off": reach.off,
        "Checks waived": _at_most(reach.waived),
        "Checks relaxed by the config's limits": _at_most(reach.relaxed),
    }
    return [f"{kind}: {', '.join(names)}." for kind, names in kinds.items() if names]


def _skipped_sentences(skipped: dict[str, str]) -> list[str]:
    """The ids of the skipped checks by what they lack. Those that lack a split are counted."""
    groups = grouped(
        (next((kind for words, kind in _COMMON_REASONS.items() if words in why.lower()), ""), id)
        for id, why in skipped.items()
    )
    if unsplit := groups.get(_COMMON_REASONS["no split"]):
        # Most would not apply to any split of this log, so their ids would only bury the rest.
        unsplit[:] = [f"future-training and the {len(unsplit) - 1} others that need one"]
    if others := groups.pop("", None):
        groups["Other checks skipped" if groups else "Checks skipped"] = others
    return [f"{kind}: {', '.join(ids)}." for kind, ids in groups.items()]


def kept_sentences(audit: Audit) -> list[str]:
    """What preprocessing kept, in all and by event type, and where the positives went."""
    raw, prepared = (audit.stats[subset].by_event for subset in ("raw", "prepared"))
    types = [f"{prepared.get(name, 0):,} of {count:,} {name}" for name, count in raw.items()]
    by_type = [f"By event type: {', '.join(_at_most(types))}."] if raw != prepared else []
    return [kept_sentence(audit.ledger), *by_type, *_positives_sentences(audit)]


def _positives_sentences(audit: Audit) -> list[str]:
    """The positives of the log and of each subset that has negatives too, if any has."""
    places = {"raw": "the log", "train": "train", "validation_target": "validation"}
    places["test_target"] = "the test"
    counts = [
        f"{own.positives:,} of {own.events:,} in {places[name]} "
        f"({percent(own.positives / own.events)})"
        for name, own in audit.stats.items()
        if name in places and own.positives is not None and own.positives < own.events
    ]
    return [f"Positives: {', '.join(counts)}."] if counts else []


def kept_sentence(ledger: Sequence[LedgerEntry]) -> str:
    """A sentence on how many of the events, users and items reading and preprocessing kept."""
    steps = [entry for entry in ledger if entry.step != "split"]
    before, after = steps[0].before, steps[-1].after
    if len(steps) == 1 and before == after:
        return f"No preprocessing ran, so all {counted(after.events, 'event')} are kept."
    kept = (
        f"{'Preprocessing' if steps[1:] else 'Reading'} kept {after.events:,} of "
        f"{counted(before.events, 'event')} ({percent(after.events / before.events)})"
    )
    if not (isinstance(before, Size) and isinstance(after, Size)):
        return f"{kept}."
    users = f"{after.users:,} of {counted(before.users, 'user')}"
    if any(entry.step == "sessionize" for entry in steps):
        users = f"{counted(after.users, 'session')} made from {counted(before.users, 'user')}"
    return f"{kept}, {users} and {after.items:,} of {counted(before.items, 'item')}."


def _at_most(names: list[str], most: int = 12) -> list[str]:
    """The first names and a count of the rest, or all if at most one would be left out."""
    if len(names) <= most + 1:
        return names
    return [*names[:most], f"and {len(names) - most:,} more in the JSON"]


def grouped(pairs: Iterable[tuple[_Key, _Value]]) -> dict[_Key, list[_Value]]:
    """The values of each key, with both in the order in which they come."""
    groups: dict[_Key, list[_Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
