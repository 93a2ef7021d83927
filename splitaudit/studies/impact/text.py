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
    for kind, effects in (("Change", impact.changes), ("Control", impact.controls)):
        if effects and not impact.invalidating:
            head = [kind, "Moves most", metric, "", "τ", ""]
            yield from [*table_lines([head, *map(_effect_row, effects)], gap=2), ""]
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
    remark = reading(effect) + f"; {effect.winner} wins" * effect.upset
    move = f"{shift.before:.4f} to {shift.after:.4f}"
    return [effect.label, shift.model, move, relative(shift), fixed(effect.tau, 2), remark]


def headline(impact: Impact) -> str:
    """The `opening` as one line, after the verdict on the split if that has alerts."""
    split = split_verdict(distinct_alerts(impact)) if impact.split_alerts else ()
    return " ".join([*split, *([MEANINGLESS] if impact.invalidating else opening(impact))])


def opening(impact: Impact) -> tuple[str, str]:
    """The main finding as its first words, and the rest of the sentence."""
    metric, changes, protocol = metric_name(impact.metric), impact.changes, impact.protocol
    if impact.invalidating:
        return split_verdict(impact.invalidating)
    if protocol.users < FEWEST_USERS:
        return "Too few to tell:", f"the test has only {counted(protocol.users, protocol.unit)}."
    if not changes:
        best = impact.leaderboard[0]
        score = best.metrics[impact.metric].value
        first = "Only controls ran:" if impact.controls else "No variant ran:"
        return first, f"{best.model} leads, with {metric} {score:.4f}."
    tried = f"{counted(len(changes), 'change')} tried"
    if effect := next((effect for effect in changes if effect.lead.clear), None):
        shift = effect.lead
        largest = all(abs(e.lead.change.value) <= abs(shift.change.value) for e in changes)
        return f"{effect.label} {'matters most' if largest else 'has the largest clear effect'}:", (
            f"it takes {metric} of {shift.model} from {shift.before:.4f} to {shift.after:.4f} "
            f"({relative(shift)})."
        )
    if unsure := sum(bool(effect.too_few_to_tell) for effect in changes):
        return "Too few to tell:", (
            f"for {unsure} of {tried}, the test's {protocol.unit}s can neither show an effect on "
            f"{metric} nor rule out a large one."
        )
    return "No clear effect:", f"{metric} stays within its noise under the {tried}."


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
        f"{protocol.users:,}{sampled} test {protocol.unit}{'s' * (protocol.population > 1)}",
        f"all {counted(protocol.catalogue, 'train item')} ranked",
        f"seen items {'filtered' if protocol.filter_seen else 'kept'}",
    ]


def findings(impact: Impact) -> Iterator[tuple[bool, str]]:
    """The findings below the headline, as pairs: whether it is a concern, and a sentence."""
    if impact.invalidating or impact.protocol.users < FEWEST_USERS:
        return
    unit = impact.protocol.unit
    if impact.changes:
        yield _count_finding(impact)
    if gap := impact.gap:
        lead = f"{gap.difference.value:.4f} (95% interval {interval_text(gap.difference)})"
        chance = "" if gap.difference.above_zero else ", which could be chance"
        yield False, f"{gap.first} leads {gap.second} by {lead}{chance}."
    yield _winner_finding(impact.changes, unit)
    for effect in impact.controls:
        leakage = effect.choice == "leakage"
        text = _leakage_finding(effect, unit) if leakage else _order_finding(effect, unit)
        upset = f" There {effect.winner} overtakes {effect.former_winner}." * effect.upset
        yield leakage and effect.lead.clear, f"Control: {text}{upset}"


def _count_finding(impact: Impact) -> tuple[bool, str]:
    """A finding on how many changes are clear, and how many exceed the best model's lead."""
    sizes = [abs(effect.lead.change.value) for effect in impact.changes if effect.lead.clear]
    text = f"Of {counted(len(impact.changes), 'change')} tried, {len(sizes)} "
    text += f"{'has' if len(sizes) == 1 else 'have'} a clear effect"
    larger = sum(size > impact.gap.difference.value for size in sizes) if impact.gap else 0
    if impact.gap and sizes:
        which = f"{larger or 'none'} of them" if sizes[1:] else f"which is{' no' * (not larger)}"
        text += f", {which} larger than the gap between the two best models"
    if unsure := sum(bool(effect.too_few_to_tell) for effect in impact.changes):
        text += f"; for {unsure} the {impact.protocol.unit}s are {TOO_FEW}"
    return bool(larger), f"{text}."


def _winner_finding(effects: list[Effect], unit: str) -> tuple[bool, str]:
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
    if unsure := sum(map(may_reorder, effects)):
        return False, (
            f"For {unsure} of {tried}, the {unit}s are {TOO_FEW} whether the winner holds."
        )
    if taus := [effect.tau for effect in effects if effect.tau is not None and effect.tau < 1]:
        least = fixed(min(taus), 2)
        return False, f"The winner holds under the {tried}. Kendall's τ is at least {least}."
    return False, f"The models keep their order under the {tried}."


def may_reorder(effect: Effect) -> bool:
    """Whether the data leaves it open that this change reorders the models."""
    undecided = effect.tau is None or effect.winner != effect.former_winner
    return undecided or any(shift.too_few_to_tell for shift in effect.shifts)


def _leakage_finding(effect: Effect, unit: str) -> str:
    """A sentence on what training on the targets' future does to the scores."""
    shift = effect.lead
    if effect.too_few_to_tell:
        users = counted(effect.users, unit)
        return f"{users} are {TOO_FEW} whether the future helps a model."
    if not shift.clear:
        return "training on the targets' future has no clear effect on any of these models."
    return (
        f"leakage {'inflates' if shift.change.value < 0 else 'lowers'} the scores. On the same "
        f"targets and as many train events, {shift.model} gets {shift.before:.4f} with their "
        f"future and {shift.after:.4f} without."
    )


def _order_finding(effect: Effect, unit: str) -> str:
    """A sentence on what shuffling each history does to the scores."""
    losses = [s for s in effect.shifts if s.clear and (s.relative or 0) <= -_LITTLE]
    if not losses and any(shift.too_few_to_tell for shift in effect.shifts):
        return f"the {unit}s are {TOO_FEW} whether order carries signal."
    if not losses:
        return "no model clearly loses a tenth of its score without order, little sign of sequence."
    worst = min(losses, key=lambda shift: shift.change.value)
    lost = percent(-(worst.relative or 0))
    return f"order carries signal. With every history shuffled, {worst.model} loses {lost}."


def methods(impact: Impact) -> str:
    """A paragraph for a paper on how the models were evaluated."""
    protocol = impact.protocol
    return (
        f"The prepared log has {counted(protocol.prepared.events, 'event')}. "
        f"We {protocol.description}. Each model ranked all {protocol.catalogue:,} train items, "
        f"{'less' if protocol.filter_seen else 'including'} those in the input, for "
        f"{counted(protocol.targets, 'target')} of {counted(protocol.users, protocol.unit)}. "
        "A cold target is a miss, and equal scores follow one seeded random order of the items. "
        f"Intervals are 95% intervals over {protocol.unit}s, paired for differences: from a "
        "jackknife for scores, and from a bootstrap for effects. Those of effects are widened by "
        "Bonferroni's rule, and to twice the noise from seeds."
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


def reading(effect: Effect) -> str:
    """Whether an effect is clear, or why it is not."""
    return "clear" if effect.lead.clear else TOO_FEW if effect.too_few_to_tell else "within noise"
