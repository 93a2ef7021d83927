"""An evaluated log: what each user was shown, and which of it they liked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from splitaudit.log.arrays import Array, Mask

UNSEEN, NEGATIVE, POSITIVE = 0, 1, 2


@dataclass(frozen=True)
class Exposure:
    """`labels(users)` has UNSEEN, NEGATIVE or POSITIVE for these users and every column.

    Per column, `items` marks those that can be negatives, `counts` has their rows, `positives`
    their positive rows, and `random_counts` their rows in a random-exposure sample.
    """

    labels: Callable[[Array], Array]
    items: Mask
    counts: Array
    positives: Array
    has_negatives: bool
    random_counts: Array | None = None
    random_rows: int = 0
    logger: str | None = None
    sparsity: float = 0.0


def popularity_ranks(counts: Array) -> Array:
    """One more than the number of items with a larger count."""
    return np.asarray(len(counts) + 1 - np.searchsorted(np.sort(counts), counts, side="right"))


def zipf(counts: Array) -> Array:
    return np.asarray(1 / np.sqrt(popularity_ranks(counts) + 1))
