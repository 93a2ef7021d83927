"""Small worlds for the tests, and the definitions written out one user at a time."""

import numpy as np
import polars as pl

from splitaudit.data.hashing import splitmix64
from splitaudit.studies.sampling.evaluation_data import GroundTruth
from splitaudit.studies.sampling.samplers import NEGATIVE, POSITIVE, Exposure


def keys(count, start=0):
    return splitmix64(np.arange(start, start + count))


def exposure(labels, **more):
    counts, positives = (labels > 0).sum(0), (labels == POSITIVE).sum(0)
    facts = {"items": counts > 0, "counts": counts, "positives": positives} | more
    return Exposure(lambda users: labels[users], has_negatives=True, **facts)


def tastes(users, items, seed=0):
    """How much each user likes each item: part shared appeal, part personal."""
    random = np.random.default_rng(seed)
    return random.normal(size=(users, 4)) @ random.normal(size=(4, items)) / 2 + random.normal(
        size=items
    )


def ground_truth(liking, share=0.1):
    users, items = liking.shape
    labels = np.where(liking > np.quantile(liking, 1 - share), POSITIVE, NEGATIVE).astype(np.int8)
    return GroundTruth(labels, keys(users), keys(items, 10**6), np.arange(items)[::-1])


def noisy_ranks(liking, noises, seed=0):
    random = np.random.default_rng(seed)
    scores = [liking + noise * random.normal(size=liking.shape) for noise in noises]
    return [np.argsort(np.argsort(-own)).astype(np.int32) for own in scores]


def ndcg(rank, positives, negatives, k):
    """`rank` is one model's for one user."""
    top = sorted([*positives, *negatives], key=lambda item: rank[item])[:k]
    gained = sum(1 / np.log2(place + 2) for place, item in enumerate(top) if item in positives)
    return gained / sum(1 / np.log2(place + 2) for place in range(min(len(positives), k)))


def kuairec(folder, users=60, items=90):
    """The two matrices with the published columns. No pair is in both."""
    liking, random = tastes(3 * users, 2 * items), np.random.default_rng(1)
    user, item = np.indices(liking.shape).reshape(2, -1)
    times = pl.Series(1.594e9 + random.random(len(user)) * 5e6).round(3)
    rows = pl.DataFrame(
        {
            "user_id": user,
            "video_id": item,
            "play_duration": 9000,
            "video_duration": 8000,
            "time": "2020-07-05 05:27:48.378",
            "date": 20200705.0,
            "timestamp": times.scatter(range(0, len(times), 25), None),
            "watch_ratio": np.exp(liking.ravel() / 2).round(6),
        }
    )
    small, drawn = (user < users) & (item < items), random.random(len(user))
    rows.filter(small & (drawn < 0.996)).write_csv(folder / "small_matrix.csv")
    rows.filter(~small & (drawn < 0.5)).write_csv(folder / "big_matrix.csv")
    (folder / "item_categories.csv").write_text("video_id,feat\n0,[8]\n")
    return folder
