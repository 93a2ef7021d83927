"""The keyword arguments that the commands' Python functions share, and what they set up."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, ParamSpec, TypedDict, TypeVar, get_args

from splitaudit.config.loading import ConfigLike, Overrides, load_config
from splitaudit.engines.choice import choose_engine
from splitaudit.engines.loading import Engine
from splitaudit.errors import ConfigError
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.result import input_paths
from splitaudit.reading.layouts.splits import is_split, log_and_split, names_subsets
from splitaudit.results import Subset
from splitaudit.splitting.by_time import GlobalTime
from splitaudit.splitting.supplied import Supplied

_P = ParamSpec("_P")
_R = TypeVar("_R")


class CommonArguments(TypedDict, total=False):
    """What every function takes that prepares a log. `splitaudit.report` documents each."""

    overrides: Overrides
    memory: str | None
    engine: str
    spark_master: str | None


class RecordedArguments(CommonArguments, total=False):
    """What a function takes whose result records how to repeat the run."""

    command: str | None


class AuditArguments(RecordedArguments, total=False):
    """What a function takes that also accepts a supplied split."""

    train: Any
    validation: Any
    test: Any
    validation_input: Any
    test_input: Any


_DEFAULTS = {"overrides": (), "engine": "local"}  # The others are None.


def with_shared_arguments(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Give a function that ends in `**shared: Unpack[...]` those keys as keyword parameters.

    Python itself ignores `Unpack`. With this, `help()` lists the keys, an unknown one raises
    `TypeError`, and `shared` holds every key, by default where the caller gave none.
    """
    declared = signature(function)
    *own, shared = declared.parameters.values()
    keys = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=annotation)
        for name, annotation in get_args(shared.annotation)[0].__annotations__.items()
    ]
    whole = declared.replace(parameters=[*own, *keys])

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        __tracebackhide__ = True  # From pytest, so that `assert_sound` fails at its caller.
        bound = whole.bind(*args, **kwargs)
        bound.apply_defaults()
        return function(*bound.args, **bound.kwargs)

    call.__signature__ = whole  # type: ignore[attr-defined]
    return call


def engine_for(shared: CommonArguments) -> AbstractContextManager[Engine]:
    """The engine that the arguments ask for, for the work inside a `with` block."""
    return choose_engine(shared["memory"], shared["engine"], shared["spark_master"])


class Call:
    """The start of a run under one config: the loaded `config`, an `auditor`, and supplied `files`.

    A split section that names no strategy gets the one that suits the data.
    """

    def __init__(self, data: Any, config: ConfigLike, shared: AuditArguments) -> None:
        self.started = datetime.now(UTC)
        self.auditor = Auditor(self.started, shared["command"])
        files: dict[Subset, Any] = {
            "train": shared["train"],
            "validation_input": shared["validation_input"],
            "validation_target": shared["validation"],
            "test_input": shared["test_input"],
            "test_target": shared["test"],
        }
        self.files = {subset: file for subset, file in files.items() if file is not None}
        supplied = bool(self.files or is_split(data) or log_and_split(data))
        self.config = load_config(config, shared["overrides"], supplied=supplied)
        split = self.config.split
        # It may have got the default strategy, though it only sets keys of a supplied split.
        keys = {*Supplied.model_fields, "quantile"}
        vague = isinstance(split, GlobalTime) and split.model_fields_set <= keys
        if vague and not supplied and data is not None and names_subsets(data, self.config.data):
            with suppress(ConfigError):  # The quantile was given, and is no default.
                self.config = load_config(config, shared["overrides"], supplied=True)
        self._given = [data, config, *self.files.values()]

    def inputs(self, *others: object) -> list[Path]:
        """The paths among the call's data, config, files and `others`, for `save` to spare."""
        return input_paths(*self._given, *others)
