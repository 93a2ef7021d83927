"""What `counterfactual` found. `PolicyEvaluation` is `counterfactual.json`."""

from typing import Literal

from pydantic import Field

from splitaudit.evaluation.estimates import Difference, Estimate
from splitaudit.results import CheckResult, Figure, JudgedFile, Record

Estimator = Literal["snips", "ips", "dr", "direct"]
ESTIMATORS: dict[Estimator, str] = {
    "snips": "SNIPS",
    "ips": "IPS",
    "dr": "Doubly robust",
    "direct": "Direct",
}
LOGGED = "logged"
"""The name of the policy that made the log."""
HEAVIEST = 10
"""The number of rows whose share of the weight is reported."""

Interval = Estimate[Figure | None]


class PolicyValue(Record):
    """A policy's mean reward per row by each estimator, with 95% intervals, and its weights.

    `dr` and `direct` are null for a policy given as a column, and `snips` where every weight is 0.
    The interval of `direct` covers its noise and not its bias. `heaviest_share` is the share of the
    weight in the ten heaviest rows. `unseen_mass` is the policy's mass on what the log never shows,
    less what chance explains. `by_position` has SNIPS.
    """

    given_as: Literal["column", "table", "uniform"]
    ips: Interval
    snips: Interval | None = None
    dr: Interval | None = None
    direct: Interval | None = None
    effective_rows: Figure
    mean_weight: Interval
    largest_weight: Figure
    heaviest_share: Figure
    unseen_mass: Figure
    by_position: dict[str, Interval] = Field(default_factory=dict)


class RowsUsed(Record):
    """The rows behind the estimates, and the `units` of them that the intervals resample.

    `of` is `log` for the whole prepared log, and `test` for the test targets of the last fold.
    `reward` and `propensity` are the names of those columns.
    """

    of: Literal["log", "test"]
    fold: int | None = None
    rows: int
    items: int
    unit: Literal["user", "request", "row"]
    units: int
    reward: str
    propensity: str


class PolicyEvaluation(JudgedFile):
    """`checks` and `alerts` are the command's own, with a policy's name as their `column`.
    `split_alerts` are those of the audit of the log and its split, and count towards the verdict
    too. `logged` is the logging policy's own mean reward, and `comparisons[a][b][estimator]` is a
    minus b, where `logged` is a name too. It judges noise alone: the checks say whether the
    estimates can be believed. `logged` is null if no row could be used."""

    leading = "verdict", "split_alerts", "alerts", "reach", "used", "logged", "policies"

    schema_version: Literal[1] = 1
    split_alerts: list[CheckResult]
    used: RowsUsed
    logged: Interval | None = None
    logged_by_position: dict[str, Interval] = Field(default_factory=dict)
    policies: dict[str, PolicyValue] = Field(default_factory=dict)
    comparisons: dict[str, dict[str, dict[Estimator, Difference]]] = Field(default_factory=dict)
    methods: str
    cautions: list[str] = Field(default_factory=list)

    @property
    def deciding(self) -> list[CheckResult]:
        return [*self.split_alerts, *self.alerts]
