"""What `impact` found. `Impact` is `impact.json`."""

from typing import Literal

from pydantic import Field

from splitaudit.audit.gate import invalidating_alerts
from splitaudit.evaluation.estimates import Estimate
from splitaudit.results import CheckResult, Figure, MeasuredFile, Record, Size, Skipped
from splitaudit.studies.impact.options import Choice

_MEASURED_LEAKS = ("future-training", "input-after-target")
"""The errors of protocols such as leave-one-out, whose cost `impact` is there to measure."""


class ModelResult(Record):
    """One model on the config's own split. Metrics are named as in `ndcg@10`.

    `debiased` has the self-normalised inverse-propensity estimates. `seeds` has NDCG for each
    training, where training is random.
    """

    model: str
    metrics: dict[str, Estimate]
    coverage: dict[str, Figure]
    debiased: dict[str, Estimate]
    seeds: list[Figure]


class Slice(Record):
    """The metrics of each model, with only some of the targets counted as relevant."""

    name: str
    targets: int
    users: int
    too_few_to_tell: bool | None = None
    models: dict[str, dict[str, Estimate]]


class AcrossFolds(Record):
    """One metric of one model in each fold, with their mean and standard deviation."""

    values: list[Figure]
    mean: Figure
    std: Figure


class Gap(Record):
    """How far the best model is ahead of the second, paired by user."""

    first: str
    second: str
    difference: Estimate


class Shift(Record):
    """What a variant does to one model's NDCG.

    `noise` is the standard deviation that seeds alone give the change. It is `clear` if it is over
    twice that, and differs from 0 at the 5% level after allowing for all the shifts in the study.
    `margin` is the size that it must exceed for both, and is null with under 30 users.
    With `too_few_to_tell`, the users can neither show a change nor rule out a large one.
    """

    model: str
    before: Figure
    after: Figure
    change: Estimate
    relative: Figure | None
    noise: Figure
    margin: Figure | None = None
    clear: bool
    too_few_to_tell: bool | None = None

    @property
    def deciding(self) -> Estimate | None:
        """The change with the interval that excludes 0 exactly if it is clear."""
        if self.margin is None:
            return None
        value = self.change.value
        return Estimate(value=value, low=value - self.margin, high=value + self.margin)


class Effect(Record):
    """One variant or control. `largest` is the model that it moves most, clearly if it moves any.

    `tau` is Kendall's tau-b between the leaderboards before and after. `upset` says that `winner`
    is ahead of `former_winner` by a paired interval that excludes 0. `too_few_to_tell` says that
    no shift is clear, and that a large one cannot be ruled out.
    """

    id: str
    choice: Choice
    label: str
    setting: str
    users: int
    shifts: list[Shift]
    largest: str
    too_few_to_tell: bool | None = None
    tau: Figure | None
    former_winner: str
    winner: str
    upset: bool

    @property
    def lead(self) -> Shift:
        """The shift of the model that is moved most."""
        return self.of(self.largest)

    @property
    def is_control(self) -> bool:
        """Whether it probes the data, and is no choice that anyone would make."""
        return self.choice in ("leakage", "order")

    def of(self, model: str) -> Shift:
        return next(shift for shift in self.shifts if shift.model == model)


class Protocol(Record):
    """What was evaluated: `users` of the `population`, against `catalogue` train items.

    `unit` says whether the users are sessions.
    """

    description: str
    prepared: Size
    users: int
    population: int
    targets: int
    catalogue: int
    filter_seen: bool
    propensities: Literal["logged", "estimated"]
    fold: int | None
    unit: str = "user"


class Impact(MeasuredFile):
    """`leaderboard` and `effects` are sorted by `metric` and by how far they move it.

    `split_alerts` are the errors, unverified results and waived copies of the split's audit, and
    `reach` is what that audit left out. Files written by 0.1.0 have neither.
    """

    leading = "split_alerts", "reach"

    schema_version: Literal[1] = 1
    split_alerts: list[CheckResult] = Field(default_factory=list)
    metric: str
    effects: list[Effect]
    skipped: list[Skipped]
    gap: Gap | None
    leaderboard: list[ModelResult]
    slices: list[Slice]
    folds: dict[str, dict[str, AcrossFolds]]
    protocol: Protocol

    @property
    def invalidating(self) -> list[CheckResult]:
        """The errors that leave the test's scores without meaning, such as targets in train."""
        return invalidating_alerts(self.split_alerts, _MEASURED_LEAKS)

    @property
    def changes(self) -> list[Effect]:
        """The effects without the controls."""
        return [effect for effect in self.effects if not effect.is_control]

    @property
    def controls(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.is_control]

    def effect(self, id: str) -> Effect:
        return {effect.id: effect for effect in self.effects}[id]

    def model(self, name: str) -> ModelResult:
        return {result.model: result for result in self.leaderboard}[name]
