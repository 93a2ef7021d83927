"""The sentences that the page and the terminal share."""

from splitaudit.evaluation.sampling.checks import advice, protocol_name
from splitaudit.evaluation.sampling.results import SamplingAudit, Setup
from splitaudit.phrases import counted
from splitaudit.results import Status

_LOGS = {
    "positives": "",
    "exposure": "exposed negatives known",
    "ground truth": "fully observed",
    "ranks": "closed form",
}


def opening(audit: SamplingAudit) -> tuple[str, str]:
    """The verdict as a word, and the answer."""
    word = {"error": "Fails:", "warning": "Take care:", "ok": "Passes:"}[audit.verdict]
    if audit.alerts:
        return word, f"{audit.alerts[0].headline}."
    if audit.answer and (winner := audit.check("changed-winner")).headline:
        return ("Waived:" if winner.status == "waived" else word), f"{winner.headline}."
    if audit.answer:
        name = protocol_name(audit.answer.sampler, audit.answer.n)
        return word, f"no check of {name} raised an alert."
    if audit.negatives:
        return word, "no fault was found in the lists themselves."
    return "One model:", "this is what sampled negatives make of its scores."


def briefs(audit: SamplingAudit) -> list[tuple[Status, str, str]]:
    """The first screen's lines: a status, a message and a fix, which is said only once."""
    checks = audit.alerts + [check for check in audit.checks if check.status in ("waived", "info")]
    lines: list[tuple[Status, str, str]] = []
    said = ""
    for check in checks or [check for check in audit.checks if check.status == "ok"]:
        fix = check.fix if check in audit.alerts and check.fix not in said else ""
        lines.append((check.status, check.message, fix))
        said += fix
    if audit.answer and advice(audit.answer) not in said:
        lines.append(("info", advice(audit.answer), ""))
    return lines


def skipped(audit: SamplingAudit) -> dict[str, str]:
    """What was skipped and why, with those together that have one reason."""
    reasons: dict[str, list[str]] = {}
    for one in audit.skipped:
        reasons.setdefault(one.reason, []).append(one.what)
    return {" and ".join(whats): reason for reason, whats in reasons.items()}


def methods(audit: SamplingAudit) -> str:
    """A paragraph for a paper."""
    if not (setup := audit.setup):
        return "We checked the supplied negatives for duplicates and for their own targets."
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
    found = [check.message for check in audit.checks[:2] if check.value is not None]
    return " ".join([text, *found, "Intervals are from 1,000 bootstrap resamples of the users."])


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
