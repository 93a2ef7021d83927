"""What makes `sampling` raise an alert. Limits and waivers work as for any other check."""

from collections.abc import Mapping
from datetime import date

from splitaudit.checks.findings import Finding, Skip
from splitaudit.checks.judging import Setting, judge
from splitaudit.checks.registry import Check
from splitaudit.evaluation.sampling.options import CheckId
from splitaudit.evaluation.sampling.results import Answer, Estimate
from splitaudit.phrases import counted, percent
from splitaudit.results import CheckResult, Direction, Level

Findings = dict[CheckId, Finding | Skip]

MOST_UNRANKED = 0.1
"""The share of the items that a file of predictions may lack, and still be sampled from."""

_REDRAW = "Draw the lists again with `splitaudit sampling --export`."
_RULES: dict[CheckId, tuple[dict[Level, float], Direction, str]] = {
    "changed-winner": ({"error": 0}, "above", ""),
    "changed-order": ({"warning": 0}, "above", ""),
    "short-predictions": (
        {"warning": MOST_UNRANKED},
        "above",
        "Rank the whole catalogue in the file, or give the targets' true ranks with `--ranks`.",
    ),
    "positive-negatives": ({"error": 0}, "above", _REDRAW),
    "duplicate-negatives": ({"warning": 0}, "above", _REDRAW),
    "unmatched-negatives": (
        {"warning": 0},
        "above",
        "Give the split that the lists were drawn for, or draw them again with `--export`.",
    ),
    "skewed-negatives": (
        {"warning": 0.6},
        "outside",
        "Report these lists as weighted by popularity, not as random. If that is meant, waive "
        "this under `sampling.checks`.",
    ),
}


def judged(
    findings: Findings, settings: Mapping[CheckId, Setting], today: date
) -> list[CheckResult]:
    results = []
    for id, found in findings.items():
        (limits, direction, fix), setting = _RULES[id], settings.get(id) or Setting()
        check = Check(id, "sampling", ("test",), limits, direction, "", "", "", fix, lambda f: f)
        found = Skip("Turned off in the config.") if setting.off else found
        results.append(judge(check, found, "test", setting, today, None))
    return results


def protocol_name(sampler: str, n: int | None) -> str:
    """Such as "100 random negatives"."""
    if n is not None:
        return counted(n, f"{sampler} negative")
    return {"full": "all negatives"}.get(sampler, f"the {sampler} negatives")


def advice(answer: Answer) -> str:
    """The cheapest protocol that keeps the order."""
    if not answer.separated_pairs:
        return "No two models differ beyond noise even on all items, so there is no order to keep."
    if not (cheapest := answer.cheapest):
        return "No sampler that was tried safely keeps the order of the models. Rank all items."
    return (
        "The cheapest protocol that safely keeps the order of these models is "
        f"{protocol_name(cheapest.sampler, cheapest.n)}: "
        f"`sampling: {{sampler: {cheapest.sampler}, n: {cheapest.n}}}`."
    )


def leaderboard_findings(answer: Answer, metric: str) -> Findings:
    fix = f"Rank all items. {advice(answer)}" if answer.cheapest else advice(answer)
    return {
        "changed-winner": _changed_winner(answer, metric, fix),
        "changed-order": _changed_order(answer, fix),
    }


def _changed_winner(answer: Answer, metric: str, fix: str) -> Finding:
    under = f"with {protocol_name(answer.sampler, answer.n)}"
    winner, usurper, best = answer.winner, answer.sampled_winner, answer.leaderboard[0]
    if not (upset := answer.upset):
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
        headline = (
            f"{usurper} wins {under}, but on all items it is level with {winner}"
            if limits
            else f"{under} the winner changes only within noise, from {winner} to {usurper}"
        )
    # Where the whole pool cannot tell the two apart, the harm is the lead that sampling invents.
    gap, base = (upset.full_gap, best.full) if limits is None else (upset.sampled_gap, best.sampled)
    return Finding(
        value=(gap.value or 0) / (base.value or 1),
        headline=headline,
        message=f"On all items {winner} leads {usurper} by {_gap(upset.full_gap)} in {metric}; "
        f"{under} it trails by {_gap(upset.sampled_gap)}."
        + (" Both gaps are within noise." if limits == {} else ""),
        limits=limits,
        fix=fix,
    )


def _changed_order(answer: Answer, fix: str) -> Finding | Skip:
    if not (total := answer.separated_pairs):
        return Skip(advice(answer))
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
        fix=fix,
        cause="changed-winner" if answer.upset in lost else None,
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
    return f"{gap.value:.4f} (95% interval {gap.low:.4f} to {gap.high:.4f})".replace("-", "−")
