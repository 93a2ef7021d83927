"""Keeps the user ids that a filter lists out of what a run records."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from splitaudit.data.schema import Source
from splitaudit.options import HIDDEN
from splitaudit.phrases import counted
from splitaudit.preprocessing.step import Prepared, Step
from splitaudit.preprocessing.steps import Filter

_LISTS = {"in": "among", "not_in": "not_in"}


def recorded(step: Step, id_columns: Collection[str]) -> dict[str, Any]:
    """The step as plain values. A count stands for its ids, in a form that no config accepts."""
    counts = _ids_listed(step, id_columns)
    return step.model_dump(mode="json") | {key: {HIDDEN: n} for key, n in counts.items()}


def with_private_ledger(prepared: Prepared, id_columns: Collection[str]) -> Prepared:
    ledger = list(prepared.ledger)
    for number, step in enumerate(prepared.steps, 1):
        if counts := _ids_listed(step, id_columns):
            lists = {_LISTS[key]: [counted(n, "listed id")] for key, n in counts.items()}
            description = step.model_copy(update=lists).description
            ledger[number] = ledger[number].model_copy(update={"description": description})
    return replace(prepared, ledger=tuple(ledger))


def with_private_names(source: Source) -> Source:
    """Numbers stand for the ids in the names of folders: user_id=ann becomes user_id=#1."""
    if not source.id_columns:
        return source
    keys = {spelt for key in source.id_columns for spelt in (key, quote(key, safe=""))}
    folders = re.compile(rf"(?<![^\s/])({'|'.join(map(re.escape, keys))})=([^/]*)")
    numbers: dict[str, int] = {}

    def hidden(text: str) -> str:
        return folders.sub(lambda m: f"{m[1]}=#{numbers.setdefault(m[0], len(numbers) + 1)}", text)

    return replace(
        source,
        parts=[replace(part, name=hidden(part.name)) for part in source.parts],
        notes=[*map(hidden, source.notes)],
        cautions=[*map(hidden, source.cautions)],
        unread_files=[*map(hidden, source.unread_files)],
    )


def _ids_listed(step: Step, id_columns: Collection[str]) -> dict[str, int]:
    if not (isinstance(step, Filter) and str(step.column) in id_columns):
        return {}
    return {key: len(ids) for key, field in _LISTS.items() if (ids := getattr(step, field))}
