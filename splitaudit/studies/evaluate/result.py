"""What `evaluate` found. `Evaluation` is `evaluate.json`."""

from typing import Literal

from pydantic import Field

from splitaudit.evaluation.estimates import Difference, Estimate
from splitaudit.results import CheckResult, Figure, JudgedFile, Record, Skipped

Task = Literal["lists", "labels", "ratings"]

PLAIN = "new and untied"
"""The slice without repeats and ties, on which the headline tries the lead again."""

_LOSSES = ("log_loss", "rmse", "mae")
_NAMES = {"hitrate": "Hit rate", "log_loss": "Log loss"}


def metric_name(metric: str) -> str:
    """A metric as people write it, such as "NDCG@10" or "Log loss"."""
    name, at, k = metric.partition("@")
    return _NAMES.get(name, name.upper() if len(name) <= 4 else name.title()) + at + k


def merit(metric: str, value: float) -> float:
    """A metric's value on a scale where more is better. The best calibration is 1."""
    return -abs(value - 1) if metric == "calibration" else -value if metric in _LOSSES else value


class Score(Estimate[Figure | None]):
    """A metric's mean over `seeds` and `folds`, with its 95% interval.

    Each list has the metric's values if there are several, and `std` is that of the seeds.
    """

    std: Figure | None = None
    seeds: list[Figure] = Field(default_factory=list)
    folds: list[Figure] = Field(default_factory=list)


class CalibrationBin(Record):
    """A tenth of the rows by score: their mean score, and their share of positives."""

    rows: int
    predicted: Figure
    observed: Figure


class ScoredModel(Record):
    """One of the user's models or a `baseline`, with the number of its `runs`, or seeds.

    `coverage` has, for each cutoff, the share of train's items that reach some list.
    """

    baseline: bool
    runs: int
    metrics: dict[str, Score]
    coverage: dict[str, Figure] = Field(default_factory=dict)
    calibration: list[CalibrationBin] = Field(default_factory=list)


class Lead(Difference):
    """The overall winner minus its `rival`.

    That is the best of the other models, or against a baseline the best of the user's. If the
    winner clearly beats that one but not all of them, it is the best that it does not.
    """

    rival: str


class ScoredSlice(Record):
    """The headline's metric on some of the targets. A segment's slice has its `column`."""

    name: str
    column: str | None = None
    targets: int
    users: int
    too_few_to_tell: bool
    models: dict[str, Estimate[Figure | None]]
    lead: Lead | None


class Headline(Record):
    """Who has the best `metric`, baselines included, and by how much.

    `survives` says whether the winner is still clearly ahead without repeats and ties. It is null
    for scores of labels, and where the test has neither, too few users are left, or there was no
    clear lead.
    """

    metric: str
    winner: str
    lead: Lead | None
    survives: bool | None


class EvaluationSetup(Record):
    """What was scored: ranked `lists`, or scores of `labels` or `ratings`.

    `users` counts those whom the intervals resample, and `unit` is the noun for them. `targets` and
    `lists` are summed over the folds. `protocol` says how the split was made. `filter_seen` is
    whether the baselines left out seen items; the user's lists are scored as they are.
    """

    task: Task
    protocol: str
    unit: Literal["user", "session", "request", "row"]
    users: int
    targets: int
    lists: int | None = None
    folds: int
    k: list[int] = Field(default_factory=list)
    filter_seen: bool | None = None


class Evaluation(JudgedFile):
    """`checks` and `alerts` are those of the predictions, with a model's name as their `column`.
    `split_alerts` are those of the split's audit, and count towards the verdict too. `models` run
    from the best, and `comparisons[a][b][metric]` is a minus b, for both orders of each pair.
    `methods` describes the log and its split. Without `tested`, the split left nothing to score.
    `strategy` made the split, also where that was read from an exported folder."""

    leading = "verdict", "headline", "split_alerts", "alerts", "reach", "tested", "models"

    schema_version: Literal[1] = 1
    split_alerts: list[CheckResult]
    headline: Headline | None = None
    tested: EvaluationSetup | None = None
    models: dict[str, ScoredModel] = Field(default_factory=dict)
    comparisons: dict[str, dict[str, dict[str, Difference]]] = Field(default_factory=dict)
    slices: list[ScoredSlice] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)
    strategy: str | None = None
    methods: str
    cautions: list[str] = Field(default_factory=list)

    @property
    def deciding(self) -> list[CheckResult]:
        return [*self.split_alerts, *self.alerts]

    @property
    def metrics(self) -> list[str]:
        """The metrics that any model has, in the order in which they were computed."""
        own = sorted((model.metrics for model in self.models.values()), key=len, reverse=True)
        return list({metric: None for metrics in own for metric in metrics})

    def slice(self, name: str, column: str | None = None) -> ScoredSlice | None:
        """The slice of this name, or of this value of a segment's column, if it has targets."""
        return next((one for one in self.slices if (one.name, one.column) == (name, column)), None)
