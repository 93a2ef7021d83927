"""Refuses lists that use an export's numbers where the split has the log's ids, or the reverse.

Both are often small integers, so the wrong kind still matches users and items. But an export
numbers them at random, so only when read as the right kind do lists hold popular items, or their
users' own targets.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, among, stable_order
from splitaudit.errors import InputError
from splitaudit.evaluation.data import Cases
from splitaudit.evaluation.prediction_files import as_ids, id_places, open_predictions, whole_table
from splitaudit.exporting.columns import ExportedIds
from splitaudit.pipeline.prepare import Pipeline
from splitaudit.reading.options import DataOptions
from splitaudit.studies.evaluate.folds import PredictionRows

_ROWS = 100_000
_BEYOND_CHANCE = 4.5  # Standard errors.
_NUMBERS = (
    "has the numbers that `splitaudit split` wrote, and not the log's own ids. Give the folder "
    "that has those numbers as the split, or map them back with its user_map and item_map."
)
_IDS = (
    "has the log's own ids, but this folder's users and items are numbered. Give the log and its "
    "config as the split, or use the numbers of the folder's user_map and item_map."
)


def refuse_other_numbering(
    file: PredictionRows, cases: Cases, pipeline: Pipeline, options: DataOptions
) -> None:
    """Raises if a file's lists make sense under the other kind of id, and not as they stand."""
    rows, log = file.rows.head(_ROWS), pipeline.prepared.log
    listed_users, listed_items = (as_ids(rows[c], file.name, options) for c in ("user", "item"))
    used = np.flatnonzero(log.item_counts)
    popularity = (pl.Series(log.item_counts.take(used)).rank().to_numpy() - 0.5) / len(used) - 0.5
    order = stable_order(cases.histories.user_key.take(cases.target_user))  # Whatever the shards.
    user = cases.target_user.take(order).astype(np.int64)
    target = np.cumsum(log.item_counts > 0).take(cases.column("item").take(order)) - 1

    def beyond_chance(users: pl.Series, items: pl.Series) -> float:
        """How clearly the lists hold popular items or own targets, if these are the ids."""
        item = id_places(listed_items, items)
        pairs = (id_places(listed_users, users).astype(np.int64) << 32 | item)[item >= 0]
        own, others = (
            among(of << 32 | target, pairs).sum() for of in (user, np.roll(user, len(user) // 2))
        )
        times = np.bincount(item[item >= 0], minlength=len(used))
        spread = np.sqrt((times**2).sum() / 12)  # A uniform rank has a variance of 1/12.
        popular = (popularity * times).sum() / (spread or 1)
        return float(max(popular, (own - others) / np.sqrt(own + others or 1)))

    ids = cases.histories.user_id, log.dataset.catalogue.ids.gather(used)
    if (as_given := beyond_chance(*ids)) < _BEYOND_CHANCE:
        for users, items, problem in _other_ids(pipeline, cases, used):
            if beyond_chance(users, items) > max(_BEYOND_CHANCE, as_given + 2):
                raise InputError(f"{file.name} {problem}")


def _other_ids(
    pipeline: Pipeline, cases: Cases, items: Array
) -> Iterator[tuple[pl.Series, pl.Series, str]]:
    """The other ids that the cases' users and these items can have, and what to say of each."""
    log, users, export = pipeline.prepared.log, cases.histories.user_id, pipeline.exported
    if export and (item_map := next(export.folder.glob("item_map.*"), None)):
        if (user_map := item_map.with_stem("user_map")).is_file():
            numbers = log.dataset.catalogue.ids.gather(items)
            yield _original_ids(users, user_map), _original_ids(numbers, item_map), _IDS
        return
    numbered = ExportedIds.numbered(log, pipeline.config.seed, {})
    table = pl.concat(log.each(numbered.user_map), how="vertical_relaxed")
    of_users = table["id"].gather(id_places(users, table["original_id"]))
    for less in (0, 1):  # LightGCN's files count from 0.
        yield of_users - less, numbered.items.gather(items) - less, _NUMBERS


def _original_ids(numbers: pl.Series, path: Path) -> pl.Series:
    """What an export's map has for these numbers."""
    plain = DataOptions()
    table = whole_table(open_predictions(path, plain)[0], plain)
    known, original = (as_ids(column, path.name, plain) for column in table[:, :2])
    return original.gather(id_places(numbers, known))
