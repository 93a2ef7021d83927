"""What `sampling` found, as sentences for the page and lines for the terminal."""

from collections.abc import Iterator
from itertools import permutations

from splitaudit.audit.gate import FailOn, fails
from splitaudit.phrases import counted, fixed
from splitaudit.render.outcome import grouped, one_per_check
from splitaudit.render.terminal import (
    alert_line,
    fix_line,
    note_lines,
    reach_lines,
    read_lines,
    split_alert_lines,
    table_lines,
    verdict_line,
)
from splitaudit.render.text import printable
from splitaudit.results import Status
from splitaudit.studies.sampling.result import (
    Answer,
    SamplingAudit,
    Scenario,
    Setup,
    invalidating,
    protocol_name,
)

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


def sampling_lines(audit: SamplingAudit) -> Iterator[str]:
    """What `sampling` prints: what was read, the verdict, alerts, advice and leaderboard."""
    yield from read_lines(facts(audit), audit.notes)
    yield from note_lines(f"Skipped {what}. {why}" for what, why in skipped(audit).items())
    unrun = [check for check in audit.checks if check.status == "skipped"]
    yield from note_lines(f"Skipped {check.id}. {check.message}" for check in unrun)
    yield ""
    yield from [*split_alert_lines(audit.split_alerts), ""] if audit.split_alerts else []
    yield verdict_line(" ".join(opening(audit)), audit.verdict)
    advised = ""
    for check in audit.alerts + [check for check in audit.checks if check.status == "waived"]:
        yield alert_line(check, check.message)
        if check.fix not in advised:
            yield fix_line(check)
        advised += check.fix
    if text := advice(audit):
        yield printable(text)
    yield from reach_lines(audit.reach)
    if answer := audit.answer:
        yield from ["", *_leaderboard_lines(answer)]
    yield ""


def failure_lines(audit: SamplingAudit, fail_on: FailOn) -> list[str]:
    """What `--quiet` prints: the alerts that fail the run, the split's first."""
    split = [alert for alert in audit.split_alerts if fails(alert.status, fail_on)]
    own = [alert_line(one, one.message) for one in audit.alerts if fails(one.status, fail_on)]
    return [*split_alert_lines(split), *own]


def _leaderboard_lines(answer: Answer) -> list[str]:
    """A table of each model's score and place, on all items and under the protocol."""
    rows = (
        [
            one.model,
            f"{fixed(one.full.value)}  #{one.full_place}",
            f"{fixed(one.sampled.value)}  #{one.sampled_place}",
        ]
        for one in answer.leaderboard
    )
    return table_lines([["", "all items", protocol_name(answer.sampler, answer.n)], *rows])


def opening(audit: SamplingAudit) -> tuple[str, str]:
    """The verdict as its first words, and the main finding, led by any fault of the split."""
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
    return word, f"{_split_clause(audit)}{_main_finding(audit)}."


def _split_clause(audit: SamplingAudit) -> str:
    """The start of a sentence that names the checks that the split fails, or ""."""
    states = {"error": "fails", "unverified": "is unverified by"}
    faults = [f"{states[alert.status]} `{alert.id}`" for alert in one_per_check(audit.split_alerts)]
    return f"on a split that {' and '.join(faults)}, " if faults else ""


def _main_finding(audit: SamplingAudit) -> str:
    """The worst alert's headline, or else what the study could show."""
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


def _rests_on_probes(answer: Answer) -> bool:
    """Whether the protocol samples, and no two of the user's own models were compared under it."""
    return answer.sampler != "full" and len(answer.own_models) < 2


def unjudged_opening(answer: Answer, own: Scenario, full: Scenario) -> tuple[Status, str, str]:
    """The status and headline for a sampler that is not the config's, from its means alone."""
    name = protocol_name(own.sampler, own.n)
    best = [model for model, score in own.ndcg.items() if score == max(own.ndcg.values())]
    swaps = sum(
        own.ndcg[a] < own.ndcg[b] and full.ndcg[a] > full.ndcg[b]
        for a, b in permutations(own.ndcg, 2)
    )
    if answer.winner not in best:
        found = f"{best[0]} wins with {name}, but {answer.winner} wins on all items"
    else:
        found = f"with {name}, {swaps or 'no'} pair{'s' * (swaps > 1)} of models "
        found += f"change{'s' * (swaps < 2)} places"
    return "warning" if swaps else "info", "Not judged:", f"{found}."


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


def advice(audit: SamplingAudit) -> str | None:
    """Which protocol to use, if the study can say.

    It is full ranking, unless a cheaper one was shown to keep the user's own models in order.
    """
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


def skipped(audit: SamplingAudit) -> dict[str, str]:
    """The reason for each thing that was skipped, with things that share one joined by "and"."""
    reasons = grouped((one.reason, one.what) for one in audit.skipped)
    return {" and ".join(whats): reason for reason, whats in reasons.items()}


def facts(audit: SamplingAudit) -> list[str]:
    """The phrases under the headline: the files, and the sizes of the study or of the lists."""
    names = [file.path for file in audit.inputs]
    found = [", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")]
    if audit.setup:
        found += _setup_facts(audit.setup)
    elif lists := audit.negatives:
        sizes = " to ".join(f"{n:,}" for n in sorted({lists.shortest, lists.longest}))
        found += [
            f"{counted(lists.lists, 'list')} of {sizes}",
            counted(lists.items, "distinct item"),
        ]
    return list(filter(None, found))


def _setup_facts(setup: Setup) -> list[str]:
    """The numbers of users, items and models, the metric, and the kind of log."""
    users = _users(setup)
    seen = {True: "seen items filtered", False: "seen items kept", None: ""}[setup.filter_seen]
    models = counted(len(setup.models), "model")
    return [users, counted(setup.items, "item"), models, f"NDCG@{setup.k}", _LOGS[setup.kind], seen]


def _users(setup: Setup) -> str:
    """How many users were scored, and of how many if they are a sample."""
    if setup.users < setup.population:
        return f"a seeded sample of {setup.users:,} of {setup.population:,} {setup.noun}s"
    return counted(setup.users, setup.noun)


def methods(audit: SamplingAudit) -> str:
    """A paragraph for a paper: the split's faults, then what was computed and found."""
    faults = [
        f"The split {'could not be verified by' if alert.status == 'unverified' else 'failed'} "
        f"the check {alert.id}: {alert.headline}."
        for alert in one_per_check(audit.split_alerts)
    ]
    return " ".join([*faults, _procedure(audit)])


def _procedure(audit: SamplingAudit) -> str:
    """The sentences of `methods` on what was computed and found."""
    if not (setup := audit.setup):
        ran = [check.message for check in audit.checks if check.value is not None]
        checked = ["We checked the supplied negatives themselves.", *ran] if ran else []
        return " ".join([*checked, "No model was scored."])
    how = (
        "from the true ranks, by the closed form of Krichene and Rendle (KDD 2020)"
        if setup.kind == "ranks"
        else f"with one list of negatives for each {setup.noun}, the same for all models, after "
        "Pereira, Said and Santos (RecSys 2025)"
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
        f"Intervals are from 1,000 bootstrap resamples of the {setup.noun}s, and for a gap at "
        "least 1.96 standard errors to each side."
    )
    return " ".join([text, *found, intervals])
