"""What the tests for leaks return, and how they measure significance.

A *surprise* is minus the natural logarithm of a p-value. The p-values are Chernoff bounds, which
are conservative.
"""

import math
from typing import Literal

from splitaudit.results import Evidence
from splitaudit.structs import struct

LEVEL = 1e-3
"""The chance of a false alarm that a family of tests may have, over all the features."""

Kind = Literal["own label", "later labels", "train labels"]


@struct
class Leak:
    """A leak that one test found in one feature.

    `seems` describes it, in words that follow the feature's name, and `proof` is a sentence with
    the figures. Of a feature's several leaks, the one with the lowest `rank` is reported.
    """

    kind: Kind
    seems: str
    proof: str
    fix: str
    surprise: float
    evidence: Evidence
    rank: tuple[float, ...]


def needed_surprise(tests: int) -> float:
    """The surprise at which one of so many tests is significant, by Bonferroni's correction."""
    return math.log(tests / LEVEL)


def surprise_of_many(hits: int, trials: int, chance: float) -> float:
    """The surprise of at least so many hits in independent trials."""
    if not trials or hits <= chance * trials:
        return 0
    misses = trials - hits
    for_misses = misses and misses * math.log(misses / trials / (1 - chance))
    return hits * math.log(hits / trials / chance) + for_misses


def surprise_of_few(count: int, expected: float) -> float:
    """The surprise of a Poisson count that is at most so high."""
    if count >= expected:
        return 0
    return expected - count - (count and count * math.log(expected / count))


def with_raised_odds(rate: float, times: float) -> float:
    """The rate after its odds are multiplied by `times`, or 0.5 if that is more."""
    return max(rate * times / (1 - rate + rate * times), 0.5)


def rates_chart(title: str, of_positives: float, of_negatives: float) -> Evidence:
    """A chart of the share of the positives, and of the negatives, that `title` describes."""
    return Evidence(
        title=title,
        x_title="Label",
        y_title="Share of the rows",
        x=[0, 1],
        y=[of_negatives, of_positives],
        labels=["Negative", "Positive"],
    )


def as_of_advice(group: str, past: str = "rows before this one") -> str:
    """The advice for a leaky aggregate: count only the labels that were known at the time."""
    if group == "request":
        return (
            "No label of a request is known when it is ranked. Remove the feature, or count only "
            "the user's earlier requests."
        )
    return f"Compute it as of the row: count only the {group}'s {past}, and use an as-of join."
