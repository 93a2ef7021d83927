"""Audited splits side by side, and which to prefer. `Comparison` is `compare.json`."""

from typing import Literal

from pydantic import computed_field

from splitaudit.audit.registry import all_checks
from splitaudit.results import (
    SEVERITY,
    Audit,
    CheckResult,
    IfSet,
    Reach,
    Record,
    ResultFile,
    Verdict,
    verdict_of,
    worst_of,
)
from splitaudit.studies.compare.history.result import History

FIGURES = (
    "future-training",
    "cold-items",
    "cold-users",
    "tied-targets",
    "item-leakage",
    "target-in-train",
    "gap-shift",
    "popularity-shift",
)

Counted = Literal["events", "users", "positives"]


class Compared(Record):
    """One of the splits: its name and its whole audit."""

    name: str
    audit: Audit

    @computed_field  # type: ignore[prop-decorator]
    @property
    def figures(self) -> dict[str, float | None]:
        """The main checks on the test, in the worst fold; null where one could not run."""
        return {id: self.value(id) for id in FIGURES}

    @property
    def holds_out_items(self) -> bool:
        """Whether the split is one for a study of cold items, on which alone this check runs."""
        return self.on_test("shared-items") is not None

    @property
    def is_impressions(self) -> bool:
        """Whether the test has rows with label 0, as a click model's has."""
        test = self.audit.stats.get("test_target")
        return bool(test and test.positives is not None and test.positives < test.events)

    def on_test(self, id: str) -> CheckResult | None:
        """A check's result on the test in its worst fold, or None if it never ran."""
        ran = [c for c in self.audit.checks if (c.id, c.on) == (id, "test") and c.value is not None]
        return worst_of(ran) if ran else None

    def value(self, id: str) -> float | None:
        """The value of `on_test(id)`, or None."""
        return result.value if (result := self.on_test(id)) else None

    def size(self, subset: Literal["train", "test_target"], of: Counted) -> int:
        """A subset's events, users or positives, in the fold where they are fewest."""
        folds = [fold.stats for fold in self.audit.folds] or [self.audit.stats]
        return min(getattr(stats.get(subset), of, None) or 0 for stats in folds)

    @property
    def users(self) -> int:
        """The number of test users, or of test rows in a table without users."""
        return self.size("test_target", "events" if self.unit == "row" else "users")

    @property
    def unit(self) -> str:
        """What `users` counts."""
        if any(stats.users is None for stats in self.audit.stats.values()):
            return "row"
        return "session" if self.audit.of_sessions else "user"

    @property
    def small(self) -> bool:
        """Whether the test has fewer users than the default limit of `small-sample`.

        The config's own limit does not count, since no setting makes a test any larger.
        """
        return self.users < all_checks()["small-sample"].limits["warning"]

    @property
    def reach(self) -> Reach:
        """What the verdict does not cover, worked out anew for a file of version 1."""
        return self.audit.reach or Reach.of(self.audit.checks)

    @property
    def alerts(self) -> int:
        """The number of distinct problems, counting those that a waiver covers."""
        raised = (c for c in self.audit.checks if c.status in (*SEVERITY, "waived"))
        return len({check.problem for check in raised})

    @property
    def limits(self) -> set[tuple[str, str, float]]:
        """Every limit that the log or the test was held to, as check, level and value."""
        judged = (check for check in self.audit.checks if check.on != "validation")
        return {(check.id, *limit) for check in judged for limit in check.limits.items()}


class Advice(Record):
    """Which split to prefer, why, and what that costs.

    `prefer` is null where no split can be recommended, or the figures give no ground.
    """

    prefer: str | None
    sentence: str
    cost: str = ""


class Comparison(ResultFile):
    """Audited splits side by side, and which to prefer.

    Of archived runs there is a `history`, and there are no `splits`.
    """

    leading = ("verdict",)

    schema_version: Literal[1, 2] = 2
    advice: Advice
    splits: list[Compared]
    history: IfSet[History | None] = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """That of the worst split, or of the newest run."""
        return verdict_of(self.deciding)

    @property
    def deciding(self) -> list[CheckResult]:
        """The results that the verdict and the exit status follow from: those of all splits."""
        if self.history:
            return self.history.deciding
        return [check for split in self.splits for check in split.audit.checks]
