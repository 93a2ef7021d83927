"""What the Python functions share: their way of taking a config and a supplied split."""

from collections.abc import Mapping
from typing import Any

from splitaudit.config.layers import Overrides
from splitaudit.config.loading import ConfigLike, load_config
from splitaudit.config.schema import Config
from splitaudit.reading.layouts import is_split
from splitaudit.results import Subset


def supplied_files(
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    validation_input: Any = None,
    test_input: Any = None,
) -> dict[Subset, Any]:
    files: dict[Subset, Any] = {
        "train": train,
        "validation_input": validation_input,
        "validation_target": validation,
        "test_input": test_input,
        "test_target": test,
    }
    return {subset: file for subset, file in files.items() if file is not None}


def config_for(
    data: Any,
    config: ConfigLike,
    overrides: Overrides = (),
    files: Mapping[Subset, Any] | None = None,
) -> Config:
    """The config, in which a split without a strategy takes the one that suits the data."""
    return load_config(config, overrides, supplied=bool(files) or is_split(data))
