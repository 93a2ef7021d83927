"""What RecBole needs beside the subsets: configs, and files with a history in each row."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import yaml

from splitaudit.data.arrays import Array, bounds_of
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.data.shards import Shard
from splitaudit.data.split import INPUT, TARGET, Intent
from splitaudit.data.target_rules import RULES, HoldoutEvents
from splitaudit.errors import ConfigError
from splitaudit.exporting.columns import ExportedColumns, ExportedIds
from splitaudit.exporting.formats import ExportedTable, RecBole
from splitaudit.results import Subset
from splitaudit.structs import struct

SEQUENTIAL = "sequential"
_HISTORY_BYTES = 1 << 22
_FIELDS = {"user_id": "token", "item_id_list": "token_seq", "item_id": "token"}
_BY_LABEL = {
    "train_neg_sample_args": None,
    "eval_args": {"mode": "labeled", "group_by": None},
    "metrics": ["AUC", "LogLoss"],
    "valid_metric": "AUC",
}
_SCHEMA = dict.fromkeys(_FIELDS, pl.String())
# Its padding, and what pandas takes for a missing cell when RecBole loads a file.
_NO_TOKENS = (
    "[PAD]|#N/A|#N/A N/A|#NA|-1.#IND|-1.#QNAN|-NaN|-nan|1.#IND|1.#QNAN|<NA>|N/A|NA|NULL|NaN|None"
    "|n/a|nan|null"
)


def atomic_files(columns: ExportedColumns) -> RecBole:
    """The format of the subsets, in which ids and event types are tokens even if numbers."""
    tokens = [
        columns.roles.get(role)
        for role in ("user", "item", "event", "session", "basket", "request")
    ]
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


def configs(
    columns: ExportedColumns, history: int, intent: Intent, has_negatives: bool
) -> dict[str, str]:
    """By file name, the YAML with which RecBole's models load the files as they are.

    Under `refit` the validation has configs of its own, since train holds its targets. General
    models take every row for a positive, so files with negatives get a config for click models.
    """
    field = {role: RecBole().field(name) for role, name in columns.roles.items()}
    keys = {"user": "USER_ID", "item": "ITEM_ID", "time": "TIME", "rating": "RATING"}
    named = {f"{key}_FIELD": field[role] for role, key in keys.items() if role in field}
    kinds: dict[str, Any] = {"general": {**named, "load_col": {"inter": [*named.values()]}}}
    if has_negatives:
        named["LABEL_FIELD"] = field["label"]
        kinds = {"context": {**named, "load_col": {"inter": [*named.values()]}, **_BY_LABEL}}
    if history:
        lists = {"alias_of_item_id": ["item_id_list"], "MAX_ITEM_LIST_LENGTH": history}
        kinds[SEQUENTIAL] = {"load_col": {"inter": [*_FIELDS]}, **lists}
    runs = {"": ["train", "valid", "test"]}
    if intent.refit or "validation" not in intent.holdouts:
        runs[""] = ["train", "train", "test"]  # RecBole needs three files, and none may be empty.
    if intent.refit:
        runs["_validation"] = ["valid_train", "valid", "valid"]
    return {
        f"{kind}{run}.yaml": _config(files, settings)
        for kind, settings in kinds.items()
        for run, files in runs.items()
    }


@struct
class Sequences:
    """The files for sequential models: a row for each event, with its last `history` inputs."""

    ids: ExportedIds
    history: int
    intent: Intent

    def tables(self, folder: str) -> list[ExportedTable]:
        """A table for each train, and one for each holdout's targets."""
        format = RecBole(_FIELDS)
        inputs = {name: name for name in self.intent.subsets if name.endswith("train")}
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

    def _rows(
        self, subset: Subset, given: Subset, shard: Shard
    ) -> tuple["_RowsWithHistories", int]:
        """A shard's rows for `subset`, with inputs from `given`, and how many targets have none."""
        targets = Events.named(shard, subset).positives
        held = HoldoutEvents(Events.named(shard, given).positives, targets)
        rule = RULES["successive"] if subset == given else self.intent.rule
        earlier, lengths = rule.history(held), rule.input_lengths(held)
        ends = targets.spread(earlier.bounds[:-1]) + lengths
        starts = ends - np.minimum(lengths, self.history)
        kept = np.flatnonzero(starts < ends)
        names = self.ids.items.gather(earlier.item).cast(pl.String)
        rows = {
            "user_id": self.ids.users(targets).gather(targets.user[kept]),
            "item_id": self.ids.items.gather(targets.item[kept]),
        }
        histories = _RowsWithHistories(pl.DataFrame(rows), names, starts[kept], ends[kept])
        return histories, 0 if subset == given else len(targets) - len(kept)


@struct
class _RowsWithHistories:
    """Rows that each get the `names` from their start to their end, joined by spaces.

    Histories overlap and are far larger than the events, so only a few are spelt out at a time.
    They are cut from one text, so that each name is formatted only once.
    """

    rows: pl.DataFrame
    names: pl.Series
    starts: Array
    ends: Array

    def __iter__(self) -> Iterator[pl.DataFrame]:
        offsets = bounds_of(self.names.str.len_bytes().to_numpy() + 1)
        text = self.names.implode().list.join(" ").item().encode()
        starts, ends = offsets[self.starts], offsets[self.ends] - 1
        step = _HISTORY_BYTES // (int((ends - starts).max(initial=0)) + 100) + 1
        for first in range(0, len(starts), step):
            own = slice(first, first + step)
            spans = zip(starts[own].tolist(), ends[own].tolist(), strict=True)
            lists = pl.Series([text[start:end] for start, end in spans], dtype=pl.Binary)
            yield self.rows[own].with_columns(item_id_list=lists.cast(pl.String))[[*_FIELDS]]


def _misread(ids: pl.Series) -> list[str]:
    """The ids that RecBole takes for padding or for a missing cell."""
    return ids.filter(ids.is_in(_NO_TOKENS.split("|"))).to_list() if ids.dtype == pl.String else []


def _config(files: list[str], settings: Mapping[str, Any]) -> str:
    """The settings as YAML, after those that make RecBole use the files as the split."""
    split: dict[str, Any] = {"benchmark_filename": files, "encoding": "utf-8"}
    if "valid" not in files:
        split["eval_step"] = 0
    return yaml.safe_dump({**split, **settings}, sort_keys=False, default_flow_style=None)
