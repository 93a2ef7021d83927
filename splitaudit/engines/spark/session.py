"""Finds or starts a Spark session. It is apart from the engine, so that it loads without Spark."""

import os
import sys
from typing import Any

from splitaudit.errors import ConfigError
from splitaudit.reading.formats.spark import explained, without_pandas

_NEW_SESSION_SETTINGS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",  # Spark runs a task on every core already.
}


def find_session(master: str | None) -> Any:
    """The active Spark session, or else a new one that lasts until the program ends."""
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
    builder = SparkSession.Builder().appName("splitaudit").config(map=dict(_NEW_SESSION_SETTINGS))
    if master and master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with (
        explained("Check --spark-master, and that Java 17 or later is installed."),
        without_pandas(),
    ):
        return (builder.master(master) if master else builder).getOrCreate()
