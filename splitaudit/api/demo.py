"""`demo`: the demo data with planted faults, and configs to audit and to mend it."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from splitaudit.about import PRESETS
from splitaudit.api.demo_impressions import faulty_impressions
from splitaudit.api.report import report
from splitaudit.exporting.output import OutputError, write_together
from splitaudit.pipeline.report import Report

DAY = 86_400
START = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())  # A Monday.
DAYS, ITEMS = 364, 600
OUTAGE, SALE = range(100, 105), 200

_WEEK = np.array([1.0, 1.0, 0.95, 1.0, 1.1, 1.35, 1.3])
_EVENTS = {"view": 0.8, "addtocart": 0.13, "purchase": 0.07}
_DAY_OF_EVENT = (pl.col("timestamp") - START) // DAY

LOG, LEAKY, MENDED = "log.csv", "leaky.yaml", "mended.yaml"
IMPRESSIONS = "impressions"
"""The name of the table with labels and features, and of the folder of its report."""

_CONFIGS = {
    LEAKY: """\
# The usual protocol of papers, on the log as it is.
split:
  strategy: leave_one_out
""",
    MENDED: """\
# The fixes that the report on leaky.yaml proposes.
preprocess:
  - {step: drop_heavy_users, above: 1000}       # the crawler
  - {step: drop_duplicates}                     # requests that were written twice
  - {step: shuffle_ties}                        # visits that were sorted by item id
  - {step: core, users: 2, items: 2, drop_consecutive_repeats: true}  # one-off items, reloads
split:
  strategy: global_time  # all users are cut at one moment
  quantile: 0.8
""",
}


def demo(folder: Path, command: str | None = None) -> tuple[Report, Report, list[Path]]:
    """Write the demo's files, and return the reports on its log and impressions, and all paths.

    A file of the user's with the same name is never replaced.
    """
    table = f"{IMPRESSIONS}.csv"
    texts = {LOG: faulty_log().write_csv(), **_CONFIGS, table: faulty_impressions().write_csv()}
    files = {folder / name: text.encode() for name, text in texts.items()}
    for path, content in files.items():
        if path.is_file() and (path.stat().st_size != len(content) or path.read_bytes() != content):
            raise OutputError(
                f"{path} is not the demo's, or was edited. Remove it, or choose another --out."
            )
    written = write_together(files)
    result = report(folder / LOG, folder / LEAKY, command=command)
    clicks = report(folder / table, PRESETS / "ctr.yaml", command=command)
    return result, clicks, written + result.save(folder) + clicks.save(folder / IMPRESSIONS)


def sound_log(users: int = 4000, seed: int = 0) -> pl.DataFrame:
    """The demo data without faults: a year of visits of a few events each, in time order.

    An item tends to lead to a related one, so that sequential models have something to learn.
    """
    random = np.random.default_rng(seed)
    visitor = np.repeat(np.arange(users), 1 + random.poisson(random.gamma(2, 1.5, users)))
    traffic = _WEEK[np.arange(DAYS) % 7] * np.linspace(1, 1.6, DAYS)
    day = random.choice(DAYS, len(visitor), p=traffic / traffic.sum())
    opening = START + day * DAY + (random.triangular(0, 20, 23, len(day)) * 3600).astype(int)
    lengths = random.geometric(0.3, len(visitor))
    visit = np.repeat(np.arange(len(visitor)), lengths)
    step = np.arange(len(visit)) - np.repeat(np.cumsum(lengths) - lengths, lengths)

    popularity = 1 / (np.arange(ITEMS) + 8.0)
    rank = random.choice(ITEMS, len(visit), p=popularity / popularity.sum())
    related = random.random(len(visit)) < 0.5
    for at in np.flatnonzero(related & (step > 0)).tolist():
        rank[at] = (rank[at - 1] + 1 + at % 3) % ITEMS
    columns = {
        "user_id": 10_001 + visitor[visit],
        "item_id": 1001 + random.permutation(ITEMS)[rank],
        "timestamp": opening[visit] + step * 90 + random.integers(0, 80, len(visit)),
        "rating": random.choice([1, 2, 3, 4, 5], len(visit), p=[0.05, 0.07, 0.18, 0.35, 0.35]),
        "event": random.choice(list(_EVENTS), len(visit), p=list(_EVENTS.values())),
    }
    return pl.DataFrame(columns).sort("timestamp", maintain_order=True)


def faulty_log(seed: int = 0) -> pl.DataFrame:
    """The demo data with every fault below planted in it."""
    random, log = np.random.default_rng([seed, 1]), sound_log(seed=seed)
    for fault in (_sale, _one_off_items, _batched_visits, _reloads, _retries, _crawler, _outage):
        log = fault(log, random)
    return log.sort("timestamp", "user_id", "item_id", maintain_order=True)


def _random_rows(log: pl.DataFrame, share: float, random: np.random.Generator) -> pl.Series:
    """A mask that picks each of the log's rows with the chance `share`."""
    return pl.Series(random.random(log.height) < share)


def _sale(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Add a day with six times the usual traffic."""
    moved = log.filter(_random_rows(log, 5 / DAYS, random))
    return pl.concat([log, moved.with_columns(pl.col("timestamp") + (SALE - _DAY_OF_EVENT) * DAY)])


def _one_off_items(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Replace some users' last item with one that nobody else has seen."""
    last = pl.col("timestamp") == pl.col("timestamp").max().over("user_id")
    one_off = pl.when(last & _random_rows(log, 0.15, random)).then(50_000 + pl.int_range(pl.len()))
    return log.with_columns(item_id=one_off.otherwise("item_id"))


def _batched_visits(log: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    """Give a third of the users one time for all of a day's events, as if sent in one batch."""
    in_app = pl.col("user_id") % 3 == 0
    sent = pl.when(in_app).then(pl.col("timestamp").max().over("user_id", _DAY_OF_EVENT))
    return log.with_columns(timestamp=sent.otherwise("timestamp"))


def _reloads(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Repeat some events four seconds later, as a reloaded page does."""
    again = log.filter(_random_rows(log, 0.12, random) & (log["user_id"] % 3 != 0))
    return pl.concat([log, again.with_columns(pl.col("timestamp") + 4)])


def _retries(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Write some rows twice, as a request that timed out does."""
    return pl.concat([log, log.filter(_random_rows(log, 0.015, random))])


def _crawler(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Add one visitor who views pages day and night."""
    size = log.height // 6
    times = START + np.arange(size) * (DAYS * DAY // size)
    pages = pl.DataFrame({"item_id": 1001 + random.integers(0, ITEMS, size), "timestamp": times})
    crawled = pages.with_columns(user_id=99_999, rating=None, event=pl.lit("view"))
    return pl.concat([log, crawled], how="diagonal_relaxed")


def _outage(log: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    """Drop five days, as if the logger had been down."""
    return log.filter(~_DAY_OF_EVENT.is_in(list(OUTAGE)))
