"""Dated logs, and splits of them as papers publish them: without times, and under new ids."""

import numpy as np
import polars as pl

import splitaudit
from tests.logs import DAY, START

IDS = ("user_id", "item_id")
TIME = pl.col("timestamp")
FROM_END = pl.len().over("user_id") - pl.int_range(pl.len()).over("user_id")


def random_log(seed=0, users=300, items=200, lengths=(5, 15), repeats=False, twins=0):
    """In time order, without ties. The last `twins` users have the items of the first."""
    rng = np.random.default_rng(seed)
    weights = 1 / (np.arange(items) + 5)
    lists = [
        rng.choice(items, min(n, items), replace=repeats, p=weights / weights.sum())
        for n in rng.integers(*lengths, users)
    ]
    lists += [rng.permutation(own) for own in lists[:twins]]
    user = np.repeat(np.arange(len(lists)), [*map(len, lists)])
    times = START + rng.choice(90 * DAY, len(user), replace=False)
    rows = {"user_id": user, "item_id": np.concatenate(lists), "timestamp": times}
    return pl.DataFrame(rows).sort(TIME)


def renumbered(events, columns=IDS, seed=0):
    """New ids from 0, which overlap the old ones."""
    return events.with_columns(pl.col(c).hash(seed).rank("dense").cast(int) - 1 for c in columns)


def divided(events, held):
    return {"train": events.filter(~held), "test": events.filter(held)}


def by_time(events):
    return divided(events, TIME.quantile(0.8, "lower") < TIME)


def leave_one_out(events):
    return divided(events, FROM_END == 1)


def dated(log, split, config=None, **options):
    """The report on the split without its times."""
    files = {name: rows.select(IDS) for name, rows in split.items()}
    return splitaudit.report(log, config, **files, **options)


def dated_share(result, split):
    """The share of rows that were dated, all of which must have their true time."""
    count = 0
    for name, truth in split.items():
        subset = name if name == "train" or name.endswith("input") else f"{name}_target"
        found = result.table(subset).sort("row")
        assert found["user"].to_list() == truth["user_id"].to_list()
        assert found["item"].to_list() == truth["item_id"].to_list()
        assert (found["time"].dt.epoch("s") == truth["timestamp"]).all()
        count += found["time"].count()
    return count / sum(map(len, split.values()))
