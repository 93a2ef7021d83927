"""The `impact` section of the config."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from splitaudit.options import ONE_OR_MORE, Count, Options

Choice = Literal["ties", "repeats", "cold", "core", "target", "split", "window", "leakage", "order"]
Cutoff = Annotated[Count, Field(le=1000)]


class ImpactOptions(Options):
    """What `splitaudit impact` tries."""

    models: Annotated[tuple[str, ...], ONE_OR_MORE] | None = Field(
        None, description="The probe models; by default those that need no extra."
    )
    choices: Annotated[tuple[Choice, ...], ONE_OR_MORE] = Field(
        get_args(Choice), description="The choices to vary and the controls to run."
    )
    k: Annotated[tuple[Cutoff, ...], Field(min_length=1, max_length=10), ONE_OR_MORE] = Field(
        (10,), description="The cutoffs. NDCG at the first is the figure that effects are told in."
    )
    users: Count | Literal["all"] = Field(
        25_000, description="The most users to evaluate; more are sampled by the seed."
    )
    filter_seen: bool | None = Field(
        None, description="Whether seen items are left out; by default, if repeats are rare."
    )
    propensity: str | None = Field(
        None, description="The column of logged propensities; by default they are estimated."
    )
    tie_seeds: Annotated[Count, Field(le=100)] = Field(5, description="Shuffles of the ties.")
    training_seeds: Annotated[Count, Field(le=100)] = Field(
        3, description="Trainings of each model that trains with randomness."
    )
    periods: Annotated[Count, Field(le=20)] = Field(
        4, description="The periods into which the leakage control groups the targets."
    )
