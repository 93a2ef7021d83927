"""`splitaudit compare`."""

from pathlib import Path
from typing import Annotated

import typer

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say

Data = Annotated[
    list[str],
    typer.Argument(metavar="DATA", help="The log, the folders of supplied splits, or both."),
]
Configs = Annotated[
    list[str] | None,
    typer.Option("--config", "-c", metavar="FILE", help="A YAML file or a preset, for each split."),
]


def compare(
    data: Data,
    config: Configs = None,
    set_: o.Set = None,
    out: o.Out = Path("splitaudit-report"),
    user: o.User = None,
    item: o.Item = None,
    time: o.Time = None,
    fail_on: o.FailOn = "error",
    checks: o.Checks = None,
    memory: o.Memory = None,
    engine: o.EngineName = "local",
    spark_master: o.SparkMaster = None,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Audit several splits side by side, and say which to prefer."""
    outputs = [out / "compare.html", out / "compare.json"]
    with running(quiet, debug, outputs):
        from splitaudit.audit.gate import exit_status
        from splitaudit.audit.registry import blaming, load_checks
        from splitaudit.cli.invocation import command_line
        from splitaudit.exporting.output import check_writable
        from splitaudit.render.terminal import written_lines
        from splitaudit.studies.compare.run import compare
        from splitaudit.studies.compare.text import comparison_lines, failing_lines

        check_writable(outputs, [*data, *(config or []), *(checks or [])])
        load_checks(checks)
        with blaming(checks):
            result = compare(
                data,
                config or [],
                overrides=o.overrides_of(set_, user, item, time),
                memory=memory,
                engine=engine,
                spark_master=spark_master,
                command=command_line(),
            )
        written = result.save(out)
    lines = [] if quiet else comparison_lines(result.comparison)
    say(
        [
            *lines,
            *failing_lines(result.comparison, fail_on),
            *written_lines([] if quiet else written),
        ]
    )
    checked = (check for split in result.comparison.splits for check in split.audit.checks)
    raise typer.Exit(exit_status(checked, fail_on))
