"""`splitaudit explain`."""

from typing import Annotated

from typer import Argument

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say


def _ids(typed: str) -> list[str]:
    from splitaudit.checks.catalogue import all_checks

    return [id for id in all_checks() if id.startswith(typed)]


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
        from splitaudit.api.plugins import load_checks
        from splitaudit.checks.catalogue import all_checks
        from splitaudit.errors import AuditError, did_you_mean
        from splitaudit.render.manual import explanation, listing

        load_checks(checks)
        known, id = all_checks(), (check or "").lower().replace("_", "-")
        if id and id not in known:
            raise AuditError(f"There is no check {check!r}. {did_you_mean(id, known)}")
    say(explanation(known[id]) if id else listing(known.values()))
