"""From a file, a preset's name or a mapping, with its overrides, to a `Config`."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from splitaudit.bundled import PRESETS
from splitaudit.config.document import MOST_YAML_MB, Node, parse, read_bytes, read_json
from splitaudit.config.layers import Overrides, merged, overridden
from splitaudit.config.messages import explained
from splitaudit.config.schema import Config
from splitaudit.errors import ConfigError, did_you_mean
from splitaudit.reading.files import local_path, shown

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str] | None

LONGEST_CHAIN = 20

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
        tree = _extended(Node.of(config or {}, "config"), Path(), ())
    elif isinstance(config, str | os.PathLike):
        tree = _read(os.fspath(config), Path(), "--config", ())
    else:
        raise ConfigError(
            f"The config is a {type(config).__name__}. Give a file, a preset or a dict."
        )
    tree = _completed(overridden(tree, overrides), "supplied" if supplied else "global_time")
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
    return _extended(_parse_file(path), path.parent, (*chain, path.resolve()))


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


def _extended(tree: Node, folder: Path, chain: tuple[Path, ...]) -> Node:
    """The tree laid over the config that its `extends` names, if any."""
    if not (base := tree.entries.get("extends")):
        return tree
    if not isinstance(base.value, str | os.PathLike):
        raise ConfigError(f"{base.place}: extends takes one preset or file, as in extends: gts.")
    own = Node({key: node for key, node in tree.entries.items() if key != "extends"}, tree.place)
    return merged(_read(os.fspath(base.value), folder, base.place, chain), own)


def _completed(tree: Node, strategy: str) -> Node:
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
