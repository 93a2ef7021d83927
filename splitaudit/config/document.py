"""Reads configs and stored results, within limits on size, keeping where each YAML value stood."""

import math
import re
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import from_json

from splitaudit.errors import ConfigError
from splitaudit.reading.files import shown
from splitaudit.structs import struct

MOST_YAML_MB, MOST_JSON_MB = 1, 64
MOST_VALUES = 100_000
DEEPEST = 20

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_WHOLE = r"-?(0|[1-9][0-9]{0,39})"
_FRACTION = rf"({_WHOLE}(\.[0-9]*)?|-?\.[0-9]+)([eE][-+]?[0-9]+)?"
_TOO_DEEP = f"a config may nest {DEEPEST} levels deep, and this goes deeper. Flatten it."
_TOO_MANY = f"a config may hold {MOST_VALUES:,} values, counting what aliases repeat. Shorten it."
_HINTS = {
    "cannot start any token": "Indent with spaces, and quote text that starts with % or @.",
    "mapping values are not allowed": "Check the indentation, and quote text that holds a colon.",
    "UTF-8": "Save the file as UTF-8.",
    "control characters": "Save the file as UTF-8 text.",
    "nesting depth": f"A config may nest {DEEPEST} levels deep.",
    "single document": "Keep one config in a file.",
}


@struct
class Node:
    """A value of a config, and the `place` where it was written, such as a file and line.

    `value` is a dict or list of nodes, or a scalar.
    """

    value: Any
    place: str

    @classmethod
    def of(cls, value: Any, place: str, depth: int = 0) -> "Node":
        """The tree of nodes for a Python value, all of them at one place."""
        if depth > DEEPEST:
            raise ConfigError(f"{place}: {_TOO_DEEP}")
        if isinstance(value, Mapping):
            value = {str(key): cls.of(part, place, depth + 1) for key, part in value.items()}
        elif isinstance(value, list | tuple):
            value = [cls.of(part, place, depth + 1) for part in value]
        return cls(value, place)

    @property
    def entries(self) -> dict[str, "Node"]:
        """The nodes of a mapping by key; none for a list or a scalar."""
        return self.value if isinstance(self.value, dict) else {}

    def get(self, key: str) -> Any:
        """The plain value of a mapping's key, or None."""
        return self.entries[key].plain() if key in self.entries else None

    def plain(self) -> Any:
        """The value as ordinary dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


def read_bytes(path: Path, most_mb: int, remedy: str) -> bytes:
    """A file's content. If it is unreadable or too large, the error ends with `remedy`."""
    try:
        with path.open("rb") as file:
            content = file.read(most_mb * 2**20 + 1)
    except OSError as error:
        raise ConfigError(f"{shown(path)} cannot be read: {error.strerror}. {remedy}") from error
    if len(content) > most_mb * 2**20:
        raise ConfigError(f"{shown(path)} is over the limit of {most_mb} MB. {remedy}")
    return content


def read_json(path: Path, remedy: str) -> Any:
    """The value in a JSON file. If there is none, the error ends with `remedy`."""
    content = read_bytes(path, MOST_JSON_MB, remedy)
    try:
        return from_json(content.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise ConfigError(f"{shown(path)} is not JSON ({error}). {remedy}") from error


def parse(text: bytes, name: str, *, lines: bool = True) -> Node:
    """Parse YAML into nodes. Their places are `name` and, with `lines`, the line."""
    return _Parser(name, lines).parse(text)


def scalar(text: str) -> object:
    """The Boolean, null, number or text that an unquoted YAML scalar stands for.

    Unlike in YAML 1.1, `007`, `no`, `off` and `12:30` stay the text that they are.
    """
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(_WHOLE, text):
        return int(text)
    return float(text) if re.fullmatch(_FRACTION, text) and math.isfinite(float(text)) else text


class _Parser:
    """Builds the nodes of one YAML text, counting them against the limit."""

    def __init__(self, name: str, lines: bool) -> None:
        self._name, self._lines, self._values = name, lines, 0

    def parse(self, text: bytes) -> Node:
        try:
            self._refuse_too_much(text)
            root = yaml.compose(text, _LOADER)
        except yaml.YAMLError as error:
            raise self._syntax_error(error, text) from error
        return Node(None, self._name) if root is None else self._node(root, 0)

    def _refuse_too_much(self, text: bytes) -> None:
        """Refuse text that nests too deeply or holds too many values.

        It reads the events, since the composer recurses in C and would overflow the stack.
        """
        steps = (
            isinstance(event, yaml.CollectionStartEvent)
            - isinstance(event, yaml.CollectionEndEvent)
            for event in yaml.parse(text, _LOADER)
        )
        for count, depth in enumerate(accumulate(steps)):
            if depth > DEEPEST or count > 3 * MOST_VALUES:
                raise ConfigError(f"{self._name}: {_TOO_DEEP if depth > DEEPEST else _TOO_MANY}")

    def _node(self, node: yaml.Node, depth: int) -> Node:
        place = self._place(node.start_mark)
        self._values += 1
        if depth > DEEPEST or self._values > MOST_VALUES:
            raise ConfigError(f"{place}: {_TOO_DEEP if depth > DEEPEST else _TOO_MANY}")
        if node.tag.rpartition(":")[2] not in ("map", "seq", "str"):
            raise ConfigError(f"{place}: tags such as {node.tag} are not read. Remove it.")
        if isinstance(node, yaml.MappingNode):
            return Node(self._entries(node, depth + 1), place)
        if isinstance(node, yaml.ScalarNode):
            return Node(node.value if node.style else scalar(node.value), place)
        return Node([self._node(part, depth + 1) for part in node.value], place)

    def _entries(self, mapping: yaml.MappingNode, depth: int) -> dict[str, Node]:
        """A mapping's nodes by key, with those that `<<` merges in."""
        entries: dict[str, Node] = {}
        for key, value in mapping.value:
            place = self._place(key.start_mark)
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{place}: a key is a list or a mapping. Write a word.")
            if key.value in entries:
                raise ConfigError(
                    f"{place}: {key.value} is given twice, first at {entries[key.value].place}. "
                    "Keep one."
                )
            entries[key.value] = Node(self._node(value, depth).value, place)
        if merged := entries.pop("<<", None):
            for base in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(base.value, dict):
                    raise ConfigError(f"{merged.place}: << merges mappings. Name one's anchor.")
                entries = base.value | entries
        return entries

    def _place(self, mark: Any) -> str:
        return f"{self._name}, line {mark.line + 1}" if mark and self._lines else self._name

    def _syntax_error(self, error: yaml.YAMLError, text: bytes) -> ConfigError:
        """The error for text that is not YAML: the line, the fault and a hint."""
        hint = next((hint for sign, hint in _HINTS.items() if sign in str(error)), None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        mark = getattr(error, "problem_mark", None)
        # Quoted, since the fault is often a character that an editor does not show.
        line = b"".join(text.splitlines()[mark.line : mark.line + 1]) if mark else b""
        what = repr(line[:80].decode(errors="replace")) if line.strip() else "this"
        return ConfigError(
            f"{self._place(mark)}: {what} is not YAML ({problem}). "
            f"{hint or 'Check the indentation, brackets and quotes.'}"
        )
