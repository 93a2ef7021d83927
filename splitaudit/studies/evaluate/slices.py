"""Which of each fold's targets are in each slice: kinds of target, and the values of segments."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from splitaudit.data.arrays import Mask, among
from splitaudit.data.schema import declared_key
from splitaudit.evaluation.scoring import slice_masks
from splitaudit.studies.evaluate.folds import FoldTest
from splitaudit.studies.evaluate.result import PLAIN

MOST_SEGMENTS = 24


def masks_by_slice(tests: Sequence[FoldTest]) -> dict[tuple[str, str | None], list[Mask]]:
    """Each fold's mask for each slice with targets, by its name and its segment's column."""
    folds = [(_kinds(test), np.zeros(len(test.user), dtype=bool)) for test in tests]
    found: dict[tuple[str, str | None], list[Mask]] = {}
    for name in dict.fromkeys(name for own, _ in folds for name in own):
        found[name, None] = [own.get(name, none) for own, none in folds]
    for column in tests[0].train.dataset.schema.segments:
        found |= {(name, column): masks for name, masks in _segments(tests, column).items()}
    return found


def _kinds(test: FoldTest) -> dict[str, Mask]:
    """The slices that such a log can have. The rows of a request tie by nature, so none is tied."""
    schema, targets = test.train.dataset.schema, test.targets
    masks = slice_masks(targets, test.train.item_counts, test.train.clock)
    has_ties = test.train.clock.ordered and schema.has_users and not test.train.has_negatives
    absent = [] if has_ties else ["tied", "untied"]
    absent += [] if schema.has_items else ["cold", "warm", "head", "tail"]
    if not (schema.has_items and schema.has_users):
        absent += ["repeat", "new"]
    elif test.task != "labels":  # That an item was shown before does not give its label away.
        masks[PLAIN] = ~(targets["repeat"].to_numpy() | (targets["tied"].to_numpy() & has_ties))
    if schema.has_users:
        trained = np.concatenate([*test.train.each(lambda e: e.shard["user_key"].take(e.users))])
        known = among(test.user_key, trained).take(test.user)
        masks |= {"cold users": ~known, "warm users": known}
    return {name: mask for name, mask in masks.items() if mask.any() and name not in absent}


def _segments(tests: Sequence[FoldTest], column: str) -> dict[str, list[Mask]]:
    """Each fold's mask for each common value of a column, and for all its others together.

    A value that only one user has is among the others, since it could name them.
    """
    tables = [
        test.targets.select(
            pl.lit(test.user_key.take(test.user)).alias("user"),
            value=_text(test.targets[declared_key(column)]),
        )
        for test in tests
    ]
    counts = pl.concat(tables).group_by("value").agg(pl.len(), pl.col("user").n_unique())
    common = counts.filter(pl.col("user") > 1).sort("len", "value", descending=[True, False])
    values = common["value"].head(MOST_SEGMENTS)
    masks = {value: [(own["value"] == value).to_numpy() for own in tables] for value in values}
    if len(values) < len(counts):
        masks["(others)"] = [~own["value"].is_in(values.implode()).to_numpy() for own in tables]
    return masks


def _text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.List(pl.String)).list.join(" ") if cells.dtype == pl.List else cells
    return text.cast(pl.String).fill_null("(missing)")
