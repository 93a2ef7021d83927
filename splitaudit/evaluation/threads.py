"""The threads that batches of scoring share."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

import polars as pl

from splitaudit.log.shards import Workers

S = TypeVar("S")
T = TypeVar("T")

MOST_THREADS = 8  # Each holds a batch, and memory should not depend on the machine.


def side_by_side(function: Callable[[T], S], tasks: Iterable[T]) -> Iterator[S]:
    """`map` on the machine's cores."""
    return _workers().map(function, tasks)


@cache
def _workers() -> Workers:
    return Workers(min(pl.thread_pool_size(), MOST_THREADS))
