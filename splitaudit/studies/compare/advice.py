"""Decides which of the audited splits to prefer, and says why and at what cost."""

from collections.abc import Callable, Iterator, Sequence

from splitaudit.audit.gate import has_copied_targets
from splitaudit.evaluation.estimates import FEWEST_USERS
from splitaudit.phrases import counted, percent
from splitaudit.studies.compare.result import Advice, Compared

# A difference is a cost from 2 points of a share, 0.05 of a distance, or a tenth of a size.
_SHARES = {
    "future-training": "targets before the end of training",
    "cold-items": "targets on cold items",
    "cold-users": "cold users",
    "tied-targets": "targets chosen by a tie-break",
}
_SHIFTS = ("gap-shift", "popularity-shift")
_TASKS: dict[str, Callable[[Compared], bool]] = {
    "tests on new items": lambda split: split.holds_out_items,
    "scores rows with label 0 too": lambda split: split.is_impressions,
}
_SHARE, _DISTANCE, _SIZE = 0.02, 0.05, 0.1


def advise(splits: Sequence[Compared]) -> Advice:
    """Prefer the split that is better than every other, or say why none is."""
    for task, has_it in _TASKS.items():
        if len(names := {has_it(split): split.name for split in reversed(splits)}) > 1:
            sentence = (
                f"No preference: {names[True]} {task}, a different task from {names[False]}'s."
            )
            return Advice(prefer=None, sentence=sentence, cost="Compare splits of one task.")
    obstacles = {split.name: _obstacle(split, splits) for split in splits}
    if all(obstacles.values()):
        why = "no split can be recommended"
        if all(split.audit.verdict == "error" for split in splits):
            why = "both splits fail" if len(splits) == 2 else "every split fails"
        cost = " ".join(f"Under {name}, {obstacle}." for name, obstacle in obstacles.items())
        return Advice(prefer=None, sentence=f"Prefer none: {why}.", cost=cost)

    def rank(split: Compared) -> tuple[bool, int]:
        peers = (o for o in splits if bool(obstacles[o.name]) == bool(obstacles[split.name]))
        return bool(obstacles[split.name]), sum(bool(_reason(other, split)) for other in peers)

    best, *others = sorted(splits, key=rank)
    reasons = [
        f"under {other.name}, {obstacle}"
        if (obstacle := obstacles[other.name])
        else _reason(best, other)
        for other in others
    ]
    if not all(reasons):
        sentence = f"No preference: {_why_undecided(best, others[reasons.index('')])}."
        return Advice(prefer=None, sentence=sentence, cost=" ".join(_caveats(best)))
    cost = " ".join(filter(None, [*_caveats(best), _cost_sentence(best, others[0])]))
    return Advice(prefer=best.name, sentence=f"Prefer {best.name}: {reasons[0]}.", cost=cost)


def _obstacle(split: Compared, splits: Sequence[Compared]) -> str:
    """Why a split cannot be recommended. Empty if it can."""
    if split.audit.verdict in ("error", "unverified"):
        return split.audit.problems[0].lead.headline
    if copies := next(filter(has_copied_targets, split.audit.checks), None):
        return copies.headline
    if split.users < FEWEST_USERS:
        where = "a fold" if split.audit.folds else "the test"
        return f"{where} has only {counted(split.users, split.unit)}, too few to tell models apart"
    if _leakage(split) is None and any(_leakage(other) is not None for other in splits):
        return "training on the future could not be checked"
    # A split is no sounder than a failing one for having been excused from the same check.
    excused = {*split.reach.off, *split.reach.waived, *split.reach.relaxed}
    failed = {c.id for other in splits for c in other.audit.checks if c.status == "error"}
    if unfair := excused & failed:
        return f"the config only lifts {min(unfair)}, which another split fails"
    return ""


def _reason(one: Compared, other: Compared) -> str:
    """Why `one` is better, by the first criterion that favours either. Empty if it is not."""
    for criterion in _CRITERIA:
        if (reason := criterion(one, other)) or criterion(other, one):
            return reason
    return ""


def _no_leak(one: Compared, other: Compared) -> str:
    """Favours `one` if only `other` trains on the future, even under a waiver."""
    leak = other.on_test("future-training")
    return (
        f"under {other.name}, {leak.headline}" if leak and leak.value and not _leakage(one) else ""
    )


def _enough_users(one: Compared, other: Compared) -> str:
    """Favours `one` if the test of `other` is small, and clearly smaller."""
    return _more_users(one, other) if other.small else ""


def _more_checks(one: Compared, other: Compared) -> str:
    """Favours `one` if `other` turns off the same checks and more."""
    own, others = set(one.reach.off), set(other.reach.off)
    return f"{other.name} turns off {', '.join(sorted(others - own))}" if own < others else ""


def _fewer_alerts(one: Compared, other: Compared) -> str:
    """Favours `one` if it has fewer alerts, unless its test is small or its limits fewer."""
    if one.alerts >= other.alerts or one.small or other.limits - one.limits:
        return ""
    return f"it raises {counted(one.alerts, 'alert')}, and {other.name} {other.alerts}"


def _more_users(one: Compared, other: Compared) -> str:
    """Favours `one` if `other` tests over a tenth fewer users."""
    if other.users >= (1 - _SIZE) * one.users:
        return ""
    return f"it tests {counted(one.users, one.unit)}, and {other.name} only {other.users:,}"


_CRITERIA: list[Callable[[Compared, Compared], str]] = [
    _no_leak,
    _enough_users,
    _more_checks,
    _fewer_alerts,
    _more_users,
]


def _why_undecided(one: Compared, other: Compared) -> str:
    """Why neither split can be preferred to the other."""
    if _reason(other, one):
        return "no split is better than all the others"
    if one.alerts == other.alerts:
        return f"{one.name} and {other.name} are alike in alerts and size"
    fewer, more = sorted([one, other], key=lambda split: split.alerts)
    why = "its test is small" if fewer.small else "it was not held to the same checks and limits"
    return f"{fewer.name} raises fewer alerts than {more.name}, but {why}"


def _caveats(split: Compared) -> Iterator[str]:
    """Sentences on what is weak even in the best split: leakage, or a small test."""
    leak = split.on_test("future-training")
    if not leak:
        yield f"Whether {split.name} trains on the future could not be checked."
    elif leak.value:
        yield f"Under {split.name}, {leak.headline}."
    if split.small:
        users = counted(split.users, f"test {split.unit}")
        yield f"With {users}, {split.name} can show only a large gap between models."


def _cost_sentence(best: Compared, runner_up: Compared) -> str:
    """A sentence on where the best split is worse than the next best, if anywhere."""
    if costs := list(_costs(best, runner_up)):
        return f"The price, against {runner_up.name}: {'; '.join(costs)}."
    figures = (*_SHARES, *_SHIFTS)
    if any(_judged(split, id) is None for split in (best, runner_up) for id in figures):
        return f"Against {runner_up.name}, it is no worse in what could be measured for both."
    return f"Against {runner_up.name}, it is no worse in leakage, cold start, ties, shift or size."


def _costs(best: Compared, runner_up: Compared) -> Iterator[str]:
    """A phrase for each figure in which the best split is clearly worse than the next best."""
    for id, name in _SHARES.items():
        own, other = _judged(best, id), _judged(runner_up, id)
        if own is not None and other is not None and own - other >= _SHARE:
            yield f"more {name} ({percent(own)}, not {percent(other)})"
    for id in _SHIFTS:
        own, other = _judged(best, id), _judged(runner_up, id)
        if own is not None and other is not None and own - other >= _DISTANCE:
            yield f"more {id.replace('-', ' ')} ({own:.2f}, not {other:.2f})"
    sizes = {
        f"test {best.unit}s": [best.users, runner_up.users],
        "train events": [split.size("train", "events") for split in (best, runner_up)],
    }
    for name, (fewer, more) in sizes.items():
        if fewer < (1 - _SIZE) * more:
            yield f"fewer {name} ({fewer:,}, not {more:,})"


def _judged(split: Compared, id: str) -> float | None:
    """A check's value on the test, unless it did not run or rests on too few cases."""
    result = split.on_test(id)
    return result.value if result and result.status != "skipped" else None


def _leakage(split: Compared) -> float | None:
    """The share of test targets before the end of training, or None if it is unknown."""
    return split.value("future-training")
