"""The `sampling` section of the config."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from splitaudit.audit.judging import SettingAsGiven
from splitaudit.audit.registry import all_checks, known_id
from splitaudit.options import ONE_OR_MORE, Count, Options
from splitaudit.preprocessing.steps import Filter

Sampler = Literal[
    "full", "exposed", "random-e", "random", "popularity", "positivity", "skew", "wtd", "wtdh"
]
Logger = Literal["uniform", "popularity", "positivity"]
Size = Annotated[Count, Field(le=100_000)]
Sparsity = Annotated[float, Field(ge=0, lt=1)]

_ASCENDING = AfterValidator(lambda values: tuple(sorted(set(values))))
_DISTINCT = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
_KNOWN = AfterValidator(lambda id: known_id(id, study="sampling"))
_SOME = Field(min_length=1, max_length=30)


class InFolder(Options):
    """Which file is which, where the data is a published data set's folder."""

    log: str
    ground_truth: str | None = None
    random_sample: str | None = None


class SamplingOptions(Options):
    """What `splitaudit sampling` tries. `sampler` and `n` are the protocol that it judges."""

    sampler: Sampler = Field("random", description="How your protocol draws its negatives.")
    n: Size = Field(100, description="How many negatives your protocol draws for a user.")
    k: Annotated[Count, Field(le=1000)] = Field(100, description="The cutoff of NDCG.")
    positive: Filter | None = Field(
        None, description="Which rows are positive. The others are exposed negatives."
    )
    models: Annotated[tuple[str, ...], ONE_OR_MORE, _DISTINCT] | None = Field(
        None, description="The probe models; by default the study's seven, where installed."
    )
    samplers: Annotated[tuple[Sampler, ...], _SOME, ONE_OR_MORE, _DISTINCT] = Field(
        get_args(Sampler), description="The samplers to compare."
    )
    sizes: Annotated[tuple[Size, ...], _SOME, ONE_OR_MORE, _ASCENDING] = Field(
        (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000), description="The numbers of negatives to try."
    )
    loggers: Annotated[tuple[Logger, ...], _SOME, ONE_OR_MORE, _DISTINCT] = Field(
        get_args(Logger), description="How exposure is simulated from a ground truth."
    )
    sparsities: Annotated[tuple[Sparsity, ...], _SOME, ONE_OR_MORE, _ASCENDING] = Field(
        (0.0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.9, 0.95),
        description="The shares of the ground truth that the loggers leave out.",
    )
    users: Count | Literal["all"] | None = Field(
        None, description="How many users to evaluate; by default all, or a sample on a large log."
    )
    filter_seen: bool | None = Field(
        None,
        description="Whether seen items leave the pool; by default, if repeats are rare.",
    )
    replacement: bool = Field(
        False, description="Whether the closed form for your own ranks draws with replacement."
    )
    in_folder: InFolder | None = Field(None, description="The files of a data set's folder.")
    checks: dict[Annotated[str, _KNOWN], SettingAsGiven] = Field(
        default_factory=dict,
        description="Limits and waivers of this command's checks.",
        json_schema_extra=lambda own: own.update(propertyNames={"enum": [*all_checks("sampling")]}),
    )
