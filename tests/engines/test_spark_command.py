import json
import os
import re
import subprocess
import sys

import pytest

from tests.engines.test_spark import spark_home

pytestmark = pytest.mark.extras


def report(*arguments, out, **environment):
    command = [sys.executable, "-m", "splitaudit", "report", *arguments, "--out", out]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | environment
    return subprocess.run(
        command, env=environment, cwd=out, capture_output=True, text=True, timeout=400
    )


def findings(*arguments, out, **environment):
    done = report(*arguments, "--fail-on", "never", out=out, **environment)
    assert done.returncode == 0, done.stderr
    assert not re.search(r"ERROR \w|Exception|Traceback", done.stderr)
    return json.loads((out / "alerts.json").read_text()) | {"run": None}


@pytest.mark.parametrize("master", ["local[1]", "local-cluster[2,1,1024]"])
def test_the_command_starts_spark_says_the_same_and_ends_cleanly(parts, tmp_path, master):
    home = {"SPARK_HOME": str(spark_home(tmp_path / "spark")), "SPARK_SCALA_VERSION": "2.13"}

    found = findings(parts, "--spark-master", master, out=tmp_path, **home)

    assert found == findings(parts, out=tmp_path)


def test_spark_needs_a_master_or_a_session(parts, tmp_path):
    done = report(parts, "--engine", "spark", out=tmp_path)

    assert done.returncode == 2
    assert "--spark-master" in done.stderr


def test_spark_needs_java(parts, tmp_path):
    done = report(parts, "--spark-master", "local[1]", out=tmp_path, JAVA_HOME=str(tmp_path))

    assert done.returncode == 2
    assert "Java 17" in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr
