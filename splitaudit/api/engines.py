"""Chooses where a log's shards live and where the passes over them run."""

from collections.abc import Iterator
from contextlib import contextmanager

from splitaudit.log.loading import Engine, InMemory


@contextmanager
def choose_engine(
    memory: str | None = None, engine: str = "local", spark_master: str | None = None
) -> Iterator[Engine]:
    """An engine for the work inside the block.

    A log loaded there stays usable afterwards, and its scratch goes when the log is dropped or
    the program ends. If the block fails, the scratch goes at once.
    """
    yield InMemory()
