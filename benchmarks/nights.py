"""The nightly gate, replayed day by day: how often it cries wolf, and which faults it catches.

python -m benchmarks.nights [generated] [faults] [real] [--nights 100] [--seed 0] [--show]

The real logs are found through SPLITAUDIT_TEST_DATA. The gate runs with `--fail-on warning`, and
as a team would, replaces its baseline only after a night has failed. Every check counts. Nobody
knows what went wrong in a real log, so a new alert is taken as false, unless it reports a day of
the last week on which the log has no event at all. Worse alerts are counted apart.
"""

import argparse
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import splitaudit
from splitaudit.results import CheckResult

DAY, MONDAY = 86_400, 1_704_067_200
TIME = pl.col("time")
SPLIT = {"strategy": "global_time", "test_period": "7d", "target": "all", "validation": "none"}
SHOP = {"data": {"segments": ["device", "country"]}, "split": SPLIT}
SHOPS, HISTORY = 5, 42
WATCHING = ("newest-", "segment-")
OUTAGES = ("logging-gaps", "newest-volume")
REAL = {
    "beauty/log.csv": {},
    "logs/ml-latest-small/ratings.csv": {},
    "logs/hm/transactions_train_sample.csv": {},
    "logs/diginetica/sample_train-item-views.csv": {"user": "session_id", "time": "eventdate"},
    "logs/movietweetings-10K/ratings.dat": {},
    "logs/taobao-userbehavior/UserBehavior.csv": {"user": 1, "item": 2, "event": 4, "time": 5},
    "logs/amazon-2018-ratings/Magazine_Subscriptions.csv": {"user": 2, "item": 1, "time": 4},
    "logs/amazon-2018-jsonl/AMAZON_FASHION_5.json.gz": {},
    "logs/otto/train.jsonl": {},
}


def shop(days: int, seed: int = 0, visits: int = 300) -> pl.DataFrame:
    """Visits with a weekly and a daily rhythm, growth or decay, and days that vary beyond chance.

    Each seed has its own weekend, trend and noise. Devices drift, and differ at the weekend.
    """
    rng = np.random.default_rng(seed)
    weekend, growth, noise = (
        rng.uniform(0.5, 1.5),
        rng.uniform(-0.008, 0.015),
        rng.uniform(0.05, 0.15),
    )
    day = np.arange(days)
    level = visits * np.where(day % 7 > 4, weekend, 1) * np.exp(growth * day)
    day = np.repeat(day, rng.poisson(level * rng.lognormal(0, noise, days)))
    count, people = len(day), 8 * visits
    is_new = rng.random(count) < 0.1
    user = np.where(is_new, people + np.arange(count), people * rng.random(count) ** 1.5).astype(
        int
    )
    hour = rng.normal(np.where(day % 7 > 4, 16, 18.5) + rng.normal(0, 0.3, days)[day], 4.5) % 24
    habit = rng.random(people + count)[user] + 0.001 * day - 0.05 * (day % 7 > 4)
    countries = rng.choice(
        ["US", "DE", "BR", "IN", "NZ"], people + count, p=[0.5, 0.25, 0.15, 0.08, 0.02]
    )
    visit = np.repeat(np.arange(count), rng.geometric(0.25, count))
    depth = rng.random(len(visit)) * rng.lognormal(0, noise, days)[day[visit]]
    start = MONDAY + day * DAY + hour * 3600
    return pl.DataFrame(
        {
            "user": user[visit],
            "item": (1500 * rng.random(len(visit)) ** 2).astype(int),
            "time": (start[visit] + rng.uniform(0, 1200, len(visit))).astype(np.int64),
            "event": np.array(["purchase", "cart", "view"])[np.digitize(depth, [0.04, 0.16])],
            "device": np.array(["web", "ios", "android"])[np.digitize(habit, [0.25, 0.6])][visit],
            "country": countries[user][visit],
        }
    ).sort("time", maintain_order=True)


Fault = Callable[[pl.DataFrame], pl.DataFrame]
FAULTS: dict[str, tuple[int, Fault]] = {
    "a week without purchases": (7, lambda rows: rows.filter(pl.col("event") != "purchase")),
    "a day without purchases": (1, lambda rows: rows.filter(pl.col("event") != "purchase")),
    "a lost platform": (1, lambda rows: rows.filter(pl.col("device") != "web")),
    "a platform lost in one country": (
        1,
        lambda rows: rows.filter((pl.col("device") != "ios") | (pl.col("country") != "DE")),
    ),
    "a renamed platform": (
        1,
        lambda rows: rows.with_columns(pl.col("device").replace("ios", "iOS")),
    ),
    "a clock 8 hours behind": (1, lambda rows: rows.with_columns(TIME - 8 * 3600)),
    "a clock 8 hours ahead": (1, lambda rows: rows.with_columns(TIME + 8 * 3600)),
    "a day at 3%": (1, lambda rows: rows[::33]),
    "three days at 30%": (3, lambda rows: rows.filter(pl.col("user") % 10 < 3)),
    "new user ids": (1, lambda rows: rows.with_columns(pl.col("user") + 10**9)),
    "a tenth sent twice": (1, lambda rows: pl.concat([rows, rows[::10].with_columns(TIME + 2)])),
}


class Night(NamedTuple):
    """The alerts that failed a night, and whether a day of its last week had no event."""

    failing: list[CheckResult]
    had_an_outage: bool

    @property
    def new(self) -> list[CheckResult]:
        return [alert for alert in self.failing if alert.baseline == "new"]

    @property
    def false(self) -> list[CheckResult]:
        return [alert for alert in self.new if not (self.had_an_outage and alert.id in OUTAGES)]


def failing(tonight: splitaudit.Report, baseline: splitaudit.Report) -> list[CheckResult]:
    return tonight.gate("warning", baseline=baseline, trust_baseline=True).failing


def replay(log: pl.DataFrame, ends: Iterable[int], config: dict) -> Iterator[Night]:
    """Each night but the first, on the events before each of the `ends`."""
    baseline = None
    for end in ends:
        rows = log.filter(end > TIME)
        tonight = splitaudit.report(rows, config)
        alerts = failing(tonight, baseline) if baseline else []
        if baseline:
            ages = (end - 1 - rows["time"]) // DAY
            yield Night(alerts, ages.filter(ages < 7).n_unique() < min(7, ages.max() + 1))
        baseline = tonight if alerts or not baseline else baseline


def record(name: str, nights: list[Night], show: bool) -> None:
    false, new, failed = (
        sum(bool(getattr(night, kind)) for night in nights) for kind in ("false", "new", "failing")
    )
    ids = Counter(alert.id for night in nights for alert in night.false)
    print(
        f"{name:<22} {len(nights):4} nights; {failed} fail, {new} on a new alert, {false} on a "
        f"false one ({100 * false / len(nights):.1f} in 100)  {dict(ids) or ''}",
        flush=True,
    )
    for alert in (alert for night in nights for alert in night.failing if show):
        print(f"    {alert.name}, {alert.baseline}: {alert.message}")


def generated(nights: int, seed: int, show: bool) -> list[Night]:
    """Clean shops of several sizes, whose job runs at midnight or some hours after it."""
    each, found = -(-nights // SHOPS), []
    for number in range(SHOPS):
        log = shop(HISTORY + each + 1, seed * SHOPS + number, 100 * (number + 1))
        ends = (MONDAY + (HISTORY + night) * DAY + number * 7000 for night in range(each + 1))
        found += replay(log, ends, SHOP)
    record("generated", found, show)
    return found


def faults(nights: int, seed: int, show: bool) -> list[Night]:
    """Each fault in each shop, against the last clean night. Only the checks on traffic count."""
    caught, shops = Counter[str](), max(nights // 20, 1)
    for number in range(shops):
        days = HISTORY + 7 + number
        end = MONDAY + days * DAY
        log = shop(days, seed * SHOPS + number, 100 * (number % SHOPS + 1)).filter(end > TIME)
        baseline = splitaudit.report(log.filter(end - 7 * DAY > TIME), SHOP)
        for name, (lasting, spoil) in FAULTS.items():
            is_late = end - lasting * DAY <= TIME
            tonight = splitaudit.report(
                pl.concat([log.filter(~is_late), spoil(log.filter(is_late))]), SHOP
            )
            alerts = [a.name for a in failing(tonight, baseline) if a.id.startswith(WATCHING)]
            caught[name] += bool(alerts)
            if show:
                print(f"    {name}: {', '.join(alerts)}")
    for name, count in caught.items():
        print(f"{name:<34} caught in {count} of {shops}")
    print(f"{'all faults':<34} caught in {caught.total() / (shops * len(FAULTS)):.0%}", flush=True)
    return []


def real(nights: int, _: int, show: bool) -> list[Night]:
    """The last nights of each real log, after the first four days."""
    if not (folder := os.environ.get("SPLITAUDIT_TEST_DATA")):
        raise SystemExit("Set SPLITAUDIT_TEST_DATA to the folder of the real logs.")
    found = []
    for path, options in REAL.items():
        rows = splitaudit.report(Path(folder, path), {"data": options}).table("raw")
        log = rows.drop("file", "row").with_columns(TIME.dt.epoch("s"))
        days = (log["time"] // DAY).unique().sort()[4:]
        config = {"split": SPLIT} if len(days) > 30 else {}
        own = [*replay(log, (days.tail(nights // 2 + 1) + 1) * DAY, config)]
        record(path.removeprefix("logs/").partition("/")[0], own, show)
        found += own
    return found


GROUPS = {group.__name__: group for group in (generated, faults, real)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
    parser.add_argument(
        "--nights", type=int, default=100, help="generated; half as many of a real log"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print every alert")
    given = parser.parse_args()
    groups = (GROUPS[name](given.nights, given.seed, given.show) for name in given.groups or GROUPS)
    if nights := [night for group in groups for night in group]:
        record("all", nights, show=False)


if __name__ == "__main__":
    main()
