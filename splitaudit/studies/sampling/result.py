"""What `sampling` found. `SamplingAudit` is `sampling.json`."""

from typing import Literal

from pydantic import Field, computed_field

from splitaudit.audit.gate import invalidating_alerts
from splitaudit.evaluation.estimates import UserMean
from splitaudit.phrases import counted
from splitaudit.results import CheckResult, Figure, JudgedFile, Record, Skipped

Measure = Literal["tie_rate", "fidelity", "robustness", "predictive_power"]

TOLERATED = "future-training"
"""The one error of a split that does not invalidate the study, and counts as a warning here.

Other users' later events in train come with the chosen protocol, and show no model its answers.
"""


class Scenario(Record):
    """One sampler on one log. `logger` is null for a log that was not simulated.

    `ndcg` has the models' means. `leaderboard_agreement` is τ between them and those of `full`
    on the same log, and `truth_agreement` between them and those of `full` on the ground truth.
    """

    logger: str | None = None
    sparsity: Figure | None = None
    sampler: str
    n: int | None
    ndcg: dict[str, Figure]
    leaderboard_agreement: Figure | None
    truth_agreement: Figure | None = None
    tie_rate: UserMean | None = None
    fidelity: UserMean | None = None
    robustness: UserMean | None = None
    predictive_power: UserMean | None = None


class SampledModelResult(Record):
    """A model's NDCG and place on the whole pool and under the protocol. Equals share a place."""

    model: str
    full: UserMean
    sampled: UserMean
    full_place: int
    sampled_place: int


class Swap(Record):
    """`better` leads `worse` on the whole pool by `full_gap`, but trails it by `sampled_gap`."""

    better: str
    worse: str
    full_gap: UserMean
    sampled_gap: UserMean


class Unsettled(Record):
    """Two models whose order the protocol was shown neither to keep nor to reverse.

    A `leading` pair has the winner in it, or is the best of the user's own models and another.
    """

    better: str
    worse: str
    full_gap: UserMean
    leading: bool


class Enough(Record):
    """The least n from which a sampler keeps the user's own models in order, or null."""

    sampler: str
    n: int | None


class Answer(Record):
    """The protocol against the whole pool.

    A pair of models is *separated* if the paired interval of its gap on the whole pool excludes
    zero. `own_models` are those that the user brought; the others are probes. `enough` lists the
    samplers from the cheapest, and is empty without two such models or on an invalid split.
    """

    sampler: str
    n: int | None
    winner: str
    sampled_winner: str
    leaderboard: list[SampledModelResult]
    pairs: int
    separated_pairs: int
    swaps: list[Swap]
    unsettled: list[Unsettled] = Field(default_factory=list)
    own_models: list[str] = Field(default_factory=list)
    enough: list[Enough]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cheapest(self) -> Enough | None:
        """The sampler that keeps the user's models in order with the fewest negatives."""
        return next((one for one in self.enough if one.n), None)

    @property
    def winner_swap(self) -> Swap | None:
        """The swap by which another model wins on sampled negatives, if one does."""
        pair = self.winner, self.sampled_winner
        return next((swap for swap in self.swaps if (swap.better, swap.worse) == pair), None)


class Setup(Record):
    """What was evaluated. `users` are a seeded sample of `population`, or all of it.

    `unit` says whether they are sessions.
    """

    kind: Literal["positives", "exposure", "ground truth", "ranks"]
    users: int
    population: int
    items: int
    positives: int
    models: list[str]
    k: int
    filter_seen: bool | None = None
    unit: str = "user"

    @property
    def noun(self) -> str:
        """What `users` counts."""
        return "target" if self.kind == "ranks" else self.unit


class Expectation(Record):
    """The models' expected means against n uniform negatives, or their exact ones without n."""

    metric: str
    n: int | None
    values: dict[str, Figure]


class NegativesSummary(Record):
    """Supplied lists. `deciles` has the shares of `negatives`, of `targets` and of the
    `catalogue` in each tenth of the catalogue, from the least popular."""

    file: str
    lists: int
    negatives: int
    items: int
    shortest: int
    longest: int
    deciles: dict[str, list[Figure]] = Field(default_factory=dict)


def protocol_name(sampler: str, n: int | None) -> str:
    """A sampler and its size in words, such as "100 random negatives"."""
    if n is not None:
        return counted(n, f"{sampler} negative")
    return {"full": "all negatives"}.get(sampler, f"the {sampler} negatives")


def as_counted(split_alert: CheckResult) -> CheckResult:
    """A split's alert at the level at which it counts here: `TOLERATED` is only a warning."""
    tolerated = (split_alert.id, split_alert.status) == (TOLERATED, "error")
    return split_alert.model_copy(update={"status": "warning"}) if tolerated else split_alert


def invalidating(split_alerts: list[CheckResult]) -> list[CheckResult]:
    """Those errors of a split after which its scores say nothing about a sampler."""
    return invalidating_alerts(split_alerts, [TOLERATED])


class SamplingAudit(JudgedFile):
    """`checks` and `alerts` are the command's own. `split_alerts` are the errors, unverified
    results and waived copies of the split's audit, and count towards the verdict too. `reach`
    covers the checks of both, and is null in version 1, whose `enough` was also found from probe
    models."""

    leading = "verdict", "split_alerts", "alerts", "reach", "answer", "checks"

    schema_version: Literal[1, 2] = 2
    split_alerts: list[CheckResult] = Field(default_factory=list)
    answer: Answer | None = None
    setup: Setup | None = None
    scenarios: list[Scenario] = Field(default_factory=list)
    closed_form: list[Expectation] = Field(default_factory=list)
    negatives: NegativesSummary | None = None
    skipped: list[Skipped] = Field(default_factory=list)

    @property
    def deciding(self) -> list[CheckResult]:
        """The split's alerts and then the command's, at the levels at which they count here."""
        return [*map(as_counted, self.split_alerts), *self.alerts]

    def scenario(
        self, sampler: str, n: int | None = None, logger: str | None = None, sparsity: float = 0
    ) -> Scenario:
        """The scenario of a sampler and n, by default on the evaluated log itself."""
        for one in self.scenarios:
            on_log = logger in (None, one.logger) and (one.sparsity or 0) == sparsity
            if on_log and (one.sampler, one.n) == (sampler, n):
                return one
        raise KeyError(f"There is no scenario {(sampler, n, logger, sparsity)}")
