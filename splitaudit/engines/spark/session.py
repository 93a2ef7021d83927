"""Finds or starts a Spark session."""

import os
import sys
from typing import Any

from splitaudit.errors import ConfigError
from splitaudit.reading.spark import explained, without_pandas

_STARTING = {
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",  # Spark runs a task on every core already.
}
_OWN = {
    # Planning anew at run time gains nothing here, and doubles the plan at each cached step.
    "spark.sql.adaptive.enabled": "false",
    # A batch for each shard, which Java then need not copy into ever larger buffers.
    "spark.sql.execution.arrow.maxBytesPerBatch": "1MB",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
}


def find_session(master: str | None) -> Any:
    """The active session, or else one that lasts until the program ends."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise ConfigError(
            "The Spark engine is not installed. Run: pip install 'splitaudit[spark]'"
        ) from None
    if active := SparkSession.getActiveSession():
        if master not in (None, active.sparkContext.master):
            raise ConfigError(
                "A Spark session with another master is active. Stop it, or leave out the master."
            )
        return active
    if not (master or "PYSPARK_GATEWAY_PORT" in os.environ):  # Which spark-submit sets.
        raise ConfigError(
            "No Spark session is active. Give --spark-master, such as yarn or local[4], "
            "or start splitaudit with spark-submit."
        )
    builder = SparkSession.Builder().appName("splitaudit").config(map=dict(_STARTING))
    if master and master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with (
        explained("Check --spark-master, and that Java 17 or later is installed."),
        without_pandas(),
    ):
        return (builder.master(master) if master else builder).getOrCreate()


def own_session(session: Any) -> Any:
    """On the same executors, with settings that leave the user's own queries alone."""
    own = session.newSession()
    for key, value in _OWN.items():
        own.conf.set(key, value)
    return own
