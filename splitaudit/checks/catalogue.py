"""Every check, in the order in which alerts of one level are told."""

from collections.abc import Mapping
from importlib import import_module

from splitaudit.checks.registry import REGISTRY, Check

FAMILIES = (
    "integrity",
    "leakage",
    "shortcuts",
    "cold_start",
    "shift",
    "sizes",
    "time",
    "repeats",
    "activity",
)


def all_checks() -> Mapping[str, Check]:
    """Ours by family, then users' own."""
    modules = [import_module(f"splitaudit.checks.{family}").__name__ for family in FAMILIES]
    rank = {module: number for number, module in enumerate(modules)}
    ordered = sorted(REGISTRY.values(), key=lambda c: rank.get(c.function.__module__, len(rank)))
    return {check.id: check for check in ordered}
