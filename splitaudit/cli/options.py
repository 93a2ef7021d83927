"""The arguments and options that commands share."""

import json
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from typer import Argument, Option

from splitaudit.errors import ConfigError

Data = Annotated[
    list[str] | None,
    Argument(
        metavar="DATA",
        help="The log: files, a glob, a folder of parts or a URL. Or the folder of a split.",
        show_default=False,
    ),
]
ConfigPath = Annotated[
    str | None,
    Option("--config", "-c", metavar="FILE", help="A YAML file, or a preset such as gts or loo."),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a config key, as in split.quantile=0.95."),
]
Out = Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Where to write.")]


def _column(role: str, what: str) -> Any:
    return Option(f"--{role}", metavar="COLUMN", help=f"The name or number of the {what}.")


User = Annotated[str | None, _column("user", "user column")]
Item = Annotated[str | None, _column("item", "item column")]
Time = Annotated[str | None, _column("time", "time column, or none")]


def _subset(name: str, what: str) -> Any:
    return Option(f"--{name}", metavar="FILE", help=f"A supplied split's {what}.")


Train = Annotated[str | None, _subset("train", "training events")]
Validation = Annotated[str | None, _subset("validation", "validation targets")]
Test = Annotated[str | None, _subset("test", "test targets")]
ValidationInput = Annotated[str | None, _subset("validation-input", "validation histories")]
TestInput = Annotated[str | None, _subset("test-input", "test histories")]

Memory = Annotated[
    str | None,
    Option(
        "--memory",
        metavar="SIZE",
        help="Cap memory, as in 4GB; a larger log is worked from disk. Default: most that is free.",
    ),
]
EngineName = Annotated[Literal["local", "spark"], Option("--engine", help="Where the passes run.")]
SparkMaster = Annotated[
    str | None, Option("--spark-master", metavar="URL", help="The master for --engine spark.")
]

FailOn = Annotated[
    Literal["error", "warning", "never"],
    Option("--fail-on", case_sensitive=False, help="The least alert that makes the status 1."),
]
BaselinePath = Annotated[
    Path | None,
    Option(
        "--baseline", metavar="FILE", help="An earlier alerts.json: fail only on what is worse."
    ),
]
Tolerance = Annotated[
    float,
    Option("--tolerance", metavar="SHARE", min=0, help="How far a baseline's alert may grow."),
]
TrustBaseline = Annotated[
    bool, Option("--trust-baseline", help="Accept a baseline that seems to be of other data.")
]
Junit = Annotated[Path | None, Option("--junit", metavar="FILE", help="Also write JUnit XML.")]
Markdown = Annotated[Path | None, Option("--markdown", metavar="FILE", help="Also write Markdown.")]
Checks = Annotated[
    list[Path] | None,
    Option("--checks", metavar="FILE.py", help="Run this Python file, to add its checks."),
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only what makes the run fail.")]
Debug = Annotated[bool, Option("--debug", help="Show the traceback of an error.")]


def data_of(data: list[str] | None) -> str | list[str] | None:
    """DATA as the Python interface takes it."""
    return data[0] if data and len(data) == 1 else data or None


def overrides_of(
    given: list[str] | None, user: str | None, item: str | None, time: str | None
) -> list[str]:
    """`--set` with the flags that are short for it. A column's name is text, whatever it holds."""
    columns = {"user": user, "item": item, "time": time}
    return [*(given or [])] + [
        f"data.{role}={name if name.isdecimal() else json.dumps(name, ensure_ascii=False)}"
        for role, name in columns.items()
        if name is not None
    ]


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
