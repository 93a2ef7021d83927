"""What changed since a baseline, in the data, the config and the figures."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from splitaudit.audit.gate import Baseline
from splitaudit.audit.lineage import described, same_rows
from splitaudit.render.outcome import figure
from splitaudit.results import SEVERITY, Audit, CheckResult

_WATCHED = (*SEVERITY, "waived")
_NOISE = 0.005  # A share that moves by less is no news, however small it was.


class Change(NamedTuple):
    """One difference from the baseline. Its `area` is data, config or figures."""

    area: str
    what: str
    before: str
    after: str


def changes(baseline: Baseline) -> list[Change]:
    """Every difference between the baseline and this run that is worth showing."""
    old, new = baseline.audit, baseline.now
    return [*_data(old, new), *_config(old, new), *_figures(baseline)]


def _data(old: Audit, new: Audit) -> Iterator[Change]:
    """Changes in the rows that were read, and in the sizes of the main subsets."""
    if not same_rows(old, new):
        before, after = described(old), described(new)
        yield Change("data", "log", before, "other rows" if after == before else after)
    for subset in [s for s in ("prepared", "train", "test_target") if s in old.stats | new.stats]:
        before, after = (_size(audit, subset) for audit in (old, new))
        if before != after:
            yield Change("data", subset, before, after)


def _size(audit: Audit, subset: Any) -> str:
    """A subset's numbers of events and users, as text."""
    stats = audit.stats.get(subset)
    return f"{stats.events:,} events, {stats.users:,} users" if stats else "none"


def _config(old: Audit, new: Audit) -> Iterator[Change]:
    """Changes in the config, key by key, and in splitaudit's version."""
    before, after = dict(_flat(old.config)), dict(_flat(new.config))
    # Another strategy or step has other keys, whose coming and going is no news.
    replaced = tuple(
        key.rpartition(".")[0] + "."
        for key in before | after
        if key.endswith((".strategy", ".step")) and before.get(key) != after.get(key)
    )
    for key in before | after:
        beside = key.startswith(replaced) and not key.endswith((".strategy", ".step"))
        if before.get(key) != after.get(key) and not (beside and key not in before.keys() & after):
            yield Change("config", key, before.get(key, "unset"), after.get(key, "unset"))
    if old.run.version != new.run.version:
        yield Change("config", "splitaudit", old.run.version, new.run.version)


def _flat(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    """The dotted key and the value, as text, of each setting in a nested config."""
    if isinstance(value, dict) or (path == ("preprocess",) and isinstance(value, list)):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(part, *path, str(key))
    elif value is not None or path[:1] == ("checks",):
        yield ".".join(path), value if isinstance(value, str) else json.dumps(value)


def _figures(baseline: Baseline) -> Iterator[Change]:
    """Changes in the results of checks, each taken in its worst fold."""
    now = baseline.now.worst
    for id, on in now | baseline.results:
        old, new = baseline.results.get((id, on)), now.get((id, on))
        if _is_news(old, new, baseline.tolerance, facts=on == "test"):
            yield Change("figures", f"{id} on {on}", _state(old), _state(new))


def _is_news(
    old: CheckResult | None, new: CheckResult | None, tolerance: float, facts: bool
) -> bool:
    """Whether an alert came, went or moved; with `facts`, also whether any share moved far."""
    watched = any(check and check.status in _WATCHED for check in (old, new))
    if not (old and new) or old.value is None or new.value is None:
        return watched
    if watched:
        return _state(old) != _state(new)
    moved = abs(new.value - old.value) > max(tolerance * abs(old.value), _NOISE)
    return facts and moved and new.unit == "share"


def _state(check: CheckResult | None) -> str:
    """A result's value and status, as text."""
    if check is None or check.value is None:
        return "not checked"
    return f"{figure(check.value, check.unit)} ({check.status})"
