"""The commands that build on an audit, a folder to each, and the one list of them.

A study called NAME is the folder `studies/NAME/`, a template and an entry in `STUDIES`:

    command.py   the function NAME, which becomes `splitaudit NAME`; `--help` imports it
    run.py       the function NAME, which becomes `splitaudit.NAME`
    result.py    the record that is NAME.json, whose schema `splitaudit schema NAME` prints
    options.py   if it has any: the config's section NAME; every run imports it
    checks.py    if it has any: its checks, which `explain` and the manual then list
    page.py, text.py   how the record is shown

This module imports none of them until asked, so every layer may read the list.
"""

from importlib import import_module
from typing import Any, NamedTuple


class Study(NamedTuple):
    """A study's folder, and the names of its classes in `result.py` and `options.py`."""

    name: str
    record: str
    options: str | None = None
    has_checks: bool = False

    def load(self, module: str, name: str) -> Any:
        """Import a function or class from one of the study's modules."""
        return getattr(import_module(f"{__name__}.{self.name}.{module}"), name)


STUDIES = (
    Study("compare", "Comparison"),
    Study("impact", "Impact", "ImpactOptions"),
    Study("sampling", "SamplingAudit", "SamplingOptions", has_checks=True),
    Study("evaluate", "Evaluation", "EvaluateOptions", has_checks=True),
    Study("counterfactual", "PolicyEvaluation", "CounterfactualOptions", has_checks=True),
)
