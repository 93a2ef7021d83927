"""What `impact` found, as sentences for the page and lines for the terminal."""

from collections.abc import Iterator
from pathlib import PurePath

from splitaudit.evaluation.estimates import FEWEST_USERS, Estimate
from splitaudit.phrases import counted, fixed, percent
from splitaudit.render.outcome import one_per_check, split_verdict
from splitaudit.render.terminal import (
    bold_line,
    reach_lines,
    read_lines,
    split_alert_lines,
    table_lines,
    verdict_line,
)
from splitaudit.render.text import printable
from splitaudit.results import CheckResult
from splitaudit.studies.impact.result import Effect, Impact, Shift

_METRICS = {name.lower(): name for name in ("HitRate", "Recall", "Precision", "Coverage")}
_LITTLE = 0.1
"""The loss under shuffling below which order hardly matters."""
TOO_FEW = "too few to tell"
MEANINGLESS = "The scores mean nothing until the split is mended, so no effect is interpreted."


def impact_lines(impact: Impact) -> Iterator[str]:
    """What `impact` prints: what was read, the findings, the effects and the leaderboard."""
    skipped = (f"Not tried: {one.label.lower()}. {one.reason}" for one in impact.skipped)
    yield from read_lines(facts(impact), [*impact.notes, *skipped])
    yield from reach_lines(impact.reach)
    yield ""
    if impact.split_alerts:
        yield from [*alert_lines(impact), ""]
    if not impact.invalidating:
        yield bold_line(" ".join(opening(impact)))
        yield from [*(printable(text) for _, text in findings(impact)), ""]
    metric = metric_name(impact.metric)
    if impact.effects and not impact.invalidating:
        head = ["Change", "Moves most", metric, "", "τ", ""]
        yield from [*table_lines([head, *map(_effect_row, impact.effects)], gap=2), ""]
    scores = [(one.model, one.metrics[impact.metric]) for one in impact.leaderboard]
    rows = [[model, f"{score.value:.4f}", interval_text(score)] for model, score in scores]
    yield from [*table_lines([["Model", metric, "95% interval"], *rows], gap=2), ""]


def alert_lines(impact: Impact) -> Iterator[str]:
    """What is wrong with the split, which is all that `--quiet` prints."""
    yield from split_alert_lines(distinct_alerts(impact))
    if impact.invalidating:
        yield verdict_line(MEANINGLESS, "error")


def _effect_row(effect: Effect) -> list[str]:
    """A change as a row of the terminal's table, for the model that it moves most."""
    shift = effect.lead
    remark = f"{effect.winner} wins" if effect.upset else why_unclear(effect)
    move = f"{shift.before:.4f} to {shift.after:.4f}"
    return [effect.label, shift.model, move, relative(shift), fixed(effect.tau, 2), remark]


def headline(impact: Impact) -> str:
    """The `opening` as one line, after the verdict on the split if that has alerts."""
    split = split_verdict(distinct_alerts(impact)) if impact.split_alerts else ()
    return " ".join([*split, *([MEANINGLESS] if impact.invalidating else opening(impact))])


def opening(impact: Impact) -> tuple[str, str]:
    """The main finding as its first words, and the rest of the sentence."""
    metric, clear = metric_name(impact.metric), [e for e in impact.effects if e.lead.clear]
    if impact.invalidating:
        return split_verdict(impact.invalidating)
    if impact.protocol.users < FEWEST_USERS:
        return "Too few to tell:", f"the test has only {counted(impact.protocol.users, 'user')}."
    if not impact.effects:
        best = impact.leaderboard[0]
        score = best.metrics[impact.metric].value
        return "No variant ran:", f"{best.model} leads, with {metric} {score:.4f}."
    # The order control describes the data; it is not a choice that anyone would make.
    choices = [effect for effect in clear if effect.choice != "order"]
    tried = f"{counted(len(impact.effects), 'change')} tried"
    if not choices and (unsure := sum(bool(e.too_few_to_tell) for e in impact.effects)):
        return "Too few to tell:", (
            f"for {unsure} of {tried}, the test's users can neither show an effect on {metric} "
            "nor rule out a large one."
        )
    if not clear:
        return "No clear effect:", f"{metric} stays within its noise under the {tried}."
    effect = (choices or clear)[0]
    shift = effect.lead
    return f"{effect.label} matters most:", (
        f"it takes {metric} of {shift.model} from {shift.before:.4f} to {shift.after:.4f} "
        f"({relative(shift)})."
    )


def distinct_alerts(impact: Impact) -> list[CheckResult]:
    """One alert for each check that the split fails, led by those that invalidate the scores."""
    return one_per_check([*impact.invalidating, *impact.split_alerts])


def facts(impact: Impact) -> list[str]:
    """The phrases under the headline: the log's name, and how the models were evaluated."""
    protocol = impact.protocol
    sampled = f" of {protocol.population:,}" if protocol.users < protocol.population else ""
    return [
        printable(PurePath(impact.inputs[0].path).name),
        counted(len(impact.leaderboard), "model"),
        f"{protocol.users:,}{sampled} test user{'s' * (protocol.population > 1)}",
        f"all {counted(protocol.catalogue, 'train item')} ranked",
        f"seen items {'filtered' if protocol.filter_seen else 'kept'}",
    ]


def findings(impact: Impact) -> Iterator[tuple[bool, str]]:
    """The findings below the headline, as pairs: whether it is a concern, and a sentence."""
    if impact.invalidating or impact.protocol.users < FEWEST_USERS:
        return
    if impact.gap:
        yield _gap_finding(impact)
    yield _winner_finding([e for e in impact.effects if e.choice != "order"])
    for effect in impact.effects:
        if effect.choice == "leakage":
            yield effect.lead.clear, _leakage_finding(effect)
        elif effect.choice == "order":
            yield False, _order_finding(effect)


def _gap_finding(impact: Impact) -> tuple[bool, str]:
    """A finding on how many changes move a model further than the two best models are apart."""
    assert impact.gap
    gap, choices = impact.gap.difference, [e for e in impact.effects if e.choice != "order"]
    larger = sum(e.lead.clear and abs(e.lead.change.value) > gap.value for e in choices)
    text = f"{impact.gap.first} leads {impact.gap.second} by {gap.value:.4f} ({interval_text(gap)})"
    text += "." if gap.low > 0 else ", which could be chance."
    if choices:
        text += f" Of {counted(len(choices), 'change')} tried, {larger} clearly "
        text += f"{'moves' if larger == 1 else 'move'} a model further than that"
        unsure = sum(bool(effect.too_few_to_tell) for effect in choices)
        text += f"; for {unsure} the users are {TOO_FEW}." if unsure else "."
    return bool(larger), text


def _winner_finding(effects: list[Effect]) -> tuple[bool, str]:
    """A finding on whether any change gives a new winner, or reorders the models."""
    if not effects:
        return False, f"No choice was varied, which is {TOO_FEW} whether one reorders the models."
    if len(effects[0].shifts) < 2:
        return False, f"One trained model is {TOO_FEW} whether a change reorders the models."
    if upsets := [effect for effect in effects if effect.upset]:
        clauses = (
            f"{e.label[0].lower()}{e.label[1:]} puts {e.winner} ahead of {e.former_winner} "
            f"(Kendall's τ {fixed(e.tau, 2)})"
            for e in upsets
        )
        return True, f"The winner changes: {'; '.join(clauses)}."
    tried = f"{counted(len(effects), 'change')} tried"
    if unsure := sum(map(_may_reorder, effects)):
        return False, f"For {unsure} of {tried}, the users are {TOO_FEW} whether the winner holds."
    if taus := [effect.tau for effect in effects if effect.tau is not None and effect.tau < 1]:
        least = fixed(min(taus), 2)
        return False, f"No change gives a clear new winner. Kendall's τ is at least {least}."
    return False, f"The models keep their order under the {tried}."


def _may_reorder(effect: Effect) -> bool:
    """Whether the data leaves it open that this change reorders the models."""
    undecided = effect.tau is None or effect.winner != effect.former_winner
    return undecided or any(shift.too_few_to_tell for shift in effect.shifts)


def _leakage_finding(effect: Effect) -> str:
    """A sentence on what training on the targets' future does to the scores."""
    shift = effect.lead
    if effect.too_few_to_tell:
        users = counted(effect.users, "user")
        return f"The leakage control has {users}: {TOO_FEW} whether the future helps a model."
    if not shift.clear:
        return "Training on the targets' future has no clear effect on any of these models."
    return (
        f"Leakage {'inflates' if shift.change.value < 0 else 'lowers'} the scores: on the same "
        f"targets and as many train events, {shift.model} gets {shift.before:.4f} with their "
        f"future and {shift.after:.4f} without."
    )


def _order_finding(effect: Effect) -> str:
    """A sentence on what shuffling each history does to the scores."""
    losses = [s for s in effect.shifts if s.clear and (s.relative or 0) <= -_LITTLE]
    if not losses and any(shift.too_few_to_tell for shift in effect.shifts):
        return f"The users are {TOO_FEW} whether order carries signal."
    if not losses:
        return "No model clearly loses a tenth of its score without order: little sign of sequence."
    worst = min(losses, key=lambda shift: shift.change.value)
    lost = percent(-(worst.relative or 0))
    return f"Order carries signal: with every history shuffled, {worst.model} loses {lost}."


def methods(impact: Impact) -> str:
    """A paragraph for a paper on how the models were evaluated."""
    protocol = impact.protocol
    return (
        f"The prepared log has {counted(protocol.prepared.events, 'event')}. "
        f"We {protocol.description}. Each model ranked all {protocol.catalogue:,} train items, "
        f"{'less' if protocol.filter_seen else 'including'} those in the user's input, for "
        f"{counted(protocol.targets, 'target')} of {counted(protocol.users, 'user')}. "
        "A cold target is a miss, and equal scores follow one seeded random order of the items. "
        "Intervals are 95% intervals over users, paired for differences: from a jackknife for "
        "scores, and from a bootstrap for effects."
    )


def metric_name(metric: str) -> str:
    """A metric's key as papers write it, such as "NDCG@10" for `ndcg@10`."""
    name, at, k = metric.partition("@")
    return _METRICS.get(name, name.upper()) + at + k


def signed(value: float) -> str:
    """A difference with its sign, to four decimals, or six if four would show none."""
    digits = 4 if round(value, 4) else 6
    return f"{value:+.{digits}f}".replace("-", "−") if round(value, digits) else "0"


def relative(shift: Shift) -> str:
    """The relative change in a model's score, such as "−12%"."""
    if not shift.relative:
        return "0%" if shift.relative == 0 else "from 0"
    return ("+" if shift.relative > 0 else "−") + percent(abs(shift.relative))


def interval_text(figure: Estimate) -> str:
    """An estimate's interval as text."""
    return f"{fixed(figure.low)} to {fixed(figure.high)}"


def why_unclear(effect: Effect) -> str:
    """Why an effect is not clear, if it is not."""
    return "" if effect.lead.clear else TOO_FEW if effect.too_few_to_tell else "within noise"
