"""From a file, a preset or a mapping to a `Config`, with `extends` and `--set` applied."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from splitaudit.about import PRESETS
from splitaudit.config.document import (
    DEEPEST,
    MOST_YAML_MB,
    Node,
    parse,
    read_bytes,
    read_json,
    scalar,
)
from splitaudit.config.messages import explained
from splitaudit.config.schema import STRATEGIES, Config
from splitaudit.errors import ConfigError, did_you_mean
from splitaudit.reading.files import local_path, shown

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str] | None
Overrides = Sequence[str] | Mapping[str, Any]
"""`["split.quantile=0.95"]` or `{"split.quantile": 0.95}`."""

LONGEST_CHAIN = 20
_CUTS = ("quantile", "test_from", "test_period")
# By strategy: setting a key drops these inherited ones, which would contradict it.
_DISPLACES: dict[str, dict[str, tuple[str, ...]]] = {
    "global_time": dict.fromkeys(_CUTS, _CUTS),
    "replay": {"dates": ("folds", "every"), "folds": ("dates",)},
}

_log = logging.getLogger(__name__)


def load_config(
    config: ConfigLike = None, overrides: Overrides = (), *, supplied: bool = False
) -> Config:
    """Read and validate a config, with what it extends. A fault raises `AuditError`.

    Args:
        config: A YAML file, an alerts.json whose run is to be repeated, a preset's name, a mapping
            or a `Config`. None gives the defaults.
        overrides: Changes to its keys, as `{"split.quantile": 0.8}` or `["split.quantile=0.8"]`.
        supplied: Whether the data is already split. A split section that names no strategy is then
            `supplied`, and otherwise `global_time`.

    Example:
        >>> config = splitaudit.load_config("gts", {"split.quantile": 0.8})
        >>> config.split.strategy, config.split.quantile
        ('global_time', 0.8)
    """
    if isinstance(config, Config):
        if not overrides:
            return config
        config = config.model_dump(mode="json")
    if config is None or isinstance(config, Mapping):
        tree = _apply_extends(Node.of(config or {}, "config"), Path(), ())
    elif isinstance(config, str | os.PathLike):
        tree = _read(os.fspath(config), Path(), "--config", ())
    else:
        raise ConfigError(
            f"The config is a {type(config).__name__}. Give a file, a preset or a dict."
        )
    tree = _normalised(_overridden(tree, overrides), "supplied" if supplied else "global_time")
    try:
        return Config.model_validate(tree.plain())
    except ValidationError as error:
        raise explained(error, tree) from error


def presets() -> dict[str, Path]:
    """The files of the bundled configs, by name."""
    return {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}


def _read(name: str, folder: Path, place: str, chain: tuple[Path, ...]) -> Node:
    """The tree of a file or preset, with what it extends.

    `place` is where it was named, and `chain` holds the files that extend it.
    """
    path = _find(name, folder, place, chain)
    if path.resolve() in chain or len(chain) >= LONGEST_CHAIN:
        fault = "in a circle" if path.resolve() in chain else f"more than {LONGEST_CHAIN} deep"
        names = " > ".join(step.name for step in (*chain, path))
        raise ConfigError(f"{place}: configs extend each other {fault} ({names}). Remove a link.")
    return _apply_extends(_parse_file(path), path.parent, (*chain, path.resolve()))


def _parse_file(path: Path) -> Node:
    """The config in one file: all of it, or the `config` of a stored run."""
    remedy = "Name a config, or an alerts.json to repeat its run."
    tree = _config_of_a_run(path, remedy) if path.suffix == ".json" else None
    tree = tree or parse(read_bytes(path, MOST_YAML_MB, remedy), shown(path))
    if tree.value is None:  # What a failed export leaves must not pass as "no split".
        raise ConfigError(f"{shown(path)} is empty. Fill it in, or leave it out.")
    return tree


def _config_of_a_run(path: Path, remedy: str) -> Node | None:
    """The config that a JSON file of ours records, or None for any other JSON."""
    stored = read_json(path, remedy)
    is_run = isinstance(stored, dict) and {"schema_version", "config"} <= stored.keys()
    return Node.of(stored["config"], shown(path)) if is_run else None


def _find(name: str, folder: Path, place: str, chain: tuple[Path, ...]) -> Path:
    """The file of this name in `folder`, or else the preset."""
    path = folder / local_path(name)
    preset = presets().get(name.removesuffix(".yaml").removesuffix(".yml"))
    exists = os.path.exists(path) and not path.is_dir()  # noqa: PTH110 - And for a long name.
    # A gts.yaml of one's own that extends gts.yaml means the preset.
    if exists and not (preset and chain[-1:] == (path.resolve(),)):
        return path
    if preset:
        if not chain:
            _log.info("Using the preset %s, as there is no file %s.", preset.stem, name)
        return preset
    beside = [file.name for file in path.parent.glob("*.y*ml")] if len(name) < 255 else []
    advice = did_you_mean(path.name, [*presets(), *sorted(beside)])
    raise ConfigError(f"{place}: there is no file or preset {name!r}. {advice}")


def _apply_extends(tree: Node, folder: Path, chain: tuple[Path, ...]) -> Node:
    """The tree laid over the config that its `extends` names, if any."""
    if not (base := tree.entries.get("extends")):
        return tree
    if not isinstance(base.value, str | os.PathLike):
        raise ConfigError(f"{base.place}: extends takes one preset or file, as in extends: gts.")
    own = Node({key: node for key, node in tree.entries.items() if key != "extends"}, tree.place)
    return _merged(_read(os.fspath(base.value), folder, base.place, chain), own)


def _normalised(tree: Node, strategy: str) -> Node:
    """The tree without its empty sections, and with `strategy` if its split names none."""
    if not isinstance(tree.value, dict):
        return tree
    entries = {
        key: node
        for key, node in tree.entries.items()
        if not (key in Config.model_fields and node.value in (None, "none"))
    }
    split = entries.get("split")
    if split and isinstance(split.value, dict) and "strategy" not in split.value:
        entries["split"] = Node(
            {"strategy": Node(strategy, split.place)} | split.value, split.place
        )
    return Node(entries, tree.place)


def _merged(base: Node, top: Node, path: tuple[str, ...] = ()) -> Node:
    """`top` laid over `base`: mappings merge key by key, and anything else replaces."""
    if not (isinstance(base.value, dict) and isinstance(top.value, dict)):
        return top
    entries = _inherited_split_keys(base, top) if path == ("split",) else dict(base.entries)
    for key, node in top.entries.items():
        entries[key] = _merged(entries[key], node, (*path, key)) if key in entries else node
    return Node(entries, base.place)


def _overridden(tree: Node, overrides: Overrides) -> Node:
    """The tree with each override set in it."""
    # The strategy goes first, so that it drops inherited keys and never those given beside it.
    for keys, value in sorted(
        _parse_overrides(overrides), key=lambda o: o[0] != ["split", "strategy"]
    ):
        tree = _set(tree, keys, value, ())
    return tree


def _inherited_split_keys(base: Node, top: Node) -> dict[str, Node]:
    """The keys of a split section that stay under `top`: those that it does not contradict."""
    before = str(base.get("strategy") or "global_time")
    strategy = str(top.get("strategy") or before)
    displaces = _DISPLACES.get(strategy, {})
    gone = {old for key in top.entries if top.get(key) for old in displaces.get(key, ())}
    if top.get("validation") not in (None, base.get("validation") or "by_time"):
        gone |= {"validation_quantile", "validation_users"}
    if strategy != before and strategy in STRATEGIES:
        gone |= {key for key in base.entries if not _strategy_accepts(strategy, key, base.get(key))}
    return {key: node for key, node in base.entries.items() if key not in gone}


def _strategy_accepts(strategy: str, key: str, value: object) -> bool:
    """Whether a strategy has this key, and allows this value where it lists the choices."""
    field = STRATEGIES[strategy].model_fields.get(key)
    if field and get_origin(field.annotation) is Literal:
        return value in get_args(field.annotation)
    return field is not None


def _parse_overrides(overrides: Overrides) -> Iterator[tuple[list[str], Node]]:
    """Each override as the keys of its path and its value."""
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            yield _parse_key(key, "overrides"), Node.of(value, "overrides")
        return
    for text in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = text.partition("=")
        place = f"--set {text if len(text) <= 60 else text[:60] + '...'}"
        if not equals or not value.strip():
            raise ConfigError(f"{place}: write KEY=VALUE, as in --set split.quantile=0.95.")
        yield _parse_key(key, place), _parse_value(value.strip(), place)


def _parse_key(key: str, place: str) -> list[str]:
    """The parts of a dotted key. `a[0].b` is the same as `a.0.b`."""
    keys = key.strip().replace("[", ".").replace("]", "").split(".")
    if not all(keys) or len(keys) > DEEPEST:
        raise ConfigError(f"{place}: write a key such as split.quantile or preprocess.0.users.")
    return keys


def _parse_value(text: str, place: str) -> Node:
    """The value of a `--set`, which is parsed as YAML only if it opens a list, mapping or quote.

    The shell has removed the quotes, so `%d/%m %H:%M` or `see #12` is text as it stands.
    """
    if text[0] in "[{\"'":
        return parse(text.encode(errors="surrogatepass"), place, lines=False)
    return Node(scalar(text), place)


def _set(node: Node, keys: list[str], value: Node, path: tuple[str, ...]) -> Node:
    """`node` with `value` set at `keys` below it. `path` leads from the root to `node`."""
    if not keys:
        return _merged(node, value, path)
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
    kept = _inherited_split_keys(node, entry) if path == ("split",) else node.entries
    return Node(kept | entry.entries, node.place if node.entries else value.place)
