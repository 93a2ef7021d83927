"""The `models` section of the config. Every run imports this, so it stays light."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from splitaudit.options import Count, Duration, Options, optional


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
    sar: SarOptions = optional(SarOptions)
    als: FactorOptions = optional(FactorOptions)
    bpr: FactorOptions = optional(FactorOptions)
    lightfm: FactorOptions = optional(FactorOptions)
    sasrec: SasrecOptions = optional(SasrecOptions)
