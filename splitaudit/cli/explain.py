"""`splitaudit explain`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say

if TYPE_CHECKING:
    from splitaudit.checks.registry import Check


def _known() -> dict[str, "Check"]:
    from splitaudit.checks.catalogue import all_checks
    from splitaudit.evaluation.sampling.checks import CHECKS

    return {**all_checks(), **CHECKS}


def _ids(typed: str) -> list[str]:
    return [id for id in _known() if id.startswith(typed)]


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
        from splitaudit.errors import AuditError, did_you_mean
        from splitaudit.render.manual import explanation, listing

        load_checks(checks)
        known, id = _known(), (check or "").lower().replace("_", "-")
        if id and id not in known:
            raise AuditError(f"There is no check {check!r}. {did_you_mean(id, known)}")
    say(explanation(known[id]) if id else listing(known.values()))
