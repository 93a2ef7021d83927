"""Through a Spark Connect server, which these tests start on loopback.

If this Python has only `pyspark-client`, SPLITAUDIT_SPARK_PYTHON names one that can run the server.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import splitaudit
from splitaudit.engines.choice import choose_engine
from splitaudit.engines.local import Local
from splitaudit.errors import AuditError, ConfigError, InputError
from tests.engines.cases import Audits
from tests.engines.test_spark import eventually, history, on_spark
from tests.engines.test_spark_command import findings, report

pytestmark = pytest.mark.extras

BY_LAST = {"split": {"strategy": "leave_one_out", "validation": "none"}}


def free_port():
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    return listener


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def address(scratch):
    python = os.environ.get("SPLITAUDIT_SPARK_PYTHON", sys.executable)
    where = [python, "-c", "import pyspark; print(pyspark.__path__[0])"]
    home = subprocess.check_output(where, text=True).strip()
    with free_port() as listener:
        port = listener.getsockname()[1]
    command = [
        Path(home, "bin", "spark-submit"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *("--master", "local[2]", "--driver-java-options", "-XX:TieredStopAtLevel=1"),
        *("--conf", "spark.connect.grpc.binding.address=127.0.0.1"),
        *("--conf", f"spark.connect.grpc.binding.port={port}"),
        *("--conf", "spark.ui.enabled=false", "--conf", "spark.log.level=ERROR"),
    ]
    environment = os.environ | {
        "SPARK_HOME": home,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(scratch),
        "PYSPARK_PYTHON": python,
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    with subprocess.Popen(command, env=environment, cwd=scratch) as server:
        try:
            assert eventually(lambda: server.poll() is not None or answers(port))
            assert server.poll() is None
            yield f"sc://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def spark(address):
    """A user's own session."""
    from pyspark.sql import SparkSession

    from splitaudit.reading.formats.spark import without_pandas

    with pytest.MonkeyPatch.context() as patch, without_pandas():
        patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # Spark would leave it for later tests.
        session = SparkSession.Builder().remote(address).getOrCreate()
        yield session
        session.stop()


def test_the_command_takes_an_address(address, parts, tmp_path):
    expected = findings(parts, out=tmp_path)

    assert findings(parts, "--engine", "spark", out=tmp_path, SPARK_REMOTE=address) == expected


def test_a_program_that_ends_leaves_no_cache_on_the_server(address, scratch):
    program = f"""
import pathlib, pyspark.sql
from splitaudit.engines.spark.shards import Caches, Records
session = pyspark.sql.SparkSession.builder.remote("{address}").getOrCreate()
frame = session.range(9).persist(pyspark.StorageLevel.DISK_ONLY)
kept = Caches().keep(Records(frame, 2))
assert frame.count() and list(pathlib.Path("{scratch}").rglob("rdd_*"))
"""
    (scratch / "program.py").write_text(program)

    subprocess.run([sys.executable, scratch / "program.py"], check=True)

    assert not list(scratch.rglob("rdd_*"))


def test_an_address_that_does_not_answer_is_refused_at_once(parts, tmp_path):
    with free_port() as deaf:
        address = f"sc://127.0.0.1:{deaf.getsockname()[1]}/;token=secret"
        done = report(parts, "--spark-master", address, out=tmp_path)

    assert done.returncode == 2
    assert "its server is running" in " ".join(done.stderr.split())
    assert "secret" not in done.stderr
    assert "Traceback" not in done.stderr


def test_a_table_is_exported_alike_and_the_session_keeps_its_settings(spark, events, tmp_path):
    spark.createDataFrame(events.to_arrow()).coalesce(1).write.saveAsTable("clicks")
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "77")
    settings = spark.conf.getAll

    found = splitaudit.split("clicks", BY_LAST, out=tmp_path / "a", engine="spark").manifest

    assert found.files == splitaudit.split(events, BY_LAST, out=tmp_path / "b").manifest.files
    assert spark.conf.getAll == settings


def test_a_dataframe_without_files_needs_order_by(spark, events):
    frame = spark.createDataFrame(events.sample(fraction=1, shuffle=True, seed=0).to_arrow())

    with pytest.raises(InputError, match="no fixed order in Spark"):
        splitaudit.report(frame)
    with choose_engine() as engine:
        found = history(frame.repartition(3), engine, order_by="event_id")
    assert found == history(events, Local(), order_by="event_id")


def test_a_step_is_worked_out_once_for_all_later_passes(spark, parts):
    shards = Audits(parts, on_spark(spark), {"": {}}).loaded.everything.shards

    drawn, _ = shards.derive(lambda shard: ({"drawn": os.urandom(8)}, None))

    first, second = (list(drawn.each(lambda shard: shard["drawn"])) for _ in range(2))
    assert first == second


def test_a_cluster_that_refuses_caches_and_settings_gives_the_same(spark, parts, monkeypatch):
    from pyspark.errors import AnalysisException

    def refuse(*arguments):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS]")

    for name in ("persist", "cache", "unpersist", "checkpoint"):
        monkeypatch.setattr(type(spark.range(1)), name, refuse)
    monkeypatch.setattr(type(spark.conf), "set", refuse)

    there, here = (Audits(parts, e, {"": BY_LAST})[""] for e in (on_spark(spark), Local()))

    assert there == here


def test_a_failure_on_the_executors_is_one_line(spark, parts):
    log = Audits(parts, on_spark(spark), {"": {}}).loaded.everything

    with pytest.raises(
        AuditError, match=r"^Spark failed: ZeroDivisionError: division by zero\. .*$"
    ):
        log.summarise(lambda events: 1 / 0)


def test_another_address_than_the_active_one_is_refused(spark):
    with pytest.raises(ConfigError, match="another master"), choose_engine(spark_master="local[1]"):
        pass
