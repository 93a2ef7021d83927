"""`splitaudit demo`."""

import shlex
from pathlib import Path

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say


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
