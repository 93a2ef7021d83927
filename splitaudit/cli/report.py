"""`splitaudit report`."""

from pathlib import Path

import typer

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say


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
    memory: o.Memory = None,
    engine: o.EngineName = "local",
    spark_master: o.SparkMaster = None,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Preprocess, split and check a log, or check a split that another tool made."""
    outputs = [out / "report.html", out / "alerts.json"]
    with running(quiet, debug, outputs):
        from splitaudit.api.report import report
        from splitaudit.cli.invocation import command_line
        from splitaudit.render.output import check_writable
        from splitaudit.render.terminal import audit_lines, written_lines

        check_writable(outputs, [*(data or []), config])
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
        written = result.save(out)
    if not quiet:
        say([*audit_lines(result.audit), *written_lines(written)])
    raise typer.Exit(fail_on != "never" and result.audit.verdict in ("error", fail_on))
