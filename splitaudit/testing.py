"""One line for a test suite: `splitaudit.testing.assert_sound(train=train, test=test)`."""

from typing import Any, Literal, Unpack

from rich.text import Text

from splitaudit.api.report import report
from splitaudit.config.loading import ConfigLike
from splitaudit.pipeline.call import AuditArguments, with_shared_arguments
from splitaudit.pipeline.report import Report
from splitaudit.pipeline.result import Place
from splitaudit.render.terminal import assertion_lines


@with_shared_arguments
def assert_sound(
    data: Any = None,
    config: ConfigLike = None,
    *,
    fail_on: Literal["error", "warning"] = "error",
    baseline: Report | Place | None = None,
    **shared: Unpack[AuditArguments],
) -> Report:
    """Audit as `splitaudit.report` does, and raise `AssertionError` with the findings that fail.

    A split that cannot be verified fails too. Bad input raises `AuditError`, and nothing is
    written. The other arguments are those of `report`, whose result is returned.

    Args:
        fail_on: The least alert that fails.
        baseline: An earlier report, or its path. Only alerts that are new or worse then fail.

    Example:
        >>> splitaudit.testing.assert_sound("log.csv", "gts").verdict
        'ok'
        >>> splitaudit.testing.assert_sound("log.csv", "loo")
        Traceback (most recent call last):
        AssertionError: ...future-training...Fix: ...
    """
    __tracebackhide__ = True
    result = report(data, config, **shared)
    if not (gate := result.gate(fail_on, baseline=baseline)):
        raise AssertionError(Text.from_ansi("\n".join(assertion_lines(gate))).plain)
    return result
