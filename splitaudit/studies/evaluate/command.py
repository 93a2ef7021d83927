"""The command `splitaudit evaluate`."""

from pathlib import PurePath
from typing import Annotated

from typer import Option

from splitaudit.cli.options import AUDITING, Flags
from splitaudit.cli.running import Printout, command
from splitaudit.errors import ConfigError


@command(*AUDITING, "fail_on", "latex")
def evaluate(
    flags: Flags,
    predictions: Annotated[
        list[str] | None,
        Option(
            "--predictions",
            metavar="NAME=FILE",
            help="A model's ranked lists. Repeatable; one name several times is several seeds.",
        ),
    ] = None,
    scores: Annotated[
        list[str] | None,
        Option(
            "--scores",
            metavar="[NAME=]COLUMN|FILE",
            help="A model's score for each test row, of its label or its rating. Repeatable.",
        ),
    ] = None,
    k: Annotated[
        list[int] | None,
        Option("--k", "-k", metavar="N", help="A cutoff; 10 by default. Repeatable."),
    ] = None,
) -> Printout:
    """Audit a split, and score and compare your models' predictions on it."""
    from splitaudit.audit.gate import exit_status
    from splitaudit.studies.evaluate.outputs import names_file
    from splitaudit.studies.evaluate.run import EvaluationReport, evaluate
    from splitaudit.studies.evaluate.text import evaluation_lines, failure_lines

    lists, scored = _by_name("predictions", predictions), _by_name("scores", scores)
    given = [one for runs in (*lists.values(), *scored.values()) for one in runs]
    names = EvaluationReport.html_name, EvaluationReport.json_name
    flags.check_outputs(*names, inputs=[*filter(names_file, given)])
    flags.set_ = [*(flags.set_ or []), *([f"evaluate.k={k}"] if k else [])]
    result = evaluate(
        flags.log, flags.config, predictions=lists, scores=scored, **flags.audit_arguments()
    )
    return Printout(
        evaluation_lines(result.audit),
        result.save(flags.out, latex=flags.latex),
        failure_lines(result.audit, flags.fail_on),
        status=exit_status(result.audit.deciding, flags.fail_on),
    )


def _by_name(flag: str, values: list[str] | None) -> dict[str, list[str]]:
    """A flag's values by name. One without a name is called after its file or column."""
    from splitaudit.studies.evaluate.outputs import names_file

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
