"""Every check has a test named after it, in which a planted fault is told from a clean twin."""

import random

import polars as pl

from splitaudit.audit.registry import all_checks
from tests.logs import audit, table

OURS = [c for c in all_checks().values() if c.function.__module__.startswith("splitaudit.audit.")]
TOLD_APART = set()
"""The checks that `twins` has seen tell a fault from its clean twin, in the running test."""

LOO = {"strategy": "leave_one_out", "validation": "none"}
DAY_10 = "2023-11-25"  # Ten days after the start of `table`.
BY_TIME = {"strategy": "global_time", "test_from": DAY_10, "validation": "none"}


def twins(name, planted, clean, status, value=None, on=None):
    """`value` is the planted one; a pair is a count and a total. Returns the planted result."""
    faulty, sound = planted.check(name, on), clean.check(name, on)
    assert faulty.status == status
    assert sound.status == ("info" if status == "info" else "ok")
    assert faulty.value != sound.value
    if isinstance(value, tuple):
        assert (faulty.count, faulty.total) == value
    elif value is not None:
        assert abs(faulty.value - value) < 1e-9
    assert faulty.headline
    assert faulty.fix
    TOLD_APART.add(name)
    return faulty


def supplied(**subsets):
    return audit(None, subsets)


def crowd(days, users=120, items=200, first_user=0):
    """Users with an event on each of these days, on items drawn at random."""
    draw = random.Random(first_user)
    return table(
        [
            (user, item, day)
            for user in range(first_user, first_user + users)
            for item, day in zip(draw.sample(range(items), len(days)), days, strict=True)
        ]
    )


def traffic(per_day):
    """So many events on each day, spread over it."""
    return table(
        [(n % 150, n % 7, day + n / size) for day, size in enumerate(per_day) for n in range(size)]
    )


def together(*logs):
    return pl.concat(logs)
