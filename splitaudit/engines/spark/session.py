"""Finds or starts a Spark session. It is apart from the engine, so that it loads without Spark."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from splitaudit.engines.budget import default_cap
from splitaudit.errors import ConfigError
from splitaudit.reading.formats.spark import explained, without_pandas

# No result depends on these.
_QUERY_SETTINGS = {
    # Planning anew at run time gains nothing here, and doubles the plan at each cached step.
    "spark.sql.adaptive.enabled": "false",
    # A batch for each shard, which Java then need not copy into ever larger buffers.
    "spark.sql.execution.arrow.maxBytesPerBatch": "1MB",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
}
_NEW_SESSION_SETTINGS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",  # Spark runs a task on every core already.
}
# For a cluster inside the driver. Spark's own configuration overrides them.
_LOCAL_JAVA_OPTIONS = (
    # Java mostly copies bytes here, so optimising or generating code takes more than it saves.
    "-XX:TieredStopAtLevel=1",
    "-Dspark.sql.codegen.wholeStage=false",
    "-Dspark.sql.codegen.factoryMode=NO_CODEGEN",
    # The serial collector, unless the user names another. G1 spends seconds on records of bytes.
    "-XX:+NeverActAsServerClassMachine",
    "-XX:MetaspaceSize=256m",  # Or loading Spark's classes sets off several full collections.
    # Touch little new memory, and in large pages.
    "-XX:InitialRAMPercentage=3",
    "-XX:MaxNewSize=200m",
    "-Dspark.buffer.pageSize=4m",
    "-Dspark.sql.inMemoryColumnarStorage.batchSize=1",
    "-XX:+UseTransparentHugePages",
    "-Dspark.buffer.size=1048576",
    "-Dspark.shuffle.compress=false",
    "-Dspark.shuffle.checksum.enabled=false",
    "-Dspark.sql.inMemoryColumnarStorage.compressed=false",
    "-Dspark.sql.artifact.isolation.enabled=false",
    "-Dspark.ui.enabled=false",
)

_started: dict[str | None, Any] = {}


def find_session(master: str | None) -> Any:
    """The active Spark session, or else a new one that lasts until the program ends."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise ConfigError(
            "The Spark engine is not installed. Run: pip install 'splitaudit[spark]'"
        ) from None
    with explained(), without_pandas():
        if active := SparkSession.getActiveSession():
            is_ours = _started.get(master) is active
            if master and not is_ours and master != active.conf.get("spark.master", None):
                raise ConfigError(
                    "A Spark session is active, and may have another master. "
                    "Stop it, or leave out the master."
                )
            return active
    address = master or os.environ.get("SPARK_REMOTE")
    if not (address or "PYSPARK_GATEWAY_PORT" in os.environ):  # Which spark-submit sets.
        raise ConfigError(
            "No Spark session is active. Give --spark-master, such as yarn, local[4] or "
            "sc://host, set SPARK_REMOTE, or start splitaudit with spark-submit."
        )
    with without_pandas():
        if address and (address.startswith("sc://") or not master):
            _started[master] = _connect(SparkSession.Builder(), address)
        else:
            _started[master] = _start(SparkSession.Builder(), master)
    return _started[master]


def _connect(builder: Any, address: str) -> Any:
    """A session on a Spark Connect server that is known to answer."""
    with explained("Check the address of Spark Connect, and that its server is running."):
        session = builder.remote(address).getOrCreate()
        # These would try a wrong address for ten minutes, or at exit a server that has gone.
        retries = session.client.get_retry_policies()
        session.client.set_retry_policies([])
        session.version  # noqa: B018
        session.client.set_retry_policies(retries)
    atexit.register(session.stop)
    atexit.register(session.client.set_retry_policies, [])
    return session


def _start(builder: Any, master: str | None) -> Any:
    """A session whose driver is a child of this process, or its parent under spark-submit."""
    variables = {}
    if master and master.startswith("local"):
        variables["PYSPARK_PYTHON"] = sys.executable
    if master and master.partition("[")[0] == "local":
        variables["SPARK_DRIVER_MEMORY"] = f"{max(default_cap() // 3 >> 20, 1024)}m"
        variables["SPARK_SUBMIT_OPTS"] = " ".join(_LOCAL_JAVA_OPTIONS)
    with (
        explained("Check --spark-master, and that Java 17 or later is installed."),
        _by_default(variables),
    ):
        builder = builder.appName("splitaudit").config(map=dict(_NEW_SESSION_SETTINGS))
        session = (builder.master(master) if master else builder).getOrCreate()
    atexit.register(_stop, session)
    return session


def _stop(session: Any) -> None:
    """Stops Java's side, whose parts would otherwise go down in any order and report each other.

    PySpark's own `stop` would then wait up to a second more, for a thread that ends with us anyway.
    """
    with suppress(Exception):  # Java has gone already.
        getattr(session, "_jsparkSession", session).stop()


@contextmanager
def _by_default(variables: dict[str, str]) -> Iterator[None]:
    """Sets for the block those environment variables that the user has not set."""
    missing = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            del os.environ[name]


@contextmanager
def tuned(session: Any) -> Iterator[None]:
    """Gives the session our settings for the block, and then its own again."""
    from pyspark.errors import PySparkException

    with ExitStack() as restore:
        for key, value in _QUERY_SETTINGS.items():
            with suppress(PySparkException):  # Serverless clusters refuse most settings.
                if (own := session.conf.get(key, None)) == value:
                    continue
                session.conf.set(key, value)
                if own is None:
                    restore.callback(session.conf.unset, key)
                else:
                    restore.callback(session.conf.set, key, own)
        yield
