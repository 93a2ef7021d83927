"""What differs between two audits, in words: the data, the config, the release and the figures."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from splitaudit.audit.gate import Baseline, described, same_rows
from splitaudit.phrases import all_counted, counted
from splitaudit.render.outcome import figure
from splitaudit.results import SEVERITY, Audit, Change, CheckResult

_WATCHED = (*SEVERITY, "waived")
_NOISE = 0.005  # A share that moves by less is no news, however small it was.
_UNUSED = ("none", "[]", "false")  # The values of a setting that is not in use.


def changes(baseline: Baseline) -> list[Change]:
    """Every difference between the baseline and this run that is worth showing."""
    old, new = baseline.audit, baseline.now
    found = [*_input_changes(old, new), *_size_changes(old, new), *_config_changes(old, new)]
    return [*found, *_figure_changes(baseline)]


def possible_causes(old: Audit, new: Audit) -> list[Change]:
    """The differences in what two runs were given: their data, config and release."""
    return [*_input_changes(old, new), *_config_changes(old, new)]


def _input_changes(old: Audit, new: Audit) -> Iterator[Change]:
    """Changes in the rows that were read, in the names of the files, and in tables' versions."""
    if not same_rows(old, new):
        before, after = described(old), described(new)
        # A fingerprint covers the columns that were read, so a config can change it too.
        other = "other rows" if old.config == new.config else "other rows, or other columns read"
        after = other if after == before else after
        yield Change(area="data", what="log", before=before, after=after)
    was, now = ({file.path: file.version for file in audit.inputs} for audit in (old, new))
    if was.keys() != now.keys() and (same_rows(old, new) or len(was) + len(now) > 2):
        before, after = _own_files(was, now), _own_files(now, was)
        yield Change(area="data", what="files", before=before, after=after)
    for path, version in now.items():
        if was.get(path) not in (None, version) and version is not None:
            what = f"version of {path}"
            yield Change(area="data", what=what, before=str(was[path]), after=str(version))


def _own_files(paths: Collection[str], others: Collection[str]) -> str:
    """The number of files, and the last of them that the other run lacks."""
    own = [path for path in paths if path not in others]
    return counted(len(paths), "file") + (f", with {own[-1]}" if own else "")


def _size_changes(old: Audit, new: Audit) -> Iterator[Change]:
    """Changes in the sizes of the main subsets."""
    for subset in [s for s in ("prepared", "train", "test_target") if s in old.stats | new.stats]:
        before, after = (_size(audit, subset) for audit in (old, new))
        if before != after:
            yield Change(area="data", what=subset, before=before, after=after)


def _size(audit: Audit, subset: Any) -> str:
    """A subset's numbers of events and users, as text."""
    stats = audit.stats.get(subset)
    return ", ".join(all_counted(event=stats.events, user=stats.users)) if stats else "none"


def _config_changes(old: Audit, new: Audit) -> Iterator[Change]:
    """Changes in the config, key by key, and in splitaudit's version."""
    before, after = dict(_flat(old.config)), dict(_flat(new.config))
    # Another strategy or step has other keys, which are told with its name.
    replaced = tuple(
        key.rpartition(".")[0] + "."
        for key in before | after
        if key.endswith((".strategy", ".step")) and before.get(key) != after.get(key)
    )
    releases = [(audit.run.version, audit.schema_version) for audit in (old, new)]
    for key in before | after:
        was, now = before.get(key, "unset"), after.get(key, "unset")
        beside = key.startswith(replaced) and not key.endswith((".strategy", ".step"))
        # Nor is a key that only one release has, as long as it is not in use.
        unused = releases[0] != releases[1] and (was in _UNUSED or now in _UNUSED)
        unused = unused and not key.startswith("checks.")
        if was != now and (key in before.keys() & after or not (beside or unused)):
            if key.endswith((".strategy", ".step")):
                was, now = was + _own_keys(key, before, after), now + _own_keys(key, after, before)
            yield Change(area="config", what=key, before=was, after=now)
    if releases[0] != releases[1]:
        same_number = old.run.version == new.run.version
        was, now = (f"{v} (schema_version {n})" if same_number else v for v, n in releases)
        yield Change(area="release", what="splitaudit", before=was, after=now)


def _own_keys(key: str, config: dict[str, str], other: dict[str, str]) -> str:
    """In brackets, the settings beside a key that are in use and that the other config lacks."""
    parent = key.rpartition(".")[0] + "."
    own = [
        f"{name.removeprefix(parent)} {value}"
        for name, value in config.items()
        if name.startswith(parent) and name not in (key, *other) and value not in _UNUSED
    ]
    return f" ({', '.join(own)})" if own else ""


def _flat(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    """The dotted key and the value, as text, of each setting in a nested config."""
    if isinstance(value, dict) or (path == ("preprocess",) and isinstance(value, list)):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(part, *path, str(key))
    elif value is not None or path[:1] == ("checks",):
        yield ".".join(path), value if isinstance(value, str) else json.dumps(value)


def _figure_changes(baseline: Baseline) -> Iterator[Change]:
    """Changes in the results of checks, each taken in its worst fold."""
    now = baseline.now.worst
    for name, on in now | baseline.results:
        old, new = baseline.results.get((name, on)), now.get((name, on))
        if _is_worth_showing(old, new, baseline.tolerance, any_share=on == "test"):
            absent = "not checked" if (old or now[name, on]).column is None else "no alert"
            before, after = _state(old) or absent, _state(new) or absent
            yield Change(area="figures", what=f"{name} on {on}", before=before, after=after)


def _is_worth_showing(
    old: CheckResult | None, new: CheckResult | None, tolerance: float, any_share: bool
) -> bool:
    """Whether an alert came, went or moved; with `any_share`, also whether a share moved far."""
    watched = any(check and check.status in _WATCHED for check in (old, new))
    if not (old and new) or old.value is None or new.value is None:
        return watched
    if watched:
        return _state(old) != _state(new)
    moved = abs(new.value - old.value) > max(tolerance * abs(old.value), _NOISE)
    return any_share and moved and new.unit == "share"


def _state(check: CheckResult | None) -> str:
    """A result's value and status as text, or "" if it has no value."""
    if check is None or check.value is None:
        return ""
    return f"{figure(check.value, check.unit)} ({check.status})"
