"""What `sampling` found, as sentences for the page and lines for the terminal."""

from collections.abc import Iterator

from typer import style

from splitaudit.audit.gate import FailOn, fails
from splitaudit.phrases import counted, fixed
from splitaudit.render.outcome import one_per_check, reach_sentences
from splitaudit.render.terminal import (
    note_lines,
    problem_lines,
    split_alert_lines,
    table_lines,
)
from splitaudit.render.text import printable
from splitaudit.results import CheckResult, Problem, Status
from splitaudit.studies.sampling.checks import protocol_name
from splitaudit.studies.sampling.result import Answer, SamplingAudit, Setup, invalidating

_LOGS = {
    "positives": "",
    "exposure": "exposed negatives known",
    "ground truth": "fully observed",
    "ranks": "closed form",
}
_VERDICTS = {
    "error": "Fails:",
    "unverified": "Unverified:",
    "warning": "Take care:",
    "ok": "Passes:",
}


def opening(audit: SamplingAudit) -> tuple[str, str]:
    """The verdict as a word, and the answer. What is wrong with the split comes first."""
    word = _VERDICTS[audit.verdict]
    if invalid := one_per_check(invalidating(audit.split_alerts)):
        word = word if audit.verdict in ("error", "unverified") else "Waived:"
        return word, f"the split is invalid, as {invalid[0].headline}."
    if audit.verdict == "ok" and any(check.status == "waived" for check in audit.checks):
        word = "Waived:"
    elif audit.verdict == "ok" and audit.setup and not audit.answer:
        word = "One model:"
    elif audit.verdict == "ok" and audit.answer and _rests_on_probes(audit.answer):
        word = "No harm seen:"
    return word, f"{_split_clause(audit)}{_finding(audit)}."


def _rests_on_probes(answer: Answer) -> bool:
    """Whether the protocol samples, and no two of the user's own models were compared under it."""
    return answer.sampler != "full" and len(answer.own_models) < 2


def _split_clause(audit: SamplingAudit) -> str:
    states = {"error": "fails", "unverified": "is unverified by"}
    told = [f"{states[alert.status]} `{alert.id}`" for alert in one_per_check(audit.split_alerts)]
    return f"on a split that {' and '.join(told)}, " if told else ""


def _finding(audit: SamplingAudit) -> str:
    answer, waived = audit.answer, [check for check in audit.checks if check.status == "waived"]
    if found := audit.alerts + waived:
        return found[0].headline
    if answer and answer.sampler == "full":
        return "the protocol ranks all items, so it cannot change the order of the models"
    if answer:
        name = protocol_name(answer.sampler, answer.n)
        headline = audit.check("changed-winner").headline or f"no check of {name} raised an alert"
        return headline if answer.own_models else f"among the probe models, {headline}"
    if audit.negatives:
        return "no fault was found in the lists themselves, but no model was scored on them"
    return "this is what sampled negatives make of its scores, with no order to check"


def advice(audit: SamplingAudit) -> str | None:
    """Full ranking, unless a cheaper protocol was shown to keep the user's own models in order."""
    if invalidating(audit.split_alerts):
        return "Mend the split first: scores on it say nothing about a sampler."
    if not (answer := audit.answer) or not audit.setup:
        return None
    if _rests_on_probes(answer):
        return (
            "Rank all items. Probe models can show that a protocol does harm, but cannot clear it "
            "for your models. For that, give two or more with `--predictions` or `--ranks`."
        )
    if len(answer.own_models) < 2:
        return None
    if not (cheapest := answer.cheapest):
        return "Rank all items. No cheaper protocol was shown to keep your models in order."
    return (
        f"The cheapest protocol that keeps your models ({', '.join(answer.own_models)}) in order "
        f"of NDCG@{audit.setup.k} across draws is {protocol_name(cheapest.sampler, cheapest.n)}: "
        f"`sampling: {{sampler: {cheapest.sampler}, n: {cheapest.n}}}`. "
        "For any other model or metric, rank all items."
    )


def briefs(audit: SamplingAudit) -> list[tuple[Status, str, str]]:
    """The first screen's lines: a status, a message and a fix, which is said only once."""
    checks = audit.alerts + [check for check in audit.checks if check.status in ("waived", "info")]
    passed = [] if audit.split_alerts else [c for c in audit.checks if c.status == "ok"]
    lines: list[tuple[Status, str, str]] = []
    said = ""
    for check in checks or passed:
        fix = check.fix if check in audit.alerts and check.fix not in said else ""
        lines.append((check.status, check.message, fix))
        said += fix
    if advised := advice(audit):
        lines.append(("info", advised, ""))
    return lines


def skipped(audit: SamplingAudit) -> dict[str, str]:
    """What was skipped and why, with those together that have one reason."""
    reasons: dict[str, list[str]] = {}
    for one in audit.skipped:
        reasons.setdefault(one.reason, []).append(one.what)
    return {" and ".join(whats): reason for reason, whats in reasons.items()}


def methods(audit: SamplingAudit) -> str:
    """A paragraph for a paper."""
    faults = [
        f"The split {'could not be verified by' if alert.status == 'unverified' else 'failed'} "
        f"the check {alert.id}: {alert.headline}."
        for alert in one_per_check(audit.split_alerts)
    ]
    return " ".join([*faults, _method(audit)])


def _method(audit: SamplingAudit) -> str:
    if not (setup := audit.setup):
        ran = [check.message for check in audit.checks if check.value is not None]
        checked = ["We checked the supplied negatives themselves.", *ran] if ran else []
        return " ".join([*checked, "No model was scored."])
    how = (
        "from the true ranks, by the closed form of Krichene and Rendle (KDD 2020)"
        if setup.kind == "ranks"
        else "with one list of negatives for each user, the same for all models, after Pereira, "
        "Said and Santos (RecSys 2025)"
    )
    text = (
        f"We computed the sampled NDCG@{setup.k} of {', '.join(setup.models)} on {_users(setup)} "
        f"and {counted(setup.items, 'item')} {how}."
    )
    if not audit.answer:
        return text
    found = [check.message for check in audit.checks[:3] if check.value is not None]
    if probes := [name for name in setup.models if name not in audit.answer.own_models]:
        found.append(f"The probe models ({', '.join(probes)}) do not stand for other models.")
    intervals = (
        "Intervals are from 1,000 bootstrap resamples of the users, and for a gap at least 1.96 "
        "standard errors to each side."
    )
    return " ".join([text, *found, intervals])


def facts(audit: SamplingAudit) -> list[str]:
    names = [file.path for file in audit.inputs]
    found = [", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")]
    if audit.setup:
        found += _setup(audit.setup)
    elif lists := audit.negatives:
        sizes = " to ".join(f"{n:,}" for n in sorted({lists.shortest, lists.longest}))
        found += [
            f"{counted(lists.lists, 'list')} of {sizes}",
            counted(lists.items, "distinct item"),
        ]
    return list(filter(None, found))


def _users(setup: Setup) -> str:
    if setup.users < setup.population:
        return f"a seeded sample of {setup.users:,} of {setup.population:,} users"
    return counted(setup.users, "target" if setup.kind == "ranks" else "user")


def _setup(setup: Setup) -> list[str]:
    users = _users(setup)
    seen = {True: "seen items filtered", False: "seen items kept", None: ""}[setup.filter_seen]
    models = counted(len(setup.models), "model")
    return [users, counted(setup.items, "item"), models, f"NDCG@{setup.k}", _LOGS[setup.kind], seen]


_COLOURS = {"error": "red", "unverified": "magenta", "warning": "yellow", "ok": "green"}


def sampling_lines(audit: SamplingAudit) -> Iterator[str]:
    yield from note_lines([f"Read {', '.join(facts(audit))}.", *audit.notes])
    yield from note_lines(f"Skipped {what}. {why}" for what, why in skipped(audit).items())
    unrun = [check for check in audit.checks if check.status == "skipped"]
    yield from note_lines(f"Skipped {check.id}. {check.message}" for check in unrun)
    yield ""
    yield from [*split_alert_lines(audit.split_alerts), ""] if audit.split_alerts else []
    yield style(printable(" ".join(opening(audit))), fg=_COLOURS[audit.verdict], bold=True)
    advised = ""
    for check in audit.alerts + [check for check in audit.checks if check.status == "waived"]:
        alert, fix = _lines(check)
        yield from [alert] if check.fix in advised else [alert, fix]
        advised += check.fix
    yield from map(printable, filter(None, [advice(audit), *reach_sentences(audit.reach)]))
    if answer := audit.answer:
        yield from ["", *_leaderboard(answer)]
    yield ""


def failure_lines(audit: SamplingAudit, fail_on: FailOn) -> list[str]:
    """All that `--quiet` prints."""
    split = [alert for alert in audit.split_alerts if fails(alert.status, fail_on)]
    own = [_lines(alert)[0] for alert in audit.alerts if fails(alert.status, fail_on)]
    return [*split_alert_lines(split), *own]


def _lines(check: CheckResult) -> list[str]:
    return list(problem_lines(Problem(lead=check, others=[])))


def _leaderboard(answer: Answer) -> list[str]:
    rows = (
        [
            one.model,
            f"{fixed(one.full.value)}  #{one.full_place}",
            f"{fixed(one.sampled.value)}  #{one.sampled_place}",
        ]
        for one in answer.leaderboard
    )
    return table_lines([["", "all items", protocol_name(answer.sampler, answer.n)], *rows])
