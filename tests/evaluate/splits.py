"""A small sound split, lists of a known quality for it, and the metrics in plain Python."""

import math
from functools import cache
from statistics import fmean

import numpy as np
import polars as pl

import splitaudit

START, DAY = 1_704_067_200, 86_400
USERS, ITEMS = 200, 150


@cache
def events(seed=0):
    """Ten items for each user, without repeats or ties. The last two come after day 50."""
    random = np.random.default_rng(seed)
    items = np.concatenate([random.permutation(ITEMS)[:10] + 1 for _ in range(USERS)])
    late = np.tile(np.arange(10) >= 8, USERS)
    times = np.where(late, 50 * DAY, 0) + random.permutation(2000) * np.where(late, 600, 2100)
    rows = {
        "user_id": np.arange(1, USERS + 1).repeat(10),
        "item_id": items,
        "timestamp": START + times,
    }
    return pl.DataFrame(rows).sort("timestamp")


TRAIN, TEST = events().head(8 * USERS), events().tail(2 * USERS)


def by_user(rows):
    return dict(rows.group_by("user_id", maintain_order=True).agg("item_id").iter_rows())


def lists(rate=0.3, seed=0, length=10, train=TRAIN, test=TEST):
    """Unseen items for each test user, which hold each target with this chance."""
    random, seen, found = np.random.default_rng(seed), by_user(train), {}
    for user, targets in by_user(test).items():
        hits = [item for item in targets if random.random() < rate]
        others = np.setdiff1d(np.arange(1, ITEMS + 1), targets + seen.get(user, []))
        found[user] = random.permutation([*hits, *random.permutation(others)][:length]).tolist()
    return found


def long(listed):
    rows = [(u, item, n) for u, items in listed.items() for n, item in enumerate(items, 1)]
    return pl.DataFrame(rows, ["user_id", "item_id", "rank"], orient="row")


def evaluate(predictions=None, train=TRAIN, test=TEST, config=None, scores=None, **options):
    """The record of an evaluation, which has no baselines unless they are asked for."""
    config = (config or {}) | {"evaluate": {"baselines": []} | options}
    given = {"predictions": predictions, "scores": scores}
    return splitaudit.evaluate(None, config, train=train, test=test, **given).audit


def values(record, model="m"):
    return {name: score.value for name, score in record.models[model].metrics.items()}


def naive(items, targets, k):
    targets = set(targets)
    places = sorted(items.index(item) + 1 for item in targets if item in items[:k])
    ideal = sum(1 / math.log2(n + 2) for n in range(min(k, len(targets))))
    return {
        f"ndcg@{k}": sum(1 / math.log2(place + 1) for place in places) / ideal,
        f"recall@{k}": len(places) / len(targets),
        f"hitrate@{k}": float(bool(places)),
        f"mrr@{k}": 1 / places[0] if places else 0,
        f"map@{k}": sum(n / place for n, place in enumerate(places, 1)) / len(targets),
        f"precision@{k}": len(places) / k,
    }


def each_user(listed, test=TEST, k=10):
    return [naive(listed.get(user, []), targets, k) for user, targets in by_user(test).items()]


def mean(rows):
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


@cache
def impressions(seed=0):
    """Train and test rows with a label, a rating, and the `chance` from which both were drawn."""
    random, rows = np.random.default_rng(seed), 3000
    chance = random.beta(2, 5, rows).round(2).clip(0.01)
    table = pl.DataFrame(
        {
            "user_id": (80 * random.random(rows) ** 2).astype(int),
            "item_id": random.integers(40, size=rows),
            "timestamp": START + np.arange(rows) * 900,
            "label": (random.random(rows) < chance).astype(int),
            "rating": (1 + 4 * chance + random.normal(size=rows)).round().clip(1, 5),
            "chance": chance,
        }
    )
    return table.head(2000), table.tail(1000)
