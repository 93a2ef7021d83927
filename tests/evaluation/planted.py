"""Logs with one planted effect each. With all at their defaults, nothing matters."""

import numpy as np

from splitaudit.evaluation.data import Train, cases_of, histories_of
from tests.logs import study, table

ITEMS, LENGTH = 200, 10


def planted(*, chain=0.0, repeat=0.0, surge=0.0, tied=False, tastes=1, users=1500, seed=0):
    """An item follows its predecessor with chance `chain`, and itself with chance `repeat`.

    From day 80 of 100, five rare items take the share `surge`. With `tied`, a user's events fall on
    two days. With `tastes`, a user keeps to one of so many parts of the catalogue.
    """
    random, rows = np.random.default_rng(seed), []
    weights = 1 / np.arange(5, ITEMS + 5)
    for user in range(users):
        own = weights * (np.arange(ITEMS) % tastes == user % tastes)
        items = random.choice(ITEMS, LENGTH, replace=False, p=own / own.sum())
        random.shuffle(items)  # Popular items tend to be drawn first.
        days = random.uniform(0, 95) + np.sort(random.uniform(0, 5, LENGTH))
        days = np.repeat(days[[0, -1]], LENGTH // 2) if tied else days
        for n, drawn in enumerate(random.random(LENGTH)):
            if n and drawn < chain + repeat:
                items[n] = (items[n - 1] + (drawn < chain)) % ITEMS
            if days[n] > 80 and drawn < surge:
                items[n] = ITEMS - 1 - random.integers(5)
        rows += [(user, int(item), float(day)) for item, day in zip(items, days, strict=True)]
    return table(rows)


def prepared(data, engine=None, **split):
    """Train with its validation, and the test cases."""
    [made] = study(data, engine=engine, split=split or {"strategy": "leave_one_out"}).splits()
    validation = cases_of(made, "validation") if "validation" in made.intent.holdouts else None
    return Train.of(histories_of(made.train), made.train.dataset, 0, validation), cases_of(made)
