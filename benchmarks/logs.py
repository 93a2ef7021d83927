"""Seeded logs of any size, built visit by visit and kept in a scratch folder between runs.

Set SPLITAUDIT_BENCHMARK_LOGS to choose the folder.
"""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

DAY = 86_400
NEW_YEAR_2020 = 1_577_836_800


@dataclass(frozen=True)
class Shape:
    """`giant` is the share of all visits that one user makes."""

    events_per_user: float
    events_per_item: float
    events_per_visit: float
    days: int
    ties: float
    repeats: float
    text_ids: bool = False
    microseconds: bool = False
    giant: float = 0


RATINGS = Shape(140, 700, 24, days=2000, ties=0.3, repeats=0)
SHAPES = {
    "ratings": RATINGS,
    "shop": Shape(6, 25, 4, days=365, ties=0.05, repeats=0.08, text_ids=True),
    "music": Shape(600, 80, 24, days=180, ties=0.02, repeats=0.2),
    "text-ids": replace(RATINGS, text_ids=True),
    "microseconds": replace(RATINGS, ties=0, microseconds=True),
    "giant-user": replace(RATINGS, giant=0.5),
    "one-event-users": Shape(0.5, 700, 1.3, days=365, ties=0, repeats=0),
    "huge-catalogue": replace(RATINGS, events_per_item=2),
}


def generate(shape: Shape, events: int, seed: int = 0, part: int = 0) -> pl.DataFrame:
    """In time order. Later parts share half their users and most items with the one before."""
    rng = np.random.default_rng([seed, part])
    users = max(round(events / shape.events_per_user), 2)
    items = max(round(events / shape.events_per_item), 20)
    span = shape.days * DAY

    opens = rng.random(events) < 1 / shape.events_per_visit
    opens[0] = True
    visit, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    appetite = np.cumsum(rng.lognormal(sigma=1.1, size=users))
    visitor = np.searchsorted(appetite, np.sort(rng.random(len(firsts))) * appetite[-1])
    # A user comes back for some weeks after joining; the giant never leaves.
    arrival = rng.random(users)[visitor] * span + rng.exponential(20 * DAY, len(firsts))
    visitor[rng.random(len(firsts)) < shape.giant] = users
    pauses = rng.lognormal(3.4, 1.2, events) * (rng.random(events) >= shape.ties)
    elapsed = np.cumsum(pauses)
    second = (arrival[visit] + elapsed - elapsed[firsts][visit]) % span

    evergreen = rng.power(0.35, events) * items
    trending = np.abs(second / span * items - rng.exponential(items / 25, events))
    item = np.where(rng.random(events) < 0.3, trending, evergreen).astype(np.int64) % items
    fresh = np.flatnonzero(opens | (rng.random(events) >= shape.repeats))
    item = np.repeat(item[fresh], np.diff(fresh, append=events))

    ticks = 10**6 if shape.microseconds else 1
    start = NEW_YEAR_2020 + part * span // 25
    log = pl.DataFrame(
        {
            "user_id": rng.permutation(users + 1)[visitor[visit]] + part * users // 2,
            "item_id": rng.permutation(items)[item] + part * items // 5,
            "timestamp": (second * ticks).astype(np.int64) + start * ticks,
        }
    ).sort("timestamp", maintain_order=True)
    if shape.text_ids:
        scrambled = (pl.col("user_id") * 982_451_653 % 10**14).cast(pl.String).str.zfill(14)
        log = log.with_columns(
            user_id="cus_" + scrambled,
            item_id="SKU" + pl.col("item_id").cast(pl.String).str.zfill(7),
        )
    return log


def with_chain(log: pl.DataFrame, users: int) -> pl.DataFrame:
    """The log with more users, of whom a 5-core drops one in each round.

    Each has five events: three on an item of their own, and two on the next user's. So every item
    has five but the first, and each user who goes leaves the next item rare.
    """
    first = max(log["user_id"].max(), log["item_id"].max()) + 1
    user = first + np.repeat(np.arange(users), 5)
    item = user + np.tile([0, 1, 0, 1, 0], users)
    item[[-4, -2]] = log["item_id"].mode().min()  # So that it comes apart from one end only.
    time = log["timestamp"].min() + np.arange(len(user))
    return log.vstack(pl.DataFrame({"user_id": user, "item_id": item, "timestamp": time}))


def widened(log: pl.DataFrame, columns: int, *kinds: str) -> pl.DataFrame:
    """The log with further columns of `numbers`, `texts`, `lists` or `embeddings`, in turn."""
    rng, rows = np.random.default_rng(0), len(log) + columns
    makers = {
        "numbers": lambda: pl.Series(rng.random(rows)),
        "texts": lambda: (
            pl.Series(rng.integers(0, 10**18, rows)).cast(pl.String) + " and some words"
        ),
        "lists": lambda: pl.Series(rng.integers(0, 1000, (rows, 4))).arr.to_list(),
        "embeddings": lambda: pl.Series(rng.random((rows, 768), dtype=np.float32)).arr.to_list(),
    }
    cells = [makers[kind]() for kind in kinds]
    return log.with_columns(
        cells[n % len(cells)].slice(n, len(log)).alias(f"f{n}") for n in range(columns)
    )


def folder() -> Path:
    default = Path(tempfile.gettempdir()) / "splitaudit-benchmarks"
    path = Path(os.environ.get("SPLITAUDIT_BENCHMARK_LOGS", default))
    path.mkdir(parents=True, exist_ok=True)
    return path


def log_file(
    shape: str, events: int, *, seed: int = 0, order: str = "time", suffix: str = "parquet"
) -> Path:
    """The log as a file, whose rows are in `time`, `user` or `random` order."""
    path = folder() / f"{shape}-{events}-{seed}-{order}.{suffix}"
    if not path.exists():
        log = generate(SHAPES[shape], events, seed)
        if order == "user":
            log = log.sort("user_id", "item_id")
        elif order == "random":
            log = log[np.random.default_rng(seed).permutation(events)]
        _write(log, path)
    return path


def log_part(shape: str, events: int, part: int, *, seed: int = 0) -> Path:
    """One of the Parquet files of a log that is too large to make at once."""
    path = folder() / f"{shape}-{events}-{seed}-parts" / f"{part:04}.parquet"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        _write(generate(SHAPES[shape], events, seed, part), path)
    return path


def _write(log: pl.DataFrame, path: Path) -> None:
    unfinished = path.with_suffix(".unfinished")
    (log.write_csv if path.suffix == ".csv" else log.write_parquet)(unfinished)
    unfinished.rename(path)
