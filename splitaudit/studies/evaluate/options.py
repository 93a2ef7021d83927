"""The `evaluate` section of the config."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from splitaudit.audit.judging import SettingAsGiven
from splitaudit.audit.registry import all_checks, known_id
from splitaudit.options import ONE_OR_MORE, Count, Options

_DISTINCT = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
_KNOWN = AfterValidator(lambda id: known_id(id, study="evaluate"))


class EvaluateOptions(Options):
    """What `splitaudit evaluate` computes."""

    k: Annotated[
        tuple[Annotated[Count, Field(le=10_000)], ...],
        Field(min_length=1, max_length=10),
        ONE_OR_MORE,
        _DISTINCT,
    ] = Field((10,), description="The cutoffs of the metrics of ranked lists.")
    metric: Annotated[str, AfterValidator(str.lower)] | None = Field(
        None, description="The headline's metric; by default NDCG at the first k, auc or rmse."
    )
    baselines: Annotated[tuple[str, ...], ONE_OR_MORE, _DISTINCT] | None = Field(
        None, description="The baselines beside your models, or [] for none."
    )
    filter_seen: bool | None = Field(
        None, description="Whether baselines leave out seen items; by default, if repeats are rare."
    )
    checks: dict[Annotated[str, _KNOWN], SettingAsGiven] = Field(
        default_factory=dict,
        description="Limits and waivers of this command's checks.",
        json_schema_extra=lambda own: own.update(propertyNames={"enum": [*all_checks("evaluate")]}),
    )

    @property
    def cutoffs(self) -> list[int]:
        """`k`, and the cutoff of the headline's metric."""
        own = re.findall(r"@([1-9]\d{0,3})$", self.metric or "")
        return [*dict.fromkeys([*self.k, *map(int, own)])]
