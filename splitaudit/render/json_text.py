"""Results as strict JSON that reads and diffs well."""

import json
import math
from typing import Any

from splitaudit.results import ResultFile

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def json_text(value: Any) -> str:
    """The value as indented JSON, in which a list without objects stays on one line."""
    return _indented(value, "\n") + "\n"


def record_text(record: ResultFile) -> str:
    """A command's JSON file, with its conclusions at the top and how it was run at the end."""
    whole = record.model_dump(mode="json")
    first = {key: whole.pop(key) for key in ("schema_version", *record.leading) if key in whole}
    last = {key: whole.pop(key) for key in ("config", "notes", "inputs", "run") if key in whole}
    return json_text(first | whole | last)


def _indented(value: Any, margin: str) -> str:
    """The value as JSON. `margin` is the line break and indent of its closing bracket."""
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return repr(value)  # As the encoder would, which is slow to start on each.
    inner = margin + "  "
    if isinstance(value, dict) and value:
        parts = (f"{_encode(str(key))}: {_indented(part, inner)}" for key, part in value.items())
        return f"{{{inner}{(',' + inner).join(parts)}{margin}}}"
    if isinstance(value, list) and dict in map(type, value):
        return f"[{inner}{(',' + inner).join(_indented(part, inner) for part in value)}{margin}]"
    return _encode(value)
