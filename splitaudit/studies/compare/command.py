"""The command `splitaudit compare`."""

from typing import Annotated

from typer import Argument, Option

from splitaudit.cli.options import PREPARING, Flags
from splitaudit.cli.running import Printout, command

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="The log, the folders of supplied splits, or both. Or archived alerts.json files.",
    ),
]
ConfigNames = Annotated[
    list[str] | None,
    Option("--config", "-c", metavar="FILE", help="A YAML file or a preset, for each split."),
]


@command(*PREPARING, "fail_on", "checks", "latex", own_after="data")
def compare(flags: Flags, data: Data, config: ConfigNames = None) -> Printout:
    """Audit several splits side by side, and say which to prefer. Or follow archived runs."""
    from splitaudit.audit.gate import exit_status, stops
    from splitaudit.pipeline.privacy import command_line
    from splitaudit.studies.compare.history.text import closing_lines, history_lines
    from splitaudit.studies.compare.run import CompareReport, compare
    from splitaudit.studies.compare.text import comparison_lines, failing_lines

    configs = config or []
    flags.check_outputs(CompareReport.html_name, CompareReport.json_name, inputs=[*data, *configs])
    with flags.own_checks():
        result = compare(data, configs, command=command_line(), **flags.common_arguments())
    found = result.comparison
    if found.history:
        lines, failures = history_lines(found.history), closing_lines(found.history, flags.fail_on)
    else:
        lines, failures = iter(comparison_lines(found)), failing_lines(found, flags.fail_on)
    told = list(failures)
    status = exit_status((c for c in found.deciding if stops(c, flags.fail_on)), flags.fail_on)
    written = result.save(flags.out, latex=flags.latex)
    return Printout([*lines, *told], written, told, status=status)
