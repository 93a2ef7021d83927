"""How many sound tables the checks for leaks fail, and how many planted leaks they find.

    python -m benchmarks.leaks [TABLES [MOST_ROWS [FIRST_SEED]]]

Each table has its own seed, a log-uniform size from 5,000 rows up, and one of several kinds of
traffic. All have the sound features, and an eighth of the leaks beside them.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import polars as pl

import splitaudit
from splitaudit.results import CheckResult

CHECKS = ("label-in-feature", "future-in-feature", "train-label-in-feature")
HOUR, DAY, START, DAYS = 3_600, 86_400, 1_767_571_200, 35
LABEL, TIME = pl.col("label"), pl.col("timestamp")
ITEM, USER, REQUEST, BRAND = "item_id", "user_id", "request_id", "brand"
DATE, SEEN = TIME // DAY, pl.int_range(pl.len())
IN_TRAIN = TIME < START + 30 * DAY
SIZES = (5_000, 15_000, 50_000, 150_000)


class Traffic(NamedTuple):
    """How a table's labels come about. `odds` are their log-odds, and `signal` scales the rest."""

    odds: float = -2.3
    signal: float = 1
    never_click: float = 0
    one_click: bool = False
    negatives_kept: float = 1
    tick: int = 1


TRAFFIC = {
    "plain": Traffic(),
    "rare clicks": Traffic(odds=-6.6),
    "frequent clicks": Traffic(odds=1.5),
    "strong signal": Traffic(odds=-2.8, signal=1.8),
    "users who never click": Traffic(odds=-1.5, never_click=0.7),
    "one click at most": Traffic(odds=-1.5, one_click=True),
    "thinned negatives": Traffic(odds=-3.5, negatives_kept=0.25),
    "times in days": Traffic(tick=DAY),
}


def impressions(rows: int, seed: int, traffic: Traffic = TRAFFIC["plain"]) -> pl.DataFrame:
    """Requests of five items in order of time, with the features that need no label."""
    rng = np.random.default_rng(seed)
    requests = int(rows / 5 / traffic.negatives_kept)
    users, items = rows // int(rng.integers(15, 80)), max(rows // int(rng.integers(40, 200)), 60)
    request, position = np.divmod(np.arange(5 * requests), 5)
    user = (users * rng.random(requests) ** 1.7).astype(int)[request]
    item = (items * rng.random(len(request)) ** 2.2).astype(int)
    time = START + np.sort(rng.integers(0, DAYS * DAY, requests))[request]
    brand = rng.integers(0, max(items // 4, 50), items)
    quality = rng.normal(0, 0.7, items) + rng.normal(0, 0.4, brand.max() + 1)[brand]
    taste, clicks = rng.normal(0, 0.6, users), rng.random(users) >= traffic.never_click
    season = 0.4 * np.sin((time - START) / DAY / 3 + rng.uniform(0, 7, items)[item])
    effects = quality[item] + taste[user] + season + rng.normal(0, 0.6, len(item))
    odds = traffic.odds + traffic.signal * effects - 0.1 * position
    rate = clicks[user] / (1 + np.exp(-odds))
    label = rng.random(len(rate)) < rate
    if traffic.one_click:
        label &= np.cumsum(label.reshape(-1, 5), axis=1).ravel() == 1
    rare = np.where(rng.random(len(item)) < 0.01, rng.integers(0, 30, len(item)), -1)
    rate_before = rng.binomial(200, 1 / (1 + np.exp(-traffic.odds - quality))) / 200
    table = pl.DataFrame({
        REQUEST: request, USER: user, ITEM: item, "timestamp": time // traffic.tick * traffic.tick,
        "position": position, "label": label.astype(np.int8), BRAND: brand[item],
        "true_rate": rate, "quality": quality[item], "taste": taste[user], "clicks": clicks[user],
        "score": (odds + rng.normal(0, 0.2, len(odds))).astype(np.float32),
        "rate_before_log": rate_before[item],
        "hashed_user": rng.integers(0, 2**62, users)[user], "hashed_item": item * 7919 % 10007,
        "platform": rng.choice(["tv", "phone", "web"], users)[user], "rare": rare.astype(str),
        "constant": np.ones(len(item)), "chance": rng.random(len(item)),
    })  # fmt: skip
    return table.with_columns(kept=(LABEL == 1) | (rng.random(len(item)) < traffic.negatives_kept))


def binned(value: pl.Expr, bins: int) -> pl.Expr:
    return (value.rank("min") - 1) * bins // pl.len()


def before(*period: pl.Expr | str, by: str) -> tuple[pl.Expr, pl.Expr]:
    """The positives and the rows that a group had before the row's period began."""
    counts = (LABEL.cum_sum() - LABEL, SEEN)
    first, second = (count.over(by) - count.over(by, *period) for count in counts)
    return first, second


def rolling(total: pl.Expr, closed: str) -> pl.Expr:
    week = f"{7 * DAY}i"
    return total.rolling_sum_by("timestamp", week, closed=closed).over(ITEM)  # type: ignore[arg-type]


def of_another_day(days: int) -> pl.Expr:
    """The item's label rate so many days after the row's."""
    key = pl.col(ITEM) * 100_000 + DATE
    known = (own.filter(key.is_first_distinct()) for own in (key, LABEL.mean().over(ITEM, DATE)))
    return (key + days).replace_strict(*known, default=None)


def out_of_fold(by: str) -> pl.Expr:
    """The smoothed label rate of a group's rows in the four other folds."""
    fold = (pl.col("chance") * 5).floor()
    positives, rows = (own.over(by) - own.over(by, fold) for own in (LABEL.sum(), pl.len()))
    return (positives + 1) / (rows + 10)


def sound_features() -> dict[str, pl.Expr]:
    by_hour, by_day = before(TIME // HOUR, by=ITEM), before(DATE, by=ITEM)
    by_request, of_brand = before(REQUEST, by=USER), before(DATE, by=BRAND)
    earlier, one = LABEL.cum_sum() - LABEL, LABEL * 0 + 1
    return {
        "item_rate_so_far": ((earlier + 1) / (SEEN + 12)).over(ITEM),
        "item_rate_so_far_binned": binned((earlier / SEEN).fill_nan(None).over(ITEM), 10),
        "item_rate_by_last_hour": by_hour[0] / by_hour[1],
        "item_rate_by_yesterday": (by_day[0] + 0.5) / (by_day[1] + 5),
        "item_rate_of_yesterday": of_another_day(-1),
        "item_rate_of_last_week": rolling(LABEL, "none") / rolling(one, "none"),
        "item_rate_decayed": LABEL.cast(float).ewm_mean(alpha=0.1).shift().over(ITEM),
        "brand_rate_by_yesterday": of_brand[0] / of_brand[1],
        "user_clicks_so_far": earlier.over(USER),
        "user_clicks_by_last_request": by_request[0].log1p(),
        "pair_clicks_so_far": earlier.over(USER, ITEM),
        "last_label": LABEL.shift().over(USER),
        "last_clicked": pl.when(LABEL == 1).then(ITEM).shift().forward_fill().over(USER),
        "item_exposures": pl.len().over(ITEM),
        "user_exposures_of_the_day": pl.len().over(USER, DATE),
        "item_true_rate": pl.col("true_rate").mean().over(ITEM),
        "user_true_clicks": pl.col("true_rate").sum().over(USER),
        "true_rate_of_the_day": pl.col("true_rate").mean().over(ITEM, DATE),
        "quality_binned": binned(pl.col("quality"), 10),
        "score_rounded": (1 / (1 + (-pl.col("score")).exp())).round(2),
    }


def leaks() -> dict[str, pl.Expr]:
    """Features that must be errors."""
    chance, rate, count = pl.col("chance"), LABEL.mean(), LABEL.sum()
    smoothed, running = (count + 3) / (pl.len() + 40), LABEL.cum_sum() / (SEEN + 1)
    by_day, today = before(DATE, by=ITEM), (count.over(ITEM, DATE), pl.len().over(ITEM, DATE))
    some_clicks = pl.when((LABEL == 1) & (chance < 0.2))
    history = pl.concat_list(pl.col("hashed_item"), pl.when(LABEL == 1).then(ITEM).otherwise(0))
    return {
        "dwell time": LABEL * chance,
        "noisy copy of the label": LABEL + 1.08 * chance,
        "middle values mean a click": chance + (1 - LABEL) * (chance - 0.5).sign(),
        "filled in for a fifth of clicks": some_clicks.then(pl.lit("yes")),
        "-1 for a fifth of clicks": some_clicks.then(-1).otherwise("score"),
        "history as text": history.cast(pl.List(pl.String)).list.join("|"),
        "item rate": rate.over(ITEM),
        "item rate, smoothed and logged": smoothed.log().over(ITEM).cast(pl.Float32),
        "item rate, 10 bins": binned(rate.over(ITEM), 10),
        "item rate, rounded": rate.over(ITEM).round(2),
        "item rate, null if rare": pl.when(pl.len() >= 25).then(rate).over(ITEM),
        "user count": count.over(USER),
        "user rate, 20 bins": binned(smoothed.over(USER), 20),
        "request count": count.over(REQUEST),
        "user and item": rate.over(USER, ITEM),
        "user and brand": count.over(USER, BRAND),
        "brand rate": smoothed.over(BRAND),
        "platform rate": rate.over("platform"),
        "item rate of the day": rate.over(ITEM, DATE),
        "item rate of the day in Tokyo": smoothed.over(ITEM, (TIME + 9 * HOUR) // DAY),
        "user count of the week": count.over(USER, (DATE + 3) // 7),
        "item rate of the hour": rate.over(ITEM, TIME // HOUR),
        "item rate by the day's end": (by_day[0] + today[0]) / (by_day[1] + today[1]),
        "item rate of the next day": of_another_day(1),
        "item rate of the rest": (LABEL.cum_sum(reverse=True) / (pl.len() - SEEN)).over(ITEM),
        "running item rate": running.over(ITEM),
        "running item rate, 10 bins": binned(running.over(ITEM), 10),
        "running user count": LABEL.cum_sum().over(USER),
        "last 20 rows": LABEL.rolling_mean(20, min_samples=1).over(ITEM),
        "last 7 days": rolling(LABEL, "right") / rolling(LABEL * 0 + 1, "right"),
        "leave one out, item": ((count - LABEL) / (pl.len() - 1)).over(ITEM),
        "leave one out, brand": ((count - LABEL) / (pl.len() - 1)).over(BRAND),
        "leave one out, user's week": (count - LABEL).over(USER, (DATE + 3) // 7),
        "five folds, item": out_of_fold(ITEM),
        "five folds, user": out_of_fold(USER),
        "the user's next request": LABEL.shift(-5).over(USER),
        "21 rows around": LABEL.rolling_mean(21, min_samples=1, center=True).over(ITEM),
    }  # fmt: skip


def table_with(table: pl.DataFrame, features: dict[str, pl.Expr]) -> pl.DataFrame:
    """The table with more features, and only then without the negatives that are thinned."""
    return table.with_columns(**features).filter("kept").drop("kept")


def audit(table: pl.DataFrame) -> list[CheckResult]:
    """The results of the checks for leaks, on a split by time."""
    report = splitaudit.report(train=table.filter(IN_TRAIN), test=table.filter(~IN_TRAIN))
    return [result for result in report.audit.checks if result.id in CHECKS]


class Run(NamedTuple):
    """One table's size, its false alarms, and whether each of its leaks was found."""

    rows: int
    false_alarms: list[str]
    found: dict[str, bool]


def run(most_rows: int, seed: int) -> Run:
    rng = np.random.default_rng([seed, 1])
    rows = int(SIZES[0] * (most_rows / SIZES[0]) ** rng.random())
    traffic, every = list(TRAFFIC)[seed % len(TRAFFIC)], list(leaks().items())
    turn = seed // len(TRAFFIC) + seed
    planted = dict(every[turn % 8 :: 8])
    table = table_with(impressions(rows, seed, TRAFFIC[traffic]), sound_features() | planted)
    results = audit(table)
    blamed = [result for result in results if result.column and result.column not in planted]
    errors = {result.column for result in results if result.status == "error"}
    return Run(
        rows,
        [f"Seed {seed}, {traffic}, {rows:,} rows: {result.message}" for result in blamed],
        {leak: leak in errors for leak in planted},
    )


def main(tables: str = "200", most_rows: str = "500000", first_seed: str = "0") -> None:
    seeds = range(int(first_seed), int(first_seed) + int(tables))
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = list(pool.map(partial(run, int(most_rows)), seeds))
    found: dict[tuple[str, int], list[bool]] = defaultdict(list)
    for one in runs:
        print(*one.false_alarms, sep="\n", end="\n" * bool(one.false_alarms))
        size = max(size for size in SIZES if size <= one.rows)
        for leak, is_found in one.found.items():
            found[leak, size].append(is_found)
            found["All", size].append(is_found)
    failed = sum(bool(one.false_alarms) for one in runs)
    print(f"Of {tables} tables, {failed} had a sound feature blamed.\n")
    print(f"| Leak | {' | '.join(f'From {size:,} rows' for size in SIZES)} |")
    print(f"|---|{'--:|' * len(SIZES)}")
    for leak in [*leaks(), "All"]:
        print(f"| {leak} | {' | '.join(_share(found[leak, size]) for size in SIZES)} |")


def _share(found: Sequence[bool]) -> str:
    return f"{sum(found)} of {len(found)}"


if __name__ == "__main__":
    main(*sys.argv[1:])
