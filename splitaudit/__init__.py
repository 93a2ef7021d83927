"""Audit how a recommender's log is filtered and split."""

from importlib import import_module
from typing import TYPE_CHECKING

from splitaudit.version import __version__ as __version__

if TYPE_CHECKING:
    from splitaudit.api.compare import compare as compare
    from splitaudit.api.impact import impact as impact
    from splitaudit.api.init import init as init
    from splitaudit.api.report import report as report
    from splitaudit.api.result import Report as Report
    from splitaudit.api.sampling import sampling as sampling
    from splitaudit.api.split import split as split
    from splitaudit.checks.findings import Finding as Finding
    from splitaudit.checks.findings import Skip as Skip
    from splitaudit.checks.registry import Above as Above
    from splitaudit.checks.registry import Below as Below
    from splitaudit.checks.registry import check as check
    from splitaudit.config.loading import load_config as load_config
    from splitaudit.config.schema import Config as Config
    from splitaudit.errors import AuditError as AuditError
    from splitaudit.measuring.holdout import Holdout as Holdout
    from splitaudit.measuring.profile import Profile as Profile
    from splitaudit.measuring.shares import Share as Share
    from splitaudit.results import Audit as Audit

# Each name is imported on first use, so that `splitaudit --help` needs no Polars.
_HOMES = {
    "Above": "checks.registry",
    "Audit": "results",
    "AuditError": "errors",
    "Below": "checks.registry",
    "Config": "config.schema",
    "Finding": "checks.findings",
    "Holdout": "measuring.holdout",
    "Profile": "measuring.profile",
    "Report": "api.result",
    "Share": "measuring.shares",
    "Skip": "checks.findings",
    "check": "checks.registry",
    "compare": "api.compare",
    "impact": "api.impact",
    "init": "api.init",
    "load_config": "config.loading",
    "report": "api.report",
    "sampling": "api.sampling",
    "split": "api.split",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
