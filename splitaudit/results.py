"""What an audit found: values that JSON can hold without loss. `Audit` is `alerts.json`."""

from collections.abc import Callable, Collection, Sequence
from datetime import date
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, computed_field, model_serializer

Level = Literal["warning", "unverified", "error"]
Verdict = Literal["ok", "warning", "unverified", "error"]
Status = Literal["ok", "info", "warning", "unverified", "error", "waived", "skipped"]
Scope = Literal["raw", "prepared", "validation", "test"]
FailOn = Literal["error", "warning", "never"]
BaselineStatus = Literal["new", "worse", "known"]
Direction = Literal["above", "below", "outside"]
Unit = Literal["share", "count", "seconds", "distance"]
ClockKind = Literal["dates", "counter", "position", "none"]
Period = Literal["minute", "hour", "day", "week", "month", "year", "step"]
FeatureKind = Literal["number", "category", "list", "date"]
Subset = Literal[
    "raw",
    "prepared",
    "train",
    "validation_train",
    "validation_input",
    "validation_target",
    "test_input",
    "test_target",
]

LEVELS: tuple[Level, ...] = ("error", "unverified", "warning")
"""The statuses that are alerts, worst first."""
SEVERITY: dict[str, int] = {level: len(LEVELS) - rank for rank, level in enumerate(LEVELS)}
TURNED_OFF = "Turned off in the config."
SAMPLED_ROWS = 50_000
"""Of more rows than this, features are measured on a sample."""
NEGATIVE = "label 0"
"""In a ledger, the reason for leaving out a row that was shown and not chosen."""


def rounded(value: Any) -> Any:
    """Every fraction in `value` to 10 significant digits, so that machines agree on the bytes."""
    if isinstance(value, float):
        return float(value if value.is_integer() else f"{value:.10g}")
    if isinstance(value, dict):
        return {key: rounded(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(part) for part in value]
    return value


Figure = Annotated[float, AfterValidator(rounded)]
Instant = int | float
"""Seconds since 1970 UTC where the clock has dates, else the counter's own value."""

_T = TypeVar("_T")
_LEFT_OUT = object()
IfSet = Annotated[_T, _LEFT_OUT]
"""A field of a `SparseRecord` that is left out of the JSON while it has its default."""


class Record(BaseModel):
    # No `defer_build`: threads make records, and Pydantic 2.11 cannot build a class in two at once.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class SparseRecord(Record):
    # A return type would replace the record's own JSON schema.
    @model_serializer(mode="wrap")
    def _dump(self, dump: Callable[[Any], dict[str, Any]]):  # type: ignore[no-untyped-def]
        dumped = dump(self)
        for name, field in type(self).model_fields.items():
            if _LEFT_OUT in field.metadata and getattr(self, name) == field.default:
                dumped.pop(name, None)
        return dumped


class Histogram(Record):
    """`counts[i]` values are at least `edges[i]` and below `edges[i + 1]`."""

    edges: list[Figure]
    counts: list[int]


class Spread(Record):
    """A distribution. `quantiles` has the keys 1, 5, 25, 50, 75, 95 and 99."""

    count: int
    mean: Figure
    std: Figure | None
    min: Figure
    max: Figure
    quantiles: dict[str, Figure]
    histogram: Histogram


class Stats(Record):
    """The statistics of one subset. A figure that the data cannot give is null.

    `distributions` may hold `user_events`, `item_events`, `gap_s`, `user_lifetime_s`,
    `item_lifetime_s`, `item_gap_s` and `user_repeats`. `by_period` lines up with
    `Timeline.periods`; `by_weekday` starts on Monday. `positives` are the rows with a label above
    0, where there is a label.
    """

    events: int
    users: int | None
    items: int | None
    positives: int | None = None
    density: Figure | None = None
    user_gini: Figure | None = None
    item_gini: Figure | None = None
    first_time: Instant | None = None
    last_time: Instant | None = None
    timeframe_s: Figure | None = None
    collisions: int | None = None
    mean_user_events: Figure | None = None
    median_user_events: Figure | None = None
    mean_item_events: Figure | None = None
    median_item_events: Figure | None = None
    mean_gap_s: Figure | None = None
    median_gap_s: Figure | None = None
    mean_user_lifetime_s: Figure | None = None
    median_user_lifetime_s: Figure | None = None
    mean_item_lifetime_s: Figure | None = None
    median_item_lifetime_s: Figure | None = None
    distributions: dict[str, Spread] = {}
    by_period: list[int] = []
    by_hour: list[int] = []
    by_weekday: list[int] = []
    by_event: dict[str, int] = {}
    by_rating: dict[str, int] = {}


class Timeline(Record):
    """The time axis that every count over time shares.

    `periods` are the starts of the periods in which `raw` has events, at most 5,000. `bulk`
    is the first and last time without the implausible ones, and so the range worth drawing.
    """

    clock: ClockKind
    zone: str = "UTC"
    period: Period | None = None
    periods: list[int] = []
    bulk: tuple[Instant, Instant] | None = None


class Example(Record):
    """One event that a check flagged. `row` counts a file's data rows from 1."""

    file: str
    row: int
    user: str | None = None
    item: str | None = None
    time: Instant | None = None


class Waiver(Record):
    reason: str
    until: date | None = None
    expired: bool = False


class Evidence(SparseRecord):
    """A small picture of a few dozen points, at `x` and `y`. `title` says what it shows.

    At each `x`, `low` and `high` may give what the points are held against: a band, or a line
    where only `low` is given. `reference` names it, as in "Scatter by chance", and `points` names
    the points. With `joined` they are drawn as a line. `labels` name the `x`, if they are not
    numbers.
    """

    title: str
    x_title: str
    y_title: str
    x: list[Figure]
    y: list[Figure]
    labels: IfSet[list[str]] = []
    points: IfSet[str] = ""
    joined: IfSet[bool] = False
    reference: IfSet[str] = ""
    low: IfSet[list[Figure]] = []
    high: IfSet[list[Figure]] = []


class EarlierResult(Record):
    """What a check found in the baseline."""

    status: Status
    value: Figure | None


class CheckResult(SparseRecord):
    """One check on one part of the data.

    `headline` is a clause that can follow "Fails: ". `message` states count, total and
    consequence, or why the check was skipped. `fix` and both of those mark code with
    backticks. `cause` is the id of the check whose alert explains this one. `direction` says which
    values fail a limit: those above it, below it, or (`outside`) above it or below one minus it.
    `relaxed` says that the check's own limits, and not the config's, would give a worse status.
    A check of several columns has a result for each `column` at fault, or else one for all.
    `applies` is false where a check was skipped because such data cannot have its fault.
    Under a baseline, an alert says in `baseline` whether it is known, and has the result `before`.
    """

    id: str
    column: IfSet[str | None] = None
    on: Scope
    fold: int | None = None
    status: Status
    applies: IfSet[bool] = True
    baseline: IfSet[BaselineStatus | None] = None
    before: IfSet[EarlierResult | None] = None
    value: Figure | None = None
    unit: Unit = "share"
    count: int | None = None
    total: int | None = None
    limits: dict[Level, Figure] = {}
    direction: Direction = "above"
    relaxed: bool = False
    headline: str = ""
    message: str
    fix: str = ""
    cause: str | None = None
    waiver: Waiver | None = None
    details: Annotated[dict[str, Any], AfterValidator(rounded)] = {}
    examples: list[Example] = []
    evidence: IfSet[Evidence | None] = None

    @property
    def name(self) -> str:
        """The id, and the column if there is one, as in `feature-drift[price]`."""
        return result_name(self.id, self.column)

    @property
    def problem(self) -> str:
        """What the alerts with one cause have in common. Each column is a problem of its own."""
        return result_name(self.cause or self.id, self.column)


def result_name(id: str, column: str | None) -> str:
    return id if column is None else f"{id}[{column}]"


class Feature(Record):
    """One feature in train and in the test. Without a split, the prepared log stands for train.

    `drift` is the distance between its values in the two, from 0 to 1. The `rates` are the label's
    in each tenth of the values from the lowest, or in each category from the commonest, with the
    rare ones last. A figure that the data cannot give is null. No value of the feature is kept.
    """

    name: str
    kind: FeatureKind
    auc_train: Figure | None = None
    auc_test: Figure | None = None
    drift: Figure | None = None
    missing_train: Figure
    missing_test: Figure | None = None
    rates_train: list[Figure | None] = []
    rates_test: list[Figure | None] = []


class Size(Record):
    events: int
    users: int
    items: int


class PartialSize(Record):
    """The size of a table that has no column for its users, or none for its items."""

    events: int
    users: int | None
    items: int | None


class LedgerEntry(Record):
    """One step from the files to the subsets. `lost` counts the events left out, by reason."""

    step: str
    description: str
    fold: int | None = None
    before: Size | PartialSize
    after: Size | PartialSize
    lost: dict[str, int]

    def without(self, roles: Collection[str]) -> "LedgerEntry":
        """The entry with no count of the `user` or the `item`, if these are among the roles."""
        unknown = {f"{role}s": None for role in roles}
        sizes = {
            key: PartialSize(**dict(getattr(self, key)) | unknown) for key in ("before", "after")
        }
        return self.model_copy(update=sizes) if roles else self


class SampledUser(Record):
    """Up to 60 events of one user, each with its time and the subsets that hold it."""

    user: str
    events: int
    times: list[Instant]
    subsets: list[list[Subset]]


class SplitInfo(Record):
    """How the split was made. `cuts` has the last instant of the past, for `validation`, `test`."""

    strategy: str
    description: str
    cuts: dict[Scope, Instant] = {}
    sample: list[SampledUser] = []


class Segment(SparseRecord):
    """The events with one value of a column. `targets` counts the test's that a check flags."""

    value: str
    train: int
    test: int
    production: int | None = None
    targets: IfSet[dict[str, int]] = {}


class Segmentation(Record):
    """The events of train, the test and production by one column, which is `cyclic` for times.

    The totals cover all values, and `segments` only the unusual and the largest ones.
    """

    column: str
    cyclic: bool = False
    train: int
    test: int
    production: int | None = None
    segments: list[Segment]


class DailyFigure(Record):
    """What a check measured on each of the newest days, or in each hour of one, and what is usual.

    `unusual` has the indices of the `labels` at which the two differ beyond the check's own limit.
    """

    check: str
    column: str | None = None
    value: str = ""
    title: str
    unit: Unit = "share"
    labels: list[str]
    observed: list[Figure | None]
    usual: list[Figure | None]
    unusual: list[int] = []


class Fold(Record):
    fold: int
    verdict: Verdict
    cuts: dict[Scope, Instant] = {}
    stats: dict[Subset, Stats]


class Skipped(SparseRecord):
    """A part of a study that did not run, and why.

    `impact` names the part by its `choice` and `label`, and the other studies by `what`.
    """

    what: IfSet[str] = ""
    choice: IfSet[str] = ""
    label: IfSet[str] = ""
    reason: str


class InputFile(SparseRecord):
    path: str
    bytes: int | None
    rows: int
    fingerprint: str
    subset: Subset | None = None
    fold: int | None = None
    version: IfSet[int | str | None] = None


class Run(Record):
    """All that may differ between two runs on the same input."""

    version: str
    started: str
    seconds: float
    command: str | None = None


class Reach(Record):
    """What a verdict does not cover.

    `unread_files` lie beside the inputs, and `unread_columns` in them. The rest are ids of checks:
    those that the config turned `off`, those whose alert it `waived` or `relaxed` with limits of
    its own, and those that apply but were `skipped` anywhere, each with the reason.
    """

    unread_files: list[str] = []
    unread_columns: list[str] = []
    off: list[str] = []
    waived: list[str] = []
    relaxed: list[str] = []
    skipped: dict[str, str] = {}

    @staticmethod
    def of(
        checks: Sequence[CheckResult], files: Sequence[str] = (), columns: Sequence[str] = ()
    ) -> "Reach":
        skipped = {c.id: c.message for c in checks if c.status == "skipped" and c.applies}
        return Reach(
            unread_files=list(files),
            unread_columns=list(columns),
            off=[id for id, reason in skipped.items() if reason == TURNED_OFF],
            waived=list({check.name: 0 for check in checks if check.status == "waived"}),
            relaxed=list({check.name: 0 for check in checks if check.relaxed}),
            skipped={id: reason for id, reason in skipped.items() if reason != TURNED_OFF},
        )


class Change(Record):
    """One difference between two runs, in words."""

    area: Literal["data", "config", "release", "figures"]
    what: str
    before: str
    after: str


class GoneAlert(Record):
    """An alert that only the baseline has. `now` is `skipped` if nothing looked for it again."""

    name: str
    on: Scope
    status: Status
    now: Status


class SinceBaseline(Record):
    """When the baseline was `started`, which of its alerts are `gone`, and what has changed."""

    started: str
    tolerance: Figure
    gone: list[GoneAlert]
    changes: list[Change]


class Decision(Record):
    """What `--fail-on` and `--baseline` made of the alerts. `failing` names those that fail."""

    passed: bool
    exit_status: int
    failing: list[str]
    fail_on: FailOn
    baseline: SinceBaseline | None = None


class Problem(Record):
    """Alerts with one cause, which people are shown as one. `lead` is the one shown first."""

    lead: CheckResult
    others: list[CheckResult]


def verdict_of(checks: list[CheckResult]) -> Verdict:
    """The worst status among the checks, or `ok` if none is an alert."""
    statuses = {check.status for check in checks}
    return next((level for level in LEVELS if level in statuses), "ok")


def oriented(value: float, direction: Direction) -> float:
    """The value on a scale where more is worse."""
    return {"above": value, "below": -value, "outside": max(value, 1 - value)}[direction]


def badness(check: CheckResult) -> float:
    """A check's value on a scale where more is worse."""
    return oriented(check.value or 0, check.direction)


def worst_of(folds: list[CheckResult]) -> CheckResult:
    """Of one check's results in several folds or columns, the worst."""

    def rank(check: CheckResult) -> tuple[int, bool, bool, float]:
        ran = check.value is not None
        return SEVERITY.get(check.status, 0), check.status == "waived", ran, badness(check)

    return max(folds, key=rank)


class ResultFile(SparseRecord):
    """The JSON file of any command. `leading` names the keys that are written first."""

    leading: ClassVar[tuple[str, ...]] = ()

    schema_version: int
    run: Run


class MeasuredFile(ResultFile):
    """The file of a run under one config: what it read and assumed, and what it left out."""

    reach: Reach | None = None
    config: dict[str, Any]
    notes: list[str] = []
    inputs: list[InputFile]


class JudgedFile(MeasuredFile):
    """The file of a run that has checks of its own, and so a verdict."""

    checks: list[CheckResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.deciding)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def alerts(self) -> list[CheckResult]:
        """The warnings and errors, worst first: test before validation before the log."""
        scopes = ["test", "validation", "prepared", "raw"]
        alerts = [check for check in self.checks if check.status in SEVERITY]
        return sorted(alerts, key=lambda c: (-SEVERITY[c.status], scopes.index(c.on)))

    @property
    def deciding(self) -> list[CheckResult]:
        """The results that the verdict and the exit status follow from."""
        return self.checks

    def check(self, id: str, on: Scope | None = None) -> CheckResult:
        """One result: by default on the test holdout or the prepared log, of the last fold.

        Of several columns it is the worst, unless `id` names one, as in `feature-drift[price]`.
        """
        found = [c for c in self.checks if id in (c.id, c.name) and on in (None, c.on)]
        if not found:
            raise KeyError(f"This audit has no check {id!r}" + (f" on {on}" if on else ""))
        return worst_of([c for c in found if (c.on, c.fold) == (found[-1].on, found[-1].fold)])


class Audit(JudgedFile):
    """Everything that one run measured and judged. `notes` say what was guessed or assumed.

    `cautions` are those of the notes that nobody should miss, such as that shards are absent.
    Version 1 has no `reach`. `gate` is there under a baseline, or where not just errors fail.
    With `by_session` the column of users holds sessions, and so `users` counts those.
    `production` is the sample of live traffic, which is no part of the log and its `inputs`.
    """

    leading = "verdict", "gate", "reach", "alerts", "checks", "stats", "ledger", "config", "inputs"

    schema_version: Literal[1, 2] = 2
    gate: IfSet[Decision | None] = None
    stats: dict[Subset, Stats]
    by_session: IfSet[bool] = False
    timeline: Timeline
    split: SplitInfo | None = None
    folds: list[Fold] = []
    ledger: list[LedgerEntry]
    cautions: list[str] = []
    features: IfSet[list[Feature]] = []
    segments: IfSet[list[Segmentation]] = []
    newest: IfSet[list[DailyFigure]] = []
    production: IfSet[InputFile | None] = None

    @property
    def problems(self) -> list[Problem]:
        """The alerts grouped by cause, across validation, test and folds, worst first."""
        groups: dict[str, list[CheckResult]] = {}
        for alert in self.alerts:
            groups.setdefault(alert.problem, []).append(alert)
        return [_problem(cause, alerts) for cause, alerts in groups.items()]

    @property
    def of_sessions(self) -> bool:
        """Whether the users of the prepared log are sessions."""
        return self.by_session or any(entry.step == "sessionize" for entry in self.ledger)

    @property
    def worst_fold(self) -> int | None:
        """The fold of the gravest alert that any fold has."""
        return next((problem.lead.fold for problem in self.problems if problem.lead.fold), None)

    @property
    def results_by_feature(self) -> dict[str, list[CheckResult]]:
        """For each feature at fault, its alerts and waived results. Both come worst first."""
        names = {feature.name for feature in self.features}
        waived = [check for check in self.checks if check.status == "waived"]
        worst, found = self.worst, dict[str, list[CheckResult]]()
        for key in dict.fromkeys((check.name, check.on) for check in self.alerts + waived):
            if (column := worst[key].column) is not None and column in names:
                found.setdefault(column, []).append(worst[key])
        return found

    @property
    def untold_cautions(self) -> list[str]:
        """The cautions that no check's message holds."""
        told = " ".join(check.message for check in self.checks if check.on == "raw")
        return [caution for caution in self.cautions if caution not in told]

    @property
    def across_folds(self) -> dict[tuple[str, Scope], list[CheckResult]]:
        """By name and place, the results in all folds. Each column has its own."""
        results: dict[tuple[str, Scope], list[CheckResult]] = {}
        for check in self.checks:
            results.setdefault((check.name, check.on), []).append(check)
        return results

    @property
    def worst(self) -> dict[tuple[str, Scope], CheckResult]:
        """By name and place, the result in the worst fold."""
        return {key: worst_of(folds) for key, folds in self.across_folds.items()}


def _problem(cause: str, alerts: list[CheckResult]) -> Problem:
    """Groups alerts of one cause. The cause's own check leads if it is among the worst."""
    worst = [a for a in alerts if (a.status, a.on) == (alerts[0].status, alerts[0].on)]
    first = next((alert for alert in worst if alert.name == cause), worst[0])
    lead = worst_of([alert for alert in worst if alert.id == first.id])
    return Problem(lead=lead, others=[alert for alert in alerts if alert is not lead])
