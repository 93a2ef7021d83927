"""Audit how a recommender's log is filtered and split."""

from importlib import import_module
from typing import TYPE_CHECKING

from splitaudit.about import __version__ as __version__
from splitaudit.studies import STUDIES

if TYPE_CHECKING:  # Type checkers run no code, so they need the names of `_HOMES` written out.
    from splitaudit import testing as testing
    from splitaudit.api.report import init as init
    from splitaudit.api.report import report as report
    from splitaudit.api.split import split as split
    from splitaudit.audit.findings import Finding as Finding
    from splitaudit.audit.findings import Skip as Skip
    from splitaudit.audit.measuring.holdout import Holdout as Holdout
    from splitaudit.audit.measuring.profile import Profile as Profile
    from splitaudit.audit.measuring.shares import Share as Share
    from splitaudit.audit.registry import Above as Above
    from splitaudit.audit.registry import Below as Below
    from splitaudit.audit.registry import check as check
    from splitaudit.config.loading import load_config as load_config
    from splitaudit.config.schema import Config as Config
    from splitaudit.data.schema import Role as Role
    from splitaudit.errors import AuditError as AuditError
    from splitaudit.pipeline.report import Report as Report
    from splitaudit.results import Audit as Audit
    from splitaudit.studies.compare.run import compare as compare
    from splitaudit.studies.counterfactual.run import counterfactual as counterfactual
    from splitaudit.studies.evaluate.run import evaluate as evaluate
    from splitaudit.studies.impact.run import impact as impact
    from splitaudit.studies.sampling.run import sampling as sampling

# Each name is imported on first use, so that `splitaudit --help` needs no Polars.
_HOMES = {
    "Above": "audit.registry",
    "Audit": "results",
    "AuditError": "errors",
    "Below": "audit.registry",
    "Config": "config.schema",
    "Finding": "audit.findings",
    "Holdout": "audit.measuring.holdout",
    "Profile": "audit.measuring.profile",
    "Report": "pipeline.report",
    "Role": "data.schema",
    "Share": "audit.measuring.shares",
    "Skip": "audit.findings",
    "check": "audit.registry",
    "init": "api.report",
    "load_config": "config.loading",
    "report": "api.report",
    "split": "api.split",
    **{study.name: f"studies.{study.name}.run" for study in STUDIES},
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "testing":
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
