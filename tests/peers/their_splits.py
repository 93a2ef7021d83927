"""Splits each log in a folder with RePlay and RecTools, and writes the rows' numbers beside it."""

import json
import sys
from pathlib import Path

import polars as pl
from rectools.dataset import Interactions
from rectools.model_selection import LastNSplitter as LastN
from rectools.model_selection import TimeRangeSplitter
from replay.preprocessing.filters import InteractionEntriesFilter, MinCountFilter
from replay.splitters import LastNSplitter, RatioSplitter, TimeSplitter

USER = {"query_column": "user_id"}
COLD = {"drop_cold_users": True, "drop_cold_items": True}


def by_replay(log):
    # RePlay leaves the order of equal times open, so rules within a user get times without ties.
    untied = log.with_columns(pl.col("timestamp").rank("ordinal"))
    long = MinCountFilter(3).transform(untied)
    tens = untied.filter(pl.len().over("user_id") % 10 == 0)
    cut = log["timestamp"].sort()[len(log) * 4 // 5]
    core = InteractionEntriesFilter(min_inter_per_user=3, min_inter_per_item=2).transform(log)
    once = MinCountFilter(2, "item_id").transform(MinCountFilter(3).transform(log))
    found = {
        "last one": LastNSplitter(1, "user_id", **USER).split(long),
        "last two": LastNSplitter(2, "user_id", **USER).split(long),
        "ratio": RatioSplitter(0.2, "user_id", **USER).split(tens),
        "cut": TimeSplitter(cut, **USER).split(log),
        "cut, warm": TimeSplitter(cut, **USER, **COLD).split(log),
        "core": [core],
        "core once": [once],
    }
    return {rule: [[sorted(part["row"]) for part in parts]] for rule, parts in found.items()}


def by_rectools(log):
    def folds(splitter, log):
        table = log.with_columns(
            pl.col("user_id", "item_id").rank("dense").cast(pl.Int64),
            datetime=pl.from_epoch("timestamp").dt.cast_time_unit("ns"),
            weight=1,
        )
        splits = splitter.split(Interactions(table.to_pandas()))
        return [[sorted(log["row"].gather(part)) for part in parts] for *parts, _ in splits]

    long = log.filter(pl.len().over("user_id") >= 3)
    return {
        "last one, with ties": folds(LastN(1, 1, False, False, False), long),
        "windows": folds(TimeRangeSplitter("2D", 3, False, False, False), log),
        "windows, warm and unseen": folds(TimeRangeSplitter("2D", 3), log),
    }


if __name__ == "__main__":
    for path in Path(sys.argv[1]).glob("*.parquet"):
        log = pl.read_parquet(path)
        path.with_suffix(".json").write_text(json.dumps(by_replay(log) | by_rectools(log)))
