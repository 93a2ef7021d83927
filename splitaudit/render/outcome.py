"""The figures, sentences and changes since a baseline that every form of output shares."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from splitaudit.audit.gate import INVALID, Baseline, Gate, described, fails, same_rows
from splitaudit.phrases import all_counted, counted, duration, percent
from splitaudit.render.text import printable
from splitaudit.results import (
    SEVERITY,
    Audit,
    CheckResult,
    Direction,
    LedgerEntry,
    Level,
    Problem,
    Reach,
    Size,
    Unit,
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
_WATCHED = (*SEVERITY, "waived")
_NOISE = 0.005  # A share that moves by less is no news, however small it was.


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


def verdict_sentence(audit: Audit) -> str:
    """The verdict in one sentence, with the worst finding or the number of warnings."""
    problems = audit.problems
    if audit.verdict == "error":
        return f"Fails: {problems[0].lead.headline}."
    if audit.verdict == "unverified":
        return f"Unverified: {problems[0].lead.headline}."
    waived = len({check.name for check in audit.checks if check.status == "waived"})
    counts = {"warning": len(problems), "waived check": waived}
    notes = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    subject = "Passes" if audit.split else "No split was given. The log alone passes"
    return f"{subject} with {notes}." if notes else f"{subject}: no check raised an alert."


def gate_sentence(gate: Gate) -> str | None:
    """Why the run passes or fails, where the verdict alone does not tell."""
    failing = ", ".join(dict.fromkeys(alert.name for alert in gate.failing))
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


def problem_sentence(gate: Gate, problem: Problem) -> str:
    """The `alert_sentence` of a problem's leading alert, and the ids of its other alerts."""
    others = dict.fromkeys(other.id for other in problem.others if other.id != problem.lead.id)
    return alert_sentence(gate, problem.lead) + (f" Also: {', '.join(others)}." if others else "")


def alert_sentence(gate: Gate, check: CheckResult) -> str:
    """An alert's message, with its fold and whether it is new or worse since the baseline."""
    text = message_with_fold(check)
    if not gate.baseline:
        return text
    status, old = gate.baseline.status_of(check), gate.baseline.before(check)
    if status == "worse" and old:
        return (
            f"{text} Worse than the baseline's {figure(old.value or 0, old.unit)} ({old.status})."
        )
    return f"{text} {'New since' if status == 'new' else 'Known from'} the baseline."


def message_with_fold(result: CheckResult) -> str:
    """A result's message, after the number of its fold if it has one."""
    return f"Fold {result.fold}: {result.message}" if result.fold else result.message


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


class Change(NamedTuple):
    """One difference from the baseline. Its `area` is data, config or figures."""

    area: str
    what: str
    before: str
    after: str


def changes(baseline: Baseline) -> list[Change]:
    """Every difference between the baseline and this run that is worth showing."""
    old, new = baseline.audit, baseline.now
    return [*_data_changes(old, new), *_config_changes(old, new), *_figure_changes(baseline)]


def _data_changes(old: Audit, new: Audit) -> Iterator[Change]:
    """Changes in the rows that were read, and in the sizes of the main subsets."""
    if not same_rows(old, new):
        before, after = described(old), described(new)
        yield Change("data", "log", before, "other rows" if after == before else after)
    for subset in [s for s in ("prepared", "train", "test_target") if s in old.stats | new.stats]:
        before, after = (_size(audit, subset) for audit in (old, new))
        if before != after:
            yield Change("data", subset, before, after)


def _size(audit: Audit, subset: Any) -> str:
    """A subset's numbers of events and users, as text."""
    stats = audit.stats.get(subset)
    return ", ".join(all_counted(event=stats.events, user=stats.users)) if stats else "none"


def _config_changes(old: Audit, new: Audit) -> Iterator[Change]:
    """Changes in the config, key by key, and in splitaudit's version."""
    before, after = dict(_flat(old.config)), dict(_flat(new.config))
    # Another strategy or step has other keys, whose coming and going is no news.
    replaced = tuple(
        key.rpartition(".")[0] + "."
        for key in before | after
        if key.endswith((".strategy", ".step")) and before.get(key) != after.get(key)
    )
    for key in before | after:
        beside = key.startswith(replaced) and not key.endswith((".strategy", ".step"))
        if before.get(key) != after.get(key) and not (beside and key not in before.keys() & after):
            yield Change("config", key, before.get(key, "unset"), after.get(key, "unset"))
    if old.run.version != new.run.version:
        yield Change("config", "splitaudit", old.run.version, new.run.version)


def _flat(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    """The dotted key and the value, as text, of each setting in a nested config."""
    if isinstance(value, dict) or (path == ("preprocess",) and isinstance(value, list)):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(part, *path, str(key))
    elif value is not None or path[:1] == ("checks",):
        yield ".".join(path), value if isinstance(value, str) else json.dumps(value)


def _figure_changes(baseline: Baseline) -> Iterator[Change]:
    """Changes in the results of checks, each taken in its worst fold."""
    now = baseline.now.worst
    for name, on in now | baseline.results:
        old, new = baseline.results.get((name, on)), now.get((name, on))
        if _is_worth_showing(old, new, baseline.tolerance, any_share=on == "test"):
            absent = "not checked" if (old or now[name, on]).column is None else "no alert"
            before, after = _state(old) or absent, _state(new) or absent
            yield Change("figures", f"{name} on {on}", before, after)


def _is_worth_showing(
    old: CheckResult | None, new: CheckResult | None, tolerance: float, any_share: bool
) -> bool:
    """Whether an alert came, went or moved; with `any_share`, also whether a share moved far."""
    watched = any(check and check.status in _WATCHED for check in (old, new))
    if not (old and new) or old.value is None or new.value is None:
        return watched
    if watched:
        return _state(old) != _state(new)
    moved = abs(new.value - old.value) > max(tolerance * abs(old.value), _NOISE)
    return any_share and moved and new.unit == "share"


def _state(check: CheckResult | None) -> str:
    """A result's value and status as text, or "" if it has no value."""
    if check is None or check.value is None:
        return ""
    return f"{figure(check.value, check.unit)} ({check.status})"
