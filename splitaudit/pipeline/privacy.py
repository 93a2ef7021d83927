"""Keeps user ids out of what a run records: out of filters' lists and folders' names."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from splitaudit.data.schema import Role, Source
from splitaudit.options import HIDDEN
from splitaudit.phrases import counted
from splitaudit.preprocessing.step import Prepared, Step
from splitaudit.preprocessing.steps import Filter
from splitaudit.reading.files import partition_keys
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import key_of

_PERSONAL = (Role.USER, Role.SESSION)
# A filter's lists: their keys in the config, and their fields in the step.
_LISTS = {"in": "among", "not_in": "not_in"}


def id_columns(source: Source) -> set[str]:
    """The names by which steps and `key=value` folders refer to user or session ids."""
    schema = source.schema
    personal = {schema.roles[role] for role in _PERSONAL if role in schema.roles}
    keys = partition_keys([*source.unread_files, *(part.name for part in source.parts)])
    return {name for name, column in schema.verbatim.items() if column in personal} | {
        key
        for key in keys
        if key_of(key) in map(key_of, personal) or any(candidates(r, [key]) for r in _PERSONAL)
    }


def recorded(step: Step, hidden: Collection[str]) -> dict[str, Any]:
    """The step as plain values, with a count for the ids that it lists of a `hidden` column.

    No config accepts the count, so the record cannot be run by mistake as a different filter.
    """
    counts = _ids_listed(step, hidden)
    return step.model_dump(mode="json") | {key: {HIDDEN: n} for key, n in counts.items()}


def with_private_ledger(prepared: Prepared, hidden: Collection[str]) -> Prepared:
    """The ledger says "3 listed ids" where a filter lists ids of a `hidden` column."""
    ledger = list(prepared.ledger)
    for number, step in enumerate(prepared.steps, 1):
        if counts := _ids_listed(step, hidden):
            lists = {_LISTS[key]: [counted(n, "listed id")] for key, n in counts.items()}
            description = step.model_copy(update=lists).description
            ledger[number] = ledger[number].model_copy(update={"description": description})
    return replace(prepared, ledger=tuple(ledger))


def with_private_names(source: Source) -> Source:
    """Numbers stand for the ids in the names of folders: user_id=ann becomes user_id=#1."""
    if not (keys := {form for key in id_columns(source) for form in (key, quote(key, safe=""))}):
        return source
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


def _ids_listed(step: Step, hidden: Collection[str]) -> dict[str, int]:
    """The length of each list of a filter on one of the `hidden` columns."""
    if not (isinstance(step, Filter) and str(step.column) in hidden):
        return {}
    return {key: len(ids) for key, field in _LISTS.items() if (ids := getattr(step, field))}
