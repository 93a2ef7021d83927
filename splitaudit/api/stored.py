"""Opens an alerts.json again, as a result or as a baseline."""

import os
import re
from pathlib import Path

from pydantic import ValidationError

from splitaudit.config.files import read_json
from splitaudit.errors import InputError
from splitaudit.reading.files import shown
from splitaudit.reading.options import DataOptions
from splitaudit.render.lineage import described, why_unrelated
from splitaudit.results import Audit

_REMEDY = "Name an alerts.json that `splitaudit report` wrote, or write it again."


def alerts_file(path: str | os.PathLike[str]) -> Path:
    """A report's folder stands for the alerts.json in it."""
    return Path(path, "alerts.json") if os.path.isdir(path) else Path(path)  # noqa: PTH112


def read_audit(path: str | os.PathLike[str]) -> Audit:
    file = alerts_file(path)
    stored, name = read_json(file, _REMEDY), shown(file)
    version = stored.get("schema_version") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > Audit.model_fields["schema_version"].default:
        raise InputError(
            f"{name} has schema_version {version}, which is newer than this splitaudit reads. "
            "Upgrade splitaudit, or write the file again with this version."
        )
    if version is None:
        raise InputError(f"{name} is not an audit, as it has no schema_version. {_REMEDY}")
    try:
        audit = Audit.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{name} is damaged at {where}: {first['msg']}. {_REMEDY}") from error
    if fault := _inconsistency(audit, stored.get("verdict")):
        raise InputError(f"{name} is damaged: {fault}. {_REMEDY}")
    return audit


def check_related(baseline: Audit, audit: Audit) -> None:
    if reason := why_unrelated(baseline, audit):
        raise InputError(
            f"The baseline is of other data ({described(baseline)}) than this run "
            f"({described(audit)}): {reason}. Use a baseline of this log, or add --trust-baseline "
            "(trust_baseline=True) to compare them all the same."
        )


def _inconsistency(audit: Audit, verdict: object) -> str | None:
    """What the types allow, but no run writes."""
    timeline = audit.timeline
    if not (audit.checks and audit.inputs and "raw" in audit.stats):
        return "its checks, inputs or statistics are missing"
    if verdict != audit.verdict:
        return "its verdict does not follow from its checks"
    if not all(re.fullmatch("[0-9a-f]{16}", file.fingerprint) for file in audit.inputs):
        return "a fingerprint is not hexadecimal"
    if timeline.clock == "dates" and timeline.period == "step":
        return "its timeline has dates but no calendar"
    try:
        DataOptions(time_zone=timeline.zone)
    except ValidationError:
        return f"its time zone {timeline.zone!r} is unknown"
    return None
