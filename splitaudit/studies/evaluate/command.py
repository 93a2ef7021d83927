"""The command `splitaudit evaluate`."""

from typing import Annotated

from typer import Option

from splitaudit.cli.options import AUDITING, Flags, by_name
from splitaudit.cli.running import Printout, command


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
    from splitaudit.evaluation.side_files import names_file
    from splitaudit.studies.evaluate.run import EvaluationReport, evaluate
    from splitaudit.studies.evaluate.text import evaluation_lines, failure_lines

    lists, scored = by_name("predictions", predictions), by_name("scores", scores)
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
