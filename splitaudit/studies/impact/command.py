"""The command `splitaudit impact`."""

import json
from typing import Annotated

from typer import Option

from splitaudit.cli.options import AUDITING, Flags
from splitaudit.cli.running import Printout, command

Models = Annotated[
    list[str] | None,
    Option("--models", "--model", metavar="A,B", help="The probe models; short for impact.models."),
]


@command(*AUDITING, "predictions")
def impact(flags: Flags, models: Models = None) -> Printout:
    """Measure how far each choice of preparation moves the metrics."""
    from splitaudit.studies.impact.run import ImpactReport, impact
    from splitaudit.studies.impact.text import alert_lines, impact_lines

    flags.check_outputs(ImpactReport.html_name, ImpactReport.json_name)
    if models:
        names = [name for names in models for name in names.split(",") if name.strip()]
        flags.set_ = [*(flags.set_ or []), f"impact.models={json.dumps(names)}"]
    result = impact(
        flags.log, flags.config, predictions=flags.prediction_files, **flags.audit_arguments()
    )
    return Printout(impact_lines(result.impact), result.save(flags.out), alert_lines(result.impact))
