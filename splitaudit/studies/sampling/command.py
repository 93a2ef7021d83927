"""The command `splitaudit sampling`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from splitaudit.cli.options import AUDITING, Flags, file_option
from splitaudit.cli.running import Printout, command


@command(*AUDITING, "predictions", "fail_on")
def sampling(
    flags: Flags,
    ground_truth: Annotated[
        str | None, file_option("ground-truth", "A fully observed matrix, as a log.")
    ] = None,
    random_sample: Annotated[
        str | None, file_option("random-sample", "A log of randomly exposed items.")
    ] = None,
    negatives: Annotated[
        str | None, file_option("negatives", "Lists to audit: NCF's form, or a table.")
    ] = None,
    export: Annotated[
        Path | None,
        file_option("export", "Write the audited negatives as .csv, .parquet or .negative."),
    ] = None,
    ranks: Annotated[
        str | None, file_option("ranks", "Your models' true ranks, for the closed form.")
    ] = None,
    items: Annotated[
        int | None, Option("--items", metavar="N", help="The size of the catalogue, for --ranks.")
    ] = None,
) -> Printout:
    """Find out whether sampled negatives change the order of models."""
    from splitaudit.audit.gate import exit_status
    from splitaudit.studies.sampling.run import SamplingReport, export_format, sampling
    from splitaudit.studies.sampling.text import failure_lines, sampling_lines

    names = SamplingReport.html_name, SamplingReport.json_name
    inputs = [ground_truth, random_sample, negatives, ranks]
    flags.check_outputs(*names, also=[export], inputs=inputs)
    if export:
        export_format(export)  # Refuse before the long work, not after it.
    result = sampling(
        flags.log,
        flags.config,
        ground_truth=ground_truth,
        random_sample=random_sample,
        negatives=negatives,
        ranks=ranks,
        items=items,
        predictions=flags.prediction_files,
        **flags.audit_arguments(),
    )
    return Printout(
        sampling_lines(result.audit),
        result.save(flags.out, export),
        failure_lines(result.audit, flags.fail_on),
        status=exit_status(result.audit.deciding, flags.fail_on),
    )
