"""`splitaudit.init`: a first config for a log."""

from typing import Any

from splitaudit.config.layers import Overrides
from splitaudit.config.loading import load_config
from splitaudit.errors import ConfigError, InputError
from splitaudit.reading.starter import starter_config


def init(data: Any, *, overrides: Overrides = ()) -> str:
    """The text of a commented config that fits the data. `overrides` say how to read it."""
    if data is None:
        raise InputError("Name the log that the config is for, as in: splitaudit init log.csv")
    given = load_config(None, overrides)
    if others := sorted(given.model_fields_set - {"data"}):
        raise ConfigError(
            f"init takes only data keys. Write {others[0]} in the file that it makes."
        )
    return starter_config(data, given.data)
