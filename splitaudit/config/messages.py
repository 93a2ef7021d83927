"""Turns a failed validation into one message: the place, the key, the value and the remedy."""

import json
import re
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from splitaudit.config.document import Node
from splitaudit.config.schema import STEPS, STRATEGIES, Config
from splitaudit.errors import ConfigError, did_you_mean
from splitaudit.options import Options

_SHAPES = {
    "": "write sections such as data:, preprocess: and split:, each at the start of a line",
    "preprocess": "write a list of steps, such as [{step: core, users: 5, items: 5}]",
    "split": "write keys and values, such as {strategy: global_time}",
    "checks": "write a check's id, then off or limits, such as cold-items: {warning: 0.1}",
}
_TYPES = {
    "int": "write a whole number",
    "float": "write a number with a decimal point and no unit, such as 0.1 for 10%",
    "bool": "write true or false",
    "date": "write a date with the year first, such as 2027-06-30",
    "string": "write text, in quotes",
}
_NOT_A_SECTION = ("model_type", "model_attributes_type", "dict_type", "tuple_type")


def explained(error: ValidationError, tree: Node) -> ConfigError:
    """The error to show for a failed validation of `tree`: its most telling fault."""
    # A misspelt key is also a missing one, and the misspelling is the more useful to report.
    details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    first = details[0]
    keys, nodes = _path_to_error(tree, first["loc"])
    if first["type"] == "extra_forbidden":
        return ConfigError(f"{nodes[-1].place}: {_unknown_key(keys, nodes[-2])}")
    if first["type"] == "union_tag_invalid":
        tag = "strategy" if keys == ["split"] else "step"
        node, known = nodes[-1].entries[tag], STRATEGIES if tag == "strategy" else STEPS
        advice = did_you_mean(str(node.plain()), known)
        return ConfigError(f"{node.place}: {'.'.join([*keys, tag])} is {_shown(node)}. {advice}")
    errors = [detail for detail in details[:10] if _path_to_error(tree, detail["loc"])[0] == keys]
    return ConfigError(f"{nodes[-1].place}: {_wrong_value(errors, keys, nodes[-1])}")


def _path_to_error(tree: Node, location: Sequence[str | int]) -> tuple[list[str], list[Node]]:
    """The keys and nodes on the way to an error, without the labels that unions add."""
    keys, nodes = list[str](), [tree]
    for part in location:
        value = nodes[-1].value
        listed = isinstance(value, list) and isinstance(part, int) and part < len(value)
        if listed or part in nodes[-1].entries:
            keys.append(str(part))
            nodes.append(value[part])
    return keys, nodes


def _unknown_key(keys: list[str], section: Node) -> str:
    """The message for an unknown key: where it belongs, or what may have been meant."""
    *path, key = keys
    models = _models_at(path)
    name = section.get("strategy" if path == ["split"] else "step") if len(models) > 1 else None
    model = (STRATEGIES | STEPS)[name] if name else models[0]
    what = f"{'.'.join(path)} ({name})" if name else ".".join(path) or "the config"
    homes = [s for s in Config.model_fields if any(key in _keys_of(m) for m in _models_at([s]))]
    if key == "extends":
        advice = "It is read only at the top level of a config file."
    elif homes and not path:
        advice = f"It belongs under {' or '.join(homes)}, indented."
    elif path and key in Config.model_fields:
        advice = "It belongs at the start of a line, not indented."
    elif path == ["split"] and "split" in homes:
        owners = [strategy for strategy, other in STRATEGIES.items() if key in _keys_of(other)]
        advice = f"It belongs to {', '.join(owners)}. Remove it, or change the strategy."
    elif re.search("[:=]", key):
        advice = "Write key: value, with a space after the colon."
    else:
        advice = did_you_mean(key, _keys_of(model) + ([] if path else ["extends"]))
    return f"{what} has no key {key[:80]!r}. {advice}"


def _models_at(path: list[str]) -> list[type[Options]]:
    """The models that may stand at a path of keys. A list's index or a check's id is skipped."""
    models: list[type[Options]] = [Config]
    for key in path:
        if fields := [model.model_fields[key] for model in models if key in model.model_fields]:
            models = [model for field in fields for model in _models_in(field.annotation)]
    return models


def _models_in(annotation: Any) -> list[type[Options]]:
    """The config models that a type annotation mentions."""
    if isinstance(annotation, type) and issubclass(annotation, Options):
        return [annotation]
    return [model for part in get_args(annotation) for model in _models_in(part)]


def _keys_of(model: type[Options]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _wrong_value(errors: list[ErrorDetails], keys: list[str], node: Node) -> str:
    """The message for a wrong value. `errors` has one entry for each form it could have had."""
    key, kind, last = ".".join(keys) or "the config", errors[0]["type"], errors[0]["loc"][-1:]
    if kind == "missing":
        return f"{key} needs the key {last[0]}. Add it."
    if kind == "union_tag_not_found":
        return f"{key} needs the key step. Choose from: {', '.join(STEPS)}."
    remedy = ", or ".join(dict.fromkeys(_remedy(error, keys, node) for error in errors))
    remedy = remedy.replace(", or write ", ", or ") + ("" if remedy[-1] in ".?" else ".")
    if last == ("[key]",):
        return remedy
    if isinstance(node.value, dict) and kind == "value_error":
        return f"in {key}, {remedy}"
    return f"{key} is {_shown(node)}. {remedy[0].upper()}{remedy[1:]}"


def _remedy(error: ErrorDetails, keys: list[str], node: Node) -> str:
    """What to write in a value's place, as a clause in plain words."""
    kind, message = error["type"], error["msg"].removeprefix("Value error, ")
    if kind == "literal_error":
        return did_you_mean(str(node.plain()), re.findall(r"'(\w+)'", error["ctx"]["expected"]))
    if kind in _NOT_A_SECTION and (len(keys) < 2 or keys[0] != "data"):
        return _SHAPES.get("".join(keys[:1]), "write keys and values under it, indented")
    if kind == "less_than" and error["ctx"]["lt"] == 1:
        return "write a share below 1, such as 0.1 for 10%"
    return _TYPES.get(kind.partition("_")[0]) or message.replace("Input should be", "make it")


def _shown(node: Node) -> str:
    """A value as a message quotes it, cut to 80 characters."""
    text = json.dumps(node.plain(), ensure_ascii=False, default=str)
    return "empty" if node.value is None else text if len(text) <= 80 else f"{text[:80]}..."
