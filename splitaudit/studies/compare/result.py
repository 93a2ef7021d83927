"""Audited splits side by side, and which to prefer. `Comparison` is `compare.json`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from pydantic import computed_field

from splitaudit.audit.registry import all_checks
from splitaudit.evaluation.estimates import FEWEST_USERS
from splitaudit.evaluation.split_alerts import gives_answers_away
from splitaudit.phrases import counted, percent
from splitaudit.results import (
    SEVERITY,
    Audit,
    CheckResult,
    Reach,
    Record,
    ResultFile,
    Verdict,
    verdict_of,
    worst_of,
)

# A difference is a cost from 2 points of a share, 0.05 of a distance, or a tenth of a size.
_SHARES = {
    "future-training": "targets before the end of training",
    "cold-items": "targets on cold items",
    "cold-users": "cold users",
    "tied-targets": "targets chosen by a tie-break",
}
_SHIFTS = ("gap-shift", "popularity-shift")
_SHARE, _DISTANCE, _SIZE = 0.02, 0.05, 0.1
FIGURES = (*_SHARES, "item-leakage", "target-in-train", *_SHIFTS)


class Compared(Record):
    name: str
    audit: Audit

    @computed_field  # type: ignore[prop-decorator]
    @property
    def figures(self) -> dict[str, float | None]:
        """The main checks on the test, in the worst fold; null where one could not run."""
        return {id: self.value(id) for id in FIGURES}

    def on_test(self, id: str) -> CheckResult | None:
        ran = [c for c in self.audit.checks if (c.id, c.on) == (id, "test") and c.value is not None]
        return worst_of(ran) if ran else None

    def value(self, id: str) -> float | None:
        return result.value if (result := self.on_test(id)) else None

    def size(self, subset: Literal["train", "test_target"], of: Literal["events", "users"]) -> int:
        """In the fold where it is least."""
        folds = [fold.stats for fold in self.audit.folds] or [self.audit.stats]
        return min(getattr(stats[subset], of) if subset in stats else 0 for stats in folds)

    @property
    def users(self) -> int:
        return self.size("test_target", "users")

    @property
    def small(self) -> bool:
        """By the default limit of `small-sample`, since no setting makes a test any larger."""
        return self.users < all_checks()["small-sample"].limits["warning"]

    @property
    def reach(self) -> Reach:
        return self.audit.reach or Reach.of(self.audit.checks)

    @property
    def alerts(self) -> int:
        """The problems, with those that a waiver covers."""
        raised = (c for c in self.audit.checks if c.status in (*SEVERITY, "waived"))
        return len({check.cause or check.id for check in raised})

    @property
    def limits(self) -> set[tuple[str, str, float]]:
        """Every limit that the log or the test was held to, as check, level and value."""
        judged = (check for check in self.audit.checks if check.on != "validation")
        return {(check.id, *limit) for check in judged for limit in check.limits.items()}


class Advice(Record):
    """`prefer` is null where no split can be recommended, or the figures give no ground."""

    prefer: str | None
    sentence: str
    cost: str = ""


class Comparison(ResultFile):
    leading = ("verdict",)

    schema_version: Literal[1, 2] = 2
    advice: Advice
    splits: list[Compared]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """That of the worst split."""
        return verdict_of(self.deciding)

    @property
    def deciding(self) -> list[CheckResult]:
        """The results that the verdict and the exit status follow from: those of all splits."""
        return [check for split in self.splits for check in split.audit.checks]


def advise(splits: Sequence[Compared]) -> Advice:
    """The split that is better than every other, held against the next best."""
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
        sentence = f"No preference: {_no_ground(best, others[reasons.index('')])}."
        return Advice(prefer=None, sentence=sentence, cost=" ".join(_caveats(best)))
    cost = " ".join(filter(None, [*_caveats(best), _price(best, others[0])]))
    return Advice(prefer=best.name, sentence=f"Prefer {best.name}: {reasons[0]}.", cost=cost)


def _obstacle(split: Compared, splits: Sequence[Compared]) -> str:
    """Why a split cannot be recommended, or nothing if it can."""
    if split.audit.verdict in ("error", "unverified"):
        return split.audit.problems[0].lead.headline
    if copies := next(filter(gives_answers_away, split.audit.checks), None):
        return copies.headline
    if split.users < FEWEST_USERS:
        where = "a fold" if split.audit.folds else "the test"
        return f"{where} has only {counted(split.users, 'user')}, too few to tell models apart"
    if _leak(split) is None and any(_leak(other) is not None for other in splits):
        return "training on the future could not be checked"
    # A split is no sounder than a failing one for having been excused from the same check.
    excused = {*split.reach.off, *split.reach.waived, *split.reach.relaxed}
    failed = {c.id for other in splits for c in other.audit.checks if c.status == "error"}
    if unfair := excused & failed:
        return f"the config only lifts {min(unfair)}, which another split fails"
    return ""


def _reason(one: Compared, other: Compared) -> str:
    """Why `one` is better, by the first ground that favours either. Nothing if it is not."""
    for ground in _GROUNDS:
        if (reason := ground(one, other)) or ground(other, one):
            return reason
    return ""


def _no_leak(one: Compared, other: Compared) -> str:
    """A waiver lifts the verdict, but a leak remains a leak."""
    leak = other.on_test("future-training")
    return f"under {other.name}, {leak.headline}" if leak and leak.value and not _leak(one) else ""


def _enough_users(one: Compared, other: Compared) -> str:
    return _more_users(one, other) if other.small else ""


def _more_checks(one: Compared, other: Compared) -> str:
    own, others = set(one.reach.off), set(other.reach.off)
    return f"{other.name} turns off {', '.join(sorted(others - own))}" if own < others else ""


def _fewer_alerts(one: Compared, other: Compared) -> str:
    """Few alerts say nothing of a small test, or of a split that was held to fewer limits."""
    if one.alerts >= other.alerts or one.small or other.limits - one.limits:
        return ""
    return f"it raises {counted(one.alerts, 'alert')}, and {other.name} {other.alerts}"


def _more_users(one: Compared, other: Compared) -> str:
    if other.users >= (1 - _SIZE) * one.users:
        return ""
    return f"it tests {counted(one.users, 'user')}, and {other.name} only {other.users:,}"


_GROUNDS: list[Callable[[Compared, Compared], str]] = [
    _no_leak,
    _enough_users,
    _more_checks,
    _fewer_alerts,
    _more_users,
]


def _no_ground(one: Compared, other: Compared) -> str:
    if _reason(other, one):
        return "no split is better than all the others"
    if one.alerts == other.alerts:
        return f"{one.name} and {other.name} are alike in alerts and size"
    fewer, more = sorted([one, other], key=lambda split: split.alerts)
    why = "its test is small" if fewer.small else "it was not held to the same checks and limits"
    return f"{fewer.name} raises fewer alerts than {more.name}, but {why}"


def _caveats(split: Compared) -> Iterator[str]:
    leak = split.on_test("future-training")
    if not leak:
        yield f"Whether {split.name} trains on the future could not be checked."
    elif leak.value:
        yield f"Under {split.name}, {leak.headline}."
    if split.small:
        users = counted(split.users, "test user")
        yield f"With {users}, {split.name} can show only a large gap between models."


def _price(best: Compared, rival: Compared) -> str:
    if costs := list(_costs(best, rival)):
        return f"The price, against {rival.name}: {'; '.join(costs)}."
    figures = (*_SHARES, *_SHIFTS)
    if any(split.value(id) is None for split in (best, rival) for id in figures):
        return f"Against {rival.name}, it is no worse in what could be measured for both."
    return f"Against {rival.name}, it is no worse in leakage, cold start, ties, shift or size."


def _costs(best: Compared, rival: Compared) -> Iterator[str]:
    for id, name in _SHARES.items():
        own, other = best.value(id), rival.value(id)
        if own is not None and other is not None and own - other >= _SHARE:
            yield f"more {name} ({percent(own)}, not {percent(other)})"
    for id in _SHIFTS:
        own, other = best.value(id), rival.value(id)
        if own is not None and other is not None and own - other >= _DISTANCE:
            yield f"more {id.replace('-', ' ')} ({own:.2f}, not {other:.2f})"
    sizes = {
        "test users": [split.size("test_target", "users") for split in (best, rival)],
        "train events": [split.size("train", "events") for split in (best, rival)],
    }
    for name, (fewer, more) in sizes.items():
        if fewer < (1 - _SIZE) * more:
            yield f"fewer {name} ({fewer:,}, not {more:,})"


def _leak(split: Compared) -> float | None:
    return split.value("future-training")
