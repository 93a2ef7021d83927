"""The interface through which passes run over a log's shards, and the threads that run them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np

from splitaudit.data.schema import declared_key
from splitaudit.data.sharing import shared_pass
from splitaudit.data.summaries import merge, merge_all

S = TypeVar("S")
T = TypeVar("T")

Shard = Mapping[str, Any]
"""Named NumPy arrays and Polars series that describe some whole users. See `Events`."""

DECLARED: ContextVar[frozenset[str]] = ContextVar("declared", default=frozenset())
"""The keys of the declared columns that a pass sees, if it begins now."""


@contextmanager
def declaring(names: Iterable[str]) -> Iterator[None]:
    """Gives these declared columns to the passes that begin in the block.

    No other pass sees them, so they cost it nothing, wherever the shards live.
    """
    token = DECLARED.set(frozenset(map(declared_key, names)))
    try:
        yield
    finally:
        DECLARED.reset(token)


class Shards(ABC):
    """A log's shards, wherever an engine keeps them. There is at least one.

    The functions passed in must be pure, since they may run on any thread or machine.
    """

    def summarise(self, function: Callable[[Shard], S]) -> S:
        """The function's results on all shards, merged. Tasks of `map_together` share this pass."""
        context = copy_context()  # The pass may be made from outside this task's `declaring`.
        key = id(self), DECLARED.get()
        return shared_pass(key, lambda shared: context.run(self.fold, shared), function)

    @abstractmethod
    def fold(self, function: Callable[[Shard], S]) -> S:
        """As `summarise`, in a pass of its own."""

    @abstractmethod
    def derive(self, function: Callable[[Shard], tuple[Shard, S]]) -> tuple["Shards", S]:
        """New shards with the function's columns added or replaced, and its merged summary."""

    @abstractmethod
    def each(self, function: Callable[[Shard], T]) -> Iterator[T]:
        """The function's result on one shard after another, always in the same order."""

    def narrowed(
        self, function: Callable[[Shard], tuple[Shard, S]], keep: Callable[[Shard], Shard]
    ) -> "Shards":
        """As `derive`, where later passes read only what `keep` makes of each new shard.

        Only Spark, whose passes ship whole shards, applies `keep`.
        """
        return self.derive(function)[0]


def prepare_heap() -> None:
    """Spares this thread's temporary arrays most page faults, which cost a fifth of the time.

    Freeing one large block makes glibc keep such blocks for reuse. The next is then a part of the
    thread's heap, for which NumPy asks for huge pages.
    """
    for _ in range(2):
        np.empty(31 << 20, dtype=np.uint8)


class Workers:
    """A pool of threads. NumPy and Polars release the GIL, so they run in parallel."""

    def __init__(self, count: int) -> None:
        self.count = count
        prepare_heap()
        self._pool = ThreadPoolExecutor(count, "splitaudit", prepare_heap)

    def map(self, function: Callable[[T], S], tasks: Iterable[T]) -> Iterator[S]:
        """The function's result on each task, in order, with at most one task queued."""
        if self.count == 1:  # Memory may be short, so nothing runs ahead.
            yield from map(function, tasks)
            return
        running: deque[Future[S]] = deque()
        for task in tasks:
            running.append(self._pool.submit(function, task))
            if len(running) > self.count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def fold(self, function: Callable[[T], S], tasks: Sequence[T]) -> S:
        """The function's results on all tasks, merged.

        Each thread merges its own results as it goes, so few summaries exist at a time.
        """
        if self.count == 1 or len(tasks) == 1:
            return merge_all(map(function, tasks))
        waiting = deque(tasks)

        def work() -> S | None:
            merged = None
            try:
                while waiting:
                    try:
                        task = waiting.popleft()
                    except IndexError:  # Another thread took the last one.
                        break
                    merged = merge(merged, function(task))
            finally:
                waiting.clear()  # After an error or Ctrl-C, the others stop too.
            return merged

        helpers = [self._pool.submit(work) for _ in range(min(self.count, len(tasks)) - 1)]
        try:
            own = work()
        finally:
            others = [helper.result() for helper in helpers]
        return merge_all([own, *others])  # type: ignore[return-value]
