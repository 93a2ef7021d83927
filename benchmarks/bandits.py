"""Simulated logs of a recommender that explores, with the true value of other policies."""

from dataclasses import dataclass

import numpy as np
import polars as pl

START, DAY = 1_700_000_000, 86_400
KINDS = 4


@dataclass(frozen=True)
class Bandit:
    """By kind of user and item: the click `rate`, and the chances under two policies."""

    rate: np.ndarray
    old: np.ndarray
    new: np.ndarray

    @staticmethod
    def greedy(items: int = 20, explore: float = 0.3, seed: int = 0) -> "Bandit":
        """The old policy favours each kind's worst item, and the new one its best."""
        rate = np.random.default_rng(seed).uniform(0.02, 0.25, (KINDS, items))
        picks = (rate.argmin(1), explore), (rate.argmax(1), 0.1)
        return Bandit(rate, *(np.eye(items)[best] * (1 - e) + e / items for best, e in picks))

    @staticmethod
    def softmax(items: int = 20, sharpness: float = 1.0, seed: int = 0) -> "Bandit":
        """Two unrelated policies. A sharper old one makes heavier weights."""
        random = np.random.default_rng(seed)
        rate = random.uniform(0.02, 0.25, (KINDS, items))
        odds = (np.exp(s * random.normal(size=rate.shape)) for s in (sharpness, 1))
        return Bandit(rate, *(one / one.sum(1, keepdims=True) for one in odds))

    def value(self, policy: np.ndarray) -> float:
        """A policy's true mean number of clicks per row."""
        return float((policy * self.rate).sum(1).mean())

    def log(self, rows: int, seed: int = 0, positions: int = 1) -> pl.DataFrame:
        """Impressions under the old policy. Users differ in their rows and in their clicks."""
        random, users = np.random.default_rng([seed, 1]), max(rows // 10, 1)
        activity = random.lognormal(0, 1, users)
        user = random.choice(users, rows, p=activity / activity.sum())
        kind = random.integers(0, KINDS, users)[user]
        eagerness = (4 * random.beta(1, 3, users))[user]  # Its mean is 1.
        item, draw = np.zeros(rows, dtype=np.int64), random.random(rows)
        for one, chances in enumerate(self.old):
            item[kind == one] = np.searchsorted(chances.cumsum()[:-1], draw[kind == one])
        columns = {
            "user_id": user,
            "item_id": item,
            "timestamp": START + np.sort(random.integers(0, 14 * DAY, rows)),
            "kind": kind,
            "click": (random.random(rows) < self.rate[kind, item] * eagerness).astype(np.int64),
            "propensity": self.old[kind, item],
            "new": self.new[kind, item],
        }
        places = {"position": random.integers(1, positions + 1, rows)} if positions > 1 else {}
        return pl.DataFrame(columns | places)


def table(policy: np.ndarray) -> pl.DataFrame:
    """A policy as `--policy` reads it."""
    kind, item = np.indices(policy.shape).reshape(2, -1)
    return pl.DataFrame({"kind": kind, "item_id": item, "probability": policy.ravel()})
