"""How often `evaluate`'s 95% intervals cover a known truth, and equal models are called different.

    python -m benchmarks.intervals [TRIALS]

Each trial draws users afresh, and scores two equally good models and a worse one on them.
"""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from splitaudit.evaluation.estimates import ALPHA, Jackknife
from splitaudit.evaluation.row_metrics import ScoredRows
from splitaudit.studies.evaluate.comparing import interval_of

Figures = dict[str, Jackknife]
Model = Callable[[float], Figures]
"""Scores a model of some skill, which is about 1, on one draw of users."""


def lists(random: np.random.Generator, users: int, rate: float = 0.3) -> Model:
    """One target for each user. Users differ in how easy they are, for all models alike."""
    ease, ones = random.beta(2, 2, users) * 2 * rate, np.ones(users)

    def model(skill: float) -> Figures:
        hit, place = random.random(users) < ease * skill, 1 + 10 * random.random(users) ** 2 // 1
        values = {"hitrate": hit * 1.0, "ndcg": hit / np.log2(place + 1), "mrr": hit / place}
        return {name: Jackknife.of_ratio(own, ones) for name, own in values.items()}

    return model


def rows(random: np.random.Generator, users: int, spread: float, rated: bool = False) -> Model:
    """About 20 rows for each user, whose numbers have this deviation in their logarithms."""
    sizes = np.ceil(20 * random.lognormal(-(spread**2) / 2, spread, users)).astype(int)
    user = np.repeat(np.arange(users), sizes)

    def noise(of_user: float, of_row: float) -> np.ndarray:
        return random.normal(0, of_user, users)[user] + random.normal(0, of_row, len(user))

    liking = noise(0.6, 1) - 1.5
    truth = liking + noise(0.3, 0.8) if rated else (random.logistic(size=len(user)) < liking) * 1.0

    def model(skill: float) -> Figures:
        guess = liking + noise(0.3, 0.6) / skill
        scored = ScoredRows(guess if rated else 1 / (1 + np.exp(-guess)), truth, user, users)
        names = ("rmse", "mae") if rated else ("auc", "gauc", "log_loss", "calibration")
        return {name: getattr(scored, name)() for name in names}

    return model


def trained(
    random: np.random.Generator, model: Model, skill: float, seeds: int, luck: float
) -> Figures:
    """The mean of several trainings, whose skills deviate by `luck`."""
    runs = [model(skill + random.normal(0, luck)) for _ in range(seeds)]
    return {name: Jackknife.over_seeds([run[name] for run in runs]) for name in runs[0]}


def simulate(
    draw: Callable[..., Model],
    users: int,
    seeds: int = 1,
    luck: float = 0,
    *,
    trials: int,
    everyone: float = 1,
) -> dict[str, tuple[float, float, float]]:
    """By metric, how often the score and a difference are covered, and equals are told apart.

    The truth is the score on millions of rows, or on the share `everyone` of those.
    """
    random, counts = np.random.default_rng(0), Counter()
    population = 3_000_000 if getattr(draw, "func", draw) is lists else 100_000
    best, worse = map(draw(random, int(everyone * population)), (1, 0.7))
    for _ in range(trials):
        model = draw(random, users)
        one, equal, other = (trained(random, model, skill, seeds, luck) for skill in (1, 1, 0.7))
        for name, figure in one.items():
            score, gap = interval_of(name, figure), (figure - other[name]).estimate()
            counts[name, 0] += score.low <= best[name].value <= score.high
            counts[name, 1] += gap.low <= best[name].value - worse[name].value <= gap.high
            counts[name, 2] += (figure - equal[name]).p < ALPHA
    return {name: tuple(100 * counts[name, n] / trials for n in range(3)) for name in best}


SCENARIOS = {
    "lists, 30 users": (lists, 30),
    "lists, 100 users": (lists, 100),
    "lists, 2,000 users": (lists, 2000),
    "lists, 300 users, 3% hits": (partial(lists, rate=0.03), 300),
    "lists, 3 seeds alike": (lists, 1000, 3),
    "lists, 3 seeds that differ": (lists, 1000, 3, 0.05),
    "lists, 3 seeds that differ widely": (lists, 3000, 3, 0.15),
    "lists, 5 seeds that differ": (lists, 1000, 5, 0.1),
    "labels, 30 users": (partial(rows, spread=0), 30),
    "labels, 50 unequal users": (partial(rows, spread=1), 50),
    "labels, 300 very unequal users": (partial(rows, spread=1.5), 300),
    "ratings, 30 users": (partial(rows, spread=0, rated=True), 30),
    "ratings, 50 unequal users": (partial(rows, spread=1, rated=True), 50),
    "ratings, 300 very unequal users": (partial(rows, spread=1.5, rated=True), 300),
    "ratings, 3 seeds that differ": (partial(rows, spread=1, rated=True), 200, 3, 0.03),
}


def main(trials: int = 10_000) -> None:
    print(f"{'In 100 trials':<48}covers the score   the difference   calls equals different")
    for scenario, settings in SCENARIOS.items():
        for metric, (score, gap, called) in simulate(*settings, trials=trials).items():
            print(f"{scenario:<36}{metric:<12}{score:16.1f}{gap:17.1f}{called:25.1f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
