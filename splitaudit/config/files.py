"""Reads the small files that steer a run, up to a stated size."""

from pathlib import Path
from typing import Any

from pydantic_core import from_json

from splitaudit.errors import ConfigError
from splitaudit.reading.files import shown

MOST_YAML_MB, MOST_JSON_MB = 1, 64


def read_bytes(path: Path, most_mb: int, remedy: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most_mb * 2**20 + 1)
    except OSError as error:
        raise ConfigError(f"{shown(path)} cannot be read: {error.strerror}. {remedy}") from error
    if len(content) > most_mb * 2**20:
        raise ConfigError(f"{shown(path)} is over the limit of {most_mb} MB. {remedy}")
    return content


def read_json(path: Path, remedy: str) -> Any:
    content = read_bytes(path, MOST_JSON_MB, remedy)
    try:
        return from_json(content.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise ConfigError(f"{shown(path)} is not JSON ({error}). {remedy}") from error
