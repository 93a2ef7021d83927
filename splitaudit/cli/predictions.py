"""`--predictions NAME=FILE`, which the commands that run models share."""

from pathlib import PurePath
from typing import Annotated

from typer import Option

from splitaudit.errors import ConfigError

Predictions = Annotated[
    list[str] | None,
    Option("--predictions", metavar="NAME=FILE", help="Your own model's ranked lists. Repeatable."),
]


def predictions_of(values: list[str] | None) -> dict[str, str]:
    """Files by name. A file given without a name is called after itself."""
    files: dict[str, str] = {}
    for value in values or []:
        name, file = value.split("=", 1) if "=" in value else (PurePath(value).stem, value)
        if not name.strip() or not file or name.strip() in files:
            raise ConfigError(
                f"--predictions {value} needs a name of its own and a file, as in mine=lists.csv."
            )
        files[name.strip()] = file
    return files
