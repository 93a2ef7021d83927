"""The `splitaudit` command, and those of its subcommands that are not studies."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from splitaudit.about import __version__
from splitaudit.cli.options import (
    AUDITING,
    PREPARING,
    READING,
    Debug,
    Flags,
    Out,
    Quiet,
    file_option,
)
from splitaudit.cli.running import Printout, command, on_github, say, written_lines
from splitaudit.errors import AuditError, did_you_mean
from splitaudit.render.text import printable
from splitaudit.studies import STUDIES

if TYPE_CHECKING:
    from splitaudit.api.split import Written
    from splitaudit.audit.gate import Gate

    SchemaName = str
else:
    SchemaName = Literal["config", "alerts", *(study.name for study in STUDIES)]

_STARTER = Path("splitaudit.yaml")  # What `init` writes.

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"splitaudit {__version__}")
        raise typer.Exit


@app.callback()
def splitaudit(
    context: typer.Context,
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Audit how a recommender's log is filtered and split.

    Exit status: 0 if the audit passes, 1 if it has alerts that fail it, 2 if it could not be done,
    3 if the split could not be verified.
    """
    context.default_map = {context.invoked_subcommand or "": {"quiet": quiet, "debug": debug}}


@app.command()
@command(*AUDITING, "fail_on", "checks", "latex", own_after="fail_on")
def report(
    flags: Flags,
    baseline: Annotated[
        Path | None, file_option("baseline", "An earlier alerts.json: fail only on what is worse.")
    ] = None,
    tolerance: Annotated[
        float,
        Option("--tolerance", metavar="SHARE", min=0, help="How far a baseline's alert may grow."),
    ] = 0.1,
    trust_baseline: Annotated[
        bool, Option("--trust-baseline", help="Accept a baseline that seems to be of other data.")
    ] = False,
    production: Annotated[
        str | None,
        Option("--production", metavar="FILE", help="Live traffic to hold the test against."),
    ] = None,
    junit: Annotated[Path | None, file_option("junit", "Also write JUnit XML.")] = None,
    markdown: Annotated[Path | None, file_option("markdown", "Also write Markdown.")] = None,
) -> Printout:
    """Preprocess, split and check a log, or check a finished split."""
    from splitaudit.api.report import report
    from splitaudit.exporting.output import write_together
    from splitaudit.pipeline.report import Report, alerts_file
    from splitaudit.render.terminal import failure_lines, gate_lines

    stored = baseline and alerts_file(baseline)
    flags.check_outputs(
        Report.html_name, Report.json_name, also=[junit, markdown], inputs=[stored, production]
    )
    earlier = Report.load(baseline) if baseline else None
    with flags.own_checks():
        result = report(flags.log, flags.config, production=production, **flags.audit_arguments())
    gate = result.gate(
        flags.fail_on, baseline=earlier, tolerance=tolerance, trust_baseline=trust_baseline
    )
    lines, failures = list(gate_lines(gate)), failure_lines(gate)
    if not (flags.config or result.audit.split) and _STARTER.is_file():
        lines.append(f"To use {_STARTER}, add --config {_STARTER}.")
    files = result.with_gate(gate).files(flags.out, flags.latex)
    written = write_together(_files_for_ci(gate, junit, markdown) | files)
    return Printout(lines, written, failures, _tell_github(gate), gate.exit_status)


def _files_for_ci(gate: "Gate", junit: Path | None, markdown: Path | None) -> dict[Path, str]:
    """The text of the JUnit and Markdown files, where they were asked for."""
    if not (junit or markdown):
        return {}
    from splitaudit.render.ci import render_junit, render_markdown

    forms = [(junit, render_junit), (markdown, render_markdown)]
    return {path: render(gate) for path, render in forms if path}


def _tell_github(gate: "Gate") -> list[str]:
    """Under GitHub Actions, add to the job's summary and return the annotations to print."""
    if not on_github():
        return []
    from splitaudit.render.ci import annotations, render_markdown

    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write(f"{render_markdown(gate)}\n")
        except OSError as error:  # The audit is done and written, so its status stands.
            say([f"The job summary could not be written: {error.strerror}."], err=True)
    return list(annotations(gate))


@app.command()
@command(*PREPARING)
def split(
    flags: Flags,
    data: Annotated[
        list[str],
        Argument(metavar="DATA", help="The log: files, a glob, a folder of parts or a URL."),
    ],
    out: Out,
    format: Annotated[
        Literal["parquet", "csv", "recbole", "lightgcn", "sasrec"],
        Option("--format", case_sensitive=False, help="The format of the files."),
    ] = "parquet",
    encode_ids: Annotated[
        bool, Option("--encode-ids", help="Number users and items from 1, and write the maps.")
    ] = False,
    history: Annotated[
        int,
        Option(
            "--history",
            metavar="N",
            help="With recbole: the items in a row for sequential models; 0 writes no such files.",
        ),
    ] = 50,
    force: Annotated[
        bool, Option("--force", help="Replace a different split, or write beside other files.")
    ] = False,
) -> Printout:
    """Write the subsets for training, with a manifest. To check them, run report on the folder."""
    from splitaudit.api.split import split

    flags.outputs = [out / "manifest.json"]  # `split` checks its folder itself.
    written = split(
        data if data[1:] else data[0],
        flags.config,
        out=out,
        format=format,
        force=force,
        history=history,
        encode_ids=encode_ids,
        **flags.common_arguments(),
    )
    return Printout(_export_lines(written))


def _export_lines(written: "Written") -> Iterator[str]:
    """What `split` prints: its notes, each file with its events, and how to audit them."""
    from splitaudit.phrases import counted
    from splitaudit.reading.layouts.exports import NAME
    from splitaudit.render.outcome import kept_sentence
    from splitaudit.render.terminal import note_lines

    folder, manifest = written.folder, written.manifest
    sizes = {file.path: file.events for fold in manifest.folds for file in fold.subsets.values()}
    yield from note_lines(written.notes)
    yield kept_sentence(manifest.ledger)
    for path in dict.fromkeys([*sizes, *manifest.files, NAME]):
        [line] = written_lines([folder / path])
        yield f"{line} ({counted(sizes[path], 'event')})" if path in sizes else line
    audit = shlex.join(["splitaudit", "report", str(folder)])
    yield f"No check has run. To audit these files: {printable(audit)}"


for _study in STUDIES:
    app.command()(_study.load("command", _study.name))


@app.command()
@command(*READING, own_after="data")
def init(
    flags: Flags,
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE", help="The config to write, or - to print it.")
    ] = _STARTER,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> Printout:
    """Write a commented config that fits a log."""
    from splitaudit.api.report import init
    from splitaudit.exporting.output import OutputError, check_writable, write_together

    if out == Path("-"):
        return Printout(always=init(flags.log, overrides=flags.overrides).splitlines())
    check_writable([out], flags.data or [])
    if os.path.lexists(out) and not force:
        raise OutputError(f"{out} exists. Add --force to replace it, or choose another --out.")
    text = init(flags.log, overrides=flags.overrides)
    return Printout([*text.splitlines(), ""], write_together({out: text}))


def _complete_check(typed: str) -> list[str]:
    """The ids of the checks that begin with what was typed, for the shell."""
    from splitaudit.audit.registry import documented_checks

    return [id for id in documented_checks() if id.startswith(typed)]


@app.command()
@command("checks")
def explain(
    flags: Flags,
    check: Annotated[
        str | None,
        Argument(metavar="CHECK", help="Such as future-training.", autocompletion=_complete_check),
    ] = None,
) -> Printout:
    """List the checks, or explain one and how to fix it."""
    from splitaudit.audit.registry import documented_checks, load_checks
    from splitaudit.render.manual import explanation, listing

    load_checks(flags.checks)
    known, id = documented_checks(), (check or "").lower().replace("_", "-")
    if id and id not in known:
        raise AuditError(f"There is no check {check!r}. {did_you_mean(id, known)}")
    return Printout(explanation(known[id]) if id else listing(known.values()))


@app.command()
@command("quiet")
def demo(flags: Flags, out: Out = Path("splitaudit-demo")) -> Printout:
    """Generate a small log and impressions with planted faults, and report on them."""
    from splitaudit.api.demo import IMPRESSIONS, LOG, MENDED, demo
    from splitaudit.render.terminal import failure_lines, gate_lines

    result, clicks, written = demo(out, "splitaudit demo")
    mend = shlex.join(["splitaudit", "report", str(out / LOG), "--config", str(out / MENDED)])
    invitation = f"These faults were planted. Open {out / result.html_name}, then see them mended:"
    ending = map(printable, ["", invitation, f"  {mend}"])
    page = out / IMPRESSIONS / clicks.html_name
    second = printable(f"Impressions with features that know the future, in {page}:")
    reports = [*gate_lines(result.gate()), second, *failure_lines(clicks.gate("warning")), ""]
    return Printout([*reports, *written_lines(written), *ending])


@app.command()
@command()
def schema(
    flags: Flags, of: Annotated[SchemaName, Argument(metavar="FORMAT")] = "config"
) -> Printout:
    """Print the JSON Schema of a config, or of a JSON file that a command writes."""
    from splitaudit.config.json_schema import schema_of
    from splitaudit.render.json_text import json_text

    return Printout(json_text(schema_of(of)).splitlines())
