"""The arguments and options that commands share, each declared once."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from splitaudit.errors import ConfigError

if TYPE_CHECKING:
    from splitaudit.pipeline.call import AuditArguments, CommonArguments

READING = ("data", "set_", "user", "item", "time", "label", "quiet")
"""The flags of a command that reads a log."""
PREPARING = (*READING, "config", "out", "memory", "engine", "spark_master")
"""The flags of a command that also prepares the log by a config."""
AUDITING = (*PREPARING, "train", "validation", "test", "validation_input", "test_input")
"""The flags of a command that also takes a supplied split."""

Out = Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Where to write.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only what makes the run fail.")]
Debug = Annotated[bool, Option("--debug", help="Show the traceback of an error.")]


def file_option(name: str, help: str) -> Any:
    return Option(f"--{name}", metavar="FILE", help=help)


def by_name(flag: str, values: list[str] | None) -> dict[str, list[str]]:
    """A flag's values by name. One without a name is called after its file or column."""
    from splitaudit.evaluation.side_files import names_file

    runs: dict[str, list[str]] = {}
    for value in values or []:
        name, named, given = value.partition("=")
        if not named or "/" in name:  # A folder may be called fold=1.
            name, given = PurePath(value).stem if names_file(value) else value, value
            if name in runs:
                raise ConfigError(
                    f"Two of --{flag} are called {name}. Name each, as in mine={value}."
                )
        if not (name.strip() and given):
            raise ConfigError(f"--{flag} {value} needs a name and a file, as in mine=mine.csv.")
        runs.setdefault(name.strip(), []).append(given)
    return runs


def _column(role: str, what: str) -> Any:
    return Option(f"--{role}", metavar="COLUMN", help=f"The name or number of the {what}.")


def _subset(name: str, what: str) -> Any:
    return file_option(name, f"A supplied split's {what}.")


@dataclass
class Flags:
    """The shared flags, in the order of `--help`. Those that a command lacks keep their defaults.

    `outputs` is no flag: it lists the files that the command has said it will write.
    """

    data: Annotated[
        list[str] | None,
        Argument(
            metavar="DATA",
            help="The log: files, a glob, a folder of parts or a URL. Or the folder of a split.",
            show_default=False,
        ),
    ] = None
    config: Annotated[
        str | None,
        Option(
            "--config", "-c", metavar="FILE", help="A YAML file, or a preset such as gts or loo."
        ),
    ] = None
    set_: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Override a config key, as in split.quantile=0.95."
        ),
    ] = None
    out: Out = Path("splitaudit-report")
    predictions: Annotated[
        list[str] | None,
        Option(
            "--predictions", metavar="NAME=FILE", help="Your own model's ranked lists. Repeatable."
        ),
    ] = None
    user: Annotated[str | None, _column("user", "user column")] = None
    item: Annotated[str | None, _column("item", "item column")] = None
    time: Annotated[
        str | None, _column("time", "time column, several as year,month,day, or none")
    ] = None
    label: Annotated[str | None, _column("label", "label column, or none")] = None
    train: Annotated[str | None, _subset("train", "training events")] = None
    validation: Annotated[str | None, _subset("validation", "validation targets")] = None
    test: Annotated[str | None, _subset("test", "test targets")] = None
    validation_input: Annotated[str | None, _subset("validation-input", "validation histories")] = (
        None
    )
    test_input: Annotated[str | None, _subset("test-input", "test histories")] = None
    fail_on: Annotated[
        Literal["error", "warning", "never"],
        Option("--fail-on", case_sensitive=False, help="The least alert that makes the status 1."),
    ] = "error"
    checks: Annotated[
        list[Path] | None,
        Option("--checks", metavar="FILE.py", help="Run this Python file, to add its checks."),
    ] = None
    latex: Annotated[
        Path | None, file_option("latex", "Also write tables and the protocol for a paper.")
    ] = None
    memory: Annotated[
        str | None,
        Option(
            "--memory",
            metavar="SIZE",
            help="Cap memory, as in 4GB; a larger log is worked from disk. "
            "Default: most that is free.",
        ),
    ] = None
    engine: Annotated[
        Literal["local", "spark"], Option("--engine", help="Where the passes run.")
    ] = "local"
    spark_master: Annotated[
        str | None, Option("--spark-master", metavar="URL", help="The master for --engine spark.")
    ] = None
    quiet: Quiet = False
    debug: Debug = False

    outputs: list[Path] = field(default_factory=list)

    @property
    def log(self) -> str | list[str] | None:
        """DATA as the Python functions take it: one name, several, or None."""
        return self.data[0] if self.data and len(self.data) == 1 else self.data or None

    @property
    def overrides(self) -> list[str]:
        """`--set` with the flags that are short for it. A column's name is always text."""
        columns = {"user": self.user, "item": self.item, "time": self.time, "label": self.label}
        return [*(self.set_ or [])] + [
            f"data.{role}={name if name.isdecimal() else json.dumps(name, ensure_ascii=False)}"
            for role, name in columns.items()
            if name is not None
        ]

    @property
    def prediction_files(self) -> dict[str, str]:
        """`--predictions` by name. A file given without a name is called after itself."""
        files: dict[str, str] = {}
        for value in self.predictions or []:
            name, file = value.split("=", 1) if "=" in value else (PurePath(value).stem, value)
            if not name.strip() or not file or name.strip() in files:
                raise ConfigError(
                    f"--predictions {value} needs a name of its own and a file, "
                    "as in mine=lists.csv."
                )
            files[name.strip()] = file
        return files

    def common_arguments(self) -> "CommonArguments":
        """The `PREPARING` flags as keyword arguments of a Python function."""
        return {
            "overrides": self.overrides,
            "memory": self.memory,
            "engine": self.engine,
            "spark_master": self.spark_master,
        }

    def audit_arguments(self) -> "AuditArguments":
        """The `AUDITING` flags, and the command line, as keyword arguments of a Python function."""
        from splitaudit.pipeline.privacy import command_line

        return {
            **self.common_arguments(),
            "train": self.train,
            "validation": self.validation,
            "test": self.test,
            "validation_input": self.validation_input,
            "test_input": self.test_input,
            "command": command_line(),
        }

    def check_outputs(
        self, *names: str, also: Iterable[Path | None] = (), inputs: Iterable[object] = ()
    ) -> None:
        """Refuse, before the long work, outputs that cannot be written or would replace an input.

        The outputs are the files `names` in `--out`, `--latex` and the paths in `also`. `inputs`
        are the files that the command's own flags name.
        """
        from splitaudit.exporting.output import check_writable

        self.outputs = [*(self.out / name for name in names), *filter(None, [*also, self.latex])]
        subsets = self.train, self.validation, self.test, self.validation_input, self.test_input
        listed = [*(self.data or []), *(self.checks or []), *self.prediction_files.values()]
        check_writable(self.outputs, [*listed, *subsets, self.config, *inputs])

    @contextmanager
    def own_checks(self) -> Iterator[None]:
        """Load the files of `--checks`, and blame them for what they raise in the block."""
        from splitaudit.audit.registry import blaming, load_checks

        load_checks(self.checks)
        with blaming(self.checks):
            yield
