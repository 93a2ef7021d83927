"""What RecBole needs beside the subsets: configs, and files with a history in each row."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import yaml

from splitaudit.data.arrays import Array
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.shards import Shard
from splitaudit.data.split import INPUT, TARGET, Intent
from splitaudit.data.target_rules import RULES, HoldoutEvents
from splitaudit.errors import ConfigError
from splitaudit.exporting.columns import ExportedColumns, ExportedIds
from splitaudit.exporting.formats import ExportedTable, RecBole
from splitaudit.results import Subset

SEQUENTIAL = "sequential"
CONFIG = "general.yaml"
SEQUENTIAL_CONFIG = "sequential.yaml"
_FIELDS = {"user_id": "token", "item_id_list": "token_seq", "item_id": "token"}
_SCHEMA = dict.fromkeys(_FIELDS, pl.String())
# Its padding, and what pandas takes for a missing cell when RecBole loads a file.
_NO_TOKENS = (
    "[PAD]|#N/A|#N/A N/A|#NA|-1.#IND|-1.#QNAN|-NaN|-nan|1.#IND|1.#QNAN|<NA>|N/A|NA|NULL|NaN|None"
    "|n/a|nan|null"
)


def atomic_files(columns: ExportedColumns) -> RecBole:
    """The format of the subsets, in which ids and event types are tokens even if numbers."""
    tokens = [columns.roles.get(role) for role in ("user", "item", "event", "session", "basket")]
    return RecBole(dict.fromkeys(filter(None, tokens), "token"))


def refuse_misread_ids(log: Log, history: int) -> None:
    """Raises for ids that RecBole would silently load as padding, or as several items."""
    items = log.dataset.catalogue.ids.filter(log.item_counts > 0)
    users = log.summarise(lambda events: _misread(events.shard["user_id"].gather(events.users)))
    for role, lost in {"user": users, "item": _misread(items)}.items():
        if lost:
            raise ConfigError(
                f"RecBole reads the {role} id {min(lost)!r} as no id at all. Add --encode-ids."
            )
    if history and items.dtype == pl.String and len(odd := items.filter(items.str.contains(r"\s"))):
        raise ConfigError(
            f"The item id {odd[0][:80]!r} holds a space, which divides the items of a history in "
            "RecBole. Add --encode-ids, or --history 0 to write no files for sequential models."
        )


def general_config(columns: ExportedColumns, intent: Intent) -> str:
    """The YAML with which RecBole's general models load the subsets as they are."""
    field = {role: RecBole().field(name) for role, name in columns.roles.items()}
    keys = {"user": "USER_ID", "item": "ITEM_ID", "time": "TIME", "rating": "RATING"}
    named = {f"{key}_FIELD": field[role] for role, key in keys.items() if role in field}
    return _config(intent, {**named, "load_col": {"inter": [*named.values()]}})


def sequential_config(history: int, intent: Intent) -> str:
    """The YAML with which RecBole's sequential models load the files of `Sequences`."""
    lists = {"alias_of_item_id": ["item_id_list"], "MAX_ITEM_LIST_LENGTH": history}
    return _config(intent, {"load_col": {"inter": [*_FIELDS]}, **lists})


@dataclass(frozen=True)
class Sequences:
    """The files for sequential models: a row for each event, with its last `history` inputs."""

    ids: ExportedIds
    history: int
    intent: Intent

    def tables(self, folder: str) -> list[ExportedTable]:
        """A table for train, and one for each holdout's targets."""
        format = RecBole(_FIELDS)
        inputs: dict[Subset, Subset] = {"train": "train"}
        inputs |= {TARGET[holdout]: INPUT[holdout] for holdout in self.intent.holdouts}
        return [
            ExportedTable(
                f"{folder}{SEQUENTIAL}/{format.name(subset, SEQUENTIAL)}",
                format,
                _SCHEMA,
                partial(self._rows, subset, given),
            )
            for subset, given in inputs.items()
        ]

    def _rows(self, subset: Subset, given: Subset, shard: Shard) -> tuple[pl.DataFrame, int]:
        """A shard's rows for `subset`, with inputs from `given`, and how many targets have none."""
        targets = Events.named(shard, subset)
        held = HoldoutEvents(Events.named(shard, given), targets)
        rule = RULES["successive"] if subset == "train" else self.intent.rule
        earlier, lengths = rule.history(held), rule.input_lengths(held)
        ends = targets.spread(earlier.bounds[:-1]) + lengths
        starts = ends - np.minimum(lengths, self.history)
        kept = np.flatnonzero(starts < ends)
        names = self.ids.items.gather(earlier.item).cast(pl.String)
        rows = {
            "user_id": self.ids.users(targets).gather(targets.user[kept]),
            "item_id_list": _joined_spans(names, starts[kept], ends[kept]),
            "item_id": self.ids.items.gather(targets.item[kept]),
        }
        return pl.DataFrame(rows), 0 if subset == "train" else len(targets) - len(kept)


def _joined_spans(names: pl.Series, starts: Array, ends: Array) -> pl.Series:
    """The names from each start to its end, joined by spaces.

    They are cut from one text, so that each name is formatted only once.
    """
    offsets = np.append(0, np.cumsum(names.str.len_bytes().to_numpy() + 1, dtype=np.int64))
    text = names.str.join(" ").item().encode()
    spans = zip(offsets[starts].tolist(), (offsets[ends] - 1).tolist(), strict=True)
    return pl.Series([text[start:end] for start, end in spans], dtype=pl.Binary).cast(pl.String)


def _misread(ids: pl.Series) -> list[str]:
    """The ids that RecBole takes for padding or for a missing cell."""
    return ids.filter(ids.is_in(_NO_TOKENS.split("|"))).to_list() if ids.dtype == pl.String else []


def _config(intent: Intent, settings: Mapping[str, Any]) -> str:
    """The settings as YAML, after those that make RecBole use the files as the split."""
    files: dict[str, Any] = {"benchmark_filename": ["train", "valid", "test"], "encoding": "utf-8"}
    if "validation" not in intent.holdouts:  # RecBole needs three files, and none may be empty.
        files |= {"benchmark_filename": ["train", "train", "test"], "eval_step": 0}
    return yaml.safe_dump({**files, **settings}, sort_keys=False, default_flow_style=None)
