"""Keeps user ids and private paths out of what a run records: filters, folders, the command."""

import re
import shlex
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from splitaudit.data.schema import Role, Source
from splitaudit.options import HIDDEN
from splitaudit.preprocessing.step import Prepared, Step
from splitaudit.preprocessing.steps import Filter
from splitaudit.reading.files import name_of_url, partition_keys, shown, without_partition_values
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import key_of
from splitaudit.results import Audit

_PERSONAL = (Role.USER, Role.SESSION, Role.BASKET)
# A filter's lists: their keys in the config, and their fields in the step.
_LISTS = {"in": "among", "not_in": "not_in"}
# These flags change where the work runs or goes, never what it finds.
_UNRECORDED = ("--out", "-o", "--spark-master", "--junit", "--markdown", "--latex")
_NAMED_VALUES = ("--set", "--predictions", "--scores", "--policy")
_MAY_LIST_USERS = r"(?s)preprocess.*\b(not_)?in\b"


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
    """Rewrites the ledger to say "3 listed ids" where a filter lists ids of a `hidden` column."""
    ledger = list(prepared.ledger)
    for number, step in enumerate(prepared.steps, len(ledger) - len(prepared.steps)):
        if isinstance(step, Filter) and _ids_listed(step, hidden):
            description = step.describe_with(_counted_ids)
            ledger[number] = ledger[number].model_copy(update={"description": description})
    return replace(prepared, ledger=tuple(ledger))


def _counted_ids(ids: Sequence[object]) -> str:
    return f"one of {len(ids):,} listed ids" if ids[1:] else "a listed id"


def with_private_names(source: Source) -> Source:
    """Replaces the ids in the names of folders with numbers: user_id=ann becomes user_id=#1."""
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


def may_show_ids(audit: Audit) -> bool:
    """Whether a stored audit's config or paths may hold users' ids."""
    return audit.schema_version == 1 or bool(audit.config.get("report", {}).get("show_ids"))


def without_listed_ids(audit: Audit) -> Audit:
    """A stored audit without the ids in its filters and folders, for another output to quote."""
    data = audit.config.get("data", {})
    personal = [*_PERSONAL, *(data[role] for role in _PERSONAL if role in data)]

    def private(step: dict[str, Any]) -> dict[str, Any]:
        lists = [key for key in _LISTS if isinstance(step.get(key), list)]
        return step | {k: {HIDDEN: len(step[k])} for k in lists if step.get("column") in personal}

    config = audit.config | {"preprocess": [*map(private, audit.config.get("preprocess") or ())]}
    inputs = [f.model_copy(update={"path": without_partition_values(f.path)}) for f in audit.inputs]
    ledger = list(audit.ledger)
    places = [n for n, entry in enumerate(ledger) if entry.step == "filter"]
    filters = (step for step in config["preprocess"] if step.get("step") == "filter")
    for number, step in zip(places, filters, strict=False):
        if any(isinstance(step.get(key), dict) for key in _LISTS):
            description = f"filtered the rows by a list of {step.get('column')} values"
            ledger[number] = ledger[number].model_copy(update={"description": description})
    return audit.model_copy(update={"config": config, "inputs": inputs, "ledger": ledger})


def _ids_listed(step: Step, hidden: Collection[str]) -> dict[str, int]:
    """The length of each list of a filter on one of the `hidden` columns."""
    if not (isinstance(step, Filter) and str(step.column) in hidden):
        return {}
    return {key: len(ids) for key, field in _LISTS.items() if (ids := getattr(step, field))}


def command_line(arguments: Sequence[str] | None = None) -> str:
    """This run's command line, without what could name a person or a machine.

    A path outside the working folder becomes its name alone, and so does a URL. A folder such as
    user_id=ann loses its value, since any key may be the user's column.
    """
    words, previous = ["splitaudit"], ""
    for word in sys.argv[1:] if arguments is None else arguments:
        flag, value = _flag_and_value(word)
        option = flag.rstrip("=") or previous
        if option not in _UNRECORDED:
            clean = _without_private_value if option in _NAMED_VALUES else _without_private_parts
            words.append(flag + clean(value))
        previous = word
    return shlex.join(words).encode(errors="replace").decode()


def _flag_and_value(word: str) -> tuple[str, str]:
    """A word as its flag and its value, which `--config=a` and `-ca` hold in one."""
    if word.startswith("--"):
        flag, equals, value = word.partition("=")
        return flag + equals, value
    return (word[:2], word[2:]) if word.startswith("-") else ("", word)


def _without_private_value(word: str) -> str:
    """A KEY=VALUE word without the value's private parts, or without a value that may list ids."""
    if setting := re.fullmatch(r"([\w.-]+=)(.*)", word, re.DOTALL):
        key, value = setting.groups()
        return key + ("..." if re.match(_MAY_LIST_USERS, word) else _without_private_parts(value))
    return _without_private_parts(word)


def _without_private_parts(word: str) -> str:
    """A word without the private parts of a path or URL."""
    path = Path(word)
    if "://" in word:
        word = name_of_url(word)
    elif path.is_absolute() or word.startswith("~") or ".." in path.parts:
        word = shown(path)
    return without_partition_values(word)
