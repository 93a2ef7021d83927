"""The `splitaudit` command. What it imports stays light, so that `--help` answers at once."""

from typing import Annotated

import typer

from splitaudit.cli import options as o
from splitaudit.cli.helping import demo, explain, init, schema
from splitaudit.cli.report import report
from splitaudit.cli.split import split
from splitaudit.studies.compare.command import compare
from splitaudit.studies.impact.command import impact
from splitaudit.studies.sampling.command import sampling
from splitaudit.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

app.command()(report)
app.command()(split)
app.command()(compare)
app.command()(impact)
app.command()(sampling)
app.command()(init)
app.command()(explain)
app.command()(demo)
app.command()(schema)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"splitaudit {__version__}")
        raise typer.Exit


@app.callback()
def splitaudit(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Audit how a recommender's log is filtered and split.

    Exit status: 0 if the audit passes, 1 if it has alerts that fail it, 2 if it could not be done,
    3 if the split could not be verified.
    """
    context.default_map = {context.invoked_subcommand or "": {"quiet": quiet, "debug": debug}}
