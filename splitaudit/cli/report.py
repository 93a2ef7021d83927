"""`splitaudit report`."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say

if TYPE_CHECKING:
    from splitaudit.audit.gate import Gate

_STARTER = Path("splitaudit.yaml")  # What `init` writes.


def report(
    data: o.Data = None,
    config: o.ConfigPath = None,
    set_: o.Set = None,
    out: o.Out = Path("splitaudit-report"),
    user: o.User = None,
    item: o.Item = None,
    time: o.Time = None,
    train: o.Train = None,
    validation: o.Validation = None,
    test: o.Test = None,
    validation_input: o.ValidationInput = None,
    test_input: o.TestInput = None,
    fail_on: o.FailOn = "error",
    baseline: o.BaselinePath = None,
    tolerance: o.Tolerance = 0.1,
    trust_baseline: o.TrustBaseline = False,
    junit: o.Junit = None,
    markdown: o.Markdown = None,
    checks: o.Checks = None,
    memory: o.Memory = None,
    engine: o.EngineName = "local",
    spark_master: o.SparkMaster = None,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Preprocess, split and check a log, or check a finished split."""
    outputs = [out / "report.html", out / "alerts.json", *filter(None, [junit, markdown])]
    with running(quiet, debug, outputs):
        from splitaudit.api.report import report
        from splitaudit.audit.registry import blaming, load_checks
        from splitaudit.cli.github import tell_github
        from splitaudit.cli.invocation import command_line
        from splitaudit.exporting.output import check_writable, write_together
        from splitaudit.pipeline.report import Report, alerts_file
        from splitaudit.render.terminal import failure_lines, gate_lines, written_lines

        subsets = [train, validation, test, validation_input, test_input]
        inputs = [*(data or []), *subsets, config, *(checks or [])]
        check_writable(outputs, [*inputs, baseline and alerts_file(baseline)])
        earlier = Report.load(baseline) if baseline else None
        load_checks(checks)
        with blaming(checks):
            result = report(
                o.data_of(data),
                config,
                overrides=o.overrides_of(set_, user, item, time),
                train=train,
                validation=validation,
                test=test,
                validation_input=validation_input,
                test_input=test_input,
                memory=memory,
                engine=engine,
                spark_master=spark_master,
                command=command_line(),
            )
        gate = result.gate(
            fail_on, baseline=earlier, tolerance=tolerance, trust_baseline=trust_baseline
        )
        lines = failure_lines(gate) if quiet else list(gate_lines(gate))
        if not (quiet or config or result.audit.split) and _STARTER.is_file():
            lines.append(f"To use {_STARTER}, add --config {_STARTER}.")
        written = write_together(_for_ci(gate, junit, markdown) | result.files(out))
    say(lines if quiet else lines + written_lines(written))
    tell_github(gate)
    raise typer.Exit(gate.exit_status)


def _for_ci(gate: "Gate", junit: Path | None, markdown: Path | None) -> dict[Path, str]:
    files = {}
    if junit:
        from splitaudit.render.ci import render_junit

        files[junit] = render_junit(gate)
    if markdown:
        from splitaudit.render.ci import render_markdown

        files[markdown] = render_markdown(gate)
    return files
