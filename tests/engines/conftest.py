"""A log with every awkward feature, the configs to try on it, and what memory makes of them."""

import numpy as np
import polars as pl
import pytest

from tests.logs import DAY, START


@pytest.fixture(scope="session")
def events():
    """Ties, repeats, a missing user, and text among the integer ids of the last third alone."""
    rng, size = np.random.default_rng(5), 3000
    users, items = rng.zipf(1.3, size) % 150, rng.zipf(1.2, size) % 200
    late = np.arange(size) >= 2000
    return pl.DataFrame(
        {
            "event_id": np.arange(size),
            "user_id": np.where(
                late & (users % 7 == 0), np.char.add("u", users.astype(str)), users.astype(str)
            ),
            "item_id": np.where(
                late & (items % 9 == 0), np.char.add("i", items.astype(str)), items.astype(str)
            ),
            "timestamp": START + rng.integers(0, 60, size) * DAY + rng.integers(0, 2, size) * 3600,
            "rating": rng.integers(1, 6, size),
            "event": rng.choice(["view", "buy"], size),
        }
    ).with_columns(pl.when(pl.col("event_id") % 997 != 5).then("user_id"))


@pytest.fixture(scope="session")
def parts(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    events[:1000].write_parquet(folder / "a.parquet")
    events[1000:2000].write_csv(folder / "b.csv")
    events[2000:].write_parquet(folder / "c.parquet")
    return folder


@pytest.fixture(scope="session")
def subsets(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("split")
    events.filter(pl.col("timestamp") <= START + 50 * DAY).write_parquet(folder / "train.parquet")
    events.filter(pl.col("timestamp") >= START + 50 * DAY).write_parquet(folder / "test.parquet")
    return folder
