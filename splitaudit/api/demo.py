"""`demo`: a shop's log with planted faults, a config that leaks, and one that mends it."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from splitaudit.api.report import report
from splitaudit.exporting.output import OutputError, write_together
from splitaudit.pipeline.report import Report

DAY = 86_400
START = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())  # A Monday.
DAYS, ITEMS = 364, 600
OUTAGE, SALE = range(100, 105), 200

_WEEK = np.array([1.0, 1.0, 0.95, 1.0, 1.1, 1.35, 1.3])
_EVENTS = {"view": 0.8, "addtocart": 0.13, "purchase": 0.07}


def sound_log(users: int = 4000, seed: int = 0) -> pl.DataFrame:
    """Visits of a few events each, in time order. An item tends to lead to a related one."""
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
    random, log = np.random.default_rng([seed, 1]), sound_log(seed=seed)
    for fault in (_sale, _one_off_items, _batched_visits, _reloads, _retries, _crawler, _outage):
        log = fault(log, random)
    return log.sort("timestamp", "user_id", "item_id", maintain_order=True)


_day = (pl.col("timestamp") - START) // DAY


def _some(log: pl.DataFrame, share: float, random: np.random.Generator) -> pl.Series:
    return pl.Series(random.random(log.height) < share)


def _sale(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Six times the usual traffic on one day."""
    moved = log.filter(_some(log, 5 / DAYS, random))
    return pl.concat([log, moved.with_columns(pl.col("timestamp") + (SALE - _day) * DAY)])


def _one_off_items(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Some users leave after an item that nobody else has seen."""
    last = pl.col("timestamp") == pl.col("timestamp").max().over("user_id")
    one_off = pl.when(last & _some(log, 0.15, random)).then(50_000 + pl.int_range(pl.len()))
    return log.with_columns(item_id=one_off.otherwise("item_id"))


def _batched_visits(log: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    """The app sends a visit in one batch with one time, and the export sorts it by item."""
    in_app = pl.col("user_id") % 3 == 0
    sent = pl.when(in_app).then(pl.col("timestamp").max().over("user_id", _day))
    return log.with_columns(timestamp=sent.otherwise("timestamp"))


def _reloads(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """A reloaded page is logged as another event."""
    again = log.filter(_some(log, 0.12, random) & (log["user_id"] % 3 != 0))
    return pl.concat([log, again.with_columns(pl.col("timestamp") + 4)])


def _retries(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """A request that timed out is written twice."""
    return pl.concat([log, log.filter(_some(log, 0.015, random))])


def _crawler(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """One visitor views pages day and night."""
    size = log.height // 6
    times = START + np.arange(size) * (DAYS * DAY // size)
    pages = pl.DataFrame({"item_id": 1001 + random.integers(0, ITEMS, size), "timestamp": times})
    crawled = pages.with_columns(user_id=99_999, rating=None, event=pl.lit("view"))
    return pl.concat([log, crawled], how="diagonal_relaxed")


def _outage(log: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    """The logger was down for five days."""
    return log.filter(~_day.is_in(list(OUTAGE)))


LOG, LEAKY, MENDED = "log.csv", "leaky.yaml", "mended.yaml"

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


def demo(folder: Path, command: str | None = None) -> tuple[Report, list[Path]]:
    """The report, and all that was written. A log or config of the user's is never replaced."""
    texts = {LOG: faulty_log().write_csv(), **_CONFIGS}
    files = {folder / name: text.encode() for name, text in texts.items()}
    for path, content in files.items():
        if path.is_file() and (path.stat().st_size != len(content) or path.read_bytes() != content):
            raise OutputError(
                f"{path} is not the demo's, or was edited. Remove it, or choose another --out."
            )
    written = write_together(files)
    result = report(folder / LOG, folder / LEAKY, command=command)
    return result, written + result.save(folder)
