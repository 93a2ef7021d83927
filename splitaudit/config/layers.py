"""One config on top of another: `extends` and `--set`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from splitaudit.config.document import DEEPEST, Node, parse, scalar
from splitaudit.config.schema import STRATEGIES
from splitaudit.errors import ConfigError

Overrides = Sequence[str] | Mapping[str, Any]
"""`["split.quantile=0.95"]` or `{"split.quantile": 0.95}`."""

_CUTS = ("quantile", "test_from", "test_period")
# By strategy: setting a key drops these inherited ones, which would contradict it.
_DISPLACES: dict[str, dict[str, tuple[str, ...]]] = {
    "global_time": dict.fromkeys(_CUTS, _CUTS),
    "replay": {"dates": ("folds", "every"), "folds": ("dates",)},
}


def merged(base: Node, top: Node, path: tuple[str, ...] = ()) -> Node:
    """`top` laid over `base`: mappings merge key by key, and anything else replaces."""
    if not (isinstance(base.value, dict) and isinstance(top.value, dict)):
        return top
    entries = _inherited(base, top) if path == ("split",) else dict(base.entries)
    for key, node in top.entries.items():
        entries[key] = merged(entries[key], node, (*path, key)) if key in entries else node
    return Node(entries, base.place)


def overridden(tree: Node, overrides: Overrides) -> Node:
    """The tree with each override set in it."""
    # The strategy goes first, so that it drops inherited keys and never those given beside it.
    for keys, value in sorted(_parsed(overrides), key=lambda o: o[0] != ["split", "strategy"]):
        tree = _set(tree, keys, value, ())
    return tree


def _inherited(base: Node, top: Node) -> dict[str, Node]:
    """The keys of a split section that stay under `top`: those that it does not contradict."""
    before = str(base.get("strategy") or "global_time")
    strategy = str(top.get("strategy") or before)
    displaces = _DISPLACES.get(strategy, {})
    gone = {old for key in top.entries if top.get(key) for old in displaces.get(key, ())}
    if top.get("validation") not in (None, base.get("validation") or "by_time"):
        gone |= {"validation_quantile", "validation_users"}
    if strategy != before and strategy in STRATEGIES:
        gone |= {key for key in base.entries if not _takes(strategy, key, base.get(key))}
    return {key: node for key, node in base.entries.items() if key not in gone}


def _takes(strategy: str, key: str, value: object) -> bool:
    """Whether a strategy has this key, and allows this value where it lists the choices."""
    field = STRATEGIES[strategy].model_fields.get(key)
    if field and get_origin(field.annotation) is Literal:
        return value in get_args(field.annotation)
    return field is not None


def _parsed(overrides: Overrides) -> Iterator[tuple[list[str], Node]]:
    """Each override as the keys of its path and its value."""
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            yield _keys(key, "overrides"), Node.of(value, "overrides")
        return
    for text in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = text.partition("=")
        place = f"--set {text if len(text) <= 60 else text[:60] + '...'}"
        if not equals or not value.strip():
            raise ConfigError(f"{place}: write KEY=VALUE, as in --set split.quantile=0.95.")
        yield _keys(key, place), _value(value.strip(), place)


def _keys(key: str, place: str) -> list[str]:
    """The parts of a dotted key. `a[0].b` is the same as `a.0.b`."""
    keys = key.strip().replace("[", ".").replace("]", "").split(".")
    if not all(keys) or len(keys) > DEEPEST:
        raise ConfigError(f"{place}: write a key such as split.quantile or preprocess.0.users.")
    return keys


def _value(text: str, place: str) -> Node:
    """The value of a `--set`, which is parsed as YAML only if it opens a list, mapping or quote.

    The shell has removed the quotes, so `%d/%m %H:%M` or `see #12` is text as it stands.
    """
    if text[0] in "[{\"'":
        return parse(text.encode(errors="surrogatepass"), place, lines=False)
    return Node(scalar(text), place)


def _set(node: Node, keys: list[str], value: Node, path: tuple[str, ...]) -> Node:
    """`node` with `value` set at `keys` below it. `path` leads from the root to `node`."""
    if not keys:
        return merged(node, value, path)
    key, *rest = keys
    nothing = Node(None, value.place)
    if isinstance(node.value, list) or path == ("preprocess",):
        items = node.value if isinstance(node.value, list) else []
        if key not in map(str, range(len(items) + 1)):
            raise ConfigError(
                f"{value.place}: {'.'.join(path)} is a list of {len(items)}, counted from 0, so "
                f"it has no entry {key}. Entry {len(items)} adds to its end."
            )
        at = int(key)
        item = _set([*items, nothing][at], rest, value, (*path, key))
        return Node([*items[:at], item, *items[at + 1 :]], node.place)
    entry = Node(
        {key: _set(node.entries.get(key, nothing), rest, value, (*path, key))}, value.place
    )
    kept = _inherited(node, entry) if path == ("split",) else node.entries
    return Node(kept | entry.entries, node.place if node.entries else value.place)
