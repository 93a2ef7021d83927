"""`splitaudit init`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say


def init(
    data: o.Data = None,
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE", help="The config to write, or - to print it.")
    ] = Path("splitaudit.yaml"),
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    set_: o.Set = None,
    user: o.User = None,
    item: o.Item = None,
    time: o.Time = None,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Write a commented config that fits a log."""
    printing = out == Path("-")
    with running(quiet, debug):
        from splitaudit.api.init import init
        from splitaudit.render.output import OutputError, check_writable, write_together
        from splitaudit.render.terminal import written_lines

        check_writable([] if printing else [out], data or [])
        if os.path.lexists(out) and not (force or printing):
            raise OutputError(f"{out} exists. Add --force to replace it, or choose another --out.")
        text = init(o.data_of(data), overrides=o.overrides_of(set_, user, item, time))
        written = write_together({} if printing else {out: text})
    if printing:
        say(text.splitlines())
    elif not quiet:
        say([*text.splitlines(), "", *written_lines(written)])
