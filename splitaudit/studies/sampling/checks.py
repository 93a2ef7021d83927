"""What makes `sampling` raise an alert. Limits and waivers work as for any other check."""

from collections.abc import Mapping
from datetime import date

from splitaudit.audit.findings import Finding, Skip
from splitaudit.audit.judging import Setting, judge
from splitaudit.audit.registry import Check
from splitaudit.audit.remedies import Remedy
from splitaudit.phrases import counted, fixed, percent
from splitaudit.results import TURNED_OFF, CheckResult, Direction, Level
from splitaudit.studies.sampling.options import CheckId
from splitaudit.studies.sampling.result import Answer, Estimate, Setup

Findings = dict[CheckId, Finding | Skip]

MOST_UNRANKED = 0.1
"""The share of the items that a file of predictions may lack, and still be sampled from."""

_REDRAW = "Draw the lists again with `splitaudit sampling --export`."
_RANK_ALL = "Rank all items."
_SETTLE = "To settle it, make a test with more users. Until then, claim no order for these models."
_ALL_USERS = "To settle it, evaluate more users: `sampling: {users: all}`."


def _check(
    id: CheckId,
    limits: dict[Level, float],
    measures: str,
    why: str,
    fix: str,
    direction: Direction = "above",
) -> Check:
    """The study makes all findings together, so a check's function only passes its own on."""
    summary = measures.partition("\n")[0]
    return Check(
        id,
        "sampling",
        ("test",),
        limits,
        direction,
        summary,
        measures,
        why,
        [Remedy(fix)],
        lambda f: f,
    )


_ALL = [
    _check(
        "changed-winner",
        {"error": 0},
        "On all items, how far the winner on sampled negatives trails the true winner.\n\n"
        "It is an error if the paired interval of that gap excludes zero, and a warning if only "
        "that of the sampled lead does.",
        "The protocol picks a model that is not the best.",
        _RANK_ALL,
    ),
    _check(
        "changed-order",
        {"warning": 0},
        "Of the pairs of models that all items tell apart, those that lose their order.",
        "A table of sampled scores then ranks a worse model above a better one.",
        _RANK_ALL,
    ),
    _check(
        "unsettled-order",
        {"unverified": 0},
        "The pairs of models whose order the protocol was shown neither to keep nor to reverse.\n\n"
        "All items cannot tell the two apart, or the sampled lead is within noise. It is "
        "unverified if that leaves open which model wins, overall or among your own, and else a "
        "warning.",
        "With few enough users no sampler can be seen to do harm, which does not make it safe.",
        _SETTLE,
    ),
    _check(
        "short-predictions",
        {"warning": MOST_UNRANKED},
        "The share of the items that a file of predictions leaves unranked.",
        "Sampled scores cannot be known without every item's rank, so the model is left out.",
        "Rank the whole catalogue in the file, or give the targets' true ranks with `--ranks`.",
    ),
    _check(
        "positive-negatives",
        {"error": 0},
        "Supplied negatives that are the user's own target, or a seen item that is filtered.",
        "A model is marked down for ranking high what the user did choose.",
        _REDRAW,
    ),
    _check(
        "duplicate-negatives",
        {"warning": 0},
        "Supplied negatives that repeat an item of the same list.",
        "The list has fewer different items than the protocol states.",
        _REDRAW,
    ),
    _check(
        "unmatched-negatives",
        {"warning": 0},
        "Users with no list or no target, or whose list has an unknown item or another target.",
        "The lists were probably drawn for another split.",
        "Give the split that the lists were drawn for, or draw them again with `--export`.",
    ),
    _check(
        "skewed-negatives",
        {"warning": 0.6},
        "The share of the items that are less popular than the mean supplied negative.",
        "Uniform draws give half. Scores on other lists cannot be compared with those on uniform "
        "ones.",
        "Report these lists as weighted by popularity, not as random. If that is meant, waive "
        "this under `sampling.checks`.",
        "outside",
    ),
]
CHECKS = {check.id: check for check in _ALL}


def judged(
    findings: Findings, settings: Mapping[CheckId, Setting], today: date
) -> list[CheckResult]:
    results = []
    for id, found in findings.items():
        setting = settings.get(id) or Setting()
        found = Skip(TURNED_OFF) if setting.off else found
        results.append(judge(CHECKS[id], found, "test", setting, today, None))
    return results


def protocol_name(sampler: str, n: int | None) -> str:
    """Such as "100 random negatives"."""
    if n is not None:
        return counted(n, f"{sampler} negative")
    return {"full": "all negatives"}.get(sampler, f"the {sampler} negatives")


def leaderboard_findings(answer: Answer, setup: Setup) -> Findings:
    return {
        "changed-winner": _changed_winner(answer, f"NDCG@{setup.k}"),
        "changed-order": _changed_order(answer),
        "unsettled-order": _unsettled_order(answer, setup),
    }


def _changed_winner(answer: Answer, metric: str) -> Finding | Skip:
    under = f"with {protocol_name(answer.sampler, answer.n)}"
    winner, usurper, best = answer.winner, answer.sampled_winner, answer.leaderboard[0]
    if not (upset := answer.upset):
        if answer.sampler != "full" and any(one.better == winner for one in answer.unsettled):
            return Skip(f"Whether {winner} wins both {under} and on all items is within noise.")
        return Finding(
            value=0,
            headline=f"{winner} wins {under}, as it does on all items",
            message=f"{winner} has the best {metric} both {under} ({best.sampled.value:.4f}) "
            f"and on all items ({best.full.value:.4f}).",
        )
    limits: dict[Level, float] | None = None
    headline = f"{usurper} wins {under}, but {winner} wins on all items"
    if not upset.full_gap.above_zero:
        limits = {"warning": 0} if upset.sampled_gap.above_zero else {}
        headline = f"{usurper} wins {under}, but all items cannot tell it from {winner}"
    # Where the whole pool cannot tell the two apart, the harm is the lead that sampling invents.
    gap, base = (upset.full_gap, best.full) if limits is None else (upset.sampled_gap, best.sampled)
    return Finding(
        value=(gap.value or 0) / (base.value or 1),
        headline=headline,
        message=f"On all items {winner} leads {usurper} by {_gap(upset.full_gap)} in {metric}; "
        f"{under} it trails by {_gap(upset.sampled_gap)}."
        + (" Both gaps are within noise." if limits == {} else ""),
        limits=limits,
    )


def _changed_order(answer: Answer) -> Finding | Skip:
    if not (total := answer.separated_pairs):
        return Skip("No two models differ beyond noise, even on all items.")
    lost = [swap for swap in answer.swaps if swap.full_gap.above_zero]
    under = f"with {protocol_name(answer.sampler, answer.n)}"
    cases = "; ".join(f"{swap.better} over {swap.worse}" for swap in lost[:3])
    cases += "; and more" if len(lost) > 3 else ""
    pairs = f"of the {counted(total, 'pair')} of models that all items tell apart"
    verb = "loses its" if len(lost) == 1 else "lose their"
    return Finding(
        value=len(lost) / total,
        headline=f"{under}, {counted(len(lost), 'pair')} of models {verb} order",
        message=f"{len(lost)} {pairs} {verb} order {under}" + (f": {cases}." if lost else "."),
        count=len(lost),
        total=total,
        cause="changed-winner" if answer.upset in lost else None,
    )


def _unsettled_order(answer: Answer, setup: Setup) -> Finding | Skip:
    if answer.sampler == "full":
        return Skip("The protocol ranks all items, so it cannot change their order.")
    under = f"with {protocol_name(answer.sampler, answer.n)}"
    pairs, count = counted(answer.pairs, "pair"), len(answer.unsettled)
    decided = answer.upset and answer.upset.full_gap.above_zero
    leading = [pair for pair in answer.unsettled if pair.leading and not decided]
    headline = message = ""
    if first := next(iter(leading or answer.unsettled), None):
        how = under if first.full_gap.above_zero else "even on all items"
        headline = f"{first.better} and {first.worse} cannot be told apart {how}"
        message = (
            f" On all items {first.better} leads {first.worse} by {_gap(first.full_gap)} in "
            f"NDCG@{setup.k}" + (f", but {under} by no more than noise." if how == under else ".")
        )
    if leading and answer.upset:
        headline += f", and {under} the winner changes to {answer.sampled_winner}"
    users = counted(setup.users, "target" if setup.kind == "ranks" else "user")
    return Finding(
        value=count / answer.pairs,
        headline=headline,
        message=f"On {users}, the order {under} is left open for {count} of {pairs} of "
        f"models.{message}",
        count=count,
        total=answer.pairs,
        limits=None if leading else {"warning": 0},
        remedies=[Remedy(_ALL_USERS)] if setup.users < setup.population else [],
    )


def short_predictions(unranked: Mapping[str, float]) -> Finding:
    name, share = max(unranked.items(), key=lambda pair: pair[1])
    short = ", ".join(model for model, lacking in unranked.items() if lacking > MOST_UNRANKED)
    so = f" Sampling needs every item's rank, so the study leaves out {short}." if short else ""
    return Finding(
        value=share,
        headline=f"the lists of {name} are too short to be sampled from",
        message=f"The lists of {name} lack {percent(share)} of the items.{so}",
        details=dict(unranked),
    )


def _gap(gap: Estimate) -> str:
    return f"{fixed(gap.value)} (95% interval {fixed(gap.low)} to {fixed(gap.high)})"
