"""`splitaudit impact`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from splitaudit.cli import options as o
from splitaudit.cli.options import Predictions, predictions_of
from splitaudit.cli.running import running, say

Models = Annotated[
    list[str] | None,
    Option("--models", "--model", metavar="A,B", help="The probe models; short for impact.models."),
]


def impact(
    data: o.Data = None,
    config: o.ConfigPath = None,
    set_: o.Set = None,
    out: o.Out = Path("splitaudit-report"),
    models: Models = None,
    predictions: Predictions = None,
    user: o.User = None,
    item: o.Item = None,
    time: o.Time = None,
    train: o.Train = None,
    validation: o.Validation = None,
    test: o.Test = None,
    validation_input: o.ValidationInput = None,
    test_input: o.TestInput = None,
    memory: o.Memory = None,
    engine: o.EngineName = "local",
    spark_master: o.SparkMaster = None,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Measure how far each choice of preparation moves the metrics."""
    outputs = [out / "impact.html", out / "impact.json"]
    with running(quiet, debug, outputs):
        import json

        from splitaudit.cli.invocation import command_line
        from splitaudit.exporting.output import check_writable
        from splitaudit.render.terminal import written_lines
        from splitaudit.studies.impact.run import impact
        from splitaudit.studies.impact.text import alert_lines, impact_lines

        lists = predictions_of(predictions)
        subsets = [train, validation, test, validation_input, test_input]
        check_writable(outputs, [*(data or []), *subsets, *lists.values(), config])
        names = [name for names in models or [] for name in names.split(",") if name.strip()]
        chosen = [f"impact.models={json.dumps(names)}"] if models else []
        result = impact(
            o.data_of(data),
            config,
            overrides=o.overrides_of([*(set_ or []), *chosen], user, item, time),
            predictions=lists,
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
    if quiet:
        say(list(alert_lines(result.impact)))
    else:
        say([*impact_lines(result.impact), *written_lines(written)])
