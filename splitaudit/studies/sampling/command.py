"""`splitaudit sampling`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from splitaudit.cli import options as o
from splitaudit.cli.options import Predictions, predictions_of
from splitaudit.cli.running import running, say


def _file(name: str, what: str) -> object:
    return Option(f"--{name}", metavar="FILE", help=what)


GroundTruth = Annotated[str | None, _file("ground-truth", "A fully observed matrix, as a log.")]
RandomSample = Annotated[str | None, _file("random-sample", "A log of randomly exposed items.")]
Negatives = Annotated[str | None, _file("negatives", "Lists to audit: NCF's form, or a table.")]
Ranks = Annotated[str | None, _file("ranks", "Your models' true ranks, for the closed form.")]
Items = Annotated[
    int | None, Option("--items", metavar="N", help="The size of the catalogue, for --ranks.")
]
Export = Annotated[
    Path | None, _file("export", "Write the audited negatives as .csv, .parquet or .negative.")
]


def sampling(
    data: o.Data = None,
    config: o.ConfigPath = None,
    set_: o.Set = None,
    out: o.Out = Path("splitaudit-report"),
    ground_truth: GroundTruth = None,
    random_sample: RandomSample = None,
    negatives: Negatives = None,
    export: Export = None,
    predictions: Predictions = None,
    ranks: Ranks = None,
    items: Items = None,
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
    """Find out whether sampled negatives change the order of models."""
    outputs = [out / "sampling.html", out / "sampling.json", *filter(None, [export])]
    with running(quiet, debug, outputs):
        from splitaudit.audit.gate import exit_status
        from splitaudit.cli.invocation import command_line
        from splitaudit.exporting.output import check_writable
        from splitaudit.render.terminal import written_lines
        from splitaudit.studies.sampling.run import export_form, sampling
        from splitaudit.studies.sampling.text import failure_lines, sampling_lines

        subsets = [train, validation, test, validation_input, test_input]
        lists = predictions_of(predictions)
        others = [ground_truth, random_sample, negatives, ranks, *lists.values()]
        check_writable(outputs, [*(data or []), *subsets, *others, config])
        if export:
            export_form(export)
        result = sampling(
            o.data_of(data),
            config,
            overrides=o.overrides_of(set_, user, item, time),
            ground_truth=ground_truth,
            random_sample=random_sample,
            negatives=negatives,
            ranks=ranks,
            items=items,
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
        written = result.save(out, export)
    if quiet:
        say(failure_lines(result.audit, fail_on))
    else:
        say([*sampling_lines(result.audit), *written_lines(written)])
    raise typer.Exit(exit_status(result.audit.deciding, fail_on))
