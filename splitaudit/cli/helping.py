"""The commands that audit nothing of the user's: `init`, `explain`, `demo` and `schema`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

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
        from splitaudit.api.report import init
        from splitaudit.exporting.output import OutputError, check_writable, write_together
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


def _ids(typed: str) -> list[str]:
    from splitaudit.audit.registry import documented_checks

    return [id for id in documented_checks() if id.startswith(typed)]


def explain(
    check: Annotated[
        str | None,
        Argument(metavar="CHECK", help="Such as future-training.", autocompletion=_ids),
    ] = None,
    checks: o.Checks = None,
    debug: o.Debug = False,
) -> None:
    """List the checks, or explain one and how to fix it."""
    with running(True, debug):
        from splitaudit.audit.registry import documented_checks, load_checks
        from splitaudit.errors import AuditError, did_you_mean
        from splitaudit.render.manual import explanation, listing

        load_checks(checks)
        known, id = documented_checks(), (check or "").lower().replace("_", "-")
        if id and id not in known:
            raise AuditError(f"There is no check {check!r}. {did_you_mean(id, known)}")
    say(explanation(known[id]) if id else listing(known.values()))


def demo(
    out: o.Out = Path("splitaudit-demo"), quiet: o.Quiet = False, debug: o.Debug = False
) -> None:
    """Generate a small log with planted faults, and report on it."""
    with running(quiet, debug):
        from splitaudit.api.demo import LOG, MENDED, demo
        from splitaudit.render.terminal import audit_lines, written_lines
        from splitaudit.render.text import printable

        result, written = demo(out, "splitaudit demo")
    mend = shlex.join(["splitaudit", "report", str(out / LOG), "--config", str(out / MENDED)])
    if not quiet:
        say([*audit_lines(result.audit), *written_lines(written), ""])
        page = out / result.html_name
        say([printable(f"These faults were planted. Open {page}, then see them mended:")])
        say([printable(f"  {mend}")])


Format = Literal["config", "alerts", "compare", "impact", "sampling"]


def schema(
    of: Annotated[Format, Argument(metavar="FORMAT")] = "config",
    debug: o.Debug = False,
) -> None:
    """Print the JSON Schema of a config, or of a JSON file that a command writes."""
    with running(True, debug):
        from splitaudit.config.json_schema import schema_of
        from splitaudit.render.json_text import json_text

        text = json_text(schema_of(of))
    say(text.splitlines())
