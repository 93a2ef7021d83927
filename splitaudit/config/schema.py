"""The whole config, as frozen models."""

from typing import Annotated, Any, get_args

from pydantic import AfterValidator, Field

from splitaudit.audit.judging import SettingAsGiven
from splitaudit.audit.registry import known_id
from splitaudit.evaluation.options import ModelOptions
from splitaudit.options import Options
from splitaudit.preprocessing.core import Core
from splitaudit.preprocessing.steps import (
    DropConsecutiveRepeats,
    DropDuplicates,
    DropHeavyUsers,
    DropRepeats,
    Filter,
    SampleUsers,
    Sessionize,
    ShuffleTies,
    TimeRange,
)
from splitaudit.reading.options import DataOptions
from splitaudit.splitting.by_share import KFold, Random
from splitaudit.splitting.by_time import GlobalTime, Replay, TimeSlices
from splitaudit.splitting.by_user import LeaveOneOut, UserHoldout, UserRatio
from splitaudit.splitting.supplied import Supplied
from splitaudit.studies.impact.options import ImpactOptions
from splitaudit.studies.sampling.options import SamplingOptions

AnyStep = Annotated[
    Filter
    | TimeRange
    | DropDuplicates
    | DropConsecutiveRepeats
    | DropRepeats
    | Core
    | DropHeavyUsers
    | SampleUsers
    | ShuffleTies
    | Sessionize,
    Field(discriminator="step"),
]
AnySplitter = Annotated[
    GlobalTime
    | LeaveOneOut
    | UserRatio
    | UserHoldout
    | Random
    | KFold
    | TimeSlices
    | Replay
    | Supplied,
    Field(discriminator="strategy"),
]


def _by_name(union: Any, tag: str) -> dict[str, type[Options]]:
    return {model.model_fields[tag].default: model for model in get_args(get_args(union)[0])}


STEPS = _by_name(AnyStep, "step")
STRATEGIES = _by_name(AnySplitter, "strategy")


OTHER_COMMANDS = ("models", "impact", "sampling")
"""The sections that no audit depends on, and that alerts.json therefore leaves out."""


class ReportOptions(Options):
    show_ids: bool = False


class Config(Options):
    data: DataOptions = Field(default_factory=DataOptions)
    preprocess: Annotated[tuple[AnyStep, ...], Field(max_length=100)] = ()
    split: AnySplitter | None = None
    seed: int = 0
    checks: dict[Annotated[str, AfterValidator(known_id)], SettingAsGiven] = Field(
        default_factory=dict
    )
    report: ReportOptions = Field(default_factory=ReportOptions)
    models: ModelOptions = Field(default_factory=ModelOptions)
    impact: ImpactOptions = Field(default_factory=ImpactOptions)
    sampling: SamplingOptions = Field(default_factory=SamplingOptions)
