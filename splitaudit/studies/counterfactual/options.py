"""The `counterfactual` section of the config."""

from typing import Annotated

from pydantic import AfterValidator, Field

from splitaudit.audit.judging import SettingAsGiven
from splitaudit.audit.registry import all_checks, known_id
from splitaudit.options import ONE_OR_MORE, Options

_KNOWN = AfterValidator(lambda id: known_id(id, study="counterfactual"))


class CounterfactualOptions(Options):
    """How `splitaudit counterfactual` judges the log and its estimates."""

    contexts: Annotated[tuple[str, ...], ONE_OR_MORE] = Field(
        (),
        description="Columns that were known before the item was chosen, such as country. "
        "The propensities are checked within each of their values.",
    )
    checks: dict[Annotated[str, _KNOWN], SettingAsGiven] = Field(
        default_factory=dict,
        description="Limits and waivers of this command's checks.",
        json_schema_extra=lambda own: own.update(
            propertyNames={"enum": [*all_checks("counterfactual")]}
        ),
    )
