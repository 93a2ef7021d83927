"""Results as strict JSON that reads and diffs well."""

import json
from typing import Any

from splitaudit.results import Audit, Record

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def json_text(value: Any) -> str:
    """Indented, but with a list that holds no objects on one line."""
    return _indented(value, "\n") + "\n"


def record_text(record: Record, *first: str) -> str:
    """With its version and then these keys at the top, where a reader looks."""
    whole = record.model_dump(mode="json")
    return json_text({key: whole[key] for key in ("schema_version", *first)} | whole)


def render_alerts(audit: Audit) -> str:
    first = "verdict", "reach", "alerts", "checks", "stats", "ledger", "config", "inputs"
    return record_text(audit, *first)


def _indented(value: Any, margin: str) -> str:
    inner = margin + "  "
    if isinstance(value, dict) and value:
        parts = (f"{_encode(str(key))}: {_indented(part, inner)}" for key, part in value.items())
        return f"{{{inner}{(',' + inner).join(parts)}{margin}}}"
    if isinstance(value, list) and any(isinstance(part, dict) for part in value):
        return f"[{inner}{(',' + inner).join(_indented(part, inner) for part in value)}{margin}]"
    return _encode(value)
