"""The `models` and `impact` sections of the config. Every run imports this, so it stays light."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from splitaudit.options import ONE_OR_MORE, Count, Duration, Options


class SarOptions(Options):
    """An item keeps its `neighbours` most similar items. Past `pairs` co-occurrences, the
    heaviest users count with a random part of their items."""

    neighbours: Count = 100
    pairs: Count = 100_000_000


class FactorOptions(Options):
    """Without `epochs`, each library's model takes a number that suits it."""

    factors: Annotated[Count, Field(le=4096)] = 64
    epochs: Count | None = None


class SasrecOptions(Options):
    length: Annotated[Count, Field(le=4096)] = 128
    width: Annotated[Count, Field(le=4096)] = 128
    blocks: Annotated[Count, Field(le=48)] = 3
    heads: Count = 2
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    learning_rate: Annotated[float, Field(gt=0)] = 0.001
    batch: Count = 128
    epochs: Count = 200
    patience: Count = 10
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class ModelOptions(Options):
    """The settings of the probe models."""

    recent_window: Duration | None = None
    sar: SarOptions = Field(default_factory=SarOptions)
    als: FactorOptions = Field(default_factory=FactorOptions)
    bpr: FactorOptions = Field(default_factory=FactorOptions)
    lightfm: FactorOptions = Field(default_factory=FactorOptions)
    sasrec: SasrecOptions = Field(default_factory=SasrecOptions)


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
