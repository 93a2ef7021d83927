"""Audited splits side by side, and which to prefer. `Comparison` is `compare.json`."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import computed_field

from splitaudit.phrases import counted, percent
from splitaudit.results import SEVERITY, Audit, CheckResult, Record, Run, Verdict, worst_of

# A difference is a cost from 2 points of a share, 0.05 of a distance, or a tenth of a size.
_SHARES = {
    "future-training": "targets before the end of training",
    "cold-items": "targets on cold items",
    "cold-users": "cold users",
    "tied-targets": "targets chosen by a tie-break",
}
_SHARE, _DISTANCE, _SIZE = 0.02, 0.05, 0.1
FIGURES = (*_SHARES, "item-leakage", "target-in-train", "gap-shift", "popularity-shift")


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


class Advice(Record):
    """`prefer` is null where every split fails, or where the figures give no ground to choose."""

    prefer: str | None
    sentence: str
    cost: str = ""


class Comparison(Record):
    schema_version: Literal[1] = 1
    advice: Advice
    splits: list[Compared]
    run: Run

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """That of the worst split."""
        verdicts = [split.audit.verdict for split in self.splits]
        return max(verdicts, key=lambda verdict: SEVERITY.get(verdict, 0))


def advise(splits: Sequence[Compared]) -> Advice:
    """The soundest split, held against the next best."""
    best, rival = sorted(splits, key=_faults)[:2]
    if best.audit.verdict == "error":
        errors = " ".join(f"Under {split.name}, {_headline(split)}." for split in splits)
        every = "both splits fail" if len(splits) == 2 else "every split fails"
        return Advice(prefer=None, sentence=f"Prefer none: {every}.", cost=errors)
    reason = _reason(best, rival)
    if not reason:
        sentence = f"No preference: {best.name} and {rival.name} are alike in alerts and size."
        return Advice(prefer=None, sentence=sentence, cost=_unchecked(best))
    cost = f"Against {rival.name}, it is no worse in leakage, cold start, ties, shift or size."
    if costs := list(_costs(best, rival)):
        cost = f"The price, against {rival.name}: {'; '.join(costs)}."
    elif best.value("future-training") is None:
        cost = ""
    cost = f"{_unchecked(best)} {cost}".strip()
    return Advice(prefer=best.name, sentence=f"Prefer {best.name}: {reason}.", cost=cost)


def _faults(split: Compared) -> tuple[bool, bool, bool, bool, int, int]:
    """In order of weight. A waiver lifts the verdict, but a leak remains a leak."""
    small = split.on_test("small-sample")
    return (
        split.audit.verdict == "error",
        bool(split.value("future-training")),
        split.value("future-training") is None,
        not small or small.status in SEVERITY,
        len(split.audit.problems),
        -split.size("test_target", "users"),
    )


def _reason(best: Compared, rival: Compared) -> str:
    """What decides between the two: the first of the `_faults` in which they differ."""
    users, others = (split.size("test_target", "users") for split in (best, rival))
    leak = rival.on_test("future-training")
    tested = f"it tests {counted(users, 'user')}, and {rival.name} only {others:,}"
    reasons = [
        f"under {rival.name}, {_headline(rival)}",
        f"under {rival.name}, {leak.headline if leak else ''}",
        f"{rival.name} cannot be checked for training on the future",
        tested if users > others else f"the test of {rival.name} is too small",
        f"it raises {counted(len(best.audit.problems), 'alert')}, "
        f"and {rival.name} {len(rival.audit.problems)}",
        tested if others < (1 - _SIZE) * users else "",
    ]
    pairs = zip(reasons, _faults(best), _faults(rival), strict=True)
    return next((reason for reason, own, other in pairs if own != other), "")


def _costs(best: Compared, rival: Compared) -> Iterator[str]:
    for id, name in _SHARES.items():
        own, other = best.value(id), rival.value(id)
        if own is not None and other is not None and own - other >= _SHARE:
            yield f"more {name} ({percent(own)}, not {percent(other)})"
    for id in ("gap-shift", "popularity-shift"):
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


def _unchecked(split: Compared) -> str:
    if split.value("future-training") is not None:
        return ""
    return f"Whether {split.name} trains on the future could not be checked."


def _headline(split: Compared) -> str:
    problems = split.audit.problems
    return problems[0].lead.headline if problems else ""
