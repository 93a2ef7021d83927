"""The whole config, as frozen models."""

from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, Field, create_model

from splitaudit.audit.judging import SettingAsGiven
from splitaudit.audit.registry import known_id
from splitaudit.evaluation.options import ModelOptions
from splitaudit.options import Options, optional
from splitaudit.preprocessing import steps
from splitaudit.preprocessing.core import Core
from splitaudit.reading.options import DataOptions
from splitaudit.splitting.by_share import ItemHoldout, KFold, Random, UserHoldout
from splitaudit.splitting.by_time import GlobalTime, Replay, TimeSlices
from splitaudit.splitting.by_user import LeaveOneOut, UserRatio
from splitaudit.splitting.supplied import Supplied
from splitaudit.studies import STUDIES

AnyStep = Annotated[
    steps.Filter
    | steps.TimeRange
    | steps.DropDuplicates
    | steps.DropConsecutiveRepeats
    | steps.DropRepeats
    | Core
    | steps.DropHeavyUsers
    | steps.SampleUsers
    | steps.ShuffleTies
    | steps.Sessionize,
    Field(discriminator="step"),
]
AnySplitter = Annotated[
    GlobalTime
    | LeaveOneOut
    | UserRatio
    | UserHoldout
    | ItemHoldout
    | Random
    | KFold
    | TimeSlices
    | Replay
    | Supplied,
    Field(discriminator="strategy"),
]


def _by_name(union: Any, tag: str) -> dict[str, type[Options]]:
    """The models of a tagged union, by the value of their `tag` field."""
    return {model.model_fields[tag].default: model for model in get_args(get_args(union)[0])}


STEPS = _by_name(AnyStep, "step")
STRATEGIES = _by_name(AnySplitter, "strategy")


_Section = TypeVar("_Section", bound=Options)
_STUDY_SECTIONS = {s.name: s.load("options", s.options) for s in STUDIES if s.options}
OTHER_COMMANDS = ("models", *_STUDY_SECTIONS)
"""The sections that no audit depends on, and that alerts.json therefore leaves out."""


class ReportOptions(Options):
    show_ids: bool = False


class Config(Options):
    """How to read, prepare, split and judge a log. Each study with options adds a section."""

    data: DataOptions = optional(DataOptions)
    preprocess: Annotated[tuple[AnyStep, ...], Field(max_length=100)] = ()
    split: AnySplitter | None = None
    seed: int = 0
    checks: dict[Annotated[str, AfterValidator(known_id)], SettingAsGiven] = Field(
        default_factory=dict
    )
    report: ReportOptions = optional(ReportOptions)
    models: ModelOptions = optional(ModelOptions)

    def section(self, options: type[_Section]) -> _Section:
        """A study's section by its class: `config.impact`, in a way that type checkers follow."""
        return next(section for _, section in self if isinstance(section, options))


if not TYPE_CHECKING:
    Config = create_model(
        "Config",
        __base__=Config,
        __doc__=Config.__doc__,
        **{name: (own, optional(own)) for name, own in _STUDY_SECTIONS.items()},
    )
