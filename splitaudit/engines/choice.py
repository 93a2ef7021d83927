"""Chooses where a log's shards live and where the passes over them run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from splitaudit.data.log import Log
from splitaudit.data.memory import ROOM, Room
from splitaudit.data.schema import Source
from splitaudit.engines.budget import Budget, parse_cap
from splitaudit.engines.disk import Scratch
from splitaudit.engines.loading import Engine
from splitaudit.engines.local import Local
from splitaudit.errors import ConfigError, did_you_mean
from splitaudit.reading.formats.spark import rows_in_spark

ENGINES = ("local", "spark")


@contextmanager
def choose_engine(
    memory: str | None = None, engine: str = "local", spark_master: str | None = None
) -> Iterator[Engine]:
    """An engine for the work inside the block. Open the source there too: it may name a table.

    A log loaded there stays usable afterwards, and its scratch goes when the log is dropped or
    the program ends. If the block fails, the scratch goes at once.
    """
    if engine not in ENGINES:
        raise ConfigError(f"There is no engine {engine!r}. {did_you_mean(engine, ENGINES)}")
    budget = None if memory is None else Budget.of(parse_cap(memory))
    session = None
    if engine == "spark" or spark_master:
        from splitaudit.engines.spark.session import find_session

        _refuse_memory_cap(budget)
        session = find_session(spark_master)
    with ExitStack() as on_failure, ExitStack() as at_end:
        at_end.callback(ROOM.reset, ROOM.set(_room(budget)))
        yield _ChosenEngine(budget, session, on_failure)
        on_failure.pop_all()


def _room(budget: Budget | None) -> Room | None:
    return Room(budget.working, budget.cap, Scratch().set_aside) if budget else None


class _ChosenEngine:
    """An engine that loads each source locally or on Spark.

    Rows that are in Spark already stay there, whatever engine was named.
    """

    def __init__(self, budget: Budget | None, session: Any, on_failure: ExitStack) -> None:
        self._budget, self._session, self._on_failure = budget, session, on_failure

    def load(self, source: Source) -> Log:
        engine = self._engine_for(source)
        ROOM.set(_room(engine.budget_for(source)))  # The default cap is known only now.
        return engine.load(source)

    def budget_for(self, source: Source) -> Budget | None:
        return self._engine_for(source).budget_for(source)

    def _engine_for(self, source: Source) -> Engine:
        tables = filter(None, map(rows_in_spark, source.parts))
        if session := next((rows.frame.sparkSession for rows in tables), self._session):
            from splitaudit.engines.spark.engine import OnSpark

            _refuse_memory_cap(self._budget)
            engine: Local | OnSpark = OnSpark(session)
        else:
            engine = Local(self._budget)
        self._on_failure.callback(engine.close)
        return engine


def _refuse_memory_cap(budget: Budget | None) -> None:
    if budget:
        raise ConfigError(
            "--memory caps the local engine only. Leave it out, and set spark.executor.memory."
        )
